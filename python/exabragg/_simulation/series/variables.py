"""The forms in which a key of a series is given, as C++ takes them."""

import math
import reprlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from exabragg._base.values import numbers
from exabragg._native._model import Form, InputError, Philox, Variable


def with_generator(
    function: Callable[[np.random.Generator], Any], convert: Callable[[Any], Any]
) -> Callable[[Philox], Any]:
    """Lets a user's function draw from one of the series' streams."""
    return lambda stream: convert(function(np.random.Generator(stream)))  # type: ignore[arg-type]


def variable_of(form: Form, given: Any, functions: list[object]) -> Variable:
    """Adds to `functions` what the caller must keep alive."""
    key = f"shots.{form.name}"
    if callable(given) and form.element != "whole":
        draw = with_generator(given, lambda value: _values(key, form, [value])[0])
        functions.append(draw)
        return Variable.drawn_by(draw)
    if not isinstance(given, Mapping):
        return Variable("fixed", _values(key, form, [given]), None)
    table = dict(given)
    weights = table.pop("weights", None) if "choice" in table else None
    if len(table) != 1 or next(iter(table)) not in form.kinds:
        raise InputError(
            f"{key} = {reprlib.repr(table)}: give a table with one of {', '.join(form.kinds)}"
        )
    ((kind, values),) = table.items()
    shares = None if weights is None else numbers(f"{key}.weights", weights, -1).tolist()
    key += f".{kind}"
    if kind in ("list", "choice", "ramp"):
        return Variable(kind, _values(key, form, values), shares)
    if kind == "poisson":
        return Variable(kind, [[float(numbers(key, values))]], None)
    if not isinstance(values, list | tuple | np.ndarray) or len(values) != 2:
        raise InputError(f"{key} = {reprlib.repr(values)}: give a list of two parameters")
    (first,) = _values(key, form, [values[0]])
    second = numbers(key, values[1], *(() if np.isscalar(values[1]) else np.shape(values[0])))
    return Variable(kind, [first, second.ravel().tolist()], None)


def _values(key: str, form: Form, given: Any) -> list[list[float]]:
    """The numbers of each of a list's values."""
    shapes = [[], form.shape] if form.one_for_all else [form.shape]
    for shape in shapes:
        with suppress(InputError):
            values = numbers(key, given, -1, *shape)
            return list(values.reshape(len(values), math.prod(shape)).tolist())
    counts = " or ".join(" x ".join(map(str, shape or [1])) for shape in shapes)
    raise InputError(
        f"{key}: {reprlib.repr(given).strip('[]')} does not fit; each value has {counts} "
        "numbers, and a value for each shot is written {list = [...]}"
    )
