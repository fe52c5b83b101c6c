"""Which lattices belong together: one space group and one cell, each crystal once, by energy."""

from dataclasses import dataclass
from itertools import pairwise

import gemmi
import numpy as np
from numpy.typing import NDArray

from exabragg._base.symmetry import Symmetry
from exabragg._base.unit_cell import parameters, standard_vectors
from exabragg._base.values import Floats, Integers
from exabragg._native._model import InputError
from exabragg._refine import bases
from exabragg._refine.pixel_file import PixelFile, Records
from exabragg._refine.solving.batch import Flags
from exabragg._refine.solving.verdicts import REASON

OTHER_CELL, OTHER_GROUP = "another cell than the others", "another space group than the others"
DUPLICATE = "duplicate: its image has this lattice twice"

_TOLERANCES = 0.025, 0.06
"""The strain that parts a cell from its form is within these, by how much the cells scatter."""
_AMBIGUOUS = 0.08
"""An indexer may not tell apart two ways to index whose cells differ by less strain than this."""
_FARTHEST_WAY = 0.2
_SEEDS, _SAMPLE = 25, 400
_LEAST_TURN = np.radians(0.1)
"""Lattices that are nearer than this, or than their rocking width, have the same spots."""
_LEAST_GAP_EV, _WIDE_GAP = 3, 0.01
_NARROW_GAPS = {2: 20, 10: 2, 50: 0.5}
"""A narrow gap in the energies parts two runs if so many further shots on each side of it span so
many times less, which jitter hardly ever does."""


class DisagreementError(InputError):
    """No form, or no indexing, has most of the lattices."""


@dataclass(frozen=True)
class Form:
    symmetry: Symmetry
    metric: Floats
    """The products of the usual a, b and c."""
    ways: Floats
    """The ways to index a lattice of this form, of which the first is DIALS's."""
    reasons: NDArray[np.bytes_]
    """Why each lattice is not of this form, or nothing."""


def cell_of(metric: Floats) -> Floats:
    return parameters(np.asarray(np.linalg.cholesky(metric), float))


def metric_of(unit_cell: object) -> Floats:
    return bases.metrics_of(standard_vectors("unit_cell", np.asarray(unit_cell)))


def symmetric(metric: Floats, symmetry: Symmetry) -> Floats:
    return np.asarray((symmetry.rotations.mT @ metric @ symmetry.rotations).mean(axis=0))


def _groups_of(file: PixelFile) -> tuple[list[gemmi.GroupOps], Integers]:
    """The space groups of the experiments, and which of them each lattice has."""
    numbers: dict[frozenset[str], int] = {}
    groups: list[gemmi.GroupOps] = []
    which = []
    for position in file.lattices["experiment"]:
        operations = file.experiments[position].space_group()
        which.append(numbers.setdefault(frozenset(map(gemmi.Op.triplet, operations)), len(groups)))
        if which[-1] == len(groups):
            groups.append(operations)
    return groups, np.array(which)


def _spread(items: Integers, most: int) -> Integers:
    return items[:: -(-len(items) // most)]


def _ways(operations: gemmi.GroupOps, metric: Floats, *, reindexes: bool) -> Floats:
    if not reindexes:
        return np.eye(3)[np.newaxis]
    symmetry = Symmetry(operations=operations)
    near = bases.near_reindexings(operations, symmetric(metric, symmetry), _FARTHEST_WAY)
    return bases.distinct(near, symmetry)


def _usual_cell(metrics: Floats, ways: Floats, seed: Floats) -> tuple[Floats, float]:
    """The centre of the cells about `seed`, and how far from it one of them may lie."""
    centre, tolerance = seed, _TOLERANCES[1]
    for share in (0.5, 0.5, 1):  # The nearer half is free of any other form.
        apart = bases.distances(metrics, ways, centre)
        least, nearest = apart.min(axis=1), ways[apart.argmin(axis=1)]
        near = least <= np.quantile(least[least <= max(tolerance, least.min())], share)
        centre = np.median((nearest.mT @ metrics @ nearest)[near], axis=0)
        if share < 1:
            tolerance = float(np.clip(8 * np.median(least[near]), *_TOLERANCES))
    return centre, tolerance


def form_of(
    file: PixelFile,
    cells_A: Floats,
    sound: Flags,
    wanted: Symmetry,
    *,
    reindexes: bool = True,
) -> Form:
    """The form that most of the sound lattices have, or the one that is nearest to `wanted`."""
    (groups, which), metrics = _groups_of(file), bases.metrics_of(cells_A)
    target = None if wanted.unit_cell is None else metric_of(wanted.unit_cell)
    named = np.array([wanted.operations is not None and wanted.operations == g for g in groups])
    chosen = np.flatnonzero(sound & named[which] if (sound & named[which]).any() else sound)
    sample, seeds = _spread(chosen, _SAMPLE), _spread(chosen, _SEEDS)

    def support(seed: int) -> float:
        ways = _ways(groups[which[seed]], metrics[seed], reindexes=reindexes)
        others = metrics[sample[which[sample] == which[seed]]]
        likeness = 1 / (1 + (bases.distances(others, ways, metrics[seed]) / 0.015) ** 2)
        # Of two settings of one cell, the commoner one wins.
        total = likeness.max(axis=1).sum() + 0.1 * likeness[:, 0].sum()
        if target is not None:
            total /= 1 + (bases.distances(metrics[[seed]], ways, target).min() / 0.01) ** 2
        return float(total)

    if target is not None:
        apart = bases.distances(metrics[chosen], np.eye(3)[np.newaxis], target)[:, 0]
        seeds = np.append(seeds, chosen[apart.argmin()])
    seed = max(seeds, key=support)
    operations, alike = groups[which[seed]], which == which[seed]
    ways = _ways(operations, metrics[seed], reindexes=reindexes)
    metric, tolerance = _usual_cell(metrics[sound & alike], ways, metrics[seed])
    apart = bases.distances(metrics, ways, metric)
    near = apart.min(axis=1) <= tolerance
    members = sound & near & alike
    rivals = chosen[near[chosen]] if target is not None else chosen
    if 2 * members.sum() <= len(rivals):
        other = rivals[~members[rivals]][0]
        one, another = (
            f"{Symmetry(operations=groups[which[i]]).description} with the cell "
            f"{cell_of(metrics[i]).round(1).tolist()}"
            for i in (seed, other)
        )
        raise DisagreementError(
            f"the lattices are of several crystal forms, and the commonest has only "
            f"{members.sum()} of {len(rivals)}: it is {one}, and another is {another}; choose a "
            "cell with restraints.unit_cell, or refine each form's experiments apart"
        )
    reasons = np.zeros(len(metrics), REASON)
    reasons[sound & ~near], reasons[sound & ~alike] = OTHER_CELL, OTHER_GROUP

    taken = ways[np.unique(apart[members].argmin(axis=1))]
    symmetry = Symmetry(operations=wanted.operations or operations)
    assert symmetry.operations is not None
    ambiguous = bases.near_reindexings(symmetry.operations, symmetric(metric, symmetry), _AMBIGUOUS)
    return Form(symmetry, metric, bases.distinct(np.vstack([ambiguous, taken]), symmetry), reasons)


def duplicates(
    file: PixelFile, lattices: Integers, cells_A: Floats, symmetry: Symmetry
) -> Integers:
    """Those of the lattices that repeat an earlier one of them, on any axes, in the same image."""
    assert symmetry.operations is not None
    records, found = file.lattices[lattices], []
    order = np.argsort(records["image"], kind="stable")
    for image in np.split(order, np.flatnonzero(np.diff(records["image"][order])) + 1):
        for place, first in enumerate(image[:-1]):
            metric = bases.metrics_of(cells_A[first])
            ways = bases.near_reindexings(symmetry.operations, metric, _AMBIGUOUS)
            for later in image[place + 1 :]:
                changes = np.linalg.solve(ways.mT @ cells_A[first], cells_A[later])
                change = changes[np.linalg.norm(changes - np.eye(3), axis=(1, 2)).argmin()]
                turn = np.linalg.norm(change - change.T) / np.sqrt(8)
                rocking = records["rocking"][[first, later]].min()
                if np.linalg.norm(change - np.eye(3)) < _AMBIGUOUS and turn < max(
                    _LEAST_TURN, rocking
                ):
                    found.append(later)
    return lattices[np.unique(np.array(found, np.int64))]


def run_energies_eV(lattices: Records) -> Floats:
    """For each lattice, the mean energy of its run. Shots that only jitter are of one run."""
    _, firsts, shots = np.unique(lattices["image"], return_index=True, return_inverse=True)
    order = np.argsort(lattices["energy_eV"][firsts], kind="stable")
    energies = lattices["energy_eV"][firsts][order]
    gaps = np.diff(energies)
    cuts = gaps > _WIDE_GAP * energies[1:]
    for count, times in _NARROW_GAPS.items():
        padded = np.pad(energies, count, constant_values=(-np.inf, np.inf))
        below, above = padded[: len(gaps)], padded[2 * count + 1 :]
        spans = np.maximum(energies[:-1] - below, above - energies[1:])
        cuts |= gaps > np.maximum(times * spans, _LEAST_GAP_EV)
    means = np.empty(len(energies))
    for begin, end in pairwise([0, *np.flatnonzero(cuts) + 1, len(energies)]):
        means[order[begin:end]] = energies[begin:end].mean()
    return np.asarray(means[shots])
