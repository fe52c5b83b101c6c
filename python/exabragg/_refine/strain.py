"""The changes of a cell that keep its symmetry.

A cell has the rows a, b, c. A strain E is a symmetric matrix that takes it to cell (1 + E).
"""

import numpy as np

from exabragg._base.values import Floats, Integers

_ROWS, _COLUMNS = np.triu_indices(3)
_SYMMETRIC = np.zeros((6, 3, 3))
_SYMMETRIC[range(6), _ROWS, _COLUMNS] = _SYMMETRIC[range(6), _COLUMNS, _ROWS] = np.where(
    _ROWS == _COLUMNS, 1, np.sqrt(0.5)
)


def strain_between(cell: Floats, metric: Floats) -> Floats:
    """The strain that gives `cell` the products `metric` of its rows."""
    inverse = np.linalg.inv(cell)
    values, vectors = np.linalg.eigh(inverse @ metric @ inverse.mT)
    return np.asarray(vectors * np.sqrt(values)[..., np.newaxis, :] @ vectors.mT - np.eye(3))


def symmetrised(cell: Floats, rotations: Integers) -> Floats:
    """The nearest cell that has the symmetry of `rotations`, which are `Symmetry.rotations`."""
    metric = (rotations.mT @ (cell @ cell.T) @ rotations).mean(axis=0)
    return cell @ (np.eye(3) + strain_between(cell, metric))


def allowed_strains(cell: Floats, rotations: Integers) -> Floats:
    """Gives six matrices: an orthonormal basis of the allowed strains, and then zeros."""
    turns = np.linalg.inv(cell) @ rotations.mT @ cell
    averaged = (turns @ _SYMMETRIC[:, np.newaxis] @ turns.mT).mean(axis=1)
    kept, vectors = np.linalg.eigh(np.einsum("aij,bij->ab", averaged, _SYMMETRIC))
    return np.asarray(np.einsum("ab,aij->bij", vectors * (kept > 0.5), _SYMMETRIC)[::-1])
