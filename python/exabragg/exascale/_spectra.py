"""Spectra, read and thinned by simtbx's rules."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from exabragg._base.values import Floats, PathLike, numbers
from exabragg._native._model import EV_TIMES_A, InputError
from exabragg.exascale._cctbx import as_numpy, module
from exabragg.exascale._settings import one_of, positive, whole

_FILTER = {"filt_freq": 0.07, "filt_order": 3, "tail": 50, "delta_en": 1}
_BASELINE_SAMPLES = 100


def load_spectra_file(
    spec_file: PathLike,
    total_flux: float | None = None,
    pinkstride: int = 1,
    as_spectrum: bool = False,
    delim: str = ",",
) -> Any:
    """Reads a Precognition .lam file: a heading, and then a wavelength in Å and a weight a line.

    It keeps every `pinkstride`th line, and scales the weights to a sum of `total_flux`.

    Returns:
        The weights and the energies in eV; or with `as_spectrum`, pairs for `NBbeam.spectrum`.
    """
    try:
        wavelengths, weights = np.loadtxt(spec_file, delimiter=delim, skiprows=1, ndmin=2).T
    except ValueError as error:
        raise InputError(
            f"spec_file = {spec_file}: give two columns, split by delim = {delim!r} ({error})"
        ) from None
    kept = slice(None, None, whole("pinkstride", pinkstride, 1, len(weights)))
    wavelengths, weights = wavelengths[kept], weights[kept]
    if total_flux is not None:
        weights = _scaled(weights, total_flux)
    if as_spectrum:
        return list(zip(wavelengths.tolist(), weights.tolist(), strict=True))
    return weights, EV_TIMES_A / wavelengths


def downsample_spectrum(
    energies: Any,
    fluences: Any,
    total_flux: float = 1e12,
    nbins: int = 100,
    method: int = 0,
    ev_width: float = 1.5,
    baseline_sigma: float = 3.5,
    method2_param: Mapping[str, float] | None = None,
) -> tuple[Floats, Floats]:
    """Thins a measured spectrum to fewer energies, with fluences that sum to `total_flux`.

    Method 0 sums it into `nbins` bins, and drops those at or below 0.8 of their median. Method 1
    keeps the peaks and dips of spikes `ev_width` wide that stand `baseline_sigma` deviations above
    the ends. Method 2 takes off a sloping baseline, smooths it, and averages it in even bins, as
    `method2_param` says. The last two need SciPy.
    """
    energies = numbers("energies", as_numpy(energies), -1)
    fluences = numbers("fluences", as_numpy(fluences), len(energies))
    if one_of(0, 1, 2)("method", method) == 0:
        energies, fluences = _binned(energies, fluences, whole("nbins", nbins, 1))
    elif method == 1:
        kept = _turning_points(energies, fluences, positive("ev_width", ev_width), baseline_sigma)
        energies, fluences = energies[kept], fluences[kept]
    else:
        for key in method2_param or ():
            one_of(*_FILTER)("a key of method2_param", key)
        energies, fluences = _smoothed(energies, fluences, {**_FILTER, **(method2_param or {})})
    return energies, _scaled(fluences, total_flux)


def _scaled(weights: Floats, total: float) -> Floats:
    if not weights.sum() > 0:
        raise InputError(f"the spectrum's weights sum to {weights.sum()}: give one with photons")
    return weights * (total / float(weights.sum()))


def _binned(energies: Floats, fluences: Floats, count: int) -> tuple[Floats, Floats]:
    limits = energies.min() - 1e-6, energies.max() + 1e-6
    sums, edges = np.histogram(energies, count, limits, weights=fluences)
    kept = sums > 0.8 * np.median(sums)
    return (edges[:-1] + np.diff(edges) / 2)[kept], sums[kept]


def _ends(values: Floats, count: int) -> Floats:
    return np.append(values[:count], values[-count:])


def _turning_points(energies: Floats, fluences: Floats, width_eV: float, sigmas: float) -> Any:
    signal = module("scipy.signal")
    reach = int(width_eV / ((energies[-1] - energies[0]) / len(energies)) / 3)
    if reach < 1:
        raise InputError(f"ev_width = {width_eV}: give three steps or more of rising energies")
    smooth, ends = signal.savgol_filter(fluences, 21, 11), _ends(fluences, _BASELINE_SAMPLES)
    turns = np.union1d(*(signal.argrelmax(way * smooth, order=reach)[0] for way in (1, -1)))
    return turns[fluences[turns] > np.median(ends) + sigmas * ends.std()]


def _smoothed(energies: Floats, fluences: Floats, how: Mapping[str, Any]) -> tuple[Floats, Floats]:
    signal = module("scipy.signal")
    line = np.polyfit(_ends(energies, how["tail"]), _ends(fluences, how["tail"]), 1)
    low_pass = signal.butter(how["filt_order"], how["filt_freq"])
    smooth = signal.filtfilt(*low_pass, fluences - np.polyval(line, energies))
    edges = np.arange(energies.min(), energies.max(), positive("delta_en", how["delta_en"]))
    counts = np.histogram(energies, edges)[0]
    if not counts.all():
        raise InputError(f"delta_en = {how['delta_en']} leaves a bin empty: give a wider one")
    means = np.histogram(energies, edges, weights=smooth)[0] / counts
    return edges[:-1] + np.diff(edges) / 2, means.clip(0)
