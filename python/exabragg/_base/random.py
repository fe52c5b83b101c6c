"""NumPy's generators with NumPy's seeding, made in a tenth of the time."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence

from exabragg._native._model import seed_state


class _Seeds(ISpawnableSeedSequence):
    """Stands for a `SeedSequence`, which it makes only when asked for more than PCG64's seed."""

    def __init__(self, entropy: tuple[int, ...], key: tuple[int, ...]) -> None:
        self._entropy, self._key = entropy, key

    @cached_property
    def _whole(self) -> np.random.SeedSequence:
        return np.random.SeedSequence(self._entropy, spawn_key=self._key)

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        if n_words == 4 and dtype is np.uint64:
            return seed_state(self._entropy, self._key)
        return self._whole.generate_state(n_words, dtype)

    def spawn(self, n_children: int) -> Any:
        return self._whole.spawn(n_children)

    def __reduce__(self) -> Any:
        return self._whole.__reduce__()


def generator_for(*entropy: int, key: tuple[int, ...] = ()) -> np.random.Generator:
    """Gives `default_rng(SeedSequence(entropy, spawn_key=key))`, for numbers below 2⁶⁴."""
    return np.random.Generator(np.random.PCG64(_Seeds(entropy, key)))  # type: ignore[arg-type]
