"""A picture of observed spots, each beside its model."""

import math
from typing import TYPE_CHECKING

import numpy as np

from exabragg._base.layout import Layout
from exabragg._base.values import Floats
from exabragg._fit.observation import Observation
from exabragg._simulation.view import NO_PANEL, NO_VALUE

if TYPE_CHECKING:
    from PIL import Image

_WIDTH, _GAP, _CAPTION = 1200, 6, 14
_FEWEST_COLUMNS = 3


def draw_pairs(
    layout: Layout, observation: Observation, modelled: Floats, most: int
) -> "Image.Image":
    """Draws the `most` boxes that have the brightest pixels, in the order of their numbers."""
    from PIL import Image, ImageDraw

    observed = np.where(observation.mask, observation.photons, np.nan)
    peaks = np.full(observation._box_count, -np.inf)
    np.fmax.at(peaks, observation.boxes, observed)
    brightest = np.argsort(-peaks, kind="stable")[:most]
    chosen = np.sort(brightest[np.isfinite(peaks[brightest])])
    columns = max(math.ceil(math.sqrt(len(chosen) / 2)), _FEWEST_COLUMNS)
    side = max((_WIDTH // columns - 4 * _GAP) // 2, 16)
    pitch = np.array([2 * side + 4 * _GAP, side + _CAPTION + _GAP])
    size = pitch * (columns, math.ceil(len(chosen) / columns)) + (0, _CAPTION + _GAP)
    picture = Image.new("RGB", tuple(size.tolist()), NO_PANEL)
    pen = ImageDraw.Draw(picture)
    pen.text(
        (_GAP, 3), "Left: observed. Right: modelled. Box: photons observed / modelled", "black"
    )
    for place, box in enumerate(chosen):
        members = observation.boxes == box
        pair = np.array([observed[members], modelled[members]])
        x, y = (pitch * divmod(place, columns)[::-1] + (_GAP, _CAPTION + _GAP)).tolist()
        sums = pair[:, np.isfinite(pair[0])].sum(axis=1)
        pen.text((x, y), f"{box}: {sums[0]:.0f} / {sums[1]:.0f}", "black")
        _, slow, fast = layout.address(observation.pixels[members])
        slow, fast = slow - slow.min(), fast - fast.min()
        extent = np.array([fast.max(), slow.max()]) + 1
        zoom = side // extent.max() or side / extent.max()
        for half, greys in enumerate(_greys(pair)):
            colours = np.full((*extent[::-1], 3), NO_VALUE, np.uint8)
            known = np.isfinite(greys)
            colours[slow[known], fast[known]] = greys[known, None]
            tile = Image.fromarray(colours).resize(
                tuple(np.maximum(extent * zoom, 1).astype(int).tolist()), Image.Resampling.NEAREST
            )
            picture.paste(tile, (x + half * (tile.width + _GAP), y + _CAPTION))
    return picture


def _greys(pair: Floats) -> Floats:
    """Shades both on one scale, from white at no photons to black at the greater peak."""
    counted = pair[:, np.isfinite(pair[0])]
    darkness = np.sqrt((pair / max(counted.max(), 1e-30)).clip(0, 1))
    return np.asarray(np.rint(255 * (1 - darkness)))
