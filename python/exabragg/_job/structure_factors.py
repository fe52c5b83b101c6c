"""The [structure_factors] table."""

from typing import Self

import pydantic

from exabragg._experiment.amplitudes.dispersion import Sites
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._job.base import InputFile, OneOrMore, Table

_FILE_KEYS = {"column", "scale_to_model", "scale_to_contents", "scale_factor"}
_MODEL_KEYS = {"sites", "solvent_e_per_A3", "solvent_b_factor_A2"}


class SitesTable(Table):
    selection: str
    file: InputFile | None = None
    energies_eV: list[float] | None = None
    f_prime: list[float] | None = None
    f_double_prime: list[float] | None = None

    @pydantic.model_validator(mode="after")
    def _has_one_table(self) -> Self:
        given = self.model_fields_set - {"selection"}
        if given not in ({"file"}, {"energies_eV", "f_prime", "f_double_prime"}):
            raise ValueError("give either file, or energies_eV, f_prime and f_double_prime")
        return self

    def build(self) -> Sites:
        if self.file is None:
            return Sites(**self.given())
        return Sites.from_file(self.file, selection=self.selection)


class StructureFactorsTable(Table):
    files: OneOrMore[InputFile] | None = None
    column: OneOrMore[str] | None = None
    scale_to_model: InputFile | None = None
    scale_to_contents: str | None = None
    scale_factor: float | None = None
    model: InputFile | None = None
    sites: OneOrMore[SitesTable] | None = None
    solvent_e_per_A3: float | None = None
    solvent_b_factor_A2: float | None = None
    unit_cell: list[float] | None = None
    space_group: str | int | None = None
    d_min_A: float | None = None
    b_factor_A2: float | None = None

    @pydantic.model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if (self.files is None) == (self.model is None):
            raise ValueError("give either files or model")
        origin, foreign = ("files", _MODEL_KEYS) if self.files else ("model", _FILE_KEYS)
        if unused := sorted(foreign & self.model_fields_set):
            raise ValueError(f"{unused[0]} has no use with {origin}: remove it")
        if self.model is not None and self.d_min_A is None:
            raise ValueError("model needs d_min_A, the resolution to compute amplitudes to")
        if self.solvent_e_per_A3 == 0 and self.solvent_b_factor_A2 is not None:
            raise ValueError("solvent_b_factor_A2 has no use with solvent_e_per_A3 = 0: remove it")
        return self

    def build(self) -> StructureFactors:
        options = self.given(but=("files", "model", "sites"))
        if self.model is None:
            return StructureFactors.from_file(self.files or (), **options)
        sites = [each.build() for each in self.sites or ()]
        return StructureFactors.from_model(self.model, sites=sites, **options)
