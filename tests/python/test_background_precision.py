"""The default mode's background against the exact mode's, pixel by pixel."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from exabragg import Background, Beam, Beamstop, Detector, Panel, Simulator, Whitelist

pytestmark = pytest.mark.filterwarnings("ignore::exabragg.InputWarning")


def assert_precise(detector, beam, **shot):
    """Gives the exact image."""
    default, exact = (
        np.ravel(Simulator(detector, exact=exact).render(beam, **shot)) for exact in (False, True)
    )
    np.testing.assert_allclose(default, exact, rtol=1e-5, atol=1e-37)
    assert exact.max() > 1e-30
    pixels = np.random.default_rng(0).integers(0, exact.size, 2000)
    listed = Simulator(detector, policy=Whitelist(pixels)).render(beam, **shot)
    np.testing.assert_array_equal(listed, default[pixels])
    return exact


def random_experiment(seed):
    """A panel of any tilt and reach, at any angle to a beam that may have any direction."""
    rng = np.random.default_rng(seed)
    frame = Rotation.random(random_state=rng) if rng.random() < 0.5 else Rotation.identity()
    arm = frame * Rotation.from_euler("y", rng.choice([0, 20, 90, 170]), degrees=True)
    tilt = arm * Rotation.from_rotvec(rng.choice([0, 0.3, 0.9]) * rng.uniform(-1, 1, 3))
    distance = 10 ** rng.uniform(1, 3)
    pixel = distance * 10 ** rng.uniform(-4, -1.5)
    fast, slow = tilt.apply([[1, 0, 0], [0, -1, 0]])
    panel = Panel(
        origin_mm=arm.apply([0, 0, -distance]) - pixel * (100.5 * fast + 80.5 * slow),
        fast_axis=fast,
        slow_axis=slow,
        pixel_size_mm=pixel,
        size=(200, 170),
    )
    sensor = {"thickness_mm": 0.3, "material": "Si", "layers": int(rng.integers(1, 3))}
    detector = Detector(
        [panel], air_absorption=rng.random() < 0.5, **(sensor if rng.random() < 0.5 else {})
    )
    wavelengths = rng.uniform(0.5, 2.5) * (1 + 0.003 * rng.normal(size=rng.choice([1, 4])))
    fan = {"divergence_mrad": 2, "divergence_steps": 2} if rng.random() < 0.2 else {}
    beam = Beam(
        wavelengths_A=wavelengths,
        direction=frame.apply([0, 0, -1]),
        polarization_axis=frame.apply([1, 0, 0]),
        kahn_factor=rng.choice([0, 0.9, 1]),
        photons=1e12,
        spot_size_um=10,
        **fan,
    )
    materials = [["water"], ["water"], ["air"], ["ice", "air"]][rng.integers(4)]
    shot = {
        "background": [Background.from_material(m, thickness_mm=0.1, beam=beam) for m in materials],
        "oversample": int(rng.choice([1, 1, 1, 2])),
    }
    if rng.random() < 0.4:
        shot["beamstop"] = Beamstop(
            position_mm=frame.apply([0, 0, -distance / 2]),
            radius_mm=5 * pixel,
            arm_width_mm=rng.choice([3, 15]) * pixel,
            arm_direction=frame.apply([0, -1, 0]),
            edge_width_mm=seed % 3 * 4 * pixel,
        )
    if seed % 4 == 0:
        detector = detector.replace(integrating=True)
        shot["background"].append(
            Background.from_material("KFeSe", density_g_per_cm3=0.1, thickness_mm=0.1, beam=beam)
        )
    return detector, beam, shot


@pytest.mark.parametrize("seed", range(40))
def test_every_pixel_is_within_the_bound(seed):
    detector, beam, shot = random_experiment(seed)
    assert_precise(detector, beam, **shot)


@pytest.mark.parametrize(
    ("fluence", "molecules", "amplitude"), [(1e60, 1e12, 1e-12), (1e-3, 1e-9, 1e12), (1, 1e60, 1)]
)
def test_factors_beyond_the_range_of_float32(fluence, molecules, amplitude):
    detector = Detector.named("square", size=160, pixel_size_mm=0.5, distance_mm=100)
    haze = Background(stol_per_A=[0, 1], amplitudes=[amplitude, amplitude / 2], molecules=molecules)
    assert_precise(detector, Beam(wavelength_A=1, fluence_per_m2=fluence), background=haze)


def test_a_beamstop_whose_edge_meets_the_centres_of_pixels():
    detector = Detector.named("square", size=161, pixel_size_mm=0.3, distance_mm=90)
    beam = Beam(wavelength_A=1, photons=1e12, spot_size_um=10)
    exact = assert_precise(
        detector,
        beam,
        background=Background.from_material("air", thickness_mm=10, beam=beam),
        beamstop=Beamstop(distance_mm=30, radius_mm=2.5, arm_width_mm=0.6),
        oversample=1,
    )
    assert (exact == 0).sum() > np.pi * 25**2


def test_many_sample_points_add_without_loss():
    detector = Detector.named("square", size=2, pixel_size_mm=1, distance_mm=100, two_theta_deg=30)
    beam = Beam(wavelength_A=1, photons=1e12, spot_size_um=10)
    air = Background.from_material("air", thickness_mm=10, beam=beam)
    default, exact = (
        np.asarray(Simulator(detector, exact=exact).render(beam, background=air, oversample=300))
        for exact in (False, True)
    )
    np.testing.assert_allclose(default, exact, rtol=1e-6)
