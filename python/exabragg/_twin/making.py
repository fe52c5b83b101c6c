"""Makes a twin's files in a hidden folder, tries them, and then puts them in place."""

import os
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from exabragg._base.files import make_folder, naming
from exabragg._base.ranks import Ranks
from exabragg._base.values import Floats, PathLike
from exabragg._native._model import InputError
from exabragg._refine.folder import Results, claimed
from exabragg._refine.form import DisagreementError
from exabragg._refine.stages.agreement import agreed
from exabragg._refine.state import State
from exabragg._twin.amplitudes import amplitudes_of
from exabragg._twin.backgrounds import backgrounds_of
from exabragg._twin.comparison import compare
from exabragg._twin.frames import MeasuredFrames
from exabragg._twin.job import JobWriter
from exabragg._twin.picture import picture_of

JOB, PICTURE = "job.toml", "comparison.png"


def _make_folder(folder: Path, *, overwrite: bool) -> None:
    if os.path.lexists(folder / JOB) and not overwrite:
        raise InputError(f"{folder / JOB} exists: give another output, or overwrite")
    make_folder("output =", folder)


def make_twin(
    state: State,
    folder: Path,
    count: int | None,
    images: PathLike | None,
    *,
    overwrite: bool,
    progress: bool,
) -> tuple[Floats, Floats]:
    """Gives the errors of the backgrounds and the correlations."""
    with suppress(DisagreementError):  # Mixed indexings still give spots of the right brightness.
        state = agreed(state, Ranks())
    if not state.converged.any():
        raise InputError(
            f"no lattice of {state.path.parent} converged: see its shots.csv, and refine again"
        )
    measured = MeasuredFrames(state, images)
    _make_folder(folder, overwrite=overwrite)
    with (
        claimed(folder / JOB, Ranks()) as claim,
        TemporaryDirectory(prefix=".twin.", suffix=".partial", dir=folder) as hidden,
    ):
        frames, staging = measured.read(progress=progress), Path(hidden)
        backgrounds = backgrounds_of(state, measured, frames, progress=progress)
        writer = JobWriter(state, measured, backgrounds, amplitudes_of(state), staging)
        with naming(folder):
            names = writer.write(JOB, None)
        compared = compare(staging / JOB, writer.images, measured.estimator, frames, backgrounds)
        with naming(folder):
            (staging / PICTURE).write_bytes(picture_of(compared))
            if count is not None:
                names = writer.write(JOB, count)
        files = Results(folder, claim)
        # Without its job, a folder that is only half replaced cannot be taken for a twin.
        with files.clearing([folder / JOB]):
            pass
        for name in (*names, PICTURE, JOB):
            with files.writing(folder / name) as staged:
                (staging / name).replace(staged)
    return (
        np.array([each.background_error for each in compared.stills]),
        np.array([each.correlation for each in compared.stills]),
    )
