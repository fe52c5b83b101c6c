"""nanoBragg's noise settings, which are applied as an exabragg Noise."""

import math
from typing import Any

import numpy as np

from exabragg._base.values import Floats
from exabragg._experiment.noise import Noise
from exabragg.exascale._composition import Part
from exabragg.exascale._image import Image
from exabragg.exascale._library import without_amplitudes
from exabragg.exascale._panels import Face, Sensor, detector_of
from exabragg.exascale._placement import Placement
from exabragg.exascale._settings import Setting, one_of, real, shapetype, signed, whole

_SPREADS = {shapetype.Unknown: None, shapetype.Gauss: "gauss", shapetype.Fiber: "fiber"}
_FINEST_COUNT = 2**-10
_NOISELESS_PHOTONS, _MOST_COUNTS = 2.0**49, 2.0**30


class Response(Part):
    seed = Setting(0, whole)
    flicker_noise_pct = Setting(0.0, real)
    detector_calibration_noise_pct = Setting(3.0, real)
    calib_seed = Setting(123456789, whole)
    detector_psf_type = Setting(shapetype.Fiber, one_of(*_SPREADS))
    detector_psf_fwhm_mm = Setting(0.08, real)
    detector_psf_kernel_radius_pixels = Setting(0, whole)
    adc_offset_adu = Setting(40.0, signed)
    readout_noise_adu = Setting(3.0, real)

    def __init__(self, placement: Placement, image: Image) -> None:
        self._panel, self._image = placement, image
        self.seed = int(np.random.default_rng().integers(1, 2**31 - 1))

    def add_noise(self) -> None:
        """Turns the photons of `raw_pixels` into detector counts, within the region of interest."""
        values = self._image.values().copy()
        (left, right), (top, bottom) = self._panel.region_of_interest
        region = np.s_[top : bottom + 1, left : right + 1]
        values[region] = self.counts(values[np.newaxis], (self._panel.face,))[0][region]
        self._image.overwrite(values)

    def apply_psf(
        self, psf_type: shapetype = shapetype.Fiber, fwhm_pixels: float = -1, psf_radius: int = -1
    ) -> None:
        """Blurs `raw_pixels` without noise. A width or radius above 0 becomes the setting."""
        kind = one_of(*_SPREADS)("psf_type", psf_type)
        if signed("fwhm_pixels", fwhm_pixels) > 0:
            self.detector_psf_fwhm_mm = fwhm_pixels * self._panel.pixel_size_mm
        if whole("psf_radius", psf_radius) > 0:
            self.detector_psf_kernel_radius_pixels = psf_radius
        if (spread := self._spread(kind)) and (values := self._image.values()).any():
            # Point spread is a step of counting. So many photons are counted that noise vanishes.
            brightest = np.abs(values).max()
            noise = Noise(seed=0, gain=_MOST_COUNTS / _NOISELESS_PHOTONS, **spread)
            photons = values[np.newaxis] / brightest * _NOISELESS_PHOTONS
            counts = _counted(photons, (self._panel.face,), noise)[0]
            self._image.overwrite(counts * (brightest / _MOST_COUNTS))

    def _spread(self, kind: shapetype) -> dict[str, Any]:
        """The arguments that give a `Noise` its point spread, if there is any."""
        if not (_SPREADS[kind] and self.detector_psf_fwhm_mm):
            return {}
        radius = self.detector_psf_kernel_radius_pixels
        return {
            "point_spread": _SPREADS[kind],
            "point_spread_fwhm_px": self.detector_psf_fwhm_mm / self._panel.pixel_size_mm,
            "point_spread_radius_px": radius if radius > 0 else None,
        }

    def counts(self, photons: Floats, faces: tuple[Face, ...]) -> Floats:
        """Counts photons of [panel, slow, fast]. As in simtbx, `seed` moves on with each call."""
        # simtbx's counts may be negative or fractional. Ours are whole and from 0 up, so they are
        # taken in a finer unit and above a pedestal.
        pedestal = 10 * self.readout_noise_adu
        errors = (1 + self.flicker_noise_pct / 10) * (1 + self.detector_calibration_noise_pct / 10)
        most = (float(photons.max()) + 100) * errors * self._panel.quantum_gain + 2 * pedestal
        unit = max(2.0 ** (math.frexp(most)[1] - 30), _FINEST_COUNT)
        pedestal = math.ceil(pedestal / unit) * unit
        noise = Noise(
            seed=abs(self.seed),
            flicker=self.flicker_noise_pct / 100,
            calibration=self.detector_calibration_noise_pct / 100,
            calibration_seed=abs(self.calib_seed) if self.detector_calibration_noise_pct else None,
            gain=self._panel.quantum_gain / unit,
            offset=pedestal / unit,
            read_noise=self.readout_noise_adu / unit,
            **self._spread(self.detector_psf_type),
        )
        counts = _counted(photons, faces, noise)
        self.seed = int(np.random.default_rng(abs(self.seed)).integers(1, 2**31 - 1))
        return counts * unit + (self.adc_offset_adu - pedestal)


def _counted(photons: Floats, faces: tuple[Face, ...], noise: Noise) -> Floats:
    simulator = without_amplitudes(detector_of(faces, Sensor()), None)
    return np.asarray(simulator._count(photons, noise), np.float64)
