"""The incident beam."""

from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.checks import Count, Method, choice
from exabragg._base.values import Floats, numbers, read_only
from exabragg._experiment.experiment_model import ExperimentModel
from exabragg._experiment.spectrum import Spectrum
from exabragg._native import _model

PROFILES = ("uniform", "gaussian")


class Beam(ExperimentModel):
    """Sources that add incoherently.

    Give one of `energy_eV`, `wavelength_A`, `spectrum` and `wavelengths_A`, and one of `photons`
    and `fluence_per_m2`. The beam keeps them as `wavelengths_A`, `weights` and `fluence_per_m2`.

    Args:
        spectrum: Channels, which the beam also keeps. The continuous method fills their widths.
        wavelengths_A: Lines, one for each source, in any order.
        weights: Relative, one for each of `wavelengths_A`; equal by default.
        photons: In one exposure; needs `spot_size_um`.
        spot_size_um: The beam's side, or [width, height]. For a Gaussian, they are full widths at
            half maximum.
        fluence_per_m2: The photons of all sources, over the width times the height.
        direction: The direction of travel.
        directions: One for each source, in place of `direction`.
        divergence_mrad: The full width at half maximum of a Gaussian, or [horizontal, vertical].
        divergence_steps: The directions along each of the two. A number chooses the discrete
            method, which otherwise picks enough.
        kahn_factor: The degree of polarization, from 0 to 1; that of a synchrotron by default.
        polarization_axis: The electric vector; x by default, or z for a beam along x.
        profile: "uniform", "gaussian", or a picture that spans `spot_size_um`: an array of relative
            fluences, by rows from the top left as seen along the beam.
        aperture_um: The side of an opening that cuts a Gaussian, or [width, height]. The photons
            are those that pass it.
        pulsed: Whether an exposure is over before it does damage, as at a free-electron laser. By
            default it is if the spectrum came from `Spectrum.sase`.
    """

    _KIND, _MAKE, _TABLE = "Beam", _model.DescribedBeam, "beam"
    _PARTS: ClassVar = {"spectrum": Spectrum}
    _ALTERNATIVES = ("energy_eV", "wavelength_A", "photons")
    _FLAGS: ClassVar = {
        "_counts_photons": ("photons", "fluence_per_m2"),
        "_picked_axis": ("polarization_axis",),
    }
    _described: _model.DescribedBeam
    spectrum: Spectrum | None
    spot_size_um: Floats | None
    fluence_per_m2: float
    direction: Floats
    directions: Floats | None
    divergence_mrad: Floats | None
    divergence_steps: int | None
    kahn_factor: float
    polarization_axis: Floats
    profile: str | Floats
    aperture_um: Floats | None
    pulsed: bool | None

    def __init__(
        self,
        *,
        energy_eV: float | None = None,
        wavelength_A: float | None = None,
        spectrum: Spectrum | None = None,
        wavelengths_A: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        photons: float | None = None,
        spot_size_um: ArrayLike | None = None,
        fluence_per_m2: float | None = None,
        direction: ArrayLike = (0, 0, -1),
        directions: ArrayLike | None = None,
        divergence_mrad: ArrayLike | None = None,
        divergence_steps: Count | None = None,
        kahn_factor: float = _model.USUAL_KAHN_FACTOR,
        polarization_axis: ArrayLike | None = None,
        profile: ArrayLike = "uniform",
        aperture_um: ArrayLike | None = None,
        pulsed: bool | None = None,
    ) -> None:
        if isinstance(profile, str):
            choice("beam.profile", profile, choices=PROFILES)
        else:
            profile = numbers("beam.profile", profile, -1, -1)
        self._describe(locals())

    @cached_property
    def wavelengths_A(self) -> Floats:
        """That of each line or channel."""
        return read_only(self._native.wavelengths_A)

    @cached_property
    def weights(self) -> Floats | None:
        """That of each line or channel, or None if they are equal."""
        return read_only(weights) if (weights := self._native.weights).size else None

    @property
    def mean_energy_eV(self) -> float:
        """The weighted mean photon energy."""
        return self._described.mean_energy_eV()

    def replace(self, **changes: Any) -> Self:
        """A copy with some arguments changed. A new argument displaces its alternatives.

        New `weights` keep a spectrum's channels, and new `wavelengths_A` are lines.
        """
        implied: dict[str, Any] = {}
        if all(changes.get(name) is None for name in ("energy_eV", "wavelength_A", "spectrum")):
            if changes.keys() & {"spectrum", "wavelengths_A"}:
                lines = {"wavelengths_A": self.wavelengths_A, "weights": self.weights}
                implied |= {"spectrum": None, **lines}
            elif "weights" in changes and self.spectrum is not None:
                given, count = changes.pop("weights"), len(self.wavelengths_A)
                weights = np.ones(count) if given is None else numbers("beam.weights", given, count)
                implied["spectrum"] = self.spectrum.replace(weights=weights)
        if self._described.picked_axis:
            implied["polarization_axis"] = None
        if changes.get("divergence_mrad", 0) is None:
            implied["divergence_steps"] = None
        return super().replace(**implied | changes)

    @cached_property
    def _native(self) -> _model.Beam:
        """It lacks the divergence and the channels' widths, which `_native_for` adds."""
        return self._described.lines()

    def _native_for(self, method: Method) -> _model.Beam:
        return self._described.resolved(method)

    @property
    def _all_weights(self) -> Floats:
        return np.ones(len(self.wavelengths_A)) if self.weights is None else self.weights

    @property
    def _mean_wavelength_A(self) -> float:
        """The wavelength at the mean energy, which headers and pictures give as the beam's."""
        return _model.EV_TIMES_A / self.mean_energy_eV

    def _sources(self) -> tuple[Floats, Floats, Floats]:
        """The discrete method's wavelengths, weights (none if equal) and directions (or one)."""
        sources = self._native_for("discrete")
        return sources.wavelengths_A, sources.weights, sources.directions
