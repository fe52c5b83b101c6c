"""dxtbx's models and writers for an image that is in memory. Importing this needs dxtbx."""

import os
from typing import Any

from dxtbx.format import nxmx_writer
from dxtbx.format.Format import Format
from dxtbx.imageset import ImageSet, ImageSetData, MemReader
from dxtbx.model import Crystal, Detector
from dxtbx.model.experiment_list import ExperimentListFactory

from exabragg._base.values import Floats, PathLike
from exabragg.exascale._cctbx import doubles
from exabragg.exascale._panels import Face

_TRUSTED = (-1e3, 1e10)
_THIN_MM = 1e-5  # NXmx readers refuse a sensor without thickness.


def detector(face: Face) -> Any:
    made = Detector()
    panel = made.add_panel()
    panel.set_name("Panel")
    panel.set_frame(face.fast_axis, face.slow_axis, face.origin_mm)
    panel.set_pixel_size(face.pixel_size_mm)
    panel.set_image_size(face.size)
    panel.set_trusted_range(_TRUSTED)
    panel.set_material("Si")
    panel.set_thickness(_THIN_MM)
    return made


def crystal(edges_A: Floats) -> Any:
    return Crystal(*edges_A.tolist(), space_group_symbol="P 1")


class _FormatInMemory(Format):  # type: ignore[misc]
    def __init__(self, pixels: Any) -> None:
        self._pixels = pixels

    @classmethod
    def get_instance(cls, filename: str, **arguments: Any) -> Any:
        return cls(**arguments)

    def get_raw_data(self) -> tuple[Any]:
        return (self._pixels,)


def imageset(values: Floats, panels: Any, beam: Any) -> Any:
    pixels = doubles(values)
    data = ImageSetData(
        MemReader([_FormatInMemory(pixels)]),
        None,
        vendor="",
        params={"pixels": pixels},
        format=_FormatInMemory,
    )
    images = ImageSet(data)
    images.set_beam(beam)
    images.set_detector(panels)
    return images


def experiments(images: Any, lattice: Any) -> Any:
    return ExperimentListFactory.from_imageset_and_crystal(images, lattice)


def nexus_writer(path: PathLike, dtype: str | None = None) -> Any:
    options = nxmx_writer.phil_scope.extract()
    options.output_file, options.dtype = os.fspath(path), dtype
    details = options.nexus_details
    details.instrument_name = details.source_name = details.sample_name = "exabragg"
    details.start_time = details.end_time_estimated = "NA"
    return nxmx_writer.NXmxWriter(options)
