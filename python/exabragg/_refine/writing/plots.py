"""The pictures of a refinement's report, as PNG."""

import io
from typing import TYPE_CHECKING

import numpy as np

from exabragg._base.values import Floats
from exabragg._fit.pictures import draw_pairs
from exabragg._refine.observations import observations_of
from exabragg._refine.stages.start import sample_of
from exabragg._refine.state import State
from exabragg._refine.writing.shots import Columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HISTOGRAMS = {
    "rmsd_px": "Centroid residual (pixels)",
    "scale_um3": "Scale (µm³)",
    "b_factor_A2": "B (Å²)",
    "domain_size_A": "Domain size (Å)",
    "mosaic_spread_deg": "Mosaic spread (°)",
    "a_A": "a (Å)",
    "c_A": "c (Å)",
    "distance_mm": "Distance (mm)",
}
_LOGARITHMIC = "scale_um3", "domain_size_A"
_MOST_POINTS, _MOST_IMAGES = 5000, 100
_SPOTS_OF_A_SHOT = 18


def _figure(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure

    return Figure((width, height), layout="constrained")


def _png(figure: "Figure") -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=100, metadata={"Software": None})
    return content.getvalue()


def histograms(shots: Columns) -> bytes:
    figure, converged = _figure(12, 5), shots["status"] == "converged"
    for axes, (name, label) in zip(figure.subplots(2, 4).flat, _HISTOGRAMS.items(), strict=True):
        values = shots[name][converged & np.isfinite(shots[name])]
        if name in _LOGARITHMIC:
            values, label = np.log10(values), f"log₁₀ {label}"
        axes.hist(values.round(6), bins=25)
        axes.set(xlabel=label, ylabel="Lattices")
        axes.ticklabel_format(useOffset=False)
        axes.locator_params(axis="x", nbins=4)
    return _png(figure)


def residuals_by_panel(state: State) -> Floats:
    """Each panel's number of spots, their mean residual along fast and slow, and its r.m.s."""
    count = len(state.setup.detector.panels)
    sums = np.zeros((4, count))
    for part in state.parts():
        kept = state.converged[part.owners] & np.isfinite(part.residuals_px[:, 0])
        panels, residuals = part.boxes["box"][kept, 0], part.residuals_px[kept]
        terms = None, *residuals.T, (residuals**2).sum(axis=1)
        sums += [np.bincount(panels, term, count) for term in terms]
    fast, slow, squares = sums[1:] / np.where(sums[0], sums[0], np.nan)
    return np.column_stack([sums[0], fast, slow, np.sqrt(squares)])


def residuals(state: State, table: Floats) -> bytes:
    """Draws the panels as they lie across the beam, and observed against modelled photons.

    `table` is that of `residuals_by_panel`.
    """
    from matplotlib.collections import PolyCollection

    figure, layout = _figure(12, 5.2), state.setup.detector._layout
    left, right = figure.subplots(1, 2)
    across = np.delete(np.arange(3), np.abs(state.setup.instrument.direction).argmax())
    corners = layout.grid_mm().reshape(-1, 4, 3)[:, (0, 1, 3, 2)][..., across]
    outlines = PolyCollection(list(corners), array=table[:, 3], edgecolor="grey", cmap="YlOrRd")
    outlines.set_clim(0, np.nan_to_num(table[:, 3]).max() * 1.5 + 1e-3)
    left.add_collection(outlines)
    seen = table[:, 0] > 0
    steps = layout.steps_mm / np.linalg.norm(layout.steps_mm, axis=-1, keepdims=True)
    arrows = np.einsum("pa,pax->px", table[:, 1:3], steps)[seen][:, across]
    left.quiver(*corners.mean(axis=1)[seen].T, *arrows.T, scale=8, width=0.004)
    left.set_title("Mean residuals: an arrow of one pixel is an eighth of the width", fontsize=10)
    left.autoscale()
    left.set(aspect="equal", xlabel="mm", ylabel="mm")
    figure.colorbar(outlines, ax=left, label="R.m.s. centroid residual (pixels)")

    part = state.part(sample_of(state.setup.file, _MOST_IMAGES))
    pairs = state.photons(part)
    pairs = pairs[:, state.converged[part.owners] & part.spots["used"] & (pairs > 1).all(axis=0)]
    right.plot(*pairs[:, :: pairs.shape[1] // _MOST_POINTS + 1], ".", markersize=3, alpha=0.5)
    ends = 1, 2 * pairs.max(initial=10)
    right.plot(ends, ends, "k", linewidth=0.7)
    right.set(xscale="log", yscale="log", xlabel="Modelled photons", ylabel="Observed photons")
    return _png(figure)


def spots(state: State, lattice: int) -> bytes:
    """Draws a lattice's brightest spots beside their models, each with its own factor."""
    file = state.setup.file
    image = file.lattices_of(file.lattices["image"][lattice])
    descent, lattices = state.descent([image])
    for _ in range(4):
        descent.batch.look(lattices, descent.values[lattices], descent.candidates)
    used = state.part([image]).spots["used"]
    boxes = np.flatnonzero(used & (descent.batch.owners == lattice - image.start))
    modelled = np.concatenate([descent.batch.modelled(box) for box in boxes.tolist()])
    (observation,) = observations_of(state, np.array([lattice]))
    content = io.BytesIO()
    picture = draw_pairs(state.setup.detector._layout, observation, modelled, _SPOTS_OF_A_SHOT)
    picture.save(content, "PNG")
    return content.getvalue()
