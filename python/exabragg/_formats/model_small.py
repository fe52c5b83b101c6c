"""Models in the CIF of small molecules and minerals, whose coordinates are fractional."""

import re

import gemmi
import numpy as np

from exabragg._base.unit_cell import standard_vectors
from exabragg._base.values import Floats, warn
from exabragg._formats.atom_names import element_from_name
from exabragg._formats.cif import texts
from exabragg._native._model import InputError

_U_PER_B = 1 / (8 * np.pi**2)
_COMPONENTS = ("11", "22", "33", "12", "13", "23")
_ROWS, _COLUMNS = (0, 1, 2, 0, 0, 1), (0, 1, 2, 1, 2, 2)


def read_small_molecule(
    source: str, block: gemmi.cif.Block
) -> tuple[gemmi.Structure, list[int], list[int]]:
    """The atoms as one residue, their rows, and the order of each site's symmetry or else 0.

    Occupancies stay as CIF has them: that of a full site is 1, also on a special position.
    """
    cell = _cell(source, block)
    count = len(texts(block, "_atom_site.fract_x"))

    def column(name: str, default: float) -> Floats:
        found = _numbers(source, block, f"_atom_site.{name}")
        return np.where(np.isnan(found), default, found) if len(found) else np.full(count, default)

    labels = texts(block, "_atom_site.label") or [""] * count
    places = np.column_stack([column(f"fract_{axis}", np.nan) for axis in "xyz"])
    b_factors = column("U_iso_or_equiv", np.nan) / _U_PER_B
    b_factors = np.where(np.isnan(b_factors), column("B_iso_or_equiv", np.nan), b_factors)
    occupancies, orders = column("occupancy", 1), column("site_symmetry_order", 0)
    tensors = _displacements(source, block, cell)
    flags = texts(block, "_atom_site.calc_flag") or [""] * count
    real = [row for row, flag in enumerate(flags) if flag != "dum"]
    residue = gemmi.Residue()
    residue.name, residue.seqid = "MOL", gemmi.SeqId("1")
    for row, element in zip(real, _elements(source, block, labels, real), strict=True):
        atom = gemmi.Atom()
        atom.name, atom.element, atom.occ = labels[row], gemmi.Element(element), occupancies[row]
        atom.pos = cell.orthogonalize(gemmi.Fractional(*places[row]))
        atom.b_iso = np.nan_to_num(b_factors[row])
        if labels[row] in tensors:
            atom.aniso = tensors[labels[row]]
        residue.add_atom(atom)
    if still := [labels[r] for r in real if np.isnan(b_factors[r]) and labels[r] not in tensors]:
        warn(f"{source}: {len(still)} atoms, such as {still[0]}, have no U or B; 0 is used")
    chain, model, structure = gemmi.Chain("A"), gemmi.Model(1), gemmi.Structure()
    chain.add_residue(residue)
    model.add_chain(chain)
    structure.add_model(model)
    structure.cell = cell
    return structure, real, [int(orders[row]) for row in real]


def _numbers(source: str, block: gemmi.cif.Block, tag: str) -> Floats:
    """Reads numbers, without their uncertainties in brackets. An unknown value is NaN."""
    found = texts(block, tag)
    values = np.array([gemmi.cif.as_number(text) for text in found])
    for text, value in zip(found, values, strict=True):
        if text and not np.isfinite(value):
            raise InputError(f"{source}: {tag.replace('.', '_')} = {text[:40]!r}: give a number")
    return values


def _cell(source: str, block: gemmi.cif.Block) -> gemmi.UnitCell:
    lengths = [_numbers(source, block, f"_cell.length_{axis}") for axis in "abc"]
    angles = [_numbers(source, block, f"_cell.angle_{name}") for name in ("alpha", "beta", "gamma")]
    if not all(map(len, lengths)):
        raise InputError(
            f"{source} has fractional coordinates but no cell: add _cell_length_a to c"
        )
    # CIF's dictionary makes an angle that is not given a right one.
    parameters = [float(found[0]) if len(found) else 90.0 for found in lengths + angles]
    standard_vectors(f"{source}: the cell", parameters)
    return gemmi.UnitCell(*parameters)


def _elements(source: str, block: gemmi.cif.Block, labels: list[str], rows: list[int]) -> list[str]:
    symbols = texts(block, "_atom_site.type_symbol") or [""] * len(labels)
    elements, doubtful = [], []
    for row in rows:
        # A type such as Fe3+ or O2- starts with its element, in any case.
        name = re.sub(r"[^A-Za-z].*", "", symbols[row]) or labels[row]
        element, sure = element_from_name(name.ljust(1), "", aligned=bool(symbols[row]))
        elements.append(element)
        if not sure:
            doubtful.append(f"{labels[row]} as {element}")
    if doubtful:
        warn(
            f"{source} has atoms without an element, whose labels are ambiguous; took "
            f"{', '.join(doubtful[:8])}: give _atom_site_type_symbol"
        )
    return elements


def _displacements(
    source: str, block: gemmi.cif.Block, cell: gemmi.UnitCell
) -> dict[str, gemmi.SMat33f]:
    """Cartesian U by label. CIF gives U, B or β along the reciprocal axes."""
    labels = texts(block, "_atom_site_aniso.label", "_atom_site.label")
    axes = np.array(cell.orth.mat.tolist())
    scaled = axes * cell.reciprocal().parameters[:3]
    for name, frame, factor in (
        ("U", scaled, 1),
        ("B", scaled, _U_PER_B),
        ("beta", axes, 1 / (2 * np.pi**2)),
    ):
        columns = [_numbers(source, block, f"_atom_site_aniso.{name}_{ij}") for ij in _COMPONENTS]
        if not any(map(len, columns)):
            continue
        if any(len(column) != len(labels) for column in columns):
            raise InputError(
                f"{source}: give all of _atom_site_aniso_{name}_11 to _23, with labels"
            )
        tensors = np.zeros((len(labels), 3, 3))
        tensors[:, _ROWS, _COLUMNS] = tensors[:, _COLUMNS, _ROWS] = np.transpose(columns)
        cartesian = factor * (frame @ tensors @ frame.T)[:, _ROWS, _COLUMNS]
        pairs = zip(labels, cartesian, strict=True)
        return {label: gemmi.SMat33f(*u) for label, u in pairs if np.isfinite(u).all()}
    return {}
