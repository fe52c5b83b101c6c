"""Coherent scattering of water, air and ice, in electrons² for each molecule.

Atoms have the form factors of International Tables C, from gemmi. Compton scattering is left out.
"""

from dataclasses import dataclass
from functools import cache, lru_cache

import gemmi
import numpy as np

from exabragg._base.sensor import AIR_DENSITY_G_PER_M3
from exabragg._base.unit_cell import standard_vectors
from exabragg._base.values import Floats
from exabragg._experiment.amplitudes.atoms import form_factor
from exabragg._native._model import FWHM_PER_SIGMA

AVOGADRO = 6.02214179e23
_STOL = np.linspace(0, 2, 401)
_OH_A, _HH_A = 0.9572, 1.514


@dataclass(frozen=True)
class Material:
    stol_per_A: Floats
    intensities: Floats
    molecules_per_m3: float


def _atom(symbol: str, stol: Floats) -> Floats:
    return form_factor(gemmi.Element(symbol), stol**2)


def _pair(distance_A: float, stol: Floats) -> Floats:
    """Debye's interference of two atoms, averaged over their orientation."""
    return np.sinc(4 * stol * distance_A)


@cache
def water() -> Material:
    """The free molecule times the liquid's structure factor, at room temperature.

    The structure factor is a step and five Gaussians, fitted to the measurements of Peplow and
    Verghese, Phys. Med. Biol. 43, 2431 (1998), as EGSnrc tabulates them.
    """
    oxygen, hydrogen = _atom("O", _STOL), _atom("H", _STOL)
    molecule = (
        oxygen**2
        + 4 * oxygen * hydrogen * _pair(_OH_A, _STOL)
        + 2 * hydrogen**2 * (1 + _pair(_HH_A, _STOL))
    )
    liquid = 0.062 + 0.938 / (1 + np.exp((0.1311 - _STOL) / 0.0092))
    for height, centre, width in (
        (0.3378, 0.1675, 0.0146),
        (0.7304, 0.2447, 0.0322),
        (-0.5847, 0.2725, 0.0262),
        (0.1923, 0.3762, 0.0268),
        (-0.1736, 0.4742, 0.0232),
    ):
        liquid += height * np.exp(-(((_STOL - centre) / width) ** 2) / 2)
    return Material(_STOL, molecule * liquid, 0.998e6 / 18.015 * AVOGADRO)


@cache
def air() -> Material:
    """Dry air at 20 °C and one atmosphere, as an ideal gas."""
    nitrogen = 2 * _atom("N", _STOL) ** 2 * (1 + _pair(1.0977, _STOL))
    oxygen = 2 * _atom("O", _STOL) ** 2 * (1 + _pair(1.2075, _STOL))
    mixture = 0.7811 * nitrogen + 0.2096 * oxygen + 0.0093 * _atom("Ar", _STOL) ** 2
    return Material(_STOL, mixture, AIR_DENSITY_G_PER_M3 / 28.96 * AVOGADRO)


@lru_cache(maxsize=4)
def ice(ring_width_per_A: float) -> Material:
    """A powder of hexagonal ice to 0.8 Å, with Gaussian rings of the given full width in 1/d.

    The cell is that of DIALS's ice-ring mask. Each site of the ideal tetrahedral net holds a
    spherical molecule with B = 1.5 Å².
    """
    reach = 1 / 0.8
    cell = standard_vectors("ice", (4.498, 4.498, 7.338, 90, 90, 120))
    sites = np.array([[1 / 3, 2 / 3, 1 / 16], [1 / 3, 2 / 3, 7 / 16]])
    indices = np.mgrid[-6:7, -6:7, -10:11].reshape(3, -1).T
    radii = np.linalg.norm(np.linalg.solve(cell, indices.T), axis=0)
    kept = (radii > 0) & (radii < reach)
    # The other two sites are the first two, inverted.
    phases = (2 * np.cos(2 * np.pi * indices[kept] @ sites.T).sum(axis=1)) ** 2
    rings, ring = np.unique(radii[kept].round(9), return_inverse=True)
    stol = rings / 2
    molecule = _atom("O", stol) + 2 * _atom("H", stol) * _pair(_OH_A, stol)
    squared = np.bincount(ring, phases) * (molecule * np.exp(-1.5 * stol**2)) ** 2
    volume = np.linalg.det(cell)
    # A powder spreads each reflection, of volume 1/V, over the sphere of its radius.
    areas = squared / (4 * volume * 4 * np.pi * rings**2)
    sigma = ring_width_per_A / FWHM_PER_SIGMA
    knots = np.arange(0, reach + 12 * sigma, sigma / 2)
    profiles = np.exp(-(((knots[:, np.newaxis] - rings) / sigma) ** 2) / 2)
    return Material(knots / 2, profiles @ areas / (sigma * np.sqrt(2 * np.pi)), 4e30 / volume)
