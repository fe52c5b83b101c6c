"""Arrays to and from cctbx, which need not be installed."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exabragg._base.values import Floats


@cache
def installed(package: str) -> bool:
    spec = find_spec(package)
    return spec is not None and spec.origin is not None  # A mere folder of that name has none.


def module(name: str) -> Any:
    """A module of cctbx or dxtbx. They have no type stubs."""
    return import_module(name)


if installed("dxtbx"):
    module("dxtbx.model")  # Scripts count on simtbx to have loaded the libraries behind flex_Beam.


def flex() -> Any:
    return module("cctbx.array_family.flex")


def as_numpy(given: Any) -> NDArray[Any]:
    """Converts a flex array, a scitbx matrix or any array. The result may be `given` itself."""
    if hasattr(given, "as_vec3_double"):  # These are Miller indices.
        given = given.as_vec3_double()
    if hasattr(given, "elems"):
        return np.asarray(given.elems)
    if hasattr(given, "as_numpy_array"):
        return np.asarray(given.as_numpy_array())
    return np.asarray(list(given) if hasattr(given, "accessor") else given)


def doubles(values: Floats) -> Any:
    """A flex.double of the same shape where cctbx is installed; otherwise `values`."""
    return flex().double(np.ascontiguousarray(values)) if installed("cctbx") else values


def records(kind: str, rows: NDArray[Any]) -> Any:
    """Works like `doubles`, for a flex array of tuples such as "mat3_double"."""
    if installed("cctbx"):
        return getattr(flex(), kind)([tuple(row) for row in rows.reshape(len(rows), -1).tolist()])
    return rows.copy()
