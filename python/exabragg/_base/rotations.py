"""Rotation matrices, which act on column vectors."""

import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.layout import unit
from exabragg._base.values import Floats, numbers
from exabragg._native._model import InputError, rotations

_IDENTITY = np.eye(3)
_CROSS = np.cross(_IDENTITY, _IDENTITY[:, np.newaxis]).reshape(3, 9)
"""Takes a vector v to the matrix of v × ·, flattened."""


def cross_matrices(vectors: Floats) -> Floats:
    """Gives the matrix of v × · for each row v."""
    return (vectors @ _CROSS).reshape(-1, 3, 3)


def about(axes: Floats, angles: Floats) -> Floats:
    """Gives right-handed turns by `angles` in radians about unit `axes`."""
    return rotations(axes, angles)


def by_vectors(turns: Floats) -> Floats:
    """Gives the turn about each row, by its length in radians."""
    angles = np.linalg.norm(turns, axis=1)
    return about(turns / np.where(angles > 0, angles, 1)[:, np.newaxis], angles)


def about_xyz(angles_deg: Floats) -> Floats:
    """Gives the rotation that turns about laboratory x, then y, then z."""
    x, y, z = about(_IDENTITY, np.radians(angles_deg))
    rotation: Floats = z @ y @ x
    return rotation


def random_axes(generator: np.random.Generator, count: int) -> Floats:
    """Unit vectors, uniform on the sphere."""
    return unit(generator.standard_normal((count, 3)))


def random_rotation(generator: np.random.Generator) -> Floats:
    """Draws an orientation uniformly, from a quaternion that is uniform on its sphere."""
    w, x, y, z = generator.standard_normal(4).tolist()
    s = 2 / (w * w + x * x + y * y + z * z)
    return np.array(
        [
            [1 - s * (y * y + z * z), s * (x * y - z * w), s * (x * z + y * w)],
            [s * (x * y + z * w), 1 - s * (x * x + z * z), s * (y * z - x * w)],
            [s * (x * z - y * w), s * (y * z + x * w), 1 - s * (x * x + y * y)],
        ]
    )


def checked_rotation(key: str, given: ArrayLike) -> Floats:
    """The rotation nearest to `given`, whose elements may have been rounded."""
    matrix = numbers(key, given, 3, 3)
    if np.isfinite(matrix).all() and np.linalg.det(matrix) > 0:
        left, _, right = np.linalg.svd(matrix)
        rotation: Floats = left @ right
        if np.abs(rotation - matrix).max() <= 1e-3:
            return rotation
    raise InputError(f"{key} = {matrix.tolist()}: give a rotation matrix, to within 0.001")
