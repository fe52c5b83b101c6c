"""Shadows, saturation and the gain, as the images themselves show them."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage

import exabragg
from exabragg._native import _render
from exabragg._refine.pixel_file import BOX, PixelFile, Pixels
from exabragg._refine.preparing.saturation import ceiling_of
from exabragg._refine.preparing.shadows import Probes, Rings, shadows_in
from exabragg._refine.readout import read_noise_of
from exabragg._refine.solving.trust import under_ice
from stills import FEW, Stills

SIDE = 240
DETECTOR = exabragg.Detector.named("square", size=SIDE, pixel_size_mm=0.5, distance_mm=80)
Y, X = np.mgrid[:SIDE, :SIDE] + 0.5 - SIDE / 2
R = np.hypot(X, Y)
SHADOWS = {
    "none": R < 0,
    "beamstop": (R < 25) | ((abs(Y) < 6) & (X < 0)),
    "nozzle": abs(X - 10) < 0.4 * (Y - 40),
    "half": X + Y > 10,
    "cone": R > 125,
}


def beam_of(kahn_factor):
    return exabragg.Beam(energy_eV=9500, photons=1e12, spot_size_um=2, kahn_factor=kahn_factor)


@pytest.fixture(scope="module")
def waters():
    """Backgrounds with a mean of 1, for each degree of polarization."""
    water = exabragg.Background.from_material("water", thickness_mm=0.003, beam=beam_of(1))
    images = (exabragg.Simulator(DETECTOR).render(beam_of(k), background=water) for k in (0, 1))
    return [np.reshape(image, R.shape) / np.mean(image) for image in map(np.asarray, images)]


def found_in(means, random, read_noise=0, shadow=SHADOWS["none"]):
    """The shadows that are found, in images with spots on these backgrounds."""
    images, seen = [], []
    for mean in means:
        spots = np.zeros(R.shape)
        spots[*random.integers(SIDE, size=(2, 150))] = 200 * random.exponential(size=150)
        seen += [*np.flatnonzero(spots * ~shadow)]
        counts = random.poisson(mean * (1 + ndimage.gaussian_filter(spots, 0.7) / np.mean(mean)))
        images.append((counts + read_noise * random.normal(size=R.shape)).ravel())
    rings = Rings(Probes(DETECTOR), np.zeros(3), beam_of(1))
    return np.reshape(shadows_in(rings, images, np.array(seen))[0], (-1, *R.shape))


@pytest.mark.parametrize("name", SHADOWS)
@pytest.mark.parametrize(("level", "passed", "count"), [(0.3, 0, 16), (3, 0.05, 2), (300, 0.3, 1)])
def test_shadows_are_found_and_little_else(waters, name, level, passed, count):
    shadow, random = SHADOWS[name], np.random.default_rng(0)
    found = found_in([level * waters[1] * np.where(shadow, passed, 1)] * count, random, 0, shadow)
    assert found[:, shadow].sum() >= 0.97 * count * shadow.sum()
    assert not found[:, ~ndimage.binary_dilation(shadow, np.ones((3, 3)), 12)].any()


@pytest.mark.parametrize("name", ["none", "beamstop"])
@pytest.mark.parametrize(("level", "count"), [(0.5, 16), (10, 4), (300, 1)])
def test_a_dimmed_region_that_has_spots_is_kept_but_for_its_shadows(waters, name, level, count):
    shadow, dimmed = SHADOWS[name], X < -SIDE / 6
    means = [level * waters[1] * np.where(dimmed, 0.5, 1) * ~shadow] * count
    found = found_in(means, np.random.default_rng(0), 0, shadow)
    assert found[:, shadow].sum() >= 0.97 * count * shadow.sum()
    assert not found[:, ~ndimage.binary_dilation(shadow, np.ones((3, 3)), 12)].any()
    without_spots = found_in(means, np.random.default_rng(0), 0, shadow | dimmed)
    assert without_spots[:, dimmed].mean() > 0.3


def test_a_shadow_that_moves_is_found_in_its_own_image(waters):
    means = [10 * waters[1] * ~(SHADOWS["nozzle"] & (n == 2)) for n in range(6)]
    found = found_in(means, np.random.default_rng(0))
    assert found[2, SHADOWS["nozzle"]].mean() > 0.99
    assert not np.delete(found, 2, axis=0).any()


@pytest.mark.parametrize("seed", range(12))
def test_an_image_without_shadows_keeps_all_its_pixels(waters, seed):
    """It has any level, read noise and polarization, rings of ice, and a jet's streak."""
    random = np.random.default_rng(seed)
    ice = sum(np.exp(-0.5 * ((R - r) / random.uniform(0.5, 3)) ** 2) for r in (57, 61, 66, 90))
    streak = 30 * np.exp(-0.5 * (Y / 2) ** 2 - R / 30)
    mean = 10 ** random.uniform(-2, 3) * (waters[seed % 2] + seed % 3 * 2 * ice + streak)
    found = found_in([mean] * 4, random, 0.3 * (seed % 4 == 0))
    assert not found[:, R > 15].any()  # Nearer the beam, the streak fills most of a ring.


@pytest.mark.parametrize("seed", range(20))
def test_a_limit_is_found_only_where_values_pile_up(seed):
    random = np.random.default_rng(seed)
    gain, pixels = random.choice([1, 7]), np.arange(20_000)
    values = gain * random.poisson(3 + 30 * random.pareto(1.2, len(pixels))).astype(float)
    assert ceiling_of(pixels, values) == np.inf
    limit = np.sort(values)[-random.integers(3, 300)]
    assert ceiling_of(pixels, values.clip(max=limit)) <= limit
    assert np.mean(values >= ceiling_of(pixels, values.clip(max=limit))) < 1.3 * np.mean(
        values >= limit
    )
    limits = np.sort(values)[-200] * random.uniform(0.95, 1, len(values))
    assert 0.8 * limits.min() < ceiling_of(pixels, values.clip(max=limits)) <= limits.min()


def test_a_ceiling_is_found_however_many_pixels_reach_it():
    values = np.random.default_rng(0).exponential(1000, 500_000).round()
    assert ceiling_of(np.arange(len(values)), values.clip(max=2500)) <= 2500


def test_shaded_and_saturated_pixels_are_not_saved(tmp_path):
    def counts_of(name, **options):
        exabragg.save_pixels(*stills.files, tmp_path / name, **options)
        file = PixelFile(tmp_path / name)
        pixels = file.read(file.parts)
        return pixels.counts, file.detector._layout.pixels_by_box(pixels.boxes["box"].astype(int))

    stills = Stills(tmp_path, 2, **FEW)
    true, pixels = counts_of("true.h5")
    assert np.isfinite(true).all()
    shadow, limit = np.zeros((300, 300), bool), int(np.sort(true)[-40])
    shadow[:120, 130:170] = True
    for frame in range(2):
        stills.change_frame(frame, lambda counts: (counts * ~shadow).clip(max=limit))
    counts, _ = counts_of("spoilt.h5")
    assert np.isnan(counts[shadow.ravel()[pixels] | (true >= limit)]).all()
    far = ~ndimage.binary_dilation(shadow, np.ones((3, 3)), 12).ravel()[pixels] & (
        true < 0.9 * limit
    )
    np.testing.assert_array_equal(counts[far], true[far])
    kept, _ = counts_of("kept.h5", settings={"pixels": {"find_shadows": False}})
    assert (kept[shadow.ravel()[pixels]] == 0).all()


@pytest.mark.parametrize(("boxes", "scatter"), [(150, 0.1), (400, 0.5), (2000, 1)])
def test_ice_is_told_from_backgrounds_that_only_scatter(boxes, scatter):
    """Every tenth of the images has rings, and a few boxes have the wings of very bright spots."""
    random, owners = np.random.default_rng(0), np.arange(200).repeat(boxes)
    lengths = np.cbrt(random.uniform(0.2**3, 0.3**3, len(owners)))
    measured = np.ones(len(owners), _render.MEASURED_SPOT)
    measured["background"] = 10 * random.lognormal(0, scatter, len(owners))
    measured["background"] *= np.where(random.random(len(owners)) < 0.01, 30, 1)
    on_ring = np.abs(lengths[:, np.newaxis] - 1 / np.array([3.897, 3.669, 3.441])).min(1) < 0.003
    measured["background"] *= np.where(on_ring & (owners % 10 == 0), 4, 1)
    batch = SimpleNamespace(lengths=lengths, owners=owners, measured=measured, beams=range(200))
    icy = np.bincount(owners, under_ice(batch, np.ones(len(owners), bool))) > 0
    assert icy[::10].mean() > 0.8
    assert not np.delete(icy, np.s_[::10]).any()


def spread_water(spread, fwhm_px, seed):
    """Boxes of background, at a gain of 10."""
    noise = exabragg.Noise(seed=seed, gain=10, point_spread=spread, point_spread_fwhm_px=fwhm_px)
    water = exabragg.Background.from_material(
        "water", thickness_mm=0.0003, beam=beam_of(1), compton=False
    )
    image = exabragg.Simulator(DETECTOR).render(beam_of(1), background=water, noise=noise, shot=0)
    boxes = np.zeros(22 * 22, BOX)
    boxes["box"][:, 2::2] = 10
    counts = np.reshape(image, (24, 10, 24, 10))[1:-1, :, 1:-1].swapaxes(1, 2).astype(np.float32)
    assert counts.mean() > 20
    return Pixels(None, boxes, counts.ravel(), None)


@pytest.mark.parametrize(
    ("spread", "fwhm_px"),
    [(None, None), *(("gauss", w) for w in (0.6, 1, 1.5, 3)), *(("fiber", w) for w in (0.3, 0.8))],
)
def test_the_gain_is_judged_whatever_the_point_spread(spread, fwhm_px):
    pixels = spread_water(spread, fwhm_px, 1)
    assert read_noise_of(pixels, np.array([10.0]), None) is None
    for wrong in (0.5, 200.0):
        with pytest.raises(exabragg.InputError, match="gain of about") as refusal:
            read_noise_of(pixels, np.array([wrong]), None)
        advised = float(str(refusal.value).partition("about ")[2].split()[0])
        assert 6 < advised < 15


@pytest.mark.parametrize("seed", range(4))
def test_under_a_wide_fibre_a_low_gain_is_refused_once_the_read_noise_is_known(seed):
    """The little noise that the fibre leaves could also be read noise, under a far lower gain."""
    pixels = spread_water("fiber", 2, seed)
    assert read_noise_of(pixels, np.array([10.0]), None) is None
    for wrong, read_noise in ((0.5, 0), (200.0, None)):
        with pytest.raises(exabragg.InputError, match="gain of about") as refusal:
            read_noise_of(pixels, np.array([wrong]), read_noise)
        advised = float(str(refusal.value).partition("about ")[2].split()[0])
        assert read_noise_of(pixels, np.array([advised]), None) is None


@pytest.mark.parametrize("background", [0.003, 0.1, 2, 50])
@pytest.mark.parametrize(("spread_px", "read_noise"), [(0, 0), (0, 0.7), (0.6, 0), (0.6, 0.7)])
def test_strong_spots_that_crowd_are_no_wrong_gain(background, spread_px, read_noise):
    random, side = np.random.default_rng(0), 360
    places, spots = random.integers(12, side - 12, (1800, 2)), np.zeros((side, side))
    np.add.at(spots, tuple(places.T), 2e4 * random.exponential(size=len(places)) ** 3)
    photons = random.poisson(ndimage.gaussian_filter(spots, 0.8) + background).astype(float)
    photons = ndimage.gaussian_filter(photons, spread_px) + random.normal(
        0, read_noise, spots.shape
    )
    boxes = np.zeros(len(places), BOX)
    boxes["box"][:, 2::2] = 9
    counts = np.rint([10 * photons[i - 4 : i + 5, j - 4 : j + 5] for i, j in places])
    pixels = Pixels(None, boxes, counts.astype(np.float32).ravel(), None)
    found = read_noise_of(pixels, np.array([10.0]), None)
    if not spread_px:
        if background < 50:
            assert (found or 0) == pytest.approx(read_noise, abs=0.25)
        with pytest.raises(exabragg.InputError, match="gain of about"):
            read_noise_of(pixels, np.array([0.3]), None)
