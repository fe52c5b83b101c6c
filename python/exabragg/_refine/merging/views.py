"""Which lattices see their reflections just as others do, as in a scan across one crystal.

Such copies share the errors of their partialities. So they agree however they all lie, and their
agreement can neither steer them nor tell how good their model is.
"""

import numpy as np

from exabragg._base.layout import unit
from exabragg._base.ranks import Ranks
from exabragg._base.symmetry import keys
from exabragg._base.values import Floats, Integers
from exabragg._refine import bases
from exabragg._refine.merging.combining import summed
from exabragg._refine.merging.data_set import DataSet
from exabragg._refine.merging.sightings import Sightings
from exabragg._refine.solving.batch import Flags

_SAME_VIEW = 3
"""Views within so many rocking widths light the same spots, at much the same partialities."""
_ONE_SCAN = 4
"""A scan's views may lie so many times as far from its first, since its crystal may be bent."""
_MOSTLY, _SAMPLE = 4, 2000
_MEASURED_SHARE = 0.5
"""About this share of a lattice's boxes measure their reflection."""


class Views:
    """A view is the beam's direction in the crystal, on axes that all lattices share."""

    def __init__(self, data: DataSet) -> None:
        self._merged, cells_A = data.merged, data.cells_A[data.merged]
        self._records, directions = data.lattices[data.merged], data.directions[data.merged]
        metric = np.median(bases.metrics_of(cells_A), axis=0)
        self._to_axes = np.linalg.inv(np.linalg.cholesky(metric)).T
        self._beams = np.vecdot(cells_A, directions[:, np.newaxis])
        self._sides = cells_A[:, :, np.abs(directions[0]).argmin()]
        self._laue = np.unique(np.vstack([r := data.first.setup.symmetry.rotations, -r]), axis=0)
        self._reach = _SAME_VIEW * np.median(self._records["rocking"])

    def _seen(self, vectors: Floats) -> Floats:
        return unit(vectors @ self._to_axes)

    def unchecked(self, reflections: int) -> Flags:
        """The lattices whose reflections are seen again mostly in the same view."""
        from scipy.spatial import KDTree

        own = self._seen(self._beams)
        tree = KDTree(own[:: -(-len(own) // _SAMPLE)])
        found, repeats = np.zeros((2, len(own)))
        for rotation in self._laue:  # A view on an element of symmetry is found several times over.
            views = self._seen(self._beams @ rotation)
            found += tree.query_ball_point(views, self._reach, return_length=True)
            repeats += np.linalg.norm(views - own, axis=1) <= self._reach
        alike = found / repeats * len(own) / tree.n
        others = (len(own) - alike) * _MEASURED_SHARE * np.median(self._records["boxes"])
        flags = self._merged.copy()
        flags[self._merged] = alike - 1 > _MOSTLY * others.clip(0) / reflections
        return flags

    def scans(self, reflections: int) -> tuple[Integers, Integers]:
        """Gives each lattice its scan or -1, and the rotation to that scan's indices."""
        lattices, count = np.flatnonzero(self._merged), len(self._merged)
        scans, rotations = np.full(count, -1), np.zeros((count, 3, 3), np.int64)
        for first in np.flatnonzero(self.unchecked(reflections)[lattices]):
            if scans[lattices[first]] >= 0:
                continue
            free = np.flatnonzero(scans[lattices] < 0)
            beams, sides = (
                np.array(
                    [
                        np.linalg.norm(self._seen(e[free] @ r) - self._seen(e[first]), axis=1)
                        for r in self._laue
                    ]
                )
                for e in (self._beams, self._sides)
            )
            # On an element of symmetry, the turn about the beam decides.
            best = (beams + self._reach * sides).argmin(axis=0)
            near = beams.min(axis=0) < _ONE_SCAN * self._reach
            scans[lattices[free[near]]] = first
            rotations[lattices[free[near]]] = self._laue[best[near]]
        return scans, rotations


class Copies:
    """The spots that are one and the same, in the stills of a scan."""

    def __init__(self, scans: Integers, rotations: Integers, seen: Sightings, ranks: Ranks) -> None:
        """The first two are for this rank's lattices."""
        owners = np.repeat(np.arange(len(scans)), seen.counts)
        self._spots = spots = np.flatnonzero(scans[owners] >= 0)
        indices = np.vecdot(rotations[owners[spots]].mT, seen.indices[spots, np.newaxis])
        rows = np.column_stack([scans[owners[spots]], seen.numbers[spots], keys(indices)])
        own, places = np.unique(rows, axis=0, return_inverse=True)
        theirs = ranks.gather(lambda: own)
        known, groups = np.unique(np.concatenate([own, *theirs]), axis=0, return_inverse=True)
        self._groups, self._count, self._ranks = groups[places], len(known), ranks
        self.counts = self.over_own(np.ones(len(owners)))

    def over_own(self, weights: Floats) -> Floats:
        """The weight of each spot with its copies, over its own. It is 1 for a spot with none."""
        (totals,) = self.totals(weights)
        return np.where(weights > 0, totals / weights.clip(1e-300), 1)

    def totals(self, *terms: Floats) -> list[Floats]:
        """For each spot, the sum of each term over the spot and its copies."""
        if not self._count:
            return list(terms)
        sums = summed(self._count, self._groups, self._ranks, *(t[self._spots] for t in terms))
        found = [term.copy() for term in terms]
        for own, row in zip(found, sums, strict=True):
            own[self._spots] = row[self._groups]
        return found
