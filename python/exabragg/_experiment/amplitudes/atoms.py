"""The atoms of a crystal's asymmetric unit, from a model file."""

from collections.abc import Sequence
from dataclasses import dataclass

import gemmi
import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.symmetry import Symmetry
from exabragg._base.values import Floats, PathLike, note, warn
from exabragg._experiment.amplitudes.dispersion import SiteGroup, Sites, element_group
from exabragg._experiment.amplitudes.free_atoms import CALCULATED_ELEMENTS
from exabragg._formats.ensembles import ensemble_share, joined
from exabragg._formats.model_files import ModelFile, read_model_file
from exabragg._formats.origins import site_orders, with_origin
from exabragg._native import _model
from exabragg._native._model import InputError

_SPECIAL_POSITION_A = 0.5
# A small molecule's coordinates are precise, and its disordered atoms may lie near their images.
_SMALL_SPECIAL_POSITION_A = 0.1
_LARGEST_B_A2 = 1e4
_BYTES_PER_ATOM = 600


@dataclass(frozen=True)
class Scatterers:
    """Atoms of one element that share f' and f"."""

    element: gemmi.Element
    group: SiteGroup | None
    atoms: list[gemmi.Atom]


@dataclass(frozen=True)
class AtomicModel:
    source: str
    model: gemmi.Model
    """Its atoms are in the standard orthogonal frame of the cell."""
    cell: gemmi.UnitCell
    space_group: gemmi.SpaceGroup
    symmetry: Symmetry
    is_small_molecule: bool

    def scatterers(self, sites: Sequence[Sites]) -> list[Scatterers]:
        """Groups the atoms: those of `sites` in their order, and then the rest by element."""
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
            if (position < len(sites) or z > 8) and not any(atom.occ for atom in atoms):
                which = (
                    f"of {sites[position].selection!r}" if position < len(sites) else element.name
                )
                warn(f"{self.source}: all atoms {which} have occupancy 0, and do not scatter")
        return result

    def _default_group(self, z: int) -> SiteGroup | None:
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
    key: str, path: PathLike, unit_cell: ArrayLike | None, space_group: str | int | None
) -> AtomicModel:
    file = read_model_file(key, path)
    source, structure = file.source, file.structure
    for each in structure:
        _require_sound_atoms(source, each)
    share = ensemble_share(source, structure)
    _report_unoccupied(source, structure)
    symmetry = _symmetry(file, unit_cell, space_group)
    assert symmetry.unit_cell is not None
    assert symmetry.operations is not None
    _add_copies(source, structure, "non-crystallographic symmetry", merge_A=0.2)
    cell = gemmi.UnitCell(*symmetry.unit_cell)
    if file.site_orders is not None or (unit_cell is None and structure.cell.explicit_matrices):
        for each in structure:
            each.transform_pos_and_adp(cell.orth.combine(structure.cell.frac))
    _share_special_positions(file, cell, symmetry.operations)
    group = symmetry.space_group
    if group is None:  # gemmi's grids need a group that has a symbol.
        structure.ncs.clear()
        for operator in list(symmetry.operations)[1:]:
            matrix = np.array(operator.float_seitz())
            move = gemmi.Transform(gemmi.Mat33(matrix[:3, :3].tolist()), gemmi.Vec3(*matrix[:3, 3]))
            structure.ncs.append(gemmi.NcsOp(cell.orth.combine(move).combine(cell.frac), "", False))
        _add_copies(
            source, structure, "its operators, which have no symbol, to make it P 1", merge_A=0
        )
        group = gemmi.SpaceGroup("P 1")
        symmetry = Symmetry(symmetry.unit_cell, group.operations())
    model = joined(structure, share)
    return AtomicModel(source, model, cell, group, symmetry, file.site_orders is not None)


def _symmetry(
    file: ModelFile, unit_cell: ArrayLike | None, space_group: str | int | None
) -> Symmetry:
    source, statement = file.source, file.statement
    stated = statement.symmetry(
        source, overridden=space_group is not None, symbol_may_be_edited=file.site_orders is None
    )
    symmetry = stated.overridden(unit_cell, space_group)
    if symmetry.unit_cell is None:
        raise InputError(f"{source} has no cell: give structure_factors.unit_cell and space_group")
    if symmetry.operations is None:
        raise InputError(f"{source} names no known space group: give structure_factors.space_group")
    symbol = statement.symbol if space_group is None else str(space_group)
    return with_origin(source, symbol, symmetry, file.clues, file.structure)


def form_factor(element: gemmi.Element, stol_squared: Floats) -> Floats:
    """Gives a neutral atom's f₀, from the Gaussians and the constant of International Tables C."""
    assert element.it92 is not None
    gaussians = zip(element.it92.a, element.it92.b, strict=True)
    return np.asarray(element.it92.c + sum(a * np.exp(-b * stol_squared) for a, b in gaussians))


def principal_b_factors(atom: gemmi.Atom) -> list[float]:
    if atom.aniso.nonzero():
        return [8 * np.pi**2 * u for u in atom.aniso.calculate_eigenvalues()]
    return [atom.b_iso]


def _atoms_of(structure: gemmi.Structure) -> list[gemmi.Atom]:
    return [place.atom for model in structure for place in model.all()]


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


def _report_unoccupied(source: str, structure: gemmi.Structure) -> None:
    """Many deposited models have a few atoms of occupancy 0, so only a large share is a warning."""
    atoms = np.array([(atom.element.atomic_number or 8, atom.occ) for atom in _atoms_of(structure)])
    electrons, empty = atoms[:, 0], atoms[:, 1] == 0
    if empty.all():
        raise InputError(f"{source}: every atom has occupancy 0, so none scatters: set them to 1")
    message = f"{source}: {empty.sum()} of {len(empty)} atoms have occupancy 0, and do not scatter"
    if electrons[empty].sum() > electrons.sum() / 4:
        warn(message)
    elif empty.any():
        note("%s", message)


def _add_copies(source: str, structure: gemmi.Structure, cause: str, merge_A: float) -> None:
    """Adds the copies of `structure.ncs` that are not listed, under their chains' names.

    Copies of an atom that lie within `merge_A` of each other become one.
    """
    copies = sum(not operator.given for operator in structure.ncs)
    if copies:
        atoms = (1 + copies) * sum(each.count_atom_sites() for each in structure)
        _model.require_memory(f"{source} with its {copies} copies", _BYTES_PER_ATOM * atoms)
        structure.expand_ncs(gemmi.HowToNameCopiedChain.Dup, merge_dist=merge_A)
        note("%s: added %d copies by %s", source, copies, cause)


def _share_special_positions(
    file: ModelFile, cell: gemmi.UnitCell, operations: gemmi.GroupOps
) -> None:
    """Lowers the occupancy of an atom on a symmetry element, which several operators would sum.

    Most macromolecular files allow for that in its occupancy. One that is listed with 1 does not,
    and a small molecule's CIF never does.
    """
    atoms = _atoms_of(file.structure)
    reach = _SPECIAL_POSITION_A if file.site_orders is None else _SMALL_SPECIAL_POSITION_A
    orders = site_orders(atoms, cell, list(operations), reach)
    if file.site_orders is None:
        orders[[atom.occ != 1 for atom in atoms]] = 1
    else:
        orders[np.equal(file.site_orders, 1)] = 1
    shared = np.flatnonzero(orders > 1)
    for row in shared:
        atoms[row].occ /= orders[row]
    if len(shared):
        note("%s: %d atoms on special positions count once", file.source, len(shared))
