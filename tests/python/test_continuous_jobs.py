"""The continuous method in jobs: the reference cases, series, truth and wrong keys."""

import json
from pathlib import Path

import numpy as np
import pytest

import exabragg
import small_series
from commands import run
from norms import error
from small_jobs import write_job

CASES = """
    anisotropic near_axis perfect pink still_lines still_sharp still_spiral sweep_fine sweep_wide
""".split()  # noqa: SIM905
CONTINUOUS = '[sampling]\nmethod = "continuous"\n'
SCAN = "[scan]\naxis = [1, 0, 0]\nstart_deg = 0\nwidth_deg = 0.5\n"
REAL = {
    "wavelengths_A = [1.3]": """\
spectrum = {shape = "gaussian", energy_eV = 9500, bandwidth_eV = 200, channels = 3}
divergence_mrad = [6, 2]""",
    "cells = [5, 5, 5]": """\
domain_size_A = 3000
mosaic_spread_deg = [0.1, 0.2, 0.3]
mosaic_method = "normal"
illuminated_fwhm_um = [2000, 100, 500]""",
    "[[detector": '[detector]\nthickness_mm = 1\nmaterial = "Si"\n[[detector',
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("case", CASES)
def test_reference_case_under_both_policies(reference_continuous, case, capsys):
    job = reference_continuous / case / "job.toml"
    expected = np.load(job.with_name("expected.npy")).astype(float)
    assert run("simulate", job, "-o", "full.npy") == 0
    assert "sampling" not in capsys.readouterr().err
    image = np.load("full.npy")
    assert image.shape == expected.shape
    assert error(image, expected) <= float(job.with_name("tolerance").read_text())
    assert image.sum(dtype=float) == pytest.approx(expected.sum(), rel=0.003)

    pixels = np.random.default_rng(0).permutation(np.r_[: image.size, :100])
    np.save("pixels.npy", pixels)
    assert run("simulate", job, "--pixels", "pixels.npy", "-o", "listed.npy") == 0
    np.testing.assert_array_equal(np.load("listed.npy"), image.flat[pixels], strict=True)


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(
    ("key", "after"),
    [
        ("sampling.oversample", '"continuous"\n'),
        ("scan.steps", "[scan]\n"),
        ("detector.layers", "[detector]\n"),
        ("crystal.mosaic_domains", "[crystal]\n"),
        ("beam.divergence_steps", "[beam]\n"),
    ],
)
def test_a_number_of_samples_is_an_error(key, after, count, capsys):
    job = write_job(Path(), replace=REAL, add=CONTINUOUS + SCAN)
    job.write_text(job.read_text().replace(after, f"{after}{key.split('.')[1]} = {count}\n"))
    assert run("check", job) == 2
    message = f"job.toml: {key} = {count} has no meaning for the continuous method"
    assert message in capsys.readouterr().err


def test_check_describes_what_is_integrated(capsys):
    job = write_job(
        Path(), replace=REAL, add=f'{CONTINUOUS}oversample = "auto"\n{SCAN}steps = "auto"'
    )
    assert run("check", job) == 0
    shown = capsys.readouterr()
    for fact in ("3 channels", "diverging over [6, 2] mrad", "normal mosaic of [0.1, 0.2, 0.3]°"):
        assert fact in shown.out
    assert "in the strongest spot" in shown.out
    assert not any(
        word in shown.out + shown.err for word in ("layer", "step", "sub-pixel", "coarse")
    )


def test_a_named_detector_needs_no_layers(capsys):
    job = write_job(Path(), add=CONTINUOUS)
    start = job.read_text().split("[[detector")[0]
    job.write_text(f'{start}[detector]\nname = "Pilatus 1M"\ndistance_mm = 60\n{CONTINUOUS}')
    assert run("check", job) == 0
    assert "layer" not in "".join(capsys.readouterr())


def test_a_sweep_has_its_truth_and_resumes():
    write_job(Path(), replace=REAL, add=f"{CONTINUOUS}{SCAN}[shots]\ncount = 3")
    assert run(*small_series.SIMULATE, "--reflections", "--shard", "1/3") == 0
    assert run(*small_series.SIMULATE, "--reflections", "--resume") == 0
    frames = small_series.expected_frames()
    small_series.assert_whole(frames)
    with exabragg.Truth("set.h5") as truth:
        assert CONTINUOUS in truth.job
        np.testing.assert_array_equal(truth[2]["illuminated_fwhm_um"], [[2000, 100, 500]])
        photons = [truth.reflections(number)["photons"].sum() for number in range(3)]
    assert photons == pytest.approx(frames.sum(axis=(1, 2)), rel=2e-4)


def test_noisy_stills_record_their_mosaic():
    shots = '[shots]\ncount = 2\norientation = "random"\nmosaic_spread_deg = {list = [0.1, 0.4]}'
    write_job(Path(), replace=REAL, add=f"{CONTINUOUS}[noise]\nseed = 3\n{shots}")
    assert run(*small_series.SIMULATE) == 0
    small_series.assert_whole(small_series.expected_frames())
    crystals = json.loads(Path("set_data/truth.expt").read_text())["crystal"]
    assert [each["ML_half_mosaicity_deg"] for each in crystals] == pytest.approx([0.1, 0.4])


def test_a_whitelist_of_spots_holds_the_photons():
    fine = REAL | {"0.9\nsize = [48, 40]": "0.15\nsize = [288, 240]"}
    assert run("simulate", write_job(Path(), replace=fine, add=CONTINUOUS), "-o", "full.npy") == 0
    job = write_job(
        Path(), replace=fine, add=f"{CONTINUOUS}[whitelist]\nspots = true\nmargin_px = 0"
    )
    assert run("simulate", job, "-o", "spots.npy") == 0
    image, spots = np.load("full.npy"), np.load("spots.npy")
    assert spots.size < image.size
    assert spots.sum(dtype=float) == pytest.approx(image.sum(dtype=float), rel=1e-4)
