"""Reading a job file: every fault is refused with its file, key, value and remedy."""

import os
from pathlib import Path

import numpy as np
import pytest

from exabragg import InputError, InputWarning, Series
from exabragg._job.loader import Job
from small_jobs import JOB, write_job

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
    pytest.param("1e24", "1" * 5000, "not valid TOML", id="endless number"),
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
        ([[0, 1]], r"int64 of shape \(1, 2\): give n whole numbers"),
        ([True, False], "a mask: give whole numbers"),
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


def test_whole_numbers_may_be_written_as_floats(tmp_path):
    added = "[sampling]\noversample = 2.0\n[shots]\ncount = 1e5"
    job = Job(write_job(tmp_path, replace={"[48, 40]": "[48.0, 4e1]"}, add=added))
    assert (job.detector.shape, job.shots.count, job.shot(0).oversample) == ((1, 40, 48), 10**5, 2)


def test_seeds_reach_the_largest_number_of_toml(tmp_path):
    def counts(seed):
        added = f'[noise]\nseed = {seed}\n[shots]\ncount = 1\nseed = {seed}\norientation = "random"'
        return np.asarray(Series.from_job(write_job(tmp_path, add=added))[0][0])

    assert (counts(2**63 - 1) != counts(2**63 - 2)).any()
    with pytest.raises(InputError, match=f"noise.seed = {2**63}: give a whole number below"):
        counts(2**63)


@pytest.mark.parametrize("dtype", ["u1", ">i2", "u8", "f2", "f8"])
def test_a_pixel_list_may_have_any_type_of_number(tmp_path, dtype):
    np.save(tmp_path / "pixels.npy", np.array([200, 3, 200], dtype))
    job = Job(write_job(tmp_path), pixels=tmp_path / "pixels.npy")
    assert job.whitelist.pixels.tolist() == [200, 3, 200]


@pytest.mark.parametrize("line", ["oversample = 0", "d_min_A = -1"])
def test_sampling_is_checked_before_the_amplitudes_are_read(tmp_path, line):
    path = write_job(tmp_path, add=f"[sampling]\n{line}")
    (tmp_path / "f.hkl").write_text("no reflections")
    with pytest.raises(InputError, match=f"sampling.{line}"):
        Job(path).validate()


def test_a_detector_file_has_enough_layers_unless_it_is_given_a_number(tmp_path):
    geom = Path(__file__).parents[2] / "data" / "tiles.geom"
    table = f'[detector]\nfile = "{geom}"\nthickness_mm = 1\nattenuation_length_mm = 0.1\n'
    panels = JOB[JOB.index("[[detector") :]
    assert Job(write_job(tmp_path, replace={panels: table})).detector.layers > 1
    assert Job(write_job(tmp_path, replace={panels: table + "layers = 1"})).detector.layers == 1


@pytest.mark.parametrize("line", ["layers = 4", "attenuation_length_mm = 0.1"])
def test_a_sensor_without_its_thickness_is_not_passed_over(tmp_path, line):
    with pytest.warns(InputWarning, match="no use without thickness_mm"):
        Job(write_job(tmp_path, replace={"[[detector": f"[detector]\n{line}\n[[detector"}))


def test_a_series_of_background_may_keep_its_random_orientation(tmp_path):
    (tmp_path / "curve.txt").write_text("0 2\n1 1\n")
    crystal = JOB[JOB.index("[crystal]") : JOB.index("[[detector")]
    background = '[background]\nfile = "curve.txt"\nmolecules = 1e9\n'
    shots = '[shots]\ncount = 2\norientation = "random"'
    with pytest.warns(InputWarning, match="no crystal to turn"):
        series = Series.from_job(write_job(tmp_path, replace={crystal: background}, add=shots))
    assert np.min(series[1][0]) > 0


def test_a_path_that_is_not_utf_8_is_named(tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    with pytest.raises(InputError, match="is not UTF-8: rename it"):
        Job(write_job(folder)).validate()


def test_a_polarization_axis_without_its_factor_is_not_passed_over(tmp_path):
    path = write_job(tmp_path, replace={"[beam]": "[beam]\npolarization_axis = [0, 1, 0]"})
    beam = Job(path).shot(0).beam
    assert (beam.kahn_factor, beam.polarization_axis.tolist()) == (0.998, [0, 1, 0])
