"""How many channels and directions a beam needs for the spots, in the discrete method."""

import math

import numpy as np

from exabragg._base.values import Floats
from exabragg._experiment.beam import Beam
from exabragg._native._model import COARSEST_STEP, FWHM_PER_SIGMA

_FEWEST_UNEVEN_CHANNELS = 8
_GAP_AT_ONE_SIGMA, _GAP_AT_TWO = (math.sqrt(2 * math.pi) * math.exp(z**2 / 2) for z in (1, 2))
"""n quantiles of a Gaussian lie this over n of its σ apart, at one and two σ from its middle."""


def channel_step(beam: Beam) -> float:
    """The relative step in energy between channels.

    It is 0 for a few separate lines, such as Kα₁ and Kα₂, which stand for nothing between them.
    """
    energies: Floats = np.unique(1 / beam.wavelengths_A)
    gaps = np.diff(energies)
    if beam.spectrum is None and len(energies) < _FEWEST_UNEVEN_CHANNELS:
        is_filled = len(gaps) > 1 and np.ptp(gaps) < 1e-6 * gaps[0]
    else:
        is_filled = len(gaps) > 0
    return float(np.median(gaps) / energies.mean()) if is_filled else 0


def enough_directions(beam: Beam, per_radian: float) -> int:
    """The steps of its divergence, if they will do for spots that move so many σ, or else more."""
    steps = beam._fan_steps
    if beam.divergence_mrad is None:
        return steps
    width = float(beam.divergence_mrad.max()) * 1e-3 / FWHM_PER_SIGMA * per_radian / COARSEST_STEP
    # Some spots see only the tails.
    return steps if _GAP_AT_ONE_SIGMA * width <= steps else math.ceil(_GAP_AT_TWO * width)
