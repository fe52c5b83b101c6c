"""Whether a lattice's refinement can be believed, and if not, why."""

import numpy as np
from numpy.typing import NDArray

from exabragg._base.values import Integers
from exabragg._refine.preparing.reader import FARTHEST_PX, FEWEST_SPOTS
from exabragg._refine.solving.batch import Batch, Flags
from exabragg._refine.solving.descent import Descent
from exabragg._refine.solving.parameters import DOMAIN, MOSAIC, NAMES
from exabragg._refine.solving.trust import is_measured

REASON = np.dtype("S80")
_UNCONVERGED = "did not converge"
_WORST_DEVIATION = 0.9
"""Wilson's intensities scatter by 1 about their mean, so a worse model explains nearly nothing."""


def judge_start(batch: Batch) -> NDArray[np.bytes_]:
    """Gives each lattice the reason why it cannot be refined, or none. It needs a first `look`."""
    measured, indexed = batch.measured, batch.indexed
    seen = measured["excess"] > 3 * measured["excess_deviation"]
    seen |= measured["photons"] > 2.5 * np.sqrt(measured["variance"])
    spots = batch.count_by_lattice(indexed)
    reasons = np.zeros(len(spots), REASON)
    reasons[batch.count_by_lattice(indexed & seen) < 0.2 * spots] = "blank: its boxes hold no spots"
    reasons[spots < FEWEST_SPOTS] = "too few spots"
    reasons[batch.lattices.records["distance_px"] > FARTHEST_PX] = (
        "misindexed: its spots are far from their predictions"
    )
    return reasons


def judge(
    descent: Descent, lattices: Integers, moving: Integers, *, with_amplitudes: bool
) -> list[str]:
    """Gives each of the refined lattices the reason why it failed, or none."""
    batch, space, values = descent.batch, descent.space, descent.values
    reasons = np.full(len(values), "", object)
    reasons[moving] = _UNCONVERGED
    low, high = (np.abs(values - bound) < 1e-7 for bound in (space.lows, space.highs))
    high[:, DOMAIN] = low[:, MOSAIC] = False  # Such widths are only too narrow to be seen.
    stuck = (low | high) & (space.strides > 0)
    for name, columns in NAMES.items():
        if not name.endswith("_shape"):
            reasons[stuck[:, columns].reshape(len(values), -1).any(axis=1)] = (
                f"{name} reached its bound"
            )
    if with_amplitudes:
        reasons[batch.deviations > _WORST_DEVIATION] = (
            "misindexed: its intensities do not follow the amplitudes"
        )
    found = batch.indexed & is_measured(batch)
    found &= batch.measured["photons"] > 2 * np.sqrt(batch.measured["variance"])
    few = batch.count_by_lattice(found) < np.maximum(
        0.2 * batch.count_by_lattice(batch.indexed), FEWEST_SPOTS / 2
    )
    reasons[few] = "misindexed: the model finds few of its spots"
    reasons[batch.count_by_lattice(batch.used) < FEWEST_SPOTS] = "too few spots"
    return list(reasons[lattices])


def may_improve(reasons: NDArray[np.bytes_]) -> Flags:
    """Which lattices are sound, or may become so with a better instrument."""
    return np.isin(reasons, (b"", _UNCONVERGED.encode())) | np.char.endswith(reasons, b"its bound")
