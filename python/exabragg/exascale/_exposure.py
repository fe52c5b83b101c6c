"""The calls that turn nanoBragg's settings, as they stand, into photons on an image."""

from dataclasses import dataclass
from typing import Any

from exabragg._experiment.detector import Detector
from exabragg._native._model import MOST_OVERSAMPLE
from exabragg.exascale._accumulator import Accumulator, Conditions
from exabragg.exascale._amplitudes import Amplitudes
from exabragg.exascale._composition import Part
from exabragg.exascale._crystalline import Crystalline
from exabragg.exascale._diffuse import Halos
from exabragg.exascale._illumination import Illumination, Source, mean_of
from exabragg.exascale._image import Image
from exabragg.exascale._library import AmplitudeLibrary, AmplitudeTable
from exabragg.exascale._panels import Pixels, detector_of, region_pixels
from exabragg.exascale._placement import Placement
from exabragg.exascale._printout import Printout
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
    _printout: Printout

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

    def add_spots(self, scale: float = 1, halos: Halos | None = None) -> AmplitudeTable:
        """Adds the crystal's photons to `raw_pixels`, and gives the amplitudes that it used."""
        detector, pixels = self._target()
        conditions = self.conditions(
            self._crystal.lattice(halos), self._amplitudes.library, detector, pixels
        )
        table = self._amplitudes.completed_table(detector)
        fluence = scale * self._beam.fluence * self._crystal.spot_scale
        self._image.queue.add(conditions, fluence, self._beam.sources(), table)
        self._image.update()
        return table

    def add_nanoBragg_spots(self) -> None:
        """Adds the crystal's photons to `raw_pixels`."""
        self._printout.describe(self.add_spots())

    def add_nanoBragg_spots_nks(self, output: Any = None) -> None:
        """Works like `add_nanoBragg_spots`, but `printout` writes one line to the file `output`."""
        self._printout.name_reflection(self.add_spots(), output)

    def add_background(self, oversample: int = -1, override_source: int = -1) -> None:
        """Adds the amorphous sample's photons. With `override_source`, it stands for all."""
        sources, (detector, region) = self._sources(override_source), self._target()
        oversample = whole("oversample", oversample, -1, MOST_OVERSAMPLE)
        for matter, pixels in self._slab.amorphous_by_pixel(
            self._panel.face, region, *mean_of(sources)
        ):
            conditions = self.conditions(matter, None, detector, pixels)
            if oversample > 0:
                conditions = conditions._replace(oversample=oversample)
            self._image.queue.add(conditions, self._beam.fluence, sources)
        self._image.update()
        self._printout.describe()

    def queue_background(
        self, image: Accumulator, detector: Detector, pixels: Pixels | None, override_source: int
    ) -> None:
        conditions = self.conditions(self._slab.amorphous(), None, detector, pixels)
        image.add(conditions, self._beam.fluence, self._sources(override_source))

    def _sources(self, override_source: int) -> tuple[Source, ...]:
        sources = self._beam.sources()
        if (chosen := whole("override_source", override_source, -1, len(sources) - 1)) < 0:
            return sources
        wavelength, _, direction = sources[chosen]
        return ((wavelength, sum(weight for _, weight, _ in sources), direction),)
