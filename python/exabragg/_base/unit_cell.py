"""Conversions between the six parameters of a cell and its vectors."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.values import Floats, numbers
from exabragg._native._model import CELL_EDGE_RANGE_A, InputError


def cosines_of(angles: Floats) -> Floats:
    """The 3 x 3 cosines between a, b and c, from α, β, γ in radians along the last axis."""
    return np.where(
        np.eye(3, dtype=bool), 1, np.cos(angles)[..., [[0, 2, 1], [2, 0, 0], [1, 0, 0]]]
    )


def standard_vectors(key: str, unit_cell: ArrayLike) -> Floats:
    """Gives rows a, b, c in the PDB's setting, which has a along x and b in the x, y plane."""
    given = numbers(key, unit_cell, 6)
    if (vectors := _standard_vectors(*given.tolist())) is not None:
        return vectors.copy()
    low, high = CELL_EDGE_RANGE_A
    raise InputError(
        f"{key} = {given.tolist()}: give a, b, c from {low:g} to {high:g} Å, then α, β, γ in "
        "degrees that enclose a volume"
    )


@lru_cache(maxsize=64)
def _standard_vectors(*cell: float) -> Floats | None:
    lengths, angles = np.array(cell[:3]), np.array(cell[3:])
    low, high = CELL_EDGE_RANGE_A
    if np.all((lengths >= low) & (lengths <= high) & (angles > 0) & (angles < 180)):
        metric = cosines_of(np.radians(angles))
        if np.linalg.det(metric) > 1e-8:
            return np.asarray(lengths[:, np.newaxis] * np.linalg.cholesky(metric))
    return None


def parameters(vectors: Floats) -> Floats:
    """Gives each cell's a, b, c in Å and its α, β, γ in degrees."""
    lengths = np.linalg.norm(vectors, axis=-1)
    products = lengths[..., np.newaxis] * lengths[..., np.newaxis, :]
    cosines = (vectors @ vectors.mT / products)[..., (1, 0, 0), (2, 2, 1)]
    return np.concatenate([lengths, np.degrees(np.arccos(cosines))], axis=-1)


def orientation_of(vectors: Floats) -> Floats:
    """Gives the matrix that turns the standard setting into each cell's `vectors`."""
    orientation: Floats = np.linalg.solve(np.linalg.cholesky(vectors @ vectors.mT), vectors).mT
    return orientation
