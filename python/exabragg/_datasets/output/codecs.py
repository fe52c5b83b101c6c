"""Frames as HDF5's filters would store them. Each codec releases the GIL."""

import ctypes
import struct
import zlib
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Bytes: TypeAlias = NDArray[np.uint8]

_BLOCK_BYTES = 8192
_HEADER = struct.Struct(">QI")


@cache
def _bitshuffle_library() -> ctypes.CDLL:
    import hdf5plugin

    library = ctypes.CDLL(f"{hdf5plugin.PLUGIN_PATH}/libh5bshuf.so")
    sizes = [ctypes.c_size_t] * 3  # Elements, bytes in an element, elements in a block.
    library.bshuf_compress_lz4_bound.argtypes = sizes
    library.bshuf_compress_lz4_bound.restype = ctypes.c_size_t
    library.bshuf_compress_lz4.argtypes = [ctypes.c_void_p, ctypes.c_void_p, *sizes]
    library.bshuf_compress_lz4.restype = ctypes.c_int64
    return library


def _bitshuffle(values: NDArray[Any]) -> Bytes:
    library = _bitshuffle_library()
    sizes = (values.size, values.itemsize, _BLOCK_BYTES // values.itemsize)
    chunk = np.empty(_HEADER.size + library.bshuf_compress_lz4_bound(*sizes), np.uint8)
    _HEADER.pack_into(chunk.data, 0, values.nbytes, _BLOCK_BYTES)
    size = library.bshuf_compress_lz4(values.ctypes.data, chunk.ctypes.data + _HEADER.size, *sizes)
    if size < 0:
        raise RuntimeError(f"bitshuffle failed with code {size}")
    return chunk[: _HEADER.size + size]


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
"""By the name of the compression. Each takes a C-contiguous array."""
