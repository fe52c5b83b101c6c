"""Times one workload, warm, shot after shot."""

import itertools
import time
from dataclasses import dataclass, replace

import numpy as np

from exabragg._benchmark.accuracy import Error, error_of
from exabragg._benchmark.workloads import Workload
from exabragg._shot import Shot
from exabragg._simulator import Simulator
from exabragg._structure_factors import StructureFactors
from exabragg._whitelist import Whitelist

MOST_SHOTS = 10_000


@dataclass(frozen=True)
class Measurement:
    title: str
    median_seconds: float
    quartile_seconds: tuple[float, float]
    seconds: list[float]
    policy_bytes: int
    error: Error


def measure(
    workload: Workload, model: StructureFactors | None, *, shots: int, budget_seconds: float
) -> Measurement:
    """Times shots 1 to `shots`, or as many as start within the budget. Shot 0 warms up."""
    detector, amplitudes = workload.detector(), workload.amplitudes(model)
    simulator = whole = Simulator(detector, amplitudes)
    warm_up = workload.shot(0, amplitudes.unit_cell)
    policy = None
    seconds = []
    end = time.perf_counter() + budget_seconds
    for number in itertools.count(1):
        shot = workload.shot(number, amplitudes.unit_cell)
        if workload.brightest is not None:
            policy = brightest_pixels(whole, shot, workload.brightest)
            simulator = Simulator(detector, amplitudes, policy=policy)
        if number == 1 or policy is not None:
            np.asarray(simulator._render(warm_up))
        result = simulator._render(shot)
        start = time.perf_counter()
        if workload.copied_to_host:
            np.asarray(result)
        copy_seconds = time.perf_counter() - start if workload.copied_to_host else 0
        seconds.append(result.render_seconds + copy_seconds)
        if number == 1:
            error = error_of(np.asarray(result), policy, shot, detector, amplitudes)
            end += time.perf_counter() - start
        del result  # The next shot reuses its memory.
        if number == shots or time.perf_counter() > end:
            break
    lower, median, upper = np.quantile(seconds, (0.25, 0.5, 0.75)).tolist()
    return Measurement(
        workload.title, median, (lower, upper), seconds, simulator.policy_bytes, error
    )


def brightest_pixels(simulator: Simulator, shot: Shot, count: int) -> Whitelist:
    """Those of the Bragg spots alone, in rising order; fewer if fewer are lit."""
    lattices = tuple(each.replace(diffuse=None) for each in shot.lattices)
    image = np.ravel(simulator._render(replace(shot, lattices=lattices)))
    lit = np.flatnonzero(image > 0)
    return Whitelist(np.sort(lit[np.argsort(image[lit])[-count:]]))
