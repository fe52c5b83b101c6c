"""The shots that a job describes. A shot depends only on the job and its number."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from exabragg._detector import Detector
from exabragg._job.tables import Tables
from exabragg._model import InputError
from exabragg._sampling import Sampling
from exabragg._shot import Shot
from exabragg._structure_factors import StructureFactors


class Shots:
    """Construction makes the cheap checks: `amplitudes` may be slow, so it is called last or never.

    Attributes:
        count: The number of shots.
        is_series: Whether the job asks for a data set, even one of a single shot.
    """

    def __init__(
        self, tables: Tables, detector: Detector, amplitudes: Callable[[], StructureFactors | None]
    ) -> None:
        self.count = 1
        self.is_series = False
        spectrum = tables.beam.spectrum
        if spectrum is not None and len(spectrum.spectra) > 1:
            raise InputError(
                f"beam.spectrum.file: {spectrum.file} holds {len(spectrum.spectra)} spectra: "
                "give column"
            )
        shot = _first_shot(tables, _ANY_CELL)
        found = amplitudes() if shot.lattices else None
        if found is not None and not all(table.has_cell for table in tables.crystal or ()):
            shot = _first_shot(tables, found.unit_cell)
        self._shot = replace(Sampling(detector, found).settle(shot), sampling_settled=True)

    def shot(self, number: int) -> Shot:
        """Shot `number`, counted from 0."""
        return self._shot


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
