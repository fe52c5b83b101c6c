"""An image that calls add to. They wait in a queue, and are rendered together when it is read."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exabragg._base.values import Floats, Integers
from exabragg._experiment.beam import Beam
from exabragg._experiment.detector import Detector
from exabragg._simulation.result import Result
from exabragg._simulation.shot import Shot
from exabragg.exascale._illumination import Source
from exabragg.exascale._library import AmplitudeLibrary, AmplitudeTable, without_amplitudes
from exabragg.exascale._panels import Pixels
from exabragg.exascale._scatterers import Amorphous, Lattice
from exabragg.exascale._settings import Vector

# Past these the queue is rendered, to bound its memory.
_MOST_GROUPS, _MOST_SOURCES, _MOST_REPLACED_TABLES = 64, 100_000, 128


class Conditions(NamedTuple):
    """What calls must share to become the sources of one shot."""

    scatterer: Lattice | Amorphous
    library: AmplitudeLibrary | None
    detector: Detector
    pixels: Pixels | None
    oversample: int
    kahn_factor: float
    electric: Vector


class _Group:
    """Queued calls that have the same conditions."""

    def __init__(self, conditions: Conditions) -> None:
        self.conditions = conditions
        self.shot_arguments = conditions.scatterer.shot_arguments()
        self.sources: list[Source] = []
        """The weights of these sources are fluences."""
        self.tables: list[AmplitudeTable] = []
        self.distinct_tables: set[AmplitudeTable] = set()
        self.scale = 1.0

    def render(self, scale: float = 1) -> Result:
        _, library, detector, pixels, oversample, kahn_factor, electric = self.conditions
        wavelengths, fluences, directions = zip(*self.sources, strict=True)
        shared = len(set(directions)) == 1
        beam = Beam(
            wavelengths_A=wavelengths,
            weights=fluences,
            fluence_per_m2=scale * sum(fluences),
            direction=directions[0],
            directions=None if shared else directions,
            kahn_factor=abs(kahn_factor),
            polarization_axis=electric if kahn_factor >= 0 else np.cross(directions[0], electric),
        )
        if library is None:
            simulator, columns = without_amplitudes(detector, pixels), list[int]()
        else:
            simulator, columns = library.simulator(detector, pixels, self.tables)
        return simulator._render(
            Shot(
                beam,
                oversample=oversample,
                tables=columns,
                sampling_settled=True,
                method="discrete",
                **self.shot_arguments,
            )
        )


@dataclass
class _Part:
    """The sum of what was rendered for some slots."""

    values: NDArray[Any]
    scale: float

    def scaled(self, places: Integers | slice = slice(None)) -> Floats:
        product: Floats = np.multiply(self.values[places], self.scale, dtype=np.float64)
        return product


class Accumulator:
    """A sum whose slots are the detector's pixels or, if `packed`, places in a call's pixel list.

    It holds values only for the slots that were rendered.
    """

    def __init__(self, *, packed: bool = False) -> None:
        self._packed = packed
        self._queue: dict[Conditions, _Group] = {}
        self._parts: dict[Pixels | int, _Part] = {}
        """The parts are keyed by their slots, which are a rising list or a count from the first."""

    def add(
        self,
        conditions: Conditions,
        fluence: float,
        sources: Iterable[Source],
        table: AmplitudeTable | None = None,
    ) -> None:
        group = self._queue.get(conditions)
        if group is None:
            group = self._queue[conditions] = _Group(conditions)
        for wavelength, weight, direction in sources:
            if (photons := fluence * weight / group.scale) > 0:
                group.sources.append((wavelength, photons, direction))
                if table is not None:
                    group.tables.append(table)
                    group.distinct_tables.add(table)
        current = len(conditions.library.tables) if conditions.library else 0
        if (
            len(self._queue) > _MOST_GROUPS
            or len(group.sources) > _MOST_SOURCES
            or len(group.distinct_tables) > current + _MOST_REPLACED_TABLES
        ):
            self._render()

    def scale(self, factor: float) -> None:
        if factor == 0:
            self._queue.clear()
            self._parts.clear()
        elif not 1e-20 < factor < 1e20 or any(
            not 1e-20 < group.scale < 1e20 for group in self._queue.values()
        ):
            self._render()  # Later calls are divided by a group's scale, and must stay positive.
        for group in self._queue.values():
            group.scale *= factor
        for part in self._parts.values():
            part.scale *= factor

    def on_device(self) -> Result | None:
        """The whole image, if it is one shot. The queue stays as it is."""
        groups = [group for group in self._queue.values() if group.sources]
        if self._parts or len(groups) != 1 or (groups[0].conditions.pixels and not self._packed):
            return None
        return groups[0].render(groups[0].scale)

    def first(self, count: int) -> Floats:
        """The values of slots 0 to `count` - 1, where no later one is in use."""
        self._render()
        parts = self._parts.copy()
        total = parts.pop(count).scaled() if count in parts else np.zeros(count)
        for slots, part in parts.items():
            total[slice(slots) if isinstance(slots, int) else slots.listed] += part.scaled()
        return total

    def at(self, selection: Integers) -> Floats:
        self._render()
        total = np.zeros(len(selection))
        for slots, part in self._parts.items():
            if isinstance(slots, int):
                places, found = selection, selection < slots
            else:
                places = np.searchsorted(slots.listed, selection).clip(max=len(slots.listed) - 1)
                found = slots.listed[places] == selection
            total[found] += part.scaled(places[found])
        return total

    def _render(self) -> None:
        # A group leaves the queue only once it is rendered, so that an error loses nothing.
        for conditions, group in list(self._queue.items()):
            pixels = conditions.pixels
            if group.sources and (pixels is None or len(pixels.listed)):
                values = np.asarray(group.render()).reshape(-1)
                slots = len(values) if pixels is None or self._packed else pixels
                # A list's values are copied, so that its simulator's memory is free again.
                new = _Part(values.copy() if pixels else values, group.scale)
                old = self._parts.get(slots)
                self._parts[slots] = _Part(old.scaled() + new.scaled(), 1) if old else new
            del self._queue[conditions]
