"""Measure every predicted spot of a refinement, for DIALS's scaling."""

import argparse
from pathlib import Path

from exabragg._cli.launch import add_no_mpi, joined
from exabragg._cli.messages import print_facts
from exabragg._refine.refinement import Refinement


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the output of exabragg refine")
    add_no_mpi(parser)


def run(call: argparse.Namespace) -> None:
    with joined(call) as ranks:
        spots = Refinement(call.folder, progress=True, communicator=ranks.communicator).integrate()
        if ranks.rank == 0:
            files = (call.folder / f"integrated.{suffix}" for suffix in ("expt", "refl"))
            print_facts([("spots", spots), *(("saved", file) for file in files)])
