"""Rendered images against the model's equations, evaluated term by term in NumPy."""

import itertools

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import exabragg

pytestmark = pytest.mark.filterwarnings("ignore::exabragg.InputWarning")
REACH = 9


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def lattice_factor(shape, cells, offset):
    rho = np.linalg.norm(cells * offset, axis=-1)
    t = np.pi * rho
    return {
        "square": lambda: np.prod(np.sinc(cells * offset) / np.sinc(offset), axis=-1),
        "round": lambda: np.sqrt(np.pi / 6) * 3 * (np.sin(t) - t * np.cos(t)) / t**3,
        "gauss": lambda: np.exp(-(rho**2) / 0.63),
        "tophat": lambda: rho**2 < 0.3969,
    }[shape]() * cells.prod()


def look_up(table, indices):
    listed = (np.abs(indices) <= REACH).all(axis=-1)
    return listed * table[tuple(np.moveaxis(indices.clip(-REACH, REACH) + REACH, -1, 0))]


def halos(crystal, table, h, nearest):
    diffuse, cell = crystal.diffuse, np.array([crystal.a_A, crystal.b_A, crystal.c_A])
    total = 0
    for operator in diffuse.operators:
        to_laboratory = (np.linalg.inv(cell) @ operator).T
        x = ((2 * np.pi * diffuse.sigma_A * (nearest @ to_laboratory)) ** 2).sum(axis=-1)
        for step in itertools.product(range(-diffuse.stencil, diffuse.stencil + 1), repeat=3):
            other = nearest + step
            y = ((2 * np.pi * diffuse.gamma_A * ((h - other) @ to_laboratory)) ** 2).sum(axis=-1)
            total += x * np.exp(-x) * look_up(table, other) ** 2 / (1 + y) ** 2
    per_volume = crystal.cells.prod() / abs(np.linalg.det(cell))
    return (
        diffuse.scale
        * per_volume
        * 8
        * np.pi
        * diffuse.gamma_A.prod()
        * total
        / len(diffuse.operators)
    )


def crystal_scattering(crystal, scan, table, q):
    terms = []
    for step, domain in itertools.product(range(scan.steps), crystal.mosaic_rotations):
        angle = scan.start_deg + (step + 0.5) * scan.width_deg / scan.steps
        turn = Rotation.from_rotvec(angle * unit(scan.axis), degrees=True).as_matrix()
        h = q @ turn @ domain @ np.array([crystal.a_A, crystal.b_A, crystal.c_A]).T
        nearest = np.ceil(h - 0.5).astype(int)
        spot = look_up(table, nearest) * lattice_factor(crystal.shape, crystal.cells, h - nearest)
        terms.append(spot**2 + (halos(crystal, table, h, nearest) if crystal.diffuse else 0))
    return crystal.scale * np.mean(terms, axis=0)


def background_scattering(background, stol):
    knots = background.stol_per_A
    stol = stol.clip(knots[0], knots[-1])
    amplitudes = np.zeros_like(stol)
    for i in range(len(knots) - 1):
        near = slice(max(i - 1, 0), i + 3)
        fit = np.polynomial.Polynomial.fit(
            knots[near], background.amplitudes[near], len(knots[near]) - 1
        )
        amplitudes = np.where(stol >= knots[i], fit(stol), amplitudes)
    return background.molecules * amplitudes**2


def rays(detector, panel, oversample):
    """Yields each sample point's directions and their Ω C."""
    fast, slow = unit(panel.fast_axis), unit(panel.slow_axis)
    normal = unit(np.cross(fast, slow))
    normal *= np.sign(normal @ panel.origin_mm)
    y, x = np.mgrid[: panel.size[1], : panel.size[0]].reshape(2, -1, 1)
    depth = detector.thickness_mm / detector.layers
    for u, v, layer in np.ndindex(oversample, oversample, detector.layers):
        point = panel.origin_mm + (layer + 0.5) * depth * normal
        point = point + panel.pixel_size_mm[0] * (x + (u + 0.5) / oversample) * fast
        point = point + panel.pixel_size_mm[1] * (y + (v + 0.5) / oversample) * slow
        cosine = unit(point) @ normal
        solid_angle = panel.pixel_size_mm.prod() / oversample**2 * cosine / (point**2).sum(axis=1)
        path = depth / (detector.attenuation_length_mm * cosine)
        yield unit(point), solid_angle * (np.exp(-layer * path) - np.exp(-(layer + 1) * path))


def expected_panel(detector, panel, tables, beam, crystal, scan, background, oversample, d_min_A):
    image = 0
    for d, weight in rays(detector, panel, oversample):
        for source, incident in enumerate(unit(beam.directions)):
            electric = unit(beam.polarization_axis - beam.polarization_axis @ incident * incident)
            polarization = (1 - beam.kahn_factor) * (1 + (d @ incident) ** 2) / 2
            polarization += beam.kahn_factor * (1 - (d @ electric) ** 2)
            q = (d - incident) / beam.wavelengths_A[source]
            length = np.linalg.norm(q, axis=1)
            electrons = (length <= 1 / d_min_A) * crystal_scattering(
                crystal, scan, tables[source], q
            )
            electrons += background_scattering(background, length / 2)
            image += weight * polarization * electrons * beam.weights[source] / beam.weights.sum()
    return 7.94079248018965e-30 * beam.fluence_per_m2 * image


def random_detector(rng):
    panels = []
    for _ in range(2):
        axes = Rotation.random(random_state=rng).as_matrix()
        panels.append(
            exabragg.Panel(
                origin_mm=rng.choice([-50, 50]) * axes[2] + rng.uniform(-20, 5, 2) @ axes[:2],
                fast_axis=2 * axes[0],
                slow_axis=axes[1] + 0.005 * axes[0],
                pixel_size_mm=rng.uniform(0.5, 1.5, 2),
                size=rng.integers(10, 25, 2),
            )
        )
    return exabragg.Detector(panels, thickness_mm=0.5, attenuation_length_mm=0.4, layers=2)


def random_shot(rng, shape, with_halos):
    a, b, c = (8 * np.eye(3) + rng.uniform(-2, 2, (3, 3))) @ Rotation.random(
        random_state=rng
    ).as_matrix()
    diffuse = exabragg.Diffuse(
        gamma_A=rng.uniform(5, 30, 3),
        sigma_A=rng.uniform(0.1, 0.3, 3),
        operators=[np.eye(3), [[0, -1, 0], [1, -1, 0], [0, 0, 1]]],
    )
    return {
        "beam": exabragg.Beam(
            wavelengths_A=rng.uniform(1.4, 1.5, 4),
            weights=rng.random(4),
            directions=rng.normal([0, 0, -1], 0.01, (2, 3))[[0, 1, 0, 0]],
            fluence_per_m2=1e24,
            kahn_factor=rng.random(),
            polarization_axis=[1, 0.4, 0.2],
        ),
        "crystal": exabragg.Crystal(
            a_A=a,
            b_A=b,
            c_A=c,
            cells=rng.uniform(1, 3, 3) if shape == "tophat" else rng.uniform(3, 8, 3),
            shape=shape,
            scale=3,
            mosaic_rotations=Rotation.from_rotvec(rng.normal(0, 0.01, (2, 3))).as_matrix(),
            diffuse=diffuse if with_halos else None,
        ),
        "scan": exabragg.Scan(axis=rng.normal(size=3), start_deg=30, width_deg=-2, steps=2),
        "background": exabragg.Background(
            stol_per_A=[0.1, 0.2, 0.25, 0.4, 0.6], amplitudes=rng.uniform(2, 8, 5), molecules=1e3
        ),
        "oversample": 2,
        "d_min_A": 0.8,
    }


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("shape", ["gauss", "square", "round", "tophat"])
def test_everything_at_once(shape, seed):
    rng = np.random.default_rng([seed, len(shape), ord(shape[0])])
    detector = random_detector(rng)
    shot = random_shot(rng, shape, with_halos=seed == 1)
    tables = rng.uniform(0, 100, (4, *3 * [2 * REACH + 1]))
    indices = np.mgrid[3 * (slice(-REACH, REACH + 1),)].reshape(3, -1).T
    amplitudes = exabragg.StructureFactors(indices, tables.reshape(4, -1).T)
    expected = np.concatenate(
        [expected_panel(detector, p, tables, **shot) for p in detector.panels]
    )
    for exact, tolerance in ((True, 1e-11), (False, 1e-5)):
        image = np.ravel(exabragg.Simulator(detector, amplitudes, exact=exact).render(**shot))
        assert image.dtype == (np.float64 if exact else np.float32)
        assert np.linalg.norm(image - expected) <= tolerance * np.linalg.norm(expected)
