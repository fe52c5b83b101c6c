"""Gauss and Newton's steps within limits, for many small problems at once."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from exabragg._base.values import Floats

_MOST_LIMITS_MET = 12


@dataclass(frozen=True)
class ParameterSpace:
    """Where some parameters may go, and what restrains them. Arrays broadcast against values."""

    centres: Floats
    deviations: Floats
    lows: Floats
    highs: Floats
    strides: Floats
    """No step is longer. A parameter with 0 is held."""
    powers: Floats
    """If this is not 0, the parameter is a logarithm, and exp(power × it) is a variance.

    Spots are nearly linear in that variance, so a step is taken along it.
    """
    tie: Floats
    """The product of this and the values is restrained to 0, with a deviation of 1."""

    def loss(self, values: Floats) -> Floats:
        misses = (values - self.centres) / self.deviations
        return np.asarray(0.5 * (np.vecdot(misses, misses) + np.vecdot(values, self.tie) ** 2))

    def restrained(
        self, values: Floats, gradient: Floats, curvature: Floats
    ) -> tuple[Floats, Floats]:
        weights = np.broadcast_to(self.deviations**-2, values.shape)
        tied, pull = np.outer(self.tie, self.tie), np.vecdot(values, self.tie)[..., np.newaxis]
        return (
            gradient + weights * (values - self.centres) + pull * self.tie,
            curvature + tied + weights[..., np.newaxis] * np.eye(values.shape[-1]),
        )

    def limits(self, values: Floats) -> tuple[Floats, Floats]:
        """The least and the greatest step."""
        powers = np.where(self.powers == 0, 1, self.powers)
        low, high = (
            np.where(self.powers == 0, change, np.expm1(powers * change) / powers)
            for change in (
                (self.lows - values).clip(-self.strides, 0),
                (self.highs - values).clip(0, self.strides),
            )
        )
        return low, high

    def moved(self, values: Floats, step: Floats) -> Floats:
        powers = np.where(self.powers == 0, 1, self.powers)
        return values + np.where(self.powers == 0, step, np.log1p(self.powers * step) / powers)


def solve_free(curvature: Floats, right: Floats, fixed: NDArray[np.bool_]) -> Floats:
    """Solves for the columns of `right`, as if the `fixed` parameters did not exist."""
    scales = ~fixed / np.sqrt(np.abs(np.diagonal(curvature, axis1=-2, axis2=-1)))
    scaled = curvature * scales[..., np.newaxis] * scales[..., np.newaxis, :]
    scaled += (fixed + 1e-12)[..., np.newaxis] * np.eye(fixed.shape[-1])
    return np.asarray(
        scales[..., np.newaxis] * np.linalg.solve(scaled, scales[..., np.newaxis] * right)
    )


def limited_step(
    gradient: Floats, curvature: Floats, low: Floats, high: Floats
) -> tuple[Floats, NDArray[np.bool_]]:
    """Heads for each parabola's minimum, and goes on along each limit that it meets.

    Returns:
        The steps, and which of their parameters are at a limit.
    """
    step, fixed = np.zeros_like(gradient), low == high
    going = np.arange(len(step))
    for _ in range(_MOST_LIMITS_MET):
        pull = gradient[going, :, np.newaxis] + curvature[going] @ step[going, :, np.newaxis]
        way = solve_free(curvature[going], -pull, fixed[going])[..., 0]
        room = np.where(way < 0, low[going], high[going]) - step[going]
        shares = np.divide(room, way, out=np.full_like(way, np.inf), where=np.abs(way) > 1e-200)
        share = shares.min(axis=1, keepdims=True).clip(0, 1)
        step[going] += share * way
        fixed[going] |= shares <= share
        if not len(going := going[share[:, 0] < 1]):
            break
    return step, fixed


def gain_of(step: Floats, gradient: Floats, curvature: Floats) -> Floats:
    """How far the parabola falls over a step."""
    return np.asarray(
        -np.vecdot(step, gradient + 0.5 * (curvature @ step[..., np.newaxis])[..., 0])
    )
