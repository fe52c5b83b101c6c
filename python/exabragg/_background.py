"""Scattering by amorphous matter."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from exabragg import _model
from exabragg._tables import read_table
from exabragg._values import PathLike, Value, number, numbers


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

    @classmethod
    def from_file(cls, path: PathLike, *, molecules: float) -> Self:
        """Reads lines `stol F`, with stol = sin θ / λ in 1/Å, rising."""
        table = read_table("background.file", path, "stol F")
        stol, amplitudes = table.values.T
        table.require((table.values >= 0).all(axis=1), "is negative: give numbers from 0 up")
        table.require(np.diff(stol, prepend=-1) > 0, "is out of order: list stol strictly rising")
        table.require(len(stol) > 1, "is the only knot: give two or more")
        return cls(stol_per_A=stol, amplitudes=amplitudes, molecules=molecules)
