"""Follows a detector's distortion, by giving each box a copy of its panel that is moved to suit."""

from collections.abc import Sequence

import numpy as np

from exabragg._base.layout import Layout
from exabragg._base.values import Floats, Integers
from exabragg._experiment.detector import Detector
from exabragg._fit.observation import Observation
from exabragg._native._model import InputError

_STEPS = 1024, 512, 256, 128, 64, 32, 16
"""Offsets are rounded to so many steps in a pixel, so that boxes can share a copy."""
_MOST_COPIES = 20_000
"""The finest steps are taken that need no more, since each shot is checked against every copy."""


def _split(panels: Integers, offsets_px: Floats, steps: int) -> tuple[Integers, Integers]:
    """Gives the whole part of each offset, and a key for its panel and its rest."""
    whole, rest = np.divmod(np.rint(steps * offsets_px).astype(np.int64), steps)
    return whole, (panels * steps + rest[:, 0]) * steps + rest[:, 1]


def _boxes(layout: Layout, observation: Observation) -> tuple[Integers, Floats, Integers]:
    """Gives the panel and the offset of each part of a box, and each pixel's part."""
    pixels, count = observation.pixels, layout.first_pixels[-1]
    if len(wrong := pixels[(pixels < 0) | (pixels >= count)]):
        raise InputError(f"observation.pixels = {wrong[0]}: give indices below {count}")
    pairs = observation.boxes.astype(np.int64) * len(layout.sizes) + layout.address(pixels)[0]
    pairs, parts = np.unique(pairs, return_inverse=True)
    boxes, panels = np.divmod(pairs, len(layout.sizes))
    given = observation.offsets_px
    return panels, np.zeros((len(boxes), 2)) if given is None else given[boxes], parts


def undistorted(
    detector: Detector, observations: Sequence[Observation]
) -> tuple[Detector, list[Integers]]:
    """Gives a detector without distortion, and the pixels of it that see what each shot's do.

    A pixel moves by the whole part of its box's offset, and its panel by the rest.
    """
    if not any(each.offsets_px is not None and each.offsets_px.any() for each in observations):
        return detector, [each.pixels for each in observations]
    layout = detector._layout
    shots = [_boxes(layout, each) for each in observations]
    all_panels = np.concatenate([each[0] for each in shots])
    all_offsets_px = np.concatenate([each[1] for each in shots])
    for steps in _STEPS:
        if len(keys := np.unique(_split(all_panels, all_offsets_px, steps)[1])) <= _MOST_COPIES:
            break
    margin = int(np.abs(all_offsets_px).max(initial=0)) + 2
    numbers, *rests = np.unravel_index(keys, (len(layout.sizes), steps, steps))
    moves_px = margin + np.transpose(rests) / steps
    copies = [
        detector.panels[number].replace(
            origin_mm=layout.origins_mm[number] - move_px @ layout.steps_mm[number],
            size=layout.sizes[number] + 2 * margin,
        )
        for number, move_px in zip(numbers, moves_px, strict=True)
    ]
    plain, listed = detector.replace(panels=copies or detector.panels, masked=()), []
    for each, (panels, offsets_px, parts) in zip(observations, shots, strict=True):
        whole, own = _split(panels, offsets_px, steps)
        copy, (by_fast, by_slow) = keys.searchsorted(own)[parts], (margin - whole[parts]).T
        _, slow, fast = layout.address(each.pixels)
        first, width = plain._layout.first_pixels[copy], plain._layout.sizes[copy, 0]
        listed.append(first + (slow + by_slow) * width + fast + by_fast)
    return plain, listed
