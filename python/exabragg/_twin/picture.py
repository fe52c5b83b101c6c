"""A measured still beside its twin."""

import io
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from exabragg._native import _model
from exabragg._simulation.view import view
from exabragg._twin.comparison import Comparison

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DETAIL_PX = 160
_MOST_POINTS = 5000
_TITLES = "Measured", "Twin"


def _details(found: Comparison, pair: "list[Axes]") -> None:
    """The part of the detector that has most bright pixels, on one scale of grey."""
    layout, measured = found.detector._layout, found.images[0]
    panel, slow, fast = layout.address(found.usual.bright_pixels)
    places = np.column_stack([panel, slow // _DETAIL_PX, fast // _DETAIL_PX])
    places, counts = np.unique(np.vstack([[0, 0, 0], places]), axis=0, return_counts=True)
    number, *corner = places[counts.argmax()]
    top, left = np.minimum(
        _DETAIL_PX * np.array(corner), layout.sizes[number, ::-1] - _DETAIL_PX
    ).clip(0)
    window = np.s_[top : top + _DETAIL_PX, left : left + _DETAIL_PX]
    parts = [[*layout.split("an image", each)][number][window] for each in found.images]
    level = np.nan_to_num(parts[0]).clip(0, np.nanquantile(measured[::7], 0.999)).mean()
    for axes, part in zip(pair, parts, strict=True):
        axes.imshow(part, "gray_r", vmin=0, vmax=2 * level + 10 * np.sqrt(level) + 3)
        axes.set(title=f"Panel {number}, from pixel {left}, {top}", xticks=[], yticks=[])


def _rings(found: Comparison, axes: "Axes") -> None:
    detector, beam = found.detector, found.beam
    for number, still in enumerate(found.stills):
        panel, slow, fast = detector._layout.address(still.ring_pixels)
        places = np.column_stack([fast, slow]) + 0.5
        views = _model.pixel_views(detector._native, beam._native, (0, 0, 0), panel, places)
        for title, photons, style in zip(_TITLES, still.rings, ".-", strict=True):
            label = title if number == 0 else None
            axes.plot(np.degrees(views[:, 2]), photons, style, color=f"C{number}", label=label)
    worst = max(each.background_error for each in found.stills)
    axes.set(title=f"Backgrounds by ring, within {worst:.1%}", xlabel="2θ (°)", ylim=0)
    axes.set_ylabel("Photons in a pixel")
    axes.legend()


def _bright(found: Comparison, axes: "Axes") -> None:
    still = found.usual
    points = still.bright[:, :: 1 + still.bright.shape[1] // _MOST_POINTS].clip(1)
    axes.plot(*points, ".", markersize=2)
    axes.plot(*[[1, points.max(initial=10)]] * 2, color="grey", linewidth=0.5)
    axes.set(title=f"Bright pixels, which correlate at {still.correlation:.2f}")
    axes.set(xscale="log", yscale="log", xlabel="Measured photons", ylabel="The twin's")
    axes.minorticks_off()


def picture_of(found: Comparison) -> bytes:
    figure = Figure((12, 13))
    rows = figure.subplots(3, 2, height_ratios=(2, 1.2, 1))
    figure.subplots_adjust(0.06, 0.04, 0.98, 0.95, wspace=0.14, hspace=0.16)
    name = found.usual.name.encode("ascii", "backslashreplace").decode()
    figure.suptitle(name, parse_math=False)
    for axes, title, image in zip(rows[0], _TITLES, found.images, strict=True):
        axes.imshow(view(found.detector, image, beam=found.beam, size=640))
        axes.set_title(title)
        axes.set_axis_off()
    _details(found, rows[1])
    _rings(found, rows[2, 0])
    _bright(found, rows[2, 1])
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=110, metadata={"Software": None})
    return content.getvalue()
