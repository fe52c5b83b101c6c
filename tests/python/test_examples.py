"""Runs the Python examples. test_batch.py runs the Slurm script, and test-install the C++."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = [
    pytest.param(
        path,
        id=path.name,
        marks=[pytest.mark.torch] if "import torch" in path.read_text(encoding="utf-8") else [],
    )
    for path in sorted(Path(__file__).resolve().parents[2].glob("python/examples/*.py"))
]


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_meets_its_own_goal(example, tmp_path):
    """Each exits with 0 only if it does."""
    assert subprocess.run([sys.executable, example], cwd=tmp_path, check=False).returncode == 0
