"""Refine DIALS's or CrystFEL's stills against their pixels."""

import argparse
from pathlib import Path

from exabragg._cli.launch import add_no_mpi, joined
from exabragg._cli.messages import print_facts
from exabragg._native._model import InputError
from exabragg._refine.refinement import refine, save_pixels

_COMMON = "settings", "images", "mask", "gain_map", "pedestal_map", "distortion", "overwrite"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    kinds = "DIALS's .expt and .refl files, CrystFEL's streams, folders of either, or a pixels.h5"
    add("inputs", type=Path, nargs="+", metavar="FILE", help=kinds)
    add(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="the folder for the results"
    )
    add("--amplitudes", type=Path, metavar="MTZ_OR_MODEL", help="by default, each spot's is free")
    add("--space-group", metavar="GROUP", help="that of a stream's crystals")
    add("--gain", type=float, metavar="G", help="counts for a photon; by default, the input's")
    add("--settings", type=Path, metavar="TOML", help="what to free, hold and restrain")
    add("--images", type=Path, metavar="FOLDER", help="where the images are, if they have moved")
    add("--mask", type=Path, metavar="FILE", help="a mask of DIALS's, beside the .expt's")
    for name in ("gain", "pedestal"):
        add(f"--{name}-map", type=Path, metavar="FILE", help="DIALS's, in place of the .expt's")
    add("--distortion", type=Path, nargs=2, metavar=("DX", "DY"), help="likewise, its two maps")
    add(
        "--spectra", metavar="TABLE", help="the shots' spectra; fills in {folder}, {image}, {frame}"
    )
    add("--pixels-only", action="store_true", help="only save DIR/pixels.h5, which needs no GPU")
    add("--overwrite", action="store_true", help="replace the results of other inputs")
    add_no_mpi(parser)


def run(call: argparse.Namespace) -> None:
    with joined(call) as ranks:
        common = {name: getattr(call, name) for name in ("space_group", "spectra", *_COMMON)}
        common |= {"progress": True, "communicator": ranks.communicator}
        if call.pixels_only:
            if call.amplitudes is not None or call.gain is not None:
                raise InputError(
                    "--amplitudes and --gain have no use with --pixels-only: "
                    "give them when the pixels are refined"
                )
            save_pixels(call.inputs, None, call.output / "pixels.h5", **common)
            facts = [("saved", str(call.output / "pixels.h5"))]
        else:
            from exabragg._refine.writing.report import summary

            given = {"amplitudes": call.amplitudes, "gain": call.gain}
            found = refine(call.inputs, output=call.output, **given, **common)
            facts = [] if ranks.rank else summary(found._state, found.shots)
            facts.append(("report", str(call.output / "report.html")))
        if ranks.rank == 0:
            print_facts(facts)
    if not call.pixels_only and not found._state.converged.any():
        raise RuntimeError(f"no lattice converged: {call.output / 'shots.csv'} has the reasons")
