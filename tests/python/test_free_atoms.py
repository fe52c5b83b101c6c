"""f' and f" of the elements, against xraylib's, which come from another calculation."""

import gemmi
import numpy as np
import pytest
import xraylib

from edges import edges_eV
from exabragg._experiment.amplitudes.dispersion import element_group


def interpolated(z, energies):
    group = element_group(z)
    return np.interp(energies, group.energies_eV, group.values)


@pytest.mark.parametrize("z", range(3, 93))
def test_every_element_agrees_with_xraylib_and_has_no_spike(z):
    """At every knot of the table, since its extremes lie there."""
    knots = element_group(z).energies_eV
    far = np.abs(knots[:, np.newaxis] / list(edges_eV(z)) - 1).min(axis=1) > 0.03
    energies = knots[far & (knots >= 4000) & (knots <= 30000)]
    found = interpolated(z, energies)
    kev = (energies / 1000).tolist()
    assert np.abs(found.real - [xraylib.Fi(z, e) for e in kev]).max() < 0.15 + 0.01 * z
    assert np.abs(found.imag + [xraylib.Fii(z, e) for e in kev]).max() < 0.05 + 0.005 * z
    low, high = np.sort([interpolated(z, energies * side).real for side in (0.999, 1.001)], axis=0)
    assert np.maximum(found.real - high, low - found.real).max() < 0.05


@pytest.mark.parametrize(("z", "energy"), [(18, 5896.4), (58, 4000), (58, 19213), (83, 8150)])
def test_the_widest_poles_leave_no_tails(z, energy):
    energies = np.geomspace(energy, 1.1 * energy, 50)
    expected = [xraylib.Fi(z, e / 1000) for e in energies]
    assert np.ptp(interpolated(z, energies).real - expected) < 0.1


@pytest.mark.parametrize("z", [6, 16, 26, 34, 70, 80, 92])
def test_sound_values_stay_those_of_the_calculation(z):
    rng = np.random.default_rng(z)
    edges = [2472, 7112, 8943.6, 12284, 12658, 17166]
    energies = np.r_[rng.uniform(2e3, 4e4, 2000), np.add.outer(edges, rng.normal(0, 3, 200)).flat]
    poles = {70: [2000], 80: [2408, 2502, 14207], 92: [3726, 3911]}.get(z, [])
    energies = energies[(np.abs(energies[:, np.newaxis] - poles) > 200).all(axis=1)]
    expected = [complex(*gemmi.cromer_liberman(z, e)) for e in energies]
    assert np.quantile(np.abs(interpolated(z, energies) - expected), 0.999) < 1e-3
