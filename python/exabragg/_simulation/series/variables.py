"""A quantity that is fixed, listed, ramped or drawn from a distribution."""

import math
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from exabragg._base.values import Floats, numbers
from exabragg._native._model import InputError

Draw = Callable[[np.random.Generator, int], Any]
"""Takes a generator and the shot's number."""
_ATTEMPTS = 1000
_SPREADS: dict[str, Callable[[np.random.Generator, Floats, Floats], Any]] = {
    "uniform": lambda generator, low, high: generator.uniform(low, high),
    "normal": lambda generator, mean, sigma: generator.normal(mean, sigma),
    "lognormal": lambda generator, median, sigma: median * generator.lognormal(0, sigma),
    "gamma": lambda generator, mean, sigma: generator.gamma((mean / sigma) ** 2, sigma**2 / mean),
}


@dataclass(frozen=True)
class Range:
    """The values that a quantity may take.

    Attributes:
        shapes: Those of one value.
        whole: Whether it counts something.
        tied: Whether components with equal distributions share a draw, as a cell's symmetry needs.
    """

    low: float
    high: float
    shapes: tuple[tuple[int, ...], ...] = ((),)
    whole: bool = False
    tied: bool = False

    def holds(self, values: Floats) -> bool:
        if values.ndim == 0:
            value = values.item()
            return bool(self.low <= value <= self.high and not (self.whole and value % 1))
        within = self.low <= values.min() and values.max() <= self.high
        return bool(within and not (self.whole and (values % 1).any()))


class Variable:
    """One key of a series.

    Attributes:
        is_random: Whether the lattices of one shot get different values.
        is_fixed: Whether every shot gets the same value.
        highest: Of a quantity that counts, the most that can be drawn.
    """

    def __init__(self, name: str, given: object, allowed: Range, count: int) -> None:
        self._key = f"shots.{name}"
        self._allowed = allowed
        self._count = count
        self.is_random, self.is_fixed = True, False
        self.highest = allowed.high
        if isinstance(given, Mapping):
            self._draw = self._from_table(dict(given))
        elif callable(given) and not allowed.whole:
            self._draw = lambda generator, _: self._values(self._key, [given(generator)])[0]
        else:
            self._draw = self._listed(self._key, [given])

    def draw(self, generator: np.random.Generator, number: int) -> Floats:
        """Draws a value, and draws again while it lies outside the range."""
        for _ in range(_ATTEMPTS):
            value = np.asarray(self._draw(generator, number), dtype=float)
            if not self.is_random or self._allowed.holds(value):
                return value
        raise InputError(f"{self._key}: nearly every draw is out of range; {self._range_remedy()}")

    def _from_table(self, table: dict[str, Any]) -> Draw:
        weights = table.pop("weights", None) if "choice" in table else None
        others = ("poisson", "uniform") if self._allowed.whole else ("ramp", *_SPREADS)
        forms = ("list", "choice", *others)
        if len(table) != 1 or next(iter(table)) not in forms:
            raise InputError(
                f"{self._key} = {reprlib.repr(table)}: give a table with one of {', '.join(forms)}"
            )
        ((form, given),) = table.items()
        key = f"{self._key}.{form}"
        match form:
            case "list":
                return self._listed(key, given)
            case "choice":
                return self._chosen(self._values(key, given), weights)
            case "ramp":
                return self._ramp(self._values(key, given))
            case "poisson":
                return self._poisson(key, given)
        return self._spread(key, form, given)

    def _listed(self, key: str, given: object) -> Draw:
        values = self._values(key, given)
        self.is_random, self.is_fixed = False, len(values) == 1
        return lambda _, number: values[number % len(values)]

    def _chosen(self, values: Floats, weights: Any) -> Draw:
        key = f"{self._key}.weights"
        shares = np.ones(len(values)) if weights is None else numbers(key, weights, len(values))
        if not (shares.min() >= 0 and 0 < shares.sum() < np.inf):
            raise InputError(f"{key} = {reprlib.repr(weights)}: give numbers from 0 up, not all 0")
        ends = shares.cumsum()
        return lambda generator, _: values[
            ends.searchsorted(generator.random() * ends[-1], "right")
        ]

    def _ramp(self, values: Floats) -> Draw:
        self.is_random = False
        intervals = len(values) - 1

        def at(_: np.random.Generator, number: int) -> Any:
            knot, part = divmod(number * intervals / max(self._count - 1, 1), 1)
            before, after = values[int(knot)], values[min(int(knot) + 1, intervals)]
            return before + part * (after - before)

        return at

    def _poisson(self, key: str, given: Any) -> Draw:
        mean = float(numbers(key, given))
        if not self._allowed.low <= mean <= self._allowed.high:
            raise InputError(f"{key} = {mean}: {self._range_remedy()}")
        self.highest = min(math.ceil(mean + 6 * math.sqrt(mean) + 2), self._allowed.high)
        return lambda generator, _: min(generator.poisson(mean), self.highest)

    def _spread(self, key: str, form: str, given: Any) -> Draw:
        if not isinstance(given, list | tuple | np.ndarray) or len(given) != 2:
            raise InputError(f"{key} = {reprlib.repr(given)}: give a list of two parameters")
        first = self._values(key, [given[0]])[0]
        second = numbers(key, given[1], *(() if np.isscalar(given[1]) else first.shape))
        first, second = np.broadcast_arrays(first, second)
        if form == "uniform":
            self._values(key, [second])
            valid, remedy = (first <= second).all(), "the lowest value, then the highest"
        elif form == "gamma":
            valid, remedy = min(first.min(), second.min()) > 0, "a mean and a sigma above 0"
        else:
            valid, remedy = second.min() >= 0, "a sigma from 0 up"
        if not (valid and np.isfinite(second).all()):
            raise InputError(f"{key} = {reprlib.repr(given)}: give {remedy}")
        if self._allowed.whole:
            return lambda generator, _: generator.integers(int(first), int(second), endpoint=True)
        if not self._allowed.tied:
            return lambda generator, _: _SPREADS[form](generator, first, second)
        pairs = list(zip(first, second, strict=True))
        shared = [pairs.index(pair) for pair in pairs]
        return lambda generator, _: _SPREADS[form](generator, first, second)[shared]

    def _values(self, key: str, given: Any) -> Floats:
        """A list of values, checked."""
        for shape in self._allowed.shapes:
            try:
                values = numbers(key, given, -1, *shape)
            except InputError:
                continue
            if not values.size:
                raise InputError(f"{key} is empty: give at least one value")
            if not self._allowed.holds(values):
                wrong = next(value for value in values if not self._allowed.holds(value))
                raise InputError(f"{key} has {wrong.tolist()}: {self._range_remedy()}")
            self.highest = values.max()
            return values
        counts = " or ".join(" x ".join(map(str, shape or (1,))) for shape in self._allowed.shapes)
        raise InputError(
            f"{key}: {reprlib.repr(given).strip('[]')} does not fit; each value has {counts} "
            "numbers, and a value for each shot is written {list = [...]}"
        )

    def _range_remedy(self) -> str:
        kind = "whole numbers" if self._allowed.whole else "values"
        return f"give {kind} from {self._allowed.low:g} to {self._allowed.high:g}"
