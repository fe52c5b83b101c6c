"""The incident beam."""

import numpy as np
from numpy.typing import ArrayLike

from exabragg import _model
from exabragg._model import InputError
from exabragg._values import Value, number, numbers


class Beam(Value):
    """A list of sources that add incoherently.

    Args:
        wavelengths_A: One for each source, in any order.
        fluence_per_m2: Photons, of all sources together.
        weights: Relative, one for each source; equal by default.
        direction: The direction of travel.
        directions: One for each source, in place of `direction`.
        kahn_factor: The degree of polarization, from 0 to 1.
        polarization_axis: The electric vector.
    """

    def __init__(
        self,
        *,
        wavelengths_A: ArrayLike,
        fluence_per_m2: float,
        weights: ArrayLike | None = None,
        direction: ArrayLike = (0, 0, -1),
        directions: ArrayLike | None = None,
        kahn_factor: float = 0,
        polarization_axis: ArrayLike = (1, 0, 0),
    ) -> None:
        self.wavelengths_A = numbers("beam.wavelengths_A", wavelengths_A, -1)
        sources = len(self.wavelengths_A)
        self.fluence_per_m2 = number("beam.fluence_per_m2", fluence_per_m2)
        self.weights = None if weights is None else numbers("beam.weights", weights, sources)
        self.direction = numbers("beam.direction", direction, 3)
        if not 0 < np.linalg.norm(self.direction) < np.inf:
            raise InputError(
                f"beam.direction = {self.direction.tolist()}: give a finite vector that is not zero"
            )
        self.directions = (
            None if directions is None else numbers("beam.directions", directions, sources, 3)
        )
        self.kahn_factor = number("beam.kahn_factor", kahn_factor)
        self.polarization_axis = numbers("beam.polarization_axis", polarization_axis, 3)
        self._native = _model.Beam(
            self.wavelengths_A,
            np.empty(0) if self.weights is None else self.weights,
            self.direction if self.directions is None else self.directions,
            self.fluence_per_m2,
            self.kahn_factor,
            self.polarization_axis,
        )

    @property
    def mean_energy_eV(self) -> float:
        """The weighted mean photon energy."""
        return float(np.average(_model.EV_TIMES_A / self.wavelengths_A, weights=self.weights))
