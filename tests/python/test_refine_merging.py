"""Stills that do not simply belong together are merged right, left out or refused."""

import shutil
import subprocess

import gemmi
import h5py
import numpy as np
import pytest
from numpy.lib.recfunctions import drop_fields

import exabragg
from commands import COMMAND, run
from exabragg._formats.refl import ReflectionTable
from exabragg._refine.merging.data_set import DataSet, Run
from exabragg._refine.merging.results import is_merge
from exabragg._refine.merging.views import Views
from exabragg._refine.solving.instrument import WINGS
from lattices import cell_of
from merged import TrueIntensities
from stills import QUICK as HELD
from stills import Stills, set_cell

SQUARE = 'name = "square", size = 200, pixel_size_mm = 0.25, distance_mm = 70'
QUICK = HELD | {"shared_shots": 1}
SWAP, FLIP = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]]), np.diag([1, -1, -1])
ORTHORHOMBIC = (34, 40, 46, 90, 90, 90), "P 21 21 21"


def stills_of(folder, count, cell, group, **parts):
    usual = {
        "symmetry": f'unit_cell = {list(cell)}\nspace_group = "{group}"',
        "crystal": 'mosaic_method = "normal"\nilluminated_fwhm_um = 0',
        "shots": "domain_size_A = 500\nmosaic_spread_deg = 0.1",
        "detector": SQUARE,
        "d_min_A": 3,
    }
    return Stills(folder, count, turn_deg=0.03, edge_A=0.02, **usual | parts)


def reindex(stills, lattices, matrix):
    """The new a, b and c are matrix @ the old."""
    for lattice in lattices:
        crystal, rows = stills.document["crystal"][lattice], stills.columns["id"] == lattice
        set_cell(crystal, matrix @ cell_of(crystal))
        stills.columns["miller_index"][rows] = stills.columns["miller_index"][rows] @ matrix.T
    stills.save()


def join(stills, other):
    """Puts the other's experiments first."""
    ours, theirs = stills.document, other.document
    for imageset in theirs["imageset"]:
        imageset["images"] = [str(other.images)]
    sizes = {name: len(theirs[name]) for name in ("beam", "detector", "crystal", "imageset")}
    entries = [e | {n: e[n] + size for n, size in sizes.items()} for e in ours["experiment"]]
    first = [
        e | {"identifier": f"{other.folder.name}-{e['identifier']}"} for e in theirs["experiment"]
    ]
    ours |= {name: theirs[name] + ours[name] for name in sizes} | {"experiment": first + entries}
    stills.columns["id"] += len(first)
    stills.columns = {n: np.concatenate([other.columns[n], c]) for n, c in stills.columns.items()}
    stills.save()


def refined(stills, name="out", **options):
    options = {"settings": QUICK} | options
    return exabragg.refine(*stills.files, output=stills.folder / name, **options)


def merged(found, stills, **options):
    found.merge(stills.folder / "merged.mtz", **{"anomalous": False} | options)
    return gemmi.read_mtz_file(str(stills.folder / "merged.mtz"))


def r_factor(stills, mtz):
    truth = TrueIntensities(stills.mtz)
    return truth.r_factor(truth.columns(mtz, "I"))


@pytest.fixture(scope="module")
def tetragonal(tmp_path_factory):
    """They are in P4, and a third are indexed the other way. A thick sensor gives parallax."""
    detector = SQUARE.replace("200", "300").replace("70", "105")
    detector += ', material = "Si", thickness_mm = 1'
    parts = {"detector": detector, "beam": "energy_eV = 15000", "d_min_A": 2.5}
    parts["shots"] = "domain_size_A = 500\nmosaic_spread_deg = 0.5\nilluminated_volume_um3 = 2"
    made = stills_of(tmp_path_factory.mktemp("p4"), 12, (30, 30, 38, 90, 90, 90), "P 4", **parts)
    reindex(made, (0, 4, 5, 9), SWAP)
    made.found = refined(made)
    made.found.integrate()
    return made


def test_stills_agree_on_one_indexing_without_amplitudes(tetragonal):
    assert np.flatnonzero(tetragonal.found.shots["reindexed"] != "").tolist() == [0, 4, 5, 9]
    assert r_factor(tetragonal, merged(tetragonal.found, tetragonal)) < 0.02


def test_ranks_resolve_the_indexing_of_a_refinement_of_version_1(
    tetragonal, tmp_path, mpi_anywhere
):
    old = shutil.copytree(tetragonal.folder / "out", tmp_path / "old")
    with h5py.File(old / "refinement.h5", "r+") as file:
        outcomes, spots = file["outcomes"][()], drop_fields(file["spots"][()], "intensity")
        outcomes["reindexing"], file.attrs["format_version"] = 0, 1
        shared = {name: np.delete(file[name], WINGS) for name in ("shared", "shared_errors")}
        for name in (*shared, "outcomes", "spots", "reindexings", "has_amplitudes", "is_agreed"):
            del file[name]
        file.update(
            **shared, outcomes=outcomes, spots=spots, reindexings=np.eye(3, dtype=int)[np.newaxis]
        )
    command = "merge", old, "--friedel", "together", "-o", tmp_path / "merged.mtz"
    subprocess.run(["mpiexec", "-n", "2", *COMMAND, *command], check=True, timeout=300)
    assert r_factor(tetragonal, gemmi.read_mtz_file(str(tmp_path / "merged.mtz"))) < 0.02


@pytest.mark.parametrize("choice", ["profile", "sum"])
def test_dials_scales_either_intensity_to_the_truth(tetragonal, dials, tmp_path, choice):
    files = (tetragonal.folder / f"out/integrated.{kind}" for kind in ("expt", "refl"))
    options = f"intensity_choice={choice}", "output.html=None", "merged_mtz=scaled.mtz"
    dials("dials.scale", *files, *options, cwd=tmp_path)
    assert r_factor(tetragonal, gemmi.read_mtz_file(str(tmp_path / "scaled.mtz"))) < 0.02


def test_dials_cosym_finds_the_group_and_one_indexing(dials, tmp_path):
    """It compares stills in P1 by their fuller spots, so it needs a few hundred in each."""
    parts = {"detector": 'name = "square", size = 400, pixel_size_mm = 0.25, distance_mm = 85'}
    parts |= {"d_min_A": 2.5, "shots": "domain_size_A = 500\nmosaic_spread_deg = 0.2"}
    stills = stills_of(tmp_path, 20, (50, 50, 60, 90, 90, 90), "P 4", **parts)
    reindex(stills, range(0, 20, 3), SWAP)
    refined(stills).integrate()
    files = (tmp_path / f"out/integrated.{kind}" for kind in ("expt", "refl"))
    assert "Best solution: P 4/m\n" in dials(
        "dials.cosym", *files, "output.html=None", cwd=tmp_path
    )
    table, truth = (
        ReflectionTable("refl", tmp_path / "symmetrized.refl"),
        TrueIntensities(stills.mtz),
    )
    kept = table.column("partiality") > 0.4
    values = (table.column("intensity.prf.value") * table.column("lp") / table.column("qe"))[kept]
    indices = table.miller_indices[kept]
    assert (
        min(truth.r_factor(truth.averaged(indices @ way, values)) for way in (SWAP, SWAP @ SWAP))
        < 0.02
    )


PARALLAX = """
from dials.array_family import flex
from dxtbx.model.experiment_list import ExperimentListFactory
for stem in "refined", "integrated":
    panel = ExperimentListFactory.from_json_file(f"{stem}.expt", False)[3].detector[0]
    table = flex.reflection_table.from_file(f"{stem}.refl")
    table = table.select(table["id"] == 3)
    px, mm = (flex.vec2_double(*table[f"xyzcal.{unit}"].parts()[:2]) for unit in ("px", "mm"))
    rays = panel.get_lab_coord(mm).each_normalize() - table["s1"].each_normalize()
    errors = panel.pixel_to_millimeter(px) - mm, px * 0.25 - mm, rays
    print(*(flex.max(each.dot() ** 0.5) for each in errors))
"""


def test_millimetres_have_the_parallax_of_dials(tetragonal, dials):
    lines = dials("python", "-c", PARALLAX, cwd=tetragonal.folder / "out").splitlines()
    errors_mm, parallax_mm, rays = np.array([line.split() for line in lines], float).T
    assert parallax_mm.min() > 0.08
    assert max(*errors_mm, *rays) < 1e-8


def test_a_sum_counts_the_photons_that_the_profile_does_not_expect(tetragonal, tmp_path):
    def integrated(folder):
        return ReflectionTable("refl", folder / "integrated.refl")

    before, copy = integrated(tetragonal.folder / "out"), tmp_path / "out"
    shutil.copytree(tetragonal.folder / "out", copy)
    with h5py.File(copy / "pixels.h5", "r+") as file:
        boxes, counts = file["boxes"][: file["lattices"][0]["boxes"]], file["counts"][()]
        sides = boxes["box"][:, 2::2] - boxes["box"][:, 1::2]
        chosen = (boxes["row"] >= 0) & (sides == 9).all(axis=1)
        for first in (sides.prod(axis=1).cumsum() - 81)[chosen]:
            counts[first + np.argsort(counts[first : first + 81])[-2]] += 500
        file["counts"][...] = counts
    exabragg.Refinement(copy).integrate()
    after = integrated(copy)
    rows = (after.ids == 0) & (after.column("flags") & 4 > 0)
    change = (after.column("intensity.sum.value") - before.column("intensity.sum.value"))[rows]
    assert np.median(change) == pytest.approx(500, rel=0.02)


def test_mmcif_has_the_values_of_mtz_and_other_names_are_refused(tetragonal, tmp_path, capsys):
    folder = tetragonal.folder / "out"
    for name in ("merged.mtz", "merged.cif"):
        assert run("merge", folder, "--space-group", "P41", "-o", tmp_path / name) == 0
    assert is_merge(tmp_path / "merged.cif")
    mtz = gemmi.read_mtz_file(str(tmp_path / "merged.mtz"))
    (block,) = gemmi.as_refln_blocks(gemmi.cif.read(str(tmp_path / "merged.cif")))
    assert block.spacegroup.xhm() == mtz.spacegroup.xhm() == "P 41"
    assert block.wavelength == pytest.approx(gemmi.hc / 15000, rel=1e-4)
    np.testing.assert_array_equal(block.make_miller_array(), mtz.make_miller_array())
    for item, label in {"pdbx_F_plus": "F(+)", "pdbx_I_minus_sigma": "SIGI(-)"}.items():
        expected = mtz.column_with_label(label).array
        np.testing.assert_allclose(block.make_float_array(item), expected, rtol=1e-6)
    for options, expected in {
        ("-o", tmp_path / "merged.hkl"): "end the name in .mtz",
        ("-o", tmp_path / "other.mtz", "--space-group", "P422"): "same Laue class",
        ("-o", tmp_path / "other.mtz", "--cycles", 0): "not on one scale",
    }.items():
        assert run("merge", folder, *options) == 2
        assert expected in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["merged.cif", "merged.mtz"]


@pytest.mark.parametrize("beta", [90.05, 92])
def test_a_nearly_ambiguous_lattice_is_reindexed(tmp_path, beta):
    stills = stills_of(tmp_path, 8, (28, 33, 39, 90, beta, 90), "P 1 21 1")
    reindex(stills, (0, 3, 6), FLIP)
    for amplitudes in (None, stills.mtz):
        found = refined(stills, amplitudes=amplitudes, overwrite=True)
        assert np.flatnonzero(found.shots["reindexed"] != "").tolist() == [0, 3, 6]
        np.testing.assert_allclose(found.shots["beta_deg"], beta, atol=0.04)
        assert r_factor(stills, merged(found, stills)) < 0.02


def test_an_indexing_that_nothing_tells_is_not_merged(tmp_path):
    sharp = "domain_size_A = 8000\nmosaic_spread_deg = 0.005"
    stills = stills_of(tmp_path, 2, (60, 60, 90, 90, 90, 90), "P 4", shots=sharp)
    with pytest.warns(exabragg.InputWarning, match="can be indexed in 2 ways"):
        found = refined(stills)
    with pytest.raises(exabragg.InputError, match="give refine amplitudes"):
        merged(found, stills)


def test_other_forms_and_repeated_lattices_are_left_out(tmp_path):
    stills = stills_of(tmp_path / "usual", 8, *ORTHORHOMBIC)
    document, own = stills.document, stills.columns["id"] == 7
    document["crystal"].append(dict(document["crystal"][7]))
    document["experiment"].append(document["experiment"][7] | {"crystal": 8, "identifier": "again"})
    stills.columns["id"][np.flatnonzero(own)[::3]] = 8
    reindex(stills, [8], FLIP)
    join(stills, stills_of(tmp_path / "long", 2, (34, 40, 47.6, 90, 90, 90), "P 21 21 21"))
    join(stills, stills_of(tmp_path / "low", 1, ORTHORHOMBIC[0], "P 1 21 1"))
    with pytest.warns(exabragg.InputWarning, match="are left out: another"):
        found = refined(stills)
    reasons = [" ".join(reason.split()[:2]) for reason in found.shots["reason"]]
    assert reasons == ["another space", *["another cell"] * 2, *[""] * 8, "duplicate: its"]
    mtz = merged(found, stills)
    assert mtz.spacegroup.xhm() == "P 21 21 21"
    assert r_factor(stills, mtz) < 0.02


def test_forms_without_a_majority_are_refused_until_one_is_chosen(tmp_path):
    stills = stills_of(tmp_path / "usual", 2, *ORTHORHOMBIC)
    join(stills, stills_of(tmp_path / "long", 2, (34, 40, 51, 90, 90, 90), "P 21 21 21"))
    with pytest.raises(exabragg.InputError, match=r"several crystal forms.*restraints.unit_cell"):
        refined(stills)
    restrained = QUICK | {"restraints": {"unit_cell": [*ORTHORHOMBIC[0]]}}
    for choice in ({"settings": restrained}, {"amplitudes": stills.mtz}):
        with pytest.warns(exabragg.InputWarning, match="2 of 4 lattices are left out: another c"):
            found = refined(stills, overwrite=True, **choice)
        assert found.shots["status"].tolist() == ["failed"] * 2 + ["converged"] * 2


def test_another_structure_in_the_same_cell_is_left_out(tmp_path):
    stills = stills_of(tmp_path / "usual", 10, *ORTHORHOMBIC)
    other = stills_of(tmp_path / "other", 2, ORTHORHOMBIC[0], "P 2 2 2")
    for crystal in other.document["crystal"]:
        crystal["space_group_hall_symbol"] = stills.document["crystal"][0][
            "space_group_hall_symbol"
        ]
    join(stills, other)
    found = refined(stills)
    with pytest.warns(exabragg.InputWarning, match="2 lattices are left out, since their intens"):
        assert r_factor(stills, merged(found, stills)) < 0.02


def test_runs_at_two_energies_are_merged_apart_or_on_request(tmp_path):
    stills = stills_of(tmp_path / "low", 2, *ORTHORHOMBIC)
    join(stills, stills_of(tmp_path / "high", 2, *ORTHORHOMBIC, beam="energy_eV = 9700"))
    found = refined(stills, amplitudes=stills.mtz)
    for energy_eV, expected in {None: "several energies", 9000: "2 at 9500.0 eV"}.items():
        with pytest.raises(exabragg.InputError, match=expected):
            merged(found, stills, energy_eV=energy_eV)
    counts = []
    for asked, stated in {9500: 9500, 9690: 9700, "all": 9600}.items():
        mtz = merged(found, stills, energy_eV=asked, cycles=0)
        assert gemmi.hc / mtz.datasets[-1].wavelength == pytest.approx(stated, abs=0.1)
        counts.append(mtz.column_with_label("N").array.sum())
    assert counts[0] + counts[1] == counts[2]


@pytest.mark.parametrize(("group", "alpha"), [("P -1", 81), ("P 1 21/c 1", 90)])
def test_a_centre_of_symmetry_is_kept(tmp_path, group, alpha):
    stills = stills_of(tmp_path, 5, (24, 29, 35, alpha, 104, 90), group)
    mtz = merged(refined(stills), stills, anomalous=True)
    assert mtz.spacegroup.xhm() == group
    np.testing.assert_array_equal(*(mtz.column_with_label(f"I({s})").array for s in "+-"))


def test_a_shell_that_lacks_pairs_prints_no_cc_half(tmp_path, capsys):
    refined(stills := stills_of(tmp_path, 1, *ORTHORHOMBIC), amplitudes=stills.mtz)
    assert run("merge", tmp_path / "out", "-o", tmp_path / "merged.mtz") == 0
    assert capsys.readouterr().out.splitlines()[-2].endswith(" -")


def test_a_proteins_laue_group_keeps_its_friedel_mates_apart(tmp_path):
    stills = stills_of(tmp_path, 2, (48, 57, 66, 90, 90, 90), "P 21 21 21", d_min_A=4, shots="")
    for crystal in stills.document["crystal"]:
        crystal["space_group_hall_symbol"] = "-P 2 2"
    stills.save()
    found = refined(stills)
    with pytest.warns(exabragg.InputWarning, match="Laue group of a chiral crystal"):
        assert merged(found, stills).spacegroup.xhm() == "P 2 2 2"
    for group in ("P m m m", "P 21 21 21"):
        assert merged(found, stills, space_group=group).spacegroup.xhm() == group


def test_a_primitive_setting_is_merged_in_the_standard_one(tmp_path):
    stills = stills_of(tmp_path, 6, (56, 33, 39, 90, 101, 90), "C 1 2 1")
    reindex(stills, range(6), np.array([[1, 1, 0], [-1, 1, 0], [0, 0, 2]]) / 2)
    for crystal in stills.document["crystal"]:
        crystal["space_group_hall_symbol"] = " C 2y (x+y,-x+y,z)"
    stills.save()
    mtz = merged(refined(stills), stills)
    assert mtz.spacegroup.xhm() == "C 1 2 1"
    np.testing.assert_allclose(mtz.cell.parameters, (56, 33, 39, 90, 101, 90), atol=0.05)
    assert r_factor(stills, mtz) < 0.03


def test_spots_under_a_shadow_that_nothing_shows_are_outvoted(tmp_path):
    stills = stills_of(tmp_path, 10, (40, 40, 40, 90, 90, 90), "P 41 3 2")
    with exabragg.Truth(stills.images) as truth:
        spots = truth.reflections()
    random = np.random.default_rng(0)
    for shot in range(10):  # It falls on other spots in each shot.
        shade = np.zeros((200, 200), bool)
        for fast, slow in spots["centroid_px"][spots["shot"] == shot][::15].astype(int):
            shade[max(slow - 5, 0) : slow + 6, max(fast - 5, 0) : fast + 6] = True
        stills.change_frame(shot, lambda c, s=shade: np.where(s, random.binomial(c, 0.02), c))
    mtz, truth = merged(refined(stills), stills), TrueIntensities(stills.mtz)
    often = np.where(truth.columns(mtz, "N") >= 5, truth.columns(mtz, "I"), np.nan)
    assert np.isfinite(often[0]).sum() > 50
    assert truth.r_factor(often) < 0.02


def test_stills_of_one_orientation_do_not_steer_each_other(tmp_path):
    """They would drift together, since they agree however they all lie."""
    stills = stills_of(
        tmp_path / "scan", 3, *ORTHORHOMBIC, orientation="rotation_deg = [20, 35, 50]"
    )
    reindex(stills, [1], FLIP)
    join(stills, stills_of(tmp_path / "random", 2, *ORTHORHOMBIC))
    found = refined(stills)
    data = DataSet((Run(found._state, found._state.converged),))
    assert Views(data).unchecked(1000).tolist() == [False, False, True, True, True]
    assert not Views(data).unchecked(10).any()  # Others see each reflection often.
    scans, rotations = Views(data).scans(1000)
    assert scans.tolist() == [-1, -1, 2, 2, 2]
    cells = rotations[2:].mT @ data.cells_A[2:]
    np.testing.assert_allclose(cells, cells[[0, 0, 0]], atol=0.1)
    assert r_factor(stills, merged(found, stills)) < 0.05
