"""Renders several of a plan's shots at once, with the further images that go among their labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from exabragg._base.checks import choice, number_within
from exabragg._experiment.noise import Noise
from exabragg._simulation.result import Result, usual_watcher
from exabragg._simulation.series.labels import Columns, columns_of
from exabragg._simulation.series.plan import Drawn, Plan
from exabragg._simulation.series.simulator import PlanSimulator
from exabragg._simulation.series.window import Pooling, Window
from exabragg._simulation.view import first_view
from exabragg._simulation.whitelist import Whitelist

if TYPE_CHECKING:
    from exabragg._native._render import Values

_PARTS = ("bragg", "background", "spot_mask")


@dataclass(frozen=True)
class Options:
    """`Series` describes these."""

    exact: bool
    parts: Sequence[str]
    spot_threshold: float
    crop: ArrayLike | None
    pool: int
    pooling: Pooling | None


class BatchRenderer:
    """Attributes: `shot_bytes`, about the memory that one shot's images take."""

    def __init__(self, plan: Plan, policy: Whitelist | None, options: Options) -> None:
        self.plan = plan
        parts = [options.parts] if isinstance(options.parts, str) else options.parts
        self._parts = {choice("parts", part, _PARTS) for part in parts}
        threshold = number_within("spot_threshold", options.spot_threshold, 1e-30, 1e30)
        self._outline = _outline(plan._template.noise, threshold)
        self._window = window = Window.of(
            plan.detector, policy, options.crop, options.pool, options.pooling
        )
        self._simulator = simulator = PlanSimulator(plan, policy=policy, exact=options.exact)
        self._shape, self._drawing = simulator._shape, simulator._drawing
        self.shot_bytes = (
            math.prod(self._shape) * (8 if options.exact else 4) * (1 + len(self._parts))
        )
        if window is not None:
            self._shape = window.shape
            self._drawing = lambda images: first_view(window.detector, None, images)

    def labels(self, drawn: Sequence[Drawn]) -> Columns:
        columns = columns_of(drawn, self.plan)
        if self._window is not None:
            columns["beam_centre_px"] = self._window.place_of(columns["beam_centre_px"])
        return columns

    def render(self, drawn: Sequence[Drawn]) -> tuple[Result, dict[str, Result]]:
        """Gives the images and their parts. The images are queued last."""
        simulator, watcher, count = self._simulator, usual_watcher(), len(drawn)

        def expected(noise: Noise | None = None, **left_out: Any) -> "Values":
            shots = [
                each._replace(shot=replace(each.shot, noise=noise, **left_out)) for each in drawn
            ]
            return simulator._queue_all(shots, watcher)

        parts = {}
        if "bragg" in self._parts:
            parts["bragg"] = self._finished(expected(backgrounds=()), count)
        if "spot_mask" in self._parts:
            mask = expected(self._outline, backgrounds=())
            parts["spot_mask"] = self._finished(mask, count, greatest=True)
        if "background" in self._parts:
            parts["background"] = self._finished(expected(lattices=()), count)
        return self._finished(simulator._queue_all(drawn, watcher), count), parts

    def _finished(self, values: "Values", count: int, *, greatest: bool = False) -> Result:
        if (window := self._window) is not None:
            values = self._simulator._native.pool(
                values,
                window.panel,
                window.begin,
                window.squares,
                window.side,
                greatest or window.greatest,
            )
        return Result(values, (count, *self._shape), self._drawing)


def _outline(noise: Noise | None, threshold: float) -> Noise:
    """A response that has only the point spread of `noise`, and gives a mask in place of counts."""
    names = ("point_spread", "point_spread_fwhm_px", "point_spread_radius_px")
    outline = Noise(seed=0, **{name: getattr(noise, name) for name in names if noise is not None})
    outline._native.threshold = threshold
    return outline
