"""Times a workload as a user's loop sees it, with each shot's drawing and all of its Python."""

import time
import warnings
from collections import deque
from collections.abc import Iterator
from typing import Any

from exabragg._base.values import InputWarning
from exabragg._cli.benchmark.workload import Workload
from exabragg._experiment.detector import Detector
from exabragg._experiment.noise import Noise
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._job.series import Series
from exabragg._simulation.result import Result
from exabragg._simulation.simulator import Simulator

_LOOP_SECONDS = 0.5
_MOST_REPEATS = 80
_TRAINING_DISTANCES_MM = {"uniform": [130, 160]}


def wall_seconds(
    workload: Workload,
    detector: Detector,
    amplitudes: StructureFactors,
    render_seconds: list[float],
) -> float:
    """Gives the mean time of a shot, in a loop that waits for every image.

    The loop has as many shots as `render_seconds`, or more if they are quick. In that case half
    as many come before it, while a series finds its pace.
    """
    repeats = min(max(int(_LOOP_SECONDS / sum(render_seconds)), 1), _MOST_REPEATS)
    steps = -(-repeats * len(render_seconds) // (workload.batch or 1))
    warm_up = 1 + (steps // 2 if repeats > 1 else 0)
    # The loop stops before its shots do, so it leaves as much work under way as it finds.
    loop = _own_loop if workload.own_objects else _series_loop
    images = loop(workload, detector, amplitudes)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InputWarning)  # Some workloads are coarse on purpose.
        for step in range(-warm_up, steps):
            if step == 0:
                start = time.perf_counter()
            next(images)._ready()
    return (time.perf_counter() - start) / (steps * (workload.batch or 1))


def _series_loop(
    workload: Workload, detector: Detector, amplitudes: StructureFactors
) -> Iterator[Result]:
    template = workload.shot(0, amplitudes.unit_cell)
    keys: dict[str, Any] = {"orientation": "random"} if template.lattices else {}
    if template.beam.spectrum is not None and workload.has_new_spectra:
        keys["spectrum"] = workload.spectrum
    if template.noise is not None:
        keys["noise"] = template.noise
    if workload.batch:
        keys |= {"noise": Noise(seed=0), "distance_mm": _TRAINING_DISTANCES_MM}
    series = Series(
        detector,
        amplitudes,
        beam=template.beam,
        crystal=template.lattices,
        background=template.backgrounds,
        scan=template.scan,
        method=template.method,
        oversample=template.oversample,
        count=10**9,
        **keys,
    )
    for images, _ in series.batches(workload.batch) if workload.batch else series:
        yield images


def _own_loop(
    workload: Workload, detector: Detector, amplitudes: StructureFactors
) -> Iterator[Result]:
    """Makes a new spectrum, beam and crystal for each shot, and yields the image before it."""
    simulator = Simulator(detector, amplitudes)
    images: deque[Result] = deque()
    for number in range(10**9):
        shot = workload.shot(number, amplitudes.unit_cell)
        images.append(simulator.render(shot.beam, shot.lattices, oversample=shot.oversample))
        if len(images) > 1:
            yield images.popleft()
