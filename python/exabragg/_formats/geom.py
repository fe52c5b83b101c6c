"""CrystFEL geometry files, read as version 0.12 reads them in libcrystfel/src/datatemplate.c."""

import re
from functools import cached_property
from typing import Any

import numpy as np

from exabragg._base.values import Floats, PathLike, note, number, warn
from exabragg._formats.geom_masks import masked_boxes
from exabragg._formats.geom_section import Section
from exabragg._formats.geom_statements import Statements
from exabragg._formats.plain_detector import PlainDetector
from exabragg._formats.tables import existing_file
from exabragg._native import _model
from exabragg._native._model import InputError

_MM_PER_UNIT = {"": 1000.0, "m": 1000.0, "mm": 1.0}
_M_PER_UNIT = {"": 1.0, "m": 1.0, "mm": 1e-3}
# CrystFEL's beam runs along +z, and ours along -z.
TO_LABORATORY = np.array([-1, 1, -1])


def is_geom(table: str, path: PathLike, experiment: int | None) -> bool:
    """Whether the `file` of a job's `table` is to be read as CrystFEL's, not as DIALS's."""
    if existing_file(f"{table}.file", path).suffix.lower() in (".expt", ".json"):
        return False
    if experiment is not None:
        raise InputError(f"{table}.experiment is for .expt files: remove it to use {path}")
    return True


class Geom:
    """A geometry file, whose panels are in the order in which it first names them."""

    def __init__(self, key: str, path: PathLike, text: str | None = None) -> None:
        self._file = Statements(key, path, text)
        self._source, self._top, self.panels = self._file.source, self._file.top, self._file.panels

    def require_x_rays(self) -> None:
        if "electron_voltage" in self._top.values:
            raise self._top.refuse("electron_voltage", "give an X-ray beam, by its photon_energy")

    def beam(self) -> dict[str, Any]:
        """Gives the arguments of `Beam`: none if the wavelength is absent or is in the images."""
        self.require_x_rays()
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
        """Gives the detector. If there is a `clen_mm`, it replaces the file's clen."""
        self._file.require_no_late_defaults()
        detector = self._placed(clen_mm, self._shift_m())
        offsets = (each for each in self.panels.values() if "mm" in each.values.get("coffset", ""))
        if in_mm := next(offsets, None):
            warn(
                f"{in_mm.prefix}coffset = {in_mm.text('coffset')} is taken in mm, but CrystFEL "
                "takes the number in m whatever follows it: write it in m"
            )
        if any(re.fullmatch(r"mask|mask\d_data", key) for key in self._file.keys):
            note(f"{self._source} names a mask in HDF5, which is not read: give it as bad_pixels")
        return detector

    def with_images(self, clen_mm: float) -> PlainDetector:
        """The detector at the images' clen, if it has none, and without any shift of theirs."""
        top = self._top
        keys = (f"detector_shift_{axis}" for axis in "xy")
        shift_m = [0 if top.is_in_images(k) else top.quantity(k, _M_PER_UNIT, 0) for k in keys]
        shift_m = shift_m if "detector_shift_x" in top.values else [0, 0]
        return self._placed(None if self.has_clen else clen_mm, np.array(shift_m))

    def header_of(self, key: str, unit: str) -> tuple[str, float] | None:
        """The place in the images that gives a length, and the mm in its unit, or in `unit`."""
        if not self._top.is_in_images(key):
            return None
        place, _, stated = self._top.text(key).partition(" ")
        if (stated := stated.strip() or unit) not in _MM_PER_UNIT:
            raise self._top.refuse(key, "give m or mm after the place")
        return place, _MM_PER_UNIT[stated]

    @cached_property
    def has_clen(self) -> bool:
        """Whether it states the clen of every panel itself."""
        holders = (each if "clen" in each.values else self._top for each in self.panels.values())
        return all("clen" in each.values and not each.is_in_images("clen") for each in holders)

    @cached_property
    def mean_coffset_mm(self) -> float:
        return float(
            np.mean([p.quantity("coffset", _MM_PER_UNIT, 0) for p in self.panels.values()])
        )

    def groups(self) -> dict[str, frozenset[int]]:
        """The numbers of the panels in each group, which comes after the groups that it holds."""
        found = {name: frozenset([number]) for number, name in enumerate(self.panels)}
        for name, members in self._file.groups.items():
            found[name] = frozenset().union(*(found.get(each, ()) for each in members))
        return found

    def _placed(self, clen_mm: float | None, shift_m: Floats) -> PlainDetector:
        sections = self.panels
        corners_px = np.array([_corner_px(section, shift_m) for section in sections.values()])
        panels = [
            _panel(section, corner_px, self._clen_mm(section, clen_mm))
            for section, corner_px in zip(sections.values(), corners_px, strict=True)
        ]
        masked = masked_boxes(sections, corners_px, self._file.bad_regions.values())
        return PlainDetector(self._source, panels, masked, {})

    def _shift_m(self) -> Floats:
        top = self._top
        if "detector_shift_y" in top.values and "detector_shift_x" not in top.values:
            raise top.refuse(
                "detector_shift_y",
                "CrystFEL ignores it without detector_shift_x; add that, as 0, or remove this",
            )
        return np.array([top.quantity(f"detector_shift_{axis}", _M_PER_UNIT, 0) for axis in "xy"])

    def _clen_mm(self, section: Section, given_mm: float | None) -> float:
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


def _corner_px(panel: Section, shift_m: Floats) -> Floats:
    """Gives a panel's x and y in its own pixels, rounded as CrystFEL does for its bad regions."""
    if (pixels_per_m := panel.number("res")) <= 0:
        raise panel.refuse("res", "give the number of pixels in a metre")
    corner_px = np.array([panel.number("corner_x"), panel.number("corner_y")])
    return np.asarray(corner_px + shift_m / (1 / pixels_per_m))


def _panel(section: Section, corner_px: Floats, clen_mm: float) -> dict[str, Any]:
    pixel_mm = 1000 / section.number("res")
    z_mm = clen_mm + section.quantity("coffset", _MM_PER_UNIT, 0)
    fast, slow = section.vector("fs"), section.vector("ss")
    begins, ends = section.extents()
    return {
        "origin_mm": TO_LABORATORY * [*corner_px * pixel_mm, z_mm],
        "fast_axis": TO_LABORATORY * fast,
        "slow_axis": TO_LABORATORY * slow,
        "pixel_size_mm": pixel_mm * np.linalg.norm([fast, slow], axis=1),
        "size": ends - begins,
    }
