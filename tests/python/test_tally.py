"""The table of reflections is summed by the kernels that render the image."""

from dataclasses import replace

import numpy as np
import pytest

from exabragg import (
    Beam,
    Beamstop,
    Crystal,
    Detector,
    Noise,
    Panel,
    Scan,
    Simulator,
    Spectrum,
    StructureFactors,
    Whitelist,
)
from exabragg._datasets.truth.reflections import render
from exabragg._simulation.shot import Shot
from small_jobs import equal_amplitudes, reflections_of

pytestmark = pytest.mark.filterwarnings("ignore:.*too coarse")

AMPLITUDES = equal_amplitudes(9)
AXES = {"fast_axis": (1, 0, 0), "slow_axis": (0, 1, 0), "pixel_size_mm": 0.5, "size": (37, 70)}
PANELS = [Panel(origin_mm=(x, -17, -35), **AXES) for x in (-18.5, 0)]
DETECTOR = Detector(PANELS)
SENSOR = Detector(PANELS, thickness_mm=0.3, material="Si")
PINK = Spectrum.gaussian(energy_eV=9000, bandwidth_eV=900, channels=10)
SCAN = {"axis": (1, 0, 0), "start_deg": 0, "width_deg": 8}
KINDS = ["sharp", "wide", "gauss", "tophat", "round", "square"]


def shot_of(kind, seed=0, **others):
    """Two lattices in a pink beam, so that spots overlap."""
    sampled = kind not in ("sharp", "wide")
    spots = {
        "sharp": {"domain_size_A": 3000, "mosaic_spread_deg": 0.05},
        "wide": {"domain_size_A": 150, "mosaic_spread_deg": 0.3, "mosaic_method": "normal"},
    }.get(kind, {"cells": (4, 4, 4), "shape": kind, "mosaic_spread_deg": 0.3, "mosaic_domains": 2})
    lattices = tuple(
        Crystal(unit_cell=(20, 22, 25, 90, 100, 90), orientation="random", seed=seed + n, **spots)
        for n in (0, 100)
    )
    return Shot(
        Beam(spectrum=PINK, fluence_per_m2=1e26),
        lattices,
        oversample=2 if sampled else "auto",
        method="discrete" if sampled else "continuous",
        beamstop=Beamstop(radius_mm=2.5, distance_mm=15, arm_width_mm=1),
        **others,
    )


@pytest.mark.parametrize("kind", KINDS)
def test_each_row_is_what_its_reflection_alone_renders(kind):
    seed = KINDS.index(kind)
    scan = Scan(**SCAN, steps=2 if seed > 1 else "auto") if seed % 2 else None
    shot = shot_of(kind, seed, scan=scan)
    simulator = Simulator(SENSOR, AMPLITUDES)
    image, read = render(simulator, shot, reflections=True)
    table = read()
    np.testing.assert_array_equal(image, simulator._render(shot))
    assert table["photons"].sum() == pytest.approx(np.sum(image, dtype=float), rel=1e-6)
    keys = np.column_stack([table["lattice"], table["miller_index"], table["panel"]])
    np.testing.assert_array_equal(keys, np.unique(keys, axis=0))

    slow, fast = np.mgrid[:70, :37] + 0.5
    for row in np.random.default_rng(seed).choice(table, 8):
        alone = Simulator(SENSOR, StructureFactors([row["miller_index"]], [100]))
        own = alone._render(replace(shot, lattices=(shot.lattices[row["lattice"]],)))
        own = np.asarray(own, float)[row["panel"]]
        assert row["photons"] == pytest.approx(own.sum(), rel=1e-5)
        centroid = np.array([(own * fast).sum(), (own * slow).sum()]) / own.sum()
        assert row["centroid_px"] == pytest.approx(centroid, abs=1e-4)
        down, across = np.nonzero(own > 0)
        box = [across.min() - 1, across.max() + 2, down.min() - 1, down.max() + 2]
        np.testing.assert_array_equal(row["box_px"], np.clip(box, 0, [37, 37, 70, 70]))


@pytest.mark.parametrize("kind", ["wide", "gauss"])
def test_the_table_has_the_same_bits_whatever_the_image_is(kind):
    shot = shot_of(kind)
    table = reflections_of(shot, DETECTOR, AMPLITUDES)
    assert len(table) > 100
    noisy = replace(shot, noise=Noise(seed=1), is_numbered=True)
    simulator = Simulator(DETECTOR, AMPLITUDES)
    for _ in range(2):
        image, read = render(simulator, noisy, reflections=True)
        assert read().tobytes() == table.tobytes()
    np.testing.assert_array_equal(image, simulator._render(noisy))
    for options in ({"policy": Whitelist([5, 3])}, {"policy": Whitelist([7]), "exact": True}):
        assert reflections_of(shot, DETECTOR, AMPLITUDES, **options).tobytes() == table.tobytes()


@pytest.mark.parametrize(("fluence", "b_factor"), [(1e2, 0), (1e45, 0), (1e10, -300), (1e40, 600)])
def test_faint_and_bright_rows_keep_their_digits(fluence, b_factor):
    shot = shot_of("sharp")
    usual = reflections_of(shot, DETECTOR, AMPLITUDES)
    lattices = tuple(each.replace(b_factor_A2=b_factor) for each in shot.lattices)
    other = replace(shot, beam=shot.beam.replace(fluence_per_m2=fluence), lattices=lattices)
    table = reflections_of(other, DETECTOR, AMPLITUDES)
    cells = np.array([np.linalg.inv(each._cell) for each in lattices])[usual["lattice"]]
    lengths2 = (np.einsum("nij,nj->ni", cells, usual["miller_index"]) ** 2).sum(axis=1)
    expected = usual["photons"] * fluence / 1e26 * np.exp(-b_factor * lengths2 / 2)
    kept = 1e-30  # A pixel's float32 keeps its digits above this.
    assert np.count_nonzero(expected > kept) > 50
    np.testing.assert_allclose(
        table["photons"][table["photons"] > kept], expected[expected > kept], rtol=1e-5
    )


def test_a_table_may_outgrow_the_room_that_it_starts_with():
    cell = {"unit_cell": (300, 300, 300, 90, 90, 90)}
    beam = Beam(energy_eV=9000, fluence_per_m2=1e24)
    shot = Shot(beam, (Crystal(**cell, cells=(2, 2, 2)),), oversample=1, method="discrete")
    detector = Detector.named("square", size=200, pixel_size_mm=0.2, distance_mm=70)
    indices = np.mgrid[-62:63, -62:63, -20:21].reshape(3, -1).T
    simulator = Simulator(detector, StructureFactors(indices, np.full(len(indices), 100)))
    queued = [render(simulator, shot, reflections=True) for _ in range(2)]
    first, second = (read() for _, read in queued)
    assert len(first) > 15_000
    assert first["photons"].sum() == pytest.approx(np.sum(queued[0][0], dtype=float), rel=1e-6)
    later = render(simulator, shot, reflections=True)[1]()
    assert first.tobytes() == second.tobytes() == later.tobytes()


def test_a_shot_whose_spots_miss_the_detector_has_no_rows():
    far = StructureFactors([(90, 0, 0)], [100])
    assert len(reflections_of(shot_of("sharp"), DETECTOR, far)) == 0
    assert len(reflections_of(shot_of("gauss"), DETECTOR, far)) == 0
