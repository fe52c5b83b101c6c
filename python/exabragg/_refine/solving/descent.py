"""Refines each lattice on its own, though all of a batch are evaluated together."""

from dataclasses import dataclass

import numpy as np

from exabragg._base.values import Floats, Integers
from exabragg._refine.pixel_file import Records
from exabragg._refine.solving import trust
from exabragg._refine.solving.batch import Batch, Flags
from exabragg._refine.solving.parameters import COUNT, DISTANCE, ENERGY, SCALE, part_of
from exabragg._refine.solving.steps import ParameterSpace, gain_of, limited_step, solve_free

_SETTLED = 0.1
"""A step that would lower the loss by less than this is not taken. It is half a σ long."""
_CONVERGED = 0.01
"""A round that lowers the loss by less than this for each spot, and for 100 more, is the last."""
_STEPS_IN_A_ROUND = 4


@dataclass
class Descent:
    """The lattices of a batch on their way downhill.

    Attributes:
        values: Each lattice's parameters.
        candidates: The spots that may be used.
        curvatures: Each lattice's, at its values and with its restraints.
    """

    batch: Batch
    space: ParameterSpace
    values: Floats
    candidates: Flags

    def __post_init__(self) -> None:
        self.curvatures = np.tile(np.eye(COUNT), (len(self.values), 1, 1))
        self.losses = np.zeros(len(self.values))
        self._one_group = np.zeros(self.batch.boxes["box"][:, 0].max(initial=0) + 1, np.int64)

    def take_rough_scales(self, lattices: Integers) -> None:
        """Makes the indexed spots near Ewald's sphere about as bright as they were observed."""
        batch = self.batch
        batch.look(lattices, self.values[lattices], batch.indexed, blend=0)
        measured = batch.measured
        spots = batch.indexed & self.candidates & trust.is_measured(batch) & (batch.intensities > 0)
        spots &= measured["photons"] > np.sqrt(measured["variance"])
        expected = measured["unit_photons"][spots] * batch.intensities[spots]
        weights = measured["partiality"][spots].clip(1e-6, 0.3)
        logs = batch.sum_by_lattice(weights * np.log(measured["photons"][spots] / expected), spots)
        change = logs / (batch.sum_by_lattice(weights, spots) + 1e-300)
        self.values[lattices, SCALE] += change[lattices]

    def reweigh(self, lattices: Integers) -> Floats:
        self.batch.look(lattices, self.values[lattices], self.candidates)
        return trust.reweigh(self.batch, lattices, self.candidates)

    def converge(self, lattices: Integers, rounds: int) -> Integers:
        """Weighs the spots and descends, in turns. Gives the lattices that are still moving."""
        for _ in range(rounds):
            if not len(lattices):
                break
            falling = self.reweigh(lattices) > 1.5
            spots = self.batch.count_by_lattice(self.batch.used)[lattices]
            lattices = lattices[(self.descend(lattices) > _CONVERGED * (100 + spots)) | falling]
        return lattices

    def descend(self, lattices: Integers, steps: int = _STEPS_IN_A_ROUND) -> Floats:
        """Takes some steps at fixed weights, and gives how far each lattice's loss fell."""
        start, gradients, self.curvatures[lattices] = self.derivatives(
            lattices, self.values[lattices]
        )
        self.losses[lattices] = start
        going, lengths = lattices, np.ones(len(lattices))
        for _ in range(steps):
            values, curvatures = self.values[going], self.curvatures[going]
            step, _ = limited_step(
                gradients, curvatures, *part_of(self.space, going).limits(values)
            )
            step *= lengths[:, np.newaxis]
            worth = gain_of(step, gradients, curvatures) > _SETTLED
            going, gradients, lengths = going[worth], gradients[worth], lengths[worth]
            if not len(going):
                break
            tried = self.space.moved(values[worth], step[worth])
            losses, new_gradients, curvatures = self.derivatives(going, tried)
            lower = (losses < self.losses[going]) & np.isfinite(curvatures).all(axis=(1, 2))
            taken = going[lower]
            self.values[taken], self.losses[taken] = tried[lower], losses[lower]
            self.curvatures[taken], gradients[lower] = curvatures[lower], new_gradients[lower]
            lengths = np.where(lower, np.minimum(2 * lengths, 1), 0.25 * lengths)
        return start - self.losses[lattices]

    def join_shots(self, lattices: Integers) -> Floats:
        """Gives the lattices of each image one distance and one energy, and holds them there.

        Returns:
            The covariances from before, with the smaller variances of those two.
        """
        covariances, images = self.covariances(), self.batch.lattices.records["image"][lattices]
        _, shots, counts = np.unique(images, return_inverse=True, return_counts=True)
        several, shots = lattices[counts[shots] > 1], shots[counts[shots] > 1]
        for column in (ENERGY, DISTANCE):
            if self.space.strides[several, column].all():
                weights = 1 / covariances[several, column, column]
                total = np.bincount(shots, weights)[shots]
                weighted = np.bincount(shots, weights * self.values[several, column])[shots]
                self.values[several, column] = weighted / total
                covariances[several, column, column] = 1 / total
                self.space.strides[several, column] = 0
        self.converge(several, 3)
        self.batch.look(several, self.values[several], np.ones_like(self.candidates))
        return covariances

    def covariances(self) -> Floats:
        return solve_free(self.curvatures, np.eye(COUNT), self.space.strides == 0)

    def derivatives(self, lattices: Integers, values: Floats) -> tuple[Floats, Floats, Floats]:
        """The loss of each lattice, with its gradient and curvature."""
        sums, places = self.batch.sums(lattices, values, self._one_group)
        return self.by_lattice(lattices, values, sums, places[:, 0])

    def by_lattice(
        self, lattices: Integers, values: Floats, sums: Records, owners: Integers
    ) -> tuple[Floats, Floats, Floats]:
        """Takes the sums of blocks to their lattices' parameters, and adds the restraints."""
        losses, gradients, curvatures = (
            _totals(sums[name], owners, len(lattices)) for name in ("loss", "gradient", "curvature")
        )
        jacobian, space = (
            self.batch.lattices[lattices].jacobian(values),
            part_of(self.space, lattices),
        )
        return losses + space.loss(values), *space.restrained(
            values, (gradients[:, np.newaxis] @ jacobian)[:, 0], jacobian.mT @ curvatures @ jacobian
        )


def _totals(values: Floats, rising: Integers, count: int) -> Floats:
    """Adds up the rows of `values` that have the same number, from 0 to `count`."""
    added = np.zeros((count, *values.shape[1:]))
    if len(firsts := np.flatnonzero(np.diff(rising, prepend=-1))):
        added[rising[firsts]] = np.add.reduceat(values, firsts)
    return added
