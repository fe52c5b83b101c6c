"""The detector's response: from photons to counts."""

import math
from typing import Any, ClassVar, Self

from exabragg._base.checks import checked_seed, choice, refuse_unused, the_one_given
from exabragg._base.values import Value, integer, number, optional_number, warn
from exabragg._native import _model


class Noise(Value):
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

    _FLAGS: ClassVar = {"_picked_offset": ("offset",)}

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
        self.seed = checked_seed("noise.seed", seed)
        self.flicker = number("noise.flicker", flicker)
        self.calibration = number("noise.calibration", calibration)
        if self.calibration == 0:
            refuse_unused("noise", "without calibration: add it", calibration_seed=calibration_seed)
        self.calibration_seed = (
            None
            if calibration_seed is None
            else checked_seed("noise.calibration_seed", calibration_seed)
        )
        self.point_spread = point_spread
        self.point_spread_fwhm_px = optional_number(
            "noise.point_spread_fwhm_px", point_spread_fwhm_px
        )
        self.point_spread_radius_px = (
            None
            if point_spread_radius_px is None
            else integer("noise.point_spread_radius_px", point_spread_radius_px)
        )
        self.gain = number("noise.gain", gain)
        self._picked_offset = offset is None
        self.read_noise = number("noise.read_noise", read_noise)
        self.saturation = integer("noise.saturation", saturation)
        native = _model.Noise(
            self.seed,
            self.flicker,
            self.calibration,
            self.calibration_seed or 0,
            self._native_point_spread(),
            self.gain,
            optional_number("noise.offset", offset),
            self.read_noise,
            self.saturation,
        )
        self.offset = native.pedestal()
        self._native = native
        if self.offset < 3 * self.read_noise:
            warn(
                f"noise.read_noise = {read_noise} takes dark pixels below 0, where they read 0: "
                f"to keep their mean, leave the offset out, or give {3 * self.read_noise:g} or more"
            )

    @property
    def _least_count(self) -> int:
        """No pixel that is not masked reads less."""
        return max(math.floor(self.offset - _model.NORMAL_REACH * self.read_noise), 0)

    def replace(self, **changes: Any) -> Self:
        """A copy with some arguments changed. An offset that was not given follows the rest."""
        return super().replace(**({"offset": None} if self._picked_offset else {}) | changes)

    def _native_point_spread(self) -> _model.PointSpread | None:
        width, radius = self.point_spread_fwhm_px, self.point_spread_radius_px
        if self.point_spread is None:
            refuse_unused(
                "noise",
                'without point_spread: add "gauss" or "fiber"',
                point_spread_fwhm_px=width,
                point_spread_radius_px=radius,
            )
            return None
        shape = choice("noise.point_spread", self.point_spread, _model.SpreadShape.__members__)
        the_one_given("noise", point_spread_fwhm_px=width)
        assert width is not None
        return _model.PointSpread(_model.SpreadShape[shape], width, radius)
