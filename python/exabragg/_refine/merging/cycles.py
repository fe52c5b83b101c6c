"""Finds the amplitudes, the rocking curves, the detector's scale and the errors in turns.

Each spot is compared with what the other spots say of its reflection, and never with itself or its
copies. So a lattice cannot confirm its own errors, however few spots a reflection has.
"""

from dataclasses import dataclass, replace

import numpy as np

from exabragg._base.ranks import Ranks
from exabragg._base.values import Floats, Integers, note, warn
from exabragg._native import _render
from exabragg._native._model import EV_TIMES_A, InputError
from exabragg._refine.checkpoints import Checkpoints
from exabragg._refine.merging import curves
from exabragg._refine.merging.combining import Combined, Measurements, combine, priors, summed
from exabragg._refine.merging.data_set import DataSet
from exabragg._refine.merging.detector_scale import DetectorScale
from exabragg._refine.merging.errors import OUTLIER, ErrorModel, Scatter, terms_of
from exabragg._refine.merging.reflections import Reflections
from exabragg._refine.merging.scaling import scale_steps
from exabragg._refine.merging.sightings import sightings_of
from exabragg._refine.merging.views import Copies, Views
from exabragg._refine.solving.parameters import B_FACTOR

_LEAST_PARTIALITY = 0.01
"""Further out on its rocking curve, a spot tells more of the tails than of F²."""
_FIRST_DEVIATION = 0.5
"""The least relative error of a model that was refined without amplitudes."""
_SETTLED, _SETTLED_SIGMAS = 0.15, 0.05
"""The cycles end once the intensities move by less than so many σ, and the σ by less than this
share, in the r.m.s."""
_STRAY_DEVIATION, _TIMES_THE_USUAL = 0.7, 4
"""A lattice whose model errs by more than both is of some other structure, or is misindexed."""
_DEVIATION_EDGES = np.geomspace(1e-4, 10, 300)
_ARBITRARY_SCALE = 1e4
_SCALES = [curves.SCALE, curves.B_FACTOR]


@dataclass(frozen=True)
class Merged:
    """What the last cycle found, on the scale of the result."""

    combined: Combined
    spots: Measurements
    """This rank's."""
    boxes: Integers
    """Each spot's place among the boxes of the rank's portions."""


@dataclass(frozen=True)
class _Others:
    """What the other spots and Wilson's distribution say of each spot's reflection."""

    intensities: Floats
    relative_variances: Floats
    from_model: Floats
    """The part of that variance which is the model's error."""
    steps: Floats
    """Each lattice goes this share of the way that they lead it."""


class Merger:
    """Holds one rank's lattices and spots. The ranks exchange only sums by reflection."""

    def __init__(self, data: DataSet, reflections: Reflections, ranks: Ranks) -> None:
        self._data, self._reflections, self._ranks = data, reflections, ranks
        self._settings = data.first.setup.settings
        portions = data.portions(ranks)
        self._mine = mine = np.concatenate([np.arange(0), *(each.lattices for each in portions)])
        self._merged, self._strays = data.merged[mine], np.zeros(len(mine), bool)
        self._seen = seen = sightings_of(data, reflections, ranks)
        self._owners = np.repeat(np.arange(len(mine)), seen.counts)
        scans, rotations = Views(data).scans(len(reflections))
        if count := np.count_nonzero(scans >= 0):
            note("%d lattices repeat one orientation, so they do not check each other", count)
        self._copies = Copies(scans[mine], rotations[mine], seen, ranks)

        own = seen.mismatches @ seen.counts, seen.counts.sum()
        total, count = ranks.sum(2, lambda sums: np.copyto(sums, own))
        mismatch, highest = total / max(count, 1), reflections.lengths.max()
        note("the modelled spots miss their pixels by %.0f %%", 100 * mismatch)
        self._curves = curves.RockingCurves(
            seen, data.outcomes[mine], highest, data.first.setup, mismatch, ranks
        )
        runs = np.repeat(np.arange(len(data.runs)), [len(run.merged) for run in data.runs])[mine]
        guided = np.array([run.state.has_amplitudes for run in data.runs])[runs]
        deviations = data.outcomes["deviation"][mine]
        deviations = np.where(guided & self._merged, deviations, _FIRST_DEVIATION)
        self._errors = ErrorModel(deviations, mismatch, ranks)
        wavelengths_A = (EV_TIMES_A / data.lattices["energy_eV"][mine])[self._owners]
        rays = seen.rockings["across"].T * wavelengths_A
        rays /= (2 - seen.rockings["g2"] * wavelengths_A**2 / 2).clip(0.2)
        self._detector = DetectorScale(rays, runs[self._owners], len(data.runs), ranks)
        self._whole = np.zeros((2, len(reflections)))
        """What Wilson's distribution expects of each reflection, and what all spots then say."""

    def run(self, cycles: int, saved: Checkpoints) -> Merged:
        """A run that resumes first measures its spots again."""
        if cycles == 0:
            if not all(run.state.has_amplitudes for run in self._data.runs):
                raise InputError(
                    "cycles = 0: without amplitudes the lattices are not on one scale until the "
                    "cycles converge; leave it out"
                )
            return self._on_first_scale(self._cycle(0, refines=False))
        self._curves.start()
        first = self._resume(cycles, saved)
        last = self._on_first_scale(self._cycle(first, refines=False)).combined
        for cycle in range(first + 1, cycles + 1):
            found = self._on_first_scale(self._cycle(cycle, refines=True))
            self._save(cycle, saved)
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

    def _by_lattice(self) -> dict[str, Floats]:
        own = {
            n: getattr(self._curves, n) for n in ("values", "covariances", "lengths", "last_steps")
        }
        return own | {"factors": self._errors.factors}

    def _shared(self) -> dict[str, Floats]:
        return {
            "restraints": self._curves.restraints,
            "coefficients": self._errors.coefficients,
            "failures": self._errors.failures,
            "detector": self._detector.logs,
            "detector_variances": self._detector.variances,
            "whole": self._whole,
        }

    def _save(self, cycle: int, saved: Checkpoints) -> None:
        """Each rank saves its own lattices, and leaves the last cycle's until all have."""
        ranks = self._ranks
        own = self._by_lattice() | {"lattices": self._mine}
        ranks.gather(lambda: saved.save(f"curves-{cycle % 2}-{ranks.rank}", own))
        head = self._shared() | {"cycle": cycle, "ranks": ranks.size}
        ranks.on_first(lambda: saved.save("shared", head))

    def _resume(self, cycles: int, saved: Checkpoints) -> int:
        """Gives the cycle that was saved, if this run would have gone through it, or else 0."""
        if not self._ranks.on_first(lambda: "shared" in saved):
            return 0
        head = self._ranks.on_first(lambda: saved["shared"])
        if (cycle := int(head["cycle"])) >= cycles:
            return 0

        def read() -> None:
            for rank in range(head["ranks"]):
                theirs = saved[f"curves-{cycle % 2}-{rank}"]
                _, own, rows = np.intersect1d(self._mine, theirs["lattices"], return_indices=True)
                for name, values in self._by_lattice().items():
                    values[own] = theirs[name][rows]

        self._ranks.gather(read)
        for name, values in self._shared().items():
            values[...] = head[name]
        note("resuming an unfinished merge after cycle %d", cycle)
        return cycle

    def _cycle(self, cycle: int, *, refines: bool) -> Merged:
        if refines:
            self._refine()
        else:
            self._predict()
        if cycle == 0:  # The weights need the intensities, which need only rough weights.
            self._combine(rescales=False)
        return self._combine(rescales=refines)

    def _predict(self) -> None:
        predicted = self._curves.predicted()
        self._units = predicted["unit_photons"] * self._detector.factors + 1e-60
        self._partialities = predicted["partiality"].astype(float)
        self._doubts = (
            predicted["relative_variance"].clip(max=1) + self._detector.relative_variances
        )
        self._terms = terms_of(self._partialities, self._seen.missing, self._detector.edges)
        self._relative = self._errors.relative_variances(self._terms, self._owners)

    def _refine(self) -> None:
        seen, others, usual = self._seen, self._others, self._merged & ~self._strays
        intensities = others.intensities
        relative = others.relative_variances + self._relative * (1 + others.relative_variances)
        if self._settings.frees("detector_scale"):
            means = self._units * intensities
            variances = seen.noise + means * (seen.noise_per_photon + means * relative)
            limits = OUTLIER * np.sqrt(variances) + 4 * means * relative.clip(max=1)
            residuals, counted = seen.photons - means, usual[self._owners] / self._copies.counts
            weights = counted * means / variances * limits / np.maximum(np.abs(residuals), limits)
            intensities = intensities * self._detector.refine(
                weights * means, weights * residuals, seen.numbers // 2 % 2
            )
        sightings = np.zeros(len(intensities), _render.SIGHTING)
        for name in ("photons", "noise", "noise_per_photon"):
            sightings[name] = getattr(seen, name)
        sightings["intensity"] = intensities * self._detector.factors
        sightings["relative_variance"] = relative
        self._curves.refine(sightings, others.steps, usual)
        self._predict()
        self._errors.calibrate(self._scatter(intensities), usual)
        self._relative = self._errors.relative_variances(self._terms, self._owners)

    def _scatter(self, intensities: Floats) -> Scatter:
        seen, others = self._seen, self._others
        spots = np.flatnonzero(self._partialities > _LEAST_PARTIALITY)
        means, theirs = (self._units * intensities)[spots], others.relative_variances[spots]
        own = self._relative[spots]
        variances = seen.noise[spots] + means * (
            seen.noise_per_photon[spots] + means * (theirs + own * (1 + theirs))
        )
        # The curve has followed the spot by this share of its residual.
        leverages = (self._doubts[spots] * means**2 / variances).clip(max=0.5)
        return Scatter(
            owners=self._owners[spots],
            terms=self._terms[:, spots],
            squares=(seen.photons[spots] - means) ** 2 / (1 - leverages),
            variances=variances,
            growths=means**2 * (1 + theirs + others.from_model[spots] / own),
            limits=(OUTLIER + 4 * means * (theirs + own).clip(max=1) / np.sqrt(variances)) ** 2,
            expected=(self._units[spots] * self._whole[0, seen.numbers[spots]]) ** 2,
            copies=self._copies.counts[spots],
        )

    def _measurements(self) -> tuple[Integers, Measurements]:
        """The spots that count. A spot's copies raise its error, so that they do not average it."""
        seen, deviations = self._seen, self._errors.deviations
        counts = np.histogram(deviations[self._merged].clip(2e-4, 9), _DEVIATION_EDGES)[0]
        below = self._ranks.sum(len(counts), lambda sums: np.copyto(sums, counts)).cumsum()
        usual = _DEVIATION_EDGES[1 + np.searchsorted(below, below[-1] / 2)]
        self._strays = self._merged & (deviations > max(_STRAY_DEVIATION, _TIMES_THE_USUAL * usual))
        kept = (self._partialities > _LEAST_PARTIALITY) & ~self._strays[self._owners]
        expected, intensities = self._whole[:, seen.numbers]
        photons = intensities * self._units if self._whole.any() else seen.photons.clip(0)
        variances = (seen.noise + seen.noise_per_photon * photons) / self._units**2
        relative = self._relative + self._doubts
        weights = kept / (variances + relative * intensities**2)
        relative *= self._copies.over_own(weights * np.sqrt(relative))
        spots = np.flatnonzero(kept)
        return spots, Measurements(
            numbers=seen.numbers[spots],
            intensities=seen.photons[spots] / self._units[spots],
            variances=variances[spots],
            relative_variances=relative[spots],
            expected=expected[spots],
            copies=self._copies.over_own(kept / (variances + relative * intensities**2))[spots],
            failures=np.full(len(spots), self._errors.failures),
        )

    def _combine(self, *, rescales: bool) -> Merged:
        count, (chosen, spots) = len(self._reflections), self._measurements()
        combined, weights = combine(count, spots, self._ranks)
        if rescales:
            spots = self._rescaled(spots, weights, chosen, combined)
            (weighted,) = summed(count, spots.numbers, self._ranks, weights * spots.intensities)
            combined = replace(combined, weighted=weighted)
        expected = self._reflections.expected(combined.intensities, combined.noise)
        self._whole = np.array([expected, priors(expected, combined.weights, combined.weighted)[0]])
        self._others = self._without_own(chosen, spots, weights, combined)
        return Merged(combined, spots, self._seen.boxes[chosen])

    def _without_own(
        self, chosen: Integers, spots: Measurements, weights: Floats, combined: Combined
    ) -> _Others:
        numbers, own = self._seen.numbers, np.zeros((3, len(self._owners)))
        modelled = spots.relative_variances * self._whole[1, spots.numbers] ** 2
        modelled = weights * modelled / (modelled + spots.variances)
        own[:, chosen] = weights, weights * spots.intensities, modelled
        (from_model,) = summed(len(self._reflections), spots.numbers, self._ranks, modelled)
        totals, weighted, from_model = (
            whole[numbers] - part
            for whole, part in zip(
                (combined.weights, combined.weighted, from_model),
                self._copies.totals(*own),
                strict=True,
            )
        )
        means, relative = priors(self._whole[0, numbers], totals, weighted)
        from_model = np.minimum(from_model.clip(0) * (relative * means) ** 2, relative)
        # Wilson's centric intensities have twice the variance.
        relative *= 1 + self._reflections.centric[numbers] * relative.clip(max=1) ** 2

        # The other lattices move too. Two that each went the whole way would swap their errors for
        # ever, so a step leaves out the lattice's own share in its reflections.
        telling = 1 / (
            relative[chosen] + spots.relative_variances + spots.variances / means[chosen] ** 2
        )
        mine, whole = (
            np.bincount(self._owners[chosen], telling * share, len(self._mine))
            for share in (weights / combined.weights[spots.numbers], 1)
        )
        return _Others(means, relative, from_model, (1 - mine / (whole + 1e-300)).clip(0.5, 1))

    def _rescaled(
        self, spots: Measurements, weights: Floats, chosen: Integers, combined: Combined
    ) -> Measurements:
        """Moves the scales and B factors that are free, and gives what the spots then say."""
        free = np.array([self._settings.frees(name) for name in ("scale", "b_factor")])
        squares, owners = self._seen.rockings["g2"].astype(float), self._owners
        derivatives = free[:, np.newaxis] * np.array([np.ones_like(squares), -0.5 * squares])
        steps = scale_steps(
            *(spots, weights, owners[chosen], derivatives[:, chosen]),
            *(combined, len(self._mine), self._ranks),
        )
        self._curves.values[:, _SCALES] += steps
        factors = np.exp((derivatives * steps.T[:, owners]).sum(axis=0))
        self._units *= factors
        return spots.scaled(1 / factors[chosen])

    def _on_first_scale(self, found: Merged) -> Merged:
        """The spots cannot tell a scale or B of the amplitudes from one of all lattices.

        So these are chosen to leave the lattices' means as they were with the given amplitudes.
        Without any, the mean B becomes 0.
        """
        kept = self._merged & ~self._strays
        change = self._curves.values[:, _SCALES]
        if not self._data.first.has_amplitudes:
            change[:, 0] += np.log(_ARBITRARY_SCALE)
            change[:, 1] += self._data.outcomes["values"][self._mine, B_FACTOR]
        own = *change[kept].sum(axis=0), kept.sum()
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
