"""What must hold of any whole image. EXABRAGG_RANDOM_EXPERIMENTS sets how many are tried."""

import os
from functools import cache
from itertools import pairwise

import numpy as np
import pytest

from exabragg import Simulator
from exabragg._simulation.prediction import predict
from exabragg._simulation.shot import Shot
from norms import error
from random_images import AMPLITUDES, Chance

pytestmark = pytest.mark.filterwarnings("ignore::exabragg.InputWarning")
FAR_LINES_AT_SMALL_ANGLES = (91, 1163)
SEEDS = sorted(
    {*range(int(os.environ.get("EXABRAGG_RANDOM_EXPERIMENTS", "60"))), *FAR_LINES_AT_SMALL_ANGLES}
)


@cache
def experiment_of(seed):
    return Chance(seed).experiment()


def seeds_where(holds):
    return pytest.mark.parametrize("seed", [seed for seed in SEEDS if holds(experiment_of(seed))])


def shot_of(experiment, **more):
    return Shot(
        experiment.beam,
        (experiment.crystals[0],),
        scan=experiment.scan,
        method="continuous",
        **more,
    )


def is_bounded(experiment):
    native = shot_of(experiment).native(experiment.detector)
    return native.beyond_the_bound(experiment.detector._native, AMPLITUDES._native) is None


def render(experiment, **changes):
    """Every image that is rendered here has its pixels checked."""
    given = {"beam": experiment.beam, "crystal": experiment.crystals[0], "scan": experiment.scan}
    image = Simulator(experiment.detector, AMPLITUDES).render(
        **given | changes, method="continuous"
    )
    values = np.array(image, float).ravel()
    assert np.isfinite(values).all()
    assert values.min() >= 0
    return values


@cache
def image_of(seed):
    return render(experiment_of(seed))


def check_sum(seed, parts):
    assert error(image_of(seed), sum(parts)) < 0.01
    assert image_of(seed).sum() == pytest.approx(np.sum(parts), rel=0.003)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_pixel_is_finite_and_some_are_lit(seed):
    assert 0 < image_of(seed).sum() < np.inf


@seeds_where(is_bounded)
def test_a_beam_is_the_sum_of_its_parts(seed):
    experiment = experiment_of(seed)
    shares = experiment.beam.weights / experiment.beam.weights.sum()
    groups = np.arange(len(shares)) % 3
    each = [shares * (groups == group) for group in set(groups)]
    check_sum(
        seed,
        [
            part.sum() * render(experiment, beam=experiment.beam.replace(weights=part))
            for part in each
        ],
    )


@seeds_where(lambda each: is_bounded(each) and each.scan is not None)
def test_a_frame_is_the_sum_of_its_slices(seed):
    experiment, slices = experiment_of(seed), []
    start_deg, width_deg = experiment.scan.start_deg, experiment.scan.width_deg
    for begin, end in pairwise([0, 0.13, 0.6, 1]):
        scan = experiment.scan.replace(
            start_deg=start_deg + begin * width_deg, width_deg=(end - begin) * width_deg
        )
        slices.append((end - begin) * render(experiment, scan=scan))
    check_sum(seed, slices)


@pytest.mark.parametrize("seed", SEEDS)
def test_lattices_add(seed):
    experiment = experiment_of(seed)
    second = render(experiment, crystal=experiment.crystals[1])
    assert error(render(experiment, crystal=experiment.crystals), image_of(seed) + second) < 0.01


@seeds_where(
    lambda each: (
        each.crystals[0].mosaic_spread_deg is None and len(each.crystals[0].mosaic_rotations) > 1
    )
)
def test_listed_domains_add(seed):
    experiment = experiment_of(seed)
    crystal = experiment.crystals[0]
    turns = crystal.mosaic_rotations
    each = [render(experiment, crystal=crystal.replace(mosaic_rotations=[turn])) for turn in turns]
    assert error(image_of(seed), np.mean(each, axis=0)) < 1e-3


def listed_reach(experiment):
    """This is 1/d of the outermost reflection that has an amplitude."""
    reciprocal = np.linalg.inv(experiment.crystals[0]._cell)
    return np.linalg.norm(AMPLITUDES.indices @ reciprocal.T, axis=1).max()


@seeds_where(
    lambda each: (
        is_bounded(each) and np.linalg.det(listed_reach(each) * each.crystals[0]._cell) < 1e6
    )
)
def test_the_predicted_spots_hold_the_image(seed):
    experiment = experiment_of(seed)
    shot = shot_of(experiment, d_min_A=0.999 / listed_reach(experiment))
    pixels = experiment.detector._layout.pixels_once(predict(shot, experiment.detector).boxes)
    assert image_of(seed)[pixels].sum() == pytest.approx(image_of(seed).sum(), rel=0.001)
