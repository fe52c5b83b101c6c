"""Tells a list that needs its symmetry from one that is whole, or sparse on purpose."""

import numpy as np

from exabragg._base.symmetry import Indices, keys

_FEWEST, _FEWEST_IN_ORDER = 30, 10
_MOST_TRIED = 20_000
_NORMALS = np.mgrid[-1:2, -1:2, -1:2].reshape(3, -1)[:, :13]
"""The planes that bound the asymmetric units of every convention have these normals."""


def is_asymmetric_unit(indices: Indices) -> bool:
    """Whether the list fills a wedge from the origin outwards, with or without its Friedel mates.

    The reflections near an Ewald sphere fill no wedge, and nor do those of one patch of a detector.
    """
    if len(indices) >= _FEWEST_IN_ORDER and _is_in_order(indices):
        return True
    if len(indices) < _FEWEST or (np.abs(indices).max(axis=0) < 2).any():
        return False
    tried = indices[:: -(-len(indices) // _MOST_TRIED)]
    if not (_has_flat_bounds(tried) and _has_flat_bounds(indices)):
        return False
    # Centring and gaps in the data take as many of the halves as of the neighbours.
    even, listed = tried[~(tried % 2).any(axis=1)], keys(indices)
    halves = np.isin(keys(even // 2), listed).mean() if len(even) else 0
    neighbours = np.isin(keys((tried[:, np.newaxis] + _NORMALS.T).reshape(-1, 3)), listed).mean()
    return bool(halves >= max(0.1, 0.7 * neighbours))


def _is_in_order(indices: Indices) -> bool:
    """Whether it has h ≥ k ≥ 0 and l ≥ 0 or the like, from the innermost reflections outwards.

    This shows even in the short list of a small cell of high symmetry, such as silicon's.
    """
    if indices.min() < 0 or indices.max(axis=1).min() > 2:
        return False
    steps = (indices - np.roll(indices, 1, axis=1)).T
    is_ordered = any((each.min() == 0) != (each.max() == 0) for each in steps)
    return is_ordered and np.linalg.matrix_rank(indices[:_MOST_TRIED]) == 3


def _has_flat_bounds(indices: Indices) -> bool:
    """Whether a half of space is empty, or two opposite wedges between a pair of planes are.

    One plane must hold a good part of a zone, and not merely touch the list.
    """
    every = (np.sign(indices @ normal).astype(np.int8) for normal in _NORMALS.T)
    sides = [each for each in every if each.any()]
    zones = [each for each in sides if np.mean(each == 0) >= 0.6 / np.abs(indices).max()]
    products = (zone * other for zone in zones for other in (1, *sides) if other is not zone)
    return any(each.min() >= 0 or each.max() <= 0 for each in products)
