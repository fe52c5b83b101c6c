"""The incident beam."""

import math
from functools import lru_cache
from statistics import NormalDist
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.checks import (
    Count,
    Method,
    count_or_auto,
    integer_within,
    number_within,
    one_or_each,
    refuse_count,
    refuse_unused,
    the_one_given,
)
from exabragg._base.values import Floats, instance, number, numbers, read_only
from exabragg._experiment.experiment_model import ExperimentModel
from exabragg._experiment.spectrum import Spectrum, checked_energy
from exabragg._native import _model
from exabragg._native._model import FWHM_PER_SIGMA, InputError

MOST_FAN_STEPS = 1000
_FEWEST_PICKED_STEPS = 5


class Beam(ExperimentModel):
    """Sources that add incoherently.

    Give one of `energy_eV`, `wavelength_A`, `spectrum` and `wavelengths_A`, and one of `photons`
    and `fluence_per_m2`. The beam keeps them as `wavelengths_A`, `weights` and `fluence_per_m2`.

    Args:
        spectrum: Channels, which the beam also keeps. The continuous method fills their widths.
        wavelengths_A: Lines, one for each source, in any order.
        weights: Relative, one for each of `wavelengths_A`; equal by default.
        photons: In one exposure; needs `spot_size_um`.
        spot_size_um: The side of a uniform square beam, or [width, height].
        fluence_per_m2: Photons, of all sources together.
        direction: The direction of travel.
        directions: One for each source, in place of `direction`.
        divergence_mrad: The full width at half maximum of a Gaussian, or [horizontal, vertical].
        divergence_steps: The directions along each of the two. A number chooses the discrete
            method, which otherwise picks enough.
        kahn_factor: The degree of polarization, from 0 to 1; that of a synchrotron by default.
        polarization_axis: The electric vector; x by default, or z for a beam along x.
    """

    _TABLE = "beam"
    _ALTERNATIVES = ("energy_eV", "wavelength_A", "photons")
    _FLAGS: ClassVar = {
        "_counts_photons": ("photons", "fluence_per_m2"),
        "_picked_axis": ("polarization_axis",),
    }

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
    ) -> None:
        self.wavelengths_A, self.weights = _channels(
            energy_eV, wavelength_A, spectrum, wavelengths_A, weights
        )
        self.spectrum = spectrum
        self.spot_size_um = (
            None
            if spot_size_um is None
            else one_or_each("beam.spot_size_um", spot_size_um, 2, 1e-4, 1e6)
        )
        the_one_given("beam", fluence_per_m2=fluence_per_m2, photons=photons)
        self._counts_photons = photons is not None
        if photons is not None:
            area = self._area_m2("beam.photons")
            self.fluence_per_m2 = number_within("beam.photons", photons, 0, 1e30) / area
        elif fluence_per_m2 is not None:
            self.fluence_per_m2 = number("beam.fluence_per_m2", fluence_per_m2)
        self.direction = numbers("beam.direction", direction, 3)
        if not 0 < sum(x * x for x in self.direction.tolist()) < np.inf:
            raise InputError(
                f"beam.direction = {self.direction.tolist()}: give a finite vector that is not zero"
            )
        self.directions = (
            None
            if directions is None
            else numbers("beam.directions", directions, len(self.wavelengths_A), 3)
        )
        self.divergence_mrad = self.divergence_steps = None
        if divergence_mrad is None:
            refuse_unused("beam", "without divergence_mrad", divergence_steps=divergence_steps)
        else:
            the_one_given("beam", directions=directions, divergence_mrad=divergence_mrad)
            self.divergence_mrad = one_or_each("beam.divergence_mrad", divergence_mrad, 2, 0, 500)
            key = "beam.divergence_steps"
            if isinstance(divergence_steps, str):
                count_or_auto(key, divergence_steps, MOST_FAN_STEPS)
            elif divergence_steps is not None:
                self.divergence_steps = integer_within(key, divergence_steps, 2, MOST_FAN_STEPS)
        self.kahn_factor = number("beam.kahn_factor", kahn_factor)
        self._picked_axis = polarization_axis is None
        if polarization_axis is None:
            is_along_x = abs(self._forward[0]) > 0.9 * math.hypot(*self._forward)
            polarization_axis = (0, 0, 1) if is_along_x else (1, 0, 0)
        self.polarization_axis = numbers("beam.polarization_axis", polarization_axis, 3)
        self._natives: dict[Method, _model.Beam] = {}
        self._native = self._model_of(*self._lines())
        """It lacks the divergence and the channels' widths, which `_native_for` adds."""
        if self.divergence_steps is not None:
            self._native_for("discrete")

    @property
    def mean_energy_eV(self) -> float:
        """The weighted mean photon energy."""
        return float(mean_energies_eV(self.wavelengths_A, self._all_weights))

    @property
    def _all_weights(self) -> Floats:
        return np.ones(len(self.wavelengths_A)) if self.weights is None else self.weights

    @property
    def _forward(self) -> tuple[float, ...]:
        return tuple((self.direction if self.directions is None else self.directions[0]).tolist())

    @property
    def _is_integrable(self) -> bool:
        """Whether the continuous method takes its divergence."""
        widths = self.divergence_mrad
        return widths is None or max(widths.tolist()) <= _model.CONTINUOUS_DIVERGENCE_RANGE_MRAD[1]

    @property
    def _fan_steps(self) -> int:
        return self.divergence_steps or _FEWEST_PICKED_STEPS

    def _directions_of(self, steps: int) -> int:
        """The size of the fan that samples its divergence in so many steps."""
        widths = self.divergence_mrad
        return 1 if widths is None else int(steps ** np.count_nonzero(widths))

    def replace(self, **changes: Any) -> Self:
        """A copy with some arguments changed. A new argument displaces its alternatives.

        New `weights` keep a spectrum's channels, and new `wavelengths_A` are lines.
        """
        displaced: dict[str, Any] = {}
        if any(changes.get(name) is not None for name in ("energy_eV", "wavelength_A", "spectrum")):
            displaced |= {"spectrum": None, "wavelengths_A": None, "weights": None}
        elif changes.keys() & {"spectrum", "wavelengths_A"}:
            lines = {"wavelengths_A": self.wavelengths_A, "weights": self.weights}
            displaced |= {"spectrum": None, **lines}
        elif "weights" in changes and self.spectrum is not None:
            weights, count = changes.pop("weights"), len(self.wavelengths_A)
            weights = np.ones(count) if weights is None else numbers("beam.weights", weights, count)
            displaced["spectrum"] = self.spectrum.replace(weights=weights)
        if self._picked_axis:
            displaced["polarization_axis"] = None
        if "photons" in changes:
            displaced["fluence_per_m2"] = None
        if changes.get("divergence_mrad", 0) is None:
            displaced["divergence_steps"] = None
        return super().replace(**displaced | changes)

    def _pulsed(self, spectrum: Spectrum | None, factor: float) -> Self:
        """Works like `replace` with a spectrum, if any, and a factor on the fluence, but sooner."""
        fluence = self.fluence_per_m2 * factor
        if spectrum is None:
            spectrum, wavelengths_A, weights = self.spectrum, self.wavelengths_A, self.weights
        else:
            wavelengths_A, weights = _lines_of(spectrum)
        return self._twin(
            spectrum=spectrum,
            wavelengths_A=wavelengths_A,
            weights=weights,
            fluence_per_m2=fluence,
            _native=self._native.with_lines(
                wavelengths_A, () if weights is None else weights, fluence
            ),
            _natives={},
        )

    def _arguments(self) -> dict[str, Any]:
        lines = {} if self.spectrum is None else {"wavelengths_A": None, "weights": None}
        return super()._arguments() | lines

    def _native_for(self, method: Method) -> _model.Beam:
        if method not in self._natives:
            self._natives[method] = (
                self._continuous() if method == "continuous" else self._discrete()
            )
        return self._natives[method]

    def _discrete(self) -> _model.Beam:
        return self._native if self.divergence_mrad is None else self._model_of(*self._sources())

    def _continuous(self) -> _model.Beam:
        refuse_count("beam.divergence_steps", self.divergence_steps)
        return self._native.with_distributions(
            np.empty((0, 2)) if self.spectrum is None else self.spectrum._bounds_eV(),
            (0, 0) if self.divergence_mrad is None else self.divergence_mrad,
        )

    def _model_of(self, wavelengths_A: Floats, weights: Floats, directions: Floats) -> _model.Beam:
        polarization = self.kahn_factor, self.polarization_axis.tolist()
        return _model.Beam(wavelengths_A, weights, directions, self.fluence_per_m2, *polarization)

    @property
    def _mean_wavelength_A(self) -> float:
        """The wavelength at the mean energy, which headers and pictures give as the beam's."""
        return _model.EV_TIMES_A / self.mean_energy_eV

    def _area_m2(self, user: str) -> float:
        if self.spot_size_um is None:
            raise InputError(f"{user} needs the beam's area: give beam.spot_size_um")
        return float(math.prod(self.spot_size_um.tolist())) * 1e-12

    def _lines(self) -> tuple[Floats, Floats, Floats]:
        """Wavelengths, weights (none if equal) and directions (one if shared)."""
        weights = np.empty(0) if self.weights is None else self.weights
        directions = self.direction if self.directions is None else self.directions
        return self.wavelengths_A, weights, directions

    def _sources(self) -> tuple[Floats, Floats, Floats]:
        """Gives the discrete method's sources: the lines, in each direction of the divergence."""
        if self.divergence_mrad is None:
            return self._lines()
        weights = self._lines()[1]
        fan = _fan(tuple(self.direction), tuple(self.divergence_mrad), self._fan_steps)
        channels = len(self.wavelengths_A)
        if len(fan) * channels > _model.MOST_SOURCES:
            raise InputError(
                f"beam.divergence_steps: {len(fan)} directions times {channels} wavelengths is "
                f"over {_model.MOST_SOURCES} sources; use fewer of either"
            )
        # Every direction has the whole spectrum, which lets the kernel treat them as a product.
        return (
            np.tile(self.wavelengths_A, len(fan)),
            np.tile(weights, len(fan)),
            np.repeat(fan, channels, axis=0),
        )


def mean_energies_eV(wavelengths_A: Floats, weights: Floats) -> Floats:
    """The weighted means along the last axis."""
    return np.asarray(
        (_model.EV_TIMES_A / wavelengths_A * weights).sum(axis=-1) / weights.sum(axis=-1)
    )


def _lines_of(spectrum: Spectrum) -> tuple[Floats, Floats]:
    return read_only(_model.EV_TIMES_A / spectrum.energies_eV), spectrum.weights


def _channels(
    energy_eV: float | None,
    wavelength_A: float | None,
    spectrum: Spectrum | None,
    wavelengths_A: ArrayLike | None,
    weights: ArrayLike | None,
) -> tuple[Floats, Floats | None]:
    given = the_one_given(
        "beam",
        wavelengths_A=wavelengths_A,
        wavelength_A=wavelength_A,
        energy_eV=energy_eV,
        spectrum=spectrum,
    )
    if wavelengths_A is None:
        refuse_unused("beam", f"with {given}: it belongs to wavelengths_A", weights=weights)
        if energy_eV is not None:
            wavelengths_A = [_model.EV_TIMES_A / checked_energy("beam.energy_eV", energy_eV)]
        elif wavelength_A is not None:
            wavelengths_A = [
                number_within("beam.wavelength_A", wavelength_A, *_model.WAVELENGTH_RANGE_A)
            ]
        else:
            return _lines_of(instance("beam.spectrum", spectrum, Spectrum))
    wavelengths = numbers("beam.wavelengths_A", wavelengths_A, -1)
    if weights is None:
        return wavelengths, None
    return wavelengths, numbers("beam.weights", weights, len(wavelengths))


@lru_cache(maxsize=4)
def _fan(direction: tuple[float, ...], divergence_mrad: tuple[float, ...], steps: int) -> Floats:
    """Directions of equal weight: a Gaussian's quantiles, stretched to have its variance."""
    quantiles = np.array([NormalDist().inv_cdf((i + 0.5) / steps) for i in range(steps)])
    quantiles *= 1e-3 / (FWHM_PER_SIGMA * quantiles.std())
    forward = np.array(direction) / np.linalg.norm(direction)
    across, up = (
        np.outer(np.tan(quantiles * width) if width else 0, axis)
        for width, axis in zip(divergence_mrad, _model.divergence_axes(forward), strict=True)
    )
    fan: Floats = forward + across + up[:, np.newaxis]
    return fan.reshape(-1, 3)
