"""A series' tables of reflections, and its images of the row that owns each pixel."""

import numpy as np
import pytest
from scipy.ndimage import convolve1d
from scipy.special import ndtr

from commands import run
from exabragg import (
    Background,
    Beam,
    Beamstop,
    Crystal,
    Detector,
    Noise,
    Panel,
    Scan,
    Series,
    Simulator,
    Spectrum,
    StructureFactors,
    Truth,
    Whitelist,
)
from small_jobs import SECOND_PANEL, equal_amplitudes, write_job

pytestmark = pytest.mark.filterwarnings("ignore:.*too coarse")

AMPLITUDES = equal_amplitudes(5)
AXES = {"fast_axis": (1, 0, 0), "slow_axis": (0, 1, 0), "pixel_size_mm": 0.4, "size": (37, 70)}
PANELS = [Panel(origin_mm=(x, -14, -50), **AXES) for x in (-14.8, 0)]
DETECTOR = Detector(PANELS, masked=[[0, 0, 37, 20, 24]])
BEAM = Beam(
    spectrum=Spectrum.gaussian(energy_eV=9000, bandwidth_eV=900, channels=10), fluence_per_m2=1e30
)
WATER = Background(stol_per_A=[0, 0.5], amplitudes=[3, 1], molecules=1e8)
SAMPLED = {"cells": (4, 4, 4), "mosaic_spread_deg": 0.3, "mosaic_domains": 2}
KINDS = {
    "wide": ({"domain_size_A": 150, "mosaic_spread_deg": 0.3}, {}),
    "sharp": ({"domain_size_A": 3000, "mosaic_spread_deg": 0.05}, {}),
    "scan": ({"domain_size_A": 200}, {"scan": Scan(axis=(1, 0, 0), start_deg=0, width_deg=4)}),
    "gauss": (SAMPLED, {"oversample": 2}),
    "square": (SAMPLED | {"shape": "square"}, {"oversample": 2}),
    # This sensor absorbs the beam's ends differently, so its bands of energy are rendered in turn.
    "bands": ({"domain_size_A": 150}, {"sensor": {"thickness_mm": 0.05, "material": "Si"}}),
}


def setting_of(kind):
    """Two lattices in a pink beam, so that spots overlap."""
    spots, others = KINDS[kind]
    cell = {"unit_cell": (20, 22, 25, 90, 100, 90), "orientation": "random"}
    lattices = [Crystal(**cell, seed=list(KINDS).index(kind) + n, **spots) for n in (0, 100)]
    others = others | {"beamstop": Beamstop(radius_mm=1, distance_mm=15, arm_width_mm=0.3)}
    return DETECTOR.replace(**others.pop("sensor", {})), lattices, others


def series_of(kind="wide", **arguments):
    detector, lattices, others = setting_of(kind)
    usual = {"count": 1, "parts": ["spot_owner", "spot_mask"], "spot_threshold": 0.5}
    return Series(detector, AMPLITUDES, beam=BEAM, crystal=lattices, **usual | others | arguments)


def rows_alone(kind, table):
    """For each row, an image of its reflection from a simulator that knows no other."""
    detector, lattices, others = setting_of(kind)
    images = np.zeros((len(table["photons"]), *detector.shape))
    for row, (lattice, index, panel) in enumerate(
        zip(table["lattice"], table["miller_index"], table["panel"], strict=True)
    ):
        simulator = Simulator(detector, StructureFactors([index], [100]))
        images[row, panel] = np.asarray(simulator.render(BEAM, lattices[lattice], **others))[panel]
    return images


def assert_owned(owner, mask, alone):
    np.testing.assert_array_equal(owner >= 0, mask)
    assert (owner[~mask] == -1).all()
    own = np.take_along_axis(alone, owner[None], 0)[0]
    np.testing.assert_allclose(own[mask], alone.max(axis=0)[mask], rtol=1e-5)


@pytest.mark.filterwarnings("ignore::exabragg.InputWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_a_pixel_goes_to_the_reflection_that_alone_gives_it_most(kind):
    _, labels = series_of(kind)[0]
    owner, mask = np.asarray(labels["spot_owner"]), np.asarray(labels["spot_mask"]) == 1
    alone = rows_alone(kind, labels["reflections"])
    assert owner.dtype == np.int32
    assert len(alone) == labels["reflection_count"]
    assert set(labels["reflections"]["lattice"][owner[mask]]) == {0, 1}
    assert kind == "sharp" or ((alone > 0.1).sum(axis=0) > 1).sum() > 10, "no spots overlap"
    assert_owned(owner, mask, alone)

    edges = (np.arange(-7, 9) - 0.5) * np.sqrt(8 * np.log(2)) / 3
    for axis in (-1, -2):
        alone = convolve1d(alone, np.diff(ndtr(edges)), axis, mode="constant")
    noise = Noise(seed=1, point_spread="gauss", point_spread_fwhm_px=3)
    _, labels = series_of(kind, noise=noise)[0]
    mask = np.asarray(labels["spot_mask"]) == 1
    assert_owned(np.asarray(labels["spot_owner"]), mask, alone)

    _, labels = series_of(kind, noise=noise, crop=(2, 37, 9, 69), pool=5)[0]
    squares = (alone * mask)[..., 9:69, 2:37].reshape(-1, 2, 12, 5, 7, 5).sum(axis=(3, 5))
    assert_owned(np.asarray(labels["spot_owner"]), np.asarray(labels["spot_mask"]) == 1, squares)


VARYING = {
    "count": 7,
    "orientation": "random",
    "lattices": {"list": [2, 0, 1, 3]},
    "background": WATER,
    "noise": Noise(seed=2, point_spread="fiber", point_spread_fwhm_px=0.3),
    "point_spread_fwhm_px": {"uniform": [0.1, 0.6]},
}


@pytest.mark.parametrize("kind", ["wide", "gauss"])
def test_batches_and_whitelists_have_the_bits_of_single_shots(kind):
    series, numbers = series_of(kind, **VARYING), [6, 0, 1, 3, 2, 0]
    images, labels = series.batch(numbers)
    owners, tables = np.from_dlpack(labels["spot_owner"], device="cpu"), labels["reflections"]
    np.testing.assert_array_equal(images, series_of(kind, **VARYING, parts=[]).batch(numbers)[0])
    np.testing.assert_array_equal(owners >= 0, labels["spot_mask"])
    assert labels["reflection_count"][2] == 0
    shots = list(series)
    for place, number in enumerate(numbers):
        own, count = shots[number][1], labels["reflection_count"][place]
        np.testing.assert_array_equal(owners[place], own["spot_owner"])
        for name, column in own["reflections"].items():
            np.testing.assert_array_equal(tables[name][place, :count], column, strict=True)
        assert (own["reflections"]["shot"] == number).all()
        assert (tables["lattice"][place, count:] == -1).all()
        assert np.isnan(tables["photons"][place, count:]).all()

    pixels = np.random.default_rng(0).integers(DETECTOR.pixel_count, size=900)
    for listed in (pixels, pixels[:0]):
        policy = {"policy": Whitelist(listed), "parts": "spot_owner"}
        _, some = series_of(kind, **VARYING, **policy).batch(numbers)
        np.testing.assert_array_equal(some["spot_owner"], owners.reshape(6, -1)[:, listed])
        np.testing.assert_array_equal(some["reflections"]["photons"], tables["photons"])


def test_the_exact_mode_has_the_same_owners():
    usual, exact = (series_of("gauss", exact=each)[0][1]["spot_owner"] for each in (False, True))
    np.testing.assert_array_equal(exact, usual)


def test_places_follow_the_crop_and_the_pool():
    whole = series_of()[0][1]["reflections"]
    _, labels = series_of(crop=(4, 36, 10, 70), pool=4)[0]
    table, owner = labels["reflections"], np.asarray(labels["spot_owner"])
    np.testing.assert_array_equal(table["centroid_px"], (whole["centroid_px"] - (4, 10)) / 4)
    for box, small in zip(whole["box_px"], table["box_px"], strict=True):
        pixels, squares = np.zeros((70, 37), bool), np.zeros((15, 8), bool)
        pixels[box[2] : box[3], box[0] : box[1]] = True
        squares[small[2] : small[3], small[0] : small[1]] = True
        np.testing.assert_array_equal(squares, pixels[10:, 4:36].reshape(15, 4, 8, 4).any((1, 3)))
    np.testing.assert_array_equal(table["panel"][owner[owner >= 0]], np.nonzero(owner >= 0)[0])


def test_the_label_is_the_truths_table_on_panels_of_two_sizes(tmp_path):
    shots = '[sampling]\noversample = 1\n[shots]\ncount = 3\norientation = "random"'
    job = write_job(tmp_path, add=SECOND_PANEL + shots)
    assert run("simulate", job, "-o", tmp_path / "set.h5", "--reflections") == 0
    series = Series.from_job(job, parts=["spot_owner", "spot_mask"], spot_threshold=1e-3)
    with Truth(tmp_path / "set.h5") as truth:
        for number, (_, labels) in enumerate(series):
            np.testing.assert_equal(dict(labels["reflections"]), truth.reflections(number))
            owner = np.asarray(labels["spot_owner"]).ravel()
            np.testing.assert_array_equal(owner >= 0, np.ravel(labels["spot_mask"]))
            (lit,) = np.nonzero(owner >= 0)
            panels = labels["reflections"]["panel"][owner[lit]]
            np.testing.assert_array_equal(panels, lit >= 48 * 40)
            assert set(panels) == {0, 1}


def test_a_background_alone_owns_nothing():
    series = Series(DETECTOR, beam=BEAM, background=WATER, count=2, parts="spot_owner")
    _, labels = series.batch([0, 1])
    assert (np.asarray(labels["spot_owner"]) == -1).all()
    assert labels["reflections"]["miller_index"].shape == (2, 0, 3)


@pytest.mark.torch
def test_pytorchs_loader_pads_the_tables():
    import torch

    series = series_of(**VARYING)
    for _, labels in torch.utils.data.DataLoader(series, batch_size=4):
        _, expected = series.batch(labels["number"].tolist())
        assert torch.equal(labels["spot_owner"], torch.from_dlpack(expected["spot_owner"]))
        np.testing.assert_array_equal(labels["reflection_count"], expected["reflection_count"])
        for name, column in expected["reflections"].items():
            np.testing.assert_array_equal(labels["reflections"][name].numpy(), column, strict=True)


@pytest.mark.filterwarnings("ignore::exabragg.InputWarning")
@pytest.mark.parametrize("case", ["two passages", "long tables", "sample"])
def test_every_pixel_of_the_mask_lies_in_the_box_of_its_owner(case):
    cell = {"unit_cell": (20, 22, 25, 90, 100, 90), "domain_size_A": 1000}
    beam = Beam(energy_eV=9000, photons=1e12, spot_size_um=50)
    detector, amplitudes, others = DETECTOR, AMPLITUDES, {}
    if case == "two passages":
        crystal = Crystal(**cell, illuminated_volume_um3=1e3)
        others = {"scan": Scan(axis=(1, 0, 0), start_deg=0, width_deg=180)}
    elif case == "sample":
        crystal = Crystal(**cell | {"domain_size_A": 150}, size_um=200)
    else:  # The first tables outgrow the room that they start with.
        crystal = Crystal(unit_cell=(300, 300, 300, 90, 90, 90), cells=(2, 2, 2), scale=1e6)
        detector = Detector.named("square", size=200, pixel_size_mm=0.2, distance_mm=70)
        indices = np.mgrid[-62:63, -62:63, -20:21].reshape(3, -1).T
        amplitudes = StructureFactors(indices, np.full(len(indices), 100))
        others = {"oversample": 1}
    parts = {"parts": ["spot_owner", "spot_mask"], "spot_threshold": 1e-6}
    series = Series(detector, amplitudes, beam=beam, crystal=crystal, count=2, **parts, **others)
    _, labels = series.batch([0, 1])
    owner, table = np.asarray(labels["spot_owner"]), labels["reflections"]
    np.testing.assert_array_equal(owner >= 0, labels["spot_mask"])
    shot, _, slow, fast = lit = np.nonzero(owner >= 0)
    box = table["box_px"][shot, owner[lit]].T
    assert len(shot) > 20
    assert ((box[0] <= fast) & (fast < box[1]) & (box[2] <= slow) & (slow < box[3])).all()
    if case == "long tables":
        assert labels["reflection_count"].min() > 15_000
    if case == "two passages":
        names = np.column_stack([table["miller_index"][0], table["panel"][0]])
        names = names[np.unique(owner[0])[1:]]
        assert len(np.unique(names, axis=0)) < len(names)
