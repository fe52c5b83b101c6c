"""The processes that share a run: this one alone, or the ranks of an MPI launcher."""

import os
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from exabragg._native._model import InputError

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

T = TypeVar("T")

# Open MPI, MVAPICH, MPICH and its kin, and srun set these.
_SIZE_VARIABLES = (
    "OMPI_COMM_WORLD_SIZE",
    "MV2_COMM_WORLD_SIZE",
    "PMI_SIZE",
    "SLURM_STEP_NUM_TASKS",
)
# HPE's PALS and launchers that speak only PMIx or PMI tell a process its rank, but not the size.
_RANK_VARIABLES = ("PALS_RANKID", "PMIX_RANK", "PMI_RANK")


class Team:
    """A process that works alone. Rank 0 of a team speaks for it.

    Attributes:
        cores: How many this process may keep busy.
        stranded: Why it cannot reach the other ranks that were launched, and the remedy.
    """

    def __init__(self, stranded: str | None = None) -> None:
        self.stranded = stranded
        self.communicator: Intracomm | None = None
        self.rank = 0
        self.size = 1
        self.cores = len(os.sched_getaffinity(0))

    def share(self, value: T) -> T:
        """Gives every rank the value that rank 0 has."""
        return value

    def wait(self) -> None:
        """Returns when every rank has called it."""

    def send(self, message: object, rank: int) -> None:
        """Sends a short message to another rank."""

    def receive(self) -> Iterator[Any]:
        """Gives the messages that have come, without waiting for more."""
        return iter(())

    def abort(self, status: int) -> None:
        """Ends the other ranks, which might otherwise wait for this one for ever."""


class _MpiTeam(Team):
    def __init__(self, world: "Intracomm", call: object) -> None:
        from mpi4py import MPI

        super().__init__()
        self._world = world
        node = world.Split_type(MPI.COMM_TYPE_SHARED)
        mine = os.sched_getaffinity(0)
        self.cores = max(1, len(mine) // sum(bool(mine & other) for other in node.allgather(mine)))
        os.environ.setdefault("OMP_NUM_THREADS", str(self.cores))
        # Kokkos deals out the visible GPUs by local rank. Not every launcher tells it that.
        os.environ.setdefault("MPI_LOCALRANKID", str(node.rank))
        if node.size > 1:  # MPI started these ranks, so torchrun's variable is an inherited one.
            os.environ.pop("LOCAL_RANK", None)
        # Ranks that were given different calls, such as a shard each, work apart.
        self._team = (
            world if all(other == call for other in world.allgather(call)) else MPI.COMM_SELF
        )
        self.communicator = self._team
        self.rank = self._team.rank
        self.size = self._team.size

    def share(self, value: T) -> T:
        shared: T = self._team.bcast(value)
        return shared

    def wait(self) -> None:
        arrived = self._team.Ibarrier()
        while not arrived.Test():  # A plain barrier would spin on a core that others need.
            time.sleep(0.01)

    def send(self, message: object, rank: int) -> None:
        self._team.send(message, dest=rank)

    def receive(self) -> Iterator[Any]:
        while self._team.iprobe():
            yield self._team.recv()

    def abort(self, status: int) -> None:
        sys.stderr.flush()
        self._world.Abort(status)


def join(call: object) -> Team:
    """The ranks that were launched with this one and given an equal `call`."""
    size = next((os.environ[name] for name in _SIZE_VARIABLES if name in os.environ), None)
    rank = next((os.environ[name] for name in _RANK_VARIABLES if name in os.environ), None)
    if size not in (None, "1"):
        return _mpi_team(call, f"{size} ranks were launched")
    if rank is None or (size == "1" and rank == "0" and "PALS_RANKID" not in os.environ):
        return Team()
    try:
        return _mpi_team(call, f"this is rank {rank} of a launcher")
    except InputError as error:
        # Rank 0 may well be the only one, and the others may have work of their own.
        alone = rank == "0" and os.environ.get("PALS_LOCAL_SIZE", "1") == "1"
        return Team(None if alone else str(error))


def _mpi_team(call: object, launched: str) -> Team:
    try:
        import mpi4py

        mpi4py.rc.thread_level = "funneled"
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"{launched}, but MPI cannot start ({error}): "
            "pip install mpi4py, or give each process --no-mpi and a --shard"
        ) from None
    if MPI.COMM_WORLD.size == 1:
        raise InputError(
            f"{launched}, but MPI sees one rank: use the launcher of the MPI that "
            "mpi4py loads (for srun, see its --mpi), or give each process --no-mpi and a --shard"
        )
    return _MpiTeam(MPI.COMM_WORLD, call)
