"""simtbx's helpers for spectra, on spectra whose answers are known."""

import numpy as np
import pytest

from exabragg import InputError
from exabragg.exascale.diffBragg_utils import load_spectra_file
from exabragg.exascale.utils import downsample_spectrum

ENERGIES = np.linspace(9450, 9550, 2001)


def peak(centre_eV, sigma_eV, energies=ENERGIES):
    return np.exp(-(((energies - centre_eV) / sigma_eV) ** 2) / 2)


def test_bins_are_summed_and_the_weak_ones_dropped():
    fluences = [1, 1, 5, 5, 4, 6, 10, 20]
    energies, fluxes = downsample_spectrum(np.arange(8), fluences, total_flux=100, nbins=4)
    assert energies == pytest.approx([2.625, 4.375, 6.125], abs=1e-5)
    assert fluxes == pytest.approx([20, 20, 60])


def test_spikes_are_kept_at_their_peaks_and_the_dip_between():
    fluences = peak(9498, 1) + peak(9502, 1) + 1e-3 * (-1) ** np.arange(2001)
    energies, fluxes = downsample_spectrum(ENERGIES, fluences, method=1)
    assert energies == pytest.approx([9498, 9500, 9502])
    assert fluxes / fluxes[0] == pytest.approx([1, 2 * np.exp(-2), 1], abs=2e-3)


def test_smoothing_takes_off_a_sloping_baseline():
    fluences = peak(9500, 8) + 0.01 * (ENERGIES - 9400)
    energies, fluxes = downsample_spectrum(ENERGIES, fluences, 1, method=2)
    assert energies == pytest.approx(np.arange(9450.5, 9549))
    assert fluxes == pytest.approx(peak(9500, 8, energies) / (8 * np.sqrt(2 * np.pi)), abs=2e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": 3}, "method = 3"),
        ({"method": 1, "ev_width": 0.1}, "ev_width = 0.1"),
        ({"method": 2, "method2_param": {"tails": 3}}, "tails"),
        ({"method": 2, "method2_param": {"delta_en": 0.01}}, "delta_en = 0.01"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        downsample_spectrum(ENERGIES, peak(9500, 8), **options)


def test_a_lam_file_is_read_by_strides(tmp_path):
    (path := tmp_path / "pink.lam").write_text("wavelength, weight\n1.0,1\n1.1,7\n1.25,3\n")
    assert load_spectra_file(path, 8, 2, as_spectrum=True) == [(1, 2), (1.25, 6)]
    weights, energies = load_spectra_file(path)
    assert weights.tolist() == [1, 7, 3]
    assert energies == pytest.approx(12398.42 / np.array([1, 1.1, 1.25]))
    with pytest.raises(InputError, match="delim = ' '"):
        load_spectra_file(path, delim=" ")
    with pytest.raises(InputError, match="pinkstride"):
        load_spectra_file(path, pinkstride=4)
