"""Writes one of DIALS's reflection tables from blocks of rows, with one block in memory."""

import shutil
import struct
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import msgpack

from exabragg._formats.refl import SIGNATURE, kind_of
from exabragg._native._model import InputError
from exabragg._refine.writing.shots import Columns

_MOST_BYTES = (1 << 32) - 1
"""MessagePack has no longer value, and each column is one."""


def write_table(path: Path, blocks: Iterable[Columns], identifiers: Mapping[int, str]) -> int:
    """All blocks have the same columns. Gives the number of rows."""
    columns: dict[str, tuple[str, IO[bytes]]] = {}
    rows, packer = 0, msgpack.Packer()
    with ExitStack() as stack:
        for block in blocks:
            rows += len(block["id"])
            for name, values in block.items():
                if name not in columns:
                    spool = stack.enter_context(TemporaryFile(dir=path.parent))
                    columns[name] = kind_of(values), spool
                if columns[name][1].tell() + values.nbytes > _MOST_BYTES:
                    raise InputError(
                        f"a table of DIALS's holds {_MOST_BYTES // values[0].nbytes:,} spots, and "
                        "these stills have more: merge them, or refine fewer at once"
                    )
                columns[name][1].write(values.tobytes())
        file = stack.enter_context(path.open("wb"))
        file.write(packer.pack_array_header(3) + packer.pack(SIGNATURE) + packer.pack(1))
        file.write(packer.pack_map_header(3))
        file.writelines(map(packer.pack, ("identifiers", dict(identifiers), "nrows", rows, "data")))
        file.write(packer.pack_map_header(len(columns)))
        for name, (kind, column) in columns.items():
            pair = packer.pack_array_header(2)
            file.writelines([packer.pack(name), pair, packer.pack(kind), pair, packer.pack(rows)])
            file.write(struct.pack(">BI", 0xC6, column.tell()))  # This heads a "bin 32".
            column.seek(0)
            shutil.copyfileobj(column, file)
    return rows
