"""Refines the amplitudes and the lattices in turns.

A lattice is refined against what the other spots say of each reflection, and never against its own.
So it cannot confirm its own errors, however few spots a reflection has.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from exabragg._base.values import Floats, Integers, note
from exabragg._refine.crew import Checkpoints, Crew
from exabragg._refine.merging.combining import Combined, Measurements, combine, priors
from exabragg._refine.merging.reflections import Reflections
from exabragg._refine.solving import trust
from exabragg._refine.solving.descent import Descent
from exabragg._refine.solving.parameters import B_FACTOR, SCALE
from exabragg._refine.state import State, lattices_in, room_for_pixels

_LEAST_PARTIALITY = 0.01
_FIRST_DEVIATION = 0.5
"""This is the least relative error of a model that was refined without amplitudes."""
_SETTLED = 0.15
"""The cycles end once the intensities move by less than so many σ, in the r.m.s."""
_ARBITRARY_SCALE = 1e4


@dataclass
class _Share:
    """One batch of a rank's lattices. It stays on the device if there is room."""

    ranges: list[range]
    lattices: Integers
    boxes: Integers
    descent: Descent | None = None


class Merger:
    def __init__(self, state: State, reflections: Reflections, crew: Crew) -> None:
        self._state, self._reflections, self._crew = state, reflections, crew
        setup = state.setup
        parts = crew.share_of(setup.file.parts)
        self._shares = [
            _Share(each, lattices_in(each), setup.boxes_in(each)) for each in setup.batches(parts)
        ]
        self._keeps = setup.pixels_in(parts) < room_for_pixels() / crew.size
        self._values = state.outcomes["values"].copy()
        self._deviations = state.outcomes["deviation"].copy()
        count = len(state.boxes)
        self._intensities, self._doubts = np.ones((2, count))
        if state.intensities is None:
            self._deviations.clip(_FIRST_DEVIATION, out=self._deviations)
        else:
            known = state.intensities > 0
            self._intensities = np.where(
                known, state.intensities, np.quantile(state.intensities[known], 0.25)
            )
            self._doubts = np.where(known, 0.0, 4)

    def run(self, cycles: int, saved: Checkpoints) -> Combined:
        """A run that resumes first measures its spots again, at the saved parameters."""
        first, last, crew = 0, None, self._crew
        if crew.on_first(lambda: "cycle" in saved):
            found = crew.on_first(lambda: saved["cycle"])
            first, self._values, self._deviations = (
                int(found["cycle"]),
                found["values"],
                found["deviations"],
            )
            self._intensities, self._doubts = (
                found[name][self._reflections.numbers] for name in ("intensities", "doubts")
            )
            note("resuming an unfinished merge after cycle %d", first)
        for cycle in range(first, max(cycles, first) + 1):
            combined, whole = self._cycle(cycle, refines=cycle > first)
            progress = {"cycle": cycle, "values": self._values, "deviations": self._deviations}
            progress |= dict(zip(("intensities", "doubts"), whole, strict=True))
            crew.on_first(partial(saved.save, "cycle", progress))
            combined = self._on_first_scale(combined)
            if last is not None:
                moved = np.sqrt(
                    np.nanmean((combined.intensities - last.intensities) ** 2 / combined.variances)
                )
                note("cycle %d: the intensities moved by %.2f σ", cycle, moved)
                if moved < _SETTLED:
                    break
            last = combined
        return combined

    def _cycle(self, cycle: int, *, refines: bool) -> tuple[Combined, tuple[Floats, Floats]]:
        """Gives the sums, and the priors that all spots together give each reflection."""
        found: list[tuple[Integers, Floats, Floats, Floats]] = [
            (np.zeros(0, np.int64), np.zeros(0), np.zeros(0), np.zeros(0))
        ]
        mine = np.concatenate([np.zeros(0, np.int64), *(share.lattices for share in self._shares)])

        def work() -> tuple[Integers, Floats, Floats]:
            with self._crew.showing(f"cycle {cycle}", len(mine), "lattices") as advance:
                for share in self._shares:
                    found.append(self._measure(share, refines=refines))
                    advance(len(share.lattices))
            return mine, self._values[mine], self._deviations[mine]

        for lattices, values, deviations in self._crew.gather(work):
            self._values[lattices], self._deviations[lattices] = values, deviations
        boxes, intensities, variances, relative = map(np.concatenate, zip(*found, strict=True))
        numbers, state = self._reflections.numbers, self._state
        halves = state.setup.file.lattices["image"][state.owners[boxes]] % 2
        spots = Measurements(numbers[boxes], halves, intensities, variances, relative)
        combined, weights = combine(self._reflections, spots, self._crew)

        expected = self._reflections.expected(combined.intensities, combined.variances)
        totals = combined.weights.sum(axis=0), combined.weighted.sum(axis=0)
        others = totals[0][numbers], totals[1][numbers]
        others[0][boxes] -= weights
        others[1][boxes] -= weights * intensities
        self._intensities, self._doubts = priors(expected[numbers], *others)
        return combined, priors(expected, *totals)

    def _measure(self, share: _Share, *, refines: bool) -> tuple[Integers, Floats, Floats, Floats]:
        descent = share.descent or self._state.descent(share.ranges)[0]
        batch, lattices = descent.batch, np.flatnonzero(self._state.converged[share.lattices])
        descent.values[:], batch.deviations[:] = (
            self._values[share.lattices],
            self._deviations[share.lattices],
        )
        batch.intensities, batch.doubts = self._intensities[share.boxes], self._doubts[share.boxes]
        if share.descent is None:  # Spots that overlap do not know each other yet.
            batch.look(lattices, descent.values[lattices], descent.candidates)
        share.descent = descent if self._keeps else None
        if refines:
            descent.converge(lattices, 1)
        kept = batch.deviations.copy()
        descent.reweigh(lattices)
        if not refines:
            batch.deviations = kept
        self._values[share.lattices], self._deviations[share.lattices] = (
            descent.values,
            batch.deviations,
        )
        spots = descent.candidates & batch.spots_of(lattices) & trust.is_measured(batch)
        spots &= batch.findings["partiality"] > _LEAST_PARTIALITY
        findings = batch.findings[spots]
        units = findings["unit_photons"].astype(np.float64)
        return (
            share.boxes[spots],
            findings["photons"] / units,
            findings["variance"] / batch.weights[spots] / units**2,
            batch.tails[spots] * batch.deviations[batch.owners[spots]] ** 2,
        )

    def _on_first_scale(self, combined: Combined) -> Combined:
        """The pixels cannot tell a scale or B of the amplitudes from one of all lattices.

        So these are chosen to leave the lattices' means as they were with the given amplitudes.
        Without any, the mean B becomes 0.
        """
        state = self._state
        change = (self._values - state.outcomes["values"])[state.converged].mean(axis=0)
        log_scale, b_factor_A2 = change[[SCALE, B_FACTOR]]
        if state.intensities is None:
            log_scale += np.log(_ARBITRARY_SCALE)
            b_factor_A2 = self._values[state.converged, B_FACTOR].mean()
        factors = np.exp(log_scale - b_factor_A2 / 2 * self._reflections.lengths**2)
        return Combined(combined.weights / factors**2, combined.weighted / factors, combined.counts)
