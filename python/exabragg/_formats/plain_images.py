"""miniCBF and SMV images: one array under a header of text.

Detectors write these headers in many ways, so only the lines that locate the pixels must be right,
as in dxtbx. CBF's binary sections are those of International Tables G, chapter 2.3.
"""

import base64
import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exabragg._formats.compressed import opening_of, unpacked
from exabragg._native import _model
from exabragg._native._model import InputError

_SECTION, _DATA = b"--CIF-BINARY-FORMAT-SECTION--", b"\x0c\x1a\x04\xd5"
_LONGEST_OFFSET = 15
_NUMBER = r"[^\d\n.+-]*([-+]?[\d.]+(?:[eE][-+]?\d+)?)"
_SMV_OPENING = re.compile(rb"\{\s*HEADER_BYTES\s*=\s*(\d{1,9})")


class OtherFormatError(InputError):
    """The file may be sound, but it is not in a form that is read without dxtbx."""


class HeaderGeometry(NamedTuple):
    """One panel square to the beam. Pairs are [fast, slow]."""

    pixel_size_mm: tuple[float, float]
    beam_centre_px: tuple[float, float]
    distance_mm: float
    wavelength_A: float


@dataclass(frozen=True)
class PlainImage:
    values: NDArray[Any]
    """These are [slow, fast]."""
    geometry: HeaderGeometry | None
    pedestal: int = 0
    """The header says that a dark pixel has so many counts."""


def read_plain(path: Path) -> PlainImage:
    """The file may be compressed with gzip or bzip2."""
    opening = opening_of(path, 64)
    if opening.startswith(b"###CBF"):
        return _cbf(path, unpacked(path))
    if found := _SMV_OPENING.match(opening):
        return _smv(path, unpacked(path), int(found[1]))
    raise OtherFormatError(f"{path} is not NXmx, miniCBF or SMV")


def _damaged(path: Path, fault: str) -> InputError:
    return InputError(f"{path} is cut short or damaged ({fault}): copy it again")


def _count(path: Path, fields: dict[str, str], key: str) -> int:
    if not re.fullmatch(r"\d{1,10}(\.0*)?", text := fields.get(key.lower(), "")):
        raise _damaged(path, f"its header has no number for {key}")
    return int(float(text))


def _fields(text: str, sign: str) -> dict[str, str]:
    pairs = (line.partition(sign) for line in re.split(r"[\r\n;]", text))
    return {key.strip().lower(): value.strip(' \t"') for key, found, value in pairs if found}


def _array(path: Path, data: memoryview, dtype: str, shape: tuple[int, int]) -> NDArray[Any]:
    if len(data) < np.dtype(dtype).itemsize * shape[0] * shape[1]:
        raise _damaged(path, "it has fewer pixels than its header says")
    return np.frombuffer(data, dtype, shape[0] * shape[1]).reshape(shape)


def _sections(path: Path, content: bytes) -> Iterator[tuple[str, memoryview]]:
    """Each binary section's header and data, which are held to their checksum."""
    end = 0
    while (start := content.find(_DATA, end)) >= 0:
        header = content[end:start].rpartition(_SECTION)[2].decode("latin-1")
        fields, start = _fields(header, ":"), start + len(_DATA)
        end = start + _count(path, fields, "X-Binary-Size")
        if end > len(content):
            raise _damaged(path, "it ends within its pixels")
        data = memoryview(content)[start:end]
        if stated := fields.get("content-md5"):
            digest = hashlib.md5(data, usedforsecurity=False)
            if stated not in (base64.b64encode(digest.digest()).decode(), digest.hexdigest()):
                raise _damaged(path, "its pixels fail its own MD5 checksum")
        yield header, data


def _cbf(path: Path, content: bytes) -> PlainImage:
    sections = list(_sections(path, content))
    if not sections and b"Content-Transfer-Encoding: BASE" not in content:
        raise _damaged(path, "it has no pixels")
    header, data = sections[0] if len(sections) == 1 else ("", memoryview(b""))
    fields = _fields(header, ":")
    conversion = _fields(header, "=").get("conversions", "x-CBF_NONE").upper()
    kind = re.match(r"(un)?signed (8|16|32)-bit int", fields.get("x-binary-element-type", ""))
    is_raw = conversion == "X-CBF_NONE" and kind is not None
    if (
        not (is_raw or conversion == "X-CBF_BYTE_OFFSET")
        or "x-binary-size-second-dimension" not in fields
        or fields.get("x-binary-size-third-dimension", "1") not in ("0", "1")
    ):
        raise OtherFormatError(f"{path} is a CBF file of several arrays, or of a rare encoding")
    slow, fast = (
        _count(path, fields, f"X-Binary-Size-{n}-Dimension") for n in ("Second", "Fastest")
    )
    if kind is not None and is_raw:
        order = ">" if "BIG" in fields.get("x-binary-element-byte-order", "").upper() else "<"
        # As in dxtbx, counts of 32 bits are signed, so that the marks of bad pixels are below 0.
        sign = "u" if kind[1] and kind[2] != "32" else "i"
        values = _array(path, data, f"{order}{sign}{int(kind[2]) // 8}", (slow, fast))
    else:
        values = _from_offsets(path, data, slow * fast).reshape(slow, fast)
    return PlainImage(values, _cbf_geometry(content[: content.find(_DATA)].decode("latin-1")))


def _from_offsets(path: Path, data: memoryview, count: int) -> NDArray[np.int32]:
    from fabio.compression import decByteOffset

    _model.require_memory(str(path), 6.0 * len(data))
    # The decoder takes an offset's bytes without looking for the end of the stream.
    values = decByteOffset(b"".join([data, bytes(_LONGEST_OFFSET)]), dtype="int32")
    if not 0 < count <= len(values) - _LONGEST_OFFSET or np.ptp(values[count - 1 :]):
        raise _damaged(path, "its pixels are not as many as its header says")
    return np.asarray(values[:count], np.int32)


def _cbf_geometry(header: str) -> HeaderGeometry | None:
    def stated(key: str, count: int = 1) -> list[float]:
        found = re.search(rf"#\s*{key}\b{_NUMBER * count}", header)
        return [*map(float, found.groups())] if found else []

    with suppress(ValueError):
        (across, down), (x, y) = stated("Pixel_size", 2), stated("Beam_xy", 2)
        (distance_m,), (wavelength_A,) = stated("Detector_distance"), stated("Wavelength")
        if not any(stated("Detector_2theta")):
            return _sound((1e3 * across, 1e3 * down), (x, y), 1e3 * distance_m, wavelength_A)
    return None


def _smv(path: Path, content: bytes, header_bytes: int) -> PlainImage:
    text = re.split(r"[\r\n]\}", content[:header_bytes].decode("latin-1"), maxsplit=1)[0]
    fields = _fields(text, "=")
    if fields.get("compression", "none").lower() != "none":
        raise OtherFormatError(f"{path} is an SMV file whose pixels are compressed")
    # dxtbx takes every other name of a type, such as "mad", or none, for 16 bits.
    name = fields.get("data_type", fields.get("type", "")).lower()
    kind = "i4" if "long" in name else "f4" if "float" in name else "u2"
    order = ">" if fields.get("byte_order") == "big_endian" else "<"
    shape = _count(path, fields, "SIZE2"), _count(path, fields, "SIZE1")
    values = _array(path, memoryview(content)[header_bytes:], order + kind, shape)
    # What is left over must not be the header's own end, as it is once an editor has added to it.
    before = content[header_bytes : len(content) - values.nbytes]
    if before and (before.isspace() or b"}" not in content[:header_bytes]):
        raise _damaged(path, f"its header is longer than its HEADER_BYTES, {header_bytes}")
    pedestal = re.fullmatch(r"(\d{1,5})(\.\d*)?", fields.get("image_pedestal", ""))
    return PlainImage(values, _smv_geometry(fields), int(pedestal[1]) if pedestal else 0)


def _smv_geometry(fields: dict[str, str]) -> HeaderGeometry | None:
    keys = "pixel_size", "beam_center_y", "beam_center_x", "distance", "wavelength"
    with suppress(KeyError, ValueError, ZeroDivisionError):
        pixel_mm, x_mm, y_mm, *others = (float(fields[key]) for key in keys)
        if not float(fields.get("twotheta", 0)):
            return _sound((pixel_mm, pixel_mm), (x_mm / pixel_mm, y_mm / pixel_mm), *others)
    return None


def _sound(
    pixel_mm: tuple[float, float], centre_px: tuple[float, float], *lengths: float
) -> HeaderGeometry | None:
    is_sound = all(1e-4 < each < 1e5 for each in (*pixel_mm, *lengths))
    is_sound &= all(abs(each) < 1e6 for each in centre_px)
    return HeaderGeometry(pixel_mm, centre_px, *lengths) if is_sound else None
