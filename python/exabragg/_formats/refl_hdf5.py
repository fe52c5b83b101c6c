"""DIALS reflection tables in their HDF5 form, laid out as in dials/util/table_as_hdf5_file.py.

The last group of /dials has one or more tables, each a group with a dataset for every column.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from exabragg._base.values import Integers
from exabragg._formats.hdf5 import open_hdf5, read_whole
from exabragg._native import _model
from exabragg._native._model import InputError

if TYPE_CHECKING:
    import h5py

_SHOEBOX_ARRAYS = "shoebox_data", "shoebox_mask", "shoebox_background"


class Hdf5Columns:
    """The file's tables, joined as DIALS joins them. A column is read on request."""

    def __init__(self, source: str, path: Path) -> None:
        self._source, self._path = source, path
        self.identifiers: dict[int, str] = {}
        with self._tables() as tables:
            self.names = set.intersection(*map(set, tables))
            self._firsts = np.cumsum([0, *(len(table["id"]) for table in tables)])
            self.rows, first = int(self._firsts[-1]), 0
            self._ids: list[Integers] = []  # Where there are several tables, each one's own.
            for table in tables:
                pairs = zip(table.attrs["experiment_ids"], table.attrs["identifiers"], strict=True)
                named = {int(n): t.decode() if isinstance(t, bytes) else str(t) for n, t in pairs}
                if len(tables) > 1:  # Each table's experiments are numbered after the last one's.
                    old = np.unique(read_whole(table["id"]))
                    self._ids.append(old := old[old >= 0])
                    named = {i: named[n] for i, n in enumerate(old.tolist(), first) if n in named}
                    first += len(old)
                self.identifiers |= named

    def column(self, name: str, rows: range) -> NDArray[Any]:
        found = []
        with self._tables() as tables:
            for number, (table, first) in enumerate(zip(tables, self._firsts, strict=False)):
                column = table[name]
                if len(column) != self._firsts[number + 1] - first:
                    raise ValueError(f"column {name} has another length")
                _model.require_memory(
                    self._source, 4.0 * len(rows) * column.nbytes / max(len(column), 1)
                )
                values = column[max(rows.start - first, 0) : max(rows.stop - first, 0)]
                if name == "id" and self._ids:
                    before = sum(map(len, self._ids[:number]))
                    values = np.where(
                        values < 0, values, before + self._ids[number].searchsorted(values)
                    )
                found.append(values.astype(np.int32) if name == "id" else values)
            return np.concatenate(found)

    def shoeboxes(self) -> Iterator[list[NDArray[Any]]]:
        """Each row's data, mask and background."""
        with self._tables() as tables:
            for table in tables:
                arrays = [read_whole(table["shoebox"][name]) for name in _SHOEBOX_ARRAYS]
                bounds, at = read_whole(table["shoebox/bbox"]).astype(np.int64), 0
                for shape in (bounds[:, 1::2] - bounds[:, ::2])[:, ::-1].clip(0):
                    yield [array[at : at + shape.prod()].reshape(shape) for array in arrays]
                    at += shape.prod()

    @contextmanager
    def _tables(self) -> Iterator[list["h5py.Group"]]:
        with open_hdf5(self._path) as file:
            if "dials" not in file:
                raise InputError(
                    f"{self._source} is not a DIALS reflection table: give a .refl file"
                )
            try:
                *_, last = file["dials"].values()
                yield list(last.values())
            except InputError:
                raise
            except (LookupError, OSError, ValueError, TypeError, AttributeError) as error:
                raise InputError(
                    f"{self._source} is cut short or damaged ({error}): copy it again"
                ) from None
