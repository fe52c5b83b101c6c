"""A shot's rows as bytes, without what they all share, since a GPU's job waits for the disk.

The head has the first row, and a flag for each of its 16-bit words that differs in any other. The
flagged words of each row follow. No rows take no bytes.
"""

from typing import BinaryIO

import numpy as np

from exabragg._simulation.reflections import ROW, Rows

_WORD = np.dtype("<u2")
_WORDS = ROW.itemsize // _WORD.itemsize
_HEAD = np.dtype([("first", _WORD, _WORDS), ("differs", np.uint8, _WORDS)])


def packed(rows: Rows) -> list[bytes | memoryview]:
    if not len(rows):
        return []
    words = rows.view(_WORD).reshape(-1, _WORDS)
    differs = (words != words[0]).any(axis=0)
    head = np.array((words[0], differs), _HEAD)
    return [head.tobytes(), words.compress(differs, axis=1).ravel().view(np.uint8).data]


def size_of(stream: BinaryIO, count: int) -> int:
    """The bytes of so many rows, from their head. Raises ValueError if that is cut short."""
    if not count:
        return 0
    (head,) = np.frombuffer(stream.read(_HEAD.itemsize), _HEAD)
    return _HEAD.itemsize + count * int(np.count_nonzero(head["differs"])) * _WORD.itemsize


def unpack(content: bytes, rows: Rows) -> None:
    """Fills at least one row. Raises ValueError unless the content is that of so many."""
    (head,) = np.frombuffer(content, _HEAD, count=1)
    differs = head["differs"] != 0
    words = rows.view(_WORD).reshape(-1, _WORDS)
    words[:] = head["first"]
    own = np.frombuffer(content, _WORD, offset=_HEAD.itemsize)
    words[:, differs] = own.reshape(len(rows), np.count_nonzero(differs))
