import pickle

import gemmi
import numpy as np
import pytest
from scipy import special, stats
from scipy.spatial.transform import Rotation

import small_fits
from exabragg import Crystal, Detector, InputError, Simulator
from exabragg._job.loader import Job
from small_jobs import write_job

TRICLINIC = (31, 42, 53, 78, 101, 112)


def crystal(**arguments):
    return Crystal(**{"unit_cell": TRICLINIC, "domain_size_A": 500} | arguments)


def vectors(lattice):
    return np.array([lattice.a_A, lattice.b_A, lattice.c_A])


def turns_deg(**arguments):
    return Rotation.from_matrix(crystal(**arguments).mosaic_rotations.copy()).as_rotvec(
        degrees=True
    )


def test_the_standard_setting_is_the_pdb_s():
    expected = np.array(gemmi.UnitCell(*TRICLINIC).orth.mat).T
    assert vectors(crystal()) == pytest.approx(expected, abs=1e-12)
    assert crystal(orientation="random").unit_cell == pytest.approx(TRICLINIC)


def test_orientation_then_rotation_turn_the_whole_crystal():
    first, then = Rotation.random(rng=1), Rotation.from_euler("xyz", [10, 20, 30], degrees=True)
    turn = (then * first).as_matrix()
    needle = crystal(domain_size_A=[300, 400, 2000], mosaic_spread_deg=[0.1, 0.2, 0.4])
    turned = needle.replace(orientation=first.as_matrix(), rotation_deg=[10, 20, 30])
    assert vectors(turned) == pytest.approx(vectors(needle) @ turn.T)
    assert turned.mosaic_rotations == pytest.approx(turn @ needle.mosaic_rotations @ turn.T)
    assert turned.domain_axes == pytest.approx(turn.T)
    assert np.array_equal(
        pickle.loads(pickle.dumps(turned)).mosaic_rotations, turned.mosaic_rotations
    )


def test_a_new_cell_keeps_the_orientation():
    other = (35, 41, 60, 90, 95, 100)
    changed = crystal(orientation="random", seed=3).replace(unit_cell=other)
    expected = crystal(unit_cell=other, orientation="random", seed=3)
    assert vectors(changed) == pytest.approx(vectors(expected))


def test_random_orientations_are_uniform():
    standard = np.linalg.inv(vectors(crystal()))
    turns = np.array(
        [standard @ vectors(crystal(orientation="random", seed=s)) for s in range(500)]
    )
    angles = Rotation.from_matrix(turns).magnitude()
    assert stats.kstest(angles, lambda angle: (angle - np.sin(angle)) / np.pi).pvalue > 0.01
    assert stats.kstest(turns[:, 0, 2], stats.uniform(-1, 2).cdf).pvalue > 0.01


def test_nanobragg_mosaic():
    turns = turns_deg(mosaic_spread_deg=2, mosaic_domains=20_000, mosaic_method="nanobragg")
    angles = np.linalg.norm(turns, axis=1)
    assert angles[0] == 0
    assert angles.max() == pytest.approx(2, rel=1e-4)
    assert np.sqrt(np.mean(turns**2, axis=0)) == pytest.approx(0.86 * 2 / np.sqrt(3), rel=0.02)


def test_gaussian_mosaic():
    turns = turns_deg(mosaic_spread_deg=2, mosaic_domains=4000, mosaic_method="gaussian")
    assert turns[::2] == pytest.approx(-turns[1::2])
    assert stats.kstest(np.linalg.norm(turns[::2], axis=1), stats.halfnorm(0, 2).cdf).pvalue > 0.01


def test_spiral_mosaic():
    turns = turns_deg(mosaic_spread_deg=2, mosaic_domains=25, mosaic_method="spiral")
    expected = np.repeat(2 * np.sqrt(2) * special.erfinv(np.arange(12) / 12), 2)
    assert np.sort(np.linalg.norm(turns, axis=1)) == pytest.approx([0, *expected])
    uneven = turns_deg(
        mosaic_spread_deg=[0.3, 1, 2], mosaic_domains=100_000, mosaic_method="spiral"
    )
    axes = stats.uniform_direction(3).rvs(400_000, random_state=1)
    mean_squares = np.mean(axes**2 / np.sum((axes / [0.3, 1, 2]) ** 2, axis=1, keepdims=True), 0)
    assert np.mean(uneven**2, axis=0) == pytest.approx(mean_squares, rel=0.03)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"unit_cell": (10, 10, 10, 120, 120, 120)}, "enclose a volume"),
        ({"unit_cell": (10, 10, np.nan, 90, 90, 90)}, "unit_cell"),
        ({"unit_cell": None}, "a_A is missing.*unit_cell"),
        ({"b_A": (0, 1, 0)}, "b_A and crystal.unit_cell"),
        ({"cells": (5, 5, 5)}, "one of the two"),
        ({"shape": "square"}, "square shape"),
        ({"orientation": "Random"}, '"random" or'),
        ({"orientation": -np.eye(3)}, "rotation matrix"),
        ({"orientation": 1.01 * np.eye(3)}, "rotation matrix"),
        ({"rotation_deg": (0, np.inf, 0)}, "rotation_deg"),
        ({"domain_axes": np.ones((3, 3))}, "perpendicular"),
        ({"domain_axes": np.zeros((3, 3))}, "perpendicular"),
        ({"mosaic_domains": 5}, "no use without"),
        ({"mosaic_spread_deg": 1, "mosaic_domains": 10**9}, "mosaic_domains"),
        ({"mosaic_spread_deg": 1, "mosaic_rotations": [np.eye(3)]}, "one of the two"),
        ({"mosaic_spread_deg": [1, 2, 3], "mosaic_method": "gaussian"}, "spiral"),
        ({"seed": -1}, "seed"),
    ],
)
def test_wrong_crystals(arguments, message):
    with pytest.raises(InputError, match=message):
        crystal(**arguments)


def test_a_job_has_several_lattices_each_with_its_own_random_orientation(tmp_path):
    table = (
        f'[[crystal]]\nunit_cell = {list(TRICLINIC)}\norientation = "random"\ncells = [4, 4, 4]\n'
    )
    job = write_job(tmp_path, replace={"[crystal]": "[[crystal]]"}, add=2 * table)
    _, second, third = Job(job).shot(0).lattices
    assert vectors(second) == pytest.approx(vectors(crystal(orientation="random", seed=1)))
    assert vectors(third) == pytest.approx(vectors(crystal(orientation="random", seed=2)))


@pytest.mark.filterwarnings("ignore:sampling is too coarse")
def test_a_negative_b_is_refused_only_where_pixels_would_overflow():
    beam, crystal = small_fits.shot(0)

    def brightest(b_factor_A2, distance_mm, **sampling):
        detector = Detector.named("square", size=48, pixel_size_mm=2, distance_mm=distance_mm)
        simulator = Simulator(detector, small_fits.AMPLITUDES)
        sharpened = crystal.replace(b_factor_A2=b_factor_A2)
        return np.asarray(simulator.render(beam, sharpened, **sampling)).max()

    with pytest.raises(InputError, match=r"raise crystal\.b_factor_A2"):
        brightest(-500, 30)
    for value in (brightest(-200, 30), brightest(-500, 180), brightest(-500, 30, d_min_A=4)):
        assert 0 < value < np.inf
