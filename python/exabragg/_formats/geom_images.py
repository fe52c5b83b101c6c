"""Images as a CrystFEL geometry lays them out, after libcrystfel's image.c and image-hdf5.c."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exabragg._base.layout import Layout
from exabragg._base.values import Floats, Integers
from exabragg._formats.geom_section import Section
from exabragg._formats.hdf5 import open_hdf5, require_parts
from exabragg._formats.nxmx import NxmxFrames, spectra_of
from exabragg._formats.plain_images import OtherFormatError, read_plain
from exabragg._native import _model
from exabragg._native._model import InputError

_MASKS = 8
_FLAGS = {"flag_lessthan": np.less, "flag_morethan": np.greater, "max_adu": np.greater}


@dataclass(frozen=True, eq=False)
class _Array:
    """An array that has values for some panels."""

    file: str | None
    """By default it is in the image's file."""
    place: str
    panels: Integers
    dims: tuple[str, ...]
    """Each is "%" for a number from the event, "ss", "fs", or "" for a panel's fixed index."""
    bounds: Integers
    """The panels' half-open ranges, as [panel, dimension, begin or end]."""


def _dims(panel: Section) -> list[str]:
    given = {int(key[3:]): v for key, v in panel.values.items() if re.fullmatch(r"dim\d\d?", key)}
    given = {0: "ss", 1: "fs"} | given
    dims = [given.get(n, "") for n in range(len(given))]
    if sorted(each for each in dims if not re.fullmatch(r"%|\d{1,9}", each)) != ["fs", "ss"]:
        raise InputError(
            f"{panel.prefix}dim0 and the rest are {dims}: give ss, fs, and else % or numbers"
        )
    return dims


def _bits(panel: Section, key: str) -> int:
    text = panel.values.get(key, "0")
    if not re.fullmatch(r"0[xX][0-9a-fA-F]{1,15}|\d{1,18}", text):
        raise panel.refuse(key, "give a number such as 0xff")
    return int(text, 16 if "x" in text.lower() else 10)


class ImageLayout:
    """Where a geometry's panels lie in their files, and which of their values count.

    Args:
        folder: That to which the names of the masks' files are relative.
    """

    def __init__(self, panels: list[Section], folder: Path) -> None:
        self.panels, self.folder = panels, folder
        self.data = self._arrays("data", None, "/data/data")
        self.ceilings = self._arrays("saturation_map", "saturation_map_file")
        self.masks: list[tuple[_Array, Integers, Integers]] = []
        """Each has the bits that every panel's good pixels have, and those that they lack."""
        for name in (f"mask{n}_" for n in range(_MASKS)):
            good, bad = ([_bits(p, name + key) for p in panels] for key in ("goodbits", "badbits"))
            arrays = self._arrays(f"{name}data", f"{name}file")
            self.masks += [(array, np.array(good), np.array(bad)) for array in arrays]
        self._flags = {key: self._limits(key) for key in (*_FLAGS, "flag_equal")}

    @property
    def files(self) -> set[str]:
        """Those that are needed beside the images."""
        return {each.file for each in (*self.ceilings, *(m[0] for m in self.masks)) if each.file}

    def flagged(self, panels: Integers, values: Floats) -> NDArray[np.bool_]:
        flagged = (np.rint(values) == self._flags["flag_equal"][:, panels]).any(axis=0)
        for key, beyond in _FLAGS.items():
            flagged |= beyond(values, self._flags[key][:, panels]).any(axis=0)
        return np.asarray(flagged)

    def _limits(self, key: str) -> Floats:
        """A key may be given several times, so these are [repeat, panel], with NaN for none."""
        words = [panel.values.get(key, "").split() for panel in self.panels]
        limits = np.full((max(map(len, words)), len(words)), np.nan)
        for number, (panel, own) in enumerate(zip(self.panels, words, strict=True)):
            try:
                values = [int(w, 16) if w.lower().startswith("0x") else float(w) for w in own]
            except ValueError:
                raise panel.refuse(key, "give a number") from None
            limits[: len(own), number] = values
        return limits

    def _arrays(self, key: str, file_key: str | None, usual: str | None = None) -> list[_Array]:
        found = defaultdict(list)
        for number, panel in enumerate(self.panels):
            if (place := panel.values.get(key, usual)) is not None:
                dims, (fs, ss) = _dims(panel), panel.extents().T.tolist()
                named = {"fs": fs, "ss": ss, "%": [0, 1]}
                bounds = [named.get(each) or [int(each), int(each) + 1] for each in dims]
                kinds = tuple(each if each in named else "" for each in dims)
                found[panel.values.get(file_key or ""), place, kinds].append((number, bounds))
        return [
            _Array(file, place, np.array([n for n, _ in own]), dims, np.array([b for _, b in own]))
            for (file, place, dims), own in found.items()
        ]


class Event(NamedTuple):
    layout: ImageLayout
    name: str
    """Such as "//12", or "tag-7//": what fills the % in the places, and then in the dimensions."""


class EventFrames(ExitStack):
    """The frames of one file of images.

    Args:
        events: By the number of the frame.
        locate: Finds a file that a layout names.
    """

    def __init__(
        self,
        path: Path,
        layout: Layout,
        events: Mapping[int, Event],
        locate: Callable[[ImageLayout, str], Path],
    ) -> None:
        super().__init__()
        self._path, self._layout, self._events, self._locate = path, layout, events, locate
        self._files: dict[Path, Any] = {}
        self._constant: dict[_Array, NDArray[Any]] = {}

    def counts(self, frame: int, pixels: Integers) -> Floats:
        event, address = self._events[frame], self._layout.address(pixels)
        panels, counts = address[0], np.full(len(pixels), np.nan)
        for own, values in self._values(event, event.layout.data, address):
            counts[own] = values
        bad = event.layout.flagged(panels, counts)
        for own, values in self._values(event, event.layout.ceilings, address):
            bad[own] |= counts[own] > values
        for array, needed, banned in event.layout.masks:
            for own, values in self._values(event, [array], address):
                bits, good = values.astype(np.int64), needed[panels[own]]
                bad[own] |= (bits & good != good) | (bits & banned[panels[own]] != 0)
        if isinstance(self._files[self._path], np.ndarray):  # A CBF's gaps and bad pixels.
            bad |= counts < 0
        return np.where(bad, np.nan, counts)

    def spectrum(self, frame: int) -> tuple[Floats, Floats] | None:
        is_plain = self._events[frame].name == f"//{frame}"
        return self._nxmx.spectrum(frame) if is_plain and self._nxmx else None

    @cached_property
    def _nxmx(self) -> NxmxFrames | None:
        file = self._file(self._path)
        return None if isinstance(file, np.ndarray) else spectra_of(file)

    def _file(self, path: Path) -> Any:
        import h5py

        if path not in self._files:
            if h5py.is_hdf5(path):
                self._files[path] = self.enter_context(open_hdf5(path))
            else:
                try:
                    self._files[path] = read_plain(path).values
                except OtherFormatError:
                    raise InputError(f"{path}: a stream's images must be HDF5 or CBF") from None
        return self._files[path]

    def _values(
        self, event: Event, arrays: list[_Array], address: tuple[Integers, ...]
    ) -> Iterator[tuple[Integers, NDArray[Any]]]:
        """For each array, the places of the pixels that it has, and their values."""
        panels, slow, fast = address
        for array in arrays:
            rows = np.full(len(self._layout.sizes), -1)
            rows[array.panels] = np.arange(len(array.panels))
            own = np.flatnonzero(rows[panels] >= 0)
            begins = array.bounds[:, :, 0]
            index = (begins - begins.min(axis=0))[rows[panels[own]]].T
            # CrystFEL fills a panel's rows in the file's order, even where fs comes before ss.
            outer, inner = sorted(map(array.dims.index, ("ss", "fs")))
            lengths = np.diff(array.bounds[:, inner])[rows[panels[own]], 0]
            flat = slow[own] * self._layout.sizes[panels[own], 0] + fast[own]
            index[[outer, inner]] += np.divmod(flat, lengths)
            yield own, self._block(event, array)[tuple(index)]

    def _block(self, event: Event, array: _Array) -> NDArray[Any]:
        """The part of the array that spans its panels. One read unpacks each chunk only once."""
        if array in self._constant:
            return self._constant[array]
        path = self._path if array.file is None else self._locate(event.layout, array.file)
        names, _, numbers = (part.split("/") for part in event.name.partition("//"))
        place, values = array.place, self._file(path)
        for name in filter(None, names):
            place = place.replace("%", name, 1)
        where = f"{path}: {place}, for the event {event.name},"
        if not isinstance(values, np.ndarray):
            if not hasattr(values := values.get(place), "dtype"):
                raise InputError(f"{where} is missing: give the files that CrystFEL read")
            require_parts(values)
        spans = np.column_stack([array.bounds[..., 0].min(0), array.bounds[..., 1].max(0)])
        shape, varies = spans[:, 1] - spans[:, 0], np.array(array.dims) == "%"
        # A mask may lack the dimensions of the events, and then serves for all.
        is_constant = values.ndim == np.count_nonzero(~varies)
        if is_constant:
            spans = spans[~varies]
        else:
            given = [int(each) for each in numbers if each.isdecimal()][: varies.sum()]
            spans[varies] += np.reshape(given, (-1, 1)) if len(given) == varies.sum() else 1 << 60
        fits = len(spans) == values.ndim and (spans[:, 1] <= values.shape).all()
        if not fits or (is_constant and varies.any() and array in event.layout.data):
            raise InputError(
                f"{where} has the shape {values.shape}, which does not hold the geometry's "
                "panels: give the files that CrystFEL read"
            )
        _model.require_memory(where, 16.0 * shape.prod(dtype=float))
        try:
            block = np.asarray(values[tuple(slice(*each) for each in spans)]).reshape(shape)
        except OSError as error:
            raise InputError(f"{where} is damaged ({error}): copy it again") from None
        if is_constant and place == array.place:
            self._constant[array] = block
        return block
