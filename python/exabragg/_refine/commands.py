"""The three commands, from their inputs to their files."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gemmi
import numpy as np

from exabragg._base.checks import refuse_unused
from exabragg._base.files import atomically, destination
from exabragg._base.values import Floats, PathLike, note, warn
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._native._model import EV_TIMES_A, InputError
from exabragg._refine.amplitudes import digest_at, read_amplitudes
from exabragg._refine.crew import Checkpoints, Crew
from exabragg._refine.integration import integrate_batch
from exabragg._refine.merging import results
from exabragg._refine.merging.cycles import Merger
from exabragg._refine.merging.reflections import Reflections
from exabragg._refine.pixel_file import PixelFile, fingerprint_in
from exabragg._refine.preparing.reader import Reader, digest_of
from exabragg._refine.preparing.saving import save
from exabragg._refine.settings import Settings, read_settings
from exabragg._refine.solving.reindexing import reindexings
from exabragg._refine.stages.lattices import refine_batch
from exabragg._refine.stages.shared import refine_shared
from exabragg._refine.stages.start import first_setup
from exabragg._refine.state import STATE_FILE, State, load_state
from exabragg._refine.writing import dials
from exabragg._refine.writing.report import report_text
from exabragg._refine.writing.shots import csv_text, shot_columns

_REFINED = "refined.expt", "refined.refl", "shots.csv", "report.html"
_INTEGRATED = "integrated.expt", "integrated.refl"
_PIXELS = "pixels.h5"


@dataclass(frozen=True)
class Inputs:
    expt: PathLike
    refl: PathLike | None
    amplitudes: PathLike | StructureFactors | None
    gain: float | None
    settings: PathLike | Mapping[str, Any] | None
    images: PathLike | None


def _write(path: Path, content: bytes | str) -> None:
    with atomically(path) as staged:
        text = content.encode(errors="backslashreplace") if isinstance(content, str) else content
        staged.write_bytes(text)


def _source_of(inputs: Inputs, settings: Settings) -> Reader | PixelFile:
    if inputs.refl is not None:
        return Reader(inputs.expt, inputs.refl, settings.pixels)
    if Path(inputs.expt).suffix == ".expt":
        raise InputError(f"{inputs.expt} needs its spots: give DIALS's .refl file after it")
    refuse_unused("refine", "with a file of pixels", images=inputs.images)
    if settings.pixels.model_fields_set:
        note("%s keeps the pixels that it was saved with, whatever [pixels] says", inputs.expt)
    return PixelFile(Path(inputs.expt))


def _claim(folder: Path, inputs: Inputs, fingerprint: str, *, overwrite: bool) -> bool:
    """Makes the folder ready, and says whether it has this very refinement already."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"output = {folder}: this is a file; give a folder")
    outputs = [folder / name for name in (STATE_FILE, *_REFINED, *_INTEGRATED)]
    given = {Path(each).resolve() for each in (inputs.expt, inputs.refl) if each is not None}
    if clash := [path for path in outputs if path.resolve() in given]:
        raise InputError(f"{clash[0]} is an input, and would be replaced: give another output")
    existing = [path for path in outputs if path.exists()]
    if existing and not overwrite:
        if fingerprint_in(outputs[0], "refinement") == fingerprint:
            return True
        raise InputError(
            f"{existing[0]} exists, and is not of these inputs and settings: "
            "give another output, or overwrite"
        )
    folder.mkdir(parents=True, exist_ok=True)
    return False


def refine_into(folder: Path, inputs: Inputs, crew: Crew, *, overwrite: bool) -> None:
    settings = read_settings(inputs.settings)
    source, amplitudes = _source_of(inputs, settings), None
    if inputs.amplitudes is None:
        refuse_unused(
            "settings", "without amplitudes", amplitudes_column=settings.amplitudes_column
        )
    else:
        amplitudes = read_amplitudes(
            inputs.amplitudes, settings.amplitudes_column, source.cells_A, source.d_min_A
        )
    fingerprint = digest_of(
        [],
        source.fingerprint,
        inputs.gain,
        settings.model_dump_json(exclude={"pixels"}),
        None if amplitudes is None else digest_at(amplitudes, source.energy_eV),
    )
    saved = Checkpoints(folder, "refine", fingerprint)
    if crew.on_first(lambda: _claim(folder, inputs, fingerprint, overwrite=overwrite)):
        note("%s has this refinement already", folder)
        state = load_state(folder)
    else:
        if isinstance(source, Reader):
            save(source, inputs.images, folder / _PIXELS, crew, overwrite=overwrite)
            source = PixelFile(folder / _PIXELS)
        first = first_setup(source, settings, amplitudes, inputs.gain)
        setup, errors = refine_shared(first, saved, crew)
        setup.in_parts("lattices", crew, saved, lambda ranges: refine_batch(setup, ranges))
        outcomes, spots = crew.on_first(lambda: saved.joined(setup.file.parts, "lattices", "boxes"))
        state = State(fingerprint, setup, errors, outcomes, spots)
    crew.on_first(lambda: _write_refined(folder, state, saved))


def _write_refined(folder: Path, state: State, saved: Checkpoints) -> None:
    if fingerprint_in(folder / STATE_FILE, "refinement") != state.fingerprint:
        for name in _INTEGRATED:  # They are of the refinement that is being replaced.
            (folder / name).unlink(missing_ok=True)
    state.save(folder)
    saved.clear()
    shots = shot_columns(state)
    _write(folder / "shots.csv", csv_text(shots))
    _write(folder / "refined.expt", dials.experiments_content(state, only_converged=False))
    _write(folder / "refined.refl", dials.refined_table(state))
    _write(folder / "report.html", report_text(state, shots))


def _require_lattices(folder: Path, state: State) -> None:
    if not state.converged.any():
        raise InputError(f"no lattice of {folder} converged: see its shots.csv, and refine again")


def integrate_in(folder: Path, state: State, crew: Crew) -> int:
    _require_lattices(folder, state)
    saved = Checkpoints(folder, "integrate", state.fingerprint)

    def write() -> int:
        (findings,) = saved.joined(state.setup.file.parts, "boxes")
        kept = findings["share"] > 0
        _write(folder / "integrated.expt", dials.experiments_content(state, only_converged=True))
        _write(folder / "integrated.refl", dials.integrated_table(state, findings, kept))
        saved.clear()
        return int(kept.sum())

    state.setup.in_parts("integrating", crew, saved, lambda ranges: integrate_batch(state, ranges))
    return crew.on_first(write)


def merge_to(
    output: Path,
    folder: Path,
    state: State,
    crew: Crew,
    anomalous: bool,
    cycles: int,
    *,
    overwrite: bool,
) -> dict[str, Floats]:
    _require_lattices(folder, state)
    file, operations = state.setup.file, state.setup.symmetry.operations
    own = [file.path, *(folder / name for name in (STATE_FILE, *_REFINED, *_INTEGRATED))]
    path = destination("output", output, own)
    if crew.on_first(lambda: path.exists() and not overwrite and not results.is_merge(path)):
        raise InputError(
            f"{output} exists, and is no earlier merge: give another name, or overwrite"
        )
    assert operations is not None
    unit_cell = np.median(state.outcomes["unit_cell"][state.converged], axis=0)
    reflections = Reflections(state.indices, operations, unit_cell, anomalous=anomalous)
    if (group := gemmi.find_spacegroup_by_ops(reflections.operations)) is None:
        raise InputError("an MTZ file cannot name this space group: index in a standard setting")
    if state.intensities is None and len(reindexings(reflections.symmetry, unit_cell)) > 1:
        warn(
            f"{group.xhm()} can be indexed in several ways, and the stills are merged as they "
            "were indexed: give amplitudes to refine, or run dials.cosym first"
        )
    saved = Checkpoints(folder, f"merge-{'apart' if anomalous else 'together'}", state.fingerprint)
    combined = Merger(state, reflections, crew).run(cycles, saved)

    def write() -> None:
        wavelength_A = EV_TIMES_A / file.energies_eV[state.converged].mean()
        _write(path, results.mtz_content(reflections, combined, wavelength_A))
        saved.clear()

    crew.on_first(write)
    return results.statistics(reflections, combined)
