"""The sensor and the air absorb each photon as its own energy has it."""

import numpy as np
import pytest

from exabragg import (
    Background,
    Beam,
    Crystal,
    Detector,
    Fit,
    Noise,
    Observation,
    Series,
    Simulator,
    Spectrum,
    Whitelist,
)
from norms import error
from small_jobs import equal_amplitudes

AMPLITUDES = equal_amplitudes(9)
CRYSTAL = Crystal(
    unit_cell=(20, 23, 26, 90, 90, 90),
    rotation_deg=(20, 35, 50),
    domain_size_A=300,
    mosaic_spread_deg=0.3,
    scale=1e6,
)
HAZE = Background(stol_per_A=[0, 0.2, 0.4, 1], amplitudes=[3, 6, 4, 1], molecules=1e14)
PINK = Spectrum.gaussian(energy_eV=15000, bandwidth_eV=1500)
CASES = {
    "harmonics": ([8000, 16000, 24000], [5, 2, 1], {"material": "Si", "thickness_mm": 0.45}),
    "molybdenum": ([17479, 17374, 19608], [2, 1, 0.5], {"material": "Si", "thickness_mm": 1}),
    "an edge": ([26600, 26800], [1, 1], {"material": "CdTe", "thickness_mm": 0.1}),
    "pink": (PINK.energies_eV, PINK.weights, {"material": "Si", "thickness_mm": 0.45}),
    "air": ([4000, 6000], [1, 1], {"air_absorption": True}),
}


def beam_of(energies_eV, weights):
    wavelengths_A = 12398.42 / np.array(energies_eV)
    return Beam(wavelengths_A=wavelengths_A, weights=weights, fluence_per_m2=1e22 * sum(weights))


def detector_of(sensor):
    return Detector.named("square", size=64, pixel_size_mm=0.5, distance_mm=45, **sensor)


@pytest.mark.parametrize(
    "scatterer",
    [
        {"crystal": CRYSTAL},
        {"crystal": CRYSTAL.replace(mosaic_spread_deg=None), "oversample": 2},
        {"crystal": CRYSTAL, "background": HAZE},
        {"background": HAZE},
    ],
)
@pytest.mark.parametrize("case", CASES)
def test_a_wide_beam_is_the_sum_of_its_lines(case, scatterer):
    energies_eV, weights, sensor = CASES[case]
    render = Simulator(detector_of(sensor), AMPLITUDES).render
    lines = (beam_of([each], [weight]) for each, weight in zip(energies_eV, weights, strict=True))
    parts = sum(np.array(render(each, **scatterer), float) for each in lines)
    whole = np.asarray(render(beam_of(energies_eV, weights), **scatterer))
    assert error(whole, parts) < 0.01
    assert whole.sum() == pytest.approx(parts.sum(), rel=0.003)


@pytest.mark.parametrize("spread", [{}, {"point_spread": "gauss", "point_spread_fwhm_px": 1}])
def test_a_wide_beam_has_the_same_counts_in_a_batch_and_a_whitelist(spread):
    energies_eV, weights, sensor = CASES["harmonics"]
    detector, beam, pixels = (
        detector_of(sensor),
        beam_of(energies_eV, weights),
        np.arange(9, 4000, 7),
    )
    keys = {"crystal": CRYSTAL, "background": HAZE}
    noise, render = Noise(seed=1, **spread), Simulator(detector, AMPLITUDES).render
    counts = np.asarray(render(beam, **keys, noise=noise, shot=2))
    assert counts.sum() == pytest.approx(np.sum(render(beam, **keys)), rel=0.02)
    batch, _ = Series(detector, AMPLITUDES, beam=beam, **keys, noise=noise, count=3).batch(range(3))
    np.testing.assert_array_equal(np.asarray(batch)[2], counts)
    listed = Simulator(detector, AMPLITUDES, policy=Whitelist(pixels))
    np.testing.assert_array_equal(
        listed.render(beam, **keys, noise=noise, shot=2), counts.flat[pixels]
    )


@pytest.mark.parametrize("name", CASES)
def test_a_fit_counts_each_energy_as_an_image_does(name):
    energies_eV, weights, sensor = CASES[name]
    beam, detector = beam_of(energies_eV, weights), detector_of(sensor)
    image = np.asarray(Simulator(detector, AMPLITUDES).render(beam, CRYSTAL)).ravel()
    seen = Observation(beam=beam, crystal=CRYSTAL, pixels=range(image.size), photons=image)
    model = np.asarray(Fit(detector, AMPLITUDES, [seen]).images())
    assert model.sum() == pytest.approx(image.sum(), rel=0.01)
    # Harmonics are absorbed at very different depths, and a fit has one.
    assert error(model, image) < (0.035 if name == "harmonics" else 0.01)
