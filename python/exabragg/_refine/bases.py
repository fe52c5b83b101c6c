"""Other axes for one lattice: those of nearly the same cell, and those of a standard setting.

A reindexing is a matrix M. It takes a row of indices h to h M, a cell's rows C to Mᵀ C, and the
cell's metric G = C Cᵀ to Mᵀ G M. In a centred lattice it may have fractions. All keep the hand.
"""

from collections import defaultdict
from functools import cache
from itertools import combinations, product

import gemmi
import numpy as np

from exabragg._base.symmetry import Indices, Symmetry
from exabragg._base.unit_cell import parameters
from exabragg._base.values import Floats, Integers
from exabragg._native._model import InputError

_DEN = gemmi.Op.DEN
_MOST_SHORT_VECTORS = 18


def reindexed(indices: Indices, matrices: Floats) -> Indices:
    """There is one matrix for all indices, or one for each."""
    return np.asarray(np.rint(np.einsum("...i,...ij->...j", indices, matrices)), np.int32)


def metrics_of(cells_A: Floats) -> Floats:
    return np.asarray(cells_A @ cells_A.mT)


def distances(metrics: Floats, ways: Floats, centre: Floats) -> Floats:
    """Frobenius's norm of the strain from the `centre` to each cell, as [cell, reindexing]."""
    frames = ways @ np.linalg.inv(np.linalg.cholesky(centre)).T
    strains = frames.mT @ metrics[:, np.newaxis] @ frames - np.eye(3)
    return np.asarray(np.linalg.norm(strains, axis=(2, 3)) / 2)


def _reduction(operations: gemmi.GroupOps, metric: Floats) -> Floats:
    """The reindexing to Niggli's cell."""
    points = np.vstack([np.eye(3), np.divide(operations.cen_ops, _DEN)])
    triples = np.array([*combinations(points, 3)]).mT
    volumes = np.linalg.det(triples) * len(operations.cen_ops)
    first = np.abs(np.abs(volumes) - 1).argmin()
    primitive = triples[first] * np.sign(volumes[first])
    cell = gemmi.UnitCell(*parameters(np.linalg.cholesky(primitive.T @ metric @ primitive)))
    reduction = gemmi.GruberVector(cell, "P", True)
    reduction.niggli_reduce()
    return np.asarray(primitive @ np.divide(reduction.change_of_basis.rot, _DEN))


@cache
def _unimodular() -> Floats:
    """These suffice between reduced cells (Le Page, J. Appl. Cryst. 15, 255, 1982)."""
    matrices = np.reshape([*product((0.0, 1.0, -1.0), repeat=9)], (-1, 3, 3))
    return np.asarray(matrices[np.rint(np.linalg.det(matrices)) == 1])


def near_reindexings(operations: gemmi.GroupOps, metric: Floats, strain: float) -> Floats:
    """All that change the cell by less than `strain`: the identity, then the simplest."""
    symmetry = Symmetry(operations=operations)
    return reindexings_to(symmetry, metric, symmetry, metric, strain)


def reindexings_to(
    own: Symmetry, metric: Floats, other: Symmetry, wanted: Floats, strain: float
) -> Floats:
    """All that take a cell to within `strain` of another, on whatever axes, the simplest first."""
    assert own.operations is not None
    assert other.operations is not None
    back = np.linalg.inv(_reduction(other.operations, wanted))
    ways = np.rint(_DEN * _reduction(own.operations, metric) @ _unimodular() @ back) / _DEN + 0.0
    ways = ways[distances(metric[np.newaxis], ways, wanted)[0] < strain]
    keys = (-ways.sum(axis=(1, 2)), np.abs(ways).sum(axis=(1, 2)), (ways != np.eye(3)).any((1, 2)))
    return np.asarray(ways[np.lexsort(keys)])


def spelled(matrix: Floats) -> str:
    """Such as "k,h,-l", or nothing for the identity."""
    operation = gemmi.Op()
    operation.rot = np.rint(_DEN * matrix.T).astype(int).tolist()
    text = operation.triplet().translate(str.maketrans("xyz", "hkl"))
    return "" if operation == gemmi.Op() else text


def distinct(ways: Floats, symmetry: Symmetry) -> Floats:
    """Keeps the first of any reindexings that the Laue group makes equal."""
    laue = np.concatenate([symmetry.rotations, -symmetry.rotations])
    seen: set[bytes] = set()
    kept = []
    for way in ways:
        if (key := min(_key(each) for each in way @ laue)) not in seen:
            seen.add(key)
            kept.append(way)
    return np.array(kept)


def _key(fractions: Floats) -> bytes:
    return np.rint(_DEN * fractions).astype(np.int64).tobytes()


def _shape(rotations: Floats | Integers, centring: Floats) -> tuple[frozenset[bytes], ...]:
    wrapped = np.rint(_DEN * centring) % _DEN / _DEN
    return frozenset(map(_key, rotations)), frozenset(map(_key, wrapped))


def _short_axes(symmetry: Symmetry, metric: Floats) -> Floats:
    """The lattice's rows that may be axes of a conventional cell, from the shortest."""
    assert symmetry.operations is not None
    steps = np.array([*product(range(-3, 4), repeat=3)])
    rows = steps[np.gcd.reduce(steps, axis=1) == 1] @ _reduction(symmetry.operations, metric).T
    rows = rows[np.argsort(np.vecdot(rows @ metric, rows), kind="stable")]
    wanted = np.arange(len(rows)) < _MOST_SHORT_VECTORS
    proper = symmetry.rotations * np.rint(np.linalg.det(symmetry.rotations))[:, None, None]
    for rotation in proper[np.trace(proper, axis1=1, axis2=2) < 3]:
        axis = np.linalg.svd(rotation - np.eye(3))[2][-1]
        wanted |= np.abs(rows @ rotation.T - rows).max(axis=1) < 1e-6
        powers = sum(np.linalg.matrix_power(rotation, n) for n in range(12))
        across = np.abs(rows @ np.transpose(powers) @ axis) < 1e-6
        wanted |= across & (across.cumsum() <= 6)
    return np.asarray(rows[wanted])


def _has_origin(group: gemmi.SpaceGroup, rotations: Floats, translations: Floats) -> bool:
    """Whether some shift of the origin makes these the group's operators."""
    theirs = Symmetry(operations=group.operations())
    listed = dict(zip(map(_key, theirs.rotations), theirs.translations, strict=True))
    centring = np.divide(group.operations().cen_ops, _DEN)
    shifts = np.indices((_DEN,) * 3).reshape(3, -1).T / _DEN
    for rotation, translation in zip(rotations, translations, strict=True):
        apart = translation - listed[_key(rotation)] + shifts @ (rotation - np.eye(3)).T
        apart = apart[:, np.newaxis] - centring
        shifts = shifts[(np.abs(apart - np.rint(apart)) < 1e-6).all(axis=2).any(axis=1)]
    return len(shifts) > 0


def named_setting(symmetry: Symmetry, metric: Floats) -> tuple[gemmi.SpaceGroup, Floats]:
    """A group that files can name, and the reindexing to it. A setting that has a name is kept."""
    if (named := symmetry.space_group) is not None:
        return named, np.eye(3)
    assert symmetry.operations is not None
    standard = defaultdict(list)
    for group in map(gemmi.get_spacegroup_reference_setting, range(1, 231)):
        operations = group.operations()
        rotations = Symmetry(operations=operations).rotations
        standard[_shape(rotations, np.divide(operations.cen_ops, _DEN))].append(group)
    axes, reduction = _short_axes(symmetry, metric), _reduction(symmetry.operations, metric)
    ways = axes[np.indices((len(axes),) * 3).reshape(3, -1).T].mT
    points = np.rint(np.linalg.det(ways) / np.linalg.det(reduction))
    ways = ways[(points >= 1) & (points <= 4)]
    metrics = ways.mT @ metric @ ways
    # The shortest axes come first, and of those the obtuse ones.
    sizes = np.trace(metrics, axis1=1, axis2=2) / np.trace(metric)
    steps = np.array([*product(range(4), repeat=3)]) @ reduction.T
    for way in ways[np.lexsort((metrics.sum(axis=(1, 2)), sizes.round(6)))]:
        inverse = np.linalg.inv(way)
        rotations = inverse @ symmetry.rotations @ way
        if np.abs(rotations - np.rint(rotations)).max() < 1e-6:
            for group in standard.get(_shape(rotations, steps @ inverse.T), ()):
                if _has_origin(group, rotations, symmetry.translations @ inverse.T):
                    return group, way
    raise InputError("the stills' space group has no standard setting: index them in one")
