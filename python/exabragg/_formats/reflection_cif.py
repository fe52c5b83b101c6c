"""The columns of an SF-mmCIF file."""

from collections.abc import Iterator

import gemmi
import numpy as np
from numpy.typing import NDArray

from exabragg._base.symmetry import Indices, Symmetry, keys
from exabragg._formats.cif import cif_document, texts
from exabragg._formats.reflection_columns import Column, ColumnKind, ModelGivenError, unmerged
from exabragg._formats.reflection_lists import without_placeholders
from exabragg._formats.stated_symmetry import statement_of
from exabragg._native._model import InputError

# Each has the tag of its uncertainty. In this order a difference follows its mean.
_TAGS = {
    "F_meas": (ColumnKind.AMPLITUDE, "F_meas_sigma"),
    "F_meas_au": (ColumnKind.AMPLITUDE, "F_meas_sigma_au"),
    "pdbx_anom_difference": (ColumnKind.DIFFERENCE, "pdbx_anom_difference_sigma"),
    "pdbx_F_plus": (ColumnKind.AMPLITUDE, "pdbx_F_plus_sigma"),
    "pdbx_F_minus": (ColumnKind.AMPLITUDE, "pdbx_F_minus_sigma"),
    "intensity_meas": (ColumnKind.INTENSITY, "intensity_sigma"),
    "F_squared_meas": (ColumnKind.INTENSITY, "F_squared_sigma"),
    "pdbx_I_plus": (ColumnKind.INTENSITY, "pdbx_I_plus_sigma"),
    "pdbx_I_minus": (ColumnKind.INTENSITY, "pdbx_I_minus_sigma"),
    "F_calc": (ColumnKind.AMPLITUDE, ""),
    "F_calc_au": (ColumnKind.AMPLITUDE, ""),
    "pdbx_F_calc_with_solvent": (ColumnKind.AMPLITUDE, ""),
    "intensity_calc": (ColumnKind.INTENSITY, ""),
    "F_squared_calc": (ColumnKind.INTENSITY, ""),
}
_MOST_DATA_SETS = 100


def cif_columns(source: str, text: str, *, overridden: bool) -> list[Column]:
    document = cif_document(source, text)
    model = any(texts(block, "_atom_site.Cartn_x", "_atom_site.fract_x") for block in document)
    blocks = [block for block in gemmi.as_refln_blocks(document) if block]
    merged = [block for block in blocks if block.is_merged()]
    if blocks and not merged:
        raise unmerged(source, "it has only _diffrn_refln")
    if not merged:
        remedy = "give it as structure_factors.model" if model else "give an SF-mmCIF file"
        kind = ModelGivenError if model else InputError
        raise kind(f"{source} has no merged reflections (_refln.index_h): {remedy}")
    stated = [
        statement_of(block.block, block.cell).symmetry(source, overridden=overridden)
        for block in merged
    ]
    columns: list[Column] = []
    for block, own in zip(merged, stated, strict=True):
        # A later block may leave the space group to the first.
        operations = stated[0].operations if own.operations is None else own.operations
        columns += _columns(block, Symmetry(own.unit_cell, operations), first=block is merged[0])
    return columns


def _columns(block: gemmi.ReflnBlock, symmetry: Symmetry, *, first: bool) -> Iterator[Column]:
    indices, tags = block.make_miller_array(), {tag.lower() for tag in block.column_labels()}
    prefix = "" if first else f"{block.block.name}/"
    for name, rows, wavelength_A in _data_sets(block.block, indices, symmetry):
        listed = indices[rows]
        for tag, (kind, sigma) in _TAGS.items():
            if tag.lower() not in tags:
                continue
            values = block.make_float_array(tag)[rows]
            for each in (sigma, f"{tag}_sigma"):
                if each.lower() in tags:
                    values = without_placeholders(values, block.make_float_array(each)[rows])
            label = prefix + name + tag
            yield Column(label, kind, listed, values, symmetry, first, wavelength_A)


def _data_sets(
    block: gemmi.cif.Block, indices: Indices, symmetry: Symmetry
) -> Iterator[tuple[str, NDArray[np.bool_], float]]:
    """Gives each data set's prefix, rows and wavelength. Sets that share no reflection are one."""
    ids = {}
    for what in ("crystal", "wavelength"):
        found = texts(block, f"_refln.{what}_id")
        if len(set(found)) > 1:
            ids[what] = found
    rows = zip(*ids.values(), strict=True)
    names, sets = np.unique(np.array(list(rows)), axis=0, return_inverse=True)
    if 1 < len(names) <= _MOST_DATA_SETS:
        orbits = keys(indices) if symmetry.operations is None else symmetry.orbits(indices)
        if sum(len(np.unique(orbits[sets == n])) for n in range(len(names))) > len(set(orbits)):
            listed = (
                texts(block, f"_diffrn_radiation_wavelength.{t}") for t in ("id", "wavelength")
            )
            wavelengths = dict(zip(*listed, strict=False))
            for number, values in enumerate(names.tolist()):
                own = dict(zip(ids, values, strict=True))
                wavelength_A = gemmi.cif.as_number(
                    wavelengths.get(own.get("wavelength", ""), ""), 0
                )
                yield "".join(f"{k}_{v}/" for k, v in own.items()), sets == number, wavelength_A
            return
    yield "", np.ones(len(indices), bool), 0
