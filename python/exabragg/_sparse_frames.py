"""Reading the HDF5 files that a whitelist gives."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from exabragg._model import InputError
from exabragg._values import Integers, PathLike

_FORMAT_VERSION = 1


class SparseFrames:
    """The frames of a whitelist's HDF5 file. `frames[n]` reads one, in the whitelist's order.

    Attributes:
        pixels: The whitelist's flat indices.
        addresses: The same pixels, as rows of (panel, slow, fast).
    """

    def __init__(self, path: PathLike) -> None:
        import h5py
        import hdf5plugin  # noqa: F401 (it registers the bitshuffle filter)

        try:
            self._file = h5py.File(path, "r")
        except OSError as error:
            raise InputError(f"{path}: cannot read it as HDF5 ({error})") from None
        try:
            self._read(Path(path))
        except InputError:
            self.close()
            raise

    def _read(self, path: Path) -> None:
        if "entry/data/indices" not in self._file or "entry/exabragg" not in self._file:
            raise InputError(f"{path} has no pixel list: give a file simulated with a whitelist")
        if self._file["entry/exabragg/format_version"][()] > _FORMAT_VERSION:
            raise InputError(f"{path} has a newer format: upgrade exabragg")
        self._values = self._file["entry/data/data"]
        # HDF5 would read a missing part as its fill value, and say nothing.
        for source in self._values.virtual_sources() if self._values.is_virtual else ():
            part = path.resolve().parent / source.file_name.replace("%%", "%")
            if not part.is_file():
                raise InputError(f"{path} needs {part}: keep that folder beside the master file")
        self.pixels: Integers = self._file["entry/data/indices"][()]
        detector = self._file["entry/instrument/detector"]
        modules = sorted(name for name in detector if name.startswith("module"))
        sizes = np.array([detector[name]["data_size"][()][-2:] for name in modules])
        starts = np.cumsum(sizes.prod(axis=1)) - sizes.prod(axis=1)
        panel = np.searchsorted(starts, self.pixels, side="right") - 1
        slow, fast = np.divmod(self.pixels - starts[panel], sizes[panel, 1])
        self.addresses: Integers = np.column_stack([panel, slow, fast])

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, frames: int | slice) -> NDArray[Any]:
        return np.asarray(self._values[frames])

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (self[number] for number in range(len(self)))

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
