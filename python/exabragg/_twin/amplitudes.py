"""The amplitudes with which the refined lattices give the measured photons.

A merge's would not quite do that, since it fits rocking curves that an image does not have.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import gemmi
import numpy as np

from exabragg._base.ranks import Ranks
from exabragg._base.values import Floats, Integers
from exabragg._native._model import InputError
from exabragg._refine import bases
from exabragg._refine.form import cell_of, symmetric
from exabragg._refine.merging.reflections import Reflections, highest_length
from exabragg._refine.merging.selection import likeliest_symmetry
from exabragg._refine.solving.parameters import B_FACTOR
from exabragg._refine.state import State

_FORMAT_VERSION = 1
_MODEL_ERROR = 0.3
"""The relative error of a spot that lies on Ewald's sphere. That of a partial one is greater."""
_TAIL_ERROR = 0.03
"""A spot that the model leaves dark may have this share of its whole photons."""
_LEAST_PARTIALITY, _PRIOR_WIDTH = 0.3, 2
_CYCLES, _MOST_FACTOR = 4, 3


@dataclass(frozen=True)
class Amplitudes:
    mtz: bytes
    factors: Floats
    """With these amplitudes, each lattice's refined volume needs this factor."""
    b_factor_A2: float
    """They have taken over so much of every lattice's B."""


@dataclass(frozen=True)
class _Spots:
    lattice: int
    numbers: Integers
    """Each one's reflection."""
    photons: Floats
    units: Floats
    """The model's photons for an intensity of 1."""
    noise: Floats
    """The variance of the photons."""
    fulls: Floats
    """The units of those of its lattice's spots, at its resolution, that lie on Ewald's sphere."""
    given: Floats
    """The intensity that the refinement had, or NaN."""


def _spots_of(state: State, reflections: Reflections) -> Iterator[_Spots]:
    b_factors_A2 = state.outcomes["values"][:, B_FACTOR]
    for part in state.parts():
        numbers = reflections.numbers_of(part.indices)
        photons, units = (part.spots[name].astype(float) for name in ("photons", "unit_photons"))
        kept = state.converged[part.owners] & (numbers >= 0) & ~part.spots["iced"]
        kept &= np.isfinite(photons + units)
        for lattice in np.unique(part.owners[kept]):
            own = np.flatnonzero(kept & (part.owners == lattice))
            # Only noise takes a spot below 0, and half of a normal one lies within 0.675 σ.
            below = photons[own][photons[own] < 0]
            noise = 1 + (np.median(below) / 0.675) ** 2 if len(below) else 1
            fading = np.exp(-b_factors_A2[lattice] / 2 * reflections.lengths[numbers[own]] ** 2)
            yield _Spots(
                lattice,
                numbers[own],
                photons[own],
                units[own],
                noise + photons[own].clip(0),
                fading * np.quantile(units[own] / fading, 0.95),
                part.spots["intensity"][own].astype(float),
            )


def _expected(state: State, reflections: Reflections) -> tuple[Floats, Floats]:
    """Wilson's mean for each reflection, and any intensity that the refinement was given."""
    weights, weighted, given = np.zeros((3, len(reflections)))
    given[:] = np.nan
    for spots in _spots_of(state, reflections):
        np.add.at(weights, spots.numbers, (spots.units / spots.fulls) ** 2)
        np.add.at(weighted, spots.numbers, spots.units * spots.photons / spots.fulls**2)
        given[spots.numbers] = np.fmax(given[spots.numbers], spots.given)
    if not (seen := weights > _LEAST_PARTIALITY**2).any():
        raise InputError(f"{state.path.parent} has no measured spots: refine other stills")
    rough = weighted / np.where(seen, weights, np.nan)
    variances = np.where(seen, (1e-2 * np.median(np.abs(rough[seen]))) ** 2 + 1e-30, np.inf)
    # Coarser reflections than any that was measured probably lie behind the beamstop.
    given[reflections.lengths < reflections.lengths[weights > 0].min()] = 0
    return reflections.expected(rough, variances), given


def _fitted(state: State, reflections: Reflections) -> tuple[Floats, Floats]:
    """The intensities, and a factor for each lattice that makes its spots agree with the others'.

    What the spots leave open of a reflection is as it was given, or else drawn by Wilson's law.
    """
    expected, given = _expected(state, reflections)
    normal = np.random.default_rng(0).standard_normal((2, len(expected))) ** 2
    drawn = expected * np.where(reflections.centric, normal[0], normal.mean(axis=0))
    priors = np.where(np.isnan(given), drawn, given)
    intensities, factors = expected, np.ones(len(state.outcomes))
    for cycle in range(_CYCLES):
        ceilings = np.maximum(intensities, expected)
        weights = 1 / (_PRIOR_WIDTH * ceilings) ** 2
        weighted = weights * priors
        for spots in _spots_of(state, reflections):
            own = intensities[spots.numbers]
            if cycle and (modelled := spots.units @ own) > 0:
                ratio = spots.photons.sum() / modelled
                factors[spots.lattice] = np.clip(ratio, 1 / _MOST_FACTOR, _MOST_FACTOR)
            units, fulls = factors[spots.lattice] * np.array([spots.units, spots.fulls])
            variances = spots.noise + (_MODEL_ERROR * own) ** 2 * units * fulls
            variances += (_TAIL_ERROR * fulls * ceilings[spots.numbers]) ** 2
            np.add.at(weights, spots.numbers, units**2 / variances)
            np.add.at(weighted, spots.numbers, units * spots.photons / variances)
        intensities = (weighted / weights).clip(0)
    return intensities, factors


def amplitudes_of(state: State) -> Amplitudes:
    metric = np.median(bases.metrics_of(state.cells_A[state.converged]), axis=0)
    symmetry = likeliest_symmetry(state, metric)
    highest = highest_length(state, state.converged, metric, Ranks())
    reflections = Reflections(symmetry, metric, highest, anomalous=False)
    intensities, factors = _fitted(state, reflections)
    cell = gemmi.UnitCell(*cell_of(symmetric(metric, symmetry)))
    scale, b_factor_A2 = 1.0, 0.0
    if not state.has_amplitudes:
        # A protein crystal's Σ f² is about 1 electron² for each Å³.
        scale = cell.volume
        b_factor_A2 = float(np.median(state.outcomes["values"][state.converged, B_FACTOR]))
        intensities *= scale * np.exp(-b_factor_A2 / 2 * reflections.lengths**2)

    mtz = gemmi.Mtz(with_base=True)
    mtz.title = "Amplitudes of a twin, in electrons"
    mtz.history = [f"From exabragg twin, format version {_FORMAT_VERSION}"]
    # The stills keep their axes, so a setting that has no name is listed in full.
    mtz.spacegroup = symmetry.space_group or gemmi.SpaceGroup("P 1")
    mtz.add_dataset("twin")
    mtz.set_cell_for_all(cell)
    mtz.add_column("F", "F")
    indices = gemmi.make_miller_array(cell, mtz.spacegroup, 0.999 / highest)
    numbers = reflections.numbers_of(indices)
    rows = np.column_stack([indices, np.sqrt(intensities[numbers])])[numbers >= 0]
    mtz.set_data(rows.astype(np.float32))
    return Amplitudes(mtz.write_to_bytes(), factors / scale, b_factor_A2)
