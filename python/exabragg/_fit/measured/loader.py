"""Joins DIALS's experiments, the rows of its table and their pixels into observations."""

import reprlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from exabragg._base.checks import integer_within, refuse_unused
from exabragg._base.layout import has_pixels
from exabragg._base.values import Integers, PathLike, integers, note, warn
from exabragg._experiment.beam import Beam
from exabragg._experiment.crystal import Crystal
from exabragg._experiment.detector import Detector
from exabragg._fit.measured.calibration import Calibration
from exabragg._fit.measured.maps import KINDS, MapFiles, Maps
from exabragg._fit.measured.models import beam_of, crystal_of, require_arguments
from exabragg._fit.measured.sources import ImageSource, ShoeboxSource
from exabragg._fit.observation import Observation
from exabragg._formats.expt import Experiment, read_experiments
from exabragg._formats.refl import ReflectionTable
from exabragg._native._model import InputError

_SAME_PLACE_PX = 0.1


@dataclass(frozen=True)
class Options:
    """The arguments of `Shoeboxes`."""

    images: PathLike | Literal[True] | None
    margin_px: int
    gain: ArrayLike | None
    pedestal: ArrayLike | None
    mask: PathLike | None
    channel_width_eV: float | None
    shift_spectra: bool
    experiments: slice | Sequence[int]
    beam: Mapping[str, Any]
    crystal: Mapping[str, Any]


class Loaded(NamedTuple):
    experiment: int
    observation: Observation
    rows: Integers
    """The table's rows for the observation's boxes."""


class Loader:
    def __init__(
        self, expt: PathLike, refl: PathLike, detector: Detector, options: Options
    ) -> None:
        require_arguments("beam", options.beam, Beam)
        require_arguments("crystal", options.crystal, Crystal)
        margin = integer_within("margin_px", options.margin_px, 0, 1000)
        if options.images is None:
            unused = {"margin_px": margin or None, "channel_width_eV": options.channel_width_eV}
            refuse_unused("Shoeboxes", "without images", **unused)
        self._options, self._detector, self._layout = options, detector, detector._layout
        self._expt, self._experiments = expt, read_experiments("expt", expt)
        named = () if options.images is None else KINDS  # DIALS has applied them to its shoeboxes.
        maps = Maps(MapFiles(options.mask), self._layout, Path(expt).parent, options.images, named)
        self._calibration = Calibration(self._layout, maps, options.gain, options.pedestal)
        table = ReflectionTable("refl", refl)
        self._table_source = table.source
        self._boxes = self._layout.clip(table.source, table.boxes, margin)
        self._rows = rows_by_experiment(table, self._experiments, has_pixels(self._boxes))
        self._masked = self._layout.pixels_once(self._layout.clip("masked", detector.masked))
        self._lattices_of_image = defaultdict(list)
        for position, experiment in enumerate(self._experiments):
            self._lattices_of_image[experiment.image() or position].append(position)
        self._positions = self._checked_positions(options.experiments)
        self._source = (
            ShoeboxSource(table) if options.images is None else self._images(options.images)
        )
        self._last_detector: object = None
        self._readout = np.empty((0, 4))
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

    def _images(self, given: PathLike | Literal[True]) -> ImageSource:
        chosen = [self._still(position) for position in self._positions]
        every, shift = self._experiments, self._options.shift_spectra
        return ImageSource(given, self._expt, chosen, every, self._layout, shift_spectra=shift)

    def _still(self, position: int) -> Experiment:
        if not (experiment := self._experiments[position]).is_still:
            raise InputError(f"{experiment.source} is a rotation: only stills can be fitted")
        return experiment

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
        experiment, rows = self._still(position), self._rows[position]
        if not len(rows):
            return None
        boxes = self._boxes[rows]
        pixels = self._layout.pixels_by_box(boxes)
        owners = np.repeat(rows, (boxes[:, 2::2] - boxes[:, 1::2]).prod(axis=1))
        self._take_detector(experiment)
        if isinstance(self._source, ImageSource):
            values, spectrum = self._source.read(experiment, pixels)
        else:
            values, spectrum = self._source.read(rows, boxes)
        photons = self._calibration.photons(
            experiment, pixels, values, self._readout, raw=isinstance(self._source, ImageSource)
        )
        mask = np.isfinite(photons) & ~among(pixels, self._masked)
        mask &= ~among(pixels, self._pixels_of_other_lattices(position))
        kept = _each_once(pixels, mask)
        kept = kept[np.isin(owners[kept], owners[kept][mask[kept]])]
        if not len(kept):
            return None
        rows, numbers = np.unique(owners[kept], return_inverse=True)
        observation = Observation(
            beam=beam_of(experiment, self._options.beam, spectrum, self._options.channel_width_eV),
            crystal=crystal_of(experiment, self._options.crystal),
            pixels=pixels[kept],
            photons=np.where(mask, photons, 0)[kept],
            mask=mask[kept],
            boxes=numbers,
        )
        return Loaded(position, observation, rows)

    def _take_detector(self, experiment: Experiment) -> None:
        """Reads its gains and trusted ranges, unless they are the last experiment's."""
        model = experiment.models.get("detector")
        if model is not None and (model is self._last_detector or model == self._last_detector):
            return
        self._last_detector, self._readout = model, experiment.readout()
        theirs = Detector._from_plain(experiment.detector(), {"layers": 1})._layout
        if not np.array_equal(theirs.sizes, self._layout.sizes):
            raise InputError(
                f"{experiment.source} has other panels than the detector: "
                "give Detector.from_file of these experiments"
            )
        apart_mm = np.linalg.norm(theirs.grid_mm() - self._layout.grid_mm(), axis=-1).max()
        apart_px = apart_mm / np.linalg.norm(theirs.steps_mm, axis=-1).min()
        if apart_px > _SAME_PLACE_PX and not self._warned_of_detector:
            self._warned_of_detector = True
            warn(
                f"{experiment.source} has panels up to {apart_px:.2g} pixels from the detector's, "
                "which a fit uses for every shot: refine the stills with one detector"
            )

    def _pixels_of_other_lattices(self, position: int) -> Integers:
        """Lists the pixels of the image's other lattices, which an observation cannot explain."""
        others = self._lattices_of_image[self._experiments[position].image() or position]
        rows = [row for other in others if other != position for row in self._rows[other]]
        return self._layout.pixels_once(self._boxes[rows])


def rows_by_experiment(
    table: ReflectionTable, experiments: list[Experiment], usable: NDArray[np.bool_]
) -> list[Integers]:
    """Groups the indexed rows that are usable."""
    ids = table.ids
    usable = usable & (ids >= 0)
    if "miller_index" in table:
        usable &= table.miller_indices.any(axis=1)
    rows = np.flatnonzero(usable)
    rows = rows[np.argsort(ids[rows], kind="stable")]
    found, firsts = np.unique(ids[rows], return_index=True)
    by_id = dict(zip(found.tolist(), np.split(rows, firsts[1:]), strict=False))
    return [by_id.get(id_, rows[:0]) for id_ in ids_of(table, experiments, max(by_id, default=0))]


def ids_of(table: ReflectionTable, experiments: list[Experiment], greatest: int) -> Sequence[int]:
    """Each experiment's id or -1: by identifiers if both files have them, and else by position."""
    if table.identifiers and all(each.identifier for each in experiments):
        named = {identifier: id_ for id_, identifier in table.identifiers.items()}
        return [named.get(each.identifier, -1) for each in experiments]
    if greatest >= len(experiments):
        raise InputError(
            f"{table.source} has the id {greatest}, but there are {len(experiments)} "
            "experiments: give two files of one run of DIALS"
        )
    return range(len(experiments))


def among(pixels: Integers, rising: Integers) -> NDArray[np.bool_]:
    return np.asarray(np.searchsorted(rising, pixels) < np.searchsorted(rising, pixels, "right"))


def _each_once(pixels: Integers, mask: NDArray[np.bool_]) -> Integers:
    """Gives the rising places at which each pixel is first listed as valid, or else at all."""
    order = np.argsort(~mask, kind="stable")
    return np.sort(order[np.unique(pixels[order], return_index=True)[1]])
