"""The [noise] table, and counts in series and files."""

import json

import h5py
import numpy as np
import pytest

import exabragg
from commands import run
from small_jobs import write_job

NOISE = """
[noise]
seed = 7
calibration = 0.03
calibration_seed = 2
point_spread = "fiber"
point_spread_fwhm_px = 0.7
gain = 2
offset = 10
read_noise = 1
saturation = 200
"""
MASKED = {"[[detector.panels]]": "[detector]\nmasked = [[0, 3, 6, 0, 40]]\n[[detector.panels]]"}

READ_WITH_DXTBX = """
import json, sys
from dxtbx.model.experiment_list import ExperimentListFactory
e = ExperimentListFactory.from_filenames([sys.argv[1]])[0]
print(json.dumps([e.detector[0].get_gain(), list(e.imageset.get_mask(0)[0])]))
"""


def test_a_job_gives_the_same_counts_in_every_output(tmp_path):
    job = write_job(tmp_path, replace=MASKED, add=NOISE)
    pixels = [1000, 3, 1000, 47]
    np.save(tmp_path / "pixels.npy", pixels)
    assert run("simulate", job, "-o", tmp_path / "a.npy") == 0
    assert run("simulate", job, "-o", tmp_path / "a.h5") == 0
    assert run("simulate", job, "-o", tmp_path / "b.npy", "--pixels", tmp_path / "pixels.npy") == 0
    counts = np.load(tmp_path / "a.npy")
    assert (counts.dtype, counts.max()) == (np.int32, 200)
    assert np.count_nonzero(counts < 0) == np.count_nonzero(counts[..., 3:6] == -1) == 120
    np.testing.assert_array_equal(np.load(tmp_path / "b.npy"), counts.flat[pixels], strict=True)
    with h5py.File(tmp_path / "a.h5") as file:
        np.testing.assert_array_equal(
            file["entry/data/data"][0].ravel(), counts.ravel(), strict=True
        )


def test_dxtbx_trusts_neither_masked_nor_saturated_pixels(tmp_path, dials):
    job = write_job(tmp_path, replace=MASKED, add=NOISE)
    assert run("simulate", job, "-o", tmp_path / "a.h5") == 0
    counts = np.ravel(exabragg.Series.from_job(job)[0][0])
    gain, trusted = json.loads(dials("python", "-c", READ_WITH_DXTBX, tmp_path / "a.h5"))
    assert gain == 2
    np.testing.assert_array_equal(trusted, (counts >= 0) & (counts < 200))


def test_each_shot_of_a_series_has_its_own_noise(tmp_path):
    job = write_job(tmp_path, add="[noise]\nseed = 7\n[shots]\ncount = 3\n")
    series = exabragg.Series.from_job(job, parts=["bragg"])
    simulator = exabragg.Simulator(series._plan.detector)
    for number, (counts, labels) in enumerate(series):
        wanted = simulator._count(labels["bragg"], exabragg.Noise(seed=7), number)
        np.testing.assert_array_equal(counts, wanted)
    assert not np.array_equal(series[0][0], series[1][0])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("gain = 2", "noise.seed is missing"),
        ("seed = 1\nreadnoise = 2", "did you mean read_noise?"),
        ("seed = 1\npoint_spread_radius_px = 2", "has no use without point_spread"),
        ("seed = 1\ncalibration = 3", "noise.calibration = 3"),
    ],
)
def test_a_wrong_table_is_refused(tmp_path, capsys, table, message):
    job = write_job(tmp_path, add=f"[noise]\n{table}\n")
    assert run("simulate", job, "-o", tmp_path / "a.npy") == 2
    assert message in capsys.readouterr().err
