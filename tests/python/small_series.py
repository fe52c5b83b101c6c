"""A series that renders in a moment, as job.toml and set.h5 in the working folder."""

from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401
import numpy as np

import exabragg
from commands import run
from exabragg._datasets.batch import ranges, saver
from small_jobs import write_job

SIMULATE = ["simulate", "job.toml", "-o", "set.h5"]


def write_series(count, size="[48, 40]"):
    keys = f'count = {count}\nseed = 5\norientation = "random"\nenergy_eV = {{normal = [9500, 20]}}'
    write_job(
        Path(),
        add=f"[sampling]\noversample = 1\n[noise]\nseed = 3\n[shots]\n{keys}",
        replace={"[48, 40]": size},
    )


def resume_hastily():
    """For a process of its own. Parts of one frame put a kill in the midst of saving."""
    saver._LONGEST_SECONDS = 0
    run(*SIMULATE, "--resume")


def expected_frames():
    return np.concatenate([image for image, _ in exabragg.Series.from_job("job.toml")])


def read(path, name="entry/data/data"):
    with h5py.File(path) as file:
        return file[name][()]


def parts():
    """The numbers of the frames in each finished part."""
    ends = {path: path.stem[7:].split("-") for path in Path("set_data").glob("frames_*.h5")}
    return {path: range(int(first), int(last) + 1) for path, (first, last) in ends.items()}


def saved():
    return ranges.count(parts().values())


def assert_whole(expected):
    np.testing.assert_array_equal(read("set.h5"), expected, strict=True)
    assert saved() == len(expected)
    assert not list(Path().rglob(".*"))
