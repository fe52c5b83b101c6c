"""The truth's partialities agree with the photons that are rendered."""

from dataclasses import replace

import numpy as np
import pytest

from exabragg import Beam, Crystal, Detector, Panel, Scan, Simulator, Spectrum, StructureFactors
from exabragg._datasets.truth.reflections import render
from exabragg._simulation.shot import Shot
from small_jobs import equal_amplitudes, reflections_of

pytestmark = pytest.mark.filterwarnings("ignore:.*too coarse", "ignore:.*divergence_mrad has 12")

AMPLITUDES = equal_amplitudes(12)
PIXEL_MM, DISTANCE_MM, SIZE = 0.25, 40, 200
BAND = Spectrum.gaussian(energy_eV=9000, bandwidth_eV=150, channels=5)
NORMAL = {"mosaic_spread_deg": (0.1, 0.2, 0.3), "mosaic_method": "normal"}
LINES = {"wavelengths_A": [1.37, 1.39], "weights": [1, 2]}
DRAWN = {"domain_size_A": 120, "mosaic_spread_deg": 0.3, "mosaic_domains": 4}
CASES = {
    "normal": ("continuous", {}, NORMAL),
    "spiral": ("continuous", {}, {"mosaic_spread_deg": 0.3}),
    "divergence": ("continuous", {"divergence_mrad": (12, 3)}, {}),
    "channels": ("continuous", {"spectrum": BAND}, {}),
    "domains": ("discrete", LINES, DRAWN),
    "tophat": ("discrete", {}, {"domain_size_A": 60, "shape": "tophat"}),
}
SPIKES = Spectrum(energies_eV=8900 + 20 * np.arange(9), weights=[1, 0, 3, 9, 1, 0, 6, 2, 1])
STILLS = {
    "spikes": ("continuous", {"spectrum": SPIKES}, {"domain_size_A": 1000}),
    "a hundred domains": ("discrete", {}, DRAWN | {"domain_size_A": 500, "mosaic_domains": 100}),
    "many domains": ("discrete", {}, DRAWN | {"domain_size_A": 300, "mosaic_domains": 30}),
}


def strips(count):
    """One square, cut into panels that touch."""
    half, width = SIZE * PIXEL_MM / 2, SIZE // count
    axes = {"fast_axis": (1, 0, 0), "slow_axis": (0, 1, 0), "pixel_size_mm": PIXEL_MM}
    return Detector(
        [
            Panel(origin_mm=(x * PIXEL_MM - half, -half, -DISTANCE_MM), size=(width, SIZE), **axes)
            for x in range(0, SIZE, width)
        ]
    )


def shot_of(case, scan=None, edge_A=14):
    method, beam, crystal = (CASES | STILLS)[case]
    energy = {} if beam.keys() & {"spectrum", "wavelengths_A"} else {"energy_eV": 9000}
    cell = {"unit_cell": (edge_A, 15, 17, 80, 95, 105), "orientation": "random", "seed": 2}
    discrete = method == "discrete"
    return Shot(
        Beam(fluence_per_m2=1e24, kahn_factor=0, **energy, **beam),
        (Crystal(**cell, **{"domain_size_A": 2000} | crystal),),
        scan=scan
        and Scan(**scan, **({"steps": 4 if case == "domains" else 10} if discrete else {})),
        oversample=(2 if scan else 8) if discrete else 1,
        method=method,
    )


def places_mm(table, count=1):
    pixels = table["centroid_px"] + np.outer(table["panel"], (SIZE // count, 0))
    return (pixels - SIZE / 2) * PIXEL_MM


@pytest.mark.parametrize("case", CASES)
def test_a_frame_has_the_share_of_the_photons_that_its_partiality_says(case):
    width = -1 if case == "spiral" else 1
    scans = [
        {"axis": (1, 0, 0.1), "start_deg": 355 + n * width, "width_deg": width} for n in range(12)
    ]
    detector = strips(8)
    frames = [reflections_of(shot_of(case, scan), detector, AMPLITUDES) for scan in scans]
    table = np.concatenate(frames)
    ends = np.concatenate([frames[0], frames[-1]])
    checked = 0
    for index in {*map(tuple, table["miller_index"])}:
        rows = table[(table["miller_index"] == index).all(axis=1)]
        cut = ends["photons"][(ends["miller_index"] == index).all(axis=1)].sum()
        if cut < 1e-5 * rows["photons"].sum() and np.abs(places_mm(rows, 8)).max() < 22:
            checked += 1
            assert rows["partiality"].sum() == pytest.approx(1, abs=2e-3)
            shares = rows["photons"] / rows["photons"].sum()
            assert rows["partiality"] == pytest.approx(shares, abs=0.01)
    assert checked >= 8


@pytest.mark.parametrize("turns", [1, 2])
def test_a_frame_of_whole_turns_has_each_passage_whole(turns):
    scan = {"axis": (1, 0, 0), "start_deg": 10, "width_deg": 360 * turns}
    table = reflections_of(shot_of("divergence", scan), strips(1), equal_amplitudes(1))
    indices, counts = np.unique(table["miller_index"], axis=0, return_counts=True)
    assert len(indices) == 26
    assert np.count_nonzero(counts == 2) > 20
    for index in indices:
        mine = (table["miller_index"] == index).all(axis=1)
        assert table["partiality"][mine].sum() == pytest.approx(2 * turns)


@pytest.mark.parametrize("case", [*CASES, *STILLS])
def test_a_still_has_that_share_of_the_photons_at_the_peak_of_its_rocking_curve(case):
    """The crystal is turned through each curve, in stills 0.04° apart."""
    shot = shot_of(case, edge_A=30)
    shot.oversample = 4 if shot.method == "discrete" else 1
    indices = [
        (h, k, m) for h, k, m in AMPLITUDES.indices.tolist() if 20 < h * h / 4 + k * k + m * m < 30
    ]
    simulator = Simulator(strips(1), StructureFactors(indices, [100] * len(indices)))
    steps = {"steps": 1} if shot.method == "discrete" else {}
    scans = (Scan(axis=(1, 0, 0), start_deg=0.04 * n, width_deg=0, **steps) for n in range(200))
    table = np.concatenate(
        [
            render(simulator, replace(shot, scan=scan, number=n), reflections=True)[1]()
            for n, scan in enumerate(scans)
        ]
    )
    assert 0 <= table["partiality"].min() < table["partiality"].max() <= 1
    checked = 0
    for index in np.unique(table["miller_index"], axis=0):
        rows = table[(table["miller_index"] == index).all(axis=1)]
        shares = rows["photons"] / rows["photons"].max()
        whole = not (shares[(rows["shot"] == 0) | (rows["shot"] == 199)] > 0.01).any()
        if whole and np.abs(places_mm(rows)).max() < 23 and np.count_nonzero(shares > 0.5) > 4:
            checked += 1
            assert rows["partiality"] == pytest.approx(shares, abs=0.04)
    assert checked >= 3
