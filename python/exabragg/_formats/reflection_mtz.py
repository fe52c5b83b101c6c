"""The columns of an MTZ file."""

from collections import Counter
from pathlib import Path

import gemmi
import numpy as np

from exabragg._base.symmetry import Symmetry
from exabragg._formats.reflection_columns import Column, ColumnKind, unmerged
from exabragg._formats.reflection_lists import without_placeholders
from exabragg._formats.stated_symmetry import Statement

_KINDS = {
    "F": ColumnKind.AMPLITUDE,
    "G": ColumnKind.AMPLITUDE,
    "J": ColumnKind.INTENSITY,
    "K": ColumnKind.INTENSITY,
    "D": ColumnKind.DIFFERENCE,
}
_SIGMAS = {"Q", "L", "M"}
_RECORD_BYTES = 80


def mtz_columns(source: str, path: Path, content: bytes, *, overridden: bool) -> list[Column]:
    records = _header(content)
    mtz = gemmi.read_mtz_file(str(path))
    _require_merged(source, mtz)
    indices, data = mtz.make_miller_array(), np.array(mtz.array, float)
    data[data == mtz.valm] = np.nan
    triplets = [record[4:].strip() for record in records if record.startswith("SYMM")]
    stated = Statement(mtz.cell, mtz.spacegroup_name, triplets).symmetry(
        source, overridden=overridden
    )
    columns = []
    for column, label in zip(mtz.columns, _labels(mtz), strict=True):
        if column.type not in _KINDS:
            continue
        values = data[:, column.idx]
        if (sigma := _sigma_of(mtz, column)) is not None:
            values = without_placeholders(values, data[:, sigma])
        columns.append(
            Column(
                label,
                _KINDS[column.type],
                indices,
                values,
                Symmetry.stated(mtz.get_cell(column.dataset_id), stated.operations),
                wavelength_A=column.dataset.wavelength,
                in_electrons="in electrons" in mtz.title,
                has_sigmas=sigma is not None,
            )
        )
    return columns


def _header(content: bytes) -> list[str]:
    """The records up to END. They come last in the file, and gemmi accepts a part of them."""
    start = max(content.rfind(b"VERS MTZ"), 0)
    end = content.find(b"END".ljust(_RECORD_BYTES), start)
    if end < 0:
        raise ValueError("its header has no END record")
    text = content[start:end].decode("latin-1").upper() if start else ""
    records = [text[at : at + _RECORD_BYTES] for at in range(0, len(text), _RECORD_BYTES)]
    for record in records:
        if record.startswith("NCOL"):
            columns, rows = map(int, record.split()[1:3])
            if not 0 <= 4 * columns * rows <= start:
                raise ValueError(f"it is too short for {rows} rows of {columns} columns")
    return records


def _require_merged(source: str, mtz: gemmi.Mtz) -> None:
    """Refuses unmerged data, even from programs that drop the headers of the batches."""
    if len(mtz.batches):
        raise unmerged(source, "it has batches")
    for column in mtz.columns:
        is_marker = column.type in ("B", "Y") or column.label.upper() in ("BATCH", "M/ISYM")
        if is_marker and len(np.unique(column.array)) > 1:
            raise unmerged(source, f"it has the column {column.label}")


def _labels(mtz: gemmi.Mtz) -> list[str]:
    """Labels the columns. A repeated label gets its data set's name or, failing that, number."""
    labels = mtz.column_labels()
    for field in ("dataset_name", "id"):
        uses = Counter(labels)
        labels = [
            f"{getattr(column.dataset, field)}/{column.label}" if uses[label] > 1 else label
            for column, label in zip(mtz.columns, labels, strict=True)
        ]
    return labels


def _sigma_of(mtz: gemmi.Mtz, column: gemmi.Mtz.Column) -> int | None:
    """The place of the column that is named as its uncertainty, or else follows it."""
    sigmas = [c for c in mtz.columns if c.type in _SIGMAS and c.dataset_id == column.dataset_id]
    named = [c.idx for c in sigmas if c.label.upper() == f"SIG{column.label.upper()}"]
    return next(iter(named or [c.idx for c in sigmas if c.idx == column.idx + 1]), None)
