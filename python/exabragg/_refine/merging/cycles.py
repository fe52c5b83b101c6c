"""Refines the amplitudes and the lattices in turns.

A lattice is refined against what the other spots say of each reflection, and never against its own.
So it cannot confirm its own errors, however few spots a reflection has.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from exabragg._base.progress import Progress
from exabragg._base.ranks import Ranks
from exabragg._base.values import Floats, Integers, note, warn
from exabragg._native._model import InputError
from exabragg._refine.checkpoints import Checkpoints
from exabragg._refine.merging.combining import Combined, Measurements, combine, priors
from exabragg._refine.merging.data_set import DataSet, Run
from exabragg._refine.merging.reflections import Reflections
from exabragg._refine.merging.scaling import scale_steps
from exabragg._refine.merging.views import unchecked
from exabragg._refine.solving import trust
from exabragg._refine.solving.descent import Descent
from exabragg._refine.solving.parameters import B_FACTOR, COUNT, SCALE
from exabragg._refine.state import room_for_pixels

_LEAST_PARTIALITY = 0.01
"""Beyond three deviations of its rocking curve, a spot tells more of the tails than of F²."""
_FIRST_DEVIATION = 0.5
"""The least relative error of a model that was refined without amplitudes."""
_LEAST_DEVIATION = 0.003
"""The shares of pixels are computed no better than this."""
_SETTLED, _SETTLED_SIGMAS = 0.15, 0.05
"""The cycles end once the intensities move by less than so many σ, and the σ by less than this
share, in the r.m.s."""
_STRAY_DEVIATION, _TIMES_THE_USUAL = 0.5, 4
"""A lattice whose model errs by more than both is of some other structure, or is misindexed."""
_DEVIATION_EDGES = np.geomspace(_LEAST_DEVIATION / 2, 2, 200)
_ARBITRARY_SCALE = 1e4
_GEOMETRY = np.delete(np.arange(COUNT), [SCALE, B_FACTOR])


@dataclass(frozen=True)
class Merged:
    """What the last cycle found, on the scale of the result."""

    combined: Combined
    spots: Measurements
    """This rank's."""
    boxes: Integers
    """Each spot's place among the boxes of the rank's portions."""


@dataclass
class _Share:
    """One batch of a rank's lattices. It stays on the device if there is room."""

    run: Run
    ranges: list[range]
    lattices: slice
    """Its places among the rank's own lattices, as `boxes` has those among the rank's boxes."""
    boxes: slice
    descent: Descent | None = None


class Merger:
    """Holds one rank's lattices and boxes. The ranks exchange only sums by reflection."""

    def __init__(self, data: DataSet, reflections: Reflections, ranks: Ranks) -> None:
        self._data, self._state = data, data.first
        self._reflections, self._ranks = reflections, ranks
        portions = data.portions(ranks)
        self._mine = mine = np.concatenate([np.arange(0), *(each.lattices for each in portions)])
        self._keeps = data.lattices["counts"][mine].sum() < room_for_pixels() / ranks.size
        self._merged = data.merged[mine]
        held = unchecked(data, len(reflections))
        self._held, self._held_count = held[mine], int(held.sum())
        self._values, self._deviations = (data.outcomes[n][mine] for n in ("values", "deviation"))
        self._steps = np.full(len(mine), 0.5)
        """Each lattice goes this share of the way that the other spots lead it."""
        self._strays = np.zeros(len(mine), bool)
        counts = data.lattices["boxes"][mine]
        self._owners, firsts = (
            np.repeat(np.arange(len(mine)), counts),
            np.append(0, counts.cumsum()),
        )
        self._halves = data.lattices["image"][mine] % 2
        self._shares = []
        for each in portions:
            begin = int(np.searchsorted(mine, each.lattices[0]))
            end = begin + len(each.lattices)
            boxes = slice(*firsts[[begin, end]])
            self._shares.append(_Share(each.run, each.ranges, slice(begin, end), boxes))
        self._numbers = np.zeros(firsts[-1], np.int64)
        self._intensities, self._prior_variances = np.ones((2, firsts[-1]))
        ranks.gather(self._read)
        self._floors = self._deviations * self._held
        """Copies do not show the errors that they share, so their spots keep these."""

    def _read(self) -> None:
        for share in self._shares:
            part = share.run.state.part(share.ranges)
            self._numbers[share.boxes] = self._reflections.numbers_of(part.indices)
            given = part.spots["intensity"]
            if (known := given > 0).any():
                self._intensities[share.boxes] = np.where(
                    known, given, np.quantile(given[known], 0.25)
                )
                self._prior_variances[share.boxes] = np.where(known, 0.0, 4)
            lengths = self._reflections.lengths[self._numbers[share.boxes]]
            self._intensities[share.boxes] *= share.run.factors(lengths)
            if not share.run.state.has_amplitudes:
                own = self._deviations[share.lattices]
                own.clip(_FIRST_DEVIATION, out=own)

    def run(self, cycles: int, saved: Checkpoints) -> Merged:
        """A run that resumes first measures its spots again, at the saved parameters."""
        if cycles == 0:
            if not all(run.state.has_amplitudes for run in self._data.runs):
                raise InputError(
                    "cycles = 0: without amplitudes the lattices are not on one scale until the "
                    "cycles converge; leave it out"
                )
            return self._on_first_scale(self._cycle(0, refines=False)[0])
        if count := self._held_count:
            note("%d lattices repeat one orientation, so only their scales and B move", count)
        first = self._resume(cycles, saved)
        last = self._on_first_scale(self._cycle(first, refines=False)[0]).combined
        for cycle in range(first + 1, cycles + 1):
            found, whole = self._cycle(cycle, refines=True)
            self._save(cycle, whole, saved)
            found = self._on_first_scale(found)
            moved, changed = _movement(last, found.combined)
            note(
                "cycle %d: the intensities moved by %.2f σ, and the σ by %.0f %%",
                *(cycle, moved, 100 * changed),
            )
            if moved < _SETTLED and changed < _SETTLED_SIGMAS:
                if strays := sum(self._ranks.gather(lambda: int(self._strays.sum()))):
                    warn(
                        f"{strays} lattices are left out, since their intensities do not follow "
                        "the others': they are misindexed, or of another structure"
                    )
                return found
            last = found.combined
        raise RuntimeError(
            f"the merge did not converge, so nothing is written: in cycle {cycles} the intensities "
            f"still moved by {moved:.2f} σ and the σ by {changed:.0%}; give more cycles, and it "
            "goes on from there"
        )

    def _save(self, cycle: int, whole: tuple[Floats, Floats], saved: Checkpoints) -> None:
        """Each rank saves its own lattices, and leaves the last cycle's until all have."""
        ranks = self._ranks
        own = {"lattices": self._mine, "values": self._values, "deviations": self._deviations}
        ranks.gather(lambda: saved.save(f"lattices-{cycle % 2}-{ranks.rank}", own))
        head = {"cycle": cycle, "ranks": ranks.size, "priors": whole}
        ranks.on_first(lambda: saved.save("cycle", head))

    def _resume(self, cycles: int, saved: Checkpoints) -> int:
        """Gives the cycle that was saved, if this run would have gone through it, or else 0."""
        if not self._ranks.on_first(lambda: "cycle" in saved):
            return 0
        head = self._ranks.on_first(lambda: saved["cycle"])
        if (cycle := int(head["cycle"])) >= cycles:
            return 0

        def read() -> None:
            for rank in range(head["ranks"]):
                theirs = saved[f"lattices-{cycle % 2}-{rank}"]
                _, own, rows = np.intersect1d(self._mine, theirs["lattices"], return_indices=True)
                self._values[own] = theirs["values"][rows]
                self._deviations[own] = theirs["deviations"][rows]

        self._ranks.gather(read)
        self._intensities, self._prior_variances = head["priors"][:, self._numbers]
        note("resuming an unfinished merge after cycle %d", cycle)
        return cycle

    def _cycle(self, cycle: int, *, refines: bool) -> tuple[Merged, tuple[Floats, Floats]]:
        """Gives the sums, and the priors that all spots together give each reflection."""
        boxes, intensities, variances, relative = self._measurements(cycle, refines=refines)
        numbers, owners = self._numbers, self._owners[boxes]
        spots = Measurements(numbers[boxes], self._halves[owners], intensities, variances, relative)
        combined, weights = combine(len(self._reflections), spots, self._ranks)
        if refines:
            spots = self._rescaled(spots, weights, owners, combined)
            combined, weights = combine(len(self._reflections), spots, self._ranks)

        expected = self._reflections.expected(combined.intensities, combined.noise)
        totals = combined.weights.sum(axis=0), combined.weighted.sum(axis=0)
        others = totals[0][numbers], totals[1][numbers]
        others[0][boxes] -= weights
        others[1][boxes] -= weights * spots.intensities
        self._intensities, self._prior_variances = priors(expected[numbers], *others)

        # The other lattices move too. Two that each went the whole way would swap their errors for
        # ever, so a step leaves out the lattice's own share in its reflections.
        telling = 1 / (
            self._prior_variances[boxes] + relative + variances / self._intensities[boxes] ** 2
        )
        own, whole = (
            np.bincount(owners, telling * share, len(self._mine))
            for share in (weights / totals[0][numbers[boxes]], 1)
        )
        self._steps = np.asarray(1 - own / (whole + 1e-300)).clip(0.5, 1)
        return Merged(combined, spots, boxes), priors(expected, *totals)

    def _rescaled(
        self, spots: Measurements, weights: Floats, owners: Integers, combined: Combined
    ) -> Measurements:
        """Moves the scales and B factors that are free, and gives what the spots then say."""
        free = np.array([self._state.setup.settings.frees(name) for name in ("scale", "b_factor")])
        lengths = self._reflections.lengths[spots.numbers]
        derivatives = free[:, np.newaxis] * np.array([np.ones_like(lengths), -0.5 * lengths**2])
        steps = scale_steps(
            spots, weights, owners, derivatives, combined, len(self._mine), self._ranks
        )
        self._values[:, [SCALE, B_FACTOR]] += steps
        return spots.scaled(np.exp(-(derivatives * steps.T[:, owners]).sum(axis=0)))

    def _measurements(self, cycle: int, *, refines: bool) -> Iterator[np.ndarray]:
        """Gives the boxes that count, and their intensities, variances and relative variances."""
        found = [(np.zeros(0, np.int64), np.zeros(0), np.zeros(0), np.zeros(0))]

        def work(counts: Floats) -> None:
            with Progress(
                f"cycle {cycle}", len(self._mine), "lattices", shown=self._ranks.shows_progress
            ) as progress:
                for share in self._shares:
                    found.append(self._measure(share, refines=refines))
                    progress.advance(sum(map(len, share.ranges)))
            counts[:] = np.histogram(self._deviations[self._merged], _DEVIATION_EDGES)[0]

        below = self._ranks.sum(len(_DEVIATION_EDGES) - 1, work).cumsum()
        usual = _DEVIATION_EDGES[1 + np.searchsorted(below, below[-1] / 2)]
        limit = max(_STRAY_DEVIATION, _TIMES_THE_USUAL * usual)
        self._strays = self._merged & (self._deviations > limit)
        boxes, *rest = map(np.concatenate, zip(*found, strict=True))
        kept = ~self._strays[self._owners[boxes]]
        return (each[kept] for each in (boxes, *rest))

    def _measure(self, share: _Share, *, refines: bool) -> tuple[Integers, Floats, Floats, Floats]:
        descent = share.descent or share.run.state.descent(share.ranges)[0]
        batch, numbers = descent.batch, self._numbers[share.boxes]
        lattices = np.flatnonzero(self._merged[share.lattices])
        values, deviations = self._values[share.lattices], self._deviations[share.lattices]
        descent.values[:], batch.deviations[:] = values, deviations
        batch.intensities, batch.prior_variances = (
            self._intensities[share.boxes],
            self._prior_variances[share.boxes],
        )
        if share.descent is None:  # Spots that overlap do not know each other yet.
            descent.candidates &= numbers >= 0
            batch.least_deviation = _LEAST_DEVIATION
            descent.space.strides[np.ix_(self._held[share.lattices], _GEOMETRY)] = 0
            batch.look(lattices, descent.values[lattices], descent.candidates)
        share.descent = descent if self._keeps else None
        steps = self._steps[share.lattices]
        if refines:
            descent.converge(lattices, 1)
            values += steps[:, np.newaxis] * (descent.values - values)
            descent.values[:] = values
        descent.reweigh(lattices)
        if refines:
            deviations[lattices] *= (batch.deviations / deviations.clip(1e-9))[lattices] ** steps[
                lattices
            ]
        spots = descent.candidates & batch.spots_of(lattices) & trust.is_measured(batch)
        spots &= batch.measured["partiality"] > _LEAST_PARTIALITY
        measured, owners = batch.measured[spots], batch.owners[spots]
        units = measured["unit_photons"].astype(np.float64)
        relative = (
            batch.tails[spots] * np.maximum(deviations, self._floors[share.lattices])[owners] ** 2
        )
        if refines:  # A lattice that shares few reflections has a doubtful scale and B.
            errors = descent.covariances()[:, [[SCALE], [B_FACTOR]], [SCALE, B_FACTOR]][owners]
            by_b = -0.5 * self._reflections.lengths[numbers[spots]] ** 2
            relative += errors[:, 0, 0] + by_b * (2 * errors[:, 0, 1] + by_b * errors[:, 1, 1])
        return (
            share.boxes.start + np.flatnonzero(spots),
            measured["photons"] / units,
            measured["variance"] / batch.weights[spots] / units**2,
            relative,
        )

    def _on_first_scale(self, found: Merged) -> Merged:
        """The pixels cannot tell a scale or B of the amplitudes from one of all lattices.

        So these are chosen to leave the lattices' means as they were with the given amplitudes.
        Without any, the mean B becomes 0.
        """
        state, kept = self._state, self._merged & ~self._strays
        change = self._values - self._data.outcomes["values"][self._mine]
        if not state.has_amplitudes:
            change[:, SCALE] += np.log(_ARBITRARY_SCALE)
            change[:, B_FACTOR] = self._values[:, B_FACTOR]
        own = *change[kept][:, [SCALE, B_FACTOR]].sum(axis=0), kept.sum()
        log_scale, b_factor_A2, count = self._ranks.sum(3, lambda sums: np.copyto(sums, own))
        factors = np.exp((log_scale - b_factor_A2 / 2 * self._reflections.lengths**2) / count)
        spots = found.spots.scaled(factors[found.spots.numbers])
        return Merged(found.combined.scaled(factors), spots, found.boxes)


def _movement(last: Combined, now: Combined) -> tuple[float, float]:
    """The r.m.s. change of the intensities in σ, and of ln σ. A few large ones count little."""
    seen = np.isfinite(last.variances + now.variances)
    moves = (now.intensities - last.intensities)[seen] ** 2 / now.variances[seen]
    changes = np.log(now.variances[seen] / last.variances[seen]) ** 2 / 4
    return float(np.sqrt(moves.clip(max=1).mean())), float(np.sqrt(changes.clip(max=0.1).mean()))
