"""The table of a shot's reflections, as rows and as the columns of a label."""

from collections.abc import Sequence
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

ROW = np.dtype(
    [
        ("shot", "<i4"),
        ("lattice", "<i4"),
        ("miller_index", "<i4", 3),
        ("panel", "<i4"),
        ("box_px", "<i4", 4),
        ("centroid_px", "<f8", 2),
        ("photons", "<f8"),
        ("partiality", "<f8"),
        ("volume_factor", "<f8"),
        ("absorption_factor", "<f8"),
        ("damage_factor", "<f8"),
    ]
)
"""A row of the records, and a `ReflectionRow` of C++."""

Rows: TypeAlias = NDArray[np.void]


class Reflections(dict[str, NDArray[Any]]):
    """The columns of one shot's table or, with a first axis for the shots, of several."""

    @classmethod
    def of(cls, rows: Rows) -> Self:
        """The columns share the rows' memory."""
        return cls({name: rows[name] for name in ROW.names or ()})

    @classmethod
    def stacked(cls, tables: Sequence["Reflections"]) -> Self:
        """Pads the shorter tables with NaN, with -1 for what is counted from 0, and else with 0."""
        longest = max(len(table["photons"]) for table in tables)
        columns = cls()
        for name, first in tables[0].items():
            absent = np.nan if first.dtype.kind == "f" else -1 if first.ndim == 1 else 0
            columns[name] = np.full((len(tables), longest, *first.shape[1:]), absent, first.dtype)
            for padded, table in zip(columns[name], tables, strict=True):
                padded[: len(table[name])] = table[name]
        return columns
