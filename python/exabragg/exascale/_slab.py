"""nanoBragg's amorphous matter."""

import math
from typing import Any

import numpy as np

from exabragg._base.values import numbers, warn
from exabragg._native._model import AVOGADRO, InputError
from exabragg.exascale._cctbx import as_numpy, records
from exabragg.exascale._composition import Part
from exabragg.exascale._curves import unsorted_curve
from exabragg.exascale._illumination import Illumination
from exabragg.exascale._panels import Face, Pixels
from exabragg.exascale._scatterers import Amorphous
from exabragg.exascale._settings import Vector, only, positive, real, vector


class Slab(Part):
    """An amorphous sample. As in simtbx, its own settings count its molecules, not the beam's."""

    default_Fbg = only(0)

    _knots = b""
    _thick_mm = _molecules = 0.0
    _density_gcm3 = 1.0
    _weight_Da = 18.0

    def __init__(self, illumination: Illumination) -> None:
        self._beam = illumination

    def amorphous(self) -> Amorphous:
        """The sample as simtbx's GPU kernels see it, which walk up the table for every pixel."""
        if not self._knots:
            raise InputError("add_background needs a curve: set Fbg_vs_stol")
        unsorted = unsorted_curve(self._knots)
        return Amorphous(unsorted.readings[0] if unsorted else self._knots, self._molecules)

    def amorphous_by_pixel(
        self, face: Face, pixels: Pixels | None, wavelength_A: float, forward: Vector
    ) -> list[tuple[Amorphous, Pixels | None]]:
        """The sample as simtbx's CPU kernel sees it: each curve, with the pixels that use it."""
        unsorted = unsorted_curve(self._knots)
        if unsorted is None:
            return [(self.amorphous(), pixels)]
        listed = pixels.listed if pixels else np.arange(math.prod(face.size))
        vectors = face.scattering_vectors(listed, wavelength_A, forward)
        chosen = unsorted.chosen(np.linalg.norm(vectors, axis=1) / 2)
        return [
            (Amorphous(knots, self._molecules), Pixels.of(listed[chosen == number]))
            for number, knots in enumerate(unsorted.readings)
        ]

    def count_molecules(self) -> None:
        grams = math.prod(self.amorphous_sample_size_mm) / 1000 * self._density_gcm3
        self._molecules = grams / self._weight_Da * AVOGADRO

    @property
    def Fbg_vs_stol(self) -> Any:
        """Pairs of sin θ / λ and the form factor of one molecule."""
        return records("vec2_double", np.frombuffer(self._knots).reshape(-1, 2))

    @Fbg_vs_stol.setter
    def Fbg_vs_stol(self, value: Any) -> None:
        knots = numbers("Fbg_vs_stol", as_numpy(value), -1, 2)
        if unsorted_curve(knots.tobytes()):
            before, after = knots[np.argmax(np.diff(knots[:, 0]) < 0) :, 0][:2]
            warn(
                f"Fbg_vs_stol has {after} after {before}, and is used in that order, as in simtbx: "
                "sort it by sin θ / λ for a smooth curve, which changes the image"
            )
        self._knots = knots.tobytes()
        self.count_molecules()

    @property
    def amorphous_sample_size_mm(self) -> Vector:
        """The sample's size along the beam, and its two sizes across it."""
        return self._thick_mm, *self._beam.lit_mm

    @amorphous_sample_size_mm.setter
    def amorphous_sample_size_mm(self, value: Any) -> None:
        self._thick_mm, *across = vector("amorphous_sample_size_mm", value, 3, 0)
        self._beam.lit_mm = tuple(each or self._beam.beamsize_mm for each in across)
        self.count_molecules()

    @property
    def amorphous_sample_thick_mm(self) -> float:
        return self._thick_mm

    @amorphous_sample_thick_mm.setter
    def amorphous_sample_thick_mm(self, value: float) -> None:
        self._thick_mm = real("amorphous_sample_thick_mm", value)
        self.count_molecules()

    @property
    def amorphous_density_gcm3(self) -> float:
        return self._density_gcm3

    @amorphous_density_gcm3.setter
    def amorphous_density_gcm3(self, value: float) -> None:
        self._density_gcm3 = real("amorphous_density_gcm3", value)
        self.count_molecules()

    @property
    def amorphous_molecular_weight_Da(self) -> float:
        return self._weight_Da

    @amorphous_molecular_weight_Da.setter
    def amorphous_molecular_weight_Da(self, value: float) -> None:
        self._weight_Da = positive("amorphous_molecular_weight_Da", value)
        self.count_molecules()
