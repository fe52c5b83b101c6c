"""Reading back the HDF5 files that exabragg writes."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from exabragg._base.layout import boxes_of_mask
from exabragg._base.values import PathLike
from exabragg._experiment.beam import Beam
from exabragg._experiment.detector import Detector, Panel
from exabragg._formats.hdf5 import open_hdf5, read_whole, require_parts
from exabragg._native import _model
from exabragg._native._model import InputError
from exabragg._simulation.whitelist import Whitelist

if TYPE_CHECKING:
    import h5py

_DETECTOR = "entry/instrument/detector"


class Reader:
    """Keeps a file open until it is closed, or its `with` block ends."""

    _file: "h5py.File"

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def is_saved(path: PathLike) -> bool:
    """Whether it is an HDF5 file of exabragg's images."""
    import h5py

    if not h5py.is_hdf5(path):
        return False
    with open_hdf5(path) as file:
        return "entry/exabragg" in file


def open_saved(path: PathLike) -> "h5py.File":
    """Opens a file, once it is known to be ours and to have all its parts."""
    file = open_hdf5(path)
    try:
        _require_whole(file, Path(path))
    except InputError:
        file.close()
        raise
    return file


def _require_whole(file: "h5py.File", path: Path) -> None:
    if "entry/exabragg" not in file:
        raise InputError(f"{path} is not exabragg's output: give the .h5 file that -o named")
    if file["entry/exabragg/format_version"][()] > _model.HDF5_FORMAT_VERSION:
        raise InputError(f"{path} has a newer format: upgrade exabragg")
    require_parts(file["entry/data/data"])


def saved_panels(file: "h5py.File") -> list[Panel]:
    """Reads a file's panels, in the laboratory frame of its job."""
    to_nexus = file["entry/exabragg/laboratory_to_nexus"][()]
    panels = []
    for name in sorted(name for name in file[_DETECTOR] if name.startswith("module")):
        module = file[_DETECTOR][name]
        origin, fast, slow = (
            module[axis][()] * module[axis].attrs["vector"] @ to_nexus
            for axis in ("module_offset", "fast_pixel_direction", "slow_pixel_direction")
        )
        panels.append(
            Panel(
                origin_mm=origin,
                fast_axis=fast,
                slow_axis=slow,
                pixel_size_mm=np.linalg.norm([fast, slow], axis=1),
                size=module["data_size"][()][:-3:-1],
            )
        )
    return panels


@dataclass(frozen=True)
class SavedFrame:
    """What a picture needs of a frame. Its detector has no sensor, and its beam one wavelength."""

    detector: Detector
    beam: Beam
    policy: Whitelist | None
    values: NDArray[Any]


def read_frame(path: PathLike, number: int) -> SavedFrame:
    with open_saved(path) as file:
        frames = file["entry/data/data"]
        if not 0 <= number < len(frames):
            raise InputError(f"--frame {number}: {path} has frames 0 to {len(frames) - 1}")
        _model.require_memory(str(path), 4 * frames.nbytes / len(frames))
        beam = Beam(
            wavelength_A=file["entry/instrument/beam/incident_wavelength"][number],
            direction=file["entry/exabragg/laboratory_to_nexus"][2],
            fluence_per_m2=0,
        )
        panels = saved_panels(file)
        if "entry/data/indices" in file:
            policy = Whitelist(read_whole(file["entry/data/indices"]))
            return SavedFrame(Detector(panels), beam, policy, frames[number])
        masked = []
        if "pixel_mask" in file[_DETECTOR]:
            masks = _unpadded(read_whole(file[_DETECTOR]["pixel_mask"]), panels)
            masked = [box for pair in enumerate(masks) for box in boxes_of_mask(*pair)]
        values = np.concatenate(_unpadded(frames[number], panels), axis=None)
        return SavedFrame(Detector(panels, masked=masked), beam, None, values)


def _unpadded(frame: NDArray[Any], panels: list[Panel]) -> list[NDArray[Any]]:
    """Removes the padding that gives every panel in a file the size of the largest."""
    padded = frame.reshape(len(panels), *frame.shape[-2:])
    return [a[: p.size[1], : p.size[0]] for a, p in zip(padded, panels, strict=True)]
