"""The [beam] table."""

from exabragg._beam import Beam
from exabragg._job.base import Table, Vector


class BeamTable(Table):
    wavelengths_A: list[float]
    fluence_per_m2: float
    weights: list[float] | None = None
    direction: Vector | None = None
    directions: list[Vector] | None = None
    kahn_factor: float | None = None
    polarization_axis: Vector | None = None

    def build(self) -> Beam:
        return Beam(**self.given())
