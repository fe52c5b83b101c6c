"""Tables of a form factor against sin θ / λ, and how simtbx reads one that is out of order.

simtbx walks along the table from the row that it used last, until it stands between two rows that
rise past the value it wants, and takes the cubic through the four rows there. Where the table
doubles back, several places fit, and the pixel before decides which one the walk reaches.
"""

from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.polynomial import Polynomial

from exabragg._base.values import Floats, Integers
from exabragg._native._model import InputError

# A script gets its image only with the curves that simtbx defines for water and air
# (simtbx/nanoBragg/sim_data.py).
WATER = (
    *((0, 2.57), (0.0365, 2.58), (0.07, 2.8), (0.12, 5), (0.162, 8), (0.18, 7.32), (0.2, 6.75)),
    *((0.216, 6.75), (0.236, 6.5), (0.28, 4.5), (0.3, 4.3), (0.345, 4.36), (0.436, 3.77)),
    (0.5, 3.17),
)
AIR = ((0, 14.1), (0.045, 13.5), (0.174, 8.35), (0.35, 4.78), (0.5, 4.22))
_MOST_KNOTS_IN_A_SPAN, _KNOTS_IN_ALL = 256, 100_000


class UnsortedCurve:
    """A table that doubles back, as several sorted ones of which each pixel uses one.

    A span lies between two neighbouring values of sin θ / λ, and a place is the row at which a
    rising pair of rows begins.

    Attributes:
        readings: Sorted tables, as float64. The nth follows the nth place that fits each span.
    """

    def __init__(self, knots: Floats) -> None:
        self._knots, self._edges = knots, np.sort(knots[:, 0])
        if len(repeated := self._edges[1:][np.diff(self._edges) == 0]):
            raise InputError(f"Fbg_vs_stol lists {repeated[0]} twice: give each sin θ / λ once")
        self._ranks = np.searchsorted(self._edges, knots[:, 0]).tolist()
        if (self._ranks[0], self._ranks[-1]) != (0, len(knots) - 1):
            raise InputError(
                f"Fbg_vs_stol runs from {knots[0, 0]} to {knots[-1, 0]}, which are not its least "
                "and greatest values: sort it by sin θ / λ"
            )
        self._places: list[list[int]] = [[] for _ in self._edges[1:]]
        for place, (low, high) in enumerate(pairwise(self._ranks)):
            for span in range(low, high):
                self._places[span].append(place)
        self.readings = [self._reading(n) for n in range(max(map(len, self._places)))]

    def _reading(self, number: int) -> bytes:
        count = min(_MOST_KNOTS_IN_A_SPAN, 4 + _KNOTS_IN_ALL // len(self._places))
        # The knots crowd towards a span's ends, where the curve may have a kink or a step.
        shares, pieces = np.sin(np.linspace(0, np.pi / 2, count, endpoint=False)) ** 2, []
        for places, (low, high) in zip(self._places, pairwise(self._edges), strict=True):
            place = places[min(number, len(places) - 1)]
            x, y = self._knots[max(place - 1, 0) : place + 3].T
            stol = low + (high - low) * shares
            pieces.append(np.column_stack([stol, Polynomial.fit(x, y, len(x) - 1)(stol).clip(0)]))
        return np.vstack([*pieces, self._knots[-1]]).tobytes()

    def chosen(self, stol: Floats) -> Integers:
        """The reading that each pixel gets, where `stol` lists the pixels in simtbx's order."""
        spans = np.searchsorted(self._edges[1:-1], stol)
        starts = np.flatnonzero(np.diff(spans, prepend=-1))
        visited = spans[starts]
        doubtful = np.flatnonzero([len(places) > 1 for places in self._places])
        # A pixel's edge may reach into a span with several places, and does so from its own side.
        every = np.arange(len(self._places))
        nearest = doubtful[np.searchsorted((doubtful[1:] + doubtful[:-1]) / 2, every)]
        numbers = np.where(every > nearest, len(self.readings) - 1, 0)[visited]
        places = np.array([first for first, *_ in self._places])[visited]
        for run in np.flatnonzero(np.isin(visited, doubtful)):
            fitting, last = self._places[visited[run]], places[run - 1] if run else 0
            onwards = self._ranks[last] <= visited[run]
            numbers[run] = np.searchsorted(fitting, last) - (0 if onwards else 1)
            places[run] = fitting[numbers[run]]
        return np.repeat(numbers, np.diff(starts, append=len(spans)))


@lru_cache(maxsize=8)
def unsorted_curve(knots: bytes) -> UnsortedCurve | None:
    """Takes a table as float64, and gives None if it is in order."""
    table = np.frombuffer(knots).reshape(-1, 2)
    if not np.isfinite(table).all():
        raise InputError(f"Fbg_vs_stol holds {table[~np.isfinite(table)][0]}: give finite numbers")
    return None if (np.diff(table[:, 0]) > 0).all() else UnsortedCurve(table)
