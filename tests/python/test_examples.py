"""Every file of python/examples is run by a test. scripts/test-install runs the C++ examples."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import exabragg
from stills import NORMAL, Stills

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parents[1] / "python" / "examples"


def test_no_example_is_without_a_test():
    tests = "".join(path.read_text(encoding="utf-8") for path in HERE.glob("test_*.py"))
    examples = [path.name for path in EXAMPLES.iterdir() if path.is_file()]
    assert [name for name in examples if f'"{name}"' not in tests] == []


@pytest.mark.torch
def test_the_pytorch_example_learns_to_find_spots():
    command = [sys.executable, EXAMPLES / "train_spot_finder.py"]
    assert subprocess.run(command, check=False).returncode == 0


def test_an_edge_is_fitted_from_the_files_of_a_refinement(tmp_path):
    energies_eV, true = [9490, 9500, 9510], np.array([[-16, -24, -18], [4, 14, 22]])
    for name, curves in {"true": true, "start": [[-15] * 3, [10] * 3]}.items():
        rows = [(9300, -15, 10), (9489.99, -15, 10), *zip(energies_eV, *curves, strict=True)]
        np.savetxt(tmp_path / f"{name}.dat", [*rows, (9510.01, -15, 10), (9700, -15, 10)])
    sites = 'sites = [{selection = "[S]", file = "true.dat"}]'
    stills = Stills(
        tmp_path,
        4,
        beam='spectrum = {shape = "sase", energy_eV = 9500, bandwidth_eV = 20, channels = 12}',
        symmetry=sites,
        shots="illuminated_volume_um3 = 800",
        d_min_A=4,
    )
    exabragg.refine(*stills.files, output=tmp_path / "out", amplitudes=stills.mtz, settings=NORMAL)
    command = [
        sys.executable,
        EXAMPLES / "spread_from_files.py",
        "out",
        "1hpv.pdb",
        "--sites",
        "[S]",
    ]
    command += ["--table", "start.dat", "--d-min", "4", "--energies", *map(str, energies_eV)]
    lines = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    np.testing.assert_allclose(np.loadtxt(lines).T[1:], true, atol=0.3)
