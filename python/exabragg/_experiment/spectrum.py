"""Photons by energy: measured, Gaussian, or the spikes of a free-electron laser."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.checks import integer_within
from exabragg._base.values import Floats, PathLike, note
from exabragg._experiment.described import Described, checked
from exabragg._formats.tables import read_table
from exabragg._native._model import DescribedSpectrum, InputError

_KEY = "beam.spectrum"


class Spectrum(Described):
    """Relative numbers of photons in channels.

    Args:
        energies_eV: The centre of each channel, in any order.
        weights: The photons in each channel.
    """

    _KIND, _MAKE = "Spectrum", DescribedSpectrum
    _FLAGS: ClassVar = {"_picked_channels": (), "_is_pulse": ()}
    energies_eV: Floats
    weights: Floats

    def __init__(self, *, energies_eV: ArrayLike, weights: ArrayLike) -> None:
        self._describe(locals())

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
        return cls._of(DescribedSpectrum.gaussian(checked("Gaussian", locals())))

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
        if isinstance(seed, np.random.Generator):
            bits = seed.bit_generator
            has_32_bits = isinstance(bits, np.random.MT19937)
            seed = int(seed.integers(2**63)) if has_32_bits else bits.random_raw() >> 1
        return cls._of(DescribedSpectrum.sase(checked("Sase", locals())))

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
        return self._of(self._described.rebinned(checked("Rebinning", locals())))


def read_spectra(
    path: PathLike, column: int | None, *, key: str = f"{_KEY}.file", allows_dark: bool = False
) -> tuple[Floats, Floats]:
    """The energies of a file, and its weights as [spectrum, channel]: all, or one column."""
    table = read_table(key, path, "eV weight", more=True)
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
    if not (lit.all() or allows_dark):
        empty = column or lit.argmin() + 1
        raise InputError(f"{table.source}: spectrum {empty} has no weight above 0")
    if negative := np.count_nonzero(spectra < 0):
        note(f"{table.source}: {negative} of {spectra.size} weights are negative, and are set to 0")
    return energies, spectra.clip(min=0)
