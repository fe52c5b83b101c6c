"""The truth beside the images: it is what was rendered, and other programs read it so."""

import io
import json
import subprocess
from dataclasses import replace
from pathlib import Path

import gemmi
import h5py
import hdf5plugin  # noqa: F401
import numpy as np
import pytest

import exabragg
from commands import COMMAND, contents, run
from exabragg._datasets.truth import packing, records
from exabragg._job.loader import Job
from exabragg._simulation.reflections import ROW
from small_jobs import SECOND_PANEL, equal_amplitudes, reflections_of, write_job

pytestmark = pytest.mark.filterwarnings("ignore::exabragg.InputWarning")

DATA = Path(__file__).parents[2] / "data"
SIMULATE = ["simulate", "job.toml", "-o", "set.h5"]
STILLS = """
[shots]
count = 9
seed = 3
orientation = "random"
energy_eV = {normal = [9500, 20]}
lattices = {list = [1, 0, 2]}
"""
SWEEP = """
[scan]
axis = [0.2, 1, 0.1]
start_deg = 30
width_deg = -2
steps = 5

[shots]
count = 6
cell_scale = {ramp = [1, 1.01]}
"""
TILTED_BEAM = {"[beam]": "[beam]\ndirection = [0.04, -0.03, -1]\nkahn_factor = 0.6"}
READ_WITH_DXTBX = """
import json
import subprocess, sys
from dxtbx.model.experiment_list import ExperimentList
from scitbx.matrix import sqr
def seen(e):
    scan, crystal = e.scan, e.crystal
    return dict(
        identifier=e.identifier,
        sums=[sum(sum(p) for p in e.imageset.get_raw_data(i)) for i in range(len(e.imageset))],
        s0=e.beam.get_s0(),
        polarization=[e.beam.get_polarization_fraction(), *e.beam.get_polarization_normal()],
        origins=[panel.get_origin() for panel in e.detector],
        cell=[list(v) for v in crystal.get_real_space_vectors()],
        cells=[sqr(crystal.get_A_at_scan_point(i)).inverse().elems
               for i in range(crystal.num_scan_points)],
        turn=scan and [*e.goniometer.get_rotation_axis(), *scan.get_oscillation()],
    )
print(json.dumps([[seen(e) for e in ExperimentList.from_file(name)] for name in sys.argv[1:]]))
"""


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def frames(path):
    with h5py.File(path) as file:
        return file["entry/data/data"][()].astype(float)


def everything(name):
    """A set's truth, apart from how it is cut into parts."""
    with exabragg.Truth(f"{name}.h5") as truth:
        tables = [truth[:], truth.reflections()]
    return tables, {path.name: path.read_bytes() for path in Path(f"{name}_data").glob("truth*")}


def test_the_file_has_each_shots_labels():
    job = write_job(Path(), add=STILLS)
    assert run(*SIMULATE) == 0
    series = exabragg.Series.from_job(job)
    with exabragg.Truth("set.h5") as truth:
        assert truth.job == job.read_text()
        np.testing.assert_equal(list(truth), [series.labels(number) for number in range(9)])
        assert truth[-1]["number"] == 8
        with pytest.raises(exabragg.InputError, match="simulate with --reflections"):
            truth.reflections(0)
    with pytest.raises(exabragg.InputError, match="holds no truth"):
        exabragg.Truth(next(Path("set_data").glob("frames*")))


def test_the_truth_is_the_same_in_blocks_of_any_size(monkeypatch):
    write_job(Path(), add=STILLS)
    assert run(*SIMULATE, "--reflections") == 0
    expected = everything("set")
    assert len(set(expected[0][1]["shot"])) == 6  # The others are blank.
    monkeypatch.setattr(records, "_BLOCK_BYTES", 1)
    monkeypatch.setattr(records, "_BUFFER_BYTES", 1)
    assert run(*SIMULATE, "--reflections", "--overwrite") == 0
    np.testing.assert_equal(everything("set"), expected)


@pytest.mark.parametrize("seed", range(12))
def test_packed_rows_come_back_bit_for_bit(seed):
    generator = np.random.default_rng(seed)
    count = (1, 2, 300)[seed % 3]
    content = generator.integers(256, size=(count, ROW.itemsize), dtype=np.uint8)
    shared = generator.random(ROW.itemsize) < (0, 0.5, 0.9, 1)[seed % 4]
    content[:, shared] = content[0, shared]
    packed = b"".join(packing.packed(content.ravel().view(ROW)))
    assert packing.size_of(io.BytesIO(packed), count) == len(packed)
    assert packing.size_of(io.BytesIO(packed), count + 1) > len(packed)
    columns = packing.unpacked([count, 0, count], [packed, b"", packed])
    assert tuple(columns) == ROW.names
    for name, column in columns.items():
        assert column.tobytes() == 2 * content.ravel().view(ROW)[name].tobytes()
    with pytest.raises(ValueError, match=r"buffer|reshape"):
        packing.unpacked([count], [packed[:-2]])


def test_what_all_rows_share_takes_no_room():
    write_job(Path(), add=SWEEP)
    assert run(*SIMULATE, "--reflections") == 0
    with h5py.File("set.h5") as file:
        table = file["entry/truth/reflections"]
        count = len(table["photons"])
        assert count > 100
        np.testing.assert_array_equal(table["damage_factor"], np.ones(count), strict=True)
        np.testing.assert_array_equal(table["panel"], np.zeros(count, np.int32), strict=True)
        assert sum(column.id.get_storage_size() for column in table.values()) == 64 * count
        labels = sum(column.nbytes for column in file["entry/truth/shots"].values())
    stored = sum(path.stat().st_size for path in Path("set_data").glob("records*"))
    assert stored - labels < 60 * count


def test_shards_overlapping_parts_and_resuming_give_the_same_truth(capsys):
    write_job(Path(), add=STILLS)
    assert run(*SIMULATE, "--reflections") == 0
    expected = everything("set")
    assert sorted(expected[1]) == ["truth.expt", "truth.geom", "truth.mtz"]
    Path("set.h5").unlink()
    Path("set_data").rename("first")
    for shard in (2, 0, 1):
        assert not list(Path().glob("set_data/truth*"))
        assert run(*SIMULATE, "--reflections", "--shard", f"{shard}/3") == 0
    np.testing.assert_equal(everything("set"), expected)

    middle = next(Path().glob("set_data/records_000003*"))
    middle.write_bytes(middle.read_bytes()[:-1])
    assert run(*SIMULATE, "--reflections", "--resume") == 2
    assert f"{middle.name} is damaged: delete it" in capsys.readouterr().err
    middle.unlink()
    assert run(*SIMULATE, "--reflections", "--resume") == 0
    np.testing.assert_equal(everything("set"), expected)

    for path in Path("first").glob("records*"):
        path.replace(Path("set_data", path.name))
    assert run(*SIMULATE, "--reflections", "--resume") == 0
    np.testing.assert_equal(everything("set"), expected)
    assert run(*SIMULATE, "--resume") == 2
    assert "another value of --reflections" in capsys.readouterr().err


def test_overwriting_leaves_no_old_truth_and_spares_the_jobs_input(capsys):
    write_job(Path(), add=STILLS)
    assert run(*SIMULATE) == 0
    write_job(Path(), add=STILLS, replace={"f.hkl": "set_data/truth.mtz"})
    before = contents(Path())
    assert run(*SIMULATE, "--overwrite") == 2
    assert "the job reads" in capsys.readouterr().err
    assert contents(Path()) == before
    write_job(Path(), add=SWEEP)
    assert run(*SIMULATE, "--overwrite") == 0
    assert not Path("set_data/truth.geom").exists()
    write_job(Path())
    assert run(*SIMULATE, "--overwrite") == 0
    assert not list(Path("set_data").iterdir())


@pytest.mark.parametrize(
    ("ending", "beside"),
    [("h5", "expt geom mtz"), ("npy", "expt h5 mtz"), ("cbf", "expt h5 mtz")],
)
def test_a_single_image_has_files_beside_it_on_request(ending, beside):
    write_job(Path())
    assert run("simulate", "job.toml", "-o", f"one.{ending}") == 0
    assert [path.name for path in Path().glob("one*")] == [f"one.{ending}"]
    assert run("simulate", "job.toml", "-o", f"one.{ending}", "--truth") == 0
    assert sorted(path.suffix[1:] for path in Path().glob("one_truth.*")) == beside.split()
    with exabragg.Truth("one.h5" if ending == "h5" else "one_truth.h5") as truth:
        (labels,) = truth
    assert labels["cell_vectors_A"].tolist() == [[[20, 3, 1], [-4, 22, 5], [2, -3, 24]]]


def test_dxtbx_opens_the_experiments_with_their_images_after_a_move(dials):
    Path("made").mkdir()
    for name, tables in (("stills", STILLS), ("sweep", SWEEP), ("one", "")):
        write_job(Path(), add=SECOND_PANEL + tables, replace=TILTED_BEAM)
        assert run("simulate", "job.toml", "-o", f"made/{name}.h5", "--truth") == 0
    Path("made").rename("moved")
    names = ["stills_data/truth.expt", "sweep_data/truth.expt", "one_truth.expt"]
    stills, (sweep,), (one,) = json.loads(
        dials("python", "-c", READ_WITH_DXTBX, *(f"moved/{name}" for name in names))
    )
    assert one["sums"] == pytest.approx([frames("moved/one.h5").sum()], rel=1e-4)
    direction = np.array([0.04, -0.03, -1]) / np.sqrt(1.0025)
    fraction, *normal = one["polarization"]
    assert fraction == pytest.approx(0.8)
    assert np.array([direction, (1, 0, 0)]) @ normal == pytest.approx([0, 0])
    assert one["origins"] == [[-21, 18, -60], [25, 18, -55]]

    expected = "0-0 2-0 2-1 3-0 5-0 5-1 6-0 8-0 8-1"
    assert [each["identifier"] for each in stills] == expected.split()
    with exabragg.Truth("moved/stills.h5") as truth:
        for each in stills:
            shot, lattice = map(int, each["identifier"].split("-"))
            assert each["sums"] == pytest.approx([frames("moved/stills.h5")[shot].sum()], rel=1e-4)
            np.testing.assert_allclose(each["s0"], direction / truth[shot]["wavelength_A"])
            np.testing.assert_allclose(each["cell"], truth[shot]["cell_vectors_A"][lattice])

    assert sweep["sums"] == pytest.approx(frames("moved/sweep.h5").sum(axis=(1, 2, 3)), rel=1e-4)
    assert sweep["turn"] == pytest.approx([*-np.array([0.2, 1, 0.1]) / np.sqrt(1.05), -30, 2])
    scales = 1 + 0.002 * (np.arange(7) - 0.5)
    np.testing.assert_allclose(sweep["cells"], np.outer(scales, one["cell"]))


SINGLE_HITS = STILLS.replace("{list = [1, 0, 2]}", "1")
SHIFTING = "distance_mm = {list = [50, 64, 50]}\nbeam_centre_shift_mm = [2, -1]\n"


def test_each_still_has_its_own_detector():
    write_job(Path(), add=STILLS.replace("[1, 0, 2]", "[1, 2, 0]") + SHIFTING)
    assert run(*SIMULATE) == 0
    content = json.loads(Path("set_data/truth.expt").read_text())
    assert len(content["detector"]) == 2
    for entry in content["experiment"]:
        distance_mm = [50, 64][int(entry["identifier"].split("-")[0]) % 3]
        (panel,) = content["detector"][entry["detector"]]["panels"]
        assert panel["origin"] == pytest.approx([-23, 19, -distance_mm])


@pytest.mark.parametrize("tables", [SINGLE_HITS, SINGLE_HITS + SHIFTING + SECOND_PANEL, SWEEP])
def test_the_experiments_make_the_same_frames_again(tables):
    write_job(Path(), add=tables, replace=TILTED_BEAM)
    assert run(*SIMULATE) == 0
    kept = tables.partition("[shots]")[0] + SECOND_PANEL * (SECOND_PANEL in tables)
    write_job(Path(), add=f'{kept}[shots]\nfile = "set_data/truth.expt"', replace=TILTED_BEAM)
    assert run("simulate", "job.toml", "-o", "again.h5") == 0
    first = frames("set.h5")
    assert np.linalg.norm(frames("again.h5") - first) < 1e-4 * np.linalg.norm(first)


@pytest.mark.parametrize("more", ["", SECOND_PANEL])
def test_the_geom_has_the_corners_of_the_images_file(more):
    write_job(Path(), add=more + STILLS, replace=TILTED_BEAM)
    assert run(*SIMULATE) == 0
    with h5py.File("set.h5") as file:
        turn = np.diag([-1, 1, -1]) @ file["entry/exabragg/laboratory_to_nexus"][()]
        shape = file["entry/data/data"].shape
    np.testing.assert_allclose(
        exabragg.Detector.from_file("set_data/truth.geom")._layout.grid_mm(),
        Job("job.toml").detector._layout.grid_mm() @ turn.T,
        atol=1e-8,
    )
    text = Path("set_data/truth.geom").read_text()
    assert f"dim{len(shape) - 1} = fs" in text
    assert ("p1/dim1 = 1" in text) == bool(more)
    assert "wavelength = /entry/instrument/beam/incident_wavelength A" in text


def geom_keys():
    lines = Path("set_data/truth.geom").read_text().splitlines()
    return dict(line.split(" = ") for line in lines if " = " in line)


@pytest.mark.parametrize("saturation", [None, 5000, 2**24 + 4, 2**30])
def test_crystfels_float32_tells_saturated_pixels_from_the_rest(saturation):
    noise = "" if saturation is None else f"[noise]\nseed = 1\nsaturation = {saturation}"
    write_job(Path(), add=f"[shots]\ncount = 2\n{noise}")
    assert run(*SIMULATE) == 0
    limit, saturation = float(np.float32(geom_keys()["flag_morethan"])), saturation or 2**31
    assert (saturation - 1) * (1 - 1e-6) <= limit < float(np.float32(saturation))


@pytest.mark.parametrize(("count", "groups"), [(64, 0), (65, 3), (504, 0)])
def test_many_panels_are_in_groups_that_crystfel_can_hold(count, groups):
    write_job(Path(), add=SECOND_PANEL.replace("13, 67", "2, 2") * (count - 1) + "[shots]\ncount=2")
    assert run(*SIMULATE) == 0
    found = {k[6:]: v.split(",") for k, v in geom_keys().items() if k.startswith("group_")}
    assert len(found) == groups
    if groups:
        assert list(found)[-1] == "all"
        assert max(map(len, found.values())) == 64
        assert [p for name in found["all"] for p in found[name]] == [f"p{n}" for n in range(count)]


def test_the_mtz_has_the_anomalous_pairs_of_a_model():
    model = f'model = "{DATA / "selenium.pdb"}"\nd_min_A = 3'
    write_job(Path(), replace={'files = ["f.hkl"]': model, "[1.3]": "[0.97]"})
    assert run(*SIMULATE, "--truth") == 0
    given = Job("job.toml").amplitudes
    values = given._amplitudes_at(12398.42 / 0.97).tolist()
    expected = dict(zip(map(tuple, given.indices.tolist()), values, strict=True))
    mtz = gemmi.read_mtz_file("set_truth.mtz")
    assert (mtz.spacegroup.hm, mtz.cell.parameters) == ("P 21 21 21", (21, 25, 30, 90, 90, 90))
    assert mtz.nreflections == gemmi.count_reflections(mtz.cell, mtz.spacegroup, 3 - 1e-6)
    for indices, plus, minus in zip(mtz.make_miller_array(), *mtz.array.T[3:], strict=True):
        assert gemmi.ReciprocalAsu(mtz.spacegroup).is_in(indices.tolist())
        assert (plus, minus) == pytest.approx(
            (expected[tuple(indices)], expected[tuple(-indices)]), rel=1e-4
        )
    assert np.abs(np.diff(mtz.array[:, 3:])).max() > 5


def test_the_mtz_of_a_list_without_symmetry_gives_the_same_image():
    write_job(Path())
    rows = np.loadtxt("f.hkl")
    rows[:, 3] += rows[:, 2]  # Friedel mates differ, and some are absent.
    np.savetxt("f.hkl", rows[rows[:, :3].any(axis=1) & (rows[:, 0] != 2)], "%d")
    assert run(*SIMULATE, "--truth") == 0
    write_job(Path(), replace={"f.hkl": "set_truth.mtz"})
    assert run("simulate", "job.toml", "-o", "again.h5") == 0
    np.testing.assert_array_equal(frames("again.h5"), frames("set.h5"))


FINE = {"= 0.9": "= 0.3", "[48, 40]": "[144, 120]"}
SPECTRUM = {"[1.3]": "[1.28, 1.3, 1.33]"}
THICK = {"[[detector": '[detector]\nthickness_mm = 0.5\nmaterial = "Si"\nlayers = 3\n[[detector'}
MOSAIC = {"scale = 1e5": "mosaic_spread_deg = 1\nmosaic_domains = 20"}
TOPHAT = {"scale = 1e5": 'shape = "tophat"'}
BY_SOURCE = {"[1.3]": "[1.3, 1.32]", '"f.hkl"': '"f.hkl", "g.hkl"'}
OTHER = '[[shots.structures]]\nfiles = "g.hkl"'
MOVING = STILLS + "distance_mm = {uniform = [50, 70]}\nbeam_centre_shift_mm = [2, -3]"


@pytest.mark.parametrize(
    ("changes", "tables"),
    [
        (SPECTRUM | THICK, SECOND_PANEL + STILLS),
        (MOSAIC, SWEEP),
        ({}, MOVING),
        (TOPHAT, STILLS + OTHER),
        (BY_SOURCE, STILLS),
    ],
)
def test_a_shots_reflections_add_up_to_its_image(changes, tables):
    job = write_job(Path(), replace=FINE | changes, add=tables)
    np.savetxt("g.hkl", np.loadtxt("f.hkl") * (1, 1, 1, 3), "%d")
    series = exabragg.Series.from_job(job)
    images = [np.asarray(image, float).ravel() for image, _ in series]
    noisy = '\n[noise]\nseed = 1\n[background]\nmaterial = "water"\nthickness_mm = 1e-9\n'
    job.write_text(job.read_text().replace("[beam]", noisy + "[beam]\nspot_size_um = 1"))
    assert run(*SIMULATE, "--reflections") == 0
    layout = Job(job).detector._layout
    panels, slow, fast = layout.address(np.arange(len(images[0])))
    with exabragg.Truth("set.h5") as truth:
        for number, image in enumerate(images):
            table = truth.reflections(number)
            assert set(table["shot"]) <= {number}
            assert len(set(table["lattice"])) == truth[number]["lattices"]
            for panel in range(len(layout.sizes)):
                mine, rows = image * (panels == panel), table["panel"] == panel
                photons = table["photons"][rows]
                np.testing.assert_allclose(
                    [photons.sum(), *(photons @ table["centroid_px"][rows] / 100)],
                    [mine.sum(), mine @ (fast + 0.5) / 100, mine @ (slow + 0.5) / 100],
                    atol=1e-4 * image.sum(),
                )


def test_dials_predicts_the_tables_spots_from_the_experiments(dials):
    sharp = THICK | TILTED_BEAM | {"[5, 5, 5]": "[30, 30, 30]", "= 0.9": "= 0.1"}
    scan = SWEEP.replace("steps = 5", "steps = 20").replace("count = 6", "count = 12")
    write_job(Path(), replace=sharp | {"[48, 40]": "[420, 360]"}, add=scan)
    assert run(*SIMULATE, "--reflections") == 0
    script = (
        "from dxtbx.model import ExperimentList; from dials.array_family import flex;"
        "(e,) = ExperimentList.from_file('set_data/truth.expt');"
        "t = flex.reflection_table.from_predictions(e);"
        "print([[*h, *x] for h, x in zip(t['miller_index'], t['xyzcal.px'])])"
    )
    predicted = np.array(json.loads(dials("python", "-c", script)))
    with exabragg.Truth("set.h5") as truth:
        table = truth.reflections()
    places = np.column_stack([table["centroid_px"], table["shot"] + 0.5])
    whole = (np.abs(predicted[:, 3:] - (210, 180, 6)) < (195, 165, 4)).all(axis=1)
    errors = []
    for row in predicted[whole]:
        rows = (table["miller_index"] == row[:3]).all(axis=1)
        errors.append(np.average(places[rows], axis=0, weights=table["photons"][rows]) - row[3:])
    assert len(errors) > 10
    # Whole frames of 2° place a narrow spot only roughly along the scan.
    assert (np.median(np.abs(errors), axis=0) < (0.1, 0.1, 0.3)).all()


def test_spots_that_overlap_each_have_the_photons_of_their_own_image():
    pink = {"[1.3]": str(np.linspace(0.7, 1.5, 60).round(4).tolist())}
    job = Job(write_job(Path(), replace=pink))
    shot, amplitudes = job.shot(0), equal_amplitudes(12)
    table = reflections_of(shot, job.detector, amplitudes)
    areas = np.diff(table["box_px"])[:, ::2].prod(axis=1)
    assert areas.sum() > 3 * job.detector.pixel_count
    assert len(np.unique(table["miller_index"], axis=0)) == len(table)
    slow, fast = np.mgrid[:40, :48] + 0.5
    for row in np.sort(table, order="photons")[-60::3]:
        alone = exabragg.StructureFactors([row["miller_index"]], [100])
        simulator = exabragg.Simulator(job.detector, alone, exact=True)
        (image,) = np.asarray(simulator._render(replace(shot, sampling_settled=True)))
        assert row["photons"] == pytest.approx(image.sum(), rel=1e-4)
        centroid = np.array([(image * fast).sum(), (image * slow).sum()]) / image.sum()
        assert row["centroid_px"] == pytest.approx(centroid, abs=1e-3)


def test_a_job_without_a_crystal_has_truth_too():
    text = write_job(Path()).read_text()
    water = '[background]\nmaterial = "water"\nthickness_mm = 0.1\n'
    text = text.partition("[crystal]")[0] + "spot_size_um = 1\n" + water + SECOND_PANEL
    Path("job.toml").write_text(text + "[shots]\ncount = 2")
    assert run(*SIMULATE, "--reflections") == 0
    (labels, table), files = everything("set")
    assert (labels["lattices"].tolist(), len(table["photons"])) == ([0, 0], 0)
    assert sorted(files) == ["truth.expt", "truth.geom"]
    assert len(json.loads(files["truth.expt"])["experiment"]) == 2


def test_a_disk_too_full_for_the_tables_leaves_no_master():
    if subprocess.run(["unshare", "-rm", "true"], check=False).returncode:
        pytest.skip("needs a mount namespace, for a small disk")
    write_job(Path(), add=STILLS.replace("count = 9", "count = 30"))
    assert run(*SIMULATE, "--reflections") == 0
    expected = everything("set")
    pages = sum(-(-path.stat().st_size // 4096) for path in Path("set_data").iterdir())
    size = 4096 * pages + Path("set.h5").stat().st_size * 2 // 3
    Path("set.h5").unlink()
    Path("disk").mkdir()
    script = (
        f"mount -t tmpfs -o size={size} none disk; cp -a set_data disk; rm disk/*/truth*;"
        '"$@"; echo $?; ls -A disk'
    )
    command = [*COMMAND, "simulate", "job.toml", "-o", "disk/set.h5", "--reflections", "--resume"]
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, "sh", *command],
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.split() == ["1", "set_data"]
    assert "set.h5: No space left on device\nThe frames saved so far are kept" in done.stderr
    assert run(*SIMULATE, "--reflections", "--resume") == 0
    np.testing.assert_equal(everything("set"), expected)
