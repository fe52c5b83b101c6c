"""The rotations that nanoBragg draws from a seed, so that a script keeps its crystal."""

import numpy as np

from exabragg._base.rotations import about
from exabragg._base.values import Floats

_MULTIPLIER, _MODULUS = 16807, 2**31 - 1
_SLOTS, _DISCARDED = 32, 8


def _uniform(seed: int, count: int) -> tuple[Floats, int]:
    """Park and Miller's generator behind a Bays-Durham shuffle, and the state that it ends in."""
    states = [abs(seed) % _MODULUS or 1]
    for _ in range(_DISCARDED + _SLOTS + count):
        states.append(states[-1] * _MULTIPLIER % _MODULUS)
    slots = states[_DISCARDED + _SLOTS : _DISCARDED : -1]
    drawn = [slots[0]]
    for state in states[1 + _DISCARDED + _SLOTS :]:
        slot = drawn[-1] // (1 + (_MODULUS - 1) // _SLOTS)
        drawn.append(slots[slot])
        slots[slot] = state
    return np.array(drawn[1:]) / _MODULUS, states[-1]


def seeded_rotations(seed: int, count: int, largest_rad: float) -> tuple[Floats, int]:
    """Gives `count` matrices, and the seed that simtbx is left with."""
    numbers, state = _uniform(seed, 3 * count)
    azimuth, height, t = 2 * numbers.reshape(-1, 3).T - 1
    radius = np.sqrt(1 - height**2)
    axes = np.column_stack(
        [radius * np.sin(np.pi * azimuth), radius * np.cos(np.pi * azimuth), height]
    )
    return about(axes, largest_rad * np.cbrt(1 - t**2)), state
