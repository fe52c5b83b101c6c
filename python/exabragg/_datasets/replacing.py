"""What an output may replace: a file of its own kind, and none that belongs to a series.

Any other file is moved aside, so that a script which overwrites still runs and nothing is lost.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING

from exabragg._base.files import atomically, making_way
from exabragg._formats.hdf5 import open_hdf5
from exabragg._native._model import InputError

if TYPE_CHECKING:
    from PIL.Image import Image


class Kind(Enum):
    IMAGE = auto()
    MASTER = auto()
    TRUTH = auto()
    MANIFEST = auto()
    REPORT = auto()
    BENCHMARK = auto()
    PICTURE = auto()
    UNEDITED = auto()
    """A text for another program, such as XDS.INP, that is still as `stamped` left it."""
    EDITED = auto()


_END_BYTES = 1 << 14
NPY_HEADER_BYTES = 448
"""The format allows any padding but no comment, so this length is the mark of our own arrays."""
NPY_OPENING = b"\x93NUMPY\1\0" + (NPY_HEADER_BYTES - 10).to_bytes(2, "little")
_OPENINGS = {
    rb"###CBF.*# Exabragg_format_version ": Kind.IMAGE,
    rb"\{\nHEADER_BYTES=.*\nEXABRAGG_FORMAT_VERSION=": Kind.IMAGE,
    re.escape(NPY_OPENING): Kind.IMAGE,
    rb'\{"__id__": "ExperimentList", "exabragg_format_version"': Kind.TRUTH,
    rb"MTZ .*From exabragg, format version \d+ *MTZENDOFHEADERS": Kind.TRUTH,
    rb'\{\n "format_version": \d+,\n( "ending": [^\n]*\n)? "depends_on"': Kind.MANIFEST,
    rb'\{\n "format_version": \d+,\n "version": [^\n]*\n "backend"': Kind.REPORT,
    rb'\{\n  "format_version": \d+,\n  "version": [^\n]*\n  "backend".*"workloads"': Kind.BENCHMARK,
    rb"\x89PNG.*Software\0exabragg": Kind.PICTURE,
    rb"(.*\n)?[;!] From exabragg, format version": Kind.EDITED,
}
_STAMP = "Checksum of the lines above, by which exabragg knows an edited file:"
_SERIES_FILES = re.compile(
    r"manifest\.json|XDS\.INP|truth(_\d+)?\.(expt|mtz|geom|h5)"
    r"|frames_\d+-\d+\.h5|records_\d+-\d+\.bin|frame_\d+\.(cbf|img|smv)"
)


def stamped(text: str, comment: str) -> str:
    """`text`, with a last line that starts with the format's sign for a `comment`."""
    return f"{text}{comment} {_STAMP} {_checksum(text.encode())}\n"


def kind_of(path: Path) -> Kind | None:
    """Gives a file's kind, or None if exabragg did not write it or it cannot be read."""
    try:
        with path.open("rb") as file:
            ends = file.read(_END_BYTES)
            file.seek(max(len(ends), path.stat().st_size - _END_BYTES))
            ends += file.read()
        if ends.startswith(b"\x89HDF"):
            return _kind_of_hdf5(path)
        if stamp := re.search(rf"(?m)^. {_STAMP} (\w+)\n\Z".encode(), ends):
            unedited = _checksum(path.read_bytes()[: -len(stamp[0])]).encode() == stamp[1]
            return Kind.UNEDITED if unedited else Kind.EDITED
    except (OSError, InputError):
        return None
    return next((kind for start, kind in _OPENINGS.items() if re.match(start, ends, re.S)), None)


def foreign(paths: Iterable[Path], *kinds: Kind) -> list[Path]:
    """Lists the files that hold something, and are of none of `kinds`."""
    return [path for path in paths if _holds_something(path) and kind_of(path) not in kinds]


def refuse_if_of_series(option: str, path: Path, folder: Path | None = None) -> None:
    """Refuses a master, and any name that a series uses in its folder.

    Args:
        folder: That of a series which is about to start.
    """
    if kind_of(path) is Kind.MASTER:
        raise InputError(f"{option} {path}: this is the master of a series; give another name")
    refuse_if_within_series(option, path, folder)


def refuse_if_within_series(option: str, path: Path, folder: Path | None = None) -> None:
    if _SERIES_FILES.fullmatch(path.name) and (
        path.parent == folder or kind_of(path.with_name("manifest.json")) is Kind.MANIFEST
    ):
        raise InputError(
            f"{option} {path}: this name belongs to the series in {path.parent}; give another"
        )


@contextmanager
def replacing(path: Path, *kinds: Kind) -> Iterator[Path]:
    """Works like `atomically`, but moves aside an existing file that is of none of `kinds`."""
    with making_way(foreign([path], *kinds)), atomically(path) as staged:
        yield staged


def save_picture(picture: "Image", path: Path) -> None:
    from PIL.PngImagePlugin import PngInfo

    notes = PngInfo()
    notes.add_text("Software", "exabragg")
    with replacing(path, Kind.PICTURE) as staged:
        picture.save(staged, "PNG", pnginfo=notes)


def clear(paths: list[Path], *kinds: Kind) -> None:
    """Removes the files that are of these kinds, and moves the others aside."""
    with making_way(foreign(paths, *kinds), paths):
        pass


def _holds_something(path: Path) -> bool:
    try:
        return path.stat().st_size > 0
    except FileNotFoundError:
        return False


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _kind_of_hdf5(path: Path) -> Kind | None:
    with open_hdf5(path) as file:
        if "entry/exabragg" in file and (frames := file.get("entry/data/data")) is not None:
            return Kind.MASTER if frames.is_virtual else Kind.IMAGE
        is_truth = "entry/truth/shots" in file and "entry/data" not in file
        return Kind.TRUTH if is_truth else None
