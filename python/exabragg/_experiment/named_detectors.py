"""Detectors by name: one panel square to the beam, with the gaps between modules masked."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.checks import number_within
from exabragg._base.sensor import Sensor
from exabragg._base.values import integers, number, numbers
from exabragg._formats.plain_detector import PlainDetector
from exabragg._native._model import InputError


class _Family(NamedTuple):
    """Pairs are (fast, slow). Modules and gaps are in pixels, as dxtbx has them."""

    module: tuple[int, int]
    gap: tuple[int, int]
    pixel_size_mm: float
    silicon_mm: float


_PILATUS = _Family((487, 195), (7, 17), 0.172, 0.32)
_EIGER = _Family((1030, 514), (10, 37), 0.075, 0.45)
_EIGER2 = _Family((1028, 512), (12, 38), 0.075, 0.45)
_PILATUS_MODULES = {"300K": (1, 3), "1M": (2, 5), "2M": (3, 8), "6M": (5, 12)}
_EIGER_MODULES = {"1M": (1, 2), "4M": (2, 4), "9M": (3, 6), "16M": (4, 8)}
_MODELS = {
    f"{name} {pixels}": (family, modules)
    for name, family, sizes in (
        ("Pilatus", _PILATUS, _PILATUS_MODULES),
        ("Eiger", _EIGER, _EIGER_MODULES),
        ("Eiger2", _EIGER2, _EIGER_MODULES),
    )
    for pixels, modules in sizes.items()
}


def _spelling(name: object) -> str:
    return re.sub(r"[\s_-]", "", str(name).lower())


def _model_named(name: str) -> tuple[_Family, tuple[int, int]]:
    for known, model in _MODELS.items():
        if _spelling(known) == _spelling(name):
            return model
    raise InputError(f"detector.name = {name!r}: give square, or one of {', '.join(_MODELS)}")


def named_detector(
    name: str,
    distance_mm: float,
    beam_centre_px: ArrayLike | None,
    size: ArrayLike | None,
    pixel_size_mm: float | None,
) -> PlainDetector:
    distance_mm = number_within("detector.distance_mm", distance_mm, 1e-3, 1e7)
    sensor: Sensor = {}
    gaps = []
    if _spelling(name) == "square":
        if size is None or pixel_size_mm is None:
            raise InputError("detector.name = 'square': give size and pixel_size_mm as well")
        size = integers("detector.size", np.full(2, size) if np.isscalar(size) else size, 2)
        pixel_size_mm = number("detector.pixel_size_mm", pixel_size_mm)
    else:
        family, modules = _model_named(name)
        if size is not None or pixel_size_mm is not None:
            raise InputError(f"detector.name = {name!r} sets size and pixel_size_mm: remove them")
        pitch = np.add(family.module, family.gap)
        size, pixel_size_mm = pitch * modules - family.gap, family.pixel_size_mm
        sensor = {"thickness_mm": family.silicon_mm, "material": "Si"}
        for end in range(pitch[0], size[0], pitch[0]):
            gaps.append([0, end - family.gap[0], end, 0, size[1]])
        for end in range(pitch[1], size[1], pitch[1]):
            gaps.append([0, 0, size[0], end - family.gap[1], end])
    centre = size / 2 if beam_centre_px is None else beam_centre_px
    fast_mm, slow_mm = pixel_size_mm * numbers("detector.beam_centre_px", centre, 2)
    panel = {
        "origin_mm": (-fast_mm, slow_mm, -distance_mm),
        "fast_axis": (1, 0, 0),
        "slow_axis": (0, -1, 0),
        "pixel_size_mm": pixel_size_mm,
        "size": size,
    }
    return PlainDetector(f"detector.name = {name!r}", [panel], gaps, sensor)
