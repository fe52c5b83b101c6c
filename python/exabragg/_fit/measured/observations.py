"""Makes an observation of each still, from the boxes that DIALS's table gives it."""

import reprlib
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from exabragg._base.checks import integer_within, refuse_unused
from exabragg._base.layout import has_pixels
from exabragg._base.values import Floats, Integers, PathLike, integers, note, warn
from exabragg._experiment.beam import Beam
from exabragg._experiment.crystal import Crystal
from exabragg._experiment.detector import Detector
from exabragg._fit.measured.experiments import read_indexed
from exabragg._fit.measured.inputs import Paths, indexed_files
from exabragg._fit.measured.maps import KINDS, MapFiles
from exabragg._fit.measured.models import beam_of, crystal_of, require_arguments
from exabragg._fit.measured.sources import ImageSource, ShoeboxSource
from exabragg._fit.measured.spots import IndexedSpots
from exabragg._fit.measured.stills import Stills, among, detector_of
from exabragg._fit.observation import Observation
from exabragg._formats.expt import Experiment
from exabragg._formats.stream_stills import StreamOptions
from exabragg._native._model import InputError

_SAME_PLACE_PX = 0.1


@dataclass(frozen=True)
class Options:
    """The arguments of `Shoeboxes`."""

    images: PathLike | Literal[True] | None
    margin_px: int
    gain: ArrayLike | None
    pedestal: ArrayLike | None
    maps: MapFiles
    channel_width_eV: float | None
    shift_spectra: bool
    spectra: PathLike | None
    experiments: slice | Sequence[int]
    beam: Mapping[str, Any]
    crystal: Mapping[str, Any]


class Loaded(NamedTuple):
    experiment: int
    observation: Observation
    rows: Integers
    """The table's rows for the observation's boxes."""


class Observer:
    def __init__(
        self, expt: Paths, refl: Paths | None, detector: Detector | None, options: Options
    ) -> None:
        files = indexed_files(expt, refl)
        if files.streams and options.images is None:  # A stream keeps no pixels.
            options = replace(options, images=True)
        require_arguments("beam", options.beam, Beam)
        require_arguments("crystal", options.crystal, Crystal)
        margin = integer_within("margin_px", options.margin_px, 0, 1000)
        if options.images is None:
            unused = {"margin_px": margin or None, "channel_width_eV": options.channel_width_eV}
            refuse_unused("Shoeboxes", "without images", spectra=options.spectra, **unused)
        self._options, self._margin = options, margin
        self._experiments, table = read_indexed(files, StreamOptions())
        self._expt = self._experiments.name
        self._stills = Stills(
            self._experiments,
            detector or detector_of(self._experiments[0]),
            True if options.images is None else options.images,
            options.maps,
            # DIALS has applied the others to its shoeboxes.
            named=("dx", "dy") if options.images is None else KINDS,
            gain=options.gain,
            pedestal=options.pedestal,
        )
        self._stills.warn_of_lost_distortion()
        self.detector, self._layout = self._stills.detector, self._stills.layout
        self._table_source = table.source
        self._spots = IndexedSpots(table, self._experiments, self._layout, observed=False)
        self._image_mates = {i: mates for mates in self._experiments.by_image for i in mates}
        self._positions = self._checked_positions(options.experiments)
        self._experiments.require_stills(self._positions, "fitted")
        self._source = (
            ShoeboxSource(table)
            if options.images is None
            else self._stills.images(
                self._positions, shift_spectra=options.shift_spectra, spectra=options.spectra
            )
        )
        # A detector that is none of the experiments' was moved on purpose, and stays where it is.
        self._follows_shifts = any(
            self._stills.placement(each).apart_px <= _SAME_PLACE_PX for each in self._experiments
        )
        self._warned_of_detector = False

    def load(self) -> list[Loaded]:
        positions = self._positions
        with self._source if isinstance(self._source, ImageSource) else ExitStack():
            loaded = [each for position in positions if (each := self._load(position))]
        if not loaded:
            raise InputError(
                f"{self._table_source} has no indexed spot with pixels for these experiments of "
                f"{self._expt}: give two files of one run of DIALS, and its detector"
            )
        if lost := len(positions) - len(loaded):
            message = "%s: %d of %d experiments have no spots, and are left out"
            note(message, self._expt, lost, len(positions))
        return loaded

    def _checked_positions(self, chosen: slice | Sequence[int]) -> Sequence[int]:
        known = range(len(self._experiments))
        if isinstance(chosen, slice):
            return known[chosen]
        positions: list[int] = integers("experiments", chosen, -1).tolist()
        if len(set(positions) & set(known)) < len(positions):
            raise InputError(
                f"experiments = {reprlib.repr(chosen)}: "
                f"give each once, from the 0 to {known[-1]} of {self._expt}"
            )
        return positions

    def _load(self, position: int) -> Loaded | None:
        experiment, (rows, boxes) = self._experiments[position], self._boxes(position)
        if not len(rows):
            return None
        pixels = self._layout.pixels_by_box(boxes)
        owners = np.repeat(rows, (boxes[:, 2::2] - boxes[:, 1::2]).prod(axis=1))
        shift_mm = self._shift_mm(experiment)
        if isinstance(self._source, ImageSource):
            values, spectrum = self._source.read(experiment, pixels)
        else:
            values, spectrum = self._source.read(rows, boxes)
        raw = isinstance(self._source, ImageSource)
        photons = self._stills.photons(experiment, pixels, values, raw=raw)
        mask = np.isfinite(photons) & ~among(pixels, self._pixels_of_other_lattices(position))
        kept = _each_once(pixels, mask)
        kept = kept[np.isin(owners[kept], owners[kept][mask[kept]])]
        if not len(kept):
            return None
        used, numbers = np.unique(owners[kept], return_inverse=True)
        offsets_px = self._stills.maps.offsets_of_boxes(experiment, boxes[rows.searchsorted(used)])
        observation = Observation(
            beam=beam_of(experiment, self._options.beam, spectrum, self._options.channel_width_eV),
            crystal=crystal_of(experiment, self._options.crystal),
            pixels=pixels[kept],
            photons=np.where(mask, photons, 0)[kept],
            mask=mask[kept],
            boxes=numbers,
            detector_shift_mm=shift_mm,
            offsets_px=offsets_px if offsets_px.any() else None,
        )
        return Loaded(position, observation, used)

    def _boxes(self, position: int) -> tuple[Integers, Integers]:
        """Gives the rows whose boxes have pixels, and those boxes."""
        spots = self._spots[position]
        boxes = self._layout.clip(self._table_source, spots.boxes, self._margin)
        return spots.rows[has_pixels(boxes)], boxes[has_pixels(boxes)]

    def _shift_mm(self, experiment: Experiment) -> Floats:
        placement, follows = self._stills.placement(experiment), self._follows_shifts
        if placement.apart_px == np.inf:
            raise InputError(
                f"{experiment.source} has other panels than the detector: "
                "give Detector.from_file of these experiments"
            )
        apart_px = placement.unshifted_px if follows else placement.apart_px
        if apart_px > _SAME_PLACE_PX and not self._warned_of_detector:
            self._warned_of_detector = True
            warn(
                f"{experiment.source} has panels up to {apart_px:.2g} pixels from the detector's, "
                "which a fit uses for every shot: refine the stills with one detector"
            )
        return placement.shift_mm * follows

    def _pixels_of_other_lattices(self, position: int) -> Integers:
        """Lists the pixels of the image's other lattices, which an observation cannot explain."""
        boxes = [self._boxes(i)[1] for i in self._image_mates[position] if i != position]
        return self._layout.pixels_once(np.concatenate([np.zeros((0, 5), np.int64), *boxes]))


def _each_once(pixels: Integers, mask: NDArray[np.bool_]) -> Integers:
    """Gives the rising places at which each pixel is first listed as valid, or else at all."""
    order = np.argsort(~mask, kind="stable")
    return np.sort(order[np.unique(pixels[order], return_index=True)[1]])
