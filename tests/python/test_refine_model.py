"""A refinement's model of a box, against the simulator's image."""

import numpy as np
import pytest

import exabragg
from exabragg._native import _render
from exabragg._simulation.prediction import predict
from exabragg._simulation.shot import Shot
from small_jobs import equal_amplitudes

SIDE, BOX = 256, 32
AMPLITUDES = equal_amplitudes(12)
SENSORS = [{}, {"material": "Si", "thickness_mm": 0.45}]


def still_of(seed):
    random = np.random.default_rng(seed)
    energy_eV = random.uniform(5000, 9000)
    channels = {"energies_eV": energy_eV + 2 * np.arange(9), "weights": random.random(9)}
    light = {"spectrum": exabragg.Spectrum(**channels)} if seed % 3 else {"energy_eV": energy_eV}
    beam = exabragg.Beam(**light, fluence_per_m2=1e24, divergence_mrad=random.uniform(0.1, 2, 2))
    crystal = exabragg.Crystal(
        unit_cell=(30, 36, 41, 90, 100, 90),
        orientation="random",
        seed=seed,
        domain_size_A=random.uniform(400, 3000, 3),
        mosaic_spread_deg=random.uniform(0.05, 0.3),
        mosaic_method="spiral" if seed % 4 == 3 else "normal",
        illuminated_fwhm_um=random.uniform(5, 300, 3),
        b_factor_A2=random.uniform(-5, 30),
        scale=1e4,
    )
    return beam, crystal, random.normal(0, 0.5, 3)


def variables_of(beam, crystal, shift_mm):
    variables = np.zeros(1, _render.VARIABLES)
    variables["cell"], variables["b_factor_A2"] = crystal._cell, crystal.b_factor_A2
    variables["log_bandwidth"], variables["shift_mm"] = -30, shift_mm
    variables["log_divergence_mrad"] = np.log(beam.divergence_mrad)
    variables["log_illuminated_fwhm_um"] = np.log(crystal.illuminated_fwhm_um)
    return variables


@pytest.mark.parametrize("air", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_each_pixel_of_a_box_has_the_simulators_photons(seed, air):
    sensor = SENSORS[seed % 2] | {"air_absorption": air}
    detector = exabragg.Detector.named(
        "square", size=SIDE, pixel_size_mm=0.25, distance_mm=70, **sensor
    )
    beam, crystal, shift_mm = still_of(seed)
    moved = detector.replace(
        panels=[p.replace(origin_mm=p.origin_mm + shift_mm) for p in detector.panels]
    )
    image = exabragg.Simulator(moved, AMPLITUDES).render(beam, crystal, method="continuous")
    shot = Shot(beam, (crystal,), detector_shift_mm=shift_mm, method="continuous")
    predicted = predict(shot, detector)
    listed = AMPLITUDES.at(predicted.miller_indices) > 0
    indices, boxes = predicted.miller_indices[listed], predicted.boxes[listed]
    begins = ((boxes[:, 1::2] + boxes[:, 2::2] - BOX) // 2).clip(0, SIDE - BOX)
    spots, trials = (np.zeros(len(boxes), kind) for kind in (_render.SPOT, _render.TRIAL))
    spots["index"], spots["box"][:, 1::2], spots["box"][:, 2::2] = indices, begins, begins + BOX
    trials["spot"], trials["deviation"], trials["weight"] = range(len(spots)), 1, 1
    trials["intensity"] = AMPLITUDES.at(indices) ** 2
    # With no pixel to follow, each spot keeps the photons that the model gives it.
    unseen = np.full(len(spots) * BOX**2, np.nan)
    found = _render.SpotSet(detector._native, [shot.native(detector)], spots, unseen, None)
    block = np.array([(0, len(spots), 0)], _render.BLOCK)
    found.evaluate([0], variables_of(beam, crystal, shift_mm), trials, block, False, 1)

    expected = np.array([np.asarray(image)[0, y : y + BOX, x : x + BOX].ravel() for x, y in begins])
    errors = np.abs(found.modelled(0, len(spots)).reshape(expected.shape) - expected).max(axis=1)
    peaks, bright = expected.max(axis=1), np.sort(image, None)[-30]
    # The two may divide a spot differently, each to 0.3 %, and an image ends a spot at 5 σ.
    assert (errors < 0.003 * peaks + 1e-4 * bright).all()
    assert np.count_nonzero(errors < 1e-4 * peaks) > 5
