"""Fits by the continuous method, to stills and to the frames of a scan."""

import warnings

import numpy as np
import pytest
import scipy.optimize

import exabragg
from exabragg import Fit, InputError, Observation, Scan
from exabragg._cli.benchmark.amplitudes import made_up
from norms import error
from small_fits import AMPLITUDES, BOX_OF_PIXEL, CELL, DETECTOR, SIDE, SITES, disturbed

THICK = DETECTOR.replace(thickness_mm=1, attenuation_length_mm=0.0473, layers="auto")
LINE = exabragg.Beam(energy_eV=7110, fluence_per_m2=1e26, kahn_factor=0)
PINK = exabragg.Beam(
    spectrum=exabragg.Spectrum(energies_eV=np.linspace(7050, 7190, 15), weights=np.arange(1, 16)),
    fluence_per_m2=1e26,
    divergence_mrad=(2, 1),
    kahn_factor=0,
)
NORMAL = {"mosaic_method": "normal"}
LISTED = exabragg.Crystal(
    unit_cell=CELL, cells=(5, 5, 5), mosaic_spread_deg=0.6, mosaic_domains=5
).mosaic_rotations
CASES = {
    "wide spots": (
        PINK,
        {"cells": (5, 6, 7), "mosaic_spread_deg": (0.3, 0.5, 0.8), **NORMAL},
        None,
    ),
    "sharp arcs": (
        LINE,
        {"domain_size_A": (900, 700, 800), "mosaic_spread_deg": 1, "mosaic_method": "spiral"},
        None,
    ),
    "scan": (
        PINK,
        {"domain_size_A": 600, "mosaic_spread_deg": 0.2, "illuminated_fwhm_um": 300, **NORMAL},
        Scan(axis=(1, 0.2, 0), start_deg=10, width_deg=2),
    ),
    "listed domains": (
        LINE,
        {"cells": (9, 8, 10), "mosaic_rotations": LISTED},
        Scan(axis=(0, 1, 0), start_deg=-20, width_deg=0.7),
    ),
}


def rendered(each, crystal=None):
    simulator = exabragg.Simulator(THICK, AMPLITUDES, policy=exabragg.Whitelist(each.pixels))
    crystal = crystal or each.crystal
    return np.asarray(simulator.render(each.beam, crystal, scan=each.scan, method="continuous"))


def observation(name):
    beam, keys, scan = CASES[name]
    random = np.random.default_rng(len(name))
    crystal = exabragg.Crystal(
        unit_cell=CELL, orientation="random", seed=len(name), b_factor_A2=8, **keys
    )
    pixels = random.permutation(SIDE**2)[:-100]
    blank = Observation(
        beam=beam,
        crystal=crystal,
        scan=scan,
        pixels=pixels,
        photons=0 * pixels,
        boxes=BOX_OF_PIXEL[pixels],
    )
    photons = rendered(blank)
    scale = 2000 / photons.max()
    return blank.replace(
        crystal=crystal.replace(scale=scale), photons=random.poisson(scale * photons + 20)
    )


def test_the_batch_has_the_images_of_single_renders():
    shots = [observation(name) for name in CASES]
    fit = Fit(THICK, AMPLITUDES, shots, method="continuous")
    np.testing.assert_array_equal(fit.images(), np.concatenate([rendered(x) for x in shots]))
    moved = {name: disturbed(fit)[name] for name in ("log_domain_size", "log_mosaic_spread")}
    singly = [rendered(*pair) for pair in zip(shots, fit.crystals(moved), strict=True)]
    np.testing.assert_allclose(fit.images(moved), np.concatenate(singly), rtol=1e-4, atol=1e-2)


@pytest.mark.parametrize("method", ["continuous", "discrete"])
def test_the_spots_of_each_box_move_by_its_offset(method):
    (panel,) = DETECTOR.panels
    detector = DETECTOR.replace(panels=[panel, panel.replace(origin_mm=panel.origin_mm * 1.1)])
    random, shot = np.random.default_rng(0), observation("wide spots")
    pixels = random.permutation(2 * SIDE**2)[: len(shot.pixels)]
    boxes = 2 * (pixels // SIDE**2) + pixels % 2
    offsets_px = [(0, 0), (3.25, -0.5), (-7.0625, 60.875), (0.2502, 0.7498)]
    crystal = exabragg.Crystal(unit_cell=CELL, rotation_deg=(20, 30, 50), cells=(5, 6, 7))
    shot = shot.replace(
        beam=LINE, crystal=crystal, pixels=pixels, boxes=boxes, offsets_px=offsets_px
    )
    sampling = {"method": method} | ({"oversample": 2} if method == "discrete" else {})
    model = np.asarray(Fit(detector, AMPLITUDES, [shot], **sampling).images())
    for box, offset_px in enumerate([*offsets_px[:3], (0.25, 0.75)]):
        policy = exabragg.Whitelist(pixels[boxes == box])
        shift_mm = -np.dot(offset_px, [panel.fast_axis, panel.slow_axis])
        moved = detector.replace(
            panels=[p.replace(origin_mm=p.origin_mm + shift_mm) for p in detector.panels]
        )
        expected = exabragg.Simulator(moved, AMPLITUDES, policy=policy).render(
            shot.beam, shot.crystal, **sampling
        )
        assert error(model[boxes == box], np.asarray(expected)) < 1e-4


@pytest.mark.parametrize("case", CASES)
def test_every_gradient_agrees_with_central_differences(case):
    fit, exact = (
        Fit(THICK, AMPLITUDES, [observation(case)], method="continuous", exact=mode, **SITES)
        for mode in (False, True)
    )
    values = disturbed(fit, 0.02) | {"planes": np.tile([19, 0.5, -0.25], (36, 1))}
    # At a parameter's optimum, float32's rounding is all of its gradient.
    values["log_mosaic_spread"] += 0.05
    values["b_factor_A2"] += 1
    loss, gradients = fit.loss_and_gradient(values)
    assert loss == pytest.approx(exact.loss(values), rel=1e-4)
    for name, gradient in gradients.items():
        step = 1e-3 if name in ("f_prime", "f_double_prime", "b_factor_A2") else 1e-5
        for place in np.argsort(-np.abs(gradient).ravel())[:6]:
            change = step * (np.arange(gradient.size) == place).reshape(gradient.shape)
            up, down = (exact.loss(values | {name: values[name] + s * change}) for s in (1, -1))
            assert gradient.flat[place] == pytest.approx(
                (up - down) / (2 * step), rel=1e-3, abs=1e-4 * np.abs(gradient).max()
            ), (name, place)
        assert gradient.any()


def test_a_fit_finds_the_size_of_large_domains_with_no_sampling_argument():
    """The data come from the discrete method, sampled finely."""
    detector = exabragg.Detector.named("square", size=300, pixel_size_mm=0.15, distance_mm=100)
    beam = exabragg.Beam(energy_eV=7100, fluence_per_m2=1e24)
    random, shots = np.random.default_rng(0), []
    amplitudes = made_up((60, 70, 80, 90, 90, 90), centred=False, d_min_A=5)
    for seed in range(3):
        crystal = exabragg.Crystal(
            unit_cell=amplitudes.unit_cell,
            orientation="random",
            seed=seed,
            domain_size_A=1000,
            mosaic_spread_deg=0.05,
            scale=100,
            **NORMAL,
        )
        spots = exabragg.Whitelist.from_spots(detector, beam, crystal, d_min_A=5)
        simulator = exabragg.Simulator(detector, amplitudes, policy=spots)
        photons = simulator.render(beam, crystal.replace(mosaic_domains=400), oversample=6)
        start = crystal.replace(domain_size_A=700, mosaic_spread_deg=0.08)
        counts = random.poisson(np.asarray(photons) + 2)
        shots.append(Observation(beam=beam, crystal=start, pixels=spots.pixels, photons=counts))
    with warnings.catch_warnings(action="error"):
        fit = Fit(detector, amplitudes, shots)
    parameters = {"log_scale": fit.rough_scales()}
    for _ in range(2):
        free = ["log_scale", "rotation_deg", "log_domain_size", "log_mosaic_spread"]
        objective = fit.objective(free, parameters)
        found = scipy.optimize.minimize(objective, objective.x0, jac=True, method="L-BFGS-B")
        parameters = objective.parameters(found.x)
    for crystal in fit.crystals(parameters):
        np.testing.assert_allclose(crystal.domain_size_A, 1000, rtol=0.02)


@pytest.mark.parametrize(
    ("case", "arguments", "message"),
    [
        ("listed domains", {"oversample": 1}, 'fits stills alone.*"continuous"'),
        ("scan", {"method": "continuous", "oversample": 3}, "oversample"),
        ("scan", {"method": "smooth"}, '"?continuous'),
    ],
)
def test_what_a_method_cannot_fit_is_refused(case, arguments, message):
    with pytest.raises(InputError, match=message), warnings.catch_warnings(action="ignore"):
        Fit(THICK, AMPLITUDES, [observation(case)], **arguments)
