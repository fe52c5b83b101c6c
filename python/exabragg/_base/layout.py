"""A detector's panels as arrays, and conversions between pixels, boxes and masks.

A box is a half-open row [panel, fast begin, fast end, slow begin, slow end].
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exabragg._base.values import Floats, Integers
from exabragg._native import _model
from exabragg._native._model import InputError


def unit(vectors: Floats) -> Floats:
    """Vectors along the last axis, scaled to length 1."""
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def ranges(begins: Integers, ends: Integers) -> tuple[Integers, Integers]:
    """Lists every integer of the half-open ranges, and gives first which range each is from."""
    counts = np.maximum(ends - begins, 0)
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + (begins + counts - np.cumsum(counts))[owners]


@dataclass(frozen=True)
class Layout:
    """The geometry of a detector, in arrays that have one row for each panel."""

    origins_mm: Floats
    steps_mm: Floats  # [panel, fast or slow, xyz]: from one pixel to the next.
    sizes: Integers  # [panel, fast or slow]

    @cached_property
    def first_pixels(self) -> Integers:
        """Each panel's first flat index, and then the number of pixels."""
        return np.concatenate([[0], np.cumsum(self.sizes.prod(axis=1))])

    @cached_property
    def normals(self) -> Floats:
        """Unit vectors that point away from the sample."""
        either = unit(np.cross(self.steps_mm[:, 0], self.steps_mm[:, 1]))
        return np.asarray(either * np.sign(np.vecdot(either, self.origins_mm))[:, None])

    @cached_property
    def distances_mm(self) -> Floats:
        """The distance from the sample to each panel's plane."""
        return np.asarray(np.vecdot(self.normals, self.origins_mm))

    @cached_property
    def duals(self) -> Floats:
        """These vectors take an offset in mm to one in pixels, as [panel, fast or slow, xyz]."""
        return np.asarray(np.linalg.pinv(self.steps_mm), dtype=np.float64).swapaxes(1, 2)

    def grid_mm(self, count: int = 2) -> Floats:
        """Gives `count` by `count` points over each panel, as [panel, slow, fast, xyz]."""
        edges = self.steps_mm * self.sizes[:, :, None]
        fast, slow = np.linspace(0, 1, count)[:, None] * edges.swapaxes(0, 1)[:, :, None]
        return np.asarray(self.origins_mm[:, None, None] + fast[:, None] + slow[:, :, None])

    def panels_of(self, pixels: Integers) -> Integers:
        """The panel of each flat index."""
        return np.searchsorted(self.first_pixels, pixels, side="right") - 1

    def address(self, pixels: Integers) -> tuple[Integers, Integers, Integers]:
        """The panel, slow and fast index of flat indices."""
        panel = self.panels_of(pixels)
        slow, fast = np.divmod(pixels - self.first_pixels[panel], self.sizes[panel, 0])
        return panel, slow, fast

    def split(self, key: str, image: NDArray[Any]) -> Iterator[NDArray[Any]]:
        """The panels of an image that is flat, [panel, slow, fast], or panels stacked by rows."""
        count = int(self.first_pixels[-1])
        fast, slow = self.sizes[0].tolist()
        shapes: list[tuple[int, ...]] = [(count,)]
        if (self.sizes == self.sizes[0]).all():
            shapes = [(len(self.sizes), slow, fast), (len(self.sizes) * slow, fast), *shapes]
        if image.shape not in shapes or image.dtype.kind not in "biuf":
            raise InputError(
                f"{key} holds {image.dtype} in the shape {image.shape}: "
                f"give numbers in the detector's shape, {shapes[0]}"
            )
        panels = np.split(image.reshape(-1), self.first_pixels[1:-1])
        return (each.reshape(size[::-1]) for each, size in zip(panels, self.sizes, strict=True))

    def clip(self, key: str, boxes: Integers, margin: int = 0) -> Integers:
        """The boxes widened by `margin`, then cut to their panels; some may become empty."""
        panel, begins, ends = boxes[:, 0], boxes[:, 1::2], boxes[:, 2::2]
        if (wrong := (panel < 0) | (panel >= len(self.sizes))).any():
            raise InputError(
                f"{key} names panel {panel[wrong][0]}, but the detector's panels are 0 to "
                f"{len(self.sizes) - 1}: give the detector that these boxes belong to"
            )
        if (backwards := (ends < begins).any(axis=1)).any():
            raise InputError(
                f"{key} holds {boxes[backwards][0].tolist()}: "
                "an end is too low; give [panel, fast begin, fast end, slow begin, slow end]"
            )
        clipped = boxes.copy()
        clipped[:, 1::2] = np.clip(begins - margin, 0, self.sizes[panel])
        clipped[:, 2::2] = np.clip(ends + margin, 0, self.sizes[panel])
        return clipped

    def _rows(self, boxes: Integers) -> tuple[Integers, Integers]:
        """The flat indices at which each row of each box begins and ends."""
        _model.require_memory("the whitelist's boxes", 64.0 * (boxes[:, 4] - boxes[:, 3]).sum())
        box, slow = ranges(boxes[:, 3], boxes[:, 4])
        panel = boxes[box, 0]
        starts = self.first_pixels[panel] + slow * self.sizes[panel, 0]
        return starts + boxes[box, 1], starts + boxes[box, 2]

    def pixels_by_box(self, boxes: Integers) -> Integers:
        """The flat indices of clipped boxes, one box after another."""
        return _pixels_of(*self._rows(boxes))

    def pixels_once(self, boxes: Integers) -> Integers:
        """The flat indices that lie in any of the clipped boxes, rising."""
        begins, ends = self._rows(boxes)
        order = np.argsort(begins)
        begins, ends = begins[order], ends[order]
        begins[1:] = np.maximum(begins[1:], np.maximum.accumulate(ends)[:-1])
        return _pixels_of(begins, ends)


def _pixels_of(begins: Integers, ends: Integers) -> Integers:
    count = np.maximum(ends - begins, 0).sum(dtype=np.float64)
    _model.require_memory(f"a whitelist of {count:.0f} pixels", 32 * count)
    return ranges(begins, ends)[1]


def has_pixels(boxes: Integers) -> NDArray[np.bool_]:
    return np.asarray((boxes[:, 1::2] < boxes[:, 2::2]).all(axis=1))


def boxes_of_mask(panel: int, mask: NDArray[Any]) -> Integers:
    """Boxes that cover exactly the non-zero pixels of one panel's [slow, fast] mask."""
    slow, edges = np.nonzero(np.diff(mask != 0, axis=1, prepend=False, append=False))
    runs = np.column_stack([edges[::2], edges[1::2], slow[::2]])
    runs = runs[np.lexsort(runs.T[::-1])]
    # A run that repeats the one in the row above extends its box.
    new = np.ones(len(runs), dtype=bool)
    new[1:] = (np.diff(runs, axis=0) != (0, 0, 1)).any(axis=1)
    first, last = runs[new], runs[np.roll(new, -1)]
    return np.column_stack([np.full(len(first), panel), first, last[:, 2] + 1])
