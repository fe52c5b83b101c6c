"""The names and units that the columns of text tables go by.

A table's layout is a word for each column, such as "eV weight". Each word stands for a quantity,
which a header may give under other names, in other units, or as another quantity that converts to
it. Patterns match the start of a label in lower case, after Unicode's compatibility mapping.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from exabragg._base.values import Floats
from exabragg._native import _model

Conversion: TypeAlias = Callable[[Floats], Floats]

# These words mark columns that no layout asks for.
SIGMA, BATCH, OTHER = "sigma", "batch", "other"
# A list of reflections keeps its intensities, since they are chosen and paired like an MTZ's.
INTENSITY = "I"


@dataclass(frozen=True)
class Quantity:
    word: str
    """The word of the layout that this quantity supplies."""
    names: str
    units: Mapping[str, Conversion | None] = field(default_factory=dict)
    """By unit, what turns values into the layout's; None where nothing is to do. The unit ""
    is that of a label which states none. If there are no units, any is passed over."""
    conversion: Conversion | None = None
    """For a quantity without units."""

    def is_named_by(self, label: str) -> bool:
        return bool(re.match(f"({self.names})(?![a-z'])", label))


def _times(factor: float) -> Conversion:
    return lambda values: factor * values


def _over(numerator: float) -> Conversion:
    return lambda values: numerator / values


def _root(intensities: Floats) -> Floats:
    return np.asarray(np.sqrt(intensities.clip(min=0)))


def _reciprocal(stol_per_unit: float) -> dict[str, Conversion | None]:
    return {"1/a": _times(stol_per_unit), "1/nm": _times(stol_per_unit / 10)}


_UNCERTAINTY = Quantity(SIGMA, r"sig(?!nal)\S*|σ\S*|err\w*|e?sd|std\w*|uncert\w*|var(iance)?")
_UNUSED = Quantity(OTHER, r"index|row|pixel|channel|bin|time|phase|log\w*|ln")
_ENERGY = Quantity(
    "eV", r"(photon_?)?(e|en|ener\w*|e?ph|h[vν]|k?ev)", {"": None, "ev": None, "kev": _times(1e3)}
)
_WAVELENGTH = Quantity(
    "eV",
    r"wave_?lengths?|lambda|lam|wl|λ",
    {"a": _over(_model.EV_TIMES_A), "nm": _over(_model.EV_TIMES_A / 10)},
)
_SQUARED_F = r"\|?f\S*(\^|\*\*)2|\|?f(.{0,2}|obs|calc)2(?!\d)|\|?f[a-z]{0,4}_?(sq|sqr|squared)"
_STOL = r"stol|sthl|sinth?l|\(?sin[ _(]*(theta|th|t|θ)\)?(/|_?over_?|_)(lambda|lam|l|λ)\)?"

QUANTITIES: dict[str, tuple[Quantity, ...]] = {
    "h k l F": (
        *(Quantity(axis, f"((miller|index)_?)*{axis}(_?index)?$") for axis in "hkl"),
        Quantity(
            OTHER, r"\S+/(sig|σ|sd)\S*|(r_?)?free\w*|flags?|fom|ph[ia]\w*|n(meas|obs)|mult\w*"
        ),
        Quantity(OTHER, r"d|d_?spacing|resolution|stol|status|dano"),
        _UNCERTAINTY,
        Quantity(BATCH, r"batch|frame|image|m/isym"),
        Quantity(INTENSITY, rf"i(mean|obs|calc|hkl|nt|plus|minus)\w*|i[oc]?|counts|{_SQUARED_F}"),
        Quantity("F", r"\|?f\S*|amp\w*|sqrt"),
        _UNUSED,
    ),
    "eV weight": (
        _UNCERTAINTY,
        _ENERGY,
        _WAVELENGTH,
        Quantity("weight", r"w|wt|weights?|i|int|intens\w*|flu\w*|counts?|cts|photons|signal"),
        Quantity("weight", r"spec\w*|brightness|fraction|probability|n_?ph\w*"),
        _UNUSED,
    ),
    "eV f' f\"": (
        _UNCERTAINTY,
        _ENERGY,
        _WAVELENGTH,
        Quantity(
            'f"', r"""(d|δ|delta_?)?f_?(''|"|2|pp|dp|d(ou)?ble?_?prime|prime_?prime)|imag\w*"""
        ),
        Quantity("f'", r"(d|δ|delta_?)?f_?('|1|p|prime)|real"),
        _UNUSED,
    ),
    "stol F": (
        _UNCERTAINTY,
        Quantity("stol", rf"({_STOL})(\^|\*\*|_)?(2|sq)", conversion=_root),
        Quantity("stol", _STOL, {"": None, "1/a": None, "1/nm": _times(0.1)}),
        Quantity("stol", r"q", _reciprocal(1 / (4 * np.pi))),
        Quantity(OTHER, r"1/d\^?2|d\*\^?2|s\(q\)"),
        Quantity("stol", r"1/d|d\*|d_?star", {"": _times(0.5)} | _reciprocal(0.5)),
        Quantity("stol", r"d|d_?spacing|res|resolution", {"a": _over(0.5), "nm": _over(0.05)}),
        Quantity("F", rf"i|int|intens\w*|counts|{_SQUARED_F}", conversion=_root),
        Quantity("F", r"\|?f(bg)?|amp\w*|form_?factor"),
        # Programs differ on what s is, and an angle needs a wavelength.
        Quantity(OTHER, r"s|(2|two)?[_*-]?(theta|th|θ)|tth|angle|r|radius"),
        _UNUSED,
    ),
}
"""By layout. A label is the first quantity that it names."""

UNITS = {
    "1/a": r"1/(a|ang\w*)|(a|ang\w*)\^?[({]?-1|(per|inv)_?(a|ang\w*)",
    "1/nm": r"1/nm|nm\^?[({]?-1|(per|inv)_?nm",
    "a": r"a(?!\.)|ang|angstroe?ms?",
    "nm": r"nm",
    "ev": r"ev",
    "kev": r"kev",
    "unknown": r"[mg]ev|[pmuμc]?m|1/c?m|c?m\^?-1|ry|ha|hz|j",
}
"""A label has the first unit that is found in it, as a word of its own."""

OTHER_MEANINGS = {
    "h k l F": r"intensit|squared|\bf\^?2\b",
    "stol F": r"\bq\b|(2|two)[ _-]?(theta|θ)|\b1/d\b|\b1/nm\b|intensit",
}
"""Words in a title that cast doubt on the layout, where no line names the columns."""
