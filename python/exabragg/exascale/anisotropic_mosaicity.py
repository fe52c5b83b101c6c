"""Mosaic domains on a spiral, for `nanoBragg.set_mosaic_blocks`."""

import random
from typing import Any

import numpy as np

from exabragg._base.checks import one_or_each
from exabragg._base.layout import unit
from exabragg._base.rotations import about, cross_matrices
from exabragg._base.values import Floats
from exabragg._native._model import MOST_ORIENTATIONS, InputError, spiral_turns
from exabragg.exascale._cctbx import installed, module
from exabragg.exascale._settings import even, one_of

__all__ = ["AnisoUmats"]


class AnisoUmats:
    """An even number of domains, with the shuffle that simtbx draws from `seed`."""

    def __init__(self, num_random_samples: int = 500, seed: int = 8675309) -> None:
        count = even("num_random_samples", num_random_samples, 2, MOST_ORIENTATIONS)
        order = list(range(count // 2))
        random.Random(seed).shuffle(order)
        self._turns = spiral_turns(order, count)

    def generate_Umats(
        self,
        eta: Any,
        crystal: Any = None,
        transform_eta: bool = False,
        how: int = 1,
        compute_derivs: bool = True,
        verbose: bool = False,
    ) -> tuple[list[Any], list[Any], list[Any]]:
        """Gives the rotations, and their first and second derivatives by `eta`, per degree.

        Args:
            eta: One spread in degrees, or three along x, y and z.
            crystal: A dxtbx crystal, for `transform_eta`.
            transform_eta: Takes the three spreads along the crystal's a, b and c.
            how: With 1, each rotation has three derivatives in a row, one for each spread. With 2
                it has one, for all the spreads together.
            compute_derivs: Without it, the two lists of derivatives are empty.
            verbose: Prints the r.m.s. angle.
        """
        together = one_of(1, 2)("how", how) == 2
        spreads = one_or_each("eta", eta, 3, 1e-30, 180)
        axes, multiples = self._turns
        frame = _frame_of(crystal) if transform_eta and not together else np.eye(3)
        # The spread about an axis is 1 / √|Q|, where Q is the sum of these three terms.
        terms = (axes @ frame) * (axes @ np.linalg.inv(frame).T) / spreads**2
        total = terms.sum(axis=1, keepdims=True)
        angles = np.radians(multiples[:, np.newaxis]) / np.sqrt(np.abs(total))
        blocks = about(axes, angles[:, 0])
        if verbose:
            print(f"The r.m.s. angle is {np.degrees(np.sqrt(np.mean(angles**2))):.6g}°")
        if not compute_derivs:
            return _matrices(blocks), [], []
        merge = np.ones((3, 1)) if together else np.eye(3)
        slope, curve = (terms / total / spreads) @ merge, (terms / total / spreads**2) @ merge
        rate = (angles * slope)[..., np.newaxis, np.newaxis]
        bend = (3 * angles * (slope**2 - curve))[..., np.newaxis, np.newaxis]
        cross = cross_matrices(axes)[:, np.newaxis]
        by_angle = cross @ blocks[:, np.newaxis]
        second = rate**2 * (cross @ by_angle) + bend * by_angle
        return _matrices(blocks), _matrices(rate * by_angle), _matrices(second)


def _frame_of(crystal: Any) -> Floats:
    """The directions of a, b and c, as columns."""
    if not hasattr(crystal, "get_real_space_vectors"):
        raise InputError(f"crystal is a {type(crystal).__name__}: transform_eta needs a dxtbx one")
    return unit(np.array(list(crystal.get_real_space_vectors()))).T


def _matrices(stack: Floats) -> list[Any]:
    if installed("scitbx"):
        return list(map(module("scitbx.matrix").sqr, stack.reshape(-1, 9).tolist()))
    return list(stack.reshape(-1, 3, 3))
