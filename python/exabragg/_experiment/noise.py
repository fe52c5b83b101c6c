"""The detector's response: from photons to counts."""

import math
from typing import Any, ClassVar, Self

from exabragg._experiment.described import Described
from exabragg._native import _model


class Noise(Described):
    """Turns photons into int32 counts. `seed` alone gives plain Poisson counts.

    The steps come in the order of the arguments. A masked pixel is -1, and no other is negative.

    Args:
        seed: With the shot's number and the pixel, it decides every random number of an image.
        flicker: The relative r.m.s. error of each pixel's photons, before they are counted.
        calibration: The relative r.m.s. error of each pixel's gain.
        calibration_seed: It alone decides those errors, so they stay in every image; 0 by default.
        point_spread: "gauss" or "fiber".
        point_spread_fwhm_px: Its full width at half maximum.
        point_spread_radius_px: How far it reaches; by default 2.3 widths, or 10 for "fiber".
        gain: Counts for a photon.
        offset: Counts added to every pixel; by default 7 times the read noise, rounded up.
        read_noise: Its r.m.s., in counts.
        saturation: The count of a pixel that reaches it or would pass it.
    """

    _KIND, _MAKE = "Noise", _model.DescribedNoise
    _FLAGS: ClassVar = {"_picked_offset": ("offset",)}
    _described: _model.DescribedNoise
    seed: int
    flicker: float
    calibration: float
    calibration_seed: int | None
    point_spread: str | None
    point_spread_fwhm_px: float | None
    point_spread_radius_px: int | None
    gain: float
    offset: float
    read_noise: float
    saturation: int

    def __init__(
        self,
        *,
        seed: int,
        flicker: float = 0,
        calibration: float = 0,
        calibration_seed: int | None = None,
        point_spread: str | None = None,
        point_spread_fwhm_px: float | None = None,
        point_spread_radius_px: int | None = None,
        gain: float = 1,
        offset: float | None = None,
        read_noise: float = 0,
        saturation: int = 2**31 - 1,
    ) -> None:
        self._describe(locals())

    @property
    def _native(self) -> _model.Noise:
        return self._described.resolved()

    @property
    def _least_count(self) -> int:
        """No pixel that is not masked reads less."""
        return max(math.floor(self.offset - _model.NORMAL_REACH * self.read_noise), 0)

    def replace(self, **changes: Any) -> Self:
        """A copy with some arguments changed. An offset that was not given follows the rest."""
        follows = {"offset": None} if self._described.picked_offset else {}
        return super().replace(**follows | changes)
