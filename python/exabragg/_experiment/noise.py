"""The detector's response: from photons to counts."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from exabragg._base.values import instance
from exabragg._experiment.described import Described
from exabragg._experiment.detector import Detector
from exabragg._native import _model


class Noise(Described):
    """Turns photons into int32 counts. `seed` alone gives plain Poisson counts.

    The errors from `errors` on act first, and then the other steps in the order of the arguments.
    A masked pixel is -1, and no other is negative.

    Args:
        seed: With the shot's number and the pixel, it decides every random number of an image.
        flicker: The relative r.m.s. error of each pixel's photons, before they are counted.
        calibration: The relative r.m.s. error of each pixel's gain.
        calibration_seed: It alone decides both calibrations and the hot pixels; 0 by default.
        point_spread: "gauss" or "fiber".
        point_spread_fwhm_px: Its full width at half maximum.
        point_spread_radius_px: How far it reaches; by default 2.3 widths, or 10 for "fiber".
        gain: Counts for a photon.
        offset: Counts added to every pixel; by default 7 times the read noise, rounded up.
        read_noise: Its r.m.s., in counts.
        saturation: The count of a pixel that reaches it or would pass it.
        errors: "beamline" gives a usual beamline's values to the following that are left out.
        exposure_s: The time of one frame.
        beam_flicker: The relative r.m.s. error of the whole beam's photons in one second.
        shutter_jitter_s: The r.m.s. error of each end of a frame.
        dead_time_s: How long after a photon a pixel misses others.
        paralysable: Whether a photon that is missed starts that time anew; True by default.
        rate_correction: Whether the detector corrects for a frame's mean rate; True by default.
        correlated_calibration: The relative r.m.s. of a smooth map of the detector's efficiency.
        correlated_calibration_px: The length over which that map changes; 10 by default.
        hot_pixel_fraction: The chance that a pixel is hot.
        hot_pixel_photons_per_s: What a hot pixel counts in the dark; 10,000 by default.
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
    errors: str | None
    exposure_s: float | None
    beam_flicker: float | None
    shutter_jitter_s: float | None
    dead_time_s: float | None
    paralysable: bool | None
    rate_correction: bool | None
    correlated_calibration: float | None
    correlated_calibration_px: float | None
    hot_pixel_fraction: float | None
    hot_pixel_photons_per_s: float | None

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
        errors: str | None = None,
        exposure_s: float | None = None,
        beam_flicker: float | None = None,
        shutter_jitter_s: float | None = None,
        dead_time_s: float | None = None,
        paralysable: bool | None = None,
        rate_correction: bool | None = None,
        correlated_calibration: float | None = None,
        correlated_calibration_px: float | None = None,
        hot_pixel_fraction: float | None = None,
        hot_pixel_photons_per_s: float | None = None,
    ) -> None:
        self._describe(locals())

    def in_full(self) -> Self:
        """The same noise, with a value for each argument that is in use, in place of `errors`."""
        return self._of(self._described.in_full())

    def efficiency(self, detector: Detector) -> NDArray[np.float32]:
        """The factor that `correlated_calibration` gives each pixel, as an image."""
        factors, _ = self._native.flaws_of(instance("detector", detector, Detector)._native)
        return factors.reshape(detector.shape)

    def hot_pixels(self, detector: Detector) -> NDArray[np.bool_]:
        """Whether each pixel is hot, as an image."""
        _, hot = self._native.flaws_of(instance("detector", detector, Detector)._native)
        return hot.reshape(detector.shape)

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
