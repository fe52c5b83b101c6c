"""The [detector] table."""

from exabragg._base.checks import Count, refuse_unused, the_one_given
from exabragg._base.values import warn
from exabragg._experiment.detector import Detector, Panel
from exabragg._job.arrays import read_array
from exabragg._job.base import Box, InputFile, OneOrMore, Pair, Table, Vector

_KEYS_OF = {
    "file": ("experiment", "clen_mm"),
    "name": ("distance_mm", "beam_centre_px", "two_theta_deg", "size", "pixel_size_mm", "binning"),
}


class PanelTable(Table):
    origin_mm: Vector
    fast_axis: Vector
    slow_axis: Vector
    pixel_size_mm: float | Pair[float]
    size: Pair[int]

    def build(self) -> Panel:
        return Panel(**self.given())


class DetectorTable(Table):
    panels: OneOrMore[PanelTable] | None = None
    file: InputFile | None = None
    experiment: int | None = None
    clen_mm: float | None = None
    name: str | None = None
    distance_mm: float | None = None
    beam_centre_px: Pair[float] | None = None
    two_theta_deg: float | None = None
    size: int | Pair[int] | None = None
    pixel_size_mm: float | None = None
    binning: int | None = None
    thickness_mm: float | None = None
    material: str | None = None
    attenuation_length_mm: float | None = None
    layers: Count | None = None
    air_absorption: bool | None = None
    masked: list[Box] | None = None
    bad_pixels: InputFile | None = None

    def build(self) -> Detector:
        detector = self._placed()
        is_thin = self.thickness_mm is None and detector.thickness_mm == 0
        if is_thin and (
            self.attenuation_length_mm is not None or self.layers not in (None, 1, "auto")
        ):
            warn("detector.layers and attenuation_length_mm have no use without thickness_mm")
        if self.masked:
            detector = detector.replace(masked=[*detector.masked.tolist(), *self.masked])
        if self.bad_pixels is not None:
            detector = detector.with_bad_pixels(read_array("detector.bad_pixels", self.bad_pixels))
        return detector

    def _placed(self) -> Detector:
        source = the_one_given("detector", panels=self.panels, file=self.file, name=self.name)
        for other, keys in _KEYS_OF.items():
            if other != source:
                refuse_unused("detector", f"without {other}", **{k: getattr(self, k) for k in keys})
        arguments = self.given(but=(source, "masked", "bad_pixels"))
        if self.file is not None:
            return Detector.from_file(self.file, **arguments)
        if self.name is not None:
            the_one_given("detector", distance_mm=self.distance_mm)
            return Detector.named(self.name, **arguments)
        if self.thickness_mm is None:
            refuse_unused("detector", "without thickness_mm", material=self.material)
        return Detector([panel.build() for panel in self.panels or ()], **arguments)
