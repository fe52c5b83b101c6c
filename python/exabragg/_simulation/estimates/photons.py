"""The expected photons in a shot's strongest spot, and in its background."""

from dataclasses import dataclass, replace

import numpy as np

from exabragg._base.values import Floats, Integers
from exabragg._experiment.detector import Detector
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._simulation.estimates.trials import (
    FAIR_PIXELS,
    LONG_ENOUGH_SECONDS,
    Effort,
    growing,
    pixel_sampler,
)
from exabragg._simulation.prediction import predict
from exabragg._simulation.shot import Shot
from exabragg._simulation.simulator import Simulator
from exabragg._simulation.whitelist import Whitelist

_MOST_LATTICES = 4
_MOST_PIXELS = 1 << 21
_CANDIDATES_OF_A_SLOW_SHOT = 100
_FINALISTS = 3


@dataclass(frozen=True, order=True)
class Spot:
    """`is_rough` says that it was measured with coarser sampling than the shot's."""

    photons: float
    miller_index: tuple[int, ...]
    is_rough: bool


def background_photons(shot: Shot, detector: Detector, policy: Whitelist | None) -> Floats:
    """Those of each pixel in a sample, or of all where they are few."""
    alone = replace(shot, lattices=(), noise=None)
    pixels = pixel_sampler(detector, policy)(FAIR_PIXELS)
    simulator = Simulator(detector, policy=pixels)
    return np.asarray(
        simulator._render(Effort(len(pixels), oversample=4).applied_to(alone)), np.float64
    )


def strongest_spot(
    shot: Shot, detector: Detector, amplitudes: StructureFactors, *, is_slow: bool
) -> Spot | None:
    """None if no reflection reaches the detector. Of many lattices, it looks at the largest."""
    by_volume = sorted(
        shot.lattices, key=lambda each: -each._total_scale * each._native.cell_count()
    )
    spots = []
    for crystal in by_volume[:_MOST_LATTICES]:
        bragg = crystal if crystal.diffuse is None else crystal.replace(diffuse=None)
        alone = replace(
            shot, lattices=(bragg,), backgrounds=(), noise=None, detector_shift_mm=(0, 0, 0)
        )
        spots += _strongest_of(alone, detector, amplitudes, is_slow)
    return max(spots, default=None)


def _strongest_of(
    shot: Shot, detector: Detector, amplitudes: StructureFactors, is_slow: bool
) -> list[Spot]:
    """The candidates are rendered together, and then the best one by one, since spots overlap."""
    (crystal,) = shot.lattices
    predicted = predict(shot, detector)
    rows = amplitudes._rows_of(predicted.miller_indices)
    kept = (rows >= 0) & predicted.miller_indices.any(axis=1)
    if not kept.any():
        return []
    rows, boxes = rows[kept], detector._layout.clip("the spots", predicted.boxes[kept], 1)

    # A reflection near the beam stays longer on the Ewald sphere, so it is weighted by d.
    reach = np.linalg.norm(amplitudes.indices[rows] @ np.linalg.inv(crystal._cell).T, axis=1)
    promise = amplitudes._amplitudes_at(shot.beam.mean_energy_eV)[rows] ** 2 / reach
    order = np.argsort(-promise)[: _CANDIDATES_OF_A_SLOW_SHOT if is_slow else None]
    areas = (boxes[:, 2::2] - boxes[:, 1::2]).prod(axis=1)
    order = order[areas[order].cumsum() - areas[order] < _MOST_PIXELS]
    pixels = detector._layout.pixels_by_box(boxes[order])
    values, _ = _photons(
        shot, detector, amplitudes._subset(np.unique(rows[order])), pixels, is_slow
    )
    candidates, owners = np.unique(rows[order], return_inverse=True)
    sums = np.bincount(np.repeat(owners, areas[order]), values)

    spots = []
    for row in candidates[np.argsort(-sums)[:_FINALISTS]]:
        pixels = detector._layout.pixels_once(boxes[rows == row])
        values, is_rough = _photons(shot, detector, amplitudes._subset(row[None]), pixels, is_slow)
        spots.append(Spot(float(values.sum()), tuple(amplitudes.indices[row].tolist()), is_rough))
    return spots


def _photons(
    shot: Shot, detector: Detector, amplitudes: StructureFactors, pixels: Integers, is_slow: bool
) -> tuple[Floats, bool]:
    """With as much of the shot's sampling as a short time allows, and whether that is less."""
    simulator = Simulator(detector, amplitudes, policy=Whitelist(pixels))
    full = Effort.of(shot, len(pixels))
    for effort in growing(full, first_pixels=len(pixels)) if is_slow else [full]:
        result = simulator._render(effort.applied_to(shot))
        if result.render_seconds > LONG_ENOUGH_SECONDS:
            break
    return np.asarray(result, np.float64), effort != full
