"""Converts the values that a detector recorded to photons."""

import reprlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from exabragg._base.layout import Layout
from exabragg._base.values import Floats, Integers, number
from exabragg._fit.measured.maps import Kind, Maps
from exabragg._formats.expt import Experiment
from exabragg._native._model import InputError


class Calibration:
    """The user's gain and pedestal; where none is given, those of the maps or else the panels."""

    def __init__(
        self, layout: Layout, maps: Maps, gain: ArrayLike | None, pedestal: ArrayLike | None
    ) -> None:
        self._layout, self._maps = layout, maps
        self._gain = self._correction("gain", gain)
        self._pedestal = self._correction("pedestal", pedestal)
        if self._gain is not None and not np.any(self._gain > 0):
            raise InputError(f"gain = {reprlib.repr(gain)}: give counts per photon, over 0")

    def photons(
        self,
        experiment: Experiment,
        pixels: Integers,
        values: Floats,
        readout: Floats,
        *,
        raw: bool,
    ) -> Floats:
        """Converts values to photons, with NaN where a value is not trusted.

        Args:
            readout: Each panel's trusted range, gain and pedestal.
            raw: False if DIALS has already applied that gain and pedestal to the values.
        """
        alike = (readout == readout[0]).all()
        rows = readout[0] if alike else readout.T[:, self._layout.panels_of(pixels)]
        least, greatest, gain, pedestal = rows
        gain = np.where(gain > 0, gain, 1)
        counts = values
        if not raw:
            counts, gain, pedestal = values * gain + pedestal, np.ones(()), np.zeros(())
        trusted = (least >= greatest) | ((least <= counts) & (counts <= greatest))
        trusted &= ~self._maps.bad(experiment, pixels)
        gain = self._at(experiment, "gain", self._gain, pixels, gain)
        pedestal = self._at(experiment, "pedestal", self._pedestal, pixels, pedestal)
        return (values - pedestal) / np.where(trusted & (gain > 0), gain, np.nan)

    def _correction(self, key: str, given: ArrayLike | None) -> NDArray[Any] | None:
        """Checks a gain or a pedestal, which is one number or one for each pixel."""
        if given is None:
            return None
        if np.ndim(given) == 0:
            return np.array(number(key, given))  # type: ignore[arg-type]
        return np.concatenate(list(self._layout.split(key, np.asarray(given))), axis=None)

    def _at(
        self,
        experiment: Experiment,
        kind: Kind,
        given: NDArray[Any] | None,
        pixels: Integers,
        default: Floats,
    ) -> Floats:
        correction = self._maps.image(experiment, kind) if given is None else given
        if correction is None:
            return default
        return np.asarray(correction[pixels] if correction.ndim else correction, np.float64)
