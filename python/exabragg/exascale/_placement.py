"""nanoBragg's one panel: where it lies by each convention, and its sensor."""

from typing import Any

import numpy as np

from exabragg._base.values import Floats, integers
from exabragg._experiment.detector import Detector
from exabragg._native._model import MOST_LAYERS, InputError
from exabragg.exascale._composition import Part
from exabragg.exascale._illumination import Illumination
from exabragg.exascale._panels import Face, Sensor, panels_of
from exabragg.exascale._settings import (
    Setting,
    Steps,
    Vector,
    convention,
    direction,
    one_of,
    only,
    pivot,
    positive,
    real,
    vector,
    whole,
)

# The fast axis, which is also the spindle and the electric vector; the slow axis; the beam.
_FRAMES: dict[convention, tuple[Vector, Vector, Vector]] = {
    convention.MOSFLM: ((0.0, 0.0, 1.0), (0.0, -1.0, 0.0), (1.0, 0.0, 0.0)),
    convention.DENZO: ((0.0, 0.0, 1.0), (0.0, -1.0, 0.0), (1.0, 0.0, 0.0)),
    convention.ADXV: ((1.0, 0.0, 0.0), (0.0, -1.0, 0.0), (0.0, 0.0, 1.0)),
    convention.XDS: ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)),
    convention.DIALS: ((1.0, 0.0, 0.0), (0.0, -1.0, 0.0), (0.0, 0.0, -1.0)),
}


class Placement(Part):
    """A convention sets the beam's direction and polarization along with the panel's axes."""

    spindle_axis = Setting[Vector]((0.0, 0.0, 1.0), direction)
    quantum_gain = Setting(1.0, positive)
    detector_pivot = Setting(pivot.Beam, one_of(*pivot))  # They differ only for a turned detector.
    detector_twotheta_deg = only(0)
    detector_rotation_deg = only((0, 0, 0))
    curved_detector = only(False)
    point_pixel = only(False)
    fdet_vector: Any = property(lambda self: self.face.fast_axis)
    sdet_vector: Any = property(lambda self: self.face.slow_axis)
    odet_vector: Any = property(lambda self: self.face.normal)
    pix0_vector_mm: Any = property(lambda self: self.face.origin_mm)

    face: Face
    sensor = Sensor()
    _convention = convention.MOSFLM
    _given_centre_mm: Vector | None = None
    region: tuple[int, ...] | None = None
    """The first and last fast index, then the slow ones."""

    def __init__(self, illumination: Illumination) -> None:
        self._beam = illumination

    def take_panel(self, detector: Any, panel_id: int) -> None:
        panels = panels_of(detector)
        panel = panels[whole("panel_id", panel_id, 0, len(panels) - 1)]
        self.set_dxtbx_detector_panel(panel, self._beam.forward)
        self.spindle_axis = self.face.fast_axis
        if isinstance(detector, Detector):
            thickness_mm = detector.thickness_mm
            length_mm = detector._attenuation_length_at(self._beam.energy_eV)
        else:
            thickness_mm, mu = panel.get_thickness(), panel.get_mu()
            length_mm = 1 / mu if mu > 0 else None
        if length_mm is not None:
            layers = Steps(thickness_mm, 2, thickness_mm / 2) if thickness_mm > 0 else Steps()
            self.sensor = Sensor(layers, length_mm)

    def set_dxtbx_detector_panel(self, panel: Any, s0_vector: Any) -> None:
        """Takes another panel's geometry and gain. The beam and the sensor stay as they are."""
        direction("s0_vector", s0_vector)
        self.face = Face.of(panel)
        self._convention, self._given_centre_mm = convention.Custom, None
        if hasattr(panel, "get_gain"):
            self.quantum_gain = panel.get_gain()

    def take_plain_panel(self, size: Any, pixel_size_mm: float) -> None:
        fast, slow, forward = _FRAMES[self._convention]
        self.face = Face(forward, fast, slow, (0.1, 0.1), (1, 1))
        self.detpixels_fastslow, self.pixel_size_mm = size, pixel_size_mm

    def _place(self, centre_mm: Vector, close_distance_mm: float) -> None:
        """Moves the panel so that the beam meets it at [fast, slow] from its corner."""
        face = self.face
        cosine = float(np.dot(face.normal, self._beam.forward))
        if cosine < 1e-9:
            raise InputError("the beam does not meet this panel's plane: give another dxtbx panel")
        centre = np.multiply(self._beam.forward, close_distance_mm / cosine)
        origin = centre - np.dot(centre_mm, [face.fast_axis, face.slow_axis])
        self.face = face._replace(origin_mm=tuple(origin.tolist()))

    @property
    def centre_mm(self) -> Vector:
        """Where the beam meets the panel, as [fast, slow] from its corner."""
        face = self.face
        edges = np.column_stack([face.fast_axis, face.slow_axis, np.negative(self._beam.forward)])
        return tuple(np.linalg.solve(edges, np.negative(face.origin_mm))[:2].tolist())

    def _wanted_centre_mm(self) -> Vector:
        """`centre_mm`, as the convention makes it from the given or the default beam centre."""
        pixel, (width, height) = self.pixel_size_mm, self.detsize_fastslow_mm
        given = self._given_centre_mm
        if self._convention in (convention.MOSFLM, convention.DENZO):
            x, y = given or ((height + pixel) / 2, (width + pixel) / 2)
            shift = pixel / 2 if self._convention == convention.MOSFLM else 0
            return y + shift, x + shift
        if self._convention == convention.ADXV:
            x, y = given or ((width + pixel) / 2, (height - pixel) / 2)
            return x, height - y
        return given or self.centre_mm

    @property
    def beamcenter_convention(self) -> convention:
        return self._convention

    @beamcenter_convention.setter
    def beamcenter_convention(self, value: convention) -> None:
        self._convention = one_of(*convention)("beamcenter_convention", value)
        if self._convention == convention.Custom:
            self._given_centre_mm = None
            return
        centre_mm, distance_mm = self._wanted_centre_mm(), self.close_distance_mm
        fast, slow, self._beam.forward = _FRAMES[self._convention]
        self.spindle_axis = self._beam.polar_vector = fast
        self.face = self.face._replace(origin_mm=self._beam.forward, fast_axis=fast, slow_axis=slow)
        self._place(centre_mm, distance_mm)

    @property
    def beam_center_mm(self) -> Vector:
        """The beam centre, in the terms of `beamcenter_convention`."""
        by_convention = {
            convention.MOSFLM: self.mosflm_beam_center_mm,
            convention.DENZO: self.denzo_beam_center_mm,
            convention.ADXV: self.adxv_beam_center_mm,
        }
        return by_convention.get(self._convention, self.centre_mm)

    @beam_center_mm.setter
    def beam_center_mm(self, value: Any) -> None:
        self._given_centre_mm = vector("beam_center_mm", value, 2)
        self._place(self._wanted_centre_mm(), self.close_distance_mm)

    @property
    def denzo_beam_center_mm(self) -> Vector:
        return self.centre_mm[::-1]

    @property
    def mosflm_beam_center_mm(self) -> Vector:
        return tuple(each - self.pixel_size_mm / 2 for each in self.denzo_beam_center_mm)

    @property
    def adxv_beam_center_mm(self) -> Vector:
        fast, slow = self.centre_mm
        return fast, self.detsize_fastslow_mm[1] - slow

    @property
    def XDS_ORGXY(self) -> Vector:
        face = self.face
        foot_mm = -np.dot([face.fast_axis, face.slow_axis], face.origin_mm)
        return tuple((foot_mm / face.pixel_size_mm + 0.5).tolist())

    @property
    def to_imgcif(self) -> Floats:
        """Takes a laboratory vector to DIALS's frame, which is a dxtbx detector's own."""
        if self._convention == convention.Custom:
            return np.eye(3)
        fast, _, forward = np.array(_FRAMES[self._convention])
        return np.array([fast, np.cross(fast, forward), -forward])

    @property
    def twotheta_axis(self) -> Vector:
        sense = 1 if self._convention in (convention.XDS, convention.DIALS) else -1
        return tuple(sense * each + 0.0 for each in self.face.fast_axis)

    @property
    def dials_origin_mm(self) -> Vector:
        return tuple((self.to_imgcif @ self.face.origin_mm).tolist())

    @property
    def close_distance_mm(self) -> float:
        """The distance from the sample to the panel's plane."""
        return float(np.dot(self.face.normal, self.face.origin_mm))

    @close_distance_mm.setter
    def close_distance_mm(self, value: float) -> None:
        self._place(self._wanted_centre_mm(), real("distance_mm", value, 1e-3, 1e7))

    @property
    def distance_mm(self) -> float:
        """The distance along the beam. As in simtbx, setting it sets `close_distance_mm`."""
        return self.close_distance_mm / float(np.dot(self.face.normal, self._beam.forward))

    @distance_mm.setter
    def distance_mm(self, value: float) -> None:
        self.close_distance_mm = value

    @property
    def distance_meters(self) -> float:
        return self.distance_mm / 1000

    @property
    def pixel_size_mm(self) -> float:
        return self.face.pixel_size_mm[0]

    @pixel_size_mm.setter
    def pixel_size_mm(self, value: float) -> None:
        self.face = self.face._replace(pixel_size_mm=(positive("pixel_size_mm", value),) * 2)

    @property
    def detpixels_fastslow(self) -> tuple[int, ...]:
        return self.face.size

    @detpixels_fastslow.setter
    def detpixels_fastslow(self, value: Any) -> None:
        size = integers("detpixels", vector("detpixels", value, 2, 1), 2, bits=32)
        self.face = self.face._replace(size=tuple(size.tolist()))

    @property
    def detsize_fastslow_mm(self) -> Vector:
        return tuple(np.multiply(self.face.size, self.face.pixel_size_mm).tolist())

    @detsize_fastslow_mm.setter
    def detsize_fastslow_mm(self, value: Any) -> None:
        lengths_mm = vector("detsize_fastslow_mm", value, 2, 0)
        self.detpixels_fastslow = np.ceil(np.divide(lengths_mm, self.face.pixel_size_mm) - 0.5)

    @property
    def region_of_interest(self) -> tuple[tuple[int, ...], ...]:
        """The pixels to render, as ((first fast, last fast), (first slow, last slow))."""
        region = self.region or (0, self.face.size[0], 0, self.face.size[1])
        return region[:2], region[2:]

    @region_of_interest.setter
    def region_of_interest(self, value: Any) -> None:
        given = integers("region_of_interest", value, 2, 2, bits=32).ravel()
        fast, slow = self.face.size
        # A negative limit means none.
        left, right, top, bottom = np.where(given < 0, (0, fast, 0, slow), given).tolist()
        everything = left == top == 0 and right >= fast - 1 and bottom >= slow - 1
        self.region = None if everything else (left, right, top, bottom)

    def _set_layers(self, layers_mm: Steps) -> None:
        self.sensor = self.sensor._replace(layers_mm=layers_mm)

    @property
    def detector_thick_mm(self) -> float:
        return self.sensor.layers_mm.width

    @detector_thick_mm.setter
    def detector_thick_mm(self, value: float) -> None:
        thickness_mm = real("detector_thick_mm", value)
        self._set_layers(Steps.end_to_end(thickness_mm, self.detector_thicksteps))

    @property
    def detector_thicksteps(self) -> int:
        return self.sensor.layers_mm.number

    @detector_thicksteps.setter
    def detector_thicksteps(self, value: int) -> None:
        number = whole("detector_thicksteps", value, 0, MOST_LAYERS)
        self._set_layers(Steps.end_to_end(self.detector_thick_mm, number))

    @property
    def detector_thickstep_mm(self) -> float:
        return self.sensor.layers_mm.step

    @detector_thickstep_mm.setter
    def detector_thickstep_mm(self, value: float) -> None:
        step_mm = real("detector_thickstep_mm", value)
        if step_mm > 0 and self.detector_thick_mm > 0:
            self._set_layers(self.sensor.layers_mm._replace(step=step_mm))
        else:
            self.detector_thicksteps = self.detector_thicksteps

    @property
    def detector_attenuation_length_mm(self) -> float:
        return self.sensor.attenuation_length_mm

    @detector_attenuation_length_mm.setter
    def detector_attenuation_length_mm(self, value: float) -> None:
        length_mm = positive("detector_attenuation_length_mm", value)
        self.sensor = self.sensor._replace(attenuation_length_mm=length_mm)
