"""The rotations of mosaic domains, drawn from a normal spread or in simtbx's three ways."""

import math
from collections.abc import Callable
from functools import lru_cache
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.layout import unit
from exabragg._base.random import generator_for
from exabragg._base.rotations import about, random_axes
from exabragg._base.values import Floats
from exabragg._native._model import CONTINUOUS_MOSAIC_RANGE_DEG, InputError, Mosaic, MosaicLaw

_PLASTIC_NUMBER = 1.324717957244746
"""The multiples of its inverse and of its inverse square fill a unit square evenly."""


def _with_inverses(axes: Floats, angles: Floats, count: int) -> tuple[Floats, Floats]:
    """Lists each turn and then its inverse. The identity comes first if `count` is odd."""
    odd = count % 2
    all_axes, all_angles = np.zeros((count, 3)), np.zeros(count)
    all_axes[:odd, 0] = 1
    all_axes[odd::2] = all_axes[odd + 1 :: 2] = axes
    all_angles[odd::2], all_angles[odd + 1 :: 2] = angles, -angles
    return all_axes, all_angles


def _nanobragg(generator: np.random.Generator, count: int) -> tuple[Floats, Floats]:
    angles = np.cbrt(1 - generator.uniform(-1, 1, count) ** 2)
    angles[0] = 0
    return random_axes(generator, count), angles


def _gaussian(generator: np.random.Generator, count: int) -> tuple[Floats, Floats]:
    pairs = count // 2
    return _with_inverses(random_axes(generator, pairs), generator.standard_normal(pairs), count)


def _spiral(generator: np.random.Generator, count: int) -> tuple[Floats, Floats]:
    return spiral(generator.permutation(count // 2), count)


def spiral(order: ArrayLike, count: int) -> tuple[Floats, Floats]:
    """Gives axes on a spiral, and angles. `order` deals the angle's quantiles out to the axes."""
    axes, angles = _spiral_points(count // 2)
    return _with_inverses(axes, angles[np.asarray(order)], count)


@lru_cache(maxsize=8)
def _spiral_points(pairs: int) -> tuple[Floats, Floats]:
    heights = (np.arange(pairs) + 0.5) / pairs
    azimuths, radii = np.sqrt(np.pi * pairs) * np.arcsin(heights), np.sqrt(1 - heights**2)
    axes = np.column_stack([radii * np.cos(azimuths), radii * np.sin(azimuths), heights])
    quantile = NormalDist().inv_cdf
    return axes, np.array([quantile((1 + k / pairs) / 2) for k in range(pairs)])


def _normal(generator: np.random.Generator, count: int) -> tuple[Floats, Floats]:
    """Spreads rotation vectors evenly over a normal distribution, with a variance of exactly 1.

    With the inverses, each component takes each of the distribution's quantiles once.
    """
    pairs = count // 2
    if pairs == 0:
        return np.eye(1, 3), np.zeros(1)
    place = np.arange(pairs)
    square = (generator.random(2) + np.outer(place, _PLASTIC_NUMBER ** -np.array([1, 2]))) % 1
    half_cube = np.column_stack([place + 1, square - 0.5])
    quantile = NormalDist().inv_cdf
    sizes = np.array([quantile((1 + (k + 0.5) / pairs) / 2) for k in range(pairs)])
    sizes *= np.sqrt(count / (2 * sizes @ sizes))
    vectors = np.copysign(sizes[np.abs(half_cube).argsort(axis=0).argsort(axis=0)], half_cube)
    return _with_inverses(unit(vectors), np.linalg.norm(vectors, axis=1), count)


METHODS: dict[str, Callable[[np.random.Generator, int], tuple[Floats, Floats]]] = {
    "spiral": _spiral,
    "gaussian": _gaussian,
    "nanobragg": _nanobragg,
    "normal": _normal,
}
_LAWS = {
    "spiral": MosaicLaw.uniform_axis,
    "gaussian": MosaicLaw.uniform_axis,
    "normal": MosaicLaw.normal,
}


def check_spreads(spread_deg: Floats, method: str) -> None:
    """Refuses spreads that differ, unless `method` can draw them."""
    least, *_, most = sorted(spread_deg.tolist())
    if least != most and method != "normal" and (method != "spiral" or least == 0):
        raise InputError(
            f"crystal.mosaic_spread_deg = {spread_deg.tolist()}: spreads that differ need "
            'mosaic_method = "normal"; or they must all be above 0, and need "spiral"'
        )


def is_integrable(spread_deg: Floats, method: str | None) -> bool:
    """Whether the continuous method takes this mosaic."""
    least, *_, most = sorted(spread_deg.tolist())
    has_law = method == "normal" or (method in _LAWS and least == most)
    return bool(has_law and most <= CONTINUOUS_MOSAIC_RANGE_DEG[1])


def mosaic_distribution(spread_deg: Floats, frame: Floats, method: str) -> Mosaic:
    """The distribution that `method` draws from, which the continuous method integrates over."""
    if method not in _LAWS:
        raise InputError(
            f'the continuous method cannot integrate crystal.mosaic_method = "{method}": '
            'give "normal", or sampling.method = "discrete"'
        )
    return Mosaic(spread_deg.tolist(), frame.tolist(), _LAWS[method])


@lru_cache(maxsize=8)
def _unit_turns(method: str, count: int, seed: int) -> tuple[Floats, Floats]:
    """Axes, and angles in units of the spread."""
    return METHODS[method](generator_for(seed, 1), count)


def mosaic_rotations(
    spread_deg: Floats, frame: Floats, *, method: str, count: int, seed: int
) -> Floats:
    """Draws `count` rotations, for three spreads along the rows of `frame`."""
    spreads = set(spread_deg.tolist())
    if spreads == {0}:
        return np.eye(3)[np.newaxis]
    axes, angles = _unit_turns(method, count, seed)
    if len(spreads) == 1:
        return about(axes, angles * math.radians(spreads.pop()))
    if method == "normal":
        stretched = (axes * np.radians(spread_deg)) @ unit(frame)
        lengths = np.linalg.norm(stretched, axis=1)
        return about(unit(np.where(lengths[:, None] > 0, stretched, axes)), angles * lengths)
    return spread_turns(spread_deg, frame, axes, angles)


def spread_turns(spread_deg: Floats, frame: Floats, axes: Floats, angles: Floats) -> Floats:
    """Makes rotations from angles in units of the spread about their axes. No spread may be 0."""
    spreads = 1 / np.linalg.norm(axes / spread_deg, axis=1)
    return about(unit(axes @ unit(frame)), angles * np.radians(spreads))
