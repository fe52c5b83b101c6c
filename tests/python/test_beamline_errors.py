"""The errors that do not average out, against closed forms, thin frames and single photons."""

import pickle

import numpy as np
import pytest
from scipy.special import lambertw

from commands import run
from exabragg import (
    Background,
    Beam,
    Crystal,
    Detector,
    InputError,
    Noise,
    Scan,
    Series,
    Simulator,
    Spectrum,
    Truth,
    Whitelist,
)
from exabragg._simulation.sampling import Sampling
from exabragg._simulation.shot import Shot
from norms import error
from small_jobs import equal_amplitudes, reflections_of, write_job

AMPLITUDES = equal_amplitudes(12)
DETECTOR = Detector.named("square", size=150, pixel_size_mm=0.25, distance_mm=70)
BEAM = Beam(energy_eV=9500, photons=1e12, spot_size_um=20, divergence_mrad=0.5)
CRYSTAL = Crystal(
    unit_cell=(40, 45, 50, 90, 90, 90),
    rotation_deg=(20, 35, 50),
    domain_size_A=5000,
    mosaic_spread_deg=0.08,
    illuminated_volume_um3=8000,
)
SCAN = Scan(axis=(1, 0, 0), start_deg=3, width_deg=0.8)
FLAT = Background(stol_per_A=[0, 1], amplitudes=[1, 1], molecules=1e13)
SIMULATOR = Simulator(DETECTOR, AMPLITUDES)
USUAL = Noise(seed=3, errors="beamline")


def render(beam=BEAM, crystal=CRYSTAL, simulator=SIMULATOR, **arguments):
    return np.asarray(simulator.render(beam, crystal, **arguments)).astype(float)


def series(noise, count=4, **arguments):
    keys = {"beam": BEAM, "crystal": CRYSTAL, "scan": SCAN, "parts": ["bragg"]} | arguments
    return Series(DETECTOR, AMPLITUDES, noise=noise, count=count, **keys)


def thin_frames(count, scan=SCAN, **arguments):
    """Each has its share of the frame's photons."""
    width = scan.width_deg / count
    scans = (
        scan.replace(start_deg=scan.start_deg + i * width, width_deg=width) for i in range(count)
    )
    return np.array([render(scan=each, **arguments) for each in scans]) / count


def rows_of(noise, number, scan, beam=BEAM, crystal=CRYSTAL, detector=DETECTOR, **more):
    shot = Shot(beam, (crystal,), scan=scan, noise=noise, number=number, is_numbered=True, **more)
    return reflections_of(Sampling(detector, AMPLITUDES).settle(shot), detector, AMPLITUDES)


LINES = BEAM.replace(spectrum=Spectrum(energies_eV=[9480, 9500, 9520], weights=[3, 0, 1]))
CASES = {
    "usual": {},
    "backwards": {"scan": SCAN.replace(width_deg=-0.8)},
    "several steps": {"scan": SCAN.replace(width_deg=2.5)},
    "fine slices": {"scan": SCAN.replace(width_deg=0.1)},
    "two colours": {"beam": LINES},
    "a mixed mosaic": {"crystal": CRYSTAL.replace(mosaic_method="spiral", mosaic_spread_deg=0.2)},
}


@pytest.mark.parametrize("case", CASES)
def test_a_spot_takes_the_flicker_under_its_rocking_curve(case):
    keys = {"scan": SCAN} | CASES[case]
    _, labels = series(Noise(seed=1, exposure_s=0.1, beam_flicker=0.02), **keys)[0]
    frames = thin_frames(10, **keys)
    expected = np.tensordot(labels["beam_flicker"], frames, 1)
    assert error(labels["beam_flicker"].mean() * frames.sum(axis=0), expected) > 0.01
    assert error(labels["bragg"], expected) < 0.005


@pytest.mark.parametrize("steps", [1, 7, 10, 25])
def test_sampled_steps_take_the_flicker_of_their_own_times(steps):
    keys = {
        "beam": BEAM.replace(divergence_mrad=None),
        "crystal": CRYSTAL.replace(domain_size_A=60, mosaic_spread_deg=None),
        "oversample": 1,
    }
    scan = SCAN.replace(steps=steps)
    noise = Noise(seed=1, exposure_s=0.1, beam_flicker=0.02)
    _, labels = series(noise, scan=scan, **keys)[0]
    factors = np.repeat(labels["beam_flicker"], steps).reshape(steps, 10).mean(axis=1)
    expected = np.tensordot(factors, thin_frames(steps, scan.replace(steps=1), **keys), 1)
    assert error(labels["bragg"], expected) < 1e-5
    assert rows_of(noise, 0, scan, **keys)["photons"].sum() == pytest.approx(
        expected.sum(), rel=1e-4
    )


def test_a_spot_that_is_lit_for_a_time_has_the_error_of_that_time():
    kappa, exposure_s = 0.003, 0.5
    noise = Noise(seed=2, exposure_s=exposure_s, beam_flicker=kappa)
    crystal = CRYSTAL.replace(mosaic_spread_deg=0.15)
    frames = thin_frames(40, crystal=crystal)
    steady = frames.sum(axis=0)
    bright = steady > 0.02 * steady.max()
    lit_s = exposure_s / 40 * steady[bright] ** 2 / (frames[:, bright] ** 2).sum(axis=0)
    assert lit_s.max() > 3 * lit_s.min()
    bright_ones = Whitelist(np.flatnonzero(bright))
    ratios = [
        np.asarray(series(noise, 1, crystal=crystal, seed=i, policy=bright_ones)[0][1]["bragg"])
        / steady[bright]
        for i in range(150)
    ]
    # No spot counts as shorter than a tenth of the frame, which lowers the briefest errors.
    scatter = np.sqrt(np.mean((np.array(ratios) - 1) ** 2, axis=0) * lit_s)[lit_s > exposure_s / 4]
    assert np.mean(scatter) == pytest.approx(kappa, rel=0.1)


def test_the_draws_have_their_deviations_and_are_independent():
    noise = Noise(seed=5, exposure_s=0.2, beam_flicker=0.004, shutter_jitter_s=0.002)
    made = series(noise, 1500)
    labels = [made.labels(number) for number in range(1500)]
    flicker, delays, exposures = (
        np.array([each[name] for each in labels])
        for name in ("beam_flicker", "shutter_delays_s", "exposure_s")
    )
    np.testing.assert_allclose(exposures, 0.2 + delays[:, 1] - delays[:, 0])
    standard = np.column_stack([(flicker - 1) / (0.004 / np.sqrt(0.02)), delays / 0.002])
    both = np.column_stack([standard[1:], standard[:-1]])
    assert np.abs(both.T @ both / len(both) - np.eye(24)).max() < 0.13


def test_the_shutter_moves_a_frame_s_ends_and_the_background_follows():
    noise = Noise(seed=5, exposure_s=0.1, shutter_jitter_s=0.004, beam_flicker=1e-9)
    made = series(noise, background=FLAT, parts=["bragg", "background"])
    counts, labels = made[2]
    opens, closes = labels["shutter_delays_s"] / 0.1
    stretch = 1 + closes - opens
    assert abs(stretch - 1) > 0.01
    scan = SCAN.replace(start_deg=3 + 0.8 * (2 + opens), width_deg=0.8 * stretch)
    assert error(labels["bragg"], stretch * render(scan=scan)) < 1e-5
    assert error(labels["background"], stretch * render(crystal=None, background=FLAT)) < 1e-6
    photons = np.sum(labels["bragg"], dtype=float)
    assert rows_of(noise, 2, SCAN.replace(start_deg=4.6))["photons"].sum() == pytest.approx(
        photons, rel=1e-5
    )
    photons += np.sum(labels["background"], dtype=float)
    assert abs(np.sum(counts) - photons) < 4 * np.sqrt(photons)


@pytest.mark.parametrize("scan", [SCAN, None])
def test_backgrounds_and_stills_take_the_mean_of_the_flicker(scan):
    noise = Noise(seed=1, exposure_s=0.1, beam_flicker=0.02)
    _, labels = series(noise, scan=scan, background=FLAT, parts=["bragg", "background"])[0]
    mean = labels["beam_flicker"].mean()
    assert abs(mean - 1) > 0.01
    assert error(labels["background"], mean * render(crystal=None, background=FLAT)) < 1e-6
    assert (error(labels["bragg"], mean * render()) < 1e-6) == (scan is None)


def test_only_frames_without_jitter_sum_to_one_wide_frame():
    wide = 8 * render(scan=SCAN)

    def total(jitter_s):
        noise = USUAL.replace(beam_flicker=0, shutter_jitter_s=jitter_s)
        made = series(noise, 8, scan=SCAN.replace(width_deg=0.1))
        return sum(np.asarray(labels["bragg"]) for _, labels in made)

    assert error(total(0), wide) < 0.003 < 0.015 < error(total(0.005), wide)


def counted_arrivals(rng, photons, dead, paralysable):
    """`photons` are expected in equal parts of a frame, of which the dead time is a share."""
    slices = np.repeat(np.arange(len(photons)), rng.poisson(photons))
    times = np.sort(slices + rng.random(len(slices))) / len(photons)
    if paralysable:
        return 1 + np.count_nonzero(np.diff(times) > dead)
    following = np.searchsorted(times, times + dead).tolist()
    count = place = 0
    while place < len(times):
        count, place = count + 1, following[place]
    return count


@pytest.mark.parametrize("paralysable", [True, False])
def test_counts_are_lost_as_photons_that_arrive_one_by_one_are(paralysable):
    beam = BEAM.replace(photons=1e12 * 3e5 / render(scan=SCAN).max())
    keys = {"beam": beam, "background": FLAT.replace(molecules=1e12)}
    frames = thin_frames(80, **keys).reshape(80, -1)
    dead = 1.5 / (80 * frames.max())
    noise = Noise(
        seed=1,
        exposure_s=0.1,
        dead_time_s=0.1 * dead,
        paralysable=paralysable,
        rate_correction=False,
    )
    counts = render(scan=SCAN, noise=noise, **keys).ravel()
    rng = np.random.default_rng(0)
    brightest = np.argsort(frames.sum(axis=0))[::-1][:30:3]
    expected = np.array([counted_arrivals(rng, frames[:, i], dead, paralysable) for i in brightest])
    assert expected[0] < 0.6 * frames[:, brightest[0]].sum()
    assert np.all(np.abs(counts[brightest] - expected) < 0.01 * expected + 4 * np.sqrt(expected))


def lost(loads, paralysable):
    return loads * np.exp(-loads) if paralysable else loads / (1 + loads)


def corrected(counted, paralysable):
    return -lambertw(-counted).real if paralysable else counted / (1 - counted)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("paralysable", [True, False])
def test_a_detector_s_correction_knows_only_the_mean_rate(case, paralysable):
    keys = {"scan": SCAN, "beam": BEAM} | CASES[case]
    keys["beam"] = keys["beam"].replace(photons=1e12 * 1e9 / render(**keys).max())
    frames = thin_frames(60, **keys)
    dead = 0.8 / (60 * frames.max())
    expected = corrected(lost(60 * dead * frames, paralysable).mean(axis=0), paralysable) / dead
    noise = Noise(seed=1, exposure_s=1, dead_time_s=dead, paralysable=paralysable)
    steady = render(**keys)
    loss = frames.sum(axis=0) - expected
    assert loss.max() > 0.005 * steady.max()
    assert error(steady - render(noise=noise, **keys), loss) < 0.06


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("correction", [False, True])
@pytest.mark.parametrize("paralysable", [False, True])
def test_a_steady_rate_has_the_closed_form(paralysable, correction, exact):
    photons = np.geomspace(1e7, 4e9, DETECTOR.pixel_count).reshape(DETECTOR.shape)
    noise = Noise(
        seed=1, exposure_s=2, dead_time_s=2e-9, paralysable=paralysable, rate_correction=correction
    )
    expected = lost(photons * 1e-9, paralysable)
    expected = 1e9 * (corrected(expected, paralysable) if correction else expected)
    counts = np.asarray(Simulator(DETECTOR, exact=exact)._count(photons, noise))
    np.testing.assert_allclose(counts, np.minimum(expected, 2**31 - 1), rtol=2e-3)


def test_the_calibration_is_smooth_and_has_its_deviation():
    large = Detector.named("square", size=1200, pixel_size_mm=0.1, distance_mm=70)
    noise = Noise(seed=1, correlated_calibration=0.03, correlated_calibration_px=8)
    standard = (noise.efficiency(large)[0] - 1) / 0.03
    assert abs(standard.mean()) < 0.03
    assert np.mean(standard**4) == pytest.approx(3, abs=0.2)
    for place in range(8):  # The spline's grid does not show.
        assert standard[place::8, place::8].std() == pytest.approx(1, abs=0.02)
    for each in (standard, standard.T):
        along = [np.mean(each[:-gap] * each[gap:]) for gap in (1, 8, 24)]
        np.testing.assert_allclose(along, [0.985, 0.39, 0], atol=0.025)
    other = noise.replace(calibration_seed=1).efficiency(large)[0] - 1
    assert abs(np.mean(standard * other / 0.03)) < 0.03


@pytest.mark.parametrize("fraction", [1e-3, 0.3, 1])
def test_hot_pixels_come_at_their_rate(fraction):
    large = Detector.named("square", size=1000, pixel_size_mm=0.1, distance_mm=70)
    hot = Noise(seed=1, exposure_s=1, hot_pixel_fraction=fraction).hot_pixels(large).ravel()
    for found, chance in ((hot, fraction), (hot[1:] & hot[:-1], fraction**2)):
        assert abs(found.mean() - chance) <= 5e-3 * np.sqrt(chance * (1 - chance))


@pytest.mark.parametrize("more", [{}, {"offset": 7}])
def test_the_flaws_stay_in_place_and_are_those_that_the_noise_reports(more):
    noise = USUAL.replace(beam_flicker=0, shutter_jitter_s=0, hot_pixel_fraction=0.01, **more)
    keys = {"crystal": None, "background": FLAT.replace(molecules=1e16)}
    expected = render(**keys) * noise.efficiency(DETECTOR) + 1000 * noise.hot_pixels(DETECTOR)
    assert 0.035 * np.sqrt(expected.min()) > 1
    for seed in (1, 2):
        counts = render(noise=noise.replace(seed=seed), shot=seed, **keys) - noise.offset
        assert np.mean((counts - expected) ** 2 / expected) == pytest.approx(1, abs=0.04)


HARSH = USUAL.replace(exposure_s=1e-3, hot_pixel_fraction=0.02, hot_pixel_photons_per_s=1e6)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("more", [{}, {"point_spread": "gauss", "point_spread_fwhm_px": 1}])
def test_a_whitelist_has_the_full_image_s_counts(more, exact):
    keys = {"scan": SCAN, "background": FLAT, "shot": 5}
    full = render(
        simulator=Simulator(DETECTOR, AMPLITUDES, exact=exact), noise=HARSH.replace(**more), **keys
    ).ravel()
    pixels = np.r_[np.argsort(full)[-300:], 9000:9400, 5, 5, DETECTOR.pixel_count - 1]
    listed = Simulator(DETECTOR, AMPLITUDES, policy=Whitelist(pixels), exact=exact)
    render(simulator=listed, noise=HARSH.replace(calibration_seed=1), **keys)
    np.testing.assert_array_equal(
        render(simulator=listed, noise=HARSH.replace(**more), **keys), full[pixels]
    )


def test_a_frame_depends_only_on_its_number():
    together, _ = series(HARSH, 6, background=FLAT).batch([5, 1, 3])
    again = pickle.loads(pickle.dumps(series(HARSH, 9, background=FLAT)))
    np.testing.assert_array_equal(together, [np.asarray(again[number][0]) for number in (5, 1, 3)])


def test_images_without_a_number_have_their_own_errors():
    noise = Noise(seed=1, exposure_s=0.1, shutter_jitter_s=0.005)
    crystals = [CRYSTAL.replace(rotation_deg=(0, 0, turn), scale=0) for turn in range(8)]
    keys = {"background": FLAT.replace(molecules=1e15), "noise": noise}
    sums = [render(crystal=each, **keys).sum() for each in crystals]
    assert np.std(sums) > 0.02 * np.mean(sums)
    assert render(crystal=crystals[0], **keys).sum() == sums[0]


def test_a_usual_beamline_s_whole_spots_are_off_by_3_to_5_percent():
    detector = Detector.named("square", size=400, pixel_size_mm=0.172, distance_mm=130)
    beam, scan = BEAM.replace(photons=1e11), SCAN.replace(width_deg=0.25)
    made = Series(
        detector, AMPLITUDES, beam=beam, crystal=CRYSTAL, scan=scan, noise=USUAL, count=60
    )
    counts = np.sum(made.batch(range(60))[0], axis=0)[0]
    wide = scan.replace(width_deg=15)
    rows = rows_of(None, 0, wide, beam, detector=detector)
    ideal = render(beam, simulator=Simulator(detector, AMPLITUDES), scan=wide)
    expected = 60 * ideal[0] + 60_000 * USUAL.hot_pixels(detector)[0]
    whole = rows[(rows["partiality"] > 0.999) & (60 * rows["photons"] > 1e4)]
    boxes = [np.s_[top:bottom, left:right] for left, right, top, bottom in whole["box_px"]]
    found, wanted = (np.array([each[box].sum() for box in boxes]) for each in (counts, expected))
    assert len(boxes) > 150
    assert 0.03 < np.sqrt(np.var(found / wanted) - np.mean(1 / wanted)) < 0.05


def test_single_keys_override_the_set():
    full = USUAL.replace(exposure_s=0.01, correlated_calibration=0.01, dead_time_s=0).in_full()
    assert (full.errors, full.exposure_s, full.shutter_jitter_s) == (None, 0.01, 1e-4)
    assert (full.correlated_calibration, full.paralysable, full.beam_flicker) == (0.01, None, 1e-3)
    keys = {"scan": SCAN, "background": FLAT, "shot": 2}
    np.testing.assert_array_equal(
        render(noise=USUAL.in_full(), **keys), render(noise=USUAL, **keys)
    )
    names = "beam_flicker shutter_jitter_s dead_time_s correlated_calibration hot_pixel_fraction"
    off = USUAL.replace(**dict.fromkeys(names.split(), 0))
    np.testing.assert_array_equal(render(noise=off, **keys), render(noise=Noise(seed=3), **keys))


@pytest.mark.parametrize(
    ("message", "keys"),
    [
        ("noise.errors.*beamline", {"errors": "usual"}),
        ("beam_flicker = 0.01 needs.*exposure_s", {"beam_flicker": 0.01}),
        ("hot_pixel_fraction = 0.1 needs.*exposure_s", {"hot_pixel_fraction": 0.1}),
        ("exposure_s has no use", {"exposure_s": 1}),
        ("exposure_s = 0", {"errors": "beamline", "exposure_s": 0}),
        (
            "shutter_jitter_s = 0.01 is too much.*0.005",
            {"errors": "beamline", "shutter_jitter_s": 0.01},
        ),
        ("beam_flicker = 0.001 is too much", {"errors": "beamline", "exposure_s": 1e-6}),
        ("dead_time_s = 0.5 is too much", {"errors": "beamline", "dead_time_s": 0.5}),
        ("paralysable has no use", {"paralysable": True}),
        ("rate_correction.*True or False", {"errors": "beamline", "rate_correction": 1}),
        ("correlated_calibration_px has no use", {"correlated_calibration_px": 4}),
        ("correlated_calibration = nan", {"correlated_calibration": np.nan}),
        ("hot_pixel_photons_per_s has no use", {"hot_pixel_photons_per_s": 4}),
    ],
)
def test_wrong_errors_are_refused(message, keys):
    with pytest.raises(InputError, match=message):
        Noise(seed=1, **keys)


def test_sampled_scans_refuse_only_the_dead_time():
    keys = {
        "beam": BEAM.replace(divergence_mrad=None),
        "crystal": CRYSTAL.replace(domain_size_A=60, mosaic_spread_deg=None),
        "method": "discrete",
    }
    with pytest.raises(InputError, match=r"dead_time_s in a scan needs.*dead_time_s = 0"):
        render(scan=SCAN, noise=USUAL, **keys)
    assert render(scan=SCAN, noise=USUAL.replace(dead_time_s=0), **keys).sum() > 0
    assert render(noise=USUAL, **keys).sum() > 0


def test_a_job_s_truth_and_headers_have_the_errors(tmp_path, capsys):
    tables = """
        [scan]
        axis = [1, 0, 0]
        start_deg = 0
        width_deg = 0.5
        [shots]
        count = 3
        [noise]
        seed = 1
        errors = "beamline"
        exposure_s = 0.25
        rate_correction = false
    """
    job = write_job(tmp_path, add=tables)
    assert run("check", job) == 0
    assert "exposure_s 0.25, beam_flicker 0.001" in capsys.readouterr().out
    assert run("simulate", job, "-o", tmp_path / "out.h5", "--reflections") == 0
    _, labels = Series.from_job(job, parts=["bragg"])[2]
    with Truth(tmp_path / "out.h5") as truth:
        for name in ("exposure_s", "shutter_delays_s", "beam_flicker"):
            np.testing.assert_array_equal(truth[2][name], labels[name])
        photons = truth.reflections(2)["photons"].sum()
    assert photons == pytest.approx(np.sum(labels["bragg"], dtype=float), rel=1e-5)
    assert run("simulate", job, "-o", tmp_path / "frames.cbf") == 0
    assert b"Exposure_time 0.25 s" in next(tmp_path.glob("*/*.cbf")).read_bytes()
