"""Rotation during an exposure."""

from numpy.typing import ArrayLike

from exabragg._base.checks import Count
from exabragg._base.values import Floats
from exabragg._experiment.experiment_model import ExperimentModel
from exabragg._native import _model


class Scan(ExperimentModel):
    """A right-handed rotation about `axis`.

    A number of `steps` chooses the discrete method, which samples the middle of each. With "auto",
    that method picks enough for the spots. `travel_um` moves a crystal that has a size by so much
    in each frame, as in a helical scan. It is a vector at scan angle 0, which turns with the scan.
    """

    _KIND, _MAKE, _TABLE = "Scan", _model.DescribedScan, "scan"
    _described: _model.DescribedScan
    axis: Floats
    start_deg: float
    width_deg: float
    steps: Count
    travel_um: Floats | None

    def __init__(
        self,
        *,
        axis: ArrayLike,
        start_deg: float,
        width_deg: float,
        steps: Count = "auto",
        travel_um: ArrayLike | None = None,
    ) -> None:
        self._describe(locals())

    @property
    def _native(self) -> _model.Scan:
        return self._described.resolved()
