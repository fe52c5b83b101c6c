"""A series as a sequence of images and their labels."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, pairwise
from typing import Any

from exabragg._base.checks import integer_within
from exabragg._native._model import MOST_IN_BATCH, InputError
from exabragg._simulation.result import Result
from exabragg._simulation.series.ahead import Item, items_from, items_of
from exabragg._simulation.series.batches import BatchRenderer, Options
from exabragg._simulation.series.collation import teach_pytorch
from exabragg._simulation.series.plan import Plan, rows_of
from exabragg._simulation.whitelist import Whitelist


class PlanImages:
    """Renders the shots of a plan when they are asked for. `Series` describes the arguments."""

    def __init__(self, plan: Plan, policy: Whitelist | None, options: Options) -> None:
        self._plan = plan
        self._renderer = BatchRenderer(plan, policy, options)
        self._ahead: dict[int, Iterator[Item]] = {}
        """What goes on from the last shot, by its first number. A thread takes it out to use it."""

    def __len__(self) -> int:
        return self._plan.count

    def __getitem__(self, number: int) -> tuple[Result, dict[str, Any]]:
        number = self._place(number)
        teach_pytorch()
        following = self._ahead.pop(number, None)
        item = None if following is None else _next_of(following)
        if following is None or item is None:
            (item,) = items_of(self._renderer, [number])
            following = items_from(self._renderer, number + 1)
        self._ahead = {number + 1: following} if number + 1 < len(self) else {}
        return item

    def __getitems__(self, numbers: Sequence[int]) -> list[tuple[Result, dict[str, Any]]]:
        """PyTorch's `DataLoader` asks for a batch's shots with this."""
        teach_pytorch()
        if type(self).__getitem__ is PlanImages.__getitem__:  # A subclass may change its items.
            with suppress(InputError):  # Only a fault of one shot's own is raised.
                return items_of(self._renderer, self._places(numbers))
        return [self[number] for number in numbers]

    def __iter__(self) -> Iterator[tuple[Result, dict[str, Any]]]:
        return map(self.__getitem__, range(len(self)))

    def labels(self, number: int) -> dict[str, Any]:
        """The parameters of one shot, without rendering it."""
        return rows_of(self._renderer.labels(self._plan.draw([self._place(number)])))[0]

    def batch(self, numbers: Iterable[int]) -> tuple[Result, dict[str, Any]]:
        """Renders these shots at once. The images and each label have a row for each shot."""
        drawn = self._plan.draw(self._places(numbers))
        batch = self._renderer.render(drawn)
        return batch.images, self._renderer.labels(drawn) | batch.labels()

    def batches(self, size: int) -> Iterator[tuple[Result, dict[str, Any]]]:
        """Goes through the series in batches of `size`, of which the last may be smaller.

        A GPU renders the next batch while the caller uses this one.
        """
        size, numbers = integer_within("size", size, 1, MOST_IN_BATCH), range(len(self))
        return self._batches(numbers[first : first + size] for first in numbers[::size])

    def _batches(self, groups: Iterator[range]) -> Iterator[Item]:
        from exabragg._native._render import is_gpu

        ready = None
        for numbers, following in pairwise(chain(groups, [range(0)])):
            batch = self.batch(numbers) if ready is None or ready[0]._values.called_off() else ready
            ready = _next_of(map(self.batch, [following])) if following and is_gpu() else None
            yield batch
            del batch

    def _place(self, number: int) -> int:
        number = operator.index(number)
        return number + len(self) if -len(self) <= number < 0 else number

    def _places(self, numbers: Iterable[int]) -> list[int]:
        places = [self._place(number) for number in islice(numbers, MOST_IN_BATCH + 1)]
        if not 1 <= len(places) <= MOST_IN_BATCH:
            raise InputError(f"numbers: give from 1 to {MOST_IN_BATCH} shots for a batch")
        return places


def _next_of(ahead: Iterator[Item]) -> Item | None:
    """Gives None where working ahead fails. The error comes again when its shot is asked for."""
    try:
        item = next(ahead)
    except Warning:
        raise  # Each is given only once.
    except Exception:
        return None
    return None if item[0]._values.called_off() else item
