"""Fixtures for what lies outside the repository: sample files, DIALS, PyTorch and MPI.

A test that needs one skips where it is absent, except in CI, where it fails.
"""

import importlib.util
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ.get("EXABRAGG_SHARED", ROOT.parent / "shared"))
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "exabragg"
DIALS = Path(os.environ.get("EXABRAGG_DIALS", CACHE / "dials"))


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="give DIALS data sets of full size")


def lack(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def require(path, what):
    if not path.exists():
        lack(what)
    return path


def pytest_runtest_setup(item):
    if item.get_closest_marker("torch") and not importlib.util.find_spec("torch"):
        lack("PyTorch: run scripts/test-torch")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """xdist can send only valid Unicode, and a log may hold a file's name in any encoding."""
    report = yield
    report.sections = [
        (title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections
    ]
    return report


@pytest.fixture
def mpi_anywhere(monkeypatch):
    """Lets Open MPI run as root, and with more ranks than cores."""
    for name in ("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("OMPI_MCA_rmaps_base_oversubscribe", "1")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def inputs():
    """The folder of real files that other programs wrote."""
    return require(SHARED / "inputs", "the sample files: set EXABRAGG_SHARED")


@pytest.fixture(scope="session")
def reference():
    """The folder of cases that simtbx computed."""
    return require(SHARED / "reference", "the reference images: set EXABRAGG_SHARED")


@pytest.fixture(scope="session")
def reference_continuous():
    """The folder of cases that were integrated photon by photon."""
    return require(SHARED / "reference-continuous", "the reference images: set EXABRAGG_SHARED")


@pytest.fixture(scope="session")
def released():
    """The folder that has, for each release, a program and the files that it stored."""
    return require(SHARED / "released", "the releases' programs: set EXABRAGG_SHARED")


@pytest.fixture(scope="session")
def dials():
    """Runs a program of DIALS's environment, such as dials.import or python, for its output."""
    programs = require(DIALS / "bin" / "dials.import", "DIALS: set EXABRAGG_DIALS").parent

    def run(program, *arguments, cwd=None):
        command = [programs / program, *map(str, arguments)]
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="session")
def under_dials(dials):
    """Runs code in DIALS's Python. Our packages come after its own, which are not changed."""
    theirs = dials("python", "-c", "import sys; print(sys.implementation.cache_tag)").strip()
    if theirs != sys.implementation.cache_tag:
        pytest.skip(f"DIALS's Python is {theirs}, which cannot load this build")
    head = f"import site, sys\nsite.addsitedir({sysconfig.get_path('platlib')!r})\n"
    return lambda code, *arguments, cwd=None: dials(
        "python", "-c", head + code, *arguments, cwd=cwd
    )
