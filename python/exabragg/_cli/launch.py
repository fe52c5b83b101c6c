"""Finds the ranks that an MPI launcher started together with this command."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from exabragg._base.ranks import Ranks
from exabragg._cli.messages import exit_status, show_only_errors
from exabragg._native._model import InputError

# Open MPI, MVAPICH, MPICH and its kin, and srun set these.
_SIZE_VARIABLES = (
    "OMPI_COMM_WORLD_SIZE",
    "MV2_COMM_WORLD_SIZE",
    "PMI_SIZE",
    "SLURM_STEP_NUM_TASKS",
)
# HPE's PALS and launchers that speak only PMIx or PMI tell a process its rank, but not the size.
_RANK_VARIABLES = ("PALS_RANKID", "PMIX_RANK", "PMI_RANK")


def add_no_mpi(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--no-mpi", action="store_true", help="work alone, even under a launcher")


@contextmanager
def joined(call: argparse.Namespace, *, may_be_stranded: bool = False) -> Iterator[Ranks]:
    """The ranks that got an equal `call`. Only rank 0 shows notes, and one that fails ends all."""
    ranks = Ranks() if call.no_mpi else _launched((Path.cwd(), vars(call)))
    if ranks.stranded and not may_be_stranded:
        raise InputError(ranks.stranded)
    if ranks.rank > 0:
        show_only_errors()
    try:
        yield ranks
    except BaseException as error:
        if ranks.communicator is not None and ranks.size > 1:
            status = exit_status(error, f"exabragg, rank {ranks.rank}")
            sys.stderr.flush()
            ranks.communicator.Abort(status)
        raise


def _launched(call: object) -> Ranks:
    size = next((os.environ[name] for name in _SIZE_VARIABLES if name in os.environ), None)
    rank = next((os.environ[name] for name in _RANK_VARIABLES if name in os.environ), None)
    if size not in (None, "1"):
        return _start_mpi(call, f"{size} ranks were launched")
    alone = Ranks()
    if rank is None or (size == "1" and rank == "0" and "PALS_RANKID" not in os.environ):
        return alone
    try:
        return _start_mpi(call, f"this is rank {rank} of a launcher")
    except InputError as error:
        # Rank 0 may well be the only one, and the others may have work of their own.
        if rank != "0" or os.environ.get("PALS_LOCAL_SIZE", "1") != "1":
            alone.stranded = str(error)
        return alone


def _start_mpi(call: object, launched: str) -> Ranks:
    try:
        import mpi4py

        mpi4py.rc.thread_level = "funneled"
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"{launched}, but MPI cannot start ({error}): "
            "pip install mpi4py, or give each process --no-mpi and a --shard"
        ) from None
    world = MPI.COMM_WORLD
    if world.size == 1:
        raise InputError(
            f"{launched}, but MPI sees one rank: use the launcher of the MPI that "
            "mpi4py loads (for srun, see its --mpi), or give each process --no-mpi and a --shard"
        )
    node = world.Split_type(MPI.COMM_TYPE_SHARED)
    mine = os.sched_getaffinity(0)
    cores = max(1, len(mine) // sum(bool(mine & other) for other in node.allgather(mine)))
    os.environ.setdefault("OMP_NUM_THREADS", str(cores))
    # Kokkos deals out the visible GPUs by local rank. Not every launcher tells it that.
    os.environ.setdefault("MPI_LOCALRANKID", str(node.rank))
    if node.size > 1:  # MPI started these ranks, so torchrun's variable is an inherited one.
        os.environ.pop("LOCAL_RANK", None)
    # Ranks that were given different calls, such as a shard each, work apart.
    together = all(other == call for other in world.allgather(call))
    ranks = Ranks(world if together else MPI.COMM_SELF)
    ranks.cores = cores
    return ranks
