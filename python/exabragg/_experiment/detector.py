"""Detectors as lists of flat panels."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.checks import Count
from exabragg._base.layout import Layout, boxes_of_mask, has_pixels, unit
from exabragg._base.sensor import SensorArguments
from exabragg._base.values import Floats, Integers, PathLike, integers, warn
from exabragg._experiment.beam import Beam
from exabragg._experiment.described import Described, checked
from exabragg._formats.geom import Geom, is_geom
from exabragg._formats.plain_detector import PlainDetector
from exabragg._native import _model
from exabragg._native._model import InputError


class Panel(Described):
    """One flat panel, in dxtbx's laboratory frame.

    Args:
        origin_mm: The outer corner of pixel (0, 0).
        fast_axis, slow_axis: Perpendicular directions.
        pixel_size_mm: One length, or [fast, slow].
        size: Pixels, as [fast, slow].
    """

    _KIND, _MAKE = "Panel", _model.Panel
    origin_mm: Floats
    fast_axis: Floats
    slow_axis: Floats
    pixel_size_mm: Floats
    size: Integers

    def __init__(
        self,
        *,
        origin_mm: ArrayLike,
        fast_axis: ArrayLike,
        slow_axis: ArrayLike,
        pixel_size_mm: ArrayLike,
        size: ArrayLike,
    ) -> None:
        self._describe(locals())


class Detector(Described):
    """Panels and their sensor. Pixels are numbered panel by panel, then slow, then fast.

    Args:
        panels: They may differ in size and pixel size.
        thickness_mm: The sensor's; with 0, every photon is counted at the front face.
        material: "Si", "CdTe" or "GaAs"; its absorption follows each photon's energy.
        attenuation_length_mm: In place of the material's, at every energy.
        layers: The number of depths at which the sensor is sampled; "auto" picks enough.
            A number chooses the discrete method.
        masked: Gaps and bad pixels, as half-open boxes:
            rows of [panel, fast begin, fast end, slow begin, slow end].
        air_absorption: Whether dry air fills the path from the sample to each pixel.
        integrating: Whether it sums energy, so that a photon below the beam's counts for less.
        threshold_eV: A counter rejects fluorescence below it; half the beam's energy by default.
    """

    _KIND, _MAKE = "Detector", _model.DescribedDetector
    _PARTS: ClassVar = {"panels": Panel}
    _FLAGS: ClassVar = {"_picked_layers": ("layers",)}
    _described: _model.DescribedDetector
    panels: tuple[Panel, ...]
    thickness_mm: float
    material: str | None
    attenuation_length_mm: float | None
    layers: int
    masked: Integers
    air_absorption: bool
    integrating: bool
    threshold_eV: float | None

    def __init__(
        self,
        panels: Sequence[Panel],
        *,
        thickness_mm: float = 0,
        material: str | None = None,
        attenuation_length_mm: float | None = None,
        layers: Count = "auto",
        masked: ArrayLike = (),
        air_absorption: bool = False,
        integrating: bool = False,
        threshold_eV: float | None = None,
    ) -> None:
        self._describe(locals())

    @classmethod
    def from_file(
        cls,
        path: PathLike,
        *,
        experiment: int | None = None,
        clen_mm: float | None = None,
        **sensor: Unpack[SensorArguments],
    ) -> Self:
        """The detector of a DIALS .expt or a CrystFEL .geom file, with its masked regions.

        A .expt gives the sensor that puts spots where DIALS expects them. So it is thin without a
        parallax correction, and keeps the file's μ if that is over 5 % from its material's.

        A .geom, of up to 64 MiB, is read as CrystFEL 0.12 reads it. Panels come in the order in
        which it first names them, and `coffset` is added to `clen`. Bad regions, `no_index` and
        `mask_edge_pixels` are masked. Keys about measured images, such as `adu_per_photon`, are not
        used. These cases get a message:

        - Unknown or misplaced keys, `rail_direction`, `clen_for_centering` and
          `photon_energy_scale` are ignored, with a warning.
        - A second `clen` holds for all panels, a panel's own `clen` for that panel, and a `coffset`
          in mm is taken in mm. Each gets a warning.
        - A region that overhangs its panel, or names none of several, is masked where it fits, with
          a warning. One that misses its panel, or mixes x and y with fs and ss, is refused.
        - What CrystFEL would silently drop is refused: a default below the last panel,
          `detector_shift_y` without `detector_shift_x`, and `no_index = yes`.

        Args:
            path: A name that ends in .expt or .json is DIALS's; any other is CrystFEL's.
            experiment: Its position in a .expt, from 0; the first by default.
            clen_mm: In place of a .geom's `clen`; needed where that is a place in the images.
            sensor: `thickness_mm`, `material`, `attenuation_length_mm` or `layers`, in place of
                the file's. `air_absorption`, `integrating` and `threshold_eV` may be given too.
        """
        if is_geom("detector", path, experiment):
            return cls._from_plain(Geom("detector.file", path).detector(clen_mm), sensor)
        if clen_mm is not None:
            raise InputError(f"detector.clen_mm is for .geom files: remove it to use {path}")
        from exabragg._formats.expt import read_experiment

        return cls._from_plain(read_experiment("detector", path, experiment).detector(), sensor)

    @classmethod
    def from_dxtbx(cls, detector: object, **sensor: Unpack[SensorArguments]) -> Self:
        """Works like `from_file`, on a dxtbx Detector or Experiment."""
        from exabragg._formats.expt import live_experiment

        return cls._from_plain(live_experiment("detector", detector).detector(), sensor)

    @classmethod
    def named(
        cls,
        name: str,
        *,
        distance_mm: float,
        beam_centre_px: ArrayLike | None = None,
        two_theta_deg: float = 0,
        size: ArrayLike | None = None,
        pixel_size_mm: float | None = None,
        binning: int | None = None,
        **sensor: Unpack[SensorArguments],
    ) -> Self:
        """One panel that faces the sample, for a beam along -z. Gaps between modules are masked.

        Case, spaces, "-" and "_" in a name do not matter. A Jungfrau's double pixels are split, as
        in its assembled images. A Rayonix absorbs every photon at its face: give its blur as a
        point spread.

        Args:
            name: Such as "Pilatus 6M", "Eiger 16M", "Jungfrau 4M" or "Rayonix MX340-HS";
                or "square", which has a thin sensor.
            distance_mm: From the sample to the front face.
            beam_centre_px: [fast, slow], from the panel's origin; the middle by default.
            two_theta_deg: Swings the panel about +x through the sample, upwards if positive.
                The distance and the beam centre are those before the swing.
            size, pixel_size_mm: For "square" only; `size` is one count, or [fast, slow].
            binning: For a Rayonix only: how many pixels are joined along each edge; 2 by default.
            sensor: As in `from_file`.
        """
        if "masked" in sensor:
            raise InputError(
                f"detector.masked would replace the gaps of {name!r}: add boxes afterwards, with "
                "detector.replace(masked=[*detector.masked, ...])"
            )
        named = cls._of(_model.DescribedDetector.named(checked("NamedDetector", locals())))
        if not named.thickness_mm:
            _require_thickness(f"detector.name = {name!r}", sensor)
        return named.replace(**sensor)

    def with_bad_pixels(self, bad_pixels: ArrayLike) -> Self:
        """A copy that also masks the pixels which are not zero in an image of its shape."""
        masks = self._layout.split("detector.bad_pixels", np.asarray(bad_pixels))
        boxes = [boxes_of_mask(panel, mask) for panel, mask in enumerate(masks)]
        if 2 * np.count_nonzero(bad_pixels) > self.pixel_count:
            warn(
                "detector.bad_pixels masks most of the detector; if it marks good pixels, invert it"
            )
        return self.replace(masked=np.concatenate([self.masked, *boxes]))

    def replace(self, **changes: Any) -> Self:
        """A copy with some arguments changed."""
        keep_layers = {"masked", "air_absorption", "integrating", "threshold_eV"}
        if self._described.picked_layers and changes.keys() - keep_layers:
            changes.setdefault("layers", "auto")
        return super().replace(**changes)

    @classmethod
    def _from_plain(cls, plain: PlainDetector, changes: SensorArguments) -> Self:
        try:
            bare = cls([Panel(**panel) for panel in plain.panels])
            masked = bare._layout.clip("a mask", integers("a mask", plain.masked, -1, 5))
        except InputError as error:
            raise InputError(f"{plain.source}: {error}") from None
        sensor = plain.sensor.copy()
        if "material" in changes:
            sensor.pop("attenuation_length_mm", None)
        if "thickness_mm" not in sensor:
            _require_thickness(plain.source, changes)
        detector = bare.replace(masked=masked[has_pixels(masked)], **sensor | changes)
        if detector._described.picked_layers and plain.energy_eV:
            return cls._of(detector._described.with_layers_for(plain.energy_eV))
        return detector

    @property
    def pixel_count(self) -> int:
        """The number of pixels on all panels."""
        return sum(int(panel.size.prod()) for panel in self.panels)

    @property
    def shape(self) -> tuple[int, ...]:
        """An image's shape: (panel, slow, fast), or flat where the panels differ in size."""
        (size, *others) = {tuple(panel.size.tolist()) for panel in self.panels}
        return (self.pixel_count,) if others else (len(self.panels), size[1], size[0])

    @cached_property
    def _layout(self) -> Layout:
        axes = unit(np.array([(panel.fast_axis, panel.slow_axis) for panel in self.panels]))
        return Layout(
            np.array([panel.origin_mm for panel in self.panels]),
            axes * np.array([panel.pixel_size_mm for panel in self.panels])[:, :, None],
            np.array([panel.size for panel in self.panels]),
        )

    @cached_property
    def _native(self) -> _model.Detector:
        return self._described.resolved()

    def _air_attenuation_for(self, beam: Beam) -> float:
        """The air's μ in 1/mm, which is 0 unless it absorbs."""
        return self._described.air_attenuation_at(beam.mean_energy_eV)

    def _attenuation_length_for(self, beam: Beam) -> float | None:
        return self._attenuation_length_at(beam.mean_energy_eV)

    def _attenuation_length_at(self, energy_eV: float) -> float | None:
        """Gives the sensor's attenuation length in mm, or None for a thin sensor."""
        return self._described.attenuation_length_at(energy_eV)


def _require_thickness(thin_source: str, given: SensorArguments) -> None:
    if "thickness_mm" not in given and given.keys() & {"material", "attenuation_length_mm"}:
        raise InputError(f"{thin_source} has a thin sensor: give detector.thickness_mm as well")
