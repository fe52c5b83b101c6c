"""Scattering by amorphous matter."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.checks import choice, number_within, refuse_unused
from exabragg._base.values import PathLike, Value, instance, number, numbers
from exabragg._experiment import materials
from exabragg._experiment.beam import Beam
from exabragg._formats.tables import read_table
from exabragg._native import _model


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
        """Reads lines `stol F`, with stol = sin θ / λ in 1/Å, or the columns of a header."""
        table = read_table("background.file", path, "stol F")
        stol, amplitudes = table.column("stol"), table.column("F")
        table.require(np.minimum(stol, amplitudes) >= 0, "is negative: give numbers from 0 up")
        table.require(len(stol) > 1, "is the only knot: give two or more")
        way = -1 if (np.diff(stol) < 0).all() else 1  # As a table by rising d has it.
        rising = way * np.diff(stol, prepend=-way * np.inf) > 0
        table.require(rising, "is out of order: list stol strictly rising")
        return cls(stol_per_A=stol[::way], amplitudes=amplitudes[::way], molecules=molecules)

    @classmethod
    def from_material(
        cls,
        material: str,
        *,
        thickness_mm: float,
        beam: Beam,
        ring_width_per_A: float | None = None,
    ) -> Self:
        """Makes the background of a slab across the whole beam, on the absolute scale.

        Args:
            material: "water", "air" or "ice".
            thickness_mm: The beam's path through it.
            beam: Its `spot_size_um` sets the number of molecules.
            ring_width_per_A: For ice, a ring's full width at half maximum in 1/d; 0.002 by default.
        """
        choice("background.material", material, ("water", "air", "ice"))
        thickness_m = number_within("background.thickness_mm", thickness_mm, 0, 1e6) / 1e3
        volume_m3 = thickness_m * instance("beam", beam, Beam)._area_m2("background.thickness_mm")
        if material == "ice":
            width = 0.002 if ring_width_per_A is None else ring_width_per_A
            matter = materials.ice(number_within("background.ring_width_per_A", width, 1e-4, 0.1))
        else:
            refuse_unused("background", f"for {material}", ring_width_per_A=ring_width_per_A)
            matter = materials.water() if material == "water" else materials.air()
        return cls(
            stol_per_A=matter.stol_per_A,
            amplitudes=np.sqrt(matter.intensities),
            molecules=volume_m3 * matter.molecules_per_m3,
        )
