"""The arithmetic of merging, on made-up numbers: outliers, scales, indexings, settings and runs."""

from itertools import pairwise
from types import SimpleNamespace

import gemmi
import numpy as np
import pytest

from exabragg._base.ranks import Ranks
from exabragg._base.symmetry import Symmetry
from exabragg._refine import bases, form
from exabragg._refine.merging.combining import Measurements, combine
from exabragg._refine.merging.reflections import Reflections
from exabragg._refine.merging.scaling import scale_steps
from exabragg._refine.stages.ambiguity import Spots, agreeing_ways

ALONE = Ranks(None)


def lone(numbers, intensities, variances, relative, expected=0.0, failures=0.0):
    """Spots that have no copies."""
    usual = (np.full(len(numbers), each) for each in (expected, 1.0, failures))
    return Measurements(numbers, intensities, variances, relative, *usual)


def measured(true, factors, random, background=20):
    """Spots of these intensities, each dimmed by a factor that the model does not know."""
    numbers = np.repeat(np.arange(len(true)), len(factors))
    dimmed, units = np.tile(factors, len(true)), random.uniform(0.3, 3, len(numbers))
    photons = true[numbers] * units * dimmed
    variances = photons + background * np.minimum(dimmed, 1) + 0.01
    photons = photons * random.normal(1, 0.02, len(units)) + random.normal(0, np.sqrt(variances))
    relative = np.full(len(numbers), 0.02**2)
    return lone(numbers, photons / units, variances / units**2, relative)


@pytest.mark.parametrize(
    "factors", [(1, 1, 0.02), (1, 1, 0), (1, 1, 1, 0.02, 0.02), (1, 1, 0.3), (1, 1, 30), (1, 1)]
)
def test_the_majority_of_a_reflections_spots_wins(factors):
    random = np.random.default_rng(0)
    true = np.geomspace(1e3, 1e7, 500)
    combined, _ = combine(len(true), measured(true, factors, random), ALONE)
    scores = (combined.intensities - true) / np.sqrt(combined.variances)
    assert np.abs(combined.intensities / true - 1).max() < 0.25
    assert 0.85 < np.sqrt(np.mean(scores**2)) < 1.15


@pytest.mark.parametrize("factors", [(1, 0.02), (1, 1, 0.02, 0.02), (1, 10)])
def test_a_tie_gets_a_sigma_that_covers_both_sides(factors):
    true = np.geomspace(3e3, 1e7, 500)
    combined, _ = combine(len(true), measured(true, factors, np.random.default_rng(0)), ALONE)
    assert (np.abs(combined.intensities - true) < 3 * np.sqrt(combined.variances)).all()


@pytest.mark.parametrize("intensity", [0, 3, 30])
def test_weak_reflections_are_not_biased(intensity):
    true = np.full(3000, float(intensity))
    combined, _ = combine(len(true), measured(true, (1, 1, 1), np.random.default_rng(0)), ALONE)
    scores = (combined.intensities - true) / np.sqrt(combined.variances)
    assert abs(scores.mean()) < 0.06
    assert 0.93 < scores.std() < 1.07


def test_a_low_value_that_the_model_may_have_spoiled_gets_no_small_sigma():
    """Each reflection has one spot, whose factor is lognormal with a deviation of 0.4."""
    random, count = np.random.default_rng(0), 50_000
    true, spread = random.exponential(size=count), np.sqrt(np.log(1.16))
    values = true * random.lognormal(-(spread**2) / 2, spread, count)
    spots = lone(np.arange(count), values, np.full(count, 1e-8), np.full(count, 0.16), expected=1.0)
    scores = (values - true) / np.sqrt(combine(count, spots, ALONE)[0].variances)
    assert 0.85 < np.sqrt(np.mean(scores[values < 0.5] ** 2)) < 1.25  # 0.4 I would give 1.5.


def test_only_a_spot_without_a_mate_may_have_failed_unseen():
    numbers, tiny = np.array([0, 1, 1, 1]), np.full(4, 1e-8)
    combined, _ = combine(2, lone(numbers, 0 * tiny, tiny, tiny, 1.0, failures=0.02), ALONE)
    assert combined.variances[0] == pytest.approx(0.02 * 2, rel=1e-3)  # Wilson's mean of I² is 2.
    assert combined.variances[1] < combined.variances[0] / 20


@pytest.mark.parametrize("spread", [0, 0.5])
def test_amplitudes_are_the_means_of_those_that_give_their_intensities(spread):
    random, count = np.random.default_rng(0), 40_000
    true, ones = random.exponential(size=count), np.ones(count)
    values = true * random.lognormal(0, spread, count) + random.normal(0, 0.2, count)
    spots = lone(np.arange(count), values, 0.04 * ones, (spread**2 + 1e-6) * ones, expected=1.0)
    variances, known = combine(count, spots, ALONE)[0].variances, ones > 0
    acentric = SimpleNamespace(centric=~known)
    found, _ = Reflections.amplitudes(acentric, values, variances, 0.04 * ones, ones, known)
    for low, high in pairwise([-1, 0.2, 1, 3, 6, 30]):
        chosen = (low < values) & (values < high)
        assert found[chosen].mean() == pytest.approx(np.sqrt(true[chosen]).mean(), rel=0.08)


def test_scales_cross_a_chain_of_lattices_in_one_step():
    random, count = np.random.default_rng(0), 12
    owners = np.repeat(np.arange(count), 80)
    numbers = 40 * owners + np.tile(np.arange(80), count)  # Only neighbours share reflections.
    true, squares = (
        random.uniform(1, 3, numbers.max() + 1),
        random.uniform(0, 0.2, numbers.max() + 1),
    )
    derivatives = np.array([np.ones(len(owners)), -squares[numbers] / 2])
    errors = np.outer(np.linspace(-1, 1, count), [0.02, 0.2])
    values = true[numbers] * np.exp((derivatives * errors.T[:, owners]).sum(axis=0))
    spots = lone(numbers, values, 0 * values + 1e-6, 0 * values + 1e-4)
    combined, weights = combine(len(true), spots, ALONE)
    steps = scale_steps(spots, weights, owners, derivatives, combined, count, ALONE)
    np.testing.assert_allclose(steps[:, 0] - steps[:, 0].mean(), errors[:, 0], atol=0.002)


def ways_found(lattices, ways, families, each, *, scatter=0.3, twinned=False, seed=0):
    """Reflections come in families, which the ways of indexing permute in a cycle."""
    random = np.random.default_rng(seed)
    true = np.broadcast_to(
        random.exponential(size=(1 if twinned else ways, families)), (ways, families)
    )
    given, owners = random.integers(ways, size=lattices), np.repeat(np.arange(lattices), each)
    members, family = (random.integers(n, size=len(owners)) for n in (ways, families))
    values = true[members, family] * random.lognormal(0, scatter, len(owners))
    numbers = (members - given[owners] + np.arange(ways)[:, np.newaxis]) % ways * families + family
    spots = Spots(owners, numbers, family / families, values, np.full(len(owners), 0.01))
    allowed, first = np.ones((lattices, ways), bool), np.zeros(lattices, int)
    return given, agreeing_ways(spots, allowed, first, ways * families, ALONE)


@pytest.mark.parametrize("ways", [2, 3, 4])
@pytest.mark.parametrize(
    ("lattices", "families", "each"), [(3, 150, 150), (12, 500, 150), (300, 4000, 100)]
)
@pytest.mark.parametrize("seed", range(2))
def test_lattices_agree_on_one_indexing(lattices, ways, families, each, seed):
    given, found = ways_found(lattices, ways, families, each, seed=seed)
    assert (found >= 0).mean() > 0.95
    assert len(set(((found - given) % ways)[found >= 0])) == 1


def test_lattices_that_share_nothing_are_not_guessed():
    assert (ways_found(4, 2, 100_000, 50)[1] == -1).all()


def test_ways_that_are_a_symmetry_fail_no_lattice():
    assert (ways_found(12, 2, 300, 150, twinned=True)[1] >= 0).all()


@pytest.mark.parametrize(
    ("group", "cell", "count"),
    [
        ("P 21 21 21", (34, 40, 46, 90, 90, 90), 1),
        ("P 21 21 21", (40, 40.5, 46, 90, 90, 90), 2),
        ("P 4", (36, 36, 50, 90, 90, 90), 2),
        ("P 43 21 2", (79, 79, 38, 90, 90, 90), 1),
        ("P 31", (50, 50, 70, 90, 90, 120), 4),
        ("R 3:H", (80, 80, 34, 90, 90, 120), 2),
        ("I 21 3", (78, 78, 78, 90, 90, 90), 2),
        ("P 1 21 1", (34, 40, 50, 90, 92, 90), 2),
        ("C 2 2 21", (50, 86.6, 70, 90, 90, 90), 3),
    ],
)
def test_the_ways_to_index_are_gemmis_twin_laws(group, cell, count):
    group, metric = gemmi.SpaceGroup(group), form.metric_of(cell)
    near = bases.near_reindexings(group.operations(), metric, 0.08)
    ways = bases.distinct(near, Symmetry(operations=group.operations()))
    laws = gemmi.find_twin_laws(gemmi.UnitCell(*cell), group, 3, False)
    assert len(ways) == count == 1 + len(laws)
    np.testing.assert_array_equal(ways[0], np.eye(3))
    np.testing.assert_allclose(np.linalg.det(ways), 1)


@pytest.mark.parametrize(
    "number", [2, 4, 5, 15, 18, 20, 22, 23, 24, 43, 76, 78, 80, 96, 146, 152, 155, 178, 197, 210]
)
def test_any_primitive_cell_finds_its_standard_setting(number):
    group, random = gemmi.get_spacegroup_reference_setting(number), np.random.default_rng(number)
    operations = group.operations()
    metric = form.symmetric(form.metric_of((41, 53, 67, 82, 104, 97)), Symmetry(None, operations))
    shear = np.eye(3) + np.triu(random.integers(-1, 2, (3, 3)), 1)
    way = bases._reduction(operations, metric) @ shear
    change = gemmi.Op()
    change.rot, change.tran = np.rint(24 * way).astype(int).tolist(), [0, 6, 12]
    operations.change_basis_backward(change)
    named, back = bases.named_setting(Symmetry(None, operations), way.T @ metric @ way)
    assert named.number == number
    assert np.linalg.det(back) > 0
    indices = gemmi.make_miller_array(gemmi.UnitCell(9, 9, 9, 90, 90, 90), gemmi.SpaceGroup(1), 2)
    moved = bases.reindexed(indices, back)
    for kind in ("systematic_absences", "epsilon_factor_without_centering_array"):
        expected = getattr(operations, kind)(indices)
        np.testing.assert_array_equal(getattr(named.operations(), kind)(moved), expected)


@pytest.mark.parametrize(
    ("centres", "jitter", "shots", "runs"),
    [
        ([9500], 20, 5, 1),
        ([9500], 20, 5000, 1),
        ([9500, 10500], 20, 1, 2),
        ([12658, 12662, 12700], 0, 4, 3),
        ([7100, 7150], 3, 500, 2),
    ],
)
def test_runs_are_told_from_jitter(centres, jitter, shots, runs):
    for seed in range(10):
        energies = np.random.default_rng(seed).normal(np.repeat(centres, shots), jitter)
        lattices = {"image": np.arange(len(energies)), "energy_eV": energies}
        assert len(np.unique(form.run_energies_eV(lattices))) == runs
