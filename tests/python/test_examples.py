"""Every file of python/examples is run by a test. scripts/test-install runs the C++ examples."""

import subprocess
import sys
from pathlib import Path

import pytest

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
