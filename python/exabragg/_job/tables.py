"""The tables that a job may have, and which of them need each other."""

from typing import Self

from pydantic import Field, model_validator

from exabragg._base.checks import refuse_count
from exabragg._job.background import BackgroundTable
from exabragg._job.base import OneOrMore, Table
from exabragg._job.beam import BeamstopTable, BeamTable
from exabragg._job.crystal import CrystalTable, DiffuseTable
from exabragg._job.detector import DetectorTable
from exabragg._job.noise import NoiseTable
from exabragg._job.sampling import SamplingTable
from exabragg._job.scan import ScanTable
from exabragg._job.shots_table import ShotsTable
from exabragg._job.structure_factors import StructureFactorsTable
from exabragg._job.whitelist import WhitelistTable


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
        if self.sampling.method == "continuous":
            refuse_count("sampling.oversample", self.sampling.oversample)
            refuse_count("detector.layers", self.detector.layers)
            refuse_count("beam.divergence_steps", self.beam.divergence_steps)
            refuse_count("scan.steps", None if self.scan is None else self.scan.steps)
            for crystal in self.crystal or ():
                refuse_count("crystal.mosaic_domains", crystal.mosaic_domains)
