"""A crystal with a size: its lit volume, its absorption and its spots' footprints."""

import pickle

import numpy as np
import pytest
from PIL import Image
from scipy.special import erf

import exabragg
from exabragg import Beam, InputError, Scan, Series
from exabragg._datasets.truth.reflections import render
from exabragg._simulation.series.simulator import PlanSimulator
from one_spot import AMPLITUDES, crystal_for, detector_for, image_of, ray_of
from random_samples import random_series, rendered_and_traced

BATH = Beam(wavelength_A=1, fluence_per_m2=1e14)
RAY = ray_of(20, 90)


def photons(beam, ray=RAY, **keys):
    detector = detector_for(ray, pixel_mm=0.2)
    return image_of(detector, beam, crystal_for(ray, **keys), method="continuous").sum()


def lit_volume(beam, **keys):
    return photons(beam, attenuation_per_mm=0, **keys) / photons(BATH, illuminated_volume_um3=1)


# A* at Bragg angles of 0, 15, 30, 45 and 90°: Dwiggins, Acta Cryst. A31, 146 and 395 (1975).
@pytest.mark.parametrize(
    ("body", "mu_r", "expected"),
    [
        ("ellipsoid", 0.5, [2.0755, 2.0647, 2.0340, 1.9901, 1.8964]),
        ("ellipsoid", 1, [4.1237, 4.0304, 3.7917, 3.5048, 3.0090]),
        ("ellipsoid", 1.5, [7.801, 7.377, 6.447, 5.5273, 4.2315]),
        ("cylinder", 0.5, [2.2996, 2.2840, 2.2398, 2.1781, 2.0497]),
        ("cylinder", 1, [5.0907, 4.9323, 4.5439, 4.1022, 3.3886]),
    ],
)
@pytest.mark.parametrize("diameter_um", [2, 100])
def test_absorption_is_that_of_the_tables(body, mu_r, expected, diameter_um):
    keys = {"size_um": diameter_um, "body": body, "body_axes": np.eye(3)[[1, 2, 0]]}
    for theta, a_star in zip([0.5, 15, 30, 45, 89], expected, strict=True):
        ray = ray_of(2 * theta, 90)
        clear, dark = (
            photons(BATH, ray, attenuation_per_mm=mu, **keys)
            for mu in (0, 2e3 * mu_r / diameter_um)
        )
        assert clear / dark == pytest.approx(a_star, rel=0.004)


@pytest.mark.parametrize("opacity", [0.1, 1, 6])
def test_a_slab_absorbs_as_its_closed_form_has_it(opacity):
    beam, secant = BATH.replace(spot_size_um=20), 1 / np.cos(np.radians(50))
    clear, dark = (
        photons(beam, ray_of(50, 60), size_um=(2000, 2000, 200), attenuation_per_mm=mu)
        for mu in (0, opacity / 0.2)
    )
    expected = (np.exp(-opacity) - np.exp(-opacity * secant)) / (opacity * (secant - 1))
    assert dark / clear == pytest.approx(expected, rel=0.002)


def test_a_drop_absorbs_on_the_way_in_and_out():
    import xraylib

    beam = Beam(energy_eV=7000, fluence_per_m2=1e10)
    detector, wavelength_A = detector_for(RAY), beam.wavelengths_A[0]
    dry = crystal_for(RAY, wavelength_A, size_um=1, scale=1e6, gives_background=False)
    wet = dry.replace(drop_um=400, drop_material="C3H8O3", drop_density_g_per_cm3=1.26)
    spot = image_of(detector, beam, wet) - image_of(detector, beam, wet.replace(scale=0))
    kept = spot.sum() / image_of(detector, beam, dry).sum()
    assert kept == pytest.approx(np.exp(-0.0399 * 1.26 * xraylib.CS_Total_CP("C3H8O3", 7)), 0.003)


def test_each_line_is_absorbed_at_its_own_energy():
    crystal = crystal_for(RAY, 1.8, size_um=400, body="ellipsoid", domain_size_A=1e4)
    alone = image_of(detector_for(RAY), Beam(wavelength_A=1.8, fluence_per_m2=1e10), crystal)
    both = Beam(wavelengths_A=[1.8, 0.7], fluence_per_m2=2e10)
    assert image_of(detector_for(RAY), both, crystal).sum() == pytest.approx(alone.sum(), 0.002)


def test_lit_volumes_have_their_closed_forms():
    narrow = BATH.replace(spot_size_um=(10, 20))
    gaussian = narrow.replace(profile="gaussian")
    turned = [[1, 0, 0], [0, 0.8, 0.6], [0, -0.6, 0.8]]
    within = erf(np.sqrt(np.log(2)) * 10 / np.array([10, 20])).prod()
    for beam, keys, expected in [
        (BATH, {"size_um": (10, 20, 30), "body_axes": turned}, 6000),
        (BATH, {"size_um": (10, 20, 30), "body": "ellipsoid"}, 1000 * np.pi),
        (BATH, {"size_um": (10, 20, 30), "body": "cylinder"}, 1500 * np.pi),
        (narrow, {"size_um": (500, 500, 40), "body_axes": turned}, 200 * 40 / 0.8),
        (narrow, {"size_um": 40, "offset_um": (22, 0, 50)}, 3 * 20 * 40),
        (narrow, {"size_um": 8, "body": "ellipsoid", "offset_um": (5, 0, 0)}, np.pi * 8**3 / 12),
        (gaussian, {"size_um": (500, 500, 40)}, 200 * 40),
        (gaussian.replace(aperture_um=10), {"size_um": 40}, 200 * 40),
        (gaussian, {"size_um": 10}, 200 * 10 * within),
        # The top left quarter has 1 of 10 parts of the light, and the top right has 2.
        (narrow.replace(profile=[[1, 2], [3, 4]]), {"size_um": 2, "offset_um": (-3, 3, 0)}, 3.2),
        (narrow.replace(profile=[[1, 2], [3, 4]]), {"size_um": 2, "offset_um": (3, 3, 0)}, 6.4),
        (narrow.replace(profile=np.eye(300, 500)), {"size_um": 40}, 200 * 40),
    ]:
        assert lit_volume(beam, **keys) == pytest.approx(expected, rel=0.002), keys


def test_a_uniform_beam_gives_a_flat_top():
    ray = ray_of(2, 90)
    detector = detector_for(ray, pixel_mm=0.025, distance_mm=30)
    crystal = crystal_for(ray, size_um=(900, 900, 10))
    image = image_of(detector, BATH.replace(spot_size_um=200), crystal)
    assert image[13:19, 13:19] == pytest.approx(image.sum() / 64, rel=0.02)
    assert image[12:20, 12:20].sum() > 0.96 * image.sum()


@pytest.mark.parametrize("seed", range(4))
def test_random_spots_are_those_of_traced_photons(seed, request):
    is_full = request.config.getoption("full")
    for each in range(seed, 120, 4) if is_full else [seed]:
        rendered, traced = rendered_and_traced(random_series(each), 1 << (22 if is_full else 18))
        assert np.linalg.norm(rendered - traced) < 0.01 * np.linalg.norm(traced), each


def lattice(**keys):
    return exabragg.Crystal(
        unit_cell=(20, 25, 30, 90, 90, 90), rotation_deg=(10, 20, 30), domain_size_A=500, **keys
    )


@pytest.fixture(scope="module")
def fixed():
    indices = np.mgrid[-10:11, -12:13, -15:16].reshape(3, -1).T
    detector = exabragg.Detector.named("square", size=128, pixel_size_mm=0.3, distance_mm=60)
    return detector, exabragg.StructureFactors(indices, 100.0 * indices.any(axis=1))


@pytest.mark.parametrize("method", ["continuous", "discrete"])
def test_a_small_crystal_at_a_low_dose_is_ideal(fixed, method):
    beam = Beam(energy_eV=12400, photons=1e7, spot_size_um=10)
    real, ideal = (
        np.asarray(exabragg.Simulator(*fixed).render(beam, lattice(**keys), method=method))
        for keys in ({"size_um": (1, 2, 3)}, {"illuminated_volume_um3": 6})
    )
    assert np.linalg.norm(real - ideal) < 0.002 * np.linalg.norm(ideal)


def sweep(fixed, crystal, **keys):
    beam = Beam(energy_eV=7000, photons=2e11, spot_size_um=(40, 60), profile="gaussian")
    scan = Scan(axis=(1, 0, 0), start_deg=5, width_deg=2.5, travel_um=(0.2, 0, 0))
    return Series(*fixed, beam=beam, crystal=crystal, scan=scan, count=100, **keys)


REAL = lattice(size_um=(150, 80, 120), offset_um=(0, 20, 0), film_um=10)


def test_a_frame_depends_on_neither_the_policy_nor_the_frames_before(fixed):
    keys = {"intensity": {"lognormal": [1, 0.2]}}
    series = sweep(fixed, REAL, **keys)
    frames, labels = series.batch([3, 90, 41])
    whitelist = exabragg.Whitelist(np.arange(5, 128 * 128, 7))
    for row, number in reversed(list(enumerate([3, 90, 41]))):
        image, own = pickle.loads(pickle.dumps(series))[number]
        assert np.array_equal(image, np.asarray(frames)[row])
        assert own["dose_MGy"] == labels["dose_MGy"][row]
        listed, _ = sweep(fixed, REAL, policy=whitelist, **keys)[number]
        assert np.array_equal(listed, np.ravel(image)[whitelist.pixels])
    exact = np.asarray(sweep(fixed, REAL, exact=True, **keys)[3][0])
    assert np.linalg.norm(image - exact) < 1e-5 * np.linalg.norm(exact)


def table_of(series, number):
    simulator = PlanSimulator(series._plan, policy=None, exact=False)
    return render(simulator, series._plan.shot(number), reflections=True)[1]()


def test_the_truths_factors_lead_from_an_ideal_crystal_to_the_real_one(fixed):
    beam = Beam(energy_eV=7000, photons=2e11, spot_size_um=(40, 60))
    scan = Scan(axis=(1, 0, 0), start_deg=5, width_deg=1)

    def rows(crystal):
        point = crystal.replace(illuminated_fwhm_um=0)
        return table_of(Series(*fixed, beam=beam, crystal=point, scan=scan, count=90), 80)

    ideal, real = rows(lattice(illuminated_volume_um3=150 * 80 * 120)), rows(REAL)
    fresh = rows(REAL.replace(fading_A2_per_MGy=0))
    factors = [f"{name}_factor" for name in ("volume", "absorption", "damage")]
    assert len(real) > 10
    assert all((ideal[name] == 1).all() and (real[name] < 1).all() for name in factors)
    product = np.prod([real[name] for name in factors], axis=0)
    assert real["photons"] == pytest.approx(ideal["photons"] * product, rel=1e-4)
    assert real["photons"] == pytest.approx(fresh["photons"] * real["damage_factor"], rel=2e-3)


def test_shoeboxes_hold_the_spots_of_a_large_crystal_off_the_axis():
    detector, crystal = detector_for(RAY), crystal_for(RAY, size_um=300, offset_um=(400, 0, 0))
    image = image_of(detector, BATH, crystal)
    boxes = exabragg.Whitelist.from_spots(detector, BATH, crystal)
    assert image.ravel()[boxes.pixels].sum() == pytest.approx(image.sum(), rel=1e-4)


def test_a_crystal_may_leave_the_beam_for_part_of_a_sweep():
    crystal, beam = (
        crystal_for(RAY, size_um=10, offset_um=(0, 50, 0)),
        BATH.replace(spot_size_um=20),
    )
    scan = Scan(axis=(1, 0, 0), start_deg=-0.5, width_deg=1)
    series = Series(detector_for(RAY), AMPLITUDES, beam=beam, crystal=crystal, scan=scan, count=180)
    assert not np.any(series[0][0])
    assert series.labels(90)["illuminated_volume_um3"] == pytest.approx([1000])
    with pytest.raises(InputError, match=r"misses the crystal.*offset_um"):
        Series(detector_for(RAY), AMPLITUDES, beam=beam, crystal=crystal, scan=scan, count=20)


@pytest.mark.parametrize(
    ("crystal", "others", "message"),
    [
        ({"size_um": 10, "offset_um": (0, 16, 0)}, {}, r"beam of \[20, 20\] µm misses the crystal"),
        ({"size_um": 100, "drop_um": 170}, {}, r"larger than its drop.*at least \[173.4"),
        ({"size_um": 100, "drop_um": 140, "body": "cylinder"}, {}, "larger than its drop"),
        ({"size_um": 9, "drop_um": 30, "film_um": 1}, {}, "drop_um.*film_um"),
        ({"size_um": 9, "drop_material": "oil"}, {}, "drop_material has no use"),
        (
            {"size_um": 9, "film_um": 1, "drop_material": "soup"},
            {},
            "crystal.drop_material = 'soup'",
        ),
        ({"size_um": 9, "illuminated_volume_um3": 9}, {}, "size_um.*illuminated_volume_um3"),
        ({"size_um": 0}, {}, "crystal.size_um = 0"),
        ({"size_um": 9, "body": "sphere"}, {}, "box, ellipsoid, cylinder"),
        ({"size_um": 9, "body_axes": np.ones((3, 3))}, {}, "body_axes.*perpendicular"),
        ({"size_um": 9, "absorption_per_mm": 1}, {}, "give a crystal.attenuation_per_mm"),
        ({"attenuation_per_mm": 1}, {}, "attenuation_per_mm has no use without crystal.size_um"),
        ({"size_um": 500, "illuminated_fwhm_um": 0}, {"oversample": 9}, "absorbs, which the discr"),
        ({"size_um": 90}, {"method": "discrete"}, "size_um.*widens the spots"),
        ({}, {"scan": Scan(axis=(1, 0, 0), start_deg=0, width_deg=1, travel_um=(1, 0, 0))}, "trav"),
    ],
)
def test_impossible_samples_are_refused(crystal, others, message):
    with pytest.raises(InputError, match=message):
        image_of(
            detector_for(RAY), BATH.replace(spot_size_um=20), crystal_for(RAY, **crystal), **others
        )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"profile": "round"}, "uniform, gaussian"),
        ({"profile": np.zeros((2, 2))}, "0 everywhere"),
        ({"profile": [[1, -1]]}, "beam.profile = -1"),
        ({"profile": [1, 2]}, "beam.profile"),
        ({"profile": "gaussian", "spot_size_um": None}, "give beam.spot_size_um"),
        ({"aperture_um": 5}, "aperture_um has no use"),
        ({"profile": [[1, 2]]}, "no use for a crystal without a size"),
    ],
)
def test_impossible_profiles_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        image_of(detector_for(RAY), BATH.replace(**{"spot_size_um": 20} | keys), crystal_for(RAY))


JOB = """
[beam]
energy_eV = 12400
photons = 1e9
spot_size_um = 20
profile = "{}"
[structure_factors]
files = "one.hkl"
[crystal]
unit_cell = [20, 20, 20, 90, 90, 90]
domain_size_A = 500
size_um = 2
offset_um = [3, -3, 0]
[detector]
name = "square"
size = 16
pixel_size_mm = 0.1
distance_mm = 50
"""


def test_a_job_takes_a_picture_as_it_is_usually_saved(tmp_path):
    def volume_with(name):
        (tmp_path / "job.toml").write_text(JOB.format(name))
        return Series.from_job(tmp_path / "job.toml").labels(0)["illuminated_volume_um3"]

    (tmp_path / "one.hkl").write_text("1 0 0 100\n")
    levels = np.array([[10, 20], [30, 40]], np.uint8)
    np.save(tmp_path / "beam.npy", levels)
    Image.fromarray(levels).save(tmp_path / "beam.pgm")
    Image.fromarray(levels).convert("RGBA").save(tmp_path / "beam.png")
    Image.fromarray(levels.astype(np.uint16) * 1000).save(tmp_path / "beam.tif")
    for name in ("beam.npy", "beam.pgm", "beam.png", "beam.tif"):
        assert volume_with(name) == pytest.approx([8 * 1.6], rel=1e-4)
    Image.new("RGB", (2, 2), "red").save(tmp_path / "red.png")
    for name, message in [("red.png", "in colour"), ("one.hkl", "whole PNG"), ("flat", "gaussian")]:
        with pytest.raises(InputError, match=f"beam.profile = .*{message}"):
            volume_with(name)


def test_a_drop_gives_the_background_of_the_liquid_in_the_beam(fixed):
    beam = Beam(energy_eV=12400, photons=1e10, spot_size_um=5)
    crystal = lattice(size_um=(40, 40, 30), scale=0, attenuation_per_mm=0, gives_background=False)
    upright = crystal.replace(body_axes=np.eye(3), drop_um=(900, 900, 130))
    simulator = exabragg.Simulator(*fixed)
    slab = exabragg.Background.from_material("water", thickness_mm=0.1, beam=beam)
    expected = np.exp(-0.1 * 0.284) * np.asarray(simulator.render(beam, background=slab))
    assert np.asarray(simulator.render(beam, upright)) == pytest.approx(expected, rel=0.003)


def test_a_wet_crystal_scatters_diffusely_and_more_so_as_it_burns(fixed):
    def background(crystal, number):
        return np.sum(sweep(fixed, crystal, parts=["background"])[number][1]["background"])

    coated = lattice(size_um=20, body="ellipsoid", film_um=0, fading_A2_per_MGy=20)
    assert background(coated.replace(film_um=None), 0) == 0
    assert background(coated, 30) > 1.05 * background(coated.replace(fading_A2_per_MGy=0), 30) > 0


def test_a_fit_has_the_image_and_the_gradients_of_a_real_crystal(fixed):
    beam = Beam(energy_eV=7000, photons=1e13, spot_size_um=(400, 600))
    crystal = lattice(size_um=(900, 500, 300), film_um=0, gives_background=False)
    image = np.ravel(exabragg.Simulator(*fixed).render(beam, crystal))
    pixels = np.flatnonzero(image > 1e-3 * image.max())
    observed = exabragg.Observation(
        beam=beam,
        crystal=crystal.replace(gives_background=True),
        pixels=pixels,
        photons=1.2 * image[pixels],
    )
    fit = exabragg.Fit(*fixed, [observed], planes=False)
    assert np.asarray(fit.images({})) == pytest.approx(image[pixels], rel=1e-5)
    turn, step = np.array([[0.003, 0.002, 0]]), np.array([[2e-4, 0, 0]])
    _, gradient = fit.loss_and_gradient({"rotation_deg": turn})
    higher, lower = (fit.loss({"rotation_deg": turn + each}) for each in (step, -step))
    assert gradient["rotation_deg"][0, 0] == pytest.approx((higher - lower) / 4e-4, rel=0.02)
