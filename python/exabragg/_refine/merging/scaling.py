"""The scales and B factors of all lattices at once, by least squares on their shared reflections.

One lattice at a time, an error that a cluster of lattices shares would take many cycles to go. This
is the problem of Hamilton, Rollett and Sparks (Acta Cryst. 18, 129, 1965). The merged intensities
are eliminated, and conjugate gradients solve the rest with one sum by reflection in each step.
"""

import numpy as np

from exabragg._base.ranks import Ranks
from exabragg._base.values import Floats, Integers
from exabragg._refine.merging.combining import Combined, Measurements, summed

_USUAL_STEPS = np.array([0.2, 5])
"""These deviations, of ln scale and of B in Å², hold what the shared reflections leave open."""
_MOST_STEPS, _LEFT = 30, 1e-3


def scale_steps(
    spots: Measurements,
    weights: Floats,
    owners: Integers,
    derivatives: Floats,
    combined: Combined,
    count: int,
    ranks: Ranks,
) -> Floats:
    """Gives the change of ln scale and of B for each of this rank's `count` lattices.

    Args:
        owners: Each spot's lattice.
        derivatives: Those of the logarithm of each spot's model, as [scale or B, spot].
    """
    numbers, totals = spots.numbers, combined.weights
    means = combined.intensities[numbers]
    # The noise of a weak reflection's mean would be taken for an error of scale.
    columns = derivatives * np.where(means**2 * totals[numbers] > 4, means.clip(0), 0)
    pulls = weights * columns

    def by_lattice(values: Floats) -> Floats:
        return np.transpose([np.bincount(owners, row * values, count) for row in pulls])

    def curved(steps: Floats) -> Floats:
        changes = (columns * steps.T[:, owners]).sum(axis=0)
        (followed,) = summed(len(totals), numbers, ranks, weights * changes)
        bent = by_lattice(changes - followed[numbers] / totals[numbers])
        return np.asarray(bent + steps / _USUAL_STEPS**2)

    def dot(one: Floats, other: Floats) -> float:
        return float(ranks.sum(1, lambda total: total.fill(np.vdot(one, other)))[0])

    shared = columns * (1 - weights / totals[numbers])
    blocks = np.stack([by_lattice(row) for row in shared], axis=1) + np.diag(_USUAL_STEPS**-2.0)
    inverses, residual = np.linalg.inv(blocks), by_lattice(spots.intensities - means)
    steps, direction = np.zeros((2, count, 2))
    first = last = 0.0
    for _ in range(_MOST_STEPS):
        eased = np.vecdot(inverses, residual[:, np.newaxis])
        size = dot(residual, eased)
        if size <= _LEFT * (first := first or size):
            break
        direction = eased + (size / last if last else 0) * direction
        bent, last = curved(direction), size
        length = size / dot(direction, bent)
        steps, residual = steps + length * direction, residual - length * bent
    return np.asarray(steps / np.abs(steps / (3 * _USUAL_STEPS)).max(axis=1, keepdims=True).clip(1))
