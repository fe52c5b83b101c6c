"""The one compact file that has all that a refinement needs of experiments, spots and images."""

import hashlib
import json
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from exabragg._base.values import Floats, Integers
from exabragg._experiment.detector import Detector
from exabragg._formats.expt import Experiment, experiments_of
from exabragg._formats.expt_editing import Json
from exabragg._formats.hdf5 import read_whole
from exabragg._native import _model
from exabragg._native._model import InputError
from exabragg._refine.own_files import append, created, label, opened, store, text_of
from exabragg._refine.reading import Reading

if TYPE_CHECKING:
    import h5py

Records: TypeAlias = NDArray[np.void]

IMAGES_IN_A_PART = 32
"""Work is shared out and saved in parts of so many images."""

LATTICE = np.dtype(
    [
        ("experiment", "i8"),
        ("image", "i8"),
        ("cell_A", "f8", (3, 3)),
        ("shift_mm", "f8", 3),
        ("energy_eV", "f8"),
        ("rocking", "f8"),  # See `Settled`, for this and the next.
        ("distance_px", "f8"),
        ("boxes", "i8"),  # It has so many entries in this list and the next two.
        ("counts", "i8"),
        ("spectra", "i8"),
    ]
)
BOX = np.dtype(
    [
        ("index", "i4", 3),
        ("box", "i4", 5),
        ("row", "i8"),
        ("centroid_px", "f8", 2),
        ("offset_px", "f4", 2),  # The detector's distortion has moved the spot by so much.
    ]
)
"""A spot that DIALS did not index has the row -1 and no centroid."""
_ROWS_AT_ONCE = 1 << 16
_LISTS = ("boxes", "counts", "spectra")
_REMEDY = "give the pixels.h5 that exabragg refine saved"


@dataclass(frozen=True)
class Pixels:
    """The lists of some lattices. Those of one image follow each other."""

    lattices: Records
    boxes: Records
    counts: NDArray[np.float32]
    """Each box's values less the pedestal, row by row, with NaN for a bad pixel."""
    spectra: Floats
    """Each row has the energy in eV and the weight of a channel."""

    @classmethod
    def joined(cls, several: Iterable["Pixels"]) -> "Pixels":
        lists = ((each.lattices, each.boxes, each.counts, each.spectra) for each in several)
        return cls(*map(np.concatenate, zip(*lists, strict=True)))

    @property
    def digest(self) -> bytes:
        lists = self.lattices, self.boxes, self.counts, self.spectra
        return hashlib.sha256(b"".join(each.tobytes() for each in lists)).digest()

    @cached_property
    def sizes(self) -> Integers:
        """The width and height of each box."""
        box = self.boxes["box"]
        return np.asarray(box[:, 2::2] - box[:, 1::2], np.int64)


def write_pixels(
    path: Path,
    origin: Mapping[str, str],
    d_min_A: float,
    gains: Floats,
    document: Json,
    table: Iterable[Mapping[str, NDArray[Any]]],
    parts: Iterable[Pixels],
    *,
    in_air: bool,
    reading: Reading,
) -> None:
    """`origin` has the digests of the "inputs" and of the files of the "images"."""
    digest = hashlib.sha256(origin["inputs"].encode() + gains.tobytes() + b"air" * in_air)
    with created(path, "pixels", **origin, d_min_A=d_min_A, air_absorption=int(in_air)) as file:
        for name, content in (("experiments", document), ("reading", reading.as_json())):
            store(file, name, np.frombuffer(zlib.compress(json.dumps(content).encode()), np.uint8))
        store(file, "gains", gains)
        for rows in table:
            for name, column in rows.items():
                append(file, f"table/{name}", column)
        for part in parts:
            digest.update(part.digest)
            for name in ("lattices", *_LISTS):
                append(file, name, getattr(part, name))
        label(file, fingerprint=digest.hexdigest()[:24])


def _json_in(dataset: "h5py.Dataset") -> Json:
    content: Json = json.loads(zlib.decompress(read_whole(dataset).data))
    return content


def _with_offsets(boxes: Records) -> Records:
    """Version 1 knew no distortion."""
    if boxes.dtype == BOX:
        return boxes
    whole = np.zeros(len(boxes), BOX)
    whole[list(boxes.dtype.names or ())] = boxes
    return whole


class PixelFile:
    """An open file of pixels.

    Attributes:
        lattices: There is one for each experiment, in the order of the images.
        firsts: For each list, every lattice's first entry and then the number of entries.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with opened(path, "pixels", _REMEDY) as file:
            self.fingerprint = text_of(file, "fingerprint")
            self.d_min_A = float(file.attrs["d_min_A"])
            self._in_air = bool(file.attrs.get("air_absorption", 0))
            self.lattices: Records = read_whole(file["lattices"])
            self.document: Json = _json_in(file["experiments"])
            self._gains = read_whole(file["gains"]) if file.attrs["format_version"] > 1 else None
        self.experiments: list[Experiment] = experiments_of(str(path), self.document)
        self.firsts = {name: np.append(0, self.lattices[name].cumsum()) for name in _LISTS}

    @cached_property
    def detector(self) -> Detector:
        """The first experiment's. The others' differ from it by their lattices' shifts."""
        plain = self.experiments[0].detector(undistorted=self._gains is not None)
        return Detector._from_plain(plain, {"layers": 1, "air_absorption": self._in_air})

    @property
    def gains(self) -> Floats:
        """Each panel's counts for a photon. Version 1 has them only in its experiments."""
        gains = self.experiments[0].readout()[:, 2] if self._gains is None else self._gains
        return np.where(gains > 0, gains, 1)

    def reading(self) -> Reading:
        """A file of an earlier release does not say."""
        with self._opened() as file:
            return Reading.from_json(_json_in(file["reading"]) if "reading" in file else {})

    @property
    def cells_A(self) -> Floats:
        return self.lattices["cell_A"]

    @property
    def energies_eV(self) -> Floats:
        return self.lattices["energy_eV"]

    @property
    def energy_eV(self) -> float:
        return float(self.energies_eV.mean())

    @cached_property
    def by_experiment(self) -> Integers:
        """The lattice of each experiment."""
        return np.argsort(self.lattices["experiment"])

    def lattices_of(self, first_image: int, images: int = 1) -> range:
        ends = np.searchsorted(self.lattices["image"], [first_image, first_image + images])
        return range(*ends)

    @cached_property
    def parts(self) -> list[range]:
        firsts = range(0, self.lattices["image"][-1] + 1, IMAGES_IN_A_PART)
        return [self.lattices_of(first, IMAGES_IN_A_PART) for first in firsts]

    def span(self, name: str, lattices: range) -> slice:
        return slice(*self.firsts[name][[lattices.start, lattices.stop]].tolist())

    def read(self, ranges: Iterable[range]) -> Pixels:
        with self._opened() as file:
            lists = {name: file[name] for name in _LISTS}
            return Pixels.joined(self._read(lists, each) for each in ranges)

    def _read(self, lists: Mapping[str, "h5py.Dataset"], lattices: range) -> Pixels:
        own = self.lattices[lattices.start : lattices.stop]
        _model.require_memory(str(self.path), 16.0 * own["counts"].sum())
        boxes, *others = (lists[name][self.span(name, lattices)] for name in _LISTS)
        return Pixels(own, _with_offsets(boxes), *others)

    def boxes_of(self, ranges: Iterable[range]) -> Records:
        with self._opened() as file:
            boxes = file["boxes"]
            return _with_offsets(np.concatenate([boxes[self.span("boxes", n)] for n in ranges]))

    def table(self, rows: Integers) -> dict[str, NDArray[Any]]:
        """DIALS's columns that say what was observed, at some rising rows."""
        windows = np.split(rows, np.flatnonzero(np.diff(rows // _ROWS_AT_ONCE)) + 1)
        with self._opened() as file:
            columns = {name: file["table"][name] for name in file["table"]}
            return {
                name: np.concatenate(
                    [column[:0], *(column[w[0] : w[-1] + 1][w - w[0]] for w in windows if len(w))]
                )
                for name, column in columns.items()
            }

    @contextmanager
    def _opened(self) -> Iterator["h5py.File"]:
        with opened(self.path, "pixels", _REMEDY) as file:
            if text_of(file, "fingerprint") != self.fingerprint:
                raise InputError(f"{self.path} was replaced while it was in use: refine again")
            yield file
