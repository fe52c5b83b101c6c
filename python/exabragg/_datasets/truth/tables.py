"""Shots and reflections as HDF5 columns, in the NXcollection /entry/truth."""

import io
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from exabragg._base.values import PathLike
from exabragg._datasets.saved import Reader
from exabragg._formats.hdf5 import open_hdf5, read_whole
from exabragg._native._model import InputError

if TYPE_CHECKING:
    import h5py

    from exabragg._datasets.truth.records import Block

FORMAT_VERSION = 1
_GROUP = "entry/truth"
_METADATA_BYTES = 48 << 10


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
    lengths = np.zeros(2, np.int64)
    size = _METADATA_BYTES + sum(len(text.encode()) for text in provenance.values())
    for block in blocks():
        lengths += len(block.shots), len(block.reflections)
        size += block.shots.nbytes + block.reflections.nbytes
    # h5py does not survive a full disk, so the room is taken first. Closing returns what is left.
    with path.open("r+b") as raw:
        os.posix_fallocate(raw.fileno(), path.stat().st_size, size)
    with h5py.File(path, "r+", locking=False) as file:
        truth = file.create_group(_GROUP)
        truth.attrs["NX_class"] = "NXcollection"
        truth.update(provenance, format_version=FORMAT_VERSION)
        tables = [truth.create_group(name) for name in ("shots", "reflections")[: 1 + reflections]]
        written = [0, 0]
        for block in blocks():
            for which, table in enumerate(tables):
                _fill(table, block[which], written[which], lengths[which])
                written[which] += len(block[which])
        if not reflections:
            del truth["shots/reflections"]
        for table in tables:
            table.attrs["NX_class"] = "NXcollection"


def _fill(table: "h5py.Group", rows: NDArray[np.void], start: int, length: int) -> None:
    for name in rows.dtype.names or ():
        values = rows[name]
        column = table.require_dataset(name, (length, *values.shape[1:]), values.dtype)
        if values.size:
            column[start : start + len(rows)] = values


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
