"""The photons that each reflection puts on each panel in one shot.

The kernel itself measures them. Reflections whose boxes do not touch are rendered together, with
no others' amplitudes and on their boxes alone, so spots that overlap are still told apart.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from exabragg._base.values import Integers
from exabragg._experiment.detector import Detector
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._simulation.prediction import predict
from exabragg._simulation.shot import Shot
from exabragg._simulation.simulator import Simulator
from exabragg._simulation.whitelist import Whitelist

ROW = np.dtype(
    [
        ("shot", "<i4"),
        ("lattice", "<i4"),
        ("miller_index", "<i4", 3),
        ("panel", "<i4"),
        ("box_px", "<i4", 4),
        ("centroid_px", "<f8", 2),
        ("photons", "<f8"),
        ("partiality", "<f8"),
    ]
)
_MARGIN_PX = 1


def reflections_of(
    shot: Shot, detector: Detector, amplitudes: StructureFactors | None
) -> NDArray[np.void]:
    """Rows of `ROW`, by lattice and then by index. None is without photons."""
    tables = [np.empty(0, ROW)]
    for position, crystal in enumerate(shot.lattices):
        assert amplitudes is not None
        bragg = crystal if crystal.diffuse is None else crystal.replace(diffuse=None)
        alone = replace(shot, lattices=(bragg,), backgrounds=(), noise=None)
        tables.append(_of_one_lattice(alone, detector, amplitudes))
        tables[-1]["lattice"] = position
    return np.concatenate(tables)


def _of_one_lattice(
    shot: Shot, detector: Detector, amplitudes: StructureFactors
) -> NDArray[np.void]:
    layout = detector._layout
    spots = predict(shot, detector)
    rows = amplitudes._rows_of(spots.miller_indices)
    rows, spots = rows[rows >= 0], spots[rows >= 0]
    indices = spots.miller_indices
    boxes = layout.clip("the spots", spots.boxes, _MARGIN_PX)

    pixels = layout.pixels_by_box(boxes)
    owners = np.repeat(np.arange(len(boxes)), (boxes[:, 2::2] - boxes[:, 1::2]).prod(axis=1))
    # Two reflections of equal parity are not neighbours, so few groups are needed.
    ranks = indices % 2 @ (4, 2, 1) << 32 | rows * 2654435761 % (1 << 32)
    sums = np.zeros((3, len(boxes)))
    for group in _apart(pixels, ranks[owners]):
        chosen = amplitudes._subset(np.unique(rows[owners[group]]))
        simulator = Simulator(detector, chosen, policy=Whitelist(pixels[group]))
        photons = np.asarray(simulator._render(shot), np.float64)
        _, slow, fast = layout.address(pixels[group])
        moments = photons, photons * (fast + 0.5), photons * (slow + 0.5)
        sums += [np.bincount(owners[group], each, len(boxes)) for each in moments]

    lit = sums[0] > 0
    table = np.zeros(np.count_nonzero(lit), ROW)
    table["shot"] = shot.number
    table["miller_index"] = indices[lit]
    table["panel"], table["box_px"] = boxes[lit, 0], boxes[lit, 1:]
    table["photons"] = sums[0, lit]
    table["centroid_px"] = (sums[1:, lit] / sums[0, lit]).T
    # A spot that spans panels divides its partiality among its rows as it does its photons.
    passages = spots[lit].passages
    shares = table["photons"] / np.bincount(passages, table["photons"])[passages]
    table["partiality"] = shares * spots[lit].partialities()
    return table


def _apart(pixels: Integers, ranks: Integers) -> Iterator[Integers]:
    """Positions in `pixels`, in groups that hold no pixel twice, and each rank's pixels wholly."""
    left = np.lexsort((ranks, pixels))
    while len(left):
        first = np.diff(pixels[left], prepend=-1) != 0
        mine = ranks[left]
        outranked = mine != mine[first][np.cumsum(first) - 1]
        waiting = np.isin(mine, mine[outranked])
        yield left[first & ~waiting]
        left = left[waiting]
