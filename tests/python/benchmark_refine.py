"""Times refine, integrate and merge on simulated stills, from their file of pixels."""

import argparse
import logging
import subprocess
import tempfile
import time
from pathlib import Path

import exabragg
from commands import COMMAND
from exabragg._refine.pixel_file import PixelFile
from stills import Stills

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--stills", type=int, default=2000)
parser.add_argument("--d-min", type=float, default=1.9, help="in Å; it sets the number of spots")
options = parser.parse_args()
logging.disable(logging.INFO)

with tempfile.TemporaryDirectory() as name:
    folder, out = Path(name), Path(name, "out")
    symmetry = 'unit_cell = [52, 61, 71, 90, 90, 90]\nspace_group = "P 21 21 21"'
    stills = Stills(folder, options.stills, d_min_A=options.d_min, symmetry=symmetry)
    exabragg.save_pixels(*stills.files, folder / "pixels.h5")
    lattices = PixelFile(folder / "pixels.h5").lattices
    spots, boxes, pixels = (
        len(stills.columns["id"]),
        *(lattices[n].sum() for n in ("boxes", "counts")),
    )
    print(
        "A still has {:.0f} indexed spots, {:.0f} boxes and {:.0f} pixels".format(
            *(each / options.stills for each in (spots, boxes, pixels))
        )
    )
    for command in (
        ("refine", folder / "pixels.h5", "--amplitudes", stills.mtz, "-o", out),
        ("integrate", out),
        ("merge", out, "-o", folder / "merged.mtz"),
    ):
        began = time.perf_counter()
        subprocess.run([*COMMAND, *command], check=True, capture_output=True)
        seconds = time.perf_counter() - began
        print(f"{command[0]}: {seconds:.1f} s, or {seconds / options.stills:.3f} s a still")
