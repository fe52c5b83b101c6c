"""Panels and simtbx's sensor layers, as an exabragg Detector; and lists of its pixels."""

import hashlib
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from exabragg._base.layout import unit
from exabragg._base.values import Floats, Integers
from exabragg._experiment.detector import Detector, Panel
from exabragg._native._model import InputError
from exabragg.exascale._settings import Steps, Vector, direction


class Face(NamedTuple):
    """The arguments of a `Panel`, which compare by value."""

    origin_mm: Vector
    fast_axis: Vector
    slow_axis: Vector
    pixel_size_mm: Vector
    size: tuple[int, ...]

    @classmethod
    def of(cls, panel: Any) -> Self:
        """Takes the geometry of a dxtbx or exabragg Panel."""
        if isinstance(panel, Panel):
            given = [getattr(panel, name).tolist() for name in cls._fields]
        elif hasattr(panel, "get_origin"):
            names = "origin", "fast_axis", "slow_axis", "pixel_size", "image_size"
            given = [getattr(panel, f"get_{name}")() for name in names]
        else:
            raise InputError(f"panel is a {type(panel).__name__}: give a dxtbx or exabragg Panel")
        return cls._make(map(tuple, given))

    @property
    def normal(self) -> Vector:
        """The unit normal that points away from the sample."""
        either = np.cross(self.fast_axis, self.slow_axis)
        return direction("the panel's normal", either * np.sign(either @ self.origin_mm))

    def scattering_vectors(self, pixels: Integers, wavelength_A: float, forward: Vector) -> Floats:
        """The scattering vector in 1/Å at the centre of each pixel, given by its flat index."""
        places = np.column_stack(np.divmod(pixels, self.size[0])[::-1]) + 0.5
        centres = places * self.pixel_size_mm @ [self.fast_axis, self.slow_axis] + self.origin_mm
        vectors: Floats = (unit(centres) - forward) / wavelength_A
        return vectors

    def moved(self, distance_mm: float, along: Vector) -> Self:
        origin = (at + distance_mm * step for at, step in zip(self.origin_mm, along, strict=True))
        return self._replace(origin_mm=tuple(origin))


class Sensor(NamedTuple):
    layers_mm: Steps = Steps()
    attenuation_length_mm: float = 0.234


def panels_of(detector: Any) -> list[Any]:
    if isinstance(detector, Detector):
        return list(detector.panels)
    if not hasattr(detector, "hierarchy") and not isinstance(detector, list | tuple):
        raise InputError(f"detector is a {type(detector).__name__}: give a dxtbx or exabragg one")
    return list(detector)


@lru_cache(maxsize=16)
def detector_of(faces: tuple[Face, ...], sensor: Sensor) -> Detector:
    """Makes a detector. Equal geometries get one object, so that its simulators are found again."""
    _, layers, step_mm = sensor.layers_mm
    if step_mm == 0:
        return Detector([Panel(**face._asdict()) for face in faces])
    # simtbx samples each layer at its front, and exabragg at its middle.
    return Detector(
        [Panel(**face.moved(-step_mm / 2, face.normal)._asdict()) for face in faces],
        thickness_mm=layers * step_mm,
        attenuation_length_mm=sensor.attenuation_length_mm,
        layers=layers,
    )


@dataclass(frozen=True)
class Pixels:
    """Flat indices, which compare by a digest."""

    listed: Integers = field(compare=False)
    digest: bytes

    @classmethod
    def of(cls, listed: Integers) -> Self:
        return cls(listed, hashlib.sha256(listed.data).digest())


@lru_cache(maxsize=4)
def region_pixels(shape: tuple[int, ...], region: tuple[int, ...] | None) -> Pixels | None:
    """Lists each panel's pixels from a first to a last fast and slow index, or None for all."""
    if region is None:
        return None
    left, right, top, bottom = region
    ends = shape[0], min(bottom + 1, shape[1]), min(right + 1, shape[2])
    address = np.ix_(*map(np.arange, (0, top, left), ends))
    return Pixels.of(np.ravel_multi_index(address, shape).ravel())
