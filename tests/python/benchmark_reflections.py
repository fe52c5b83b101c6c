"""Times `exabragg simulate` with and without --reflections.

Usage: python benchmark_reflections.py FRAMES [NAME ...]. The jobs are written under $TMPDIR, so
that disk's speed counts. Each line has the whole job's seconds, as wall time and as the process's
CPU time, and what the table adds. It also has the same for each frame with its share of the master
file, which leaves out the amplitudes and the rest of the start.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import h5py
import numpy as np

from commands import run
from exabragg._datasets.batch.series import SeriesRun
from exabragg._datasets.output.hdf5 import Hdf5Writer

JOB = """\
background = {{material = "water", thickness_mm = 0.03}}
noise = {{seed = 1}}
beam = {{photons = 1e11, spot_size_um = 50, {beam}}}
detector = {{{detector}}}
structure_factors = {{model = "1hpv.pdb", {amplitudes}}}
crystal = {{illuminated_volume_um3 = 1e4, mosaic_spread_deg = 0.05, {crystal}}}
shots = {{count = {count}, {shots}}}
{rest}
"""
SASE = 'spectrum = {shape = "sase", energy_eV = 9500, bandwidth_eV = 25, channels = 100}'
NORMAL = 'mosaic_method = "normal", orientation = "random"'
STILLS = {
    "beam": SASE,
    "detector": 'name = "Jungfrau 4M", distance_mm = 120',
    "amplitudes": 'd_min_A = 2.1, unit_cell = [117, 223, 310, 90, 90, 90], space_group = "P 1"',
    "crystal": f"domain_size_A = 3000, {NORMAL}",
    "shots": 'seed = 1, orientation = "random"',
    "rest": "",
}
SWEEP = STILLS | {
    "beam": "energy_eV = 12400, divergence_mrad = [0.5, 0.2]",
    "detector": 'name = "Eiger2 4M", distance_mm = 150',
    "crystal": f"domain_size_A = 5000, illuminated_fwhm_um = 50, {NORMAL}",
    "shots": "seed = 1",
    "rest": "scan = {axis = [1, 0, 0], start_deg = 0, width_deg = 0.1}",
}
JOBS = {
    "sweep": SWEEP,
    "sase": STILLS,
    "whitelist": SWEEP
    | {"rest": SWEEP["rest"] + "\nwhitelist = {boxes = [[0, 600, 900, 600, 900]]}"},
    "discrete": STILLS
    | {
        "amplitudes": "d_min_A = 1.7",
        "crystal": "domain_size_A = 2000, mosaic_domains = 25",
        "rest": 'sampling = {method = "discrete", oversample = 1}',
    },
    # Each spot's box overlaps dozens of others, and the spots are most of the work.
    "crowded": STILLS
    | {
        "beam": 'spectrum = {shape = "gaussian", energy_eV = 9500, bandwidth_eV = 200}',
        "detector": 'name = "square", size = 512, pixel_size_mm = 0.2, distance_mm = 100',
        "amplitudes": "d_min_A = 2",
        "crystal": f"domain_size_A = 150, {NORMAL}",
    },
    "ribosome": SWEEP
    | {
        "detector": 'name = "Eiger2 16M", distance_mm = 450',
        "amplitudes": 'd_min_A = 3.2, unit_cell = [210, 450, 620, 90, 90, 90], space_group = "P 1"',
    },
}


def now():
    return np.array([time.perf_counter(), time.process_time()])


def seconds(folder, name, count, *options):
    """Wall time and CPU time, of the whole job and of its frames and master file alone."""
    (folder / "job.toml").write_text(JOB.format(count=count, **JOBS[name]))
    shutil.rmtree(folder / "out", ignore_errors=True)
    (folder / "out").mkdir()
    spent = []

    def timed(owner, method):
        original = getattr(owner, method)

        def call(*arguments):
            start = now()
            original(*arguments)
            spent.append(now() - start)

        return patch.object(owner, method, call)

    start = now()
    with timed(SeriesRun, "_work"), timed(Hdf5Writer, "finish"):
        assert run("simulate", folder / "job.toml", "-o", folder / "out/a.h5", *options) == 0
    return now() - start, sum(spent)


def compared(plain, tabled, unit):
    return ", ".join(
        f"{clock} {a:.4g} to {b:.4g} {unit} ({b / a - 1:+.0%})"
        for clock, a, b in zip(("wall", "CPU"), plain, tabled, strict=True)
    )


def measure(folder, name, count):
    tabled = seconds(folder, name, count, "--reflections")  # The first run also loads the kernels.
    with h5py.File(folder / "out/a.h5") as file:
        rows = file["entry/truth/shots/reflections"][:].mean()
    jobs, frames = zip(seconds(folder, name, count), tabled, strict=True)
    each = (1e3 * whole / count for whole in frames)
    return f"{rows:.0f} rows; job: {compared(*jobs, 's')}; frame: {compared(*each, 'ms')}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(Path(__file__).parents[2] / "data/1hpv.pdb", scratch)
        for job in sys.argv[2:] or JOBS:
            print(f"{job}: {measure(Path(scratch), job, int(sys.argv[1]))}", flush=True)
