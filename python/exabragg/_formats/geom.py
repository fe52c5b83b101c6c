"""CrystFEL geometry files, as its manual page crystfel_geometry(5) describes them."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from exabragg._base.layout import boxes_of_mask
from exabragg._base.values import Floats, Integers, PathLike, note, number, warn
from exabragg._formats.plain_detector import PlainDetector
from exabragg._formats.tables import existing_file
from exabragg._native import _model
from exabragg._native._model import InputError

_LARGEST_FILE = 64 << 20
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_QUANTITY = re.compile(rf"([-+]?{_NUMBER})\s*([A-Za-z]*)")
_TERM = re.compile(rf"([-+]?)({_NUMBER})?([xyz])")
_ASSIGNMENT = re.compile(r"(?:([^\s=/]+)/)?(\w[^\s=/]*)\s*=\s*(.*)")
_MM_PER_UNIT = {"": 1000.0, "m": 1000.0, "mm": 1.0}
# CrystFEL's beam runs along +z, and ours along -z.
_TO_LABORATORY = np.array([-1, 1, -1])


def is_geom(table: str, path: PathLike, experiment: int | None) -> bool:
    """Whether the `file` of a job's `table` is to be read as CrystFEL's, not as DIALS's."""
    if existing_file(f"{table}.file", path).suffix.lower() in (".expt", ".json"):
        return False
    if experiment is not None:
        raise InputError(f"{table}.experiment is for .expt files: remove it to use {path}")
    return True


@dataclass(frozen=True)
class _Section:
    """The keys of a panel, of a bad region, or of the whole file."""

    prefix: str
    values: dict[str, str]

    def text(self, key: str) -> str:
        if key not in self.values:
            raise InputError(f"{self.prefix}{key} is missing: add it; is the file cut short?")
        return self.values[key]

    def refuse(self, key: str, remedy: str) -> InputError:
        return InputError(f"{self.prefix}{key} = {self.values[key][:80]}: {remedy}")

    def is_in_images(self, key: str) -> bool:
        return self.values.get(key, "").startswith("/")

    def quantity(self, key: str, units: Mapping[str, float], default: float | None = None) -> float:
        if default is not None and key not in self.values:
            return default
        if self.is_in_images(key):
            raise self.refuse(key, "that is a place in the image files; write the value there")
        match = _QUANTITY.fullmatch(self.text(key))
        if not match or match[2] not in units or not math.isfinite(float(match[1])):
            named = " or ".join(filter(None, units))
            raise self.refuse(key, f"give a number{named and f', in {named}'}")
        return float(match[1]) * units[match[2]]

    def number(self, key: str, default: float | None = None) -> float:
        return self.quantity(key, {"": 1}, default)

    def whole(self, key: str, default: int | None = None) -> int:
        value = self.number(key, default)
        if value != int(value) or not 0 <= value < 2**31:
            raise self.refuse(key, "give a whole number of pixels")
        return int(value)

    def extent(self, axis: str) -> tuple[int, int]:
        """The half-open range along "fs" or "ss"."""
        low, high = self.whole(f"min_{axis}"), self.whole(f"max_{axis}")
        if high < low:
            raise self.refuse(f"max_{axis}", f"give at least min_{axis}, which is {low}")
        return low, high + 1

    def vector(self, key: str) -> Floats:
        text = "".join(self.text(key).split())
        terms = _TERM.findall(text)
        vector = np.zeros(3)
        for sign, size, axis in terms:
            vector["xyz".index(axis)] += float(sign + (size or "1"))
        if _TERM.sub("", text) or not 0 < np.abs(vector).max() < 1e9:
            raise self.refuse(key, "give a direction such as 0.01x -0.99y")
        return vector


class Geom:
    """A file's sections. Panels are in the order in which it first names them."""

    def __init__(self, key: str, path: PathLike) -> None:
        file = existing_file(key, path)
        self._source = f"{key}: {path}"
        if file.stat().st_size > _LARGEST_FILE:
            raise InputError(f"{self._source} is over 64 MiB: give a .geom or a .expt file")
        self._top = _Section(f"{self._source}: ", {})
        self._panels: dict[str, _Section] = {}
        self._bad_regions: dict[str, _Section] = {}
        text = file.read_text(encoding="utf-8-sig", errors="replace")
        for line_number, line in enumerate(text.split("\n"), 1):
            if statement := line.partition(";")[0].strip():
                self._assign(line_number, statement)
        if not self._panels:
            raise InputError(f"{self._source} has no panels: give a whole CrystFEL .geom file")
        # The format has no end mark, and half a file may read as a smaller detector.
        last = text.rpartition("\n")[2]
        if last.partition("/")[0] in self._panels:
            warn(f"{self._source} ends in {last[:60]!r} with no line break: is it cut short?")

    def _assign(self, line_number: int, statement: str) -> None:
        if not (match := _ASSIGNMENT.fullmatch(statement)):
            raise InputError(
                f"{self._source}, line {line_number}: {statement[:60]!r} is not `key = value`: "
                "give a CrystFEL .geom file, whose comments begin with ;, or a DIALS .expt file"
            )
        name, key, value = match.groups()
        if name is None:
            self._top.values[key] = value
        elif not name.startswith(("group", "rigid_group")):
            bad = name.startswith("bad")
            sections = self._bad_regions if bad else self._panels
            if name not in sections:
                defaults = {} if bad else dict(self._top.values)
                sections[name] = _Section(f"{self._source}: {name}/", defaults)
            sections[name].values[key] = value

    def beam(self) -> dict[str, Any]:
        """Arguments of `Beam`; none where the wavelength is absent or is in the image files."""
        top = self._top
        if "photon_energy" in top.values and not top.is_in_images("photon_energy"):
            energy_eV = top.quantity("photon_energy", {"": 1, "eV": 1, "keV": 1000})
            if energy_eV <= 0:
                raise top.refuse("photon_energy", "give an energy above 0")
            return {"wavelengths_A": [_model.EV_TIMES_A / energy_eV]}
        if "wavelength" in top.values and not top.is_in_images("wavelength"):
            return {"wavelengths_A": [top.quantity("wavelength", {"": 1e10, "m": 1e10, "A": 1})]}
        return {}

    def detector(self, clen_mm: float | None) -> PlainDetector:
        """`clen_mm` replaces the file's clen."""
        panels = [self._panel(section, clen_mm) for section in self._panels.values()]
        masked = [box for pair in enumerate(self._panels.values()) for box in _own_boxes(*pair)]
        for region in self._bad_regions.values():
            masked += self._bad_boxes(region)
        keys = {key for section in self._panels.values() for key in section.values}
        if any(re.fullmatch(r"mask|mask\d_data", key) for key in keys):
            note(f"{self._source} names a mask in HDF5, which is not read: give it as bad_pixels")
        return PlainDetector(self._source, panels, masked, {})

    def _clen_mm(self, section: _Section, given_mm: float | None) -> float:
        if given_mm is not None:
            return number("detector.clen_mm", given_mm)
        holder = section if "clen" in section.values else self._top
        if "clen" not in holder.values or holder.is_in_images("clen"):
            place = holder.values.get("clen")
            lack = f"takes clen from {place} in the images" if place else "has no clen"
            coffset_mm = section.quantity("coffset", _MM_PER_UNIT, 0)
            raise InputError(
                f"{self._source} {lack}: give its value as detector.clen_mm; "
                f"the distance is that plus coffset, {coffset_mm:g} mm"
            )
        return holder.quantity("clen", _MM_PER_UNIT)

    def _panel(self, section: _Section, clen_mm: float | None) -> dict[str, Any]:
        if (pixels_per_m := section.number("res")) <= 0:
            raise section.refuse("res", "give the number of pixels in a metre")
        pixel_mm = 1000 / pixels_per_m
        corner_mm = [
            section.number(f"corner_{axis}") * pixel_mm
            + self._top.quantity(f"detector_shift_{axis}", _MM_PER_UNIT, 0)
            for axis in "xy"
        ]
        z_mm = self._clen_mm(section, clen_mm) + section.quantity("coffset", _MM_PER_UNIT, 0)
        fast, slow = section.vector("fs"), section.vector("ss")
        return {
            "origin_mm": _TO_LABORATORY * [*corner_mm, z_mm],
            "fast_axis": _TO_LABORATORY * fast,
            "slow_axis": _TO_LABORATORY * slow,
            "pixel_size_mm": pixel_mm * np.linalg.norm([fast, slow], axis=1),
            "size": _size(section),
        }

    def _bad_boxes(self, region: _Section) -> list[list[int]]:
        panels = list(enumerate(self._panels.values()))
        if "min_x" in region.values:
            return [box for pair in panels for box in _boxes_in_laboratory(region, *pair).tolist()]
        if "panel" in region.values:
            if region.text("panel") not in self._panels:
                raise region.refuse("panel", "there is no such panel; is the file cut short?")
            panels = [panels[list(self._panels).index(region.text("panel"))]]
        return [
            [index, *(end - panel.extent(a)[0] for a in ("fs", "ss") for end in region.extent(a))]
            for index, panel in panels
        ]


def _size(panel: _Section) -> list[int]:
    return [high - low for low, high in map(panel.extent, ("fs", "ss"))]


def _own_boxes(index: int, panel: _Section) -> list[list[int]]:
    """What a panel's own keys mask."""
    fast, slow = _size(panel)
    if panel.values.get("no_index", "0").lower() not in ("0", "false"):
        return [[index, 0, fast, 0, slow]]
    edge = panel.whole("mask_edge_pixels", 0)
    columns = [[index, begin, begin + edge, 0, slow] for begin in (0, fast - edge)]
    return columns + [[index, 0, fast, begin, begin + edge] for begin in (0, slow - edge)]


def _boxes_in_laboratory(region: _Section, index: int, panel: _Section) -> Integers:
    """The pixels whose centres lie in a region's ranges of x and y, which are in pixel widths."""
    size = _size(panel)
    _model.require_memory(f"{region.prefix}min_x", 16.0 * size[0] * size[1])
    fast, slow = np.arange(size[0]) + 0.5, np.arange(size[1])[:, None] + 0.5
    inside = np.ones(size[::-1], dtype=bool)
    for axis, along_fast, along_slow in zip(
        "xy", panel.vector("fs"), panel.vector("ss"), strict=False
    ):
        at = panel.number(f"corner_{axis}") + along_fast * fast + along_slow * slow
        inside &= (region.number(f"min_{axis}") <= at) & (at <= region.number(f"max_{axis}"))
    return boxes_of_mask(index, inside)
