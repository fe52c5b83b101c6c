"""Reflections as text: lines `h k l F`, tables with a header, and CrystFEL's lists."""

import re
from collections.abc import Sequence
from dataclasses import replace

import gemmi
import numpy as np

from exabragg._base.symmetry import LARGEST_INDEX, Indices, Symmetry, keys
from exabragg._base.values import note, warn
from exabragg._formats.reflection_columns import (
    Column,
    ColumnKind,
    choose,
    reflections,
    unmerged,
)
from exabragg._formats.reflection_lists import AmplitudeList, without_placeholders
from exabragg._formats.table_quantities import BATCH, INTENSITY, SIGMA
from exabragg._formats.tables import TextTable, parse_table
from exabragg._native._model import InputError

_LAYOUT = "h k l F"
_KINDS = {"F": ColumnKind.AMPLITUDE, INTENSITY: ColumnKind.INTENSITY}
_CRYSTFEL = re.compile(r"\s*CrystFEL reflection list.*\nSymmetry: *(\S*)")
_POINT_GROUP = re.compile(r"([-1-6/m]+)(?:_([HR])|_ua([abc]))?")


def text_reflections(
    source: str, text: str, column: str | Sequence[str] | None, symmetry: Symmetry
) -> AmplitudeList:
    crystfel = _CRYSTFEL.match(text)
    if crystfel:
        text = _crystfel_table(source, text)
    table = parse_table(source, text, _LAYOUT, more=True)
    result = _listed(table, column, symmetry)
    if crystfel and crystfel[1] != "unknown":
        return replace(_by_point_group(result, crystfel[1]), is_expanded=True)
    return result


def _listed(
    table: TextTable, column: str | Sequence[str] | None, symmetry: Symmetry
) -> AmplitudeList:
    _require_merged(table)
    if len(table.headings) > 4 and not any(heading.label for heading in table.headings[4:]):
        raise InputError(
            f"{table.source} has {len(table.headings)} columns: give lines `h k l F`, or name the "
            "columns in a line above them, such as `h k l F sigF` or `h k l I sigI`"
        )
    listed = np.column_stack([table.column(axis) for axis in "hkl"])
    whole = (listed == np.rint(listed)) & (np.abs(listed) <= LARGEST_INDEX)
    table.require(whole.all(axis=1), f"has no Miller index: give whole h k l up to {LARGEST_INDEX}")
    indices = listed.astype(np.int32)
    choice = choose(table.source, _columns(table, indices, symmetry), column)
    _, first, inverse = np.unique(keys(indices), return_index=True, return_inverse=True)
    for each in choice:
        if each.kind is ColumnKind.AMPLITUDE:
            table.require(~(each.values < 0), "has a negative F: give amplitudes from 0 up")
        same = np.isclose(each.values, each.values[first[inverse]], 0, 0, equal_nan=True)
        table.require(same, "lists an index again, with another value: keep one, or merge the data")
    result = reflections(table.source, choice, symmetry)
    if not result.amplitudes.any():
        warn(f"{table.source}: every amplitude is 0")
    return result


def _require_merged(table: TextTable) -> None:
    if "MERGE=FALSE" in table.title:
        raise unmerged(table.source, "XDS marks it with MERGE=FALSE")
    for heading, values in zip(table.headings, table.values.T, strict=True):
        if heading.word == BATCH and np.ptp(values):
            raise unmerged(table.source, f"it has the column {heading.label}")


def _columns(table: TextTable, indices: Indices, symmetry: Symmetry) -> list[Column]:
    """The nth column of uncertainties belongs to the nth of values, if there are as many."""
    words = [heading.word for heading in table.headings]
    places = [place for place, word in enumerate(words) if word in _KINDS]
    sigmas = [place for place, word in enumerate(words) if word == SIGMA]
    if len(sigmas) == len(places):
        sigma_of = dict(zip(places, sigmas, strict=True))
    else:
        sigma_of = {sigma - 1: sigma for sigma in sigmas}
    columns = []
    for place in places:
        values, kind = table.values[:, place], _KINDS[words[place] or ""]
        if place in sigma_of:
            values = without_placeholders(values, table.values[:, sigma_of[place]])
        label = re.sub(r"\s+[(\[][^-+].*", "", table.headings[place].label)  # Without its unit.
        columns.append(Column(label, kind, indices, values, symmetry, has_sigmas=bool(sigmas)))
    return columns


def _crystfel_table(source: str, text: str) -> str:
    """The list without the notes that follow it, and with 0 for a phase that is not known."""
    table, end, _ = text.partition("\nEnd of reflections")
    if not end:
        raise InputError(f"{source} has no line 'End of reflections': the file seems cut short")
    table = table.replace("\nSymmetry:", "\n#", 1)
    return "#" + re.sub(r"(?<=[ \t])-(?=[ \t])", "0", table) + "\n"


def _by_point_group(listed: AmplitudeList, name: str) -> AmplitudeList:
    """Expands by the group that CrystFEL merged in. Its unique axis is c, unless it is named."""
    parts, group = _POINT_GROUP.fullmatch(name), None
    if parts:
        symbol = {"2": "112", "m": "11m", "2/m": "112/m"}.get(parts[1], parts[1])
        group = gemmi.find_spacegroup_by_name(f"R{symbol}:R" if parts[2] == "R" else f"P{symbol}")
    if not parts or group is None:
        raise InputError(
            f"{listed.source} has 'Symmetry: {name}': give one of CrystFEL's point groups there, "
            "such as 422 or 2/m_uab"
        )
    shift = "cba".index(parts[3] or "c")
    turned = np.roll(listed.indices, shift, axis=1)
    expanded = replace(listed, indices=turned, symmetry=Symmetry(None, group.operations()))
    expanded = expanded.prepared(None, 0)
    note("%s: expanded by CrystFEL's point group %s", listed.source, name)
    return replace(
        expanded, indices=np.roll(expanded.indices, -shift, axis=1), symmetry=listed.symmetry
    )
