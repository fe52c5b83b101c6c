"""The geometry that a miniCBF or SMV header can state, and the pixels that go with it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from exabragg._base.layout import unit
from exabragg._experiment.beam import Beam
from exabragg._experiment.detector import Detector
from exabragg._experiment.scan import Scan
from exabragg._native._model import InputError

FORMAT_VERSION = 1
_MOST_TILT = 1e-5  # This is in radians, and is 0.02 pixel at the edge of the largest panels.


@dataclass(frozen=True)
class PlainHeader:
    """One panel square to the beam, and a rotation about its fast axis.

    Readers place the beam along -z and the fast axis along +x. Any other setting of the same
    instrument is read back turned as a whole.
    """

    distance_mm: float
    beam_centre_px: tuple[float, float]  # [fast, slow], from the panel's origin.
    pixel_size_mm: tuple[float, float]
    wavelength_A: float
    start_deg: float
    width_deg: float

    @classmethod
    def of(cls, kind: str, detector: Detector, beam: Beam, scan: Scan | None) -> Self:
        """Describes a job's geometry, or refuses one that a file of this `kind` would misstate."""
        if len(detector.panels) != 1:
            raise InputError(f"{kind} holds one panel, not {len(detector.panels)}: write HDF5")
        layout = detector._layout
        fast, slow = unit(layout.steps_mm[0])
        forward = unit(beam.direction)
        if beam.directions is not None:
            forward = unit(np.average(unit(beam.directions), axis=0, weights=beam.weights))
        tilt = np.linalg.norm(np.cross(fast, slow) - forward) + abs(fast @ slow)
        if tilt > _MOST_TILT or forward @ layout.origins_mm[0] < 0:
            raise InputError(
                f"{kind} holds only a panel square to the beam and downstream, with "
                "fast_axis x slow_axis along the beam: write HDF5"
            )
        start_deg = width_deg = 0.0
        if scan is not None:
            sense = float(np.sign(scan.axis @ fast))
            # dxtbx's readers disagree on what a falling angle means.
            if (
                np.linalg.norm(sense * unit(scan.axis) - fast) > _MOST_TILT
                or sense * scan.width_deg < 0
            ):
                raise InputError(
                    f"scan.axis = {scan.axis.tolist()}: {kind} holds only a right-handed rotation "
                    "about the panel's fast axis; write HDF5"
                )
            start_deg, width_deg = sense * scan.start_deg + 0.0, sense * scan.width_deg + 0.0
        distance_mm = float(layout.distances_mm[0])
        x, y = layout.duals[0] @ (distance_mm * forward - layout.origins_mm[0])
        across, down = detector.panels[0].pixel_size_mm
        wavelength_A = beam._mean_wavelength_A
        return cls(distance_mm, (x, y), (across, down), wavelength_A, start_deg, width_deg)


def whole_counts(
    image: ArrayLike, detector: Detector, limits: tuple[int, int], masked: int, dtype: str
) -> NDArray[Any]:
    """The one panel as [slow, fast], rounded and held within `limits`, its mask set to `masked`."""
    (values,) = detector._layout.split("the image", np.asarray(image))
    if values.dtype.kind == "f":
        if np.isnan(values).any():
            raise InputError("the image holds NaN, which is not a count: replace it")
        values = np.rint(values, dtype=np.float64)
    counts: NDArray[Any] = np.clip(values, np.int64(limits[0]), np.int64(limits[1])).astype(dtype)
    for _, left, right, top, bottom in detector.masked:
        counts[top:bottom, left:right] = masked
    return counts
