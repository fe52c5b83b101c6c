"""Rendering a plan's shots, each with the amplitudes that it chose."""

from exabragg._simulation.series.plan import Plan
from exabragg._simulation.shot import Shot
from exabragg._simulation.simulator import Result, Simulator, Watcher
from exabragg._simulation.whitelist import Whitelist


class PlanSimulator(Simulator):
    """A simulator of a plan's first structure, which keeps another for each further one."""

    def __init__(self, plan: Plan, *, policy: Whitelist | None, exact: bool) -> None:
        first, *others = plan.structures
        super().__init__(plan.detector, first, policy=policy, exact=exact)
        self._others = [
            Simulator(plan.detector, each, policy=policy, exact=exact) for each in others
        ]

    def _render(self, shot: Shot, watcher: Watcher | None = None) -> Result:
        if shot.structure == 0:
            return super()._render(shot, watcher)
        return self._others[shot.structure - 1]._render(shot, watcher)
