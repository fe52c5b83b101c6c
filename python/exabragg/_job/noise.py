"""The [noise] table."""

from exabragg._experiment.noise import Noise
from exabragg._job.base import Table


class NoiseTable(Table):
    seed: int
    flicker: float | None = None
    calibration: float | None = None
    calibration_seed: int | None = None
    point_spread: str | None = None
    point_spread_fwhm_px: float | None = None
    point_spread_radius_px: int | None = None
    gain: float | None = None
    offset: float | None = None
    read_noise: float | None = None
    saturation: int | None = None

    def build(self) -> Noise:
        return Noise(**self.given())
