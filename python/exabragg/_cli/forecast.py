"""What a job will cost and show: the lines of `check` that need rendering, and a warning."""

import multiprocessing
import sys
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection

from exabragg._base.values import warn
from exabragg._job.loader import Job
from exabragg._native._model import InputError
from exabragg._simulation.estimates.duration import SLOW_SECONDS, Stopwatch, in_words
from exabragg._simulation.estimates.photons import background_photons, strongest_spot
from exabragg._simulation.plausibility import remedy
from exabragg._simulation.sampling import Sampling
from exabragg._simulation.shot import Shot

_PATIENCE_SECONDS = 30
_QUICK_SECONDS = 2
_SHOTS_SEARCHED = 100


def warn_if_slow(job: Job, exact: bool) -> None:
    shot = _typical_shot(job)
    if (seconds := _stopwatch(job, shot, exact).seconds_if_slow(shot)) is not None:
        warn(_slowness(job, shot, seconds, exact))


def forecast(job: Job, exact: bool) -> Iterator[tuple[str, str]]:
    """It renders in a child process, since Kokkos aborts where it has a driver but no GPU."""
    if "exabragg._native._render" in sys.modules:  # Kokkos would not work after a fork.
        yield from _facts(job, exact)
        return
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=_send_facts, args=(job, exact, writer))
    child.start()
    writer.close()
    end = time.monotonic() + _PATIENCE_SECONDS
    try:
        while reader.poll(max(end - time.monotonic(), 0)):
            if (fact := reader.recv()) is None:
                return
            yield fact
        yield "estimates", f"the rest would take over {_PATIENCE_SECONDS} s, and is left out"
    except EOFError:
        yield "estimates", "none, because the renderer cannot start on this machine"
    finally:
        child.kill()
        child.join()
        reader.close()


def _send_facts(job: Job, exact: bool, writer: Connection) -> None:
    for fact in _facts(job, exact):
        writer.send(fact)
    writer.send(None)


def _facts(job: Job, exact: bool) -> Iterator[tuple[str, str]]:
    shot = _typical_shot(job)
    try:
        from exabragg._native import _render

        seconds = _stopwatch(job, shot, exact).seconds(shot)
        count, device = job.shots.count, _render.device_name()
        device += f" with {_render.concurrency()} threads" if device == "CPU" else ""
        whole = f" and {in_words(count * seconds)} for all {count:,}," if count > 1 else ""
        yield "time", f"about {in_words(seconds)} a frame{whole} to render on this {device}"
        if seconds > SLOW_SECONDS:
            warn(_slowness(job, shot, seconds, exact))
        yield from _photons(job, shot, is_slow=seconds > _QUICK_SECONDS)
    except (ImportError, RuntimeError, MemoryError, InputError) as error:
        yield "estimates", f"left out, because this machine cannot render the job ({error})"


def _photons(job: Job, shot: Shot, *, is_slow: bool) -> Iterator[tuple[str, str]]:
    parts, brightest = [], 0.0
    amplitudes = job.shots.plan.structures[shot.structure]
    if shot.lattices and amplitudes is not None:
        spot = strongest_spot(shot, job.detector, amplitudes, is_slow=is_slow)
        if spot is None:
            parts.append("no reflection reaches the detector")
        else:
            brightest = spot.photons
            figure = f"roughly {brightest:.2g}" if spot.is_rough else f"{brightest:.3g}"
            parts.append(f"{figure} in the strongest spot {spot.miller_index}")
    pixels = job.detector.pixel_count if job.whitelist is None else len(job.whitelist)
    if shot.backgrounds and pixels:
        values = background_photons(shot, job.detector, job.whitelist)
        brightest = max(brightest, values.mean() * pixels)
        parts.append(f"{values.mean():.3g} a pixel in the background, and up to {values.max():.3g}")
    else:
        parts.append("no background")
    yield "photons", "; ".join(parts) + (f", in shot {shot.number}" if shot.number else "")
    if brightest < 1 and pixels and not any(each.diffuse for each in shot.lattices):
        warn(f"no spot and no background has even one photon: {remedy(shot)}")


def _typical_shot(job: Job) -> Shot:
    """The first that is not blank."""
    searched = min(job.shots.count, _SHOTS_SEARCHED) if job.shots.template.lattices else 0
    return next((shot for shot in map(job.shot, range(searched)) if shot.lattices), job.shot(0))


def _stopwatch(job: Job, shot: Shot, exact: bool) -> Stopwatch:
    amplitudes = job.shots.plan.structures[shot.structure]
    return Stopwatch(job.detector, amplitudes, policy=job.whitelist, exact=exact)


def _slowness(job: Job, shot: Shot, seconds: float, exact: bool) -> str:
    amplitudes = job.shots.plan.structures[shot.structure]
    if exact:
        advice = "leave out --exact"
    elif shot.method == "continuous" and any(each.diffuse for each in shot.lattices):
        advice = (
            "give a shorter diffuse.gamma_A, a smaller stencil, fewer operators or a larger d_min_A"
        )
    elif shot.method == "continuous":
        advice = (
            "give fewer channels, lattices or listed mosaic rotations, a narrower frame, "
            "or a larger d_min_A"
        )
    elif shot.lattices and (keys := Sampling(job.detector, amplitudes).continuous_keys(shot)):
        advice = f"give {keys}"
    else:
        advice = "give fewer sub-pixels, sensor layers, sources, scan steps or mosaic domains"
    return f"a frame will take about {in_words(seconds)} on this machine: {advice}"
