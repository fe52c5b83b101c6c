"""The pictures of a refinement's report, as PNG."""

import io
from typing import TYPE_CHECKING, Any

import numpy as np

from exabragg._base.values import Floats
from exabragg._fit.pictures import draw_pairs
from exabragg._refine.observations import observations_of
from exabragg._refine.stages.start import sample_of
from exabragg._refine.state import State
from exabragg._refine.writing.faces import Faces
from exabragg._refine.writing.pixel_fit import PixelFit
from exabragg._refine.writing.shots import Columns

if TYPE_CHECKING:
    from matplotlib.axes import Axes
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
    """Its margins are fixed, since a layout that matplotlib finds takes longer than the drawing."""
    from matplotlib.figure import Figure

    figure = Figure((width, height))
    figure.subplots_adjust(0.06, 0.11, 0.97, 0.94, wspace=0.28, hspace=0.35)
    return figure


def _logarithmic(axes: "Axes", x_label: str, y_label: str) -> None:
    """Plain numbers at the decades are far quicker to draw than matplotlib's own ticks."""
    axes.set(xscale="log", yscale="log", xlabel=x_label, ylabel=y_label)
    axes.minorticks_off()
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")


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
        axes.hist(values.round(6), bins=25, histtype="stepfilled")
        axes.set(xlabel=label, ylabel="Lattices")
        axes.ticklabel_format(useOffset=False)
        axes.locator_params(nbins=4)
    return _png(figure)


def _face(axes: "Axes", corners: Floats, values: Floats, label: str, **colours: Any) -> None:
    from matplotlib.collections import PolyCollection

    axes.add_collection(PolyCollection(list(corners), facecolor="0.85", linewidth=0))
    cells = PolyCollection(list(corners), array=values, edgecolor="face", linewidth=0.2, **colours)
    axes.add_collection(cells)
    axes.autoscale()
    axes.set(aspect="equal", xlabel="mm", ylabel="mm")
    axes.figure.colorbar(cells, ax=axes, label=label, extend="both", shrink=0.9)


def faces(state: State, found: Faces) -> bytes:
    """Draws the panels as they lie across the beam. A cell that has too few spots is grey."""
    figure = _figure(12, 5.2)
    left, right = figure.subplots(1, 2)
    across = np.delete(np.arange(3), np.abs(state.setup.instrument.direction).argmax())
    corners, seen = found.corners_mm[..., across], np.isfinite(found.rms_px)
    most_px = np.quantile(found.rms_px[seen], 0.95) * 1.5 + 1e-3 if seen.any() else 1
    label = "R.m.s. centroid residual (pixels)"
    _face(left, corners, found.rms_px, label, cmap="YlOrRd", clim=(0, most_px))
    if seen.any():
        vectors = found.residuals_px[seen][:, across]
        key_px = float(f"{np.quantile(np.linalg.norm(vectors, axis=1), 0.95) + 1e-3:.1g}")
        side_mm = np.median(np.linalg.norm(corners[:, 2] - corners[:, 0], axis=1)) / 2
        scale = {"scale": key_px / side_mm, "scale_units": "xy", "angles": "xy", "pivot": "middle"}
        arrows = left.quiver(*corners[seen].mean(axis=1).T, *vectors.T, width=0.003, **scale)
        left.quiverkey(arrows, 0.5, 1.02, key_px, f"A mean of {key_px:g} pixel", labelpos="W")
    label = "Observed over modelled photons"
    _face(right, corners, found.ratios, label, cmap="RdBu_r", clim=(0.5, 1.5))
    return _png(figure)


def agreement(state: State, fit: PixelFit) -> bytes:
    """Draws each box's χ² against its photons, and observed against modelled photons."""
    figure = _figure(12, 4.5)
    left, right = figure.subplots(1, 2)
    points = np.array([fit.photons.clip(1), fit.chi_squares.clip(0.1)])
    left.plot(*points[:, :: points.shape[1] // _MOST_POINTS + 1], ".", markersize=3, alpha=0.5)
    left.axhline(1, color="k", linewidth=0.7)
    _logarithmic(left, "Observed photons", "χ² for a pixel")

    part = state.part(sample_of(state.setup.file, _MOST_IMAGES))
    pairs = state.photons(part)
    pairs = pairs[:, state.converged[part.owners] & part.spots["used"] & (pairs > 1).all(axis=0)]
    right.plot(*pairs[:, :: pairs.shape[1] // _MOST_POINTS + 1], ".", markersize=3, alpha=0.5)
    ends = 1, 2 * pairs.max(initial=10)
    right.plot(ends, ends, "k", linewidth=0.7)
    _logarithmic(right, "Modelled photons", "Observed photons")
    return _png(figure)


def spots(state: State, lattice: int, modelled: Floats) -> bytes:
    """Draws a lattice's brightest spots beside their models, each with its own factor."""
    (observation,) = observations_of(state, np.array([lattice]))
    content = io.BytesIO()
    picture = draw_pairs(state.setup.detector._layout, observation, modelled, _SPOTS_OF_A_SHOT)
    picture.save(content, "PNG")
    return content.getvalue()
