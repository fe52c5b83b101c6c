"""What a model's cell holds, for the crystal's absorption and its own background."""

from collections import defaultdict
from typing import Any, TypeAlias

import gemmi

from exabragg._experiment.amplitudes.atoms import AtomicModel, principal_b_factors
from exabragg._native import _model

CellContents: TypeAlias = tuple[dict[Any, float], float, float, bool]
"""The arguments of `_model.Contents`, as plain values that a pickle can keep."""

_HYDROGENS_IN_PROTEIN, _HYDROGENS_IN_NUCLEIC_ACID = 1.0, 0.55
"""For each other atom."""
_LEAST_LISTED = 0.6
"""A model with less than this share of the usual hydrogens lists only the polar ones, or none."""


def cell_contents(model: AtomicModel, added_b_A2: float) -> CellContents:
    """A macromolecule's waters count as solvent, and its missing hydrogens are added."""
    atoms: dict[int, float] = defaultdict(float)
    usual_hydrogens = b_sum = b_weight = 0.0
    for residue in (residue for chain in model.model for residue in chain):
        if residue.is_water() and not model.is_small_molecule:
            continue
        known = gemmi.find_tabulated_residue(residue.name)
        is_nucleic = known is not None and known.is_nucleic_acid()
        hydrogens = _HYDROGENS_IN_NUCLEIC_ACID if is_nucleic else _HYDROGENS_IN_PROTEIN
        for atom in residue:
            z = min(atom.element.atomic_number or 8, _model.HEAVIEST_ELEMENT)
            atoms[z] += atom.occ
            if z > 1:
                b_sum += atom.occ * sum(b := principal_b_factors(atom)) / len(b)
                b_weight += atom.occ
                usual_hydrogens += atom.occ * hydrogens * (z <= 16)
    if not model.is_small_molecule and atoms[1] < _LEAST_LISTED * usual_hydrogens:
        atoms[1] = usual_hydrogens
    copies = len(model.space_group.operations())
    return (
        {z: copies * count for z, count in sorted(atoms.items())},
        model.cell.volume,
        b_sum / (b_weight or 1) + added_b_A2,
        not model.is_small_molecule,
    )
