"""Finds the background of measured frames: without their spots, and with their rings and shadows.

Rings that are narrower than a pixel give a first estimate. Windows from wide to narrow then
correct it, each only where the photons differ from it by more than their noise. So a shadow's edge
is as sharp as the counts can show, and the rest is smooth.
"""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from exabragg._experiment.beam import Beam
from exabragg._experiment.detector import Detector
from exabragg._native import _model

Image: TypeAlias = NDArray[np.float32]
"""It is flat, like `Flags`."""
Flags: TypeAlias = NDArray[np.bool_]

_BYTES_PER_PIXEL = 80
_PIXELS_AT_ONCE = 1 << 18
_RINGS_IN_A_PIXEL, _MOST_RINGS = 4, 100_000
_BLOCK = 16
"""A spot must stand out from the brightest of the blocks of this side that lie round it."""
_SPOT_DEVIATIONS, _SPOT_MARGIN, _SEARCHES = 4.5, 3, 3
_LIT = 0.75
"""A pixel that has less than this share of its ring's photons lies in a shadow."""
_RING_WINDOWS = {513: 1, 129: 1.5, 33: 2, 9: 3, 3: 3, 1: 3}
_WINDOWS = {129: 1.5, 65: 2.5, 33: 3.5, 17: 4, 9: 4.5, 5: 5, 3: 5.5, 1: 7}
"""The side of each, and the deviations from which it corrects. Narrow ones are many, so more of
them deviate by chance."""


class Estimator:
    """Serves the frames of one geometry.

    Attributes:
        rings: Each pixel's, counted outwards.
    """

    def __init__(self, detector: Detector, beam: Beam, shift_mm: ArrayLike = (0, 0, 0)) -> None:
        self._layout = layout = detector._layout
        count = int(layout.first_pixels[-1])
        _model.require_memory("the estimate of a background", float(_BYTES_PER_PIXEL * count))
        self._shape, angles, finest = np.empty(count, np.float32), np.empty(count, np.float32), 0.0
        for first in range(0, count, _PIXELS_AT_ONCE):
            pixels = np.arange(first, min(first + _PIXELS_AT_ONCE, count))
            panel, slow, fast = layout.address(pixels)
            solid, polarization, angles[pixels], _ = _model.pixel_views(
                detector._native,
                beam._native,
                np.asarray(shift_mm, float).tolist(),
                panel,
                np.column_stack([fast, slow]) + 0.5,
            ).T
            self._shape[pixels] = solid * polarization.clip(0.05)
            finest = max(finest, np.sqrt(solid.max()))
        self._shape /= self._shape.max()
        width = max(finest / _RINGS_IN_A_PIXEL, np.ptp(angles) / _MOST_RINGS)
        self.rings = ((angles - angles.min()) / width).astype(np.int64)

    def outside_spots(self, photons: Image) -> Flags:
        """The pixels that are valid and hold only background. The others have NaN in `photons`."""
        valid = np.isfinite(photons)
        values, kept = np.where(valid, photons, 0), valid
        for _ in range(_SEARCHES):
            rings = self._by_ring(values * kept, kept, _Noise())
            noise = _Noise.of(values, kept, rings)
            panels = self._panels(values, valid, kept, rings)
            kept = np.concatenate([_outside_spots(noise, *each) for each in panels], axis=None)
        return kept if kept.any() else valid

    def smoothed(self, sums: Image, counts: NDArray[Any], start: Image | None = None) -> Image:
        """The photons of one frame in every pixel.

        Args:
            sums: Each pixel's photons in those frames in which it is valid and has no spot.
            counts: The number of those frames, each by its brightness.
            start: An estimate that takes the place of the rings.
        """
        counts = counts.astype(np.float32)
        rings = self._by_ring(sums, counts, _Noise(), start)
        noise = _Noise.of(sums, counts, rings)
        estimate = self._corrected(rings, sums, counts, noise)
        if start is None:
            # Shadows take more of one ring than of the next, which would show all round them.
            lit = estimate >= _LIT * rings
            rings = self._by_ring(sums * lit, counts * lit, noise)
            estimate = self._corrected(rings, sums, counts, _Noise.of(sums, counts, estimate))
        # A pedestal may take patches below 0. No photons can follow that, but their rings' can.
        return self._by_ring(sums, counts, noise, estimate)

    def _corrected(self, rings: Image, sums: Image, counts: Image, noise: "_Noise") -> Image:
        estimate = rings.copy()
        for own_sums, own_counts, own in self._panels(sums, counts, estimate):
            _correct(own_sums, own_counts, own, noise, _WINDOWS)
        return estimate

    def _panels(self, *images: NDArray[Any]) -> Iterator[tuple[NDArray[Any], ...]]:
        """These are views."""
        return zip(*(self._layout.split("an image", each) for each in images), strict=True)

    def _by_ring(
        self, sums: Image, counts: NDArray[Any], noise: "_Noise", shape: Image | None = None
    ) -> Image:
        shape = self._shape if shape is None else shape
        found, weights = (np.bincount(self.rings, each) for each in (sums, counts * shape))
        if not len(seen := np.flatnonzero(weights)):
            return np.zeros_like(shape)
        levels = np.full(len(seen), max(found.sum(), 0) / weights.sum())
        _correct(found[seen], weights[seen], levels, _Noise(noise.dispersion), _RING_WINDOWS)
        levels = np.interp(np.arange(len(found)), seen, levels)
        return np.asarray(levels.astype(np.float32)[self.rings] * shape)


class _Noise:
    """What the pixels scatter by beyond Poisson's law may be a gain or a read noise."""

    def __init__(self, dispersion: float = 1, excess: float = 0) -> None:
        self.dispersion, self._excess = dispersion, excess

    @classmethod
    def of(cls, sums: Image, counts: NDArray[Any], estimate: Image) -> "_Noise":
        """Compares neighbours, which an error of the estimate moves alike."""
        step = 1 + len(sums) // _PIXELS_AT_ONCE
        pairs = np.arange(0, len(sums) - 1, step) + np.array([[0], [1]])
        pairs = pairs[:, (counts[pairs] > 0).all(axis=0)]
        wanted = (counts[pairs] * estimate[pairs]).astype(float)
        squares = np.diff(sums[pairs] - wanted, axis=0)[0] ** 2 / 2
        if not wanted.sum() > 0:
            return cls()
        # The largest belong to spots and to the edges of shadows.
        variance, mean = squares.clip(max=np.quantile(squares, 0.98)).mean(), wanted.mean()
        return cls(max(variance / mean, 1), max(variance - mean, 0) / counts[pairs].mean())

    def variance(self, photons: NDArray[Any], counts: NDArray[Any] | float) -> NDArray[Any]:
        dispersion, excess = float(self.dispersion), float(self._excess)
        return np.asarray(np.maximum(dispersion * photons, photons + excess * counts))


def _window_sums(values: NDArray[Any], side: int) -> NDArray[Any]:
    return np.asarray(ndimage.uniform_filter(values, side, mode="constant") * side**values.ndim)


def _correct(
    sums: NDArray[Any],
    counts: NDArray[Any],
    estimate: NDArray[Any],
    noise: _Noise,
    windows: dict[int, float],
) -> None:
    """Changes `estimate` in place."""
    for side, deviations in windows.items():
        found = _window_sums(sums, side).clip(0)
        wanted = _window_sums(counts * estimate, side).clip(0)
        # The last term stands for the skew of a few photons.
        variance = noise.variance((found + wanted) / 2, counts.max() * side**sums.ndim) + 1
        squares = (found - wanted) ** 2 / (deviations**2 * variance)
        shares = squares**2 / (1 + squares**2) * (squares > 0.25)
        estimate *= 1 + shares * ((found + 0.1) / (wanted + 0.1) - 1)


def _outside_spots(noise: _Noise, values: Image, valid: Flags, kept: Flags, rings: Image) -> Flags:
    """For one panel. `kept` is the last answer."""

    def by_block(image: NDArray[Any]) -> NDArray[Any]:
        for axis in (1, 0):
            image = np.add.reduceat(image, np.arange(0, image.shape[axis], _BLOCK), axis)
        return image

    found, wanted = by_block(values * kept).clip(0), by_block(rings * kept)
    # A block of few photons says little, and is taken to be like its rings.
    factors = ndimage.maximum_filter((found + 10) / (wanted + 10), 3)
    factors = factors.repeat(_BLOCK, 0).repeat(_BLOCK, 1)[: len(values), : values.shape[1]]
    expected = _window_sums(rings * factors * valid, 3).clip(0)
    # The added photons keep the tail of a faint background from passing for spots.
    limits = expected + _SPOT_DEVIATIONS * np.sqrt(noise.variance(expected, 9)) + 3
    spots = ndimage.maximum_filter(_window_sums(values, 3) > limits, 2 * _SPOT_MARGIN + 1)
    return np.asarray(valid & ~spots)
