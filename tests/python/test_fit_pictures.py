"""Observed spots beside their model, and first guesses at scales."""

import numpy as np
import pytest

from exabragg import Beam, Crystal, Detector, Fit, InputError, Observation, Simulator, Whitelist
from exabragg._simulation.view import NO_PANEL, NO_VALUE
from small_jobs import equal_amplitudes

DETECTOR = Detector.named("square", size=100, pixel_size_mm=0.3, distance_mm=60)
AMPLITUDES = equal_amplitudes(6)
BEAM = Beam(wavelength_A=1.3, fluence_per_m2=1e24)


def observed(scale, background=0, seed=0):
    """Without noise; the crystal that goes with it has the scale 1."""
    crystal = Crystal(
        unit_cell=(20, 22, 24, 90, 90, 90), orientation="random", seed=seed, cells=(8, 8, 8)
    )
    spots = Whitelist.from_spots(DETECTOR, BEAM, crystal)
    image = Simulator(DETECTOR, AMPLITUDES).render(BEAM, crystal.replace(scale=scale))
    boxes = spots.split(spots.pixels)
    pixels = np.concatenate(boxes, axis=None)
    return Observation(
        beam=BEAM,
        crystal=crystal,
        pixels=pixels,
        photons=np.asarray(image).flat[pixels] + background,
        boxes=np.repeat(np.arange(len(boxes)), [box.size for box in boxes]),
    )


def first_pair(picture):
    """The two tiles under the first caption."""
    colours = np.asarray(picture)[34:]
    drawn = (colours != NO_PANEL).any(axis=2)
    left, middle, right, end = np.flatnonzero(np.diff(drawn[0]))[:4] + 1
    height = drawn[:, left].argmin()
    return colours[:height, left:middle].astype(int), colours[:height, right:end].astype(int)


@pytest.mark.parametrize("background", [0, 30])
def test_rough_scales_are_right_for_a_right_model(background):
    shots = [observed(1e9, background), observed(3e7, background, seed=1), observed(0, background)]
    fit = Fit(DETECTOR, AMPLITUDES, shots, planes=bool(background))
    assert np.exp(fit.rough_scales()) == pytest.approx([1e9, 3e7, 1], rel=1e-4)
    assert np.exp(fit.rough_scales({"log_scale": [5, -5, 0]})[:2]) == pytest.approx(
        [1e9, 3e7], rel=1e-4
    )


def test_the_observed_spot_is_on_the_left_and_its_model_on_the_right():
    fit = Fit(DETECTOR, AMPLITUDES, [observed(1e7, seed=1), observed(1e9)], planes=False)
    left, right = first_pair(fit.view({"log_scale": np.log([1, 1e9])}, shot=1, spots=1))
    assert np.abs(left - right).max() <= 1
    assert (left.min(), left.max()) == (0, 255)
    left, right = first_pair(fit.view({"log_scale": np.log([1, 1e9 / 4])}, shot=1, spots=1))
    assert left.min() == 0
    assert right.min() == pytest.approx(255 / 2, abs=1)


def test_the_model_has_its_planes_and_masked_pixels_are_blue():
    shot = observed(1e9, background=1000)
    shot = shot.replace(mask=np.arange(len(shot.pixels)) % 7 > 0)
    fit = Fit(DETECTOR, AMPLITUDES, [shot])
    left, right = first_pair(fit.view({"log_scale": np.log([1e9])}, spots=1))
    masked = (left == NO_VALUE).all(axis=2)
    assert masked.any()
    assert np.abs(left - right)[~masked].max() <= 1
    with pytest.raises(InputError, match="shot = 1"):
        fit.view(shot=1)
