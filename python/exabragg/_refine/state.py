"""All that a refinement has found, as its later stages read it from `refinement.h5`."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import gemmi
import numpy as np

from exabragg._base.symmetry import Indices, Symmetry
from exabragg._base.values import Floats, Integers
from exabragg._experiment.detector import Detector
from exabragg._formats.hdf5 import read_whole
from exabragg._native import _render
from exabragg._native._model import InputError
from exabragg._refine.crew import Checkpoints, Crew
from exabragg._refine.own_files import created, opened, store, text_of
from exabragg._refine.pixel_file import PixelFile, Records
from exabragg._refine.settings import Settings
from exabragg._refine.solving.batch import Batch, Flags, Readout, lattices_of
from exabragg._refine.solving.descent import Descent
from exabragg._refine.solving.instrument import Instrument
from exabragg._refine.solving.parameters import COUNT, Lattices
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
        ("reindexing", "i8"),  # This is a row of `Setup.reindexings`.
    ]
)
SPOT = np.dtype(
    [
        ("iced", "?"),
        ("used", "?"),
        ("centroid_px", "f4", 2),  # This is the model's.
        ("unit_photons", "f4"),  # This and the next are NaN where a spot is not measured.
        ("photons", "f4"),  # These were observed.
    ]
)

Work: TypeAlias = Callable[[list[range]], tuple[Records, Records]]
"""It gives a record for each of some lattices, and one for each of their boxes."""

_BYTES_PER_PIXEL = 16
_MOST_PIXELS_IN_A_BATCH = 1 << 29


@dataclass(frozen=True)
class Setup:
    """What all lattices are refined with."""

    file: PixelFile
    settings: Settings
    readout: Readout
    level: int
    """The panels move in the groups of this level of their hierarchy."""
    reindexings: Integers
    """These are the ways to index a lattice, of which the first is DIALS's."""
    choices: Floats | None
    """For each of those, this has each box's F², or NaN. Without amplitudes there is none."""
    symmetry: Symmetry
    """This is the amplitudes', where they have one."""
    metric: Floats | None
    """The cells are restrained to these products of a, b and c."""
    shared: Floats
    """These are the instrument's values."""
    b_factor_A2: float | None
    """The lattices' B factors are restrained to this one."""
    mosaic_method: str

    @cached_property
    def held_out(self) -> Flags:
        """Which boxes steer nothing, so that they can test the model."""
        draws = np.random.default_rng(0).random(int(self.file.firsts["boxes"][-1]))
        return draws < self.settings.held_out

    @cached_property
    def instrument(self) -> Instrument:
        return instrument_of(self.file, self.level)

    @cached_property
    def detector(self) -> Detector:
        return self.instrument.moved(self.shared)

    def descent(self, ranges: list[range]) -> Descent:
        """Puts these lattices on the device, at their start."""
        batch = Batch(self.file, self.file.read(ranges), self.readout, self.mosaic_method)
        batch.place(self.detector, self.shared)
        if self.choices is not None:
            batch.intensities, batch.doubts[:] = self.choices[0, self.boxes_in(ranges)], 0
        domain = batch.lattices.domain(self.settings, self.metric, self.b_factor_A2)
        values = batch.lattices.first_values(self.settings, domain)
        return Descent(batch, domain, values, ~self.held_out[self.boxes_in(ranges)])

    def boxes_in(self, ranges: list[range]) -> Integers:
        return np.asarray(np.r_[tuple(self.file.span("boxes", each) for each in ranges)], np.int64)

    def pixels_in(self, ranges: list[range]) -> int:
        counts = self.file.firsts["counts"]
        return int(sum(counts[each.stop] - counts[each.start] for each in ranges))

    def batches(self, parts: list[range]) -> Iterator[list[range]]:
        """A GPU takes as many parts at once as it has room for, and a CPU one."""
        room = room_for_pixels() if _render.is_gpu() else 0
        batch: list[range] = []
        for part in parts:
            if batch and self.pixels_in([*batch, part]) >= min(room, _MOST_PIXELS_IN_A_BATCH):
                yield batch
                batch = []
            batch.append(part)
        if batch:
            yield batch

    def in_parts(self, stage: str, crew: Crew, saved: Checkpoints, work: Work) -> None:
        """Has the ranks do and save each part that is not saved yet."""
        file = self.file
        mine = crew.share_of(crew.on_first(lambda: [p for p in file.parts if p.start not in saved]))

        def do_mine() -> None:
            with crew.showing(stage, sum(map(len, mine)), "lattices") as advance:
                for ranges in self.batches(mine):
                    by_lattice, by_box = work(ranges)
                    for part in ranges:
                        lattices, boxes = len(part), file.lattices["boxes"][part].sum()
                        saved.save(
                            part.start,
                            {
                                "lattices": by_lattice[:lattices],
                                "boxes": by_box[:boxes],
                            },
                        )
                        by_lattice, by_box = by_lattice[lattices:], by_box[boxes:]
                        advance(lattices)

        crew.gather(do_mine)


def room_for_pixels() -> float:
    return 0.5 * _render.free_bytes() / _BYTES_PER_PIXEL


def instrument_of(file: PixelFile, level: int) -> Instrument:
    first = file.experiments[0]
    return Instrument(file.detector, first.panel_groups()[level], first.beam()["direction"])


def lattices_in(ranges: list[range]) -> Integers:
    return np.concatenate([np.arange(each.start, each.stop) for each in ranges])


@dataclass(frozen=True)
class State:
    fingerprint: str
    setup: Setup
    shared_errors: Floats
    outcomes: Records
    """There is one for each lattice of the file of pixels."""
    spots: Records
    """There is one for each of its boxes."""

    @cached_property
    def converged(self) -> Flags:
        return np.asarray(self.outcomes["reason"] == b"")

    @cached_property
    def lattices(self) -> Lattices:
        return lattices_of(self.setup.file, self.setup.file.lattices)

    @property
    def boxes(self) -> Records:
        return self.setup.file.boxes

    @cached_property
    def owners(self) -> Integers:
        """This has each box's lattice."""
        return np.repeat(np.arange(len(self.outcomes)), self.setup.file.lattices["boxes"])

    @cached_property
    def intensities(self) -> Floats | None:
        """This has each box's F², or NaN, if there are amplitudes."""
        choices, rows = self.setup.choices, self.outcomes["reindexing"][self.owners]
        return None if choices is None else choices[rows, np.arange(len(rows))]

    @cached_property
    def indices(self) -> Indices:
        """This has each box's Miller index, once its lattice is reindexed."""
        indices, rows = self.boxes["index"].copy(), self.outcomes["reindexing"][self.owners]
        for row, matrix in enumerate(self.setup.reindexings):
            indices[rows == row] = indices[rows == row] @ matrix
        return indices

    @cached_property
    def cells_A(self) -> Floats:
        """These are the refined cells that belong to `indices`."""
        matrices = self.setup.reindexings[self.outcomes["reindexing"]]
        return np.asarray(matrices.mT @ self.lattices.cells_A(self.outcomes["values"]))

    def descent(self, ranges: list[range]) -> tuple[Descent, Integers]:
        """Puts these lattices on the device as refined, and lists those that converged."""
        descent, chosen = self.setup.descent(ranges), lattices_in(ranges)
        descent.values[:] = self.outcomes["values"][chosen]
        descent.batch.deviations[:] = self.outcomes["deviation"][chosen]
        if self.intensities is not None:
            descent.batch.intensities = self.intensities[self.setup.boxes_in(ranges)]
        descent.candidates = ~self.spots["iced"][self.setup.boxes_in(ranges)]
        return descent, np.flatnonzero(self.converged[chosen])

    def save(self, folder: Path) -> None:
        setup, operations = self.setup, self.setup.symmetry.operations
        assert operations is not None
        arrays = {
            "pixels": np.bytes_(
                os.fsencode(os.path.relpath(setup.file.path.resolve(), folder.resolve()))
            ),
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
        with created(folder / STATE_FILE, "refinement", **fingerprints) as file:
            for name, value in arrays.items():
                if value is not None:
                    store(file, name, value)


_SETUP_ARRAYS = "reindexings", "choices", "metric", "shared", "b_factor_A2"
_OPTIONAL = "choices", "metric", "read_noise_photons"
_STATE_ARRAYS = "shared_errors", "outcomes", "spots"


def load_state(folder: Path) -> State:
    with opened(folder / STATE_FILE, "refinement", "give the folder of exabragg refine") as file:
        saved: dict[str, Any] = dict.fromkeys(_OPTIONAL)
        saved |= {name: read_whole(file[name])[()] for name in file}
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
        return State(fingerprint, setup, *(saved[name] for name in _STATE_ARRAYS))
