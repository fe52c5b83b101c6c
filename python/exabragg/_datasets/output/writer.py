"""What the command needs of an output format."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from exabragg._datasets.output.merging import Parts
from exabragg._job.loader import Job
from exabragg._simulation.result import Result
from exabragg._simulation.shot import Shot
from exabragg._simulation.simulator import Simulator

Encoded = TypeVar("Encoded")
AddTables: TypeAlias = Callable[[Path], None]
"""Adds the truth's tables to an HDF5 file."""


@dataclass(frozen=True)
class Request:
    """A job, and the options that decide what its output holds."""

    job: Job
    path: Path
    exact: bool
    compression: str | None
    reflections: bool = False

    @property
    def folder(self) -> Path:
        """Where a series keeps all but its master file."""
        return self.path.with_name(f"{self.path.stem}_data")


@dataclass(frozen=True)
class ImageFiles:
    """How other programs find a request's frames, and which values they may trust.

    Where each frame has a file, the last `digits` #s of `template` stand for its number, from 1.
    """

    template: Path
    trusted: tuple[int, int]
    digits: int = 0
    is_nxmx: bool = False
    lift: int = 0
    """The counts that the files add to every pixel, beyond the noise's offset."""

    def path_of(self, number: int) -> Path:
        if not self.digits:
            return self.template
        stem = f"{self.template.stem[: -self.digits]}{number + 1:0{self.digits}}"
        return self.template.with_stem(stem)


class ImageWriter(ABC):
    """Writes one format. Making it touches no file, and refuses what the format cannot hold."""

    holds_tables: ClassVar[bool] = False
    """Whether it calls `add_tables`. Otherwise those get a file of their own."""

    def __init__(self, request: Request) -> None:
        self.request = request

    @property
    def images(self) -> ImageFiles | None:
        """Says where the frames are, or is None if DIALS cannot open the output."""
        return None

    @abstractmethod
    def write_image(self, shot: Shot, values: NDArray[Any], add_tables: AddTables) -> None:
        """Replaces the output by a single image, atomically."""


class SeriesPart(ABC, Generic[Encoded]):
    """Consecutive frames of a series. None is finished until `commit` has returned."""

    @abstractmethod
    def add(self, shot: Shot, frame: Encoded) -> None: ...

    @abstractmethod
    def commit(self) -> None:
        """Puts the frames safely on the disk. A kill before its end must leave no wrong frame."""

    @abstractmethod
    def discard(self) -> None:
        """Removes whatever `commit` has not finished."""


class SeriesWriter(ImageWriter, Generic[Encoded]):
    """A format that many processes can write at once. Other threads call only for encoding."""

    @property
    @abstractmethod
    def settings(self) -> dict[str, str]:
        """Options, by name, that must not change when a series is resumed."""

    @abstractmethod
    def encode(self, shot: Shot, values: NDArray[Any]) -> Encoded:
        """Does the slow part of writing a frame. It should release the GIL."""

    def start_encoding(
        self, simulator: Simulator, shot: Shot, image: Result
    ) -> Callable[[], Encoded]:
        """Queues what the device can do of `encode`, and gives the rest for another thread."""
        return lambda: self.encode(shot, np.asarray(image))

    @abstractmethod
    def open_part(self, first: int) -> SeriesPart[Encoded]: ...

    @abstractmethod
    def finished(self) -> list[range]:
        """The frames that any process has committed."""

    @abstractmethod
    def finish(self, add_tables: AddTables) -> None:
        """Writes what marks the series as whole, once every frame is finished. It may repeat."""

    @property
    def marks(self) -> list[Path]:
        """The files in its folder that `finish` writes."""
        return []

    def unfinish(self) -> None:
        """Removes those of the `marks` that the user has not edited."""

    def groups_to_merge(self, frames: range) -> list[Parts]:
        """The parts within `frames` that are too many for a reader."""
        return []

    def merge(self, group: Parts, may_go_on: Callable[[], bool]) -> None:
        """Replaces such a group by one part, or leaves it if `may_go_on` says no."""

    @abstractmethod
    def remove_leftovers(self, frames: range) -> None:
        """Removes what a killed process left of parts that began within `frames`.

        A format with a file for each frame also removes those that are cut short.
        """

    @abstractmethod
    def remove_frames(self) -> None:
        """Removes every finished frame."""
