"""nanoBragg's amplitudes and `raw_pixels`, and the calls that add to them."""

from typing import Any

import numpy as np

from exabragg._base.layout import unit
from exabragg._base.values import Floats, numbers
from exabragg._experiment.detector import Detector
from exabragg._native._model import MOST_OVERSAMPLE, InputError
from exabragg.exascale._accumulator import Accumulator, Conditions
from exabragg.exascale._cctbx import as_numpy, doubles, flex, installed, module, records
from exabragg.exascale._library import Library, Table
from exabragg.exascale._panels import Pixels, detector_of, region_pixels
from exabragg.exascale._response import Response
from exabragg.exascale._scatterers import Amorphous, Lattice
from exabragg.exascale._settings import Setting, real, whole

_NO_REFLECTIONS = Table(np.zeros((1, 3), np.int32), np.zeros(1))


class Image(Response):
    default_F = Setting(0.0, real)
    F000 = Setting(0.0, real)
    indices: Any = property(lambda self: records("miller_index", self._table.indices[:-1]))
    amplitudes: Any = property(lambda self: doubles(self._table.amplitudes[:-1].copy()))

    _table = _NO_REFLECTIONS
    _completed_for: object = None
    _raw: Any = None
    """The array that the script may hold. Until there is one, calls can wait in `_queued`."""

    def __init__(self) -> None:
        self._library = Library()
        self._queued = Accumulator()
        self._queued_shape: tuple[int, ...] = ()

    @property
    def Fhkl_tuple(self) -> tuple[Any, Any]:
        """Indices and amplitudes, to which no symmetry is applied."""
        return self.indices, self.amplitudes

    @Fhkl_tuple.setter
    def Fhkl_tuple(self, value: tuple[Any, Any]) -> None:
        if len(value) != 2:
            raise InputError(f"Fhkl_tuple has {len(value)} items: give (indices, amplitudes)")
        self._table = Table.of(*value, like=self._table)

    @property
    def Fhkl(self) -> Any:
        """A cctbx Miller array. Setting it expands it to P1, and sets the unit cell."""
        symmetry = module("cctbx.crystal").symmetry(self.unit_cell_tuple, "P 1")
        listed = module("cctbx.miller").set(symmetry, self.indices, anomalous_flag=True)
        return listed.array(self.amplitudes).set_observation_type_xray_amplitude()

    @Fhkl.setter
    def Fhkl(self, value: Any) -> None:
        if not hasattr(value, "expand_to_p1"):
            raise InputError(
                f"Fhkl is a {type(value).__name__}: give a cctbx Miller array, or set Fhkl_tuple"
            )
        expanded = value.expand_to_p1().generate_bijvoet_mates()
        self.Fhkl_tuple = expanded.indices(), expanded.data()
        self.unit_cell_Adeg = expanded.unit_cell()

    @property
    def _shape(self) -> tuple[int, ...]:
        return self._face.size[::-1]

    @property
    def raw_pixels(self) -> Any:
        """The image, as [slow, fast]. It may be changed in place, or replaced."""
        self._fit_image()
        if self._raw is None:
            self._raw = doubles(self._take_queued())
        return self._raw

    @raw_pixels.setter
    def raw_pixels(self, value: Any) -> None:
        self._fit_image()
        slow, fast = self._shape
        if installed("cctbx") and isinstance(value, flex().double):
            shape = value.focus()
        else:
            array = as_numpy(value)
            shape = array.shape
            if array.dtype != np.float64:
                array = numbers("raw_pixels", array, *shape).copy()
            value = doubles(array.reshape(slow, fast)) if array.size == slow * fast else array
        if shape not in ((slow, fast), (1, slow, fast), (slow * fast,)):
            raise InputError(f"raw_pixels has the shape {shape}: give {self._shape}")
        self._raw = value
        self._queued.scale(0)

    def _fit_image(self) -> None:
        """A panel of another size starts a new image."""
        if self._queued_shape != self._shape:
            self._raw, self._queued_shape = None, self._shape
            self._queued.scale(0)

    def _take_queued(self) -> Floats:
        values = self._queued.first(self._shape[0] * self._shape[1]).reshape(self._shape)
        self._queued.scale(0)
        return values

    def _values(self) -> Floats:
        return as_numpy(self.raw_pixels).reshape(self._shape)

    def _overwrite(self, values: Floats) -> None:
        """In place, for a script that holds the array."""
        self._fit_image()
        if self._raw is None:
            self.raw_pixels = values
        elif isinstance(self._raw, np.ndarray):
            self._raw[...] = values
        else:
            self._raw.fill(0)
            self._raw += doubles(values)

    def _update_raw(self) -> None:
        if self._raw is not None:
            self._raw += doubles(self._take_queued())

    def _target(self) -> tuple[Detector, Pixels | None]:
        self._fit_image()
        pixels = region_pixels((1, *self._shape), self._region)
        return detector_of((self._face,), self._sensor), pixels

    def _conditions(
        self,
        scatterer: Lattice | Amorphous,
        library: Library | None,
        detector: Detector,
        pixels: Pixels | None,
    ) -> Conditions:
        polarization = self.polarization, self.polar_vector
        return Conditions(scatterer, library, detector, pixels, self._oversample, *polarization)

    def _completed_table(self, detector: Detector) -> Table:
        if self._table is _NO_REFLECTIONS and not (self.default_F or self.F000):
            raise InputError("nanoBragg has no amplitudes: set Fhkl, Fhkl_tuple or default_F")
        highest = self._highest_indices(detector) if self.default_F else []
        if (wanted := (self._table, self.F000, self.default_F, highest)) != self._completed_for:
            self._library.tables = [self._table.completed(self.F000, self.default_F, highest)]
            self._completed_for = wanted
        return self._library.tables[0]

    def _highest_indices(self, detector: Detector) -> list[int]:
        """Those that can reach the panel, in any orientation."""
        wavelengths, _, directions = zip(*self._sources(), strict=True)
        cosine = (unit(detector._layout.grid_mm()) @ np.transpose(directions)).min()
        # Beyond 90° the widest angle need not be at a corner. 5 % is for a sensor's depth.
        reach = 1.05 * (np.sqrt(2 - 2 * cosine) if cosine > 0 else 2) / min(wavelengths)
        highest: list[int] = (
            (np.linalg.norm(self._edges_A, axis=1) * reach + 2).astype(int).tolist()
        )
        return highest

    def add_nanoBragg_spots(self) -> None:
        """Adds the crystal's photons to `raw_pixels`."""
        detector, pixels = self._target()
        conditions = self._conditions(self._lattice(), self._library, detector, pixels)
        table = self._completed_table(detector)
        self._queued.add(conditions, self.fluence * self.spot_scale, self._sources(), table)
        self._update_raw()

    def add_nanoBragg_spots_nks(self, output: object = None) -> None:
        """The same as `add_nanoBragg_spots`. Nothing is printed to `output`."""
        self.add_nanoBragg_spots()

    def add_nanoBragg_spots_cuda(self) -> None:
        """As in simtbx, this replaces `raw_pixels`."""
        self._queued.scale(0)
        if self._raw is not None:
            self._overwrite(np.zeros(self._shape))
        self.add_nanoBragg_spots()

    def add_background(self, oversample: int = -1, override_source: int = -1) -> None:
        """Adds the amorphous sample's photons. With `override_source`, it stands for all."""
        self._queue_background(self._queued, *self._target(), oversample, override_source)
        self._update_raw()

    def _queue_background(
        self,
        image: Accumulator,
        detector: Detector,
        pixels: Pixels | None,
        oversample: int,
        override_source: int,
    ) -> None:
        sources = self._sources()
        if (chosen := whole("override_source", override_source, -1, len(sources) - 1)) >= 0:
            wavelength, _, direction = sources[chosen]
            sources = ((wavelength, sum(weight for _, weight, _ in sources), direction),)
        conditions = self._conditions(self._amorphous(), None, detector, pixels)
        if whole("oversample", oversample, -1, MOST_OVERSAMPLE) > 0:
            conditions = conditions._replace(oversample=oversample)
        image.add(conditions, self.fluence, sources)

    def add_noise(self) -> None:
        """Turns the photons of `raw_pixels` into detector counts, within the region of interest."""
        values = self._values().copy()
        (left, right), (top, bottom) = self.region_of_interest
        region = np.s_[top : bottom + 1, left : right + 1]
        values[region] = self._counts(values[np.newaxis], (self._face,))[0][region]
        self._overwrite(values)
