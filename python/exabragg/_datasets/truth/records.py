"""Each shot's truth as bytes, and the files that keep them until a series is whole.

A record is the shot's labels as one structured value, and then its packed rows of reflections. A
file holds consecutive shots' records, and gets its name only when it is whole and on the disk.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exabragg._datasets.output.numbered import PartFiles
from exabragg._datasets.output.writer import Request, SeriesPart
from exabragg._datasets.truth import packing
from exabragg._native._model import InputError
from exabragg._simulation.reflections import ROW, Reflections, Rows
from exabragg._simulation.shot import Shot

_BLOCK_BYTES = 8 << 20
_BLOCK_SHOTS = 500
_BUFFER_BYTES = 128 << 10
_TAG = b"shot v6\xff"
"""This comes before each record. Read as a shot's number, it would be negative."""


class Record(NamedTuple):
    """One shot. The label "reflections" counts its rows."""

    labels: NDArray[np.void]
    packed_rows: list[bytes | memoryview]


class Block(NamedTuple):
    """Consecutive shots. Their rows are far longer, so they are read only when asked for."""

    shots: NDArray[np.void]
    read_rows: Callable[[], Reflections]


class _Span(NamedTuple):
    """Where one shot's rows lie in a file."""

    start: int
    size: int
    rows: int


class Records:
    """Keeps each shot's truth in a series' folder. Making this object touches no file."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._parts = PartFiles(request.folder, "records", ".bin")

    def encode(self, shot: Shot, rows: Rows) -> Record:
        """Any thread may call this."""
        return Record(self.labels_of(shot, rows), packing.packed(rows))

    def labels_of(self, shot: Shot, rows: Rows) -> NDArray[np.void]:
        labels = (*self._request.job.shots.labels(shot).values(), len(rows))
        return np.array([labels], self._labels)

    def open_part(self, first: int) -> SeriesPart[Record]:
        return _Part(self._parts, first)

    def finished(self) -> list[range]:
        return [numbers for numbers, _ in self._parts.finished()]

    def read(self) -> Iterator[Block]:
        """Reads every shot of a whole series, once each."""
        reached = 0
        for numbers, path in self._parts.finished():
            try:
                yield from self._blocks_in(path, numbers, reached)
            except ValueError:
                raise _damaged(path) from None
            reached = max(reached, numbers.stop)

    def remove_leftovers(self, numbers: range) -> None:
        self._parts.remove_leftovers(numbers)

    def remove_all(self) -> None:
        self._parts.remove_all()

    def _blocks_in(self, path: Path, numbers: range, first: int) -> Iterator[Block]:
        """The shots from `first` on. Raises ValueError unless the file begins with `numbers`."""
        shots, spans, held, length = bytearray(), list[_Span](), 0, path.stat().st_size
        with path.open("rb") as stream:
            for number in numbers:
                if stream.read(len(_TAG)) != _TAG:
                    raise ValueError(f"shot {number} has no tag")
                (labels,) = np.frombuffer(stream.read(self._labels.itemsize), self._labels)
                start, rows = stream.tell(), int(labels["reflections"])
                size = packing.size_of(stream, rows)
                if labels["number"] != number or rows < 0 or size > length - start:
                    raise ValueError(f"shot {number} is not where it should be")
                stream.seek(start + size)
                if number < first:  # Parts overlap if two runs took the same shots.
                    continue
                shots += labels.tobytes()
                spans.append(_Span(start, size, rows))
                held += self._labels.itemsize + rows * ROW.itemsize
                if held > _BLOCK_BYTES or len(spans) == _BLOCK_SHOTS or number == numbers[-1]:
                    yield Block(np.frombuffer(shots, self._labels), partial(_rows_in, path, spans))
                    shots, spans, held = bytearray(), [], 0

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


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged: delete it, and resume")


def _rows_in(path: Path, spans: list[_Span]) -> Reflections:
    with path.open("rb") as stream:
        contents = (os.pread(stream.fileno(), span.size, span.start) for span in spans)
        try:
            return packing.unpacked([span.rows for span in spans], contents)
        except ValueError:
            raise _damaged(path) from None


class _Part(SeriesPart[Record]):
    """A thread of its own writes it, so that long tables do not hold up the frames."""

    def __init__(self, parts: PartFiles, first: int) -> None:
        self._parts = parts
        self._first = first
        self._last = first - 1
        self._staged = parts.staging_path(first)
        self._unwritten: list[bytes | memoryview] = []
        self._unwritten_bytes = 0
        self._writer = ThreadPoolExecutor(1, "exabragg-records")
        self._writing: Future[None] | None = None

    def add(self, shot: Shot, frame: Record) -> None:
        pieces = _TAG + frame.labels.tobytes(), *frame.packed_rows
        self._unwritten += pieces
        self._unwritten_bytes += sum(map(len, pieces))
        self._last += 1
        if self._unwritten_bytes > _BUFFER_BYTES:
            self._wait()
            self._writing = self._writer.submit(self._write, self._unwritten)
            self._unwritten, self._unwritten_bytes = [], 0

    def _wait(self) -> None:
        if self._writing is not None:
            self._writing.result()

    def _write(self, pieces: list[bytes | memoryview]) -> None:
        with self._staged.open("ab") as file:
            start = file.tell()
            file.writelines(pieces)
            file.flush()
            # The disk starts on these bytes now. Earlier ones stay in memory, for the master.
            os.posix_fadvise(file.fileno(), start, 0, os.POSIX_FADV_DONTNEED)

    def commit(self) -> None:
        self._wait()
        self._write(self._unwritten)
        self._parts.publish(self._staged, self._first, self._last)

    def discard(self) -> None:
        self._writer.shutdown()
        self._staged.unlink(missing_ok=True)
