"""nanoBragg's own amplitudes, for the calls that take no `gpu_energy_channels`."""

from typing import Any

import numpy as np

from exabragg._base.layout import unit
from exabragg._experiment.detector import Detector
from exabragg._native._model import InputError
from exabragg.exascale._cctbx import doubles, module, records
from exabragg.exascale._composition import Part
from exabragg.exascale._crystalline import Crystalline
from exabragg.exascale._illumination import Illumination
from exabragg.exascale._library import AmplitudeLibrary, AmplitudeTable
from exabragg.exascale._settings import Setting, real

_NO_REFLECTIONS = AmplitudeTable(np.zeros((1, 3), np.int32), np.zeros(1))


class Amplitudes(Part):
    default_F = Setting(0.0, real)
    F000 = Setting(0.0, real)
    indices: Any = property(lambda self: records("miller_index", self._table.indices[:-1]))
    amplitudes: Any = property(lambda self: doubles(self._table.amplitudes[:-1].copy()))

    _table = _NO_REFLECTIONS
    _completed_for: object = None

    def __init__(self, illumination: Illumination, crystalline: Crystalline) -> None:
        self._beam, self._crystal = illumination, crystalline
        self.library = AmplitudeLibrary()

    def free_device_memory(self) -> None:
        self.library, self._completed_for = AmplitudeLibrary(), None

    @property
    def Fhkl_tuple(self) -> tuple[Any, Any]:
        """Indices and amplitudes, to which no symmetry is applied."""
        return self.indices, self.amplitudes

    @Fhkl_tuple.setter
    def Fhkl_tuple(self, value: tuple[Any, ...]) -> None:
        # SimData's scripts add None, where diffBragg has a place for imaginary parts.
        if len(value) < 2 or any(each is not None for each in value[2:]):
            raise InputError(f"Fhkl_tuple has {len(value)} items: give (indices, amplitudes)")
        self._table = AmplitudeTable.of(value[0], value[1], like=self._table)

    @property
    def Fhkl(self) -> Any:
        """A cctbx Miller array. Setting it expands it to P1, and sets the unit cell."""
        symmetry = module("cctbx.crystal").symmetry(self._crystal.unit_cell_tuple, "P 1")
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
        self._crystal.unit_cell_Adeg = expanded.unit_cell()

    def completed_table(self, detector: Detector) -> AmplitudeTable:
        if self._table is _NO_REFLECTIONS and not (self.default_F or self.F000):
            raise InputError("nanoBragg has no amplitudes: set Fhkl, Fhkl_tuple or default_F")
        highest = self._highest_indices(detector) if self.default_F else []
        if (wanted := (self._table, self.F000, self.default_F, highest)) != self._completed_for:
            self.library.tables = [self._table.completed(self.F000, self.default_F, highest)]
            self._completed_for = wanted
        return self.library.tables[0]

    def _highest_indices(self, detector: Detector) -> list[int]:
        """Gives the highest Miller indices that can reach the panel, in any orientation."""
        wavelengths, _, directions = zip(*self._beam.sources(), strict=True)
        cosine = (unit(detector._layout.grid_mm()) @ np.transpose(directions)).min()
        # Beyond 90° the widest angle need not be at a corner. 5 % is for a sensor's depth.
        reach = 1.05 * (np.sqrt(2 - 2 * cosine) if cosine > 0 else 2) / min(wavelengths)
        highest: list[int] = (
            (np.linalg.norm(self._crystal.edges_A, axis=1) * reach + 2).astype(int).tolist()
        )
        return highest
