"""Batches, working ahead, windows, and structures that load on demand."""

import gc
import io
import json
import weakref
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import convolve1d
from scipy.special import ndtr

import exabragg
from commands import run
from exabragg import (
    Background,
    Beam,
    Beamstop,
    Crystal,
    Detector,
    InputError,
    Noise,
    Scan,
    Series,
    Simulator,
    Spectrum,
    StructureFactors,
    Whitelist,
)
from exabragg._simulation.series import ahead
from small_jobs import SECOND_PANEL, equal_amplitudes, write_job

DETECTOR = Detector.named("square", size=36, pixel_size_mm=1, distance_mm=60)
AMPLITUDES = equal_amplitudes(8)
BEAM = Beam(energy_eV=9500, fluence_per_m2=1e24, spot_size_um=2)
CRYSTAL = Crystal(
    unit_cell=(20, 22, 24, 90, 100, 90),
    domain_size_A=100,
    scale=1e5,
    mosaic_spread_deg=0.3,
    mosaic_domains=4,
)
WATER = Background.from_material("water", thickness_mm=0.1, beam=BEAM)
VARYING = {
    "background": WATER,
    "spectrum": lambda random: Spectrum.sase(energy_eV=9500, bandwidth_eV=50, seed=random),
    "distance_mm": {"uniform": [50, 70]},
    "lattices": {"uniform": [0, 2]},
    "intensity": {"gamma": [1, 0.3]},
}


def series_of(amplitudes=AMPLITUDES, detector=DETECTOR, **arguments):
    usual = {"beam": BEAM, "crystal": CRYSTAL, "count": 9, "orientation": "random"}
    return Series(detector, amplitudes, **usual | arguments)


def alone(series):
    """Backwards, no shot is rendered with another."""
    return [series[number] for number in reversed(range(len(series)))][::-1]


def assert_same(item, other):
    np.testing.assert_array_equal(item[0], other[0], strict=True)
    assert list(item[1]) == list(other[1])
    for name, label in item[1].items():
        np.testing.assert_array_equal(label, other[1][name], err_msg=name)


@pytest.fixture
def large_groups(monkeypatch):
    monkeypatch.setattr(ahead, "_GROUP_SECONDS", 1e6)
    monkeypatch.setattr(ahead, "_LISTED_GROUP_SECONDS", 1e6)


@pytest.mark.usefixtures("large_groups")
@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {
            "noise": Noise(seed=2, read_noise=1, offset=5),
            "parts": ["bragg", "background", "spot_mask"],
        },
        {"noise": Noise(seed=0), "policy": Whitelist(np.arange(1200, 0, -7)), "exact": True},
        {
            "method": "continuous",
            "crystal": CRYSTAL.replace(mosaic_domains=None, domain_size_A=300),
            "pool": 3,
        },
        {"amplitudes": [AMPLITUDES, equal_amplitudes(3)], "cell_scale": {"normal": [1, 0.01]}},
    ],
)
def test_a_shot_has_the_same_bits_alone_in_a_loop_and_in_a_batch(arguments):
    series = series_of(**VARYING | arguments)
    expected = alone(series)
    assert np.any(expected[0][0])
    for item, other in zip(series, expected, strict=True):
        assert_same(item, other)
    batches = [*series.batches(4), series.batch([7, -9, 7])]
    assert [images.shape[0] for images, _ in batches] == [4, 4, 1, 3]
    for images, labels in batches:
        for row, number in enumerate(labels["number"]):
            own = {name: np.asarray(column)[row] for name, column in labels.items()}
            assert_same((np.asarray(images)[row], own), expected[number])


def test_a_series_turns_its_crystal_as_replace_does():
    for crystal in (CRYSTAL, CRYSTAL.replace(domain_size_A=(60, 100, 140))):
        image, labels = series_of(crystal=crystal, rotation_deg=[5, 10, 20])[3]
        turned = crystal.replace(orientation=labels["orientation"][0])
        expected = np.asarray(Simulator(DETECTOR, AMPLITUDES).render(BEAM, turned))
        np.testing.assert_allclose(image, expected, atol=1e-6 * expected.max())


@pytest.mark.usefixtures("large_groups")
@pytest.mark.parametrize("size", [None, 2])
def test_a_later_shots_error_comes_only_when_that_shot_is_asked_for(size):
    series = series_of(intensity={"list": [1] * 6 + [1e30, 1, 1]}, scale=1e20)
    items = iter(series) if size is None else series.batches(size)
    assert all(np.any(next(items)[0]) for _ in range(6 // (size or 1)))
    with pytest.raises(InputError, match="float32 cannot hold"):
        next(items)
    assert np.any(series[7][0])


@pytest.mark.usefixtures("large_groups")
def test_spectra_of_different_lengths_go_one_by_one_but_make_no_batch():
    def spectrum(random):
        return Spectrum.gaussian(
            energy_eV=9500, bandwidth_eV=9, channels=int(random.integers(2, 99))
        )

    series = series_of(spectrum=spectrum)
    assert len({len(labels["weights"]) for _, labels in series}) > 3
    with pytest.raises(InputError, match="one number of channels"):
        series.batch(range(9))


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("fwhm_px", [None, 2.5])
def test_the_spot_mask_has_the_point_spread_and_no_gaps(fwhm_px, exact):
    spread = {"point_spread": "gauss", "point_spread_fwhm_px": fwhm_px} if fwhm_px else {}
    arguments = {
        "detector": DETECTOR.replace(masked=[[0, 0, 36, 10, 16]]),
        "noise": Noise(seed=1, gain=3, offset=10, **spread),
        "background": WATER,
        "parts": ["bragg", "spot_mask"],
        "spot_threshold": 30,
        "exact": exact,
    }
    counts, labels = series_of(**arguments).batch([0, 3, 4])
    photons, mask = np.array(labels["bragg"], float), np.asarray(labels["spot_mask"])
    if fwhm_px:
        edges = (np.arange(-6, 8) - 0.5) * np.sqrt(8 * np.log(2)) / fwhm_px
        for axis in (-1, -2):
            photons = convolve1d(photons, np.diff(ndtr(edges)), axis, mode="constant")
    in_gap, is_spot = np.asarray(counts) == -1, photons >= 30
    assert (is_spot & in_gap).any()
    assert 0.01 < is_spot.mean() < 0.9
    is_clear = np.abs(photons - 30) > 0.03
    np.testing.assert_array_equal(mask[is_clear], (is_spot & ~in_gap)[is_clear])

    pixels = np.arange(5, 36 * 36, 7)
    _, listed = series_of(**arguments, policy=Whitelist(pixels)).batch([0, 3, 4])
    np.testing.assert_array_equal(listed["spot_mask"], mask.reshape(3, -1)[:, pixels])


@pytest.mark.parametrize("pooling", ["sum", "max"])
@pytest.mark.parametrize("noise", [None, Noise(seed=0)])
def test_cropping_and_pooling(pooling, noise):
    panel = DETECTOR.panels[0]
    panels = [panel, panel.replace(origin_mm=np.add(panel.origin_mm, (40, 0, 0)))]
    detector = Detector(panels, masked=[[0, 2, 7, 6, 9]])
    arguments = {"detector": detector, "noise": noise, "background": WATER, "parts": "spot_mask"}
    whole, labels = series_of(**arguments).batch([1, 2])
    small, pooled = series_of(**arguments, crop=(2, 32, 6, 30), pool=3, pooling=pooling).batch(
        [1, 2]
    )

    def squares(images):
        return np.asarray(images)[..., 6:30, 2:32].reshape(2, 2, 8, 3, 10, 3)

    greatest = squares(whole).max(axis=(3, 5))
    sums = np.where(greatest < 0, -1, squares(whole).clip(min=0).sum(axis=(3, 5)))
    np.testing.assert_allclose(small, sums if pooling == "sum" else greatest, rtol=1e-6)
    assert (np.asarray(small)[0, 0, 0, 0] == -1) == (noise is not None)
    np.testing.assert_array_equal(
        pooled["spot_mask"], squares(labels["spot_mask"]).max(axis=(3, 5))
    )
    np.testing.assert_allclose(pooled["beam_centre_px"], [[16 / 3, 4]] * 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"crop": (0, 37, 0, 5)}, "within a panel of 36 x 36"),
        ({"crop": (5, 5, 0, 5)}, "fast begin"),
        ({"pool": 5}, r"crop = \[0, 35, 0, 35\]"),
        ({"pool": 0}, "pool = 0"),
        ({"pooling": "max"}, "no use without pool"),
        ({"pool": 2, "pooling": "mean"}, "sum, max"),
        ({"pool": 2, "policy": Whitelist([1])}, "whitelist"),
        ({"amplitudes": [lambda: "f.mtz"]}, r"amplitudes\[0\] returns"),
    ],
)
def test_wrong_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        series_of(**arguments)


def test_wrong_batches(tmp_path):
    series = series_of()
    with pytest.raises(InputError, match="size = 0"):
        series.batches(0)
    with pytest.raises(InputError, match="from 1 to"):
        series.batch([])
    with pytest.raises(IndexError):
        series.batch([0, 9])
    with pytest.raises(InputError, match="panels of one size"):
        Series.from_job(write_job(tmp_path, add=SECOND_PANEL), pool=2)


def test_structures_load_on_demand_and_stay_within_their_budget():
    made = []

    def make(number):
        amplitudes = StructureFactors(
            AMPLITUDES.indices, np.full(len(AMPLITUDES.indices), 1.0 + number)
        )
        made.append((number, weakref.ref(amplitudes)))
        return amplitudes

    series = series_of(
        [partial(make, number) for number in range(1000)],
        count=1000,
        orientation=None,
        structure={"list": list(range(1000))},
        structures_GB=3.5 * AMPLITUDES._native.size_bytes() / 1e9,
    )
    assert sorted(number for number, _ in made) == [0, 999]
    sums = np.sum(series.batch(range(8))[0], axis=(1, 2, 3), dtype=float)
    np.testing.assert_allclose(sums / sums[0], np.arange(1, 9) ** 2, rtol=1e-6)
    gc.collect()
    assert [number for number, held in made if held() is not None] == [5, 6, 7]
    assert len(made) == 9
    assert np.sum(series[1][0], dtype=float) == sums[1]


def test_the_limit_the_beamstop_and_the_divergence_vary_and_are_labelled():
    stop = Beamstop(distance_mm=30, radius_mm=1)
    series = series_of(
        background=WATER,
        beamstop=stop,
        d_min_A={"list": [5, 1]},
        beamstop_radius_mm={"uniform": [2, 4]},
        beamstop_position_mm={"normal": [[0, 0, -30], 1]},
        divergence_mrad={"uniform": [1, 9]},
    )
    image, labels = series[2]
    expected = Simulator(DETECTOR, AMPLITUDES).render(
        BEAM.replace(divergence_mrad=labels["divergence_mrad"]),
        CRYSTAL.replace(orientation=labels["orientation"][0]),
        background=WATER,
        beamstop=Beamstop(
            position_mm=labels["beamstop_position_mm"], radius_mm=labels["beamstop_radius_mm"]
        ),
        d_min_A=5,
    )
    np.testing.assert_allclose(image, expected, rtol=1e-5)
    assert labels["beamstop_radius_mm"] > 2
    assert labels["resolution_A"] == 5
    at_corner = labels["wavelength_A"] / (2 * np.sin(np.arctan(18 * np.sqrt(2) / 60) / 2))
    assert series.labels(1)["resolution_A"] == pytest.approx(at_corner)
    listed = series_of(StructureFactors([[0, 1, 0], [0, 4, 0]], [1, 1]), lattices={"list": [1, 0]})
    np.testing.assert_allclose(listed.batch([0, 1])[1]["resolution_A"], [22 / 4, np.nan])


def test_the_labelled_beam_centre_is_where_the_direct_beam_lands():
    panel = DETECTOR.panels[0]
    far = panel.replace(origin_mm=np.add(panel.origin_mm, (-50, 0, 0)))
    series = series_of(
        StructureFactors([[0, 0, 0]], [100]),
        Detector([far, panel]),
        beam=BEAM.replace(direction=(0.05, 0.02, -1)),
        crystal=CRYSTAL.replace(domain_size_A=60),
        oversample=3,
        distance_mm={"uniform": [50, 70]},
        beam_centre_shift_mm={"normal": [[0, 0], 2]},
    )
    images, labels = series.batch(range(3))
    assert labels["beam_centre_panel"].tolist() == [1, 1, 1]
    for image, centre in zip(np.asarray(images)[:, 1], labels["beam_centre_px"], strict=True):
        centroid = [
            np.average(np.arange(36) + 0.5, weights=image.sum(axis=axis)) for axis in (0, 1)
        ]
        np.testing.assert_allclose(centroid, centre, atol=0.02)


def test_oscillations_in_random_orientations_each_start_afresh(tmp_path, monkeypatch, capsys):
    scan = Scan(axis=(1, 0, 0), start_deg=10, width_deg=4, steps=5)
    image, labels = series_of(scan=scan)[5]
    crystal = CRYSTAL.replace(orientation=labels["orientation"][0])
    expected = np.asarray(Simulator(DETECTOR, AMPLITUDES).render(BEAM, crystal, scan=scan))
    np.testing.assert_allclose(image, expected, atol=1e-6 * expected.max())

    monkeypatch.chdir(tmp_path)
    tables = "[scan]\naxis = [1, 0, 0]\nstart_deg = 0\nwidth_deg = 180\n"
    tables += '[shots]\ncount = 2\norientation = "random"'
    job = write_job(tmp_path, add=tables)
    assert run("simulate", job, "-o", "set.h5") == 0
    document = json.loads(Path("set_data/truth.expt").read_text())
    assert "scan" not in document
    with exabragg.Truth("set.h5") as truth:
        x, y, z = truth[1]["cell_vectors_A"][0, 0]
    np.testing.assert_allclose(document["crystal"][1]["real_space_a"], (x, -z, y))
    assert run("simulate", job, "-o", "other.cbf") == 2
    assert "a sweep of one crystal" in capsys.readouterr().err


def test_results_show_themselves_in_a_notebook():
    image = Simulator(DETECTOR, AMPLITUDES).render(BEAM, CRYSTAL)
    shown = Image.open(io.BytesIO(image._repr_png_()))
    np.testing.assert_array_equal(shown, exabragg.view(DETECTOR, image, size=600))
    for series in (series_of(pool=2, crop=(0, 36, 0, 18)), series_of(policy=Whitelist([3, 700]))):
        assert series.batch([4, 5])[0]._repr_png_() == series[4][0]._repr_png_()
    assert Image.open(io.BytesIO(series[4][0]._repr_png_())).width == 600


@pytest.mark.torch
@pytest.mark.parametrize("shuffle", [False, True])
def test_pytorchs_default_loader_collates_a_series(shuffle):
    import torch

    series = series_of(**VARYING, noise=Noise(seed=0), parts="spot_mask")
    for dataset in (series, torch.utils.data.ConcatDataset([series])):
        for images, labels in torch.utils.data.DataLoader(dataset, batch_size=4, shuffle=shuffle):
            batch, expected = series.batch(labels["number"].tolist())
            assert torch.equal(images, torch.from_dlpack(batch))
            assert torch.equal(labels["spot_mask"], torch.from_dlpack(expected["spot_mask"]))
            np.testing.assert_array_equal(labels["orientation"], expected["orientation"])
