"""What a merge fits to photons, on made-up spots: rocking curves, a detector's scale and errors."""

import numpy as np
import pytest
from scipy import stats

from exabragg._base.ranks import Ranks
from exabragg._native import _render
from exabragg._native._model import InputError
from exabragg._refine.merging import curves
from exabragg._refine.merging.detector_scale import DetectorScale
from exabragg._refine.merging.errors import ErrorModel, Scatter, terms_of

ALONE, WIDTH = Ranks(None), 1e-3


def lattice(misses, random, lines=1):
    """One curve, its parts and its spots, which lie so many widths from the sphere."""
    spots, curve = np.zeros(len(misses), _render.ROCKING), np.zeros(1, _render.CURVE)
    spots["across"] = random.uniform(-0.3, 0.3, (len(misses), 2))
    spots["g2"] = (spots["across"] ** 2).sum(axis=1)
    spots["per_k"], spots["k_met"], spots["variance"] = 0.05, 1 + misses * WIDTH / 0.05, WIDTH**2
    spots["domain_share"] = random.random(len(misses))
    spots["mosaic_share"] = 1 - spots["domain_share"]
    spots["peak"], spots["photons_per_height"] = stats.norm(0, WIDTH).pdf(0), 1
    parts = np.zeros(lines, _render.CURVE_PART)
    parts["weight"], parts["k"] = 1 / lines, 1 + 0.01 * np.arange(lines)
    parts["spread2"] = 1 / (1 + np.arange(lines))
    curve["part_count"], curve["spot_count"] = lines, len(misses)
    curve["unit_per_A"], curve["width_per_A"] = 0.3, WIDTH
    return curve, parts, spots


def units(*lists):
    return _render.predicted_spots(*lists)["unit_photons"].astype(float)


@pytest.mark.parametrize(
    ("tails", "law"), [(0, stats.norm()), (0.2, stats.t(5)), (1, stats.cauchy())]
)
def test_a_curve_is_students_distribution(tails, law):
    misses = np.linspace(-3, 3, 25) * (1 + 5 * tails)
    curve, *rest = lattice(misses, np.random.default_rng(0))
    curve["corrections"][0, curves.TAILS] = tails
    np.testing.assert_allclose(units(curve, *rest) * WIDTH, law.pdf(misses), rtol=0.01)


@pytest.mark.parametrize("lines", [1, 3])
def test_the_sums_and_the_errors_have_the_derivatives_of_the_photons(lines):
    random = np.random.default_rng(lines)
    curve, *rest = lattice(random.uniform(-5, 5, 200), random, lines)
    values = random.uniform(-0.2, 0.2, curves.COUNT)
    values[curves.TAILS] = 0.3

    def at(corrections):
        curve["corrections"] = corrections
        return units(curve, *rest)

    steps = 1e-3 * np.eye(curves.COUNT)
    jacobian = np.array([at(values + step) - at(values - step) for step in steps]) / 2e-3
    means, seen = at(values), np.zeros(200, _render.SIGHTING)
    variances = 4 + means + (0.1 * means) ** 2
    seen["photons"] = means + random.uniform(-2, 2, 200) * np.sqrt(variances)
    seen[["noise", "noise_per_photon", "intensity", "relative_variance"]] = 4, 1, 1, 0.01
    (sums,) = _render.curve_sums(curve, *rest, seen)
    curvature = jacobian / variances @ jacobian.T
    sizes, gradient = np.sqrt(np.diag(curvature)), jacobian / variances @ (means - seen["photons"])
    assert np.abs((sums["gradient"] - gradient) / sizes).max() < 0.01
    assert np.abs((sums["curvature"] - curvature) / np.outer(sizes, sizes)).max() < 0.002
    curve["covariance"] = covariance = np.linalg.inv(curvature)
    expected = ((jacobian / means).T @ covariance * (jacobian / means).T).sum(axis=1)
    found = _render.predicted_spots(curve, *rest)["relative_variance"]
    np.testing.assert_allclose(found, expected, rtol=0.02)


def test_a_curve_beyond_its_lists_is_refused():
    curve, parts, spots = lattice(np.zeros(3), np.random.default_rng(0))
    with pytest.raises(InputError, match="a curve's spots"):
        _render.predicted_spots(curve, parts, spots[:2])


@pytest.mark.parametrize("shade", [1, 0.5])
def test_a_shadow_is_found_although_mates_say_nothing_of_the_resolution(shade):
    random, count = np.random.default_rng(0), 8000
    radii, azimuths = np.sqrt(random.random(count)), random.uniform(0, 2 * np.pi, count)
    rays = radii * np.array([np.cos(azimuths), np.sin(azimuths)])
    true = np.where(rays[0] + 0.3 * rays[1] < -0.3, np.log(shade), 0)
    seen = true + 0.5 * radii**2 + random.normal(0, 0.2, count)
    scale, following = DetectorScale(rays, np.zeros(count, int), 1, ALONE), 0
    for _ in range(4):
        pulls = 25 * (seen - np.log(scale.factors) - following)
        following += np.log(scale.refine(np.full(count, 25.0), pulls, np.arange(count) % 2))
    errors = np.log(scale.factors) - true
    assert np.median(np.abs(errors - np.median(errors))) < (0.025 if shade < 1 else 1e-4)


@pytest.mark.parametrize("peak", [0.02, 0.3])
def test_the_errors_are_those_that_the_spots_were_drawn_with(peak):
    random, count = np.random.default_rng(0), 20_000
    owners, partialities = np.arange(count) % 20, random.uniform(0.02, 1, count)
    terms = terms_of(partialities, np.zeros(count), np.zeros(count))
    true = peak**2 * (1 - np.log(partialities)) * np.where(owners == 0, 4, 1)
    noise, ones = np.full(count, 0.02**2), np.ones(count)
    squares, model = random.normal(0, np.sqrt(noise + true)) ** 2, ErrorModel(ones[:20], 0, ALONE)
    for _ in range(10):
        variances = noise + model.relative_variances(terms, owners)
        scatter = Scatter(owners, terms, squares, variances, ones, 9 * ones, ones, ones)
        model.calibrate(scatter, np.ones(20, bool))
    ratios = np.sqrt(model.relative_variances(terms, owners) / true)
    assert 0.88 < ratios.min() < ratios.max() < 1.12
