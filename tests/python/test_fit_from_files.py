"""Fits that start from DIALS's files, of simulated and of measured stills. -s prints figures."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.ndimage
import scipy.optimize

import exabragg
from commands import run
from exabragg._formats.refl import ReflectionTable
from lattices import cell_of, misfit
from small_jobs import equal_amplitudes

DATA = Path(__file__).parents[2] / "data"
# Unlike the model's own, this lattice can be indexed in only one way.
SYMMETRY = {"unit_cell": [48, 57, 66, 90, 90, 90], "space_group": "P 21 21 21"}
JOB = """\
background = {material = "water", thickness_mm = 0.003, compton = false}
detector = {file = "tiles.geom"}
noise = {seed = 1, gain = 2.5, offset = 10, saturation = 5000}
shots = {count = 4, seed = 1, orientation = "random", intensity = {lognormal = [1, 0.3]}}

[beam]
photons = 1e12
spot_size_um = 2
kahn_factor = 1
spectrum = {shape = "sase", energy_eV = 9500, bandwidth_eV = 25, channels = 15}

[structure_factors]
model = "1hpv.pdb"
d_min_A = 2.3
unit_cell = [48, 57, 66, 90, 90, 90]
space_group = "P 21 21 21"

[crystal]
domain_size_A = 600
illuminated_volume_um3 = 4
mosaic_spread_deg = 0.04
mosaic_domains = 10
mosaic_method = "spiral"

[sampling]
oversample = 1
"""


def refined(fit, parameters, *free):
    objective = fit.objective(free, parameters)
    found = scipy.optimize.minimize(
        objective, objective.x0, jac=True, method="L-BFGS-B", options={"maxfun": 30}
    )
    return objective.parameters(found.x)


@pytest.fixture(scope="module")
def processed(tmp_path_factory, dials):
    """A folder with stills.h5, and what dials.stills_process made of it."""
    folder = shutil.copytree(DATA, tmp_path_factory.mktemp("stills") / "data")
    (folder / "job.toml").write_text(JOB)
    assert run("simulate", folder / "job.toml", "-o", folder / "stills.h5") == 0
    known = ["known_symmetry.space_group=P212121", "known_symmetry.unit_cell=48,57,66,90,90,90"]
    dials("dials.stills_process", "stills.h5", *known, cwd=folder)
    return folder


def test_images_and_dials_s_shoeboxes_give_the_same_photons(processed):
    files = processed / "idx-0000_refined.expt", processed / "idx-0000_indexed.refl"
    detector = exabragg.Detector.from_file(files[0])
    kept = exabragg.Shoeboxes(*files, detector)
    read = exabragg.Shoeboxes(*files, detector, images=True)
    with exabragg.Truth(processed / "stills.h5") as truth:
        for shot, (theirs, ours) in enumerate(zip(kept, read, strict=True)):
            photons = dict(zip(ours.pixels[ours.mask], ours.photons[ours.mask], strict=True))
            wanted = [photons[pixel] for pixel in theirs.pixels[theirs.mask]]
            assert theirs.photons[theirs.mask] == pytest.approx(wanted, rel=1e-6)
            assert not ours.mask.all()
            assert ours.photons.max() < 5000 / 2.5
            assert ours.beam.weights == pytest.approx(truth[shot]["weights"])


@pytest.mark.parametrize(
    ("expt", "refl", "margin_px"), [("refined", "indexed", 2), ("integrated", "integrated", 0)]
)
def test_orientations_end_nearer_the_truth_than_dials_left_them(processed, expt, refl, margin_px):
    expt, refl = processed / f"idx-0000_{expt}.expt", processed / f"idx-0000_{refl}.refl"
    detector = exabragg.Detector.from_file(expt, thickness_mm=0)
    shots = exabragg.Shoeboxes(
        expt,
        refl,
        detector,
        images=processed / "stills.h5",
        margin_px=margin_px,
        pedestal=10,
        crystal={"mosaic_spread_deg": 0.02, "mosaic_domains": 10, "mosaic_method": "spiral"},
    )
    amplitudes = exabragg.StructureFactors.from_model(DATA / "1hpv.pdb", d_min_A=2.3, **SYMMETRY)
    fit = exabragg.Fit(detector, amplitudes, shots, oversample=1)
    parameters = {"log_scale": fit.rough_scales()}
    free = "log_scale", "rotation_deg", "unit_cell", "log_domain_size"
    parameters = refined(fit, parameters, *free)
    parameters = refined(fit, parameters, *free, "log_mosaic_spread")
    theirs = [cell_of(each) for each in json.loads(expt.read_text())["crystal"]]
    ours = [np.array([each.a_A, each.b_A, each.c_A]) for each in fit.crystals(parameters)]
    with exabragg.Truth(processed / "stills.h5") as truth:
        true = truth[:]["cell_vectors_A"][:, 0]
    before, after = (
        np.array([misfit(*pair)[1] for pair in zip(cells, true, strict=True)])
        for cells in (theirs, ours)
    )
    print(f"\ndegrees from the truth: DIALS {before.round(4)}, refined {after.round(4)}")
    assert (after < before).all()


def rms_by_experiment(table, centroids_px):
    squares = ((centroids_px - table.centroids_px[:, :2]) ** 2).sum(axis=1)
    return np.sqrt(np.bincount(table.ids, squares) / np.bincount(table.ids))


def modelled_centroids_px(table, detector, amplitudes, beam, crystals):
    """Of whole spots: within DIALS's tight boxes, any model would have small residuals."""
    centroids = np.empty((len(table), 2))
    for number, crystal in enumerate(crystals):
        rows = table.ids == number
        wide = exabragg.Whitelist.from_boxes(table.boxes[rows], detector, margin_px=6)
        simulator = exabragg.Simulator(detector, amplitudes, policy=wide, exact=True)
        spots = wide.split(simulator.render(beam, crystal, oversample=2))
        within = [scipy.ndimage.center_of_mass(spot)[::-1] for spot in spots]
        centroids[rows] = wide.boxes[:, 1::2] + within + 0.5
    return centroids


def test_a_step_beyond_a_limit_gets_a_high_loss_that_points_back(inputs):
    expt, refl = inputs / "cunir_indexed.expt", inputs / "cunir_indexed.refl"
    detector = exabragg.Detector.from_file(expt, layers=1)
    sizes = {"domain_size_A": 500, "mosaic_spread_deg": None}
    shots = exabragg.Shoeboxes(expt, refl, detector, experiments=[0], crystal=sizes)
    fit = exabragg.Fit(detector, equal_amplitudes(40), shots, planes=False)
    objective = fit.objective(["log_domain_size"], {"log_scale": fit.rough_scales()})
    far = np.full(3, 1e7)
    with pytest.raises(exabragg.InputError, match="log_domain_size"):
        objective(far)
    start, _ = objective(objective.x0)
    loss, gradient = objective(far)
    assert start < loss < np.inf
    assert gradient @ far > 0


@pytest.mark.parametrize("axis", [(0, 0, 1), (0.6, 0.6, -0.53), (1, 0, 0)])
def test_measured_stills_refine_to_dials_s_centroid_residuals(inputs, axis):
    expt, refl = inputs / "cunir_indexed.expt", inputs / "cunir_indexed.refl"
    detector, amplitudes = exabragg.Detector.from_file(expt), equal_amplitudes(52)
    # DIALS's own estimate would make spots far smaller than the measured ones.
    shots = exabragg.Shoeboxes(
        expt, refl, detector, crystal={"domain_size_A": 900, "mosaic_spread_deg": None}
    )
    turn_deg = 0.1 * np.array(axis)
    off = [shot.replace(crystal=shot.crystal.replace(rotation_deg=turn_deg)) for shot in shots]
    fit = exabragg.Fit(detector, amplitudes, off, planes=False, oversample=2)
    parameters = refined(fit, {"log_scale": fit.rough_scales()}, "log_spot_scale")
    for _ in range(4):
        parameters = refined(fit, parameters, "log_spot_scale", "rotation_deg")

    table = ReflectionTable("refl", refl)
    theirs = rms_by_experiment(table, table.column("xyzcal.px")[:, :2])
    before, after = (
        rms_by_experiment(
            table,
            modelled_centroids_px(table, detector, amplitudes, shots[0].beam, fit.crystals(each)),
        )
        / theirs
        for each in (fit.start, parameters)
    )
    print(f"\nDIALS {theirs.round(2)} px; times that: {before.round(2)} to {after.round(2)}")
    assert (after < 1.2).all()
    # A spot hardly moves when the crystal turns about an axis across the beam.
    assert before.max() > 1.2 or axis[2] == 0
