"""Noise and the lit size, drawn for each shot of a series."""

import json
import warnings

import numpy as np
import pytest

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
    Truth,
    Whitelist,
)
from small_jobs import equal_amplitudes, write_job
from small_series import read

DETECTOR = Detector.named("square", size=40, pixel_size_mm=0.8, distance_mm=60)
AMPLITUDES = equal_amplitudes(6)
BEAM = Beam(energy_eV=9000, photons=1e12, spot_size_um=100)
CRYSTAL = Crystal(
    unit_cell=(20, 22, 25, 90, 100, 90),
    rotation_deg=(10, 20, 30),
    domain_size_A=150,
    illuminated_volume_um3=1000,
)
NOISE = {
    "seed": 4,
    "errors": "beamline",
    "beam_flicker": 0,
    "shutter_jitter_s": 0,
    "point_spread": "gauss",
    "point_spread_fwhm_px": 1,
}
DRAWS = {
    "gain": {"lognormal": [3, 0.5]},
    "read_noise": {"normal": [1, 2]},
    "saturation": {"uniform": [300, 9000]},
    "flicker": {"uniform": [0, 0.2]},
    "calibration": {"choice": [0, 0.1]},
    "calibration_seed": {"uniform": [0, 2**53]},
    "point_spread_fwhm_px": {"uniform": [0.2, 2]},
    "dead_time_s": {"list": [0, 1e-5]},
    "correlated_calibration": {"list": [0, 0.1, 0.2]},
    "hot_pixel_fraction": {"ramp": [0, 0.05]},
    "offset": {"uniform": [50, 60]},
    "hot_pixel_photons_per_s": {"uniform": [100, 1000]},
}


def water(beam):
    return Background.from_material("water", thickness_mm=0.05, beam=beam)


def series_of(*, beam=BEAM, crystal=CRYSTAL, **arguments):
    arguments = {"background": water(BEAM), "count": 6} | arguments
    return Series(DETECTOR, AMPLITUDES, beam=beam, crystal=crystal, **arguments)


@pytest.mark.parametrize("names", [*([name] for name in DRAWS), list(DRAWS)[:-2]], ids="+".join)
def test_a_shot_has_the_counts_of_the_noise_that_its_labels_name(names):
    draws = {name: DRAWS[name] for name in names}
    images, labels = series_of(noise=Noise(**NOISE), **draws).batch(range(6))
    simulator = Simulator(DETECTOR, AMPLITUDES)
    for number, image in enumerate(np.asarray(images)):
        noise = Noise(**NOISE | {name: labels[name][number].item() for name in names})
        expected = simulator.render(BEAM, CRYSTAL, background=water(BEAM), noise=noise, shot=number)
        np.testing.assert_array_equal(image, expected)
    assert all(len(set(labels[name])) > 1 for name in names)
    assert labels.keys() & DRAWS.keys() == {*names, *["offset"] * ("read_noise" in names)}
    if "read_noise" in names:
        np.testing.assert_array_equal(labels["offset"], np.ceil(7 * labels["read_noise"]))
    pixels = np.arange(3, 1600, 37)
    listed, _ = series_of(noise=Noise(**NOISE), policy=Whitelist(pixels), **draws).batch(range(6))
    np.testing.assert_array_equal(listed, np.reshape(images, (6, -1))[:, pixels])


def test_the_spot_mask_has_each_shots_own_point_spread():
    common = {"noise": Noise(**NOISE), "parts": "spot_mask"}
    _, labels = series_of(**common, point_spread_fwhm_px={"list": [1, 4]}).batch([0, 1])
    narrow, wide = np.asarray(labels["spot_mask"])
    assert (narrow != wide).any()
    common["noise"] = common["noise"].replace(point_spread_fwhm_px=4)
    np.testing.assert_array_equal(wide, series_of(**common)[1][1]["spot_mask"])


def test_a_low_offset_gets_one_warning():
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        list(series_of(noise=Noise(seed=0, offset=3), read_noise={"uniform": [2, 5]}))
    (message,) = {str(each.message) for each in given}
    assert "takes dark pixels below 0" in message


@pytest.mark.parametrize("light", [{"photons": 1e12}, {"fluence_per_m2": 1e20}])
def test_a_drawn_spot_size_is_that_beam_and_its_slab(light):
    beam = Beam(energy_eV=9000, spot_size_um=100, **light)
    for image, labels in series_of(beam=beam, spot_size_um={"uniform": [[5, 5], [300, 90]]}):
        own = Beam(energy_eV=9000, spot_size_um=labels["spot_size_um"], **light)
        expected = Simulator(DETECTOR, AMPLITUDES).render(own, CRYSTAL, background=water(own))
        np.testing.assert_allclose(image, expected, rtol=1e-5)
        assert labels["fluence_per_m2"] == pytest.approx(own.fluence_per_m2)


@pytest.mark.parametrize("light", [{"photons": 1e12}, {"fluence_per_m2": 1e20}])
def test_a_background_image_follows_the_photons_of_a_drawn_spot(light):
    series = Series(
        DETECTOR,
        beam=Beam(energy_eV=9000, spot_size_um=100, **light),
        background=Background.from_image(np.full(DETECTOR.shape, 3.0)),
        count=1,
        spot_size_um=[200, 100],
    )
    np.testing.assert_allclose(series[0][0], 3 if "photons" in light else 6, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "ends"),
    [("illuminated_fwhm_um", [100, 900]), ("illuminated_volume_um3", [10, 1e4])],
)
def test_a_drawn_lit_size_is_that_crystal(name, ends):
    images, labels = series_of(background=None, **{name: {"uniform": ends}}).batch([0, 1])
    assert (labels[name][0] != labels[name][1]).all()
    for image, (value,) in zip(np.asarray(images), labels[name], strict=True):
        expected = Simulator(DETECTOR, AMPLITUDES).render(BEAM, CRYSTAL.replace(**{name: value}))
        np.testing.assert_allclose(image, expected, rtol=1e-5, atol=1e-6 * image.max())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"gain": 2}, r"shots.gain has no use without a \[noise\]"),
        ({"noise": Noise(seed=0), "gain": {"uniform": [0, 2]}}, "shots.gain.uniform has 0"),
        ({"noise": Noise(seed=0), "point_spread_fwhm_px": 2}, "without point_spread"),
        ({"noise": Noise(seed=0), "dead_time_s": 1e-7}, "give noise.exposure_s"),
        ({"noise": Noise(seed=0), "calibration_seed": 2}, "without calibration"),
        ({"noise": Noise(seed=0), "saturation": {"normal": [9, 1]}}, "shots.saturation"),
        (
            {"beam": Beam(energy_eV=9000, fluence_per_m2=1e20), "spot_size_um": 4},
            "add beam.spot_size_um",
        ),
        (
            {
                "crystal": CRYSTAL.replace(size_um=10),
                "scan": Scan(axis=(1, 0, 0), start_deg=0, width_deg=1),
                "spot_size_um": 40,
            },
            "exposed again",
        ),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        series_of(**arguments)


def job_with(folder, keys, tables=""):
    shots = f"[sampling]\noversample = 1\n[noise]\nseed = 1\n{tables}\n[shots]\ncount = 3\n{keys}"
    return write_job(folder, add=shots)


@pytest.mark.filterwarnings("ignore::exabragg.InputWarning")
def test_the_truth_has_each_stills_gain_and_offset(tmp_path, capsys):
    keys = "gain = {list = [1, 2, 4]}\nread_noise = {list = [3, 2, 1]}\nsaturation = 5000"
    job = job_with(tmp_path, keys)
    assert run("simulate", job, "-o", tmp_path / "set.h5") == 0
    assert "shots.gain varies" in capsys.readouterr().err
    frames = np.concatenate([image for image, _ in Series.from_job(job)])
    np.testing.assert_array_equal(read(tmp_path / "set.h5"), frames)
    with Truth(tmp_path / "set.h5") as truth:
        assert truth[:]["read_noise"].tolist() == [3, 2, 1]
    models = json.loads((tmp_path / "set_data/truth.expt").read_text())
    panels = [models["detector"][each["detector"]]["panels"][0] for each in models["experiment"]]
    assert [(each["gain"], each["pedestal"]) for each in panels] == [(1, 21), (2, 14), (4, 7)]
    assert panels[0]["trusted_range"] == [0, 4999]


SWEEP = "[scan]\naxis = [1, 0, 0]\nstart_deg = 0\nwidth_deg = 0.1\nsteps = 1"


@pytest.mark.parametrize(
    ("name", "keys", "tables", "message"),
    [
        ("set.h5", "saturation = {list = [50, 90]}", "", "an HDF5 file has one saturation"),
        ("set.h5", "gain = {uniform = [1, 2]}", SWEEP, "a sweep has one gain"),
        ("set.cbf", "gain = {uniform = [1, 2]}", "", "a series of miniCBF has one gain"),
        ("set.img", "read_noise = {uniform = [1, 2]}", "", "shots.read_noise varies the offset"),
    ],
)
def test_files_refuse_what_they_state_once(tmp_path, capsys, name, keys, tables, message):
    assert run("simulate", job_with(tmp_path, keys, tables), "-o", tmp_path / name) != 0
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("set*"))
