"""DIALS's masks, and its maps of gain, pedestal and distortion."""

import os
import reprlib
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from exabragg._base.layout import Layout
from exabragg._base.values import Floats, Integers, PathLike, one_or_many, warn
from exabragg._formats.expt import Experiment
from exabragg._formats.flex_pickles import read_panels
from exabragg._formats.tables import existing_file
from exabragg._native._model import InputError

Kind: TypeAlias = Literal["mask", "gain", "pedestal", "dx", "dy"]
_OPTIONS: dict[Kind, str] = {
    "mask": "mask",
    "gain": "gain_map",
    "pedestal": "pedestal_map",
    "dx": "distortion",
    "dy": "distortion",
}
KINDS = tuple(_OPTIONS)
_LARGEST = {"gain": 1e30, "pedestal": 1e30, "dx": 1e3, "dy": 1e3}


class MissingFileError(InputError):
    """An image or a map that the experiments name is not where it is looked for."""


@dataclass(frozen=True)
class MapFiles:
    """The user's files. A mask counts beside the experiments' own, and a map in place of theirs."""

    mask: PathLike | None = None
    gain_map: PathLike | None = None
    pedestal_map: PathLike | None = None
    distortion: Sequence[PathLike] | None = None

    def __bool__(self) -> bool:
        return any(each is not None for each in astuple(self))

    def by_kind(self) -> dict[Kind, Path]:
        pair = [None, None] if self.distortion is None else one_or_many(self.distortion)
        if len(pair) != 2:
            raise InputError(
                f"distortion = {reprlib.repr(self.distortion)}: give dx's and dy's file"
            )
        given = zip(KINDS, (self.mask, self.gain_map, self.pedestal_map, *pair), strict=True)
        return {k: existing_file(_OPTIONS[k], path) for k, path in given if path is not None}


class Maps:
    """Each experiment's, as flat images. A file is read when it is first needed.

    Args:
        folder: The experiments' own, to which their paths are relative.
        images: If this is a folder, a file that has moved is looked for in it.
        named: The kinds that are taken from the experiments.
    """

    def __init__(
        self,
        given: MapFiles,
        layout: Layout,
        folder: Path,
        images: object,
        named: Sequence[Kind] = KINDS,
    ) -> None:
        self._given, self._layout, self._named = given.by_kind(), layout, named
        self._folder = folder
        self._moved = Path(images) if isinstance(images, str | os.PathLike) else None
        self._read = lru_cache(maxsize=8)(self._flat)

    def files(self, experiment: Experiment, kind: Kind) -> list[Path]:
        given = [self._given[kind]] if kind in self._given else []
        has_own = kind in self._named and "imageset" in experiment.models
        name = getattr(experiment.imageset(), kind) if has_own else ""
        if not name or (given and kind != "mask"):
            return given
        # dxtbx expands these too.
        places = [self._folder / Path(os.path.expandvars(name)).expanduser()]
        places += [self._moved / Path(name).name] if self._moved else []
        if not (found := [place for place in places if place.is_file()][:1] + given):
            raise MissingFileError(
                f"{experiment.source} names the {kind} file {name}, but there is no file "
                f"{places[0]}: put it there, or give {_OPTIONS[kind]}"
            )
        return found

    def bad(self, experiment: Experiment, pixels: Integers) -> NDArray[np.bool_]:
        masks = (self._read("mask", path)[pixels] for path in self.files(experiment, "mask"))
        return ~np.asarray(np.all([np.ones(len(pixels), bool), *masks], axis=0))

    def image(self, experiment: Experiment, kind: Kind) -> NDArray[Any] | None:
        files = self.files(experiment, kind)
        return self._read(kind, files[0]) if files else None

    def offsets_px(self, experiment: Experiment, panels: Integers, places_px: Floats) -> Floats:
        """How far a distortion has moved what is seen at these places, as [fast, slow]."""
        dx, dy = self.image(experiment, "dx"), self.image(experiment, "dy")
        if dx is None and dy is None:
            return np.zeros_like(places_px)
        if dx is None or dy is None:
            raise InputError(f"{experiment.source} names only one of dx and dy: give distortion")
        sizes = self._layout.sizes[panels]
        fast, slow = places_px.clip(0, sizes - 1).astype(np.int64).T
        pixels = self._layout.first_pixels[panels] + slow * sizes[:, 0] + fast
        return np.column_stack([dx[pixels], dy[pixels]]).astype(np.float64)

    def offsets_of_boxes(self, experiment: Experiment, boxes: Integers) -> Floats:
        """Those at the middle of each box."""
        return self.offsets_px(experiment, boxes[:, 0], (boxes[:, 1::2] + boxes[:, 2::2]) / 2)

    def _flat(self, kind: Kind, path: Path) -> NDArray[Any]:
        key = _OPTIONS[kind]
        panels = read_panels(key, path)
        if [list(each.shape[::-1]) for each in panels] != self._layout.sizes.tolist():
            raise InputError(
                f"{key}: {path} does not have the detector's panels in number or size: "
                "give the file that was made for these experiments"
            )
        values = np.concatenate(panels, axis=None)
        if (values.dtype == bool) != (kind == "mask"):
            held, wanted = ("numbers", "a mask") if kind == "mask" else ("a mask", "numbers")
            raise InputError(f"{key}: {path} holds {held}: give a file of {wanted}")
        if kind == "mask":
            if 2 * np.count_nonzero(values) < len(values):
                warn(f"{path} masks most of the detector; DIALS's masks are True at good pixels")
            return values
        if np.abs(values).max() > _LARGEST[kind] or (kind == "gain" and values.max() <= 0):
            raise InputError(
                f"{key}: {path} has values from {values.min():g} to {values.max():g}: "
                "give the file that DIALS was given"
            )
        return values.astype(np.float32)
