"""The tables that a job may have, and which of them need each other."""

from typing import Any, Self

from pydantic import Field, model_validator

from exabragg._base.checks import refuse_count, the_one_given
from exabragg._experiment.noise import Noise
from exabragg._experiment.scan import Scan
from exabragg._job.background import BackgroundTable
from exabragg._job.base import InputFile, OneOrMore, Table
from exabragg._job.beam import BeamstopTable, BeamTable
from exabragg._job.crystal import CrystalTable, DiffuseTable
from exabragg._job.declared import with_keys
from exabragg._job.detector import DetectorTable
from exabragg._job.experiment_model import ExperimentModelTable
from exabragg._job.structure_factors import StructureFactorsTable
from exabragg._job.whitelist import WhitelistTable
from exabragg._native._model import variable_forms

_COUNTS = (
    "sampling.oversample",
    "detector.layers",
    "beam.divergence_steps",
    "scan.steps",
    "crystal.mosaic_domains",
)


@with_keys("Noise", required_by=Noise)
class NoiseTable(Table):
    def build(self) -> Noise:
        return Noise(**self.given())


@with_keys("Scan")
class ScanTable(ExperimentModelTable):
    def build(self) -> Scan:
        if self.file is None:
            for name in ("axis", "start_deg", "width_deg"):
                the_one_given("scan", **{name: self.get(name)})
        return self.make(Scan, self.given())


@with_keys("Sampling")
class SamplingTable(Table):
    pass


@with_keys("Shots", **dict.fromkeys((form.name for form in variable_forms(1, 1)), Any))
class ShotsTable(Table):
    """`Variation` checks the keys that vary, as it does for Python."""

    file: InputFile | None = None
    structures_GB: float | None = None
    structures: OneOrMore[StructureFactorsTable] | None = None


class Tables(Table):
    beam: BeamTable
    detector: DetectorTable
    crystal: OneOrMore[CrystalTable] | None = None
    structure_factors: StructureFactorsTable | None = None
    diffuse: DiffuseTable | None = None
    background: OneOrMore[BackgroundTable] | None = None
    beamstop: BeamstopTable | None = None
    scan: ScanTable | None = None
    whitelist: WhitelistTable | None = None
    noise: NoiseTable | None = None
    shots: ShotsTable | None = None
    sampling: SamplingTable = Field(default_factory=SamplingTable)

    @model_validator(mode="after")
    def _require_partners(self) -> Self:
        if self.crystal is None:
            for name in ("structure_factors", "diffuse"):
                if getattr(self, name) is not None:
                    raise ValueError(f"[{name}] has no use without [crystal]: add that table")
            if self.background is None:
                raise ValueError("nothing scatters: add [crystal] or [background]")
        elif self.structure_factors is None:
            raise ValueError("[crystal] needs [structure_factors]: add that table")
        return self

    def refuse_counts(self) -> None:
        """Refuses each number of samples, also a 1, if the method integrates."""
        if self.sampling.get("method") == "continuous":
            for key in _COUNTS:
                table, name = key.split(".")
                given = self.get(table) or []
                for each in given if isinstance(given, list) else [given]:
                    refuse_count(key, each.get(name))
