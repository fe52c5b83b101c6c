"""`python -m exabragg.exascale` runs scripts that import simtbx."""

import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from exabragg.exascale.diffBragg_utils import memory_report

SCRIPT = """
import sys

import beside
import simtbx.nanoBragg
from simtbx import get_exascale, gpu, kokkos
from simtbx.diffBragg import utils
from simtbx.diffBragg.device import DeviceWrapper
from simtbx.modeling.forward_models import diffBragg_forward
from simtbx.nanoBragg import nanoBragg_crystal, sim_data, testuple
from simtbx.nanoBragg.tst_helper import AMPLITUDE
from simtbx.nanoBragg.utils import H5AttributeGeomWriter

assert gpu.exascale_api is get_exascale("exascale_api", "cuda") is not kokkos.exascale_api
with DeviceWrapper(0):
    sim = simtbx.nanoBragg.nanoBragg((5, 7), beam_center_mm=(0.2, 0.3), distance_mm=1e4)
    sim.F000 = AMPLITUDE
    sim.add_nanoBragg_spots()
print(__name__, *sys.argv[1:], sim.raw_pixels[2, 3])
sys.exit(beside.STATUS)
"""


def run(*arguments):
    command = [sys.executable, "-m", "exabragg.exascale", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_script_runs_with_its_arguments_and_its_neighbours(tmp_path):
    files = {
        "nanoBragg/nanoBragg.h": "",
        "nanoBragg/tst_helper.py": "AMPLITUDE = 3",
        "tests/beside.py": "STATUS = 7",
        "tests/script.py": SCRIPT,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    done = run(tmp_path / "tests/script.py", "--", "--help")
    assert done.returncode == 7, done.stderr
    *words, photons = done.stdout.split()
    assert words == ["__main__", "--", "--help"]
    assert float(photons) == pytest.approx(9 * (0.1 / 1e4) ** 2, rel=1e-6, abs=0)


def test_a_refiner_points_to_exabragg_refine(tmp_path):
    (script := tmp_path / "script.py").write_text("from simtbx.diffBragg import hopper_utils")
    done = run(script)
    assert done.returncode == 1
    assert "hopper_utils cannot be imported" in done.stderr
    assert "exabragg refine" in done.stderr


def test_a_missing_script_is_named(tmp_path):
    done = run(tmp_path / "absent.py")
    assert done.returncode == 2
    assert "absent.py: there is no such file" in done.stderr


def test_the_memory_report_gives_the_peak_in_gigabytes():
    held = b"x" * 2**27
    report = re.fullmatch(r"Memory usage: (\d+\.\d{6}) GB on node (.*)", memory_report())
    peak_kB = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    assert float(report[1]) == pytest.approx(peak_kB / 2**20, rel=0.05)
    assert float(report[1]) > len(held) / 2**30
    assert report[2] == socket.gethostname()
    assert memory_report("After").startswith("After: ")
