"""Seeded spots of random samples, each rendered and traced photon by photon."""

import numpy as np
from scipy.spatial.transform import Rotation

import exabragg
from exabragg._native._model import trace_photons
from one_spot import AMPLITUDES, crystal_for, detector_for, ray_of


def random_series(seed):
    """The spot is in the series' last frame."""
    random = np.random.default_rng(seed)

    def between(low, high, count=None):
        return np.exp(random.uniform(np.log(low), np.log(high), count))

    two_theta = random.uniform(3, 60)
    ray = ray_of(two_theta, random.choice([90, 270, random.uniform(30, 150)]))
    size, width = between(20, 250) * between(0.5, 1.5, 3), between(15, 250) * between(0.6, 1.6, 2)
    profile = ["uniform", "uniform", "gaussian", random.uniform(0, 1, (3, 4))][random.integers(4)]
    frames, frame_deg = (1, 0) if random.random() < 0.3 else (int(between(1, 1000)), 0.25)
    dose_MGy = between(1, 8) * (0.5 / np.sin(np.radians(two_theta / 2))) ** 2 * (seed % 3 == 2)
    frames += 20 * (dose_MGy > 0 and frame_deg > 0)
    beam = exabragg.Beam(
        wavelength_A=1,
        fluence_per_m2=2.5e21 * (dose_MGy + 1e-6) / frames,
        spot_size_um=width,
        profile=profile,
        divergence_mrad=between(0.02, 1, 2),
    )
    liquid = [{}, {"film_um": 20}, {"drop_um": 2 * size}][random.integers(3)]
    crystal = crystal_for(
        ray,
        at_deg=(frames - 0.5) * frame_deg,
        size_um=size,
        body=["box", "box", "ellipsoid", "cylinder"][random.integers(4)],
        body_axes=Rotation.random(rng=random).as_matrix() if seed % 4 else None,
        offset_um=random.uniform(-0.2, 0.2, 3) * size.min(),
        domain_size_A=between(1000, 20000),
        mosaic_spread_deg=between(0.003, 0.1),
        attenuation_per_mm=0.28 if dose_MGy else between(0.1, 10),
        fading_A2_per_MGy=float(dose_MGy > 0),
        gives_background=False,
        **liquid,
    )
    travel_um = [0.2 * size.min() / frames, 0, 0] if seed % 2 else None
    scan = exabragg.Scan(axis=(1, 0, 0), start_deg=0, width_deg=frame_deg, travel_um=travel_um)
    detector = detector_for(
        ray,
        pixel_mm=random.choice([0.05, 0.075, 0.172]),
        size=64,
        distance_mm=between(80, 400),
        facing=(0, 0, -1),
        middle=random.uniform(0.48, 0.52, 2),
    )
    return exabragg.Series(
        detector, AMPLITUDES, beam=beam, crystal=crystal, scan=scan, count=frames, parts=["bragg"]
    )


def rendered_and_traced(series, photons):
    detector = series._plan.detector
    shot = series._plan.shot(len(series) - 1).native(detector)
    traced = trace_photons(detector._native, shot, [1, 0, 0], photons)
    return np.asarray(series[-1][1]["bragg"], float).ravel(), np.array(traced)
