"""Merges some of the lattices by themselves, once the cycles have put all on one scale."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from exabragg._base.ranks import Ranks
from exabragg._base.values import Floats, Integers
from exabragg._refine.merging.combining import combine
from exabragg._refine.merging.cycles import Merged
from exabragg._refine.merging.data_set import DataSet
from exabragg._refine.solving.batch import Flags


@dataclass(frozen=True)
class Intensities:
    """A reflection that was not seen has NaN, and infinite variances."""

    values: Floats
    variances: Floats
    noise: Floats
    """The variances with only the pixels' noise."""
    counts: Integers

    @classmethod
    def unseen(cls, count: int) -> Self:
        unknown = np.full(count, np.inf)
        return cls(np.full(count, np.nan), unknown, unknown, np.zeros(count, np.int64))


@dataclass(frozen=True)
class Subset:
    whole: Intensities
    halves: tuple[Intensities, Intensities]
    """Each has every other image, and knows nothing of the other half's spots."""
    spots: Integers
    """This rank's, among those of the cycles."""
    weights: Floats


class Subsets:
    def __init__(self, data: DataSet, merged: Merged, count: int, ranks: Ranks) -> None:
        """`count` is the number of reflections."""
        self._data, self._merged, self._count, self._ranks = data, merged, count, ranks

    @cached_property
    def lattices(self) -> Integers:
        """That of each of this rank's spots."""
        portions = self._data.portions(self._ranks)
        mine = np.concatenate([np.arange(0), *(each.lattices for each in portions)])
        return np.repeat(mine, self._data.lattices["boxes"][mine])[self._merged.boxes]

    def halves(self, groups: list[Flags]) -> Flags:
        """Images take turns within their group, or shots that alternate would not be split."""
        images, second = self._data.lattices["image"], np.zeros(len(self._data.merged), bool)
        for own in [self._data.merged & ~np.any([second, *groups], axis=0), *groups]:
            second[own] = np.unique(images[own], return_inverse=True)[1] % 2
        return second

    def of(self, chosen: Flags, second_half: Flags) -> Subset:
        """Both say something of each lattice."""
        own, second = chosen[self.lattices], second_half[self.lattices]
        whole, weights = self._combined(own)
        halves = self._combined(own & ~second)[0], self._combined(own & second)[0]
        return Subset(whole, halves, np.flatnonzero(own), weights)

    def _combined(self, spots: Flags) -> tuple[Intensities, Floats]:
        if not any(self._ranks.gather(spots.any)):
            return Intensities.unseen(self._count), np.zeros(0)
        found, weights = combine(self._count, self._merged.spots[spots], self._ranks)
        return Intensities(found.intensities, found.variances, found.noise, found.counts), weights
