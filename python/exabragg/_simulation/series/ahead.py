"""Works ahead of a caller who takes a series' shots in order, one at a time.

Quick shots are rendered in groups, and labelled in larger ones, which share the costs that do not
grow with their number. A group doubles only while it stays quick and small, so little is made in
vain.
"""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from exabragg._simulation.result import Result
from exabragg._simulation.series.batches import BatchRenderer
from exabragg._simulation.series.plan import Drawn, rows_of

Item: TypeAlias = tuple[Result, dict[str, Any]]
_Labelled: TypeAlias = tuple[Drawn, dict[str, Any]]

_LARGEST_GROUP = 64
_LABELLED_TOGETHER = 128
_GROUP_SECONDS = 0.02
_LISTED_GROUP_SECONDS = 0.0025
"""A longer group's list of spots may come in pieces. The host waits for all of them but the last,
and the GPU would then wait while the host draws the next group."""
_QUICK_SECONDS = 0.1
"""No work is done ahead for shots that take longer."""
_GPU_GROUP_BYTES, _CPU_GROUP_BYTES = 320e6, 4e6


def items_of(renderer: BatchRenderer, numbers: Sequence[int]) -> list[Item]:
    """Renders just these shots, as one group."""
    return _items(renderer, _labelled(renderer, renderer.plan.draw(numbers)))[1]


def items_from(renderer: BatchRenderer, first: int) -> Iterator[Item]:
    """Yields the shots from `first` on. What it raises may be a later shot's error."""
    from exabragg._native._render import is_gpu

    budget = _GPU_GROUP_BYTES if is_gpu() else _CPU_GROUP_BYTES
    most = min(budget // max(renderer.shot_bytes, 1), _LARGEST_GROUP)
    alone = len(renderer.plan.structures) == 1  # A drawn shot keeps its structure loaded.
    supply, size, quick = _Supply(renderer, first), 1, False
    queued: deque[tuple[Result, list[Item]]] = deque()
    longest = _GROUP_SECONDS
    while True:
        # A GPU renders one group while the caller uses the one before.
        while len(queued) <= (quick and is_gpu()) and (
            group := supply.take(size, stock_up=quick and alone)
        ):
            queued.append(_items(renderer, group))
            if is_gpu() and size == 1 and group[0][0].is_continuous:
                longest = _LISTED_GROUP_SECONDS
        if not queued:
            return
        images, items = queued.popleft()
        yield from items
        seconds = max(images.render_seconds / len(items), supply.seconds_each)
        del images, items  # The next group may reuse their memory.
        quick = seconds < _QUICK_SECONDS
        # Sizes are powers of two, so that the memory of one group serves another.
        if size * seconds > 2 * longest:
            size = max(size // 2, 1)
        elif 2 * size <= most and size * seconds < longest / 2:
            size *= 2


class _Supply:
    """Draws shots at about the rate that they are taken, so that a GPU never waits long for it.

    Attributes:
        seconds_each: The processor's time for each of the last shots that were drawn.
    """

    def __init__(self, renderer: BatchRenderer, first: int) -> None:
        self._renderer = renderer
        self._numbers = range(first, renderer.plan.count)
        self._drawn: list[Drawn] = []
        self._labelled: list[_Labelled] = []
        self.seconds_each = 0.0

    def take(self, size: int, *, stock_up: bool) -> list[_Labelled]:
        held = len(self._drawn) + len(self._labelled)
        wanted = size + min(size, _LABELLED_TOGETHER - held) if stock_up else max(size - held, 0)
        numbers, self._numbers = self._numbers[:wanted], self._numbers[wanted:]
        if numbers:
            start = time.thread_time()
            self._drawn += self._renderer.plan.draw(numbers)
            self.seconds_each = (time.thread_time() - start) / len(numbers)
        if len(self._labelled) < size and self._drawn:
            self._labelled += _labelled(self._renderer, self._drawn)
            self._drawn = []
        group, self._labelled = self._labelled[:size], self._labelled[size:]
        return group


def _labelled(renderer: BatchRenderer, drawn: list[Drawn]) -> list[_Labelled]:
    return list(zip(drawn, rows_of(renderer.labels(drawn)), strict=True))


def _items(renderer: BatchRenderer, group: list[_Labelled]) -> tuple[Result, list[Item]]:
    drawn, labels = zip(*group, strict=True)
    batch = renderer.render(drawn)
    for own, rendered in zip(labels, batch.labels_by_shot(), strict=True):
        own.update(rendered)
    return batch.images, list(zip(batch.images._rows(), labels, strict=True))
