"""All that a refinement has found, as its later stages read it from `refinement.h5`.

Every rank has the records of all lattices. Those of boxes stay in the files, and are read in parts.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import gemmi
import numpy as np
from numpy.typing import NDArray

from exabragg._base.progress import Progress
from exabragg._base.ranks import Ranks
from exabragg._base.symmetry import Indices, Symmetry
from exabragg._base.threads import in_threads
from exabragg._base.values import Floats, Integers
from exabragg._experiment.detector import Detector
from exabragg._formats.hdf5 import read_whole
from exabragg._native import _render
from exabragg._native._model import InputError
from exabragg._refine import bases
from exabragg._refine.checkpoints import Checkpoints
from exabragg._refine.own_files import append, created, opened, store, text_of
from exabragg._refine.pixel_file import PixelFile, Records
from exabragg._refine.settings import Settings
from exabragg._refine.solving.batch import Batch, Flags, Readout, lattices_of
from exabragg._refine.solving.descent import Descent
from exabragg._refine.solving.instrument import WINGS, Instrument
from exabragg._refine.solving.parameters import COUNT, Lattices
from exabragg._refine.solving.reindexing import Guide
from exabragg._refine.solving.steps import ParameterSpace
from exabragg._refine.solving.verdicts import REASON

STATE_FILE = "refinement.h5"

OUTCOME = np.dtype(
    [
        ("reason", REASON),  # A lattice that converged has none.
        ("values", "f8", COUNT),
        ("errors", "f8", COUNT),
        ("unit_cell", "f8", 6),
        ("unit_cell_errors", "f8", 6),
        ("deviation", "f8"),
        ("reindexing", "i8"),  # A row of `Setup.reindexings`.
    ]
)
SPOT = np.dtype(
    [
        ("iced", "?"),
        ("used", "?"),
        ("centroid_px", "f4", 2),  # The model's.
        ("unit_photons", "f4"),  # It and `photons` are NaN where a spot is not measured.
        ("photons", "f4"),  # As observed.
        ("intensity", "f4"),  # The F² that was given, or NaN.
    ]
)

Work: TypeAlias = Callable[[list[range]], tuple[Records, Records]]
"""It gives a record for each of some lattices, and one for each of their boxes."""

_BYTES_PER_PIXEL = 16
_MOST_PIXELS_IN_A_BATCH = 20_000_000
"""So many keep a GPU busy."""
_BATCHES_AT_ONCE = 6
_REMEDY = "give the folder of exabragg refine"
_SAME_CELL = 0.002


@dataclass(frozen=True)
class Setup:
    """What all lattices are refined with."""

    file: PixelFile
    settings: Settings
    readout: Readout
    level: int
    """The panels move in the groups of this level of their hierarchy."""
    reindexings: Floats
    """The ways to index a lattice, of which the first is DIALS's."""
    symmetry: Symmetry
    """The amplitudes', where they have one."""
    metric: Floats | None
    """The cells are restrained to these products of a, b and c."""
    shared: Floats
    """The instrument's values."""
    b_factor_A2: float | None
    """The lattices' B factors are restrained to this one."""
    mosaic_method: str
    guide: Guide | None = None
    """The amplitudes, while they are refined against. `SPOT` keeps what they gave."""
    exclusions: NDArray[np.bytes_] | None = None
    """Why each lattice is not to be refined, or nothing."""

    def held_out(self, ranges: list[range]) -> Flags:
        """Which boxes of these lattices steer nothing, so that they can test the model."""
        draws = []
        for span in (self.file.span("boxes", each) for each in ranges):
            stream = np.random.Generator(np.random.PCG64(0).advance(span.start))
            draws.append(stream.random(span.stop - span.start))
        return np.concatenate(draws) < self.settings.held_out

    @cached_property
    def instrument(self) -> Instrument:
        return instrument_of(self.file, self.settings, self.level)

    @cached_property
    def detector(self) -> Detector:
        return self.instrument.moved(self.shared)

    def descent(self, ranges: list[range]) -> Descent:
        """Puts these lattices on the device, at their start."""
        pixels = self.file.read(ranges)
        batch = Batch(self.file, pixels, self.instrument.detector, self.readout, self.mosaic_method)
        batch.place(self.detector, self.shared)
        if self.guide is not None:
            choices = self.guide.choices(batch.boxes["index"], lattices_in(ranges)[batch.owners])
            ways = self.guide.first_ways(batch)[batch.owners]
            batch.intensities, batch.prior_variances[:] = choices[ways, np.arange(len(ways))], 0
        space = self.space(batch.lattices)
        values = batch.lattices.first_values(self.settings, space)
        return Descent(batch, space, values, ~self.held_out(ranges))

    def space(self, lattices: Lattices) -> ParameterSpace:
        """A cell is restrained to the usual one on the axes that DIALS gave it."""
        metrics = None
        if self.metric is not None:
            own = bases.metrics_of(lattices.records["cell_A"])
            apart = bases.distances(own, self.reindexings, self.metric)
            apart[:, 0] -= _SAME_CELL
            back = np.linalg.inv(self.reindexings)[apart.argmin(axis=1)]
            metrics = back.mT @ self.metric @ back
        return lattices.space(self.settings, metrics, self.b_factor_A2)

    def pixels_in(self, ranges: list[range]) -> int:
        counts = self.file.firsts["counts"]
        return int(sum(counts[each.stop] - counts[each.start] for each in ranges))

    def batches(self, parts: list[range]) -> Iterator[list[range]]:
        """A GPU takes several parts at once if it has room for them, and a CPU one."""
        room = room_for_pixels() / _BATCHES_AT_ONCE if _render.is_gpu() else 0
        batch: list[range] = []
        for part in parts:
            if batch and self.pixels_in([*batch, part]) >= min(room, _MOST_PIXELS_IN_A_BATCH):
                yield batch
                batch = []
            batch.append(part)
        if batch:
            yield batch

    def in_parts(self, stage: str, ranks: Ranks, saved: Checkpoints, work: Work) -> None:
        """Has the ranks do and save each part that is not saved yet."""
        file = self.file
        mine = ranks.share_of(
            ranks.on_first(lambda: [p for p in file.parts if p.start not in saved])
        )

        def do_mine() -> None:
            with Progress(
                stage, sum(map(len, mine)), "lattices", shown=ranks.shows_progress
            ) as progress:
                batches = list(self.batches(mine))
                results = in_threads(work, batches, batch_threads(ranks))
                for ranges, (by_lattice, by_box) in zip(batches, results, strict=True):
                    first_lattice = first_box = 0
                    for part in ranges:
                        lattices, boxes = len(part), file.lattices["boxes"][part].sum()
                        saved.save(
                            part.start,
                            {
                                "lattices": by_lattice[first_lattice:][:lattices],
                                "boxes": by_box[first_box:][:boxes],
                            },
                        )
                        first_lattice, first_box = first_lattice + lattices, first_box + boxes
                        progress.advance(lattices)

        ranks.gather(do_mine)


def batch_threads(ranks: Ranks) -> int:
    """While a GPU works on one batch, the host's cores prepare the steps of others."""
    return max(min(ranks.cores, _BATCHES_AT_ONCE), 1) if _render.is_gpu() else 1


def room_for_pixels() -> float:
    return 0.5 * _render.free_bytes() / _BYTES_PER_PIXEL


def instrument_of(file: PixelFile, settings: Settings, level: int) -> Instrument:
    first, detector = file.experiments[0], file.detector
    if settings.air_absorption is not None:
        detector = detector.replace(air_absorption=settings.air_absorption)
    return Instrument(detector, first.panel_groups()[level], first.beam()["direction"])


def lattices_in(ranges: list[range]) -> Integers:
    return np.concatenate([np.arange(0), *(np.arange(each.start, each.stop) for each in ranges)])


@dataclass(frozen=True)
class Part:
    """The boxes of some lattices, and what was found of each."""

    ranges: list[range]
    boxes: Records
    spots: Records
    owners: Integers
    """Each box's lattice, among all of the file of pixels."""
    indices: Indices
    """Each box's Miller index, once its lattice is reindexed."""

    @cached_property
    def residuals_px(self) -> Floats:
        """DIALS's observed centroid less the modelled one, or NaN."""
        return np.asarray(self.boxes["centroid_px"] - self.spots["centroid_px"])


@dataclass(frozen=True)
class State:
    path: Path
    fingerprint: str
    setup: Setup
    shared_errors: Floats
    outcomes: Records
    """There is one for each lattice of the file of pixels."""
    has_amplitudes: bool
    is_agreed: bool
    """Whether the lattices that converged are known to be one data set. See `agreed`."""

    @cached_property
    def converged(self) -> Flags:
        return np.asarray(self.outcomes["reason"] == b"")

    @cached_property
    def lattices(self) -> Lattices:
        return lattices_of(self.setup.file, self.setup.file.lattices)

    @cached_property
    def cells_A(self) -> Floats:
        """The refined cells, once reindexed."""
        matrices = self.setup.reindexings[self.outcomes["reindexing"]]
        return np.asarray(matrices.mT @ self.lattices.cells_A(self.outcomes["values"]))

    def part(self, ranges: list[range]) -> Part:
        boxes = self.setup.file.boxes_of(ranges)
        return Part(ranges, boxes, self._spots(ranges), *self.indexed(ranges, boxes))

    def indexed(self, ranges: list[range], boxes: Records) -> tuple[Integers, Indices]:
        """The lattice of each of these lattices' boxes, and its Miller index once reindexed."""
        lattices, ways = lattices_in(ranges), self.outcomes["reindexing"]
        owners = np.repeat(lattices, self.setup.file.lattices["boxes"][lattices])
        indices = boxes["index"].copy()
        for way in np.unique(ways[lattices]):
            if (matrix := self.setup.reindexings[way]).tolist() != np.eye(3).tolist():
                rows = ways[owners] == way
                indices[rows] = bases.reindexed(indices[rows], matrix)
        return owners, indices

    def parts(self, chosen: list[range] | None = None) -> Iterator[Part]:
        """Reads one at a time, by default of all the file's."""
        return (self.part([each]) for each in (self.setup.file.parts if chosen is None else chosen))

    def photons(self, part: Part) -> Floats:
        """Gives the modelled and the observed photons. Without amplitudes, the model's F² is 1."""
        intensities = part.spots["intensity"] if self.has_amplitudes else 1
        return np.array([part.spots["unit_photons"] * intensities, part.spots["photons"]], float)

    def _spots(self, ranges: list[range]) -> Records:
        pixels, found = self.setup.file, []
        with opened(self.path, "refinement", _REMEDY) as file:
            if text_of(file, "fingerprint") != self.fingerprint:
                raise InputError(f"{self.path} has been refined anew since it was opened")
            for each in ranges:
                span = pixels.span("boxes", each)
                spots = file["spots"][span]
                if file.attrs["format_version"] == 1:
                    ways = np.repeat(
                        self.outcomes["reindexing"][each], pixels.lattices["boxes"][each]
                    )
                    choices = file["choices"][:, span] if self.has_amplitudes else None
                    spots = _from_version_1(spots, choices, ways)
                found.append(spots)
        return np.concatenate(found)

    def descent(self, ranges: list[range]) -> tuple[Descent, Integers]:
        """Puts these lattices on the device as refined, and lists those that converged."""
        descent, chosen, spots = (
            self.setup.descent(ranges),
            lattices_in(ranges),
            self._spots(ranges),
        )
        descent.values[:] = self.outcomes["values"][chosen]
        descent.batch.deviations[:] = self.outcomes["deviation"][chosen]
        if self.has_amplitudes:
            descent.batch.intensities, descent.batch.prior_variances[:] = (
                spots["intensity"].astype(float),
                0,
            )
        descent.candidates = ~spots["iced"]
        return descent, np.flatnonzero(self.converged[chosen])

    def save(self, spots: Iterable[Records] | None = None) -> None:
        """`spots` are those of each part. By default they are the ones that the file has."""
        setup, operations = self.setup, self.setup.symmetry.operations
        assert operations is not None
        pixels = os.path.relpath(setup.file.path.resolve(), self.path.parent.resolve())
        arrays = {
            "pixels": np.bytes_(os.fsencode(pixels)),
            "settings": setup.settings.model_dump_json(exclude={"pixels"}, exclude_unset=True),
            "gains": setup.readout.gains,
            "read_noise_photons": setup.readout.read_noise_photons,
            "level": setup.level,
            "mosaic_method": str(setup.mosaic_method),
            "operations": ";".join(each.triplet() for each in operations),
            **{name: getattr(setup, name) for name in _SETUP_ARRAYS},
            **{name: getattr(self, name) for name in _STATE_ARRAYS},
        }
        fingerprints = {"fingerprint": self.fingerprint, "of_pixels": setup.file.fingerprint}
        with created(self.path, "refinement", **fingerprints) as file:
            for name, value in arrays.items():
                if value is not None:
                    store(file, name, value)
            for each in spots or (self._spots([part]) for part in setup.file.parts):
                append(file, "spots", each)


_SETUP_ARRAYS = "reindexings", "metric", "shared", "b_factor_A2"
_OPTIONAL = "metric", "read_noise_photons"
_STATE_ARRAYS = "shared_errors", "outcomes", "has_amplitudes", "is_agreed"
_BY_BOX = "spots", "choices"


def _from_version_1(old: Records, choices: Floats | None, ways: Integers) -> Records:
    """That version kept each box's F² apart, for every way to index its lattice."""
    spots = np.zeros(len(old), SPOT)
    spots[list(old.dtype.names or ())] = old
    spots["intensity"] = np.nan if choices is None else choices[ways, np.arange(len(ways))]
    return spots


def load_state(folder: Path) -> State:
    with opened(path := folder.resolve() / STATE_FILE, "refinement", _REMEDY) as file:
        saved: dict[str, Any] = dict.fromkeys(_OPTIONAL)
        saved |= {name: read_whole(file[name])[()] for name in file if name not in _BY_BOX}
        if file.attrs["format_version"] == 1:
            saved |= {"has_amplitudes": "choices" in file, "is_agreed": False}
        if file.attrs["format_version"] < 3:  # Spots had no wings.
            for name in ("shared", "shared_errors"):
                saved[name] = np.insert(saved[name], WINGS.start, np.zeros(_render.WING_COUNT))
        fingerprint, of_pixels = text_of(file, "fingerprint"), text_of(file, "of_pixels")
        pixels = PixelFile(folder.resolve() / os.fsdecode(saved["pixels"]))
        if pixels.fingerprint != of_pixels:
            raise InputError(f"{pixels.path} has changed since {folder} was refined: refine again")
        operations = gemmi.GroupOps([*map(gemmi.Op, saved["operations"].decode().split(";"))])
        setup = Setup(
            file=pixels,
            settings=Settings.model_validate_json(saved["settings"]),
            readout=Readout(saved["gains"], saved["read_noise_photons"]),
            level=int(saved["level"]),
            mosaic_method=saved["mosaic_method"].decode(),
            symmetry=Symmetry(operations=operations),
            **{name: saved[name] for name in _SETUP_ARRAYS},
        )
        return State(path, fingerprint, setup, *(saved[name] for name in _STATE_ARRAYS))
