"""Which columns of a reflection file hold the amplitudes, and what they mean."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from exabragg._base.symmetry import Indices, Symmetry
from exabragg._base.values import Floats, note, warn
from exabragg._formats.reflection_lists import AmplitudeList, root_of_intensities
from exabragg._native._model import InputError

_PLUS = re.compile(r"\+|plus", re.I)
_MINUS = re.compile(r"\(-\)|-$|minus", re.I)
_CALCULATED = re.compile(r"calc|model|(^|/)[FI]C(\b|_)", re.I)
_OBSERVED = re.compile(r"obs|meas|mean|nat|pdbx|(^|/)F[OP]", re.I)
# MTZ gives these the type of amplitudes.
_MAP_COEFFICIENT = re.compile(r"FWT|FOFC|(^|/)(DEL|DANO|ANOM$|FAN$)", re.I)


class ModelGivenError(InputError):
    """A file of atoms was given where reflections are read."""


class ColumnKind(Enum):
    AMPLITUDE = "amplitudes"
    INTENSITY = "intensities"
    DIFFERENCE = "anomalous differences"


@dataclass(frozen=True, eq=False)
class Column:
    label: str
    kind: ColumnKind
    indices: Indices
    values: Floats
    """A reflection that has no value has NaN."""
    symmetry: Symmetry
    primary: bool = True
    """Whether it may be taken without being named."""
    wavelength_A: float = 0
    """It is 0 where it is not known."""
    in_electrons: bool = False
    """Whether the file's title says so."""
    has_sigmas: bool = False


Choice = tuple[Column, ...]
"""One column, or (+) and (-), or a mean amplitude and its anomalous difference."""


def unmerged(source: str, sign: str) -> InputError:
    return InputError(
        f"{source} is unmerged ({sign}): merge it first, as dials.merge or aimless do"
    )


def choose(source: str, columns: Sequence[Column], wanted: str | Sequence[str] | None) -> Choice:
    filled = [column for column in columns if not np.isnan(column.values).all()]
    choices = _choices(filled)
    if not choices:
        raise InputError(f"{source} has no column of amplitudes or intensities with values")
    several = len({column.wavelength_A for column in filled} - {0}) > 1
    listed = "; ".join(
        repr(_spelling(choice)) + (f" at {known:g} Å" if several and known else "")
        for choice in choices
        for known in [choice[0].wavelength_A]
    )
    remedy = f"give structure_factors.column as one of {listed}"
    if wanted is not None:
        choice = _named(filled, choices, wanted)
        if choice is None:
            raise InputError(f"{source} has no amplitudes or intensities {wanted!r}: {remedy}")
        if _MAP_COEFFICIENT.search(choice[0].label):
            warn(f"{source}: {choice[0].label} seems to hold differences or map coefficients")
        return choice
    usual = [c for c in choices if c[0].primary and not _MAP_COEFFICIENT.search(c[0].label)]
    forms = {_preference(choice) for choice in usual}
    origins = {bool(_CALCULATED.search(choice[0].label)) for choice in usual}
    if len(forms) < len(usual) or len(origins) != 1:
        what = "column or wavelength" if several else "column"
        raise InputError(f"{source} does not show which {what} to take: {remedy}")
    if len(choices) > 1:
        note("%s offers the columns %s", source, listed)
    return min(usual, key=_preference)


def reflections(source: str, choice: Choice, symmetry: Symmetry) -> AmplitudeList:
    """The amplitudes at h and, for two columns, at -h. Rows without a value are left out."""
    first = choice[0]
    indices, values = first.indices, first.values
    missing = np.isnan(values)
    if len(choice) == 2:
        plus, minus = _friedel_pair(choice, symmetry)
        missing = np.isnan(plus) & np.isnan(minus)
        indices, values = np.concatenate([indices, -indices]), np.concatenate([plus, minus])
    note("%s: took the %s %s", source, first.kind.value, _spelling(choice))
    if missing.any():
        note("%s: %d of %d reflections have no value", source, missing.sum(), len(missing))
    present = ~np.isnan(values)
    indices, values = indices[present], values[present]
    if first.kind is ColumnKind.INTENSITY:
        values = root_of_intensities(source, values)
    is_observed = (
        first.has_sigmas or first.kind is ColumnKind.INTENSITY or _OBSERVED.search(first.label)
    )
    measured = bool(is_observed) and not (first.in_electrons or _CALCULATED.search(first.label))
    return replace(AmplitudeList.checked(source, indices, values, symmetry), measured=measured)


def _friedel_pair(choice: Choice, symmetry: Symmetry) -> tuple[Floats, Floats]:
    first, second = choice
    plus, minus = first.values, second.values
    centric = np.zeros(len(plus), bool)
    if symmetry.operations is not None:
        centric = symmetry.operations.centric_flag_array(first.indices)
    if second.kind is ColumnKind.DIFFERENCE:
        half = np.clip(np.where(centric, 0, np.nan_to_num(minus)) / 2, -plus, plus)
        return plus + half, plus - half
    # A centric reflection has one value, which some programs list as (+) alone, with (-) = 0.
    both = centric & ~np.isnan(plus + minus)
    mean = np.where(minus == 0, plus, np.where(plus == 0, minus, (plus + minus) / 2))
    return np.where(both, mean, plus), np.where(both, mean, minus)


def _choices(columns: Sequence[Column]) -> list[Choice]:
    choices: list[Choice] = []
    mates: list[Column] = []
    for position, column in enumerate(columns):
        if column.kind is ColumnKind.DIFFERENCE or column in mates:
            continue
        following = [other for other in columns[position + 1 :] if other.indices is column.indices]
        mate = next((other for other in columns if _are_mates(column, other)), None)
        if mate is not None:
            mates.append(mate)
            choices = [choice for choice in choices if choice[0] is not mate]
            choices.append((column, mate))
            continue
        choices.append((column,))
        # A difference belongs to the last mean amplitude before it.
        after = [c for c in following if c.kind is not ColumnKind.INTENSITY and not _is_signed(c)]
        if column.kind is ColumnKind.AMPLITUDE and after and after[0].kind is ColumnKind.DIFFERENCE:
            choices.append((column, after[0]))
    return choices


def _is_signed(column: Column) -> bool:
    return bool(_PLUS.search(column.label) or _MINUS.search(column.label))


def _are_mates(plus: Column, minus: Column) -> bool:
    opposite = plus.label.lower().replace("+", "-").replace("plus", "minus")
    return plus is not minus and plus.kind is minus.kind and opposite == minus.label.lower()


def _preference(choice: Choice) -> tuple[bool, bool, bool]:
    """Sorts anomalous data first, then amplitudes before intensities, then pairs."""
    return (
        len(choice) == 1,
        choice[0].kind is ColumnKind.INTENSITY,
        choice[-1].kind is ColumnKind.DIFFERENCE,
    )


def _spelling(choice: Choice) -> str:
    return ",".join(column.label for column in choice)


def _named(
    columns: Sequence[Column], choices: Sequence[Choice], wanted: str | Sequence[str]
) -> Choice | None:
    text = wanted if isinstance(wanted, str) else ",".join(map(str, wanted))
    labels = [label.strip().removeprefix("_refln.") for label in text.split(",")]
    by_label = {column.label.lower(): column for column in columns}
    by_label |= {column.label: column for column in columns}
    found = [by_label.get(label) or by_label.get(label.lower()) for label in labels]
    named = tuple(column for column in found if column is not None)
    if len(named) < len(labels):
        return None
    # Half a pair stands for the pair, and a pair's order is that of its labels.
    for choice in choices:
        if set(named) <= set(choice) and any(c.kind is not ColumnKind.DIFFERENCE for c in named):
            return choice
    if len(named) != 2 or named[0].indices is not named[1].indices:
        return None
    kinds = named[0].kind, named[1].kind
    pair = kinds[0] is kinds[1] is not ColumnKind.DIFFERENCE
    return named if pair or kinds == (ColumnKind.AMPLITUDE, ColumnKind.DIFFERENCE) else None
