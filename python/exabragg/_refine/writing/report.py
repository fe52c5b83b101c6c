"""A refinement's report: one HTML page that needs no other file."""

import base64
from collections import Counter
from collections.abc import Iterable, Iterator
from html import escape

import numpy as np

from exabragg._refine.own_files import FORMAT_VERSION
from exabragg._refine.solving.instrument import WIDTH_COUNT, WINGS
from exabragg._refine.state import State
from exabragg._refine.writing import plots
from exabragg._refine.writing.faces import faces_of
from exabragg._refine.writing.pixel_fit import pixel_fit
from exabragg._refine.writing.shots import Columns

_HEAD = f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="exabragg-format-version" content="{FORMAT_VERSION}">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Refinement of stills</title>
<style>
body {{ font: 15px/1.5 sans-serif; max-width: 1200px; margin: 2em auto; padding: 0 1em; }}
img {{ max-width: 100%; }}
table {{ border-collapse: collapse; margin: 1em 0; }}
th, td {{ padding: 0.15em 1.5em 0.15em 0; text-align: left; border-bottom: 1px solid #ddd; }}
td, p {{ overflow-wrap: anywhere; }}
</style></head><body>
<h1>Refinement of stills</h1>
"""
_MOST_ROWS = 500


def summary(state: State, shots: Columns) -> list[tuple[str, str]]:
    """The main figures, each with its name."""
    setup, converged = state.setup, shots["status"] == "converged"
    facts = [("lattices", f"{converged.sum()} of {len(converged)} converged")]
    facts += [
        ("failed", f"{n}: {why}") for why, n in Counter(shots["reason"][~converged]).most_common()
    ]
    if iced := np.count_nonzero(shots["flags"] == "ice"):
        facts.append(("ice", f"{iced} have ice rings, whose spots were left out"))
    if reindexed := np.count_nonzero(shots["reindexed"] != ""):
        guide = "amplitudes" if state.has_amplitudes else "others"
        facts.append(("reindexed", f"{reindexed}, to match the {guide}"))
    if not converged.any():
        return facts

    def median(name: str, digits: str = ".3g") -> str:
        return format(np.nanmedian(shots[name][converged]), digits)

    widths = np.exp(setup.shared[:WIDTH_COUNT])
    errors = widths * state.shared_errors[:WIDTH_COUNT]
    shown = [
        f"{width:.3g} ± {error:.2g}" if error else f"{width:.3g}"
        for width, error in zip(widths, errors, strict=True)
    ]
    cell = (
        median(name, ".3f") for name in ("a_A", "b_A", "c_A", "alpha_deg", "beta_deg", "gamma_deg")
    )
    noise, groups = setup.readout.read_noise_photons, setup.instrument.group_count
    moved = (
        "held"
        if not setup.settings.frees("panels")
        else f"moved in {groups} groups"
        if groups > 1
        else "moved as one"
    )
    return [
        *facts,
        ("residual", f"{median('rmsd_px')} pixels (this and the next three are medians)"),
        ("cell", " ".join(cell)),
        ("domains", f"{median('domain_size_A', '.0f')} Å"),
        ("mosaic", f"{median('mosaic_spread_deg')}°, {setup.mosaic_method}"),
        ("bandwidth", shown[0]),
        ("divergence", f"{', '.join(shown[1:3])} mrad"),
        ("illuminated", f"{', '.join(shown[3:])} µm"),
        ("wings", f"{1 - 1 / (1 + setup.shared[WINGS].sum()):.0%} of a spot's photons"),
        ("panels", moved),
        (
            "gain",
            f"{np.median(setup.readout.gains):g}, with "
            + (f"a read noise of {noise:.2g} photons" if noise else "no read noise"),
        ),
        *_cross_check(state),
    ]


def _cross_check(state: State) -> Iterator[tuple[str, str]]:
    if not state.setup.settings.held_out:
        return
    moments = np.zeros((3, 3))  # The sums of products of 1, the modelled and the observed.
    for part in state.parts():
        pairs = state.photons(part)
        kept = state.setup.held_out(part.ranges) & state.converged[part.owners]
        kept &= ~part.spots["iced"] & np.isfinite(pairs).all(axis=0)
        terms = np.vstack([np.ones(kept.sum()), pairs[:, kept]])
        moments += terms @ terms.T
    if (count := round(moments[0, 0])) > 2:
        spread = moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:]) / count
        ratio = moments[0, 1] / moments[0, 2]
        correlation = spread[0, 1] / np.sqrt(spread[0, 0] * spread[1, 1])
        compared = (
            f"are {ratio:.2f} times the observed, and correlate with them at {correlation:.3f}"
        )
        yield "held out", f"{count} spots: the modelled photons {compared}"


def _table(head: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    def line(tag: str, cells: Iterable[object]) -> str:
        texts = (
            ("" if np.isnan(c) else f"{c:.3g}") if isinstance(c, float) else str(c) for c in cells
        )
        return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts) + "</tr>"

    return "\n".join(["<table>", line("th", head), *(line("td", row) for row in rows), "</table>"])


def _image(png: bytes, description: str) -> str:
    return f'<img alt="{description}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'


def _pictures(state: State, shots: Columns) -> Iterator[str]:
    yield "<h2>Parameters of the lattices</h2>"
    yield _image(plots.histograms(shots), "Histograms of the parameters")
    yield (
        "<h2>Residuals over the panels</h2><p>A residual is the observed centroid less the "
        "modelled one. Arrows that agree show an error of geometry, and a patch of too few photons "
        "a shadow.</p>"
    )
    faces = faces_of(state, shots["indexed_spots"][shots["status"] == "converged"].sum())
    yield _image(plots.faces(state, faces), "Residuals over the face of each panel")
    yield "<details><summary>Residuals by panel, in pixels</summary>"
    rows = ((panel, int(row[0]), *row[1:]) for panel, row in enumerate(faces.by_panel.tolist()))
    yield _table(("Panel", "Spots", "Mean along fast", "Mean along slow", "R.m.s."), rows)
    yield (
        "</details><h2>Fit to the pixels</h2><p>These are the boxes of up to six images. A model "
        "that is right to within the noise has a χ² of 1 for a pixel, and 99 % of its boxes fit: "
        "their χ² is less than three deviations above that.</p>"
    )
    converged = np.flatnonzero(shots["status"] == "converged")
    ranked = converged[np.argsort(shots["rmsd_px"][converged])]
    lattices = state.setup.file.by_experiment
    chosen = {ranked[-1]: "greatest", ranked[0]: "least", ranked[len(ranked) // 2]: "median"}
    fit = pixel_fit(state, lattices[[*chosen]])
    yield _table(("Photons of the spot", "Boxes", "Median χ² for a pixel", "Fit"), fit.by_photons())
    yield _image(
        plots.agreement(state, fit), "The boxes' χ², and observed against modelled photons"
    )
    yield "<h2>Observed and modelled spots</h2>"
    yield "<p>Each modelled spot has its own fitted factor, so these compare shapes and places.</p>"
    for position, rank in reversed(chosen.items()):
        name, residual = escape(shots["image"][position]), shots["rmsd_px"][position]
        yield f"<p>Experiment {position} has the {rank} residual, {residual:.2f} pixels: {name}</p>"
        picture = plots.spots(state, lattices[position], fit.modelled[lattices[position]])
        yield _image(picture, "Observed spots beside their models")


def report_text(state: State, shots: Columns) -> str:
    parts = [_HEAD, _table((), summary(state, shots))]
    if state.converged.any():
        parts += _pictures(state, shots)
    flagged = (shots["status"] != "converged") | (shots["flags"] != "")
    order = np.argsort(~flagged, kind="stable")[:_MOST_ROWS]
    names = "experiment", "image", "frame", "status", "reason", "flags", "indexed_spots", "rmsd_px"
    parts.append(
        f"<h2>Shots</h2><p>Those that failed or have a flag come first. At most {_MOST_ROWS} are "
        "listed here, and shots.csv has all.</p>"
    )
    parts.append(_table(names, zip(*(shots[name][order].tolist() for name in names), strict=True)))
    return "\n".join([*parts, "</body></html>\n"])
