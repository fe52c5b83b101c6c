"""Refinements of simulated stills find the truth. -s prints figures, and --full has more stills."""

import json

import gemmi
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import exabragg
from exabragg._formats.refl import ReflectionTable
from lattices import cell_of, misfit
from merged import TrueIntensities
from stills import FEW, NORMAL, OWN_SYMMETRY, QUICK, Stills, refined_cells, set_cell

DISCRETE = {
    "sampling": "oversample = 6",
    "crystal": 'mosaic_method = "normal"\nmosaic_domains = 200',
}


def errors_of(stills, found, folder):
    """The angle from the true orientation in degrees, and the relative errors of the rest."""
    pairs = zip(refined_cells(folder), stills.truth["cell_vectors_A"], strict=True)
    edges, angles = np.transpose([misfit(*pair) for pair in pairs])
    shots, truth = found.shots, stills.truth
    return {
        "angle": angles,
        "edge": edges,
        "scale": shots["scale_um3"] / truth["volume_um3"] - 1,
        "domain": shots["domain_size_A"] / truth["domain_size_A"].mean(axis=1) - 1,
        "mosaic": shots["mosaic_spread_deg"] / truth["mosaic_spread_deg"].mean(axis=1) - 1,
    }


LIMITS = {"angle": 0.005, "edge": 3e-4, "scale": 0.03, "domain": 0.1, "mosaic": 0.1}


def assert_recovered(errors, chosen=slice(None), share=1, limits=LIMITS):
    for name in limits:
        print(
            f"{name}: median, 98 % and worst",
            np.quantile(abs(errors[name][chosen]), [0.5, 0.98, 1]),
        )
    within = np.all([abs(errors[name][chosen]) < limit for name, limit in limits.items()], axis=0)
    assert within.mean() >= share


def refined(stills, **options):
    folder = stills.folder / "out"
    return exabragg.refine(
        *stills.files, output=folder, **{"amplitudes": stills.mtz} | options
    ), folder


def ice_rings(stills):
    beam = exabragg.Beam(energy_eV=9500, photons=1e12, spot_size_um=2, kahn_factor=1)
    ice = exabragg.Background.from_material("ice", thickness_mm=0.003, beam=beam, compton=False)
    detector = exabragg.Detector.from_file(stills.folder / "tiles.geom")
    return np.asarray(exabragg.Simulator(detector).render(beam, background=ice))


def test_discrete_stills_among_bad_ones(tmp_path, request):
    count = 204 if request.config.option.full else 8
    stills, random = Stills(tmp_path, count, **DISCRETE), np.random.default_rng(1)
    blank, icy, turned, foreign = range(4)
    stills.change_frame(blank, lambda counts: random.poisson(np.median(counts), counts.shape))
    stills.change_frame(icy, lambda c: c + random.poisson(ice_rings(stills)).reshape(c.shape))
    stills.change_frame(foreign, lambda counts: counts[::-1])
    crystal = stills.document["crystal"][turned]
    set_cell(crystal, Rotation.from_euler("x", 20, degrees=True).apply(cell_of(crystal)))
    stills.save()
    found, folder = refined(stills)
    shots = found.shots
    assert np.flatnonzero(shots["status"] == "failed").tolist() == [blank, turned, foreign]
    assert shots["reason"][blank].startswith("blank")
    assert shots["reason"][turned].startswith("misindexed")
    assert np.flatnonzero(shots["flags"] == "ice").tolist() == [icy]
    assert set(shots["mosaic_method"]) == {"normal"}
    assert_recovered(errors_of(stills, found, folder), [icy, *range(4, count)], 0.98)


def test_b_is_not_held_where_the_first_widths_put_it(tmp_path):
    """These spots are far sharper than the beam that a refinement starts with."""
    detector = 'name = "square", size = 400, pixel_size_mm = 0.11, distance_mm = 75'
    shots = "domain_size_A = 1500\nmosaic_spread_deg = 0.03\nilluminated_volume_um3 = 40"
    stills = Stills(tmp_path, 2, 0.03, 0.05, d_min_A=3.5, detector=detector, shots=shots)
    found, _ = refined(stills, settings=NORMAL)
    np.testing.assert_allclose(found.shots["b_factor_A2"], 0, atol=1)


def test_a_pattern_may_end_before_its_boxes_and_the_amplitudes_do(tmp_path):
    stills = Stills(tmp_path, 2, **FEW | {"d_min_A": 5})
    symmetry = {"unit_cell": [48, 57, 66, 90, 90, 90], "space_group": "P 21 21 21"}
    longer = exabragg.StructureFactors.from_model(tmp_path / "1hpv.pdb", d_min_A=3, **symmetry)
    found, _ = refined(stills, amplitudes=longer, settings=QUICK | {"pixels": {"d_min_A": 3.2}})
    np.testing.assert_allclose(found.shots["b_factor_A2"], 0, atol=1.5)
    assert (found.shots["model_error"] < 0.05).all()


def test_the_spiral_is_recognised(tmp_path):
    parts = {
        "crystal": 'mosaic_method = "spiral"\nmosaic_domains = 600',
        "shots": "mosaic_spread_deg = 0.1",
        "d_min_A": 3,
    }
    stills = Stills(tmp_path, 2, **DISCRETE | parts)
    found, folder = refined(stills)
    assert set(found.shots["mosaic_method"]) == {"spiral"}
    assert_recovered(errors_of(stills, found, folder))


def test_the_errors_of_the_parameters_are_their_scatter(tmp_path):
    stills = Stills(tmp_path, 24, d_min_A=3.5)
    held = ["bandwidth", "divergence", "illuminated_size", "panels"]
    start = {"bandwidth": 0, "divergence_mrad": 0, "illuminated_fwhm_um": 0}
    found, folder = refined(stills, settings=NORMAL | {"hold": held, "start": start})
    shots, errors = found.shots, errors_of(stills, found, folder)
    for name, column in {"domain": "domain_size_A", "mosaic": "mosaic_spread_deg"}.items():
        scores = errors[name] * shots[column] / shots[f"{column}_error"]
        assert 0.6 < np.sqrt(np.mean(scores**2)) < 1.5
    assert 0.6 < np.sqrt(np.mean(((shots["a_A"] - 48) / shots["a_A_error"]) ** 2)) < 1.5


def corners_px(panels):
    """[panel, corner, xyz], in the laboratory and in units of a pixel."""
    shares = np.array([(0, 0), (0, 1), (1, 0), (1, 1)])
    return np.array(
        [
            np.divide(p["origin"], p["pixel_size"][0])
            + shares * p["image_size"] @ [p["fast_axis"], p["slow_axis"]]
            for p in panels
        ]
    )


def test_displaced_panels_come_back(tmp_path, request):
    stills = Stills(tmp_path, 100 if request.config.option.full else 10, d_min_A=1.7)
    random, panels = np.random.default_rng(2), stills.document["detector"][0]["panels"]
    true = corners_px(panels)
    for panel in panels:
        shift, turn = (0.1 * each / np.linalg.norm(each) for each in random.normal(size=(2, 3)))
        panel["origin"] = (panel["origin"] + shift).tolist()
        for axis in ("fast_axis", "slow_axis"):
            panel[axis] = Rotation.from_rotvec(turn, degrees=True).apply(panel[axis]).tolist()
    stills.save()
    found, folder = refined(stills, settings=NORMAL)
    assert (found.shots["status"] == "converged").all()
    detectors = json.loads((folder / "refined.expt").read_text())["detector"]
    corners = np.mean([corners_px(each["panels"]) for each in detectors], axis=0)
    # A turn of everything about the beam changes no image.
    across = [each[..., 0] + 1j * each[..., 1] for each in (true, corners)]
    turn = np.exp(1j * np.angle(np.vdot(across[1], across[0])))
    misses = np.hypot(abs(turn * across[1] - across[0]), corners[..., 2] - true[..., 2])
    print(f"corners: r.m.s. {np.sqrt(np.mean(misses**2)):.4f}, worst {misses.max():.4f} pixel")
    assert (misses.max() if request.config.option.full else np.sqrt(np.mean(misses**2))) < 0.05


def test_lattices_share_the_pixels_of_spots_that_overlap(tmp_path):
    shots = "lattices = 2\nrotation_deg = {normal = [[0, 0, 0], [0.25, 0.25, 0.25]]}"
    stills = Stills(tmp_path, 2, turn_deg=0.03, shots=shots, orientation="", d_min_A=3)
    found, folder = refined(stills, settings=NORMAL)
    assert found.shots["frame"].tolist() == [0, 0, 1, 1]
    np.testing.assert_array_equal(*found.shots["distance_mm"].reshape(2, 2).T)
    assert_recovered(errors_of(stills, found, folder))


def test_anisotropic_domains_and_mosaic(tmp_path):
    shots = "domain_size_A = [700, 1000, 1500]\nmosaic_spread_deg = [0.08, 0.04, 0.06]"
    stills = Stills(tmp_path, 2, shots=shots)
    found, _ = refined(stills, settings={"free": ["domain_shape", "mosaic_shape"]})
    for stem, unit in (("domain_size", "A"), ("mosaic_spread", "deg")):
        along = np.transpose([found.shots[f"{stem}_{axis}_{unit}"] for axis in "123"])
        np.testing.assert_allclose(along, stills.truth[f"{stem}_{unit}"], rtol=0.03)


def test_the_beam_and_the_distance_of_each_shot(tmp_path):
    crystal = 'mosaic_method = "normal"\nilluminated_fwhm_um = 120'
    beam = "energy_eV = 9500, divergence_mrad = [1.5, 0.7]"
    stills = Stills(
        tmp_path, 3, beam=beam, crystal=crystal, shots="distance_mm = {list = [75, 75.2, 74.9]}"
    )
    for experiment in stills.document["experiment"]:
        experiment["detector"] = 0
    stills.save()
    found, folder = refined(stills, settings=NORMAL)
    assert_recovered(errors_of(stills, found, folder))
    distances = found.shots["distance_mm"]
    np.testing.assert_allclose(distances - distances[0], [0, 0.2, -0.1], atol=0.005)
    (observation,) = found.observations([0])
    np.testing.assert_allclose(observation.beam.divergence_mrad, [1.5, 0.7], rtol=0.05)
    np.testing.assert_allclose(observation.crystal.illuminated_fwhm_um, 120, rtol=0.1)


def test_each_shot_has_its_own_energy_where_the_cell_is_known(tmp_path):
    stills = Stills(
        tmp_path, 3, edge_A=0, shots="energy_eV = {list = [9490, 9500, 9515]}", d_min_A=3
    )
    for beam in stills.document["beam"]:
        beam["wavelength"] = gemmi.hc / 9500
    stills.save()
    known = {"unit_cell": [48, 57, 66, 90, 90, 90], "energy_percent": 0.2}
    settings = NORMAL | {"free": "energy", "hold": ["cell", "panels"], "restraints": known}
    found, _ = refined(stills, settings=settings)
    np.testing.assert_allclose(found.shots["energy_eV"], [9490, 9500, 9515], atol=0.5)
    np.testing.assert_allclose(found.shots["b_A"], 57, rtol=1e-9)


def test_without_amplitudes_the_lattices_and_then_the_amplitudes_are_found(tmp_path):
    stills = Stills(tmp_path, 24, d_min_A=4, noise="gain = 8, offset = 50, read_noise = 12")
    found, folder = refined(stills, amplitudes=None, settings=NORMAL)
    assert found.read_noise_photons == pytest.approx(1.5, rel=0.1)
    limits = {"angle": 0.01, "edge": 5e-4, "domain": 0.1}
    assert_recovered(errors_of(stills, found, folder), limits=limits)
    found.merge(tmp_path / "merged.mtz", anomalous=False)
    truth, mtz = TrueIntensities(stills.mtz), gemmi.read_mtz_file(str(tmp_path / "merged.mtz"))
    assert truth.r_factor(truth.columns(mtz, "I")) < 0.015


def test_a_lattice_is_reindexed_to_match_the_amplitudes(tmp_path):
    stills = Stills(tmp_path, 4, d_min_A=3.5, symmetry=OWN_SYMMETRY)
    swap = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]], np.int32)
    true_indices = stills.columns["miller_index"].copy()
    for lattice in (1, 2):
        crystal, rows = stills.document["crystal"][lattice], stills.columns["id"] == lattice
        set_cell(crystal, swap @ cell_of(crystal))
        stills.columns["miller_index"][rows] = true_indices[rows] @ swap
    stills.save()
    found, folder = refined(stills, settings=NORMAL)
    assert (found.shots["reindexed"] != "").tolist() == [False, True, True, False]
    assert_recovered(errors_of(stills, found, folder), limits={"angle": 0.005, "scale": 0.03})
    found.merge(tmp_path / "merged.mtz")
    truth = TrueIntensities(stills.mtz)
    assert (
        truth.r_factor(truth.columns(gemmi.read_mtz_file(str(tmp_path / "merged.mtz")), "I")) < 0.02
    )
    table = ReflectionTable("refl", folder / "refined.refl")
    cells = refined_cells(folder)[table.column("id")]
    g = np.linalg.solve(cells, table.miller_indices[..., np.newaxis])[..., 0]
    assert np.abs(table.column("s1") - g - [0, 0, -9500 / gemmi.hc]).max() < 0.003
