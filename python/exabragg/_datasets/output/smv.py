"""One image as an SMV file: 16-bit counts under an ADSC header."""

import gzip
import math
import re
from functools import partial
from pathlib import Path

from numpy.typing import ArrayLike

from exabragg._base.files import atomically
from exabragg._datasets.output.plain_header import FORMAT_VERSION, PlainHeader, whole_counts
from exabragg._experiment.beam import Beam
from exabragg._experiment.detector import Detector
from exabragg._experiment.scan import Scan
from exabragg._native._model import InputError

MOST_COUNTS = 65535
_MASKED = 0
_BLOCK_BYTES = 512
_MOST_EXTRA = 20_000


def smv_header(detector: Detector, beam: Beam, scan: Scan | None) -> PlainHeader:
    """Makes the header, or refuses a geometry that SMV cannot state."""
    header = PlainHeader.of("SMV", detector, beam, scan)
    if header.pixel_size_mm[0] != header.pixel_size_mm[1]:
        raise InputError("SMV holds only square pixels: write miniCBF or HDF5")
    return header


def write_smv(
    path: Path,
    image: ArrayLike,
    detector: Detector,
    beam: Beam,
    scan: Scan | None = None,
    *,
    exposure_s: float = 1,
    gain: float = 1,
    pedestal: float = 0,
    extra: str = "",
) -> None:
    """Writes the file whole or not at all. Values are rounded and held within 0 to 65535.

    Masked pixels become 0. Readers trust neither 0 nor 65535, so the image should have an offset:
    `pedestal` tells them of it, and `gain` of the counts for each photon. `extra` is further
    lines `KEY=value;` of the header. A name that ends in .gz gets gzip.
    """
    header = smv_header(detector, beam, scan)
    if len(extra) > _MOST_EXTRA or not re.fullmatch(r"(\w+=[^{}\n\f;=]*;\n?)*", extra):
        raise InputError(
            f"extra = {extra[:80]!r}: give lines KEY=value; of {_MOST_EXTRA} letters at most"
        )
    counts = whole_counts(image, detector, (0, MOST_COUNTS), _MASKED, "<u2")
    pixel_mm = header.pixel_size_mm[0]
    entries = {
        "PIXEL_SIZE": pixel_mm,
        "DISTANCE": header.distance_mm,
        "WAVELENGTH": header.wavelength_A,
        "BEAM_CENTER_X": header.beam_centre_px[1] * pixel_mm,
        "BEAM_CENTER_Y": header.beam_centre_px[0] * pixel_mm,
        "PHI": header.start_deg,
        "OSC_START": header.start_deg,
        "OSC_RANGE": header.width_deg,
        "TIME": exposure_s,
        "GAIN": gain,
        "IMAGE_PEDESTAL": pedestal,
    }
    text = "".join(f"{key}={value:.12g};\n" for key, value in entries.items())
    text = (
        "DIM=2;\nBYTE_ORDER=little_endian;\nTYPE=unsigned_short;\n"
        f"SIZE1={counts.shape[1]};\nSIZE2={counts.shape[0]};\n{text}"
        f"EXABRAGG_FORMAT_VERSION={FORMAT_VERSION};\n{extra}}}\f"
    )
    size = math.ceil((len(text.encode()) + len(_opening(0))) / _BLOCK_BYTES) * _BLOCK_BYTES
    opened = partial(gzip.open, compresslevel=1) if path.suffix == ".gz" else open
    with atomically(path) as staged, opened(staged, "wb") as file:
        file.write((_opening(size) + text).encode().ljust(size))
        file.write(counts.data)


def is_whole(path: Path) -> bool:
    """Whether a file from `write_smv` still has all the pixels that its header counts."""
    with path.open("rb") as file:
        header = file.read(_BLOCK_BYTES)
    sizes = re.search(rb"(?s)HEADER_BYTES= *(\d+);.*SIZE1=(\d+);\nSIZE2=(\d+);", header)
    return sizes is not None and path.stat().st_size == int(sizes[1]) + 2 * int(sizes[2]) * int(
        sizes[3]
    )


def _opening(header_bytes: int) -> str:
    return f"{{\nHEADER_BYTES={header_bytes:5};\n"
