"""A loss and its gradients have the same bits, in whatever order their terms are added."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import exabragg
from exabragg._refine.pixel_file import PixelFile
from exabragg._refine.settings import read_settings
from exabragg._refine.stages.start import first_setup
from small_fits import AMPLITUDES, DETECTOR, SITES, Fit, disturbed, observation
from stills import FEW, Stills
from test_fit_continuous import THICK
from test_fit_continuous import observation as continuous

METHODS = ["discrete", "continuous"]
SHARED = "f_prime", "f_double_prime", "log_amplitude"


def fit_of(method, order):
    if method == "discrete":
        shots = [observation(number) for number in range(3)]
        return Fit(DETECTOR, AMPLITUDES, [shots[i] for i in order], **SITES)
    shots = [continuous(name) for name in ("wide spots", "scan", "listed domains")]
    return exabragg.Fit(THICK, AMPLITUDES, [shots[i] for i in order], method=method, **SITES)


def digests(pixels):
    """Of two evaluations of each kind of fit, and of a refinement."""
    for method in METHODS:
        fit = fit_of(method, range(3))
        for _ in range(2):
            loss, gradients = fit.loss_and_gradient(disturbed(fit))
            yield hashlib.sha256(np.concatenate([loss, *gradients.values()], None)).hexdigest()
    file = PixelFile(Path(pixels))
    descent = first_setup(file, read_settings(None), None, None).descent(file.parts)
    lattices = np.arange(len(descent.values))
    descent.take_rough_scales(lattices)
    for _ in range(2):
        found = descent.derivatives(lattices, descent.values)
        assert found[1].any()
        yield hashlib.sha256(np.concatenate(found, None)).hexdigest()


def test_any_number_of_threads_gives_the_same_bits(tmp_path):
    exabragg.save_pixels(*Stills(tmp_path, 3, **FEW).files, pixels := tmp_path / "pixels.h5")
    own = list(digests(pixels))
    assert own[::2] == own[1::2]
    code = f"from test_fit_repeats import digests; print(*digests({str(pixels)!r}))"
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=Path(__file__).parent,
        env=os.environ | {"OMP_NUM_THREADS": "5", "OMP_WAIT_POLICY": "passive"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.stdout.split() == own, done.stderr


@pytest.mark.parametrize("method", METHODS)
def test_the_order_of_the_shots_changes_no_bit_of_a_gradient(method):
    one, other = (
        fit.loss_and_gradient(fit.start)[1]
        for fit in (fit_of(method, order) for order in ([0, 1, 2], [2, 1, 0]))
    )
    for name in SHARED:
        assert one[name].any()
        np.testing.assert_array_equal(one[name], other[name])
    np.testing.assert_array_equal(one["unit_cell"], other["unit_cell"][::-1])


@pytest.mark.parametrize("method", METHODS)
def test_each_copy_of_a_pixel_adds_its_own_derivative(method):
    once = observation(1).replace(boxes=None)
    make = Fit if method == "discrete" else exabragg.Fit
    thrice = once.replace(
        pixels=np.tile(once.pixels, 3), photons=np.tile(once.photons, 3), mask=None, boxes=None
    )
    by_pixel = np.random.default_rng(0).standard_normal((3, len(once.pixels)), np.float32)
    expected, found = (
        make(DETECTOR, AMPLITUDES, [shot], method=method)._shots.differentiate(
            {}, ["rotation_deg"], by_pixel=given
        )[1]["rotation_deg"]
        for shot, given in ((once, by_pixel.sum(axis=0)), (thrice, by_pixel.ravel()))
    )
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize("exponent", range(-60, 81, 10))
def test_gradients_keep_their_precision_at_any_scale_of_a_loss(exponent):
    shots = fit_of("discrete", [0])._shots
    by_pixel = np.random.default_rng(0).standard_normal(shots.local.pixel_count, np.float32)
    names = "log_scale", "unit_cell", *SHARED
    usual, scaled = (
        shots.differentiate({}, names, by_pixel=np.ldexp(by_pixel, n))[1] for n in (0, exponent)
    )
    for name in names:
        error = np.abs(np.ldexp(scaled[name], -exponent) - usual[name]).max()
        assert error < 1e-6 * np.abs(usual[name]).max(), name
