"""Presents the attributes of several parts as those of one object, as simtbx's class has them."""

import copy
import functools
from collections.abc import Callable
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from exabragg.exascale._settings import Settings

T = TypeVar("T")
P = ParamSpec("P")


class Part:
    """One concern of a composite, which keeps it under its class's name: `_slab` for a `Slab`.

    A part may hold parts that were made before it, but never the composite. With no cycle among
    them, an image and its device memory are freed as soon as a script lets go of the composite.
    """


def _slot(part: type[Part]) -> str:
    return f"_{part.__name__.lower()}"


class Composite(Settings):
    def __copy__(self) -> Self:
        """The copy has parts of its own, so that a setting on one object leaves the other alone."""
        made = object.__new__(type(self))
        vars(made).update(vars(self))
        parts = {id(old): copy.copy(old) for old in vars(self).values() if isinstance(old, Part)}
        for holder in map(vars, (made, *parts.values())):
            holder.update({name: parts.get(id(held), held) for name, held in holder.items()})
        return made


class Forwarded(Generic[T]):
    """An attribute of a composite that is its part's attribute of the same name."""

    def __init__(self, part: type[Part]) -> None:
        self._part, self._slot = part, _slot(part)

    def __set_name__(self, owner: type, name: str) -> None:
        self._name, target = name, vars(self._part)[name]
        self.read_only = isinstance(target, property) and target.fset is None
        self.__doc__ = target.__doc__ if isinstance(target, property) else None

    def __get__(self, instance: object, owner: type | None = None) -> T:
        holder = self._part if instance is None else getattr(instance, self._slot)
        value: T = getattr(holder, self._name)
        return value

    def __set__(self, instance: Any, value: Any) -> None:
        if self.read_only:
            raise AttributeError(f"{type(instance).__name__}.{self._name} can only be read")
        setattr(getattr(instance, self._slot), self._name, value)


def forwarded(
    part: type[Part], method: Callable[Concatenate[Any, P], T]
) -> Callable[Concatenate[Any, P], T]:
    """A method of a composite that calls one of its part, and has its signature and docstring."""
    slot = _slot(part)

    @functools.wraps(method)
    def call(composite: Any, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return method(getattr(composite, slot), *arguments, **keywords)

    return call
