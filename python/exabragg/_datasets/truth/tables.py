"""Shots and reflections as HDF5 columns, in the NXcollection /entry/truth."""

import io
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from exabragg._base.files import start_writeback
from exabragg._base.values import PathLike
from exabragg._datasets.saved import Reader
from exabragg._formats.hdf5 import open_hdf5, read_whole
from exabragg._native._model import InputError
from exabragg._simulation.reflections import ROW

if TYPE_CHECKING:
    import h5py

    from exabragg._datasets.truth.records import Block

FORMAT_VERSION = 1
_GROUP = "entry/truth"
_METADATA_BYTES = 48 << 10
_READERS = 4

_Columns: TypeAlias = dict[str, NDArray[Any]]


def write_tables(
    path: Path,
    blocks: Callable[[], Iterator["Block"]],
    provenance: Mapping[str, str],
    *,
    reflections: bool,
) -> None:
    """Adds the tables to an HDF5 file, or makes one."""
    import h5py

    if not path.exists():
        empty = io.BytesIO()
        h5py.File(empty, "w").close()
        path.write_bytes(empty.getvalue())
    shots = rows = 0
    size = _METADATA_BYTES + sum(len(text.encode()) for text in provenance.values())
    for block in blocks():
        shots += len(block.shots)
        rows += int(block.shots["reflections"].sum())
        size += block.shots.nbytes
    size += rows * ROW.itemsize
    # h5py does not survive a full disk, so the room is taken first. Closing returns what is left.
    with path.open("r+b") as raw:
        os.posix_fallocate(raw.fileno(), path.stat().st_size, size)
    with h5py.File(path, "r+", locking=False) as file:
        truth = file.create_group(_GROUP)
        truth.attrs["NX_class"] = "NXcollection"
        truth.update(provenance, format_version=FORMAT_VERSION)
        _write_table(truth, "shots", shots, (_columns_of(block.shots) for block in blocks()))
        if reflections:
            _write_table(truth, "reflections", rows, _reflection_columns(blocks(), path))
        else:
            del truth["shots/reflections"]


def _write_table(truth: "h5py.Group", name: str, length: int, parts: Iterable[_Columns]) -> None:
    """A column that has one value throughout takes no room, since that is its fill value."""
    table = truth.create_group(name)
    table.attrs["NX_class"] = "NXcollection"
    written: dict[str, h5py.Dataset] = {}
    firsts: _Columns = {}

    def create(key: str, values: NDArray[Any], fill: NDArray[Any] | None) -> "h5py.Dataset":
        return table.create_dataset(key, (length, *values.shape[1:]), values.dtype, fillvalue=fill)

    start = 0
    for columns in parts:
        for key, values in columns.items():
            if not values.size:
                continue
            if key not in written:
                first = firsts.setdefault(key, values.flat[:1])
                bits = f"u{values.itemsize}"
                if (values.view(bits) == first.view(bits)).all():
                    continue
                written[key] = create(key, values, first if start else None)
            written[key][start : start + len(values)] = values
        start += len(values)
    for key in sorted(columns.keys() - written.keys()):
        create(key, columns[key], firsts.get(key))


def _reflection_columns(blocks: Iterator["Block"], written: Path) -> Iterator[_Columns]:
    """Other threads read the next blocks, and the disk takes the last, while one is written."""

    def prepare(block: "Block") -> _Columns:
        start_writeback(written)
        return block.read_rows()

    with ThreadPoolExecutor(_READERS, "exabragg-records") as readers:
        started = (readers.submit(prepare, block) for block in blocks)
        pending = deque(islice(started, _READERS))
        while pending:
            pending.extend(islice(started, 1))
            yield pending.popleft().result()


def _columns_of(labels: NDArray[np.void]) -> _Columns:
    return {name: np.ascontiguousarray(labels[name]) for name in labels.dtype.names or ()}


class Truth(Reader):
    """The parameters of the shots in a file. `truth[n]` reads one shot's, as `Series.labels` has.

    Args:
        path: The HDF5 output, or the truth.h5 beside images of another format.

    Attributes:
        job: The job file's text.
        version: That of exabragg, when it wrote the file.
    """

    def __init__(self, path: PathLike) -> None:
        self._path = path
        self._file = open_hdf5(path)
        truth = self._file.get(_GROUP)
        if truth is None or truth["format_version"][()] > FORMAT_VERSION:
            self.close()
            raise InputError(
                f"{path} holds no truth: give the .h5 file that -o named, or a truth.h5"
                if truth is None
                else f"{path} has a newer format: upgrade exabragg"
            )
        self.job: str = truth["job"].asstr()[()]
        self.version: str = truth["version"].asstr()[()]
        self._labels = dict(truth["shots"])
        self._columns = dict(truth.get("reflections", {}))
        if self._columns:
            self._starts = np.cumulative_sum(
                read_whole(self._labels.pop("reflections")), include_initial=True
            )

    def __len__(self) -> int:
        return len(self._labels["number"])

    def __getitem__(self, shots: int | slice) -> dict[str, Any]:
        return {name: column[shots] for name, column in self._labels.items()}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (self[number] for number in range(len(self)))

    def reflections(self, shot: int | None = None) -> dict[str, NDArray[Any]]:
        """The columns of the reflection table, for one shot or for all."""
        if not self._columns:
            raise InputError(f"{self._path} has no reflections: simulate with --reflections")
        rows = slice(None)
        if shot is not None:
            number = range(len(self))[shot]
            rows = slice(*self._starts[number : number + 2])
        return {name: column[rows] for name, column in self._columns.items()}
