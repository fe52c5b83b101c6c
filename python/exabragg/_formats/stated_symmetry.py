"""The space group that a file states, by a symbol, by its operators, or by both."""

from collections.abc import Sequence
from dataclasses import dataclass

import gemmi

from exabragg._base.symmetry import Symmetry
from exabragg._base.values import note, warn
from exabragg._formats.cif import texts
from exabragg._native._model import InputError

# Fm-3m has 192, and a larger cell of it may list more.
_MOST_OPERATORS = 1536


@dataclass(frozen=True)
class Statement:
    cell: gemmi.UnitCell
    symbol: str
    triplets: Sequence[str]
    """The operators, such as "-x,y+1/2,-z"."""

    def symmetry(
        self, source: str, *, overridden: bool, symbol_may_be_edited: bool = False
    ) -> Symmetry:
        """The operators settle what a symbol leaves open, and go first where the two differ.

        Args:
            overridden: Whether the user gives the space group, so that only the cell counts.
            symbol_may_be_edited: People change a model's symbol and leave its operators. So a
                symbol of a different group then goes first.
        """
        if overridden:
            return Symmetry.stated(self.cell, None)
        named = gemmi.find_spacegroup_by_name(self.symbol, self.cell.alpha, self.cell.gamma)
        by_symbol = Symmetry.stated(self.cell, named.operations() if named else None)
        listed = _group(source, self.triplets, named)
        if listed is None:
            return by_symbol
        by_operators = Symmetry.stated(self.cell, listed)
        found = by_operators.space_group
        if named is None or (found and found.xhm() == named.xhm()):
            return by_operators
        like_symbol = (
            found.hm == named.hm if found else listed.has_same_rotations(named.operations())
        )
        if like_symbol and not (found and ":" in self.symbol):
            note("%s: by its operators, %s is %s", source, self.symbol, by_operators.description)
            return by_operators
        taken = by_symbol if symbol_may_be_edited else by_operators
        warn(
            f"{source} names {self.symbol}, but lists the operators of {by_operators.description}; "
            f"{taken.description} is used: give structure_factors.space_group to choose"
        )
        return taken


def statement_of(block: gemmi.cif.Block, cell: gemmi.UnitCell) -> Statement:
    """Reads what a block of mmCIF or of small-molecule CIF states."""
    symbols = texts(block, "_symmetry.space_group_name_H-M", "_space_group.name_H-M_alt")
    numbers = texts(block, "_symmetry.Int_Tables_number", "_space_group.IT_number")
    triplets = texts(block, "_space_group_symop.operation_xyz", "_symmetry_equiv.pos_as_xyz")
    hall = texts(block, "_space_group.name_Hall", "_symmetry.space_group_name_Hall")
    if hall and not triplets:
        triplets = [operator.triplet() for operator in gemmi.symops_from_hall(hall[0])]
    # A number does not tell the setting, so it serves only where nothing else does.
    symbol = next(iter(symbols or ([] if triplets else numbers)), "")
    return Statement(cell, symbol.strip(), triplets)


def _group(
    source: str, triplets: Sequence[str], named: gemmi.SpaceGroup | None
) -> gemmi.GroupOps | None:
    """Gives the operators' group, or None where they add nothing to the symbol."""
    if len(triplets) > _MOST_OPERATORS:
        raise InputError(f"{source} has {len(triplets)} operators: give at most {_MOST_OPERATORS}")
    try:
        operators = {gemmi.Op(triplet).wrap() for triplet in triplets}
        # Some programs leave out the centring, or write the identity alone.
        if not operators or (named and operators <= {op.wrap() for op in named.operations()}):
            return None
        group = gemmi.GroupOps(sorted(operators, key=lambda op: (op != gemmi.Op(), op.triplet())))
        whole = {operator.wrap() for operator in group}
        if whole == operators and all(a * b in whole for a in group.sym_ops for b in whole):
            return group
        fault = "do not form a group"
    except (RuntimeError, ValueError) as error:
        fault = f"cannot be read ({error})"
    warn(f"{source}: its symmetry operators {fault}, and are passed over")
    return None
