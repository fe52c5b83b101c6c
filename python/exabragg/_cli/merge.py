"""Refine amplitudes against the pixels of all shots of a refinement."""

import argparse
from pathlib import Path

from exabragg._cli.messages import print_facts
from exabragg._cli.teams import add_no_mpi, joined
from exabragg._refine.refinement import Refinement

_HEAD = "    d (Å)      reflections  complete  multiplicity     I/σ     CC½"
_ROW = (
    "{d_max_A:6.2f} - {d_min_A:5.2f} {reflections:11d} {completeness:9.1%} {multiplicity:13.1f} "
    "{i_over_sigma:7.1f} {cc_half:7.3f}"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="the output of exabragg refine")
    add("-o", "--output", type=Path, required=True, metavar="MTZ", help="the file to write")
    add("--friedel", choices=("apart", "together"), default="apart", help="apart by default")
    add("--cycles", type=int, default=8, metavar="N", help="refine the shots at most N times (8)")
    add("--overwrite", action="store_true", help="replace a file that is not an earlier merge")
    add_no_mpi(parser)


def run(call: argparse.Namespace) -> None:
    with joined(call) as team:
        shells = Refinement(call.folder, progress=True, communicator=team.communicator).merge(
            call.output,
            anomalous=call.friedel == "apart",
            cycles=call.cycles,
            overwrite=call.overwrite,
        )
        if team.rank == 0:
            *rows, overall = (
                _ROW.format_map(dict(zip(shells, row, strict=True)))
                for row in zip(*shells.values(), strict=True)
            )
            print("\n".join([_HEAD, *rows, "-" * len(overall), overall]))
            print_facts([("saved", call.output)])
