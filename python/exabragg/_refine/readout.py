"""Checks the gain against the noise of the background, and finds the read noise."""

import numpy as np

from exabragg._base.layout import ranges
from exabragg._base.values import Floats, Integers, warn
from exabragg._native._model import InputError
from exabragg._refine.pixel_file import Pixels

_FEWEST_BOXES = 30
_LEAST_READ_NOISE = 0.1
_MOST_CORRELATION = 0.92
"""This is that of neighbours under a point spread of 4 pixels."""
_SURE_BLUR = 200
"""This is the factor of `_blur` for one of 2.5 pixels."""


def _edge_moments(pixels: Pixels, gains: Floats, *, last: bool) -> tuple[Floats, Floats]:
    """The mean and the variance, in photons, of each box's first or last row."""
    widths, heights = pixels.sizes.T
    ends = np.cumsum(widths * heights)
    begins = ends - (widths if last else widths * heights)
    owners, places = ranges(begins + 1, begins + widths - 1)
    count = np.where(widths > 2, widths - 2, np.nan)
    gain = gains[pixels.boxes["box"][:, 0]]
    return (
        np.bincount(owners, pixels.counts[places], len(widths)) / (count * gain),
        np.bincount(owners, _scatter(pixels, places, 1), len(widths)) / (count * gain**2),
    )


def _scatter(pixels: Pixels, places: Integers, lag: int) -> Floats:
    """Estimates a variance from second differences, which leave out the background's slope."""
    left, middle, right = (pixels.counts[places + i].astype(np.float64) for i in (-lag, 0, lag))
    return np.asarray((left - 2 * middle + right) ** 2 / 6)


def _blur(pixels: Pixels, read_noise_counts: float) -> float:
    """By what factor a point spread has lowered the scatter between neighbours.

    Sharing photons leaves the sum of a pixel's covariances with all pixels at its mean. A Gaussian
    spread gives the correlation r^(l²) at l pixels, and r follows from the scatter at 1 and at 2.
    """
    widths, heights = pixels.sizes.T
    ends, wide = np.cumsum(widths * heights), (widths >= 7) & (heights > 1)
    begins = np.concatenate([(ends - widths)[wide], (ends - widths * heights)[wide]])
    owners, places = ranges(begins + 2, begins + np.tile(widths[wide], 2) - 2)
    near, far = (
        np.bincount(owners, _scatter(pixels, places, lag) - read_noise_counts**2, len(begins))
        for lag in (1, 2)
    )
    kept = np.isfinite(near + far)
    if kept.sum() < _FEWEST_BOXES:
        return 1
    kept &= near + far <= 3 * np.quantile((near + far)[kept], 0.9)  # Others cut through a spot.
    near, excess = near[kept].sum(), (far - near)[kept]
    if near <= 0 or excess.sum() < max(4 * np.linalg.norm(excess), 0.05 * near):
        return 1
    r = np.linspace(0, _MOST_CORRELATION, 200)
    shares = [(3 - 4 * r**n + r ** (4 * n)) / 3 for n in (1, 4)]  # These are of the variance.
    factors = (r[:, np.newaxis] ** (np.arange(-10, 11) ** 2)).sum(axis=1) ** 2 / shares[0]
    return float(np.interp(1 + excess.sum() / near, shares[1] / shares[0], factors))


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
        gain = float(np.median(gains))
        _judge(gain, ratio, _blur(pixels, gain * (given or 0)))
    if given is not None:
        return max(given, 1e-3) if given else None
    if not signed and variance < 1.2 * mean + 0.01:
        return None
    return max(float(np.sqrt(max(variance - mean, 0))), _LEAST_READ_NOISE)


def _judge(gain: float, ratio: float, blur: float) -> None:
    # A spread with long tails hides more variance than `_blur` finds. A background that is bright
    # and curved can pass for a wide spread.
    least, most = ratio * min(blur, _SURE_BLUR), ratio * blur * (2 if blur > 1 else 1)
    if least < 1.5 and most > 1 / 1.5:
        return
    ratio *= blur
    rough, closer = (float(f"{gain * ratio:.{digits}g}") for digits in (1, 2))
    advised = rough if abs(rough - closer) < 0.05 * closer else closer
    other = "read_noise_photons" if ratio > 1 else "pixels.pedestal"
    message = (
        f"with a gain of {gain:g}, the background's variance is {ratio:.2g} times that of photons: "
        f"give a gain of about {advised:g} counts for a photon, or set {other}"
    )
    if least >= 3 or most <= 0.2 + 0.1 * (blur > 1):
        raise InputError(message)
    warn(
        message
        if ratio > 1
        else f"{message}; pixels that share charge can do this at the true gain"
    )
