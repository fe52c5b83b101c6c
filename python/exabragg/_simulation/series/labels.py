"""Shots' parameters, as a flat mapping whose names and shapes are the same for every shot."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from exabragg._base.checks import Count
from exabragg._base.layout import Layout, unit
from exabragg._base.unit_cell import orientation_of, parameters
from exabragg._base.values import Floats, Integers
from exabragg._experiment.beam import mean_energies_eV
from exabragg._native._model import EV_TIMES_A, InputError
from exabragg._simulation.series.plan import Drawn, Plan
from exabragg._simulation.shot import Shot

Columns: TypeAlias = dict[str, NDArray[Any]]
"""Each label has a row for each shot."""

_ABSENT = np.full(3, np.nan)


def labels_of(shot: Shot, plan: Plan) -> dict[str, Any]:
    """Gives one shot's labels, as numbers and new arrays."""
    return rows_of(columns_of([Drawn(shot, plan.structures.loaded(shot.structure))], plan))[0]


def rows_of(columns: Columns) -> list[dict[str, Any]]:
    lists = [each.tolist() if each.ndim == 1 else list(each) for each in columns.values()]
    return [dict(zip(columns, row, strict=False)) for row in zip(*lists, strict=False)]


def columns_of(drawn: Sequence[Drawn], plan: Plan) -> Columns:
    """Gives the labels of several shots. NaN stands for what a shot lacks.

    A number of samples is 0 where the continuous method integrates instead.
    """
    shots = [each.shot for each in drawn]
    beams = [shot.beam for shot in shots]
    if len({len(beam.wavelengths_A) for beam in beams}) > 1:
        raise InputError("shots.spectrum: a batch needs spectra that have one number of channels")
    wavelengths = np.array([beam.wavelengths_A for beam in beams])
    weights = np.array([beam._all_weights for beam in beams])
    energies = mean_energies_eV(wavelengths, weights)
    directions = unit(np.array([beam.direction for beam in beams]))
    shifts = np.array([shot.detector_shift_mm for shot in shots], dtype=float)
    columns = {
        "number": np.array([shot.number for shot in shots]),
        "structure": np.array([shot.structure for shot in shots]),
        "lattices": np.array([len(shot.lattices) for shot in shots]),
        "energy_eV": energies,
        "wavelength_A": EV_TIMES_A / energies,
        "wavelengths_A": wavelengths,
        "weights": weights / weights.sum(axis=1, keepdims=True),
        "beam_direction": directions,
        "fluence_per_m2": np.array([beam.fluence_per_m2 for beam in beams]),
        "background_molecules": np.array(
            [[each.molecules for each in shot.backgrounds] for shot in shots]
        ),
        "distance_mm": plan.distances_mm(shifts),
        "detector_shift_mm": shifts,
        "oversample": np.array([_samples(shot, shot.oversample) for shot in shots]),
    }
    columns |= _of_lattices(shots, columns["lattices"], plan.variation.most_lattices)
    if scans := [shot.scan for shot in shots if shot.scan is not None]:
        columns["scan_start_deg"] = np.array([scan.start_deg for scan in scans])
        columns["scan_steps"] = np.array(
            [_samples(shot, scan.steps) for shot, scan in zip(shots, scans, strict=True)]
        )
    widest, panels, centres = _seen(plan, directions, shifts)
    corners_A = columns["wavelength_A"] / widest
    stops = [shot.beamstop for shot in shots]
    return columns | {
        "resolution_A": _resolutions(drawn, columns["cell_vectors_A"], corners_A),
        "beam_centre_panel": panels,
        "beam_centre_px": centres,
        "divergence_mrad": np.array(
            [(0.0, 0.0) if beam.divergence_mrad is None else beam.divergence_mrad for beam in beams]
        ),
        "beamstop_radius_mm": np.array(
            [np.nan if stop is None else stop.radius_mm for stop in stops]
        ),
        "beamstop_position_mm": np.array(
            [_ABSENT if stop is None else stop.position_mm for stop in stops]
        ),
    }


def _samples(shot: Shot, count: Count) -> Count:
    return count if shot.method == "discrete" else 0


def _of_lattices(shots: list[Shot], counts: Integers, most: int) -> Columns:
    pairs = [(shot, crystal) for shot in shots for crystal in shot.lattices]
    crystals = [crystal for _, crystal in pairs]
    cells = np.reshape([crystal._cell for crystal in crystals], (-1, 3, 3))
    listed = [shot.method == "discrete" or each.mosaic_spread_deg is None for shot, each in pairs]
    values: dict[str, Any] = {
        "cell_vectors_A": cells,
        "unit_cell": parameters(cells),
        "orientation": orientation_of(cells),
        "cells": _triples([crystal.cells for crystal in crystals]),
        "domain_size_A": _triples([crystal.domain_size_A for crystal in crystals]),
        "mosaic_spread_deg": _triples([crystal.mosaic_spread_deg for crystal in crystals]),
        "mosaic_domains": np.array(
            [
                len(each.mosaic_rotations) if has else 0
                for each, has in zip(crystals, listed, strict=True)
            ]
        ),
        "scale": np.array([crystal._total_scale for crystal in crystals]),
        "b_factor_A2": np.array([crystal.b_factor_A2 for crystal in crystals]),
        "illuminated_fwhm_um": _triples(
            [each._fwhm_um(shot.beam, shot.method) for shot, each in pairs]
        ),
    }
    present = np.arange(most) < counts[:, np.newaxis]
    columns = {}
    for name, column in values.items():
        columns[name] = np.full((*present.shape, *column.shape[1:]), np.nan)
        columns[name][present] = column
    return columns


def _triples(given: Sequence[ArrayLike | None]) -> Floats:
    return np.array([_ABSENT if each is None else each for each in given], float).reshape(-1, 3)


def _seen(plan: Plan, directions: Floats, shifts: Floats) -> tuple[Floats, Integers, Floats]:
    """Gives 2 sin θ at the detector's farthest corner, and the beam's panel and place on it."""
    count = len(shifts)
    if count > 1 and (shifts == shifts[0]).all() and (directions == directions[0]).all():
        widest, panels, centres = _seen(plan, directions[:1], shifts[:1])
        return widest.repeat(count), panels.repeat(count), centres.repeat(count, axis=0)
    corners = unit(plan.corners_mm + shifts[:, np.newaxis])
    cosines = np.vecdot(corners, directions[:, np.newaxis]).min(axis=1)
    return np.sqrt(2 - 2 * cosines), *_beam_centres(plan.detector._layout, directions, shifts)


def _beam_centres(layout: Layout, directions: Floats, shifts: Floats) -> tuple[Integers, Floats]:
    """Gives the panel whose plane the beam meets nearest to its pixels, or -1, and that place."""
    facing = np.vecdot(layout.normals, directions[:, np.newaxis])
    origins = layout.origins_mm + shifts[:, np.newaxis]
    paths = np.vecdot(origins, layout.normals) / np.where(facing > 1e-9, facing, np.nan)
    offsets = paths[..., np.newaxis] * directions[:, np.newaxis] - origins
    places = np.vecdot(layout.duals, offsets[:, :, np.newaxis])
    outside = np.maximum(np.maximum(-places, places - layout.sizes), 0)
    panels = np.where(facing > 1e-9, np.vecdot(outside, outside), np.inf).argmin(axis=1)
    centres = places[np.arange(len(places)), panels]
    return np.where(np.isnan(centres[:, 0]), -1, panels), centres


def _resolutions(drawn: Sequence[Drawn], cells: Floats, corners_A: Floats) -> Floats:
    """The spacing of the finest spot that each shot's first lattice can put on the detector."""
    if not cells.shape[1]:
        return np.full(len(drawn), np.nan)
    indices = np.array([each.structure.outermost for each in drawn])
    blank = np.isnan(cells[:, 0, 0, 0])
    reciprocal = np.linalg.inv(np.where(blank[:, np.newaxis, np.newaxis], np.eye(3), cells[:, 0]))
    vectors = indices @ reciprocal.mT
    listed_A = 1 / np.sqrt(np.vecdot(vectors, vectors).max(axis=1).clip(min=1e-30))
    limits_A = [each.shot.d_min_A or 0 for each in drawn]
    return np.where(blank, np.nan, np.maximum(np.maximum(listed_A, limits_A), corners_A))
