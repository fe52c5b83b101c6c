"""scripts/build-wheel refuses a wrong call before it builds. scripts/test-install runs it whole."""

import os
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "build-wheel"


@pytest.mark.parametrize(
    ("arguments", "variables", "message"),
    [
        ("--outptu dist", {}, "there is no option --outptu"),
        ("--output", {}, "--output needs a value"),
        ("--python 3.9", {}, "--python is 3.9. Give 3.11 or later"),
        ("--python 3.12 --offline", {}, "Leave out --python"),
        ("--offline", {}, "--offline needs Kokkos_ROOT and HDF5_ROOT"),
        ("--licences lost", {}, "lost, which is not a folder"),
        ("", {"Kokkos_ROOT": "lost"}, "Kokkos_ROOT is lost, which holds no Kokkos"),
        ("", {"Kokkos_DIR": "lost"}, "give that Kokkos's prefix as Kokkos_ROOT"),
        ("", {"HDF5_ROOT": "."}, "which scripts/build-static-hdf5 did not make"),
        ("", {"CXX": "clang++"}, "CC or CXX is set"),
    ],
)
def test_a_wrong_call_is_refused(arguments, variables, message, tmp_path):
    done = subprocess.run(
        [SCRIPT, *arguments.split()],
        env={"PATH": os.environ["PATH"], "HOME": str(tmp_path), **variables},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 2
    assert message in done.stderr
    assert not list(tmp_path.iterdir())
