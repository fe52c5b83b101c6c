"""The photons of every predicted spot, by fitting its profile and by summing its pixels."""

from dataclasses import dataclass

import numpy as np

from exabragg._base.values import Floats, Integers
from exabragg._refine.pixel_file import Records
from exabragg._refine.solving import trust
from exabragg._refine.solving.batch import Batch, Flags
from exabragg._refine.solving.descent import Descent
from exabragg._refine.state import State

_LEAST_PARTIALITY = 1e-3
"""Far below what dials.scale keeps, so that the choice of spots is left to it."""
_OPEN_DEVIATION = 2.0
"""A prior of twice the width of Wilson's leaves a spot to its pixels."""
_LOOKS_AT_OVERLAPS = 3
_DEEPEST = 10
"""A profile is taken to fit no worse where the partiality is below e to the minus this."""
_REAL_MISMATCH = 0.25
_SURE = 100
"""A box whose χ² tells its misfit to one part in this has the greatest vote."""


@dataclass(frozen=True)
class Integrated:
    """What the pixels say of the boxes of a batch, whose `measured` has the photons."""

    spots: Flags
    """Which of them are measured."""
    rockings: Records
    mismatches: Floats
    """By lattice, as `profile_mismatch` gives them."""


def profile_mismatch(batch: Batch, spots: Flags) -> Floats:
    """Each lattice's r.m.s. error of a modelled pixel, as a share of the spot's own pixels.

    It is the median over the bright spots, and is 0 where their noise hides it.
    """
    measured = batch.measured[spots]
    signals = measured["photons"].astype(float).clip(0) ** 2 / measured["variance"]
    sureness = signals / measured["excess_deviation"].clip(1)
    bright = sureness > 1
    owners, squares = batch.owners[spots][bright], (measured["excess"] / (signals + 1e-9))[bright]
    # Whole numbers add up exactly, so no median depends on the other lattices of the batch.
    weights, count = np.rint(sureness[bright].clip(max=_SURE) ** 2), len(batch.beams)
    order = np.lexsort((squares, owners))
    totals = np.bincount(owners, weights, count)
    middles = np.searchsorted(weights[order].cumsum(), totals.cumsum() - totals / 2)
    medians = np.append(squares[order], 0)[np.where(totals > 0, middles, -1)]
    return np.asarray(np.sqrt((medians - 1 / np.sqrt(totals + 1e-9)).clip(0, 1)))


def looseness(mismatch: float) -> float:
    """Goes from 0 for a model that fits its pixels to 1 for the misfit of a real crystal."""
    return min(mismatch / _REAL_MISMATCH, 1)


def _match_sums(batch: Batch, spots: Flags, mismatches: Floats) -> None:
    """Makes up for what a profile misses of a real spot, which its sum does not miss.

    The usual loss grows into the tails of the rocking curve, where spots stray from their places.
    Beyond that, a spot moves towards its own sum, as far as the sum's greater noise allows.
    """
    spots = spots & (batch.measured["summed_share"] > trust.LEAST_SHARE / 2)
    measured, owners = batch.measured[spots], batch.owners[spots]
    photons, variances, share = (
        measured[name].astype(float) for name in ("photons", "variance", "summed_share")
    )
    gaps = measured["sum"] / share - photons
    noise = np.maximum(measured["sum_variance"] / share**2 - variances, 0.1 * variances)
    depths = -np.log(measured["partiality"].clip(np.exp(-_DEEPEST)))
    terms, seen = np.array([np.ones(len(depths)), depths]), photons.clip(0)
    scatters = (mismatches[owners] / 3 * seen) ** 2
    weights = (photons**2 > 9 * variances) * seen / (noise + scatters)
    # The deviations of the usual loss, and of its growth with the depth.
    allowed = mismatches[:, np.newaxis] * [1, 0.3] + 1e-9
    normal = np.eye(2) / allowed[:, np.newaxis] ** 2 + np.transpose(
        [[batch.sum_by_lattice(weights * seen * a * b, spots) for a in terms] for b in terms]
    )
    pulls = np.transpose(
        [batch.sum_by_lattice(weights * gaps.clip(-seen, 2 * seen) * a, spots) for a in terms]
    )
    losses = (np.linalg.solve(normal, pulls[..., np.newaxis])[owners, :, 0] * terms.T).sum(axis=1)
    losses = losses.clip(-0.5, 2)
    # A spot that the profile has missed altogether shows only in its sum.
    scatters += mismatches[owners] ** 2 * (gaps.clip(0) ** 2 - 9 * noise).clip(0)
    towards = scatters / (scatters + noise)
    batch.measured["photons"][spots] += losses * photons + towards * (gaps - losses * photons)
    batch.measured["variance"][spots] = (
        1 + losses * (1 - towards)
    ) ** 2 * variances + towards * noise


def integrate(
    descent: Descent, lattices: Integers, least_partiality: float, least_share: float
) -> Integrated:
    """Measures the indexed spots, and all that the model gives more than this partiality."""
    batch, values = descent.batch, descent.values[lattices]
    # Amplitudes only help to share out the photons of spots that overlap.
    batch.deviations[:] = _OPEN_DEVIATION
    known = batch.intensities > 0
    logs = batch.sum_by_lattice(np.log(batch.intensities[known]), known)
    usual = np.exp(logs / batch.count_by_lattice(known).clip(1))
    batch.intensities[~known] = usual[batch.owners[~known]]
    spots = descent.candidates & batch.spots_of(lattices)
    rockings = batch.look_with_rockings(lattices, values, spots)
    spots &= batch.indexed | (batch.measured["partiality"] > least_partiality)
    for _ in range(_LOOKS_AT_OVERLAPS):
        batch.look(lattices, values, spots & batch.overlapped)
    spots &= trust.is_measured(batch, least_share)
    mismatches = profile_mismatch(batch, spots & trust.is_measured(batch))
    variances = batch.measured["variance"][spots]
    _match_sums(batch, spots, mismatches)
    # A box is doubtful only if it fits worse than the lattice's spots of its brightness do.
    misfits = (mismatches[batch.owners[spots]] * batch.measured["photons"][spots].clip(0)) ** 2
    batch.weights[spots] = trust.weights_of(batch, spots, 3 * misfits / variances)
    return Integrated(spots, rockings, mismatches)


def integrate_batch(state: State, ranges: list[range]) -> tuple[Records, Records]:
    """Gives the lattices, and each box's measurement. One that is not valid has no share."""
    descent, lattices = state.descent(ranges)
    spots = integrate(descent, lattices, _LEAST_PARTIALITY, trust.LEAST_SHARE).spots
    descent.batch.measured["share"] *= spots
    return descent.batch.lattices.records, descent.batch.measured
