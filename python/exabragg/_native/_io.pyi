import enum
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from exabragg._native import _model

MOST_FRAME_BYTES: int

class PixelType(enum.Enum):
    int32 = 0
    float32 = 1
    float64 = 2

class Compression(enum.Enum):
    none = 0
    bitshuffle = 1
    gzip = 2

def frame_shape(detector: _model.Detector) -> list[int]: ...
def bitshuffle(frame: NDArray[np.uint8], bytes_per_pixel: int) -> NDArray[np.uint8]: ...

class FrameWriter:
    def __init__(
        self, path: Path, shape: Sequence[int], type: PixelType, compression: Compression
    ) -> None: ...
    def append(self, chunk: NDArray[np.uint8], beam: _model.Beam) -> None: ...
    def close(self) -> None: ...

class FrameSource:
    def __init__(self, path: Path, begin: int, end: int) -> None: ...

def write_master(path: Path, sources: Sequence[FrameSource]) -> None: ...

class Readout:
    def __init__(
        self, lowest: int | None = None, saturation: int | None = None, gain: float = 1
    ) -> None: ...

class Description:
    def __init__(
        self,
        beam_direction: ArrayLike,
        sensor_material: str,
        readout: Readout,
        sweep: _model.Scan | None,
        time: str,
        provenance: Mapping[str, str],
        air_attenuation_per_mm: float,
    ) -> None: ...

def laboratory_to_nexus(beam_direction: ArrayLike) -> tuple[tuple[float, ...], ...]: ...
def describe_images(path: Path, detector: _model.Detector, description: Description) -> None: ...
def describe_whitelist(
    path: Path, detector: _model.Detector, description: Description, pixels: ArrayLike
) -> None: ...
