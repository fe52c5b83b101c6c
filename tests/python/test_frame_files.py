"""Series of miniCBF and SMV files, through the command."""

import json
import subprocess
import time
import warnings
from pathlib import Path

import fabio
import numpy as np
import pytest

import exabragg
from commands import COMMAND, contents, run
from small_jobs import write_job

pytestmark = pytest.mark.filterwarnings("ignore::exabragg.InputWarning")

SWEEP = """
[scan]
axis = [{sense}, 0, 0]
start_deg = 30
width_deg = {width}

[noise]
seed = 1
offset = 10
saturation = 5000

[shots]
count = {count}
"""
SENSOR = {"[[detector": '[detector]\nthickness_mm = 0.45\nmaterial = "Si"\n[[detector'}
READ_WITH_DXTBX = """
import glob, json, sys
from dxtbx.model.experiment_list import ExperimentList, ExperimentListFactory
from dxtbx.serialize.xds import detector_helpers_types, to_xds
detector_helpers_types.get = lambda *_: "pilatus"  # It knows the names of real detectors only.
def seen(experiments):
    (e,) = experiments
    xds = to_xds(e.imageset)
    return dict(
        values=[list(e.imageset.get_raw_data(i)[0]) for i in range(len(e.imageset))],
        xds=xds.XDS_INP(),
        geometry=[*xds.detector_origin, xds.detector_distance, xds.wavelength, *xds.rotation_axis,
                  xds.starting_angle, xds.oscillation_range],
    )
frames = ExperimentListFactory.from_filenames(sorted(glob.glob("set_data/frame_*")))
print(json.dumps([seen(frames), seen(ExperimentList.from_file("set_data/truth.expt"))]))
"""


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_sweep(count, sense=1, **changes):
    return write_job(Path(), add=SWEEP.format(count=count, sense=sense, width=2 * sense), **changes)


def keywords(text):
    """The values of each keyword of an XDS.INP."""
    found = {}
    words = " ".join(line.partition("!")[0] for line in text.splitlines()).replace("=", "= ")
    for word in words.split():
        if word.endswith("="):
            values = found[word[:-1]] = []
        else:
            values.append(word)
    return found


def results(folder):
    """What does not depend on how a run was split."""
    names = ("frame_*", "XDS.INP", "truth.expt", "truth.mtz")
    return {path.name: path.read_bytes() for name in names for path in Path(folder).glob(name)}


@pytest.mark.parametrize("noise", ["", "[noise]\nseed = 1", "[noise]\nseed = 1\nread_noise = 0.1"])
def test_no_good_pixel_of_an_smv_file_reads_as_a_bad_one(noise):
    job = write_job(Path(), replace={"1e24": "1e20"}, add=noise)
    assert run("simulate", job, "-o", "a_0001.img", "--truth") == 0
    counts, file = np.rint(exabragg.Series.from_job(job)[0][0])[0], fabio.open("a_0001.img")
    offset = float("read_noise" in noise)
    assert counts.min() == 0 < file.data.min()
    pedestal = float(file.header["IMAGE_PEDESTAL"])
    np.testing.assert_array_equal(file.data - pedestal, counts - offset)
    (truth,) = Path().rglob("*.expt")
    assert json.loads(truth.read_text())["detector"][0]["panels"][0]["pedestal"] == pedestal


@pytest.mark.parametrize(("ending", "sense"), [("cbf", 1), ("img", -1)])
def test_dxtbx_reads_the_sweep_and_would_write_the_same_xds_inp(dials, ending, sense):
    job = write_sweep(4, sense, replace=SENSOR)
    assert run("simulate", job, "-o", f"set.{ending}") == 0
    expected = [np.ravel(image).tolist() for image, _ in exabragg.Series.from_job(job)]
    imported, truth = json.loads(dials("python", "-c", READ_WITH_DXTBX).splitlines()[-1])
    assert imported["values"] == truth["values"] == expected
    assert imported["geometry"] == pytest.approx(truth["geometry"], abs=1e-6)

    ours, theirs = keywords(Path("set_data/XDS.INP").read_text()), keywords(imported["xds"])
    assert ours["NAME_TEMPLATE_OF_DATA_FRAMES"] == [f"frame_?????.{ending}"]
    assert (ours["OVERLOAD"], ours["SENSOR_THICKNESS"]) == (["4999"], ["0.45"])
    for key in [
        "NX",
        "NY",
        "QX",
        "QY",
        "ORGX",
        "ORGY",
        "DETECTOR_DISTANCE",
        "ROTATION_AXIS",
        "STARTING_ANGLE",
        "OSCILLATION_RANGE",
        "X-RAY_WAVELENGTH",
        "DATA_RANGE",
        "MINIMUM_VALID_PIXEL_VALUE",
        "POLARIZATION_PLANE_NORMAL",
        "DIRECTION_OF_DETECTOR_X-AXIS",
        "DIRECTION_OF_DETECTOR_Y-AXIS",
    ]:
        found = np.array(ours[key], float)
        assert found == pytest.approx(np.array(theirs[key], float), abs=0.005), key


def test_ranks_shards_and_kills_give_the_same_files(mpi_anywhere):
    simulate = ["simulate", write_sweep(150), "-o"]
    assert run(*simulate, "one.cbf") == 0
    expected = results("one_data")
    assert len(expected) == 153

    subprocess.run(["mpiexec", "-n", "2", *COMMAND, *simulate, "two.cbf"], check=True, timeout=120)
    for shard in (2, 0, 1):
        assert not Path("three_data/XDS.INP").exists()
        assert run(*simulate, "three.cbf", "--shard", f"{shard}/3") == 0
    with subprocess.Popen([*COMMAND, *simulate, "killed.cbf"]) as process:
        while not Path("killed_data/frame_00020.cbf").exists():
            assert process.poll() is None
            time.sleep(0.001)
        process.kill()
    assert results("killed_data").items() < expected.items()
    assert run(*simulate, "killed.cbf", "--resume") == 0
    Path("one_data/frame_00007.cbf").unlink()
    assert run(*simulate, "one.cbf", "--resume") == 0
    assert not list(Path().rglob("*.partial"))
    for name in ("one", "two", "three", "killed"):
        assert results(f"{name}_data") == expected
        with exabragg.Truth(f"{name}_data/truth.h5") as truth:
            assert truth[:]["scan_start_deg"].tolist() == list(range(30, 330, 2))


def test_frames_are_replaced_only_on_request(capsys):
    Path("set_data").mkdir()
    Path("set_data/XDS.INP").write_text("! Another set's.")
    assert run("simulate", write_sweep(5), "-o", "set.cbf") == 2
    assert run("simulate", "job.toml", "-o", "set.cbf", "--overwrite") == 0
    Path("set_data/XDS.INP").write_text("! Edited.")
    before = contents(Path("set_data"))
    assert run("simulate", "job.toml", "-o", "set.cbf", "--resume") == 0
    assert run("simulate", "job.toml", "-o", "set.cbf") == 2
    assert run("simulate", "job.toml", "-o", "set.h5", "--resume") == 2
    assert "set.cbf; give a name other than set" in capsys.readouterr().err
    assert contents(Path("set_data")) == before
    write_job(Path(), add="[shots]\ncount = 2")
    assert run("simulate", "job.toml", "-o", "set.cbf", "--overwrite") == 0
    assert sorted(results("set_data")) == [
        "frame_00001.cbf",
        "frame_00002.cbf",
        "truth.expt",
        "truth.mtz",
    ]


@pytest.mark.parametrize(
    ("old", "new", "options", "message"),
    [
        ("axis = [1, 0, 0]\nstart", "axis = [0, 1, 0]\nstart", "", "a right-handed rotation"),
        ("width_deg = 2", "width_deg = -2", "", "only a right-handed rotation"),
        ("fast_axis = [1, 0, 0]", "fast_axis = [1, 0, 0.1]", "", "only a panel square to the"),
        ("count = 3", "count = 3\ndistance_mm = 70", "", "has one detector"),
        ("[noise]", "[whitelist]\nboxes = [[0, 1, 2, 1, 2]]\n[noise]", "", "not a whitelist"),
        ("= 0.9", "= [0.9, 0.8]", "-o set.img", "only square pixels"),
        ("", "", "--compression gzip", "has no choice of it"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(capsys, old, new, options, message):
    job = write_sweep(3)
    job.write_text(job.read_text().replace(old, new))
    assert run("simulate", job, "-o", "set.cbf", *options.split()) == 2
    assert message in capsys.readouterr().err
    assert not list(Path().glob("set*"))


def test_the_count_cutoff_lies_below_the_saturation():
    assert run("simulate", write_sweep(1), "-o", "set.cbf") == 0
    assert b"# Count_cutoff 4999 counts" in Path("set_data/frame_00001.cbf").read_bytes()


def test_xds_is_told_that_no_air_was_simulated():
    assert run("simulate", write_sweep(2), "-o", "set.cbf") == 0
    assert keywords(Path("set_data/XDS.INP").read_text())["AIR"] == ["0"]


def test_xds_is_told_the_absorption_of_simulated_air():
    job = write_sweep(2)
    text = job.read_text().replace("wavelengths_A = [1.3]", "energy_eV = 10000")
    job.write_text(f"{text}\n[detector]\nair_absorption = true\n")
    assert run("simulate", job, "-o", "set.cbf") == 0
    (per_mm,) = keywords(Path("set_data/XDS.INP").read_text())["AIR"]
    assert float(per_mm) == pytest.approx(5.120 * 1.205e-4, rel=2e-3)  # NIST's, for 10 keV


@pytest.mark.parametrize(
    ("ending", "sensor", "lost"),
    [
        ("cbf", 'material = "Si"', None),
        ("cbf", 'material = "CdTe"', None),
        ("cbf", 'material = "GaAs"', "a sensor of GaAs from miniCBF"),
        ("cbf", "attenuation_length_mm = 0.1", "detector.attenuation_length_mm from miniCBF"),
        ("img", 'material = "Si"', "a sensor of Si from SMV"),
    ],
)
def test_a_parallax_that_the_header_loses_gets_a_warning(ending, sensor, lost, capsys):
    job = write_sweep(2, replace=SENSOR | {'material = "Si"': sensor})
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        assert run("simulate", job, "-o", f"set.{ending}") == 0
    said = capsys.readouterr().err
    assert f"DIALS cannot read {lost}" in said if lost else "DIALS cannot" not in said
