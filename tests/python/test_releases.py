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
from commands import run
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
def test_the_first_releases_series_resumes_with_its_reflections(released, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(released / "2c41a8b", tmp_path / "copy"))
    with exabragg.Truth("stills.h5") as truth:
        old, record = truth.reflections(), Path("stills_data/records_000000-000003.bin")
    # Only the first two shots' records are left, as if the run had been stopped there.
    label_bytes = (record.stat().st_size - 64 * len(old["shot"])) // 4
    kept = np.count_nonzero(old["shot"] < 2)
    content = record.read_bytes()[: 2 * label_bytes + 64 * kept]
    record.with_name("records_000000-000001.bin").write_bytes(content)
    record.unlink()
    Path("stills.h5").unlink()

    assert run("simulate", "stills.toml", "-o", "stills.h5", "--reflections", "--resume") == 0
    with exabragg.Truth("stills.h5") as truth:
        new, labels = truth.reflections(), truth[:]
    for name, column in exabragg.Series.from_job("stills.toml").batch(range(4))[1].items():
        np.testing.assert_allclose(labels[name], column, rtol=1e-12, atol=1e-12, err_msg=name)
    for name, column in old.items():
        np.testing.assert_array_equal(new[name][:kept], column[:kept])
    assert np.array_equal(np.isnan(new["partiality"]), new["shot"] < 2)
    sums = [np.bincount(table["shot"], table["photons"]) for table in (new, old)]
    np.testing.assert_allclose(*sums, rtol=1e-4)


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
