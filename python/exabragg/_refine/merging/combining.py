"""One intensity for each reflection, from what the pixels of each of its spots say."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from exabragg._base.ranks import Ranks
from exabragg._base.values import Floats, Integers
from exabragg._native._model import InputError

_OUTLIER = 4.5
"""A spot has half of its weight at so many σ, which normal errors pass once in 150,000."""
_ITERATIONS = 3
_BISECTIONS = 13
_FULL_VOTE = 2
"""A spot that is so many σ from a trial value pulls on it as hard as any spot can."""


@dataclass(frozen=True)
class Measurements:
    """One rank's spots. Each gives an intensity, from its photons and the model."""

    numbers: Integers
    intensities: Floats
    variances: Floats
    relative_variances: Floats
    """Those of the model that takes an intensity to a spot's photons."""
    expected: Floats
    """The mean intensity at the spot's resolution, or 0 where that is not known yet."""
    copies: Floats
    """The weight of the spot and of its copies in a scan, over its own."""
    failures: Floats
    """The chance that the model fails outright for the spot, so that it says nothing."""

    def __getitem__(self, chosen: NDArray[np.bool_]) -> "Measurements":
        return Measurements(*(column[chosen] for column in vars(self).values()))

    def scaled(self, factors: Floats) -> "Measurements":
        return replace(
            self,
            intensities=self.intensities * factors,
            variances=self.variances * factors**2,
            expected=self.expected * factors,
        )


@dataclass(frozen=True)
class Combined:
    """A reflection that was not seen has the intensity NaN and an infinite variance."""

    weights: Floats
    weighted: Floats
    counts: Integers
    noise: Floats
    """Variances with only the pixels' noise. Unlike the others, they do not follow I²."""
    unconfirmed: Floats
    """The variance for the chance of a failure that no other spot would show."""

    @property
    def intensities(self) -> Floats:
        return _ratio(self.weighted, self.weights, np.nan)

    @property
    def variances(self) -> Floats:
        return _ratio(np.ones(len(self.counts)), self.weights, np.inf) + self.unconfirmed

    def scaled(self, factors: Floats) -> "Combined":
        weights, weighted = self.weights / factors**2, self.weighted / factors
        variances = (each * factors**2 for each in (self.noise, self.unconfirmed))
        return Combined(weights, weighted, self.counts, *variances)


def _ratio(above: Floats, below: Floats, otherwise: float) -> Floats:
    return np.divide(above, below, out=np.full_like(above, otherwise), where=below > 0)


def summed(count: int, places: Integers, ranks: Ranks, *terms: Floats) -> Floats:
    """Has a row for each of the terms, with its sums over all ranks at each of `count` places."""

    def fill(sums: Floats) -> None:
        sums[:] = np.concatenate([np.bincount(places, term, count) for term in terms])

    return ranks.sum(len(terms) * count, fill).reshape(len(terms), count)


def _consensus(count: int, spots: Measurements, ranks: Ranks) -> Floats:
    """Huber's centre of each reflection, by bisection. A small variance buys no second vote.

    A weighted mean is no start for finding outliers: a shaded spot has few photons and so little
    noise, and would make outliers of any number of lit ones.
    """
    numbers, values = spots.numbers, spots.intensities
    widths = _FULL_VOTE * np.sqrt(spots.variances + spots.relative_variances * values**2)
    sides = values.clip(0), (-values).clip(0)
    precisions, above, below = summed(count, numbers, ranks, 1 / spots.variances, *sides)
    # The search is in asinh(I / noise), so its steps are relative ones for a strong reflection.
    noise = np.sqrt(_ratio(np.ones(count), precisions, 1))
    low, high = -np.arcsinh(below / noise), np.arcsinh(above / noise)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        votes = ((values - (noise * np.sinh(middle))[numbers]) / widths).clip(-1, 1)
        rises = summed(count, numbers, ranks, votes)[0] >= 0
        low, high = np.where(rises, middle, low), np.where(rises, high, middle)
    return np.asarray(noise * np.sinh((low + high) / 2))


def _mean_squares(means: Floats, weights: Floats, relative: Floats, expected: Floats) -> Floats:
    """The mean of I², where the spots gave these means with these weights and relative variances.

    The model's error goes with the true intensity, and not with the one that was found. A low value
    that the model may have spoiled leaves room for a far greater one, unless Wilson's `expected`
    is lower still. For a lognormal error the mean of I² is (1 + r)⁵ times the square of the value.
    """
    means = means.clip(0)
    powers = 4 * expected / (expected + means + 1e-300)
    doubts = expected**2 / (1 + weights * expected**2)
    return np.asarray(means**2 * (1 + relative.clip(max=0.5)) ** powers + doubts)


def combine(count: int, spots: Measurements, ranks: Ranks) -> tuple[Combined, Floats]:
    """Gives the weighted means over all ranks, and the weight of each of this rank's spots.

    Spots that disagree with the majority of their reflection lose their weight. Where there is no
    majority, all keep some, and the variance takes in their disagreement.
    """
    numbers, values, ones = spots.numbers, spots.intensities, np.ones(len(spots.numbers))
    means = _consensus(count, spots, ranks)
    precisions, firmness = summed(
        count, numbers, ranks, 1 / spots.variances, 1 / spots.relative_variances
    )
    total, relative, expected = precisions, _ratio(np.ones(count), firmness, 0), np.zeros(count)
    expected[numbers] = spots.expected
    for _ in range(_ITERATIONS):
        mean_squares = _mean_squares(means, total, relative, expected)
        variances = spots.variances + spots.relative_variances * mean_squares[numbers]
        squares = (values - means[numbers]) ** 2
        ratios = (squares / (variances * _OUTLIER**2)).clip(max=1e9)
        trusts = 1 / (1 + ratios * ratios * ratios)
        total, weighted, against, gaps = summed(
            count,
            numbers,
            ranks,
            trusts / variances,
            trusts / variances * values,
            1 - trusts,
            (1 - trusts) * squares,
        )
        means = _ratio(weighted, total, 0)
    # A spot that is too noisy to tell the outliers from the rest supports neither.
    gaps = _ratio(gaps, against, 0)
    telling = gaps[numbers] / (gaps[numbers] + _OUTLIER * variances)
    (support,) = summed(count, numbers, ranks, trusts * telling)
    # It goes smoothly from 0 for a majority of one to 1 for a tie, so that the cycles can settle.
    ties = (2 * (against - support) + 1.2).clip(0, 1) * (2 * against - 1).clip(0, 1)
    weights = (trusts + ties[numbers] * (1 - trusts)) / (variances + (ties * gaps / 2)[numbers])
    # A spot that failed leaves any of Wilson's intensities.
    risks = spots.failures * (spots.expected**2 + (spots.expected - means[numbers]).clip(0) ** 2)
    totals, weighted, counts, squares, risks = summed(
        *(count, numbers, ranks, weights, weights * values, ones),
        *(weights**2 * spots.copies, weights * risks),
    )
    # It is 1 for a lone spot, and an eighth for two that are equal.
    alone = _ratio(squares, totals**2, 0).clip(max=1) ** 3
    if not counts.any():
        raise InputError("no spot could be measured, so there is nothing to merge: see shots.csv")
    noise = _ratio(np.ones(count), precisions, np.inf)
    unconfirmed = alone * _ratio(risks, totals, 0)
    return Combined(totals, weighted, counts.astype(np.int64), noise, unconfirmed), weights


def priors(expected: Floats, weights: Floats, weighted: Floats) -> tuple[Floats, Floats]:
    """Joins sums of measurements with Wilson's mean and variance.

    Returns:
        Intensities that are above 0, and their relative variances.
    """
    # Real intensities have longer tails than Wilson's, so it must not shrink a strong one much.
    widths = np.maximum(expected, 2 * weighted / (weights.clip(0) + (30 * expected) ** -2))
    variances = 1 / (weights.clip(0) + widths**-2)
    means = np.maximum(variances * (weighted + expected / widths**2), 0.7 * np.sqrt(variances))
    return means, np.minimum(variances / means**2, 2)
