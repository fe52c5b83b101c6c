"""The forward model of simtbx's diffBragg class, without its derivatives."""

from typing import Any, NoReturn

import numpy as np

from exabragg._base.values import Floats
from exabragg._experiment.detector import Detector
from exabragg._native._model import InputError
from exabragg.exascale._accumulator import Accumulator
from exabragg.exascale._cctbx import doubles
from exabragg.exascale._diffuse import Halos
from exabragg.exascale._library import AmplitudeTable
from exabragg.exascale._nanobragg import nanoBragg
from exabragg.exascale._panels import Face, detector_of, panels_of
from exabragg.exascale._settings import Setting, Vector, flag, only, shapetype, vector, whole

NO_REFINERS = "diffBragg's refinement is not part of exabragg.exascale: use `exabragg refine`"


class diffBragg(nanoBragg):
    """A nanoBragg for all panels at once, whose image is the mean over its sources, not the sum.

    Attributes:
        use_diffuse: Adds halos.
        diffuse_gamma: Their correlation lengths, in Å.
        diffuse_sigma: Their amplitudes of motion, in Å.
    """

    use_diffuse = Setting(False, flag)
    diffuse_gamma = Setting[Vector]((50.0,) * 3, lambda name, value: vector(name, value, 3, 0))
    diffuse_sigma = Setting[Vector]((0.4,) * 3, lambda name, value: vector(name, value, 3, 0))
    stencil_size = Setting(0, lambda name, value: whole(name, value, 0, 100))
    gamma_miller_units = only(False)

    def __init__(self, detector: Any, beam: Any, verbose: int = 0, panel_id: int = 0) -> None:
        super().__init__(detector, beam, verbose, panel_id)
        self.xtal_shape = shapetype.Gauss
        self._faces = tuple(map(Face.of, panels_of(detector)))
        if len({face.size for face in self._faces}) > 1:
            raise InputError("the panels differ in size: use one diffBragg for each size")

    @property
    def Ncells_def(self) -> Vector:
        """The elements ab, bc and ac of a symmetric matrix with `Ncells_abc` on its diagonal."""
        return self._crystalline.cross_cells

    @Ncells_def.setter
    def Ncells_def(self, value: Any) -> None:
        self._crystalline.cross_cells = vector("Ncells_def", value)

    def add_diffBragg_spots(self) -> None:
        """Replaces `raw_pixels` with the spots on the current panel."""
        self._image.clear()
        share = 1 / len(self._illumination.sources())
        self._printout.describe(self._exposure.add_spots(share, self._halos()))

    def add_diffBragg_spots_full(self) -> Any:
        """Gives the spots on all panels, as one flat array."""
        return doubles(self._weighted().ravel())

    def refine(self, refine_id: int) -> NoReturn:
        raise NotImplementedError(NO_REFINERS)

    def _halos(self) -> Halos | None:
        if not self.use_diffuse:
            return None
        squares = tuple(each**2 for each in self.diffuse_sigma)
        # diffBragg's halos are a mean over the stencil, and are not divided by the cell's volume.
        strength = abs(np.linalg.det(self._crystalline.edges_A)) / (2 * self.stencil_size + 1) ** 3
        return Halos(self.diffuse_gamma, squares, self.stencil_size, 1, strength)

    def _panels(self) -> Detector:
        return detector_of(self._faces, self._placement.sensor)

    def _weighted(self, by_wavelength: bool = False, table: AmplitudeTable | None = None) -> Floats:
        """The spots on all panels; if asked, with other amplitudes or times their wavelength."""
        panels, image, sources = self._panels(), Accumulator(), self._illumination.sources()
        lattice = self._crystalline.lattice(self._halos())
        image.add(
            self._exposure.conditions(lattice, self._amplitudes.library, panels, None),
            self.fluence * self.spot_scale / len(sources),
            [(A, weight * (A if by_wavelength else 1), way) for A, weight, way in sources],
            table or self._amplitudes.completed_table(panels),
        )
        return image.first(panels.pixel_count).reshape(panels.shape)

    def _means(self, photons: Floats) -> list[Floats]:
        """The mean wavelength, h, k and l of each pixel's photons, and NaN where it has none."""
        table = self._amplitudes.completed_table(self._panels())
        photons = np.where(photons > 0, photons, np.nan)
        means = [self._weighted(by_wavelength=True) / photons]
        for index in table.indices.T:
            # An intensity cannot be negative, so the index is counted from its least value.
            amplitudes = table.amplitudes * np.sqrt(index - index.min())
            weighted = self._weighted(table=AmplitudeTable(table.indices, amplitudes))
            means.append(weighted / photons + index.min())
        return means
