"""Rotation matrices, which act on column vectors."""

import numpy as np

from exabragg._base.values import Floats
from exabragg._native import _model

_IDENTITY = np.eye(3)
_CROSS = np.cross(_IDENTITY, _IDENTITY[:, np.newaxis]).reshape(3, 9)
"""Takes a vector v to the matrix of v × ·, flattened."""


def cross_matrices(vectors: Floats) -> Floats:
    """Gives the matrix of v × · for each row v."""
    return (vectors @ _CROSS).reshape(-1, 3, 3)


def about(axes: Floats, angles: Floats) -> Floats:
    """Gives right-handed turns by `angles` in radians about unit `axes`."""
    return _model.rotations(axes, angles)


def by_vectors(turns: Floats) -> Floats:
    """Gives the turn about each row, by its length in radians."""
    angles = np.linalg.norm(turns, axis=1)
    return about(turns / np.where(angles > 0, angles, 1)[:, np.newaxis], angles)


def about_xyz(angles_deg: Floats) -> Floats:
    """Gives the rotation that turns about laboratory x, then y, then z."""
    return _model.about_xyz(angles_deg)
