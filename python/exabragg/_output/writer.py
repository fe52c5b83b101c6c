"""What the command needs of an output format."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from numpy.typing import NDArray

from exabragg._job.loader import Job
from exabragg._shot import Shot

Encoded = TypeVar("Encoded")


@dataclass(frozen=True)
class Request:
    """A job, and the options that decide what its output holds."""

    job: Job
    path: Path
    exact: bool
    compression: str | None

    @property
    def folder(self) -> Path:
        """Where a series keeps all but its master file."""
        return self.path.with_name(f"{self.path.stem}_data")


class ImageWriter(ABC):
    """Construction touches no file, and raises InputError if the format cannot hold the request."""

    def __init__(self, request: Request) -> None:
        self.request = request

    @abstractmethod
    def write_image(self, shot: Shot, values: NDArray[Any]) -> None:
        """Replaces the output by a single image, atomically."""


class Part(ABC, Generic[Encoded]):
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
    """A format that many processes can write at once. Only `encode` is called by other threads."""

    @property
    @abstractmethod
    def settings(self) -> dict[str, str]:
        """Options, by name, that must not change when a series is resumed."""

    @abstractmethod
    def encode(self, values: NDArray[Any]) -> Encoded:
        """The slow part of writing a frame. It should release the GIL."""

    @abstractmethod
    def open_part(self, first: int) -> Part[Encoded]: ...

    @abstractmethod
    def finished(self) -> list[range]:
        """The frames that any process has committed."""

    @abstractmethod
    def finish(self) -> None:
        """Writes what marks the series as whole, once every frame is finished. It may repeat."""

    @abstractmethod
    def remove_leftovers(self, frames: range) -> None:
        """Removes what a killed process left of parts that began within `frames`."""

    @abstractmethod
    def remove_frames(self) -> None:
        """Removes every finished frame."""
