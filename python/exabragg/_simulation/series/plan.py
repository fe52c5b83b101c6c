"""The shots of a series, with their amplitudes and labels. A shot depends only on its number."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from exabragg._base.values import note
from exabragg._native import _model
from exabragg._simulation.series.structures import Source, Structure, Structures
from exabragg._simulation.series.variation import Variation
from exabragg._simulation.shot import Shot

Columns: TypeAlias = dict[str, NDArray[Any]]
"""Each label has a row for each shot."""


class Drawn(NamedTuple):
    """A shot with its amplitudes, which stay loaded while this is held."""

    settled: _model.Settled
    structure: Structure

    @property
    def is_continuous(self) -> bool:
        return bool(self.settled.described.sampling.get("method") == "continuous")


class Plan:
    """A template shot, and how the shots of a series differ from it.

    Attributes:
        structures: The amplitudes that `Shot.structure` chooses from; [None] if there are none.
        count: The number of shots.
    """

    def __init__(self, template: Shot, variation: Variation, structures: Sequence[Source]) -> None:
        self.template, self.variation, self.detector = template, variation, variation.detector
        self._native = variation.native_for(template)
        self.structures = Structures(structures, self.detector, variation.structures_bytes)
        self.count = variation.count
        if len(structures) > 1:
            note("each structure that has a cell gives it to its shots")

    def shot(self, number: int) -> Shot:
        """Shot `number`, counted from 0."""
        return Shot.of(self.draw([number])[0].settled, self.detector)

    def draw(self, numbers: Sequence[int]) -> list[Drawn]:
        drawn, native, structures = [], self._native, self.structures
        only = structures.loaded(0) if len(structures) == 1 else None
        for number in numbers:
            if not 0 <= number < self.count:
                raise IndexError(f"there is no shot {number}: the series has 0 to {self.count - 1}")
            structure = only or structures.loaded(native.structure_of(number))
            drawn.append(Drawn(native.draw(number, structure.resolver), structure))
        return drawn

    def labels(self, drawn: Sequence[Drawn]) -> Columns:
        shots = [each.settled.described for each in drawn]
        return self._native.labels(shots, [each.structure.resolver for each in drawn])

    def labels_of(self, shot: Shot) -> dict[str, Any]:
        """Those of one of its shots, as numbers and new arrays."""
        resolver = self.structures.loaded(shot.structure).resolver
        return rows_of(self._native.labels([shot.described()], [resolver]))[0]

    def validate(self, *, load_all: bool = True) -> None:
        """Checks the first and the last shot, also if they are blank, with every structure.

        Without `load_all`, a structure that is yet to be loaded is left until a shot needs it.
        """
        shots = [self.shot(number) for number in {0, self.count - 1}]
        lit = [replace(shot, lattices=shot.lattices or self.template.lattices) for shot in shots]
        for number in range(len(self.structures)):
            if load_all or self.structures.is_at_hand(number):
                for shot in lit:
                    native = self.structures.loaded(number).native
                    shot.native(self.detector).validate(self.detector._native, native)


def rows_of(columns: Columns) -> list[dict[str, Any]]:
    lists = [each.tolist() if each.ndim == 1 else list(each) for each in columns.values()]
    return [dict(zip(columns, row, strict=False)) for row in zip(*lists, strict=False)]
