"""Counts, against the distributions and closed forms that define each step."""

import math
import pickle

import numpy as np
import pytest

from exabragg import (
    Background,
    Beam,
    Detector,
    InputError,
    InputWarning,
    Noise,
    Panel,
    Simulator,
    Whitelist,
)

SIDE = 512
EVERY_EFFECT = {"flicker": 0.02, "calibration": 0.03, "gain": 1.7, "offset": 40, "read_noise": 3}
FIBER = {"point_spread": "fiber", "point_spread_fwhm_px": 1.5, "point_spread_radius_px": 10}
GAUSS = {"point_spread": "gauss", "point_spread_fwhm_px": 2}
BEAM = Beam(wavelengths_A=[1.3], fluence_per_m2=1e24)
HAZE = Background(stol_per_A=[0, 0.1, 0.2, 0.5], amplitudes=[0, 9, 1, 3], molecules=3e9)


def detector_of(*sizes, **arguments):
    panels = [
        Panel(
            origin_mm=[-3, 3 - 9 * i, -40],
            fast_axis=[1, 0, 0],
            slow_axis=[0, -1, 0],
            pixel_size_mm=0.2,
            size=size,
        )
        for i, size in enumerate(sizes)
    ]
    return Detector(panels, **arguments)


def counts_of(photons, shot=0, **noise):
    """For photons as [panel, slow, fast]."""
    simulator = Simulator(detector_of(*[photons.shape[:0:-1]] * len(photons)))
    return np.asarray(simulator._count(photons, Noise(**{"seed": 1} | noise), shot))


def flat_field(mean, **noise):
    return counts_of(np.full((2, SIDE, SIDE), float(mean)), **noise)


def render(detector, noise, shot=0, **arguments):
    simulator = Simulator(detector, **arguments)
    return np.asarray(simulator.render(BEAM, background=HAZE, noise=noise, shot=shot))


def assert_moments(values, mean, variance):
    """To 4.5 standard errors."""
    squares = (values.astype(float) - mean) ** 2
    assert abs(values.mean() - mean) < 4.5 * math.sqrt(variance / values.size)
    assert abs(squares.mean() - variance) < 4.5 * squares.std() / math.sqrt(values.size)


def assert_independent(first, second):
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 4.5 / math.sqrt(first.size)


def assert_fits(observed, expected):
    """Pearson's test, made normal by Wilson and Hilferty's cube root."""
    freedom = len(expected) - 1
    root = (((observed - expected) ** 2 / expected).sum() / freedom) ** (1 / 3)
    assert abs(root - 1 + 2 / (9 * freedom)) < 4.5 * math.sqrt(2 / (9 * freedom))


@pytest.mark.parametrize("mean", [0.01, 0.3, 1, 4.5, 9.999, 10, 14.03, 47.5, 1e3, 123456.7, 1e7])
def test_counts_have_the_poisson_distribution(mean):
    counts = flat_field(mean).ravel()
    reach = 9 * math.sqrt(mean) + 9
    values = np.arange(max(0, int(mean - reach)), int(mean + reach))
    logs = [k * math.log(mean) - mean - math.lgamma(k + 1) for k in values.tolist()]
    expected = counts.size * np.exp(logs)
    observed = np.bincount(counts - values[0], minlength=len(values))
    assert len(observed) == len(values)
    # Value by value, which shows a comb, and in 30 classes, which shows a shift or a skew.
    starts = np.flatnonzero(expected > 10)
    starts[0] = 0
    for edges in (starts, starts[:: max(1, len(starts) // 30)]):
        assert_fits(np.add.reduceat(observed, edges), np.add.reduceat(expected, edges))
    assert_moments(counts, mean, mean)


def test_counts_beyond_float32_keep_their_variance_and_every_value():
    counts = flat_field(1e9 + 0.5)
    assert_moments(counts, 1e9 + 0.5, 1e9)
    assert_fits(np.bincount(counts.ravel() % 128), np.full(128, counts.size / 128))


@pytest.mark.parametrize(("least", "most"), [(1e-3, 10), (9, 11), (10, 3e6)])
def test_float32_draws_the_counts_of_float64(least, most):
    """A mean that float32 cannot hold is drawn in float64."""
    means = np.geomspace(least, most, 8 * SIDE**2, dtype=np.float32).astype(float)
    means = means.reshape(2, 2 * SIDE, -1)
    np.testing.assert_array_equal(counts_of(means), counts_of(np.nextafter(means, np.inf)))


def test_no_photons_give_no_counts():
    assert not flat_field(0, flicker=0.5, calibration=0.5, **FIBER).any()


@pytest.mark.parametrize("mean", [2, 200])
def test_noise_is_independent_between_pixels_panels_shots_and_seeds(mean):
    counts = flat_field(mean)
    np.testing.assert_array_equal(flat_field(mean), counts)
    assert_independent(counts[0], counts[1])
    assert_independent(counts[:, 1:], counts[:, :-1])
    assert_independent(counts[..., 1:], counts[..., :-1])
    for other in ({"shot": 1}, {"shot": 2**32}, {"seed": 2}, {"seed": 2**32 + 1}):
        assert_independent(counts, flat_field(mean, **other))
    assert_independent(flat_field(mean, seed=2, shot=0), flat_field(mean, seed=1, shot=1))


def test_flicker_is_drawn_for_each_pixel_and_shot():
    counts = flat_field(1e4, flicker=0.05)
    assert_moments(counts, 1e4, 1e4 + 500**2)
    assert_independent(counts, flat_field(1e4, flicker=0.05, shot=1))


def test_the_gain_map_stays_with_the_pixel():
    def gains(**noise):
        return flat_field(1e6, calibration=0.03, **noise) / flat_field(
            1e6, seed=noise.get("seed", 1), shot=noise.get("shot", 0)
        )

    first = gains()
    assert_moments(first, 1, 0.03**2)
    np.testing.assert_allclose(gains(seed=5, shot=9), first, atol=3e-6)
    assert_independent(first, gains(calibration_seed=1))
    assert_independent(first[0], first[1])


def test_gain_and_offset_act_on_the_same_photons():
    np.testing.assert_array_equal(flat_field(7, gain=3, offset=40), 3 * flat_field(7) + 40)


def test_rounding_keeps_the_mean():
    counts, wanted = flat_field(0.5, gain=0.3), 0.3 * flat_field(0.5)
    assert np.abs(counts - wanted).max() < 1
    assert_moments(counts - wanted, 0, (wanted % 1 * (1 - wanted % 1)).mean())


def test_read_noise_is_normal():
    counts = flat_field(0, offset=1e5, read_noise=1e4).ravel()
    edges = np.linspace(-4, 4, 81)
    below = [0, *(math.erfc(-edge / math.sqrt(2)) / 2 for edge in edges), 1]
    observed = np.bincount(np.searchsorted(1e5 + 1e4 * edges, counts + 0.5))
    assert_fits(observed, counts.size * np.diff(below))
    assert_moments(flat_field(0, offset=40, read_noise=3), 40, 9 + 1 / 6)


def test_read_noise_never_makes_a_pixel_look_masked():
    with pytest.warns(InputWarning, match="leave the offset out, or give 9 or more"):
        assert flat_field(0, offset=0, read_noise=3).min() == 0


@pytest.mark.parametrize("read_noise", [0.1, 1, 30])
def test_read_noise_gets_an_offset_that_keeps_the_mean(read_noise):
    noise = Noise(seed=1).replace(read_noise=read_noise)
    assert noise.offset == np.ceil(7 * read_noise)
    assert pickle.loads(pickle.dumps(noise)).replace(read_noise=0).offset == 0
    assert noise.replace(offset=300).replace(read_noise=2).offset == 300
    counts = flat_field(0.05, read_noise=read_noise)
    assert counts.mean() - noise.offset == pytest.approx(
        0.05, abs=4 * counts.std() / counts.size**0.5
    )


@pytest.mark.parametrize("spread", [{}, GAUSS])
@pytest.mark.parametrize("mean", [1e11, 1e19, 1e300])
def test_counts_never_wrap(mean, spread):
    assert (counts_of(np.full((1, 9, 9), mean), **spread) == 2**31 - 1).all()


def test_saturated_pixels_hold_the_saturation_value():
    np.testing.assert_array_equal(flat_field(100, saturation=105), flat_field(100).clip(max=105))


def shares(shape, width, radius):
    """By summing the function itself over each pixel, not by its integral."""
    fine = 41
    x = (np.arange((2 * radius + 1) * fine) + 0.5) / fine - radius - 0.5
    halves = (x[:, None] ** 2 + x**2) / (width / 2) ** 2
    values = 0.5**halves if shape == "gauss" else (1 + (2 ** (2 / 3) - 1) * halves) ** -1.5
    sums = values.reshape(2 * radius + 1, fine, -1, fine).sum(axis=(1, 3))
    return sums / sums.sum()


@pytest.mark.parametrize(("shape", "width", "radius"), [("gauss", 2, 5), ("fiber", 1.5, 10)])
def test_point_spread_has_its_shape_and_conserves_photons(shape, width, radius):
    photons = np.zeros((1, 45, 70))
    photons[0, 23, 31] = 1e8
    counted = counts_of(photons).sum()
    spread = counts_of(
        photons, point_spread=shape, point_spread_fwhm_px=width, point_spread_radius_px=radius
    )[0]
    window = spread[23 - radius : 24 + radius, 31 - radius : 32 + radius]
    assert window.sum() == spread.sum() == pytest.approx(counted, rel=1e-6)
    np.testing.assert_allclose(window, counted * shares(shape, width, radius), rtol=2e-3, atol=2)


def test_point_spread_conserves_single_photons():
    photons = np.pad(np.full((1, 400, 400), 0.05), [(0, 0), (10, 10), (10, 10)])
    counted = counts_of(photons).sum()
    assert abs(counts_of(photons, **FIBER).sum() - counted) < 4.5 * math.sqrt(counted)


@pytest.mark.parametrize("size", [(37, 21), (1, 30), (3, 2)])
def test_point_spread_is_a_convolution_within_each_panel(size):
    photons = 1e6 * np.random.default_rng(0).random((3, *size)) ** 8
    photons[1] = 0
    padded = np.pad(counts_of(photons), [(0, 0), (10, 10), (10, 10)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (21, 21), axis=(1, 2))
    wanted = (windows * shares("fiber", 1.5, 10)).sum(axis=(3, 4))
    spread = counts_of(photons, **FIBER)
    np.testing.assert_allclose(spread, wanted, rtol=3e-4, atol=1)
    assert not spread[1].any()


def test_point_spread_does_not_wrap_round():
    photons = np.zeros((1, 40, 40))
    photons[0, 20, -1] = 1e9
    spread = counts_of(photons, **FIBER)[0]
    assert spread[10:31, -11:].all()
    assert np.count_nonzero(spread) == 21 * 11


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("effects", [{}, EVERY_EFFECT, GAUSS, EVERY_EFFECT | FIBER])
def test_a_whitelist_gives_the_full_image_s_counts(effects, exact):
    masked = [[0, 5, 9, 0, 45], [1, 0, 33, 7, 8], [0, 7, 12, 3, 4]]
    detector = detector_of([150, 45], [33, 70], masked=masked)
    noise = Noise(seed=3, **effects)
    full = render(detector, noise, 4, exact=exact)
    assert full.dtype == np.int32
    for count in (0, 1, 12, 5000):
        pixels = np.random.default_rng(count).integers(0, full.size, count)
        listed = render(detector, noise, 4, exact=exact, policy=Whitelist(pixels))
        np.testing.assert_array_equal(listed, full[pixels])


@pytest.mark.parametrize("exact", [False, True])
def test_rendered_counts_are_those_of_the_rendered_photons(exact):
    simulator = Simulator(detector_of([150, 45]), exact=exact)
    photons = np.asarray(simulator.render(BEAM, background=HAZE))
    assert photons.min() < 1 < 20 < photons.max()
    for effects in (GAUSS, {}, FIBER, EVERY_EFFECT):
        noise = Noise(seed=3, **effects)
        counts = np.asarray(simulator.render(BEAM, background=HAZE, noise=noise, shot=2))
        # Given photons are spread in float64, so a rare value is rounded the other way.
        slack = 0 if exact or noise.point_spread is None else 3
        assert np.abs(counts - np.asarray(simulator._count(photons, noise, 2))).sum() <= slack
    np.testing.assert_array_equal(simulator.render(BEAM, background=HAZE), photons)


@pytest.mark.parametrize("brighter", [1, 1e4, 1e9])
def test_plain_counts_saturate_and_are_masked(brighter):
    masked = [[0, 63, 65, 0, 45], [0, 0, 150, 44, 45]]
    simulator = Simulator(detector_of([150, 45], masked=masked))
    haze = HAZE.replace(molecules=brighter * HAZE.molecules)
    photons = np.asarray(simulator.render(BEAM, background=haze))
    noise = Noise(seed=3, saturation=min(int(np.median(photons)), 2**31 - 1))
    counts = np.asarray(simulator.render(BEAM, background=haze, noise=noise, shot=2))
    np.testing.assert_array_equal(counts, simulator._count(photons, noise, 2))
    assert counts.max() == noise.saturation
    assert (counts == -1).sum() == 2 * 44 + 150


def test_a_whitelist_follows_a_change_of_radius():
    detector, pixels = detector_of([150, 45]), [3000, 7, 3000]
    simulator = Simulator(detector, policy=Whitelist(pixels))
    for radius in (2, 30, 1):
        noise = Noise(seed=1, gain=100, **FIBER | {"point_spread_radius_px": radius})
        counts = simulator.render(BEAM, background=HAZE, noise=noise, shot=0)
        np.testing.assert_array_equal(counts, render(detector, noise).ravel()[pixels])


def test_a_whitelist_needs_no_memory_for_the_rest_of_a_vast_detector():
    detector = detector_of([2**19, 2**19], masked=[[0, 5, 6, 0, 1]])
    pixels = np.concatenate([np.arange(200), 2**32 + np.arange(200)])
    noise = Noise(seed=1, offset=1e6, read_noise=1e4, **FIBER)
    counts = render(detector, noise, policy=Whitelist(pixels))
    assert np.flatnonzero(counts < 0).tolist() == [5]
    assert_independent(counts[6:200], counts[206:])


@pytest.mark.parametrize("effects", [{}, EVERY_EFFECT | FIBER])
def test_masked_pixels_are_marked_and_change_no_others(effects):
    masked = [[0, 5, 9, 0, 45], [1, 0, 50, 7, 9], [0, 7, 12, 3, 4], [1, 3, 3, 0, 9]]
    noise = Noise(seed=3, **effects)
    wanted = render(detector_of([50, 45], [50, 45]), noise)
    for panel, left, right, top, bottom in masked:
        wanted[panel, top:bottom, left:right] = -1
    counts = render(detector_of([50, 45], [50, 45], masked=masked), noise)
    np.testing.assert_array_equal(counts, wanted)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seed": -1}, "noise.seed = -1"),
        ({"seed": 1.5}, "noise.seed = 1.5"),
        ({"flicker": 3}, "noise.flicker = 3"),
        ({"calibration": math.nan}, "noise.calibration = nan"),
        ({"calibration_seed": 0}, "noise.calibration_seed has no use without calibration"),
        ({"point_spread": "gauss"}, "noise.point_spread_fwhm_px is missing"),
        ({"point_spread_fwhm_px": 1}, "fwhm_px has no use without point_spread"),
        ({"point_spread_radius_px": 1}, "radius_px has no use without point_spread"),
        (GAUSS | {"point_spread": "fibre"}, "give one of gauss, fiber"),
        (GAUSS | {"point_spread_fwhm_px": 0}, "noise.point_spread_fwhm_px = 0"),
        (GAUSS | {"point_spread_radius_px": 2**40}, "from 1 to 256"),
        ({"gain": 0}, "noise.gain = 0"),
        ({"offset": -1}, "noise.offset = -1"),
        ({"read_noise": -1}, "noise.read_noise = -1"),
        ({"saturation": 2**31}, "noise.saturation = 2147483648"),
        ({"saturation": 40, "offset": 40}, "saturates every pixel"),
    ],
)
def test_wrong_noise_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Noise(**{"seed": 1} | arguments)


def test_wrong_calls_are_refused():
    detector, noise = detector_of([3, 2]), Noise(seed=1)
    listed = Simulator(detector, policy=Whitelist([1]))
    for call, message in [
        (lambda: render(detector, noise, -1), "shot = -1"),
        (lambda: render(detector, noise, 2**48), "shot = 281474976710656"),
        (lambda: render(detector, None, 1), "no use without noise"),
        (lambda: render(detector, 1), "give an exabragg.Noise"),
        (lambda: listed._count([1, 2], noise), "give 1 numbers"),
        (lambda: listed._count([-1], noise), r"photons\[0\] = -1"),
        (lambda: listed._count([math.nan], noise), r"photons\[0\] = nan"),
        (lambda: listed._count([1], noise.replace(**GAUSS)), "whole detector"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_noise_survives_pickling():
    noise, detector = Noise(seed=2**62, **EVERY_EFFECT | GAUSS), detector_of([9, 9])
    copy = pickle.loads(pickle.dumps(noise))
    np.testing.assert_array_equal(render(detector, copy), render(detector, noise))


def philox(counter, key):
    a, b, c, d = counter
    for step in range(10):
        low, high = key[0] + step * 0x9E3779B9, key[1] + step * 0xBB67AE85
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        words = (second >> 32) ^ b ^ low, second, (first >> 32) ^ d ^ high, first
        a, b, c, d = (word % 2**32 for word in words)
    return a, b, c, d


def test_the_generator_is_philox():
    """The model above gives Random123's known answers, and the counts follow from the model."""
    assert philox([0] * 4, [0] * 2) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)
    ones = [2**32 - 1]
    assert philox(ones * 4, ones * 2) == (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)
    key = [0xA4093822, 0x299F31D0]
    pi = [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344]
    assert philox(pi, key) == (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1)

    pixels = np.random.default_rng(0).integers(0, 2**38, 300).tolist()
    simulator = Simulator(detector_of([2**19, 2**19]), policy=Whitelist(pixels))
    counts = simulator._count([9.5] * 300, Noise(seed=key[1] << 32 | key[0]), 5 << 32 | 6)
    words = [philox([pixel % 2**32, pixel >> 32, 6, 3 << 16 | 5], key)[0] for pixel in pixels]
    below = np.cumsum([9.5**k * math.exp(-9.5) / math.factorial(k) for k in range(50)])
    np.testing.assert_array_equal(
        counts, np.searchsorted(below, (np.array(words) / 2**32 + 0.5) % 1)
    )
