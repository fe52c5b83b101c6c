"""simtbx's HDF5 file of frames, whose geometry is kept as dxtbx's JSON in two attributes."""

import json
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import h5py
import numpy as np

from exabragg._base.values import PathLike
from exabragg.exascale._cctbx import as_numpy


class H5AttributeGeomWriter(AbstractContextManager["H5AttributeGeomWriter"]):
    """Writes `num_images` frames of [panel, slow, fast] to the data set `images`, one by one.

    `compression_args` are keywords of h5py's `create_dataset`.
    """

    def __init__(
        self,
        filename: PathLike,
        image_shape: Sequence[int],
        num_images: int,
        detector: Any,
        beam: Any,
        dtype: Any = None,
        compression_args: Mapping[str, Any] | None = None,
        detector_and_beam_are_dicts: bool = False,
    ) -> None:
        geometry = {
            f"dxtbx_{name}_string": json.dumps(
                model if detector_and_beam_are_dicts else model.to_dict()
            )
            for name, model in (("detector", detector), ("beam", beam))
        }
        self.file_handle = h5py.File(filename, "w")
        self.image_dset = self.file_handle.create_dataset(
            "images", (num_images, *image_shape), np.dtype(dtype), **compression_args or {}
        )
        self.image_dset.attrs.update(geometry)
        self._written = 0

    def add_image(self, image: Any) -> None:
        if self._written == len(self.image_dset):
            raise IndexError(f"the file is full at num_images = {self._written}: give a larger one")
        self.image_dset[self._written] = as_numpy(image)
        self._written += 1

    def close_file(self) -> None:
        self.file_handle.close()

    def __exit__(self, *error: object) -> None:
        self.close_file()
