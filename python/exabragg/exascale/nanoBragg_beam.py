"""A spectrum and a cone of directions, as a list of beams for `nanoBragg.xray_beams`."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from exabragg._base.rotations import about
from exabragg._base.values import numbers
from exabragg._native._model import WAVELENGTH_RANGE_A, InputError
from exabragg.exascale._rays import Ray, beam_list
from exabragg.exascale._settings import (
    Setting,
    Settings,
    Slip,
    Vector,
    direction,
    even,
    positive,
    real,
)

__all__ = ["NBbeam"]

_NORMAL = (0.0, 1.0, 0.0)


def _spectrum(name: str, given: Iterable[Any]) -> list[Vector]:
    pairs = numbers(name, list(given), -1, 2).tolist()
    if not pairs:
        raise InputError(f"{name} is empty: give pairs of a wavelength in Å and a flux")
    return [
        (real(name, wavelength, *WAVELENGTH_RANGE_A), real(name, flux))
        for wavelength, flux in pairs
    ]


class NBbeam(Settings):
    """A list of beams. Fluxes are divided by their number, which nanoBragg's weights make up for.

    Attributes:
        spectrum: Pairs of a wavelength in Å and a flux.
        divsteps: The intervals across `divergence_mrad`, the cone's full angle; 0 for no cone.
    """

    spectrum = Setting[list[Vector]]([(1.8, 1e12)], _spectrum)
    unit_s0 = Setting[Vector]((1.0, 0.0, 0.0), direction)
    polarization_fraction = Setting(1.0, lambda name, value: real(name, value, -1, 1))
    divergence_mrad = Setting(0.0, real)
    divsteps = Setting(0, lambda name, value: even(name, value, 0, 1000))
    size_mm = Setting(0.001, positive)
    flux = Slip("spectrum")
    _undo_nanoBragg_norm_by_nbeams = True

    @property
    def number_of_sources(self) -> int:
        return len(self.spectrum)

    @property
    def xray_beams(self) -> Any:
        return beam_list(self._rays())

    @property
    def nanoBragg_constructor_beam(self) -> Any:
        """One beam with the mean direction and wavelength, in Å."""
        rays = self._rays()
        forwards, metres, fluxes, _, _, angles = map(np.array, zip(*rays, strict=True))
        mean = rays[0]._replace(
            unit_s0=direction("unit_s0", forwards.mean(axis=0)),
            wavelength=1e10 * float(np.average(metres, weights=fluxes)),
            flux=fluxes.sum(),
            divergence_rad=angles.mean(),
        )
        return beam_list([mean])[0]

    def _rays(self) -> list[Ray]:
        half = self.divergence_mrad / 2000
        turns = np.linspace(-half, half, self.divsteps + 1) if half and self.divsteps else [0.0]
        axes = np.array([_NORMAL, direction("unit_s0 x y", np.cross(_NORMAL, self.unit_s0))])
        cone = []
        for vertical in turns:
            for horizontal in turns:
                sideways, upwards = about(axes, np.array([horizontal, vertical]))
                forward = sideways @ upwards @ self.unit_s0
                angle = np.arcsin(np.linalg.norm(np.cross(forward, self.unit_s0)))
                if angle <= 1.1 * half + 1e-12:
                    cone.append((tuple(forward.tolist()), angle))
        count = len(cone) * len(self.spectrum) if self._undo_nanoBragg_norm_by_nbeams else 1
        fraction = self.polarization_fraction
        return [
            # simtbx hands the angle to dxtbx as degrees.
            Ray(forward, wavelength * 1e-10, flux / count, fraction, _NORMAL, np.radians(angle))
            for forward, angle in cone
            for wavelength, flux in self.spectrum
        ]
