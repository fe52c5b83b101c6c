"""The three commands, from their inputs to their files."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from exabragg._base.checks import refuse_unused
from exabragg._base.files import make_folder, making_way
from exabragg._base.ranks import Ranks
from exabragg._base.values import Floats, PathLike, note, warn
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._native._model import InputError
from exabragg._refine import bases
from exabragg._refine.amplitudes import digest_at, read_amplitudes
from exabragg._refine.checkpoints import Checkpoints
from exabragg._refine.folder import PIXELS_FILE, Results, claimed
from exabragg._refine.form import OTHER_CELL, OTHER_GROUP, DisagreementError
from exabragg._refine.integration import integrate_batch
from exabragg._refine.merging import results, selection
from exabragg._refine.merging.cycles import Merger
from exabragg._refine.merging.data_set import DataSet, Run
from exabragg._refine.merging.joining import joined
from exabragg._refine.merging.output import Output, OutputOptions
from exabragg._refine.merging.reflections import Reflections, highest_length
from exabragg._refine.own_files import fingerprint_in
from exabragg._refine.pixel_file import PixelFile
from exabragg._refine.preparing.reader import Reader, Sources, digest_of
from exabragg._refine.preparing.saving import save
from exabragg._refine.settings import Settings, read_settings
from exabragg._refine.stages.agreement import AMBIGUOUS, agreed
from exabragg._refine.stages.lattices import refine_batch
from exabragg._refine.stages.shared import refine_shared
from exabragg._refine.stages.start import first_setup
from exabragg._refine.state import STATE_FILE, Setup, State, batch_threads, load_state
from exabragg._refine.writing import dials
from exabragg._refine.writing.report import report_text
from exabragg._refine.writing.shots import Columns, csv_text, shot_columns

_REFINED = "refined.expt", "refined.refl", "shots.csv", "report.html"
_INTEGRATED = "integrated.expt", "integrated.refl"


@dataclass(frozen=True)
class Inputs(Sources):
    amplitudes: PathLike | StructureFactors | None
    gain: float | None
    settings: PathLike | Mapping[str, Any] | None


def _source_of(inputs: Inputs, settings: Settings) -> Reader | PixelFile:
    if (path := inputs.files.other) is None:
        return Reader(inputs, settings.pixels)
    unused = {"images": inputs.images, "space_group": inputs.space_group, **vars(inputs.maps)}
    refuse_unused("refine", "with a file of pixels", spectra=inputs.spectra, **unused)
    if settings.pixels.model_fields_set:
        note("%s keeps the pixels that it was saved with, whatever [pixels] says", path)
    return PixelFile(path)


def _make_folder(folder: Path, inputs: Inputs) -> None:
    given = {each.resolve() for each in inputs.files.every}
    for name in (STATE_FILE, *_REFINED, *_INTEGRATED):
        if (folder / name).resolve() in given:
            raise InputError(
                f"{folder / name} is an input, and would be replaced: give another output"
            )
    make_folder("output =", folder)


def _is_refined(folder: Path, fingerprint: str | None) -> bool:
    """Whether the folder has this very refinement already. It must have no other results."""
    for name in (STATE_FILE, *_REFINED, *_INTEGRATED):
        if (folder / name).exists():
            if fingerprint_in(folder / STATE_FILE, "refinement") == fingerprint:
                return True
            raise InputError(
                f"{folder / name} exists, and is not of these inputs and settings: "
                "give another output, or overwrite"
            )
    return False


def refine_into(folder: Path, inputs: Inputs, ranks: Ranks, *, overwrite: bool) -> Columns:
    """Gives the table of shots on the first rank, and no columns on the others."""
    settings = read_settings(inputs.settings)
    source, amplitudes = _source_of(inputs, settings), None
    if inputs.amplitudes is None:
        given = {key: value for key, value in settings if key.startswith("amplitudes_")}
        refuse_unused("settings", "without amplitudes", **given)
    else:
        amplitudes = read_amplitudes(inputs.amplitudes, settings, source.cells_A, source.d_min_A)
    others = (
        inputs.gain,
        settings.model_dump_json(
            exclude={"pixels"} | ({"air_absorption"} - settings.model_fields_set)
        ),
        None if amplitudes is None else digest_at(amplitudes, source.energy_eV),
    )
    ranks.on_first(lambda: _make_folder(folder, inputs))
    with claimed(pixels := folder / PIXELS_FILE, ranks) as claim:
        if isinstance(source, Reader):
            # The results of other inputs are refused before any image is read.
            ranks.on_first(lambda: overwrite or pixels.exists() or _is_refined(folder, None))
            save(source, pixels, ranks, claim, overwrite=overwrite)
            source = PixelFile(pixels)
        fingerprint = digest_of([], source.fingerprint, *others)
        saved = Checkpoints(folder, "refine", fingerprint)
        files = Results(folder, claim)
        if ranks.on_first(lambda: not overwrite and _is_refined(folder, fingerprint)):
            note("%s has this refinement already", folder)
        else:
            first = first_setup(source, settings, amplitudes, inputs.gain)
            setup, errors = refine_shared(first, saved, ranks)
            setup.in_parts("lattices", ranks, saved, lambda ranges: refine_batch(setup, ranges))
            ranks.on_first(lambda: _save_refined(folder, fingerprint, setup, errors, saved, files))
        state = _saved_as_agreed(folder, ranks)
        shots: Columns = {}
        threads = batch_threads(ranks)
        ranks.on_first(lambda: shots.update(_write_refined(folder, state, files, threads)))
        return shots


def _save_refined(
    folder: Path, fingerprint: str, setup: Setup, errors: Floats, saved: Checkpoints, files: Results
) -> None:
    path, parts = folder / STATE_FILE, setup.file.parts
    outcomes = np.concatenate([*saved.each(parts, "lattices")])
    guided = setup.guide is not None
    state = State(path, fingerprint, setup, errors, outcomes, guided, is_agreed=False)
    old = fingerprint_in(path, "refinement")
    # What was made from another refinement goes with it.
    stale = () if old == fingerprint else (*_REFINED, *_INTEGRATED)
    with files.clearing([folder / name for name in stale]), making_way([] if old else [path]):
        state.save(saved.each(parts, "boxes"))
    saved.clear()


def _agreed_if_possible(state: State, ranks: Ranks) -> State:
    try:
        return agreed(state, ranks)
    except DisagreementError as error:
        warn(f"these stills cannot be merged, since {error}")
        return state


def _saved_as_agreed(folder: Path, ranks: Ranks) -> State:
    loaded = load_state(folder)
    if (state := _agreed_if_possible(loaded, ranks)) is not loaded:
        ranks.on_first(state.save)
    _warn_of_other_forms(state)
    return state


def _warn_of_other_forms(state: State) -> None:
    for reason in (OTHER_CELL, OTHER_GROUP, AMBIGUOUS):
        if count := np.count_nonzero(state.outcomes["reason"] == reason.encode()):
            warn(f"{count} of {len(state.outcomes)} lattices are left out: {reason}")


def _write_refined(folder: Path, state: State, files: Results, threads: int) -> Columns:
    def described() -> tuple[Columns, str]:
        shots = shot_columns(state)
        return shots, report_text(state, shots)

    with ThreadPoolExecutor(1, "exabragg-report") as pool:
        drawing = pool.submit(described)
        with files.writing(folder / "refined.expt") as path:
            dials.write_experiments(path, state, only_converged=False)
        with files.writing(folder / "refined.refl") as path:
            dials.write_refined(path, state, threads)
        shots, report = drawing.result()
    files.write(folder / "shots.csv", csv_text(shots))
    files.write(folder / "report.html", report)
    return shots


@contextmanager
def later_stage(stage: str, folder: Path, state: State, ranks: Ranks) -> Iterator[Results]:
    """Claims the folder for a stage that follows the refinement, which must still be `state`."""
    with claimed(folder / PIXELS_FILE, ranks, stage) as claim:
        found = ranks.on_first(lambda: fingerprint_in(folder / STATE_FILE, "refinement"))
        if found != state.fingerprint:
            raise InputError(f"{folder} has been refined anew since it was opened: open it again")
        yield Results(folder, claim)


def _require_lattices(folder: Path, state: State) -> None:
    if not state.converged.any():
        raise InputError(f"no lattice of {folder} converged: see its shots.csv, and refine again")


def integrate_in(folder: Path, state: State, ranks: Ranks, files: Results) -> int:
    _require_lattices(folder, state)
    if not state.is_agreed:
        _warn_of_other_forms(state := _agreed_if_possible(state, ranks))
    saved = Checkpoints(folder, "integrate", state.fingerprint)

    def write() -> int:
        measured = saved.each(state.setup.file.parts, "boxes")
        with files.writing(folder / "integrated.refl") as table:
            count = dials.write_integrated(table, state, measured, batch_threads(ranks))
            with files.writing(folder / "integrated.expt") as path:
                dials.write_experiments(path, state, only_converged=True)
        saved.clear()
        return count

    state.setup.in_parts("integrating", ranks, saved, lambda ranges: integrate_batch(state, ranges))
    return ranks.on_first(write)


@dataclass(frozen=True)
class MergeOptions:
    anomalous: bool
    cycles: int
    energy_eV: float | Literal["all"] | None
    space_group: str | None
    output: OutputOptions


def _data_set(states: Mapping[Path, State], ranks: Ranks, options: MergeOptions) -> DataSet:
    runs = []
    for folder, state in states.items():
        _require_lattices(folder, state)
        if (own := state if state.is_agreed else agreed(state, ranks)) is not state:
            _warn_of_other_forms(own)
        runs.append(Run(own, own.converged))
    merged = selection.lattices_at(DataSet(tuple(runs)), options.energy_eV)
    shares = np.split(merged, np.cumsum([len(run.merged) for run in runs[:-1]], dtype=int))
    return joined(
        [Run(r.state, own) for r, own in zip(runs, shares, strict=True) if own.any()], ranks
    )


def merge_to(
    states: Mapping[Path, State], ranks: Ranks, options: MergeOptions
) -> dict[str, NDArray[Any]]:
    """The first folder keeps what a merge saves on its way, and the checksums of its files."""
    stage = f"merge-{'apart' if options.anomalous else 'together'}"
    with ExitStack() as held:
        files, *_ = [
            held.enter_context(later_stage(stage, *each, ranks)) for each in states.items()
        ]
        results.is_mmcif(options.output.path)
        data = _data_set(states, ranks, options)
        metric = np.median(bases.metrics_of(data.cells_A[data.merged]), axis=0)
        symmetry = selection.symmetry_of(data.first, metric, options.space_group)
        highest = max(highest_length(run.state, run.merged, metric, ranks) for run in data.runs)
        reflections = Reflections(symmetry, metric, highest, anomalous=options.anomalous)
        group = reflections.group.xhm()
        if symmetry.space_group is None:
            note("the stills' setting has no name, so they are merged as %s", group)
        taken = [state.setup.file.path for state in states.values()]
        taken += [own / name for own in states for name in (STATE_FILE, *_REFINED, *_INTEGRATED)]
        output = Output(options.output, data, reflections, taken, ranks)
        fingerprints = (run.state.fingerprint for run in data.runs)
        fingerprint = digest_of([], *fingerprints, data.merged.tobytes(), group)
        saved = Checkpoints(next(iter(states)), stage, fingerprint)
        merged = Merger(data, reflections, ranks).run(options.cycles, saved)
        statistics = output.write(merged, files, saved)
        ranks.on_first(saved.clear)
        return statistics
