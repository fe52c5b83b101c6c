"""The [crystal] and [diffuse] tables."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from exabragg._base.checks import Count
from exabragg._experiment.crystal import Crystal, Diffuse
from exabragg._job.arrays import read_array
from exabragg._job.base import InputFile, Table, Triple, Vector
from exabragg._job.experiment_model import ExperimentModelTable


class DiffuseTable(Table):
    gamma_A: Vector
    sigma_A: Vector
    stencil: int | None = None
    scale: float | None = None
    operators: list[Triple[Vector]] | None = None
    axes: Triple[Vector] | None = None

    def build(self) -> Diffuse:
        return Diffuse(**self.given())


class CrystalTable(ExperimentModelTable):
    unit_cell: Annotated[list[float], Field(min_length=6, max_length=6)] | None = None
    a_A: Vector | None = None
    b_A: Vector | None = None
    c_A: Vector | None = None
    orientation: Literal["random"] | Triple[Vector] | None = None
    rotation_deg: Vector | None = None
    cells: Vector | None = None
    domain_size_A: float | Vector | None = None
    domain_axes: Triple[Vector] | None = None
    shape: str | None = None
    illuminated_volume_um3: float | None = None
    illuminated_fwhm_um: Literal["auto"] | float | Vector | None = None
    scale: float | None = None
    b_factor_A2: float | None = None
    mosaic_spread_deg: float | Vector | None = None
    mosaic_domains: Count | None = None
    mosaic_method: str | None = None
    mosaic_rotations: InputFile | None = None
    seed: int | None = None

    @property
    def has_cell(self) -> bool:
        return bool(self.model_fields_set & {"file", "unit_cell", "a_A", "b_A", "c_A"})

    def build(
        self, diffuse: Diffuse | None, *, unit_cell: Sequence[float] | None, seed: int
    ) -> Crystal:
        """Makes the crystal. `unit_cell` and `seed` serve where the table has none."""
        arguments = self.given()
        arguments.setdefault("seed", seed)
        if not self.has_cell:
            arguments["unit_cell"] = unit_cell
        if self.mosaic_rotations is not None:
            rotations = read_array("crystal.mosaic_rotations", self.mosaic_rotations)
            arguments["mosaic_rotations"] = rotations
        return self.make(Crystal, arguments | {"diffuse": diffuse})
