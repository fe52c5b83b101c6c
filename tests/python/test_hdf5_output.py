"""The HDF5 writers, given made-up frames, against h5py's, nxmx's and dxtbx's reading."""

import fcntl
import json
import math
import os
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace

import h5py
import hdf5plugin
import numpy as np
import nxmx
import pytest

import exabragg
from commands import run
from exabragg._datasets.output.codecs import CODECS
from exabragg._datasets.output.hdf5 import Hdf5Writer
from exabragg._datasets.output.writer import Request
from exabragg._datasets.saved import open_saved
from exabragg._job.loader import Job
from small_jobs import SECOND_PANEL, write_job

SCAN = "[scan]\naxis = [0, 1, 0]\nstart_deg = 10\nwidth_deg = {}\nsteps = 20\n"

READ_WITH_DXTBX = """
import json, sys
from dxtbx.model.experiment_list import ExperimentListFactory
experiments = ExperimentListFactory.from_filenames([sys.argv[1]])
e = experiments[0]
spectrum = e.imageset.get_spectrum(0)
print(json.dumps({
    "wavelengths": [each.beam.get_wavelength() for each in experiments],
    "energies": list(spectrum.get_energies_eV()),
    "weights": list(spectrum.get_weights()),
    "frames": [[p.get_origin(), p.get_fast_axis(), p.get_slow_axis()] for p in e.detector],
    "pixel_sizes": [p.get_pixel_size() for p in e.detector],
    "values": [v for panel in e.imageset.get_raw_data(0) for v in panel],
    "trusted": [v for panel in e.imageset.get_mask(0) for v in panel],
    "axis": e.goniometer and e.goniometer.get_rotation_axis(),
    "oscillation": e.scan and e.scan.get_oscillation(),
}))
"""

WRITE_A_LONG_PART = """
import re, sys
import numpy as np
import exabragg
from exabragg._native import _io
path, frames, channels = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
beam = exabragg.Beam(wavelengths_A=np.linspace(2, 1, channels), fluence_per_m2=1)
part = _io.FrameWriter(path, [1], _io.PixelType.int32, _io.Compression.none)
for number in range(frames):
    part.append(np.array([number], np.int32).view(np.uint8), beam._native_for("discrete"))
    if number in (frames // 20, frames - 1):
        print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
part.close()
"""


def writer_for(folder, *, compression=None, pixels=None, name="out.h5", **changes):
    if pixels is not None:
        np.save(folder / "pixels.npy", pixels)
        pixels = folder / "pixels.npy"
    job = Job(write_job(folder, **changes), pixels=pixels)
    return Hdf5Writer(Request(job, folder / name, exact=False, compression=compression))


def made_up(shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).gamma(0.3, 1000, shape).astype(dtype)


def write_image(writer, values):
    writer.write_image(writer.request.job.shot(0), values, lambda _: None)


def write_parts(writer, frames, parts, beams=None):
    writer.request.folder.mkdir()
    shot = writer.request.job.shot(0)
    for numbers in parts:
        part = writer.open_part(numbers.start)
        for number in numbers:
            beam = shot.beam if beams is None else beams[number]
            part.add(replace(shot, beam=beam), writer.encode(shot, frames[number]))
        part.commit()
    writer.finish(lambda _: None)


pytestmark = pytest.mark.filterwarnings("ignore::exabragg.InputWarning")


@pytest.mark.parametrize("compression", ["none", "gzip", "bitshuffle"])
@pytest.mark.parametrize("dtype", ["int32", "float32", "float64"])
@pytest.mark.parametrize("size", [(101, 67), (3, 1), (64, 64)])
def test_an_image_reads_back_exactly(tmp_path, compression, dtype, size):
    writer = writer_for(tmp_path, compression=compression, replace={"[48, 40]": str(list(size))})
    values = made_up((1, *size[::-1]), dtype)
    write_image(writer, values)
    with h5py.File(tmp_path / "out.h5") as file:
        np.testing.assert_array_equal(file["entry/data/data"][()], values, strict=True)
        assert file["entry/exabragg/job"][()].decode() == writer.request.job.text
        assert file["entry/exabragg/format_version"][()] == 1


@pytest.mark.parametrize("seed", range(6))
def test_bitshuffled_chunks_of_any_length_and_content_read_back(tmp_path, seed):
    rng = np.random.default_rng(seed)
    dtype = np.dtype(["int32", "float32", "float64"][seed % 3])
    with h5py.File(tmp_path / "chunks.h5", "w") as file:
        for length in {2048, 2049, *rng.integers(1, 9000, 8).tolist()}:
            # Bytes that are all random make the chunk grow.
            raw = rng.integers(0, [2, 256][seed % 2], length * dtype.itemsize, np.uint8)
            data = file.create_dataset(
                str(length), length, dtype, chunks=(length,), **hdf5plugin.Bitshuffle()
            )
            data.id.write_direct_chunk((0,), CODECS["bitshuffle"](raw.view(dtype)))
            assert data[()].tobytes() == raw.tobytes()


def test_bitshuffle_is_unchanged_by_a_plugin_path(tmp_path):
    script = (
        "import sys, pathlib, test_hdf5_output as t; folder = pathlib.Path(sys.argv[1]);"
        "t.test_an_image_reads_back_exactly(folder, 'bitshuffle', 'int32', (101, 67))"
    )
    changes = {"HDF5_PLUGIN_PATH": hdf5plugin.PLUGIN_PATH, "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script, tmp_path], env=os.environ | changes, check=True)


def test_dxtbx_reads_unequal_panels_a_mask_a_spectrum_and_a_backward_scan(tmp_path, dials):
    writer = writer_for(
        tmp_path,
        replace={"[1.3]": "[1.25, 1.3, 1.25, 1.2]\nweights = [1, 2, 3, 2]"},
        add=SECOND_PANEL + SCAN.format(-0.5),
    )
    job = writer.request.job
    job.detector = job.detector.replace(masked=[[1, 2, 5, 60, 67]])
    values = made_up(job.detector.shape, "int32")
    write_image(writer, values)
    seen = json.loads(dials("python", "-c", READ_WITH_DXTBX, tmp_path / "out.h5"))
    assert seen["values"] == values.tolist()
    bad = np.zeros((67, 13), bool)
    bad[60:, 2:5] = True
    assert seen["trusted"] == [True] * 1920 + (~bad).ravel().tolist()
    frames = [[[-21, 18, -60], [1, 0, 0], [0, -1, 0]], [[25, 18, -55], [0.8, 0, 0.6], [0, -1, 0]]]
    np.testing.assert_allclose(seen["frames"], frames, atol=1e-12)
    assert seen["pixel_sizes"] == [[0.9, 0.9], [0.5, 0.7]]
    np.testing.assert_allclose(seen["energies"], 12398.42 / np.array([1.3, 1.25, 1.2]), rtol=1e-6)
    assert seen["weights"] == [0.25, 0.5, 0.25]
    assert seen["wavelengths"] == pytest.approx([1 / (0.25 / 1.3 + 0.5 / 1.25 + 0.25 / 1.2)])
    assert seen["axis"] == pytest.approx([0, -1, 0])
    assert seen["oscillation"] == pytest.approx([-10, 0.5])


def test_a_tilted_beam_keeps_its_angles_to_the_detector(tmp_path, dials):
    beam = np.array([0.04, -0.03, -math.sqrt(1 - 0.05**2)])
    writer = writer_for(tmp_path, replace={"[beam]": f"[beam]\ndirection = {beam.tolist()}"})
    write_image(writer, made_up((1, 40, 48)))
    seen = json.loads(dials("python", "-c", READ_WITH_DXTBX, tmp_path / "out.h5"))
    given = np.array([[-21, 18, -60], [1, 0, 0], [0, -1, 0]])
    np.testing.assert_allclose(np.array(seen["frames"][0]) @ (0, 0, -1), given @ beam, atol=1e-12)
    with h5py.File(tmp_path / "out.h5") as file:
        turned = given @ file["entry/exabragg/laboratory_to_nexus"][()].T * (-1, 1, -1)
    np.testing.assert_allclose(seen["frames"][0], turned, atol=1e-12)


def test_a_master_joins_overlapping_parts_with_their_spectra(tmp_path, dials):
    writer = writer_for(tmp_path, compression="bitshuffle", name="100%b é.h5")
    frames = made_up((5, 1, 40, 48), "int32")
    beams = [
        exabragg.Beam(wavelengths_A=[1 + n / 10] + [2] * (n % 2), fluence_per_m2=1)
        for n in range(5)
    ]
    write_parts(writer, frames, [range(3, 5), range(1), range(1, 4), range(2, 3)], beams)
    with h5py.File(writer.request.path) as file:
        np.testing.assert_array_equal(file["entry/data/data"][()], frames[:, 0])
        weights = file["entry/instrument/beam/spectrum_weights"][()]
    assert weights.tolist() == [[1, 0], [0.5, 0.5], [1, 0], [0.5, 0.5], [1, 0]]
    seen = json.loads(dials("python", "-c", READ_WITH_DXTBX, writer.request.path))
    assert seen["wavelengths"] == pytest.approx([12398.42 / b.mean_energy_eV for b in beams])
    assert seen["values"] == frames[0].ravel().tolist()


@pytest.mark.parametrize(("frames", "channels"), [(30_000, 1), (1000, 2100)])
def test_a_long_part_is_whole_and_takes_no_more_memory(tmp_path, frames, channels):
    path = tmp_path / "part.h5"
    call = [sys.executable, "-c", WRITE_A_LONG_PART, path, str(frames), str(channels)]
    early_kB, late_kB = map(int, subprocess.check_output(call).split())
    assert late_kB - early_kB < 2500
    with h5py.File(path) as file:
        np.testing.assert_array_equal(file["entry/data/data"][:, 0], np.arange(frames))
        spectra = file["entry/instrument/beam/spectrum"][()]
    np.testing.assert_array_equal(spectra, np.tile(np.linspace(2, 1, channels), (frames, 1)))


def test_a_master_has_what_nxmx_requires(tmp_path):
    writer = writer_for(tmp_path, add=SECOND_PANEL + SCAN.format(0.5))
    write_parts(writer, [made_up(writer.request.job.detector.shape)], [range(1)])
    with h5py.File(writer.request.path) as file:
        (entry,) = nxmx.NXmx(file).entries
        assert entry.definition == "NXmx"
        assert entry.start_time == entry.end_time_estimated
        assert entry.source.name == entry.instruments[0].name == "exabragg"
        assert entry.samples[0].name == "Simulated sample"
        assert entry.samples[0].depends_on.end[()].magnitude.tolist() == [10.5]
        (detector,) = entry.instruments[0].detectors
        assert detector.sensor_material == "Si"
        assert [list(module.data_size) for module in detector.modules] == [[1, 40, 48], [1, 67, 13]]
        assert entry.instruments[0].beams[0].incident_wavelength.to(
            "nm"
        ).magnitude == pytest.approx(0.13)


def test_a_series_is_read_where_locks_fail_and_while_the_caller_has_it_open(tmp_path):
    job, master = write_job(tmp_path, add="[shots]\ncount = 2"), tmp_path / "set.h5"
    assert run("simulate", job, "-o", master) == 0
    with h5py.File(master) as file, open_saved(master) as ours:
        expected = file["entry/data/data"][()]
        assert np.array_equal(ours["entry/data/data"], expected)
    with ExitStack() as stack:
        for path in tmp_path.rglob("*.h5"):
            fcntl.flock(stack.enter_context(path.open()), fcntl.LOCK_EX)
        assert np.array_equal(stack.enter_context(open_saved(master))["entry/data/data"], expected)
        assert len(exabragg.Truth(master)) == 2


def test_a_damaged_part_is_named(tmp_path):
    writer = writer_for(tmp_path)
    write_parts(writer, made_up((2, 1, 40, 48)), [range(1), range(1, 2)])
    os.truncate(tmp_path / "out_data" / "frames_000001-000001.h5", 3000)
    with pytest.raises(exabragg.InputError, match=r"frames_000001-000001\.h5 is damaged"):
        writer.finish(lambda _: None)


@pytest.mark.parametrize("pixels", [[1919, 0, 1920 + 14, 0, 50], []])
@pytest.mark.parametrize("compression", ["none", "gzip", "bitshuffle"])
def test_a_whitelist_series_reads_back(tmp_path, pixels, compression):
    writer = writer_for(tmp_path, pixels=pixels, add=SECOND_PANEL, compression=compression)
    frames = made_up((3, len(pixels)))
    write_parts(writer, frames, [range(2), range(2, 3)])
    with exabragg.SparseFrames(tmp_path / "out.h5") as read:
        assert read.pixels.tolist() == pixels
        addresses = [[0, 39, 47], [0, 0, 0], [1, 1, 1], [0, 0, 0], [0, 1, 2]]
        assert read.addresses.tolist() == addresses[: len(pixels)]
        np.testing.assert_array_equal(list(read), frames)
        np.testing.assert_array_equal(read[1:], frames[1:])


def test_the_sparse_reader_refuses_what_it_would_misread(tmp_path):
    writer = writer_for(tmp_path, pixels=[3])
    write_parts(writer, made_up((1, 1)), [range(1)])
    (tmp_path / "out_data").rename(tmp_path / "moved")
    full = writer_for(tmp_path, name="full.h5")
    write_image(full, made_up((1, 40, 48)))
    for name, message in ("out.h5", "needs"), ("full.h5", "no pixel list"), ("f.hkl", "as HDF5"):
        with pytest.raises(exabragg.InputError, match=f"{name}.* {message}"):
            exabragg.SparseFrames(tmp_path / name)
