"""Work that runs ahead in a few threads, while its results are taken in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(
    work: Callable[[Item], Result], items: Iterable[Item], count: int
) -> Iterator[Result]:
    """Gives work(item) for each item. At most `count` are under way, and 1 needs no thread."""
    if count == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(count, "exabragg-ahead") as pool:
        submitted = (pool.submit(work, item) for item in items)
        waiting: deque[Future[Result]] = deque(islice(submitted, count))
        while waiting:
            result = waiting.popleft().result()
            waiting.extend(islice(submitted, 1))
            yield result
