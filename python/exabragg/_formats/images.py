"""The pixels of image files: NXmx, miniCBF and SMV by themselves, and all others through dxtbx."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from exabragg._base.layout import Layout
from exabragg._base.values import Floats, Integers
from exabragg._formats.hdf5 import linked_files
from exabragg._formats.nxmx import open_frames
from exabragg._native._model import EV_TIMES_A, InputError

_PLAIN_FORMATS = ("CbfImage", "DtrekImage", "AdscImage")
"""These are FabIO's classes for the formats whose one array dxtbx takes as it is stored."""


class Frames(Protocol):
    def counts(self, frame: int, pixels: Integers) -> Floats:
        """Gives the values at flat indices, with NaN where the file marks a pixel as bad."""

    def spectrum(self, frame: int) -> tuple[Floats, Floats] | None:
        """Wavelengths in Å and their weights, if the file has any."""


class _PlainImage:
    """A miniCBF or SMV file, which may be compressed. It has one frame of one panel."""

    def __init__(self, path: Path, layout: Layout) -> None:
        import fabio

        if len(layout.sizes) > 1:
            raise InputError(f"{path} is not NXmx, and the detector has several panels")
        try:
            with fabio.open(str(path)) as image:
                kind, self._values = type(image).__name__, image.data
        except Exception as error:  # Each of FabIO's readers fails in its own way.
            raise InputError(f"{path} is not miniCBF or SMV, or is damaged ({error})") from None
        if kind not in _PLAIN_FORMATS or self._values is None:
            raise InputError(f"{path} is not NXmx, miniCBF or SMV")
        _require_panels(path, [self._values], layout)

    def counts(self, frame: int, pixels: Integers) -> Floats:
        return np.asarray(self._values.ravel()[pixels], np.float64)

    def spectrum(self, frame: int) -> None:
        return None


class _DxtbxFrames:
    def __init__(self, path: Path, layout: Layout) -> None:
        from dxtbx.format.Registry import get_format_class_for_file

        self._path, self._layout = path, layout
        if (kind := get_format_class_for_file(str(path))) is None:
            raise InputError(f"dxtbx cannot read {path}: give the images that DIALS read")
        self._images = kind.get_imageset([str(path)], as_imageset=True)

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
def open_images(path: Path, layout: Layout) -> Iterator[Frames]:
    import h5py

    with ExitStack() as stack:
        frames: Frames
        try:
            if h5py.is_hdf5(path):
                frames = stack.enter_context(open_frames(path, layout))
            else:
                frames = _PlainImage(path, layout)
        except InputError as error:
            if find_spec("dxtbx") is None:
                raise InputError(
                    f"{error}; other formats need dxtbx, so run this where DIALS is installed"
                ) from None
            frames = _DxtbxFrames(path, layout)
        yield frames
