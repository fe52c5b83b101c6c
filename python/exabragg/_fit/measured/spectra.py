"""Moves measured spectra to the calibrated wavelength.

A spectrometer gives a spectrum's shape well and its axis poorly, so NXmx keeps the calibrated
wavelength apart from the spectrum, and DIALS indexes with that wavelength.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property

import numpy as np

from exabragg._base.values import note
from exabragg._experiment.spectrum import Spectrum
from exabragg._formats.expt import Experiment
from exabragg._native._model import EV_TIMES_A, InputError

_MOST_FRAMES = 200
_NEGLIGIBLE, _NOTABLE, _ABSURD = 1e-6, 1e-4, 0.1
"""Shifts, as shares of the energy."""


def _mean_eV(spectrum: Spectrum) -> float:
    return float(np.average(spectrum.energies_eV, weights=spectrum.weights))


def _key(experiment: Experiment) -> tuple[str, float] | None:
    """Its file and its wavelength."""
    image, wavelengths_A = experiment.image(), experiment.beam().get("wavelengths_A")
    return (image[0], wavelengths_A[0]) if image and wavelengths_A else None


class SpectrumShifts:
    """The shots of a file that share a wavelength move together, and so keep their own jitter."""

    def __init__(self, experiments: list[Experiment]) -> None:
        self._experiments, self._noted = experiments, False
        self._shifts_eV: dict[tuple[str, float], float] = {}

    @cached_property
    def _frames(self) -> dict[object, set[int]]:
        frames: dict[object, set[int]] = defaultdict(set)
        for experiment in self._experiments:
            if image := experiment.image():
                frames[_key(experiment)].add(image[1])
        return frames

    def moved(
        self, experiment: Experiment, spectrum: Spectrum, read: Callable[[int], Spectrum | None]
    ) -> Spectrum:
        """`read` gives the spectrum of any frame of the experiment's file."""
        if (key := _key(experiment)) is None:
            return spectrum
        energy_eV = EV_TIMES_A / key[1]
        if key not in self._shifts_eV:
            frames = sorted(self._frames[key])
            sample = map(read, frames[:: -(-len(frames) // _MOST_FRAMES)])
            apart_eV = energy_eV - np.array([_mean_eV(each or spectrum) for each in sample])
            # The spectra of a few shots may miss their run's wavelength by their jitter alone.
            error_eV = apart_eV.std() / np.sqrt(max(len(apart_eV) - 1, 1))
            is_off = abs(apart_eV.mean()) > max(2 * error_eV, _NEGLIGIBLE * energy_eV)
            self._shifts_eV[key] = float(apart_eV.mean()) * is_off
        shift_eV = self._shifts_eV[key]
        if abs(shift_eV) > _ABSURD * energy_eV:
            raise InputError(
                f"{experiment.source} has the wavelength of {energy_eV:.0f} eV, but its image has "
                f"a spectrum at {energy_eV - shift_eV:.0f} eV: correct the one that is wrong"
            )
        if abs(shift_eV) > _NOTABLE * energy_eV and not self._noted:
            self._noted = True
            note(
                "%s: spectra are moved by %+.3g eV, to the experiments' wavelength",
                key[0],
                shift_eV,
            )
        return (
            spectrum.replace(energies_eV=spectrum.energies_eV + shift_eV) if shift_eV else spectrum
        )
