"""Chooses among the ways to index a lattice that has more symmetry than its amplitudes.

A reindexing is a matrix M. It takes a row of indices h to h M, and a cell's rows C to Mᵀ C.
"""

import gemmi
import numpy as np

from exabragg._base.symmetry import Symmetry
from exabragg._base.values import Floats, Integers
from exabragg._refine.solving.batch import Batch, Flags
from exabragg._refine.solving.trust import is_measured

_OBLIQUITY_DEG = 0.5
_CLEARLY_LESS = 0.9


def reindexings(symmetry: Symmetry, unit_cell: Floats) -> Integers:
    """The identity, and then the others that keep both the cell and the point group."""
    found = [np.eye(3, dtype=np.int64)]
    if symmetry.operations and (group := gemmi.find_spacegroup_by_ops(symmetry.operations)):
        rotations = np.array([each.rot for each in symmetry.operations.sym_ops])
        for law in gemmi.find_twin_laws(gemmi.UnitCell(*unit_cell), group, _OBLIQUITY_DEG, False):
            matrix, fractions = np.divmod(law.rot, law.DEN)
            equal = (matrix @ rotations)[:, np.newaxis] == rotations @ matrix
            if not fractions.any() and equal.all(axis=(2, 3)).any(axis=1).all():
                found.append(matrix)
    return np.array(found)


def best_indexing(batch: Batch, spots: Flags, choices: Floats) -> Integers:
    """Gives each lattice the row of `choices`, F² by spot, that its `spots` follow best."""
    findings = batch.findings
    spots = spots & is_measured(batch) & (findings["partiality"] > 0.05) & (choices > 0).all(axis=0)
    photons = np.maximum(findings["photons"][spots], np.sqrt(findings["variance"][spots]))
    counts = batch.count_by_lattice(spots).clip(1)
    scatters = np.array(
        [
            batch.sum_by_lattice(logs**2, spots) - batch.sum_by_lattice(logs, spots) ** 2 / counts
            for logs in np.log(photons / findings["unit_photons"][spots] / choices[:, spots])
        ]
    )
    scatters[0] *= _CLEARLY_LESS
    return np.asarray(scatters.argmin(axis=0))
