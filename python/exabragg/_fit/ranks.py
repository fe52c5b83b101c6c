"""The processes among which a fit's shots are split."""

import reprlib
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from exabragg._base.values import Floats
from exabragg._native._model import InputError

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

T = TypeVar("T")


class Ranks:
    """The ranks of a fit. A failure on one is raised on all, so that none waits for ever."""

    def __init__(self, communicator: "Intracomm | None") -> None:
        if communicator is not None and not hasattr(communicator, "Allreduce"):
            raise InputError(
                f"communicator = {reprlib.repr(communicator)}: give one of mpi4py's, "
                "such as MPI.COMM_WORLD"
            )
        self._communicator = communicator
        self.rank = 0 if communicator is None else communicator.rank
        self.size = 1 if communicator is None else communicator.size

    def gather(self, work: Callable[[], T]) -> list[T]:
        """What `work` gives on each rank."""
        if self._communicator is None:
            return [work()]
        mine, failure = None, None
        try:
            mine = work()
        except Exception as error:
            failure = error
        self._share(self._communicator, failure)
        return self._communicator.allgather(mine)

    def sum(self, size: int, fill: Callable[[Floats], None]) -> Floats:
        """The sum over the ranks of `size` numbers, which `fill` gets as zeros: one reduction."""
        mine = np.zeros(size + 1)
        if self._communicator is None:
            fill(mine[:size])
            return mine[:size]
        failure = None
        try:
            fill(mine[:size])
        except Exception as error:
            mine[size], failure = 1, error
        total = np.empty_like(mine)
        self._communicator.Allreduce(mine, total)
        if total[size]:
            self._share(self._communicator, failure)
        return total[:size]

    def _share(self, communicator: "Intracomm", failure: Exception | None) -> None:
        """Raises the first rank's failure, if any has one."""
        mine: Exception | None = None
        if isinstance(failure, InputError):
            mine = InputError(f"rank {self.rank}: {failure}")
        elif failure is not None:  # It might not survive pickling.
            mine = RuntimeError(f"rank {self.rank}: {type(failure).__name__}: {failure}")
        for each in communicator.allgather(mine):
            if each is not None:
                raise each from failure
