"""The processes among which a fit's shots are split."""

import reprlib
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from exabragg._model import InputError
from exabragg._values import Floats

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

T = TypeVar("T")


class Ranks:
    """Wrong input on one rank is raised on all, so that none waits for ever."""

    def __init__(self, communicator: "Intracomm | None") -> None:
        if communicator is not None and not hasattr(communicator, "Allreduce"):
            raise InputError(
                f"communicator = {reprlib.repr(communicator)}: give one of mpi4py's, "
                "such as MPI.COMM_WORLD"
            )
        self._communicator = communicator
        self.rank = 0 if communicator is None else communicator.rank

    def gather(self, work: Callable[[], T]) -> list[T]:
        """What `work` gives on each rank."""
        if self._communicator is None:
            return [work()]
        try:
            mine: T | InputError = work()
        except InputError as error:
            mine = InputError(f"rank {self.rank}: {error}")
        results: list[T] = self._communicator.allgather(mine)
        for result in results:
            if isinstance(result, InputError):
                raise result
        return results

    def sum(self, size: int, fill: Callable[[Floats], None]) -> Floats:
        """The sum over the ranks of `size` numbers, which `fill` gets as zeros: one reduction."""
        mine = np.zeros(size + 1)
        if self._communicator is None:
            fill(mine[:size])
            return mine[:size]
        failure = None
        try:
            fill(mine[:size])
        except InputError as error:
            mine[size], failure = 1, error
        total = np.empty_like(mine)
        self._communicator.Allreduce(mine, total)
        if total[size]:
            failures = self._communicator.allgather(failure and f"rank {self.rank}: {failure}")
            raise InputError(next(filter(None, failures)))
        return total[:size]
