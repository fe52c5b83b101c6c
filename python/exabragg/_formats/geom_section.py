"""The values that a CrystFEL geometry gives for one panel, one bad region or the whole file."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from exabragg._base.values import Floats, Integers
from exabragg._native._model import InputError

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_QUANTITY = re.compile(rf"([-+]?{_NUMBER})\s*([A-Za-z]*)")
_TERM = re.compile(rf"([-+]?)({_NUMBER})?([xyz])")


@dataclass(frozen=True)
class Section:
    """The keys of a panel, of a bad region, or of the whole file."""

    prefix: str
    values: dict[str, str]

    def text(self, key: str) -> str:
        if key not in self.values:
            raise InputError(f"{self.prefix}{key} is missing: add it; is the file cut short?")
        return self.values[key]

    def refuse(self, key: str, remedy: str) -> InputError:
        return InputError(f"{self.prefix}{key} = {self.values[key][:80]}: {remedy}")

    def flag(self, key: str) -> bool:
        """Reads a truth value as CrystFEL does: no word but "true" is true, and fractions drop."""
        text = self.values.get(key, "").lower()
        if text in ("", "false", "no", "off"):
            return False
        if text == "true":
            return True
        if not re.fullmatch(r"[-+]?(\d+\.?0*|0*[1-9]\d*\.\d+)", text):
            raise self.refuse(key, "give true or false")
        return float(text) != 0

    def is_in_images(self, key: str) -> bool:
        return self.values.get(key, "").startswith("/")

    def quantity(self, key: str, units: Mapping[str, float], default: float | None = None) -> float:
        if default is not None and key not in self.values:
            return default
        if self.is_in_images(key):
            raise self.refuse(key, "that is a place in the image files; write the value there")
        match = _QUANTITY.fullmatch(self.text(key))
        if not match or match[2] not in units or not math.isfinite(float(match[1])):
            named = " or ".join(filter(None, units))
            raise self.refuse(key, f"give a number{named and f', in {named}'}")
        return float(match[1]) * units[match[2]]

    def number(self, key: str, default: float | None = None) -> float:
        return self.quantity(key, {"": 1}, default)

    def whole(self, key: str, default: int | None = None) -> int:
        value = self.number(key, default)
        if value != int(value) or not 0 <= value < 2**31:
            raise self.refuse(key, "give a whole number of pixels")
        return int(value)

    def extents(self, default_min: int | None = None) -> Integers:
        """Gives the half-open ranges in the image file's array, as [begin or end, fs or ss]."""
        ranges = []
        for axis in ("fs", "ss"):
            low, high = self.whole(f"min_{axis}", default_min), self.whole(f"max_{axis}")
            if high < low:
                raise self.refuse(f"max_{axis}", f"give at least min_{axis}, which is {low}")
            ranges.append((low, high + 1))
        return np.array(ranges).T

    def vector(self, key: str) -> Floats:
        text = "".join(self.text(key).split())
        terms = _TERM.findall(text)
        vector = np.zeros(3)
        for sign, size, axis in terms:
            vector["xyz".index(axis)] += float(sign + (size or "1"))
        if _TERM.sub("", text) or not 0 < np.abs(vector).max() < 1e9:
            raise self.refuse(key, "give a direction such as 0.01x -0.99y")
        return vector
