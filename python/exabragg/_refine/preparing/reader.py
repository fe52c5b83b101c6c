"""Cuts the boxes of indexed stills out of their images."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exabragg._base.checks import refuse_unused
from exabragg._base.layout import boxes_of_mask, unit
from exabragg._base.symmetry import Symmetry
from exabragg._base.values import Floats, PathLike, warn
from exabragg._fit.measured.experiments import read_indexed
from exabragg._fit.measured.inputs import IndexedFiles
from exabragg._fit.measured.maps import KINDS, Kind, MapFiles
from exabragg._fit.measured.models import beam_of
from exabragg._fit.measured.sources import ImageSource, stamp_of
from exabragg._fit.measured.spots import IndexedSpots, Spots, windows
from exabragg._fit.measured.stills import Stills, detector_of
from exabragg._formats.expt import Experiment
from exabragg._formats.expt_editing import Json, with_absolute_paths, with_lookups, with_models
from exabragg._formats.stream_stills import StreamOptions
from exabragg._job.arrays import read_array
from exabragg._native._model import EV_TIMES_A, InputError
from exabragg._refine import settings
from exabragg._refine.pixel_file import BOX, IMAGES_IN_A_PART, LATTICE, Pixels, Records
from exabragg._refine.preparing import boxes as boxing
from exabragg._refine.preparing.centroids import Geometry, Settled, settle
from exabragg._refine.preparing.screening import Image, Screen
from exabragg._refine.preparing.shadows import Probes
from exabragg._refine.reading import Reading
from exabragg._refine.strain import symmetrised

FEWEST_SPOTS = 8
FARTHEST_PX = 3
"""A lattice is misindexed if half of its spots lie further than this from their predictions."""

_OBSERVED = (
    *("miller_index", "panel", "bbox", "n_signal", "intensity.sum.value", "intensity.sum.variance"),
    *(f"xyzobs.{unit}.{what}" for unit in ("px", "mm") for what in ("value", "variance")),
)
_SAME_PLACE_PX = 0.5
_OF_STREAMS = [each.name for each in fields(StreamOptions) if each.name != "space_group"]


def digest_of(files: Sequence[PathLike | None], *values: object) -> str:
    """Stands for the content of the files and for the values."""
    digest = hashlib.sha256(repr(values).encode())
    for file in filter(None, files):
        with Path(file).open("rb") as content:
            digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()[:24]


@dataclass(frozen=True)
class Sources:
    """The files of the indexed stills, and what the user adds to them."""

    files: IndexedFiles
    space_group: str | None
    images: PathLike | None
    maps: MapFiles
    spectra: PathLike | None


def _stream_options(given: Sources, options: settings.Pixels) -> StreamOptions:
    stated = {name: value for name in _OF_STREAMS if (value := getattr(options, name)) is not None}
    if not given.files.streams:
        keys = {f"pixels.{name}": value for name, value in stated.items()}
        refuse_unused("refine", "without a stream", space_group=given.space_group, **keys)
    if not options.sensor_thickness_mm:
        keys = {"pixels.sensor_material": options.sensor_material}
        refuse_unused("refine", "without pixels.sensor_thickness_mm", **keys)
    return StreamOptions(given.space_group, **stated)


class Reader:
    """Checks all that can be checked without reading an image."""

    def __init__(self, given: Sources, options: settings.Pixels) -> None:
        self.given, self._options = given, options
        experiments, table = read_indexed(given.files, _stream_options(given, options))
        self._experiments, self._table, self._expt = experiments, table, experiments.name
        unset = {name for name in _OF_STREAMS if getattr(options, name) is None}
        self.fingerprint = digest_of(
            [*given.files.every, options.bad_pixels, options.geometry],
            options.model_dump(exclude={"bad_pixels", "geometry", *unset}),
            *filter(None, [given.space_group]),
        )
        experiments.require_stills(range(len(experiments)), "refined")
        self._images = experiments.by_image
        self.image_count = len(self._images)
        self._detector = detector_of(experiments[0])
        if options.bad_pixels is not None:
            bad = read_array("pixels.bad_pixels", options.bad_pixels)
            self._detector = self._detector.with_bad_pixels(bad)
        if options.pedestal is not None:
            refuse_unused("refine", "with pixels.pedestal", pedestal_map=given.maps.pedestal_map)
        self._kinds = [kind for kind in KINDS if kind != "pedestal" or options.pedestal is None]
        self._stills = Stills(
            experiments,
            self._detector,
            given.images or True,
            given.maps,
            named=self._kinds,
            pedestal=options.pedestal,
        )
        self._layout, self._maps = self._stills.layout, self._stills.maps
        self._stills.warn_of_lost_distortion()
        self._screen = Screen(Probes(self._detector) if options.find_shadows else None)
        self._lookups: dict[int, dict[Kind, list[Path]]] = {}
        self._warned_of_detector = False

        self._spots = IndexedSpots(table, experiments, self._layout, observed=True)
        self._require_one_run()
        sample = self._spots.sample()
        extents_px = np.concatenate([each.extents_px for each in sample.values()])
        self._side_px = options.box_px or boxing.usual_side_px(extents_px)
        self.d_min_A = options.d_min_A or self._usual_d_min_A(sample)

    @property
    def cells_A(self) -> Floats:
        return np.array([list(each.crystal().values()) for each in self._experiments])

    @property
    def energy_eV(self) -> float:
        return beam_of(self._experiments[0], {}, None, None).mean_energy_eV

    @cached_property
    def gains(self) -> Floats:
        """Each panel's counts for a photon. Other gains are scaled to the first experiment's."""
        first = self._experiments[0]
        gains, image = first.readout()[:, 2], self._maps.image(first, "gain")
        if image is not None:
            gains[:] = np.median(image[image > 0])
        return np.where(gains > 0, gains, 1)

    def images(self) -> ImageSource:
        """Requires all the images and maps to be there."""
        every = self._experiments
        source = self._stills.images(
            range(len(every)), shift_spectra=self._options.shift_spectra, spectra=self.given.spectra
        )
        self._lookups = {
            entry["imageset"]: {kind: self._maps.files(each, kind) for kind in self._kinds}
            for entry, each in zip(self._experiments.document["experiment"], every, strict=True)
        }
        return source

    def document(self, source: ImageSource) -> Json:
        detectors: list[Any] = [each.models["detector"] for each in self._experiments]
        document = with_models(self._experiments.document, {"detector": detectors})
        document = with_absolute_paths(document, self._experiments.path.parent, source.files)
        firsts: dict[int, dict[str, Path]] = {
            number: {kind: files[0] for kind, files in own.items() if files}
            for number, own in self._lookups.items()
        }
        return with_lookups(document, firsts)

    def reading(self) -> Reading:
        every, masked = self._experiments, [self._detector.masked]
        if self.given.maps.mask is not None:
            bad = self._maps.bad(every[0], np.arange(self._detector.pixel_count))
            masked += [boxes_of_mask(*each) for each in enumerate(self._layout.split("mask", bad))]
        images = filter(None, (each.image() for each in every)) if every.events else ()
        events = [every.events[name][frame] for name, frame in images]
        return Reading(np.concatenate(masked), self._options.pedestal, events)

    def observed_columns(self) -> Iterator[dict[str, NDArray[Any]]]:
        """Gives some rows at a time."""
        for _, window in windows(self._table):
            yield {name: window.column(name) for name in _OBSERVED if name in window}

    def part_names(self, source: ImageSource) -> list[str]:
        """Names the parts. A name changes if a map does, or any of that part's image files."""
        stamps = [source.stamp(self._experiments[positions[0]]) for positions in self._images]
        used = {(k, p) for own in self._lookups.values() for k, paths in own.items() for p in paths}
        maps = [(kind, stamp_of([path])) for kind, path in sorted(used)]
        firsts = range(0, self.image_count, IMAGES_IN_A_PART)
        return [digest_of([], i, maps, stamps[i : i + IMAGES_IN_A_PART]) for i in firsts]

    def part(
        self, number: int, source: ImageSource, advance: Callable[[int], None], threads: int
    ) -> Pixels:
        read = []
        images = range(self.image_count)[number * IMAGES_IN_A_PART :][:IMAGES_IN_A_PART]
        firsts = [self._experiments[self._images[image][0]] for image in images]
        for image, _ in zip(images, source.reading_ahead(firsts, threads), strict=True):
            read.append(self._image(image, source))
            advance(1)
        self._screen.apply(read)
        return Pixels.joined(image.pixels for image in read)

    def _require_one_run(self) -> None:
        tried = np.flatnonzero(self._spots.counts >= FEWEST_SPOTS).tolist()
        remedy = "give two files of one run of DIALS, such as refined.expt and indexed.refl"
        if self.given.files.streams:
            remedy = "give a stream of well indexed images, with the geometry that it was made with"
        if not tried:
            raise InputError(
                f"{self._table.source} does not belong to {self._expt}: it has fewer than "
                f"{FEWEST_SPOTS} indexed spots for each of those experiments; {remedy}"
            )
        distances = [self._settled(i)[1].distance_px for i in tried[:: -(-len(tried) // 20)]]
        if min(distances) > FARTHEST_PX:
            raise InputError(
                f"{self._table.source} does not belong to {self._expt}: its spots lie "
                f"{np.median(distances):.3g} pixels from where the lattices put them; {remedy}"
            )

    def _usual_d_min_A(self, sample: dict[int, Spots]) -> float:
        """Goes a fifth beyond the resolution of nearly all indexed spots."""
        cells_A = self.cells_A
        lengths = [
            np.linalg.norm(spots.indices @ np.linalg.pinv(cells_A[position]).T, axis=1)
            for position, spots in sample.items()
        ]
        return float(1 / (1.2 * np.quantile(np.concatenate(lengths), 0.995)))

    def _shift_mm(self, experiment: Experiment) -> Floats:
        """That of its detector from the first one."""
        placement = self._stills.placement(experiment)
        if placement.apart_px == np.inf:
            raise InputError(
                f"{experiment.source} has other panels than the first experiment: "
                "refine the stills of each detector apart"
            )
        if placement.unshifted_px > _SAME_PLACE_PX and not self._warned_of_detector:
            self._warned_of_detector = True
            warn(
                f"{self._expt} has detectors that differ by more than a shift, and the first "
                "one's panels serve every shot: index the stills with one detector"
            )
        return placement.shift_mm

    def _settled(self, position: int) -> tuple[Geometry, Settled]:
        experiment, spots = self._experiments[position], self._spots[position]
        beam = beam_of(experiment, {}, None, None)
        shift_mm = self._shift_mm(experiment)
        geometry = Geometry(self._detector, shift_mm, unit(beam.direction), beam._mean_wavelength_A)
        cell_A = np.array(list(experiment.crystal().values()))
        rotations = Symmetry(operations=experiment.space_group()).rotations
        if not abs(np.linalg.det(cell_A)) > 1:
            raise InputError(
                f"{experiment.source} has a flat cell: give the file as DIALS wrote it"
            )
        cell_A = symmetrised(cell_A, rotations)
        if len(spots.rows) < FEWEST_SPOTS:
            return geometry, Settled(cell_A, 1e-3, np.nan)
        panels, seen_px = spots.panels, spots.centroids_px
        true_px = seen_px - self._maps.offsets_px(experiment, panels, seen_px)
        return geometry, settle(geometry, cell_A, rotations, spots.indices, panels, true_px)

    def _boxes(self, position: int, geometry: Geometry, settled: Settled) -> Records:
        if not settled.distance_px <= FARTHEST_PX:
            return np.zeros(0, BOX)
        spots, group = self._spots[position], self._experiments[position].space_group()
        lengths = np.linalg.norm(spots.indices @ np.linalg.inv(settled.cell_A).T, axis=1)
        spots = spots[lengths * (self._options.d_min_A or 0) <= 1]
        sides = boxing.indexed_sides_px(spots.extents_px, self._side_px)
        if self._options.box_px:
            sides[:] = self._side_px
        indexed = boxing.records(spots.indices, spots.panels, spots.centroids_px, sides)
        indexed["row"], indexed["centroid_px"] = spots.rows, spots.centroids_px
        predicted = boxing.predicted_boxes(geometry, settled, group, self.d_min_A, self._side_px)
        offsets_px = partial(self._maps.offsets_of_boxes, self._experiments[position])
        return boxing.each_once(boxing.distorted(indexed, predicted, offsets_px), self._detector)

    def _image(self, image: int, source: ImageSource) -> Image:
        positions = self._images[image]
        starts = [self._settled(position) for position in positions]
        boxes = [self._boxes(i, *start) for i, start in zip(positions, starts, strict=True)]
        pixels = [self._layout.pixels_by_box(each["box"].astype(np.int64)) for each in boxes]
        experiment, listed = self._experiments[positions[0]], np.concatenate(pixels)
        wanted = np.concatenate([listed, self._screen.pixels])
        values, spectrum = source.read(experiment, wanted)
        photons = self._stills.photons(experiment, wanted, values)
        counts = photons[: len(listed)] * self.gains[self._layout.panels_of(listed)]
        beam = beam_of(experiment, {}, spectrum, self._options.channel_width_eV)
        channels = np.empty((0, 2))
        if beam.spectrum is not None:
            channels = np.column_stack([beam.spectrum.energies_eV, beam.spectrum.weights])
        lattices = np.zeros(len(positions), LATTICE)
        for i, (geometry, settled) in enumerate(starts):
            # The spots stay in their places if the cell follows the spectrum's mean wavelength.
            energy_eV = beam.mean_energy_eV if len(channels) else EV_TIMES_A / geometry.wavelength_A
            cell_A = EV_TIMES_A / energy_eV / geometry.wavelength_A * settled.cell_A
            lattices[i] = (
                *(positions[i], image, cell_A, geometry.shift_mm, energy_eV),
                *(
                    settled.rocking,
                    settled.distance_px,
                    len(boxes[i]),
                    len(pixels[i]),
                    len(channels),
                ),
            )
        spectra = np.tile(channels, (len(positions), 1))
        own = Pixels(lattices, np.concatenate(boxes), counts.astype(np.float32), spectra)
        return Image(own, listed, values[: len(listed)], photons[len(listed) :], beam)
