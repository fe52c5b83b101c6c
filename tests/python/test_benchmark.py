import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import exabragg
from exabragg._cli import main
from exabragg._cli.benchmark.accuracy import _at_peak_everywhere, error_of
from exabragg._cli.benchmark.resident import Resident
from exabragg._cli.benchmark.timing import brightest_pixels, measure
from exabragg._cli.benchmark.workloads import WORKLOADS


def small(name):
    workload = WORKLOADS[name]
    return replace(
        workload,
        pixels_across_panel=1 if workload.panels_across > 1 else 40,
        domains=min(workload.domains, 25),
        channels=min(workload.channels, 10),
        scan=workload.scan and workload.scan.replace(steps=4),
        brightest=workload.brightest and 10,
        batch=workload.batch and 2,
        cubic_cell_A=workload.cubic_cell_A and 40,
    )


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr("exabragg._cli.benchmark.accuracy._TERMS", 300_000)
    monkeypatch.setattr("exabragg._cli.benchmark.loops._MOST_REPEATS", 2)


@pytest.fixture(scope="module")
def amplitudes():
    return WORKLOADS["ls49-30"].amplitudes(None)


@pytest.mark.parametrize("name", [name for name, each in WORKLOADS.items() if not each.traced])
def test_every_sampled_workload_is_within_the_error_bound(name, amplitudes):
    measured = measure(small(name), amplitudes, shots=2, budget_seconds=np.inf)
    assert len(measured.seconds) == 2
    assert measured.wall_seconds > 0
    assert 0 < measured.error.share_of_bound < 1
    assert measured.device_bytes >= measured.policy_bytes > 0


@pytest.mark.parametrize("name", ["ls49-continuous", "sweep-spiral", "sweep-sampled"])
def test_traced_photons_pass_the_continuous_method_and_fail_coarse_sampling(name, monkeypatch):
    monkeypatch.setattr("exabragg._cli.benchmark.tracing._PHOTONS", 1 << 17)
    workload = replace(WORKLOADS[name], d_min_A=4)
    error = measure(workload, None, shots=1, budget_seconds=np.inf).error
    assert error.relative > 0
    assert error.share_of_bound < 1 if workload.method == "continuous" else error.relative > 0.1


@pytest.mark.parametrize("name", ["beamline-frame", "xfel", "laue-frame"])
def test_the_spots_of_an_experiment_are_within_the_bound(name, monkeypatch):
    monkeypatch.setattr("exabragg._cli.benchmark.tracing._PHOTONS", 1 << 19)
    workload = replace(WORKLOADS[name], d_min_A=6, detector_name="Pilatus 300K")
    shot = workload.shot(0, (50, 50, 50, 90, 90, 90))
    assert (len(shot.backgrounds) == 2) == (shot.noise is not None) == name.endswith("frame")
    assert 0 < measure(workload, None, shots=1, budget_seconds=np.inf).error.share_of_bound < 1


def test_the_resident_workloads_have_a_spot_in_each_box(amplitudes, capsys):
    resident = Resident(2, amplitudes)
    images = np.reshape(resident.fit_to(resident.observations).images(), (2 * 76, 10, 10))
    assert images[:, 4:6, 4:6].mean() > 5 * images[:, ::9, ::9].mean()
    assert images.max(axis=(1, 2)).min() > 0
    assert main(["benchmark", "resident-gradient", "--lattices", "2", "--shots", "2"]) == 0
    assert "2 lattices of 7,600 pixels: loss and gradient" in capsys.readouterr().out


def test_made_up_amplitudes_fill_a_centred_sphere_and_differ_by_channel(amplitudes):
    volume = 67.2 * 59.8 * 47.2 * np.sin(np.radians(110.3))
    assert len(amplitudes.indices) == pytest.approx(4 / 3 * np.pi * volume / 1.7**3 / 2, rel=0.01)
    assert not (amplitudes.indices[:, :2].sum(axis=1) % 2).any()
    assert np.mean(amplitudes._amplitudes_at(7120) != amplitudes._amplitudes_at(7121)) > 0.99


def test_a_known_error_is_found(amplitudes):
    workload = small("ls49-10")
    detector, shot = workload.detector(), workload.shot(1, amplitudes.unit_cell)
    image = np.asarray(exabragg.Simulator(detector, amplitudes)._render(shot))
    error = error_of(1.01 * image, None, shot, detector, amplitudes)
    assert error.relative == pytest.approx(0.01, rel=1e-3)
    assert error.share_of_bound > 1


def test_the_bounds_second_image_has_the_peak_everywhere():
    panel = exabragg.Detector.named("square", distance_mm=100, size=1, pixel_size_mm=0.1)
    simulator = exabragg.Simulator(panel, exabragg.StructureFactors([[0, 0, 0]], [10]), exact=True)
    centred = exabragg.Beam(wavelength_A=1, fluence_per_m2=1e20)
    tilted = centred.replace(direction=(0.002, 0, -1))
    crystal = WORKLOADS["ls49-30"].shot(1, (50, 60, 70, 90, 90, 90)).lattices[0]
    peak = np.asarray(simulator.render(centred, crystal, oversample=1))
    assert np.asarray(simulator.render(tilted, crystal, oversample=1)) < 1e-6 * peak
    flat = simulator.render(tilted, _at_peak_everywhere(crystal), oversample=1)
    np.testing.assert_allclose(flat, peak, rtol=1e-3)


def test_shoeboxes_are_the_brightest_pixels(amplitudes):
    workload = small("ls49-10")
    simulator = exabragg.Simulator(workload.detector(), amplitudes)
    shot = workload.shot(1, amplitudes.unit_cell)
    image = np.ravel(simulator._render(shot))
    pixels = brightest_pixels(simulator, shot, 20).pixels
    np.testing.assert_array_equal(pixels, np.flatnonzero(image >= np.sort(image)[-20]))
    lit = np.flatnonzero(image)
    more = brightest_pixels(simulator, shot, len(lit) + 20).pixels
    assert len(np.setdiff1d(more, lit)) == 20


def test_the_command_writes_what_it_prints_and_the_script_plots_it(tmp_path, monkeypatch, capsys):
    for name in ("shoeboxes", "water"):
        monkeypatch.setitem(WORKLOADS, name, small(name))
    ours, theirs, plot = (tmp_path / name for name in ("ours.json", "theirs.json", "plot.svg"))
    assert main(["benchmark", "shoeboxes", "water", "--shots", "3", "--json", str(ours)]) == 0
    results = json.loads(ours.read_text())["workloads"]
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[2:]]
    assert [row[0] for row in rows] == list(results) == ["shoeboxes", "water"]
    for name, wall, milliseconds, *_ in rows:
        assert wall == f"{1e3 * results[name]['wall_seconds']:.3f}"
        assert milliseconds == f"{1e3 * sorted(results[name]['seconds'])[1]:.3f}"

    theirs.write_text(json.dumps({"water": 1234 * results["water"]["median_seconds"]}))
    script = Path(__file__).parents[2] / "scripts" / "plot-benchmark"
    subprocess.run([sys.executable, script, ours, "--other", theirs, "-o", plot], check=True)
    assert {"1,234×", WORKLOADS["water"].title} <= set(ElementTree.parse(plot).getroot().itertext())


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (["ls49"], "ls49-30"),
        (["--shots", "0"], "--shots"),
        (["water", "--lattices", "5"], "--lattices"),
        (["--seconds", "nan"], "--seconds"),
        (["--json", "no/such/folder.json"], "--json"),
        (["--model", "missing.pdb"], "missing.pdb"),
    ],
)
def test_a_wrong_call_is_refused(call, named, capsys):
    assert main(["benchmark", *call]) == 2
    assert named in capsys.readouterr().err
