"""Twins of simulated experiments, whose truth is known."""

import shutil
import tomllib

import h5py
import numpy as np
import pytest
from PIL import Image

import exabragg
import streams
from commands import contents, run
from exabragg._twin import frames
from stills import FEW, QUICK, Stills

COUNT, GAIN = 6, 4
HOT, FLICKERING, BAD = (20, 30), (280, 17), (100, 7)
SHOTS = """
illuminated_volume_um3 = {lognormal = [8, 0.5]}
background_scale = {list = [1, 2, 0.7]}
[beamstop]
distance_mm = 30
radius_mm = 1
arm_width_mm = 1
"""


def measured_frames(stills):
    with h5py.File(stills.images) as file:
        return file["entry/data/data"][()]


@pytest.fixture(scope="module")
def stills(tmp_path_factory):
    """They are refined without amplitudes, and with a list of bad pixels."""
    folder = tmp_path_factory.mktemp("twin")
    made = Stills(folder, COUNT, **FEW, shots=SHOTS, noise=f"gain = {GAIN}, read_noise = 3")
    for number in range(COUNT):
        faults = np.zeros((300, 300), np.int32)
        faults[HOT], faults[FLICKERING] = 500 * GAIN, 9000 * (number % 2)
        made.change_frame(number, lambda counts, faults=faults: counts + faults)
    bad = np.zeros((300, 300), bool)
    bad[BAD] = True
    np.save(folder / "bad.npy", bad)
    settings = QUICK | {"pixels": {"bad_pixels": str(folder / "bad.npy")}}
    made.refined = folder / "refined"
    exabragg.refine(*made.files, output=made.refined, settings=settings)
    (folder / "bad.npy").unlink()
    made.true = exabragg.Series.from_job(folder / "job.toml", parts=["bragg", "background"])
    return made


@pytest.fixture(scope="module")
def made(stills):
    """Two of the stills are not read, so they get their backgrounds from their boxes."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(frames, "_MOST", 4)
        return exabragg.twin(stills.refined, stills.folder / "twin")


def test_the_twin_has_the_true_spots_and_backgrounds_wherever_it_is_moved(stills, made, tmp_path):
    assert made.background_errors.max() < 0.03
    assert np.median(made.correlations) > 0.98  # One has a strong spot behind the beamstop's arm.
    with Image.open(made.picture) as picture:
        assert picture.width > 1000
    moved = shutil.copytree(made.job.parent, tmp_path / "moved")
    assert "/" not in (moved / "job.toml").read_text()
    twin = exabragg.Series.from_job(moved / "job.toml", parts=["bragg", "background"])
    assert len(twin) == COUNT
    assert run("simulate", moved / "job.toml", "-o", tmp_path / "twin.h5") == 0
    for (_, found), (_, true) in zip(twin, stills.true, strict=True):
        levels, true_levels = (np.array(each["background"])[0] for each in (found, true))
        assert levels[HOT] == pytest.approx(500 + true_levels[HOT], rel=0.05)
        levels[HOT] = true_levels[HOT]
        assert np.linalg.norm(levels - true_levels) < 0.06 * np.linalg.norm(true_levels)
        assert levels[true_levels == 0].mean() < 0.1 * true_levels.mean()
        spots, true_spots = (
            np.array(each["bragg"])[0] * (true_levels > 0) for each in (found, true)
        )
        assert spots.sum() == pytest.approx(true_spots.sum(), rel=0.1)


def test_the_twin_has_the_readout_and_the_bad_pixels(stills, made):
    noise = tomllib.loads(made.job.read_text())["noise"]
    assert noise["gain"] == GAIN
    counts = np.asarray(exabragg.Series.from_job(made.job)[0][0])[0]
    assert set(zip(*np.nonzero(counts < 0), strict=True)) == {BAD, FLICKERING}
    dark = np.asarray(stills.true[0][1]["background"])[0] == 0
    measured = measured_frames(stills)[0].reshape(counts.shape)
    assert np.median(counts[dark]) == pytest.approx(np.median(measured[dark]), abs=2)


def test_drawn_shots_are_like_the_stills(stills, tmp_path, capsys):
    assert run("twin", stills.refined, "-o", tmp_path / "new/twin", "--count", 30) == 0
    assert "comparison.png" in capsys.readouterr().out
    assert not [*tmp_path.rglob("stills.expt"), *tmp_path.rglob(".*")]
    twin = exabragg.Series.from_job(tmp_path / "new/twin/job.toml", parts=["bragg", "background"])
    (_, found), (_, true) = twin.batch(range(30)), stills.true.batch(range(COUNT))
    np.testing.assert_allclose(found["unit_cell"][:, 0], [[48, 57, 66, 90, 90, 90]] * 30, rtol=0.01)
    assert np.abs(found["orientation"].mean(axis=0)).max() < 0.4
    for name, error in (("bragg", 0.4), ("background", 0.25)):
        sums = [np.median(np.sum(each[name], axis=(1, 2, 3))) for each in (found, true)]
        assert sums[0] == pytest.approx(sums[1], rel=error)
    # Most of their reflections were never seen, and are lit all the same.
    lit = [np.sum(np.asarray(each["bragg"]) > 20) / len(each["number"]) for each in (found, true)]
    assert lit[0] == pytest.approx(lit[1], rel=0.3)


def test_no_file_of_the_users_is_lost(stills, made, tmp_path, capsys):
    folder = shutil.copytree(made.job.parent, tmp_path / "twin")
    (folder / "job.toml").write_text("# Edited\n")
    before = contents(folder)
    for options in ([], ["--overwrite", "--count", 0], ["--overwrite", "--images", tmp_path]):
        assert run("twin", stills.refined, "-o", folder, *options) == 2
    assert run("twin", stills.refined, "-o", folder / "job.toml") == 2
    assert run("twin", tmp_path, "-o", folder, "--overwrite") == 2
    assert contents(folder) == before
    assert "job.toml exists" in capsys.readouterr().err
    assert run("twin", stills.refined, "-o", folder, "--overwrite") == 0
    assert [each.read_text() for each in folder.glob("*.old-*")] == ["# Edited\n"]


def test_other_images_of_the_same_name_are_refused(stills, tmp_path):
    other = shutil.copytree(stills.folder, tmp_path / "other")
    with h5py.File(next(other.glob("stills_data/frames_*.h5")), "r+") as file:
        file.visititems(
            lambda _, each: (
                each.write_direct(each[()][..., ::-1].copy())
                if getattr(each, "ndim", 0) > 2
                else None
            )
        )
    with pytest.raises(exabragg.InputError, match="does not have the pixels that were refined"):
        exabragg.twin(stills.refined, tmp_path / "twin", images=other)


def test_a_stream_of_many_panels_spectra_and_lattices_whose_images_have_moved(tmp_path):
    beam = 'spectrum = {shape = "sase", energy_eV = 9500, bandwidth_eV = 25, channels = 12}'
    parts = {"d_min_A": 5, "shots": "lattices = 2", "crystal": FEW["crystal"], "beam": beam}
    stills = Stills(tmp_path / "old", 2, 0, 0, **parts)
    stream = stills.folder / "run.stream"
    stream.write_text(
        streams.head(streams.geometry_of(stills)) + "".join(streams.chunks_of(stills))
    )
    settings = QUICK | {"free": ["domain_shape"]}
    refined = exabragg.refine(
        stream, output=tmp_path / "refined", amplitudes=stills.mtz, settings=settings
    )
    stream.unlink()
    moved = stills.folder.rename(tmp_path / "moved")
    with pytest.raises(exabragg.InputError, match="give images, the folder"):
        exabragg.twin(refined, tmp_path / "twin")
    made = exabragg.twin(refined, tmp_path / "twin", images=moved, count=5)
    assert made.background_errors.max() < 0.03
    assert made.correlations.min() > 0.95
    labels = exabragg.Series.from_job(made.job).batch(range(5))[1]
    assert labels["lattices"].tolist() == [2] * 5
    assert np.abs(labels["weights"][0] - labels["weights"][2]).max() > 0.01


def test_a_refinement_of_the_last_release(released, tmp_path):
    folder = shutil.copytree(released / "b7a8de7", tmp_path / "released")
    made = exabragg.twin(folder / "refined", tmp_path / "twin", images=folder)
    assert made.background_errors.max() < 0.03
    assert made.correlations.min() > 0.98
