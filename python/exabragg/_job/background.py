"""The [background] table."""

from typing import Self

from pydantic import model_validator

from exabragg._experiment.background import Background
from exabragg._experiment.beam import Beam
from exabragg._job.base import InputFile, Table
from exabragg._job.declared import with_keys


@with_keys("Slab")
class BackgroundTable(Table):
    file: InputFile | None = None
    molecules: float | None = None
    formula: str | None = None

    @model_validator(mode="after")
    def _require_one_kind(self) -> Self:
        given = self.model_fields_set
        inelastic = given & {"compton", "fluorescence"}
        for_slab = inelastic | {"ring_width_per_A", "density_g_per_cm3"}
        slab = given - for_slab == {"material", "thickness_mm"}
        if not slab and given - inelastic - {"formula"} != {"file", "molecules"}:
            raise ValueError("give either material and thickness_mm, or file and molecules")
        if not slab and inelastic and "formula" not in given:
            raise ValueError(f"{min(inelastic)} has no use for a file without formula: add that")
        return self

    def build(self, beam: Beam) -> Background:
        if self.file is None:
            return Background.from_material(**self.given(), beam=beam)
        return Background.from_file(self.file, **self.given(but=("file",)))
