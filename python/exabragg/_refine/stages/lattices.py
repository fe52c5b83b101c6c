"""Refines a batch of lattices from their start, and judges each."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from exabragg._base.values import Floats, Integers
from exabragg._refine.form import DUPLICATE, duplicates
from exabragg._refine.solving import trust, verdicts
from exabragg._refine.solving.batch import Batch, Flags
from exabragg._refine.solving.descent import Descent
from exabragg._refine.state import OUTCOME, SPOT, Setup, lattices_in

_DARK = 0.01
"""The partiality of a spot that lies three deviations from Ewald's sphere, and the
share of one that has only its wings in its box."""


@dataclass(frozen=True)
class Effort:
    """A lattice is steered by at most so many indexed spots and others, for so many rounds."""

    indexed: int
    others: int
    rounds: int
    looks_at_all: bool = False
    """Whether the boxes that steer nothing are measured too."""


_FULL = Effort(3000, 1500, 12, looks_at_all=True)
"""With so many, a lattice's errors are far below what its model leaves."""


@dataclass(frozen=True)
class Refined:
    descent: Descent
    reasons: NDArray[np.bytes_]
    """Why each lattice failed, or nothing."""
    reindexings: Integers
    iced: Flags


def _thinned(batch: Batch, spots: Flags, most: int) -> Flags:
    """At most so many of each lattice's `spots`, evenly from all over the detector."""
    chosen, counts = np.flatnonzero(spots), batch.count_by_lattice(spots)
    owners = batch.owners[chosen]
    places, totals = np.arange(len(chosen)) - (counts.cumsum() - counts)[owners], counts[owners]
    kept = np.zeros_like(spots)
    kept[chosen] = places * most % totals < most
    return kept


def refine_lattices(setup: Setup, ranges: list[range], effort: Effort = _FULL) -> Refined:
    descent = setup.descent(ranges)
    batch, count = descent.batch, len(descent.values)
    allowed = _thinned(batch, descent.candidates & batch.indexed, effort.indexed)
    allowed |= _thinned(batch, descent.candidates & ~batch.indexed, effort.others)
    looked = np.ones_like(allowed) if effort.looks_at_all else allowed | batch.indexed
    descent.take_rough_scales(np.arange(count))
    reasons, numbers = verdicts.judge_start(batch), lattices_in(ranges)
    if setup.exclusions is not None:
        reasons = np.where(reasons == b"", setup.exclusions[numbers], reasons)
    # Of a lattice that was indexed twice, the copy with more spots stays.
    ranked = np.argsort(-batch.count_by_lattice(batch.indexed), kind="stable")
    sound = numbers[ranked[reasons[ranked] == b""]]
    again = duplicates(setup.file, sound, setup.file.cells_A[sound], setup.symmetry)
    reasons[np.isin(numbers, again)] = DUPLICATE
    lattices, ways = np.flatnonzero(reasons == b""), np.zeros(count, np.int64)
    # The spots that are known to be there come first, since the others mislead a poor model.
    descent.candidates = allowed & batch.indexed
    descent.converge(lattices, 2)
    batch.look(lattices, descent.values[lattices], looked)
    if setup.guide is not None and len(setup.reindexings) > 1:
        choices = setup.guide.choices(batch.boxes["index"], numbers[batch.owners])
        ways = setup.guide.best_ways(batch, descent.candidates & batch.spots_of(lattices), choices)
        batch.intensities = choices[ways[batch.owners], np.arange(len(allowed))]
    iced = trust.under_ice(batch, looked & batch.spots_of(lattices))
    descent.candidates = allowed & ~iced
    if setup.guide is not None:
        descent.candidates &= ~trust.beyond_the_pattern(batch, looked & batch.spots_of(lattices))
    moving = descent.converge(lattices, effort.rounds)
    batch.look(lattices, descent.values[lattices], looked)
    with_amplitudes = setup.guide is not None
    reasons[lattices] = verdicts.judge(descent, lattices, moving, with_amplitudes=with_amplitudes)
    return Refined(descent, reasons, ways, iced)


def _centroids_px(setup: Setup, descent: Descent) -> Floats:
    """Where the model leaves a spot dark, its tails say nothing of the spot's centroid.

    Such a spot is put down to a block beyond the mosaic, which is turned onto Ewald's sphere.
    """
    batch, values, measured = descent.batch, descent.values, descent.batch.measured
    centroids = np.column_stack([measured["fast"], measured["slow"]])
    dark = np.flatnonzero((measured["partiality"] < _DARK) | (measured["share"] < _DARK))
    lattices, owners = batch.lattices, batch.owners[dark]
    geometry = lattices.geometry(setup.detector, values, owners)
    reciprocal = np.linalg.inv(lattices.cells_A(values))[owners]
    g = np.vecdot(reciprocal, batch.boxes["index"][dark, np.newaxis])
    centroids[dark] = geometry.places(g, batch.boxes["box"][dark, 0])[0]
    centroids[dark] += batch.boxes["offset_px"][dark]
    return centroids


def refine_batch(setup: Setup, ranges: list[range]) -> tuple[NDArray[np.void], NDArray[np.void]]:
    found = refine_lattices(setup, ranges)
    descent, batch = found.descent, found.descent.batch
    outcomes, spots = np.zeros(len(descent.values), OUTCOME), np.zeros(len(batch.boxes), SPOT)
    outcomes["reason"], outcomes["reindexing"] = (
        found.reasons,
        found.reindexings * (found.reasons == b""),
    )
    spots["iced"] = found.iced
    spots["intensity"] = np.nan if setup.guide is None else batch.intensities
    covariances = descent.join_shots(np.flatnonzero(found.reasons == b""))
    outcomes["values"], outcomes["deviation"] = descent.values, batch.deviations
    outcomes["errors"] = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2).clip(0))
    outcomes["unit_cell"], outcomes["unit_cell_errors"] = batch.lattices.unit_cells(
        descent.values, covariances
    )
    measured = batch.measured
    spots["used"], spots["centroid_px"] = batch.used, _centroids_px(setup, descent)
    for name in ("unit_photons", "photons"):
        spots[name] = np.where(trust.is_measured(batch), measured[name], np.nan)
    return outcomes, spots
