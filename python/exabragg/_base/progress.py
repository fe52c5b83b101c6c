"""How far a long task has come: a bar on a terminal, and plain lines in a log."""

import sys
import time
from typing import Self

from tqdm import tqdm

_QUIET_SECONDS = 1
_LINE_SECONDS = 10


class Progress:
    """A display on standard error, for a `with` block.

    Args:
        unit: What is counted, in the plural. Without one, the share of `total` is shown.
        done: What earlier runs did, which does not count towards the rate.
        shown: Whether to show anything.
        stays: Whether the bar is drawn at once and left there. Otherwise a short task shows none.
    """

    def __init__(
        self,
        stage: str = "",
        total: float = 1,
        unit: str = "",
        *,
        done: float = 0,
        shown: bool = True,
        stays: bool = False,
    ) -> None:
        self._total, self._unit, self._stays = total, unit, stays
        self._shown = shown and total > 0
        self._bar: tqdm[None] | None = None
        self._last_line = time.monotonic()
        self._begin(stage, done)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def advance(self, count: float) -> None:
        self.reach(self._done + count)

    def reach(self, done: float, remark: str = "") -> None:
        """Writes only when that is due, so it may be called often."""
        self._done, self._remark = done, remark
        if self._bar is not None:
            self._bar.set_postfix_str(remark, refresh=False)
            self._bar.update(done - self._bar.n)
        elif time.monotonic() >= self._last_line + _LINE_SECONDS:
            self.log()

    def watch(self, terms: str, share: float) -> None:
        """The watcher of a rendering, which shows each kind of term, such as the spots, in turn."""
        if terms:
            if terms != self._stage:
                self._begin(terms, share)
            self.reach(share)

    def log(self) -> None:
        """Writes a line now, unless there is a bar."""
        if not self._shown or self._bar is not None:
            return
        self._last_line = time.monotonic()
        done, total, unit = self._done, self._total, self._unit
        rate = (done - self._first) / (self._last_line - self._began)
        parts = [
            f"{done}/{total} {unit}" if unit else f"{done / total:.0%}",
            self._remark,
            unit and f"{rate:.1f} {unit}/s",
            f"{tqdm.format_interval((total - done) / rate) if rate > 0 else 'unknown time'} left",
        ]
        head = self._stage and f"{self._stage}: "
        print(head + ", ".join(filter(None, parts)), file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _begin(self, stage: str, done: float) -> None:
        self.close()
        self._stage, self._remark = stage, ""
        self._first = self._done = done
        self._began = time.monotonic()
        if self._shown and sys.stderr.isatty():
            self._bar = tqdm(
                desc=stage or None,
                total=self._total,
                initial=done,
                unit=f" {self._unit}",
                bar_format=None if self._unit else "{l_bar}{bar}| {elapsed}, {remaining} left",
                delay=0 if self._stays else _QUIET_SECONDS,
                leave=self._stays,
                dynamic_ncols=True,
                miniters=0,
                smoothing=0,
            )
