"""The chunks of CrystFEL's streams, as libcrystfel/src/stream.c writes them in formats 2.0 to 2.3.

Values keep CrystFEL's frame and units. The lists of integrated reflections are passed over.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from exabragg._base.values import Floats, warn
from exabragg._formats.compressed import blocks_of, opening_of
from exabragg._native._model import InputError

_HEAD = b"CrystFEL stream format"
_BEGIN, _END = b"----- Begin chunk -----", b"----- End chunk -----"
_GEOMETRY = b"----- Begin geometry file -----", b"----- End geometry file -----"
_PEAKS = b"Peaks from peak search", b"End of peak list"
_REFLECTIONS = b"Reflections measured after indexing", b"End of reflections"
_LARGEST_CHUNK = 1 << 27
_LINE = re.compile(r"^[ \t]*(Image filename|Event|\S+)(?::| +=) +(.*?)[ \t\r]*$", re.MULTILINE)
_SHIFT = re.compile(r"^predict_refine/det_shift x = (\S+) y = (\S+) mm", re.MULTILINE)
_RADIUS = re.compile(rb"--int-radius[= ]+(\d+\.?\d*)")


@dataclass(frozen=True, eq=False)
class Header:
    """What one run of indexamajig began with. Streams that were joined have several."""

    geometry: str | None
    radius_px: float
    """That within which its spots were integrated."""


@dataclass(frozen=True)
class Crystal:
    reciprocal_per_nm: Floats
    """Its rows are a*, b* and c*."""
    lattice_type: str
    centering: str
    unique_axis: str
    shift_mm: Floats
    """CrystFEL up to 0.10 moves the detector by this x and y for each crystal."""


@dataclass(frozen=True)
class Chunk:
    """One image that was indexed."""

    source: str
    header: Header
    values: dict[str, str]
    peaks_px: Floats
    """Each row has fs and ss in the image file's array. A pixel's centre is at 0.5."""
    panels: list[str] | None
    """Each peak's, since format 2.3."""
    crystals: list[Crystal]

    def text(self, key: str) -> str:
        if key not in self.values:
            raise InputError(f"{self.source} has no {key}: give the stream as CrystFEL wrote it")
        return self.values[key]

    def number(self, key: str) -> float:
        return float(_numbers(self.source, key, self.text(key).split()[:1], 1)[0])


def is_stream(path: Path) -> bool:
    return ".stream" in path.suffixes[-2:] or _HEAD in opening_of(path, 64)


def _numbers(source: str, what: str, words: list[str] | list[bytes], count: int) -> Floats:
    try:
        numbers = np.array([*map(float, words)])
    except ValueError:
        numbers = np.zeros(0)
    if len(numbers) != count or not (np.abs(numbers) < 1e12).all():
        raise InputError(f"{source} has no numbers in {what}: give the stream as CrystFEL wrote it")
    return numbers


def _between(text: bytes, marks: tuple[bytes, bytes]) -> bytes | None:
    inner, ended, _ = text.partition(marks[0])[2].partition(marks[1])
    return inner if ended else None


def _without(text: bytes, marks: tuple[bytes, bytes]) -> bytes:
    first, *others = text.split(marks[0])
    return b"".join([first, *(each.partition(marks[1])[2] for each in others)])


def _pieces(path: Path) -> Iterator[bytes]:
    """What comes before the first chunk, and then each chunk with all up to the next."""
    rest = b""
    for block in blocks_of(path):
        *pieces, rest = (rest + block).split(_BEGIN)
        yield from pieces
        if len(rest) > _LARGEST_CHUNK:
            raise InputError(f"{path} has over 128 MiB without a chunk: give CrystFEL's stream")
    yield rest


def _header(path: Path, text: bytes) -> Header:
    version = text.partition(b"\n")[0].strip().decode(errors="replace")
    if not re.fullmatch(r"2\.[0-3]", version):
        raise InputError(f"{path} has the format {version[:20]!r}: give one from 2.0 to 2.3")
    geometry, radius = _between(text, _GEOMETRY), _RADIUS.search(text)
    return Header(
        None if geometry is None else geometry.decode(errors="replace").replace("\r", ""),
        float(radius[1]) if radius else 4,
    )


def _crystal(source: str, text: str) -> Crystal:
    values, shift = dict(_LINE.findall(text)), _SHIFT.search(text)
    rows = [_numbers(source, f"{n}star", values.get(f"{n}star", "").split()[:3], 3) for n in "abc"]
    return Crystal(
        np.array(rows),
        values.get("lattice_type", "triclinic"),
        values.get("centering", "P"),
        values.get("unique_axis", "*"),
        _numbers(source, "det_shift", [*shift.groups()], 2) if shift else np.zeros(2),
    )


def _chunk(source: str, header: Header, body: bytes) -> Chunk:
    if (peaks := _between(body, _PEAKS)) is None:
        raise InputError(
            f"{source} has no list of peaks: index without --no-peaks-in-stream, since a "
            "refinement starts from them"
        )
    head, _, rows = peaks.strip().partition(b"\n")
    width, words = len(head.split()), rows.split()
    if width not in (4, 5) or len(words) % width:
        raise InputError(f"{source} has a damaged list of peaks: give the stream as it was written")
    count = len(words) // width
    peaks_px = [_numbers(source, "its peaks", words[axis::width], count) for axis in range(2)]
    panels = [name.decode(errors="replace") for name in words[4::5]] if width == 5 else None
    text = _without(_without(body, _REFLECTIONS), _PEAKS).decode(errors="replace")
    own, *crystals = re.split(r"(?m)^(?=astar +=)", text)
    listed = [_crystal(source, each) for each in crystals]
    return Chunk(source, header, dict(_LINE.findall(own)), np.transpose(peaks_px), panels, listed)


def indexed_chunks(path: Path) -> Iterator[Chunk]:
    """A chunk that breaks off, as when a job is killed, is left out with a warning."""
    if _HEAD not in opening_of(path, 64):
        raise InputError(f"{path} does not begin with {_HEAD.decode()!r}: give a whole stream")
    header, line, broken = None, 1, []
    for piece in _pieces(path):
        own, begins, following = piece.partition(_HEAD)
        body, ended, _ = own.partition(_END)
        if header is not None and not ended:
            broken.append(line)
        elif header is not None and b"\nastar " in body:
            yield _chunk(f"{path}: the chunk at line {line}", header, body)
        if begins:
            header = _header(path, following.rpartition(_HEAD)[2])
        line += piece.count(b"\n")
    if broken:
        warn(f"{path}: chunks that break off are left out: {len(broken)}, from line {broken[0]}")
