"""The beams and crystals of a DIALS .expt file, shot by shot."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from exabragg._base.values import Floats, PathLike
from exabragg._experiment.scan import Scan
from exabragg._native import _model
from exabragg._native._model import InputError

if TYPE_CHECKING:
    from exabragg._formats.expt import Experiment


@dataclass(frozen=True)
class Record:
    """The models of one image. `estimates` are DIALS's, named as a crystal's arguments are."""

    energy_eV: float
    direction: Floats
    cell: Floats
    estimates: dict[str, float]


def read_records(path: PathLike) -> tuple[list[Record], Scan | None]:
    """A record for each still, or for each image of one sweep with its first image's scan."""
    from exabragg._formats.expt import read_experiments  # It is slow to import.

    experiments = read_experiments("shots.file", path)
    if all(experiment.is_still for experiment in experiments):
        return [_record(experiment, None) for experiment in experiments], None
    sweep, *others = experiments
    if others:
        raise InputError(
            f"shots.file: {path} has {len(experiments)} experiments with a scan among them: "
            "give stills, or one sweep (dials.split_experiments makes those)"
        )
    _model.require_memory(f"shots.file: {path}", 1000 * len(sweep.images))
    return [_record(sweep, image) for image in sweep.images], Scan(**sweep.scan(), steps="auto")


def _record(experiment: "Experiment", image: int | None) -> Record:
    beam = experiment.beam(image)
    if "wavelengths_A" not in beam:
        raise InputError(f"{experiment.source} has no wavelength: give a monochromatic experiment")
    cell = np.array(list(experiment.crystal(image).values()))
    if not np.linalg.det(cell) > 0:
        raise InputError(f"{experiment.source}: its cell is flat or left-handed; index it again")
    size, spread = experiment.mosaic_estimates()
    return Record(
        _model.EV_TIMES_A / beam["wavelengths_A"][0],
        beam["direction"],
        cell,
        {"domain_size_A": size, "mosaic_spread_deg": spread} if size > 0 else {},
    )
