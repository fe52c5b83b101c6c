"""Runs the tests of exabragg.exascale in DIALS's Python, where it takes and gives flex arrays."""

import sys
import sysconfig
from pathlib import Path

import pytest

HERE = Path(__file__).parent
# Our packages come after DIALS's own, whose environment is not changed.
RUNNER = """
import site, sys
site.addsitedir(sys.argv[1])
import dials.array_family.flex, pytest
sys.exit(pytest.main(["-q", "--tb=short", "-p", "no:cacheprovider", *sys.argv[2:]]))
"""


@pytest.mark.parametrize("tests", ["test_exascale_[anr]*.py", "simtbx_scenarios.py"])
def test_with_cctbx(dials, tests, tmp_path):
    theirs = dials("python", "-c", "import sys; print(sys.implementation.cache_tag)").strip()
    if theirs != sys.implementation.cache_tag:
        pytest.skip(f"DIALS's Python is {theirs}, which cannot load this build")
    arguments = sysconfig.get_path("platlib"), f"--basetemp={tmp_path / 'run'}", *HERE.glob(tests)
    assert " passed" in dials("python", "-c", RUNNER, *arguments, cwd=tmp_path)
