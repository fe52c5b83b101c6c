"""A crystal with one reflection, and a small panel that its spot falls on."""

import numpy as np
from scipy.spatial.transform import Rotation

import exabragg

AMPLITUDES = exabragg.StructureFactors([[1, 0, 0]], [1])


def ray_of(two_theta_deg, azimuth_deg):
    polar, azimuth = np.radians([two_theta_deg, azimuth_deg])
    return np.array(
        [np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), -np.cos(polar)]
    )


def across(ray):
    fast = np.cross(ray, [0.0, 1.0, 0.001])
    fast /= np.linalg.norm(fast)
    return fast, np.cross(ray, fast)


def crystal_for(ray, wavelength_A=1.0, *, at_deg=0.0, **keys):
    """Its reflection leaves along `ray` once it has been turned by `at_deg` about x."""
    g = (ray - [0, 0, -1]) / wavelength_A
    d = 1 / np.linalg.norm(g)
    cell = np.array([d * d * g, *(3 * axis for axis in across(d * g))])
    a, b, c = Rotation.from_euler("x", -at_deg, degrees=True).apply(cell)
    return exabragg.Crystal(a_A=a, b_A=b, c_A=c, **{"domain_size_A": 3000} | keys)


def detector_for(ray, *, pixel_mm=0.075, size=32, distance_mm=200, facing=None, middle=(0.5, 0.5)):
    """The ray meets it at the share `middle` of its sides."""
    fast, slow = across(ray if facing is None else np.array(facing, float))
    origin = distance_mm * ray - size * pixel_mm * (middle[0] * fast + middle[1] * slow)
    panel = exabragg.Panel(
        origin_mm=origin, fast_axis=fast, slow_axis=slow, pixel_size_mm=pixel_mm, size=(size, size)
    )
    return exabragg.Detector(panels=[panel])


def image_of(detector, beam, crystal, **keys):
    simulator = exabragg.Simulator(detector, AMPLITUDES)
    return np.asarray(simulator.render(beam, crystal, **keys), float)[0]
