"""Attributes that are checked as they are set, and simtbx's enumerations."""

import difflib
import inspect
import reprlib
from collections.abc import Callable, Collection
from enum import IntEnum
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeAlias, TypeVar

from exabragg._base.checks import integer_within, one_or_each
from exabragg._base.values import numbers, warn
from exabragg._native._model import InputError
from exabragg.exascale._cctbx import as_numpy

T = TypeVar("T")
Vector: TypeAlias = tuple[float, ...]
LARGEST = 1e100

shapetype = IntEnum(
    "shapetype", ["Unknown", "Square", "Round", "Gauss", "Gauss_argchk", "Tophat", "Fiber"], start=0
)
convention = IntEnum("convention", ["Custom", "ADXV", "MOSFLM", "XDS", "DIALS", "DENZO"], start=0)
pivot = IntEnum("pivot", ["Sample", "Beam"], start=0)


def real(name: str, value: Any, low: float = 0, high: float = LARGEST) -> float:
    """Works like `number_within`, but is quick enough for a script's loop over channels."""
    try:
        if low <= value <= high:
            return float(value)
    except (TypeError, ValueError):
        pass
    limits = f"from {low:g} to {high:g}" if high < LARGEST else f"from {low:g} up"
    raise InputError(f"{name} = {reprlib.repr(value)}: give a number {limits}")


def signed(name: str, value: Any) -> float:
    return real(name, value, -1e30, 1e30)


def positive(name: str, value: Any) -> float:
    return real(name, value, 1e-30)


def whole(name: str, value: Any, low: int = -(2**62), high: int = 2**62) -> int:
    return integer_within(name, value, low, high)


def even(name: str, value: Any, low: int, high: int) -> int:
    if (count := whole(name, value, low, high)) % 2:
        raise InputError(f"{name} = {count}: give an even number")
    return count


def flag(name: str, value: Any) -> bool:
    return bool(real(name, value))


def vector(name: str, value: Any, count: int = 3, low: float = -1e30) -> Vector:
    listed = numbers(name, as_numpy(value).ravel(), count)
    return tuple(one_or_each(name, listed, count, low, 1e30).tolist())


def direction(name: str, value: Any) -> Vector:
    given = vector(name, value)
    length = sum(each**2 for each in given) ** 0.5
    if length == 0:
        raise InputError(f"{name} = {given}: give a vector that is not zero")
    return tuple(each / length for each in given)


def one_of(*members: T) -> Callable[[str, Any], T]:
    def check(name: str, value: Any) -> T:
        if value not in members:
            names = ", ".join(str(getattr(each, "name", each)) for each in members)
            raise InputError(f"{name} = {reprlib.repr(value)} is not supported: give {names}")
        return members[members.index(value)]

    return check


class Setting(Generic[T]):
    """An attribute whose value passes through check(name, value) and changes nothing else."""

    def __init__(self, default: T, check: Callable[[str, Any], T]) -> None:
        self._default, self._check = default, check

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> T:
        value: T = vars(instance).get(self._name, self._default) if instance else self._default
        return value

    def __set__(self, instance: object, value: Any) -> None:
        vars(instance)[self._name] = self._check(self._name, value)


def only(value: T) -> Setting[T]:
    """A setting of simtbx of which one value is supported."""
    return Setting(value, one_of(value))


def optional(check: Callable[[str, Any], T]) -> Setting[T | None]:
    """A setting that is None until it is given."""
    return Setting(None, lambda name, value: None if value is None else check(name, value))


class Slip:
    """A name that scripts use by mistake, and that simtbx lets pass. It reads as the one meant."""

    def __init__(self, meant: str) -> None:
        self._meant = meant

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else getattr(instance, self._meant)

    def __set__(self, instance: object, value: Any) -> None:
        warn(f"{self._name} = {value} has no effect, here or in simtbx: set {self._meant}")


class Settings:
    """Refuses the attributes that its class does not have, where simtbx ignores them."""

    _ARRAYS: ClassVar[Collection[str]] = ()
    """Attributes that are too large to print."""

    def __setattr__(self, name: str, value: object) -> None:
        if name[0] != "_" and not hasattr(type(self), name):
            known = [each for each in dir(type(self)) if each[0] != "_"]
            similar = difflib.get_close_matches(name, known, 1, 0.7)
            raise AttributeError(
                f"{type(self).__name__}.{name} is not supported: "
                + (f"set {similar[0]} if that was meant, or remove it" if similar else "remove it")
            )
        object.__setattr__(self, name, value)

    def _show(self) -> None:
        """Prints the settings that are numbers."""
        for name, kind in inspect.getmembers_static(type(self), inspect.isdatadescriptor):
            if name[0] != "_" and name not in self._ARRAYS and not isinstance(kind, Slip):
                print(f"{name} = {getattr(self, name)!r}")


class Steps(NamedTuple):
    """How simtbx samples a divergence, a bandwidth or a sensor's depth."""

    width: float = 0
    number: int = 1
    step: float = 0

    @classmethod
    def end_to_end(cls, width: float, number: int = 2) -> Self:
        """Puts samples at both ends, so that there are at least two unless there is no width."""
        number = max(number, 2)
        return cls(width, number, width / (number - 1)) if width > 0 else cls()

    def offsets(self) -> list[float]:
        return [self.step * i - self.width / 2 for i in range(self.number)]
