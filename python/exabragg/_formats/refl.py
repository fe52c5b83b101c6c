"""DIALS reflection tables, in MessagePack, which is also written, and in HDF5."""

import copy
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from exabragg._base.values import Floats, Integers, PathLike, integer, read_only
from exabragg._formats.refl_hdf5 import Hdf5Columns
from exabragg._formats.tables import existing_file
from exabragg._native import _model
from exabragg._native._model import InputError

SIGNATURE = "dials::af::reflection_table"
_COLUMN_TYPES: dict[str, np.dtype[Any]] = {
    "bool": np.dtype("?"),
    "int": np.dtype("<i4"),
    "std::size_t": np.dtype("<u8"),
    "double": np.dtype("<f8"),
    "vec3<double>": np.dtype(("<f8", 3)),
    "int6": np.dtype(("<i4", 6)),
    "cctbx::miller::index<>": np.dtype(("<i4", 3)),
}
# These are bits of the column "flags".
_FOUND = 4 | 32 | 64  # Indexed, strong, or a reference for integration.
_PREDICTED = 1 | 256 | 512  # Predicted, or integrated by either method.
# After each of these marks, MessagePack gives the length of some binary data in so many bytes.
_BIN_WIDTHS = {b"\xc4": 1, b"\xc5": 2, b"\xc6": 4}
_SHOEBOX_HEAD = struct.Struct("<I6iB")
# The tag that ends a shoebox's head chooses among these. With 0 there are no arrays.
_MASK_TYPES = {1: "<i4", 2: "u1"}


class Shoebox(NamedTuple):
    """Read-only arrays [z, slow, fast], over the whole box, even where it overhangs its panel."""

    data: NDArray[np.float32]
    mask: NDArray[np.integer[Any]]
    """Bit 1 marks a valid pixel, bit 2 the background and bit 4 the foreground."""
    background: NDArray[np.float32]


def _damaged(source: str, part: str) -> InputError:
    return InputError(f"{source} is cut short or damaged in {part}: copy it again")


class Columns(Protocol):
    """Where a table's values come from."""

    names: set[str]
    rows: int
    identifiers: dict[int, str]

    def column(self, name: str, rows: range) -> NDArray[Any]: ...

    def shoeboxes(self) -> Iterator[list[NDArray[Any]]]: ...


class _PackedColumns:
    """Knows where each column lies in the file, and reads rows on request."""

    def __init__(self, source: str, file: Path) -> None:
        import msgpack

        self._source, self._file = source, file
        self._columns: dict[str, tuple[str, range]] = {}
        with file.open("rb") as content:
            if SIGNATURE.encode() not in content.read(64):
                raise InputError(
                    f"{source} is not a DIALS reflection table: give a .refl file; "
                    "decompress it, or save an old pickled one again with today's DIALS"
                )
            try:
                version, table = self._outline(content)
                self.identifiers: dict[int, str] = dict(table.get("identifiers", {}))
                self.rows = int(table["nrows"])
            except (ValueError, TypeError, LookupError, AttributeError, msgpack.UnpackException):
                raise _damaged(source, "its table") from None
        if version not in (1, 2):
            raise InputError(f"{source} has table version {version!r}: give version 1 or 2")
        self.names = set(self._columns)

    def _outline(self, content: BinaryIO) -> tuple[object, dict[str, Any]]:
        """Gives the version, and the table but for its "data", whose columns it locates."""
        import msgpack

        at, size = 0, self._file.stat().st_size

        def take(method: str = "unpack") -> Any:
            nonlocal at
            content.seek(at)
            unpacker = msgpack.Unpacker(
                content,
                read_size=min(size, 4096),
                max_buffer_size=min(size, 1 << 30),
                strict_map_key=False,
            )
            value = getattr(unpacker, method)()
            at += unpacker.tell()
            return value

        take("read_array_header"), take()
        version, table = take(), {}
        for _ in range(take("read_map_header")):
            if (key := take()) != "data":
                table[key] = take()
                continue
            for _ in range(take("read_map_header")):
                name, _, kind = take(), take("read_array_header"), take()
                take("read_array_header"), take()
                content.seek(at)
                if (width := _BIN_WIDTHS.get(content.read(1))) is None:
                    take("skip")  # A column of texts is a list, and is never asked for.
                    span = range(0)
                else:
                    span = range(
                        at + 1 + width, at + 1 + width + int.from_bytes(content.read(width))
                    )
                    at = span.stop
                self._columns[name] = str(kind), span
        if at != size:
            raise ValueError("the table does not end with the file")
        return version, table

    def column(self, name: str, rows: range) -> NDArray[Any]:
        kind, span = self._columns[name]
        if kind not in _COLUMN_TYPES or len(span) != self.rows * _COLUMN_TYPES[kind].itemsize:
            raise _damaged(self._source, f"column {name}")
        size = _COLUMN_TYPES[kind].itemsize
        return np.frombuffer(
            self._read(name, span[rows.start * size : rows.stop * size]), _COLUMN_TYPES[kind]
        )

    def shoeboxes(self) -> Iterator[list[NDArray[Any]]]:
        packed = self._read("shoebox", self._columns["shoebox"][1])
        at = 0
        for _ in range(self.rows):
            try:
                arrays, at = _shoebox_at(packed, at)
            except (struct.error, ValueError, KeyError, OverflowError):
                raise _damaged(self._source, "column shoebox") from None
            yield arrays

    def _read(self, name: str, span: range) -> bytes:
        _model.require_memory(self._source, 2 * len(span))
        with self._file.open("rb") as content:
            content.seek(span.start)
            if len(packed := content.read(len(span))) != len(span):
                raise _damaged(self._source, f"column {name}")
        return packed


class ReflectionTable:
    """A table whose columns are read on request.

    Attributes:
        source: The key and the file, as messages name them.
        identifiers: For each value of `ids`, its experiment's identifier, where the file has it.
    """

    def __init__(self, key: str, path: PathLike) -> None:
        file = existing_file(key, path)
        source = f"{key}: {path}"
        with file.open("rb") as content:
            kind = Hdf5Columns if content.read(4) == b"\x89HDF" else _PackedColumns
        self._take(source, kind(source, file))

    @classmethod
    def of(cls, source: str, columns: Columns) -> Self:
        table = cls.__new__(cls)
        table._take(source, columns)
        return table

    def _take(self, source: str, columns: Columns) -> None:
        self.source, self._columns, self._rows = source, columns, range(columns.rows)
        self.identifiers, self.names = columns.identifiers, columns.names

    def window(self, start: int, stop: int) -> Self:
        """The table of these rows. Only they are read, but for `shoeboxes`."""
        other = copy.copy(self)
        other._rows = self._rows[start:stop]
        return other

    def __len__(self) -> int:
        return len(self._rows)

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def column(self, name: str) -> NDArray[Any]:
        """A read-only column of numbers, under DIALS's name, such as "flags" or "xyzcal.px"."""
        self._require(name)
        values = self._columns.column(name, self._rows)
        for dtype in _COLUMN_TYPES.values():
            if values.shape == (len(self), *dtype.shape) and values.dtype.kind == dtype.base.kind:
                return read_only(values.astype(dtype.base, copy=False))
        raise _damaged(self.source, f"column {name}")

    @property
    def only_predicted(self) -> NDArray[np.bool_]:
        """Which rows DIALS predicted, but did not find as spots."""
        flags = self.column("flags") if "flags" in self else np.zeros(len(self), np.uint64)
        return np.asarray((flags & _PREDICTED != 0) & (flags & _FOUND == 0))

    @property
    def ids(self) -> Integers:
        """Each row's experiment, which is -1 if the row is not indexed."""
        return self.column("id").astype(np.int64)

    @property
    def miller_indices(self) -> Integers:
        return self.column("miller_index").astype(np.int64)

    @property
    def centroids_px(self) -> Floats:
        """The observed centroids as [fast, slow, z]. The centre of pixel i is at i + 0.5."""
        return self.column("xyzobs.px.value")

    @property
    def boxes(self) -> Integers:
        """Rows of [panel, fast begin, fast end, slow begin, slow end], not clipped."""
        bounds, panels = self.column("bbox"), self.column("panel")
        if bounds.shape[1:] != (6,) or panels.ndim != 1:
            raise _damaged(self.source, "column bbox or panel")
        return np.column_stack([panels.astype(np.int64), bounds[:, :4].astype(np.int64)])

    def rows_of(self, key: str, experiment: int) -> Integers:
        """The rows whose id is `experiment`."""
        ids = self.ids
        known = sorted({*np.unique(ids).tolist(), *self.identifiers})
        if integer(key, experiment) not in known:
            held = f"ids {known[0]} to {known[-1]}" if known else "no rows"
            raise InputError(f"{key} = {experiment}: {self.source} has {held}, and not that one")
        return np.flatnonzero(ids == experiment)

    def shoeboxes(self) -> Iterator[Shoebox | None]:
        """Gives each row's pixels, or None where DIALS did not keep them."""
        self._require("shoebox")
        for arrays in self._columns.shoeboxes():
            yield Shoebox(*arrays) if arrays else None

    def _require(self, name: str) -> None:
        if name not in self:
            raise InputError(
                f"{self.source} has no column {name}: give a table that has it, from DIALS's spot "
                "finding, indexing or integration"
            )


def kind_of(column: NDArray[Any]) -> str:
    """DIALS's name for the type of a column, which is one that `ReflectionTable.column` gives."""
    kinds = {dtype: kind for kind, dtype in _COLUMN_TYPES.items()}
    return kinds[np.dtype((column.dtype, column.shape[1:]))]


def table_content(columns: Mapping[str, NDArray[Any]], identifiers: Mapping[int, str]) -> bytes:
    """A file of equally long columns."""
    import msgpack

    data = {name: [kind_of(each), [len(each), each.tobytes()]] for name, each in columns.items()}
    table = {"identifiers": dict(identifiers), "nrows": len(columns["id"]), "data": data}
    return bytes(msgpack.packb([SIGNATURE, 1, table]))


def _shoebox_at(packed: bytes, at: int) -> tuple[list[NDArray[Any]], int]:
    """The arrays of the shoebox that begins at a byte, and where the next begins."""
    _, x0, x1, y0, y1, z0, z1, tag = _SHOEBOX_HEAD.unpack_from(packed, at)
    at += _SHOEBOX_HEAD.size
    if tag == 0:
        return [], at
    shape = (z1 - z0, y1 - y0, x1 - x0)
    if min(shape) < 0:
        raise ValueError("a box ends before it begins")
    arrays = []
    for kind in ("<f4", _MASK_TYPES[tag], "<f4"):
        array = np.frombuffer(packed, kind, shape[0] * shape[1] * shape[2], at)
        arrays.append(array.reshape(shape))
        at += array.nbytes
    return arrays, at
