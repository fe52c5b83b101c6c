"""The [sampling] table."""

from dataclasses import replace

from exabragg._base.checks import Count, Method, count_or_auto, number_within
from exabragg._job.base import Table
from exabragg._native._model import D_MIN_RANGE_A, MOST_OVERSAMPLE
from exabragg._simulation.shot import Shot


class SamplingTable(Table):
    method: Method = "auto"
    oversample: Count | None = None
    d_min_A: float | None = None

    def apply(self, shot: Shot) -> Shot:
        """Checks the keys now, since rendering would do so only after the slow amplitudes."""
        if self.oversample is not None:
            count_or_auto("sampling.oversample", self.oversample, MOST_OVERSAMPLE)
        if self.d_min_A is not None:
            number_within("sampling.d_min_A", self.d_min_A, *D_MIN_RANGE_A)
        return replace(shot, **self.given())
