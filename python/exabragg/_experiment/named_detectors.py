"""Detectors by name: one flat panel, with the gaps between modules masked.

docs/detectors.md gives the source of each dimension. Pairs are (fast, slow).
"""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.checks import integer_within, number_within, refuse_unused
from exabragg._base.layout import boxes_of_mask
from exabragg._base.rotations import about_xyz
from exabragg._base.sensor import SensorArguments
from exabragg._base.values import Integers, integers, number, numbers
from exabragg._formats.plain_detector import PlainDetector
from exabragg._native._model import InputError


class _Face(NamedTuple):
    """A detector before it is placed."""

    size: Integers
    pixel_size_mm: float
    gaps: ArrayLike = ()
    silicon_mm: float = 0


class _Family(NamedTuple):
    """Hybrid pixel detectors that are built of the same module. Modules and gaps are in pixels."""

    module: tuple[int, int]
    gap: tuple[int, int]
    pixel_size_mm: float
    silicon_mm: float

    def grid(self, modules: tuple[int, int]) -> _Face:
        pitch = np.add(self.module, self.gap)
        size = np.asarray(pitch * modules - self.gap, np.int64)
        columns, rows = (range(step, end, step) for step, end in zip(pitch, size, strict=True))
        gaps = [[0, end - self.gap[0], end, 0, size[1]] for end in columns]
        gaps += [[0, 0, size[0], end - self.gap[1], end] for end in rows]
        return _Face(size, self.pixel_size_mm, gaps, self.silicon_mm)

    def pinwheel(self, modules: tuple[int, int], offset: int) -> _Face:
        """A grid whose quadrants are each shifted by `offset` pixels, to leave a central hole."""
        places = np.indices(modules).reshape(2, -1).T
        right, lower = (2 * places >= modules).T
        begins = places * np.add(self.module, self.gap) + offset * np.column_stack([lower, ~right])
        ends = begins + self.module
        # The modules' edges cut the face into cells, each of which is all gap or all pixels.
        fast, slow = (np.unique([begins[:, axis], ends[:, axis]]) for axis in (0, 1))
        is_gap = np.ones((len(slow) - 1, len(fast) - 1), dtype=bool)
        for (left, top), (end, bottom) in zip(begins, ends, strict=True):
            rows, columns = slow.searchsorted([top, bottom]), fast.searchsorted([left, end])
            is_gap[slice(*rows), slice(*columns)] = False
        gaps = boxes_of_mask(0, is_gap)
        gaps[:, 1:3], gaps[:, 3:] = fast[gaps[:, 1:3]], slow[gaps[:, 3:]]
        return _Face(ends.max(axis=0), self.pixel_size_mm, gaps, self.silicon_mm)


class _Hybrid(NamedTuple):
    family: _Family
    modules: tuple[int, int]
    quadrant_offset: int = 0

    def face(self) -> _Face:
        if self.quadrant_offset:
            return self.family.pinwheel(self.modules, self.quadrant_offset)
        return self.family.grid(self.modules)


class _Ccd(NamedTuple):
    """A square behind a phosphor, which is taken as a thin sensor."""

    width_mm: float
    unbinned_pixels: int

    def face(self, binning: int) -> _Face:
        allowed = [n for n in range(1, _MOST_BINNING + 1) if self.unbinned_pixels % n == 0]
        if integer_within("detector.binning", binning, 1, _MOST_BINNING) not in allowed:
            raise InputError(
                f"detector.binning = {binning} does not divide {self.unbinned_pixels} pixels: "
                f"give one of {', '.join(map(str, allowed))}"
            )
        pixels = self.unbinned_pixels // int(binning)
        return _Face(np.full(2, pixels), self.width_mm / pixels)


_USUAL_BINNING, _MOST_BINNING = 2, 10
_PILATUS = _Family((487, 195), (7, 17), 0.172, 0.32)
_EIGER = _Family((1030, 514), (10, 37), 0.075, 0.45)
_EIGER2 = _Family((1028, 512), (12, 38), 0.075, 0.45)
_JUNGFRAU = _Family((1030, 514), (8, 36), 0.075, 0.32)
_EIGER_MODULES = {"1M": (1, 2), "4M": (2, 4), "9M": (3, 6), "16M": (4, 8)}
_MODELS: dict[str, _Hybrid | _Ccd] = {
    **{
        f"{name} {pixels}": _Hybrid(family, modules)
        for name, family, sizes in (
            ("Pilatus", _PILATUS, {"300K": (1, 3), "1M": (2, 5), "2M": (3, 8), "6M": (5, 12)}),
            ("Eiger", _EIGER, _EIGER_MODULES),
            ("Eiger2", _EIGER2, _EIGER_MODULES),
            ("Jungfrau", _JUNGFRAU, {"500K": (1, 1), "1M": (1, 2), "4M": (2, 4), "9M": (3, 6)}),
        )
        for pixels, modules in sizes.items()
    },
    "Jungfrau 16M": _Hybrid(_JUNGFRAU._replace(gap=(9, 36)), (4, 8), quadrant_offset=68),
    "Rayonix MX225": _Ccd(225, 6144),
    "Rayonix MX300": _Ccd(300, 8192),
    "Rayonix MX325": _Ccd(325, 8192),
    "Rayonix MX170-HS": _Ccd(170, 3840),
    "Rayonix MX225-HS": _Ccd(225, 5760),
    "Rayonix MX300-HS": _Ccd(300, 7680),
    "Rayonix MX340-HS": _Ccd(340, 7680),
    "Rayonix MX425-HS": _Ccd(425, 9600),
}


def _spelling(name: object) -> str:
    return re.sub(r"[\s_-]", "", str(name).lower())


def _model_named(name: str) -> _Hybrid | _Ccd:
    models = {_spelling(known): model for known, model in _MODELS.items()}
    # Where a Rayonix has only the form HS, its users often leave those letters out.
    for spelling in (_spelling(name), f"{_spelling(name)}hs"):
        if spelling in models:
            return models[spelling]
    raise InputError(f"detector.name = {name!r}: give square, or one of {', '.join(_MODELS)}")


def _face_named(
    name: str, size: ArrayLike | None, pixel_size_mm: float | None, binning: int | None
) -> _Face:
    model = None if _spelling(name) == "square" else _model_named(name)
    if not isinstance(model, _Ccd):
        refuse_unused("detector", f"for {name!r}, which is no Rayonix: remove it", binning=binning)
    if model is None:
        if size is None or pixel_size_mm is None:
            raise InputError("detector.name = 'square': give size and pixel_size_mm as well")
        size = integers("detector.size", np.full(2, size) if np.isscalar(size) else size, 2)
        return _Face(size, number("detector.pixel_size_mm", pixel_size_mm))
    if size is not None or pixel_size_mm is not None:
        raise InputError(f"detector.name = {name!r} sets size and pixel_size_mm: remove them")
    if isinstance(model, _Ccd):
        return model.face(_USUAL_BINNING if binning is None else binning)
    return model.face()


def named_detector(
    name: str,
    *,
    distance_mm: float,
    beam_centre_px: ArrayLike | None,
    two_theta_deg: float,
    size: ArrayLike | None,
    pixel_size_mm: float | None,
    binning: int | None,
) -> PlainDetector:
    distance_mm = number_within("detector.distance_mm", distance_mm, 1e-3, 1e7)
    two_theta_deg = number_within("detector.two_theta_deg", two_theta_deg, -180, 180)
    face = _face_named(name, size, pixel_size_mm, binning)
    centre = face.size / 2 if beam_centre_px is None else beam_centre_px
    fast_mm, slow_mm = face.pixel_size_mm * numbers("detector.beam_centre_px", centre, 2)
    arm = about_xyz(np.array([two_theta_deg, 0, 0]))
    panel = {
        "origin_mm": arm @ (-fast_mm, slow_mm, -distance_mm),
        "fast_axis": arm @ (1, 0, 0),
        "slow_axis": arm @ (0, -1, 0),
        "pixel_size_mm": face.pixel_size_mm,
        "size": face.size,
    }
    sensor: SensorArguments = (
        {"thickness_mm": face.silicon_mm, "material": "Si"} if face.silicon_mm else {}
    )
    return PlainDetector(f"detector.name = {name!r}", [panel], face.gaps, sensor)
