"""Reading a job file: every fault is refused with its file, key, value and remedy."""

import numpy as np
import pytest

from exabragg import InputError
from exabragg._job.loader import Job
from small_jobs import write_job

WRONG = [
    ("fluence_per_m2", "fluense_per_m2", "beam.fluense_per_m2 .* did you mean fluence_per_m2"),
    ("wavelengths_A", "wavelengths", "beam.wavelengths .* did you mean wavelengths_A"),
    ("[crystal]", "[cristal]", "cristal is not a known key: did you mean crystal"),
    ("[beam]", "[beam]\nzzz = 1", "beam.zzz .* the keys here are .*fluence_per_m2"),
    ("slow_axis", "slowaxis", r"detector.panels\[0\].slowaxis .* did you mean slow_axis"),
    ("size = [48, 40]", "", r"detector.panels\[0\].size is missing"),
    ("size = [48, 40]", "size = [48.5, 40]", r"size\[0\] = 48.5: give a whole number"),
    ("size = [48, 40]", "size = [48]", r"size = \[48\]: give a list of at least 2"),
    ("size = [48, 40]", "size = [48, 0]", r"size = 0: give a number from 1"),
    ("= 0.9", '= "0.9"', "pixel_size_mm = '0.9': give a number, or a list"),
    ("= 0.9", "= [0.9, nan]", r"pixel_size_mm\[1\] = nan: give a finite number"),
    ("1e24", "nan", "beam.fluence_per_m2 = nan: give a finite number"),
    ("1e24", "true", "beam.fluence_per_m2 = True: give a number"),
    ("1e24", "1e24e", "not valid TOML.*line 3"),
    ("[0, -1, 0]", "[1, 0, 0]", r"panels\[0\].fast_axis.*perpendicular"),
    ("[2, -3, 24]", "[20, 3, 1]", "crystal.a_A"),
    ("[crystal]", '[crystal]\nshape = "blob"', "crystal.shape = 'blob': give .*gauss"),
    ("[crystal]", '[crystal]\nmosaic_rotations = "f.hkl"', "crystal.mosaic_rotations.*npy"),
    ("f.hkl", "g.hkl", r"structure_factors.files\[0\] = 'g.hkl': cannot read"),
    ("f.hkl", ".", r"structure_factors.files\[0\] = '.': cannot read .*directory"),
    ('[structure_factors]\nfiles = ["f.hkl"]', "", r"\[crystal\] needs \[structure_factors\]"),
]


@pytest.mark.parametrize(("right", "wrong", "message"), WRONG)
def test_a_fault_is_named(tmp_path, right, wrong, message):
    path = write_job(tmp_path, replace={right: wrong})
    with pytest.raises(InputError, match=message) as caught:
        Job(path).validate()
    assert str(caught.value).count("job.toml") == 1


def test_paths_are_relative_to_the_job_and_are_listed(tmp_path):
    np.save(tmp_path / "mosaic.npy", [np.eye(3)] * 2)
    path = write_job(tmp_path, replace={"[crystal]": '[crystal]\nmosaic_rotations = "mosaic.npy"'})
    job = Job(path)
    assert set(job.input_files.values()) == {tmp_path / "mosaic.npy", tmp_path / "f.hkl"}
    assert job.shot(0).lattices[0].mosaic_rotations.shape == (2, 3, 3)


def test_a_job_saved_on_windows_reads_alike(tmp_path):
    path = write_job(tmp_path)
    tables = Job(path).tables
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert Job(path).tables == tables


@pytest.mark.parametrize(
    ("pixels", "message"),
    [
        ([0, 1920], r"pixels\[1\] = 1920 is out of range"),
        ([-1], r"pixels\[0\] = -1 is out of range"),
        ([0.5], "whole number"),
        ([[0, 1]], "whole number"),
        ([True, False], "whole number"),
        (np.array([None]), "npy file of numbers"),
    ],
)
def test_a_wrong_pixel_list_is_named(tmp_path, pixels, message):
    np.save(tmp_path / "pixels.npy", pixels)
    with pytest.raises(InputError, match=f"pixels.npy.*{message}"):
        Job(write_job(tmp_path), pixels=tmp_path / "pixels.npy")


def test_a_pixel_list_may_be_empty(tmp_path):
    np.save(tmp_path / "pixels.npy", [])
    assert len(Job(write_job(tmp_path), pixels=tmp_path / "pixels.npy").whitelist) == 0
