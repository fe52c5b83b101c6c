"""The derivatives that steer a refinement, against central differences of its loss."""

import numpy as np
import pytest

import exabragg
from exabragg._refine.pixel_file import PixelFile
from exabragg._refine.settings import read_settings
from exabragg._refine.solving import joint, steps
from exabragg._refine.solving.instrument import WINGS
from exabragg._refine.solving.parameters import COUNT
from exabragg._refine.stages.start import first_setup
from stills import Stills

EVERYTHING = {"free": ["domain_shape", "mosaic_shape", "energy"], "panel_level": 1}
SASE = 'spectrum = {shape = "sase", energy_eV = 9500, bandwidth_eV = 25, channels = 9}'
CASES = {
    "one wavelength": ({}, EVERYTHING),
    "spectrum, thick sensor and read noise": (
        {
            "beam": SASE,
            "detector": 'file = "tiles.geom", material = "Si", thickness_mm = 0.32',
            "noise": "gain = 4, offset = 20, read_noise = 2",
        },
        EVERYTHING,
    ),
    "spiral": ({}, {"mosaic_method": "spiral", "panel_level": 0}),
}
LATTICES = np.arange(2)


@pytest.fixture(scope="module", params=CASES)
def started(request, tmp_path_factory):
    """Two lattices that are a few σ from their minimum, with the instrument's values."""
    parts, settings = CASES[request.param]
    stills = Stills(tmp_path_factory.mktemp("stills"), len(LATTICES), **parts)
    exabragg.save_pixels(*stills.files, stills.folder / "pixels.h5")
    file = PixelFile(stills.folder / "pixels.h5")
    amplitudes = exabragg.StructureFactors.from_file(stills.mtz)
    setup = first_setup(file, read_settings(settings), amplitudes, None)
    descent = setup.descent(file.parts)
    descent.take_rough_scales(LATTICES)
    descent.converge(LATTICES, 3)
    errors = np.diagonal(descent.curvatures, axis1=1, axis2=2) ** -0.5
    moves = np.random.default_rng(0).choice([-3, 3], errors.shape) * errors.clip(max=0.03)
    descent.values += moves * (descent.space.strides > 0)
    return setup, descent


def assert_agree(gradient, differences, errors):
    """To 1 %, or else to what moves the minimum by a twentieth of its error.

    A pixel's share and its derivatives have formulas of their own, each right to 0.3 %.
    """
    np.testing.assert_allclose(gradient * errors, differences * errors, rtol=0.01, atol=0.05)
    assert np.median(np.abs(differences * errors)) > 0.3


def test_each_parameter_of_a_lattice(started):
    _, descent = started
    values, free = descent.values, np.flatnonzero(descent.space.strides[0])
    _, gradients, curvatures = descent.derivatives(LATTICES, values)
    errors = np.diagonal(curvatures, axis1=1, axis2=2) ** -0.5
    differences = np.zeros_like(gradients)
    for column in free:
        step = errors.clip(max=0.01) * np.eye(COUNT)[column]
        above, below = (descent.derivatives(LATTICES, values + way)[0] for way in (step, -step))
        differences[:, column] = (above - below) / (2 * step[:, column])
    assert_agree(gradients[:, free], differences[:, free], errors[:, free])


def test_each_parameter_of_the_beam_and_the_panels(started):
    setup, descent = started
    instrument, batch = setup.instrument, descent.batch

    def sums(values):
        batch.place(instrument.moved(values), values)
        return batch.sums(LATTICES, descent.values, instrument.groups, by_wings=True)

    values = setup.shared.copy()
    values[6:] += np.random.default_rng(0).normal(size=len(values) - 6) * 1e-5
    values[WINGS] = 0.03, 0.02, 0.01, 0.04
    jacobian = instrument.jacobian(values)
    gradient, curvature = joint.shared_totals(*sums(values), instrument.group_count)
    errors = (np.diag(jacobian.T @ curvature @ jacobian) + 1) ** -0.5
    chosen = np.arange(len(values))[:34]  # These go as far as the third group.
    differences = []
    for step in (errors.clip(max=0.01) * np.eye(len(values)))[chosen]:
        above, below = (sums(values + way)[0]["loss"].sum() for way in (step, -step))
        differences.append((above - below) / (2 * step.sum()))
    assert_agree((gradient @ jacobian)[chosen], np.array(differences), errors[chosen])


@pytest.mark.parametrize("seed", range(5))
def test_a_limited_step_goes_downhill_within_its_limits(seed):
    random = np.random.default_rng(seed)
    roots = random.normal(size=(50, 7, 9)) * 10 ** random.uniform(-3, 3, (50, 7, 1))
    curvature, gradient = roots @ roots.mT, random.normal(size=(50, 7))
    low, high = -random.exponential(size=(50, 7)), random.exponential(size=(50, 7))
    low[:, 0] = high[:, 0] = 0
    step, fixed = steps.limited_step(gradient, curvature, low, high)
    assert ((step > low - 1e-12) & (step < high + 1e-12)).all()
    assert (steps.gain_of(step, gradient, curvature) > 0).all()
    left = gradient + (curvature @ step[..., np.newaxis])[..., 0]
    assert np.abs(left / np.linalg.norm(roots, axis=2))[~fixed].max() < 1e-6
