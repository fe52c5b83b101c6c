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


@pytest.mark.parametrize("angle", [30, -75, 90, 180])
def test_two_theta_swings_the_beam_centre_up_to_that_angle(angle):
    options = {"distance_mm": 80, "beam_centre_px": (100, 250), "two_theta_deg": angle}
    (panel,) = Detector.named("Pilatus 300K", **options).panels
    centre = panel.origin_mm + 0.172 * (100 * panel.fast_axis + 250 * panel.slow_axis)
    ray = np.array([0, np.sin(np.radians(angle)), -np.cos(np.radians(angle))])
    assert centre == pytest.approx(80 * ray)
    assert panel.fast_axis == pytest.approx([1, 0, 0])
    assert np.cross(panel.fast_axis, panel.slow_axis) == pytest.approx(ray)


@pytest.mark.parametrize(
    ("name", "binning", "shape", "pixel_um", "counted"),
    [
        ("Jungfrau 500k", None, (514, 1030), 75, 514 * 1030),
        ("Jungfrau 1M", None, (1064, 1030), 75, 2 * 514 * 1030),
        ("JUNGFRAU-4M", None, (2164, 2068), 75, 8 * 514 * 1030),
        ("Jungfrau 9M", None, (3264, 3106), 75, 18 * 514 * 1030),
        ("Jungfrau 16M", None, (4432, 4215), 75, 32 * 514 * 1030),
        ("Rayonix MX170-HS", 10, (384, 384), 442.708, 384**2),
        ("Rayonix MX340", 4, (1920, 1920), 177.083, 1920**2),
        ("Rayonix MX425-HS", 8, (1200, 1200), 354.167, 1200**2),
        ("Rayonix MX225-HS", None, (2880, 2880), 78.125, 2880**2),
        ("Rayonix MX300-HS", 3, (2560, 2560), 117.188, 2560**2),
        ("Rayonix MX225", None, (3072, 3072), 73.242, 3072**2),
        ("Rayonix MX300", 4, (2048, 2048), 146.484, 2048**2),
        ("Rayonix MX325", 8, (1024, 1024), 317.383, 1024**2),
    ],
)
def test_jungfraus_and_rayonixes_have_their_published_sizes(
    name, binning, shape, pixel_um, counted
):
    detector = Detector.named(name, distance_mm=100, binning=binning)
    assert detector.shape == (1, *shape)
    assert detector.panels[0].pixel_size_mm == pytest.approx(pixel_um / 1000, rel=1e-5)
    assert np.count_nonzero(~mask_of(detector)) == counted
    assert detector.thickness_mm == (0.32 if pixel_um == 75 else 0)


def test_the_jungfrau_16m_has_its_modules_where_a_measured_one_has_them(inputs):
    measured = Detector.from_file(inputs / "jungfrau16m_stills.expt")._layout.grid_mm(9)
    inner_px = measured[:, 1:-1, 1:-1, :2].reshape(-1, 2) / 0.075 * (1, -1)
    fast, slow = (inner_px - inner_px.mean(axis=0) + (4215 / 2, 4432 / 2)).astype(int).T
    assert not mask_of(Detector.named("Jungfrau 16M", distance_mm=100))[0, slow, fast].any()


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
    swung = detector_job(tmp_path, keys + "\ntwo_theta_deg=90").detector
    assert swung.panels[0].origin_mm == pytest.approx([-4, 50, 4])
    for keys, message in [
        ("", "detector.panels is missing"),
        ("name='Eiger 16M'", "distance_mm is missing"),
        ("name='Eiger 16M'\ndistance_mm=100\nsize=5", "remove"),
        ("name='Eiger 16M'\ndistance_mm=100\nmaterial='lead'", "CdTe"),
        ("file='f.hkl'\ndistance_mm=100", "no use without name"),
        ("file='f.hkl'", "line 1"),
        ("file='f.hkl'\ntwo_theta_deg=10", "two_theta_deg has no use without name"),
        ("name='Eiger 1M'\ndistance_mm=100\ntwo_theta_deg=200", "from -180 to 180"),
        ("name='Eiger 1M'\ndistance_mm=100\nbinning=2", "binning has no use"),
        ("name='Rayonix MX300'\ndistance_mm=100\nbinning=3", "one of 1, 2, 4, 8"),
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
