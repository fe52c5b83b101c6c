"""The indexed spots of each experiment, read from DIALS's table when they are needed."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from exabragg._base.layout import Layout
from exabragg._base.symmetry import LARGEST_INDEX
from exabragg._base.values import Floats, Integers
from exabragg._formats.expt import Experiment
from exabragg._formats.refl import ReflectionTable
from exabragg._formats.refl_joined import ids_of
from exabragg._native._model import InputError

ROWS_AT_ONCE = 1 << 15
_SAMPLE = 200


@dataclass(frozen=True)
class Spots:
    rows: Integers
    ids: Integers
    indices: Integers
    boxes: Integers
    centroids_px: Floats

    @property
    def panels(self) -> Integers:
        return self.boxes[:, 0]

    @property
    def extents_px(self) -> Integers:
        return np.asarray((self.boxes[:, 2::2] - self.boxes[:, 1::2]).max(axis=1))

    def __getitem__(self, chosen: NDArray[np.bool_] | Integers) -> "Spots":
        return Spots(*(column[chosen] for column in vars(self).values()))


def windows(table: ReflectionTable) -> Iterator[tuple[int, ReflectionTable]]:
    """Each comes with its first row. An empty table has one."""
    firsts = range(0, max(len(table), 1), ROWS_AT_ONCE)
    return ((first, table.window(first, first + ROWS_AT_ONCE)) for first in firsts)


def _usable(window: ReflectionTable, first: int, *, observed: bool) -> Spots:
    count = len(window)
    has_indices = observed or "miller_index" in window
    indices = window.miller_indices if has_indices else np.zeros((count, 3), np.int64)
    centroids_px = window.centroids_px[:, :2] if observed else np.full((count, 2), np.nan)
    spots = Spots(first + np.arange(count), window.ids, indices, window.boxes, centroids_px)
    usable = (spots.ids >= 0) & (indices.any(axis=1) | (not has_indices))
    if observed:
        within = np.hstack([np.abs(centroids_px) < 1e6, np.abs(indices) <= LARGEST_INDEX])
        usable &= within.all(axis=1) & ~window.only_predicted
    return spots[usable]


class IndexedSpots:
    """Keeps only where each experiment's rows begin and end, if DIALS has grouped them.

    Args:
        observed: Takes only the spots that DIALS found, with their centroids. Otherwise those that
            it predicted count too, and the table needs neither centroids nor Miller indices.

    Attributes:
        counts: How many spots each experiment has.
    """

    def __init__(
        self,
        table: ReflectionTable,
        experiments: list[Experiment],
        layout: Layout,
        *,
        observed: bool,
    ) -> None:
        self._table, self._observed, predicted = table, observed, False
        found: dict[int, tuple[int, int, int]] = {}
        for first, window in windows(table):
            spots = _usable(window, first, observed=observed)
            predicted |= bool(window.only_predicted.any())
            layout.clip(table.source, spots.boxes)
            ids, firsts, counts = np.unique(spots.ids, return_index=True, return_counts=True)
            lasts = spots.rows[::-1][np.unique(spots.ids[::-1], return_index=True)[1]]
            for id_, start, last, count in np.transpose(
                [ids, spots.rows[firsts], lasts, counts]
            ).tolist():
                begun, _, before = found.get(id_, (start, 0, 0))
                found[id_] = begun, last + 1, before + count
        if observed and predicted and not found:
            raise InputError(
                f"{table.source} has only spots that DIALS predicted: give those that it indexed, "
                "such as indexed.refl"
            )
        self._ids = ids_of(table, [e.identifier for e in experiments], max(found, default=0))
        self._starts, self._stops, self.counts = np.transpose(
            [found.get(id_, (0, 0, 0)) for id_ in self._ids]
        )
        self._read(range(0))

    def __getitem__(self, position: int) -> Spots:
        start, stop = int(self._starts[position]), int(self._stops[position])
        if start < stop and not self._held.start <= start < stop <= self._held.stop:
            # Where the experiments' rows are mixed, one reading serves them all.
            is_mixed = stop - start > max(len(self._table) / 2, ROWS_AT_ONCE)
            self._read(
                range(len(self._table))
                if is_mixed
                else range(start, max(stop, start + ROWS_AT_ONCE // 8))
            )
        id_ = self._ids[position]
        first, end = self._spots.ids.searchsorted([id_, id_ + 1])
        return self._spots[np.arange(first, end if start < stop else first)]

    def sample(self) -> dict[int, Spots]:
        """The spots of some experiments that have any, from all over the table."""
        positions = np.flatnonzero(self.counts)
        return {i: self[i] for i in positions[:: -(-len(positions) // _SAMPLE)].tolist()}

    def _read(self, rows: range) -> None:
        spots = _usable(
            self._table.window(rows.start, rows.stop), rows.start, observed=self._observed
        )
        self._held, self._spots = rows, spots[np.argsort(spots.ids, kind="stable")]
