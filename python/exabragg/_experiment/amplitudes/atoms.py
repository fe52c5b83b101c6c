"""The atoms of a crystal's asymmetric unit, from a PDB or mmCIF file."""

from collections.abc import Sequence
from dataclasses import dataclass

import gemmi
import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.symmetry import Symmetry
from exabragg._base.values import Floats, PathLike, note, warn
from exabragg._experiment.amplitudes.dispersion import Group, Sites, element_group
from exabragg._experiment.amplitudes.free_atoms import CALCULATED_ELEMENTS
from exabragg._formats.reflection_files import CIF_BLOCK, cif_document, reading, text_of
from exabragg._formats.tables import existing_file
from exabragg._native import _model
from exabragg._native._model import InputError

_KEY = "structure_factors.model"
_SPECIAL_POSITION_A = 0.5
_LARGEST_B_A2 = 1e4
_BYTES_PER_ATOM = 600


@dataclass(frozen=True)
class Scatterers:
    """Atoms of one element that share f' and f"."""

    element: gemmi.Element
    group: Group | None
    atoms: list[gemmi.Atom]


@dataclass(frozen=True)
class AtomicModel:
    source: str
    model: gemmi.Model
    """In the standard orthogonal frame of the cell."""
    cell: gemmi.UnitCell
    space_group: gemmi.SpaceGroup
    symmetry: Symmetry

    def scatterers(self, sites: Sequence[Sites]) -> list[Scatterers]:
        """Every atom once: those of `sites` in their order, then the rest by element."""
        self._number_by_sites(sites)
        found: dict[tuple[int, int], list[gemmi.Atom]] = {}
        for place in self.model.all():
            atom = place.atom
            found.setdefault((atom.serial, atom.element.atomic_number), []).append(atom)
        result = []
        for (position, z), atoms in sorted(found.items()):
            element = gemmi.Element(z)
            if element.it92 is None:
                raise InputError(f"{self.source}: no form factor is known for {element.name}")
            if z == 0:
                warn(f"{self.source}: {len(atoms)} atoms of unknown element scatter as oxygen")
            group = sites[position]._group if position < len(sites) else self._default_group(z)
            result.append(Scatterers(element, group, atoms))
        return result

    def _default_group(self, z: int) -> Group | None:
        if z >= CALCULATED_ELEMENTS.stop:
            warn(f"{self.source}: f' and f\" are 0 for Z = {z}, unless sites gives them")
        return element_group(z) if z in CALCULATED_ELEMENTS else None

    def _number_by_sites(self, sites: Sequence[Sites]) -> None:
        """Sets each atom's serial to the position of its sites, or to their count."""
        for place in self.model.all():
            place.atom.serial = len(sites)
        for position, each in enumerate(sites):
            key = f"structure_factors.sites.selection = {each.selection!r}"
            selection = gemmi.Selection(each.selection)
            atoms = [
                atom
                for chain in selection.chains(self.model)
                for residue in selection.residues(chain)
                for atom in selection.atoms(residue)
            ]
            if not atoms:
                raise InputError(
                    f"{key} matches no atom: write an element as '[Fe]', an atom name as "
                    "'//*/*/FE1', or one atom as '//A/201/FE1'"
                )
            for atom in atoms:
                if atom.serial < position:
                    other = sites[atom.serial].selection
                    raise InputError(f"{key} and {other!r} share {atom.name}: select it once")
                atom.serial = position
            elements = ", ".join(sorted({atom.element.name for atom in atoms}))
            note("%s: %d atoms of %s", key, len(atoms), elements)


def read_model(
    path: PathLike, unit_cell: ArrayLike | None, space_group: str | int | None
) -> AtomicModel:
    source, file = f"{_KEY}: {path}", existing_file(_KEY, path)
    with reading(source, "a PDB or mmCIF model"):
        structure = _parse(source, text_of(file))
    if not len(structure) or not structure[0].count_atom_sites():
        raise InputError(
            f"{source} has no atoms: give a PDB or mmCIF model here, and reflections as "
            "structure_factors.files"
        )
    if len(structure) > 1:
        warn(f"{source} holds {len(structure)} models; only the first is used")
        del structure[1:]
    _require_sound_atoms(source, structure[0])
    stated = Symmetry.stated(structure.cell, structure.find_spacegroup())
    symmetry = stated.overridden(unit_cell, space_group)
    if symmetry.unit_cell is None:
        raise InputError(f"{source} has no cell: give structure_factors.unit_cell and space_group")
    if symmetry.space_group is None:
        raise InputError(f"{source} names no known space group: give structure_factors.space_group")
    _apply_ncs(source, structure)
    cell = gemmi.UnitCell(*symmetry.unit_cell)
    if unit_cell is None and structure.cell.explicit_matrices:
        structure[0].transform_pos_and_adp(cell.orth.combine(structure.cell.frac))
    structure.cell, structure.spacegroup_hm = cell, symmetry.space_group.xhm()
    structure.setup_cell_images()
    _share_special_positions(source, structure)
    return AtomicModel(source, structure[0], cell, symmetry.space_group, symmetry)


def _parse(source: str, text: str) -> gemmi.Structure:
    if "\0" in text:
        raise InputError(
            f"{source} is binary or UTF-16: give a PDB or mmCIF model as UTF-8 text here, and "
            "reflections as structure_factors.files"
        )
    if CIF_BLOCK.search(text):
        return gemmi.make_structure_from_block(cif_document(source, text)[0])
    previous, last = ["", *text[-200:].split("\n")][-2:]
    if last.startswith(("ATOM", "HETATM", "ANISOU")) and len(last) < len(previous.rstrip()) - 2:
        raise ValueError("its last line is not whole")
    if text.startswith("HEADER") and "\nEND" not in text:
        if "\nSEQRES" in text:  # A whole entry, not lines that someone picked from one.
            raise ValueError("it has no END record; if it is whole, add one")
        warn(f"{source} has no END record, and may be cut short")
    # Old entries have their code and a line number where the element and charge now are.
    numbered = text.startswith("HEADER") and text[62:66].isalnum() and text[62:66] == text[72:76]
    return gemmi.read_pdb_string(text, max_line_length=72 if numbered else 0)


def form_factor(element: gemmi.Element, stol_squared: Floats) -> Floats:
    """Of the neutral atom: the four Gaussians and the constant of International Tables C."""
    assert element.it92 is not None
    gaussians = zip(element.it92.a, element.it92.b, strict=True)
    return np.asarray(element.it92.c + sum(a * np.exp(-b * stol_squared) for a, b in gaussians))


def principal_b_factors(atom: gemmi.Atom) -> list[float]:
    if atom.aniso.nonzero():
        return [8 * np.pi**2 * u for u in atom.aniso.calculate_eigenvalues()]
    return [atom.b_iso]


def _require_sound_atoms(source: str, model: gemmi.Model) -> None:
    for place in model.all():
        atom = place.atom
        b_factors = principal_b_factors(atom)
        sound = atom.pos.length() < 1e6 and 0 <= atom.occ <= 100
        if not (sound and all(-100 < b <= _LARGEST_B_A2 for b in b_factors)):
            raise InputError(
                f"{source}: atom {place} has position {atom.pos.tolist()}, occupancy "
                f"{atom.occ:g} and B = {max(b_factors):g}: correct it, or remove it"
            )


def _apply_ncs(source: str, structure: gemmi.Structure) -> None:
    """Adds the copies that the file describes but does not list, under their chains' names."""
    copies = sum(not operator.given for operator in structure.ncs)
    if copies:
        atoms = (1 + copies) * structure[0].count_atom_sites()
        _model.require_memory(f"{source} with its NCS copies", _BYTES_PER_ATOM * atoms)
        structure.expand_ncs(gemmi.HowToNameCopiedChain.Dup)
        note("%s: added %d copies by non-crystallographic symmetry", source, copies)


def _share_special_positions(source: str, structure: gemmi.Structure) -> None:
    """An atom on a symmetry element is summed once for each operator that leaves it there.

    Most files allow for that in its occupancy. One that is listed with 1 does not.
    """
    cell, count = structure.cell, 0
    for place in structure[0].all():
        atom = place.atom
        if atom.occ == 1 and (images := cell.is_special_position(atom.pos, _SPECIAL_POSITION_A)):
            atom.occ /= 1 + images
            count += 1
    if count:
        note("%s: %d atoms of occupancy 1 on special positions count once", source, count)
