"""Reading the HDF5 files that a whitelist gives."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exabragg._base.values import Integers, PathLike
from exabragg._datasets.saved import Reader, open_saved, saved_panels
from exabragg._experiment.detector import Detector
from exabragg._formats.hdf5 import read_whole
from exabragg._native._model import InputError


class SparseFrames(Reader):
    """The frames of a whitelist's HDF5 file. `frames[n]` reads one, in the whitelist's order.

    Attributes:
        pixels: The whitelist's flat indices.
        addresses: The same pixels, as rows of (panel, slow, fast).
    """

    def __init__(self, path: PathLike) -> None:
        self._file = open_saved(path)
        if "entry/data/indices" not in self._file:
            self.close()
            raise InputError(f"{path} has no pixel list: give a file simulated with a whitelist")
        self._values = self._file["entry/data/data"]
        self.pixels: Integers = read_whole(self._file["entry/data/indices"])
        layout = Detector(saved_panels(self._file))._layout
        self.addresses: Integers = np.column_stack(layout.address(self.pixels))

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, frames: int | slice) -> NDArray[Any]:
        return np.asarray(self._values[frames])

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (self[number] for number in range(len(self)))
