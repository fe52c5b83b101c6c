"""How far a result is from what was expected."""

import numpy as np


def error(values, expected):
    """Relative, in L2."""
    return np.linalg.norm(np.ravel(values) - np.ravel(expected)) / np.linalg.norm(expected)
