"""Checks the gain against the noise of the background, and finds the read noise."""

import numpy as np

from exabragg._base.layout import ranges
from exabragg._base.values import Floats, warn
from exabragg._native._model import InputError
from exabragg._refine.pixel_file import Pixels

_FEWEST_BOXES = 30
_LEAST_READ_NOISE = 0.1


def _edge_moments(pixels: Pixels, gains: Floats, *, last: bool) -> tuple[Floats, Floats]:
    """The mean and the variance, in photons, of each box's first or last row."""
    widths, heights = pixels.sizes.T
    ends = np.cumsum(widths * heights)
    begins = ends - (widths if last else widths * heights)
    owners, places = ranges(begins, begins + widths - 1)
    left, right = (pixels.counts[places + i].astype(np.float64) for i in (0, 1))
    pairs = np.where(widths > 1, widths - 1, np.nan)
    gain = gains[pixels.boxes["box"][:, 0]]
    # Differences between neighbours leave out the background's slope.
    return (
        np.bincount(owners, left + right, len(widths)) / (2 * pairs * gain),
        np.bincount(owners, (left - right) ** 2, len(widths)) / (2 * pairs * gain**2),
    )


def read_noise_of(pixels: Pixels, gains: Floats, given: float | None) -> float | None:
    """Gives the read noise in photons, or None where the pixels only count.

    Photons have a variance equal to their mean, so a background tells a wrong gain.
    """
    levels, _ = _edge_moments(pixels, gains, last=False)
    means, variances = _edge_moments(pixels, gains, last=True)
    known = np.isfinite(levels + variances)
    signed = bool((pixels.counts < 0).any())
    if given == 0 and signed:
        raise InputError("read_noise_photons = 0, but some pixels are below 0: remove that setting")
    if known.sum() < _FEWEST_BOXES:
        return given or (_LEAST_READ_NOISE if signed else None)
    known &= variances <= 10 * np.quantile(variances[known], 0.9)  # Others cut through a spot.
    levels, means, variances = levels[known], means[known], variances[known]
    mean, variance = means.mean(), variances.mean()
    if mean > 0.02 and variance > 0:
        ratio = (variance - (given or 0) ** 2) / mean
        if signed and given is None and ratio > 1:
            # Read noise explains a little more variance, or any that does not grow with the level.
            bright = levels > np.median(levels)
            rise = means[bright].mean() - means[~bright].mean()
            if rise > 0.3 * mean:
                ratio = max((variances[bright].mean() - variances[~bright].mean()) / rise, 1)
            ratio = 1 if variance - mean < 1 else ratio
        _judge(float(np.median(gains)), ratio)
    if given is not None:
        return max(given, 1e-3) if given else None
    if not signed and variance < 1.2 * mean + 0.01:
        return None
    return max(float(np.sqrt(max(variance - mean, 0))), _LEAST_READ_NOISE)


def _judge(gain: float, ratio: float) -> None:
    if 1 / 1.5 < ratio < 1.5:
        return
    other = "read_noise_photons" if ratio > 1 else "pixels.pedestal"
    message = (
        f"with a gain of {gain:g}, the background's variance is {ratio:.2g} times that of photons: "
        f"give a gain of about {gain * ratio:.2g} counts for a photon, or set {other}"
    )
    if not 0.2 < ratio < 3:
        raise InputError(message)
    warn(message)
