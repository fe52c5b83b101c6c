"""Renders several of a plan's shots at once, with the further images that go among their labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from exabragg._base.checks import choice, number_within
from exabragg._experiment.noise import Noise
from exabragg._native import _model
from exabragg._simulation.result import Result, usual_watcher
from exabragg._simulation.series.plan import Columns, Drawn, Plan
from exabragg._simulation.series.simulator import PlanSimulator
from exabragg._simulation.series.window import Pooling, Window
from exabragg._simulation.view import first_view
from exabragg._simulation.whitelist import Whitelist

if TYPE_CHECKING:
    from exabragg._native._render import Values

_PARTS = ("bragg", "spot_mask", "background")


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
        self._parts = sorted({choice("parts", part, _PARTS) for part in parts}, key=_PARTS.index)
        threshold = number_within("spot_threshold", options.spot_threshold, 1e-30, 1e30)
        self._outline = _outline(plan.template.noise, threshold)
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
        columns = self.plan.labels(drawn)
        if self._window is not None:
            columns["beam_centre_px"] = self._window.place_of(columns["beam_centre_px"])
        return columns

    def render(self, drawn: Sequence[Drawn]) -> tuple[Result, dict[str, Result]]:
        """Gives the images and their parts. The images are queued last."""
        watcher, detector = usual_watcher(), self.plan.detector._described
        amplitudes = [each.structure.uploaded for each in drawn]

        def rendered(shots: list[_model.Shot], *, greatest: bool = False) -> Result:
            values = self._simulator._native.queue(shots, amplitudes, watcher)
            return self._finished(values, len(drawn), greatest=greatest)

        parts = {}
        for name in self._parts:
            noise = self._outline if name == "spot_mask" else None
            shots = [
                _model.part_of(each.settled.described, detector, name == "background", noise)
                for each in drawn
            ]
            parts[name] = rendered(shots, greatest=noise is not None)
        return rendered([each.settled.resolved for each in drawn]), parts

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


def _outline(noise: Noise | None, threshold: float) -> _model.Noise:
    """A response that has only the point spread of `noise`, and gives a mask in place of counts."""
    names = ("point_spread", "point_spread_fwhm_px", "point_spread_radius_px")
    spread = {name: getattr(noise, name) for name in names if noise is not None}
    outline = Noise(seed=0, **spread)._native
    outline.threshold = threshold
    return outline
