"""Time the standard workloads, and give the error of each."""

import argparse
import json
import math
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from pathlib import Path

from exabragg._base.checks import choice, integer_within, number_within
from exabragg._base.files import destination
from exabragg._cli.benchmark.resident import RESIDENT, Resident
from exabragg._cli.benchmark.timing import Measurement, measure
from exabragg._cli.benchmark.workloads import WORKLOADS
from exabragg._datasets.replacing import Kind, refuse_if_of_series, replacing
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._native._model import InputError

_ROW = "{:<19}{:>11}{:>11}{:>8}{:>7}{:>11}{:>11}{:>10}{:>10}  {}"
_HEADINGS = (
    "workload",
    "wall ms",
    "render ms",
    "spread",
    "shots",
    "device MB",
    "policy MB",
    "error",
    "of bound",
)
_DEFAULT_SHOTS, _DEFAULT_SECONDS = 25, 3
_MOST_SHOTS = 10_000
_LS49 = WORKLOADS["ls49-30"]
_NAMES = (*WORKLOADS, *RESIDENT)
_GPU_LATTICES, _CPU_LATTICES, _MOST_LATTICES = 3000, 30, 100_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "workloads", nargs="*", metavar="WORKLOAD", help=f"all by default: {', '.join(_NAMES)}"
    )
    parser.add_argument("--shots", type=int, help="time this many shots of each workload")
    parser.add_argument(
        "--seconds",
        type=float,
        help="start no further shot of a workload after this time; with neither option, "
        f"it ends after {_DEFAULT_SHOTS} shots or {_DEFAULT_SECONDS} seconds",
    )
    parser.add_argument(
        "--lattices",
        type=int,
        help=f"in the resident workloads: {_GPU_LATTICES} on a GPU and {_CPU_LATTICES} on a CPU "
        "by default; there a shot is all of them",
    )
    parser.add_argument(
        "--model", type=Path, help="a PDB or mmCIF model, in place of made-up amplitudes"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the results here as well")


def run(call: argparse.Namespace) -> None:
    names = dict.fromkeys(choice("workload", name, _NAMES) for name in call.workloads or _NAMES)
    if call.lattices is not None:
        integer_within("--lattices", call.lattices, 1, _MOST_LATTICES)
        if names.keys().isdisjoint(RESIDENT):
            raise InputError("--lattices has no use without a resident workload: name one")
    shots, seconds = _limits(call.shots, call.seconds)
    report_path = None
    if call.json is not None:
        report_path = destination("--json", call.json, [call.model] if call.model else [])
        refuse_if_of_series("--json", report_path)

    @cache
    def model_to(d_min_A: float) -> StructureFactors | None:
        return StructureFactors.from_model(call.model, d_min_A=d_min_A) if call.model else None

    models = {name: model_to(WORKLOADS.get(name, _LS49).d_min_A) for name in names}
    from exabragg._native import _render

    facts = {
        "version": version("exabragg"),
        "backend": _render.backend(),
        "device": _render.device_name(),
        "threads": _render.concurrency(),
        "amplitudes": call.model.name if call.model else "made up",
    }
    print(", ".join(f"{name}: {value}" for name, value in facts.items()))
    print(_ROW.format(*_HEADINGS, "").rstrip(), flush=True)
    results = {}
    lattices = call.lattices or (_CPU_LATTICES if facts["device"] == "CPU" else _GPU_LATTICES)
    resident = Resident(lattices, model_to(_LS49.d_min_A))
    for name in names:
        if name in RESIDENT:
            measured = resident.measure(name, repeats=shots, budget_seconds=seconds)
        else:
            measured = measure(WORKLOADS[name], models[name], shots=shots, budget_seconds=seconds)
        print(_row(name, measured), flush=True)
        results[name] = asdict(measured)
        if report_path is not None:
            report = {"format_version": 1, **facts, "workloads": results}
            with replacing(report_path, Kind.BENCHMARK) as staged:
                staged.write_text(json.dumps(report, indent=2) + "\n")


def _limits(shots: int | None, seconds: float | None) -> tuple[int, float]:
    if shots is None and seconds is None:
        return _DEFAULT_SHOTS, _DEFAULT_SECONDS
    return (
        _MOST_SHOTS if shots is None else integer_within("--shots", shots, 1, _MOST_SHOTS),
        math.inf if seconds is None else number_within("--seconds", seconds, 0, 1e6),
    )


def _row(name: str, measured: Measurement) -> str:
    lower, upper = measured.quartile_seconds
    return _ROW.format(
        name,
        f"{1e3 * measured.wall_seconds:.3f}",
        f"{1e3 * measured.median_seconds:.3f}",
        f"{(upper - lower) / measured.median_seconds:.0%}",
        len(measured.seconds),
        f"{measured.device_bytes / 1e6:.2f}",
        f"{measured.policy_bytes / 1e6:.2f}",
        f"{measured.error.relative:.1e}",
        f"{measured.error.share_of_bound:.2%}",
        measured.title,
    )
