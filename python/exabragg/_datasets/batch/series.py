"""A run of a series: which frames it makes, and what it does with what is already there."""

from contextlib import closing
from itertools import chain
from typing import Any

from exabragg._base.files import remove_staged
from exabragg._base.values import note
from exabragg._datasets.batch import ranges, signals
from exabragg._datasets.batch.manifest import Manifest, owner
from exabragg._datasets.batch.pipeline import Pipeline, frames_ahead
from exabragg._datasets.batch.progress import Progress
from exabragg._datasets.batch.saver import Saver
from exabragg._datasets.batch.team import Team
from exabragg._datasets.output.writer import SeriesWriter
from exabragg._datasets.truth.writer import TruthWriter
from exabragg._native._model import InputError
from exabragg._simulation.simulator import Simulator


class SeriesRun:
    """Construction refuses to mix or lose frames, and changes no file.

    Args:
        frames: Those of this team: all of them, or a shard.
    """

    def __init__(
        self, writer: SeriesWriter[Any], team: Team, frames: range, *, resume: bool, overwrite: bool
    ) -> None:
        self._writer = writer
        self._request = writer.request
        self._team = team
        self._frames = frames
        self._all = range(self._request.job.shots.count)
        self._overwrite = overwrite
        self._truth = TruthWriter.of_series(writer)
        if team.rank == 0:
            self._manifest = Manifest(writer, self._truth)
            self._check_existing(resume)

    def run(self, simulator: Simulator) -> Progress:
        """Makes the frames that are missing. Rank 0 then completes the series, if it can."""
        team = self._team
        missing = team.share(self._prepare() if team.rank == 0 else [])
        total = len(self._frames)
        with (
            signals.deferred() as received,
            closing(Progress(team, total, total - ranges.count(missing), received)) as progress,
        ):
            try:
                self._work(simulator, ranges.share(missing, team.rank, team.size), progress)
                progress.wait_for_team()
                progress.close()
                if team.rank == 0:
                    self._conclude(progress)
            except OSError as error:
                error.add_note("The frames saved so far are kept: put this right, and --resume.")
                raise
        return progress

    def _check_existing(self, resume: bool) -> None:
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
        if not resume and (begun or (path.exists() and self._frames)):
            raise InputError(
                f"-o {path}: {path if path.exists() else folder} exists; "
                "give --resume to complete it, or --overwrite to replace it"
            )
        others = [*self._writer.marks, *self._truth.files(), self._manifest.path]
        if finished or any(each.exists() for each in others):
            self._manifest.require_unchanged()

    def _prepare(self) -> list[range]:
        """Readies the output, in an order that a kill cannot turn into a wrong series."""
        if self._overwrite:
            self._unfinish()
            self._writer.remove_frames()
            self._truth.records.remove_all()
        self._request.folder.mkdir(exist_ok=True)
        if self._overwrite or not self._manifest.path.exists():
            self._manifest.write()
        self._manifest.require_unchanged()  # Another job may have begun here since the check.
        self._writer.remove_leftovers(self._frames)
        if self._frames == self._all:  # Otherwise another shard may be writing these.
            remove_staged(self._request.path)
            remove_staged(self._manifest.path)
        self._truth.records.remove_leftovers(self._frames)
        missing = self._missing(self._frames)
        if missing:
            self._unfinish()
        if before := len(self._frames) - ranges.count(missing):
            note("resuming: %d of %d frames are already saved", before, len(self._frames))
        return missing

    def _missing(self, wanted: range) -> list[range]:
        """Those that lack their pixels or their truth."""
        gaps = ranges.missing(wanted, self._writer.finished())
        gaps += ranges.missing(wanted, self._truth.records.finished())
        return ranges.missing(wanted, ranges.missing(wanted, gaps))

    def _unfinish(self) -> None:
        for path in self._writer.marks:
            path.unlink(missing_ok=True)
        self._truth.remove_files()

    def _work(self, simulator: Simulator, mine: list[range], progress: Progress) -> None:
        job = self._request.job
        ahead = frames_ahead(job.frame_bytes(exact=self._request.exact), self._team.cores)
        saver = Saver(self._writer, self._truth.records, progress.mine)
        with closing(Pipeline(self._writer, self._truth.records, simulator, ahead)) as pipeline:
            try:
                for frame in pipeline.frames(chain.from_iterable(mine)):
                    if frame is not None:
                        saver.add(frame)
                    saver.save_if_due()
                    progress.update()
                    if progress.mine.stopped_by is not None:
                        break
            finally:
                saver.save()

    def _conclude(self, progress: Progress) -> None:
        lacking = self._missing(self._all)
        if not lacking:
            self._truth.write_files()
            self._writer.finish(self._truth.add_tables)
            images = self._writer.images
            name = self._request.path if images is None else images.template
            note("wrote %s, with %d frames", name, len(self._all))
        elif progress.mine.stopped_by is not None:
            saved = f" with {progress.saved} of {len(self._frames)} frames saved; --resume goes on"
            raise signals.Stopped(progress.mine.stopped_by, saved)
        elif self._frames != self._all:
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
