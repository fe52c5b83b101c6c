"""The pixels of image files: NXmx, miniCBF and SMV by themselves, and all others through dxtbx."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from exabragg._base.layout import Layout
from exabragg._base.values import Floats, Integers
from exabragg._formats.hdf5 import linked_files
from exabragg._formats.nxmx import open_frames
from exabragg._formats.plain_images import OtherFormatError, PlainImage, read_plain
from exabragg._native._model import EV_TIMES_A, InputError


@dataclass(frozen=True)
class Storage:
    """How DIALS was told to read the images."""

    offsets: Integers
    """Each panel begins at this [fast, slow] of an image that is stored as one array."""
    parameters: Mapping[str, Any]
    """These are the arguments of dxtbx's reader, such as `multi_panel`."""


class Frames(Protocol):
    def counts(self, frame: int, pixels: Integers) -> Floats:
        """Gives the values at flat indices, with NaN where the file marks a pixel as bad."""

    def spectrum(self, frame: int) -> tuple[Floats, Floats] | None:
        """Wavelengths in Å and their weights, if the file has any."""


class _PlainImage:
    """A miniCBF or SMV file. It has one frame, whose panels lie in one array."""

    def __init__(
        self, path: Path, layout: Layout, offsets: Integers, read: PlainImage | None
    ) -> None:
        self._values = (read or read_plain(path)).values
        if len(layout.sizes) == 1:
            _require_panels(path, [self._values], layout)
            return
        ends = offsets + layout.sizes
        if len(np.unique(offsets, axis=0)) < len(offsets) or (offsets < 0).any():
            raise OtherFormatError(f"{path} is one array, and the detector has several panels")
        if ends.max(axis=0).tolist() != list(self._values.shape[::-1]):
            raise OtherFormatError(f"{path} does not have the size of the detector's panels")
        corners = np.hstack([offsets, ends])
        panels = [self._values[top:bottom, left:right] for left, top, right, bottom in corners]
        self._values = np.concatenate(panels, axis=None)

    def counts(self, frame: int, pixels: Integers) -> Floats:
        return np.asarray(self._values.ravel()[pixels], np.float64)

    def spectrum(self, frame: int) -> None:
        return None


def dxtbx_images(path: Path, parameters: Mapping[str, Any], refusal: InputError) -> Any:
    """dxtbx's ImageSet of a file, for which our own readers gave `refusal`."""
    if find_spec("dxtbx") is None:
        raise InputError(
            f"{refusal}; other formats need dxtbx, so run this where DIALS is installed"
        ) from None
    from dxtbx.format.Registry import get_format_class_for_file

    if (kind := get_format_class_for_file(str(path))) is None:
        raise InputError(f"dxtbx cannot read {path}: give the images that DIALS read")
    return kind.get_imageset([str(path)], as_imageset=True, format_kwargs=dict(parameters))


class _DxtbxFrames:
    def __init__(self, path: Path, layout: Layout, images: Any) -> None:
        self._path, self._layout, self._images = path, layout, images

    def counts(self, frame: int, pixels: Integers) -> Floats:
        if frame >= len(self._images):
            raise InputError(f"{self._path} has no frame {frame}: give the images that DIALS read")
        values, valid = (
            [panel.as_numpy_array() for panel in panels]
            for panels in (self._images.get_raw_data(frame), self._images.get_mask(frame))
        )
        _require_panels(self._path, values, self._layout)
        counts, kept = (np.concatenate(each, axis=None)[pixels] for each in (values, valid))
        return np.where(kept, counts, np.nan)

    def spectrum(self, frame: int) -> tuple[Floats, Floats] | None:
        found = self._images.get_spectrum(frame)
        if found is None or not len(energies_eV := np.array(found.get_energies_eV())):
            return None
        return EV_TIMES_A / energies_eV, np.array(found.get_weights())


def _require_panels(path: Path, panels: list[NDArray[Any]], layout: Layout) -> None:
    if [list(panel.shape[::-1]) for panel in panels] != layout.sizes.tolist():
        raise InputError(
            f"{path} does not have the detector's panels in number or size: "
            "give the images that DIALS read"
        )


def files_of(path: Path) -> list[Path]:
    """An image file, and those that hold its data."""
    import h5py

    return [path, *linked_files(path)] if h5py.is_hdf5(path) else [path]


@contextmanager
def open_images(
    path: Path, layout: Layout, storage: Storage, read: PlainImage | None = None
) -> Iterator[Frames]:
    """`read` is the content of a miniCBF or SMV file, if the caller has it already."""
    import h5py

    with ExitStack() as stack:
        frames: Frames
        try:
            if h5py.is_hdf5(path):
                frames = stack.enter_context(open_frames(path, layout))
            else:
                frames = _PlainImage(path, layout, storage.offsets, read)
        except InputError as error:
            if not (isinstance(error, OtherFormatError) or h5py.is_hdf5(path)):
                raise
            frames = _DxtbxFrames(path, layout, dxtbx_images(path, storage.parameters, error))
        yield frames
