"""Pixels and spectra from the NXmx files of any program, numbered as DIALS numbers them.

The masters that Dectris's detectors write depart from NXmx in several ways, which dxtbx allows for
in FormatNXmxEigerFilewriter and FormatHDF5EigerNearlyNexus. The same allowances are made here.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from exabragg._base.layout import Layout
from exabragg._base.values import Floats, Integers, PathLike
from exabragg._formats.hdf5 import open_hdf5, read_whole, require_parts
from exabragg._native import _model
from exabragg._native._model import InputError

if TYPE_CHECKING:
    import h5py
    import nxmx

_LINK = re.compile(r"data_\d{6}")


class _Stack:
    """The frames of one dataset, or of a chain of them: data_000001, data_000002 and so on."""

    def __init__(self, path: str, data: "nxmx.NXdata") -> None:
        self._path, self._data = path, data
        names = list(data)
        links = sorted(filter(_LINK.fullmatch, names))
        name = next(each for each in (data.signal, "data", *links, *names) if each in names)
        self._names = links if name in links else [name]
        self._firsts = [0]  # The first frame of each dataset that is counted, and of the next.
        self._open: tuple[int, h5py.Dataset] | None = None

    def frame(self, number: int) -> NDArray[Any]:
        # A master may list files that were never written, so none is opened before it is needed.
        while self._firsts[-1] <= number and len(self._firsts) <= len(self._names):
            self._firsts.append(self._firsts[-1] + len(self._dataset(len(self._firsts) - 1)))
        if not 0 <= number < self._firsts[-1]:
            raise InputError(
                f"{self._path} has frames 0 to {self._firsts[-1] - 1}, and not frame {number}: "
                "give the images that DIALS read"
            )
        link = bisect_right(self._firsts, number) - 1
        return np.asarray(self._dataset(link)[number - self._firsts[link]])

    def _dataset(self, link: int) -> "h5py.Dataset":
        if self._open is None or self._open[0] != link:
            if (values := self._data.get(self._names[link])) is None:
                raise InputError(
                    f"{self._path} needs {self._names[link]}: keep its data files beside it"
                )
            require_parts(values)
            _model.require_memory(self._path, 2.0 * values.nbytes / max(len(values), 1))
            self._open = link, values
        return self._open[1]


class NxmxFrames:
    """The frames of one open file, on a detector whose panels are the file's modules."""

    def __init__(self, file: "h5py.File", layout: Layout | None) -> None:
        import nxmx

        self._path = file.filename
        self._layout = layout
        # An older Eiger's master does not call its entry NXmx.
        entries = nxmx.NXmx(file).entries  # type: ignore[no-untyped-call]
        entry = entries[0] if entries else nxmx.NXentry(file["entry"])  # type: ignore[no-untyped-call]
        detector = entry.instruments[0].detectors[0]
        self._beam = entry.instruments[0].beams[0]
        self._stack = _Stack(self._path, entry.data[0])
        self._sizes = [module.data_size[:-3:-1].tolist() for module in detector.modules]
        origins = [module.data_origin for module in detector.modules] or [np.zeros(2)]
        self._origins = np.array(origins, np.int64)
        mask = detector.get("pixel_mask", detector.get("detectorSpecific/pixel_mask"))
        # A mask for each frame stays in the file.
        self._mask = mask if mask is None or mask.ndim > len(origins[0]) else read_whole(mask) != 0
        # An Eiger adds up readouts of 12 bits, so its images are deeper than those.
        depths = (detector.get(name) for name in ("bit_depth_image", "bit_depth_readout"))
        bits = (int(np.ravel(depth)[0]) for depth in depths if depth is not None)
        self._bits = next(filter(None, bits), 0)

    def counts(self, frame: int, pixels: Integers) -> Floats:
        """Gives the values at flat indices, with NaN where the file marks a pixel as bad."""
        with _reading(self._path):
            return self._counts(frame, pixels)

    def spectrum(self, frame: int) -> tuple[Floats, Floats] | None:
        """Wavelengths in Å and their weights, if the file has any."""
        with _reading(self._path):
            return self._spectrum(frame)

    def _counts(self, frame: int, pixels: Integers) -> Floats:
        assert self._layout is not None
        image = self._stack.frame(frame)
        self._require_panels(self._layout.sizes.tolist(), image.shape)
        panel, slow, fast = self._layout.address(pixels)
        *module, first_slow, first_fast = self._origins[panel].T
        return self._marked(frame, image, (*module, first_slow + slow, first_fast + fast))

    def whole(self, frame: int) -> Floats:
        """Works like `counts`, for a frame as it is stored. It needs no layout."""
        image = self._stack.frame(frame)
        return self._marked(frame, image, (slice(None),) * image.ndim)

    def _marked(self, frame: int, image: NDArray[Any], where: tuple[Any, ...]) -> Floats:
        counts: Floats = image[where].astype(np.float64)
        if self._mask is not None and self._mask.size:
            mask = self._mask[frame] if self._mask.ndim > len(where) else self._mask
            counts[mask[where] != 0] = np.nan
        if self._bits and image.dtype.kind in "iu":
            # The two highest values mark gaps and bad pixels. Counts of 32 bits are read as signed.
            top = 2 ** min(self._bits, 31)
            counts[(counts == top - 1) | (counts == top - 2) | (counts >= 2**31)] = np.nan
        return counts

    def _require_panels(self, panels: list[list[int]], shape: tuple[int, ...]) -> None:
        """Dectris may give the size of its one module as (fast, slow), or give no module."""
        whole = panels == [list(shape[::-1])] and self._sizes in ([], [list(shape)])
        if self._sizes != panels and not whole:
            raise InputError(
                f"{self._path} has {len(self._origins)} modules, which are not the detector's "
                f"{len(panels)} panels in number or size: give the images that DIALS read"
            )

    def _spectrum(self, frame: int) -> tuple[Floats, Floats] | None:
        import nxmx

        name, seen = "incident_wavelength", set()
        while name and name not in seen:
            seen.add(name)
            wavelengths = self._beam[name]
            weights = self._beam.get(f"{name}_weights", self._beam.get(f"{name}_weight"))
            if weights is not None:
                to_A = nxmx.ureg.Quantity(1, nxmx.units(wavelengths, "angstrom")).m_as("angstrom")
                return to_A * _of_frame(wavelengths, frame), _of_frame(weights, frame)
            name = nxmx.h5str(wavelengths.attrs.get("variant")) or ""
        return None


def _of_frame(channels: "h5py.Dataset", frame: int) -> NDArray[Any]:
    return np.array(
        channels[frame] if channels.ndim > 1 else read_whole(channels), np.float64, ndmin=1
    )


@contextmanager
def _reading(path: PathLike) -> Iterator[None]:
    """Whatever a file lacks raises `InputError`."""
    import pint

    try:
        yield
    except (LookupError, StopIteration, OSError, pint.PintError) as error:
        raise InputError(
            f"{path} is not NXmx, or is damaged ({error}): give the images that DIALS read"
        ) from None


def was_simulated_in_air(path: Path) -> bool:
    """Whether exabragg made these images with the air's absorption."""
    import h5py

    if not h5py.is_hdf5(path):
        return False
    with open_hdf5(path) as file:
        attenuation = file.get("entry/exabragg/air_attenuation_per_mm")
        return attenuation is not None and bool(attenuation[()] > 0)


def spectra_of(file: "h5py.File") -> NxmxFrames | None:
    """Its frames, for their spectra, if it is NXmx."""
    if "entry" not in file:
        return None
    try:
        with _reading(file.filename):
            frames = NxmxFrames(file, None)
            frames.spectrum(0)
    except InputError:
        return None
    return frames


def stored_frame(path: Path, frame: int) -> Floats:
    with open_hdf5(path) as file, _reading(path):
        return NxmxFrames(file, None).whole(frame)


@contextmanager
def open_frames(path: Path, layout: Layout) -> Iterator[NxmxFrames]:
    with open_hdf5(path) as file:
        with _reading(path):
            frames = NxmxFrames(file, layout)
        yield frames
