"""How far each spot is trusted, and how well each lattice's model predicts its spots."""

import numpy as np

from exabragg._base.values import Floats, Integers
from exabragg._refine.solving.batch import Batch, Flags

LEAST_SHARE = 0.5
"""A spot is measured if so much of it lies on its box's valid pixels."""

_LEAST_PARTIALITY = 0.005
_MISFIT_OF_A_SPOT = 6
"""A box whose χ² is too high is weighted down until it is too high by about this."""
_GREATEST_DEVIATION = 1.5
_OUTLIER = 3
_ICE_D_A = np.array([3.897, 3.669, 3.441, 2.671, 2.249, 2.072, 1.948, 1.918, 1.883, 1.721])
"""These are the strong rings of hexagonal ice (Garman and Schneider, J. Appl. Cryst. 30, 211)."""
_ICE_HALF_WIDTH_PER_A = 0.005


def is_measured(batch: Batch) -> Flags:
    findings = batch.findings
    return np.asarray((findings["share"] > LEAST_SHARE) & (findings["unit_photons"] > 1e-30))


def misfits(batch: Batch, spots: Flags) -> Floats:
    """Each box's χ² beyond what noise may give."""
    findings = batch.findings[spots]
    return np.asarray(np.fmax(findings["excess"] - 2.5 * findings["excess_deviation"], 0), float)


def reweigh(batch: Batch, lattices: Integers, candidates: Flags) -> Floats:
    """Takes the weights, the spots to use and the deviations from the last findings.

    Returns:
        For each of the lattices, its usual spot's old deviation over its new one.
    """
    spots = batch.spots_of(lattices)
    partialities = batch.findings["partiality"]
    batch.weights[spots] = np.maximum(1 / (1 + misfits(batch, spots) / _MISFIT_OF_A_SPOT), 1e-5)
    batch.tails[spots] = 1 - np.log(partialities[spots].clip(1e-4, 1))
    usable = candidates & is_measured(batch) & (batch.intensities > 0)
    usable &= batch.indexed | (partialities > _LEAST_PARTIALITY)
    batch.used[spots] = usable[spots]
    old = batch.deviations[lattices]
    # A deviation falls gradually, so that the parameters can follow it.
    new = np.maximum(_deviations(batch, spots & batch.used)[lattices], old / 5)
    batch.deviations[lattices] = new
    doubts = batch.sum_by_lattice(batch.doubts[batch.used], batch.used)
    doubts = (doubts / batch.count_by_lattice(batch.used).clip(1))[lattices]
    return np.asarray(np.sqrt((old**2 + doubts) / (new**2 + doubts)))


def make_equal(one: Batch, other: Batch) -> None:
    """Gives two models of the same boxes the same trust, so that their losses can be compared."""
    one.used = other.used = one.used | other.used
    one.weights = other.weights = np.maximum(one.weights, other.weights)  # One explains the box.
    one.tails = other.tails = np.sqrt(one.tails * other.tails)
    one.deviations = other.deviations = np.sqrt(one.deviations * other.deviations)


def _deviations(batch: Batch, spots: Flags) -> Floats:
    """Matches the variance of the spots' photons about the model's, with outliers clipped."""
    findings, owners = batch.findings[spots], batch.owners[spots]
    expected = findings["unit_photons"] * batch.intensities[spots]
    squares = (findings["photons"] - expected) ** 2
    explained = findings["variance"] / batch.weights[spots] + batch.doubts[spots] * expected**2
    growth = batch.tails[spots] * expected**2
    variances = batch.deviations**2
    for _ in range(8):
        totals = explained + variances[owners] * growth
        weights = growth / totals**2
        excess = np.minimum(squares, _OUTLIER**2 * totals) - explained
        variances = batch.sum_by_lattice(weights * excess, spots) / (
            batch.sum_by_lattice(weights * growth, spots) + 1e-300
        )
        variances = variances.clip(batch.least_deviation**2, _GREATEST_DEVIATION**2)
    return np.sqrt(variances)


def under_ice(batch: Batch, looked: Flags) -> Flags:
    """Which spots lie on the rings of an image that has ice.

    A sharp ring fits no plane, and a broad one raises the background above that beside it.
    """
    cells = np.linalg.inv(batch.lattices.records["cell_A"])
    lengths = np.linalg.norm(
        np.vecdot(cells[batch.owners], batch.boxes["index"][:, np.newaxis]), axis=1
    )
    rings = np.searchsorted((1 / _ICE_D_A[1:] + 1 / _ICE_D_A[:-1]) / 2, lengths)
    apart = np.abs(lengths - 1 / _ICE_D_A[rings]) / _ICE_HALF_WIDTH_PER_A
    on, beside = looked & (apart < 0.5), looked & (apart > 1) & (apart < 4)
    findings = batch.findings
    bad = findings["excess"] > 4 * findings["excess_deviation"]

    def mean(values: Floats, spots: Flags) -> Floats:
        """It is by lattice and ring, and is NaN where there is no spot."""
        places, size = (
            batch.owners[spots] * len(_ICE_D_A) + rings[spots],
            len(cells) * len(_ICE_D_A),
        )
        counts = np.bincount(places, minlength=size)
        means = np.bincount(places, values[spots], size) / np.where(counts, counts, np.nan)
        return np.asarray(means.reshape(len(cells), -1))

    levels = findings["background"]
    raised = mean(levels, on) > 1.25 * mean(levels, beside) + 0.2
    spoiled = mean(bad, on) > 0.5 + mean(bad, beside)
    seen = np.isfinite(mean(levels, on) + mean(levels, beside)).sum(axis=1)
    icy = (raised | spoiled).sum(axis=1) >= np.maximum(3, 0.4 * seen)
    return np.asarray(icy[batch.owners] & (apart < 1.5))
