"""Rotation during an exposure."""

from numpy.typing import ArrayLike

from exabragg._base.checks import Count, count_or_auto
from exabragg._base.values import number, numbers
from exabragg._experiment.experiment_model import ExperimentModel
from exabragg._native import _model
from exabragg._native._model import MOST_ORIENTATIONS


class Scan(ExperimentModel):
    """A right-handed rotation about `axis`.

    A number of `steps` chooses the discrete method, which samples the middle of each. With "auto",
    that method picks enough for the spots.
    """

    _TABLE = "scan"

    def __init__(
        self, *, axis: ArrayLike, start_deg: float, width_deg: float, steps: Count = "auto"
    ) -> None:
        self.axis = numbers("scan.axis", axis, 3)
        self.start_deg = number("scan.start_deg", start_deg)
        self.width_deg = number("scan.width_deg", width_deg)
        self.steps = count_or_auto("scan.steps", steps, MOST_ORIENTATIONS)
        count = None if self.steps == "auto" else self.steps
        self._native = _model.Scan(self.axis, self.start_deg, self.width_deg, count)
