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

    @model_validator(mode="after")
    def _require_one_kind(self) -> Self:
        given = self.model_fields_set
        slab = given - {"ring_width_per_A"} == {"material", "thickness_mm"}
        if not slab and given != {"file", "molecules"}:
            raise ValueError("give either material and thickness_mm, or file and molecules")
        return self

    def build(self, beam: Beam) -> Background:
        if self.file is None:
            return Background.from_material(**self.given(), beam=beam)
        return Background.from_file(self.file, **self.given(but=("file",)))
