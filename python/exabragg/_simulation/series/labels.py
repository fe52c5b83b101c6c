"""A shot's parameters, as a flat mapping whose names and shapes are the same for every shot."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.layout import unit
from exabragg._base.unit_cell import orientation_of
from exabragg._experiment.crystal import Crystal
from exabragg._simulation.series.plan import Plan
from exabragg._simulation.shot import Shot

_Readers: TypeAlias = dict[str, tuple[tuple[int, ...], Callable[[Crystal], ArrayLike | None]]]
_OF_LATTICES: _Readers = {
    "cell_vectors_A": ((3, 3), lambda crystal: crystal._cell),
    "unit_cell": ((6,), lambda crystal: crystal.unit_cell),
    "orientation": ((3, 3), lambda crystal: orientation_of(crystal._cell)),
    "cells": ((3,), lambda crystal: crystal.cells),
    "domain_size_A": ((3,), lambda crystal: crystal.domain_size_A),
    "mosaic_spread_deg": ((3,), lambda crystal: crystal.mosaic_spread_deg),
    "mosaic_domains": ((), lambda crystal: len(crystal.mosaic_rotations)),
    "scale": ((), lambda crystal: crystal._total_scale),
    "b_factor_A2": ((), lambda crystal: crystal.b_factor_A2),
}
_OF_INTEGRATED_LATTICES: _Readers = _OF_LATTICES | {
    "mosaic_domains": (
        (),
        lambda crystal: len(crystal.mosaic_rotations) if crystal.mosaic_spread_deg is None else 0,
    ),
    "illuminated_fwhm_um": ((3,), lambda crystal: crystal.illuminated_fwhm_um),
}


def labels_of(shot: Shot, plan: Plan) -> dict[str, Any]:
    """Gives a shot's labels, as numbers and new arrays. NaN stands for what the shot lacks.

    A number of samples is 0 where the continuous method integrates instead.
    """
    beam, sampled = shot.beam, shot.method == "discrete"
    weights = np.ones(len(beam.wavelengths_A)) if beam.weights is None else beam.weights
    shift = np.array(shot.detector_shift_mm, dtype=float)
    labels = {
        "number": shot.number,
        "structure": shot.structure,
        "lattices": len(shot.lattices),
        "energy_eV": beam.mean_energy_eV,
        "wavelength_A": beam._mean_wavelength_A,
        "wavelengths_A": beam.wavelengths_A.copy(),
        "weights": weights / weights.sum(),
        "beam_direction": unit(beam.direction),
        "fluence_per_m2": beam.fluence_per_m2,
        "background_molecules": np.array([each.molecules for each in shot.backgrounds]),
        "distance_mm": plan.distance_mm(shift),
        "detector_shift_mm": shift,
        "oversample": shot.oversample if sampled else 0,
    }
    for name, (shape, read) in (_OF_LATTICES if sampled else _OF_INTEGRATED_LATTICES).items():
        labels[name] = values = np.full((plan.variation.most_lattices, *shape), np.nan)
        for position, crystal in enumerate(shot.lattices):
            if (value := read(crystal)) is not None:
                values[position] = value
    if shot.scan is not None:
        labels["scan_start_deg"] = shot.scan.start_deg
        labels["scan_steps"] = shot.scan.steps if sampled else 0
    return labels
