"""Refines the instrument together with the lattices of every rank.

The lattices' parameters are eliminated from each step (Schur's complement), so the instrument's
step allows for how they will follow it.
"""

from collections.abc import Callable

import numpy as np

from exabragg._base.values import Floats, Integers
from exabragg._fit.ranks import Ranks
from exabragg._refine.pixel_file import Records
from exabragg._refine.solving.descent import Descent, totals
from exabragg._refine.solving.instrument import WIDTH_COUNT, Instrument
from exabragg._refine.solving.parameters import COUNT, MOTION, WIDTHS, part_of
from exabragg._refine.solving.steps import Domain, gain_of, limited_step, solve_free

MOST_STEPS = 14
_SHARED = np.r_[WIDTHS, MOTION]


def _columns(groups: Integers) -> Integers:
    """Where each run's shared variables lie among the widths and all groups' motions."""
    return np.arange(len(_SHARED)) + np.outer(6 * groups, np.arange(len(_SHARED)) >= WIDTH_COUNT)


def shared_totals(sums: Records, places: Integers, group_count: int) -> tuple[Floats, Floats]:
    """The gradient and curvature of `Batch.sums` by the widths and by each group's motion."""
    size, columns = WIDTH_COUNT + 6 * group_count, _columns(places[:, 1])
    gradient, curvature = np.zeros(size), np.zeros((size, size))
    np.add.at(gradient, columns, sums["gradient"][:, _SHARED])
    blocks = sums["curvature"][:, _SHARED][:, :, _SHARED]
    np.add.at(curvature, (columns[:, :, np.newaxis], columns[:, np.newaxis]), blocks)
    return gradient, curvature


class _Parabola:
    """One rank's loss about the present values, by the widths and by each group's motion."""

    def __init__(self, descent: Descent, lattices: Integers, instrument: Instrument) -> None:
        values, count = descent.values[lattices], len(lattices)
        sums, places = descent.batch.sums(lattices, values, instrument.groups)
        owners, groups = places.T
        slopes = descent.batch.lattices[lattices].slopes(values)
        self.gradient, self.curvature = shared_totals(sums, places, instrument.group_count)
        self._coupling = np.zeros((count, len(self.gradient), COUNT))
        coupled = sums["curvature"][:, _SHARED] @ slopes[owners]
        np.add.at(self._coupling, (owners[:, np.newaxis], _columns(groups)), coupled)

        domain = part_of(descent.domain, lattices)
        self.loss = sums["loss"].sum() + domain.loss(values).sum()
        self._own = domain.restrained(
            values,
            (totals(sums["gradient"], owners, count)[:, np.newaxis] @ slopes)[:, 0],
            slopes.mT @ totals(sums["curvature"], owners, count) @ slopes,
        )
        self._limits = domain.limits(values)
        step, fixed = limited_step(*self._own, *self._limits)
        following = solve_free(self._own[1], self._coupling.mT, fixed)
        self.gradient += np.einsum("lsp,lp->s", self._coupling, step)
        self.curvature -= np.tensordot(self._coupling, following, ((0, 2), (0, 1)))

    def lattice_steps(self, shared_step: Floats) -> Floats:
        gradient, curvature = self._own
        return limited_step(gradient + shared_step @ self._coupling, curvature, *self._limits)[0]


def refine_jointly(
    descent: Descent | None,
    lattices: Integers,
    instrument: Instrument,
    domain: Domain,
    start: Floats,
    ranks: Ranks,
    advance: Callable[[], object],
) -> tuple[Floats, Floats]:
    """Gives the instrument's values and their errors. A rank without lattices has no `descent`."""
    joint = _Joint(descent if len(lattices) else None, lattices, instrument, domain, start, ranks)
    length, errors = 1.0, np.zeros_like(joint.values)
    for _ in range(MOST_STEPS):
        loss, gradient, curvature = joint.slopes()
        low, high = domain.limits(joint.values)
        step = length * limited_step(gradient[None], curvature[None], low[None], high[None])[0][0]
        errors = np.sqrt(
            np.diag(solve_free(curvature, np.eye(len(step)), domain.strides == 0)).clip(0)
        )
        if gain_of(step, gradient, curvature) < 1 + 0.05 * np.count_nonzero(domain.strides):
            break
        length = min(2 * length, 1) if joint.tries(step, loss) else 0.3 * length
        advance()
    return joint.values, errors


class _Joint:
    def __init__(
        self,
        descent: Descent | None,
        lattices: Integers,
        instrument: Instrument,
        domain: Domain,
        start: Floats,
        ranks: Ranks,
    ) -> None:
        self._descent, self._lattices, self._ranks = descent, lattices, ranks
        self._instrument, self._domain = instrument, domain
        self.values = start

    def slopes(self) -> tuple[float, Floats, Floats]:
        """Weighs the spots anew, and gives all ranks' loss, gradient and curvature."""
        slopes = self._instrument.slopes(self.values)
        size = len(slopes)

        def fill(sums: Floats) -> None:
            if self._descent is not None:
                self._descent.reweigh(self._lattices)
                self._parabola = own = _Parabola(self._descent, self._lattices, self._instrument)
                sums[:] = np.concatenate([own.loss, own.gradient, own.curvature], axis=None)

        loss, gradient, curvature = np.split(
            self._ranks.sum(1 + size + size**2, fill), [1, 1 + size]
        )
        return float(loss[0] + self._domain.loss(self.values)), *self._domain.restrained(
            self.values, gradient @ slopes, slopes.T @ curvature.reshape(size, size) @ slopes
        )

    def tries(self, step: Floats, loss: float) -> bool:
        """Takes the step if the loss then falls below `loss`, once the lattices have followed."""
        descent, lattices = self._descent, self._lattices
        tried = self._domain.moved(self.values, step)
        before = None if descent is None else descent.values.copy()

        def fill(sums: Floats) -> None:
            if descent is not None:
                own = self._parabola.lattice_steps(self._instrument.slopes(self.values) @ step)
                descent.values[lattices] = descent.domain.moved(descent.values[lattices], own)
                descent.batch.place(self._instrument.moved(tried), tried)
                descent.descend(lattices, steps=2)
                sums[0] = descent.losses[lattices].sum()

        if self._ranks.sum(1, fill)[0] + self._domain.loss(tried) < loss:
            self.values = tried
            return True
        if descent is not None and before is not None:
            descent.values = before
            descent.batch.place(self._instrument.moved(self.values), self.values)
        return False
