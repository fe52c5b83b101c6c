"""Compressed inputs read like plain ones, and are refused before they fill the memory."""

import gzip
import tracemalloc

import h5py
import numpy as np
import pytest

from commands import run
from exabragg import Background, InputError, Sites, SparseFrames, Spectrum, StructureFactors
from exabragg._formats import compressed
from small_jobs import write_job

READERS = {
    "model": lambda path: StructureFactors.from_model(path, d_min_A=3),
    "reflections": StructureFactors.from_file,
    "spectrum": Spectrum.from_file,
    "sites": lambda path: Sites.from_file(path, selection="[Fe]"),
    "background": lambda path: Background.from_file(path, molecules=1),
}


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_a_file_that_expands_too_far_is_refused_unheld(tmp_path, monkeypatch, read):
    monkeypatch.setattr(compressed, "_MOST_UNPACKED_BYTES", 40_000_000)
    path = tmp_path / "large.gz"
    # Of several members, gzip's last four bytes give only the size of one.
    path.write_bytes(gzip.compress(b"REMARK    \n" * 100_000) * 6000)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"large\.gz expands to more than .* unpack it"):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_a_damaged_one_is_named(tmp_path, read):
    (tmp_path / "cut.gz").write_bytes(gzip.compress(b"1 2 3 4\n" * 100)[:-9])
    with pytest.raises(InputError, match=r"cut\.gz is cut short"):
        read(tmp_path / "cut.gz")


def test_a_table_may_be_compressed(tmp_path):
    (tmp_path / "f.hkl.gz").write_bytes(gzip.compress(b"1 2 3 4\n"))
    assert StructureFactors.from_file(tmp_path / "f.hkl.gz").at([(1, 2, 3)]).tolist() == [4]


def test_an_hdf5_array_that_expands_too_far_is_refused(tmp_path):
    pixels, path = tmp_path / "pixels.npy", tmp_path / "sparse.h5"
    np.save(pixels, [3, 5])
    assert run("simulate", write_job(tmp_path), "--pixels", pixels, "-o", path) == 0
    with h5py.File(path, "r+") as file:
        del file["entry/data/indices"]
        file.create_dataset("entry/data/indices", (10**13,), "i8", chunks=(99,), compression=1)
    with pytest.raises(InputError, match=r"sparse\.h5: /entry/data/indices needs .* GB"):
        SparseFrames(path)
