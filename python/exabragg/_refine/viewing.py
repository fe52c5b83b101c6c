"""Measured images, as a picture needs them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exabragg._base.layout import boxes_of_mask
from exabragg._base.values import note
from exabragg._experiment.beam import Beam
from exabragg._experiment.detector import Detector, Panel
from exabragg._fit.measured.experiments import read_expt
from exabragg._fit.measured.maps import MapFiles
from exabragg._fit.measured.models import beam_of
from exabragg._fit.measured.stills import Stills, detector_of
from exabragg._formats.expt import Experiment
from exabragg._formats.images import dxtbx_images
from exabragg._formats.nxmx import stored_frame
from exabragg._formats.plain_images import HeaderGeometry, OtherFormatError, read_plain
from exabragg._formats.tables import existing_file
from exabragg._native._model import InputError


@dataclass(frozen=True)
class MeasuredFrame:
    """The detector masks the pixels that have no value."""

    detector: Detector
    beam: Beam | None
    values: NDArray[Any]
    policy: None = None


def _masking(detector: Detector, beam: Beam | None, values: NDArray[Any]) -> MeasuredFrame:
    bad = detector._layout.split("the image", ~np.isfinite(values).ravel())
    boxes = np.concatenate([detector.masked, *(boxes_of_mask(*pair) for pair in enumerate(bad))])
    return MeasuredFrame(detector.replace(masked=boxes), beam, np.nan_to_num(values).ravel())


def _require_frame(path: Path, number: int, count: int) -> None:
    if not 0 <= number < count:
        raise InputError(f"--frame {number}: {path} has frames 0 to {count - 1}")


def frame_of_experiment(expt: Path, number: int, images: Path | None) -> MeasuredFrame:
    """The photons of an experiment's image, under its masks and maps."""
    every = read_expt("FILE", expt)
    _require_frame(expt, number, len(every))
    if (experiment := every[number]).image() is None:
        raise InputError(f"{experiment.source} is not of one image: give the image's own file")
    detector = detector_of(experiment)
    stills = Stills(every, detector, images or True, MapFiles())
    pixels = np.arange(detector.pixel_count)
    with stills.images([number], shift_spectra=False) as file:
        photons = stills.photons(experiment, pixels, file.read(experiment, pixels).values)
    return _masking(detector, beam_of(experiment, {}, None, None), photons)


def frame_of_file(path: Path, number: int) -> MeasuredFrame:
    """The counts of an image file, in any format that a refinement reads."""
    import h5py

    try:
        if h5py.is_hdf5(existing_file("FILE", path)):
            return _flat(path, stored_frame(path, number), None)
        image = read_plain(path)
    except OtherFormatError as error:
        return _through_dxtbx(path, number, error)
    _require_frame(path, number, 1)
    return _flat(path, image.values - np.int32(image.pedestal), image.geometry)


def _flat(path: Path, counts: NDArray[Any], geometry: HeaderGeometry | None) -> MeasuredFrame:
    """One panel, on which any modules lie one above the other."""
    counts = counts.reshape(-1, counts.shape[-1])
    beam, (slow, fast) = None, counts.shape
    if geometry is None:
        note("%s is drawn as it is stored; give its .expt for the panels in place, and rings", path)
        geometry = HeaderGeometry((0.1, 0.1), (fast / 2, slow / 2), 100, 1)
    else:
        beam = Beam(wavelength_A=geometry.wavelength_A, direction=(0, 0, -1), fluence_per_m2=0)
    x_mm, y_mm = np.multiply(geometry.beam_centre_px, geometry.pixel_size_mm)
    panel = Panel(
        origin_mm=(-x_mm, y_mm, -geometry.distance_mm),
        fast_axis=(1, 0, 0),
        slow_axis=(0, -1, 0),
        pixel_size_mm=geometry.pixel_size_mm,
        size=(fast, slow),
    )
    # A detector that counts marks its gaps and bad pixels with -1 and -2.
    is_counter = counts.dtype.kind == "i" and counts.min() >= -2
    return _masking(Detector([panel]), beam, np.where(is_counter & (counts < 0), np.nan, counts))


def _through_dxtbx(path: Path, number: int, refusal: InputError) -> MeasuredFrame:
    images = dxtbx_images(path, {}, refusal)
    _require_frame(path, number, len(images))
    models = {"detector": images.get_detector(number), "beam": images.get_beam(number)}
    experiment = Experiment(str(path), {name: each.to_dict() for name, each in models.items()})
    values, valid = (
        np.concatenate([panel.as_numpy_array() for panel in panels], axis=None)
        for panels in (images.get_corrected_data(number), images.get_mask(number))
    )
    beam = beam_of(experiment, {}, None, None)
    return _masking(detector_of(experiment), beam, np.where(valid, values, np.nan))
