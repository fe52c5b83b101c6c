"""The [whitelist] table."""

from collections.abc import Callable
from typing import Literal

from exabragg._base.checks import refuse_unused, the_one_given
from exabragg._experiment.detector import Detector
from exabragg._job.arrays import read_array
from exabragg._job.base import Box, InputFile, Table
from exabragg._simulation.shot import Shot
from exabragg._simulation.whitelist import Whitelist


class WhitelistTable(Table):
    reflections: InputFile | None = None
    experiment: int | None = None
    spots: Literal[True] | None = None
    boxes: list[Box] | None = None
    mask: InputFile | None = None
    margin_px: int | None = None

    def build(self, detector: Detector, shot: Callable[[], Shot]) -> Whitelist:
        """Makes the whitelist. `shot` may be slow, so it is called only to predict spots."""
        names = ("reflections", "spots", "boxes", "mask")
        source = the_one_given("whitelist", **{name: getattr(self, name) for name in names})
        options = self.given(but=names)
        if self.reflections is not None:
            return Whitelist.from_reflections(self.reflections, detector, **options)
        refuse_unused("whitelist", f"with {source}", experiment=self.experiment)
        if self.boxes is not None:
            return Whitelist.from_boxes(self.boxes, detector, **options)
        if self.mask is not None:
            refuse_unused("whitelist", "with mask", margin_px=self.margin_px)
            return Whitelist.from_mask(read_array("whitelist.mask", self.mask), detector)
        one = shot()
        return Whitelist.from_spots(
            detector,
            one.beam,
            one.lattices,
            scan=one.scan,
            method=one.method,
            d_min_A=one.d_min_A,
            **options,
        )
