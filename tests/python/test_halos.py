"""Halos beside integrated spots, against finely sampled discrete images."""

import re
import warnings

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.stats import norm, qmc

from commands import run
from exabragg import (
    Beam,
    Crystal,
    Detector,
    Diffuse,
    Fit,
    InputError,
    InputWarning,
    Noise,
    Observation,
    Panel,
    Scan,
    Series,
    Simulator,
    Spectrum,
    StructureFactors,
    Whitelist,
)
from exabragg._simulation.sampling import Sampling, halo_counts
from exabragg._simulation.shot import Shot
from norms import error
from small_jobs import reflections_of, write_job

CELL = (40, 45, 50, 90, 90, 90)
INDICES = np.mgrid[-20:21, -22:23, -25:26].reshape(3, -1).T
INDICES = INDICES[np.linalg.norm(INDICES / CELL[:3], axis=1) < 0.5]
AMPLITUDES = StructureFactors(
    INDICES, 100 * np.sqrt(np.random.default_rng(0).exponential(size=len(INDICES)))
)
FWHM_PER_SIGMA = np.sqrt(8 * np.log(2))


def random_case(seed):
    """A small panel at one resolution, so that its outermost halos are not outweighed."""
    rng = np.random.default_rng(seed)

    def size(low, high, count=None):
        return np.exp(rng.uniform(np.log(low), np.log(high), count))

    def maybe(value, otherwise=None):
        return value if rng.random() < 0.7 else otherwise

    pixel_mm, distance_mm, azimuth = size(0.075, 0.3), size(80, 200), rng.uniform(0, 7)
    offset_mm = distance_mm * rng.uniform(0.1, 0.55)
    panel = Panel(
        origin_mm=[offset_mm * np.cos(azimuth), offset_mm * np.sin(azimuth), -distance_mm],
        fast_axis=[1, 0, 0],
        slow_axis=[0, -1, 0],
        pixel_size_mm=pixel_mm,
        size=[48, 48],
    )
    sensor = {"thickness_mm": size(0.3, 1), "attenuation_length_mm": size(0.03, 0.6)}
    detector = Detector([panel], **maybe(sensor, {}))
    spectrum = Spectrum.gaussian(energy_eV=10_000, bandwidth_eV=size(1, 100), channels=9)
    beam = Beam(spectrum=spectrum, fluence_per_m2=1e24, divergence_mrad=maybe(size(0.1, 2, 2)))
    crystal = Crystal(
        unit_cell=CELL,
        orientation="random",
        seed=seed,
        domain_size_A=3000,
        mosaic_spread_deg=size(0.01, 0.3),
        mosaic_method=maybe("normal", "gaussian"),
        illuminated_fwhm_um=maybe(size(10, 200, 3)),
        diffuse=Diffuse(
            gamma_A=size(15, 200) / (4 if seed % 5 == 4 else 1) * rng.uniform(0.6, 1, 3),
            sigma_A=rng.uniform(0.2, 0.6, 3),
        ),
    )
    scan = maybe(Scan(axis=rng.normal(size=3), start_deg=40, width_deg=size(0.05, 2)))
    return detector, beam, crystal, scan


def halos_alone(crystal):
    """Its spots are fainter by 1e-20 than its halos."""
    return crystal.replace(scale=1e-20, diffuse=crystal.diffuse.replace(scale=1e20))


def halos_beside_spots(detector, beam, crystal, scan):
    simulator = Simulator(detector, AMPLITUDES)
    return np.asarray(simulator.render(beam, halos_alone(crystal), scan=scan, method="continuous"))


def finely_sampled(detector, beam, crystal, scan, count=512):
    """Each discrete image has one ray, energy, origin and place within the pixel and the sensor.

    They are points of a Sobol sequence, as are each one's 16 orientations.
    """
    rays = qmc.Sobol(9, seed=1).random(count)
    turns = qmc.Sobol(4, seed=2).random(16 * count)
    angles = np.radians(crystal.mosaic_spread_deg[0]) * norm.ppf(turns[:, :3])
    if crystal.mosaic_method == "gaussian":
        height, azimuth = 2 * turns[:, 1] - 1, 2 * np.pi * turns[:, 2]
        radius = np.sqrt(1 - height**2)
        axes = np.column_stack([radius * np.cos(azimuth), radius * np.sin(azimuth), height])
        angles = angles[:, :1] * axes
    rotations = Rotation.from_rotvec(angles)
    if scan is not None:
        swept = np.radians(scan.start_deg + scan.width_deg * turns[:, 3:])
        rotations = Rotation.from_rotvec(swept * scan.axis / np.linalg.norm(scan.axis)) * rotations
    rotations = rotations.as_matrix().reshape(count, 16, 3, 3)
    energies, weights = beam.spectrum.energies_eV, beam.spectrum.weights
    edges = np.append(energies, 2 * energies[-1] - energies[-2]) - np.diff(energies)[0] / 2
    shares = np.append(0, np.cumsum(weights) / np.sum(weights))
    divergence, lit = beam.divergence_mrad, crystal.illuminated_fwhm_um
    widths = np.r_[(0, 0) if divergence is None else divergence, (0, 0, 0) if lit is None else lit]

    (panel,) = detector.panels
    pixel_mm, thickness_mm = panel.pixel_size_mm[0], detector.thickness_mm
    slow, fast = np.indices((48, 48)) + 0.5
    places = panel.origin_mm + pixel_mm * np.stack([fast, -slow, 0 * fast], axis=-1)
    secants = np.linalg.norm(places, axis=-1) / -panel.origin_mm[2]
    simulator = Simulator(Detector([panel]), AMPLITUDES)
    lattice = halos_alone(crystal).replace(illuminated_fwhm_um=0)
    total = 0
    for ray, own in zip(rays, rotations, strict=True):
        offsets = 1e-3 * widths / FWHM_PER_SIGMA * norm.ppf(ray[4:])
        depth_mm, weight = 0, 1
        if thickness_mm:
            rates = secants / detector.attenuation_length_mm
            rate = rates.mean()
            absorbed = -np.expm1(-rate * thickness_mm)
            depth_mm = -np.log1p(-ray[2] * absorbed) / rate
            weight = absorbed * rates / rate * np.exp((rate - rates) * depth_mm)
        shift = np.append(pixel_mm * (ray[:2] - 0.5), -depth_mm) - offsets[2:]
        one = Beam(
            energy_eV=np.interp(ray[3], shares, edges),
            direction=(*offsets[:2], -1),
            fluence_per_m2=beam.fluence_per_m2,
        )
        with warnings.catch_warnings(action="ignore", category=InputWarning):
            turned = lattice.replace(mosaic_rotations=own)
            image = simulator._render(Shot(one, (turned,), oversample=1, detector_shift_mm=shift))
        total += weight * np.asarray(image) / count
    return total


@pytest.mark.parametrize("seed", [*range(14), 131, 163, 172])
def test_halos_hold_their_bound(seed):
    case = random_case(seed)
    found, expected = halos_beside_spots(*case), finely_sampled(*case, count=256)
    assert error(found, expected) < 0.03
    assert found.sum() == pytest.approx(expected.sum(), rel=0.005)


DETECTOR = Detector.named("square", size=96, pixel_size_mm=0.2, distance_mm=100)
BEAM = Beam(energy_eV=10_000, photons=1e12, spot_size_um=50, divergence_mrad=0.5)
PLAIN = Crystal(
    unit_cell=CELL,
    rotation_deg=(20, 35, 50),
    domain_size_A=5000,
    mosaic_spread_deg=0.1,
    illuminated_volume_um3=1e5,
)
CRYSTAL = PLAIN.replace(diffuse=Diffuse(gamma_A=(60, 70, 80), sigma_A=(0.5, 0.5, 0.5)))
SCAN = Scan(axis=(1, 0, 0), start_deg=3, width_deg=0.5)


def render(crystal=CRYSTAL, beam=BEAM, *, policy=None, exact=False, **arguments):
    simulator = Simulator(DETECTOR, AMPLITUDES, policy=policy, exact=exact)
    return np.asarray(simulator.render(beam, crystal, **{"scan": SCAN} | arguments))


def settled(crystal=CRYSTAL, beam=BEAM, scan=SCAN):
    return Sampling(DETECTOR, AMPLITUDES).settle(Shot(beam, (crystal,), scan=scan))


def test_by_default_the_spots_are_integrated_and_keep_their_rows():
    assert settled().method == "continuous"
    halos = render(halos_alone(CRYSTAL))
    assert halos.sum() > 1e3
    np.testing.assert_allclose(render(), render(PLAIN) + halos, rtol=1e-5)
    for options in ({}, {"policy": Whitelist([0])}):
        rows = [
            reflections_of(settled(x), DETECTOR, AMPLITUDES, **options) for x in (CRYSTAL, PLAIN)
        ]
        assert len(rows[0]) > 0
        np.testing.assert_array_equal(*rows)


def test_halos_match_the_discrete_method_s_own_samples():
    small = halos_alone(CRYSTAL).replace(domain_size_A=100, illuminated_fwhm_um=0)
    keys = {"beam": BEAM.replace(divergence_mrad=None), "policy": Whitelist(range(96 * 16))}
    fine = render(
        small.replace(mosaic_domains=40), scan=SCAN.replace(steps=5), oversample=5, **keys
    )
    assert error(render(small, **keys), fine) < 0.02


def test_the_samples_follow_the_halos_and_not_the_spots():
    def terms(crystal):
        ((oversample, *others),) = halo_counts(settled(crystal), DETECTOR, AMPLITUDES)
        return oversample**2 * np.prod(others)

    def with_gamma(gamma_A):
        return CRYSTAL.replace(diffuse=CRYSTAL.diffuse.replace(gamma_A=(gamma_A,) * 3))

    assert terms(CRYSTAL.replace(domain_size_A=1e5)) == terms(CRYSTAL) < 150
    assert terms(with_gamma(10)) < terms(CRYSTAL) < terms(with_gamma(300))
    assert not render(halos_alone(with_gamma(0)), scan=None).max() > 1e-9


def test_every_policy_and_mode_has_the_same_halos():
    other = CRYSTAL.replace(rotation_deg=(9, 9, 9), diffuse=CRYSTAL.diffuse.replace(stencil=0))
    lattices = [CRYSTAL, PLAIN.replace(rotation_deg=(0, 30, 0)), other]
    full = render(lattices)
    assert error(full, sum(map(render, lattices))) < 1e-6
    pixels = np.random.default_rng(0).integers(full.size, size=200)
    np.testing.assert_array_equal(render(lattices, policy=Whitelist(pixels)), full.flat[pixels])
    faint = halos_alone(CRYSTAL)
    assert (
        error(render(faint).flat[pixels], render(faint, policy=Whitelist(pixels), exact=True))
        < 1e-5
    )


def test_a_batch_has_the_bits_of_its_shots():
    noise = Noise(seed=1, errors="beamline")
    series = Series(
        DETECTOR,
        AMPLITUDES,
        beam=BEAM,
        crystal=CRYSTAL,
        scan=SCAN,
        noise=noise,
        count=3,
        blank_fraction=0.3,
    )
    singly = [np.asarray(series.batch([number])[0])[0] for number in range(3)]
    np.testing.assert_array_equal(series.batch(range(3))[0], singly)


def test_listed_sources_and_rotations_are_summed():
    tables = StructureFactors(INDICES, np.outer(np.ones(len(INDICES)), [10, 30, 50]))
    lines = {"wavelengths_A": [1.24, 1.24001, 1.3], "weights": [1, 2, 3]}
    directions = [[0, 0, -1], [0, 0, -1], [0.01, 0, -1]]
    beam = Beam(**lines, directions=directions, fluence_per_m2=1e24)
    rotations = Rotation.from_rotvec([[0, 0, 0], [0.02, 0.01, 0]]).as_matrix()
    crystal = halos_alone(CRYSTAL).replace(
        mosaic_rotations=rotations, domain_size_A=100, illuminated_fwhm_um=0
    )
    simulator = Simulator(DETECTOR, tables)
    fine = simulator.render(beam, crystal, scan=SCAN.replace(steps=4), oversample=5)
    assert error(simulator.render(beam, crystal, scan=SCAN), fine) < 0.02


def test_a_fit_samples_halos_along_with_their_spots():
    crystal = CRYSTAL.replace(domain_size_A=100, mosaic_spread_deg=None, illuminated_fwhm_um=0)
    beam, pixels = BEAM.replace(divergence_mrad=None), np.arange(500)
    observations = [Observation(beam=beam, crystal=crystal, pixels=pixels, photons=np.ones(500))]
    expected = render(crystal, beam, scan=None, method="discrete", policy=Whitelist(pixels))
    np.testing.assert_array_equal(Fit(DETECTOR, AMPLITUDES, observations).images(), expected)
    with pytest.raises(InputError, match=r"a fit samples diffuse halos.*discrete"):
        Fit(DETECTOR, AMPLITUDES, observations, method="continuous")


def test_check_shows_the_halos_samples(tmp_path, capsys):
    job = write_job(tmp_path, add="[diffuse]\ngamma_A = [30, 30, 30]\nsigma_A = [0.4, 0.4, 0.4]")
    job.write_text(job.read_text().replace("[5, 5, 5]", "[50, 50, 50]"))
    assert run("check", job) == 0
    shown = capsys.readouterr().out
    assert re.search(r"sampling:? +continuous", shown)
    assert re.search(
        r"halos:? +\d x \d sub-pixels, 1 layer, 1 orientation, \d+ rays?, 1 channel", shown
    )
