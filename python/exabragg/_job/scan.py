"""The [scan] table."""

from exabragg._checks import Count
from exabragg._job.base import Table, Vector
from exabragg._scan import Scan


class ScanTable(Table):
    axis: Vector
    start_deg: float
    width_deg: float
    steps: Count | None = None

    def build(self) -> Scan:
        return Scan(**self.given())
