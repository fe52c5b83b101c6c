"""nanoBragg's noise settings, which are applied as an exabragg Noise."""

import math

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

    def counts(self, photons: Floats, faces: tuple[Face, ...]) -> Floats:
        """Counts photons of [panel, slow, fast]. As in simtbx, `seed` moves on with each call."""
        # simtbx's counts may be negative or fractional. Ours are whole and from 0 up, so they are
        # taken in a finer unit and above a pedestal.
        pedestal = 10 * self.readout_noise_adu
        errors = (1 + self.flicker_noise_pct / 10) * (1 + self.detector_calibration_noise_pct / 10)
        most = (float(photons.max()) + 100) * errors * self._panel.quantum_gain + 2 * pedestal
        unit = max(2.0 ** (math.frexp(most)[1] - 30), _FINEST_COUNT)
        pedestal = math.ceil(pedestal / unit) * unit
        spread = _SPREADS[self.detector_psf_type] if self.detector_psf_fwhm_mm else None
        radius = self.detector_psf_kernel_radius_pixels
        fwhm_px = self.detector_psf_fwhm_mm / self._panel.pixel_size_mm
        noise = Noise(
            seed=abs(self.seed),
            flicker=self.flicker_noise_pct / 100,
            calibration=self.detector_calibration_noise_pct / 100,
            calibration_seed=abs(self.calib_seed) if self.detector_calibration_noise_pct else None,
            point_spread=spread,
            point_spread_fwhm_px=fwhm_px if spread else None,
            point_spread_radius_px=radius if spread and radius > 0 else None,
            gain=self._panel.quantum_gain / unit,
            offset=pedestal / unit,
            read_noise=self.readout_noise_adu / unit,
        )
        counts = without_amplitudes(detector_of(faces, Sensor()), None)._count(photons, noise)
        self.seed = int(np.random.default_rng(abs(self.seed)).integers(1, 2**31 - 1))
        return np.asarray(counts, np.float64) * unit + (self.adc_offset_adu - pedestal)
