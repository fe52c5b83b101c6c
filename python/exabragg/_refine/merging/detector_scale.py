"""A scale over the detector that all shots of a run share, for Kapton, shadows and uneven gains.

It is a grid over the directions of the rays. Its total variation is restrained (Rudin, Osher and
Fatemi, Physica D 60, 259, 1992), which allows a sharp edge. Each half of the reflections tests what
the other half finds, and that decides how firmly, or that the scale stays 1. Mates have one
resolution, so they say nothing of a factor that depends on that alone: the restraint chooses the
plainest.
"""

import numpy as np
from scipy.linalg import solveh_banded
from scipy.special import softmax

from exabragg._base.ranks import Ranks
from exabragg._base.values import Floats, Integers
from exabragg._refine.merging.combining import summed

_SPOTS_IN_A_CELL, _SIDES = 10, (4, 48)
_STRENGTHS = 8, 4, 2, 1, 0.5
"""The restraints that are tried, in units of the root of a usual cell's weight."""
_REWEIGHINGS = 4
_DOUBT = 10
"""A scale must predict the other half better by this in the logarithm of the likelihood."""
_STEP = 0.8
"""A spot's mates move too, so a whole step would overshoot."""


class DetectorScale:
    """That of each run, for one rank's spots.

    Attributes:
        logs: Its logarithm as [run, row, column], along the beam's two axes.
        variances: Theirs, from the difference between the halves.
    """

    def __init__(self, rays: Floats, runs: Integers, count: int, ranks: Ranks) -> None:
        """`rays` has each spot's direction in stereographic projection, as [axis, spot]."""
        self._ranks = ranks
        own = len(runs), np.abs(rays).max(initial=1e-9)
        spots, reaches = np.transpose(ranks.gather(lambda: own))
        side = int(np.clip(np.sqrt(spots.sum() / count / _SPOTS_IN_A_CELL), *_SIDES))
        places = ((rays / reaches.max() + 1) * side / 2).astype(np.int64).clip(0, side - 1)
        self._cells = (runs * side + places[1]) * side + places[0]
        self.logs, self.variances = np.zeros((2, count, side, side))
        radii = np.hypot(*(np.indices((side, side)) + 0.5 - side / 2)).ravel()
        knots = np.linspace(0, radii.max(), side // 4 + 2)
        self._rings = (1 - np.abs(radii[:, np.newaxis] - knots) / knots[1]).clip(0)

    @property
    def factors(self) -> Floats:
        """Those of the spots."""
        return np.asarray(np.exp(self.logs).ravel()[self._cells])

    @property
    def relative_variances(self) -> Floats:
        return np.asarray(self.variances.ravel()[self._cells])

    @property
    def edges(self) -> Floats:
        """For each spot, the greatest change of the logarithm to a neighbouring cell."""
        padded = np.pad(self.logs, ((0, 0), (1, 1), (1, 1)), mode="edge")
        beside = (
            padded[:, 2:, 1:-1],
            padded[:, :-2, 1:-1],
            padded[:, 1:-1, 2:],
            padded[:, 1:-1, :-2],
        )
        return np.asarray(np.abs(np.array(beside) - self.logs).max(axis=0).ravel()[self._cells])

    def refine(self, weights: Floats, pulls: Floats, halves: Integers) -> Floats:
        """Takes each spot's curvature and downhill slope by the logarithm, and its half.

        Returns:
            For each spot, the factor by which its reflection's intensity will follow.
        """
        size, count = self.logs.size, len(self.logs)
        sums = summed(2 * size, halves * size + self._cells, self._ranks, weights, pulls)
        following = np.zeros_like(self.logs)
        for run, (totals, pulled) in enumerate(np.moveaxis(sums.reshape(2, 2, count, -1), 2, 0)):
            if totals.any():
                now = self.logs[run].ravel()
                halved = self._fitted(totals, now + pulled / totals.clip(1e-9))
                logs, rings = halved.mean(axis=1)
                self.variances[run].flat = halved[0].var(axis=0)
                self.logs[run].flat += _STEP * (logs - now)
                following[run].flat = _STEP * rings
        return np.asarray(np.exp(following).ravel()[self._cells])

    def _fitted(self, weights: Floats, values: Floats) -> Floats:
        """Takes [half, cell]. Gives each half's scale, and its part in the resolution alone."""
        unit = np.sqrt(np.median(weights[weights > 0]))
        fits = np.zeros((1 + len(_STRENGTHS), 2, 2, weights.shape[1]))  # Scale or rings, by half.
        for half, (own, seen) in enumerate(zip(weights, values, strict=True)):
            fits[0, 1, half] = self._ring_fit(
                own, seen, np.zeros((len(own), 1 + len(self._rings.T)))
            )[1]
            logs = np.zeros(self.logs.shape[1:])
            for row, strength in enumerate(_STRENGTHS, 1):
                for _ in range(_REWEIGHINGS):
                    links = [
                        strength * unit / np.hypot(np.diff(logs, axis=axis), 0.3 / unit)
                        for axis in (0, 1)
                    ]
                    fits[row, :, half] = self._ring_fit(own, seen, self._smoothed(own, seen, links))
                    logs = fits[row, 0, half].reshape(logs.shape).copy()
        gains = -0.5 * (weights * (values - fits.sum(axis=1)[:, ::-1]) ** 2).sum(axis=(1, 2))
        # Until the other errors are known, the cells may scatter more than their weights say.
        gains /= max(-2 * gains.max() / (1 + np.count_nonzero(weights > 1)), 1)
        gains[0] += _DOUBT
        return np.asarray(np.tensordot(softmax(gains), fits, 1).clip(-4, 4))

    def _smoothed(self, weights: Floats, values: Floats, links: list[Floats]) -> Floats:
        """Fits the values, and each of the rings, with these weights on neighbours' differences."""
        down, along = np.pad(links[0], ((0, 1), (0, 0))), np.pad(links[1], ((0, 0), (0, 1)))
        side = len(down)
        bands = np.zeros((side + 1, side**2))
        bands[1], bands[side] = -along.ravel(), -down.ravel()
        bands[0] = weights + 0.01 - bands[1] - bands[side]
        bands[0] -= np.roll(bands[1], 1) + np.roll(bands[side], side)
        right = weights[:, np.newaxis] * np.column_stack([values, self._rings])
        return np.asarray(solveh_banded(bands, right, lower=True, check_finite=False))

    def _ring_fit(self, weights: Floats, values: Floats, smoothed: Floats) -> Floats:
        """The rings are free, so they take all that would cost the scale any restraint."""
        left = np.column_stack([values, self._rings]) - smoothed
        normal = self._rings.T * weights @ left
        heights = np.linalg.solve(normal[:, 1:] + 0.1 * np.eye(len(normal)), normal[:, 0])
        return np.array([smoothed[:, 0] - smoothed[:, 1:] @ heights, self._rings @ heights])
