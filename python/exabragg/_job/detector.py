"""The [detector] table."""

from exabragg._base.checks import refuse_unused, the_one_given
from exabragg._base.values import warn
from exabragg._experiment.described import forms_of
from exabragg._experiment.detector import Detector, Panel
from exabragg._job.arrays import read_array
from exabragg._job.base import InputFile, OneOrMore, Table
from exabragg._job.declared import with_keys

_KEYS_OF = {"file": ("experiment", "clen_mm"), "name": tuple(forms_of("NamedDetector"))}


@with_keys("Panel", required_by=Panel)
class PanelTable(Table):
    def build(self) -> Panel:
        return Panel(**self.given())


@with_keys("NamedDetector", "Detector")
class DetectorTable(Table):
    panels: OneOrMore[PanelTable] | None = None
    file: InputFile | None = None
    experiment: int | None = None
    clen_mm: float | None = None
    bad_pixels: InputFile | None = None

    def build(self) -> Detector:
        detector = self._placed()
        is_thin = self.get("thickness_mm") is None and detector.thickness_mm == 0
        if is_thin and (
            self.get("attenuation_length_mm") is not None
            or self.get("layers") not in (None, 1, "auto")
        ):
            warn("detector.layers and attenuation_length_mm have no use without thickness_mm")
        if self.get("masked"):
            detector = detector.replace(masked=[*detector.masked.tolist(), *self.get("masked")])
        if self.bad_pixels is not None:
            detector = detector.with_bad_pixels(read_array("detector.bad_pixels", self.bad_pixels))
        return detector

    def _placed(self) -> Detector:
        source = the_one_given(
            "detector", panels=self.panels, file=self.file, name=self.get("name")
        )
        for other, keys in _KEYS_OF.items():
            if other != source:
                refuse_unused("detector", f"without {other}", **{k: self.get(k) for k in keys})
        arguments = self.given(but=(source, "masked", "bad_pixels"))
        if self.file is not None:
            return Detector.from_file(self.file, **arguments)
        if self.get("name") is not None:
            the_one_given("detector", distance_mm=self.get("distance_mm"))
            return Detector.named(self.get("name"), **arguments)
        if self.get("thickness_mm") is None:
            refuse_unused("detector", "without thickness_mm", material=self.get("material"))
        return Detector([panel.build() for panel in self.panels or ()], **arguments)
