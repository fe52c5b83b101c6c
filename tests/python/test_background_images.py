"""Backgrounds that are given as images, or taken from measured frames."""

import pickle

import numpy as np
import pytest

from commands import run
from exabragg import (
    Background,
    Beam,
    Beamstop,
    Crystal,
    Detector,
    InputError,
    InputWarning,
    Noise,
    Panel,
    Series,
    Simulator,
    Whitelist,
)
from small_jobs import SECOND_PANEL, equal_amplitudes, write_job

BEAM = Beam(energy_eV=9500, photons=1e12, spot_size_um=2)
AXES = {"fast_axis": (1, 0, 0), "slow_axis": (0, -1, 0), "pixel_size_mm": 0.8}
UNEVEN = Detector(
    [
        Panel(origin_mm=(-20, 18, -60), size=(48, 40), **AXES),
        Panel(origin_mm=(22, 18, -55), size=(13, 35), **AXES),
    ],
    thickness_mm=0.45,
    material="Si",
)
IMAGE, OTHER = np.random.default_rng(0).uniform(0, 50, (2, UNEVEN.pixel_count)).astype(np.float32)
AMPLITUDES = equal_amplitudes(8)
CRYSTAL = Crystal(unit_cell=(20, 23, 26, 90, 90, 90), domain_size_A=300, illuminated_volume_um3=1)
WATER = Background.from_material("water", thickness_mm=0.005, beam=BEAM)
STOP = Beamstop(distance_mm=30, radius_mm=2, arm_width_mm=1.5, edge_width_mm=0.3)
SQUARE = Detector.named("square", size=[300, 260], pixel_size_mm=0.3, distance_mm=70)


@pytest.mark.parametrize("exact", [False, True])
def test_an_image_adds_its_photons_to_the_rest(exact):
    render = Simulator(UNEVEN, AMPLITUDES, exact=exact).render
    image = Background.from_image(IMAGE, scale=3)
    wide = Beam(wavelengths_A=[1.5, 0.5], fluence_per_m2=1e24)
    for beam in (BEAM, wide):
        rest = np.asarray(render(beam, CRYSTAL, background=WATER), float)
        both = render(beam, CRYSTAL, background=[image, WATER])
        np.testing.assert_allclose(both, rest + 3 * IMAGE, rtol=1e-6)


def test_a_beamstop_shades_an_image_as_it_does_a_curve():
    render = Simulator(UNEVEN.replace(thickness_mm=0), exact=True).render
    image = Background.from_image(render(BEAM, background=WATER, oversample=1))
    wanted = render(BEAM, background=WATER, beamstop=STOP, oversample=1)
    assert np.sum(np.asarray(wanted) == 0) > 50
    np.testing.assert_allclose(render(BEAM, background=image, beamstop=STOP), wanted, rtol=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_whitelists_and_batches_have_the_bits_of_whole_images(seed):
    random = np.random.default_rng(seed)
    pixels = random.integers(0, UNEVEN.pixel_count, [0, 40, 3000][seed // 2])
    spread = {"point_spread": "gauss", "point_spread_fwhm_px": 1.2} if seed % 2 else {}
    keys = {
        "beam": BEAM,
        "crystal": CRYSTAL,
        "background": [Background.from_image(IMAGE), WATER, Background.from_image(OTHER)],
        "beamstop": STOP,
        "noise": Noise(seed=seed, **spread),
        "background_scale": {"uniform": [[0, 0, 0], [2, 2, 2]]},
        "parts": ["background"],
        "count": 3,
    }
    whole = Series(UNEVEN, AMPLITUDES, **keys)
    images, labels = Series(UNEVEN, AMPLITUDES, policy=Whitelist(pixels), **keys).batch(range(3))
    for n in (2, 0, 1):
        image, own = whole[n]
        np.testing.assert_array_equal(np.asarray(images)[n], np.asarray(image)[pixels])
        np.testing.assert_array_equal(
            np.asarray(labels["background"])[n], np.asarray(own["background"])[pixels]
        )


def test_one_simulator_follows_changes_of_the_image_and_of_the_margin():
    pixels = np.arange(5, 2000, 37)
    listed, whole = Simulator(UNEVEN, policy=Whitelist(pixels)), Simulator(UNEVEN)
    one, other = map(Background.from_image, (IMAGE, OTHER))
    for background, fwhm_px in ((one, 0.5), (one, 2), (other, 2), ([other, one], 0.5)):
        noise = Noise(seed=1, point_spread="gauss", point_spread_fwhm_px=fwhm_px)
        few, every = (s.render(BEAM, background=background, noise=noise) for s in (listed, whole))
        np.testing.assert_array_equal(few, np.asarray(every)[pixels])


def test_in_a_series_it_follows_the_photons_and_stays_on_its_pixels():
    keys = {
        "background": Background.from_image(IMAGE, scale=2),
        "intensity": {"gamma": [1, 0.3]},
        "background_scale": {"list": [1, 5]},
        "distance_mm": {"list": [58, 80]},
    }
    with pytest.warns(InputWarning, match="stays on its pixels"):
        series = pickle.loads(pickle.dumps(Series(UNEVEN, beam=BEAM, count=2, **keys)))
    images, labels = series.batch([0, 1])
    factors = [2, 10] * labels["fluence_per_m2"] / BEAM.fluence_per_m2
    np.testing.assert_allclose(images, np.outer(factors, IMAGE), rtol=1e-6)
    np.testing.assert_allclose(labels["background_molecules"][:, 0], factors)


def test_different_images_have_independent_noise():
    render, level = Simulator(UNEVEN).render, np.full(UNEVEN.pixel_count, 100.0)
    one, other = (
        np.asarray(render(BEAM, background=Background.from_image(each), noise=Noise(seed=0)))
        for each in (level, level + 0.01)
    )
    assert abs(np.corrcoef(one, other)[0, 1]) < 0.1


def test_it_is_a_value():
    given = IMAGE.copy()
    made = Background.from_image(given, scale=2)
    given[:] = 0
    copy = pickle.loads(pickle.dumps(made.replace(scale=4)))
    np.testing.assert_array_equal(copy.image, IMAGE)
    assert (copy.scale, made.replace(image=OTHER).scale, WATER.image) == (4, 2, None)
    assert not copy.image.flags.writeable
    assert b"_experiment" not in pickle.dumps(made)


@pytest.mark.parametrize(
    ("image", "scale", "message"),
    [
        (np.ones((300, 260)), 1, "shape 300 x 260: give the detector's, 1 x 260 x 300"),
        (np.ones(5), 1, "give the detector's"),
        (np.ones(0), 1, "one for each pixel"),
        ([1, np.nan], 1, "at pixel 1"),
        ([1, -1], 1, "background.frame"),
        ([1e300], 1, "at pixel 0"),
        ("image.npy", 1, "a number for each pixel"),
        (np.ones(SQUARE.shape), -1, "background.scale = -1"),
        (np.ones(SQUARE.shape), 1e50, "float32 cannot hold"),
    ],
)
def test_wrong_images_are_refused(image, scale, message):
    with pytest.raises(InputError, match=message):
        Simulator(SQUARE).render(BEAM, background=Background.from_image(image, scale=scale))


def test_a_job_takes_an_image_and_does_not_resume_with_another(tmp_path, capsys):
    image = np.arange(48 * 40 + 13 * 67)
    np.save(tmp_path / "image.npy", image)
    add = f'{SECOND_PANEL}[background]\nimage = "image.npy"\nscale = 2\n[shots]\ncount = 2'
    job = write_job(tmp_path, add=add)
    _, labels = Series.from_job(job, parts="background")[1]
    np.testing.assert_array_equal(labels["background"], 2 * image)
    assert run("check", job) == 0
    assert "an image of 2790 photons a pixel" in capsys.readouterr().out
    command = "simulate", job, "-o", tmp_path / "set.h5"
    assert run(*command, "--shard", "0/2") == 0
    np.save(tmp_path / "image.npy", image + 1)
    assert run(*command, "--resume") == 2
    assert "image.npy" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("water_mm", "noise", "error"),
    [(0.1, {}, 0.03), (0.003, {}, 0.12), (0.02, {"gain": 9, "read_noise": 6}, 0.06)],
)
def test_a_frame_gives_its_background_with_rings_and_shadows(water_mm, noise, error):
    beam = BEAM.replace(photons=2e11)
    background = [
        Background.from_material("water", thickness_mm=water_mm, beam=beam),
        Background.from_material(
            "ice", thickness_mm=water_mm / 10, beam=beam, ring_width_per_A=0.006
        ),
    ]
    detector = SQUARE.replace(masked=[[0, 0, 300, 50, 56]])
    render, noise = Simulator(detector, equal_amplitudes(12)).render, Noise(seed=1, **noise)
    true = np.asarray(render(beam, background=background, beamstop=STOP))
    crystal = CRYSTAL.replace(orientation="random", illuminated_volume_um3=50, domain_size_A=500)
    frame = np.asarray(render(beam, crystal, background=background, beamstop=STOP, noise=noise))
    found = Background.from_frame(frame, detector, beam, gain=noise.gain, offset=noise.offset).image
    assert (frame.max() - noise.offset) / noise.gain > 30 * true.max()
    assert np.linalg.norm(found - true) < error * np.linalg.norm(true)
    assert found.mean() == pytest.approx(true.mean(), rel=0.02)
    assert found[true == 0].mean() < 0.4 * true.mean()


@pytest.mark.parametrize("name", ["frame.h5", "frame.cbf", "frame.npy"])
def test_a_job_takes_a_background_from_a_frame(name, tmp_path):
    head = "beam = {energy_eV = 9500, photons = 1e12, spot_size_um = 2}\n"
    head += 'detector = {name = "square", size = 100, pixel_size_mm = 0.5, distance_mm = 70}\n'
    first, second = tmp_path / "first.toml", tmp_path / "second.toml"
    first.write_text(f'{head}background = {{material = "water", thickness_mm = 0.01}}\n')
    true = np.asarray(Series.from_job(first)[0][0])
    first.write_text(f"{first.read_text()}noise = {{seed = 1, gain = 4}}\n")
    assert run("simulate", first, "-o", tmp_path / name) == 0
    second.write_text(f'{head}background = {{frame = "{name}", gain = 4, scale = 2}}\n')
    assert np.median(abs(Series.from_job(second)[0][0] / (2 * true) - 1)) < 0.02
