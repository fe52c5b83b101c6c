"""Reads some of a refinement's images again, whole."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from exabragg._base.progress import Progress
from exabragg._base.values import Floats, Integers, PathLike, rewording
from exabragg._experiment.background_estimate import Estimator, Flags, Image
from exabragg._experiment.detector import Detector
from exabragg._fit.measured.experiments import Experiments
from exabragg._fit.measured.maps import Kind, MapFiles
from exabragg._fit.measured.models import beam_of
from exabragg._fit.measured.sources import ImageSource
from exabragg._fit.measured.stills import Stills
from exabragg._formats.expt import Experiment
from exabragg._formats.geom_images import Event
from exabragg._native import _model
from exabragg._native._model import InputError
from exabragg._refine.state import State

_PIXELS_IN_ALL, _FEWEST, _MOST = 100_000_000, 4, 32
"""So many pixels are held in memory, in so many frames."""
_BYTES_PER_PIXEL = 6
_PIXELS_AT_ONCE = 1 << 20
_MAPS: tuple[Kind, ...] = "mask", "gain", "pedestal"
_WORDS = {
    f"put it there, or give {key}": "put it there, or in the folder that images gives"
    for key in ("mask", "gain_map", "pedestal_map")
}


@dataclass(frozen=True)
class Frame:
    image: int
    """Its number in the file of pixels."""
    name: str
    photons: Image
    """A pixel that is not valid has NaN."""
    kept: Flags
    """The pixels that hold only background."""
    boxed: Integers
    """The pixels of its boxes, where a lattice may have put a spot."""


class MeasuredFrames:
    """Requires the images to be there, but reads none until it is asked to.

    Attributes:
        shift_mm: The detector's usual one.
        detector: The refined panels in that place.
    """

    def __init__(self, state: State, images: PathLike | None) -> None:
        self._state, self._file = state, (file := state.setup.file)
        values, refined = state.outcomes["values"], state.setup.detector
        self.shift_mm = np.median(state.lattices.shifts_mm(values)[state.converged], axis=0)
        moved = [each.replace(origin_mm=each.origin_mm + self.shift_mm) for each in refined.panels]
        self.detector: Detector = refined.replace(panels=moved)

        every = np.unique(file.lattices["image"][state.converged])
        count = int(np.clip(_PIXELS_IN_ALL // refined.pixel_count, _FEWEST, _MOST))
        self._images = every[np.unique(np.linspace(0, len(every) - 1, count).round()).astype(int)]
        size = _BYTES_PER_PIXEL * refined.pixel_count * len(self._images)
        _model.require_memory("the frames of a twin", float(size))

        reading = file.reading()
        experiments = Experiments([file.path], file.document, file.experiments)
        events: dict[str, dict[int, Event]] = defaultdict(dict)
        for experiment, event in zip(experiments, reading.events, strict=False):
            name, frame = experiment.image() or ("", 0)
            events[name][frame] = event
        experiments.events = dict(events)
        self._stills = Stills(
            experiments,
            file.detector.replace(masked=np.concatenate([file.detector.masked, reading.masked])),
            images or True,
            MapFiles(),
            named=[kind for kind in _MAPS if kind != "pedestal" or reading.pedestal is None],
            pedestal=reading.pedestal,
        )
        positions = [self._position(image) for image in self._images]
        with rewording(_WORDS):
            self._source = self._stills.images(positions, shift_spectra=False)
            for position in positions:
                for kind in _MAPS[: 2 + (reading.pedestal is None)]:
                    self._stills.maps.files(experiments[position], kind)

    @cached_property
    def estimator(self) -> Estimator:
        first = self._file.experiments[self._position(self._images[0])]
        return Estimator(self.detector, beam_of(first, {}, None, None))

    def read(self, *, progress: bool) -> list[Frame]:
        frames = []
        with (
            self._source as source,
            Progress("reading", len(self._images), "images", shown=progress) as shown,
        ):
            for image in self._images.tolist():
                frames.append(self._frame(image, source))
                shown.advance(1)
        return frames

    def _position(self, image: int) -> int:
        return int(self._file.lattices["experiment"][self._file.lattices_of(image).start])

    def _frame(self, image: int, source: ImageSource) -> Frame:
        file, layout = self._file, self._stills.layout
        experiment = file.experiments[self._position(image)]
        pixels = np.arange(layout.first_pixels[-1])
        values, counts = source.read(experiment, pixels).values, np.empty(len(pixels), np.float32)
        for own in np.split(pixels, range(_PIXELS_AT_ONCE, len(pixels), _PIXELS_AT_ONCE)):
            photons = self._stills.photons(experiment, own, values[own])
            counts[own] = photons * file.gains[layout.panels_of(own)]
        saved = file.read([file.lattices_of(image)])
        boxed = layout.pixels_by_box(saved.boxes["box"].astype(np.int64))
        name, number = experiment.image() or ("", 0)
        counts -= _pedestal_between(counts[boxed], saved.counts, experiment, source)
        counts /= np.repeat(self._state.setup.readout.gains, layout.sizes.prod(axis=1))
        title = source.files[name].name + f", frame {number}" * (number > 0)
        return Frame(image, title, counts, self.estimator.outside_spots(counts), boxed)


def _pedestal_between(
    read: Image, saved: Image, experiment: Experiment, source: ImageSource
) -> float:
    """Refuses an image that differs from the saved pixels by more than a pedestal.

    A file of pixels of an earlier release does not have the pedestal that its settings gave.
    """
    valid = np.isfinite(read + saved)
    gaps: Floats = (read - saved)[valid].astype(float)
    pedestal = float(np.median(gaps)) if len(gaps) else np.nan
    if not np.allclose(gaps, pedestal, rtol=0, atol=0.01 + 1e-4 * np.abs(saved[valid])) or not len(
        gaps
    ):
        name, _ = experiment.image() or ("", 0)
        raise InputError(
            f"{source.files[name]} does not have the pixels that were refined: "
            "give images, the folder that holds the images and maps as they were then"
        )
    return pedestal
