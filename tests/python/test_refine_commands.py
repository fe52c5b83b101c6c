"""The commands refine, integrate and merge: their files, their ranks, resuming, and bad input."""

import bz2
import csv
import gzip
import json
import os
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import gemmi
import h5py
import numpy as np
import pytest

import exabragg
from commands import COMMAND, contents, run
from exabragg._formats.refl import ReflectionTable
from exabragg._refine import commands, pixel_file, state
from exabragg._refine.merging import cycles, sightings
from merged import TrueIntensities
from stills import NORMAL, Stills

SQUARE = 'name = "square", size = 300, pixel_size_mm = 0.11, distance_mm = 75'
SMALL = {"detector": SQUARE, "d_min_A": 5}
COUNT = 36
"""So many stills make two parts."""


@pytest.fixture(scope="module")
def stills(tmp_path_factory):
    made = Stills(tmp_path_factory.mktemp("stills"), COUNT, **SMALL)
    (made.folder / "settings.toml").write_text('mosaic_method = "normal"\nshared_shots = 8\n')
    made.options = "--amplitudes", made.mtz, "--settings", made.folder / "settings.toml"
    return made


@pytest.fixture(scope="module")
def done(stills):
    """The folder of all three commands."""
    folder = stills.folder / "done"
    assert run("refine", *stills.files, *stills.options, "-o", folder) == 0
    assert run("integrate", folder) == 0
    assert run("merge", folder, "-o", folder / "merged.mtz") == 0
    return folder


def mtz_of(path):
    return gemmi.read_mtz_file(str(path))


def test_the_table_has_a_row_for_each_experiment_in_order(stills, done):
    with (done / "shots.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["identifier"] for row in rows] == [
        e["identifier"] for e in stills.document["experiment"]
    ]
    assert {row["status"] for row in rows} == {"converged"}
    assert all(0 < float(row["rmsd_px"]) < 0.25 and float(row["a_A_error"]) > 0 for row in rows)


READ_WITH_DIALS = """
from dials.array_family import flex
from dials.algorithms.spot_prediction import StillsReflectionPredictor
from dxtbx.model.experiment_list import ExperimentListFactory
for stem in "refined", "integrated":
    experiments = ExperimentListFactory.from_json_file(f"{stem}.expt")
    table = flex.reflection_table.from_file(f"{stem}.refl")
    table.assert_experiment_identifiers_are_consistent(experiments)
    ours = table.select(table["id"] == 3)
    theirs = ours.copy()
    predictor = StillsReflectionPredictor(experiments[3])
    predictor.for_reflection_table(theirs, experiments[3].crystal.get_A())
    print(len(experiments), flex.median((ours["xyzcal.px"] - theirs["xyzcal.px"]).norms()),
          flex.max(flex.abs(ours["delpsical.rad"] - theirs["delpsical.rad"])))
"""


def test_dials_opens_the_files_and_predicts_the_same_spots(done, dials):
    lines = dials("python", "-c", READ_WITH_DIALS, cwd=done).splitlines()
    counts, distances_px, angles_rad = np.array([line.split() for line in lines], float).T
    assert counts.tolist() == [COUNT, COUNT]
    assert distances_px.max() < 0.5
    assert angles_rad.max() < 1e-5


def true_column(stills, table, name):
    """The truth's value for each row of the table, or 0 where it has no such spot."""
    with exabragg.Truth(stills.images) as truth:
        spots = truth.reflections()
    keys = np.column_stack([spots["shot"], spots["miller_index"]]).tolist()
    values = dict(zip(map(tuple, keys), spots[name], strict=True))
    found = np.column_stack([table.column("id"), table.miller_indices]).tolist()
    return np.array([values.get(tuple(key), 0) for key in found])


def test_integration_has_the_true_photons_of_weak_spots_too(stills, done):
    table = ReflectionTable("refl", done / "integrated.refl")
    true = true_column(stills, table, "photons")
    assert np.count_nonzero((true > 0) & (true < 60)) > 50
    assert np.count_nonzero(true > 60) > 0.95 * len(stills.columns["id"])
    whole = (np.diff(table.column("bbox")[:, :4].reshape(-1, 2, 2)) >= 9).all(axis=(1, 2))
    for kind, expected in {"sum": true, "prf": true / table.column("partiality")}.items():
        errors = table.column(f"intensity.{kind}.value") - expected
        scores = errors / np.sqrt(table.column(f"intensity.{kind}.variance"))
        assert 0.9 < np.sqrt(np.mean(scores[whole] ** 2)) < 1.2
    assert (
        0 < table.column("partiality").min() < 0.01 < 0.95 < table.column("partiality").max() <= 1
    )


def test_integration_has_the_partialities_of_the_truth(stills, done):
    table = ReflectionTable("refl", done / "integrated.refl")
    true = true_column(stills, table, "partiality")
    lit = true > 0.1
    assert np.count_nonzero(lit) > 500
    assert np.median(table.column("partiality")[lit] / true[lit]) == pytest.approx(1, abs=0.01)
    assert np.quantile(np.abs(table.column("partiality") - true)[lit], 0.9) < 0.03


def test_a_merge_lists_only_what_was_seen(stills, done, capsys, tmp_path):
    assert run("merge", done, "--friedel", "together", "-o", tmp_path / "together.mtz") == 0
    assert "CC½" in capsys.readouterr().out
    truth, apart = TrueIntensities(stills.mtz), mtz_of(done / "merged.mtz")
    together = mtz_of(tmp_path / "together.mtz")
    counts = truth.columns(apart, "N")
    assert (counts == 0).any()
    np.testing.assert_array_equal(counts > 0, np.isfinite(truth.columns(apart, "F")))
    assert together.column_with_label("N").array.min() == 1
    assert np.nansum(truth.columns(together, "N")[0]) == pytest.approx(np.nansum(counts), rel=0.01)
    for mtz in (apart, together):
        ratios = truth.columns(mtz, "F") / np.sqrt(truth.values)
        assert np.nanmedian(abs(ratios - 1)) < 0.01
    assert 0.8 < truth.errors_over_sigma(apart) < 1.3


def test_amplitudes_recover_from_0_and_from_errors(stills, done, tmp_path):
    mtz, random = mtz_of(stills.mtz), np.random.default_rng(0)
    data, lost = np.array(mtz), np.arange(mtz.nreflections) % 5 == 0
    data[:, 3:] *= (random.lognormal(0, 0.2, len(data)) * ~lost)[:, np.newaxis]
    mtz.set_data(data)
    mtz.write_to_file(str(tmp_path / "poor.mtz"))
    found = exabragg.refine(
        done / "pixels.h5",
        output=tmp_path,
        amplitudes=tmp_path / "poor.mtz",
        settings=NORMAL | {"shared_shots": 8},
    )
    found.merge(tmp_path / "merged.mtz")
    truth = TrueIntensities(stills.mtz)
    measured = truth.columns(mtz_of(tmp_path / "merged.mtz"), "I")
    assert truth.r_factor(np.where(lost, measured, np.nan)) < 0.02


def test_two_ranks_give_what_one_does(stills, done, tmp_path, mpi_anywhere):
    for command in (
        ("refine", *stills.files, *stills.options, "-o", tmp_path),
        ("integrate", tmp_path),
        ("merge", tmp_path, "-o", tmp_path / "merged.mtz"),
    ):
        subprocess.run(["mpiexec", "-n", "2", *COMMAND, *command], check=True, timeout=300)
    one, two = (exabragg.Refinement(folder).shots for folder in (done, tmp_path))
    np.testing.assert_allclose(one["a_A"], two["a_A"], rtol=1e-6)
    one, two = (np.array(mtz_of(folder / "merged.mtz")) for folder in (done, tmp_path))
    np.testing.assert_allclose(one, two, rtol=1e-3, atol=1)


def interrupt(monkeypatch, owner, name, after):
    """Gives the list of calls. The one after `after` others is interrupted, and no later one."""
    calls, original = [], getattr(owner, name)

    def counted(*arguments, **keywords):
        calls.append(arguments)
        if len(calls) == after + 1:
            raise KeyboardInterrupt
        return original(*arguments, **keywords)

    monkeypatch.setattr(owner, name, counted)
    return calls


def test_interrupted_runs_resume(stills, done, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(state.Setup, "batches", lambda _, parts: ([part] for part in parts))
    calls = interrupt(monkeypatch, commands, "refine_batch", 1)
    command = "refine", done / "pixels.h5", *stills.options, "-o", tmp_path
    assert run(*command) != 0
    assert run(*command) == 0
    assert [ranges for _, ranges in calls] == [[range(32)], [range(32, COUNT)], [range(32, COUNT)]]
    assert (tmp_path / "shots.csv").read_text() == (done / "shots.csv").read_text()

    calls = interrupt(monkeypatch, cycles.Merger, "_cycle", 2)
    monkeypatch.setattr(cycles, "_SETTLED", 0)
    command = "merge", tmp_path, "-o", tmp_path / "merged.mtz"
    assert run(*command, "--cycles", 2) != 0
    assert run(*command, "--cycles", 2) == 1
    assert "did not converge" in capsys.readouterr().err
    assert not (tmp_path / "merged.mtz").exists()
    monkeypatch.setattr(cycles, "_SETTLED", 0.15)
    assert run(*command) == 0
    assert [cycle for _, cycle in calls][:7] == [0, 1, 2, 1, 2, 2, 3]
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("size", [1, 2])
def test_any_batches_in_threads_give_the_same_files(stills, done, tmp_path, monkeypatch, size):
    def batches(_, parts):
        return (parts[first:][:size] for first in range(0, len(parts), size))

    monkeypatch.setattr(state.Setup, "batches", batches)
    for module in (state, commands, sightings):
        monkeypatch.setattr(module, "batch_threads", lambda _: 3)
    assert run("refine", done / "pixels.h5", *stills.options, "-o", tmp_path) == 0
    assert run("integrate", tmp_path) == 0
    assert run("merge", tmp_path, "-o", tmp_path / "merged.mtz") == 0
    for name in ("shots.csv", "refined.refl", "integrated.refl"):
        assert (tmp_path / name).read_bytes() == (done / name).read_bytes()
    np.testing.assert_allclose(*(mtz_of(f / "merged.mtz") for f in (tmp_path, done)), rtol=1e-5)


@pytest.mark.parametrize(("suffix", "noise"), [("cbf", "gain = 1"), ("img", "offset = 40")])
def test_frames_in_files_of_their_own_give_the_pixels_of_nxmx(tmp_path, suffix, noise):
    def counts_of(stills):
        exabragg.save_pixels(*stills.files, stills.folder / "pixels.h5", overwrite=True)
        file = pixel_file.PixelFile(stills.folder / "pixels.h5")
        return file.read(file.parts).counts

    true = counts_of(Stills(tmp_path / "nxmx", 2, **SMALL))
    if suffix == "img":
        true[true + 40 >= 65535] = np.nan
    stills = Stills(tmp_path / suffix, 2, name=f"stills.{suffix}", noise=noise, **SMALL)
    np.testing.assert_array_equal(counts_of(stills), true)
    frames = sorted(stills.files[0].parent.glob(f"*.{suffix}"))
    for frame, (ending, packer) in zip(frames, {"gz": gzip, "bz2": bz2}.items(), strict=True):
        Path(f"{frame}.{ending}").write_bytes(packer.compress(frame.read_bytes()))
        frame.unlink()
        stills.files[0].write_text(
            stills.files[0].read_text().replace(frame.name, f"{frame.name}.{ending}")
        )
    np.testing.assert_array_equal(counts_of(stills), true)


# The oldest Matplotlib that is allowed calls pyparsing by its old names.
@pytest.mark.filterwarnings("ignore::DeprecationWarning:(matplotlib|pyparsing)")
def test_a_file_name_stays_text_in_the_report_and_the_table(tmp_path):
    name = "=<img src=x onerror=alert(1)>&\"'.h5"
    stills = Stills(tmp_path, 1, **SMALL)
    stills.images.rename(tmp_path / name)
    stills.files[0].write_text(
        stills.files[0].read_text().replace("stills.h5", json.dumps(name)[1:-1])
    )
    exabragg.refine(*stills.files, output=tmp_path / "out", settings=NORMAL)
    texts, sources, parser = [], [], HTMLParser()
    parser.handle_data = texts.append
    parser.handle_starttag = lambda _, pairs: sources.extend(
        v for k, v in pairs if k in ("src", "href")
    )
    parser.feed((tmp_path / "out/report.html").read_text())
    assert str(tmp_path / name) in texts
    assert len(sources) == 4
    assert all(source.startswith("data:image/png") for source in sources)


def test_the_settings_of_the_manual(done, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/refinement.md").read_text(encoding="utf-8")
    text = manual.partition("```toml")[2].partition("\n")[2].partition("```")[0]
    (tmp_path / "settings.toml").write_text(text.replace("79.1, 79.1, 38.4", "48, 57, 66"))
    found = exabragg.refine(
        done / "pixels.h5", output=tmp_path, settings=tmp_path / "settings.toml"
    )
    assert "domain_size_3_A" in found.shots
    assert "held out" in (tmp_path / "report.html").read_text(encoding="utf-8")
    np.testing.assert_allclose(found.detector.panels[0].origin_mm, [-16.5, 16.5, -75], rtol=1e-12)


def refusal(capsys, *command):
    assert run(*command) == 2
    return capsys.readouterr().err


def test_a_missing_image_is_named_and_can_be_found(tmp_path, capsys):
    stills = Stills(tmp_path / "old", 1, **SMALL)
    moved = shutil.copytree(stills.folder, tmp_path / "new")
    stills.images.unlink()
    command = "refine", *stills.files, "--pixels-only", "-o", tmp_path / "out"
    assert "stills.h5, but there is no file" in refusal(capsys, *command)
    assert run(*command, "--images", moved) == 0


@pytest.mark.parametrize("identified", [True, False])
def test_the_table_of_other_experiments_is_refused(stills, tmp_path, capsys, identified):
    document = json.loads(stills.files[0].read_text())
    document["crystal"].append(document["crystal"].pop(0))
    for experiment in document["experiment"] if identified else ():
        experiment["identifier"] += "other"
    (tmp_path / "other.expt").write_text(json.dumps(document))
    message = refusal(
        capsys, "refine", tmp_path / "other.expt", stills.files[1], "-o", tmp_path / "out"
    )
    assert "start.refl" in message
    assert "belong" in message
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "settings", "expected"),
    [
        (("--amplitudes", "1hpv.pdb"), "", "has the cell [63.4, 63.4, 83.8"),
        (("--amplitudes", "none.mtz"), "", "none.mtz"),
        (("--gain", 20), "", "give a gain of about 1"),
        (("--gain", 0.05), "", "give a gain of about 1"),
        (("--gain", 0), "", "gain = 0"),
        (("--images", "."), "", "error: images has no use"),
        (("--pixels-only", "--gain", 2), "", "--gain have no use"),
        ((), "hold = ['cel']", "hold"),
        ((), "mosaic = 1", "mosaic"),
        ((), "free = 'energy'\nhold = 'energy'", "both name energy"),
        ((), "panel_level = 4", "panel_level = 4"),
        (
            (),
            "amplitudes_column = 'F'",
            "settings: amplitudes_column has no use without amplitudes",
        ),
        ((), "[start]\ndomain_size_A = 1", "start.domain_size_A"),
    ],
)
def test_bad_input_is_named(
    stills, done, tmp_path, capsys, monkeypatch, options, settings, expected
):
    monkeypatch.chdir(stills.folder)
    (tmp_path / "settings.toml").write_text(settings)
    options += "--settings", tmp_path / "settings.toml", "-o", tmp_path / "out"
    assert expected in refusal(capsys, "refine", done / "pixels.h5", *options)


def test_nothing_else_is_replaced(stills, done, capsys):
    before = contents(stills.folder)
    assert "give another output, or overwrite" in refusal(
        capsys, "refine", *stills.files, "-o", done
    )
    assert "is no earlier merge" in refusal(capsys, "merge", done, "-o", stills.mtz)
    assert "pixels.h5" in refusal(capsys, "merge", done, "--overwrite", "-o", done / "pixels.h5")
    files = done / "refined.expt", done / "refined.refl"
    assert "is an input" in refusal(capsys, "refine", *files, "--overwrite", "-o", done)
    assert contents(stills.folder) == before


def test_other_and_damaged_files_are_refused(stills, done, tmp_path, capsys):
    assert "folder of exabragg refine" in refusal(capsys, "integrate", tmp_path)
    assert "give the pixels.h5" in refusal(capsys, "refine", stills.images, "-o", tmp_path)
    copy = Path(shutil.copy(done / "pixels.h5", tmp_path / "copy.h5"))
    with h5py.File(copy, "r+") as file:
        file.attrs["format_version"] += 1
    assert "upgrade exabragg" in refusal(capsys, "refine", copy, "-o", tmp_path)
    os.truncate(copy, 5000)
    assert "copy.h5" in refusal(capsys, "refine", copy, "-o", tmp_path)
