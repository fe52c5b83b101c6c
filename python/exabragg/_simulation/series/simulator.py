"""Rendering a plan's shots, each with the amplitudes that it chose."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from exabragg._simulation.series.plan import Plan
from exabragg._simulation.shot import Shot
from exabragg._simulation.simulator import Simulator
from exabragg._simulation.whitelist import Whitelist

if TYPE_CHECKING:
    from exabragg._native import _model
    from exabragg._native._render import Amplitudes


class PlanSimulator(Simulator):
    """It takes only a plan's own shots, or parts of them."""

    def __init__(self, plan: Plan, *, policy: Whitelist | None, exact: bool) -> None:
        super().__init__(plan.detector, policy=policy, exact=exact)
        self._structures = plan.structures

    def _prepared(self, shot: Shot) -> tuple["_model.Shot", Sequence["Amplitudes"]]:
        return shot.native(self._detector), [self._structures.loaded(shot.structure).uploaded]
