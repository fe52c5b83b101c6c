"""Rendering, copying and compressing frames ahead of the thread that writes them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import islice
from typing import Generic, TypeAlias

from exabragg._base.claim import Claim
from exabragg._datasets.output.writer import Encoded, SeriesWriter
from exabragg._datasets.truth.records import Record, Records
from exabragg._datasets.truth.reflections import render
from exabragg._simulation.plausibility import DarkImages
from exabragg._simulation.reflections import Rows
from exabragg._simulation.result import Result
from exabragg._simulation.shot import Shot
from exabragg._simulation.simulator import Simulator

_AHEAD_BYTES = 1.5e9
# A simulator keeps twice as many results for reuse, so neither a frame nor its chunk allocates.
_MOST_AHEAD = 14
_POLL_SECONDS = 0.1
_PATIENCE_SECONDS = 1

_Started: TypeAlias = tuple[Shot, Result, Callable[[], Encoded], Callable[[], Rows]]


@dataclass(frozen=True)
class EncodedFrame(Generic[Encoded]):
    number: int
    shot: Shot
    encoded: Encoded
    truth: Record
    render_seconds: float


def frames_ahead(frame_bytes: int, cores: int) -> int:
    """How many frames are under way at once: one for each core, as far as memory allows."""
    return max(2, min(cores + 2, _MOST_AHEAD, int(_AHEAD_BYTES // max(frame_bytes, 1))))


class Pipeline(Generic[Encoded]):
    """One thread renders the frames in order, and others finish encoding each on the host."""

    def __init__(
        self,
        writer: SeriesWriter[Encoded],
        records: Records,
        simulator: Simulator,
        ahead: int,
        claim: Claim,
    ) -> None:
        self._job = writer.request.job
        self._simulator = simulator
        self._writer = writer
        self._records = records
        self._ahead = ahead
        self._claim = claim
        self._dark = DarkImages()
        self._pending: deque[Future[EncodedFrame[Encoded]]] = deque()
        self._renderer = ThreadPoolExecutor(1, "exabragg-render")
        self._encoders = ThreadPoolExecutor(ahead, "exabragg-encode")

    def frames(self, numbers: Iterable[int]) -> Iterator[EncodedFrame[Encoded] | None]:
        """The frames in order, with None every so often while the next is not ready."""
        started = map(self._start, numbers)
        pending = self._pending
        pending.extend(islice(started, self._ahead))
        while pending:
            while not wait([pending[0]], _POLL_SECONDS).done:
                yield None
            yield pending.popleft().result()
            self._dark.warn_if_certain()
            pending.extend(islice(started, 1))
        self._dark.warn_if_dark()

    def close(self) -> None:
        """Drops the frames that have not been started, and waits a little for the rest.

        A frame may take hours, so one that is under way may be left to end with the process.
        """
        for pool in (self._renderer, self._encoders):
            pool.shutdown(wait=False, cancel_futures=True)
        wait([each for each in self._pending if not each.cancelled()], _PATIENCE_SECONDS)

    def _start(self, number: int) -> Future[EncodedFrame[Encoded]]:
        return self._encoders.submit(
            self._finish, number, self._renderer.submit(self._render, number)
        )

    def _render(self, number: int) -> "_Started[Encoded]":
        shot = self._job.shot(number)
        image, rows = render(self._simulator, shot, reflections=self._writer.request.reflections)
        self._dark.see(shot, image)
        return shot, image, self._writer.start_encoding(self._simulator, shot, image), rows

    def _finish(self, number: int, started: "Future[_Started[Encoded]]") -> EncodedFrame[Encoded]:
        shot, image, encode, rows = started.result()
        seconds = image.render_seconds
        self._claim.require_held()  # Some formats save a frame as they encode it.
        return EncodedFrame(number, shot, encode(), self._records.encode(shot, rows()), seconds)
