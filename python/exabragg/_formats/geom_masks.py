"""The pixels that a CrystFEL geometry marks as bad, as half-open boxes on its panels."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from exabragg._base.layout import boxes_of_mask
from exabragg._base.values import Floats, Integers, warn
from exabragg._formats.geom_section import Section
from exabragg._native import _model
from exabragg._native._model import InputError

_LABORATORY_KEYS = ("min_x", "max_x", "min_y", "max_y")


def masked_boxes(
    panels: Mapping[str, Section], corners_px: Floats, bad_regions: Iterable[Section]
) -> list[list[int]]:
    """Lists the bad boxes. `corners_px` has each panel's x and y, with the detector's shift."""
    data = _DataArray(panels)
    laboratory = _Laboratory(panels.values(), corners_px, data.sizes)
    boxes = []
    for index, panel in enumerate(panels.values()):
        boxes += _own_boxes(index, panel, *data.sizes[index].tolist())
    for region in bad_regions:
        in_laboratory = any(key in region.values for key in _LABORATORY_KEYS)
        boxes += (laboratory if in_laboratory else data).boxes(region)
    for doubt in data.doubts.values():
        warn(doubt)
    return boxes


def _own_boxes(index: int, panel: Section, fast: int, slow: int) -> list[list[int]]:
    if panel.flag("no_index"):
        return [[index, 0, fast, 0, slow]]
    edge = panel.whole("mask_edge_pixels", 0)
    columns = [[index, begin, begin + edge, 0, slow] for begin in (0, fast - edge)]
    return columns + [[index, 0, fast, begin, begin + edge] for begin in (0, slow - edge)]


class _Rectangles:
    """Finds the rectangles that touch another one, without a look at each."""

    def __init__(self, lows: Floats, highs: Floats) -> None:
        self._lows, self._highs = lows, highs
        self._orders = np.argsort(lows.T)
        self._rising = np.ascontiguousarray(np.sort(lows.T))
        self._widest = (highs - lows).max(axis=0)

    def touching(self, low: Floats, high: Floats) -> list[int]:
        along_axes = (
            order[rising.searchsorted(first) : rising.searchsorted(last, "right")]
            for order, rising, first, last in zip(
                self._orders, self._rising, low - self._widest, high, strict=True
            )
        )
        near = min(along_axes, key=len)
        touch = ((self._lows[near] <= high) & (low <= self._highs[near])).all(axis=1)
        return sorted(near[touch].tolist())


class _DataArray:
    """Bad regions by fs and ss, which count pixels in the array of the image file."""

    def __init__(self, panels: Mapping[str, Section]) -> None:
        self._numbers = {name: number for number, name in enumerate(panels)}
        self._extents = np.array([panel.extents() for panel in panels.values()])
        begins, ends = self._extents.swapaxes(0, 1)
        self._panels = _Rectangles(begins + 0.0, ends - 1.0)
        self.sizes: Integers = ends - begins
        self.doubts: dict[str, str] = {}
        """One warning for each kind of region that CrystFEL would refuse."""

    def boxes(self, region: Section) -> Iterator[list[int]]:
        extents = region.extents(default_min=0)
        if "panel" in region.values:
            panels = [self._named_panel(region, extents)]
        else:
            panels = self._panels.touching(extents[0] + 0.0, extents[1] - 1.0)
            if len(self._numbers) > 1:
                self.doubts.setdefault(
                    "no panel",
                    f"{region.prefix}panel is missing, so these fs and ss are masked on every "
                    "panel that has them, and CrystFEL refuses the file: name the panel",
                )
        for panel in panels:
            yield [panel, *(extents - self._extents[panel, 0]).T.ravel().tolist()]

    def _named_panel(self, region: Section, extents: Integers) -> int:
        if (panel := self._numbers.get(region.text("panel"))) is None:
            raise region.refuse("panel", "there is no such panel; is the file cut short?")
        begins, ends = self._extents[panel]
        if (extents[0] < begins).any() or (extents[1] > ends).any():
            bounds = f"fs {begins[0]} to {ends[0] - 1} and ss {begins[1]} to {ends[1] - 1}"
            remedy = f"give a region within that panel, which has {bounds}"
            if (extents[1] <= begins).any() or (extents[0] >= ends).any():
                raise region.refuse("panel", remedy)
            self.doubts.setdefault(
                "overhang",
                f"{region.prefix}panel = {region.text('panel')}: the region is cut to the panel, "
                f"and CrystFEL refuses the file; {remedy}",
            )
        return panel


class _Laboratory:
    """Bad regions by x and y, which are in each panel's own pixel widths.

    As in CrystFEL's image.c, a pixel is bad if its first corner lies inside the region and not on
    its edge.
    """

    def __init__(self, panels: Iterable[Section], corners_px: Floats, sizes: Integers) -> None:
        self._corners, self._sizes = corners_px, sizes
        # [panel, fs or ss, x or y]
        self._steps = np.array([(each.vector("fs")[:2], each.vector("ss")[:2]) for each in panels])
        edges = self._steps * sizes[:, :, None]
        self._panels = _Rectangles(
            corners_px + edges.clip(max=0).sum(axis=1), corners_px + edges.clip(min=0).sum(axis=1)
        )

    def boxes(self, region: Section) -> Iterator[list[int]]:
        if others := sorted(region.values.keys() - {*_LABORATORY_KEYS, "panel"}):
            raise region.refuse(others[0], "give a bad region by x and y, or by fs and ss")
        low, high = np.reshape([region.number(key) for key in _LABORATORY_KEYS], (2, 2)).T
        for name, least, most in zip("xy", low, high, strict=True):
            if most < least:
                raise InputError(f"{region.prefix}max_{name} is below min_{name}: exchange them")
        if "panel" in region.values:
            warn(
                f"{region.prefix}panel is ignored, as in CrystFEL, since a region by x and y "
                "holds for every panel: give it by fs and ss, or remove that line"
            )
        for panel in self._panels.touching(low, high):
            begins, ends = self._window(panel, low, high)
            _model.require_memory(f"{region.prefix}min_x", 16 * (ends - begins).prod(dtype=float))
            fs, ss = np.arange(begins[0], ends[0]), np.arange(begins[1], ends[1])[:, None]
            inside = np.ones((len(ss), len(fs)), dtype=bool)
            for axis, (along_fs, along_ss) in enumerate(self._steps[panel].T):
                at = fs * along_fs + ss * along_ss + self._corners[panel, axis]
                inside &= (low[axis] < at) & (at < high[axis])
            yield from (boxes_of_mask(panel, inside) + np.r_[0, begins.repeat(2)]).tolist()

    def _window(self, panel: int, low: Floats, high: Floats) -> Integers:
        """Gives a box round the pixels that may be in the region, as [begin or end, fs or ss]."""
        steps, size = self._steps[panel], self._sizes[panel]
        if abs(np.linalg.det(steps)) < 1e-6:  # The panel lies along the beam.
            return np.array([(0, 0), size])
        corners = np.array([low, (low[0], high[1]), (high[0], low[1]), high]).clip(-1e100, 1e100)
        pixels = (corners - self._corners[panel]) @ np.linalg.inv(steps)
        window = np.clip([pixels.min(axis=0) - 1, pixels.max(axis=0) + 2], 0, size)
        return np.asarray(window, np.int64)
