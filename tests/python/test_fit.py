"""Resident shots: their images, likelihoods, gradients and optimisation."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
import scipy.stats

import exabragg
from exabragg import InputError, Observation
from small_fits import AMPLITUDES, BOX, DETECTOR, SIDE, SITES, Fit, disturbed, observation, rendered

BOXES = (SIDE // BOX) ** 2


@pytest.fixture(scope="module")
def shots():
    return [observation(number) for number in range(4)]


def joined(shots, name):
    return np.concatenate([getattr(each, name) for each in shots])


@pytest.mark.parametrize("exact", [False, True])
def test_the_batch_has_the_bits_of_shots_rendered_one_by_one(shots, exact):
    others = [{"shape": "round"}, {"diffuse": exabragg.Diffuse(gamma_A=[50] * 3, sigma_A=[1] * 3)}]
    mixed = shots + [shots[2].replace(crystal=shots[2].crystal.replace(**x)) for x in others]
    sampling = {"oversample": 2, "d_min_A": 6}
    fit = Fit(DETECTOR, AMPLITUDES, mixed, exact=exact, **sampling)
    singly = [rendered(x.beam, x.crystal, x.pixels, exact=exact, **sampling) for x in mixed]
    assert all(each.max() > 100 for each in singly)
    np.testing.assert_array_equal(fit.images(), np.concatenate(singly))


def test_hundreds_of_shots_each_get_their_own_parameters(shots):
    few = [x.replace(pixels=x.pixels[:99], photons=[20] * 99, mask=None, boxes=None) for x in shots]
    small, large = (Fit(DETECTOR, AMPLITUDES, few[:3] * n, **SITES) for n in (1, 77))
    values = {name: disturbed(small)[name] for name in ("rotation_deg", "log_mosaic_spread")}
    repeated = {name: np.concatenate([x] * 77) for name, x in values.items()}
    np.testing.assert_array_equal(large.images(repeated), np.tile(small.images(values), 77))
    for name, gradient in small.loss_and_gradient(values)[1].items():
        assert gradient.all()
        expected = np.concatenate([gradient] * 77)
        np.testing.assert_allclose(large.loss_and_gradient(repeated)[1][name], expected, rtol=1e-10)


def test_parameters_mean_what_crystals_and_amplitudes_do(shots):
    fit = Fit(DETECTOR, AMPLITUDES, shots, exact=True)
    values = disturbed(fit)
    table = exabragg.StructureFactors(AMPLITUDES.indices, AMPLITUDES._amplitudes_at(7100))
    louder = table._amplitudes_at(7100) * np.exp(values["log_amplitude"])
    fit = Fit(DETECTOR, table, shots, exact=True)
    changed = exabragg.StructureFactors(fit.reflections, louder)
    expected = [
        rendered(each.beam, crystal, each.pixels, changed, exact=True) * np.exp(logs)[each.boxes]
        for each, crystal, logs in zip(
            shots, fit.crystals(values), values["log_spot_scale"].reshape(4, -1), strict=True
        )
    ]
    np.testing.assert_allclose(fit.images(values), np.concatenate(expected), rtol=1e-9, atol=1e-9)
    by_hand = shots[0].crystal.replace(unit_cell=values["unit_cell"][0])
    by_hand = by_hand.replace(rotation_deg=values["rotation_deg"][0])
    np.testing.assert_allclose(fit.crystals(values)[0]._cell, by_hand._cell, atol=1e-11)


@pytest.mark.filterwarnings("ignore:the crystal's cell")
def test_dispersion_is_replaced_on_the_grid_and_amplitudes_keep_their_symmetry(shots):
    def model(f_prime, f_double_prime):
        sites = exabragg.Sites(
            selection="[S]", energies_eV=grid, f_prime=f_prime, f_double_prime=f_double_prime
        )
        path = Path(__file__).parents[2] / "data" / "1hpv.pdb"
        return exabragg.StructureFactors.from_model(path, d_min_A=8, sites=sites)

    grid, new = [7000, 7100, 7200], {"f_prime": [[-9, 4, 0]], "f_double_prime": [[1, 8, 3]]}
    before, after = model([0, 0, 0], [1, 1, 1]), model(*(rows[0] for rows in new.values()))
    fit = Fit(DETECTOR, before, shots[:1], sites=["[S]"], energies_eV=grid, exact=True)
    expected = rendered(shots[0].beam, fit.crystals()[0], shots[0].pixels, after, exact=True)
    np.testing.assert_allclose(fit.images(new), expected, rtol=1e-10)
    assert not np.allclose(fit.images(), expected, rtol=1e-3)
    assert len(before.indices) / 6 <= len(fit.reflections) < len(before.indices) / 5


@pytest.mark.parametrize("read_noise", [None, 2.5])
def test_the_loss_is_the_likelihood_of_the_pixels_that_count(shots, read_noise):
    fit = Fit(DETECTOR, AMPLITUDES, shots, read_noise_photons=read_noise, exact=True)
    planes = np.tile([19, 0.5, -0.25], (4 * BOXES, 1))
    first = shots[0]
    slow, fast = np.array(np.divmod(first.pixels, SIDE)) % BOX - (BOX - 1) / 2
    model = np.asarray(fit.images({"planes": planes}))
    added = (model - fit.images())[: len(slow)]
    np.testing.assert_allclose(added, 19 + 0.5 * fast - 0.25 * slow, rtol=1e-9)

    flags = np.arange(4 * BOXES) == 7
    fit.mask_boxes(flags)
    counted = joined(shots, "mask")
    counted[np.flatnonzero(first.boxes == 7)] = False
    x = joined(shots, "photons")[counted].astype(float)

    def log_likelihood(m):
        if read_noise is None:
            return scipy.stats.poisson.logpmf(x, m).sum()
        # The quasi-likelihood is Poisson's, once the read noise's variance is added to both.
        return ((x + read_noise**2) * np.log(m + read_noise**2) - m).sum()

    expected = log_likelihood(x) - log_likelihood(model[counted])
    assert fit.loss({"planes": planes}) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("observed", [-30, -2, 0, 0.5, 40])
def test_with_read_noise_the_loss_integrates_the_residual_over_its_variance(shots, observed):
    pixel = shots[0].replace(pixels=[0], photons=[observed], mask=None, boxes=None)
    fit = Fit(DETECTOR, AMPLITUDES, [pixel], read_noise_photons=2, exact=True)
    for model in (-50, -1, 0, 0.1, 7, 1000, observed):
        expected, _ = scipy.integrate.quad(
            lambda m: (m - observed) / (max(m, 0) + 4), observed, model, points=[0]
        )
        loss = fit.loss({"log_scale": [-60], "planes": [[model, 0, 0]]})
        assert loss == pytest.approx(expected, rel=1e-8, abs=1e-12)


def test_a_spot_that_the_model_lacks_raises_the_plane_by_no_more_than_its_photons(shots):
    photons = np.where(np.arange(25) == 12, 1000, 10)
    pixels = np.add.outer(SIDE * np.arange(5), np.arange(5)).ravel()
    box = shots[0].replace(pixels=pixels, photons=photons, mask=None, boxes=None)
    fit = Fit(DETECTOR, AMPLITUDES, [box], read_noise_photons=2)
    assert fit.best_planes({"log_scale": [-60]})[0, 0] == pytest.approx(photons.mean())


@pytest.mark.parametrize(("read_noise", "given_planes"), [(None, True), (None, False), (2, False)])
def test_every_gradient_agrees_with_central_differences_of_the_exact_mode(
    shots, read_noise, given_planes
):
    fit, exact = (
        Fit(DETECTOR, AMPLITUDES, shots, read_noise_photons=read_noise, exact=mode, **SITES)
        for mode in (False, True)
    )
    values = disturbed(fit, 0.02)
    if given_planes:
        values["planes"] = np.tile([19, 0.5, -0.25], (4 * BOXES, 1))
    loss, gradients = fit.loss_and_gradient(values)
    assert loss == pytest.approx(exact.loss(values), rel=1e-5)
    random = np.random.default_rng(0)
    for name, gradient in gradients.items():
        step = 1e-3 if name in ("f_prime", "f_double_prime", "b_factor_A2") else 1e-5
        # Each element of the smaller arrays; of the others, the largest and a few at random.
        places = np.argsort(-np.abs(gradient).ravel())
        if not given_planes:
            places = places[:2]
        elif len(places) > 24:
            places = [*places[:3], *random.choice(places[:50], 3)]
        for place in places:
            change = step * (np.arange(gradient.size) == place).reshape(gradient.shape)
            up, down = (exact.loss(values | {name: values[name] + s * change}) for s in (1, -1))
            assert gradient.flat[place] == pytest.approx(
                (up - down) / (2 * step), rel=1e-4, abs=1e-6 * np.abs(gradient).max()
            ), (name, place)
        assert gradient.any()


@pytest.mark.parametrize("background", [0, 0.2, 20])
def test_planes_that_are_left_out_are_the_best(background):
    fit = Fit(DETECTOR, AMPLITUDES, [observation(0, background)], exact=True)
    planes = fit.best_planes()
    loss, gradients = fit.loss_and_gradient({"planes": planes})
    assert loss == pytest.approx(fit.loss(), rel=1e-12)
    assert np.abs(gradients["planes"]).max() < 1e-2
    assert np.median(planes[:, 0]) == pytest.approx(background, rel=0.2, abs=0.01)


def test_repeated_pixels_count_once_and_small_boxes_have_planes(shots):
    first = shots[0]
    twice = first.replace(
        **{name: np.tile(getattr(first, name), 2) for name in ("pixels", "photons", "mask")},
        boxes=np.append(first.boxes, first.boxes + BOXES),
    )
    none = first.replace(pixels=[], photons=[], mask=None, boxes=None)
    few = first.replace(pixels=[5, 6, 7, 99], photons=[9, 8, 7, 30], mask=None, boxes=[0, 0, 0, 2])
    alone = Fit(DETECTOR, AMPLITUDES, [first]).loss()
    assert Fit(DETECTOR, AMPLITUDES, [none, twice]).loss() == pytest.approx(alone, rel=1e-12)
    assert Fit(DETECTOR, AMPLITUDES, [none]).loss_and_gradient({"log_scale": [0]})[0] == 0
    assert Fit(DETECTOR, AMPLITUDES, [few]).loss({"log_scale": [-50]}) < 1e-9
    assert pickle.loads(pickle.dumps(few)).photons.tolist() == [9, 8, 7, 30]


def test_scipy_finds_the_best_fit(shots):
    fit = Fit(DETECTOR, AMPLITUDES, shots, **SITES)
    free = [name for name in fit.start if name not in ("log_amplitude", "log_spot_scale")]
    start = {name: values for name, values in disturbed(fit).items() if name in free}
    objective = fit.objective(free, start)
    found = scipy.optimize.minimize(objective, objective.x0, jac=True, method="L-BFGS-B")
    assert found.success
    assert objective(objective.x0)[0] > fit.loss() + 500
    # The best fit lies below the truth by half a χ² of as many degrees as there are parameters.
    assert 0.001 < scipy.stats.chi2.cdf(2 * (fit.loss() - found.fun), len(found.x)) < 0.999
    best = objective.parameters(found.x)
    assert best["log_domain_size"].std() < start["log_domain_size"].std() / 5


def test_an_objective_has_a_curvature_of_about_one_in_any_direction(shots):
    fit = Fit(DETECTOR, AMPLITUDES, shots)
    objective = fit.objective(["log_scale", "rotation_deg", "log_domain_size"])
    for x in np.random.default_rng(0).standard_normal((5, len(objective.x0))):
        bend = objective(x)[0] + objective(-x)[0] - 2 * objective(0 * x)[0]
        assert bend == pytest.approx(x @ x, rel=0.1)


def test_an_objective_has_the_gradient_of_its_value_with_a_restraint(shots):
    def smooth(parameters):
        steps = np.diff(parameters["f_prime"], axis=1)
        return (steps**2).sum() / 2, {"f_prime": -np.diff(steps, prepend=0, append=0)}

    fit = Fit(DETECTOR, AMPLITUDES, shots[:2], exact=True, **SITES)
    objective = fit.objective([*fit.start, "planes"], restraint=smooth)
    assert objective(objective.x0)[0] == pytest.approx(fit.loss() + smooth(fit.start)[0])
    # Along this direction the terms of the derivative do not cancel down to their rounding.
    x, direction = 0.1 * np.random.default_rng(3).standard_normal((2, len(objective.x0)))
    up, down = (objective(x + step * direction)[0] for step in (1e-2, -1e-2))
    assert objective(x)[1] @ direction == pytest.approx((up - down) / 2e-2, rel=1e-4)


def test_a_step_that_overflows_the_model_gets_a_high_loss_that_points_back(shots):
    objective = Fit(DETECTOR, AMPLITUDES, shots[:1]).objective(["log_scale"])
    at_start, _ = objective(objective.x0)
    far = 99 / objective.parameters([1.0])["log_scale"]
    loss, gradient = objective(far)
    assert at_start < loss < np.inf
    assert gradient @ far > 0


def test_a_box_with_a_stray_spot_is_found_and_masked(shots):
    photons = shots[1].photons + 300 * np.isin(shots[1].pixels, [0, 1, SIDE])
    fit = Fit(DETECTOR, AMPLITUDES, [shots[0], shots[1].replace(photons=photons)])
    flags = fit.outliers()
    assert np.flatnonzero(flags).tolist() == [BOXES]
    clean = Fit(DETECTOR, AMPLITUDES, shots[:2])
    for each in (fit, clean):
        each.mask_boxes(flags)
    ours, theirs = (each.loss_and_gradient({"log_scale": [0, 0]}) for each in (fit, clean))
    assert ours[0] == pytest.approx(theirs[0], rel=1e-12)
    np.testing.assert_allclose(ours[1]["log_scale"], theirs[1]["log_scale"], rtol=1e-10)
    np.testing.assert_array_equal(fit.outliers(), flags)


@pytest.mark.torch
def test_torch_differentiates_the_loss_and_a_loss_of_its_own(shots):
    import torch

    fit = Fit(DETECTOR, AMPLITUDES, shots, exact=True, **SITES)
    values = disturbed(fit) | {"planes": np.tile([19.0, 0.5, -0.25], (4 * BOXES, 1))}
    _, expected = fit.loss_and_gradient(values)

    def own(tensors):
        model = fit.torch_images(tensors).cpu()
        terms = model - torch.tensor(joined(shots, "photons")) * model.log()
        return terms[joined(shots, "mask")].sum()

    for loss in (fit.torch_loss, own):
        tensors = {name: torch.tensor(x, requires_grad=True) for name, x in values.items()}
        (3 * loss(tensors)).backward()
        for name, gradient in expected.items():
            error = np.abs(tensors[name].grad.numpy() - 3 * gradient).max()
            assert error < 1e-5 * np.abs(gradient).max(), name


def test_a_shot_adds_the_same_gradient_wherever_it_stands(shots):
    def gradients(observations):
        fit = Fit(DETECTOR, AMPLITUDES, observations, **SITES)
        return fit.loss_and_gradient(fit.start)[1]

    alone = [gradients([shot]) for shot in shots]
    together = gradients([*shots, *shots[::-1]])
    for name in ("f_prime", "f_double_prime", "log_amplitude"):
        expected = 2 * sum(each[name] for each in alone)
        assert np.abs(together[name] - expected).max() < 1e-12 * np.abs(expected).max(), name


RANKS = """
import numpy as np, pytest
from mpi4py import MPI
from exabragg import InputError
from small_fits import *

world = MPI.COMM_WORLD
shots = [observation(number) for number in range(4)]
mine = shots[1:] if world.rank else shots[:1]
one = Fit(DETECTOR, AMPLITUDES, shots, **SITES)
two = Fit(DETECTOR, AMPLITUDES, mine, communicator=world, **SITES)
for fit in (one, two):
    fit.mask_boxes(np.arange(144) % 50 == 3)
values = disturbed(one)
for given in (values, values | {"planes": two.best_planes(values) + 0.1}):
    (loss, gradients), (split_loss, split) = (fit.loss_and_gradient(given) for fit in (one, two))
    assert abs(split_loss - loss) < 1e-10 * loss
    for name, gradient in gradients.items():
        assert np.abs(split[name] - gradient).max() < 1e-10 * np.abs(gradient).max(), name
first, second = (fit.objective(["log_scale", "f_prime"]) for fit in (one, two))
np.testing.assert_allclose(second(second.x0 + 1)[0], first(first.x0 + 1)[0], rtol=1e-8)
with pytest.raises(InputError, match="rank 1: crystal.cells"):
    two.loss({"log_domain_size": [[0, 0, 0]] * 3 + [[-9, 0, 0]]})
with pytest.raises(InputError, match="rank 1: observations"):
    Fit(DETECTOR, AMPLITUDES, shots[: 1 - world.rank], communicator=world)
with pytest.raises(RuntimeError, match="rank 1: IndexError"):
    Fit(DETECTOR, AMPLITUDES, (shots[4 * world.rank] for _ in range(2)), communicator=world)
if world.rank:
    two._shots.local = None
with pytest.raises(RuntimeError, match="rank 1: AttributeError"):
    two.loss()
"""


def test_two_ranks_give_the_loss_and_gradient_of_one(mpi_anywhere):
    command = ["mpiexec", "-n", "2", sys.executable, "-c", RANKS]
    done = subprocess.run(
        command, cwd=Path(__file__).parent, capture_output=True, text=True, timeout=120, check=False
    )
    assert done.returncode == 0, done.stderr


def test_a_shape_without_a_gradient_says_so(shots):
    other = shots[0].replace(crystal=shots[0].crystal.replace(shape="square"))
    fit = Fit(DETECTOR, AMPLITUDES, [shots[0], other])
    assert np.isfinite(fit.loss())
    with pytest.raises(InputError, match=r"observations\[1\]: this crystal.shape has no gradient"):
        fit.loss_and_gradient({"log_scale": [0, 0]})


def test_a_set_that_does_not_fit_is_refused_with_an_estimate(shots):
    many = np.zeros(2_000_000, int)
    large = shots[0].replace(pixels=many, photons=many, mask=None, boxes=None)
    with pytest.raises(InputError, match=r"50000 shots with 100000000000 pixels.* needs 30\d\d"):
        Fit(DETECTOR, AMPLITUDES, [large] * 50_000)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"photons": [1]}, {}, "observation.photons .* give 2 numbers"),
        ({"photons": [1, np.nan]}, {}, "mask the pixel"),
        ({"photons": [1, -1]}, {}, "give read_noise_photons"),
        ({"mask": [1, 3]}, {}, "True or False"),
        ({"boxes": [0, -1]}, {}, "from 0"),
        ({"offsets_px": [[0, np.nan]]}, {}, "offsets_px = nan"),
        ({"offsets_px": [[1, 1]], "pixels": [0, -1]}, {}, "pixels = -1"),
        ({"pixels": [0, SIDE**2]}, {}, str(SIDE**2)),
        ({}, {"read_noise_photons": 0}, "read_noise_photons = 0"),
        ({}, {"sites": ["[Fe]"], "energies_eV": [7100, 7110]}, "give each once, from"),
        ({}, {"energies_eV": [7100, 7110]}, "give both"),
        ({}, SITES | {"energies_eV": [7110, 7100]}, "out of order"),
        ({}, SITES | {"energies_eV": [6000, 7100]}, "known from 7000"),
        ({}, {"communicator": 2}, "MPI.COMM_WORLD"),
    ],
)
def test_wrong_observations_and_options_are_refused(shots, changes, options, message):
    right = {
        "beam": shots[0].beam,
        "crystal": shots[0].crystal,
        "pixels": [0, 1],
        "photons": [1, 2],
    }
    with pytest.raises(InputError, match=message):
        Fit(DETECTOR, AMPLITUDES, [Observation(**right | changes)], **options)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"scale": [1]}, "give one of .*log_scale"),
        ({"planes": np.zeros((BOXES, 3))}, "give one of"),
        ({"log_scale": [0, 0]}, "give 1 numbers"),
        ({"log_scale": [np.nan]}, "log_scale = nan"),
        ({"unit_cell": [[20, 20, 20, 10, 10, 90]]}, "enclose a volume"),
        ({"log_scale": [99]}, "more photons than float32"),
        ([0], "give a dictionary"),
    ],
)
def test_wrong_parameters_are_refused_and_change_nothing(shots, parameters, message):
    fit = Fit(DETECTOR, AMPLITUDES, shots[:1], planes=False)
    before = fit.loss()
    with pytest.raises(InputError, match=message):
        fit.loss(parameters)
    assert fit.loss() == pytest.approx(before, rel=1e-12)
