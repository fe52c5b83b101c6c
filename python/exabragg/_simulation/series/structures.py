"""The amplitudes that a series' shots choose from, loaded on demand within a memory budget."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

from exabragg._base.values import instance
from exabragg._experiment.detector import Detector
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._simulation.sampling import Sampling

if TYPE_CHECKING:
    from exabragg._native._render import Amplitudes

Source: TypeAlias = StructureFactors | Callable[[], StructureFactors]


class Structure:
    """One set of amplitudes, or None, with the checks of the shots that use it."""

    def __init__(self, amplitudes: StructureFactors | None, detector: Detector) -> None:
        self.amplitudes = amplitudes
        self.native = None if amplitudes is None else amplitudes._native
        self.size_bytes = 0 if self.native is None else self.native.size_bytes()
        self.resolver = Sampling(detector, amplitudes).resolver

    @cached_property
    def uploaded(self) -> "Amplitudes":
        # A GPU build needs its driver to import this, so nothing imports it sooner.
        from exabragg._native import _render

        return _render.Amplitudes(self.native)


class Structures:
    """A sequence of amplitudes, or of one None. Any thread may use it.

    Those that were used least recently are dropped once the rest fill `budget_bytes`.
    """

    def __init__(self, sources: Sequence[Source], detector: Detector, budget_bytes: float) -> None:
        self._sources: Sequence[Source | None] = sources or [None]
        self._detector = detector
        self._budget_bytes = budget_bytes
        self._loaded: OrderedDict[int, Structure] = OrderedDict()
        self._held_bytes = 0
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._sources)

    def __getitem__(self, number: int) -> StructureFactors | None:
        return self.loaded(number).amplitudes

    def __iter__(self) -> Iterator[StructureFactors | None]:
        return map(self.__getitem__, range(len(self)))

    def is_at_hand(self, number: int) -> bool:
        return number in self._loaded or not callable(self._sources[number])

    def loaded(self, number: int) -> Structure:
        with self._lock:
            if number in self._loaded:
                self._loaded.move_to_end(number)
                return self._loaded[number]
            source = self._sources[number]
            if callable(source):
                source = instance(f"what amplitudes[{number}] returns", source(), StructureFactors)
            structure = self._loaded[number] = Structure(source, self._detector)
            self._held_bytes += structure.size_bytes
            while self._held_bytes > self._budget_bytes and len(self._loaded) > 1:
                self._held_bytes -= self._loaded.popitem(last=False)[1].size_bytes
            return structure
