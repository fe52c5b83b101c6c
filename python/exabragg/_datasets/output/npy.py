"""One image as a NumPy file."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from exabragg._base.files import atomically
from exabragg._datasets.output.writer import AddTables, ImageWriter, Request
from exabragg._datasets.replacing import NPY_HEADER_BYTES, NPY_OPENING
from exabragg._native._model import InputError
from exabragg._simulation.shot import Shot


class NpyWriter(ImageWriter):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        if request.compression not in (None, "none"):
            raise InputError(
                f"--compression {request.compression}: a .npy file has none; give -o a .h5 file"
            )

    def write_image(self, shot: Shot, values: NDArray[Any], add_tables: AddTables) -> None:
        with atomically(self.request.path) as staged, staged.open("wb") as file:
            header = repr(np.lib.format.header_data_from_array_1_0(values)).encode()
            file.write((NPY_OPENING + header).ljust(NPY_HEADER_BYTES - 1) + b"\n")
            file.write(values.data)
