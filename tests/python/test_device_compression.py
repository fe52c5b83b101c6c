"""The encoder on the device, against the host's bytes and against HDF5's plug-in."""

from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest

from commands import run
from exabragg import Background, Beam, Crystal, Detector, Noise, Simulator, Whitelist
from exabragg._datasets.output import hdf5
from exabragg._datasets.output.codecs import CODECS
from exabragg._native import _render
from small_jobs import equal_amplitudes
from small_series import SIMULATE, assert_whole, expected_frames, write_series

BEAM = Beam(energy_eV=9500, photons=1e12, spot_size_um=2)
CRYSTAL = Crystal(
    unit_cell=(40, 45, 50, 90, 90, 90), orientation="random", cells=(15, 15, 15), scale=1e5
)


def decoded(chunk, like):
    with h5py.File("chunk.h5", "w", driver="core", backing_store=False) as file:
        data = file.create_dataset(
            "data", (like.size,), like.dtype, chunks=(like.size,), **hdf5plugin.Bitshuffle()
        )
        data.id.write_direct_chunk((0,), chunk)
        return data[()].reshape(like.shape)


def size_by_the_plugin(values):
    with h5py.File("chunk.h5", "w", driver="core", backing_store=False) as file:
        data = file.create_dataset(
            "data", data=values, chunks=values.shape, **hdf5plugin.Bitshuffle()
        )
        return data.id.get_storage_size()


def chunk_of(simulator, result):
    return simulator._native.compress(result._values).chunk()


@pytest.mark.parametrize("seed", range(40))
def test_frames_of_any_length_and_content_read_back(seed):
    random = np.random.default_rng(seed)
    count = [1, 7, 8, 2048, 2056][seed] if seed < 5 else int(random.integers(1, 9000))
    detector = Detector.named("square", size=100, pixel_size_mm=0.5, distance_mm=60)
    simulator = Simulator(
        detector, equal_amplitudes(9), policy=Whitelist(np.arange(count)), exact=seed % 4 == 1
    )
    if seed % 2:
        result = simulator.render(BEAM, CRYSTAL.replace(orientation="random", seed=seed))
    else:
        # Runs of every length, at levels from 0 to the greatest count.
        levels = 10 ** random.uniform(-3, 10, count) * (random.random(count) < random.random())
        photons = np.repeat(levels, random.geometric(10 ** random.uniform(-3, 0), count))[:count]
        result = simulator._count(photons, Noise(seed=seed))
    values, chunk = np.asarray(result), chunk_of(simulator, result)
    np.testing.assert_array_equal(decoded(chunk, values), values, strict=True)
    np.testing.assert_array_equal(chunk, CODECS["bitshuffle"](values))


@pytest.mark.parametrize("water_mm", [0, 1e-5, 1e-4, 1e-3, 0.01, 0.1, 1])
def test_chunks_are_at_most_15_percent_larger_than_the_librarys(water_mm):
    detector = Detector.named("Pilatus 300K", distance_mm=100, thickness_mm=0)
    simulator = Simulator(detector, equal_amplitudes(15))
    water = Background.from_material("water", thickness_mm=water_mm, beam=BEAM)
    result = simulator.render(BEAM, CRYSTAL, background=water, noise=Noise(seed=0))
    values, chunk = np.asarray(result), chunk_of(simulator, result)
    np.testing.assert_array_equal(decoded(chunk, values), values)
    assert len(chunk) <= 1.15 * size_by_the_plugin(values)


def test_a_gpus_series_is_compressed_on_the_device(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_series(20)
    expected = expected_frames()
    monkeypatch.setattr(_render, "is_gpu", lambda: True)
    monkeypatch.setattr(hdf5, "CODECS", {})
    assert run(*SIMULATE) == 0
    assert Path("set.h5").exists()
    assert_whole(expected)
