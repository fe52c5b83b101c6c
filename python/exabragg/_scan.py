"""Rotation during an exposure."""

from numpy.typing import ArrayLike

from exabragg import _model
from exabragg._values import Value, integer, number, numbers


class Scan(Value):
    """A right-handed rotation about `axis`, sampled at the middle of each of `steps`."""

    def __init__(
        self, *, axis: ArrayLike, start_deg: float, width_deg: float, steps: int = 1
    ) -> None:
        self.axis = numbers("scan.axis", axis, 3)
        self.start_deg = number("scan.start_deg", start_deg)
        self.width_deg = number("scan.width_deg", width_deg)
        self.steps = integer("scan.steps", steps)
        self._native = _model.Scan(self.axis, self.start_deg, self.width_deg, self.steps)
