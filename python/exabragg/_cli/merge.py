"""Refine amplitudes against the pixels of all shots of a refinement."""

import argparse
from pathlib import Path

from exabragg._cli.launch import add_no_mpi, joined
from exabragg._cli.messages import print_facts
from exabragg._refine.refinement import MOST_CYCLES, Refinement

_HEAD = "    d (Å)      reflections  complete  multiplicity     I/σ     CC½"
_ROW = (
    "{d_max_A:6.2f} - {d_min_A:5.2f} {reflections:11d} {completeness:9.1%} {multiplicity:13.1f} "
    "{i_over_sigma:7.1f} {cc_half:7.3f}"
)


def energy(text: str) -> float | str:
    return text if text == "all" else float(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="the output of exabragg refine")
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="a .mtz or .cif to write")
    add("--friedel", choices=("apart", "together"), default="apart", help="apart by default")
    most = f"give up after N cycles ({MOST_CYCLES}); 0 keeps the lattices as they were refined"
    add("--cycles", type=int, default=MOST_CYCLES, metavar="N", help=most)
    add("--energy", type=energy, metavar="EV", help="which of several runs to merge, or all")
    add("--space-group", metavar="GROUP", help="another group of the stills' Laue class")
    add("--overwrite", action="store_true", help="replace a file that is not an earlier merge")
    add_no_mpi(parser)


def run(call: argparse.Namespace) -> None:
    with joined(call) as ranks:
        shells = Refinement(call.folder, progress=True, communicator=ranks.communicator).merge(
            call.output,
            anomalous=call.friedel == "apart",
            cycles=call.cycles,
            energy_eV=call.energy,
            space_group=call.space_group,
            overwrite=call.overwrite,
        )
        if ranks.rank == 0:
            *rows, overall = (
                _ROW.format_map(dict(zip(shells, row, strict=True))).replace("nan", "  -")
                for row in zip(*shells.values(), strict=True)
            )
            print("\n".join([_HEAD, *rows, "-" * len(overall), overall]))
            print_facts([("saved", call.output)])
