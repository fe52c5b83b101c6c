"""A series as a sequence of images and their labels."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any

from exabragg._base.checks import choice, number_within
from exabragg._simulation.series.labels import labels_of
from exabragg._simulation.series.plan import Plan
from exabragg._simulation.series.simulator import PlanSimulator
from exabragg._simulation.shot import Shot
from exabragg._simulation.simulator import Result
from exabragg._simulation.whitelist import Whitelist

_PARTS = ("bragg", "background", "spot_mask")


class PlanImages:
    """Renders each shot of a plan when it is asked for. `Series` describes the arguments."""

    def __init__(
        self,
        plan: Plan,
        policy: Whitelist | None,
        exact: bool,
        parts: Sequence[str],
        threshold: float,
    ) -> None:
        # A GPU build needs its driver to import this, so nothing imports it sooner.
        from exabragg._native import _render

        self._plan = plan
        self._parts = {
            choice("parts", part, _PARTS) for part in ([parts] if isinstance(parts, str) else parts)
        }
        self._masker = _render.Masker(number_within("spot_threshold", threshold, 1e-30, 1e30))
        self._simulator = PlanSimulator(plan, policy=policy, exact=exact)

    def __len__(self) -> int:
        return self._plan.count

    def __getitem__(self, number: int) -> tuple[Result, dict[str, Any]]:
        shot = self._shot(number)
        simulator = self._simulator
        labels = labels_of(shot, self._plan)
        if self._parts & {"bragg", "spot_mask"}:
            bragg = simulator._render(_part(shot, lattices=shot.lattices))
            if "bragg" in self._parts:
                labels["bragg"] = bragg
            if "spot_mask" in self._parts:
                labels["spot_mask"] = Result(self._masker.mask(bragg._values), bragg.shape, 0)
        if "background" in self._parts:
            labels["background"] = simulator._render(_part(shot, backgrounds=shot.backgrounds))
        return simulator._render(shot), labels

    def __iter__(self) -> Iterator[tuple[Result, dict[str, Any]]]:
        return map(self.__getitem__, range(len(self)))

    def labels(self, number: int) -> dict[str, Any]:
        """The parameters of one shot, without rendering it."""
        return labels_of(self._shot(number), self._plan)

    def _shot(self, number: int) -> Shot:
        number = operator.index(number)
        return self._plan.shot(number + len(self) if -len(self) <= number < 0 else number)


def _part(shot: Shot, **scatterers: Any) -> Shot:
    """Gives the expected photons of some of a shot's scatterers."""
    kept = ("scan", "oversample", "d_min_A", "beamstop", "detector_shift_mm", "structure")
    return Shot(
        shot.beam,
        sampling_settled=True,
        method=shot.method,
        **{name: getattr(shot, name) for name in kept},
        **scatterers,
    )
