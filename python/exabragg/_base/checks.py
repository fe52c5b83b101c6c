"""Checks of arguments that Python resolves, and that the C++ model therefore never sees."""

import reprlib
from collections.abc import Collection
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.values import Floats, integer, number, numbers
from exabragg._native._model import InputError

Count: TypeAlias = int | Literal["auto"]
Method: TypeAlias = Literal["auto", "discrete", "continuous"]


def _refuse_outside(key: str, values: list[float], low: float, high: float) -> None:
    for value in values:
        if not low <= value <= high:
            raise InputError(f"{key} = {value}: give a value from {low:.10g} to {high:.10g}")


def number_within(key: str, value: float, low: float, high: float) -> float:
    checked = number(key, value)
    _refuse_outside(key, [checked], low, high)
    return checked


def integer_within(key: str, value: int, low: int, high: int) -> int:
    checked = integer(key, value)
    _refuse_outside(key, [checked], low, high)
    return checked


def one_or_each(key: str, value: ArrayLike, count: int, low: float, high: float) -> Floats:
    """Gives `count` numbers, from as many or from a single one that stands for all."""
    single = getattr(value, "ndim", None) == 0 or (
        type(value) is not np.ndarray and np.isscalar(value)
    )
    checked = numbers(key, np.array([value] * count) if single else value, count)
    _refuse_outside(key, checked.tolist(), low, high)
    return checked


def count_or_auto(key: str, value: Count, most: int) -> Count:
    if not isinstance(value, str):
        return integer_within(key, value, 1, most)
    if value != "auto":
        raise InputError(f'{key} = {value!r}: give a whole number, or "auto"')
    return value


def refuse_count(key: str, value: Count | None) -> None:
    """Refuses a number of samples, which the continuous method has no use for."""
    if value is not None and value != "auto":
        raise InputError(
            f"{key} = {value!r} has no meaning for the continuous method, which integrates: "
            'remove it, or give sampling.method = "discrete"'
        )


def choice(key: str, value: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{key} = {reprlib.repr(value)}: give one of {', '.join(choices)}")
    return value


def the_one_given(table: str, **alternatives: object) -> str:
    """The name of the only alternative that is not None."""
    given = [name for name, value in alternatives.items() if value is not None]
    if not given:
        first, *others = alternatives
        instead = f", or {' or '.join(others)}" if others else ""
        raise InputError(f"{table}.{first} is missing: add it{instead}")
    if len(given) > 1:
        raise InputError(f"{table}.{given[0]} and {table}.{given[1]}: give one of the two")
    return given[0]


def refuse_unused(table: str, reason: str, **arguments: object) -> None:
    """Refuses any of `arguments` that is not None."""
    for name, value in arguments.items():
        if value is not None:
            raise InputError(f"{table}.{name} has no use {reason}")
