"""Pixels and spectra from the NXmx files of any program, numbered as DIALS numbers them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from exabragg._base.layout import Layout
from exabragg._base.values import Floats, Integers
from exabragg._formats.hdf5 import open_hdf5, require_parts
from exabragg._native import _model
from exabragg._native._model import InputError

if TYPE_CHECKING:
    import h5py


class Frames:
    """The frames of one open file, on a detector whose panels are the file's modules."""

    def __init__(self, file: "h5py.File", layout: Layout) -> None:
        import nxmx

        self._path = file.filename
        self._layout = layout
        entry = nxmx.NXmx(file).entries[0]  # type: ignore[no-untyped-call]
        data, detector = entry.data[0], entry.instruments[0].detectors[0]
        self._beam = entry.instruments[0].beams[0]
        self._values = data[
            data.signal if data.signal and data.signal in data else next(iter(data))
        ]
        require_parts(self._values)
        _model.require_memory(self._path, 2.0 * self._values.nbytes / max(len(self._values), 1))
        sizes = [module.data_size[:-3:-1].tolist() for module in detector.modules]
        if sizes != layout.sizes.tolist():
            raise InputError(
                f"{self._path} has {len(sizes)} modules, which are not the detector's "
                f"{len(layout.sizes)} panels in number or size: give the images that DIALS read"
            )
        self._origins = np.array([module.data_origin for module in detector.modules], np.int64)
        mask = detector.get("pixel_mask")
        self._mask = mask if mask is None or mask.ndim == self._values.ndim else mask[()] != 0
        self._bits = detector.bit_depth_readout

    def counts(self, frame: int, pixels: Integers) -> Floats:
        """The values at flat indices; NaN where the file marks a pixel as bad."""
        if not 0 <= frame < len(self._values):
            raise InputError(
                f"{self._path} has frames 0 to {len(self._values) - 1}, and not frame {frame}: "
                "give the images that DIALS read"
            )
        panel, slow, fast = self._layout.address(pixels)
        *module, first_slow, first_fast = self._origins[panel].T
        where = (*module, first_slow + slow, first_fast + fast)
        counts: Floats = self._values[frame][where].astype(np.float64)
        if self._mask is not None and self._mask.size:
            mask = self._mask[frame] if self._mask.ndim > len(where) else self._mask
            counts[mask[where] != 0] = np.nan
        if self._bits and self._values.dtype.kind in "iu":
            # The two highest values of a converter mark gaps and bad pixels.
            counts[counts >= 2 ** min(int(self._bits), 31) - 2] = np.nan
        return counts

    def spectrum(self, frame: int) -> tuple[Floats, Floats] | None:
        """Wavelengths in Å and their weights, if the file has any."""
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
    return np.array(channels[frame] if channels.ndim > 1 else channels[()], np.float64, ndmin=1)


@contextmanager
def open_frames(path: Path, layout: Layout) -> Iterator[Frames]:
    """Whatever the file lacks, now or while it is read, raises `InputError`."""
    import pint

    with open_hdf5(path) as file:
        try:
            yield Frames(file, layout)
        except (LookupError, StopIteration, OSError, pint.PintError) as error:
            raise InputError(
                f"{path} is not NXmx, or is damaged ({error}): give the images that DIALS read"
            ) from None
