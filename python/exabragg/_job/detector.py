"""The [detector] table."""

from exabragg._detector import Detector, Panel
from exabragg._job.base import OneOrMore, Pair, Table, Vector


class PanelTable(Table):
    origin_mm: Vector
    fast_axis: Vector
    slow_axis: Vector
    pixel_size_mm: float | Pair[float]
    size: Pair[int]

    def build(self) -> Panel:
        return Panel(**self.given())


class DetectorTable(Table):
    panels: OneOrMore[PanelTable]
    thickness_mm: float | None = None
    attenuation_length_mm: float | None = None
    layers: int | None = None

    def build(self) -> Detector:
        return Detector([panel.build() for panel in self.panels], **self.given(but=("panels",)))
