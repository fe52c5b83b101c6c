"""Commands that the ranks of an MPI launcher run together."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from exabragg._cli.messages import exit_status, show_only_errors
from exabragg._datasets.batch.team import Team, join
from exabragg._native._model import InputError


def add_no_mpi(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--no-mpi", action="store_true", help="work alone, even under a launcher")


@contextmanager
def joined(call: argparse.Namespace, *, may_be_stranded: bool = False) -> Iterator[Team]:
    """Only rank 0 shows notes, and a rank that fails ends them all."""
    team = Team() if call.no_mpi else join((Path.cwd(), vars(call)))
    if team.stranded and not may_be_stranded:
        raise InputError(team.stranded)
    if team.rank > 0:
        show_only_errors()
    try:
        yield team
    except BaseException as error:
        if team.size > 1:
            team.abort(exit_status(error, f"exabragg, rank {team.rank}"))
        raise
