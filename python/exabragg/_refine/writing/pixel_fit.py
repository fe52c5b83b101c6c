"""How well the model fits the pixels of the boxes, in a sample of the images."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from exabragg._base.values import Floats, Integers
from exabragg._refine.solving.batch import Batch, Flags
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


def modelled_images(state: State, lattices: Integers) -> tuple[Batch, Flags]:
    """Models the images of these lattices, and says which boxes steered one that converged."""
    file = state.setup.file
    ranges = [file.lattices_of(image) for image in np.unique(file.lattices["image"][lattices])]
    (descent, converged), part = state.descent(ranges), state.part(ranges)
    used, batch = part.spots["used"] & state.converged[part.owners], descent.batch
    overlapped = descent.candidates & batch.overlapped  # They come to know each other.
    for spots in (overlapped, overlapped, overlapped, overlapped | used):
        batch.look(converged, descent.values[converged], spots)
    return batch, used


def pixel_fit(state: State) -> PixelFit:
    converged = np.flatnonzero(state.converged)
    batch, used = modelled_images(state, converged[:: -(-len(converged) // _IMAGES)])
    measured, box = batch.measured[used], batch.boxes["box"][used]
    pixels, excess = (box[:, 2::2] - box[:, 1::2]).prod(axis=1), measured["excess"].astype(float)
    fits = excess < _WITHIN * measured["excess_deviation"]
    return PixelFit(np.nan_to_num(measured["photons"]).astype(float), 1 + excess / pixels, fits)
