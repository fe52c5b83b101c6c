"""Conversions between the six parameters of a cell and its vectors."""

import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.values import Floats, numbers
from exabragg._native import _model


def cosines_of(angles: Floats) -> Floats:
    """The 3 x 3 cosines between a, b and c, from α, β, γ in radians along the last axis."""
    return np.where(
        np.eye(3, dtype=bool), 1, np.cos(angles)[..., [[0, 2, 1], [2, 0, 0], [1, 0, 0]]]
    )


def standard_vectors(key: str, unit_cell: ArrayLike) -> Floats:
    """Gives rows a, b, c in the PDB's setting, which has a along x and b in the x, y plane."""
    return _model.standard_vectors(key, numbers(key, unit_cell, 6))


def parameters(vectors: Floats) -> Floats:
    """Gives each cell's a, b, c in Å and its α, β, γ in degrees."""
    return _model.unit_cells(vectors)


def orientation_of(vectors: Floats) -> Floats:
    """Gives the matrix that turns the standard setting into each cell's `vectors`."""
    return _model.orientations(vectors)
