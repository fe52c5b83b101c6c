"""simtbx's exascale interface: a nanoBragg's settings, added to a detector channel by channel."""

import copy
from collections.abc import Iterable
from typing import Any

from exabragg._base.checks import the_one_given
from exabragg._base.values import integers, numbers, warn
from exabragg._native._model import InputError
from exabragg.exascale import _detectors
from exabragg.exascale._accumulator import Conditions
from exabragg.exascale._cctbx import as_numpy, doubles
from exabragg.exascale._channels import gpu_energy_channels, gpu_instance
from exabragg.exascale._diffuse import Halos, diffuse_api
from exabragg.exascale._nanobragg import nanoBragg as NanoBragg
from exabragg.exascale._panels import Pixels
from exabragg.exascale._settings import Settings, real

Target = _detectors.gpu_detector


class cuda_api(Settings):
    """Queues each call with the nanoBragg's settings as they stand, and renders it on reading."""

    _halos: Halos | None = None

    def __init__(self, nanoBragg: NanoBragg) -> None:
        if not isinstance(nanoBragg, NanoBragg):
            raise InputError(
                f"nanoBragg is a {type(nanoBragg).__module__}.{type(nanoBragg).__name__}: "
                "import that class from exabragg.exascale too"
            )
        self._settings = nanoBragg

    def allocate(self) -> None:
        """Does nothing: the settings are read at each call."""

    def show(self) -> None:
        self._settings.show_params()

    def add_energy_channel_from_gpu_amplitudes(
        self,
        channel_number: int,
        gpu_amplitudes: gpu_energy_channels,
        gpu_detector: Target,
        weight: float = 1.0,
    ) -> None:
        """Adds the spots of every source, with one channel's amplitudes, to every pixel."""
        pixels = gpu_detector._every_pixel(self._settings._placement.region)
        self._add(channel_number, gpu_amplitudes, gpu_detector, pixels, real("weight", weight))

    def add_energy_channel_mask_allpanel(
        self,
        channel_number: int,
        gpu_amplitudes: gpu_energy_channels,
        gpu_detector: Target,
        pixel_active_mask_bools: Any = None,
        *,
        pixel_active_list_ints: Any = None,
    ) -> None:
        """Adds the spots to some pixels only. Give a flag for each pixel, or flat indices."""
        choices = {
            "pixel_active_mask_bools": pixel_active_mask_bools,
            "pixel_active_list_ints": pixel_active_list_ints,
        }
        pixels = gpu_detector._listed_pixels(choices[the_one_given("exascale_api", **choices)])
        self._add(channel_number, gpu_amplitudes, gpu_detector, pixels, 1)

    def add_energy_multichannel_mask_allpanel(
        self,
        ichannels: Any,
        gpu_amplitudes: gpu_energy_channels,
        gpu_detector: Target,
        pixel_active_list_ints: Any,
        weights: Any,
    ) -> None:
        """Adds spots. Each source has a channel, or -1 to leave it out, and a further weight."""
        settings = self._settings
        sources = settings._illumination.sources()
        channels = integers("ichannels, one for each source", _array(ichannels), len(sources))
        factors = numbers("weights, one for each source", _array(weights), len(sources))
        added = [
            (real("weights", factor) * settings.fluence * settings.spot_scale, source, channel)
            for factor, source, channel in zip(factors, sources, channels.tolist(), strict=True)
            if channel >= 0
        ]
        tables = [gpu_amplitudes._table(channel) for _, _, channel in added]
        pixels = gpu_detector._listed_pixels(pixel_active_list_ints)
        conditions = self._conditions(gpu_amplitudes, gpu_detector, pixels)
        for (fluence, source, _), table in zip(added, tables, strict=True):
            gpu_detector._image.add(conditions, fluence, [source], table)

    def add_background(self, detector: Target, override_source: int = -1) -> None:
        """Adds the background. With `override_source`, that one source stands for all."""
        settings = self._settings
        panels, pixels = (
            detector._with_sensor(settings._placement.sensor),
            detector._background_pixels(),
        )
        settings._exposure.queue_background(detector._image, panels, pixels, override_source)

    def add_noise(self, detector: Target) -> Any:
        """The image in detector counts. The detector keeps its photons."""
        detector._every_pixel(None)
        return doubles(self._settings._response.counts(detector._values(), detector._faces))

    def _add(
        self,
        channel: int,
        channels: gpu_energy_channels,
        target: Target,
        pixels: Pixels | None,
        weight: float,
    ) -> None:
        settings = self._settings
        target._image.add(
            self._conditions(channels, target, pixels),
            weight * settings.fluence * settings.spot_scale,
            settings._illumination.sources(),
            channels._table(channel),
        )

    def _conditions(
        self, channels: gpu_energy_channels, target: Target, pixels: Pixels | None
    ) -> Conditions:
        settings = self._settings
        if settings.default_F or settings.F000:
            warn("default_F and F000 have no effect on gpu_energy_channels, here or in simtbx")
        detector = target._with_sensor(settings._placement.sensor)
        return settings._exposure.conditions(
            settings._crystalline.lattice(self._halos), channels._library, detector, pixels
        )


class exascale_api(cuda_api):
    """The Kokkos form of the interface. As in simtbx, only this one has diffuse halos."""

    _diffuse = diffuse_api()

    @property
    def diffuse(self) -> diffuse_api:
        """A copy of the halos' settings. Change it, and then assign it back."""
        return copy.copy(self._diffuse)

    @diffuse.setter
    def diffuse(self, value: diffuse_api) -> None:
        if not isinstance(value, diffuse_api):
            raise InputError(f"diffuse is a {type(value).__name__}: give a diffuse_api")
        self._diffuse, self._halos = copy.copy(value), value._halos()


class exascale_api_small_whitelist(exascale_api):
    """The interface for a `gpu_detector_small_whitelist`."""


def _array(given: Iterable[float]) -> Any:
    return as_numpy(given).reshape(-1)


def get_exascale(interface: str, context: str) -> Any:
    """The class of that name. "kokkos_gpu" and "cuda" both use the backend that was built."""
    if context not in ("kokkos_gpu", "cuda"):
        raise NotImplementedError(f'context = {context!r}: give "kokkos_gpu" or "cuda"')
    classes = {
        "gpu_instance": gpu_instance,
        "gpu_energy_channels": gpu_energy_channels,
        "gpu_detector": _detectors.gpu_detector,
        "gpu_detector_small_whitelist": _detectors.gpu_detector_small_whitelist,
        "exascale_api": cuda_api if context == "cuda" else exascale_api,
        "exascale_api_small_whitelist": exascale_api_small_whitelist,
    }
    if interface not in classes:
        raise KeyError(f"interface = {interface!r}: give one of {', '.join(classes)}")
    return classes[interface]
