"""Cuts a wide beam into bands of energy, within which the sensor and the air absorb alike."""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np

from exabragg._base.sensor import ENERGIES_WITH_DATA_eV, air_attenuation_per_mm, attenuation_length
from exabragg._base.values import Floats
from exabragg._experiment.beam import Beam, mean_energies_eV
from exabragg._experiment.detector import Detector
from exabragg._native._model import EV_TIMES_A, EnergyBand

_SPREAD_FOR_SPOTS, _SPREAD_FOR_BACKGROUNDS = 0.01, 0.1
"""The r.m.s. of ln μ in a band. A spot has one energy, but a background's errors cancel."""
_MOST_HALVINGS = 8
_GRID_eV = np.geomspace(*ENERGIES_WITH_DATA_eV, 4000)


def energy_bands(
    beam: Beam, detector: Detector, *, for_spots: bool, for_backgrounds: bool
) -> list[EnergyBand]:
    """There are none if the beam's mean energy will do for all its photons."""
    material = detector._absorbing_material
    if len(beam.wavelengths_A) == 1 or not (material or detector.air_absorption):
        return []
    energies_eV, weights = EV_TIMES_A / beam.wavelengths_A, beam._all_weights
    absorption = np.zeros(len(weights))
    if material:
        absorption += np.interp(energies_eV, _GRID_eV, _log_sensor(material))
    if detector.air_absorption:
        absorption += detector._farthest_mm * np.interp(energies_eV, _GRID_eV, _air())
    columns = np.array([beam.wavelengths_A, weights, absorption])
    if _spread(columns) <= (_SPREAD_FOR_SPOTS if for_spots else _SPREAD_FOR_BACKGROUNDS):
        return []
    bands = []
    for is_background in [False] * for_spots + [True] * for_backgrounds:
        most = _SPREAD_FOR_BACKGROUNDS if is_background else _SPREAD_FOR_SPOTS
        for shortest_A, longest_A, part in _halved(0, np.inf, columns[:, weights > 0], most):
            energy_eV = float(mean_energies_eV(part[0], part[1]))
            air = air_attenuation_per_mm(energy_eV) if detector.air_absorption else 0
            sensor = detector._attenuation_length_at(energy_eV)
            bands.append(EnergyBand(shortest_A, longest_A, sensor, air, is_background))
    return bands


def _spread(columns: Floats) -> float:
    _, weights, absorption = columns
    shares = weights / weights.sum()
    return math.sqrt(shares @ (absorption - shares @ absorption) ** 2)


def _halved(
    shortest_A: float, longest_A: float, columns: Floats, most: float, halvings: int = 0
) -> Iterator[tuple[float, float, Floats]]:
    """`columns` has the wavelengths, weights and absorptions of the sources in that range."""
    if halvings == _MOST_HALVINGS or _spread(columns) <= most:
        yield shortest_A, longest_A, columns
        return
    is_short = columns[0] < (columns[0].min() + columns[0].max()) / 2
    middle_A = (columns[0, is_short].max() + columns[0, ~is_short].min()) / 2
    yield from _halved(shortest_A, middle_A, columns[:, is_short], most, halvings + 1)
    yield from _halved(middle_A, longest_A, columns[:, ~is_short], most, halvings + 1)


@cache
def _log_sensor(material: str) -> Floats:
    return -np.log([attenuation_length(material, each) for each in _GRID_eV.tolist()])


@cache
def _air() -> Floats:
    return np.array([air_attenuation_per_mm(each) for each in _GRID_eV.tolist()])
