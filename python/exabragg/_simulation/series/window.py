"""Cropping and pooling a series' images."""

from functools import cached_property
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from exabragg._base.checks import choice, integer_within, refuse_unused
from exabragg._base.values import Floats, integers
from exabragg._experiment.detector import Detector
from exabragg._native._model import InputError
from exabragg._simulation.whitelist import Whitelist

if TYPE_CHECKING:
    from exabragg._native import _render

Pooling: TypeAlias = Literal["sum", "max"]


class Window:
    """The same box on every panel, in squares of `side` pixels. `Series` describes the arguments.

    Attributes:
        panel, begin, squares: A panel's size, the box's corner and its size in squares. Each is
            fast, then slow.
    """

    def __init__(
        self, detector: Detector, crop: ArrayLike | None, pool: int, pooling: Pooling | None
    ) -> None:
        self._detector = detector
        sizes = detector._layout.sizes
        if (sizes != sizes[0]).any():
            raise InputError("crop and pool need panels of one size: give such a detector")
        self.panel: list[int] = sizes[0].tolist()
        box = (0, self.panel[0], 0, self.panel[1]) if crop is None else crop
        begin, end = integers("crop", box, 4).reshape(2, 2).T
        if not np.all((begin >= 0) & (begin < end) & (end <= sizes[0])):
            raise InputError(
                f"crop = {np.asarray(box).tolist()}: give [fast begin, fast end, slow begin, slow "
                f"end] within a panel of {self.panel[0]} x {self.panel[1]} pixels"
            )
        self.side = integer_within("pool", pool, 1, int((end - begin).min()))
        squares, rest = np.divmod(end - begin, self.side)
        if rest.any():
            raise InputError(
                f"pool = {pool} does not divide {' x '.join(map(str, end - begin))} pixels: give "
                f"another, or crop = {np.column_stack([begin, end - rest]).ravel().tolist()}"
            )
        self.begin: list[int] = begin.tolist()
        self.squares: list[int] = squares.tolist()
        self.shape = (len(sizes), *self.squares[::-1])
        self.greatest = choice("pooling", pooling or "sum", ("sum", "max")) == "max"

    @classmethod
    def of(
        cls,
        detector: Detector,
        policy: Whitelist | None,
        crop: ArrayLike | None,
        pool: int,
        pooling: Pooling | None,
    ) -> "Window | None":
        """Gives None for whole images."""
        if integer_within("pool", pool, 1, 1_000_000) == 1:
            refuse_unused("Series", "without pool", pooling=pooling)
            if crop is None:
                return None
        if policy is not None:
            raise InputError("crop and pool need whole images: remove them, or the whitelist")
        return cls(detector, crop, pool, pooling)

    def place_of(self, pixels: Floats) -> Floats:
        """Takes places on a panel to places in the window."""
        return (pixels - self.begin) / self.side

    def boxes_of(self, boxes: NDArray[np.int32]) -> NDArray[np.int64]:
        """Takes boxes on a panel to the window's squares that they touch, which may be none."""
        places = (boxes - np.repeat(self.begin, 2) + [0, self.side - 1] * 2) // self.side
        return np.asarray(places.clip(0, np.repeat(self.squares, 2)))

    def native(self, *, greatest: bool = False) -> "_render.Pooling":
        """With `greatest`, a square takes the greatest of its pixels, whatever the pooling."""
        from exabragg._native import _render

        return _render.Pooling(
            self.panel, self.begin, self.squares, self.side, greatest or self.greatest
        )

    @cached_property
    def detector(self) -> Detector:
        """Has a pixel for each square."""
        layout = self._detector._layout
        origins = layout.origins_mm + np.array(self.begin) @ layout.steps_mm
        return Detector(
            [
                panel.replace(
                    origin_mm=origin,
                    pixel_size_mm=self.side * panel.pixel_size_mm,
                    size=self.squares,
                )
                for panel, origin in zip(self._detector.panels, origins, strict=True)
            ]
        )
