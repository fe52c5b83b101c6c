"""The processes that share a task: this one alone, or the ranks of an MPI communicator."""

import os
import reprlib
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from exabragg._base.values import Floats
from exabragg._native._model import InputError

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

T = TypeVar("T")


class Ranks:
    """A failure in the work of `gather`, `on_first` or `sum` is raised on all, so none hangs.

    Attributes:
        shows_progress: Whether this rank does. Only rank 0 can.
        cores: How many this process may keep busy.
        stranded: Why it cannot reach the other ranks that were launched, and the remedy.
    """

    def __init__(self, communicator: "Intracomm | None" = None, progress: bool = False) -> None:
        if communicator is not None and not hasattr(communicator, "Allreduce"):
            raise InputError(
                f"communicator = {reprlib.repr(communicator)}: give one of mpi4py's, "
                "such as MPI.COMM_WORLD"
            )
        self.communicator = communicator
        self.rank = 0 if communicator is None else communicator.rank
        self.size = 1 if communicator is None else communicator.size
        self.shows_progress = progress and self.rank == 0
        self.cores = len(os.sched_getaffinity(0))
        self.stranded: str | None = None

    def share_of(self, items: list[T]) -> list[T]:
        return items[self.rank :: self.size]

    def broadcast(self, value: T) -> T:
        """Gives every rank the value that rank 0 has."""
        shared: T = value if self.communicator is None else self.communicator.bcast(value)
        return shared

    def barrier(self) -> None:
        if self.communicator is not None:
            arrived = self.communicator.Ibarrier()
            while not arrived.Test():  # A plain barrier would spin on a core that others need.
                time.sleep(0.01)

    def send(self, message: object, rank: int) -> None:
        assert self.communicator is not None
        self.communicator.send(message, dest=rank)

    def receive(self) -> Iterator[Any]:
        """Gives the messages that have come, without waiting for more."""
        while self.communicator is not None and self.communicator.iprobe():
            yield self.communicator.recv()

    def on_first(self, work: Callable[[], T]) -> T:
        """Gives every rank what `work` gives on rank 0, where alone it is called."""
        return self.gather(lambda: [] if self.rank else [work()])[0][0]

    def gather(self, work: Callable[[], T]) -> list[T]:
        """What `work` gives on each rank."""
        if self.communicator is None:
            return [work()]
        mine, failure = None, None
        try:
            mine = work()
        except Exception as error:
            failure = error
        self._share(self.communicator, failure)
        return self.communicator.allgather(mine)

    def sum(self, size: int, fill: Callable[[Floats], None]) -> Floats:
        """The sum over the ranks of `size` numbers, which `fill` gets as zeros: one reduction."""
        mine = np.zeros(size + 1)
        if self.communicator is None:
            fill(mine[:size])
            return mine[:size]
        failure = None
        try:
            fill(mine[:size])
        except Exception as error:
            mine[size], failure = 1, error
        total = np.empty_like(mine)
        self.communicator.Allreduce(mine, total)
        if total[size]:
            self._share(self.communicator, failure)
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
