"""Brings lattices to one indexing, by how well their intensities agree.

Each lattice has a probability for each way to index it. In turns, all spots are averaged with these
as weights, and each lattice is compared with the other lattices' averages. This is the iteration of
Kabsch (Acta Cryst. D70, 2204, 2014) with soft choices. The ranks exchange only sums by reflection.
"""

from dataclasses import dataclass

import numpy as np

from exabragg._base.ranks import Ranks
from exabragg._base.values import Floats, Integers
from exabragg._refine.solving.batch import Flags

_MODEL_VARIANCE = 0.15
"""The variance of a standardised amplitude whose intensity errs by 40 %."""
_AMPLITUDE_VARIANCE = 1 - np.pi / 4
"""The variance of Wilson's acentric |E|."""
_WORST_SQUARE = 9
_CLEAR = 3
"""A way is clearly better if its likelihood is greater by this in the logarithm."""
_SHELLS, _MOST_TURNS, _SETTLED = 12, 100, 0.002


@dataclass(frozen=True)
class Spots:
    """One rank's spots. Their intensities have a mean of about 1 in each lattice."""

    owners: Integers
    """Each spot's place among the rank's own lattices."""
    numbers: Integers
    """Each one's reflection, as [way, spot]."""
    depths: Floats
    """They go from 0 to 1 with the resolution."""
    intensities: Floats
    variances: Floats


def _standardised(spots: Spots, ranks: Ranks) -> tuple[Floats, Floats]:
    """Gives amplitudes with a mean of 0 and a deviation of 1 in each shell, and their variances."""
    shells = (spots.depths * _SHELLS).astype(np.int64).clip(0, _SHELLS - 1)
    roots = np.sqrt(spots.intensities.clip(0, 16))

    def fill(sums: Floats) -> None:
        sums[:] = np.concatenate([np.bincount(shells, roots**n, _SHELLS) for n in range(3)])

    counts, totals, squares = ranks.sum(3 * _SHELLS, fill).reshape(3, -1)
    # Five spots of Wilson's steady a shell that has few.
    means, levels = (totals + 2.5 * np.sqrt(np.pi)) / (counts + 5), (squares + 5) / (counts + 5)
    values = (roots - means[shells]) / np.sqrt(levels - means**2)[shells]
    noise = spots.variances / levels[shells] ** 2 / (4 * _AMPLITUDE_VARIANCE)
    return values, _MODEL_VARIANCE + noise


def agreeing_ways(
    spots: Spots, allowed: Flags, first: Integers, reflections: int, ranks: Ranks
) -> Integers:
    """Gives each of this rank's lattices its way, or -1 if its spots cannot tell.

    Args:
        allowed: The ways that each lattice's cell permits, as [lattice, way].
        first: The way that each starts with, and keeps unless another is clearly better.
    """
    values, variances = _standardised(spots, ranks)
    count, numbers = len(first), spots.numbers
    own = np.unique(spots.owners * reflections + numbers, return_inverse=True)[1]
    null = (values**2 / (1 + variances)).clip(max=_WORST_SQUARE) + np.log1p(variances)

    def evidence(shares: Floats) -> Floats:
        """Each way's log likelihood, over that of spots which have nothing in common."""
        weights = shares.T[:, spots.owners] / variances
        terms = weights.ravel(), (weights * values).ravel()

        def fill(sums: Floats) -> None:
            sums[:] = np.concatenate([np.bincount(numbers.ravel(), t, reflections) for t in terms])

        totals = ranks.sum(2 * reflections, fill).reshape(2, -1)
        weight, weighted = (
            total[numbers] - np.bincount(own.ravel(), term)[own]
            for total, term in zip(totals, terms, strict=True)
        )
        spread = variances + 1 / (1 + weight)
        squares = ((values - weighted / (1 + weight)) ** 2 / spread).clip(max=_WORST_SQUARE)
        gains = (null - squares - np.log(spread)) / 2
        logs = np.transpose([np.bincount(spots.owners, row, count) for row in gains])
        return np.where(allowed, logs, -np.inf)

    shares = np.eye(allowed.shape[1])[first]
    for _ in range(_MOST_TURNS):
        logs = evidence(shares)
        likely = np.exp(logs - logs.max(axis=1, keepdims=True))
        # Two lattices that took whole steps would swap their ways for ever.
        steps = (likely / likely.sum(axis=1, keepdims=True) - shares) / 2
        shares += steps
        if max(ranks.gather(np.abs(np.append(steps, 0)).max)) < _SETTLED:
            break
    best, lattices = logs.max(axis=1), np.arange(count)
    rivals = np.count_nonzero(logs > best[:, np.newaxis] - _CLEAR, axis=1) - 1
    ways = np.where(logs[lattices, first] > best - _CLEAR, first, logs.argmax(axis=1))
    # Where two ways both agree with the others, the crystal has that symmetry, and either serves.
    return np.where((rivals == 0) | (logs[lattices, ways] > _CLEAR), ways, -1)
