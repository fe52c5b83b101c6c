"""Mosaic domains on a spiral, for `nanoBragg.set_mosaic_blocks`."""

import random
from typing import Any

import numpy as np

from exabragg._base.checks import one_or_each
from exabragg._experiment.mosaic import spiral, spread_turns
from exabragg._native._model import MOST_ORIENTATIONS
from exabragg.exascale._cctbx import installed, module
from exabragg.exascale._settings import even, one_of

__all__ = ["AnisoUmats"]


class AnisoUmats:
    """An even number of domains, with the shuffle that simtbx draws from `seed`."""

    def __init__(self, num_random_samples: int = 500, seed: int = 8675309) -> None:
        count = even("num_random_samples", num_random_samples, 2, MOST_ORIENTATIONS)
        order = list(range(count // 2))
        random.Random(seed).shuffle(order)
        self._turns = spiral(order, count)

    def generate_Umats(
        self,
        eta: Any,
        crystal: Any = None,
        transform_eta: bool = False,
        how: int = 1,
        compute_derivs: bool = True,
        verbose: bool = False,
    ) -> tuple[list[Any], list[Any], list[Any]]:
        """The rotations for one spread in degrees or three along x, y, z, and no derivatives."""
        one_of(False)("compute_derivs", compute_derivs)
        one_of(False)("transform_eta", transform_eta)
        one_of(1, 2)("how", how)
        blocks = spread_turns(one_or_each("eta", eta, 3, 1e-30, 180), np.eye(3), *self._turns)
        if installed("scitbx"):
            return [module("scitbx.matrix").sqr(each.ravel().tolist()) for each in blocks], [], []
        return list(blocks), [], []
