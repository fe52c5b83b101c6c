"""Reflection files: MTZ, SF-mmCIF and text. A file's content shows its format."""

import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import gemmi
import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.symmetry import LARGEST_INDEX, Indices, Symmetry, keys
from exabragg._base.values import Floats, PathLike, warn
from exabragg._formats.reflection_columns import Column, Kind, choose, reflections
from exabragg._formats.reflection_lists import Reflections
from exabragg._formats.tables import existing_file, read_table
from exabragg._native._model import InputError

_KEY = "structure_factors.files"
CIF_BLOCK = re.compile(r"^[ \t]*data_\S*\s+(#.*\s+)*(_|loop_)", re.I | re.M)
_MTZ_KINDS = {
    "F": Kind.AMPLITUDE,
    "G": Kind.AMPLITUDE,
    "J": Kind.INTENSITY,
    "K": Kind.INTENSITY,
    "D": Kind.DIFFERENCE,
}
_MTZ_SIGMAS = "QLM"
# In this order a difference follows its mean.
_CIF_KINDS = {
    "F_meas": Kind.AMPLITUDE,
    "F_meas_au": Kind.AMPLITUDE,
    "pdbx_anom_difference": Kind.DIFFERENCE,
    "pdbx_F_plus": Kind.AMPLITUDE,
    "pdbx_F_minus": Kind.AMPLITUDE,
    "intensity_meas": Kind.INTENSITY,
    "F_squared_meas": Kind.INTENSITY,
    "pdbx_I_plus": Kind.INTENSITY,
    "pdbx_I_minus": Kind.INTENSITY,
    "F_calc": Kind.AMPLITUDE,
    "F_calc_au": Kind.AMPLITUDE,
    "pdbx_F_calc_with_solvent": Kind.AMPLITUDE,
    "intensity_calc": Kind.INTENSITY,
    "F_squared_calc": Kind.INTENSITY,
}
_INTENSITY_LABEL = re.compile(r"I($|[^a-z]|mean|obs|calc|hkl|nt)|F.{0,2}(2|²|sq)$", re.I)
_AMPLITUDE_LABEL = re.compile(r"\|?F(?!ree|lag|om)|amp", re.I)


@contextmanager
def reading(source: str, expected: str) -> Iterator[None]:
    """Words what gemmi and gzip raise for a damaged file."""
    try:
        yield
    except InputError:
        raise
    except (RuntimeError, ValueError, IndexError, OSError, EOFError, zlib.error) as error:
        cause = re.sub(r"^string:(\d+)\S*", r"line \1:", str(error))
        raise InputError(f"{source} is cut short, damaged or not {expected} ({cause})") from None


def text_of(path: Path, size: int = -1) -> str:
    with io.TextIOWrapper(_open(path), encoding="utf-8-sig", errors="replace") as file:
        return file.read(size)


def _open(path: Path) -> gzip.GzipFile | io.BufferedReader:
    return gzip.open(path) if path.suffix == ".gz" else path.open("rb")


def cif_document(source: str, text: str) -> gemmi.cif.Document:
    document = gemmi.cif.read_string(text)
    *before, last = text[-4000:].split("\n")[-11:]
    if last.strip() and not last.lstrip().startswith("#"):
        # The archive ends every row with a space.
        if len(before) == 10 and all(line.endswith(" ") for line in before) and last[-1] != " ":
            raise ValueError("its last row is not whole; if it is, add a line break")
        warn(f"{source} ends without a line break, and may be cut short")
    return document


def read_reflections(
    path: PathLike,
    column: str | Sequence[str] | None,
    unit_cell: ArrayLike | None,
    space_group: str | int | None,
) -> Reflections:
    source, file = f"{_KEY}: {path}", existing_file(_KEY, path)
    with reading(source, "a reflection file"):
        head = text_of(file, 1 << 16)
        if head.startswith("MTZ ") and "\0" in head:
            columns = _mtz_columns(source, file)
        elif CIF_BLOCK.search(head):
            columns = _cif_columns(source, file)
        elif re.search(r"^(CRYST1|ATOM  |HETATM|HEADER    )", head, re.M):
            raise InputError(f"{source} is a model: give it as structure_factors.model")
        else:
            return _read_text(file, column, Symmetry().overridden(unit_cell, space_group))
    choice = choose(source, columns, column)
    symmetry = choice[0].symmetry.overridden(unit_cell, space_group)
    if symmetry.operations is None:
        raise InputError(f"{source} names no space group: give structure_factors.space_group")
    return reflections(source, choice, symmetry)


def _mtz_columns(source: str, path: Path) -> list[Column]:
    with _open(path) as file:
        # The header comes last, and gemmi accepts a part of it.
        if b"END".ljust(80) not in file.read():
            raise ValueError("its header has no END record")
    mtz = gemmi.read_mtz_file(str(path))
    if len(mtz.batches):
        raise InputError(f"{source} is unmerged: merge it first, as dials.merge or aimless do")
    indices, data = mtz.make_miller_array(), np.array(mtz.array, float)
    data[data == mtz.valm] = np.nan
    uses = Counter(mtz.column_labels())
    types = [column.type for column in mtz.columns]
    columns = []
    for position, column in enumerate(mtz.columns):
        if column.type not in _MTZ_KINDS:
            continue
        values = data[:, position]
        if set(types[position + 1 : position + 2]) & set(_MTZ_SIGMAS):
            values = _without_placeholders(values, data[:, position + 1])
        label = column.label
        if uses[label] > 1:
            label = f"{column.dataset.dataset_name}/{label}"
        symmetry = Symmetry.stated(mtz.get_cell(column.dataset_id), mtz.spacegroup)
        columns.append(Column(label, _MTZ_KINDS[column.type], indices, values, symmetry))
    return columns


def _without_placeholders(values: Floats, sigmas: Floats) -> Floats:
    """Among measurements, 0 ± 0 marks one that was not made."""
    return np.where((values == 0) & (sigmas <= 0) & (sigmas > 0).any(), np.nan, values)


def _cif_columns(source: str, path: Path) -> list[Column]:
    document = cif_document(source, text_of(path))
    model = any(len(block.find_values("_atom_site.Cartn_x")) for block in document)
    blocks = [block for block in gemmi.as_refln_blocks(document) if block and block.is_merged()]
    if not blocks:
        remedy = "give it as structure_factors.model" if model else "give an SF-mmCIF file"
        raise InputError(f"{source} has no merged reflections (_refln.index_h): {remedy}")
    columns = []
    for block in blocks:
        primary = block is blocks[0]
        indices, tags = block.make_miller_array(), {tag.lower() for tag in block.column_labels()}
        symmetry = Symmetry.stated(block.cell, block.spacegroup)
        for tag, kind in _CIF_KINDS.items():
            if tag.lower() in tags:
                values = block.make_float_array(tag)
                if f"{tag.lower()}_sigma" in tags:
                    values = _without_placeholders(values, block.make_float_array(f"{tag}_sigma"))
                label = tag if primary else f"{block.block.name}/{tag}"
                columns.append(Column(label, kind, indices, values, symmetry, primary))
    return columns


def _read_text(path: Path, column: str | Sequence[str] | None, symmetry: Symmetry) -> Reflections:
    table = read_table(_KEY, path, "h k l F", more=True)
    labels = _text_labels(table.source, table.labels, table.values.shape[1])
    axes = [[label.lower() for label in labels].index(axis) for axis in "hkl"]
    listed = table.values[:, axes]
    whole = (listed == np.rint(listed)) & (np.abs(listed) <= LARGEST_INDEX)
    table.require(whole.all(axis=1), f"has no Miller index: give whole h k l up to {LARGEST_INDEX}")
    indices = listed.astype(np.int32)
    columns = [
        Column(label, kind, indices, values, symmetry)
        for label, values in zip(labels, table.values.T, strict=True)
        if (kind := _text_kind(label))
    ]
    choice = choose(table.source, columns, column)
    _, first, inverse = np.unique(keys(indices), return_index=True, return_inverse=True)
    for each in choice:
        if each.kind is Kind.AMPLITUDE:
            table.require(each.values >= 0, "has a negative F: give amplitudes from 0 up")
        same = each.values == each.values[first[inverse]]
        table.require(same, "lists an index again, with another value: keep one")
    result = reflections(table.source, choice, symmetry)
    if not result.amplitudes.any():
        warn(f"{table.source}: every amplitude is 0")
    if symmetry.operations is None and _seems_asymmetric_unit(result.indices):
        warn(
            f"{table.source} seems to hold only an asymmetric unit, and no symmetry or Friedel "
            "mates are added: give structure_factors.space_group to add them"
        )
    return result


def _text_labels(source: str, header: tuple[str, ...], count: int) -> tuple[str, ...]:
    """The header where it names h, k, l and the values; otherwise the four usual columns."""
    if {"h", "k", "l"} <= {label.lower() for label in header} and any(map(_text_kind, header)):
        return header
    if count > 4:
        raise InputError(
            f"{source} has {count} columns: give lines `h k l F`, or name the columns in a "
            "line above them, such as `h k l F sigF` or `h k l I sigI`"
        )
    return "h", "k", "l", "F"


def _text_kind(label: str) -> Kind | None:
    if _INTENSITY_LABEL.match(label):
        return Kind.INTENSITY
    return Kind.AMPLITUDE if _AMPLITUDE_LABEL.match(label) else None


def _seems_asymmetric_unit(indices: Indices) -> bool:
    """Most Friedel mates are missing or, from a list that is more than a thin shell, octants."""
    packed = keys(indices)
    if len(packed) >= 10 and np.isin(-packed, packed).mean() < 0.25:
        return True
    general = indices[indices.all(axis=1)]
    if len(general) < 200 or len(np.unique(keys(np.sign(general)))) > 4:
        return False
    steps = keys(2 * np.eye(3, dtype=np.int32))
    return bool(np.isin(packed[:, np.newaxis] + steps, packed).all(axis=1).mean() > 0.4)
