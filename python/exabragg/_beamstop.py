"""The beamstop."""

from numpy.typing import ArrayLike

from exabragg import _model
from exabragg._values import Value, number, numbers


class Beamstop(Value):
    """An opaque disc that faces the sample, on an arm that runs outwards from its centre.

    Args:
        position_mm: The disc's centre; [0, 0, -30] is 30 mm along the usual beam.
        radius_mm: The disc's radius.
        arm_width_mm: The arm's width; there is no arm by default.
        arm_direction: The way that the arm runs.
    """

    def __init__(
        self,
        *,
        position_mm: ArrayLike,
        radius_mm: float,
        arm_width_mm: float = 0,
        arm_direction: ArrayLike = (0, -1, 0),
    ) -> None:
        self.position_mm = numbers("beamstop.position_mm", position_mm, 3)
        self.radius_mm = number("beamstop.radius_mm", radius_mm)
        self.arm_width_mm = number("beamstop.arm_width_mm", arm_width_mm)
        self.arm_direction = numbers("beamstop.arm_direction", arm_direction, 3)
        self._native = _model.Beamstop(
            self.position_mm, self.radius_mm, self.arm_width_mm, self.arm_direction
        )
