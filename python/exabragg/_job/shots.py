"""The shots that a job describes. A shot depends only on the job and its number."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from exabragg._experiment.crystal import Crystal
from exabragg._experiment.detector import Detector
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._job.tables import Tables
from exabragg._native._model import InputError
from exabragg._simulation.series.plan import Plan
from exabragg._simulation.series.structures import Source
from exabragg._simulation.series.variation import Variation
from exabragg._simulation.shot import Shot


class Shots:
    """A job's shots. They are checked at once, but only `plan` calls the slow `amplitudes`.

    Attributes:
        count: The number of shots.
        template: What they vary. Its cell is a stand-in where the job has none of its own.
        is_series: Whether the job asks for a data set, even one of a single shot.
    """

    def __init__(
        self, tables: Tables, detector: Detector, amplitudes: Callable[[], StructureFactors | None]
    ) -> None:
        self._tables, self._amplitudes = tables, amplitudes
        self._further = (tables.shots and tables.shots.structures) or []
        self.template = _first_shot(tables, detector)
        if self._further and not self.template.lattices:
            raise InputError("shots.structures has no use without a crystal")
        self.is_series = tables.shots is not None
        structures = 1 + len(self._further)
        self.variation = Variation(
            self.template, detector, structures, self.is_series, **_keys(tables)
        )
        self.count = self.variation.count

    @cached_property
    def plan(self) -> Plan:
        template, first = self.template, self._amplitudes()
        if first is None:
            return Plan(template, self.variation, [])
        structures: list[Source] = [first, *(table.build for table in self._further)]
        has_cells = all(table.has_cell for table in self._tables.crystal or ())
        if not (has_cells or self.variation.changes_cell):
            template = replace(template, lattices=_lattices(self._tables, first.unit_cell))
        return Plan(template, self.variation, structures)

    def shot(self, number: int) -> Shot:
        """Shot `number`, counted from 0."""
        return self.plan.shot(number)

    def labels(self, shot: Shot) -> dict[str, Any]:
        """The parameters of one of these shots, as numbers and arrays of fixed shapes."""
        return self.plan.labels_of(shot)


def _keys(tables: Tables) -> dict[str, Any]:
    spectrum = tables.beam.spectrum
    if tables.shots is not None:
        return tables.shots.given(but=("structures",)) | {
            "spectrum": spectrum and spectrum.by_shot()
        }
    if spectrum is not None and len(spectrum.spectra) > 1:
        raise InputError(
            f"beam.spectrum.file: {spectrum.file} holds {len(spectrum.spectra)} spectra: "
            "give column, or add [shots] to take them in turn"
        )
    return {"count": 1}


_ANY_CELL = (50, 50, 50, 90, 90, 90)
"""Stands for the cell of the amplitudes, so that the rest is checked before they are made."""


def _lattices(tables: Tables, unit_cell: Sequence[float] | None) -> tuple[Crystal, ...]:
    diffuse = None if tables.diffuse is None else tables.diffuse.build()
    return tuple(
        table.build(diffuse, unit_cell=unit_cell, seed=position)
        for position, table in enumerate(tables.crystal or ())
    )


def _first_shot(tables: Tables, detector: Detector) -> Shot:
    beam = tables.beam.build()
    return Shot(
        beam=beam,
        lattices=_lattices(tables, _ANY_CELL),
        backgrounds=tuple(table.build(beam, detector) for table in tables.background or ()),
        scan=None if tables.scan is None else tables.scan.build(),
        beamstop=None if tables.beamstop is None else tables.beamstop.build(),
        noise=None if tables.noise is None else tables.noise.build(),
        **tables.sampling.given(),
    )
