"""One intensity for each reflection, from what the pixels of each of its spots say."""

from dataclasses import dataclass

import numpy as np

from exabragg._base.values import Floats, Integers
from exabragg._fit.ranks import Ranks
from exabragg._native._model import InputError
from exabragg._refine.merging.reflections import Reflections

_OUTLIER = 4.5
_ITERATIONS = 5


@dataclass(frozen=True)
class Measurements:
    """One rank's spots. Each gives the intensity to which one Newton step on its pixels leads."""

    numbers: Integers
    halves: Integers
    intensities: Floats
    variances: Floats
    relative_variances: Floats
    """These are of the model that takes an intensity to a spot's photons."""


@dataclass(frozen=True)
class Combined:
    """A reflection that was not seen has the intensity NaN and an infinite variance."""

    weights: Floats
    """This has the sums for each half of the images, as [half, reflection]. So has the next."""
    weighted: Floats
    counts: Integers

    @property
    def intensities(self) -> Floats:
        return _ratio(self.weighted.sum(axis=0), self.weights.sum(axis=0), np.nan)

    @property
    def variances(self) -> Floats:
        return _ratio(np.ones(len(self.counts)), self.weights.sum(axis=0), np.inf)

    @property
    def halves(self) -> Floats:
        return _ratio(self.weighted, self.weights, np.nan)


def _ratio(above: Floats, below: Floats, otherwise: float) -> Floats:
    return np.divide(above, below, out=np.full_like(above, otherwise), where=below > 0)


def combine(reflections: Reflections, spots: Measurements, ranks: Ranks) -> tuple[Combined, Floats]:
    """Gives the weighted means over all ranks, and the weight of each of this rank's spots."""
    count, numbers = len(reflections), spots.numbers
    places = spots.halves * count + numbers

    def summed(weights: Floats) -> Combined:
        def fill(sums: Floats) -> None:
            for row, values in zip(
                sums.reshape(3, -1), (weights, weights * spots.intensities, None), strict=True
            ):
                row[:] = np.bincount(places, values, 2 * count)

        totals, weighted, counts = ranks.sum(6 * count, fill).reshape(3, 2, count)
        return Combined(totals, weighted, counts.sum(axis=0).astype(np.int64))

    weights = 1 / spots.variances
    combined = summed(weights)
    if not combined.counts.any():
        raise InputError("no spot could be measured, so there is nothing to merge: see shots.csv")
    for iteration in range(_ITERATIONS):
        means = combined.intensities[numbers]
        variances = spots.variances + spots.relative_variances * means.clip(0) ** 2
        weights = 1 / variances
        if iteration > 1:
            weights /= 1 + ((spots.intensities - means) ** 2 / (variances * _OUTLIER**2)) ** 3
        combined = summed(weights)
    return combined, weights


def priors(expected: Floats, weights: Floats, weighted: Floats) -> tuple[Floats, Floats]:
    """Joins sums of measurements with Wilson's mean and variance.

    Returns:
        Intensities that are above 0, and their relative variances.
    """
    variances = 1 / (weights.clip(0) + expected**-2)
    means = np.maximum(variances * (weighted + 1 / expected), 0.7 * np.sqrt(variances))
    return means, np.minimum(variances / means**2, 2)
