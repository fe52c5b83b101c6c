"""Sorts the lines of a CrystFEL geometry into panels, bad regions and keys of the whole file."""

import difflib
import re
from itertools import islice

from exabragg._base.values import PathLike, warn
from exabragg._formats.geom_section import Section
from exabragg._formats.tables import existing_file
from exabragg._native._model import InputError

_LARGEST_FILE = 64 << 20
_MOST_WARNINGS = 10
_ASSIGNMENT = re.compile(r"(?:([^\s=/]+)/)?(\w[^\s=/]*)\s*=\s*(.*)")

_EXTENT_KEYS = ("min_fs", "max_fs", "min_ss", "max_ss")
_PANEL_KEYS = (
    *_EXTENT_KEYS,
    *("corner_x", "corner_y", "coffset", "res", "fs", "ss", "no_index", "mask_edge_pixels"),
)
_REGION_KEYS = (*_EXTENT_KEYS, "min_x", "max_x", "min_y", "max_y", "panel")
_WAVELENGTH_KEYS = ("photon_energy", "wavelength", "electron_voltage")
_FILE_KEYS = (*_WAVELENGTH_KEYS, "clen", "detector_shift_x", "detector_shift_y")
# These say how to read or process measured images, in today's CrystFEL or in an earlier one.
_READING_KEYS = re.compile(
    r"data|dim\d+|adu_per_(eV|photon)|max_adu|saturation_map(_file)?|badrow_direction|rigid_group"
    r"|flag_(equal|lessthan|morethan)|mask(_bad|_good|_file|\d_(data|file|goodbits|badbits))?"
)
_OLD_NAMES = {
    "mask": "mask0_data",
    "mask_file": "mask0_file",
    "mask_good": "mask0_goodbits",
    "mask_bad": "mask0_badbits",
}
_GROUP = re.compile(r"(?:rigid_)?group_(?!collection_)(.+)")
_UNUSED_FILE_KEYS = re.compile(
    r"(photon_energy_)?bandwidth|peak_list(_type)?|peak_info_location|group_.*|rigid_group.*"
)
_RAIL = "as in CrystFEL since 0.10; move the corners and coffset to where they are at this clen"
_RETIRED = {
    "rail_direction": _RAIL,
    "clen_for_centering": _RAIL,
    "photon_energy_scale": "as in CrystFEL since 0.10; give the corrected photon_energy",
}


def _assign_for_reading(values: dict[str, str], key: str, value: str) -> None:
    """Flags add up, and one kind of gain replaces the other."""
    if key.startswith("flag_"):
        value = f"{values.get(key, '')} {value}".strip()
    for rival in ("adu_per_eV", "adu_per_photon") if key.startswith("adu_") else ():
        values.pop(rival, None)
    values[_OLD_NAMES.get(key, key)] = value


class Statements:
    """A file's sections. Of two values for one key the later holds, as in CrystFEL.

    Attributes:
        top: The keys of the whole file, wherever in it they stand.
        panels: Each begins with the panel keys that stand alone above its first line.
        keys: Every key that the file has, in any section.
        groups: The names of each one's panels and groups.
    """

    def __init__(self, key: str, path: PathLike, text: str | None = None) -> None:
        """With a `text`, the path only names it."""
        self.source = f"{key}: {path}"
        if text is None:
            if (file := existing_file(key, path)).stat().st_size > _LARGEST_FILE:
                raise InputError(f"{self.source} is over 64 MiB: give a .geom or a .expt file")
            text = file.read_text(encoding="utf-8-sig", errors="replace")
        self.groups: dict[str, list[str]] = {}
        self.top = Section(f"{self.source}: ", {})
        self.panels: dict[str, Section] = {}
        self.bad_regions: dict[str, Section] = {}
        self.keys: set[str] = set()
        self._defaults: dict[str, str] = {}
        self._lines_of_late_defaults: dict[str, int] = {}
        self._doubts: dict[str, str] = {}
        self._line = 0
        for line in text.split("\n"):
            self._line += 1
            if statement := line.partition(";")[0].strip():
                self._assign(statement)
        if not self.panels:
            raise InputError(f"{self.source} has no panels: give a whole CrystFEL .geom file")
        for doubt in islice(self._doubts.values(), _MOST_WARNINGS):
            warn(doubt)
        # The format has no end mark, and half a file may read as a smaller detector.
        last = text.rpartition("\n")[2]
        if last.partition("/")[0] in self.panels:
            warn(f"{self.source} ends in {last[:60]!r} with no line break: is it cut short?")

    def require_no_late_defaults(self) -> None:
        """Refuses, as CrystFEL does, a value for all panels that comes too late to reach one."""
        for key, line in self._lines_of_late_defaults.items():
            value = self._defaults[key]
            if any(panel.values.get(key) != value for panel in self.panels.values()):
                raise InputError(
                    f"{self.source}, line {line}: {key} = {value[:80]} is only for panels that are "
                    "first named below it, and there are none: move it above the panels"
                )

    def _assign(self, statement: str) -> None:
        if not (match := _ASSIGNMENT.fullmatch(statement)):
            raise InputError(
                f"{self.source}, line {self._line}: {statement[:60]!r} is not `key = value`: "
                "give a CrystFEL .geom file, whose comments begin with ;, or a DIALS .expt file"
            )
        name, key, value = match.groups()
        self.keys.add(key)
        if name is None:
            self._assign_alone(key, value)
        elif name.startswith("bad"):
            region = self.bad_regions.setdefault(name, Section(f"{self.source}: {name}/", {}))
            if key in _REGION_KEYS:
                region.values[key] = value
            else:
                self._ignore(f"{name}/", key, _REGION_KEYS)
        else:
            self._assign_to_panel(name, key, value)

    def _assign_alone(self, key: str, value: str) -> None:
        top = self.top.values
        if key in _PANEL_KEYS:
            self._defaults[key] = value
            self._lines_of_late_defaults[key] = self._line
        elif key in _FILE_KEYS:
            if key == "clen" and self.panels and top.get(key, value) != value:
                self._doubt(
                    "two clens",
                    f"clen = {value[:80]} holds for every panel, also for those above it, as in "
                    "CrystFEL since 0.11: give one clen, and a coffset for each panel that differs",
                )
            for rival in _WAVELENGTH_KEYS if key in _WAVELENGTH_KEYS else ():
                top.pop(rival, None)
            top[key] = value
        elif _READING_KEYS.fullmatch(key):
            _assign_for_reading(self._defaults, key, value)
        elif group := _GROUP.fullmatch(key):
            self.groups[group[1]] = [each.strip() for each in value.split(",")]
        elif not _UNUSED_FILE_KEYS.fullmatch(key):
            self._ignore("", key, (*_FILE_KEYS, *_PANEL_KEYS))

    def _assign_to_panel(self, name: str, key: str, value: str) -> None:
        if name not in self.panels:
            self.panels[name] = Section(f"{self.source}: {name}/", dict(self._defaults))
            self._lines_of_late_defaults.clear()
        if key == "clen":
            self._doubt(
                "a panel's clen",
                f"{name}/clen is used for that panel, but CrystFEL refuses it since 0.11: "
                "give one clen for the file, and a coffset for each panel that differs",
            )
        if key in _PANEL_KEYS or key == "clen":
            self.panels[name].values[key] = value
        elif _READING_KEYS.fullmatch(key):
            _assign_for_reading(self.panels[name].values, key, value)
        else:
            self._ignore(f"{name}/", key, _PANEL_KEYS)

    def _ignore(self, prefix: str, key: str, allowed: tuple[str, ...]) -> None:
        """Warns of a key that is unknown, or that stands where it has no meaning."""
        if key in self._doubts or len(self._doubts) >= _MOST_WARNINGS:
            return
        if key in _RETIRED:
            reason = _RETIRED[key]
        elif key in _FILE_KEYS or _UNUSED_FILE_KEYS.fullmatch(key):
            reason = f"since it is a key of the whole file: write it without {prefix[:60]}"
        elif key in _PANEL_KEYS or _READING_KEYS.fullmatch(key):
            reason = "since it is a panel's key, and a name that begins with bad is a bad region's"
        elif key in _REGION_KEYS:
            reason = "since it is a bad region's key: put it under a name that begins with bad"
        else:
            similar = difflib.get_close_matches(key[:60].lower(), allowed, n=1)
            remedy = f"is it {similar[0]}?" if similar else "correct or remove it"
            reason = f"since CrystFEL has no such key: {remedy}"
        self._doubt(key, f"{prefix[:60]}{key[:60]} is ignored, {reason}")

    def _doubt(self, kind: str, message: str) -> None:
        """A file may repeat a fault for every panel, so each kind is reported once."""
        self._doubts.setdefault(kind, f"{self.source}, line {self._line}: {message}")
