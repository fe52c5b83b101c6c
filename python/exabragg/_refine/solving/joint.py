"""Refines the instrument together with the lattices of every rank.

The lattices' parameters are eliminated from each step (Schur's complement), so the instrument's
step allows for how they will follow it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from exabragg._base.ranks import Ranks
from exabragg._base.values import Floats, Integers
from exabragg._refine.pixel_file import Records
from exabragg._refine.solving.descent import Descent
from exabragg._refine.solving.instrument import PROFILE_COUNT, Instrument
from exabragg._refine.solving.parameters import COUNT, MOTION, WIDTHS, WING_WEIGHTS, part_of
from exabragg._refine.solving.steps import ParameterSpace, gain_of, limited_step, solve_free

MOST_STEPS = 14
_SHARED = np.r_[WIDTHS, WING_WEIGHTS, MOTION]


def _columns(groups: Integers) -> Integers:
    """Where each block's shared variables lie among the widths, wings and all groups' motions."""
    return np.arange(len(_SHARED)) + np.outer(6 * groups, np.arange(len(_SHARED)) >= PROFILE_COUNT)


def shared_totals(sums: Records, places: Integers, group_count: int) -> tuple[Floats, Floats]:
    """The gradient and curvature of `Batch.sums` by the widths, wings and each group's motion."""
    size, columns = PROFILE_COUNT + 6 * group_count, _columns(places[:, 1])
    gradient, curvature = np.zeros(size), np.zeros((size, size))
    np.add.at(gradient, columns, sums["gradient"][:, _SHARED])
    blocks = sums["curvature"][:, _SHARED][:, :, _SHARED]
    np.add.at(curvature, (columns[:, :, np.newaxis], columns[:, np.newaxis]), blocks)
    return gradient, curvature


class _Parabola:
    """One rank's loss about the present values, by the widths, wings and each group's motion."""

    def __init__(self, descent: Descent, lattices: Integers, instrument: Instrument) -> None:
        values, count = descent.values[lattices], len(lattices)
        sums, places = descent.batch.sums(lattices, values, instrument.groups, by_wings=True)
        owners, groups = places.T
        jacobian = descent.batch.lattices[lattices].jacobian(values)
        self.gradient, self.curvature = shared_totals(sums, places, instrument.group_count)
        self._coupling = np.zeros((count, len(self.gradient), COUNT))
        coupled = sums["curvature"][:, _SHARED] @ jacobian[owners]
        np.add.at(self._coupling, (owners[:, np.newaxis], _columns(groups)), coupled)

        losses, gradients, curvatures = descent.by_lattice(lattices, values, sums, owners)
        self.loss, self._own = losses.sum(), (gradients, curvatures)
        self._limits = part_of(descent.space, lattices).limits(values)
        step, fixed = limited_step(*self._own, *self._limits)
        following = solve_free(self._own[1], self._coupling.mT, fixed)
        self.gradient += np.einsum("lsp,lp->s", self._coupling, step)
        self.curvature -= np.tensordot(self._coupling, following, ((0, 2), (0, 1)))

    def lattice_steps(self, shared_step: Floats) -> Floats:
        gradient, curvature = self._own
        return limited_step(gradient + shared_step @ self._coupling, curvature, *self._limits)[0]


@dataclass
class Joint:
    """The instrument's `values`, with this rank's lattices. A rank without any has no `descent`."""

    descent: Descent | None
    lattices: Integers
    instrument: Instrument
    space: ParameterSpace
    values: Floats
    ranks: Ranks

    def refine(self, advance: Callable[[], object]) -> Floats:
        """Moves the values to their minimum, and gives their errors."""
        space, length, errors = self.space, 1.0, np.zeros_like(self.values)
        for _step in range(MOST_STEPS):
            loss, gradient, curvature = self._derivatives()
            low, high = space.limits(self.values)
            steps, _ = limited_step(gradient[None], curvature[None], low[None], high[None])
            step = length * steps[0]
            covariance = solve_free(curvature, np.eye(len(step)), space.strides == 0)
            errors = np.sqrt(np.diag(covariance).clip(0))
            if gain_of(step, gradient, curvature) < 1 + 0.05 * np.count_nonzero(space.strides):
                break
            length = min(2 * length, 1) if self._tries(step, loss) else 0.3 * length
            advance()
        return errors

    def _derivatives(self) -> tuple[float, Floats, Floats]:
        """Weighs the spots anew, and gives all ranks' loss, gradient and curvature."""
        jacobian = self.instrument.jacobian(self.values)
        size = len(jacobian)

        def fill(sums: Floats) -> None:
            if self.descent is not None:
                self.descent.reweigh(self.lattices)
                self._parabola = own = _Parabola(self.descent, self.lattices, self.instrument)
                sums[:] = np.concatenate([own.loss, own.gradient, own.curvature], axis=None)

        loss, gradient, curvature = np.split(
            self.ranks.sum(1 + size + size**2, fill), [1, 1 + size]
        )
        return float(loss[0] + self.space.loss(self.values)), *self.space.restrained(
            self.values, gradient @ jacobian, jacobian.T @ curvature.reshape(size, size) @ jacobian
        )

    def _tries(self, step: Floats, loss: float) -> bool:
        """Takes the step if the loss then falls below `loss`, once the lattices have followed."""
        descent, lattices = self.descent, self.lattices
        tried = self.space.moved(self.values, step)
        before = None if descent is None else descent.values.copy()

        def fill(sums: Floats) -> None:
            if descent is not None:
                own = self._parabola.lattice_steps(self.instrument.jacobian(self.values) @ step)
                descent.values[lattices] = descent.space.moved(descent.values[lattices], own)
                descent.batch.place(self.instrument.moved(tried), tried)
                descent.descend(lattices, steps=2)
                sums[0] = descent.losses[lattices].sum()

        if self.ranks.sum(1, fill)[0] + self.space.loss(tried) < loss:
            self.values = tried
            return True
        if descent is not None and before is not None:
            descent.values = before
            descent.batch.place(self.instrument.moved(self.values), self.values)
        return False
