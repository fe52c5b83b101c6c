"""Photons by energy: measured, Gaussian, or the spikes of a free-electron laser."""

import math
from functools import lru_cache
from typing import ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.checks import checked_seed, integer_within, number_within
from exabragg._base.random import generator_for
from exabragg._base.values import (
    Floats,
    PathLike,
    Value,
    integer,
    note,
    number,
    numbers,
    optional_number,
    read_only,
)
from exabragg._formats.tables import read_table
from exabragg._native._model import MOST_SOURCES, InputError

ENERGIES_EV = (12.4, 1.2e7)
_KEY = "beam.spectrum"
_WIDEST = 4
"""The continuous method integrates a channel that stays within this factor of its energy."""


class Spectrum(Value):
    """Relative numbers of photons in channels.

    Args:
        energies_eV: The centre of each channel, in any order.
        weights: The photons in each channel.
    """

    _FLAGS: ClassVar = {"_picked_channels": ()}
    _picked_channels = False
    """Whether nobody gave the number of channels, so that the discrete method may divide them."""

    def __init__(self, *, energies_eV: ArrayLike, weights: ArrayLike) -> None:
        self.energies_eV = numbers(f"{_KEY}.energies_eV", energies_eV, -1)
        self.weights = numbers(f"{_KEY}.weights", weights, len(self.energies_eV))
        if not (np.all(self.weights >= 0) and 0 < self.weights.sum() < np.inf):
            raise InputError(f"{_KEY}.weights: give finite numbers from 0 up, not all of them 0")
        for energy in (self.energies_eV.min(), self.energies_eV.max()):
            checked_energy(f"{_KEY}.energies_eV", energy)
        self._native = None

    @classmethod
    def from_file(cls, path: PathLike, *, column: int | None = None) -> Self:
        """Reads lines `eV weight ...`. Negative weights are set to 0.

        Args:
            path: A text table.
            column: Which of the spectra after the energy, from 1; needed if there are several.
        """
        energies, spectra = read_spectra(path, column)
        if len(spectra) > 1:
            raise InputError(
                f"{_KEY}.file: {path} holds {len(spectra)} spectra: "
                "give column, which counts from 1 and leaves out the energy"
            )
        return cls(energies_eV=energies, weights=spectra[0])

    @classmethod
    def gaussian(
        cls,
        *,
        energy_eV: float,
        bandwidth_eV: float,
        channels: int | None = None,
        channel_width_eV: float | None = None,
    ) -> Self:
        """A Gaussian about `energy_eV`, whose full width at half maximum is `bandwidth_eV`.

        Unless both `channels` and `channel_width_eV` are given, the channels span three
        bandwidths. By default there are 31.
        """
        energies, weights, _ = _envelope(energy_eV, bandwidth_eV, channels, channel_width_eV)
        picked = channels is None and channel_width_eV is None
        return cls(energies_eV=energies, weights=weights)._twin(_picked_channels=picked)

    @classmethod
    def sase(
        cls,
        *,
        energy_eV: float,
        bandwidth_eV: float,
        channels: int | None = None,
        channel_width_eV: float | None = None,
        spike_width_eV: float = 0.5,
        seed: int | np.random.Generator = 0,
    ) -> Self:
        """One pulse of a free-electron laser: random spikes whose mean is `gaussian`.

        The field is white noise under a Gaussian pulse, as in the partial-coherence method.
        `spike_width_eV` is the full width at half maximum of the spikes' autocorrelation.
        """
        mean, pulse = _laser(
            number(f"{_KEY}.energy_eV", energy_eV),
            number(f"{_KEY}.bandwidth_eV", bandwidth_eV),
            None if channels is None else integer(f"{_KEY}.channels", channels),
            optional_number(f"{_KEY}.channel_width_eV", channel_width_eV),
            number(f"{_KEY}.spike_width_eV", spike_width_eV),
        )
        if not isinstance(seed, np.random.Generator):
            seed = generator_for(checked_seed(f"{_KEY}.seed", seed))
        weights = read_only(mean.weights * pulse.spikes(seed))
        picked = channels is None and channel_width_eV is None
        like = mean if cls is Spectrum else cls(energies_eV=mean.energies_eV, weights=weights)
        return cast(Self, like._twin(weights=weights, _picked_channels=picked))

    def rebinned(
        self,
        *,
        channel_width_eV: float | None = None,
        channels: int | None = None,
        energy_eV: float | None = None,
    ) -> Self:
        """The same photons in even channels. An old channel reaches halfway to its neighbours.

        Args:
            channel_width_eV, channels: With one of them, the channels cover the whole spectrum.
                With both they are a window, and photons outside it are left out.
            energy_eV: The middle of the channels; for a window, by default the mean energy.
        """
        if channel_width_eV is None and channels is None:
            raise InputError(f"{_KEY}: to rebin, give channel_width_eV, channels or both")
        edges, below = self._cumulative()
        if energy_eV is not None:
            middle = checked_energy(f"{_KEY}.energy_eV", energy_eV)
        elif channel_width_eV is None or channels is None:
            middle = (edges[0] + edges[-1]) / 2
        else:
            middle = float(np.average(self.energies_eV, weights=self.weights))
        span = 2 * max(edges[-1] - middle, middle - edges[0])
        offsets, width = _grid(span, channels, channel_width_eV)
        new_edges = middle + np.append(offsets - width / 2, offsets[-1] + width / 2)
        weights = np.diff(np.interp(new_edges, edges, below)).clip(min=0)
        if not weights.any():
            raise InputError(
                f"{_KEY}.energy_eV = {middle:g}: these channels hold no photons; "
                f"the spectrum runs from {edges[0]:g} to {edges[-1]:g} eV"
            )
        return type(self)(energies_eV=middle + offsets, weights=weights)

    def _bounds_eV(self) -> Floats:
        """Each channel's lowest and highest energy. A lone energy is a line, and has no row."""
        bounds, wide = _bounds(self.energies_eV.tobytes())
        for place, (low, high) in wide.items():
            if self.weights[place] > 0:
                raise InputError(
                    f"{_KEY}: the channel at {self.energies_eV[place]:g} eV would reach from "
                    f"{low:g} to {high:g} eV: give narrower channels, or list "
                    "separate lines as beam.wavelengths_A and beam.weights"
                )
        return bounds

    def _divided(self, parts: int) -> Self:
        """The same photons, with each channel cut into equal parts."""
        low, high = self._bounds_eV().T[:, :, np.newaxis]
        energies = low + (high - low) * (np.arange(parts) + 0.5) / parts
        return type(self)(energies_eV=energies.ravel(), weights=self.weights.repeat(parts))

    def _cumulative(self) -> tuple[Floats, Floats]:
        """The edges of the channels, and the photons below each."""
        centres, channel = np.unique(self.energies_eV, return_inverse=True)
        if len(centres) < 2:
            raise InputError(f"{_KEY} has one energy, so it cannot be rebinned")
        return _edges(centres), np.append(0, np.bincount(channel, self.weights).cumsum())


@lru_cache(maxsize=4)
def _bounds(energies_eV: bytes) -> tuple[Floats, dict[int, list[float]]]:
    """The channels' bounds. Any that is too wide becomes a line, and is listed with its own."""
    energies = np.frombuffer(energies_eV)[:, np.newaxis]
    centres, channel = np.unique(energies.ravel(), return_inverse=True)
    if len(centres) < 2:
        return np.empty((0, 2)), {}
    bounds = _edges(centres)[channel[:, np.newaxis] + (0, 1)]
    wide = ((bounds < energies / _WIDEST) | (bounds > energies * _WIDEST)).any(axis=1)
    listed = dict(zip(np.flatnonzero(wide).tolist(), bounds[wide].tolist(), strict=True))
    bounds[wide] = energies[wide]
    return read_only(bounds), listed


def _edges(centres: Floats) -> Floats:
    """Channels meet halfway between their rising centres, and the end ones reach as far out."""
    outer = 2 * centres[[0, -1]] - centres[[1, -2]]
    padded = np.concatenate([outer[:1], centres, outer[1:]])
    return (padded[1:] + padded[:-1]) / 2


def checked_energy(key: str, energy_eV: float) -> float:
    given = number(key, energy_eV)
    if 1 <= given < ENERGIES_EV[0]:
        raise InputError(f"{key} = {given:g}: give eV, so that {given:g} keV is {1000 * given:g}")
    return number_within(key, given, *ENERGIES_EV)


def read_spectra(path: PathLike, column: int | None) -> tuple[Floats, Floats]:
    """The energies of a file, and its weights as [spectrum, channel]: all, or one column."""
    table = read_table(f"{_KEY}.file", path, "eV weight", more=True)
    energies = table.column("eV")
    table.require(
        energies >= 100,
        "has no energy in eV: convert keV or Å, or add a header such as `energy (keV) weight`",
    )
    words = [heading.word for heading in table.headings]
    places = [place for place in range(len(words)) if place != words.index("eV")]
    if column is not None:
        places = [places[integer_within(f"{_KEY}.column", column, 1, len(places)) - 1]]
    chosen = [place for place in places if words[place] in ("weight", None)]
    if not chosen:
        raise InputError(
            f"{_KEY}.column = {column}: in {path} that is {table.headings[places[0]].label!r}, "
            "which is no spectrum: give another"
        )
    spectra = table.values[:, chosen].T
    lit = (spectra > 0).any(axis=1)
    if not lit.all():
        empty = column or lit.argmin() + 1
        raise InputError(f"{table.source}: spectrum {empty} has no weight above 0")
    if negative := np.count_nonzero(spectra < 0):
        note(f"{table.source}: {negative} of {spectra.size} weights are negative, and are set to 0")
    return energies, spectra.clip(min=0)


def _grid(span: float, channels: int | None, width: float | None) -> tuple[Floats, float]:
    """Offsets of even channels from their middle, and their width; what is missing fills `span`."""
    key = f"{_KEY}.channel_width_eV"
    if width is not None and channels is None:
        width = number_within(key, width, span / MOST_SOURCES, 1e6)
        channels = math.ceil(span / width - 1e-9)
    count = integer_within(
        f"{_KEY}.channels", 31 if channels is None else channels, 1, MOST_SOURCES
    )
    width = span / count if width is None else number_within(key, width, 1e-9, 1e6)
    return (np.arange(count) - (count - 1) / 2) * width, width


def _envelope(
    energy: float, bandwidth: float, channels: int | None, width: float | None
) -> tuple[Floats, Floats, float]:
    energy = checked_energy(f"{_KEY}.energy_eV", energy)
    bandwidth = number_within(f"{_KEY}.bandwidth_eV", bandwidth, 1e-6, energy / 2)
    offsets, width = _grid(3 * bandwidth, channels, width)
    exponents = (2 * offsets / bandwidth) ** 2
    return energy + offsets, np.exp2(exponents.min() - exponents), width


class _Pulse:
    """A Gaussian pulse, whose spikes are `spike_width` channels wide."""

    def __init__(self, channels: int, spike_width: float) -> None:
        fine = math.ceil(3 / spike_width)
        # A transform is periodic: the padding keeps the first and the last channel independent.
        padding = min(math.ceil(3 * spike_width * fine), 8 * channels * fine)
        times = np.fft.fftfreq(1 << (channels * fine + padding).bit_length(), 1 / fine)
        pulse = np.exp(-((np.pi * spike_width * times) ** 2) / math.log(16))
        # It acts on real and imaginary parts, and makes the mean power of a channel 1.
        self._envelope = np.repeat(pulse / math.sqrt(2 * fine * pulse @ pulse), 2)
        self._channels, self._fine = channels, fine

    def spikes(self, generator: np.random.Generator) -> Floats:
        """Draws a factor of mean 1 for each channel."""
        noise = generator.standard_normal(len(self._envelope))
        noise *= self._envelope
        field = noise.view(np.complex128)
        np.fft.fft(field, out=field)
        parts = noise[: 2 * self._channels * self._fine].reshape(self._channels, -1)
        factors: Floats = np.vecdot(parts, parts)
        return factors


@lru_cache(maxsize=4)
def _laser(
    energy: float,
    bandwidth: float,
    channels: int | None,
    width: float | None,
    spike: float,
) -> tuple[Spectrum, _Pulse]:
    """Gives what all the pulses of one laser share."""
    energies, weights, width = _envelope(energy, bandwidth, channels, width)
    number_within(f"{_KEY}.spike_width_eV", spike, len(energies) * width / MOST_SOURCES, 1e6)
    return Spectrum(energies_eV=energies, weights=weights), _Pulse(len(energies), spike / width)
