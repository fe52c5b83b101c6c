"""The single rays that place a refinement's boxes and dark spots."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import exabragg
from exabragg._native import _model
from exabragg._refine.preparing.centroids import Geometry

SENSOR = {"thickness_mm": 1, "attenuation_length_mm": 0.4}


def detector_of(random, **sensor):
    turn = Rotation.from_rotvec(random.normal(0, 0.2, 3))
    axes = dict(zip(("fast_axis", "slow_axis"), turn.apply(np.eye(3)[:2]), strict=True))
    panel = exabragg.Panel(
        origin_mm=turn.apply([-50, -40, -90]), **axes, pixel_size_mm=(0.1, 0.2), size=(1000, 400)
    )
    return exabragg.Detector([panel], **sensor), panel


def points_mm(panel, places_px):
    return panel.origin_mm + places_px * panel.pixel_size_mm @ [panel.fast_axis, panel.slow_axis]


@pytest.mark.parametrize("sensor", [{}, SENSOR])
@pytest.mark.parametrize("seed", range(3))
def test_a_reflection_that_was_turned_off_the_sphere_comes_back_to_its_pixel(seed, sensor):
    random = np.random.default_rng(seed)
    (detector, panel), shift_mm = detector_of(random, **sensor), random.normal(size=3)
    places_px, beam = random.random((50, 2)) * panel.size, np.array([0.06, 0.08, -(0.99**0.5)])
    face_mm, normal = points_mm(panel, places_px) + shift_mm, detector._layout.normals[0]
    rays = face_mm / np.linalg.norm(face_mm, axis=1, keepdims=True)
    if sensor:
        steps_mm = (np.arange(1000) + 0.5) / 1000 / (rays @ normal)[:, None]
        paths_mm = np.average(steps_mm, 1, np.exp(-steps_mm / 0.4))
        within_mm = paths_mm[:, None] * rays @ np.transpose([panel.fast_axis, panel.slow_axis])
        places_px = places_px + within_mm / panel.pixel_size_mm
    on_sphere, angles = (rays - beam) / 1.3, random.normal(0, 0.01, 50)
    axes = np.cross(beam, on_sphere)  # A turn about these takes g further against the beam.
    turns = Rotation.from_rotvec(axes * (angles / np.linalg.norm(axes, axis=1))[:, None])
    g = turns.apply(on_sphere)
    found = Geometry(detector, shift_mm, beam, 1.3).turned(g, np.zeros(50, int))
    np.testing.assert_allclose(found[:, :2], places_px, atol=1e-4)
    np.testing.assert_allclose(found[:, 2], np.linalg.norm(g + beam / 1.3, axis=1) - 1 / 1.3)
    np.testing.assert_allclose(found[:, 3], angles, atol=1e-10)


def test_pixels_are_seen_as_the_simulator_lights_them():
    detector, panel = detector_of(np.random.default_rng(0))
    beam = exabragg.Beam(energy_eV=9000, fluence_per_m2=1e24, kahn_factor=0.7)
    flat = exabragg.Background(stol_per_A=[0, 1, 2, 3], amplitudes=[1] * 4, molecules=1e14)
    pixels = np.arange(0, detector.pixel_count, 997)
    render = exabragg.Simulator(detector, policy=exabragg.Whitelist(pixels)).render
    places_px = np.column_stack(np.divmod(pixels, 1000)[::-1]) + 0.5
    solid, polarization, two_theta, _ = _model.pixel_views(
        detector._native, beam._native, (0, 0, 0), 0 * pixels, places_px
    ).T
    per_sr = _model.ELECTRON_RADIUS_SQUARED_M2 * 1e24 * 1e14
    np.testing.assert_allclose(render(beam, background=flat), per_sr * solid * polarization, 1e-4)
    x, y, z = points_mm(panel, places_px).T
    np.testing.assert_allclose(two_theta, np.arctan2(np.hypot(x, y), -z))
