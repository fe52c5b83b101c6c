"""Where the continuous method may miss its bound.

It takes the Ewald sphere as flat across a domain's transform and across the divergence, and divides
only a mosaic's arc. The limits come from random spots, against photons traced one by one.
"""

import math
from collections.abc import Iterator

import numpy as np

from exabragg._simulation.shot import Shot

_LEAST_DOMAIN_IN_WAVELENGTHS = 100
_MOST_FLATNESS = 0.1
"""This is λ times a domain's longest size, over the square of its shortest."""
_MOST_DIVERGENCE_MRAD, _MOST_SPREAD_DEG, _MOST_TWO_THETA_DEG = 10, 2, 150


def beyond_the_bound(shot: Shot, sin_theta: float) -> Iterator[tuple[str, str]]:
    """Gives the kind and a description of each cause. No spot lies beyond `sin_theta`."""
    wavelength_A = float(np.median(shot.beam.wavelengths_A))
    for crystal in shot.lattices:
        shortest, longest = crystal._domain_extremes_A
        if shortest < _LEAST_DOMAIN_IN_WAVELENGTHS * wavelength_A:
            yield "small", f"domains of {shortest:.3g} Å are under {_LEAST_DOMAIN_IN_WAVELENGTHS} λ"
        elif wavelength_A * longest > _MOST_FLATNESS * shortest**2:
            yield "flat", f"domains of {shortest:.0f} by {longest:.0f} Å are too thin"
        spread = crystal.mosaic_spread_deg
        if spread is not None and spread.max() > _MOST_SPREAD_DEG:
            yield (
                "mosaic",
                f"crystal.mosaic_spread_deg has {spread.max():g}, over {_MOST_SPREAD_DEG}",
            )
    divergence = shot.beam.divergence_mrad
    if divergence is not None and (widest := divergence.max()) > _MOST_DIVERGENCE_MRAD:
        yield "divergence", f"beam.divergence_mrad has {widest:g}, over {_MOST_DIVERGENCE_MRAD}"
    if sin_theta > math.sin(math.radians(_MOST_TWO_THETA_DEG / 2)):
        yield "angle", f"spots lie beyond a 2θ of {_MOST_TWO_THETA_DEG}°"
