"""Amplitudes by Miller index."""

import os
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from exabragg import _model
from exabragg._model import InputError
from exabragg._tables import read_table
from exabragg._values import PathLike, integers, numbers


class StructureFactors:
    """Amplitudes in electrons. A reflection that is not listed has none.

    Args:
        indices: n x 3 Miller indices. No symmetry or Friedel mates are added.
        amplitudes: n values of |F|, or n x sources of them.
    """

    def __init__(self, indices: ArrayLike, amplitudes: ArrayLike) -> None:
        self.indices = integers("structure_factors.indices", indices, -1, 3, bits=32)
        shape = (len(self.indices), -1)[: max(np.ndim(amplitudes), 1)]
        values = numbers("structure_factors.amplitudes", amplitudes, *shape)
        tables = values if values.ndim == 2 else values[:, np.newaxis]
        self.unit_cell: tuple[float, ...] | None = None
        self.space_group: str | None = None
        self._native = _model.StructureFactors.from_tables(self.indices, tables)

    @classmethod
    def from_file(cls, path: PathLike | Sequence[PathLike]) -> Self:
        """Reads lines `h k l F` from one file, or from one for each source."""
        paths = [path] if isinstance(path, str | os.PathLike) else path
        if not paths:
            raise InputError("structure_factors.files is empty: give one, or one for each source")
        tables = [read_table("structure_factors.files", one, "h k l F").values for one in paths]
        listed = [cls(table[:, :3], table[:, 3]).indices for table in tables]
        indices, rows = np.unique(np.concatenate(listed), axis=0, return_inverse=True)
        amplitudes = np.zeros((len(indices), len(tables)))
        sources = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
        amplitudes[rows, sources] = np.concatenate(tables)[:, 3]
        return cls(indices, amplitudes)
