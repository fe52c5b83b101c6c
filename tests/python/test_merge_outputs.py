"""What a paper needs of a merge: its statistics, its files, several folders and groups of shots."""

import json
import subprocess

import gemmi
import numpy as np
import pytest

import exabragg
from commands import COMMAND, run
from exabragg._base.symmetry import Symmetry
from exabragg._refine.form import metric_of
from exabragg._refine.merging.free_set import FreeSet
from exabragg._refine.merging.groups import Groups
from exabragg._refine.merging.reflections import Reflections
from exabragg._refine.merging.statistics import reach_of
from exabragg._refine.merging.subsets import Intensities, Subset
from exabragg._refine.writing.faces import faces_of
from exabragg._refine.writing.pixel_fit import pixel_fit
from merged import TrueIntensities
from test_refine_merging import QUICK, SWAP, refined, reindex, stills_of

CELL = 30, 30, 38, 90, 90, 90


def mtz_of(path):
    return gemmi.read_mtz_file(str(path))


def column(mtz, label):
    return mtz.column_with_label(label).array.astype(float)


@pytest.fixture(scope="module")
def stills(tmp_path_factory):
    """The even and the odd of 16 stills in P4 are also refined apart, in opposite indexings."""
    shots = "domain_size_A = 300\nmosaic_spread_deg = 0.5\nilluminated_volume_um3 = 2"
    made = stills_of(tmp_path_factory.mktemp("paper"), 16, CELL, "P 4", shots=shots, d_min_A=3.2)
    entries = made.document["experiment"]
    made.document["experiment"] = entries[::2]
    made.files[0].write_text(json.dumps(made.document))
    made.even = refined(made, "even", amplitudes=made.mtz)
    made.document["experiment"] = entries
    reindex(made, range(1, 16, 2), SWAP)
    made.files[0].write_text(json.dumps(made.document | {"experiment": entries[1::2]}))
    made.odd = refined(made, "odd")
    lines = (f"stills.h5 //{n} {'light' if n % 4 < 2 else 'dark'}\n" for n in range(16))
    (made.folder / "groups.txt").write_text("".join(lines))
    options = {"groups": made.folder / "groups.txt", "halves": True, "unmerged": True}
    made.shells = made.even.merge(made.folder / "m.mtz", others=[made.folder / "odd"], **options)
    return made


def test_folders_get_one_indexing_and_the_scale_of_the_first(stills):
    truth, mtz = TrueIntensities(stills.mtz), mtz_of(stills.folder / "m.mtz")
    assert np.nanmedian(abs(truth.columns(mtz, "F") / np.sqrt(truth.values) - 1)) < 0.02
    assert set(column(mtz_of(stills.folder / "m-unmerged.mtz"), "BATCH")) == set(range(1, 17))


def test_two_ranks_merge_folders_in_the_other_order(stills, tmp_path, mpi_anywhere):
    folders = stills.folder / "odd", stills.folder / "even"
    command = "merge", *folders, "--unmerged", "-o", tmp_path / "m.mtz"
    subprocess.run(["mpiexec", "-n", "2", *COMMAND, *command], check=True, timeout=300)
    truth, mtz = TrueIntensities(stills.mtz), mtz_of(tmp_path / "m.mtz")
    mtz.reindex(gemmi.Op("k,h,-l"))
    mtz.ensure_asu()
    assert truth.r_factor(truth.columns(mtz, "I")) < 0.02
    assert set(column(mtz_of(tmp_path / "m-unmerged.mtz"), "BATCH")) == set(range(1, 17))


def test_groups_share_one_scale_and_each_has_two_halves(stills):
    truth, counts = TrueIntensities(stills.mtz), {}
    for name in ("m", "m-light", "m-dark", "m-light-half1", "m-light-half2"):
        mtz = mtz_of(stills.folder / f"{name}.mtz")
        assert np.nanmedian(truth.columns(mtz, "I") / truth.values) == pytest.approx(1, abs=0.02)
        counts[name] = np.nan_to_num(truth.columns(mtz, "N"))
    np.testing.assert_array_equal(counts["m-light"] + counts["m-dark"], counts["m"])
    np.testing.assert_array_equal(
        counts["m-light-half1"] + counts["m-light-half2"], counts["m-light"]
    )
    batches = set(column(mtz_of(stills.folder / "m-light-unmerged.mtz"), "BATCH"))
    assert batches == set(range(1, 17, 2))
    assert list(dict.fromkeys(stills.shells["group"])) == ["light", "dark", ""]


WITH_CCTBX = """
from iotbx import mtz
def array(name, label):
    (found,) = (a for a in mtz.object(name).as_miller_arrays() if a.info().labels[0] == label)
    return found
one, two = array("m-half1.mtz", "I(+)").common_sets(array("m-half2.mtz", "I(+)"))
differences = one.anomalous_differences().correlation(two.anomalous_differences())
split = 2**0.5 * sum(abs(one.data() - two.data())) / sum(one.data() + two.data())
whole = array("m.mtz", "I(+)")
print(one.correlation(two).coefficient(), differences.coefficient(), split, whole.completeness())
spots = mtz.object("m-unmerged.mtz")
(seen,) = (a for a in spots.as_miller_arrays(merge_equivalents=False) if "I" in a.info().labels)
seen = seen.customized_copy(indices=spots.extract_original_index_miller_indices())
for flag, label in ((True, "I(+)"), (False, "IMEAN")):
    theirs = seen.customized_copy(anomalous_flag=flag).merge_equivalents().array()
    theirs, ours = theirs.common_sets(array("m.mtz", label))
    print(max(abs(theirs.data() - ours.data()) / ours.sigmas()), ours.size(), seen.size(), 0)
"""


def test_cctbx_finds_the_same_statistics_and_means(stills, dials):
    lines = dials("python", "-c", WITH_CCTBX, cwd=stills.folder).splitlines()
    theirs, apart, together = np.array([line.split() for line in lines], float)
    ours = {name: values[-1] for name, values in stills.shells.items()}
    names = "cc_half", "cc_anomalous", "r_split", "completeness"
    np.testing.assert_allclose([ours[name] for name in names], theirs, atol=2e-3)
    assert ours["cc_star"] == pytest.approx(np.sqrt(2 * theirs[0] / (1 + theirs[0])))
    assert max(apart[0], together[0]) < 0.01
    assert apart[1:3].tolist() == [ours["reflections"], ours["observations"]]


def test_mmcif_has_the_flags_of_a_file_the_cut_and_the_statistics(stills, tmp_path):
    given = mtz_of(stills.folder / "m.mtz")
    data = np.array(given)
    data[:, -1] = np.arange(len(data)) % 7 == 0
    given.set_data(data[given.make_d_array() > 5])
    given.write_to_file(str(tmp_path / "free.mtz"))
    options = {"free_r": tmp_path / "free.mtz", "d_min_A": 4, "cycles": 0}
    shells = stills.even.merge(tmp_path / "m.cif", **options)
    (block,) = gemmi.as_refln_blocks(gemmi.cif.read(str(tmp_path / "m.cif")))
    assert 4 <= block.make_d_array().min() < 4.1
    flags = block.make_int_array("pdbx_r_free_flag", -1)
    places = np.array(gemmi.HklMatch(block.make_miller_array(), given.make_miller_array()).pos)
    np.testing.assert_array_equal(
        flags[places[places >= 0]], column(given, "FreeR_flag")[places >= 0]
    )
    assert 0.05 < flags[block.make_d_array() < 5].mean() < 0.3
    assert [each == "f" for each in block.block.find_values("_refln.status")] == (
        flags == 1
    ).tolist()
    stated = float(block.block.find_value("_reflns.pdbx_R_split"))
    assert stated == pytest.approx(shells["r_split"][-1], abs=1e-4)


def reflections_of(group, cell, d_min_A):
    symmetry = Symmetry(operations=gemmi.SpaceGroup(group).operations())
    return Reflections(symmetry, metric_of(cell), 1 / d_min_A, anomalous=True)


@pytest.mark.parametrize(
    ("group", "cell", "twin"),
    [
        ("P 3", (60, 60, 80, 90, 90, 120), np.diag([-1, -1, 1])),
        ("R 3", (90, 90, 100, 90, 90, 120), SWAP),
        ("P 1 21 1", (40, 50, 60, 90, 91, 90), np.diag([1, -1, -1])),
        ("C 1 2 1", (70, 70.5, 50, 90, 90.2, 90), SWAP),
    ],
)
def test_free_flags_are_those_of_mates_twins_and_a_smaller_data_set(group, cell, twin):
    more, fewer = (
        reflections_of(group, cell, 2.5),
        reflections_of(group, np.multiply(cell, [1.01] * 3 + [1] * 3), 4),
    )
    flags = FreeSet(None, more).flags(more.indices)
    assert np.abs(np.bincount(flags) / len(flags) - 0.05).max() < 0.02
    for indices in (-more.indices, more.indices @ twin, more.indices @ more.symmetry.rotations[1]):
        np.testing.assert_array_equal(FreeSet(None, more).flags(indices), flags)
    np.testing.assert_array_equal(
        FreeSet(None, fewer).flags(fewer.indices), flags[more.find(fewer.indices)]
    )


def test_free_flags_are_those_of_every_release():
    free = FreeSet(None, reflections_of("P 1", (31, 42, 53, 70, 80, 100), 5))
    assert free.flags(np.array([(1, 0, 0), (0, 1, 2), (3, -2, 1), (5, 5, 5)])).tolist() == [
        18,
        16,
        7,
        6,
    ]


@pytest.mark.parametrize("stated", [1, 10])
def test_the_cut_is_where_the_signal_ends_even_if_sigma_is_too_large(stated):
    reflections, random = (
        reflections_of("P 1", (30, 30, 30, 90, 90, 90), 2),
        np.random.default_rng(0),
    )
    count = len(reflections)
    true = random.exponential(2, count) * (reflections.lengths < 1 / 2.5)
    halves = true + random.normal(0, np.sqrt(2), (2, count))
    whole, *halves = (
        Intensities(values, *np.full((2, count), stated**2), np.ones(count, int))
        for values in (halves.mean(axis=0), *halves)
    )
    assert 1 / reach_of(reflections, Subset(whole, halves, None, None)) == pytest.approx(
        2.5, abs=0.04
    )


@pytest.mark.parametrize(
    "text",
    [
        "my run.h5 //3 light\n# A comment\n\nmy run.h5 dark\n",
        '\ufeffimage,frame,group\r\n"my run.h5",3,light\r\nmy run.h5,,dark\r\n,,\r\n',
        "group;status;frame;image\nlight;;3.0;my run.h5\n;failed;4;my run.h5\ndark;;;my run.h5",
        "my run.h5\t003\tlight\nmy run.h5\tdark",
        "my\xa0run.h5;\uff13;light\nmy\xa0run.h5;dark",
    ],
)
def test_lists_of_groups_may_come_from_a_spreadsheet(tmp_path, text):
    (tmp_path / "groups").write_text(text)
    groups, image = Groups(tmp_path / "groups"), tmp_path / "my run.h5"
    assert [groups._of(image, [frame, None]) for frame in "34"] == ["light", "dark"]


def test_what_cannot_be_merged_is_refused(stills, tmp_path, capsys):
    even, other = (
        stills.folder / "even",
        stills_of(tmp_path / "long", 1, (30, 30, 44, 90, 90, 90), "P 4"),
    )
    refined(other)
    again = exabragg.refine(even / "pixels.h5", output=tmp_path / "again", settings=QUICK)
    assert again.shots["status"][0] == "converged"
    lists = {
        "name": "stills.h5 ../x",
        "none": "a.h5 x",
        "twice": "a.h5 1 x\na.h5 //1 y",
        "half": "even half1",
    }
    for name, text in lists.items():
        (tmp_path / name).write_text(text)
    for options, expected in {
        (even,): "given twice",
        (tmp_path / "again",): "have the same crystals",
        (other.folder / "out",): "another crystal form",
        ("--groups", tmp_path / "name"): "line 1 has 'stills.h5 ../x'",
        ("--groups", tmp_path / "none"): "names none of the merged images",
        ("--groups", tmp_path / "twice"): "line 2 puts a.h5 in y",
        ("--groups", tmp_path / "half", "--halves"): "already uses this file",
        ("--free-r", stills.mtz): "has no free-R flags",
        ("--free-r", tmp_path / "name"): "is no whole .mtz",
        ("--d-min", 90): "no reflection is left",
    }.items():
        assert run("merge", even, *options, "-o", tmp_path / "m.mtz") == 2
        assert expected in capsys.readouterr().err
    assert not [*tmp_path.glob("*.mtz")]


def test_the_report_finds_that_the_true_model_fits(stills):
    state = stills.even._state
    faces, fit = faces_of(state, 400), pixel_fit(state, np.arange(0))
    assert faces.corners_mm.shape == (16, 4, 3)
    np.testing.assert_allclose(np.ptp(faces.corners_mm, axis=(0, 1)), (50, 50, 0), atol=1e-9)
    assert np.nanmedian(abs(faces.ratios - 1)) < 0.03
    assert np.nanmax(np.linalg.norm(faces.residuals_px, axis=1)) < 0.2
    assert np.median(fit.chi_squares) == pytest.approx(1, abs=0.1)
    assert fit.fits.mean() > 0.9


@pytest.mark.parametrize("end_A", np.linspace(3, 3.6, 25))
def test_the_last_reflections_of_a_pattern_that_ends_abruptly_keep_their_mean(end_A):
    reflections = reflections_of("P 43 21 2", (40, 40, 50, 90, 90, 90), 2.7)
    random, lit = np.random.default_rng(0), reflections.lengths < 1 / end_A
    true = lit * random.exponential(size=len(lit))
    variances = 1e-8 + 1e-4 * true
    expected = reflections.expected(random.normal(true, np.sqrt(variances)), variances)
    assert expected[lit].min() > 0.2
    assert expected[reflections.lengths > 1 / 2.75].max() < 1e-3
