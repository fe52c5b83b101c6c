"""The [scan] table."""

from exabragg._base.checks import Count, the_one_given
from exabragg._experiment.scan import Scan
from exabragg._job.base import Vector
from exabragg._job.experiment_model import ExperimentModelTable


class ScanTable(ExperimentModelTable):
    axis: Vector | None = None
    start_deg: float | None = None
    width_deg: float | None = None
    steps: Count | None = None

    def build(self) -> Scan:
        if self.file is None:
            for name in ("axis", "start_deg", "width_deg"):
                the_one_given("scan", **{name: getattr(self, name)})
        return self.make(Scan, self.given())
