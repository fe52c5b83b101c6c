"""How well the model fits the pixels of the boxes, in a sample of the images."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from exabragg._base.values import Floats, Integers
from exabragg._refine.solving.batch import Flags
from exabragg._refine.state import State

_IMAGES = 6
_EDGES = -np.inf, 30, 300, 3000, np.inf
_WITHIN = 3


@dataclass(frozen=True)
class PixelFit:
    """There is a value for each box that steered its lattice."""

    photons: Floats
    chi_squares: Floats
    """For one pixel, and so 1 for a model that is right to within the noise."""
    fits: Flags
    """Whether the χ² is within three of its deviations of that."""
    modelled: dict[int, Floats]
    """For each lattice that is shown, the fitted photons in the pixels of those boxes."""

    def by_photons(self) -> list[tuple[str, int, float, str]]:
        """For some ranges of photons and for all: the boxes, their median χ², and how many fit."""
        names = "Under 30", "30 to 300", "300 to 3,000", "Over 3,000", "All"
        ranges = [*pairwise(_EDGES), (-np.inf, np.inf)]
        chosen = ((low <= self.photons) & (self.photons < high) for low, high in ranges)
        return [
            (name, own.sum(), np.median(self.chi_squares[own]), f"{self.fits[own].mean():.0%}")
            for name, own in zip(names, chosen, strict=True)
            if own.any()
        ]


def pixel_fit(state: State, shown: Integers) -> PixelFit:
    """One batch models the images of the sample and those of the lattices that are `shown`."""
    file, sample = state.setup.file, np.flatnonzero(state.converged)
    sample = file.lattices["image"][sample[:: -(-len(sample) // _IMAGES)]]
    ranges = [file.lattices_of(n) for n in np.union1d(sample, file.lattices["image"][shown])]
    (descent, converged), part = state.descent(ranges), state.part(ranges)
    used, batch = part.spots["used"] & state.converged[part.owners], descent.batch
    overlapped = descent.candidates & batch.overlapped  # They come to know each other.
    for spots in (overlapped, overlapped, overlapped, overlapped | used):
        batch.look(converged, descent.values[converged], spots)
    modelled = {lattice: batch.modelled(used & (part.owners == lattice)) for lattice in shown}

    used &= np.isin(file.lattices["image"][part.owners], sample)
    measured, box = batch.measured[used], batch.boxes["box"][used]
    pixels, excess = (box[:, 2::2] - box[:, 1::2]).prod(axis=1), measured["excess"].astype(float)
    fits = excess < _WITHIN * measured["excess_deviation"]
    photons = np.nan_to_num(measured["photons"]).astype(float)
    return PixelFit(photons, 1 + excess / pixels, fits, modelled)
