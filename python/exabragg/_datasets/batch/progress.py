"""How far a team has come: a bar on a terminal, and plain lines in a log."""

import sys
import time
from dataclasses import dataclass
from itertools import chain

from tqdm import tqdm

from exabragg._datasets.batch.team import Team

_SEND_SECONDS = 0.5
_LINE_SECONDS = 10


@dataclass
class RankProgress:
    """One rank's work in this run."""

    rank: int
    rendered: int = 0
    saved: int = 0
    render_seconds: float = 0
    stopped_by: int | None = None
    ended: bool = False


class Progress:
    """Gathers the ranks' tallies on rank 0, which shows them. A signal to one rank stops all.

    Args:
        total: The frames that the team is responsible for.
        before: Those of them that earlier runs finished.
        signals: The list in which this rank's signals arrive.
    """

    def __init__(self, team: Team, total: int, before: int, signals: list[int]) -> None:
        self._team = team
        self._total = total
        self._before = before
        self._signals = signals
        self.tallies = [RankProgress(rank) for rank in range(team.size)]
        self.mine = self.tallies[team.rank]
        self._start = self._last = time.monotonic()
        self._bar = None
        if team.rank == 0 and sys.stderr.isatty():
            self._bar = tqdm(total=total, initial=before, unit=" frames", dynamic_ncols=True)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start

    @property
    def rendered(self) -> int:
        return sum(tally.rendered for tally in self.tallies)

    @property
    def saved(self) -> int:
        """The number of frames that are saved, with those of earlier runs."""
        return self._before + sum(tally.saved for tally in self.tallies)

    def update(self) -> None:
        """Reports progress when that is due, so it may be called as often as is convenient."""
        if self._team.rank > 0:
            self.mine.stopped_by = next(chain(self._signals, self._team.receive()), None)
            if self._due(_SEND_SECONDS):
                self._team.send(self.mine, 0)
            return
        for tally in self._team.receive():
            self.tallies[tally.rank] = tally
        self._pass_on_stop()
        if self._bar is not None:
            self._bar.set_postfix_str(f"{self.saved} saved", refresh=False)
            self._bar.update(self._before + self.rendered - self._bar.n)
        elif self._due(_LINE_SECONDS):
            self._write_line()

    def wait_for_team(self) -> None:
        """Reports this rank's end. Rank 0 returns when every rank has."""
        self.mine.ended = True
        if self._team.rank > 0:
            self._team.send(self.mine, 0)
            return
        self.update()
        while not all(tally.ended for tally in self.tallies):
            time.sleep(0.02)
            self.update()
        if self._bar is None and self.rendered:
            self._write_line()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _pass_on_stop(self) -> None:
        stops = [*self._signals, *(each.stopped_by for each in self.tallies if each.stopped_by)]
        if stops and self.mine.stopped_by is None:
            self.mine.stopped_by = stops[0]
            for other in self.tallies[1:]:
                if not other.ended:
                    self._team.send(stops[0], other.rank)

    def _due(self, interval: float) -> bool:
        due = time.monotonic() >= self._last + interval
        if due:
            self._last = time.monotonic()
        return due

    def _write_line(self) -> None:
        done = self._before + self.rendered
        rate = self.rendered / self.seconds
        left = tqdm.format_interval((self._total - done) / rate) if rate else "unknown time"
        line = f"{done}/{self._total} frames, {self.saved} saved, {rate:.1f} frames/s, {left} left"
        print(line, file=sys.stderr, flush=True)
