"""The statistics of a merge by shell, and the resolution to which it has a signal.

R-split is that of White et al. (J. Appl. Cryst. 45, 335, 2012), and CC½ and CC* are those of
Karplus and Diederichs (Science 336, 1030, 2012).
"""

import numpy as np

from exabragg._base.values import Floats, Integers
from exabragg._refine.merging.reflections import Reflections
from exabragg._refine.merging.subsets import Subset

_SHELLS, _IN_A_SHELL = 10, 50
_FINE_SHELLS, _IN_A_FINE_SHELL = 50, 100
_LEAST_CC_HALF, _LEAST_SIGNAL = 0.3, 0.5


def _known(pairs: Floats) -> Floats:
    return pairs[:, np.isfinite(pairs).all(axis=0)]


def _correlation(pairs: Floats) -> float:
    return (
        float(np.corrcoef(*pairs).item(1))
        if pairs.shape[1] > 2 and np.ptp(pairs, 1).all()
        else np.nan
    )


def _shells(reflections: Reflections, seen: Integers, most: int, least: int) -> list[Integers]:
    """They hold about equal numbers. No 1/d is in two, so Friedel mates stay together."""
    lengths = reflections.lengths[seen].astype(np.float32)
    count = int(np.clip(len(seen) // least, 1, most))
    numbers = np.quantile(lengths, np.arange(1, count) / count, method="lower").searchsorted(
        lengths
    )
    return [seen[numbers == each] for each in np.unique(numbers)]


def reach_of(reflections: Reflections, subset: Subset) -> float | None:
    """The greatest 1/d of the last shell that has a signal, if any has.

    Either test suffices. A few stills have a low CC½ from their partialities alone, and σ that
    are too large would hide a signal that the halves show.
    """
    whole, halves = subset.whole, np.array([half.values for half in subset.halves])
    seen = np.flatnonzero(whole.counts)
    for shell in reversed(_shells(reflections, seen, _FINE_SHELLS, _IN_A_FINE_SHELL)):
        pairs = _known(halves[:, shell])
        by_chance = 3 / np.sqrt(max(pairs.shape[1], 1))
        signal = np.mean(whole.values[shell] / np.sqrt(whole.variances[shell]))
        if signal > _LEAST_SIGNAL or _correlation(pairs) > max(_LEAST_CC_HALF, by_chance):
            return float(reflections.lengths[shell].max())
    return None


def statistics(reflections: Reflections, subset: Subset, seen: Integers) -> dict[str, Floats]:
    """Has a row for each shell of the reflections `seen`, and a last one for all."""
    whole, halves = subset.whole, np.array([half.values for half in subset.halves])
    lengths, signal = reflections.lengths, whole.values / np.sqrt(whole.variances)
    mates = reflections.find(-reflections.indices)
    # A centric reflection is its own mate, as are all where mates are merged.
    differences = np.where(reflections.is_plus & (mates != np.arange(len(mates))), halves, np.nan)
    differences -= halves[:, mates]
    rows = []
    for shell in (*_shells(reflections, seen, _SHELLS, _IN_A_SHELL), seen):
        low, high, pairs = lengths[shell].min(), lengths[shell].max(), _known(halves[:, shell])
        inside = (lengths > low - 1e-7) & (lengths < high + 1e-7)
        cc_half, total = _correlation(pairs), pairs.sum()
        apart = np.sqrt(2) * np.abs(pairs[0] - pairs[1]).sum()
        rows.append(
            {
                "d_max_A": 1 / low,
                "d_min_A": 1 / high,
                "reflections": len(shell),
                "completeness": len(shell) / inside.sum(),
                "multiplicity": whole.counts[shell].mean(),
                "i_over_sigma": signal[shell].mean(),
                "cc_half": cc_half,
                "cc_star": np.sqrt(2 * cc_half / (1 + cc_half)) if cc_half >= 0 else np.nan,
                "r_split": apart / total if total > 0 and pairs.shape[1] > 2 else np.nan,
                "cc_anomalous": _correlation(_known(differences[:, shell])),
                "observations": whole.counts[shell].sum(),
            }
        )
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}
