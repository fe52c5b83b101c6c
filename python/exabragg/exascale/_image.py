"""nanoBragg's `raw_pixels`, and the calls that wait to be added to them."""

from typing import Any

import numpy as np

from exabragg._base.values import Floats, numbers
from exabragg._native._model import InputError
from exabragg.exascale._accumulator import Accumulator
from exabragg.exascale._cctbx import as_numpy, doubles, flex, installed
from exabragg.exascale._composition import Part
from exabragg.exascale._placement import Placement


class Image(Part):
    _raw: Any = None
    """The array that the script may hold. Until there is one, calls can wait in `queue`."""

    def __init__(self, placement: Placement) -> None:
        self._panel = placement
        self.queue = Accumulator()
        self._queued_shape: tuple[int, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return self._panel.face.size[::-1]

    @property
    def raw_pixels(self) -> Any:
        """The image, as [slow, fast]. It may be changed in place, or replaced."""
        self.fit_to_panel()
        if self._raw is None:
            self._raw = doubles(self._take_queued())
        return self._raw

    @raw_pixels.setter
    def raw_pixels(self, value: Any) -> None:
        self.fit_to_panel()
        slow, fast = self.shape
        if installed("cctbx") and isinstance(value, flex().double):
            shape = value.focus()
        else:
            array = as_numpy(value)
            shape = array.shape
            if array.dtype != np.float64:
                array = numbers("raw_pixels", array, *shape).copy()
            value = doubles(array.reshape(slow, fast)) if array.size == slow * fast else array
        if shape not in ((slow, fast), (1, slow, fast), (slow * fast,)):
            raise InputError(f"raw_pixels has the shape {shape}: give {self.shape}")
        self._raw = value
        self.queue.scale(0)

    def fit_to_panel(self) -> None:
        """Starts a new image if the panel now has another size."""
        if self._queued_shape != self.shape:
            self._raw, self._queued_shape = None, self.shape
            self.queue.scale(0)

    def _take_queued(self) -> Floats:
        values = self.queue.first(self.shape[0] * self.shape[1]).reshape(self.shape)
        self.queue.scale(0)
        return values

    def values(self) -> Floats:
        return as_numpy(self.raw_pixels).reshape(self.shape)

    def overwrite(self, values: Floats) -> None:
        """Replaces the image in place, since a script may hold the array."""
        self.fit_to_panel()
        if self._raw is None:
            self.raw_pixels = values
        elif isinstance(self._raw, np.ndarray):
            self._raw[...] = values
        else:
            self._raw.fill(0)
            self._raw += doubles(values)

    def clear(self) -> None:
        self.queue.scale(0)
        if self._raw is not None:
            self.overwrite(np.zeros(self.shape))

    def update(self) -> None:
        """Renders the queue at once if the script may hold the array."""
        if self._raw is not None:
            self._raw += doubles(self._take_queued())
