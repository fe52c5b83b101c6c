"""The shots that a job describes. A shot depends only on the job and its number."""

from collections.abc import Callable

from exabragg._detector import Detector
from exabragg._job.tables import Tables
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
        diffuse = None if tables.diffuse is None else tables.diffuse.build()
        shot = Shot(
            beam=tables.beam.build(),
            lattices=() if tables.crystal is None else (tables.crystal.build(diffuse),),
            backgrounds=() if tables.background is None else (tables.background.build(),),
            scan=None if tables.scan is None else tables.scan.build(),
        )
        self._shot = tables.sampling.apply(shot)

    def shot(self, number: int) -> Shot:
        """Shot `number`, counted from 0."""
        return self._shot
