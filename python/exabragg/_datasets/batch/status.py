"""How far the ranks have come with a series."""

import time
from dataclasses import dataclass
from itertools import chain

from exabragg._base.progress import Progress
from exabragg._base.ranks import Ranks

_SEND_SECONDS = 0.5


@dataclass
class Tally:
    """One rank's work in this run."""

    rank: int
    rendered: int = 0
    saved: int = 0
    render_seconds: float = 0
    stopped_by: int | None = None
    ended: bool = False


class Status:
    """Gathers the ranks' tallies on rank 0, which shows them. A signal to one rank stops all.

    Args:
        total: The frames that the ranks are responsible for.
        before: Those of them that earlier runs finished.
        signals: The list in which this rank's signals arrive.
    """

    def __init__(self, ranks: Ranks, total: int, before: int, signals: list[int]) -> None:
        self._ranks = ranks
        self._before = before
        self._signals = signals
        self.tallies = [Tally(rank) for rank in range(ranks.size)]
        self.mine = self.tallies[ranks.rank]
        self._start = self._last = time.monotonic()
        self._progress = Progress(
            "", total, "frames", done=before, shown=ranks.rank == 0, stays=True
        )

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
        if self._ranks.rank > 0:
            self.mine.stopped_by = next(chain(self._signals, self._ranks.receive()), None)
            if time.monotonic() >= self._last + _SEND_SECONDS:
                self._last = time.monotonic()
                self._ranks.send(self.mine, 0)
            return
        for tally in self._ranks.receive():
            self.tallies[tally.rank] = tally
        self._pass_on_stop()
        self._progress.reach(self._before + self.rendered, f"{self.saved} saved")

    def wait_for_ranks(self) -> None:
        """Reports this rank's end. Rank 0 returns when every rank has."""
        self.mine.ended = True
        if self._ranks.rank > 0:
            self._ranks.send(self.mine, 0)
            return
        self.update()
        while not all(tally.ended for tally in self.tallies):
            time.sleep(0.02)
            self.update()
        if self.rendered:
            self._progress.log()

    def close(self) -> None:
        self._progress.close()

    def _pass_on_stop(self) -> None:
        stops = [*self._signals, *(each.stopped_by for each in self.tallies if each.stopped_by)]
        if stops and self.mine.stopped_by is None:
            self.mine.stopped_by = stops[0]
            for other in self.tallies[1:]:
                if not other.ended:
                    self._ranks.send(stops[0], other.rank)
