"""Cutting a rank's frames into parts, each of which is saved as a whole."""

import time
from typing import Generic

from exabragg._base.claim import Claim
from exabragg._base.files import naming
from exabragg._datasets.batch.pipeline import EncodedFrame
from exabragg._datasets.batch.status import Tally
from exabragg._datasets.output.writer import Encoded, SeriesPart, SeriesWriter
from exabragg._datasets.truth.records import Record, Records
from exabragg._simulation.shot import Shot

# A kill costs the open part. But too many parts must be merged at the end, which copies them.
_PARTS = 250
_SHORTEST_SECONDS = 0.5
_LONGEST_SECONDS = 25  # With the time that saving takes, under 30 s of work is ever at stake.


class _WithTruth(SeriesPart[EncodedFrame[Encoded]]):
    """A part that saves the truth before its frames, so that no saved frame lacks it."""

    def __init__(self, frames: SeriesPart[Encoded], truth: SeriesPart[Record]) -> None:
        self._frames, self._truth = frames, truth

    def add(self, shot: Shot, frame: EncodedFrame[Encoded]) -> None:
        self._truth.add(shot, frame.truth)
        self._frames.add(shot, frame.encoded)

    def commit(self) -> None:
        self._truth.commit()
        self._frames.commit()

    def discard(self) -> None:
        self._truth.discard()
        self._frames.discard()


class PartSaver(Generic[Encoded]):
    """Saves parts, each once it has its share of frames and has taken a quarter of the run.

    Whatever it holds, it is saved once `_LONGEST_SECONDS` have passed since the last was.
    """

    def __init__(
        self, writer: SeriesWriter[Encoded], records: Records, tally: Tally, claim: Claim
    ) -> None:
        self._claim = claim
        self._writer = writer
        self._records = records
        self._tally = tally
        self._least_frames = writer.request.job.shots.count / _PARTS
        self._start = self._due = self._last_saved = time.monotonic()
        self._part: SeriesPart[EncodedFrame[Encoded]] | None = None
        self._frames = range(0)

    def add(self, frame: EncodedFrame[Encoded]) -> None:
        if frame.number != self._frames.stop:
            self.save()
        part, self._part = self._part, None  # A part that fails is never saved.
        if part is None:
            part = _WithTruth(
                self._writer.open_part(frame.number), self._records.open_part(frame.number)
            )
            self._frames = range(frame.number, frame.number)
            now = time.monotonic()
            self._due = now + max((now - self._start) / 4, _SHORTEST_SECONDS)
        try:
            with naming(self._writer.request.folder):
                part.add(frame.shot, frame)
        except BaseException:
            part.discard()
            raise
        self._part = part
        self._frames = range(self._frames.start, frame.number + 1)
        self._tally.rendered += 1
        self._tally.render_seconds += frame.render_seconds

    def save_if_due(self) -> None:
        now = time.monotonic()
        has_its_share = len(self._frames) >= self._least_frames and now >= self._due
        if has_its_share or now >= self._last_saved + _LONGEST_SECONDS:
            self.save()

    def save(self) -> None:
        part, self._part = self._part, None
        if part is None:
            return
        self._last_saved = time.monotonic()
        try:
            self._claim.require_held()
            with naming(self._writer.request.folder):
                part.commit()
        finally:
            part.discard()
        self._tally.saved += len(self._frames)
