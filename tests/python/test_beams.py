import logging
import pickle

import numpy as np
import pytest

from exabragg import Beam, InputError, Spectrum
from exabragg._job.loader import Job
from small_jobs import write_job

HC = 12398.419843


def moments(spectrum):
    mean = np.average(spectrum.energies_eV, weights=spectrum.weights)
    return mean, np.sqrt(np.average((spectrum.energies_eV - mean) ** 2, weights=spectrum.weights))


def test_energy_photons_and_spot_size():
    beam = Beam(energy_eV=9500, photons=1e12, spot_size_um=[2, 5])
    assert beam.wavelengths_A == pytest.approx([HC / 9500])
    assert beam.fluence_per_m2 == pytest.approx(1e23)
    changed = pickle.loads(pickle.dumps(beam)).replace(wavelength_A=2, photons=3e12)
    assert changed.mean_energy_eV == pytest.approx(HC / 2)
    assert changed.fluence_per_m2 == pytest.approx(3e23)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"energy_eV": 9.5}, "energy_eV = 9.5"),
        ({"energy_eV": None}, "wavelengths_A is missing.*energy_eV"),
        ({"wavelength_A": 1}, "wavelength_A and beam.energy_eV"),
        ({"weights": [1]}, "weights has no use"),
        ({"photons": 1e12}, "fluence_per_m2 and beam.photons"),
        ({"photons": 1e12, "fluence_per_m2": None}, "give beam.spot_size_um"),
        ({"spot_size_um": np.nan}, "spot_size_um = nan"),
        ({"divergence_steps": 3}, "no use without divergence_mrad"),
        ({"divergence_mrad": -1}, "divergence_mrad = -1"),
        ({"divergence_mrad": 1, "directions": [[0, 0, -1]]}, "one of the two"),
    ],
)
def test_wrong_beams(arguments, message):
    with pytest.raises(InputError, match=message):
        Beam(**{"energy_eV": 9000, "fluence_per_m2": 1} | arguments)


@pytest.mark.parametrize(("widths", "directions"), [((2, 0.5), 16), ((0, 3), 4)])
def test_divergence_has_its_width_and_every_direction_the_whole_spectrum(widths, directions):
    spectrum = {"wavelengths_A": [1, 1.1, 1.2], "weights": [1, 2, 3], "fluence_per_m2": 1}
    beam = Beam(**spectrum, divergence_mrad=widths, divergence_steps=4)
    wavelengths, weights, fan = beam._sources()
    assert wavelengths.tolist() == [1, 1.1, 1.2] * directions
    assert weights.tolist() == [1, 2, 3] * directions
    angles = 1e3 * np.arctan(fan[:, :2] / fan[:, 2:])
    assert angles.mean(axis=0) == pytest.approx([0, 0], abs=1e-12)
    assert 2.35482 * angles.std(axis=0) == pytest.approx(widths, rel=1e-5)


def test_gaussian_spectrum():
    mean, sigma = moments(Spectrum.gaussian(energy_eV=9000, bandwidth_eV=20))
    assert (mean, 2.35482 * sigma) == pytest.approx((9000, 20), rel=5e-3)
    grid = Spectrum.gaussian(energy_eV=9000, bandwidth_eV=20, channels=100, channel_width_eV=1)
    assert grid.energies_eV == pytest.approx(8950.5 + np.arange(100))


def test_sase_spikes_are_exponential_with_their_width_and_average_to_the_envelope():
    shape = {"energy_eV": 9000, "bandwidth_eV": 10, "channel_width_eV": 0.1}
    pulses = [Spectrum.sase(**shape, spike_width_eV=1, seed=seed).weights for seed in range(400)]
    spikes = np.array(pulses) / Spectrum.gaussian(**shape).weights
    assert spikes.mean() == pytest.approx(1, abs=0.03)
    assert np.mean(spikes > 1) == pytest.approx(np.exp(-1), abs=0.02)
    half_width_apart = np.corrcoef(spikes[:, 5:].ravel(), spikes[:, :-5].ravel())[0, 1]
    assert half_width_apart == pytest.approx(0.5, abs=0.03)
    assert np.array_equal(Spectrum.sase(**shape, spike_width_eV=1, seed=7).weights, pulses[7])


@pytest.mark.parametrize("seed", range(10))
def test_rebinning_conserves_photons(seed):
    random = np.random.default_rng(seed)
    spectrum = Spectrum(energies_eV=random.uniform(7000, 7100, 300), weights=random.random(300))
    for grid in ({"channel_width_eV": random.uniform(0.1, 5)}, {"channels": 17 + seed}):
        rebinned = spectrum.rebinned(**grid)
        assert rebinned.weights.sum() == pytest.approx(spectrum.weights.sum(), rel=1e-12)
        assert moments(rebinned)[0] == pytest.approx(moments(spectrum)[0], abs=0.3)


def test_rebinning_shares_a_channel_by_overlap():
    spectrum = Spectrum(energies_eV=[103, 102, 101, 100], weights=[8, 4, 2, 1])
    assert spectrum.rebinned(channels=2).weights == pytest.approx([3, 12])
    window = spectrum.rebinned(channels=2, channel_width_eV=1, energy_eV=101)
    assert window.energies_eV == pytest.approx([100.5, 101.5])
    assert window.weights == pytest.approx([1.5, 3])
    with pytest.raises(InputError, match="hold no photons"):
        spectrum.rebinned(channels=2, channel_width_eV=1, energy_eV=200)


def test_measured_spectra(inputs, caplog):
    path = inputs / "sase_spectra.txt"
    with pytest.raises(InputError, match="10 spectra: give column"):
        Spectrum.from_file(path)
    with caplog.at_level(logging.INFO, "exabragg"):
        spectrum = Spectrum.from_file(path, column=10)
    assert "negative" in caplog.text
    assert np.array_equal(spectrum.weights, np.loadtxt(path)[:, 10].clip(min=0))


@pytest.mark.parametrize(
    ("text", "message"), [("7.1 1\n7.2 2\n", "energy in eV"), ("7100 -1\n7101 0\n", "no weight")]
)
def test_wrong_spectrum_files(tmp_path, text, message):
    (tmp_path / "s.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        Spectrum.from_file(tmp_path / "s.txt")


def job_beam(folder, keys):
    job = write_job(folder, replace={"wavelengths_A = [1.3]": keys})
    return Job(job).shot(0).beam


def test_job_spectra(tmp_path):
    (tmp_path / "s.csv").write_text("eV,a,b\n7000,1,-3\n7001,1,1\n7002,1,2\n7003,1,4\n")
    beam = job_beam(tmp_path, 'spectrum = {file = "s.csv", column = 2, channels = 2}')
    assert HC / beam.wavelengths_A == pytest.approx([7000.5, 7002.5])
    assert beam.weights == pytest.approx([1, 6])
    beam = job_beam(tmp_path, 'spectrum = {shape = "sase", energy_eV = 9e3, bandwidth_eV = 9}')
    assert np.array_equal(beam.weights, Spectrum.sase(energy_eV=9e3, bandwidth_eV=9).weights)
    for keys, message in {
        '{file = "s.csv"}': "2 spectra: give column",
        '{file = "s.csv", seed = 1}': "seed has no use",
        '{shape = "gaussian", energy_eV = 9e3}': "bandwidth_eV",
    }.items():
        with pytest.raises(InputError, match=message):
            job_beam(tmp_path, f"spectrum = {keys}")
