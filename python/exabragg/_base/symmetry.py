"""A crystal's cell and space group, and the reflections that they make equivalent."""

from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import gemmi
import numpy as np
from numpy.typing import ArrayLike, NDArray

from exabragg._base.unit_cell import standard_vectors
from exabragg._base.values import Floats, Integers, numbers
from exabragg._native import _model
from exabragg._native._model import InputError

Indices: TypeAlias = NDArray[np.int32]

LARGEST_INDEX = _model.LARGEST_MILLER_INDEX
INDEX_BITS = LARGEST_INDEX.bit_length() + 1
_BITS = 20
_PLACES = np.array([1 << 2 * _BITS, 1 << _BITS, 1])
_BYTES_PER_IMAGE = 64


def keys(indices: NDArray[Any]) -> Integers:
    """One number for each Miller index, linear in it, that sorts by h, then k, then l."""
    packed: Integers = indices @ _PLACES
    return packed


def distinct(packed: Integers) -> Integers:
    """Each key once, in rising order."""
    # Asked for counts, NumPy sorts. Its hash table is thirty times as slow for a million keys.
    return np.unique(packed, return_counts=True)[0]


def from_keys(packed: Integers) -> Indices:
    half = 1 << _BITS - 1
    positive = packed + half * _PLACES.sum()
    indices = np.empty((len(packed), 3), np.int32)
    for axis, place in enumerate(_PLACES):
        indices[:, axis] = positive // place % (2 * half) - half
    return indices


@dataclass(frozen=True)
class Equivalents:
    """Every reflection equivalent to a listed one, once, and how it derives from that one."""

    indices: Indices
    rows: Integers
    operators: Integers
    inverted: NDArray[np.bool_]
    """Whether Friedel's law was needed; a reflection that rotation reaches never uses it."""


@dataclass(frozen=True)
class Symmetry:
    """A unit cell and a space group, either of which may be unknown."""

    unit_cell: tuple[float, ...] | None = None
    operations: gemmi.GroupOps | None = None

    @classmethod
    def stated(cls, cell: gemmi.UnitCell, operations: gemmi.GroupOps | None) -> Self:
        """Takes what a file states. Files mark an unknown cell by edges of 1 Å or 0."""
        known = cell.is_crystal() and cell.volume > 0
        return cls(cell.parameters if known else None, operations)

    def overridden(self, unit_cell: ArrayLike | None, space_group: str | int | None) -> "Symmetry":
        """Gives a copy that has the user's values, once checked, where there are any."""
        cell = self.unit_cell if unit_cell is None else _checked_cell(unit_cell)
        operations = self.operations if space_group is None else _operations(space_group, cell)
        result = Symmetry(cell, operations)
        if cell is not None and operations is not None:
            result._require_compatible()
        return result

    @property
    def space_group(self) -> gemmi.SpaceGroup | None:
        """The space group's name, which is None if it is unknown or its setting has no name."""
        return None if self.operations is None else gemmi.find_spacegroup_by_ops(self.operations)

    @property
    def name(self) -> str | None:
        return None if self.space_group is None else self.space_group.xhm()

    @property
    def description(self) -> str:
        """Describes the symmetry, for messages."""
        return self.name or "a setting without a symbol"

    @property
    def rotations(self) -> Integers:
        """The operators' rotations, without centring. They act on rows (h, k, l) from the right."""
        assert self.operations is not None
        return np.array([np.floor_divide(op.rot, op.DEN) for op in self.operations.sym_ops])

    @property
    def translations(self) -> Floats:
        assert self.operations is not None
        return np.array([np.divide(op.tran, op.DEN) for op in self.operations.sym_ops])

    def stol_squared(self, indices: Indices, key: str) -> Floats:
        """Gives (sin θ / λ)² of each reflection. A refusal names `key` as what needs the cell."""
        if self.unit_cell is None:
            raise InputError(
                f"structure_factors.{key} needs a cell: give structure_factors.unit_cell"
            )
        return np.asarray(gemmi.UnitCell(*self.unit_cell).calculate_1_d2_array(indices) / 4, float)

    def within(self, indices: Indices, d_min_A: float) -> NDArray[np.bool_]:
        """Which reflections a resolution limit keeps. Rounding loses none that lies on it."""
        return 4 * self.stol_squared(indices, "d_min_A") * d_min_A**2 <= 1 + 1e-6

    def orbits(self, indices: Indices) -> Integers:
        """Numbers the reflections, so that those which a rotation relates have the same number."""
        largest = keys(indices)
        for rotation in self.rotations:
            np.maximum(largest, indices @ (rotation @ _PLACES), out=largest)
        return largest

    def images(self, indices: Indices) -> Equivalents:
        rotations = self.rotations
        count = len(rotations) * len(indices)
        _model.require_memory(
            "structure_factors: expansion by symmetry", _BYTES_PER_IMAGE * 2 * count
        )
        rotated = ((rotations @ _PLACES) @ indices.T).ravel()
        packed, first = np.unique(np.concatenate([rotated, -rotated]), return_index=True)
        operators, rows = np.divmod(first % count, len(indices))
        return Equivalents(from_keys(packed), rows, operators, first >= count)

    def _require_compatible(self) -> None:
        assert self.unit_cell is not None
        axes = standard_vectors("structure_factors: the cell", self.unit_cell).T
        turns = axes @ self.rotations @ np.linalg.inv(axes)
        if np.abs(turns @ turns.mT - np.eye(3)).max() > 0.03:
            raise InputError(
                f"structure_factors: the cell {self.unit_cell} does not have the symmetry of "
                f"{self.description}: give unit_cell and space_group in one setting"
            )


def _checked_cell(given: ArrayLike) -> tuple[float, ...]:
    key = "structure_factors.unit_cell"
    standard_vectors(key, given)
    return tuple(numbers(key, given, 6).tolist())


def _operations(name: str | int, cell: tuple[float, ...] | None) -> gemmi.GroupOps:
    # The angles tell rhombohedral from hexagonal axes.
    alpha, gamma = (cell[3], cell[5]) if cell else (0, 0)
    group = gemmi.find_spacegroup_by_name(str(name), alpha, gamma) if name else None
    if group is None:
        raise InputError(
            f"structure_factors.space_group = {name!r}: give a symbol such as 'P 43 21 2', "
            "or a number from 1 to 230"
        )
    return group.operations()
