"""XDS.INP for a sweep of miniCBF or SMV files."""

import numpy as np

from exabragg._base.layout import unit
from exabragg._datasets.output.description import polarization
from exabragg._datasets.output.plain_header import FORMAT_VERSION, PlainHeader
from exabragg._datasets.output.writer import ImageFiles
from exabragg._job.loader import Job


def xds_input(job: Job, header: PlainHeader, images: ImageFiles, detector_type: str) -> str:
    """Gives the text, with x and y along fast and slow. The images mark their masked pixels."""
    first, detector = job.shot(0), job.detector
    fast, slow = unit(detector._layout.steps_mm[0])
    axes = np.array([fast, slow, np.cross(fast, slow)])
    fraction, normal = polarization(first.beam, axes[2])
    length_mm = detector._attenuation_length_for(first.beam)
    keywords = {
        "JOB": "XYCORR INIT COLSPOT IDXREF DEFPIX INTEGRATE CORRECT",
        "NAME_TEMPLATE_OF_DATA_FRAMES": images.template.name.replace("#", "?"),
        "DATA_RANGE": (1, job.shots.count),
        "SPOT_RANGE": (1, job.shots.count),
        "FRIEDEL'S_LAW": "FALSE",
        "DETECTOR": detector_type,
        "MINIMUM_VALID_PIXEL_VALUE": images.trusted[0],
        "OVERLOAD": images.trusted[1],
        "SENSOR_THICKNESS": detector.thickness_mm,
        "SILICON": length_mm and 1 / length_mm,
        # Without this key, XDS corrects for air even where none was simulated.
        "AIR": detector._air_attenuation_for(first.beam),
        "NX": detector.panels[0].size[0],
        "NY": detector.panels[0].size[1],
        "QX": header.pixel_size_mm[0],
        "QY": header.pixel_size_mm[1],
        # The middle of XDS's first pixel is at 1.
        "ORGX": header.beam_centre_px[0] + 0.5,
        "ORGY": header.beam_centre_px[1] + 0.5,
        "DETECTOR_DISTANCE": header.distance_mm,
        "DIRECTION_OF_DETECTOR_X-AXIS": (1, 0, 0),
        "DIRECTION_OF_DETECTOR_Y-AXIS": (0, 1, 0),
        "TRUSTED_REGION": (0, 1.42),
        "ROTATION_AXIS": (1, 0, 0),
        "STARTING_ANGLE": header.start_deg,
        "OSCILLATION_RANGE": header.width_deg,
        "X-RAY_WAVELENGTH": header.wavelength_A,
        "INCIDENT_BEAM_DIRECTION": (0, 0, 1),
        "FRACTION_OF_POLARIZATION": fraction,
        "POLARIZATION_PLANE_NORMAL": (axes @ -normal).round(12),  # Either sign would do.
    }
    lines = [f"{key}= {_text(value)}" for key, value in keywords.items() if value is not None]
    return "\n".join([f"! From exabragg, format version {FORMAT_VERSION}", *lines, ""])


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    return " ".join(f"{each + 0:.12g}" for each in np.atleast_1d(np.asarray(value, float)))
