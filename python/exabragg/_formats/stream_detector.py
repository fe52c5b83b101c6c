"""A stream's geometry as dxtbx's models of the detector, which follow each shot's place."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from exabragg._base.layout import Layout, has_pixels, unit
from exabragg._base.values import Floats, Integers
from exabragg._formats.expt_editing import Json, shifted_detector
from exabragg._formats.geom import TO_LABORATORY, Geom
from exabragg._formats.geom_images import ImageLayout
from exabragg._formats.geom_section import Section
from exabragg._formats.stream import Chunk
from exabragg._native._model import InputError, attenuation_length_mm

_SAME_PLACE_MM, _SAME_ENERGY = 0.005, 0.01
"""Shots within these share a model, so that an encoder's jitter does not give each its own."""
_NEGLIGIBLE_SKEW_PX = 0.05
_FRAME = {"fast_axis": [1.0, 0.0, 0.0], "slow_axis": [0.0, 1.0, 0.0], "origin": [0.0, 0.0, 0.0]}
_RANGE = [-(2.0**31), 2.0**31 - 2]


@dataclass(frozen=True)
class Sensor:
    """CrystFEL knows of none, so it is thin by default."""

    thickness_mm: float = 0
    material: str = "Si"


def _tree(panels: frozenset[int], groups: dict[str, frozenset[int]]) -> list[Json]:
    """Nests the groups. Of two that overlap otherwise, the larger is kept."""
    children, left = [], set(panels)
    for name, group in sorted(groups.items(), key=lambda each: -len(each[1])):
        if 1 < len(group) < len(panels) and group <= left:
            children.append(_FRAME | {"name": name, "children": _tree(group, groups)})
            left -= group
    return [*children, *({"panel": panel} for panel in sorted(left))]


class StreamDetector:
    """`first` is a chunk that has this geometry, and `folder` is the stream's.

    Attributes:
        layout: The panels in the laboratory, where they are for that chunk.
    """

    def __init__(self, geom: Geom, first: Chunk, folder: Path, sensor: Sensor) -> None:
        self._geom, self._sensor, self._sections = geom, sensor, list(geom.panels.values())
        self._numbers = {name: number for number, name in enumerate(geom.panels)}
        self._first_mm = self._place_mm(first)
        self._plain = plain = geom.with_images(self._first_mm[2])
        axes = unit(np.array([(each["fast_axis"], each["slow_axis"]) for each in plain.panels]))
        origins_mm, sizes_mm, sizes = (
            np.array([each[key] for each in plain.panels])
            for key in ("origin_mm", "pixel_size_mm", "size")
        )
        origins_mm[:, :2] += TO_LABORATORY[:2] * self._first_mm[:2]
        # dxtbx refuses a skew, even one that comes from rounding.
        skews = np.vecdot(axes[:, 0], axes[:, 1])
        skews[np.abs(skews) * sizes[:, 1] > _NEGLIGIBLE_SKEW_PX] = 0
        axes[:, 1] = unit(axes[:, 1] - skews[:, np.newaxis] * axes[:, 0])
        self.layout = Layout(origins_mm, axes * sizes_mm[:, :, np.newaxis], sizes)
        self.images = ImageLayout(self._sections, folder)
        self._extents = np.array([each.extents() for each in self._sections])
        self._last: tuple[Floats, float, Json] | None = None

    def shift_mm(self, chunk: Chunk) -> Floats:
        """That of the chunk's panels from the `layout`."""
        return np.asarray(TO_LABORATORY * (self._place_mm(chunk) - self._first_mm))

    def peaks(self, chunk: Chunk) -> tuple[Integers, Floats]:
        """Gives each one's panel, and its place on that."""
        if chunk.panels is None:
            places = chunk.peaks_px[:, np.newaxis]
            inside = ((self._extents[:, 0] <= places) & (places < self._extents[:, 1])).all(axis=2)
            panels = inside.argmax(axis=1)
        elif unknown := set(chunk.panels) - self._numbers.keys():
            raise InputError(
                f"{chunk.source} has a peak on {min(unknown)[:60]!r}, which is no panel of its "
                "geometry: give the geometry that it was indexed with"
            )
        else:
            panels = np.array([self._numbers[name] for name in chunk.panels], np.int64)
        return panels, chunk.peaks_px - self._extents[panels, 0]

    def model(self, shift_mm: Floats, energy_eV: float) -> Json:
        """Shots that follow each other get the same object, if they can."""
        last = self._last
        if last is None or abs(energy_eV / last[1] - 1) > _SAME_ENERGY:
            self._unshifted = self._at(energy_eV)
        elif np.abs(shift_mm - last[0]).max() <= _SAME_PLACE_MM:
            return last[2]
        else:
            energy_eV = last[1]
        self._last = shift_mm, energy_eV, shifted_detector(self._unshifted, shift_mm)
        return self._last[2]

    def _place_mm(self, chunk: Chunk) -> Floats:
        """The shifts along x and y that the images give, and the clen."""
        geom, place = self._geom, np.zeros(3)
        for axis, name in enumerate("xy"):
            if (header := geom.header_of(f"detector_shift_{name}", "m")) is not None:
                keys = (f"{kind}{header[0]}" for kind in ("header/int/", "hdf5"))
                usual = f"header/float/{header[0]}"
                place[axis] = header[1] * chunk.number(next(filter(chunk.values.get, keys), usual))
        if not geom.has_clen:
            keys = (key for key in chunk.values if key.startswith("camera_length_"))
            distances_m = [*map(chunk.number, [*keys] or ["average_camera_length"])]
            place[2] = 1000 * np.mean(distances_m) - geom.mean_coffset_mm
        return place

    def _at(self, energy_eV: float) -> Json:
        layout, sensor = self.layout, self._sensor
        masked = layout.clip("a mask", np.array(self._plain.masked, np.int64).reshape(-1, 5))
        masked = masked[has_pixels(masked)]
        is_thick = sensor.thickness_mm > 0
        common = {
            "type": "SENSOR_PAD",
            "trusted_range": _RANGE,
            "thickness": sensor.thickness_mm,
            "material": sensor.material,
            "mu": 1 / attenuation_length_mm(sensor.material, energy_eV) if is_thick else 0.0,
            "px_mm_strategy": {
                "type": f"{'ParallaxCorrected' if is_thick else 'Simple'}PxMmStrategy"
            },
        }
        panels = [
            common
            | {
                "name": name,
                "origin": layout.origins_mm[n].tolist(),
                "fast_axis": unit(layout.steps_mm[n, 0]).tolist(),
                "slow_axis": unit(layout.steps_mm[n, 1]).tolist(),
                "pixel_size": np.linalg.norm(layout.steps_mm[n], axis=1).tolist(),
                "image_size": layout.sizes[n].tolist(),
                "raw_image_offset": self._extents[n, 0].tolist(),
                "gain": _gain(self._sections[n], energy_eV),
                "mask": masked[masked[:, 0] == n][:, [1, 3, 2, 4]].tolist(),
            }
            for name, n in self._numbers.items()
        ]
        children = _tree(frozenset(range(len(panels))), self._geom.groups())
        return {"panels": panels, "hierarchy": _FRAME | {"children": children}}


def _gain(panel: Section, energy_eV: float) -> float:
    key = "adu_per_eV" if "adu_per_eV" in panel.values else "adu_per_photon"
    if (gain := panel.number(key, 1)) <= 0:
        raise panel.refuse(key, "give a number above 0")
    return gain * energy_eV if key == "adu_per_eV" else gain
