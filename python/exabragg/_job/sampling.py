"""The [sampling] table."""

from dataclasses import replace

from exabragg._checks import Count
from exabragg._job.base import Table
from exabragg._shot import Shot


class SamplingTable(Table):
    oversample: Count | None = None
    d_min_A: float | None = None

    def apply(self, shot: Shot) -> Shot:
        return replace(shot, **self.given())
