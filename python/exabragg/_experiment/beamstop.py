"""The beamstop."""

from numpy.typing import ArrayLike

from exabragg._base.values import Floats
from exabragg._experiment.described import Described
from exabragg._native import _model


class Beamstop(Described):
    """An opaque disc that faces the sample, on an arm that runs outwards from its centre.

    Args:
        distance_mm: From the sample, along the usual beam.
        position_mm: The disc's centre, in place of `distance_mm`.
        radius_mm: The disc's radius.
        arm_width_mm: The arm's width; there is no arm by default.
        arm_direction: The way that the arm runs.
        edge_width_mm: The shadow fades over this width, which is centred on the outline.
    """

    _KIND, _MAKE = "Beamstop", _model.DescribedBeamstop
    _ALTERNATIVES = ("distance_mm",)
    position_mm: Floats
    radius_mm: float
    arm_width_mm: float
    arm_direction: Floats
    edge_width_mm: float

    def __init__(
        self,
        *,
        distance_mm: float | None = None,
        position_mm: ArrayLike | None = None,
        radius_mm: float,
        arm_width_mm: float = 0,
        arm_direction: ArrayLike = (0, -1, 0),
        edge_width_mm: float = 0,
    ) -> None:
        self._describe(locals())
