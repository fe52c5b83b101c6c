"""A first guess at the scale of a shot, whose fluence and crystal volume are seldom known."""

import numpy as np

from exabragg._base.values import Floats
from exabragg._fit.observation import Observation


def log_mismatch(observation: Observation, modelled: Floats, background: bool) -> float:
    """Gives ln of the factor that takes the model to the observed r.m.s., or 0 if either is dark.

    With a `background`, both are taken about each box's mean. Spots need not be in their places.
    """
    boxes = observation.boxes[observation.mask]
    norms = []
    for values in (observation.photons, modelled):
        counted = values[observation.mask].astype(np.float64)
        if background:
            counted -= np.bincount(boxes, counted)[boxes] / np.bincount(boxes)[boxes]
        norms.append(np.linalg.norm(counted))
    return float(np.log(norms[0] / norms[1])) if all(norms) else 0
