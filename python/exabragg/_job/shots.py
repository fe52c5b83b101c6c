"""The shots that a job describes. A shot depends only on the job and its number."""

from collections.abc import Callable, Sequence
from typing import Any

from exabragg._detector import Detector
from exabragg._job.tables import Tables
from exabragg._model import InputError
from exabragg._series.labels import labels_of
from exabragg._series.plan import Plan
from exabragg._series.variation import Variation
from exabragg._shot import Shot
from exabragg._structure_factors import StructureFactors


class Shots(Plan):
    """Construction makes the cheap checks: `amplitudes` may be slow, so it is called last.

    Attributes:
        is_series: Whether the job asks for a data set, even one of a single shot.
    """

    def __init__(
        self, tables: Tables, detector: Detector, amplitudes: Callable[[], StructureFactors | None]
    ) -> None:
        self.is_series = tables.shots is not None
        further = (tables.shots and tables.shots.structures) or []
        template = _first_shot(tables, _ANY_CELL)
        if further and not template.lattices:
            raise InputError("shots.structures has no use without a crystal")
        variation = Variation(template, 1 + len(further), **_keys(tables))
        first = amplitudes()
        structures = [] if first is None else [first, *(table.build() for table in further)]
        cell_given = variation.records or "unit_cell" in variation.variables
        if (
            first is not None
            and not cell_given
            and not all(each.has_cell for each in tables.crystal or ())
        ):
            template = _first_shot(tables, first.unit_cell)
        super().__init__(template, variation, detector, structures)

    def labels(self, shot: Shot) -> dict[str, Any]:
        """The parameters of one of these shots, as numbers and arrays of fixed shapes."""
        return labels_of(shot, self)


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


def _first_shot(tables: Tables, unit_cell: Sequence[float] | None) -> Shot:
    beam = tables.beam.build()
    diffuse = None if tables.diffuse is None else tables.diffuse.build()
    shot = Shot(
        beam=beam,
        lattices=tuple(
            table.build(diffuse, unit_cell=unit_cell, seed=position)
            for position, table in enumerate(tables.crystal or ())
        ),
        backgrounds=tuple(table.build(beam) for table in tables.background or ()),
        scan=None if tables.scan is None else tables.scan.build(),
        beamstop=None if tables.beamstop is None else tables.beamstop.build(),
    )
    return tables.sampling.apply(shot)
