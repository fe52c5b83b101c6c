"""A run of a series: which frames it makes, and what it does with what is already there."""

from contextlib import ExitStack, closing
from itertools import chain
from typing import Any, Self

from exabragg._base.claim import Claim, TakenError, claiming
from exabragg._base.files import remove_staged
from exabragg._base.ranks import Ranks
from exabragg._base.values import note
from exabragg._datasets.batch import ranges, signals
from exabragg._datasets.batch.manifest import Manifest, owner
from exabragg._datasets.batch.pipeline import Pipeline, frames_ahead
from exabragg._datasets.batch.saver import PartSaver
from exabragg._datasets.batch.status import Status
from exabragg._datasets.output.merging import Parts
from exabragg._datasets.output.writer import SeriesWriter
from exabragg._datasets.replacing import Kind, clear
from exabragg._datasets.truth.writer import ImageTruth, SeriesTruth
from exabragg._native._model import InputError
from exabragg._simulation.simulator import Simulator


class SeriesRun:
    """Entering it claims the frames, and refuses to mix or lose any. That changes no output.

    Args:
        frames: Those of these ranks: all of them, or a shard.
    """

    def __init__(
        self,
        writer: SeriesWriter[Any],
        ranks: Ranks,
        frames: range,
        *,
        resume: bool,
        overwrite: bool,
    ) -> None:
        self._writer = writer
        self._request = writer.request
        self._ranks = ranks
        self._frames = frames
        self._all = range(self._request.job.shots.count)
        self._resume, self._overwrite = resume, overwrite
        self._truth = SeriesTruth(writer)
        self._holding = ExitStack()
        self._claim: Claim | None = None

    def __enter__(self) -> Self:
        if self._ranks.rank == 0:
            self._manifest = Manifest(self._writer, self._truth)
            with ExitStack() as holding:
                self._claim = holding.enter_context(
                    claiming(self._request.path, self._frames, self._manifest.digest)
                )
                self._check_existing()
                self._holding = holding.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._holding.close()

    def run(self, simulator: Simulator) -> Status:
        """Makes the frames that are missing. Rank 0 then completes the series, if it can."""
        ranks = self._ranks
        missing, claim = ranks.broadcast((self._prepare() if ranks.rank == 0 else [], self._claim))
        assert claim is not None
        total = len(self._frames)
        with (
            signals.deferred() as received,
            closing(Status(ranks, total, total - ranges.count(missing), received)) as status,
        ):
            try:
                self._work(simulator, ranges.share(missing, ranks.rank, ranks.size), status, claim)
                status.wait_for_ranks()
                status.close()
                ranks.barrier()
                going_on = ranks.rank == 0 and status.mine.stopped_by is None
                groups = ranks.broadcast(self._groups_to_merge(self._frames) if going_on else [])
                self._merge(ranks.share_of(groups), claim, received)
                ranks.barrier()
                if ranks.rank == 0:
                    self._conclude(status, claim, received)
            except OSError as error:
                error.add_note("The frames saved so far are kept: put this right, and --resume.")
                raise
        return status

    def _check_existing(self) -> None:
        path, folder = self._request.path, self._request.folder
        if folder.exists() and not folder.is_dir():
            raise InputError(f"-o {path}: its frames go in {folder}, which is a file; move that")
        if (other := owner(self._request)) not in (None, path):
            raise InputError(
                f"-o {path}: its frames go in {folder}, which holds those of {other}; "
                f"give a name other than {path.stem}, or delete that series"
            )
        if self._overwrite:
            return
        finished = self._writer.finished() + self._truth.records.finished()
        begun = ranges.count(ranges.missing(self._frames, finished)) < len(self._frames)
        # A shard with no frames of its own may find the series complete.
        if not self._resume and (begun or (path.exists() and self._frames)):
            raise InputError(
                f"-o {path}: {path if path.exists() else folder} exists; "
                "give --resume to complete it, or --overwrite to replace it"
            )
        others = [path, *self._writer.marks, *self._truth.files(), self._manifest.path]
        if finished or any(each.exists() for each in others):
            self._manifest.require_unchanged()

    def _prepare(self) -> list[range]:
        """Readies the output, in an order that a kill cannot turn into a wrong series."""
        assert self._claim is not None
        self._claim.require_held()
        if self._overwrite:
            with ImageTruth(self._writer, wanted=False).making_way():
                self._unfinish()
            self._writer.remove_frames()
            self._truth.records.remove_all()
            clear([self._manifest.path], Kind.MANIFEST)
        self._request.folder.mkdir(exist_ok=True)
        if not self._manifest.path.exists():
            self._manifest.write()
        self._manifest.require_unchanged()
        self._remove_leftovers(self._frames)
        missing = self._missing(self._frames)
        if missing:
            self._unfinish()
        if before := len(self._frames) - ranges.count(missing):
            note("resuming: %d of %d frames are already saved", before, len(self._frames))
        return missing

    def _remove_leftovers(self, frames: range) -> None:
        self._writer.remove_leftovers(frames)
        self._truth.records.remove_leftovers(frames)
        if frames == self._all:  # Otherwise another shard may be writing these.
            for path in (self._request.path, *self._writer.marks):
                remove_staged(path)
            self._truth.remove_leftovers()
        if self._frames == self._all:  # Even a shard with no frames may be writing this.
            remove_staged(self._manifest.path)

    def _missing(self, wanted: range) -> list[range]:
        """Lists the frames that lack their pixels or their truth."""
        gaps = ranges.missing(wanted, self._writer.finished())
        gaps += ranges.missing(wanted, self._truth.records.finished())
        return ranges.missing(wanted, ranges.missing(wanted, gaps))

    def _unfinish(self) -> None:
        clear([self._request.path], Kind.MASTER, Kind.IMAGE)
        self._writer.unfinish()
        self._truth.clear()

    def _work(self, simulator: Simulator, mine: list[range], status: Status, claim: Claim) -> None:
        job, records = self._request.job, self._truth.records
        ahead = frames_ahead(job.frame_bytes(exact=self._request.exact), self._ranks.cores)
        saver = PartSaver(self._writer, records, status.mine, claim)
        with closing(Pipeline(self._writer, records, simulator, ahead, claim)) as pipeline:
            try:
                for frame in pipeline.frames(chain.from_iterable(mine)):
                    if frame is not None:
                        saver.add(frame)
                    saver.save_if_due()
                    status.update()
                    if status.mine.stopped_by is not None:
                        break
            finally:
                saver.save()

    def _groups_to_merge(self, frames: range) -> list[Parts]:
        """A master names its parts, so it goes before any of them does."""
        if frames != self._all and self._request.path.exists():
            return []
        if groups := self._writer.groups_to_merge(frames):
            note("joining %d parts into %d", sum(map(len, groups)), len(groups))
            self._unfinish()
        return groups

    def _merge(self, groups: list[Parts], claim: Claim, received: list[int]) -> None:
        def may_go_on() -> bool:
            claim.require_held()
            return not received

        for group in groups:
            self._writer.merge(group, may_go_on)

    def _conclude(self, status: Status, claim: Claim, received: list[int]) -> None:
        is_shard = self._frames != self._all
        if is_shard:
            # Each shard looks only after it has let go, so the last to end finds the way free.
            self._holding.close()
        lacking = self._missing(self._all)
        if is_shard and not lacking:
            try:
                whole = claiming(self._request.path, self._all, self._manifest.digest)
                claim = self._holding.enter_context(whole)
            except TakenError:
                note("this shard is saved; a run that is still alive will complete the series")
                return
            self._manifest.require_unchanged()
            self._remove_leftovers(self._all)
            lacking = self._missing(self._all)
        if not lacking:
            self._finish(status, claim, received)
        elif status.mine.stopped_by is not None:
            raise self._stopped(status.mine.stopped_by, status)
        elif is_shard:
            note(
                "this shard is saved; %s will be whole when the other %d frames are",
                self._request.path,
                ranges.count(lacking),
            )
        else:
            raise RuntimeError(
                f"frame {lacking[0].start} is not in {self._request.folder}: "
                "every rank must write to one shared folder; --resume makes what is missing"
            )

    def _finish(self, status: Status, claim: Claim, received: list[int]) -> None:
        groups = self._groups_to_merge(self._all)
        if status.mine.stopped_by is None:
            self._merge(groups, claim, received)
        if groups and (number := status.mine.stopped_by or next(iter(received), None)):
            raise self._stopped(number, status)
        claim.require_held()
        self._truth.write_files()
        claim.require_held()
        self._writer.finish(self._truth.add_tables)
        images = self._writer.images
        name = self._request.path if images is None else images.template
        note("wrote %s, with %d frames", name, len(self._all))

    def _stopped(self, number: int, status: Status) -> signals.Stopped:
        saved = f" with {status.saved} of {len(self._frames)} frames saved; --resume goes on"
        return signals.Stopped(number, saved)
