"""The truth's partialities agree with the photons that are rendered."""

import numpy as np
import pytest

from exabragg import Beam, Crystal, Detector, Panel, Scan, Spectrum
from exabragg._datasets.truth.reflections import reflections_of
from exabragg._simulation.shot import Shot
from small_jobs import equal_amplitudes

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
    method, beam, crystal = CASES[case]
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
    cut = {*map(tuple, frames[0]["miller_index"]), *map(tuple, frames[-1]["miller_index"])}
    checked = 0
    for index in {*map(tuple, table["miller_index"])} - cut:
        rows = table[(table["miller_index"] == index).all(axis=1)]
        if np.abs(places_mm(rows, 8)).max() < 22:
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


@pytest.mark.parametrize("case", CASES)
def test_a_still_has_that_share_of_a_perfect_reflections_photons(case):
    shot = shot_of(case, edge_A=40)
    (crystal,) = shot.lattices
    table = reflections_of(shot, strips(1), AMPLITUDES)
    assert 0 <= table["partiality"].min() < table["partiality"].max() <= 1
    radii = np.linalg.norm(places_mm(table), axis=1)
    kept = (radii > 8) & (radii < 23) & (table["partiality"] > 0.05 * table["partiality"].max())
    assert np.count_nonzero(kept) >= 4

    # The sphere cuts a perfect reflection through its middle, over a solid angle of area times λ².
    two_theta = np.arctan(radii / DISTANCE_MM)
    lengths = np.linalg.norm(table["miller_index"] @ np.linalg.inv(crystal._cell).T, axis=1)
    wavelengths = 2 * np.sin(two_theta / 2) / lengths
    if case != "channels":  # Wide spots and a divergent beam move the centroid.
        wavelengths = shot.beam.wavelengths_A.mean()
    size = crystal.domain_size_A[0]
    area = np.pi * (0.3969 if crystal.shape == "tophat" else 0.63 / 2) / size**2
    electrons = 100 * size**3 / abs(np.linalg.det(crystal._cell))
    perfect = 7.9408e-6 * electrons**2 * (1 + np.cos(two_theta) ** 2) / 2 * area * wavelengths**2
    assert table["photons"][kept] == pytest.approx((table["partiality"] * perfect)[kept], rel=0.03)
