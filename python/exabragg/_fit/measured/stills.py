"""The one loader of indexed stills: their panels' places and their photons."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from exabragg._base.values import Floats, Integers, PathLike
from exabragg._experiment.detector import Detector
from exabragg._fit.measured.calibration import Calibration
from exabragg._fit.measured.experiments import Experiments
from exabragg._fit.measured.maps import KINDS, Kind, MapFiles, Maps
from exabragg._fit.measured.sources import ImageSource
from exabragg._formats.expt import Experiment


def detector_of(experiment: Experiment) -> Detector:
    """Its panels without their distortion, which the maps give."""
    return Detector._from_plain(experiment.detector(undistorted=True), {"layers": 1})


def among(pixels: Integers, rising: Integers) -> NDArray[np.bool_]:
    return np.asarray(np.append(rising, -1)[np.searchsorted(rising, pixels)] == pixels)


@dataclass(frozen=True)
class Placement:
    """An experiment's panels, as seen from those of the loader's detector."""

    shift_mm: Floats
    apart_px: float
    """The greatest distance between the two, which is infinite for panels of other sizes."""
    unshifted_px: float
    """What the shift leaves of that."""
    readout: Floats


class Stills:
    """Some experiments on one detector, whose masked pixels do not count.

    Args:
        images: The one image file, a folder that holds them, or True for the experiments' paths.
        named: The kinds of map that are taken from the experiments, beside the given `maps`.
        gain, pedestal: In place of those of the maps and the panels.
    """

    def __init__(
        self,
        experiments: Experiments,
        detector: Detector,
        images: PathLike | Literal[True],
        maps: MapFiles,
        *,
        named: Sequence[Kind] = KINDS,
        gain: ArrayLike | None = None,
        pedestal: ArrayLike | None = None,
    ) -> None:
        self.experiments, self.detector, self._images = experiments, detector, images
        self.layout = layout = detector._layout
        self.maps = Maps(maps, layout, experiments.path.parent, images, named)
        self._calibration = Calibration(layout, self.maps, gain, pedestal)
        self._masked = np.zeros(detector.pixel_count, bool)
        self._masked[layout.pixels_once(layout.clip("masked", detector.masked))] = True
        self._last: tuple[object, Placement] | None = None

    def images(
        self, positions: Iterable[int], *, shift_spectra: bool, spectra: PathLike | None = None
    ) -> ImageSource:
        """Requires the files of these experiments to be there."""
        every = self.experiments
        chosen = [every[position] for position in positions]
        return ImageSource(
            self._images, chosen, every, self.layout, shift_spectra=shift_spectra, spectra=spectra
        )

    def warn_of_lost_distortion(self) -> None:
        """Panels may have had maps that neither the experiments nor the user name."""
        if not self.maps.files(self.experiments[0], "dx"):
            self.experiments[0].warn_of_distortion()

    def placement(self, experiment: Experiment) -> Placement:
        model = experiment.models.get("detector")
        if self._last is None or not (self._last[0] is model or self._last[0] == model):
            theirs = detector_of(experiment)._layout
            shift_mm, distances_px = np.zeros(3), [np.inf, np.inf]
            if np.array_equal(theirs.sizes, self.layout.sizes):
                apart_mm = theirs.grid_mm() - self.layout.grid_mm()
                shift_mm = apart_mm.mean(axis=(0, 1, 2))
                distances_mm = np.linalg.norm([apart_mm, apart_mm - shift_mm], axis=-1)
                pixel_mm = np.linalg.norm(theirs.steps_mm, axis=-1).min()
                distances_px = (distances_mm.max(axis=(1, 2, 3)) / pixel_mm).tolist()
            apart_px, unshifted_px = distances_px
            self._last = model, Placement(shift_mm, apart_px, unshifted_px, experiment.readout())
        return self._last[1]

    def photons(
        self, experiment: Experiment, pixels: Integers, values: Floats, *, raw: bool = True
    ) -> Floats:
        """NaN where a pixel does not count. DIALS has corrected values that are not `raw`."""
        readout = self.placement(experiment).readout
        photons = self._calibration.photons(experiment, pixels, values, readout, raw=raw)
        photons[self._masked[pixels] | ~np.isfinite(photons)] = np.nan
        return photons
