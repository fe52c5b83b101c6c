"""A first fit of one lattice to its spots' centroids. It centres the boxes, before any is read."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from exabragg._base.rotations import by_vectors
from exabragg._base.values import Floats, Integers
from exabragg._experiment.detector import Detector
from exabragg._native import _model
from exabragg._refine.strain import allowed_strains

KNEE_PER_A = 0.12
"""A rocking curve's width is taken to go as the hypotenuse of this and 1/d."""

_STEP = 1e-6
_RESTRAINT = 0.01
"""This deviation, of a turn in radians or of a strain, holds what the spots leave open."""
_ITERATIONS = 12


@dataclass(frozen=True)
class Geometry:
    """The shift, the direction and the wavelength are a shot's, or have a row for each spot."""

    detector: Detector
    shift_mm: Floats
    direction: Floats
    wavelength_A: float | Floats

    def places(self, g: Floats, panels: Integers) -> tuple[Floats, Floats]:
        """Turns scattering vectors onto Ewald's sphere by the shortest way.

        Returns:
            Their places in pixels, and how far they were from the sphere over the rocking width.
        """
        turned = self.turned(g, panels)
        return turned[..., :2], turned[..., 2] / np.sqrt(np.vecdot(g, g) + KNEE_PER_A**2)

    def turned(self, g: Floats, panels: Integers) -> Floats:
        """Gives fast, slow, the distance from the sphere and DIALS's Δψ along the last axis."""
        each = np.broadcast_to(panels, g.shape[:-1])
        turned = _model.turned_spots(self.detector._native, self._stills, each, g)
        return turned.reshape(*each.shape, 4)

    @cached_property
    def _stills(self) -> Floats:
        stills = np.zeros((np.size(self.wavelength_A), 8))
        stills[:, :3], stills[:, 3:6], stills[:, 6] = (
            self.shift_mm,
            self.direction,
            self.wavelength_A,
        )
        if len(stills):
            energy_eV = _model.EV_TIMES_A / stills[:, 6].mean()
            stills[:, 7] = self.detector._attenuation_length_at(energy_eV) or 0
        return stills


@dataclass(frozen=True)
class Settled:
    cell_A: Floats
    rocking: float
    """The spread of the spots about the sphere, as an angle in radians."""
    distance_px: float
    """The median distance of the spots from their predictions."""


def settle(
    geometry: Geometry,
    cell_A: Floats,
    rotations: Integers,
    indices: Integers,
    panels: Integers,
    centroids_px: Floats,
) -> Settled:
    """Brings the spots near their predictions and near the sphere, under Cauchy's loss."""
    strains = allowed_strains(cell_A, rotations)
    strains = strains[strains.any(axis=(1, 2))]
    values = np.zeros(3 + len(strains))
    probes = np.vstack([values, _STEP * np.eye(len(values))])
    for _ in range(_ITERATIONS):
        tried = values + probes
        cells = cell_A @ (np.eye(3) + np.tensordot(tried[:, 3:], strains, 1))
        cells = cells @ by_vectors(tried[:, :3]).mT
        places, misses = geometry.places(
            np.asarray(indices @ np.linalg.inv(cells).mT, float), panels
        )
        distance_px = float(np.median(np.linalg.norm(places[0] - centroids_px, axis=1)))
        rocking = max(1.48 * float(np.median(np.abs(misses[0]))), 2e-5)
        residuals = np.concatenate(
            [(places - centroids_px) / max(0.85 * distance_px, 0.05), misses[..., None] / rocking],
            axis=2,
        )
        jacobian = ((residuals[1:] - residuals[0]) / _STEP).reshape(len(values), -1)
        weighted = jacobian / np.repeat(1 + np.vecdot(residuals[0], residuals[0]) / 9, 3)
        curvature = weighted @ jacobian.T + np.eye(len(values)) / _RESTRAINT**2
        gradient = weighted @ residuals[0].ravel() + values / _RESTRAINT**2
        step = np.linalg.solve(curvature, -gradient)
        if -step @ gradient < 0.1:
            break
        values += step.clip(-_RESTRAINT, _RESTRAINT)
    return Settled(cells[0], rocking, distance_px)
