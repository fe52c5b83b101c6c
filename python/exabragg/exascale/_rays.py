"""Single sources, read from dxtbx's beams or from exabragg's."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from exabragg._experiment.beam import Beam
from exabragg._native._model import InputError
from exabragg.exascale._cctbx import installed, module
from exabragg.exascale._settings import Vector, direction, real


class Ray(NamedTuple):
    """What nanoBragg reads of a dxtbx Beam."""

    unit_s0: Vector
    wavelength: float
    """It is in Å, but in metres within `xray_beams`."""
    flux: float
    polarization_fraction: float
    """simtbx takes this as the Kahn factor."""
    polarization_normal: Vector
    divergence_rad: float = 0

    @classmethod
    def of(cls, beam: Any) -> Self:
        if isinstance(beam, cls):
            return beam
        if isinstance(beam, Beam):
            forward = direction("beam.direction", beam.direction)
            normal = tuple(np.cross(beam.polarization_axis, forward).tolist())
            return cls(forward, beam._mean_wavelength_A, 0, beam.kahn_factor, normal)
        if not hasattr(beam, "get_unit_s0"):
            raise InputError(f"beam is a {type(beam).__name__}: give a dxtbx or exabragg Beam")
        return cls(
            direction("the beam's direction", beam.get_unit_s0()),
            beam.get_wavelength(),
            real("the beam's flux", beam.get_flux()),
            real("the beam's polarization_fraction", beam.get_polarization_fraction(), -1, 1),
            tuple(beam.get_polarization_normal()),
            np.radians(beam.get_divergence()),
        )

    def as_dxtbx(self) -> Any:
        beam = module("dxtbx.model").Beam([-each for each in self.unit_s0], self.wavelength)
        beam.set_flux(self.flux)
        beam.set_polarization_fraction(self.polarization_fraction)
        beam.set_polarization_normal(self.polarization_normal)
        beam.set_divergence(np.degrees(self.divergence_rad))
        return beam


def beam_list(rays: Iterable[Ray]) -> Any:
    """A flex_Beam where dxtbx is installed; otherwise a list."""
    if not installed("dxtbx"):
        return list(rays)
    beams = module("dxtbx_model_ext").flex_Beam()
    for ray in rays:
        beams.append(ray.as_dxtbx())
    return beams
