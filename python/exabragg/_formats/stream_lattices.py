"""The symmetry of a stream's crystals, and the indices of their peaks, which it does not record."""

from functools import cache

import gemmi
import numpy as np

from exabragg._base.symmetry import LARGEST_INDEX, Symmetry, keys
from exabragg._base.unit_cell import parameters
from exabragg._base.values import Floats, Integers
from exabragg._formats.stream import Crystal
from exabragg._native._model import InputError

_LEAST_ROTATIONS = {
    "triclinic": "1",
    "monoclinic": "2{}",
    "orthorhombic": "2 2",
    "tetragonal": "4{}",
    "hexagonal": "3{}",
    "rhombohedral": "3*",
    "cubic": "2 2 3",
}
"""Hall's symbols for the lowest symmetry that each lattice has, with the unique axis for {}."""
SURE_LATTICES = "triclinic", "monoclinic", "orthorhombic"
"""Each has only one Laue class."""
_ASYMMETRY = 0.15
"""CrystFEL before 0.11 leaves a right angle free, and it may be 2° off."""
_STEPS = np.array([each for each in np.ndindex(5, 5, 5) if each != (2, 2, 2)], np.int32) - 2
_KNEE_PER_A = 0.12
_TIMES_THE_USUAL = 6

operations_of = cache(gemmi.symops_from_hall)


def lowest_group(source: str, crystal: Crystal) -> str:
    """Gives a Hall symbol. CrystFEL's H is Hall's R, and its R is primitive."""
    letter = {"R": "P", "H": "R"}.get(crystal.centering, crystal.centering)
    if crystal.lattice_type not in _LEAST_ROTATIONS or letter not in tuple("PABCIFR"):
        raise InputError(
            f"{source} has the lattice {crystal.lattice_type[:20]} {crystal.centering[:20]}: "
            "give the stream as CrystFEL wrote it"
        )
    usual = "y" if crystal.lattice_type == "monoclinic" else ""
    axis = {"a": "x", "b": "y", "c": ""}.get(crystal.unique_axis, usual)
    return f"{letter} {_LEAST_ROTATIONS[crystal.lattice_type].format(axis)}"


def named_group(name: str, lowest: str, cell_A: Floats) -> str | None:
    """The Hall symbol of the group `name`, if the lattice has its centring and shape."""
    group = gemmi.find_spacegroup_by_name(name, *parameters(cell_A)[[3, 5]].round(-1))
    if group is None:
        raise InputError(f"space_group = {name!r}: give a symbol such as P43212, or a number")
    operations = operations_of(group.hall)
    turns = cell_A.T @ Symmetry(operations=operations).rotations @ np.linalg.inv(cell_A.T)
    fits = np.abs(turns @ turns.mT - np.eye(3)).max() < _ASYMMETRY
    is_centred = sorted(operations.cen_ops) == sorted(operations_of(lowest).cen_ops)
    return group.hall if fits and is_centred else None


def paired(
    vectors: list[Floats], cells_A: list[Floats], groups: list[str]
) -> list[tuple[Integers, Integers]]:
    """Gives each lattice of an image its peaks, and their Miller indices.

    As in CrystFEL's predict-refine.c, a peak lies within a third of the shortest reciprocal vector
    of its point. It goes to the nearest lattice, unless its other peaks lie far nearer.

    Args:
        vectors: The peaks' scattering vectors, as each lattice's shift of the detector has them.
    """
    misses, found = np.full((len(cells_A), len(vectors[0])), np.inf), []
    for own, g, cell_A, group in zip(misses, vectors, cells_A, groups, strict=True):
        reciprocal, operations = np.linalg.inv(cell_A).T, operations_of(group)
        indices = np.rint(g @ cell_A.T).clip(-LARGEST_INDEX, LARGEST_INDEX).astype(np.int32)
        apart = np.linalg.norm(g - indices @ reciprocal, axis=1)
        steps = _STEPS[~operations.systematic_absences(_STEPS)]
        near = apart < np.linalg.norm(steps @ reciprocal, axis=1).min() / 3
        near &= indices.any(axis=1) & ~operations.systematic_absences(indices)
        own[near] = (apart / np.hypot(np.linalg.norm(g, axis=1), _KNEE_PER_A))[near]
        found.append(indices)
    pairs = []
    for lattice, (own, indices) in enumerate(zip(misses, found, strict=True)):
        peaks = np.flatnonzero(np.isfinite(own) & (misses.argmin(axis=0) == lattice))
        peaks = peaks[np.argsort(own[peaks])]
        if len(peaks):
            peaks = peaks[own[peaks] <= _TIMES_THE_USUAL * own[peaks[len(peaks) // 3]]]
        peaks = np.sort(peaks[np.unique(keys(indices[peaks]), return_index=True)[1]])
        pairs.append((peaks, indices[peaks].astype(np.int64)))
    return pairs
