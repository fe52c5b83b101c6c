"""The [crystal] and [diffuse] tables."""

from collections.abc import Sequence

from exabragg._experiment.crystal import Crystal, Diffuse
from exabragg._job.arrays import read_array
from exabragg._job.base import InputFile, Table
from exabragg._job.declared import with_keys
from exabragg._job.experiment_model import ExperimentModelTable


@with_keys("Diffuse", required_by=Diffuse)
class DiffuseTable(Table):
    def build(self) -> Diffuse:
        return Diffuse(**self.given())


@with_keys("Crystal")
class CrystalTable(ExperimentModelTable):
    mosaic_rotations: InputFile | None = None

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
