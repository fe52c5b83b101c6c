"""The photons of every predicted spot, by fitting its modelled profile."""

import numpy as np

from exabragg._refine.pixel_file import Records
from exabragg._refine.solving import trust
from exabragg._refine.state import State

_LEAST_PARTIALITY = 1e-3
"""Far below what dials.scale keeps, so that the choice of spots is left to it."""
_OPEN_DEVIATION = 2.0
"""A prior of twice the width of Wilson's leaves a spot to its pixels."""


def integrate_batch(state: State, ranges: list[range]) -> tuple[Records, Records]:
    """Gives the lattices, and each box's measurement. One that is not valid has no share."""
    descent, lattices = state.descent(ranges)
    batch, values = descent.batch, descent.values[lattices]
    # Amplitudes only help to share out the photons of spots that overlap.
    batch.deviations[:] = _OPEN_DEVIATION
    known = batch.intensities > 0
    batch.intensities[~known] = np.quantile(batch.intensities[known], 0.25) if known.any() else 1
    spots = descent.candidates
    for _ in range(3):
        batch.look(lattices, values, spots)
        spots = spots & (batch.indexed | (batch.measured["partiality"] > _LEAST_PARTIALITY))
    batch.measured["share"] *= spots & trust.is_measured(batch) & batch.spots_of(lattices)
    return batch.lattices.records, batch.measured
