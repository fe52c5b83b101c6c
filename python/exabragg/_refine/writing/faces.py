"""The residuals of a refinement over the face of each panel, in cells of a few dozen spots."""

from dataclasses import dataclass

import numpy as np

from exabragg._base.layout import Layout
from exabragg._base.values import Floats, Integers
from exabragg._refine.state import State

_IN_A_CELL, _MOST_CELLS, _FEWEST = 25, 1600, 3
_SHELLS = 30


@dataclass(frozen=True)
class Faces:
    """There is a row for each cell. One that has too few spots has NaN."""

    corners_mm: Floats
    """They are [cell, corner, xyz]."""
    residuals_px: Floats
    """The mean of the observed centroids less the modelled ones, as a vector in the laboratory."""
    rms_px: Floats
    ratios: Floats
    """The observed photons over the modelled ones."""
    by_panel: Floats
    """Each panel's number of spots, their mean residual along fast and slow, and its r.m.s."""


def _cuts(layout: Layout, spots: int) -> Integers:
    """The number of cells along fast and slow of each panel."""
    side_px = np.sqrt(layout.first_pixels[-1] / np.clip(spots / _IN_A_CELL, 1, _MOST_CELLS))
    return np.asarray(np.rint(layout.sizes / side_px).clip(1), np.int64)


def faces_of(state: State, indexed_spots: int) -> Faces:
    """Without amplitudes, a spot is modelled with the mean intensity at its resolution."""
    layout, reciprocal = state.setup.detector._layout, np.linalg.inv(state.cells_A)
    cuts = _cuts(layout, indexed_spots)
    firsts = np.append(0, cuts.prod(axis=1).cumsum())
    count, shell_count = firsts[-1], 1 if state.has_amplitudes else _SHELLS
    centroids, photons = np.zeros((4, count)), np.zeros((3, count * shell_count))
    for part in state.parts():
        box, sound = part.boxes["box"], state.converged[part.owners]
        panels = box[:, 0]
        places = (box[:, 1::2] + box[:, 2::2]) * cuts[panels] // (2 * layout.sizes[panels])
        cells = firsts[panels] + places[:, 1] * cuts[panels, 0] + places[:, 0]
        kept = sound & np.isfinite(part.residuals_px[:, 0])
        residuals = part.residuals_px[kept]
        terms = None, *residuals.T, (residuals**2).sum(axis=1)
        centroids += [np.bincount(cells[kept], term, count) for term in terms]
        pairs = state.photons(part)
        kept = sound & part.spots["used"] & np.isfinite(pairs).all(axis=0)
        g = np.vecdot(reciprocal[part.owners[kept]], part.indices[kept, np.newaxis])
        shells = np.linalg.norm(g, axis=1) * state.setup.file.d_min_A * shell_count
        bins = cells[kept] * shell_count + shells.astype(np.int64).clip(max=shell_count - 1)
        photons += [np.bincount(bins, term, photons.shape[1]) for term in (None, *pairs[:, kept])]
    spots, modelled, observed = photons.reshape(3, count, shell_count)
    if not state.has_amplitudes:
        modelled = modelled * (observed.sum(axis=0) / (modelled.sum(axis=0) + 1e-300)).clip(0)
    is_known = (spots.sum(axis=1) >= _FEWEST) & (modelled.sum(axis=1) > 0)
    ratios = observed.sum(axis=1) / np.where(is_known, modelled.sum(axis=1), np.nan)
    means = (centroids[1:] / np.where(centroids[0] >= _FEWEST, centroids[0], np.nan)).T

    panels = np.repeat(np.arange(len(cuts)), np.diff(firsts))
    slow, fast = np.divmod(np.arange(count) - firsts[panels], cuts[panels, 0])
    corners = np.column_stack([fast, slow])[:, np.newaxis] + [(0, 0), (1, 0), (1, 1), (0, 1)]
    steps_mm = layout.steps_mm[panels]
    corners_px = corners * (layout.sizes / cuts)[panels, np.newaxis]
    axes = steps_mm / np.linalg.norm(steps_mm, axis=-1, keepdims=True)
    whole = np.add.reduceat(centroids, firsts[:-1], axis=1)
    along_fast, along_slow, squares = whole[1:] / np.where(whole[0], whole[0], np.nan)
    return Faces(
        layout.origins_mm[panels, np.newaxis] + corners_px @ steps_mm,
        np.einsum("ca,cax->cx", means[:, :2], axes),
        np.sqrt(means[:, 2]),
        ratios,
        np.column_stack([whole[0], along_fast, along_slow, np.sqrt(squares)]),
    )
