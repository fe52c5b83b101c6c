"""The beamstop."""

from typing import Any, Self

from numpy.typing import ArrayLike

from exabragg._base.checks import number_within, the_one_given
from exabragg._base.values import Value, number, numbers
from exabragg._native import _model


class Beamstop(Value):
    """An opaque disc that faces the sample, on an arm that runs outwards from its centre.

    Args:
        distance_mm: From the sample, along the usual beam.
        position_mm: The disc's centre, in place of `distance_mm`.
        radius_mm: The disc's radius.
        arm_width_mm: The arm's width; there is no arm by default.
        arm_direction: The way that the arm runs.
    """

    _ALTERNATIVES = ("distance_mm",)

    def __init__(
        self,
        *,
        distance_mm: float | None = None,
        position_mm: ArrayLike | None = None,
        radius_mm: float,
        arm_width_mm: float = 0,
        arm_direction: ArrayLike = (0, -1, 0),
    ) -> None:
        the_one_given("beamstop", distance_mm=distance_mm, position_mm=position_mm)
        if distance_mm is not None:
            position_mm = (0, 0, -number_within("beamstop.distance_mm", distance_mm, 1e-3, 1e7))
        assert position_mm is not None
        self.position_mm = numbers("beamstop.position_mm", position_mm, 3)
        self.radius_mm = number("beamstop.radius_mm", radius_mm)
        self.arm_width_mm = number("beamstop.arm_width_mm", arm_width_mm)
        self.arm_direction = numbers("beamstop.arm_direction", arm_direction, 3)
        self._native = _model.Beamstop(
            self.position_mm, self.radius_mm, self.arm_width_mm, self.arm_direction
        )

    def replace(self, **changes: Any) -> Self:
        """A copy with some arguments changed."""
        displaced = {"position_mm": None} if "distance_mm" in changes else {}
        return super().replace(**displaced | changes)
