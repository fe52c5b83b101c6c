"""Absorption by the air between the sample and the detector, against Beer and Lambert's law."""

import pickle

import h5py
import numpy as np
import pytest

import exabragg
import small_fits
from commands import run
from small_jobs import equal_amplitudes, write_job

# μ/ρ of dry air in cm²/g, from Hubbell and Seltzer's tables at NIST, times 1.205 mg/cm³.
PER_MM = {
    energy_eV: cm2_per_g * 1.205e-4
    for energy_eV, cm2_per_g in {5000: 40.27, 10_000: 5.120, 20_000: 0.7779}.items()
}
AMPLITUDES = equal_amplitudes(8)
CRYSTAL = exabragg.Crystal(unit_cell=(9, 10, 11, 90, 95, 90), orientation="random", cells=(2, 2, 2))
SCATTERERS = {
    "spots": {"crystal": CRYSTAL},
    "halos": {
        "crystal": CRYSTAL.replace(diffuse=exabragg.Diffuse(gamma_A=[20] * 3, sigma_A=[0.3] * 3))
    },
    "background": {
        "background": exabragg.Background(stol_per_A=[0, 2], amplitudes=[8, 2], molecules=1e9)
    },
}


def random_panel(rng):
    fast, slow, normal = np.linalg.qr(np.eye(3) + rng.normal(0, 0.3, (3, 3)))[0].T
    distance_mm = -np.sign(normal[2]) * rng.uniform(100, 300)
    return exabragg.Panel(
        origin_mm=distance_mm * normal - 60 * (fast + slow),
        fast_axis=fast,
        slow_axis=slow,
        pixel_size_mm=9,
        size=(19, 17),
    )


def paths_mm(panel, depth_mm):
    """The length, up to the front face, of the ray to each pixel's centre at this depth."""
    normal = np.cross(panel.fast_axis, panel.slow_axis)
    normal *= np.sign(normal @ panel.origin_mm)
    slow, fast = np.indices(panel.size[::-1])[..., np.newaxis] + 0.5
    points = panel.origin_mm + 9 * (fast * panel.fast_axis + slow * panel.slow_axis)
    points += depth_mm * normal
    return np.linalg.norm(points, axis=-1) * (panel.origin_mm @ normal) / (points @ normal)


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("thickness_mm", [0, 8])
@pytest.mark.parametrize(("scatterer", "energy_eV"), list(zip(SCATTERERS, PER_MM, strict=True)))
def test_each_pixel_is_weakened_along_its_ray(scatterer, energy_eV, thickness_mm, exact):
    rng = np.random.default_rng([energy_eV, thickness_mm])
    panels = [random_panel(rng), random_panel(rng)]
    vacuum = exabragg.Detector(panels, thickness_mm=thickness_mm, attenuation_length_mm=3, layers=1)
    air = vacuum.replace(air_absorption=True)
    beam = exabragg.Beam(energy_eV=energy_eV, fluence_per_m2=1e24)

    def rendered(detector, policy=None):
        simulator = exabragg.Simulator(detector, AMPLITUDES, policy=policy, exact=exact)
        return np.ravel(simulator.render(beam, oversample=1, **SCATTERERS[scatterer]))

    before, after = rendered(vacuum), rendered(air)
    lit = before > 1e-6 * before.max()
    assert lit.sum() > 300
    paths = np.ravel([paths_mm(panel, thickness_mm / 2) for panel in panels])
    per_mm = np.log(before[lit] / after[lit]) / paths[lit]
    assert per_mm.mean() == pytest.approx(PER_MM[energy_eV], rel=2e-3)
    np.testing.assert_allclose(
        after[lit], (before * np.exp(-per_mm.mean() * paths))[lit], rtol=1e-12 if exact else 2e-6
    )
    pixels = rng.permutation(len(after))[:200]
    np.testing.assert_array_equal(rendered(air, exabragg.Whitelist(pixels)), after[pixels])


def test_a_fit_has_the_absorption_of_its_detector():
    observation = small_fits.observation(1)
    air = small_fits.DETECTOR.replace(air_absorption=True)
    fit = exabragg.Fit(air, small_fits.AMPLITUDES, [observation])
    policy = exabragg.Whitelist(observation.pixels)
    simulator = exabragg.Simulator(air, small_fits.AMPLITUDES, policy=policy)
    expected = np.asarray(simulator.render(observation.beam, observation.crystal))
    np.testing.assert_allclose(np.asarray(fit.images()), expected, atol=1e-5 * expected.max())

    step = np.zeros_like(fit.start["b_factor_A2"]) + 0.1
    above, below = (
        fit.loss({"b_factor_A2": fit.start["b_factor_A2"] + each}) for each in (step, -step)
    )
    slope = fit.loss_and_gradient(fit.start)[1]["b_factor_A2"][0]
    assert slope == pytest.approx((above - below) / 0.2, rel=1e-3)


@pytest.mark.filterwarnings("ignore::exabragg.InputWarning")
def test_a_job_follows_each_shot_and_records_the_first(tmp_path, capsys):
    shots = "[shots]\ncount = 2\nenergy_eV = {list = [10000, 5000]}\n"
    shots += "distance_mm = {list = [60, 200]}\n[sampling]\noversample = 1\n"
    images = []
    for setting, expected in ("false", 0), ("true", PER_MM[10_000]):
        job = write_job(tmp_path, add=f"[detector]\nair_absorption = {setting}\n{shots}")
        assert run("simulate", job, "-o", tmp_path / f"{setting}.h5", "--compression=none") == 0
        with h5py.File(tmp_path / f"{setting}.h5") as file:
            recorded = file["entry/exabragg/air_attenuation_per_mm"][()]
            images.append(file["entry/data/data"][()].reshape(2, -1))
        assert recorded == pytest.approx(expected, rel=2e-3)
    slow, fast = np.indices((40, 48)).reshape(2, -1) + 0.5
    radii_mm = np.hypot(0.9 * fast - 21, 0.9 * slow - 18)
    for before, after, energy_eV, distance_mm in zip(
        *images, (10_000, 5000), (60, 200), strict=True
    ):
        lit = before > 1e-6 * before.max()
        opacity = PER_MM[energy_eV] * np.hypot(radii_mm[lit], distance_mm)
        np.testing.assert_allclose(np.log(before[lit] / after[lit]), opacity, rtol=2e-3)
    assert run("check", job) == 0
    assert "absorbs, with an attenuation length of 162" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore:the beam has photons of")
def test_the_setting_is_kept_and_checked():
    air = exabragg.Detector.named("Pilatus 300K", distance_mm=90, air_absorption=True)
    assert pickle.loads(pickle.dumps(air.replace(layers=2))).air_absorption
    with pytest.raises(exabragg.InputError, match="air_absorption = 'no': give True or False"):
        air.replace(air_absorption="no")
    simulator = exabragg.Simulator(small_fits.DETECTOR.replace(air_absorption=True))
    with pytest.raises(exabragg.InputError, match="air_absorption has no data at 100 eV: turn it"):
        simulator.render(exabragg.Beam(energy_eV=100, fluence_per_m2=1), **SCATTERERS["background"])
