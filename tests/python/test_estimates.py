"""Estimates of time and photons. No clock is read: a made-up simulator says what trials cost."""

import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import exabragg
from commands import run
from exabragg._cli import forecast, simulate
from exabragg._job.loader import Job
from exabragg._simulation.estimates import duration, photons
from exabragg._simulation.estimates.duration import Stopwatch, in_words
from exabragg._simulation.estimates.trials import Effort, growing, pixel_sampler
from small_jobs import write_job

HAZE = '[background]\nmaterial = "water"\nthickness_mm = 0.01\n'
SPOT_SIZE = {"[crystal]": "spot_size_um = 2\n[crystal]"}
SCAN = "[scan]\naxis = [1, 0, 0]\nstart_deg = 0\nwidth_deg = 1\nsteps = 200\n"
LARGE = SPOT_SIZE | {
    "[48, 40]": "[2400, 2000]",
    "0.9": "0.018",
    "scale =": "mosaic_spread_deg = 0.1\nmosaic_domains = 1000\nscale =",
}


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def spent(monkeypatch):
    """The seconds of each trial, on a machine where a sample of the crystal takes 1 ns."""
    times = []

    def simulator(detector, amplitudes, *, policy, exact):
        def render(shot):
            pixels = detector.pixel_count if policy is None else len(policy)
            turns = sum(len(each.mosaic_rotations) * shot.scan.steps for each in shot.lattices)
            rays = pixels * shot.oversample**2
            times.append(1e-5 * turns + 1e-9 * rays * turns + 2e-8 * rays * len(shot.backgrounds))
            return SimpleNamespace(render_seconds=times[-1])

        return SimpleNamespace(_render=render)

    monkeypatch.setattr(duration, "Simulator", simulator)
    return times


@pytest.mark.parametrize("listed", [None, 100, 1_000_000])
def test_short_trials_are_scaled_to_the_whole_frame(spent, listed):
    job = Job(write_job(Path(), replace=LARGE, add=f"{SCAN}{HAZE}[sampling]\noversample = 50"))
    policy = listed and exabragg.Whitelist(np.arange(listed))
    seconds = Stopwatch(job.detector, job.amplitudes, policy=policy, exact=False).seconds(
        job.shot(0)
    )
    rays = (listed or 4_800_000) * 2500
    assert seconds == pytest.approx(2 + 1e-9 * rays * 200_000 + 2e-8 * rays)
    assert sum(spent) < 4


@pytest.mark.usefixtures("spent")
def test_check_gives_the_time_of_a_frame_and_of_the_job(capsys, monkeypatch):
    from exabragg._native import _render  # noqa: F401 (with it loaded, check does not fork)

    monkeypatch.setattr(forecast, "_photons", lambda *_, **__: ())
    write_job(Path(), replace=LARGE, add=f"{SCAN}[sampling]\noversample = 3\n[shots]\ncount = 100")
    assert run("check", "job.toml") == 0
    printed = capsys.readouterr()
    # 4.8e6 pixels x 9 x 200,000 ns are 8,640 s.
    assert "about 2.4 h a frame and 10 days for all 100" in printed.out
    assert 'give sampling.method = "continuous"' in printed.err


@pytest.mark.usefixtures("spent")
@pytest.mark.parametrize(
    ("changes", "options", "warning"),
    [
        ({}, [], 'about 16 min on this machine: give sampling.method = "continuous"'),
        ({"cells =": 'shape = "round"\ncells ='}, [], 'and crystal.shape = "gauss", with'),
        ({"cells =": 'mosaic_method = "nanobragg"\ncells ='}, [], 'mosaic_method = "normal", with'),
        ({}, ["--exact"], "leave out --exact"),
        ({"mosaic_domains = 1000": "mosaic_domains = 50"}, [], None),
    ],
)
@pytest.mark.parametrize("shots", ["", "[shots]\ncount = 2"])
def test_simulate_warns_before_a_frame_of_over_a_minute(
    capsys, monkeypatch, changes, options, warning, shots
):
    def stop(*_):
        raise RuntimeError("the rendering began")

    monkeypatch.setattr(simulate.PlanSimulator, "_render", stop)
    write_job(Path(), replace=LARGE | changes, add=SCAN + shots)
    assert run("simulate", "job.toml", "-o", "a.h5", *options) == 1
    before, began, _ = capsys.readouterr().err.partition("the rendering began")
    assert began
    assert warning in before if warning else "a frame will take" not in before


def test_trials_grow_gently_to_the_full_effort():
    generator = np.random.default_rng(0)
    for _ in range(50):
        full = Effort(*(int(10 ** generator.uniform(0, most)) for most in (8, 3, 3, 3)))
        efforts = list(growing(full))
        assert efforts[-1] == full
        assert all(1 < later.samples / each.samples <= 4 for each, later in pairwise(efforts))


def test_a_sample_of_a_whitelist_has_only_its_pixels():
    detector = exabragg.Detector.named("square", size=500, pixel_size_mm=0.1, distance_mm=50)
    listed = exabragg.Whitelist(np.random.default_rng(0).integers(250_000, size=50_000))
    sample = pixel_sampler(detector, listed)(4096).pixels
    assert 4096 <= len(sample) < 4096 + 256
    assert np.isin(sample, listed.pixels).all()


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(0.000_34, "0.34 ms"), (1.44, "1.4 s"), (90, "1.5 min"), (8.64e6, "100 days")],
)
def test_times_in_words(seconds, words):
    assert in_words(seconds) == words


def test_check_gives_the_photons_that_simulate_renders(capsys):
    write_job(Path(), replace=SPOT_SIZE, add=f"{HAZE}[noise]\nseed = 1\ngain = 7")
    assert run("simulate", "job.toml", "-o", "a.h5", "--reflections") == 0
    assert run("check", "job.toml") == 0
    line = re.search(
        r"(\S+) in the strongest spot (\(.*\)); (\S+) a pixel in the background, and up to (\S+)",
        capsys.readouterr().out,
    )
    with exabragg.Truth("a.h5") as truth:
        spots = truth.reflections()
    strongest = np.where(spots["miller_index"].any(axis=1), spots["photons"], 0).argmax()
    assert float(line[1]) == pytest.approx(spots["photons"][strongest], rel=0.005)
    assert line[2] == str(tuple(spots["miller_index"][strongest].tolist()))
    haze = np.asarray(
        exabragg.Series.from_job("job.toml", parts=["background"])[0][1]["background"]
    )
    assert [float(line[3]), float(line[4])] == pytest.approx([haze.mean(), haze.max()], rel=0.005)


def test_the_strongest_spot_of_a_slow_shot_is_called_rough(monkeypatch):
    job = Job(write_job(Path(), add=SCAN.replace("200", "20")))
    arguments = job.shot(0), job.detector, job.amplitudes
    exact = photons.strongest_spot(*arguments, is_slow=False)
    monkeypatch.setattr(photons, "LONG_ENOUGH_SECONDS", -1)
    rough = photons.strongest_spot(*arguments, is_slow=True)
    assert (rough.is_rough, exact.is_rough) == (True, False)
    assert rough.photons == pytest.approx(exact.photons, rel=0.05)


def test_check_warns_of_a_job_without_a_photon(capfd):
    write_job(Path(), replace={"scale = 1e5": "", "1e24": "1e21"})
    assert run("check", "job.toml") == 0
    assert "even one photon: only one mosaic domain" in capfd.readouterr().err


def test_check_succeeds_where_the_renderer_cannot_load_or_aborts():
    script = """if True:
        import os, sys
        from exabragg._cli import forecast, main
        forecast._stopwatch = lambda *_: os._exit(134)
        assert main(["check", "job.toml"]) == 0
        sys.modules["exabragg._native._render"] = None
        assert main(["check", "job.toml"]) == 0
    """
    write_job(Path())
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.count("is valid") == printed.count("\nestimates ") == 2
