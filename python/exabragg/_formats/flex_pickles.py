"""DIALS's masks and maps, which are pickles of cctbx's flex arrays.

Nothing that a pickle names is imported or called: its few allowed names lead to plain holders here.
An array's state is its grid and a text in the coding of scitbx/serialization/base_256.h. There a
whole number is a byte with its length and, in the top bit, its sign, and then its digits from the
lowest. A real number is its fraction's digits from the highest, likewise, and then a power of 2.
"""

import io
import pickle
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exabragg._base.values import Floats, Integers, PathLike
from exabragg._formats.compressed import unpacked
from exabragg._formats.tables import existing_file
from exabragg._native import _model
from exabragg._native._model import InputError

_MODULE = "scitbx_array_family_flex_ext"
_BLOCK_BYTES, _LONGEST_NUMBER = 1 << 20, 256


class _Grid:
    def __init__(self, *corners: object) -> None:
        self.corners = corners

    def __setstate__(self, focus: object) -> None:
        self.focus = focus


class _Array:
    def __setstate__(self, state: tuple[_Grid, bytes]) -> None:
        self.grid, self.text = state


class _Flags(_Array):
    pass


class _Wholes(_Array):
    pass


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        holders = {"grid": _Grid, "bool": _Flags, "int": _Wholes, "double": _Array, "float": _Array}
        if module == _MODULE and name in holders:
            return type(name, (holders[name],), {})  # What a pickle does to it touches no other.
        if (module, name) == ("_codecs", "encode"):  # The older protocols save bytes so.
            return lambda text, _: text.encode("latin-1")
        raise pickle.UnpicklingError(f"it asks for {module}.{name}")


def _digits(block: Integers, starts: Integers, *, as_fraction: bool) -> Floats:
    lengths, values = block[starts] & 127, np.zeros(len(starts))
    for place in range(1, lengths.max(initial=0)):
        unit = 256.0 ** (-place if as_fraction else place - 1)
        values += np.where(place < lengths, unit * block[starts + place], 0)
    return np.where(block[starts] > 127, -values, values)


def _numbers(text: bytes, *, whole: bool) -> Iterator[Floats]:
    at = 0
    while at < len(text):
        count = min(len(text) - at, _BLOCK_BYTES)
        padded = text[at : at + count + _LONGEST_NUMBER].ljust(count + _LONGEST_NUMBER, b"\0")
        block = np.frombuffer(padded, np.uint8).astype(np.int64)
        # Each byte is taken as a number's first, and then the chain of true ones is followed.
        heads = block[:count] & 127
        tails = 0 if whole else np.maximum(block[np.arange(count) + heads] & 127, 1)
        lengths = np.where(heads, heads + tails, 1).astype(np.uint8).tobytes()
        listed, place = [], 0
        while place < count:
            listed.append(place)
            place += lengths[place]
        starts, at = np.array(listed), at + place
        values = _digits(block, starts, as_fraction=not whole)
        if not whole:
            exponents = _digits(block, starts + heads[starts], as_fraction=False)
            values = np.ldexp(values, exponents.clip(-1000, 1000).astype(np.int32))
        yield values


def _values(array: _Array) -> NDArray[Any]:
    ends: Any = array.grid.corners[1]
    text = array.text[max(array.text[0], 1) :]  # It begins with the number of values.
    if isinstance(array, _Flags):
        return np.asarray(np.frombuffer(text, np.uint8) == ord("1")).reshape(ends)
    return np.concatenate([*_numbers(text, whole=isinstance(array, _Wholes))]).reshape(ends)


def read_panels(key: str, path: PathLike) -> list[NDArray[Any]]:
    """Gives an array [slow, fast] for each panel. A mask is True at its good pixels."""
    content = unpacked(existing_file(key, path))
    try:
        found = _Unpickler(io.BytesIO(content), encoding="bytes").load()
        arrays = found if isinstance(found, tuple | list) else [found]
        if not all(isinstance(each, _Array) for each in arrays):
            raise TypeError("it holds other things than flex arrays")
        _model.require_memory(f"{key}: {path}", 16 * sum(len(each.text) for each in arrays))
        return [_values(each) for each in arrays]
    except InputError:
        raise
    except Exception as error:  # Python's reader of pickles fails in many ways.
        raise InputError(
            f"{key}: {path} is not a mask or map of DIALS's, or is damaged ({error}): "
            "give a pickle of flex arrays, such as dials.generate_mask writes"
        ) from None
