"""An experiment with only the obvious keys gives the true image, or is refused."""

import pickle
from functools import partial

import gemmi
import numpy as np
import pytest

from exabragg import (
    Background,
    Beam,
    Crystal,
    Detector,
    Diffuse,
    Fit,
    InputError,
    Noise,
    Observation,
    Scan,
    Series,
    Simulator,
    StructureFactors,
)
from norms import error
from small_jobs import equal_amplitudes, write_job

AMPLITUDES = equal_amplitudes(8)
DETECTOR = Detector.named("square", size=48, pixel_size_mm=0.5, distance_mm=60)
BEAM = Beam(energy_eV=9500, photons=1e12, spot_size_um=2)
CELL = (40, 45, 50, 90, 90, 90)
CRYSTAL = Crystal(
    unit_cell=CELL, rotation_deg=(20, 35, 50), domain_size_A=250, illuminated_volume_um3=2
)
MOSAIC = CRYSTAL.replace(mosaic_spread_deg=0.2)
RANDOM = Crystal(unit_cell=CELL, orientation="random", domain_size_A=250, illuminated_volume_um3=2)
SCAN = Scan(axis=(1, 0, 0), start_deg=3, width_deg=1)
HALOS = Diffuse(gamma_A=(20, 50, 100), sigma_A=(0.3, 0.5, 0.9))
WATER = Background.from_material("water", thickness_mm=0.005, beam=BEAM)


def render(beam=BEAM, crystal=CRYSTAL, *, detector=DETECTOR, amplitudes=AMPLITUDES, **arguments):
    return np.asarray(Simulator(detector, amplitudes).render(beam, crystal, **arguments))


def series(detector=DETECTOR, **arguments):
    return Series(
        detector, AMPLITUDES, **{"beam": BEAM, "crystal": CRYSTAL, "count": 4} | arguments
    )


def test_every_way_in_integrates_a_normal_mosaic():
    thick = DETECTOR.replace(thickness_mm=1, material="Si")
    stated = MOSAIC.replace(mosaic_method="normal")
    expected = render(crystal=stated, detector=thick, scan=SCAN, method="continuous")
    np.testing.assert_array_equal(render(crystal=MOSAIC, detector=thick, scan=SCAN), expected)
    np.testing.assert_array_equal(series(thick, crystal=MOSAIC, scan=SCAN)[0][0], expected)
    pixels = np.arange(expected.size)
    seen = Observation(beam=BEAM, crystal=MOSAIC, scan=SCAN, pixels=pixels, photons=0 * pixels)
    np.testing.assert_array_equal(Fit(thick, AMPLITUDES, [seen]).images(), expected.ravel())


@pytest.mark.parametrize(
    "changes",
    [
        {"oversample": 6},
        {"scan": SCAN.replace(steps=9)},
        {"crystal": MOSAIC.replace(mosaic_domains=60)},
        {"beam": BEAM.replace(divergence_mrad=1, divergence_steps=3)},
        {"detector": DETECTOR.replace(thickness_mm=1, material="Si", layers=8)},
    ],
)
def test_one_number_chooses_samples_and_the_other_counts_are_picked(changes):
    keys = {"crystal": MOSAIC, "scan": SCAN} | changes
    image, labels = series(**keys)[0]
    assert min(labels["oversample"], labels["scan_steps"], labels["mosaic_domains"][0]) > 1
    detector = keys.get("detector", DETECTOR).replace(layers="auto")
    beam = keys.get("beam", BEAM).replace(divergence_steps=None)
    assert error(image, render(beam, MOSAIC, detector=detector, scan=SCAN)) < 0.03


@pytest.mark.parametrize(
    "changes",
    [
        {"shape": "round"},
        {"mosaic_spread_deg": 0.1, "mosaic_method": "nanobragg"},
        {"mosaic_spread_deg": (0.1, 0.2, 0.3), "mosaic_method": "spiral"},
        {"domain_size_A": 40},
    ],
)
def test_what_cannot_be_integrated_is_sampled(changes):
    crystal = CRYSTAL.replace(**changes)
    np.testing.assert_array_equal(
        render(crystal=crystal), render(crystal=crystal, method="discrete")
    )


def test_what_neither_method_can_do_is_refused():
    plate = CRYSTAL.replace(domain_size_A=(40, 40, 1e5))
    with pytest.raises(InputError, match=r'over 1 % off.*sampling\.method = "continuous"'):
        render(crystal=plate)


def test_each_shot_of_a_series_has_its_own_method():
    sizes = [250, 40]
    images, labels = series(domain_size_A={"list": sizes}).batch([0, 1])
    assert (labels["oversample"] > 0).tolist() == [False, True]
    for image, size_A in zip(np.asarray(images), sizes, strict=True):
        np.testing.assert_array_equal(image, render(crystal=CRYSTAL.replace(domain_size_A=size_A)))


@pytest.mark.parametrize("direction", [(0, 0, -1), (0, 0, 1), (1, 0, 0), (0.3, 0, -1)])
def test_the_beam_is_polarized_as_dials_assumes(direction):
    beam = BEAM.replace(direction=direction, polarization_axis=None)
    assert (1 + beam.kahn_factor) / 2 == pytest.approx(0.999)
    normal = np.cross(direction, beam.polarization_axis)
    assert np.abs(normal) / np.linalg.norm(normal) == pytest.approx([0, 1, 0])


@pytest.mark.parametrize(
    ("beam", "volume_um3", "sides_um"),
    [
        ({"spot_size_um": 500}, 200**3, (200, 200, 200)),
        ({"spot_size_um": None}, 200**3, (200, 200, 200)),
        ({"spot_size_um": 100}, 100 * 100 * 400, (100, 100, 400)),
        ({"spot_size_um": (500, 20)}, 300 * 20 * 300, (300, 20, 300)),
        ({"spot_size_um": (30, 20), "direction": (0.001, 0, -1)}, 30 * 20 * 90, (30, 20, 90)),
    ],
)
def test_a_spot_has_the_width_of_the_lit_volume(beam, volume_um3, sides_um):
    keys = {
        "beam": BEAM.replace(**beam),
        "crystal": MOSAIC.replace(illuminated_volume_um3=volume_um3),
    }
    fwhm_um = np.multiply(sides_um, np.sqrt(8 * np.log(2) / 12))
    image, labels = series(**keys)[0]
    assert labels["illuminated_fwhm_um"][0] == pytest.approx(fwhm_um, rel=1e-4)
    stated = keys["crystal"].replace(illuminated_fwhm_um=fwhm_um)
    assert error(image, render(keys["beam"], stated)) < 1e-5


def test_samples_are_refused_where_the_lit_volume_would_show():
    beam = BEAM.replace(spot_size_um=500)
    large = CRYSTAL.replace(illuminated_volume_um3=500**3)
    with pytest.raises(InputError, match=r"crystal\.illuminated_fwhm_um = 0"):
        render(beam, large, oversample=8)
    point = render(beam, large.replace(illuminated_fwhm_um=0), oversample=8)
    assert error(point, render(beam, large)) > 0.05
    small = CRYSTAL.replace(illuminated_volume_um3=100**3)
    assert error(render(beam, small, oversample=8), render(beam, small)) < 0.05


@pytest.mark.parametrize(
    ("changes", "ending"),
    [
        ({"mosaic_spread_deg": 0.1, "mosaic_method": "nanobragg"}, 'mosaic_method = "normal"'),
        ({"mosaic_spread_deg": 11}, "from a point$"),
        ({"domain_size_A": 30}, "to accept that.*from a point$"),
    ],
)
def test_a_refusal_of_samples_offers_only_what_would_help(changes, ending):
    large = CRYSTAL.replace(illuminated_volume_um3=1e9, **changes)
    with pytest.raises(InputError, match=ending):
        render(BEAM.replace(spot_size_um=1000), large)


def test_a_polarization_that_was_not_given_follows_the_beam():
    for beam in (BEAM, pickle.loads(pickle.dumps(BEAM)).replace(energy_eV=9000)):
        assert beam.replace(direction=(1, 0, 0)).polarization_axis.tolist() == [0, 0, 1]
    given = BEAM.replace(polarization_axis=(0, 1, 0))
    assert given.replace(direction=(1, 0, 0)).polarization_axis.tolist() == [0, 1, 0]


def test_a_misspelt_auto_is_named():
    with pytest.raises(InputError, match="illuminated_fwhm_um = 'Auto': give \"auto\""):
        CRYSTAL.replace(illuminated_fwhm_um="Auto")
    with pytest.raises(InputError, match=r"beam\.divergence_steps"):
        BEAM.replace(divergence_mrad=1, divergence_steps=np.array([3, 3]))


def test_a_crystal_needs_a_size_in_a_beam_of_photons():
    bare = CRYSTAL.replace(illuminated_volume_um3=None)
    for beam in (BEAM, BEAM.replace(energy_eV=9000), pickle.loads(pickle.dumps(BEAM))):
        with pytest.raises(InputError, match=r"crystal\.illuminated_volume_um3 is missing"):
            render(beam, [CRYSTAL, bare.replace(scale=0.5)])
    with pytest.raises(InputError, match=r"crystal\.illuminated_volume_um3 is missing"):
        series(crystal=bare, intensity={"uniform": [1, 2]})
    domains = 2e12 / 250**3
    assert error(render(crystal=bare.replace(scale=domains)), render()) < 1e-3
    simtbx_like = BEAM.replace(fluence_per_m2=BEAM.fluence_per_m2)
    assert error(domains * render(simtbx_like, bare), render()) < 1e-3


def residuals(**arguments):
    expected = render(background=WATER, **arguments)
    counts = render(background=WATER, noise=Noise(seed=1), **arguments)
    return ((counts - expected) / np.sqrt(expected)).ravel()


@pytest.mark.parametrize(
    "changes",
    [
        {"crystal": CRYSTAL.replace(rotation_deg=(0.01, 0, 0))},
        {"beam": BEAM.replace(energy_eV=9501)},
        {"scan": SCAN},
        {"amplitudes": equal_amplitudes(7)},
        {"detector": Detector.named("square", size=48, pixel_size_mm=0.5, distance_mm=61)},
    ],
)
def test_different_images_have_independent_noise(changes):
    np.testing.assert_array_equal(residuals(**changes), residuals(**changes))
    assert abs(np.corrcoef(residuals(), residuals(**changes))[0, 1]) < 0.1


def test_series_with_different_seeds_have_independent_noise():
    keys = {"background": WATER, "noise": Noise(seed=1)}
    first, second = (np.ravel(series(seed=seed, **keys)[2][0]) for seed in (0, 1))
    np.testing.assert_array_equal(first, render(shot=2, **keys).ravel())
    expected = render(background=WATER).ravel()
    assert abs(np.corrcoef(*(([first, second] - expected) / np.sqrt(expected)))[0, 1]) < 0.1


def test_a_job_of_one_image_has_the_noise_of_a_call(tmp_path):
    job = Series.from_job(write_job(tmp_path, add="[noise]\nseed = 1"))
    shot = job._plan.shot(0)
    simulator = Simulator(job._plan.detector, job._plan.structures[0])
    np.testing.assert_array_equal(
        job[0][0], simulator.render(shot.beam, shot.lattices, noise=shot.noise)
    )


def orientations(made):
    return [
        len(np.unique(each.round(9), axis=0))
        for each in made.batch(range(4))[1]["orientation"].swapaxes(0, 1)
    ]


def test_stills_never_share_a_random_orientation():
    assert orientations(series(crystal=[RANDOM, CRYSTAL])) == [4, 1]
    changed = RANDOM.replace(scale=2, unit_cell=(41, 45, 50, 90, 90, 90))
    assert orientations(pickle.loads(pickle.dumps(series(crystal=changed)))) == [4]
    assert orientations(series(crystal=RANDOM, rotation_deg=(1, 2, 3))) == [4]
    assert orientations(series(crystal=RANDOM, scan=SCAN.replace(width_deg=0))) == [4]
    assert orientations(series(crystal=RANDOM, scan=SCAN)) == [1]
    tilts = {"list": [(0, 0, 0), (1, 0, 0)]}
    assert orientations(series(crystal=RANDOM, rotation_deg=tilts)) == [2]


def test_first_stills_share_no_random_orientation_either():
    firsts = [series(crystal=[RANDOM, RANDOM], seed=seed).labels(0) for seed in range(3)]
    turns = np.concatenate([each["orientation"] for each in firsts])
    assert len(np.unique(turns.round(9), axis=0)) == 6


def test_a_random_crystal_keeps_its_twin_in_every_still():
    lattices = [
        RANDOM,
        RANDOM.replace(rotation_deg=(0, 0, 2)),
        RANDOM.replace(orientation="random", seed=1),
    ]
    made = series(crystal=lattices, seed=5)
    assert orientations(made) == [4, 4, 4]
    one, twin, other = made.batch(range(4))[1]["orientation"].swapaxes(0, 1)
    assert np.allclose((one * twin).sum(axis=(1, 2)), 1 + 2 * np.cos(np.radians(2)))
    assert np.ptp((one * other).sum(axis=(1, 2))) > 0.1


def test_halos_turn_with_their_crystal():
    keys = {"unit_cell": CELL, "cells": (3, 3, 3), "illuminated_volume_um3": 2, "diffuse": HALOS}
    upright = Crystal(**keys)
    sampled = partial(render, oversample=1)
    expected = sampled(crystal=upright, scan=Scan(axis=(1, 0, 0), start_deg=60, width_deg=0))
    turned = Crystal(**keys, rotation_deg=(60, 0, 0))
    twice = upright.replace(rotation_deg=(20, 0, 0)).replace(rotation_deg=(40, 0, 0))
    for crystal in (turned, twice, pickle.loads(pickle.dumps(turned))):
        assert error(sampled(crystal=crystal), expected) < 1e-5
    drawn = series(crystal=upright, rotation_deg=(60, 0, 0), oversample=1)
    assert error(drawn[1][0], expected) < 1e-5
    assert error(sampled(crystal=turned.replace(diffuse=HALOS)), expected) > 1e-3


CELLS = {
    "P 1": (20, 25, 30, 80, 95, 100),
    "C 1 2 1": (30, 25, 20, 90, 105, 90),
    "F 2 2 2": (30, 40, 50, 90, 90, 90),
    "I 4 2 2": (35, 35, 30, 90, 90, 90),
    "P 3": (25, 25, 30, 90, 90, 120),
    "R 3 2:R": (30, 30, 30, 80, 80, 80),
    "P 4 3 2": (50, 50, 50, 90, 90, 90),
}


@pytest.mark.parametrize("symbol", CELLS)
def test_an_asymmetric_unit_needs_its_group(symbol):
    cell, group = gemmi.UnitCell(*CELLS[symbol]), gemmi.SpaceGroup(symbol)
    unique = gemmi.make_miller_array(cell, group, 2, 10)
    unique = unique[np.random.default_rng(0).random(len(unique)) < 0.8]
    for listed in [unique, np.concatenate([unique, -unique])][: 1 if symbol == "P 1" else 2]:
        with pytest.raises(InputError, match=r"asymmetric unit.*space_group"):
            StructureFactors(listed, np.ones(len(listed)))
    whole = StructureFactors(unique, np.ones(len(unique)), space_group=symbol).indices
    near_sphere = whole[np.abs(np.linalg.norm(whole - (9, 20, 5), axis=1) - 22.5) < 1]
    for listed in (whole, near_sphere):
        assert len(StructureFactors(listed, np.ones(len(listed))).indices) == len(listed)


@pytest.mark.parametrize(
    ("symbol", "cell"),
    [
        ("F d -3 m", (5.43, 5.43, 5.43, 90, 90, 90)),
        ("I m -3 m", (3.3, 3.3, 3.3, 90, 90, 90)),
        ("P 63/m m c", (2.29, 2.29, 3.58, 90, 90, 120)),
    ],
)
def test_the_short_list_of_a_small_cell_needs_its_group(symbol, cell):
    unique = gemmi.make_miller_array(gemmi.UnitCell(*cell), gemmi.SpaceGroup(symbol), 0.62)
    assert 10 <= len(unique) < 32
    for listed in (unique, unique[:, ::-1]):
        with pytest.raises(InputError, match=r"asymmetric unit.*space_group"):
            StructureFactors(listed, np.ones(len(listed)))
    row = np.outer(range(1, 15), (2, 1, 1))
    assert len(StructureFactors(row, np.ones(14)).indices) == 14


@pytest.mark.parametrize("label", ["Fo", "FP", "F_meas", "Fobs"])
def test_a_text_column_with_a_measured_label_is_not_taken_for_electrons(tmp_path, label):
    path = tmp_path / "few.hkl"
    path.write_text(f"h k l {label}\n1 2 3 40\n")
    with pytest.raises(InputError, match=r"measured amplitudes.*scale_factor"):
        render(amplitudes=StructureFactors.from_file(path))
