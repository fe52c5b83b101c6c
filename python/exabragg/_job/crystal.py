"""The [crystal] and [diffuse] tables."""

from exabragg._crystal import Crystal, Diffuse
from exabragg._job.arrays import read_array
from exabragg._job.base import InputFile, Table, Triple, Vector


class DiffuseTable(Table):
    gamma_A: Vector
    sigma_A: Vector
    stencil: int | None = None
    scale: float | None = None
    operators: list[Triple[Vector]] | None = None

    def build(self) -> Diffuse:
        return Diffuse(**self.given())


class CrystalTable(Table):
    a_A: Vector
    b_A: Vector
    c_A: Vector
    cells: Vector
    shape: str | None = None
    scale: float | None = None
    mosaic_rotations: InputFile | None = None

    def build(self, diffuse: Diffuse | None) -> Crystal:
        arguments = self.given()
        if self.mosaic_rotations is not None:
            rotations = read_array("crystal.mosaic_rotations", self.mosaic_rotations)
            arguments["mosaic_rotations"] = rotations
        return Crystal(**arguments, diffuse=diffuse)
