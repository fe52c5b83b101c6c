"""How long a shot takes to render on this machine."""

import math
from dataclasses import replace
from functools import lru_cache

from exabragg._experiment.detector import Detector
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._simulation.estimates.trials import (
    FAIR_PIXELS,
    LONG_ENOUGH_SECONDS,
    Effort,
    growing,
    pixel_sampler,
)
from exabragg._simulation.sampling import halo_counts
from exabragg._simulation.shot import Shot
from exabragg._simulation.simulator import Simulator
from exabragg._simulation.whitelist import Whitelist

SLOW_SECONDS = 60
_SLOWEST_TERM_SECONDS = 2e-7
"""One slow core takes less than this for a term of the exact mode."""
_WHOLE_SHOT_SECONDS = 1
_UNITS = {"years": 365.25 * 86400, "days": 86400, "h": 3600, "min": 60, "s": 1, "ms": 1e-3}


def scaled(seconds: float, set_up_seconds: float, trial: Effort, full: Effort) -> float:
    """The time of `full`, from a trial's. Planning the shot does not grow with the pixels."""
    set_up = min(set_up_seconds, seconds)
    return set_up * full.orientations / trial.orientations + (seconds - set_up) * max(
        full.samples, 1
    ) / max(trial.samples, 1)


def in_words(seconds: float) -> str:
    """To two figures, in the largest unit that it reaches."""
    unit = next((name for name, size in _UNITS.items() if seconds >= size), "ms")
    return f"{float(f'{seconds / _UNITS[unit]:.2g}'):,.12g} {unit}"


class Stopwatch:
    """Estimates the times of settled shots. Its arguments are those of a `Simulator`."""

    def __init__(
        self,
        detector: Detector,
        amplitudes: StructureFactors | None,
        *,
        policy: Whitelist | None,
        exact: bool,
    ) -> None:
        self._detector, self._amplitudes, self._policy = detector, amplitudes, policy
        self._exact = exact
        self._pixels = detector.pixel_count if policy is None else len(policy)

    def seconds(self, shot: Shot) -> float:
        """A shot that promises to be short is simply rendered."""
        estimate = self._estimate(shot, 0)
        if estimate > _WHOLE_SHOT_SECONDS:
            return estimate
        simulator = self._simulator(self._policy)
        first = simulator._render(shot).render_seconds  # It pays for the result's memory.
        return first if first > LONG_ENOUGH_SECONDS else simulator._render(shot).render_seconds

    def seconds_if_slow(self, shot: Shot) -> float | None:
        """None for a shot of under a minute, which it finds out with as little work as it can."""
        if self._most_terms(shot) * _SLOWEST_TERM_SECONDS < SLOW_SECONDS:
            return None
        estimate = self._estimate(shot, SLOW_SECONDS / 4)
        return estimate if estimate > SLOW_SECONDS else None

    def _most_terms(self, shot: Shot) -> float:
        halos = [each.diffuse for each in shot.lattices if each.diffuse is not None]
        most = max(((2 * each.stencil + 1) ** 3 * len(each.operators) for each in halos), default=1)
        scatterers = most * len(shot.lattices) + len(shot.backgrounds)
        beam = shot.beam
        sources = len(beam._sources()[0] if shot.method == "discrete" else beam.wavelengths_A)
        samples = Effort.of(shot, self._pixels).samples * self._detector.layers * sources
        if self._amplitudes is not None and shot.method == "continuous":
            for oversample, *counts in halo_counts(shot, self._detector, self._amplitudes):
                samples = max(samples, self._pixels * oversample**2 * math.prod(counts))
        return samples * scatterers

    def _estimate(self, shot: Shot, harmless_seconds: float) -> float:
        """The crystals are timed apart, since nothing else grows with their orientations."""
        parts = []
        if shot.lattices:
            parts.append(replace(shot, backgrounds=(), noise=None))
        if shot.backgrounds or shot.noise is not None:
            parts.append(replace(shot, lattices=()))
        return sum(self._by_trials(part, harmless_seconds) for part in parts)

    def _by_trials(self, shot: Shot, harmless_seconds: float) -> float:
        """Ends early once a fair sample of the pixels promises less than `harmless_seconds`."""
        full = Effort.of(shot, self._pixels)
        sample = pixel_sampler(self._detector, self._policy)

        @lru_cache(1)
        def prepared(pixels: int) -> tuple[Simulator, int]:
            return self._simulator(listed := sample(pixels)), len(listed)

        for effort in growing(full):
            simulator, pixels = prepared(effort.pixels)
            trial, reduced = replace(effort, pixels=pixels), effort.applied_to(shot)
            seconds = simulator._render(reduced).render_seconds
            estimate = scaled(seconds, 0, trial, full)
            if effort.pixels >= FAIR_PIXELS and estimate < harmless_seconds:
                return estimate
            if seconds > LONG_ENOUGH_SECONDS or effort.pixels > FAIR_PIXELS * 16:
                # A second look leaves out what only a simulator's first shot pays.
                seconds = min(seconds, simulator._render(reduced).render_seconds)
                if seconds > LONG_ENOUGH_SECONDS / 2 or effort.pixels > FAIR_PIXELS * 16:
                    break
        empty = self._simulator(Whitelist([]))
        set_up = min(empty._render(reduced).render_seconds for _ in range(2))
        return scaled(seconds, set_up, trial, full)

    def _simulator(self, policy: Whitelist | None) -> Simulator:
        return Simulator(self._detector, self._amplitudes, policy=policy, exact=self._exact)
