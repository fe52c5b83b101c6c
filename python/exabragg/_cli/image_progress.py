"""How far one long image has come: a bar on a terminal, and plain lines in a log."""

import sys
import time

from tqdm import tqdm

_QUIET_SECONDS = 1
_LINE_SECONDS = 10


class ImageProgress:
    """A watcher of one rendering. Each kind of term, such as the spots, is shown in its turn."""

    def __init__(self) -> None:
        self._terms = ""
        self._began = self._last_line = time.monotonic()
        self._bar: tqdm[None] | None = None

    def __call__(self, terms: str, share: float) -> None:
        if not terms:
            return
        now = time.monotonic()
        if terms != self._terms:
            self.close()
            self._terms, self._began = terms, now
        if sys.stderr.isatty():
            self._draw(share)
        elif now >= self._last_line + _LINE_SECONDS:
            self._last_line = now
            left = tqdm.format_interval((now - self._began) * (1 - share) / share)
            print(f"{terms}: {share:.0%}, {left} left", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def _draw(self, share: float) -> None:
        if self._bar is None:
            self._bar = tqdm(
                desc=self._terms,
                total=1,
                initial=share,
                bar_format="{l_bar}{bar}| {elapsed}, {remaining} left",
                delay=_QUIET_SECONDS,
                dynamic_ncols=True,
                leave=False,
                miniters=0,
                smoothing=0,
            )
        self._bar.update(share - self._bar.n)
