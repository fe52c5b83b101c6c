"""Domains given in Å do not depend on the cell's setting, and photons follow Darwin's formula."""

import numpy as np
import pytest

from exabragg import Beam, Crystal, Detector, Panel, Scan, Simulator, StructureFactors

R_E_M = 2.8179403e-15
BEAM = Beam(wavelength_A=1.3, fluence_per_m2=1e22, kahn_factor=0)


def facing(centre_mm, pixels, pixel_mm):
    """One panel, square to the ray through its centre, which lies in the plane of y and z."""
    fast = np.array([1, 0, 0])
    slow = np.cross(fast, centre_mm) / np.linalg.norm(centre_mm)
    origin = centre_mm - (fast + slow) * pixels * pixel_mm / 2
    size = {"pixel_size_mm": pixel_mm, "size": (pixels, pixels)}
    return Detector([Panel(origin_mm=origin, fast_axis=fast, slow_axis=slow, **size)])


def indices_to(limit):
    return np.mgrid[3 * (slice(-limit, limit + 1),)].reshape(3, -1).T


def image(crystal, indices, amplitudes):
    simulator = Simulator(facing([0, 0, -100], 300, 0.2), StructureFactors(indices, amplitudes))
    return np.asarray(simulator.render(BEAM, crystal, oversample=1, d_min_A=3.5))


def assert_same(first, second):
    assert np.count_nonzero(first > 1e-2 * first.max()) > 50
    assert np.linalg.norm(first - second) < 1e-5 * np.linalg.norm(first)


@pytest.mark.parametrize("size_A", [300, 1000])
def test_a_hexagonal_crystal_turned_by_60_degrees_about_c(size_A):
    indices = indices_to(22)
    h, k, m = indices.T
    amplitudes = 100 + 50 * np.sin(h * h + h * k + k * k + 0.3 * m)
    upright = Crystal(unit_cell=(60, 60, 70, 90, 90, 120), domain_size_A=size_A)
    first, second = (
        image(crystal.replace(orientation="random"), indices, amplitudes)
        for crystal in (upright, upright.replace(rotation_deg=(0, 0, 60)))
    )
    assert_same(first, second)


@pytest.mark.parametrize("volume_um3", [None, 5])
def test_a_centred_cell_and_its_primitive_form(volume_um3):
    centred = Crystal(
        unit_cell=(67.2, 59.8, 47.2, 90, 110.3, 90),
        orientation="random",
        domain_size_A=300,
        illuminated_volume_um3=volume_um3,
    )
    indices = indices_to(20)
    indices = indices[indices[:, :2].sum(axis=1) % 2 == 0]
    amplitudes = np.random.default_rng(0).uniform(10, 100, len(indices))
    change = np.array([[0.5, -0.5, 0], [0.5, 0.5, 0], [0, 0, 1]])
    a, b, c = change @ [centred.a_A, centred.b_A, centred.c_A]
    assert_same(
        image(centred, indices, amplitudes),
        image(centred.replace(a_A=a, b_A=b, c_A=c), indices @ change.T, amplitudes / 2),
    )


@pytest.mark.parametrize(
    ("extent", "integral"),
    [
        ({"domain_size_A": 1000}, (0.63 * np.pi / 2) ** 1.5),
        ({"domain_size_A": [700, 900, 1500], "mosaic_spread_deg": 0.03}, (0.63 * np.pi / 2) ** 1.5),
        ({"cells": (20, 25, 18), "shape": "tophat"}, 4 / 3 * np.pi * 0.63**3),
    ],
)
def test_darwin_s_formula(extent, integral):
    edges, order, amplitude, volume_um3, width_deg = (40, 50, 60), 20, 300, 8, 0.8
    theta = np.arcsin(1.3 * order / edges[1] / 2)
    crystal = Crystal(unit_cell=(*edges, 90, 90, 90), illuminated_volume_um3=volume_um3, **extent)
    scan = Scan(
        axis=(1, 0, 0),
        start_deg=np.degrees(theta) - width_deg / 2,
        width_deg=width_deg,
    )
    detector = facing(100 * np.array([0, np.sin(2 * theta), -np.cos(2 * theta)]), 16, 0.1)
    simulator = Simulator(detector, StructureFactors([(0, order, 0)], [amplitude]))
    photons = np.sum(simulator.render(BEAM, crystal, scan=scan))
    per_radian_per_m2 = 1e12 / 10e-6**2 / np.radians(width_deg)
    lorentz_polarization = (1 + np.cos(2 * theta) ** 2) / 2 / np.sin(2 * theta)
    cells_term = 1.3**3 * volume_um3 * 1e12 / np.prod(edges) ** 2
    darwin = R_E_M**2 * per_radian_per_m2 * cells_term * lorentz_polarization * amplitude**2
    assert photons == pytest.approx(darwin * integral, rel=0.03)
