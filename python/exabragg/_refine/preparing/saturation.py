"""Finds the value at which a detector saturates, where its trusted range does not say so."""

import numpy as np

from exabragg._base.values import Floats, Integers

_TRIED, _COMPARED = 8, 10
_BRIGHTEST, _BESIDE_A_PILE = 20_000, 12
_BAND = 0.9
_CONVERTERS = 2.0 ** np.array([12, 14, 15, 16, 20, 24, 31]) - 1


def ceiling_of(pixels: Integers, values: Floats) -> float:
    """The least value that is saturated, or infinity.

    The brightest pixels of spots lie far apart in value, unless a limit piles them up.

    Args:
        pixels, values: Recorded values of many spots. A pixel counts once for each value, so
            neither a hot one nor boxes that overlap make a pile.
    """
    seen = values[np.isfinite(values)]
    # However many are piled up, there must be others to compare them with.
    count = _BRIGHTEST + _BESIDE_A_PILE * np.count_nonzero(seen > _BAND * seen.max(initial=0))
    least = np.partition(seen, -count)[-count] if len(seen) > count else -np.inf
    known = np.flatnonzero((values > least) & (values < np.inf))
    bright = np.unique(np.column_stack([values[known], pixels[known]]), axis=0)
    levels, ties = (each[::-1] for each in np.unique(bright[:, 0], return_counts=True))
    if len(levels) < _TRIED + _COMPARED:
        return np.inf
    below = np.array([ties[i + 1 :][:_COMPARED].mean() for i in range(_TRIED)])
    piled = ties[:_TRIED] > 3 * below + 1
    piled[0] |= (ties[0] > 1 and below[0] < 1.15) or levels[0] in _CONVERTERS
    # Where each pixel has its own pedestal and gain, their limits differ a little.
    top, under = (
        len(np.unique(bright[(bright[:, 0] > low) & (low / _BAND >= bright[:, 0]), 1]))
        for low in levels[0] * _BAND ** np.array([1, 2]) * (1 + 1e-12)
    )
    soft = [_BAND * levels[0]] if top > 3 * under + 8 and top < len(bright) / 10 else []
    return float(min([np.inf, *soft, *levels[:_TRIED][piled]]))
