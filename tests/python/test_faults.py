"""The checks of faults that earlier releases had. Each is a program that exits with 0 if right."""

import subprocess
import sys

import pytest

from conftest import SHARED, require

FAULTS = SHARED / "faults"


@pytest.mark.parametrize("name", sorted(p.parent.name for p in FAULTS.glob("*/check.py")) or [""])
def test_a_known_fault_stays_mended(name, tmp_path):
    check = require(FAULTS / name / "check.py", "the checks of known faults: set EXABRAGG_SHARED")
    command = [sys.executable, check]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
