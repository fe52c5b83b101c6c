"""Each shot's truth as bytes, and the files that keep them until a series is whole.

A record is the shot's labels as one structured value, and then its rows of reflections. A file
holds consecutive shots' records, and gets its name only when it is whole and on the disk.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exabragg._datasets.output.numbered import PartFiles
from exabragg._datasets.output.writer import Request, SeriesPart
from exabragg._datasets.truth.reflections import ROW, reflections_of
from exabragg._native._model import InputError
from exabragg._simulation.shot import Shot

_BLOCK_BYTES = 1 << 18
_TAG = b"shot v4\xff"
"""This comes before each record. Read as a shot's number, it would be negative."""


class Block(NamedTuple):
    """Consecutive shots. The label "reflections" counts each one's rows."""

    shots: NDArray[np.void]
    reflections: NDArray[np.void]


class Records:
    """Keeps each shot's truth in a series' folder. Making this object touches no file."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._parts = PartFiles(request.folder, "records", ".bin")

    def encode(self, shot: Shot) -> bytes:
        """Turns one shot's truth into bytes. Any thread may call this."""
        job = self._request.job
        rows = np.empty(0, ROW)
        if self._request.reflections:
            rows = reflections_of(shot, job.detector, job.shots.plan.structures[shot.structure])
        return _TAG + self._labels_of(shot, len(rows)).tobytes() + rows.tobytes()

    def decode(self, stream: BinaryIO, numbers: range) -> Iterator[Block]:
        """Reads shots back, and raises ValueError unless the stream begins with these ones."""
        shots, rows = bytearray(), bytearray()
        for number in numbers:
            if stream.read(len(_TAG)) != _TAG:
                raise ValueError(f"shot {number} has no tag")
            (labels,) = np.frombuffer(stream.read(self._labels.itemsize), self._labels)
            size = int(labels["reflections"]) * ROW.itemsize
            if labels["number"] != number or len(content := stream.read(size)) != size:
                raise ValueError(f"shot {number} is not where it should be")
            shots += labels.tobytes()
            rows += content
            if len(shots) + len(rows) > _BLOCK_BYTES or number == numbers[-1]:
                yield Block(np.frombuffer(shots, self._labels), np.frombuffer(rows, ROW))
                shots, rows = bytearray(), bytearray()

    def open_part(self, first: int) -> SeriesPart[bytes]:
        return _Part(self._parts, first)

    def finished(self) -> list[range]:
        return [numbers for numbers, _ in self._parts.finished()]

    def read(self) -> Iterator[Block]:
        """Reads every shot of a whole series, once each."""
        reached = 0
        for numbers, path in self._parts.finished():
            with path.open("rb") as stream:
                try:
                    for shots, rows in self.decode(stream, numbers):
                        # Parts overlap if two runs took the same shots.
                        if (new := shots["number"] >= reached).any():
                            yield Block(shots[new], rows[rows["shot"] >= reached])
                except ValueError:
                    raise InputError(f"{path} is damaged: delete it, and resume") from None
            reached = max(reached, numbers.stop)

    def remove_leftovers(self, numbers: range) -> None:
        self._parts.remove_leftovers(numbers)

    def remove_all(self) -> None:
        self._parts.remove_all()

    def _labels_of(self, shot: Shot, reflections: int) -> NDArray[np.void]:
        return np.array((*self._request.job.shots.labels(shot).values(), reflections), self._labels)

    @cached_property
    def _labels(self) -> np.dtype[np.void]:
        job = self._request.job
        first: dict[str, Any] = job.shots.labels(job.shot(0)) | {"reflections": 0}
        return np.dtype(
            [
                (name, "<i8" if isinstance(value, int) else "<f8", np.shape(value))
                for name, value in first.items()
            ]
        )


class _Part(SeriesPart[bytes]):
    def __init__(self, parts: PartFiles, first: int) -> None:
        self._parts = parts
        self._first = first
        self._last = first - 1
        self._staged = parts.staging_path(first)
        self._unwritten = bytearray()

    def add(self, shot: Shot, frame: bytes) -> None:
        self._unwritten += frame
        self._last += 1
        if len(self._unwritten) > _BLOCK_BYTES:
            self._write()

    def _write(self) -> None:
        with self._staged.open("ab") as file:
            file.write(self._unwritten)
        self._unwritten.clear()

    def commit(self) -> None:
        self._write()
        self._parts.publish(self._staged, self._first, self._last)

    def discard(self) -> None:
        self._staged.unlink(missing_ok=True)
