"""The beams, crystals and detectors of a DIALS .expt file, shot by shot."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING

import numpy as np

from exabragg._base.layout import Layout, unit
from exabragg._base.values import Floats, PathLike, note, warn
from exabragg._experiment.scan import Scan
from exabragg._native import _model
from exabragg._native._model import InputError, Record

if TYPE_CHECKING:
    from exabragg._formats.expt import Experiment

_TOLERANCE_PX = 0.003
"""Panels that lie closer than this are in one place."""


def read_records(
    path: PathLike, estimated: Sequence[str], layout: Layout
) -> tuple[list[Record], Scan | None]:
    """A record for each still, or for each image of one sweep with its first image's scan.

    Args:
        estimated: The arguments of a crystal that DIALS's estimates give.
        layout: That of the series' detector, which each still may move.
    """
    from exabragg._formats.expt import read_experiments  # It is slow to import.

    experiments = read_experiments("shots.file", path)
    if all(experiment.is_still for experiment in experiments):
        pairs = zip_longest(experiments, _shifts_mm(path, experiments, layout))
        return [_record(each, None, estimated, shift) for each, shift in pairs], None
    sweep, *others = experiments
    if others:
        raise InputError(
            f"shots.file: {path} has {len(experiments)} experiments with a scan among them: "
            "give stills, or one sweep (dials.split_experiments makes those)"
        )
    _model.require_memory(f"shots.file: {path}", 1000 * len(sweep.images))
    return [_record(sweep, image, estimated, None) for image in sweep.images], Scan(**sweep.scan())


def _record(
    experiment: "Experiment", image: int | None, estimated: Sequence[str], shift_mm: Floats | None
) -> Record:
    beam = experiment.beam(image)
    if "wavelengths_A" not in beam:
        raise InputError(f"{experiment.source} has no wavelength: give a monochromatic experiment")
    cell = np.array(list(experiment.crystal(image).values()))
    if not np.linalg.det(cell) > 0:
        raise InputError(f"{experiment.source}: its cell is flat or left-handed; index it again")
    size, spread = experiment.mosaic_estimates()
    if estimated and not size > 0:
        raise InputError(
            f'shots.{estimated[0]} = "file" needs a shots.file that has DIALS\'s estimates for '
            "every still: give a value instead"
        )
    return Record(
        _model.EV_TIMES_A / beam["wavelengths_A"][0],
        beam["direction"],
        cell,
        size if "domain_size_A" in estimated else None,
        spread if "mosaic_spread_deg" in estimated else None,
        shift_mm,
    )


def _shifts_mm(path: PathLike, stills: Sequence["Experiment"], layout: Layout) -> list[Floats]:
    """How far each still moves the detector of this layout; none if all have it in one place."""
    models = {id(each.models.get("detector")): each for each in reversed(stills)}
    if len(models) == 1:
        return []
    first, known = _layout_of(stills[0]), {}
    for model, experiment in reversed(models.items()):
        if (shift_mm := _shift_between(first, _layout_of(experiment))) is None:
            raise InputError(
                f"{experiment.source}: its panels are turned or rearranged from those of "
                "the first still, but a series can only shift its detector: give the "
                "stills one detector (dials.combine_experiments has average_detector for "
                "that), or give each still a job of its own (dials.split_experiments)"
            )
        known[model] = shift_mm
    shifts_mm = np.array([known[id(each.models.get("detector"))] for each in stills])
    if np.abs(shifts_mm).max() <= _tolerance_mm(first):
        return []
    note("shots.file moves the detector, since its stills have their own")
    if (to_first := _shift_between(layout, first)) is not None:
        return list(shifts_mm + to_first)
    warn(
        f"shots.file: {path} has other panels than the detector, which therefore only "
        "moves as each still's does from their mean; for the stills' own panels, give that "
        "file as detector.file too"
    )
    return list(shifts_mm - shifts_mm.mean(axis=0))


def _layout_of(experiment: "Experiment") -> Layout:
    panels = experiment.panels()
    axes = unit(np.array([(each["fast_axis"], each["slow_axis"]) for each in panels]))
    return Layout(
        np.array([each["origin_mm"] for each in panels]),
        axes * np.array([each["pixel_size_mm"] for each in panels])[:, :, np.newaxis],
        np.array([each["size"] for each in panels]),
    )


def _tolerance_mm(layout: Layout) -> float:
    return _TOLERANCE_PX * float(np.linalg.norm(layout.steps_mm, axis=-1).min())


def _shift_between(start: Layout, end: Layout) -> Floats | None:
    """The shift that takes every panel of one layout to the other's, or None if there is none."""
    if not np.array_equal(start.sizes, end.sizes):
        return None
    moves_mm = (_corners_mm(end) - _corners_mm(start)).reshape(-1, 3)
    mean_mm = np.asarray(moves_mm.mean(axis=0))
    return mean_mm if np.abs(moves_mm - mean_mm).max() <= _tolerance_mm(start) else None


def _corners_mm(layout: Layout) -> Floats:
    """They are those of perpendicular axes, since dxtbx holds no others."""
    fast, slow = unit(layout.steps_mm[:, 0]), layout.steps_mm[:, 1]
    upright = unit(slow - np.vecdot(slow, fast)[:, np.newaxis] * fast)
    steps_mm = [layout.steps_mm[:, 0], upright * np.linalg.norm(slow, axis=1, keepdims=True)]
    return Layout(layout.origins_mm, np.stack(steps_mm, axis=1), layout.sizes).grid_mm()
