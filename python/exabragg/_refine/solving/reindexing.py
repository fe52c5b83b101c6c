"""Indexes each lattice in the way that follows the given amplitudes best."""

from dataclasses import dataclass

import numpy as np

from exabragg._base.symmetry import Indices
from exabragg._base.values import Floats, Integers
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._refine import bases
from exabragg._refine.solving.batch import Batch, Flags
from exabragg._refine.solving.trust import is_measured

_CLEARLY_LESS = 0.9
"""Another way must lower the scatter by a tenth, so that noise alone reindexes nothing."""
_SAME_CELL, _POSSIBLE_CELL = 0.005, 0.04
"""A way whose cell is further from the amplitudes' than another's, by this strain, is not the first
guess, or is not tried."""


@dataclass(frozen=True)
class Guide:
    """The given amplitudes, for lattices that can be indexed in these `ways`."""

    amplitudes: StructureFactors
    ways: Floats
    metric: Floats
    """That of the amplitudes' cell."""
    energies_eV: Floats
    """The amplitudes of each lattice of the file of pixels are those at this energy."""

    def choices(self, indices: Indices, lattices: Integers) -> Floats:
        """Gives F² or NaN, as [way, spot], for spots of these lattices of the file."""
        rows = np.array([self.amplitudes._rows_of(bases.reindexed(indices, w)) for w in self.ways])
        found, energies_eV = np.empty(rows.shape), self.energies_eV[lattices]
        for energy_eV in np.unique(energies_eV):
            listed = np.append(self.amplitudes._amplitudes_at(float(energy_eV)) ** 2, np.nan)
            found[:, energies_eV == energy_eV] = listed[rows[:, energies_eV == energy_eV]]
        return found

    def first_ways(self, batch: Batch) -> Integers:
        """Each lattice stays as DIALS indexed it, unless its cell says otherwise."""
        apart = self._distances(batch)
        apart[:, 0] -= _SAME_CELL
        return np.asarray(apart.argmin(axis=1))

    def best_ways(self, batch: Batch, spots: Flags, choices: Floats) -> Integers:
        """Gives each lattice the row of `choices` that its `spots` follow best."""
        measured = batch.measured
        spots = spots & is_measured(batch) & (measured["partiality"] > 0.05)
        spots &= (choices > 0).all(axis=0)
        photons = np.maximum(measured["photons"][spots], np.sqrt(measured["variance"][spots]))
        counts = batch.count_by_lattice(spots).clip(1)
        scatters = 1e-9 + np.transpose(
            [
                batch.sum_by_lattice(logs**2, spots)
                - batch.sum_by_lattice(logs, spots) ** 2 / counts
                for logs in np.log(photons / measured["unit_photons"][spots] / choices[:, spots])
            ]
        )
        scatters[np.arange(len(counts)), self.first_ways(batch)] *= _CLEARLY_LESS
        apart = self._distances(batch)
        scatters[apart > apart.min(axis=1, keepdims=True) + _POSSIBLE_CELL] = np.inf
        return np.asarray(scatters.argmin(axis=1))

    def _distances(self, batch: Batch) -> Floats:
        metrics = bases.metrics_of(batch.lattices.records["cell_A"])
        return bases.distances(metrics, self.ways, self.metric)
