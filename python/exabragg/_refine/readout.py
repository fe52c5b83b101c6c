"""Checks the gain against the noise of the background, and finds the read noise.

Photons have a variance equal to their mean. A point spread takes some of it away, and the more the
finer the detail. So the noise is measured in waves of several lengths along the boxes' rows, and a
gain is faulted only if no point spread and read noise would give that noise.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from exabragg._base.layout import ranges
from exabragg._base.values import Floats, Integers, warn
from exabragg._native._model import InputError
from exabragg._refine.pixel_file import Pixels

_FEWEST_ROWS, _LONGEST_ROW, _MOST_BOXES = 80, 9, 20_000
_CLASSES = np.array([0.04, 0.1, 0.2, 0.35, 0.5, 0.65])
"""The classes of rows end at these shares of all, in the order of their levels."""
_FAINTEST = 0.02
"""A background of fewer photons says nothing of the gain."""
_LEAST_READ_NOISE, _MOST_READ_NOISE = 0.1, 10
_CALIBRATION = 0.05
"""The gains of pixels may scatter by this share."""
_WIDEST_GAUSS_PX, _WIDEST_FIBRE_PX = 4, 3
_FACTORS = np.geomspace(1e-7, 1e7, 701)
_FITS = 9
"""A model whose χ² is within this of the best fits too."""


@dataclass(frozen=True)
class _Noise:
    """The background in photons, for classes of rows at rising levels."""

    means: Floats
    variances: Floats
    """As [class, wave], like `errors`, which are their standard deviations."""
    errors: Floats
    is_crowded: bool
    """Spots raise the second class, and so perhaps the first."""


def _waves(length: int) -> Floats:
    """Orthonormal cosines as [pixel, wave], from long to short, which no level or slope moves."""
    places = (np.arange(length) + 0.5) / length
    cosines = np.cos(np.pi * np.outer(places, np.arange(length)))
    cosines[:, 1] = places
    return np.asarray(np.linalg.qr(cosines)[0][:, 2:])


def _rows(pixels: Pixels, gains: Floats) -> tuple[Floats, Floats]:
    """Gives the photons in rows of the boxes, and those in the rows above and below each."""
    widths, heights = pixels.sizes.T
    length = int(np.clip(np.median(widths), 5, _LONGEST_ROW))
    boxes = np.flatnonzero((widths >= length) & (heights > 2))
    boxes = boxes[:: 1 + len(boxes) // _MOST_BOXES]
    owners, lines = ranges(np.ones(len(boxes), np.int64), heights[boxes] - 1)
    owners = boxes[owners]
    firsts = (np.cumsum(widths * heights) - widths * heights)[owners] + lines * widths[owners]
    above, rows, below = (
        pixels.counts[(firsts + step * widths[owners])[:, np.newaxis] + np.arange(length)]
        / gains[pixels.boxes["box"][owners, :1]]
        for step in (-1, 0, 1)
    )
    known = np.isfinite(above + rows + below).all(axis=1)
    return rows[known], (above + below)[known].sum(axis=1)


def _without_spots(squares: Floats) -> Integers:
    """The rows that no sharp spot lies in, by the squares of their waves."""
    powers = squares.mean(axis=1)
    lit = powers[powers > 1e-9 * powers.mean()]
    return np.flatnonzero(powers <= 8 * np.quantile(lit, 0.8) if len(lit) else powers == 0)


def _background(rows: Floats, beside: Floats) -> _Noise | None:
    """Takes classes of rows, from the dimmest up to the first that spots reach into.

    A row is classed by its neighbours, since a choice by its own photons would bias them.
    """
    if len(rows) < 2 * _FEWEST_ROWS:
        return None
    rows = rows[np.argsort(beside, kind="stable")]
    all_squares, classes, begin = (rows @ _waves(rows.shape[1])) ** 2, [], 0
    uneven = np.append(0, (np.ptp(rows, axis=1) > 0).cumsum())
    for end in (len(rows) * _CLASSES).astype(int):
        if uneven[end] - uneven[begin] >= _FEWEST_ROWS:
            kept = begin + _without_spots(all_squares[begin:end])
            squares, begin = all_squares[kept], end
            errors = squares.std(axis=0) / np.sqrt(len(kept))
            classes.append((rows[kept].mean(), squares.mean(axis=0), errors))
    if not classes:
        return None
    means, variances, errors = map(np.array, zip(*classes, strict=True))
    # Noise grows no faster than the level, and keeps its shape. Spots do neither.
    long, short = variances[:, :2].mean(axis=1), variances[:, -2:].mean(axis=1)
    growth = np.minimum(means / max(means[0], 1e-30), 1.2 * short / short[0]).clip(1)
    count = np.cumprod(long - 2 * errors[:, 0] <= 1.3 * growth * (long[0] + errors[0, 0])).sum()
    is_crowded = count == 1 < len(means) and means[1] > 1.25 * means[0]
    return _Noise(means[:count], variances[:count], errors[:count], is_crowded)


def _shares_left(length: int) -> Floats:
    """The share of each wave's variance that a point spread leaves, as [spread, wave].

    The spreads are none, Gaussians, and those of fibre tapers, which have long tails.
    """
    x = np.arange(-16, 16) + 0.5
    y = x[:, np.newaxis]
    sigmas = np.geomspace(0.3, _WIDEST_GAUSS_PX, 40) / np.sqrt(8 * np.log(2))
    cores = 0.6524 * np.geomspace(0.02, _WIDEST_FIBRE_PX, 60)
    integrals = [special.ndtr(x / sigma) * special.ndtr(y / sigma) for sigma in (1e-3, *sigmas)]
    integrals += [np.arctan(x * y / (c * np.sqrt(c**2 + x**2 + y**2))) for c in cores]
    kernels = np.diff(np.diff(integrals, axis=1), axis=2)
    kernels /= kernels.sum(axis=(1, 2), keepdims=True)
    overlaps = [(kernels * np.roll(kernels, n, axis=2)).sum(axis=(1, 2)) for n in range(length)]
    covariances = np.transpose(overlaps)[:, linalg.toeplitz(np.arange(length))]
    return np.asarray(np.einsum("iw,sij,jw->sw", _waves(length), covariances, _waves(length)))


def _misfits(noise: _Noise, least_read: float, most_read: float) -> Floats:
    """The χ² as [factor, spread], for the best variance of the read noise within these limits."""
    waves, seen = noise.variances.shape[1], noise.variances.ravel()
    errors = np.hypot(noise.errors.ravel(), 0.06 * seen) + 1e-30
    # What is left of spots, and a background that is curved, add to the longest waves.
    excess = (0.5 * noise.variances / np.arange(1, waves + 1) ** 2).ravel()
    misfits = []
    for shares in _shares_left(waves + 2):
        left = seen - np.outer(_FACTORS, np.outer(noise.means.clip(0), shares))
        left -= np.average(left, 1, errors**-2.0, keepdims=True).clip(least_read, most_read)
        misfits.append((left**2 / (errors**2 + (left > 0) * excess**2)).sum(axis=1))
    return np.transpose(misfits)


def _factors(noise: _Noise, gain: float, low: float, high: float) -> tuple[float, float, float]:
    """The least, the likeliest and the greatest factor by which the gain is too low.

    The read noise is from `low` to `high`, and that of rounding the counts comes on top.
    """
    plain, free = (_misfits(noise, low**2, most**2 + 1 / (12 * gain**2)) for most in (low, high))
    # Where even the best model fits badly, the errors were greater than was thought.
    margin = _FITS * max(free.min() / noise.variances.size, 1)
    least, greatest = _FACTORS[free.min(axis=1) <= free.min() + margin][[0, -1]]
    # No read noise and no spread are assumed where none is needed.
    misfits = np.minimum(plain, free + margin / 2)
    misfits[:, 1:] += margin / 2
    if noise.is_crowded:  # The tails of spots pass for a wide spread, but for the shortest waves.
        least = min(least, (noise.variances[0, -2:].mean() - high**2) / noise.means[0])
    least -= _CALIBRATION**2 * noise.means.mean()
    return least, _FACTORS[misfits.min(axis=1).argmin()], greatest


def read_noise_of(pixels: Pixels, gains: Floats, given: float | None) -> float | None:
    """Gives the read noise in photons, or None where the pixels only count."""
    signed = bool((pixels.counts < 0).any())
    if given == 0 and signed:
        raise InputError("read_noise_photons = 0, but some pixels are below 0: remove that setting")
    if (noise := _background(*_rows(pixels, gains))) is None:
        return given or (_LEAST_READ_NOISE if signed else None)
    # The read noise shows best in the dimmest classes, and in the waves that spots hardly reach.
    mean = noise.means[:3].mean()
    variance = noise.variances[:3, noise.variances.shape[1] // 3 :].mean()
    # Read noise of over a quarter of the level would have put some pixel below 0.
    most = np.inf if signed else noise.means.min() / 4
    if noise.means.mean() > _FAINTEST:
        gain, most_read = float(np.median(gains)), min(most, _MOST_READ_NOISE)
        limits = (0, most_read) if given is None else (0.8 * given, 1.2 * given)
        _judge(gain, *_factors(noise, gain, *limits))
    if given is not None:
        return max(given, 1e-3) if given else None
    if not signed and (variance < 1.2 * mean + 0.01 or most < _LEAST_READ_NOISE):
        return None
    return max(float(np.sqrt(max(variance - mean, 0))), _LEAST_READ_NOISE)


def _judge(gain: float, least: float, ratio: float, greatest: float) -> None:
    if least < 1.5 and greatest > 0.5:
        return
    rough, closer = (float(f"{gain * ratio:.{digits}g}") for digits in (1, 2))
    advised = rough if abs(rough - closer) <= 0.1 * closer else closer
    other = "read_noise_photons" if ratio > 1 else "pixels.pedestal"
    message = (
        f"with a gain of {gain:g}, the background's variance is {ratio:.2g} times that of photons: "
        f"give a gain of about {advised:g} counts for a photon, or set {other}"
    )
    if 0 < 3 * least < greatest:
        low, high = (float(f"{gain * each:.2g}") for each in (least, greatest))
        message += f"; by how far the detector spreads a photon, it may be from {low:g} to {high:g}"
    if least >= 3 or greatest <= 0.2:
        raise InputError(message)
    warn(message)
