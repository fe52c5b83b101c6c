"""Tables of amplitudes, and the simulators that hold them on the device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np

from exabragg._base.symmetry import Indices, Symmetry
from exabragg._base.values import Floats, numbers
from exabragg._experiment.detector import Detector
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._formats.reflection_lists import AmplitudeList, side_by_side
from exabragg._native._model import require_memory
from exabragg._simulation.simulator import Simulator
from exabragg._simulation.whitelist import Whitelist
from exabragg.exascale._cctbx import as_numpy
from exabragg.exascale._panels import Pixels

_KEPT_SIMULATORS = 4


@dataclass(frozen=True, eq=False)
class AmplitudeTable:
    """One channel's amplitudes. The origin is its last reflection."""

    indices: Indices
    amplitudes: Floats

    @classmethod
    def of(cls, indices: Any, amplitudes: Any, like: "AmplitudeTable | None" = None) -> Self:
        """Makes a table in which F(000) is 0, as in simtbx. It shares indices equal to `like`'s."""
        given = as_numpy(indices)
        values = numbers("amplitudes", as_numpy(amplitudes), len(given))
        listed = AmplitudeList.checked("Fhkl", given, values, Symmetry())
        kept = listed.indices.any(axis=1)
        ours = np.vstack([listed.indices[kept], np.zeros(3, np.int32)])
        shared = like.indices if like and np.array_equal(like.indices, ours) else ours
        return cls(shared, np.append(listed.amplitudes[kept], 0))

    def completed(self, F000: float, default_F: float, highest: Sequence[int]) -> "AmplitudeTable":
        """Adds `default_F` for every reflection up to the `highest` indices that is not listed."""
        indices, amplitudes = self.indices, np.append(self.amplitudes[:-1], F000)
        if default_F == 0:
            return AmplitudeTable(indices, amplitudes)
        shape = 2 * np.array(highest) + 1
        require_memory("default_F", 100 * shape.prod(dtype=float))
        missing = np.ones(shape, dtype=bool)
        missing[tuple((indices[(np.abs(indices) <= highest).all(axis=1)] + highest).T)] = False
        added = (np.argwhere(missing) - highest).astype(np.int32)
        return AmplitudeTable(
            np.vstack([added, indices]), np.append([default_F] * len(added), amplitudes)
        )


def _simulators(
    amplitudes: StructureFactors | None,
) -> Callable[[Detector, Pixels | None], Simulator]:
    @lru_cache(maxsize=_KEPT_SIMULATORS)
    def simulator(detector: Detector, pixels: Pixels | None) -> Simulator:
        policy = Whitelist(pixels.listed) if pixels else None
        return Simulator(detector, amplitudes, policy=policy)

    return simulator


without_amplitudes = _simulators(None)


class AmplitudeLibrary:
    """Keeps the current tables on the device together, from one image to the next."""

    def __init__(self) -> None:
        self.tables: list[AmplitudeTable] = []
        self._columns: dict[AmplitudeTable, int] = {}
        self._simulators = without_amplitudes

    def simulator(
        self, detector: Detector, pixels: Pixels | None, wanted: Sequence[AmplitudeTable]
    ) -> tuple[Simulator, list[int]]:
        """A simulator that has the `wanted` tables, and their numbers in it."""
        if not self._columns.keys() >= set(wanted):
            self._columns, self._simulators = {}, without_amplitudes
            # Queued calls may still want a table that has since been replaced.
            tables = list(dict.fromkeys([*self.tables, *wanted]))
            both = side_by_side(
                [
                    AmplitudeList("Fhkl", t.indices, t.amplitudes[:, None], Symmetry())
                    for t in tables
                ]
            )
            self._simulators = _simulators(StructureFactors._as_listed(both))
            self._columns = {table: column for column, table in enumerate(tables)}
        return self._simulators(detector, pixels), [self._columns[table] for table in wanted]
