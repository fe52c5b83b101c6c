"""nanoBragg's beam: its photons, its polarization and its list of sources."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from exabragg._base.layout import unit
from exabragg._base.rotations import about
from exabragg._base.values import Floats, numbers, warn
from exabragg._experiment.beam import Beam
from exabragg._native._model import EV_TIMES_A, FLUENCE_RANGE_PER_M2, WAVELENGTH_RANGE_A, InputError
from exabragg.exascale._cctbx import as_numpy, doubles, records
from exabragg.exascale._composition import Part
from exabragg.exascale._rays import Ray, beam_list
from exabragg.exascale._settings import (
    Setting,
    Steps,
    Vector,
    direction,
    flag,
    only,
    positive,
    real,
    vector,
    whole,
)

Source: TypeAlias = tuple[float, float, Vector]
"""A wavelength in Å, a factor on the fluence and a direction of travel."""
_MOST_STEPS = 1000
_SOURCE_DISTANCE_M = 10
_COLUMNS = "xray_source_wavelengths_A", "xray_source_intensity_fraction", "xray_source_XYZ"


class Illumination(Part):
    beam_vector: Any = property(lambda self: self.forward)
    polar_vector = Setting[Vector]((0.0, 0.0, 1.0), direction)
    polarization = Setting(0.0, lambda name, value: real(name, value, -1, 1))
    nopolar = only(False)
    round_div = Setting(True, flag)

    forward: Vector = (1.0, 0.0, 0.0)
    _wavelength_A = 1.0
    _exposure_s = 1.0
    _beamsize_mm = 0.1
    _fluence = 1.25932015286227e29  # It is 1/r_e², so that the photons in a steradian are F².
    lit_mm: Vector = (0.1, 0.1)
    """The amorphous sample's width and height. A beam narrows them, and never widens them."""
    _dispersion = _across = _up = Steps()
    _listed: tuple[Source, ...] = ()
    """These are the sources that `xray_beams` was set to."""
    _columns: Mapping[str, Sequence[Any]] = {}
    """These are the lists that were given to the `xray_source_` settings since then."""

    def take_beam(self, ray: Ray) -> None:
        self.forward = ray.unit_s0
        self.polarization = ray.polarization_fraction
        self.polar_vector = np.cross(ray.unit_s0, ray.polarization_normal)
        self._wavelength_A = real("the beam's wavelength", ray.wavelength, *WAVELENGTH_RANGE_A)
        self._across = self._up = Steps.end_to_end(ray.divergence_rad)
        if ray.flux > 0:
            self.flux = ray.flux

    def take_sources(self, beam: Beam) -> None:
        wavelengths, weights, directions = beam._sources()
        self.fluence = beam.fluence_per_m2
        if len(wavelengths) > 1:
            shares = weights if len(weights) else np.ones(len(wavelengths))
            forwards = map(tuple, np.broadcast_to(unit(directions), (len(shares), 3)).tolist())
            columns = wavelengths.tolist(), (shares / shares.sum()).tolist(), forwards
            self._listed = tuple(zip(*columns, strict=True))

    def sources(self) -> tuple[Source, ...]:
        if self._columns:
            return self._sources_from_columns()
        if self._listed:
            return self._listed
        if self._dispersion.number == self._across.number == self._up.number == 1:
            return ((self._wavelength_A, 1.0, self.forward),)
        fan = _fan(self.forward, self.polar_vector, self._across, self._up, self.round_div)
        wavelengths = [self._wavelength_A * (1 + each) for each in self._dispersion.offsets()]
        weight = 1 / (len(fan) * len(wavelengths))
        return tuple((each, weight, forward) for forward in fan for each in wavelengths)

    def _sources_from_columns(self) -> tuple[Source, ...]:
        counts = {name: len(column) for name, column in self._columns.items()}
        if min(counts.values()) != (count := max(counts.values())):
            listed = ", ".join(f"{name} has {each}" for name, each in counts.items())
            raise InputError(f"the lists of sources differ in length ({listed}): give equal ones")
        plain = ((self._wavelength_A, 1 / count, self.forward),) * count
        rest = zip(*self._listed if len(self._listed) == count else plain, strict=True)
        return tuple(zip(*map(self._columns.get, _COLUMNS, rest), strict=True))

    def _set_column(self, name: str, column: Sequence[Any]) -> None:
        """An empty list takes the setting back."""
        columns = {**self._columns, name: column}
        self._columns = {name: each for name, each in columns.items() if each}

    @property
    def wavelength_A(self) -> float:
        return self._wavelength_A

    @wavelength_A.setter
    def wavelength_A(self, value: float) -> None:
        if self._listed:
            warn("wavelength_A has no effect once xray_beams is set: give other xray_beams")
        elif _COLUMNS[0] in self._columns:
            warn(f"wavelength_A has no effect once {_COLUMNS[0]} is set: give that another list")
        else:
            self._wavelength_A = real("wavelength_A", value, *WAVELENGTH_RANGE_A)

    @property
    def energy_eV(self) -> float:
        return EV_TIMES_A / self._wavelength_A

    @energy_eV.setter
    def energy_eV(self, value: float) -> None:
        self.wavelength_A = EV_TIMES_A / positive("energy_eV", value)

    @property
    def fluence(self) -> float:
        """Photons/m². Setting it changes `flux`; exposure and beam size then keep that flux."""
        return self._fluence

    @fluence.setter
    def fluence(self, value: float) -> None:
        self._fluence = real("fluence", value, *FLUENCE_RANGE_PER_M2)

    @property
    def flux(self) -> float:
        """Photons a second."""
        return self._fluence * (self._beamsize_mm / 1000) ** 2 / self._exposure_s

    @flux.setter
    def flux(self, value: float) -> None:
        self._fluence = real("flux", value) * self._exposure_s / (self._beamsize_mm / 1000) ** 2

    @property
    def exposure_s(self) -> float:
        return self._exposure_s

    @exposure_s.setter
    def exposure_s(self, value: float) -> None:
        self._exposure_s, self.flux = positive("exposure_s", value), self.flux

    @property
    def beamsize_mm(self) -> float:
        return self._beamsize_mm

    @beamsize_mm.setter
    def beamsize_mm(self, value: float) -> None:
        self._beamsize_mm, self.flux = positive("beamsize_mm", value), self.flux
        self.lit_mm = tuple(min(each, self._beamsize_mm) for each in self.lit_mm)

    @property
    def polar_Bvector(self) -> Vector:
        return direction("polar_Bvector", np.cross(self.forward, self.polar_vector))

    @polar_Bvector.setter
    def polar_Bvector(self, value: Any) -> None:
        self.polar_vector = np.cross(vector("polar_Bvector", value), self.forward)

    @property
    def xray_beams(self) -> Any:
        """One dxtbx Beam for each source. Set wavelengths in metres; they are read back in Å.

        The fluxes become weights of mean 1, and their sum becomes `flux`.
        """
        return beam_list(
            Ray(forward, wavelength, weight, self.polarization, self.polar_Bvector)
            for wavelength, weight, forward in self.sources()
        )

    @xray_beams.setter
    def xray_beams(self, beams: Any) -> None:
        rays = [Ray.of(beam) for beam in beams]
        if not rays:
            self._listed, self._columns = (), {}
            return
        forwards, metres, fluxes, fractions, normals, _ = map(np.array, zip(*rays, strict=True))
        wavelengths = _from_metres("xray_beams", metres)
        if not fluxes.any():  # This is dxtbx's default, which says nothing of the spectrum.
            fluxes = np.full(len(rays), 1 / len(rays))
        forward = direction("the mean of xray_beams", forwards.sum(axis=0))
        weights = (fluxes / fluxes.mean()).tolist()
        mean = (
            float(np.mean(wavelengths)),
            fluxes.sum(),
            fractions.mean(),
            tuple(normals.mean(axis=0)),
        )
        self.take_beam(Ray(forward, *mean))
        self._columns = {}
        self._listed = tuple(zip(wavelengths, weights, (ray.unit_s0 for ray in rays), strict=True))

    @property
    def xray_source_wavelengths_A(self) -> Any:
        """Each source's wavelength. As in simtbx, set them in metres; they are read back in Å."""
        return doubles(np.array([wavelength for wavelength, _, _ in self.sources()]))

    @xray_source_wavelengths_A.setter
    def xray_source_wavelengths_A(self, value: Any) -> None:
        name = _COLUMNS[0]
        self._set_column(name, _from_metres(name, numbers(name, as_numpy(value), -1)))

    @property
    def xray_source_intensity_fraction(self) -> Any:
        """Each source's factor on the fluence. They are not scaled to any sum."""
        return doubles(np.array([weight for _, weight, _ in self.sources()]))

    @xray_source_intensity_fraction.setter
    def xray_source_intensity_fraction(self, value: Any) -> None:
        name = _COLUMNS[1]
        self._set_column(name, [real(name, each) for each in numbers(name, as_numpy(value), -1)])

    @property
    def xray_source_XYZ(self) -> Any:
        """Where each source lies, in metres from the sample. Only the direction counts."""
        forwards = np.array([forward for _, _, forward in self.sources()])
        return records("vec3_double", 0 - _SOURCE_DISTANCE_M * forwards)

    @xray_source_XYZ.setter
    def xray_source_XYZ(self, value: Any) -> None:
        name = _COLUMNS[2]
        places = numbers(name, as_numpy(value), -1, 3)
        self._set_column(name, [direction(name, 0 - place) for place in places])

    @property
    def dispersion_pct(self) -> float:
        return 100 * self._dispersion.width

    @dispersion_pct.setter
    def dispersion_pct(self, value: float) -> None:
        width = real("dispersion_pct", value, 0, 100) / 100
        self._dispersion = Steps.end_to_end(width, self._dispersion.number)

    @property
    def dispsteps(self) -> int:
        return self._dispersion.number

    @dispsteps.setter
    def dispsteps(self, value: int) -> None:
        number = whole("dispsteps", value, 0, 100 * _MOST_STEPS)
        self._dispersion = Steps.end_to_end(self._dispersion.width, number)

    @property
    def divergence_hv_mrad(self) -> Vector:
        return 1000 * self._across.width, 1000 * self._up.width

    @divergence_hv_mrad.setter
    def divergence_hv_mrad(self, value: Any) -> None:
        across, up = vector("divergence_hv_mrad", value, 2, 0)
        self._across = Steps.end_to_end(across / 1000, self._across.number)
        self._up = Steps.end_to_end(up / 1000, self._up.number)

    @property
    def divsteps_hv(self) -> tuple[int, int]:
        return self._across.number, self._up.number

    @divsteps_hv.setter
    def divsteps_hv(self, value: Any) -> None:
        across, up = (
            whole("divsteps_hv", n, 0, _MOST_STEPS) for n in vector("divsteps_hv", value, 2)
        )
        self._across = Steps.end_to_end(self._across.width, across)
        self._up = Steps.end_to_end(self._up.width, up)

    @property
    def divstep_hv_mrad(self) -> Vector:
        return 1000 * self._across.step, 1000 * self._up.step


def mean_of(sources: Sequence[Source]) -> tuple[float, Vector]:
    """The mean wavelength and direction of the photons, or of the sources if there are none."""
    wavelengths, weights, forwards = map(np.array, zip(*sources, strict=True))
    shares = weights / weights.sum() if weights.any() else np.full(len(weights), 1 / len(weights))
    return float(shares @ wavelengths), direction("the mean of the sources", shares @ forwards)


def is_in_metres(wavelength: float) -> bool:
    return WAVELENGTH_RANGE_A[0] <= wavelength * 1e10 <= WAVELENGTH_RANGE_A[1]


def _from_metres(name: str, wavelengths: Floats) -> list[float]:
    for each in wavelengths.tolist():
        if not is_in_metres(each):
            raise InputError(f"{name} has the wavelength {each:g}: give metres")
    return [each * 1e10 for each in wavelengths.tolist()]


@lru_cache(maxsize=8)
def _fan(forward: Vector, electric: Vector, across: Steps, up: Steps, trim: bool) -> list[Vector]:
    """A grid of directions; with `trim`, those in an ellipse that is a little larger than it."""

    def reach(angle: float, steps: Steps) -> float:
        slack = 0 if steps.number % 2 else steps.step / 2
        return 4 * (angle**2 - slack**2) / steps.width**2 if steps.width else -math.inf

    axes = np.array([direction("polar_vector", np.cross(forward, electric)), electric])
    return [
        tuple(np.linalg.multi_dot([*about(axes, np.array([x, y])), forward]).tolist())
        for x in across.offsets()
        for y in up.offsets()
        if not trim or reach(x, across) + reach(y, up) <= 1.1
    ]
