"""The content of an input file, which may be compressed, within the limits on size."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from exabragg._base.values import warn
from exabragg._native import _model
from exabragg._native._model import InputError

# The largest entries of the Protein Data Bank have some hundreds of MB.
_MOST_UNPACKED_BYTES = 10**9
# Parsed text takes up to this many times its size.
_MEMORY_PER_BYTE = 16
_CHUNK_BYTES = 1 << 22
_OPENERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZ": bz2.open,
    b"\xfd7": lzma.open,
}


def content_of(source: str, path: Path) -> bytes:
    """Refuses a file that is too large before it holds any of it. `source` names it in errors."""
    if path.suffix.lower() != ".gz":
        _model.require_memory(source, _MEMORY_PER_BYTE * path.stat().st_size)
        return path.read_bytes()
    try:
        with gzip.open(path) as file:
            # The size that gzip stores is only that of the last member, modulo 4 GB.
            while file.read(_CHUNK_BYTES):
                _require_within_limit(source, file.tell())
                _model.require_memory(f"{source}, unpacked,", _MEMORY_PER_BYTE * file.tell())
            file.rewind()
            return file.read()
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{source} is cut short, damaged or not gzip ({error})") from None


def _require_within_limit(source: str, size: int) -> None:
    if size > _MOST_UNPACKED_BYTES:
        raise InputError(
            f"{source} expands to more than {_MOST_UNPACKED_BYTES / 1e9:g} GB, the "
            "limit for a compressed file: if that is its true size, unpack it first"
        )


@contextmanager
def _unpacking(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as file:
            opener = _OPENERS.get(file.read(2), open)
        with opener(path, "rb") as file:
            yield file
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path} is cut short or damaged ({error}): copy it again") from None


def opening_of(path: Path, size: int) -> bytes:
    """The first bytes of what `unpacked` gives."""
    with _unpacking(path) as file:
        return bytes(file.read(size))


def blocks_of(path: Path) -> Iterator[bytes]:
    """A file of any size in pieces. A compressed one that breaks off gives what it has."""
    with _unpacking(path) as file:
        pieces: list[bytes] = []
        size = 0
        try:
            while piece := file.read1(_CHUNK_BYTES):
                pieces.append(piece)
                if (size := size + len(piece)) >= _CHUNK_BYTES:
                    yield b"".join(pieces)
                    pieces, size = [], 0
        except EOFError:
            warn(f"{path} is cut short, and is read as far as it goes")
        yield b"".join(pieces)


def unpacked(path: Path) -> bytes:
    """The content of a binary file, which may be compressed with gzip, bzip2 or xz."""
    with _unpacking(path) as file:
        if isinstance(file, io.BufferedReader):
            _model.require_memory(str(path), path.stat().st_size)
            return file.read()
        chunks = []
        while chunk := file.read(_CHUNK_BYTES):
            _require_within_limit(str(path), file.tell())
            _model.require_memory(f"{path}, unpacked,", 2 * file.tell())
            chunks.append(chunk)
        return b"".join(chunks)


def as_text(content: bytes) -> str:
    """Decodes the content, and turns any kind of line ending into a line feed."""
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig", errors="replace").read()
