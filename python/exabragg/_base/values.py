"""What the model's classes share: checked arguments, read-only arrays, copies with changes."""

import inspect
import logging
import os
import reprlib
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from exabragg._native._model import InputError

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
PathLike: TypeAlias = str | os.PathLike[str]
T = TypeVar("T")
_PHRASES: ContextVar[Mapping[str, str] | None] = ContextVar("phrases", default=None)
_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"
_UNMASKED = (np.ndarray, tuple, list)
_WHOLE = range(-(1 << 63), 1 << 63)


class InputWarning(UserWarning):
    """Input that is used as given, but is probably not what was meant."""


def warn(message: str) -> None:
    """Names the user's line, since Python shows a warning only once for each place."""
    frame, level = sys._getframe(1), 2
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(_reworded(message), InputWarning, stacklevel=level)


def wording_of(shape: Sequence[int], noun: str) -> str:
    """Says what an array of this shape holds. A length below 0 is any length."""
    counts = " x ".join("n" if n < 0 else str(n) for n in shape)
    return f"{counts} {noun}s" if shape else f"one {noun}"


def note(message: str, *values: object) -> None:
    """Logs what was chosen or done. The command shows it."""
    logging.getLogger("exabragg").info("%s", _reworded(message % values if values else message))


@contextmanager
def rewording(phrases: Mapping[str, str]) -> Iterator[None]:
    """Changes errors, warnings and notes, for a caller whose users know the keys by other names."""
    token = _PHRASES.set(phrases)
    try:
        yield
    except InputError as error:
        error.args = (_reworded(str(error)),)
        raise
    finally:
        _PHRASES.reset(token)


def _reworded(message: str) -> str:
    for old, new in (_PHRASES.get() or {}).items():
        message = message.replace(old, new)
    return message


def _array(key: str, value: ArrayLike, shape: tuple[int, ...], noun: str) -> NDArray[Any]:
    """Gives `value` as an array of real numbers. In `shape`, -1 stands for any length."""
    if type(value) not in _UNMASKED and np.ma.is_masked(value):
        raise InputError(f"{key} has masked values: leave them out, or give them with filled()")
    try:
        array = np.asarray(value)
    except ValueError:  # The rows are of unequal length.
        array = np.asarray(None)
    if array.shape == shape and array.dtype.kind in "iuf":
        return array
    if array.shape == (0,) and shape[:1] == (-1,):
        return np.empty((0, *(max(n, 0) for n in shape[1:])), dtype=np.int64)
    fits = array.ndim == len(shape) and all(
        n in (-1, size) for n, size in zip(shape, array.shape, strict=True)
    )
    if not fits or array.dtype.kind not in "iuf":
        wanted = wording_of(shape, noun)
        if isinstance(value, np.ndarray) and value.ndim > 1:
            raise InputError(f"{key} is {value.dtype} of shape {value.shape}: give {wanted}")
        raise InputError(f"{key} = {reprlib.repr(value)}: give {wanted}")
    return array


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.setflags(write=False)
    return array


def numbers(key: str, value: ArrayLike, *shape: int) -> Floats:
    """A read-only float64 copy of `value`; -1 in `shape` stands for any length."""
    return read_only(_array(key, value, shape, "number").astype(np.float64, order="C"))


def integers(key: str, value: ArrayLike, *shape: int, bits: int = 64) -> Integers:
    """Works like `numbers`, for whole numbers that fit a signed integer of `bits`."""
    array = _array(key, value, shape, "whole number")
    limit = 1 << (bits - 1)
    if array.dtype.kind == "f":
        wrong = (np.abs(array) >= np.float64(limit)) | (array != np.floor(array))
    else:
        # NumPy 2.1 crashes if it compares a strided array with a number beyond its type.
        array = array.astype(array.dtype, order="C", copy=False)
        wrong = (array >= limit) | (array < -limit)
    if wrong.any():
        raise InputError(f"{key} = {array[wrong].flat[0]}: give a whole number below {limit}")
    return read_only(array.astype(np.int64, order="C"))


def number(key: str, value: float) -> float:
    plain = isinstance(value, float) or (type(value) is int and value in _WHOLE)
    return float(value if plain else numbers(key, value))


def optional_number(key: str, value: float | None) -> float | None:
    return None if value is None else number(key, value)


def integer(key: str, value: int) -> int:
    return value if type(value) is int and value in _WHOLE else int(integers(key, value))


def instance(key: str, value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise InputError(f"{key} = {reprlib.repr(value)}: give an exabragg.{kind.__name__}")
    return value


def one_or_many(given: object) -> list[Any]:
    """The items of an iterable, or else the one thing that is given. A text is one thing."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


class Value:
    """An unchangeable object that keeps each argument of its constructor under the same name."""

    _ALTERNATIVES: ClassVar[tuple[str, ...]] = ()
    """Arguments that are not kept, because the constructor turns them into others."""

    @classmethod
    @cache
    def _kept(cls) -> list[str]:
        return [name for name in inspect.signature(cls).parameters if name not in cls._ALTERNATIVES]

    def _arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._kept()}

    def replace(self, **changes: Any) -> Self:
        """A copy with some arguments changed."""
        return type(self)(**self._arguments() | changes)

    def _is_made(self) -> bool:
        return "_native" in vars(self)

    def __setattr__(self, name: str, value: object) -> None:
        if self._is_made():
            raise AttributeError(f"a {type(self).__name__} cannot change: use replace({name}=...)")
        object.__setattr__(self, name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **self._arguments()), ()

    def __repr__(self) -> str:
        with np.printoptions(threshold=12, edgeitems=2):
            shown = (f"{name}={value!r}" for name, value in self._arguments().items())
            return f"{type(self).__name__}({', '.join(shown)})"
