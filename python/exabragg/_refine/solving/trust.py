"""How far each spot is trusted, and how well each lattice's model predicts its spots."""

import numpy as np

from exabragg._base.values import Floats, Integers
from exabragg._refine.solving.batch import Batch, Flags

LEAST_SHARE = 0.5
"""A spot is measured if so much of it lies on its box's valid pixels."""

_LEAST_PARTIALITY = 0.005
"""A darker spot that DIALS did not find costs time, and hardly moves its lattice."""
_MISFIT_OF_A_SPOT = 6
"""A box whose χ² is too high is weighted down until it is too high by about this."""
_LEAST_DEVIATION, _GREATEST_DEVIATION = 0.005, 1.5
"""A model that knows nothing of the intensities has Wilson's deviation of 1, which must fit in."""
_OUTLIER = 3
"""Residuals are clipped at so many σ, which takes 0.5 % from a normal variance."""
_STRAY_SPOTS, _DARK_SHARE = 2, 0.15
"""So many indexed spots may lie beyond a pattern's end, and this share of the photons."""
_TELLING_BOXES = 5
_ICE_D_A = np.array([3.897, 3.669, 3.441, 2.671, 2.249, 2.072, 1.948, 1.918, 1.883, 1.721])
"""The strong rings of hexagonal ice (Garman and Schneider, J. Appl. Cryst. 30, 211)."""
_ICE_HALF_WIDTH_PER_A = 0.005
"""It is under half of the gap between the rings at 3.897, 3.669 and 3.441 Å."""


def is_measured(batch: Batch, least_share: float = LEAST_SHARE) -> Flags:
    measured = batch.measured
    return np.asarray((measured["share"] > least_share) & (measured["unit_photons"] > 1e-30))


def weights_of(batch: Batch, spots: Flags, allowed: Floats | float = 0) -> Floats:
    """Weighs each box by its χ² beyond what noise may give and what is `allowed`."""
    measured = batch.measured
    misfits = measured["excess"][spots] - 2.5 * measured["excess_deviation"][spots] - allowed
    return np.asarray(np.maximum(1 / (1 + np.fmax(misfits, 0) / _MISFIT_OF_A_SPOT), 1e-5), float)


def reweigh(batch: Batch, lattices: Integers, candidates: Flags) -> Floats:
    """Takes the weights, the spots to use and the deviations from the last `look`.

    Returns:
        For each of the lattices, its usual spot's old deviation over its new one.
    """
    spots = batch.spots_of(lattices)
    partialities = batch.measured["partiality"]
    batch.weights[spots] = weights_of(batch, spots)
    batch.tails[spots] = 1 - np.log(partialities[spots].clip(1e-4, 1))
    usable = candidates & is_measured(batch) & (batch.intensities > 0)
    usable &= batch.indexed | (partialities > _LEAST_PARTIALITY)
    batch.used[spots] = usable[spots]
    old = batch.deviations[lattices]
    # A deviation falls gradually, so that the parameters can follow it.
    new = np.maximum(_deviations(batch, spots & batch.used)[lattices], old / 5)
    batch.deviations[lattices] = new
    priors = batch.sum_by_lattice(batch.prior_variances[batch.used], batch.used)
    priors = (priors / batch.count_by_lattice(batch.used).clip(1))[lattices]
    return np.asarray(np.sqrt((old**2 + priors) / (new**2 + priors)))


def make_equal(one: Batch, other: Batch) -> None:
    """Gives two models of the same boxes the same trust, so that their losses can be compared."""
    one.used = other.used = one.used | other.used
    one.weights = other.weights = np.maximum(one.weights, other.weights)  # One explains the box.
    one.tails = other.tails = np.sqrt(one.tails * other.tails)
    one.deviations = other.deviations = np.sqrt(one.deviations * other.deviations)


def _deviations(batch: Batch, spots: Flags) -> Floats:
    """Matches the variance of the spots' photons about the model's, with outliers clipped."""
    measured, owners = batch.measured[spots], batch.owners[spots]
    expected = measured["unit_photons"] * batch.intensities[spots]
    squares = (measured["photons"] - expected) ** 2
    explained = (
        measured["variance"] / batch.weights[spots] + batch.prior_variances[spots] * expected**2
    )
    growth = batch.tails[spots] * expected**2
    variances = batch.deviations**2
    for _ in range(8):
        totals = explained + variances[owners] * growth
        weights = growth / totals**2
        excess = np.minimum(squares, _OUTLIER**2 * totals) - explained
        variances = batch.sum_by_lattice(weights * excess, spots) / (
            batch.sum_by_lattice(weights * growth, spots) + 1e-300
        )
        variances = variances.clip(_LEAST_DEVIATION**2, _GREATEST_DEVIATION**2)
    return np.sqrt(variances)


def beyond_the_pattern(batch: Batch, looked: Flags) -> Flags:
    """Which boxes lie beyond a lattice's last spots, if the amplitudes foretell far more there.

    A simulated pattern ends at its `d_min`, and a real one may end at an aperture. No B factor
    describes that, and one that tried to would spoil the model of the spots that are there.
    """
    measured, indexed = batch.measured, np.flatnonzero(batch.indexed)
    ranked = indexed[np.lexsort((batch.lengths[indexed], batch.owners[indexed]))]
    lasts = batch.count_by_lattice(batch.indexed).cumsum() - 1 - _STRAY_SPOTS
    ends = np.append(batch.lengths[ranked], np.inf)[lasts.clip(-1)]
    beyond = ~batch.indexed & (batch.lengths > ends[batch.owners])
    spots = beyond & looked & is_measured(batch) & (batch.intensities > 0)
    expected = measured["unit_photons"][spots] * batch.intensities[spots]
    # Each box counts by what it could show, and a bright one is not left to decide alone.
    variances = measured["variance"][spots] + expected**2
    photons = np.minimum(measured["photons"][spots], _OUTLIER * np.sqrt(variances))
    wanted, found = (
        batch.sum_by_lattice(expected * each / variances, spots) for each in (expected, photons)
    )
    is_dark = (wanted > _TELLING_BOXES) & (found < _DARK_SHARE * wanted)
    return np.asarray(beyond & is_dark[batch.owners])


def under_ice(batch: Batch, looked: Flags) -> Flags:
    """Which spots lie on the rings of an image that has ice.

    A sharp ring fits no plane, and a broad one raises the background above that beside it.
    """
    lengths, count = batch.lengths, len(batch.beams)
    rings = np.searchsorted((1 / _ICE_D_A[1:] + 1 / _ICE_D_A[:-1]) / 2, lengths)
    apart = np.abs(lengths - 1 / _ICE_D_A[rings]) / _ICE_HALF_WIDTH_PER_A
    measured = batch.measured
    looked = looked & (measured["excess_deviation"] > 0)  # Others have no valid pixel.
    on, beside = looked & (apart < 0.5), looked & (apart > 1) & (apart < 4)
    bad = measured["excess"] > 4 * measured["excess_deviation"]

    def totals(values: Floats, spots: Flags) -> Floats:
        """They are by lattice and ring."""
        places = batch.owners[spots] * len(_ICE_D_A) + rings[spots]
        sums = np.bincount(places, values[spots], count * len(_ICE_D_A))
        return sums.reshape(count, -1).astype(float)

    ones = np.ones(len(rings))

    def mean(values: Floats, spots: Flags) -> Floats:
        """It is NaN where there is no spot."""
        counts = totals(ones, spots)
        return totals(values, spots) / np.where(counts, counts, np.nan)

    # The planes under a few very bright spots must not raise a ring.
    levels = np.log(measured["background"].clip(0) + 0.8, dtype=float)
    usual = mean(levels, beside)
    errors = np.sqrt((mean(levels**2, beside) - usual**2).clip(0) / totals(ones, on).clip(1))
    raised = mean(levels, on) > usual + np.maximum(np.log(1.25), 2.5 * errors)
    spoiled = mean(bad, on) > 0.5 + mean(bad, beside)
    seen = np.isfinite(mean(levels, on) + mean(levels, beside)).sum(axis=1)
    icy = (raised | spoiled).sum(axis=1) >= np.maximum(3, 0.4 * seen)
    return np.asarray(icy[batch.owners] & (apart < 1.5))
