"""The kinds of parameter that a fit has."""

import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from numpy.typing import ArrayLike

from exabragg._base.values import Floats
from exabragg._native._model import B_FACTOR_RANGE_A2, CELL_EDGE_RANGE_A, InputError

Parameters: TypeAlias = dict[str, Floats]
Given: TypeAlias = Mapping[str, ArrayLike]


@dataclass(frozen=True)
class ParameterKind:
    owner: Literal["energy", "reflection", "shot", "box"]
    """There is one set of values for each of these."""
    stride: float
    """A change of this size is large, but leaves the model recognisable."""
    limit: float
    """The absolute value may not exceed this."""


KINDS = {
    "f_prime": ParameterKind("energy", 3, 1e3),
    "f_double_prime": ParameterKind("energy", 3, 1e3),
    "log_amplitude": ParameterKind("reflection", 0.5, 20),
    "log_scale": ParameterKind("shot", 1, 100),
    "b_factor_A2": ParameterKind("shot", 20, B_FACTOR_RANGE_A2[1]),
    "rotation_deg": ParameterKind("shot", 0.1, 1e7),
    "unit_cell": ParameterKind("shot", 0.1, CELL_EDGE_RANGE_A[1]),
    "log_domain_size": ParameterKind("shot", 0.5, 20),
    "log_mosaic_spread": ParameterKind("shot", 0.5, 20),
    "log_spot_scale": ParameterKind("box", 1, 100),
    "planes": ParameterKind("box", 100, 1e30),
}


def require_mapping(key: str, given: object) -> None:
    if not isinstance(given, Mapping):
        raise InputError(f"{key} = {reprlib.repr(given)}: give a dictionary of arrays")
