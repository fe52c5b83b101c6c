"""Detectors as lists of flat panels."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from exabragg import _model
from exabragg._beam import Beam
from exabragg._layout import Layout, unit
from exabragg._model import InputError
from exabragg._values import Value, instance, integer, integers, number, numbers, optional_number


class Panel(Value):
    """One flat panel, in dxtbx's laboratory frame.

    Args:
        origin_mm: The outer corner of pixel (0, 0).
        fast_axis, slow_axis: Perpendicular directions.
        pixel_size_mm: One length, or [fast, slow].
        size: Pixels, as [fast, slow].
    """

    def __init__(
        self,
        *,
        origin_mm: ArrayLike,
        fast_axis: ArrayLike,
        slow_axis: ArrayLike,
        pixel_size_mm: ArrayLike,
        size: ArrayLike,
    ) -> None:
        self.origin_mm = numbers("detector.panels.origin_mm", origin_mm, 3)
        self.fast_axis = numbers("detector.panels.fast_axis", fast_axis, 3)
        self.slow_axis = numbers("detector.panels.slow_axis", slow_axis, 3)
        pixel_size = np.full(2, pixel_size_mm) if np.isscalar(pixel_size_mm) else pixel_size_mm
        self.pixel_size_mm = numbers("detector.panels.pixel_size_mm", pixel_size, 2)
        self.size = integers("detector.panels.size", size, 2)
        self._native = _model.Panel(
            self.origin_mm, self.fast_axis, self.slow_axis, self.pixel_size_mm, self.size
        )


class Detector(Value):
    """Panels and their sensor. Pixels are numbered panel by panel, then slow, then fast.

    Args:
        panels: They may differ in size and pixel size.
        thickness_mm: The sensor's; with 0, every photon is counted at the front face.
        attenuation_length_mm: Needed with a thickness.
        layers: The number of depths at which the sensor is sampled.
        masked: Gaps and bad pixels, as half-open boxes:
            rows of [panel, fast begin, fast end, slow begin, slow end].
    """

    def __init__(
        self,
        panels: Sequence[Panel],
        *,
        thickness_mm: float = 0,
        attenuation_length_mm: float | None = None,
        layers: int = 1,
        masked: ArrayLike = (),
    ) -> None:
        self.panels = tuple(instance("detector.panels", panel, Panel) for panel in panels)
        self.thickness_mm = number("detector.thickness_mm", thickness_mm)
        self.attenuation_length_mm = optional_number(
            "detector.attenuation_length_mm", attenuation_length_mm
        )
        self.layers = integer("detector.layers", layers)
        self.masked = integers("detector.masked", masked, -1, 5, bits=32)
        if self.thickness_mm > 0 and self.attenuation_length_mm is None:
            raise InputError(
                f"detector.thickness_mm = {thickness_mm}: give attenuation_length_mm as well"
            )
        self._native = _model.Detector(
            [panel._native for panel in self.panels],
            self.thickness_mm,
            self.attenuation_length_mm,
            self.layers,
            self.masked,
        )

    @property
    def pixel_count(self) -> int:
        """The number of pixels on all panels."""
        return sum(int(panel.size.prod()) for panel in self.panels)

    @property
    def shape(self) -> tuple[int, ...]:
        """An image's shape: (panel, slow, fast), or flat where the panels differ in size."""
        (size, *others) = {tuple(panel.size.tolist()) for panel in self.panels}
        return (self.pixel_count,) if others else (len(self.panels), size[1], size[0])

    @cached_property
    def _layout(self) -> Layout:
        axes = unit(np.array([(panel.fast_axis, panel.slow_axis) for panel in self.panels]))
        return Layout(
            np.array([panel.origin_mm for panel in self.panels]),
            axes * np.array([panel.pixel_size_mm for panel in self.panels])[:, :, None],
            np.array([panel.size for panel in self.panels]),
        )

    def _attenuation_length_for(self, beam: Beam) -> float | None:
        return self.attenuation_length_mm
