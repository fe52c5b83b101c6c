"""Rotation during an exposure."""

from typing import Any, Self

from numpy.typing import ArrayLike

from exabragg import _borrowed, _model
from exabragg._checks import MOST_ORIENTATIONS, Count, count_or_auto
from exabragg._values import PathLike, Value, number, numbers


class Scan(Value):
    """A right-handed rotation about `axis`, sampled at the middle of each of `steps`.

    With `steps="auto"` the simulator picks enough for the spots.
    """

    def __init__(
        self, *, axis: ArrayLike, start_deg: float, width_deg: float, steps: Count = 1
    ) -> None:
        self.axis = numbers("scan.axis", axis, 3)
        self.start_deg = number("scan.start_deg", start_deg)
        self.width_deg = number("scan.width_deg", width_deg)
        self.steps = count_or_auto("scan.steps", steps, MOST_ORIENTATIONS)
        count = 1 if self.steps == "auto" else self.steps
        self._native = _model.Scan(self.axis, self.start_deg, self.width_deg, count)

    @classmethod
    def from_file(
        cls,
        path: PathLike,
        *,
        experiment: int | None = None,
        image: int | None = None,
        **arguments: Any,
    ) -> Self:
        """The rotation during one image of a DIALS .expt, by default the first.

        `experiment` counts from 0, and `image` is DIALS's number. `arguments` replace what the
        file has; `steps` is "auto" by default.
        """
        return cls(**_borrowed.from_file("scan", path, experiment, image, arguments))

    @classmethod
    def from_dxtbx(cls, model: object, *, image: int | None = None, **arguments: Any) -> Self:
        """Like `from_file`, for a dxtbx Experiment."""
        return cls(**_borrowed.from_dxtbx("scan", model, image, arguments))
