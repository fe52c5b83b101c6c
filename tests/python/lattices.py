"""Comparing a lattice that was found with the true one."""

import numpy as np


def cell_of(crystal):
    return np.array([crystal[f"real_space_{axis}"] for axis in "abc"])


def misfit(found, true):
    """The greatest relative error of an edge, and the angle in degrees between the orientations.

    The found cell may be any other basis of the true lattice.
    """
    basis = np.rint(found @ np.linalg.inv(true))
    if round(np.linalg.det(basis)) != 1:
        return np.inf, np.inf
    true = basis @ true
    lengths = np.linalg.norm(found, axis=1) / np.linalg.norm(true, axis=1)
    left, _, right = np.linalg.svd(np.linalg.solve(true, found))
    cosine = min((np.trace(left @ right) - 1) / 2, 1)
    return np.abs(lengths - 1).max(), np.degrees(np.arccos(cosine))
