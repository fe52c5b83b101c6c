"""Jobs that are surely not what was meant get a warning, and their sound neighbours get none."""

import re
import warnings

import numpy as np
import pytest

from commands import run
from exabragg import (
    Beam,
    Crystal,
    Detector,
    InputError,
    InputWarning,
    Scan,
    Simulator,
    Spectrum,
    StructureFactors,
)
from small_jobs import write_job

CELL = (20, 24, 28, 90, 100, 90)
BEAM = Beam(energy_eV=9500, photons=1e12, spot_size_um=2)
CRYSTAL = Crystal(unit_cell=CELL, orientation="random", domain_size_A=50, illuminated_volume_um3=1)


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def warnings_of(beam=BEAM, crystal=CRYSTAL, **options):
    """Those of two shots on one simulator."""
    simulator = Simulator(
        Detector.named("square", size=4, pixel_size_mm=0.2, distance_mm=100),
        StructureFactors([[1, 0, 0], [9, 9, 9]], [5, 5], unit_cell=CELL),
    )
    with warnings.catch_warnings(record=True, action="always", category=InputWarning) as caught:
        for _ in range(2):
            simulator.render(beam, crystal, **options)
    return [str(each.message) for each in caught]


@pytest.mark.parametrize(
    "changes",
    [
        {"energy_eV": 12.66},
        {"wavelength_A": 979.338},
        {"wavelengths_A": [979.338, 980]},
        {"spectrum": Spectrum.gaussian(energy_eV=12.66, bandwidth_eV=1e-5, channels=1)},
    ],
)
def test_kev_given_as_ev(changes):
    (message,) = warnings_of(BEAM.replace(**changes))
    assert "12.66 keV is energy_eV = 12660" in message


def test_energies_that_are_used_pass_and_others_name_the_unit():
    for energy_eV in (700, 12660, 100_000):
        assert not any("eV" in each for each in warnings_of(BEAM.replace(energy_eV=energy_eV)))
    assert "far beyond X-rays" in warnings_of(BEAM.replace(energy_eV=9.5e6))[0]
    with pytest.raises(InputError, match=r"9\.5 keV is 9500"):
        BEAM.replace(energy_eV=9.5)
    with pytest.raises(InputError, match=r"9\.5 keV is 9500"):
        Spectrum.sase(energy_eV=9.5, bandwidth_eV=0.02)


@pytest.mark.parametrize(
    "cell", [(40, 24, 28, 90, 100, 90), (24, 20, 28, 90, 100, 90), (20, 24, 28, 90, 80, 90)]
)
def test_a_cell_far_from_that_of_the_amplitudes(cell):
    (message,) = warnings_of(crystal=[CRYSTAL, CRYSTAL.replace(unit_cell=cell)])
    assert f"cell {list(cell)} is far" in message
    assert f"give crystal.unit_cell = {list(CELL)}" in message


def test_a_cell_that_is_not_quite_isomorphous_passes():
    assert not warnings_of(crystal=CRYSTAL.replace(unit_cell=(21, 23, 28.5, 90, 102, 90)))


def test_a_volume_far_beyond_the_beam():
    (message,) = warnings_of(crystal=CRYSTAL.replace(illuminated_volume_um3=100**3))
    assert "250 mm of crystal along a beam of 2 x 2 µm" in message
    assert not warnings_of(crystal=CRYSTAL.replace(illuminated_volume_um3=2 * 2 * 100))
    wide = BEAM.replace(spot_size_um=500)
    rod = CRYSTAL.replace(domain_size_A=500, illuminated_volume_um3=500 * 500 * 2000)
    assert not warnings_of(wide, rod)


def test_a_series_warns_once_of_what_its_shots_draw(tmp_path, capsys):
    write_job(tmp_path, add="[shots]\ncount = 5\nenergy_eV = {normal = [12.66, 0.01]}")
    assert run("simulate", "job.toml", "-o", "a.h5") == 0
    assert capsys.readouterr().err.count("too soft for diffraction") == 1


@pytest.mark.parametrize(
    "tables",
    [
        "",
        "[noise]\nseed = 1",
        "[noise]\nseed = 1\noffset = 40.3\nread_noise = 3\ngain = 2",
        "[shots]\ncount = 3",
        "[shots]\ncount = 30\nblank_fraction = 0.2",
    ],
)
def test_an_image_without_a_photon(tmp_path, capsys, tables):
    def printed(changes):
        write_job(tmp_path, replace=changes, add=tables)
        assert run("simulate", "job.toml", "-o", "a.h5", "--overwrite") == 0
        return capsys.readouterr().err

    dark = printed({"scale = 1e5": "", "1e24": "1e21"})
    assert dark.count("no photon") == 1
    assert "give crystal.illuminated_volume_um3" in dark
    assert "no photon" not in printed({"scale = 1e5": "illuminated_volume_um3 = 8", "1e24": "1e21"})
    assert "raise beam.photons" in printed({"1e24": "0"})


def test_check_counts_the_directions_of_a_diverging_beam(tmp_path, capsys):
    write_job(
        tmp_path,
        replace={"[1.3]": "[1.3, 1.31]\ndivergence_mrad = [1, 0]"},
        add="[sampling]\noversample = 1",
    )
    assert run("check", "job.toml") == 0
    assert re.search(r"10 sources .*\(5 directions over \[1, 0\] mrad\)", capsys.readouterr().out)


def test_check_shows_the_amplitudes_of_the_first_shot(tmp_path, capsys):
    np.savetxt("g.hkl", [[1, 2, 3, 40], [3, 2, 1, 50]], "%d")
    shots = '[shots]\ncount = 2\nstructure = {list = [1, 0]}\nstructures = [{files = "g.hkl"}]'
    write_job(tmp_path, add=shots)
    assert run("check", "job.toml") == 0
    assert "structure 1 of 0 to 1: 2 reflections" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("size_A", "given", "remedy"),
    [
        (2e3, 1, r'give at least 4, or "auto"'),
        (1e5, 1, r"give at least 19\d(?!, or \"auto)"),
        (1e6, 1, r"it would take 19\d\d, over the limit of 1000"),
    ],
)
def test_advice_on_coarse_sampling_can_be_followed(size_A, given, remedy):
    (message,) = warnings_of(crystal=CRYSTAL.replace(domain_size_A=size_A), oversample=given)
    assert re.search(remedy, message)


@pytest.mark.parametrize(
    ("crystal", "scan", "key"),
    [
        ({"domain_size_A": 1e5}, None, "sampling.oversample"),
        ({"domain_size_A": 1e4}, Scan(axis=(1, 0, 0), start_deg=0, width_deg=3000), "scan.steps"),
        ({"domain_size_A": 1e4, "mosaic_spread_deg": 50}, None, "crystal.mosaic_domains"),
    ],
)
def test_more_samples_than_are_picked_are_refused(crystal, scan, key):
    far = Detector.named("square", size=4, pixel_size_mm=0.2, distance_mm=100, two_theta_deg=40)
    simulator = Simulator(far, StructureFactors([[9, 9, 9]], [5]))
    with pytest.raises(InputError, match=f"{key} would have to be"):
        simulator.render(BEAM, CRYSTAL.replace(**crystal), scan=scan, method="discrete")
