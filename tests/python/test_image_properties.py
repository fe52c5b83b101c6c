"""What must hold of any whole image. EXABRAGG_RANDOM_EXPERIMENTS sets how many are tried."""

import os
from itertools import pairwise

import numpy as np
import pytest

from exabragg import Simulator
from exabragg._simulation.linearity import beyond_the_bound
from exabragg._simulation.shot import Shot
from norms import error
from random_images import AMPLITUDES, Chance

pytestmark = pytest.mark.filterwarnings("ignore::exabragg.InputWarning")
SEEDS = range(int(os.environ.get("EXABRAGG_RANDOM_EXPERIMENTS", "60")))


class Images:
    """Renders variations of one experiment, and checks every pixel of each."""

    def __init__(self, seed):
        self.experiment = experiment = Chance(seed).experiment()
        self._simulator = Simulator(experiment.detector, AMPLITUDES)
        self._given = {
            "beam": experiment.beam,
            "crystal": experiment.crystals[0],
            "scan": experiment.scan,
        }
        self.whole = self.render()
        shot = Shot(experiment.beam, (experiment.crystals[0],), method="continuous")
        self.is_bounded = not list(beyond_the_bound(shot, 1, experiment.detector))

    def render(self, **changes):
        image = self._simulator.render(**self._given | changes, method="continuous")
        values = np.array(image, float).ravel()
        assert np.isfinite(values).all()
        assert values.min() >= 0
        return values

    def check_sum(self, parts):
        if self.is_bounded:
            assert error(self.whole, sum(parts)) < 0.01
            assert self.whole.sum() == pytest.approx(np.sum(parts), rel=0.003)


@pytest.fixture(scope="module", params=SEEDS)
def images(request):
    return Images(request.param)


def test_a_beam_is_the_sum_of_its_parts(images):
    beam = images.experiment.beam
    shares = beam.weights / beam.weights.sum()
    groups = np.arange(len(shares)) % 3
    parts = [
        shares[groups == group].sum()
        * images.render(beam=beam.replace(weights=shares * (groups == group)))
        for group in set(groups)
    ]
    images.check_sum(parts)


def test_a_frame_is_the_sum_of_its_slices(images):
    if (scan := images.experiment.scan) is None:
        assert images.whole.any()
        return
    slices = [
        (end - begin)
        * images.render(
            scan=scan.replace(
                start_deg=scan.start_deg + begin * scan.width_deg,
                width_deg=(end - begin) * scan.width_deg,
            )
        )
        for begin, end in pairwise([0, 0.13, 0.6, 1])
    ]
    images.check_sum(slices)


def test_lattices_add(images):
    first, second = images.experiment.crystals
    both = images.render(crystal=[first, second])
    assert error(both, images.whole + images.render(crystal=second)) < 0.01


def test_listed_domains_add(images):
    crystal = images.experiment.crystals[0]
    if crystal.mosaic_spread_deg is None:
        turns = crystal.mosaic_rotations
        each = [images.render(crystal=crystal.replace(mosaic_rotations=[turn])) for turn in turns]
        assert error(images.whole, np.mean(each, axis=0)) < 1e-3
