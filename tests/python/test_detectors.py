"""Detectors from small files written here, by name, and in the job."""

import json
import pickle

import numpy as np
import pytest

from exabragg import Beam, Crystal, Detector, InputError, InputWarning, Scan
from exabragg._job.loader import Job
from small_geoms import GEOM, from_geom, mask_of
from small_jobs import JOB, write_job


def old_expt(folder, panel=None, **models):
    """An experiment with no hierarchy, with nulls, and with its sensor in the strategy."""
    panel = {
        "fast_axis": [1, 0, 0],
        "slow_axis": [0, -1, 0],
        "origin": [-20, 20, -50],
        "image_size": [400, 300],
        "pixel_size": [0.1, 0.1],
        "mask": None,
        "px_mm_strategy": {"type": "ParallaxCorrectedPxMmStrategy", "mu": 4, "t0": 0.32},
    } | (panel or {})
    models = {
        "detector": {"panels": [panel]},
        "beam": {"direction": [0, 0, 1], "wavelength": 1.0, "polarization_fraction": 0.2},
        "crystal": dict(
            zip((f"real_space_{e}" for e in "abc"), np.diag([9, 10, 11]).tolist(), strict=True)
        ),
        "goniometer": {"rotation_axis": [0, 2, 0], "setting_rotation": None},
        "scan": {"image_range": [5, 8], "oscillation": [10, 0.5]},
    } | models
    content = {"experiment": [dict.fromkeys(models, 0)]} | {k: [v] for k, v in models.items()}
    (folder / "old.expt").write_text(json.dumps(content))
    return folder / "old.expt"


def test_an_old_experiment(tmp_path):
    path = old_expt(tmp_path)
    detector = Detector.from_file(path)
    assert (detector.thickness_mm, detector.attenuation_length_mm) == (0.32, 0.25)
    scan = Scan.from_file(path, image=7, steps=3)
    assert (scan.axis.tolist(), scan.start_deg, scan.width_deg, scan.steps) == (
        [0, 1, 0],
        11,
        0.5,
        3,
    )
    beam = Beam.from_file(path, fluence_per_m2=1)
    assert beam.kahn_factor == pytest.approx(0.6)
    assert np.abs(beam.polarization_axis).tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    "models",
    [
        {"imageset": {"images": ["a.cbf"], "dx": "dx.pickle", "dy": "dy.pickle"}},
        {"panel": {"px_mm_strategy": {"type": "OffsetParallaxCorrectedPxMmStrategy"}}},
    ],
)
def test_distortion_maps_get_a_warning(models, tmp_path):
    with pytest.warns(InputWarning, match=r"old\.expt has distortion maps.*not applied"):
        Detector.from_file(old_expt(tmp_path, **models))


def test_a_scan_of_one_image_has_its_width(tmp_path):
    scan = {"image_range": [1, 1], "properties": {"oscillation": [5], "oscillation_width": [0.2]}}
    assert Scan.from_file(old_expt(tmp_path, scan=scan)).width_deg == 0.2


def test_a_files_sensor_can_be_replaced(tmp_path):
    path = old_expt(tmp_path)
    assert Detector.from_file(path).layers > 1
    assert Detector.from_file(path, layers=1).layers == 1
    thin = Detector.from_file(path, thickness_mm=0)
    assert (thin.thickness_mm, thin.layers) == (0, 1)
    assert Detector.from_file(path, material="cdte").attenuation_length_mm is None
    path = old_expt(tmp_path, {"px_mm_strategy": None, "thickness": 0.5, "material": "Si"})
    assert Detector.from_file(path).thickness_mm == 0
    assert Detector.from_file(path, thickness_mm=1).material == "Si"
    with pytest.raises(InputError, match="thickness_mm"):
        Detector.from_file(path, material="Si")


@pytest.mark.parametrize(
    ("panel", "message"),
    [
        ({"origin": [0, 0]}, r"panels\.0\.origin"),
        ({"origin": [0, 0, float("nan")]}, "finite"),
        ({"fast_axis": [0, 0, 0]}, "no direction"),
        ({"slow_axis": [1, 0, 0]}, "perpendicular"),
        ({"image_size": [0, 0]}, "size"),
    ],
)
def test_wrong_experiments_are_explained(panel, message, tmp_path):
    with pytest.raises(InputError, match=rf"old\.expt.*{message}"):
        Detector.from_file(old_expt(tmp_path, panel))


def test_a_named_detector_is_placed_by_its_beam_centre():
    detector = Detector.named("pilatus_6m", distance_mm=250, beam_centre_px=(1200, 1300))
    assert detector.shape == (1, 2527, 2463)
    assert detector.panels[0].origin_mm == pytest.approx([-206.4, 223.6, -250])
    assert pickle.loads(pickle.dumps(detector)).material == "Si"
    with pytest.raises(InputError, match="Eiger 16M"):
        Detector.named("Eiger", distance_mm=100)


@pytest.mark.parametrize("share", [0, 0.02, 0.4])
def test_bad_pixels_become_boxes(share, tmp_path):
    mask = np.random.default_rng(0).random((2, 20, 10)) < share
    assert np.array_equal(mask_of(from_geom(tmp_path, GEOM).with_bad_pixels(mask)), mask)


def test_a_mask_of_good_pixels_is_doubted(tmp_path):
    with pytest.warns(InputWarning, match="invert"):
        detector = from_geom(tmp_path, GEOM).with_bad_pixels(np.ones((40, 10), dtype=bool))
    assert len(detector.masked) == 2


def detector_job(folder, keys):
    return Job(write_job(folder, replace={JOB[JOB.index("[[detector") :]: f"[detector]\n{keys}"}))


def test_the_job_table(tmp_path):
    np.save(tmp_path / "bad.npy", np.eye(8))
    keys = "name='square'\nsize=8\npixel_size_mm=1\ndistance_mm=50\nmasked=[[0,0,8,0,1]]"
    assert mask_of(detector_job(tmp_path, keys + "\nbad_pixels='bad.npy'").detector).sum() == 15
    for keys, message in [
        ("", "detector.panels is missing"),
        ("name='Eiger 16M'", "distance_mm is missing"),
        ("name='Eiger 16M'\ndistance_mm=100\nsize=5", "remove"),
        ("name='Eiger 16M'\ndistance_mm=100\nmaterial='lead'", "CdTe"),
        ("file='f.hkl'\ndistance_mm=100", "no use without name"),
        ("file='f.hkl'", "line 1"),
    ]:
        with pytest.raises(InputError, match=message):
            detector_job(tmp_path, keys)


def test_a_job_takes_every_model_from_an_experiment(tmp_path):
    path = old_expt(tmp_path)
    job = write_job(tmp_path)
    job.write_text(
        "beam = {file = 'old.expt', fluence_per_m2 = 1e24}\n"
        "crystal = {file = 'old.expt', domain_size_A = 100}\n"
        "scan = {file = 'old.expt', image = 6}\n"
        "detector.file = 'old.expt'\n"
        "structure_factors.files = ['f.hkl']\n"
    )
    shot = Job(job).shot(0)
    assert (shot.scan.start_deg, shot.beam.wavelengths_A[0]) == (10.5, 1)
    assert np.array_equal(shot.lattices[0].b_A, Crystal.from_file(path, cells=(1, 1, 1)).b_A)
