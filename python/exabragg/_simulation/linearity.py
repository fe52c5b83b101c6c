"""Where the continuous method may miss its bound.

It takes the Ewald sphere as flat across each Gaussian that it divides a spot into, and corrects
only the mean of that. The limits come from random spots, against photons traced one by one.
"""

import math
from collections.abc import Iterator

import numpy as np

from exabragg._base.layout import Layout, unit
from exabragg._base.values import Floats
from exabragg._experiment.detector import Detector
from exabragg._native._model import FWHM_PER_SIGMA, GAUSS_WIDTH2
from exabragg._simulation.shot import Shot

_SIGMA_RHO = math.sqrt(GAUSS_WIDTH2) / 2
_LEAST_DOMAIN_IN_WAVELENGTHS = 40
_MOST_FLATNESS = 0.04
"""This is λ times a domain's longest size, over the square of its shortest."""
_MOST_MOSAIC, _MOST_DIVERGENCE = 0.06, 0.007
"""These are deviations in radians, at small angles. They fall as cos θ."""
_MOST_PERSPECTIVE, _GRAZING_DEG = 0.05, 75
"""The first is the deviation of a spot's rays in radians, times the tangent of their incidence."""


def beyond_the_bound(
    shot: Shot, sin_theta: float, detector: Detector | None = None
) -> Iterator[tuple[str, str]]:
    """Gives the kind and a description of each cause. It is quick enough to run for every shot.

    Args:
        sin_theta: No spot of the shortest wavelength lies beyond this.
        detector: Without it, spots may lie at any angle up to that, but graze no panel.
    """
    wavelengths_A, weights = shot.beam.wavelengths_A, shot.beam.weights
    wavelength_A = float((wavelengths_A if weights is None else wavelengths_A[weights > 0]).max())
    sin_theta = min(sin_theta * wavelength_A / float(wavelengths_A.min()), 1)
    divergence_mrad = _widest(shot.beam.divergence_mrad)
    divergence = 1e-3 * divergence_mrad / FWHM_PER_SIGMA
    secant = 1.0
    if detector is not None:
        layout = detector._layout
        if any(np.ravel(shot.detector_shift_mm).tolist()):
            layout = layout.shifted(np.asarray(shot.detector_shift_mm, float))
        secant = layout.steepest_secant
        if sin_theta > math.sqrt(0.5):
            sin_theta = min(sin_theta, _greatest_sin_theta(layout, shot))
    cos_theta = math.sqrt(1 - sin_theta**2)
    angle = f"spots that reach a 2θ of {2 * math.degrees(math.asin(sin_theta)):.0f}°"
    for crystal in shot.lattices:
        shortest, longest = crystal._domain_extremes_A
        if shortest < _LEAST_DOMAIN_IN_WAVELENGTHS * wavelength_A:
            yield "small", f"domains of {shortest:.3g} Å are under {_LEAST_DOMAIN_IN_WAVELENGTHS} λ"
        elif wavelength_A * longest > _MOST_FLATNESS * shortest**2:
            yield "flat", f"domains of {shortest:.0f} by {longest:.0f} Å are too thin"
        spread_deg = _widest(crystal.mosaic_spread_deg)
        spread = math.radians(spread_deg)
        # Straight backwards, a turn moves a reflection along the sphere and no longer through it.
        # Its curved path then shows, unless the domains' size hides that.
        hidden = _SIGMA_RHO * wavelength_A / longest / 8
        if spread**2 > _MOST_MOSAIC * math.hypot(spread * cos_theta, hidden):
            yield "mosaic", f"crystal.mosaic_spread_deg has {spread_deg:g}, too wide for {angle}"
        if divergence**2 > _MOST_DIVERGENCE * math.hypot(divergence * cos_theta, hidden):
            yield (
                "divergence",
                f"beam.divergence_mrad has {divergence_mrad:g}, too wide for {angle}",
            )
        fan = math.hypot(_SIGMA_RHO * wavelength_A / shortest, divergence, 2 * sin_theta * spread)
        incidence_deg = math.degrees(math.acos(1 / secant))
        if incidence_deg > _GRAZING_DEG and fan * secant > _MOST_PERSPECTIVE:
            yield (
                "grazing",
                f"wide spots meet a panel at up to {incidence_deg:.0f}° from its normal",
            )


def _widest(widths: Floats | None) -> float:
    return 0 if widths is None else max(widths.tolist())


def _greatest_sin_theta(layout: Layout, shot: Shot) -> float:
    beam = shot.beam
    backward = -unit(beam.direction if beam.directions is None else beam.directions.mean(axis=0))
    # A panel's greatest angle lies near where the backward ray meets its plane, or else on its rim.
    paths = layout.distances_mm / (layout.normals @ backward).clip(min=1e-9)
    offsets = paths[:, np.newaxis] * backward - layout.origins_mm
    places = np.vecdot(layout.duals, offsets[:, np.newaxis]).clip(0, layout.sizes)
    nearest = layout.origins_mm + np.einsum("pe,pej->pj", places, layout.steps_mm)
    points = np.concatenate([nearest, layout.grid_mm(5).reshape(-1, 3)])
    return math.sqrt(min(max((1 + float((unit(points) @ backward).max())) / 2, 0), 1))
