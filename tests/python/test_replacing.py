"""An output replaces earlier files of its own kind, and loses no other."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from commands import contents, run
from small_jobs import write_job
from small_series import SIMULATE, write_series

SWEEP = "[scan]\naxis = [1, 0, 0]\nstart_deg = 0\nwidth_deg = 1\n[noise]\nseed = 1\noffset = 9\n"


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_job(tmp_path)


def simulate(arguments):
    return run("simulate", "job.toml", *arguments.split())


def names(pattern):
    return sorted(str(path) for path in Path().rglob(pattern))


def write_foreign(name):
    if name.endswith(".h5"):
        with h5py.File(name, "w") as file:
            file["entry/data/data"] = np.ones((2, 3, 3))
    elif name.endswith(".npy"):
        np.save(name, np.arange(5))
    elif name.endswith(".png"):
        Image.new("L", (2, 2)).save(name)
    else:
        Path(name).write_text('{"mine": 1}')


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("a.h5", "-o a.h5"),
        ("a.npy", "-o a.npy"),
        ("a.cbf", "-o a.cbf"),
        ("a.img", "-o a.img"),
        ("other.toml", "-o a.npy --report other.toml"),
        ("a.png", "-o a.npy --preview a.png"),
        ("a_truth.expt", "-o a.h5 --truth"),
        ("a_truth.geom", "-o a.h5 --truth"),
        ("a_truth.mtz", "-o a.h5 --truth"),
        ("a_truth.h5", "-o a.npy --truth"),
    ],
)
def test_a_foreign_file_is_moved_aside_and_an_earlier_output_is_not(capsys, name, arguments):
    write_foreign(name)
    content = Path(name).read_bytes()
    for _ in range(2):
        assert simulate(arguments) == 0
    assert capsys.readouterr().err.count(f"moved aside to {name}.old-1") == 1
    assert names("*.old-*") == [f"{name}.old-1"]
    assert Path(f"{name}.old-1").read_bytes() == content != Path(name).read_bytes()
    assert not names(".*")


def test_a_file_that_was_moved_aside_is_not_replaced_in_turn():
    for text in ("first", "second"):
        Path("a.npy").write_text(text)
        assert simulate("-o a.npy") == 0
    assert [Path(name).read_text() for name in names("*.old-*")] == ["first", "second"]


def test_truth_leaves_files_that_only_have_names_like_its_own():
    assert simulate("-o a_truth.h5") == 0
    write_foreign("a_truth_2.mtz")
    before = contents(Path())
    assert simulate("-o a.h5 --truth") == simulate("-o a.h5") == 0
    assert before.items() <= contents(Path()).items()


def test_what_belongs_to_a_series_is_refused(capsys):
    write_series(2)
    assert run(*SIMULATE) == simulate("-o b_truth.h5") == 0
    Path("copy.h5").write_bytes(Path("set.h5").read_bytes())
    write_job(Path())
    before = contents(Path())
    for arguments in (
        "-o set_data/frames_000000-000001.h5 --overwrite",
        "-o set_data/frames_000007-000007.h5",
        "-o set_data/truth.h5",
        "-o copy.h5",
        "-o a.npy --report set.h5",
        "-o a.npy --report set_data/manifest.json",
        "-o a.npy --report set_data/XDS.INP",
        "-o b.npy --truth",
    ):
        assert simulate(arguments) == 2
        assert "series" in capsys.readouterr().err
    assert contents(Path()) == before
    assert simulate("-o a.npy --report set_data/report.json") == 0


def test_a_series_that_overwrites_moves_a_measured_master_aside():
    write_foreign("set.h5")
    write_series(2)
    for _ in range(2):
        assert run(*SIMULATE, "--overwrite") == 0
    assert names("*.old-*") == ["set.h5.old-1"]


@pytest.mark.parametrize("shots", ["", "[shots]\ncount = 2"])
def test_old_truth_does_not_outlive_its_image(shots):
    assert simulate("-o a.h5 --truth") == 0
    Path("a_truth.geom").write_text(Path("a_truth.geom").read_text().replace("clen = ", "clen = 1"))
    write_job(Path(), add=shots)
    assert simulate("-o a.h5 --overwrite") == 0
    assert names("a_truth*") == ["a_truth.geom.old-1"]


def test_truth_stays_with_the_image_of_another_ending():
    assert simulate("-o a.npy --truth") == 0
    before = contents(Path())
    assert simulate("-o a.h5") == simulate("-o a.h5") == 0
    assert before.items() <= contents(Path()).items()
    assert simulate("-o a.h5 --truth") == 0
    assert names("*.old-*") == [f"a_truth.{ending}.old-1" for ending in ("expt", "h5", "mtz")]


def test_truth_that_the_job_reads_stays(capsys):
    assert simulate("-o a.h5 --truth") == 0
    write_job(Path(), replace={"f.hkl": "a_truth.mtz"})
    assert simulate("-o a.h5") == 0
    assert "it stays because the job reads it" in capsys.readouterr().err
    assert names("a_truth*") == ["a_truth.mtz"]


@pytest.mark.parametrize("shots", ["", "[shots]\ncount = 2"])
def test_an_edited_xds_inp_is_never_lost(shots):
    write_job(Path(), add=f"{SWEEP}[shots]\ncount = 2")
    assert simulate("-o set.cbf") == simulate("-o set.cbf --overwrite") == 0
    assert not names("*.old-*")
    path = Path("set_data/XDS.INP")
    edited = path.read_text() + "SPACE_GROUP_NUMBER= 96\n"
    path.write_text(edited)
    Path("set_data/frame_00001.cbf").unlink()
    assert simulate("-o set.cbf --resume") == 0
    assert path.read_text() == edited
    write_job(Path(), add=SWEEP + shots)
    assert simulate("-o set.cbf --overwrite") == 0
    assert Path("set_data/XDS.INP.old-1").read_text() == edited


@pytest.mark.parametrize("ending", ["cbf", "img"])
@pytest.mark.parametrize("shard", ["0/1", "1/2"])
def test_resume_makes_again_a_frame_that_is_cut_short(ending, shard):
    write_job(Path(), add=f"{SWEEP}[shots]\ncount = 4")
    assert simulate(f"-o set.{ending}") == 0
    frames = {path: path.read_bytes() for path in sorted(Path("set_data").glob("frame_*"))}
    for path, size in zip(list(frames)[2:], (0, -1), strict=True):
        path.write_bytes(frames[path][:size])
    assert simulate(f"-o set.{ending} --resume --shard {shard}") == 0
    assert frames.items() <= contents(Path("set_data")).items()


@pytest.mark.parametrize("shape", [(1, 40, 48), (7,)])
def test_an_array_that_looks_like_an_image_is_kept(shape):
    np.save("a.npy", np.ones(shape, np.float32))
    assert [simulate("-o a.npy") for _ in range(2)] == [0, 0]
    assert names("a.npy*") == ["a.npy", "a.npy.old-1"]
    assert np.load("a.npy.old-1").all()
    assert np.load("a.npy", mmap_mode="r").shape == (1, 40, 48)


def test_a_benchmark_replaces_only_its_own_report():
    write_foreign("a.json")
    for _ in range(2):
        assert run("benchmark", "ls49-72", "--shots", 1, "--json", "a.json") == 0
    assert names("a.json*") == ["a.json", "a.json.old-1"]
    assert Path("a.json.old-1").read_text() == '{"mine": 1}'
