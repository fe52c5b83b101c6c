"""Makes the refined lattices one data set: one form, each crystal once, and one indexing."""

from dataclasses import replace

import numpy as np

from exabragg._base.ranks import Ranks
from exabragg._base.symmetry import Symmetry
from exabragg._base.values import Floats, Integers
from exabragg._refine import bases
from exabragg._refine.form import DUPLICATE, DisagreementError, Form, duplicates, form_of
from exabragg._refine.merging.reflections import Reflections, highest_length
from exabragg._refine.solving.batch import Flags
from exabragg._refine.stages.ambiguity import Spots, agreeing_ways
from exabragg._refine.state import Part, State, lattices_in

AMBIGUOUS = "ambiguous indexing: it shares too few reflections with the others"
_LEAST_MARGIN = 0.001
_FAINTEST = 0.15
"""A spot that the model gives less than this share of its lattice's mean is in a doubtful tail."""


def _telling(part: Part, sound: Flags) -> tuple[Integers, Floats, Floats]:
    """The boxes that measure an intensity, with those intensities and their variances."""
    spots = part.spots
    boxes = np.flatnonzero(sound[part.owners] & spots["used"] & (spots["unit_photons"] > 0))
    photons, units = (spots[name][boxes].astype(float) for name in ("photons", "unit_photons"))
    owners = np.unique(part.owners[boxes], return_inverse=True)[1]

    def mean(values: Floats, chosen: Flags) -> Floats:
        return np.asarray(
            np.bincount(owners, values * chosen) / np.bincount(owners, chosen).clip(1)
        )

    background = mean(photons**2, photons < 0)[owners] + 1
    variances = (background + units) / units**2
    kept = (variances < 1) & (units > _FAINTEST * mean(units, units > 0)[owners])
    return boxes[kept], (photons / units)[kept], variances[kept]


def _ways(state: State, form: Form, sound: Flags, ranks: Ranks) -> Integers:
    """Each lattice's row of the form's ways, or -1 where nothing tells it."""
    apart = bases.distances(bases.metrics_of(state.cells_A), form.ways, form.metric)
    least = apart.min(axis=1, keepdims=True)
    allowed = apart < least + max(5 * np.median(least[sound]), _LEAST_MARGIN)
    first = np.where(allowed[:, 0], 0, apart.argmin(axis=1))
    if sound.sum() == 1 or (allowed[sound].sum(axis=1) == 1).all():
        return first
    parts = ranks.share_of(state.setup.file.parts)
    mine, highest = lattices_in(parts), highest_length(state, sound, form.metric, ranks)
    reflections = Reflections(form.symmetry, form.metric, highest, anomalous=False)
    found = [(np.zeros(0, np.int64), np.zeros((0, len(form.ways)), np.int64), *np.zeros((2, 0)))]

    def read() -> None:
        for part in state.parts(parts):
            boxes, intensities, variances = _telling(part, sound)
            indices = part.indices[boxes]
            numbers = np.transpose(
                [reflections.numbers_of(bases.reindexed(indices, way)) for way in form.ways]
            )
            kept = (numbers >= 0).all(axis=1)
            owners = np.searchsorted(mine, part.owners[boxes])
            found.append((owners[kept], numbers[kept], intensities[kept], variances[kept]))

    ranks.gather(read)
    owners, numbers, intensities, variances = map(np.concatenate, zip(*found, strict=True))
    depths = (reflections.lengths[numbers[:, 0]] / highest) ** 2
    spots = Spots(owners, numbers.T, depths, intensities, variances)
    own = agreeing_ways(spots, allowed[mine], first[mine], len(reflections), ranks)
    return ranks.sum(len(sound), lambda ways: ways.put(mine, own)).astype(np.int64)


def agreed(state: State, ranks: Ranks) -> State:
    """Fails the lattices that do not belong, and reindexes those that had no amplitudes.

    Raises:
        DisagreementError: They are not one, even so.
    """
    if state.is_agreed or not state.converged.any():
        return state
    setup, outcomes = state.setup, state.outcomes.copy()
    wanted = Symmetry(
        None if (cell := setup.settings.restraints.unit_cell) is None else tuple(cell),
        setup.symmetry.operations if state.has_amplitudes else None,
    )
    form = form_of(
        setup.file, state.cells_A, state.converged, wanted, reindexes=not state.has_amplitudes
    )
    reasons = outcomes["reason"]
    reasons[state.converged] = form.reasons[state.converged]
    lattices = np.flatnonzero(reasons == b"")
    reasons[duplicates(setup.file, lattices, state.cells_A[lattices], form.symmetry)] = DUPLICATE
    if not state.has_amplitudes:
        sound = reasons == b""
        ways = _ways(state, form, sound, ranks)
        if 2 * np.count_nonzero(sound & (ways >= 0)) <= sound.sum():
            raise DisagreementError(
                f"{form.symmetry.description} with this cell can be indexed in {len(form.ways)} "
                f"ways, and {np.count_nonzero(sound & (ways < 0))} of {sound.sum()} lattices share "
                "too few reflections to agree on one: give refine amplitudes, or more stills"
            )
        reasons[sound & (ways < 0)] = AMBIGUOUS
        outcomes["reindexing"] = np.where(reasons == b"", ways, 0)
        setup = replace(setup, symmetry=form.symmetry, reindexings=form.ways)
    return replace(state, setup=setup, outcomes=outcomes, is_agreed=True)
