"""Faces of the parts that C++ describes. C++ declares each parameter, and this converts by that."""

import reprlib
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from exabragg._base.checks import choice
from exabragg._base.values import (
    Value,
    instance,
    integer,
    integers,
    number,
    numbers,
    read_only,
    warn,
    wording_of,
)
from exabragg._native import _model
from exabragg._native._model import InputError

_model.send_warnings_to(warn)


@cache
def forms_of(kind: str) -> dict[str, _model.Form]:
    """The parameters of a struct, such as "Beam" or "Slab"."""
    return {form.name: form for form in _model.DECLARATIONS[kind].forms}


def checked(kind: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the arguments that are the struct's parameters, in the forms that C++ takes."""
    return {
        name: None if arguments[name] is None and is_optional else convert(arguments[name])
        for name, is_optional, convert in _converters(kind)
        if name in arguments
    }


@cache
def _converters(kind: str) -> list[tuple[str, bool, Callable[[Any], Any]]]:
    table = _model.DECLARATIONS[kind].table
    return [
        (name, form.is_optional, _converter(f"{table}.{name}", form))
        for name, form in forms_of(kind).items()
    ]


def _converter(key: str, form: _model.Form) -> Callable[[Any], Any]:
    shape, word, one_for_all = form.shape, form.word, form.one_for_all
    is_whole = form.element == "whole"
    if form.choices:
        return partial(choice, key, choices=[word] * bool(word) + form.choices)
    if form.element == "flag":
        return partial(_flag, key)
    if form.element in ("text", "part"):
        return lambda value: value
    if not (shape or word):
        return partial(integer if is_whole else number, key)
    array = partial(integers, bits=form.bits) if is_whole else numbers

    def convert(value: Any) -> Any:
        if word and isinstance(value, str):
            if value != word:
                wanted = "a whole number" if is_whole else wording_of(shape, "number")
                raise InputError(f'{key} = {value!r}: give "{word}" or {wanted}')
            return value
        if one_for_all and (getattr(value, "ndim", None) == 0 or np.isscalar(value)):
            value = np.array([value] * shape[0])
        return array(key, value, *shape) if shape else integer(key, value)

    return convert


def _flag(key: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{key} = {reprlib.repr(value)}: give True or False")
    return bool(value)


class Described(Value):
    """Its attributes are the parameters that its C++ value, `_described`, keeps."""

    _KIND: ClassVar[str]
    _MAKE: ClassVar[type]
    _PARTS: ClassVar[dict[str, type["Described"]]] = {}
    """The parameters that are faces themselves, or sequences of them."""
    _FLAGS: ClassVar[dict[str, tuple[str, ...]]] = {}
    """How arguments were given, each with the arguments that set it anew. C++ has no underscore."""
    _described: Any

    def _describe(self, arguments: Mapping[str, Any]) -> None:
        given = checked(self._KIND, arguments)
        faces: dict[str, Any] = {}  # They compare by identity, so those that were given are kept.
        for name, kind in self._PARTS.items():
            key, form = f"{self._KIND.lower()}.{name}", forms_of(self._KIND)[name]
            if form.shape:
                faces[name] = tuple(instance(key, each, kind) for each in given[name])
                given[name] = [each._described for each in faces[name]]
            elif given[name] is not None:
                faces[name] = instance(key, given[name], kind)
                given[name] = faces[name]._described
        if given.get("orientation") is not None or given.get("rotation_deg") is not None:
            faces = {}  # The halos turn with their crystal.
        vars(self).update(faces, _described=self._MAKE(given))

    @classmethod
    def _of(cls, described: object) -> Self:
        face = cls.__new__(cls)
        vars(face)["_described"] = described
        return face

    def _parameter(self, name: str) -> Any:
        value = self._described.get(name)
        if value is not None and (kind := self._PARTS.get(name)) is not None:
            return tuple(map(kind._of, value)) if isinstance(value, list) else kind._of(value)
        return read_only(value) if isinstance(value, np.ndarray) else value

    def _arguments(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) if name in self._PARTS else self._parameter(name)
            for name in self._kept()
        }

    def replace(self, **changes: Any) -> Self:
        """A copy with some arguments changed. A new argument displaces its alternatives."""
        forms = forms_of(self._KIND)
        given = (forms[name] for name in changes.keys() & forms if changes[name] is not None)
        changes = {other: None for form in given for other in form.displaces if other} | changes
        copy = super().replace(**changes)
        kept = (flag for flag, names in self._FLAGS.items() if changes.keys().isdisjoint(names))
        copy.__setstate__({flag: getattr(self._described, flag[1:]) for flag in kept})
        return copy

    def __reduce__(self) -> tuple[Any, ...]:
        flags = {flag: getattr(self._described, flag[1:]) for flag in self._FLAGS}
        return *super().__reduce__(), flags or None

    def __setstate__(self, flags: dict[str, bool]) -> None:
        for flag, value in flags.items():
            setattr(self._described, flag[1:], value)

    def _is_made(self) -> bool:
        return "_described" in vars(self)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name not in forms_of(self._KIND) or name in self._ALTERNATIVES:
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            return vars(self).setdefault(name, self._parameter(name))

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._kept()})
