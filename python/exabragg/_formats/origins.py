"""Which of its space group's two origins a model's coordinates are counted from.

24 groups have two. Amplitudes in a list do not depend on the choice, but those of atoms do.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import gemmi
import numpy as np

from exabragg._base.symmetry import Symmetry
from exabragg._base.values import Integers, note
from exabragg._formats.cif import texts
from exabragg._native._model import InputError

_SAME_PLACE_A = 0.1


@dataclass(frozen=True)
class Clues:
    """What a file says that fits one origin alone."""

    triplets: Sequence[str] = ()
    code: str = ""
    """The origin's own number."""
    multiplicities: Sequence[int] = ()
    """How often each atom occurs in the cell, or 0 where that is not stated."""
    contents: dict[str, float] = field(default_factory=dict)
    """The atoms in the cell, by element."""


def clues_of(block: gemmi.cif.Block, triplets: Sequence[str], rows: Sequence[int]) -> Clues:
    """Reads a small molecule's CIF, whose atoms are in these `rows`."""
    code = texts(block, "_space_group.IT_coordinate_system_code")
    counts = texts(
        block,
        "_atom_site.site_symmetry_multiplicity",
        "_atom_site.symmetry_multiplicity",
        "_atom_site.Wyckoff_symbol",
        "_atom_site.Wyckoff_label",
    )
    leading = [re.match(r"\d{0,4}", text) for text in counts]
    multiplicities = [int(found[0] or 0) if found else 0 for found in leading]
    units = [gemmi.cif.as_number(text) for text in texts(block, "_cell.formula_units_Z")]
    formula = " ".join(texts(block, "_chemical_formula.sum"))
    contents = {
        element: float(count or 1) * units[0]
        for element, count in re.findall(r"([A-Z][a-z]?)(\d*\.?\d+)?", formula if units else "")
    }
    stated = [multiplicities[row] for row in rows] if len(counts) > max(rows, default=0) else []
    return Clues(triplets, code[0][:1] if code else "", stated, contents)


def with_origin(
    source: str, symbol: str, symmetry: Symmetry, clues: Clues, structure: gemmi.Structure
) -> Symmetry:
    """`symmetry`, which came from `symbol`, with the origin that the file shows."""
    group = symmetry.space_group
    if group is None or group.ext != "1" or symbol.replace(" ", "").endswith(":1"):
        return symmetry
    origins = [gemmi.SpaceGroup(f"{group.hm}:{n}") for n in "12"]
    for clue, *fits in zip(
        _CLUES, *(_fits(each, clues, structure) for each in origins), strict=True
    ):
        if sum(fits) == 1:
            chosen = origins[fits.index(True)]
            note("%s: by its %s, %s is %s", source, clue, group.hm, chosen.xhm())
            return Symmetry(symmetry.unit_cell, chosen.operations())
    raise InputError(
        f"{source}: {group.hm} has two origins, and nothing shows which the atoms have: give "
        f"structure_factors.space_group as '{origins[0].xhm()}' or, as most programs assume, "
        f"'{origins[1].xhm()}'"
    )


_CLUES = ("operators", "coordinate system", "multiplicities", "formula")


def _fits(group: gemmi.SpaceGroup, clues: Clues, structure: gemmi.Structure) -> Iterator[bool]:
    """Whether each of the `_CLUES` allows this origin."""
    operators = [operator.wrap() for operator in group.operations()]
    try:
        yield {gemmi.Op(triplet).wrap() for triplet in clues.triplets} <= set(operators)
    except (RuntimeError, ValueError):
        yield False
    yield clues.code == group.ext
    atoms = [place.atom for place in structure[0].all()]
    counts = len(operators) // site_orders(atoms, structure.cell, operators, _SAME_PLACE_A)
    stated = np.array(clues.multiplicities or [0])
    # SHELXL before 2013 wrote the order of the site's symmetry under this name.
    yield any(
        np.all((stated == 0) | (stated == each)) for each in (counts, len(operators) // counts)
    )
    found: Counter[str] = Counter()
    for atom, count in zip(atoms, counts, strict=True):
        found[atom.element.name] += atom.occ * count
    shared = found.keys() & clues.contents.keys() - {"H"}
    yield all(abs(found[name] - clues.contents[name]) <= 0.1 * found[name] for name in shared)


def site_orders(
    atoms: Sequence[gemmi.Atom], cell: gemmi.UnitCell, operators: Sequence[gemmi.Op], reach_A: float
) -> Integers:
    """For each atom, how many operators move it by less than `reach_A`."""
    places = np.array([cell.fractionalize(atom.pos).tolist() for atom in atoms])
    axes = np.array(cell.orth.mat.tolist())
    orders = np.zeros(len(atoms), np.int64)
    for operator in operators:
        matrix = np.array(operator.float_seitz())
        moves = places @ matrix[:3, :3].T + matrix[:3, 3] - places
        orders += np.linalg.norm((moves - np.rint(moves)) @ axes.T, axis=1) < reach_A
    return orders
