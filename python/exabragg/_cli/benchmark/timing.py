"""Times one workload, warm, shot after shot."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from exabragg._cli.benchmark.accuracy import Error, error_of
from exabragg._cli.benchmark.loops import wall_seconds
from exabragg._cli.benchmark.tracing import traced_error
from exabragg._cli.benchmark.workload import Workload
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._simulation.result import Result
from exabragg._simulation.shot import Shot
from exabragg._simulation.simulator import Simulator
from exabragg._simulation.whitelist import Whitelist


@dataclass(frozen=True)
class Measurement:
    title: str
    wall_seconds: float
    """The mean for a shot in a user's loop. The other times are of its set-up and kernels."""
    median_seconds: float
    quartile_seconds: tuple[float, float]
    seconds: list[float]
    device_bytes: int
    """All that the simulator and one result hold. On a CPU the amplitudes are shared, not held."""
    policy_bytes: int
    error: Error

    @classmethod
    def of(
        cls,
        title: str,
        wall_seconds: float,
        seconds: list[float],
        device_bytes: int,
        policy_bytes: int,
        error: Error,
    ) -> Self:
        lower, median, upper = np.quantile(seconds, (0.25, 0.5, 0.75)).tolist()
        return cls(
            title, wall_seconds, median, (lower, upper), seconds, device_bytes, policy_bytes, error
        )


def measure(
    workload: Workload, model: StructureFactors | None, *, shots: int, budget_seconds: float
) -> Measurement:
    """Times shots 1 to `shots`, or as many as start within the budget. Shot 0 warms up."""
    from exabragg._native._render import allocated_bytes

    detector, amplitudes = workload.detector(), workload.amplitudes(model)
    held_by_others = allocated_bytes()
    simulator = whole = Simulator(detector, amplitudes)
    warm_up = workload.shot(0, amplitudes.unit_cell)
    policy = None
    seconds, waits = [], []
    end = time.perf_counter() + budget_seconds / (1 if workload.brightest else 2)
    for number, shot in _drawn_ahead(workload, amplitudes, shots):
        if workload.brightest is not None:
            policy = brightest_pixels(whole, shot, workload.brightest)
            held_by_others = allocated_bytes()
            simulator = Simulator(detector, amplitudes, policy=policy)
        if number == 1 or policy is not None:
            _warm_up(simulator, warm_up)
        start = time.perf_counter()
        result = simulator._render(shot)
        seconds.append(
            result.render_seconds + (_copy_seconds(result) if workload.copied_to_host else 0)
        )
        waits.append(time.perf_counter() - start)
        if number == 1:
            device_bytes = allocated_bytes() - held_by_others
            start = time.perf_counter()
            if workload.traced:
                spots = replace(shot, backgrounds=(), noise=None)
                error = traced_error(np.asarray(simulator._render(spots)), spots, detector)
            else:
                error = error_of(np.asarray(result), policy, shot, detector, amplitudes)
            end += time.perf_counter() - start
        del result  # The next shot reuses its memory.
        if time.perf_counter() > end:
            break
    # A list of one shot's pixels serves no series, so there the loop is that of the calls above.
    wall = (
        float(np.mean(waits)) if policy else wall_seconds(workload, detector, amplitudes, seconds)
    )
    return Measurement.of(
        workload.title, wall, seconds, device_bytes, simulator.policy_bytes, error
    )


def _drawn_ahead(
    workload: Workload, amplitudes: StructureFactors, shots: int
) -> Iterator[tuple[int, Shot]]:
    """Shots 1 to `shots`, drawn twenty at a time so that they are rendered back to back."""
    for first in range(1, shots + 1, 20):
        numbers = range(first, min(first + 20, shots + 1))
        yield from [(number, workload.shot(number, amplitudes.unit_cell)) for number in numbers]


def _warm_up(simulator: Simulator, shot: Shot) -> None:
    """Renders once, and again for some milliseconds, until the host's caches are as in a loop."""
    end = time.perf_counter() + 0.005
    np.asarray(simulator._render(shot))
    while time.perf_counter() < end:
        np.asarray(simulator._render(shot))


def _copy_seconds(result: Result) -> float:
    start = time.perf_counter()
    np.asarray(result)
    return time.perf_counter() - start


def brightest_pixels(simulator: Simulator, shot: Shot, count: int) -> Whitelist:
    """Lists the brightest pixels of the Bragg spots alone, in rising order.

    Where too few are lit, spots twice as wide rank the tails that lie below the cutoff.
    """
    (crystal,) = shot.lattices
    assert crystal.cells is not None
    lattices = (crystal.replace(diffuse=None, cells=crystal.cells / n) for n in (1, 2))
    image, wider = (np.ravel(simulator._render(replace(shot, lattices=(x,)))) for x in lattices)
    lit = np.flatnonzero((image > 0) | (wider > 0))
    return Whitelist(np.sort(lit[np.lexsort((wider[lit], image[lit]))[-count:]]))
