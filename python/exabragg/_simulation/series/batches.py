"""Renders several of a plan's shots at once, with the further images that go among their labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.checks import choice, number_within
from exabragg._native import _model
from exabragg._simulation.reflections import ROW, Reflections, Rows
from exabragg._simulation.result import Result, usual_watcher
from exabragg._simulation.series.plan import Columns, Drawn, Plan
from exabragg._simulation.series.simulator import PlanSimulator
from exabragg._simulation.series.window import Pooling, Window
from exabragg._simulation.view import first_view
from exabragg._simulation.whitelist import Whitelist

if TYPE_CHECKING:
    from exabragg._native._render import Values

_PARTS = ("bragg", "spot_mask", "background", "reflections", "spot_owner")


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
        self._threshold = number_within("spot_threshold", options.spot_threshold, 1e-30, 1e30)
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

    def render(self, drawn: Sequence[Drawn]) -> "Batch":
        """The images are queued last, so that a GPU renders them while the caller goes on."""
        watcher, detector = usual_watcher(), self.plan.detector._described
        native, window = self._simulator._native, self._window
        amplitudes = [each.structure.uploaded for each in drawn]
        shots = [each.settled.resolved for each in drawn]

        def part(*, background: bool = False, threshold: float | None = None) -> "Values":
            own = [
                _model.part_of(each.settled.described, detector, background, threshold)
                for each in drawn
            ]
            return native.queue(own, amplitudes, watcher)

        def result(values: "Values") -> Result:
            return Result(values, (len(drawn), *self._shape), self._drawing)

        def pooled(values: "Values", *, greatest: bool = False) -> Result:
            return result(
                native.pool(values, window.native(greatest=greatest)) if window else values
            )

        wanted, parts, reflections = self._parts, {}, None
        if wanted & {"spot_mask", "spot_owner"}:
            masks = part(threshold=self._threshold)
        if wanted & {"reflections", "spot_owner"}:
            tables = native.tables_of(shots, amplitudes, watcher)
            reflections = [self._columns(tables.rows(n).view(ROW)) for n in range(len(drawn))]
        if "spot_owner" in wanted:
            squares = None if window is None else window.native()
            parts["spot_owner"] = result(native.owners(tables, masks, squares, watcher))
        if "bragg" in wanted:
            parts["bragg"] = pooled(part())
        if "spot_mask" in wanted:
            parts["spot_mask"] = pooled(masks, greatest=True)
        if "background" in wanted:
            parts["background"] = pooled(part(background=True))
        return Batch(pooled(native.queue(shots, amplitudes, watcher)), parts, reflections)

    def _columns(self, rows: Rows) -> Reflections:
        columns = Reflections.of(rows.copy())
        if (window := self._window) is not None:
            columns["centroid_px"][:] = window.place_of(columns["centroid_px"])
            columns["box_px"][:] = window.boxes_of(columns["box_px"])
        return columns


class Batch(NamedTuple):
    """The images of some shots, their parts by name, and each shot's table if that is wanted."""

    images: Result
    parts: dict[str, Result]
    tables: list[Reflections] | None

    def labels(self) -> dict[str, Any]:
        """Each has a row for each shot."""
        labels: dict[str, Any] = dict(self.parts)
        if self.tables is not None:
            labels["reflections"] = Reflections.stacked(self.tables)
            labels["reflection_count"] = np.array([len(each["photons"]) for each in self.tables])
        return labels

    def labels_by_shot(self) -> list[dict[str, Any]]:
        labels: list[dict[str, Any]] = [{} for _ in range(self.images.shape[0])]
        for name, part in self.parts.items():
            for own, image in zip(labels, part._rows(), strict=True):
                own[name] = image
        for own, table in zip(labels, self.tables or (), strict=False):
            own.update(reflections=table, reflection_count=len(table["photons"]))
        return labels
