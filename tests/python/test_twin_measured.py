"""Twins of measured stills, and the tutorial's spot finder. -s prints the figures."""

import bz2
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import exabragg
from exabragg._formats.expt_editing import with_absolute_paths
from stills import FEW, Stills
from test_manual import TUTORIALS, blocks_of, run_shell

CORRELATIONS = {
    "grid": [0.47, 0.83, 0.77, 0.81, 0.74, 0.84],
    "thaumatin": [0.64, 0.78],
    "thermolysin": [0.72, 0.45, 0.82, 0.93],
}
"""The manual states these, so none may fall."""
THERMOLYSIN = """
import json, exabragg
refined = exabragg.refine(*sys.argv[1:], gain=12, output="refined")
made = exabragg.twin(refined, "twin")
print(json.dumps([made.background_errors.tolist(), made.correlations.tolist()]))
"""


@pytest.fixture
def measured(request, tmp_path, monkeypatch):
    if not request.config.option.full:
        pytest.skip("it needs --full")
    monkeypatch.chdir(tmp_path)
    return request.getfixturevalue("inputs") / "measured"


def assert_alike(name, errors, correlations):
    print(f"\nbackgrounds {np.round(errors, 3)}, bright pixels {np.round(correlations, 2)}")
    assert max(errors) < 0.05
    assert (np.array(correlations) > np.array(CORRELATIONS[name]) - 0.03).all()


@pytest.mark.parametrize("name", ["grid", "thaumatin"])
def test_thaumatin(measured, name):
    refined = exabragg.refine(
        measured / f"{name}.expt", measured / f"{name}.refl", output="refined"
    )
    made = exabragg.twin(refined, "twin")
    assert_alike(name, made.background_errors, made.correlations)


def test_thermolysin(measured, under_dials):
    printed = under_dials(THERMOLYSIN, measured / "thermolysin.expt", measured / "thermolysin.refl")
    assert_alike("thermolysin", *json.loads(printed.splitlines()[-1]))


def follow_the_tutorial(monkeypatch, indexed, others, images):
    for stem, (expt, refl) in {"indexed": indexed, "others": others}.items():
        document = with_absolute_paths(json.loads(expt.read_text()), expt.parent, {})
        Path(f"{stem}.expt").write_text(json.dumps(document))
        shutil.copy(refl, f"{stem}.refl")
    Path("others").mkdir()
    for number, content in enumerate(images):
        Path(f"others/{number}.cbf").write_bytes(content)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    commands, *programs, _ = blocks_of(TUTORIALS / "twin.md")
    assert run_shell(commands.code) == 0
    names = {}
    for block in programs:
        exec(block.code, names)
    assert np.mean(names["found"]) > 0.9
    assert np.mean(names["off_lattice"]) < 0.1
    return np.mean(names["by_chance"])


@pytest.mark.torch
def test_the_spot_finder_on_measured_stills(measured, monkeypatch):
    files = (
        [measured / f"{name}.{end}" for end in ("expt", "refl")] for name in ("grid", "thaumatin")
    )
    images = (bz2.decompress((measured / f"thau_3_2_000{n}.cbf.bz2").read_bytes()) for n in (3, 8))
    assert follow_the_tutorial(monkeypatch, *files, images) < 0.1


@pytest.mark.torch
def test_the_spot_finder_on_simulated_stills(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parts = FEW | {"water_mm": 0.0002, "d_min_A": 4.5, "name": "stills.cbf"}
    known = Stills(tmp_path / "known", 2, **parts)
    others = Stills(tmp_path / "new", 1, 0, 0, **parts, shots="rotation_deg = [20, 30, 40]")
    images = map(Path.read_bytes, others.folder.rglob("*.cbf"))
    follow_the_tutorial(monkeypatch, known.files, others.files, images)
