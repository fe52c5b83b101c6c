"""The new orientation that a "random" crystal gets in each still of a series."""

from collections.abc import Sequence

from exabragg._base.rotations import random_rotation
from exabragg._base.unit_cell import orientation_of
from exabragg._base.values import Floats
from exabragg._experiment.crystal import Crystal
from exabragg._simulation.series.variation import Draws


class Renewals:
    """Lattices of one seed turn together, as twins must, unless they lie on top of each other."""

    def __init__(self, lattices: Sequence[Crystal]) -> None:
        self._bodies: dict[tuple[int, int], list[int]] = {}
        """The places of the lattices that turn together, by their seed and which copy they are."""
        seen: list[object] = []
        for place, crystal in enumerate(lattices):
            if crystal._is_random:
                pose = orientation_of(crystal._cell).round(6).tolist()
                self._bodies.setdefault((crystal.seed, seen.count(pose)), []).append(place)
                seen.append(pose)

    def turns(self, draws: Draws) -> dict[int, Floats]:
        """By the lattice's place. The first shot of seed 0 is the crystal as it was given."""
        turns: dict[int, Floats] = {}
        for (_, copy), places in self._bodies.items():
            if draws.number or draws.seed or copy:
                turns |= dict.fromkeys(places, random_rotation(draws.generator("orientation")))
        return turns
