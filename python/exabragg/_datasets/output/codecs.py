"""Frames as HDF5's filters would store them. Each codec releases the GIL."""

import zlib
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from exabragg._native import _io

Bytes: TypeAlias = NDArray[np.uint8]


def _bitshuffle(values: NDArray[Any]) -> Bytes:
    return _io.bitshuffle(_none(values), values.itemsize)


def _gzip(values: NDArray[Any]) -> Bytes:
    shuffled = np.ascontiguousarray(_none(values).reshape(-1, values.itemsize).T)
    return np.frombuffer(zlib.compress(shuffled.data, level=1), np.uint8)


def _none(values: NDArray[Any]) -> Bytes:
    return values.reshape(-1).view(np.uint8)


CODECS: dict[str, Callable[[NDArray[Any]], Bytes]] = {
    "bitshuffle": _bitshuffle,
    "gzip": _gzip,
    "none": _none,
}
"""The codecs are listed by the name of their compression. Each takes a C-contiguous array."""
