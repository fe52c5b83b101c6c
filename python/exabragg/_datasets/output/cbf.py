"""One image as a miniCBF file: 32-bit counts, with byte-offset compression."""

import base64
import hashlib
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from exabragg._base.files import atomically
from exabragg._datasets.output.plain_header import FORMAT_VERSION, PlainHeader, whole_counts
from exabragg._experiment.beam import Beam
from exabragg._experiment.detector import Detector
from exabragg._experiment.scan import Scan

# Any two counts within ±this differ by what 32 bits hold, which is all that dxtbx reads.
MOST_COUNTS = 2**30 - 1
_MASKED = -1
_ENDING = b"\r\n--CIF-BINARY-FORMAT-SECTION----\r\n;\r\n\r\n"
_SENSOR_NAMES = {"Si": "Silicon"}


def cbf_header(detector: Detector, beam: Beam, scan: Scan | None) -> PlainHeader:
    """Makes the header, or refuses a geometry that miniCBF cannot state."""
    return PlainHeader.of("miniCBF", detector, beam, scan)


def write_cbf(
    path: Path,
    image: ArrayLike,
    detector: Detector,
    beam: Beam,
    scan: Scan | None = None,
    *,
    exposure_s: float = 1,
    saturation: int = MOST_COUNTS,
    flux_per_s: float | None = None,
) -> None:
    """Writes the file whole or not at all. Values are rounded, and masked pixels become -1.

    Readers correct for parallax only if the detector names its `material`.
    """
    header = cbf_header(detector, beam, scan)
    counts = whole_counts(image, detector, (-MOST_COUNTS, MOST_COUNTS), _MASKED, "<i4")
    packed = byte_offsets(counts.reshape(-1))
    digest = base64.b64encode(hashlib.md5(packed.data, usedforsecurity=False).digest()).decode()
    lines = [
        "###CBF: VERSION 1.5",
        "",
        "data_image",
        "",
        '_array_data.header_convention "GENERIC_MINI"',
        "_array_data.header_contents",
        ";",
        *(f"# {line}" for line in _contents(header, detector, exposure_s, saturation)),
        *([] if flux_per_s is None else [f"# Flux {flux_per_s:.12g}"]),
        ";",
        "",
        "_array_data.data",
        ";",
        "--CIF-BINARY-FORMAT-SECTION--",
        "Content-Type: application/octet-stream;",
        '     conversions="x-CBF_BYTE_OFFSET"',
        "Content-Transfer-Encoding: BINARY",
        f"X-Binary-Size: {packed.size}",
        "X-Binary-ID: 1",
        'X-Binary-Element-Type: "signed 32-bit integer"',
        "X-Binary-Element-Byte-Order: LITTLE_ENDIAN",
        f"Content-MD5: {digest}",
        f"X-Binary-Number-of-Elements: {counts.size}",
        f"X-Binary-Size-Fastest-Dimension: {counts.shape[1]}",
        f"X-Binary-Size-Second-Dimension: {counts.shape[0]}",
        "X-Binary-Size-Padding: 4095",
        "",
        "",
    ]
    with atomically(path) as staged, staged.open("wb") as file:
        file.write("\r\n".join(lines).encode() + b"\x0c\x1a\x04\xd5")
        file.write(packed.data)
        file.write(bytes(4095) + _ENDING)


def is_whole(path: Path) -> bool:
    """Whether a file from `write_cbf` still has its end."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - len(_ENDING), 0))
        return file.read() == _ENDING


def _contents(
    header: PlainHeader, detector: Detector, exposure_s: float, saturation: int
) -> list[str]:
    lines = [
        "Detector: simulated",
        f"Exabragg_format_version {FORMAT_VERSION}",
        "Pixel_size {:.12g} m x {:.12g} m".format(*(mm / 1000 for mm in header.pixel_size_mm)),
        f"Exposure_time {exposure_s:.12g} s",
        f"Exposure_period {exposure_s:.12g} s",
        f"Count_cutoff {min(saturation, MOST_COUNTS)} counts",
        f"Wavelength {header.wavelength_A:.12g} A",
        f"Detector_distance {header.distance_mm / 1000:.12g} m",
        "Beam_xy ({:.6f}, {:.6f}) pixels".format(*header.beam_centre_px),
        f"Start_angle {header.start_deg:.12g} deg.",
        f"Angle_increment {header.width_deg:.12g} deg.",
    ]
    if detector.material is not None and detector.thickness_mm > 0:
        name = _SENSOR_NAMES.get(detector.material, detector.material)
        lines.append(f"{name} sensor, thickness {detector.thickness_mm / 1000:.9f} m")
    return lines


def byte_offsets(counts: NDArray[np.int32]) -> NDArray[np.uint8]:
    """Codes each step between pixels as an int8, as 80 and an int16, or 80 00 80 and an int32."""
    steps = np.diff(counts, prepend=np.int32(0))
    wide = np.flatnonzero(np.abs(steps) > 0x7F)
    first_bytes = steps.astype(np.uint8)
    first_bytes[wide] = 0x80
    longest = np.abs(steps[wide]) > 0x7FFF
    rest = np.empty(len(wide), dtype=[("short", "<i2"), ("long", "<i4")])
    rest["short"], rest["long"] = np.where(longest, -0x8000, steps[wide]), steps[wide]
    lengths = np.where(longest, 6, 2)
    used = np.arange(6) < lengths[:, np.newaxis]
    return np.insert(
        first_bytes, np.repeat(wide + 1, lengths), rest.view(np.uint8).reshape(-1, 6)[used]
    )
