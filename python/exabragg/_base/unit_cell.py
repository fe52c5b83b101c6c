"""Conversions between the six parameters of a cell and its vectors."""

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
    lengths, angles = given[:3], given[3:]
    low, high = CELL_EDGE_RANGE_A
    if np.all((lengths >= low) & (lengths <= high) & (angles > 0) & (angles < 180)):
        metric = cosines_of(np.radians(angles))
        if np.linalg.det(metric) > 1e-8:
            return lengths[:, np.newaxis] * np.linalg.cholesky(metric)
    raise InputError(
        f"{key} = {given.tolist()}: give a, b, c from {low:g} to {high:g} Å, then α, β, γ in "
        "degrees that enclose a volume"
    )


def parameters(vectors: Floats) -> Floats:
    """Gives each cell's a, b, c in Å and its α, β, γ in degrees."""
    lengths = np.linalg.norm(vectors, axis=-1)
    products = lengths[..., np.newaxis] * lengths[..., np.newaxis, :]
    cosines = (vectors @ vectors.mT / products)[..., (1, 0, 0), (2, 2, 1)]
    return np.concatenate([lengths, np.degrees(np.arccos(cosines))], axis=-1)


def orientation_of(vectors: Floats) -> Floats:
    """The matrix that turns the standard setting into `vectors`."""
    orientation: Floats = np.linalg.solve(np.linalg.cholesky(vectors @ vectors.T), vectors).T
    return orientation
