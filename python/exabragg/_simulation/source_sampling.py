"""Whether a beam has enough channels and directions for the spots, in the discrete method."""

import math
from collections.abc import Iterator

import numpy as np

from exabragg._base.values import Floats
from exabragg._experiment.beam import Beam
from exabragg._native._model import FWHM_PER_SIGMA, MOST_SOURCES

_MOST_STEPS, _DEFAULT_STEPS = 1000, 5
_FEWEST_UNEVEN_CHANNELS = 8
_GAP_AT_ONE_SIGMA, _GAP_AT_TWO = (math.sqrt(2 * math.pi) * math.exp(z**2 / 2) for z in (1, 2))
"""n quantiles of a Gaussian lie this over n of its σ apart, at one and two σ from its middle."""


def coarse_sources(
    beam: Beam, finest_step: float, finest_angle: float
) -> Iterator[tuple[str, int, str]]:
    """The key, count and remedy of each count that is too low.

    Args:
        finest_step: The relative step in energy that the spots need.
        finest_angle: The same between directions, in radians.
    """
    channels = len(beam.wavelengths_A)
    directions = len(beam._sources()[0]) // channels
    energies = np.unique(1 / beam.wavelengths_A)
    if (step := _channel_step(energies) / energies.mean()) > finest_step:
        least = math.ceil(len(energies) * step / finest_step)
        width_eV = step * beam.mean_energy_eV * len(energies) / least
        remedy = (
            f"give at least {least} over the same energies, with any channel_width_eV at "
            f"{width_eV:.3g} or less"
        )
        yield "beam.spectrum.channels", len(energies), _within_limit(remedy, least * directions)
    if beam.divergence_mrad is not None:
        sigma = float(beam.divergence_mrad.max()) * 1e-3 / FWHM_PER_SIGMA
        steps = beam.divergence_steps or _DEFAULT_STEPS
        if _GAP_AT_ONE_SIGMA * sigma / steps > finest_angle:
            least = math.ceil(_GAP_AT_TWO * sigma / finest_angle)  # Some spots see only the tails.
            axes = int(np.count_nonzero(beam.divergence_mrad))
            sources = math.inf if least > _MOST_STEPS else channels * least**axes
            yield "beam.divergence_steps", steps, _within_limit(f"give at least {least}", sources)


def _channel_step(energies: Floats) -> float:
    """0 for a few separate lines, such as Kα₁ and Kα₂, which stand for nothing between them."""
    if len(energies) < 3:
        return 0
    gaps = np.diff(energies)
    is_even = np.ptp(gaps) < 1e-6 * gaps[0]
    return float(np.median(gaps)) if is_even or len(energies) >= _FEWEST_UNEVEN_CHANNELS else 0


def _within_limit(remedy: str, sources: float) -> str:
    if sources > MOST_SOURCES:
        return "enough would be over the limit on sources: give smaller domains"
    return remedy
