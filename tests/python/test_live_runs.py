"""Runs that meet on one output, and what a long run keeps unsaved."""

import json
import multiprocessing
import os
import random
import resource
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from commands import contents, run
from exabragg._base import claim
from exabragg._base.claim import TakenError, claiming
from exabragg._datasets.batch import ranges, saver
from exabragg._datasets.batch.status import Tally
from exabragg._datasets.output import merging
from small_jobs import write_job
from small_series import (
    SIMULATE,
    assert_whole,
    expected_frames,
    parts,
    read,
    resume_hastily,
    saved,
    write_series,
)

pytestmark = pytest.mark.filterwarnings("ignore::exabragg.InputWarning")

OUTPUT = Path("set.h5")


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(claim, "_PAUSE_SECONDS", 0.005)


@pytest.fixture
def _a_part_for_each_frame(monkeypatch):
    monkeypatch.setattr(saver, "_LONGEST_SECONDS", 0)


@pytest.mark.parametrize(
    ("name", "frames", "job", "refused"),
    [
        ("set.h5", range(5, 10), "a", False),
        ("set.h5", range(3, 3), "a", False),
        ("set.h5", range(4, 10), "a", True),
        ("set.h5", range(5, 10), "b", True),
        ("set.h5", range(1), None, True),
        ("set.cbf", range(5, 10), "a", True),
        ("set.npy", range(1), None, False),
        ("other.h5", range(5), "a", False),
    ],
)
def test_only_shards_of_one_job_run_side_by_side(name, frames, job, refused):
    with claiming(OUTPUT, range(5), "a"):
        try:
            with claiming(Path(name), frames, job):
                assert not refused
        except TakenError:
            assert refused
    assert not contents(Path())


def test_two_live_runs_of_a_single_image_are_refused(capsys):
    write_job(Path())
    with claiming(Path("a.npy")):
        assert run("simulate", "job.toml", "-o", "a.npy") == 2
    assert "another run is writing a.npy" in capsys.readouterr().err


def test_of_runs_that_start_together_never_two_go_on():
    start, end = threading.Barrier(4), threading.Barrier(4)

    def goes_on(_):
        start.wait()
        try:
            with claiming(OUTPUT, range(5), "a"):
                end.wait()
                return True
        except TakenError:
            end.wait()
            return False

    with ThreadPoolExecutor(4) as pool:
        winners = [sum(pool.map(goes_on, range(4))) for _ in range(5)]
    assert max(winners) == 1


def test_twenty_kills_lose_no_saved_frame_and_leave_no_wrong_one(capsys):
    """While each run lives, a second is started against it, and must be refused."""
    starter = multiprocessing.get_context("forkserver")  # It imports once for all twenty runs.
    starter.set_forkserver_preload(["exabragg._cli", "h5py", "hdf5plugin", "pytest"])
    write_series(500)
    expected = expected_frames()
    Path("edited.toml").write_text(Path("job.toml").read_text().replace("seed = 5", "seed = 6"))
    Path("single.toml").write_text(Path("job.toml").read_text().partition("[shots]")[0])
    rivals = [
        "job.toml --resume",
        "job.toml --resume --shard 1/2",
        "edited.toml --overwrite",
        "single.toml --overwrite",
    ]
    generator = random.Random(1)
    kept = {}
    for kill in range(20):
        process = starter.Process(target=resume_hastily)
        before = saved()
        process.start()
        try:
            while saved() == before:
                assert process.is_alive()
                time.sleep(0.001)
            os.kill(process.pid, signal.SIGSTOP)  # So that it cannot end meanwhile.
            assert run("simulate", "-o", "set.h5", *rivals[kill % 4].split()) == 2
            assert f"(process {process.pid} on" in capsys.readouterr().err
            os.kill(process.pid, signal.SIGCONT)
            time.sleep(generator.uniform(0, 0.01))
        finally:
            process.kill()
            process.join()
        assert not Path("set.h5").exists()
        assert kept.items() <= contents(Path("set_data")).items()
        for path, numbers in parts().items():
            if path not in kept:
                np.testing.assert_array_equal(read(path), expected[numbers])
                kept[path] = path.read_bytes()
    missing = 500 - saved()
    assert run(*SIMULATE, "--resume", "--report", "r.json") == 0
    assert json.loads(Path("r.json").read_text())["frames"] == missing
    assert_whole(expected)


def left_by(**changes):
    """The file of a run that took all the frames, and that has stopped touching it."""
    with claiming(OUTPUT, range(100), "a") as held:
        facts = json.loads(held.path.read_text())
    held.path.write_text(json.dumps(facts | changes))
    return held.path


def test_a_dead_run_whose_process_number_is_used_again_does_not_block():
    write_series(2)
    left_by(born="1")
    assert run(*SIMULATE, "--resume") == 0
    assert_whole(expected_frames())


@pytest.mark.parametrize("age", [0, 3600])
def test_a_silent_run_on_another_machine_does_not_block(monkeypatch, age):
    monkeypatch.setattr(claim, "_SILENCE_SECONDS", 0.1)
    write_series(2)
    os.utime(left_by(process_table="elsewhere"), (time.time() - age,) * 2)
    assert run(*SIMULATE, "--resume") == 0
    assert_whole(expected_frames())


def test_a_live_run_on_another_machine_blocks(monkeypatch):
    monkeypatch.setattr(claim, "_BEAT_SECONDS", 0.02)
    with claiming(OUTPUT, range(5), "a"):
        monkeypatch.setattr(claim, "_process_table", lambda: "elsewhere")
        monkeypatch.setattr(claim, "_born", lambda pid: None)
        with pytest.raises(TakenError), claiming(OUTPUT, range(5), "a"):
            pass


@pytest.mark.usefixtures("_a_part_for_each_frame")
def test_a_run_that_was_taken_for_dead_saves_no_more(monkeypatch, capsys):
    write_series(20)
    add = saver.PartSaver.add

    def losing_the_claim(self, frame):
        if frame.number == 3:
            next(Path().glob(".set.*.run")).unlink()
        add(self, frame)

    monkeypatch.setattr(saver.PartSaver, "add", losing_the_claim)
    assert run(*SIMULATE) == 1
    assert "another run may have taken over" in capsys.readouterr().err
    assert sorted(frames.start for frames in parts().values()) == [0, 1, 2]


@pytest.mark.parametrize("seconds_a_frame", [0.25, 7, 20, 100])
def test_a_rank_of_a_large_series_never_has_30_s_of_finished_work_unsaved(
    monkeypatch, seconds_a_frame
):
    now = 0
    monkeypatch.setattr(saver, "time", SimpleNamespace(monotonic=lambda: now))
    part = SimpleNamespace(add=lambda *_: None, commit=lambda: None, discard=lambda: None)
    request = SimpleNamespace(job=SimpleNamespace(shots=SimpleNamespace(count=500_000)), folder="")
    writer = SimpleNamespace(request=request, open_part=lambda _: part)
    tally = Tally(0)
    saving = saver.PartSaver(writer, writer, tally, claim.Claim(Path()))
    for number in range(500_000 // 256):
        now += seconds_a_frame
        saving.add(
            SimpleNamespace(number=number, shot=None, truth=b"", encoded=b"", render_seconds=0)
        )
        saving.save_if_due()
        assert (tally.rendered - tally.saved) * seconds_a_frame < 30


@pytest.mark.usefixtures("_a_part_for_each_frame")
@pytest.mark.parametrize("shards", [1, 2, 6])
def test_the_master_is_readable_with_few_open_files(monkeypatch, shards):
    monkeypatch.setattr(merging, "_MOST_PARTS", 4)
    monkeypatch.setattr(merging, "_MERGED_PARTS", 3)
    write_series(18)
    for shard in range(shards):
        assert run(*SIMULATE, "--shard", f"{shard}/{shards}") == 0
    expected = expected_frames()
    assert_whole(expected)
    wavelengths_A = read("set.h5", "entry/instrument/beam/incident_wavelength")
    np.testing.assert_allclose(
        12398.42 / wavelengths_A, read("set.h5", "entry/truth/shots/energy_eV"), 1e-6
    )
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    free = [os.open(".", os.O_RDONLY) for _ in range(6)]
    for descriptor in free:
        os.close(descriptor)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(free) + 1, limits[1]))
    try:
        frames = read("set.h5")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    np.testing.assert_array_equal(frames, expected)


@pytest.mark.usefixtures("_a_part_for_each_frame")
@pytest.mark.parametrize("pixels", [[], [7, 3]])
def test_a_kill_in_the_midst_of_merging_leaves_no_frame_twice(monkeypatch, pixels):
    write_series(6)
    np.save("pixels.npy", np.array(pixels, int))
    command = [*SIMULATE, "--resume", "--pixels", "pixels.npy"]
    assert run(*command) == 0
    expected, small = read("set.h5"), {path: path.read_bytes() for path in parts()}
    monkeypatch.setattr(merging, "_MOST_PARTS", 4)
    monkeypatch.setattr(merging, "_MERGED_PARTS", 1)
    assert run(*command) == 0
    for path in sorted(small)[:2]:
        path.write_bytes(small[path])
    assert run(*command) == 0
    assert len(parts()) == 1
    assert_whole(expected)


def test_merging_keeps_every_frame_and_leaves_few_parts():
    generator = random.Random(0)
    for count in (2000, 500_000):
        cuts = [0, *sorted(generator.sample(range(1, count), 1500)), count]
        listed = [(range(*ends), Path(str(ends))) for ends in pairwise(cuts)]
        groups = merging.groups_to_merge(listed, range(count), count)
        assert len(listed) - sum(len(group) - 1 for group in groups) <= 250
        for group in groups:
            held = [frames for frames, _ in group]
            assert not ranges.missing(range(held[0].start, held[-1].stop), held)
    assert not merging.groups_to_merge(listed[:900], range(count), count)
