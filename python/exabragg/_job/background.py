"""The [background] table."""

from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from exabragg._base.checks import integer_within
from exabragg._experiment.background import Background
from exabragg._experiment.beam import Beam
from exabragg._experiment.detector import Detector
from exabragg._job.arrays import read_array
from exabragg._job.base import InputFile, Table
from exabragg._job.declared import with_keys

_INELASTIC = {"compton", "fluorescence"}
_KINDS = (
    ({"material", "thickness_mm"}, _INELASTIC | {"ring_width_per_A", "density_g_per_cm3"}),
    ({"file", "molecules"}, _INELASTIC | {"formula"}),
    ({"image"}, {"scale"}),
    ({"frame"}, {"scale", "frame_number", "gain", "offset"}),
)
"""The keys that each needs, and those that it may have."""


@with_keys("Slab")
class BackgroundTable(Table):
    file: InputFile | None = None
    molecules: float | None = None
    formula: str | None = None
    image: InputFile | None = None
    scale: float = 1
    frame: InputFile | None = None
    frame_number: int = 0
    gain: float = 1
    offset: float | None = None

    @model_validator(mode="after")
    def _require_one_kind(self) -> Self:
        given = self.model_fields_set
        if not any(given - optional == needed for needed, optional in _KINDS):
            raise ValueError(
                "give either material and thickness_mm, or file and molecules, or image, or frame, "
                "with only that kind's own keys"
            )
        if self.file and (inelastic := given & _INELASTIC) and "formula" not in given:
            raise ValueError(f"{min(inelastic)} has no use for a file without formula: add that")
        return self

    def build(self, beam: Beam, detector: Detector) -> Background:
        if self.image is not None:
            made = Background.from_image(read_array("background.image", self.image))
            assert made._described.image is not None
            made._described.image.require_fits(detector._native)
            return made.replace(scale=self.scale)
        if self.frame is not None:
            counts, offset = _read_frame(self.frame, self.frame_number)
            offset = offset if self.offset is None else self.offset
            made = Background.from_frame(counts, detector, beam, gain=self.gain, offset=offset)
            return made.replace(scale=self.scale)
        if self.file is None:
            return Background.from_material(**self.given(), beam=beam)
        return Background.from_file(self.file, **self.given(but=("file",)))


def _read_frame(path: Path, number: int) -> tuple[NDArray[Any], float]:
    """Gives the counts, and the offset that the file states."""
    import h5py

    from exabragg._formats.nxmx import stored_frame
    from exabragg._formats.plain_images import read_plain

    is_hdf5 = h5py.is_hdf5(path)
    integer_within("background.frame_number", number, 0, np.iinfo(np.int32).max * is_hdf5)
    if is_hdf5:
        return stored_frame(path, number), 0
    if path.suffix.lower() == ".npy":
        return read_array("background.frame", path), 0
    image = read_plain(path)
    return image.values, image.pedestal
