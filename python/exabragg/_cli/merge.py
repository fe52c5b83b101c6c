"""Refine amplitudes against the pixels of all shots of one refinement or several."""

import argparse
from itertools import groupby
from pathlib import Path

from exabragg._cli.launch import add_no_mpi, joined
from exabragg._cli.messages import print_facts
from exabragg._refine.refinement import MOST_CYCLES, Refinement

_HEAD = (
    "    d (Å)      reflections  complete  multiplicity     I/σ     CC½     CC*  R-split  CC anom"
)
_ROW = (
    "{d_max_A:6.2f} - {d_min_A:5.2f} {reflections:11d} {completeness:9.1%} {multiplicity:13.1f} "
    "{i_over_sigma:7.1f} {cc_half:7.3f} {cc_star:7.3f} {r_split:8.3f} {cc_anomalous:8.3f}"
)


def energy(text: str) -> float | str:
    return text if text == "all" else float(text)


def resolution(text: str) -> float | str:
    return text if text in ("auto", "all") else float(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", type=Path, nargs="+", metavar="DIR", help="the outputs of exabragg refine")
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="a .mtz or .cif to write")
    add("--friedel", choices=("apart", "together"), default="apart", help="apart by default")
    most = f"give up after N cycles ({MOST_CYCLES}); 0 keeps the lattices as they were refined"
    add("--cycles", type=int, default=MOST_CYCLES, metavar="N", help=most)
    add("--energy", type=energy, metavar="EV", help="which of several runs to merge, or all")
    add("--space-group", metavar="GROUP", help="another group of the stills' Laue class")
    cut = "the resolution in Å; auto ends where the signal does, and all keeps everything"
    add("--d-min", type=resolution, default="auto", metavar="D", help=cut)
    add("--free-r", type=Path, metavar="FILE", help="copy the free-R flags of a .mtz or .cif")
    add("--groups", type=Path, metavar="FILE", help="lines of IMAGE [FRAME] GROUP, for a file each")
    add("--halves", action="store_true", help="also write the two half sets")
    add("--unmerged", action="store_true", help="also write every spot, as an unmerged MTZ")
    add("--overwrite", action="store_true", help="replace a file that is not an earlier merge")
    add_no_mpi(parser)


def run(call: argparse.Namespace) -> None:
    with joined(call) as ranks:
        first, *others = call.folders
        shells = Refinement(first, progress=True, communicator=ranks.communicator).merge(
            call.output,
            others=others,
            anomalous=call.friedel == "apart",
            cycles=call.cycles,
            energy_eV=call.energy,
            space_group=call.space_group,
            d_min_A=call.d_min,
            free_r=call.free_r,
            groups=call.groups,
            halves=call.halves,
            unmerged=call.unmerged,
            overwrite=call.overwrite,
        )
        if ranks.rank == 0:
            rows = (
                dict(zip(shells, row, strict=True)) for row in zip(*shells.values(), strict=True)
            )
            for group, own in groupby(rows, lambda row: row.get("group")):
                *lines, overall = (_ROW.format_map(row).replace("nan", "  -") for row in own)
                title = [] if group is None else [f"\nGroup {group}" if group else "\nAll shots"]
                print("\n".join([*title, _HEAD, *lines, "-" * len(overall), overall]))
            print_facts([("saved", call.output)])
