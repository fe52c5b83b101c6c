"""Render a job to an image or a data set."""

import argparse
import json
import os
import re
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exabragg._base.claim import Claim, claiming
from exabragg._base.files import destination, making_way
from exabragg._base.progress import Progress
from exabragg._base.ranks import Ranks
from exabragg._base.values import note, warn
from exabragg._cli.forecast import warn_if_slow
from exabragg._cli.job_options import add_job_arguments
from exabragg._cli.launch import add_no_mpi, joined
from exabragg._datasets.batch import ranges, signals
from exabragg._datasets.batch.manifest import manifest_path, owner
from exabragg._datasets.batch.series import SeriesRun
from exabragg._datasets.output.codecs import CODECS
from exabragg._datasets.output.formats import format_of
from exabragg._datasets.output.writer import ImageWriter, Request, SeriesWriter
from exabragg._datasets.replacing import (
    Kind,
    clear,
    foreign,
    kind_of,
    refuse_if_of_series,
    refuse_if_within_series,
    replacing,
    save_picture,
)
from exabragg._datasets.truth.reflections import render
from exabragg._datasets.truth.writer import ImageTruth, SeriesTruth
from exabragg._job.loader import Job
from exabragg._native._model import InputError
from exabragg._simulation.plausibility import DarkImages
from exabragg._simulation.series.simulator import PlanSimulator
from exabragg._simulation.shot import Shot
from exabragg._simulation.simulator import Simulator
from exabragg._simulation.view import view

_REPORT_VERSION = 1


def _shard(text: str) -> tuple[int, int]:
    parts = re.fullmatch(r"(\d+)/(\d+)", text)
    if parts is None or int(parts[1]) >= int(parts[2]):
        raise argparse.ArgumentTypeError(f"{text}: give I/N with I from 0 to N - 1, such as 0/4")
    return int(parts[1]), int(parts[2])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser)
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="OUT", help=".h5, .cbf, .img or .npy")
    add("--preview", type=Path, metavar="PNG", help="draw the first image")
    add("--report", type=Path, metavar="R.json", help="write the backend, memory and times")
    add("--compression", choices=CODECS, help="default: bitshuffle for a series, none for an image")
    add("--truth", action="store_true", help="write an image's .expt and .mtz, as a series does")
    add("--reflections", action="store_true", help="add each spot's place and photons to the truth")
    series = parser.add_argument_group("series")
    existing = series.add_mutually_exclusive_group()
    existing.add_argument("--resume", action="store_true", help="make only the missing frames")
    existing.add_argument("--overwrite", action="store_true", help="replace an existing series")
    series.add_argument("--shard", type=_shard, metavar="I/N", help="make share I of N, from 0")
    add_no_mpi(series)


def run(call: argparse.Namespace) -> None:
    with joined(call, may_be_stranded=True) as ranks:
        _simulate(call, ranks)


@dataclass(frozen=True)
class _Extras:
    """What is written beside the images, if asked for."""

    job: Job
    preview: Path | None
    report: Path | None

    def draw(self, shot: Shot, values: NDArray[Any]) -> None:
        assert self.preview is not None
        picture = view(self.job.detector, values, policy=self.job.whitelist, beam=shot.beam)
        with signals.uninterrupted():
            save_picture(picture, self.preview)

    def write_report(self, simulator: Simulator, **figures: float) -> None:
        if self.report is not None:
            content = {
                "format_version": _REPORT_VERSION,
                "version": version("exabragg"),
                "backend": simulator.backend,
                "policy_bytes": simulator.policy_bytes,
            }
            with signals.uninterrupted(), replacing(self.report, Kind.REPORT) as staged:
                staged.write_text(json.dumps(content | figures, indent=1) + "\n")


def _simulate(call: argparse.Namespace, ranks: Ranks) -> None:
    format_ = format_of(call.output)
    job = Job(call.job, pixels=call.pixels)
    taken = [job.path, *job.input_files.values()]
    paths: dict[str, Path] = {}
    for option, given in (
        ("-o", call.output),
        ("--preview", call.preview),
        ("--report", call.report),
    ):
        if given is not None:
            paths[option] = destination(option, given, [*taken, *paths.values()])
    if call.preview is not None and call.preview.suffix.lower() != ".png":
        raise InputError(f"--preview {call.preview}: give a name that ends in .png")
    job.require_memory(exact=call.exact)
    writer = format_(Request(job, paths["-o"], call.exact, call.compression, call.reflections))
    refuse_if_within_series("-o", paths["-o"])
    if "--report" in paths:
        refuse_if_of_series("--report", paths["--report"], writer.request.folder)
    extras = _Extras(job, paths.get("--preview"), paths.get("--report"))
    if job.shots.is_series and isinstance(writer, SeriesWriter):
        _simulate_series(call, ranks, writer, extras)
    elif job.shots.count > 1:
        raise InputError(
            f"-o {call.output}: this holds one image, and the job has {job.shots.count}; "
            "give a .h5 file"
        )
    elif call.shard is not None:
        raise InputError(f"--shard: {job.path} is a single image; leave the option out")
    elif ranks.rank == 0:
        with claiming(writer.request.path) as claim:
            _simulate_image(call, writer, extras, claim)


def _simulator(request: Request) -> Simulator:
    job = request.job
    job.validate()
    if job.shots.variation.moves_detector:
        warn(
            "[shots] moves the detector, but a file has one detector, at the place that [detector] "
            "gives: open stills in DIALS through truth.expt, which has each one's own"
        )
    if job.shots.variation.varying("gain"):
        warn(
            "shots.gain varies, but a file states one gain, the first shot's: open stills in DIALS "
            "through truth.expt, which has each one's own"
        )
    simulator = PlanSimulator(job.shots.plan, policy=job.whitelist, exact=request.exact)
    job.require_memory(exact=request.exact)  # The amplitudes and Kokkos have now taken theirs.
    return simulator


def _simulate_image(
    call: argparse.Namespace, writer: ImageWriter, extras: _Extras, claim: Claim
) -> None:
    request = writer.request
    series = writer if isinstance(writer, SeriesWriter) and owner(request) == request.path else None
    if (series or kind_of(request.path) is Kind.MASTER) and not call.overwrite:
        raise InputError(f"-o {call.output}: this is a series; give --overwrite to replace it")
    if call.resume:
        note("a single image has nothing to resume, so it is rendered afresh")
    truth = ImageTruth(writer, wanted=call.truth or call.reflections)
    old_truth = series and SeriesTruth(series)
    simulator = _simulator(request)
    warn_if_slow(request.job, request.exact)
    shot = request.job.shot(0)
    with Progress() as progress:
        result, rows = render(simulator, shot, progress.watch, reflections=call.reflections)
    values = np.asarray(result)
    dark = DarkImages()
    dark.see(shot, values)
    dark.warn_if_dark()
    truth.take_only(shot, rows())
    with signals.uninterrupted():
        claim.require_held()
        kinds = (Kind.IMAGE, Kind.MASTER) if series else (Kind.IMAGE,)
        with truth.making_way(), making_way(foreign([request.path], *kinds)):
            writer.write_image(shot, values, truth.add_tables)
        if series and old_truth:
            old_truth.clear()
            old_truth.records.remove_all()
            series.remove_frames()
            clear([manifest_path(request)], Kind.MANIFEST)
        truth.write_files()
    if extras.preview is not None:
        extras.draw(shot, values)
    extras.write_report(simulator, render_seconds=result.render_seconds, frames=1)
    note("wrote %s", call.output)


def _simulate_series(
    call: argparse.Namespace, ranks: Ranks, writer: SeriesWriter[Any], extras: _Extras
) -> None:
    job = writer.request.job
    if call.shard is not None and call.overwrite:
        raise InputError(
            "--overwrite with --shard would remove other shards' frames: "
            f"first delete {writer.request.path} and {writer.request.folder}"
        )
    if call.shard is None and ranks.stranded is not None:
        raise InputError(ranks.stranded)
    frames = ranges.fraction(job.shots.count, *call.shard or (0, 1))
    # Idle OpenMP threads would spin on the cores that compress and write.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    with SeriesRun(writer, ranks, frames, resume=call.resume, overwrite=call.overwrite) as series:
        simulator = _simulator(writer.request)
        if ranks.rank == 0:
            warn_if_slow(job, call.exact)
        if ranks.rank == 0 and extras.preview is not None:
            shot = job.shot(0)
            extras.draw(shot, np.asarray(simulator._render(shot)))
        status = series.run(simulator)
    if ranks.rank == 0:
        rendering = sum(tally.render_seconds for tally in status.tallies)
        extras.write_report(
            simulator,
            render_seconds=rendering / max(status.rendered, 1),
            frames=status.rendered,
            frames_per_second=status.rendered / status.seconds,
            ranks=ranks.size,
        )
