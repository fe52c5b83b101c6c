"""A few small stills to fit, whose boxes are the squares of a grid."""

from functools import partial

import numpy as np

import exabragg
from exabragg._cli.benchmark.amplitudes import made_up

CELL = (21, 24, 27, 85, 100, 95)
SIDE, BOX = 48, 8
DETECTOR = exabragg.Detector.named("square", size=SIDE, pixel_size_mm=1, distance_mm=90)
AMPLITUDES = made_up(CELL, centred=False)
SITES = {
    "sites": ["an edge at 7122 eV", "an edge at 7112 eV"],
    "energies_eV": [7060, 7100, 7115, 7130, 7200],
}
BOX_OF_PIXEL = np.add.outer(*np.outer([SIDE // BOX, 1], np.arange(SIDE) // BOX)).ravel()
SPIRAL = {"mosaic_method": "spiral"}
# Counted cells; a size in Å with listed domains; one wavelength; and two directions.
CRYSTALS = [
    {"cells": (5, 6, 7), "mosaic_spread_deg": 0.5, "mosaic_domains": 5, "b_factor_A2": 10},
    {
        "domain_size_A": (120, 150, 170),
        "illuminated_volume_um3": 3e-6,
        "b_factor_A2": -5,
        "mosaic_rotations": exabragg.Crystal(
            unit_cell=CELL, cells=(5, 5, 5), mosaic_spread_deg=0.6, mosaic_domains=4, **SPIRAL
        ).mosaic_rotations,
    },
    {"cells": (4, 5, 4), "mosaic_spread_deg": (0.3, 0.5, 0.8), "mosaic_domains": 4},
    {"cells": (6, 6, 5), "mosaic_spread_deg": 0.4, "mosaic_domains": 3},
]
CHANNELS = [21, 9, 1, 12]


def shot(number):
    random = np.random.default_rng(number)
    count = CHANNELS[number % 4]
    directions = np.resize([[0, 0, -1], [0.002, 0, -1]], (count, 3)) if number % 4 == 3 else None
    beam = exabragg.Beam(
        wavelengths_A=12398.42 / random.uniform(7040, 7190, count),
        weights=random.uniform(0.2, 1, count),
        directions=directions,
        fluence_per_m2=1e26,
        kahn_factor=0,
    )
    keys = CRYSTALS[number % 4]
    keys = keys | (SPIRAL if "mosaic_spread_deg" in keys else {})
    crystal = exabragg.Crystal(unit_cell=CELL, orientation="random", seed=number, **keys)
    return beam, crystal


Fit = partial(exabragg.Fit, oversample=1)
"""It has the sampling of `rendered`."""


def rendered(beam, crystal, pixels, amplitudes=AMPLITUDES, *, exact=False, **sampling):
    policy = exabragg.Whitelist(pixels)
    simulator = exabragg.Simulator(DETECTOR, amplitudes, policy=policy, exact=exact)
    return np.asarray(simulator.render(beam, crystal, **{"oversample": 1} | sampling))


def observation(number, background=20):
    """Noisy photons in a shuffled part of the pixels, a few of them masked."""
    random = np.random.default_rng([number, 1])
    beam, crystal = shot(number)
    pixels = random.permutation(SIDE**2)[: SIDE**2 - 100 * (number % 4)]
    return exabragg.Observation(
        beam=beam,
        crystal=crystal,
        pixels=pixels,
        photons=random.poisson(rendered(beam, crystal, pixels) + background),
        mask=random.random(len(pixels)) > 0.02,
        boxes=BOX_OF_PIXEL[pixels],
    )


def disturbed(fit, size=0.05):
    """Every parameter but the planes, away from its start."""
    random = np.random.default_rng(5)
    scales = {"b_factor_A2": 20, "f_prime": 10, "f_double_prime": 10, "unit_cell": 0.2}
    return {
        name: values + size * scales.get(name, 1) * random.standard_normal(values.shape)
        for name, values in fit.start.items()
    }
