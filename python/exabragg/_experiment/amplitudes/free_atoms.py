"""f' and f" of free atoms: gemmi's Cromer-Liberman calculation, without its false poles.

The calculation integrates each orbital's cross-section by a five-point rule, whose terms have the
form (σ(Eᵢ) - σ(E)) / (E² - Eᵢ²). σ(Eᵢ) is tabulated and σ(E) is interpolated. Where the two
disagree at E = Eᵢ, f' has a pole that belongs to no absorption edge, and tails that can reach over
thousands of eV. Subtracting that pole is the same as making the two agree.
"""

from typing import TypeAlias

import gemmi
import numpy as np
from numpy.typing import NDArray

from exabragg._base.values import Floats

Complexes: TypeAlias = NDArray[np.complex128]

CALCULATED_ELEMENTS = range(3, 93)
# The relative width at which the halving of the grid ends, as it must at an edge or a pole.
_FINEST = 1e-7
# gemmi guards some divisions by 0 over up to this relative width, which splits a pole in two.
_GUARDED = 5e-4
# A pole's tail is left as it is where it is below this many electrons.
_HARMLESS = 0.01


def corrections(z: int) -> tuple[Floats, Complexes]:
    """Energies in eV, and f' + i f" at each, to be interpolated linearly."""
    energies, values = _tabulated(z)
    steps = np.diff(values)
    finest = np.diff(energies) <= 2 * _FINEST * energies[1:]
    edges = finest & (np.abs(steps.imag) > 1e-4 * values.imag[1:])
    # At an edge f" jumps, and f' has a logarithmic pole that is real.
    at_edge = np.convolve(edges, np.ones(5), "same") > 0
    # Across a false pole f' jumps further than it moves on either side, and the other way.
    before, after = np.roll(steps.real, 1), np.roll(steps.real, -1)
    largest = np.abs(steps.real) > np.maximum(np.abs(before), np.abs(after)).clip(5e-4)
    turns = (steps.real * before < 0) | (steps.real * after < 0)
    places = energies[:-1][finest & ~at_edge & largest & turns]
    kept = np.abs(values) < 900
    for pole in np.split(places, np.flatnonzero(np.diff(np.log(places)) > _GUARDED) + 1):
        if len(pole):
            reach = max(2 * np.ptp(pole), 1e-5 * pole[0])
            centre, residue = _fitted_pole(z, pole.mean(), reach)
            kept &= np.abs(energies - centre) > 5 * reach
            tail = 2 * centre * residue / (energies[kept] ** 2 - centre**2)
            # What is left runs straight through the pole, and meets the harmless part of the tail.
            values[kept] -= tail - tail * _HARMLESS**2 / np.maximum(tail**2, _HARMLESS**2)
    return energies[kept], values[kept]


def _calculated(z: int, energies: Floats) -> Complexes:
    return np.array([complex(*gemmi.cromer_liberman(z, e)) for e in energies.tolist()])


def _tabulated(z: int) -> tuple[Floats, Complexes]:
    """The calculation on a grid that is halved until it is linear to 0.001 electrons."""
    # From gold up, the calculation has wide false poles above the K edge.
    energies = np.geomspace(200, 300e3 if z < 79 else 80e3, 6000)
    values = _calculated(z, energies)
    coarse = np.arange(len(energies) - 1)
    while len(coarse):
        middles = (energies[coarse] + energies[coarse + 1]) / 2
        found = _calculated(z, middles)
        errors = np.abs(found - (values[coarse] + values[coarse + 1]) / 2)
        again = (errors > 5e-4) & (middles - energies[coarse] > _FINEST * middles)
        halves = (coarse + np.arange(len(coarse)))[again]
        energies = np.insert(energies, coarse + 1, middles)
        values = np.insert(values, coarse + 1, found)
        coarse = np.column_stack([halves, halves + 1]).ravel()
    return energies, values


def _fitted_pole(z: int, near_eV: float, reach_eV: float) -> tuple[float, float]:
    """E₀ and r of f' = r / (E - E₀), on top of a constant that may step at E₀."""
    centre, residue = near_eV, 0.0
    for _ in range(3):
        below, above = _calculated(z, centre + reach_eV * np.array([-1, -2, 1, 2])).real.reshape(
            2, 2
        )
        (odd, far_odd), (even, far_even) = (above - below) / 2, (above + below) / 2
        residue = 2 * reach_eV * (odd - far_odd)
        shift = 4 / 3 * reach_eV**2 * (even - far_even) / residue
        centre += np.clip(shift, -reach_eV / 10, reach_eV / 10)
    return centre, residue
