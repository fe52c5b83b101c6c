"""The calls that turn nanoBragg's settings, as they stand, into photons on an image."""

from dataclasses import dataclass

from exabragg._experiment.detector import Detector
from exabragg._native._model import MOST_OVERSAMPLE
from exabragg.exascale._accumulator import Accumulator, Conditions
from exabragg.exascale._amplitudes import Amplitudes
from exabragg.exascale._composition import Part
from exabragg.exascale._crystalline import Crystalline
from exabragg.exascale._illumination import Illumination
from exabragg.exascale._image import Image
from exabragg.exascale._library import AmplitudeLibrary
from exabragg.exascale._panels import Pixels, detector_of, region_pixels
from exabragg.exascale._placement import Placement
from exabragg.exascale._scatterers import Amorphous, Lattice
from exabragg.exascale._settings import whole
from exabragg.exascale._slab import Slab


@dataclass(eq=False)
class Exposure(Part):
    _beam: Illumination
    _panel: Placement
    _crystal: Crystalline
    _amplitudes: Amplitudes
    _slab: Slab
    _image: Image

    def _target(self) -> tuple[Detector, Pixels | None]:
        self._image.fit_to_panel()
        pixels = region_pixels((1, *self._image.shape), self._panel.region)
        return detector_of((self._panel.face,), self._panel.sensor), pixels

    def conditions(
        self,
        scatterer: Lattice | Amorphous,
        library: AmplitudeLibrary | None,
        detector: Detector,
        pixels: Pixels | None,
    ) -> Conditions:
        polarization = self._beam.polarization, self._beam.polar_vector
        return Conditions(
            scatterer, library, detector, pixels, self._crystal.oversample, *polarization
        )

    def add_nanoBragg_spots(self) -> None:
        """Adds the crystal's photons to `raw_pixels`."""
        detector, pixels = self._target()
        conditions = self.conditions(
            self._crystal.lattice(), self._amplitudes.library, detector, pixels
        )
        table = self._amplitudes.completed_table(detector)
        fluence = self._beam.fluence * self._crystal.spot_scale
        self._image.queue.add(conditions, fluence, self._beam.sources(), table)
        self._image.update()

    def add_background(self, oversample: int = -1, override_source: int = -1) -> None:
        """Adds the amorphous sample's photons. With `override_source`, it stands for all."""
        self.queue_background(self._image.queue, *self._target(), oversample, override_source)
        self._image.update()

    def queue_background(
        self,
        image: Accumulator,
        detector: Detector,
        pixels: Pixels | None,
        oversample: int,
        override_source: int,
    ) -> None:
        sources = self._beam.sources()
        if (chosen := whole("override_source", override_source, -1, len(sources) - 1)) >= 0:
            wavelength, _, direction = sources[chosen]
            sources = ((wavelength, sum(weight for _, weight, _ in sources), direction),)
        conditions = self.conditions(self._slab.amorphous(), None, detector, pixels)
        if whole("oversample", oversample, -1, MOST_OVERSAMPLE) > 0:
            conditions = conditions._replace(oversample=oversample)
        image.add(conditions, self._beam.fluence, sources)
