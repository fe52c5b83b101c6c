"""The detectors that an `exascale_api` adds to, under simtbx's two memory policies."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from exabragg._base.values import Floats, Integers, integers
from exabragg._experiment.detector import Detector
from exabragg._native._model import InputError
from exabragg._simulation.result import Result
from exabragg.exascale._accumulator import Accumulator
from exabragg.exascale._cctbx import as_numpy, doubles
from exabragg.exascale._channels import OnDevice
from exabragg.exascale._nanobragg import nanoBragg as NanoBragg
from exabragg.exascale._panels import (
    Face,
    Pixels,
    Sensor,
    detector_of,
    panels_of,
    region_pixels,
)
from exabragg.exascale._rays import Ray
from exabragg.exascale._settings import real, whole


class gpu_detector(OnDevice):
    """Panels of one size, from a `detector` and `beam` or from a `nanoBragg`.

    The sensor is that of the simulation's nanoBragg.
    """

    _PACKED = False

    def __init__(
        self,
        deviceId: int = -1,
        detector: Any = None,
        beam: Any = None,
        *,
        nanoBragg: NanoBragg | None = None,
    ) -> None:
        super().__init__(deviceId)
        if isinstance(detector, NanoBragg):
            nanoBragg, detector = detector, None
        if isinstance(nanoBragg, NanoBragg) and detector is None and beam is None:
            self._faces: tuple[Face, ...] = (nanoBragg._placement.face,)
        elif nanoBragg is None and detector is not None:
            Ray.of(beam)
            self._faces = tuple(map(Face.of, panels_of(detector)))
        else:
            raise InputError(f"{type(self).__name__}: give nanoBragg, or detector and beam")
        self._sensor, self._detector = Sensor(), detector_of(self._faces, Sensor())
        self._shape = self._detector.shape
        if len(self._shape) != 3:
            raise InputError("the panels differ in size: use one gpu_detector for each size")
        self._slots = self._pixel_count = self._detector.pixel_count
        self._image = Accumulator(packed=self._PACKED)
        self._last_list: tuple[NDArray[Any], Pixels | None] | None = None

    def show_summary(self) -> None:
        for number, face in enumerate(self._faces):
            print(f"Panel {number}: {face}")

    def each_image_allocate(self, n_pixels: int = 0) -> None:
        """Does nothing: memory is taken as it is needed."""

    def each_image_free(self) -> None:
        """Does nothing, and leaves the image as it is."""

    def scale_in_place(self, factor: float) -> None:
        """Multiplies all that has been added. 0 starts a new image."""
        self._image.scale(real("scale_in_place", factor, -1e99, 1e99))

    def get_raw_pixels(self) -> Any:
        """The image, as [panel, slow, fast]."""
        return doubles(self._values())

    def write_raw_pixels(self, nanoBragg: NanoBragg) -> None:
        """Replaces the nanoBragg's `raw_pixels` with the image of one panel."""
        if self._shape != (1, *nanoBragg._image.shape):
            raise InputError(
                f"write_raw_pixels: the image is {self._shape}, but nanoBragg has one panel of "
                f"{nanoBragg._image.shape}; use get_raw_pixels"
            )
        nanoBragg._image.overwrite(self._values()[0])

    def get_whitelist_raw_pixels(self, selection: Any) -> Any:
        """The values at flat indices; for a small whitelist, at places in its list of pixels."""
        return doubles(self._image.at(_indices("selection", as_numpy(selection), self._slots)))

    def get_device_pixels(self) -> Result | NDArray[np.float32]:
        """The image in float32, for `torch.from_dlpack` or `numpy.asarray`. simtbx lacks this.

        It stays on the device if all calls since the last reset are one shot and none was read.
        """
        if (result := self._image.on_device()) is not None:
            return result
        values = self._image.first(self._slots) if self._PACKED else self._values()
        return values.astype(np.float32)

    def _values(self) -> Floats:
        return self._image.first(self._pixel_count).reshape(self._shape)

    def _with_sensor(self, sensor: Sensor) -> Detector:
        if sensor != self._sensor:
            self._sensor, self._detector = sensor, detector_of(self._faces, sensor)
        return self._detector

    def _every_pixel(self, region: tuple[int, ...] | None) -> Pixels | None:
        return region_pixels(self._shape, region)

    def _background_pixels(self) -> Pixels | None:
        return None

    def _listed_pixels(self, given: Any) -> Pixels | None:
        """Lists the pixels that are given by a flag for each pixel, or by flat indices."""
        array = as_numpy(given).reshape(-1)
        if array.dtype == bool and len(array) != self._pixel_count:
            raise InputError(
                f"the mask has {len(array)} flags: give one for each of {self._pixel_count} pixels"
            )
        last = self._last_list
        if (
            last
            and (last[0].dtype == bool) == (array.dtype == bool)
            and np.array_equal(last[0], array)
        ):
            return last[1]
        if array.dtype == bool:
            listed = np.flatnonzero(array)
        else:
            listed = _indices("pixel_active_list_ints", array, self._pixel_count)
        listed = listed.astype(np.min_scalar_type(self._pixel_count))
        pixels = self._pixels_for(listed)
        self._last_list = (
            array.copy() if array.dtype == bool and not self._PACKED else listed,
            pixels,
        )
        return pixels

    def _pixels_for(self, listed: Integers) -> Pixels | None:
        """Gives the pixels to add to. One that is listed twice is added to once."""
        if not (listed[1:] > listed[:-1]).all():
            listed = np.unique(listed)
        return None if len(listed) == self._pixel_count else Pixels.of(listed)


class gpu_detector_small_whitelist(gpu_detector):
    """Holds one value for each place in the list of pixels, and nothing of the detector's size."""

    _PACKED = True
    _allocated = False

    def each_image_allocate(self, n_pixels: int = 0) -> None:
        """Sets the length of the longest list of pixels."""
        self._slots = whole("n_pixels", n_pixels, 1, self._pixel_count)
        self._allocated = True

    def _every_pixel(self, region: tuple[int, ...] | None) -> Pixels | None:
        raise InputError(
            "a small whitelist takes only calls that list pixels: use a call that ends in "
            "mask_allpanel, or gpu_detector"
        )

    def _background_pixels(self) -> Pixels | None:
        """Gives the pixels of the last call that listed any."""
        return self._last_list[1] if self._last_list else self._every_pixel(None)

    def _pixels_for(self, listed: Integers) -> Pixels:
        if not self._allocated or len(listed) > self._slots:
            raise InputError(
                f"the list has {len(listed)} pixels: "
                f"call each_image_allocate(n_pixels={len(listed)}) first"
            )
        return Pixels.of(listed)


def _indices(name: str, given: NDArray[Any], count: int) -> Integers:
    indices = integers(name, given.reshape(-1), -1)
    if (wrong := (indices < 0) | (indices >= count)).any():
        raise InputError(f"{name} holds {indices[wrong][0]}: give indices from 0 to {count - 1}")
    return indices
