"""What users wrote and stored with an earlier release keeps working."""

import io
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import exabragg
import picklable
from commands import contents, run
from norms import error

PICKLES = sorted(Path(__file__).with_name("pickles").glob("*.pickle"))


@pytest.fixture(scope="module")
def objects():
    return picklable.objects()


def run_python(*arguments, cwd):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{cwd.name}: {done.stdout}{done.stderr}"


def test_the_program_of_every_release_passes(released, tmp_path):
    programs = sorted(released.glob("*/program.py"))
    assert programs
    for program in programs:
        copy = shutil.copytree(program.parent, tmp_path / program.parent.name)
        run_python(program.name, cwd=copy)


@pytest.mark.filterwarnings("ignore::exabragg.InputWarning")
def test_a_series_of_another_version_is_never_continued(released, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(released / "2c41a8b", tmp_path / "copy"))
    Path("stills.h5").unlink()
    before = contents(Path())
    assert run("simulate", "stills.toml", "-o", "stills.h5", "--reflections", "--resume") == 2
    assert "was started by exabragg 0.1.0" in capsys.readouterr().err
    assert contents(Path()) == before


def assert_same(loaded, objects):
    assert set(loaded["names"]) <= set(objects["names"])
    for name in ("sites", "spectrum", "noise", "shape", "beams"):
        assert repr(loaded[name]) == repr(objects[name])
    # The first release kept a spectrum as lines.
    observed, expected = (
        repr(each.replace(beam=each.beam.replace(spectrum=None)))
        for each in (loaded["observation"], objects["observation"])
    )
    assert observed == expected
    indices = objects["amplitudes"].indices
    amplitudes = [each["amplitudes"].at(indices, energy_eV=7500) for each in (loaded, objects)]
    assert error(*amplitudes) < 1e-6
    image, expected = (np.asarray(each["series"][1][0]) for each in (loaded, objects))
    assert error(image, expected) < 2e-5
    assert [box.shape for box in loaded["whitelist"].split(image)] == [(7, 3), (2, 6)]
    assert loaded["halos"].stencil_size == 2
    assert np.array_equal(loaded["gpu_detector"].get_raw_pixels(), np.zeros((1, 4, 6)))


@pytest.mark.parametrize("path", PICKLES, ids=lambda path: path.stem)
def test_the_pickles_of_a_release_load_whole(path, objects):
    assert_same(pickle.loads(path.read_bytes()), objects)


def test_an_old_pickle_may_be_the_first_to_import_the_package(tmp_path):
    stored = b"cexabragg._amplitudes.dispersion\nSites\n."
    run_python("-c", f"import pickle; assert pickle.loads({stored}).from_file", cwd=tmp_path)


def test_new_pickles_load_whole(objects):
    assert_same(pickle.loads(pickle.dumps(objects)), objects)


def test_new_pickles_name_public_classes(objects):
    named = set()

    class Recording(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module, name))
            return super().find_class(module, name)

    # These two hold private parts of the simtbx interface.
    kept = {name: each for name, each in objects.items() if name not in ("beams", "gpu_detector")}
    Recording(io.BytesIO(pickle.dumps(kept))).load()
    assert {name for module, name in named if module == "exabragg"} == set(exabragg.__all__)
    assert {module for module, _ in named if module.startswith("exabragg.")} == {
        "exabragg.exascale"
    }
