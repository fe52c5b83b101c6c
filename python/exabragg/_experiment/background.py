"""Scattering by amorphous matter."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.values import Floats, PathLike, instance
from exabragg._experiment.beam import Beam
from exabragg._experiment.described import Described, checked
from exabragg._formats.tables import read_table
from exabragg._native import _model


class Background(Described):
    """Molecules times the square of a tabulated form factor.

    Args:
        stol_per_A: sin θ / λ of each knot, strictly rising.
        amplitudes: The form factor at each knot, in electrons.
        molecules: The number of molecules in the beam.
        transmission: The share that the sample does not absorb, at the beam's energy.
        formula: That of one molecule, such as "C3H8O3". Without it, the curve is all.
        compton, fluorescence: Whether the formula's atoms add these.
        way_out: The formula of a column of 1 Å² along the mean way out of the sample, which
            absorbs each fluorescence line at its own energy.
    """

    _KIND, _MAKE = "Background", _model.Background
    stol_per_A: Floats
    amplitudes: Floats
    molecules: float
    transmission: float
    formula: str | None
    compton: bool
    fluorescence: bool
    way_out: str | None

    def __init__(
        self,
        *,
        stol_per_A: ArrayLike,
        amplitudes: ArrayLike,
        molecules: float,
        transmission: float = 1,
        formula: str | None = None,
        compton: bool = True,
        fluorescence: bool = True,
        way_out: str | None = None,
    ) -> None:
        self._describe(locals())

    @classmethod
    def from_file(
        cls,
        path: PathLike,
        *,
        molecules: float,
        formula: str | None = None,
        compton: bool = True,
        fluorescence: bool = True,
    ) -> Self:
        """Reads lines `stol F`, with stol = sin θ / λ in 1/Å, or the columns of a header."""
        table = read_table("background.file", path, "stol F")
        stol, amplitudes = table.column("stol"), table.column("F")
        table.require(np.minimum(stol, amplitudes) >= 0, "is negative: give numbers from 0 up")
        table.require(len(stol) > 1, "is the only knot: give two or more")
        way = -1 if (np.diff(stol) < 0).all() else 1  # As a table by rising d has it.
        rising = way * np.diff(stol, prepend=-way * np.inf) > 0
        table.require(rising, "is out of order: list stol strictly rising")
        return cls(
            stol_per_A=stol[::way],
            amplitudes=amplitudes[::way],
            molecules=molecules,
            formula=formula,
            compton=compton,
            fluorescence=fluorescence,
        )

    @classmethod
    def from_material(
        cls,
        material: str,
        *,
        thickness_mm: float,
        beam: Beam,
        ring_width_per_A: float | None = None,
        density_g_per_cm3: float | None = None,
        compton: bool = True,
        fluorescence: bool = True,
    ) -> Self:
        """Makes the background of a slab across the whole beam, on the absolute scale.

        Args:
            material: A name such as "water", "air", "ice", "helium" or "Kapton", a formula such as
                "C3H8O3", or percentages by mass such as "75% water + 25% glycerol".
            thickness_mm: The beam's path through it.
            beam: Its `spot_size_um` sets the number of molecules.
            ring_width_per_A: For ice, a ring's full width at half maximum in 1/d; 0.002 by default.
            density_g_per_cm3: A formula needs it, and a name has its own.
            compton, fluorescence: Whether these are added to the elastic scattering.
        """
        slab = checked("Slab", locals())
        return cls._of(_model.Background.slab(slab, instance("beam", beam, Beam)._described))
