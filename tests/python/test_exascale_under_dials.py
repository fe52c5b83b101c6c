"""Runs the tests of exabragg.exascale in DIALS's Python, where it takes and gives flex arrays."""

from pathlib import Path

import pytest

HERE = Path(__file__).parent
RUNNER = """
import dials.array_family.flex, pytest
sys.exit(pytest.main(["-q", "--tb=short", "-p", "no:cacheprovider", *sys.argv[1:]]))
"""


@pytest.mark.parametrize("tests", ["test_exascale_[anr]*.py", "simtbx_scenarios*.py"])
def test_with_cctbx(under_dials, tests, tmp_path):
    arguments = f"--basetemp={tmp_path / 'run'}", *HERE.glob(tests)
    assert " passed" in under_dials(RUNNER, *arguments, cwd=tmp_path)
