"""The content of an input file, which may be compressed with gzip, within the limits on size."""

import gzip
import io
import zlib
from pathlib import Path

from exabragg._native import _model
from exabragg._native._model import InputError

# The largest entries of the Protein Data Bank have some hundreds of MB.
_MOST_UNPACKED_BYTES = 10**9
# Parsed text takes up to this many times its size.
_MEMORY_PER_BYTE = 16
_CHUNK_BYTES = 1 << 22


def content_of(source: str, path: Path) -> bytes:
    """Refuses a file that is too large before it holds any of it. `source` names it in errors."""
    if path.suffix.lower() != ".gz":
        _model.require_memory(source, _MEMORY_PER_BYTE * path.stat().st_size)
        return path.read_bytes()
    try:
        with gzip.open(path) as file:
            # The size that gzip stores is only that of the last member, modulo 4 GB.
            while file.read(_CHUNK_BYTES):
                if file.tell() > _MOST_UNPACKED_BYTES:
                    raise InputError(
                        f"{source} expands to more than {_MOST_UNPACKED_BYTES / 1e9:g} GB, the "
                        "limit for a compressed file: if that is its true size, unpack it first"
                    )
                _model.require_memory(f"{source}, unpacked,", _MEMORY_PER_BYTE * file.tell())
            file.rewind()
            return file.read()
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{source} is cut short, damaged or not gzip ({error})") from None


def as_text(content: bytes) -> str:
    """Decodes the content, and turns any kind of line ending into a line feed."""
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig", errors="replace").read()
