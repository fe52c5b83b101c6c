"""The command on single images: the reference cases, its files, and wrong calls."""

import json
import math
import os
import re
import resource
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

import exabragg
from commands import COMMAND, contents, run
from small_jobs import write_job

CASES = """
    anomalous background bragg_background diffuse divergence gauss mosaic multipanel oversampled
    oversampled_thick polychromatic round_triclinic scan scan_mosaic square thick_sensor
    tilted_polarized tophat_dmin
""".split()  # noqa: SIM905
BACKENDS = ("OpenMP", "Serial", "Cuda", "HIP", "SYCL")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with job.toml in it."""
    monkeypatch.chdir(tmp_path)
    write_job(tmp_path)
    return tmp_path


@pytest.mark.parametrize("mode", [[], ["--exact"]], ids=["culled", "exact"])
@pytest.mark.parametrize("case", CASES)
def test_reference_case_under_both_policies(reference, tmp_path, case, mode):
    job = reference / case / "job.toml"
    expected = np.load(reference / case / "expected.npy").astype(float)
    tolerance = float((reference / case / "tolerance").read_text())
    assert run("simulate", job, "-o", tmp_path / "full.npy", *mode) == 0
    image = np.load(tmp_path / "full.npy")
    assert (image.shape, image.dtype) == (expected.shape, np.float64 if mode else np.float32)
    assert np.linalg.norm(image - expected) <= tolerance * np.linalg.norm(expected)

    pixels = np.random.default_rng(0).permutation(np.r_[: image.size, :100])
    np.save(tmp_path / "pixels.npy", pixels)
    listed = ["--pixels", tmp_path / "pixels.npy", "-o", tmp_path / "listed.npy"]
    assert run("simulate", job, *listed, *mode) == 0
    np.testing.assert_array_equal(np.load(tmp_path / "listed.npy"), image.flat[pixels], strict=True)


def test_every_output_holds_the_same_image(folder):
    np.save("pixels.npy", [1000, 3, 1000])
    (folder / "a.h5").write_text("an earlier result")
    assert run("simulate", "job.toml", "-o", "a.npy") == 0
    assert (
        run("simulate", "job.toml", "-o", "a.h5", "--preview", "a.png", "--report", "r.json") == 0
    )
    listed = ["--pixels", "pixels.npy", "--preview", "b.png"]
    assert run("simulate", "job.toml", "-o", "b.h5", *listed) == 0
    image = np.load("a.npy")
    assert image.max() > 1
    with h5py.File("a.h5") as file, exabragg.SparseFrames("b.h5") as frames:
        np.testing.assert_array_equal(file["entry/data/data"][()], image)
        np.testing.assert_array_equal(frames[0], image.flat[[1000, 3, 1000]])
    with Image.open("a.png") as picture:
        assert np.ptp(picture.convert("L")) > 200
    report = json.loads((folder / "r.json").read_text())
    assert report["backend"] in BACKENDS
    assert report["policy_bytes"] == image.nbytes
    assert report["render_seconds"] > 0
    assert not list(folder.glob(".*"))


def test_a_whitelist_on_a_huge_detector_gives_a_small_file(folder):
    write_job(folder, replace={"[48, 40]": "[600000, 600000]", "0.9": "0.0001"})
    np.save("pixels.npy", [600_000**2 - 1, 5])
    assert run("simulate", "job.toml", "--pixels", "pixels.npy", "-o", "a.h5") == 0
    assert (folder / "a.h5").stat().st_size < 100_000
    with exabragg.SparseFrames("a.h5") as frames:
        assert frames.addresses.tolist() == [[0, 599_999, 599_999], [0, 0, 5]]


def test_output_goes_through_a_link(folder):
    (folder / "link.npy").symlink_to("real.npy")
    assert run("simulate", "job.toml", "-o", "link.npy") == 0
    assert (folder / "link.npy").is_symlink()
    assert np.load("real.npy").shape == (1, 40, 48)


@pytest.mark.parametrize(
    ("replace", "arguments", "message"),
    [
        ({"scale": "scael"}, "", "job.toml: crystal.scael is not a known key: did you mean scale?"),
        ({"1e24": "nan"}, "", "beam.fluence_per_m2 = nan"),
        ({"f.hkl": "lost.hkl"}, "", "structure_factors.files"),
        ({"[2, -3, 24]": "[16, 25, 6]"}, "", "crystal.a_A"),
        ({"[48, 40]": "[900000, 900000]"}, "", "detector: a size of 810,000,000,000 pixels needs"),
        ({}, "--pixels far.npy", "far.npy: pixels[0] = 1920 is out of range"),
        ({}, "--pixels lost.npy", "--pixels = lost.npy: cannot read it"),
        ({}, "--pixels near.npy -o near.npy", "-o near.npy: the run already uses this file"),
        ({}, "--report job.toml", "--report job.toml: the run already uses this file"),
        ({}, "-o out.tiff", "-o out.tiff: give a name that ends in .h5"),
        ({}, "-o lost/out.h5", "there is no folder"),
        ({}, "-o folder.h5", "not a plain file"),
        ({}, f"-o {'n' * 250}.h5", "too long"),
        ({}, "--preview lost/a.png", "--preview lost/a.png: there is no folder"),
        ({}, "--report /dev/stdout", "not a plain file"),
        ({}, "--preview a.jpg", "ends in .png"),
        ({}, "-o out.npy --compression gzip", "a .npy file has none"),
        ({}, "--shard 0/2", "single image"),
        ({}, "--shard 2/2", "give I/N"),
        ({}, "--exac", "unrecognized"),
    ],
)
def test_a_wrong_call_changes_nothing(folder, capsys, replace, arguments, message):
    write_job(folder, replace=replace)
    np.save("far.npy", [1920])
    np.save("near.npy", [0])
    (folder / "folder.h5").mkdir()
    (folder / "out.h5").write_text("an earlier result")
    before = contents(folder)
    assert run("simulate", "job.toml", "-o", "out.h5", *arguments.split()) == 2
    printed = capsys.readouterr().err
    assert message in printed
    assert "Traceback" not in printed
    assert contents(folder) == before


def test_every_command_takes_latin_1_names(folder, capsys):
    name = os.fsdecode("café".encode("latin-1"))
    text = (folder / "job.toml").read_text()
    (folder / f"{name}.toml").write_text(f"{text}[shots]\ncount = 2")
    assert run("check", f"{name}.toml") == 0
    assert "caf\\udce9.toml is valid" in capsys.readouterr().out
    assert run("simulate", "job.toml", "-o", f"{name}1.h5", "--truth", "--report", name) == 0
    assert run("simulate", f"{name}.toml", "-o", f"{name}.h5") == 0
    for stem in (name, f"{name}1"):
        assert run("view", f"{stem}.h5", "--size", 200) == 0
        assert (folder / f"{stem}.png").exists()
    next(folder.glob("*_data/frames_*")).write_bytes(b"")
    assert run("simulate", f"{name}.toml", "-o", f"{name}.h5", "--resume") == 2
    assert "is damaged" in capsys.readouterr().err


@pytest.mark.parametrize("kind", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
def test_a_frame_just_under_the_memory_limit_is_refused_in_plain_words(folder, capsys, kind):
    used = re.search(
        r"VmSize:\s*(\d+)" if kind == resource.RLIMIT_AS else r"VmData:\s*(\d+)",
        Path("/proc/self/status").read_text(),
    )
    limit = 1024 * int(used[1]) + 500_000_000
    side = math.isqrt((limit - 1_000_000) // 4)
    write_job(folder, replace={"[48, 40]": f"[{side}, {side}]", "0.9": "0.001"})
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (limit, before[1]))
    try:
        assert run("simulate", "job.toml", "-o", "a.npy") == 2
    finally:
        resource.setrlimit(kind, before)
    assert f"detector: a size of {side**2:,} pixels needs" in capsys.readouterr().err


def test_a_job_beyond_slurms_memory_is_refused(folder):
    """The limits of a process are read once, so this needs a new one."""
    write_job(folder, replace={"[48, 40]": "[20000, 20000]", "0.9": "0.001"})
    command = [sys.executable, "-m", "exabragg", "check", "job.toml"]
    slurm = os.environ | {"SLURM_MEM_PER_NODE": "1000"}
    done = subprocess.run(command, env=slurm, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert "400,000,000 pixels needs" in done.stderr


def test_a_missing_job_is_named(folder, capsys):
    assert run("check", "lost.toml") == 2
    assert "lost.toml: cannot read the job file" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["out.h5", "out.npy"])
def test_a_failed_write_keeps_the_earlier_file(folder, name):
    (folder / name).write_text("an earlier result")
    before = contents(folder)
    limited = ["prlimit", "--fsize=5000", *COMMAND, "simulate", "job.toml", "-o", name]
    done = subprocess.run(limited, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert done.stderr.endswith(f"{name}: File too large\n")
    assert contents(folder) == before


def test_ctrl_c_ends_a_long_render_at_once(folder):
    write_job(folder, add="[sampling]\noversample = 1000", replace={"[48, 40]": "[480, 400]"})
    arguments = [*COMMAND, "simulate", "job.toml", "-o", "out.h5", "--exact", "--resume"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "nothing to resume" in line)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == -signal.SIGINT


def test_check_says_what_was_understood_without_loading_kokkos(folder):
    script = (
        "import sys; from exabragg._cli import main; assert main(['check', 'job.toml']) == 0;"
        "assert 'exabragg._native._render' not in sys.modules"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    facts = dict(line.split(maxsplit=1) for line in printed.splitlines())
    assert facts["beam"].startswith("9537.25 eV (1.3 Å), 1 line")
    # The far corner is at (22.2, -18, -60) mm, where d = λ / 2 sin θ is 2.95 Å.
    assert facts["detector"].startswith("1 panel of 48 x 40, 1,920 pixels, at 60 mm, to 2.95 Å")
    assert facts["crystal"].startswith("cell [20.248, 22.913, 24.269, 85.255,")
    assert facts["amplitudes"] == "4,913 reflections"
    assert facts["memory"].startswith("about 0.1 MB")


@pytest.mark.parametrize(
    ("spread", "mode", "megabytes"),
    [(False, [], 4), (False, ["--exact"], 12), (True, [], 12), (True, ["--exact"], 20)],
)
def test_check_counts_the_memory_of_noise(folder, capsys, monkeypatch, spread, mode, megabytes):
    monkeypatch.setattr("exabragg._cli.check.forecast", lambda *_: ())
    keys = 'point_spread = "gauss"\npoint_spread_fwhm_px = 1' if spread else ""
    write_job(folder, replace={"[48, 40]": "[1000, 1000]"}, add=f"[noise]\nseed = 1\n{keys}")
    assert run("check", "job.toml", *mode) == 0
    assert f"about {megabytes}.1 MB" in capsys.readouterr().out


def test_info_and_version(capsys):
    assert run("info") == 0
    facts = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert facts["version"] == version("exabragg")
    assert facts["backend"] in BACKENDS
    assert facts["device"]
    assert int(facts["threads"]) >= 1
    assert run("--version") == 0
    assert capsys.readouterr().out == f"exabragg {version('exabragg')}\n"
