"""Single spots at the ends of the continuous method's range, against independent answers."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from exabragg import Beam, Crystal, Detector, Panel, Scan, Simulator, Spectrum, StructureFactors
from exabragg._native._model import trace_photons
from exabragg._simulation.shot import Shot
from norms import error
from random_images import EV_TIMES_A, unit
from small_jobs import reflections_of

AMPLITUDE = StructureFactors([[4, 0, 0]], [1])
BEAM = Beam(wavelength_A=1, fluence_per_m2=1e20, kahn_factor=0)


def spot(two_theta_deg, *, azimuth_deg=70, off=0, tilt_deg=0, pixel_mm=0.3, sensor=None, **crystal):
    """A panel 50 mm away, and a crystal whose (4, 0, 0) is `off` the sphere of 1 Å towards it."""
    ray = Rotation.from_euler("yz", [-two_theta_deg, azimuth_deg], degrees=True).apply([0, 0, -1])
    g = (1 + off) * ray - (0, 0, -1)
    slow = unit(np.cross(ray, [1, 2, 0.3]))
    fast = Rotation.from_rotvec(np.radians(tilt_deg) * slow).apply(np.cross(slow, ray))
    origin_mm = 50 * ray - pixel_mm * (8.2 * fast + 7.7 * slow)
    panel = Panel(
        origin_mm=origin_mm, fast_axis=fast, slow_axis=slow, pixel_size_mm=pixel_mm, size=(16, 16)
    )
    second = unit(np.cross(g, ray))
    a, b, c = np.linalg.inv([g / 4, second / 5, np.cross(unit(g), second) / 5]).T
    lit = {"illuminated_volume_um3": 1e3, "illuminated_fwhm_um": 0}
    return Detector([panel], **sensor or {}), Crystal(a_A=a, b_A=b, c_A=c, **lit | crystal)


def rendered(detector, crystal, beam=BEAM, scan=None):
    image = Simulator(detector, AMPLITUDE).render(beam, crystal, scan=scan, method="continuous")
    return np.array(image, float).ravel()


NORMAL = {"mosaic_method": "normal"}
THICK = {"thickness_mm": 0.5, "attenuation_length_mm": 0.3}


@pytest.mark.parametrize(
    ("experiment", "changes"),
    [
        (spot(40, tilt_deg=80, domain_size_A=100), {}),
        (spot(40, tilt_deg=82, domain_size_A=150, sensor=THICK, illuminated_fwhm_um=60), {}),
        (spot(25, tilt_deg=78, domain_size_A=5000), {"divergence_mrad": 10}),
        (spot(20, tilt_deg=84, domain_size_A=400, pixel_mm=0.15, sensor=THICK), {}),
        (spot(84, azimuth_deg=3, domain_size_A=200, pixel_mm=0.06), {"kahn_factor": 1}),
        (
            spot(88, azimuth_deg=6, domain_size_A=2000, mosaic_spread_deg=0.2, **NORMAL),
            {"kahn_factor": 1},
        ),
        (spot(30, off=0.012, domain_size_A=45), {}),
    ],
    ids=[
        "steep",
        "steep-and-thick",
        "steep-and-divergent",
        "close-behind-the-face",
        "beside-the-electric-vector",
        "an-arc-beside-it",
        "small-and-partial",
    ],
)
def test_a_wide_fan_of_rays_is_within_the_bound(experiment, changes):
    (detector, crystal), beam = experiment, BEAM.replace(**changes)
    shot = Shot(beam, (crystal,), method="continuous").native(detector)
    traced = np.array(trace_photons(detector._native, shot, [4, 0, 0], 1 << 18))
    image = rendered(detector, crystal, beam)
    assert error(image, traced) < 0.01
    assert image.sum() == pytest.approx(traced.sum(), rel=0.003)


@pytest.mark.parametrize("scan", [None, Scan(axis=(1, 0, 0), start_deg=-0.1, width_deg=0.3)])
def test_no_line_is_lost_to_the_rounding_of_its_wavelength(scan):
    detector, crystal = spot(40, domain_size_A=1e4)
    for step in range(12):
        wavelength_A = 1 + 1.7e-8 * step  # This goes through a step of float32.
        alone = rendered(detector, crystal, BEAM.replace(wavelength_A=wavelength_A), scan)
        for other_A in (0.98, 1.02):
            beam = BEAM.replace(wavelengths_A=[wavelength_A, other_A], weights=[1, 3])
            assert error(4 * rendered(detector, crystal, beam, scan), alone) < 0.003
            shot = Shot(beam, (crystal,), scan=scan, method="continuous")
            (photons,) = reflections_of(shot, detector, AMPLITUDE)["photons"]
            assert 4 * photons == pytest.approx(alone.sum(), rel=0.003)


@pytest.mark.parametrize("domain_size_A", [1e4, 1e6, 1e7])
def test_a_sharp_spot_finds_a_wide_channel_flat(domain_size_A):
    """A Laue spot's photons go as the spectrum's density, wherever in a channel it lies."""
    detector, crystal = spot(60, domain_size_A=domain_size_A)

    def photons(low, high):
        energies_eV = EV_TIMES_A * np.array([0.75 * low + 0.25 * high, 0.25 * low + 0.75 * high])
        beam = BEAM.replace(spectrum=Spectrum(energies_eV=energies_eV, weights=[1, 1]))
        return rendered(detector, crystal, beam).sum() * (high - low)

    expected = photons(1 - 20 / domain_size_A, 1 + 60 / domain_size_A)
    for low in np.linspace(0.95, 0.9501, 7):
        assert photons(low, 1.2) == pytest.approx(expected, rel=0.003)


def test_a_sharp_spot_finds_a_wide_frame_flat():
    """Two lines, far apart, make the range of angles to search far wider than either spot."""
    detector, crystal = spot(60, azimuth_deg=90, pixel_mm=3, domain_size_A=1e7)
    lines = BEAM.replace(wavelengths_A=[1, 1.06], weights=[1, 1])
    for start_deg in np.linspace(-0.5, -0.499, 7):
        scan = Scan(axis=(1, 0, 0), start_deg=start_deg, width_deg=1)
        alone = rendered(detector, crystal, BEAM, scan)
        assert error(2 * rendered(detector, crystal, lines, scan), alone) < 0.003
