"""A shot's rows as bytes, without what they all share, since a GPU's job waits for the disk.

The head has the first row, and a flag for each of its 16-bit words that differs in any other. The
flagged words of each row follow. No rows take no bytes.
"""

from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from exabragg._simulation.reflections import ROW, Reflections, Rows

_WORD = np.dtype("<u2")
_WORDS = ROW.itemsize // _WORD.itemsize
_HEAD = np.dtype([("first", _WORD, _WORDS), ("differs", np.uint8, _WORDS)])
_ALWAYS = ROW.fields["photons"][1] // _WORD.itemsize if ROW.fields else 0
"""This word is flagged even if all rows share it, so that a damaged count never fits the size."""


def packed(rows: Rows) -> list[bytes | memoryview]:
    if not len(rows):
        return []
    words = rows.view(_WORD).reshape(-1, _WORDS)
    differs = (words != words[0]).any(axis=0)
    differs[_ALWAYS] = True
    head = np.array((words[0], differs), _HEAD)
    return [head.tobytes(), words.compress(differs, axis=1).ravel().view(np.uint8).data]


def size_of(stream: BinaryIO, count: int) -> int:
    """The bytes of so many rows, from their head. Raises ValueError if that is cut short."""
    if not count:
        return 0
    (head,) = np.frombuffer(stream.read(_HEAD.itemsize), _HEAD)
    return _HEAD.itemsize + count * int(np.count_nonzero(head["differs"])) * _WORD.itemsize


def unpacked(counts: Sequence[int], contents: Iterable[bytes]) -> Reflections:
    """The columns of several shots in turn. Raises ValueError if a content has another count."""
    columns = Reflections({name: np.empty(sum(counts), ROW[name]) for name in ROW.names or ()})
    start = 0
    for count, content in zip(counts, contents, strict=True):
        if count:
            _unpack(content, count, (each[start : start + count] for each in columns.values()))
        start += count
    return columns


def _unpack(content: bytes, count: int, columns: Iterable[NDArray[Any]]) -> None:
    (head,) = np.frombuffer(content, _HEAD, count=1)
    first, differs = head["first"], head["differs"] != 0
    own = np.frombuffer(content, _WORD, offset=_HEAD.itemsize)
    own = own.reshape(count, np.count_nonzero(differs))
    for column in columns:
        words = column.reshape(count, -1).view(_WORD)
        width = words.shape[1]
        taken = np.count_nonzero(differs[:width])
        item = f"V{width * _WORD.itemsize}"  # NumPy copies a row's values much sooner as one item.
        words.view(item)[:] = (own[:, :width] if taken == width else first[:width]).view(item)
        if 0 < taken < width:
            words[:, differs[:width]] = own[:, :taken]
        first, differs, own = first[width:], differs[width:], own[:, taken:]
