"""Measured stills, with no option but the gain and the amplitudes. -s prints the figures."""

import csv
import runpy

import gemmi
import numpy as np
import pytest

import exabragg
from commands import run
from exabragg._formats.refl import ReflectionTable
from stills import NORMAL

MAIN = "from exabragg._cli import main; sys.exit(main(sys.argv[1:]))"
GAIN = 12
"""The pixels' histogram has the peak of one photon here."""


def residuals_px(refl):
    table = ReflectionTable("refl", refl)
    squares = ((table.column("xyzobs.px.value") - table.column("xyzcal.px"))[:, :2] ** 2).sum(
        axis=1
    )
    return np.sqrt(np.bincount(table.column("id"), squares) / np.bincount(table.column("id")))


def assert_beats_dials(folder, refl, gamma_deg):
    with (folder / "shots.csv").open() as file:
        rows = list(csv.DictReader(file))
    names = "rmsd_px", "a_A", "b_A", "alpha_deg", "beta_deg", "gamma_deg", "b_factor_A2"
    rmsd, a, b, *angles, b_factors = np.array(
        [[row[name] for row in rows] for name in names], float
    )
    print(f"\nresiduals {rmsd}, and DIALS's {residuals_px(refl)}; {rows[0]['mosaic_method']}")
    assert (rmsd < residuals_px(refl)).all()
    assert len(ReflectionTable("refl", folder / "refined.refl")) == len(
        ReflectionTable("refl", refl)
    )
    np.testing.assert_allclose(residuals_px(folder / "refined.refl"), rmsd, rtol=1e-4)
    np.testing.assert_array_equal(a, b)
    assert (np.transpose(angles) == [90, 90, gamma_deg]).all()
    assert (b_factors > 0).all()


@pytest.fixture(scope="module")
def thermolysin(inputs, under_dials, tmp_path_factory):
    """The file of pixels, which needs dxtbx."""
    folder, stem = tmp_path_factory.mktemp("pixels"), inputs / "measured/thermolysin"
    command = "refine", f"{stem}.expt", f"{stem}.refl", "--pixels-only", "-o", folder
    under_dials(MAIN, *command)
    return folder / "pixels.h5"


def test_thermolysin(thermolysin, inputs, tmp_path):
    options = "--gain", GAIN, "--amplitudes", inputs / "measured/4tnl.pdb"
    assert run("refine", thermolysin, *options, "-o", tmp_path) == 0
    assert_beats_dials(tmp_path, inputs / "measured/thermolysin.refl", 120)


def test_spots_that_were_held_out_are_predicted(thermolysin, inputs, tmp_path):
    model, settings = inputs / "measured/4tnl.pdb", NORMAL | {"held_out": 0.3}
    found = exabragg.refine(
        thermolysin, output=tmp_path, gain=GAIN, amplitudes=model, settings=settings
    )
    state = found._state
    part = state.part(state.setup.file.parts)
    held_out = state.setup.held_out(part.ranges)
    assert not (part.spots["used"] & held_out).any()
    (modelled, photons), rows = state.photons(part), part.boxes["row"]
    summed = ReflectionTable("refl", inputs / "measured/thermolysin.refl").column(
        "intensity.sum.value"
    )
    by_dials = np.where(rows >= 0, summed[rows] / GAIN, np.nan)
    for observed in (photons, by_dials):
        pairs = np.array([modelled, observed])[:, held_out & np.isfinite(modelled + observed)]
        correlation, ratio = np.corrcoef(pairs)[0, 1], np.divide(*pairs.sum(axis=1))
        print(f"\n{pairs.shape[1]} spots: correlation {correlation:.3f}, ratio of sums {ratio:.3f}")
        assert correlation > 0.7
        assert 0.7 < ratio < 1.3


def test_a_gain_that_the_experiments_lack_is_asked_for(thermolysin, tmp_path):
    with pytest.raises(exabragg.InputError, match=r"with a gain of 1, .* give a gain of about"):
        exabragg.refine(thermolysin, output=tmp_path)


def test_without_dxtbx_its_formats_are_refused(inputs, tmp_path):
    stem = inputs / "measured/thermolysin"
    with pytest.raises(exabragg.InputError, match=r"idx-\d+\.cbf .* need dxtbx"):
        exabragg.save_pixels(f"{stem}.expt", f"{stem}.refl", tmp_path / "pixels.h5")


def test_thaumatin(inputs, tmp_path):
    stem = inputs / "measured/thaumatin"
    exabragg.refine(f"{stem}.expt", f"{stem}.refl", output=tmp_path)
    assert_beats_dials(tmp_path, f"{stem}.refl", 90)


def correlation_by_shell(one, other, lengths):
    shells = np.array_split(np.argsort(lengths), 8)
    scaled = (
        np.concatenate([e[shell] / e[shell].mean() for shell in shells]) for e in (one, other)
    )
    return np.corrcoef(*scaled)[0, 1]


def test_merged_thermolysin_follows_its_model_better_than_dials_sums(thermolysin, inputs, tmp_path):
    """The sums are those of the indexed spots, each over its image's mean."""
    found = exabragg.refine(thermolysin, output=tmp_path, gain=GAIN)
    found.merge(tmp_path / "merged.mtz", anomalous=False, space_group="P6122", d_min_A="all")
    mtz = gemmi.read_mtz_file(str(tmp_path / "merged.mtz"))
    table = ReflectionTable("refl", inputs / "measured/thermolysin.refl")
    images, sums = table.column("id"), table.column("intensity.sum.value")
    sums = sums / (np.bincount(images, sums) / np.bincount(images))[images]
    asu, operations = gemmi.ReciprocalAsu(mtz.spacegroup), mtz.spacegroup.operations()
    mapped = [asu.to_asu(index, operations)[0] for index in table.miller_indices.tolist()]
    indices, numbers = np.unique(np.array(mapped, np.int32), axis=0, return_inverse=True)
    rows = np.array(gemmi.HklMatch(mtz.make_miller_array(), indices).pos)
    theirs = np.sqrt(np.bincount(numbers, sums) / np.bincount(numbers))[rows >= 0]
    indices, ours = indices[rows >= 0], mtz.column_with_label("F").array[rows[rows >= 0]]
    model = exabragg.StructureFactors.from_model(inputs / "measured/4tnl.pdb", d_min_A=1.8)
    true, lengths = abs(model.at(indices, energy_eV=9750)), mtz.cell.calculate_1_d2_array(indices)
    ours, theirs = (correlation_by_shell(each, true, lengths) for each in (ours, theirs))
    print(f"\n{len(true)} reflections: correlation {ours:.3f}, and DIALS's {theirs:.3f}")
    assert np.mean(rows >= 0) > 0.9
    assert ours > theirs + 0.03


def test_a_scan_of_thaumatin_follows_another_crystal_better_than_dials(inputs, tmp_path, request):
    if not request.config.option.full:
        pytest.skip("it needs --full")
    stem = inputs / "measured/grid"
    exabragg.refine(f"{stem}.expt", f"{stem}.refl", output=tmp_path).merge(tmp_path / "merged.mtz")
    score = runpy.run_path(str(inputs / "measured/score_grid.py"))["score"](tmp_path / "merged.mtz")
    print(f"\n{score}")
    assert score["ours"] > score["dials"] + 0.03
    assert score["covered"] > 0.85
    assert score["beyond_3_sigma"] < 0.02
    assert score["median_deviation"] > 0.4
