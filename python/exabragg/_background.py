"""Scattering by amorphous matter."""

from numpy.typing import ArrayLike

from exabragg import _model
from exabragg._values import Value, number, numbers


class Background(Value):
    """Molecules times the square of a tabulated form factor.

    Args:
        stol_per_A: sin θ / λ of each knot, strictly rising.
        amplitudes: The form factor at each knot, in electrons.
        molecules: The number of molecules in the beam.
    """

    def __init__(self, *, stol_per_A: ArrayLike, amplitudes: ArrayLike, molecules: float) -> None:
        self.stol_per_A = numbers("background.stol_per_A", stol_per_A, -1)
        self.amplitudes = numbers("background.amplitudes", amplitudes, -1)
        self.molecules = number("background.molecules", molecules)
        self._native = _model.Background(self.stol_per_A, self.amplitudes, self.molecules)
