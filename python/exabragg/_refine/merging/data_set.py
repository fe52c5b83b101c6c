"""The refinements that one merge is of, with their lattices numbered through all of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from exabragg._base.ranks import Ranks
from exabragg._base.values import Floats, Integers
from exabragg._refine.pixel_file import Records
from exabragg._refine.solving.batch import Flags
from exabragg._refine.state import State, lattices_in


@dataclass(frozen=True)
class Run:
    """One refinement, on the data set's axes and scale."""

    state: State
    merged: Flags
    """Which of its lattices take part."""
    log_scale: float = 0
    b_factor_A2: float = 0

    def factors(self, lengths: Floats) -> Floats:
        """What takes the F² that it was refined with, at these 1/d, to the data set's scale."""
        return np.exp(self.log_scale - self.b_factor_A2 / 2 * lengths**2)


@dataclass(frozen=True)
class Portion:
    """Lattices of one run that go on a device together."""

    run: Run
    ranges: list[range]
    lattices: Integers
    """Their numbers in the data set."""


@dataclass(frozen=True)
class DataSet:
    """The first run sets the axes, the symmetry and the scale."""

    runs: tuple[Run, ...]

    @property
    def first(self) -> State:
        return self.runs[0].state

    @cached_property
    def merged(self) -> Flags:
        return np.concatenate([run.merged for run in self.runs])

    @cached_property
    def outcomes(self) -> Records:
        return np.concatenate([run.state.outcomes for run in self.runs])

    @cached_property
    def cells_A(self) -> Floats:
        return np.concatenate([run.state.cells_A for run in self.runs])

    @cached_property
    def directions(self) -> Floats:
        return np.concatenate([run.state.lattices.directions for run in self.runs])

    @cached_property
    def lattices(self) -> Records:
        """The records of the files of pixels, with their images numbered through."""
        each = [run.state.setup.file.lattices for run in self.runs]
        lattices, images = np.concatenate(each), [0, *(own["image"][-1] + 1 for own in each[:-1])]
        lattices["image"] += np.repeat(np.cumsum(images), [*map(len, each)])
        return lattices

    def portions(self, ranks: Ranks) -> list[Portion]:
        """This rank's, in rising order."""
        parts = [(n, p) for n, run in enumerate(self.runs) for p in run.state.setup.file.parts]
        mine, first, portions = ranks.share_of(parts), 0, []
        for number, run in enumerate(self.runs):
            for ranges in run.state.setup.batches([part for n, part in mine if n == number]):
                portions.append(Portion(run, ranges, first + lattices_in(ranges)))
            first += len(run.merged)
        return portions
