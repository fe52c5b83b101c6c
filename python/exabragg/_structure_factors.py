"""Amplitudes by Miller index."""

import numpy as np
from numpy.typing import ArrayLike

from exabragg import _model
from exabragg._values import integers, numbers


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
        self._native = _model.StructureFactors.from_tables(self.indices, tables)
