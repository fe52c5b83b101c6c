"""Series through the command: however a run is split or broken off, it gives the same frames."""

import json
import os
import pty
import random
import shutil
import signal
import subprocess
import sys
import termios
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

import exabragg
from commands import COMMAND, contents, run
from exabragg._base.files import staging_path
from exabragg._datasets.batch import ranges
from exabragg._job.loader import Job
from small_jobs import write_job
from small_series import SIMULATE, assert_whole, expected_frames, parts, read, saved, write_series

pytestmark = pytest.mark.filterwarnings("ignore::exabragg.InputWarning")

MPIEXEC = ["mpiexec", "-n", "2"]
# Parts of one frame or two put a kill in the midst of saving as often as not.
HASTY = [
    sys.executable,
    "-c",
    "import sys; from exabragg._datasets.batch import saver; from exabragg._cli import main;"
    "saver._SHORTEST_SECONDS = saver._LONGEST_SECONDS = 0; sys.exit(main())",
]


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch, mpi_anywhere):
    monkeypatch.chdir(tmp_path)


def wait_until_saved(count, process):
    while saved() < count:
        assert process.poll() is None
        time.sleep(0.001)


def launch(*arguments, **options):
    return subprocess.run(arguments, capture_output=True, text=True, check=False, **options)


def test_one_rank_writes_the_shots_and_their_wavelengths():
    write_series(7)
    assert run(*SIMULATE, "--report", "r.json", "--preview", "first.png") == 0
    expected = expected_frames()
    assert len({frame.tobytes() for frame in expected}) == 7
    assert_whole(expected)
    job = Job("job.toml")
    wavelengths = [job.shot(number).beam.wavelengths_A[0] for number in range(7)]
    assert read("set.h5", "entry/instrument/beam/incident_wavelength").tolist() == wavelengths
    with h5py.File(next(iter(parts()))) as part:
        assert "32008" in part["entry/data/data"]._filters
    assert json.loads(Path("r.json").read_text())["frames"] == 7
    assert Path("first.png").exists()


def test_a_set_can_be_moved(tmp_path, monkeypatch):
    write_series(3)
    assert run(*SIMULATE) == 0
    expected = expected_frames()
    Path("elsewhere").mkdir()
    for name in ("set.h5", "set_data"):
        shutil.move(name, "elsewhere")
    monkeypatch.chdir("/")
    np.testing.assert_array_equal(read(tmp_path / "elsewhere" / "set.h5"), expected)


def test_a_whitelist_series_has_the_full_frames_values():
    write_series(5)
    pixels = np.random.default_rng(0).integers(1920, size=300)
    np.save("pixels.npy", pixels)
    assert run(*SIMULATE, "--pixels", "pixels.npy", "--compression", "gzip") == 0
    with exabragg.SparseFrames("set.h5") as frames:
        np.testing.assert_array_equal(frames[:], expected_frames().reshape(5, -1)[:, pixels])


@pytest.mark.parametrize("count", [1, 11])
def test_two_ranks_give_the_same_frames(count):
    write_series(count)
    done = launch(*MPIEXEC, *COMMAND, *SIMULATE, "--report", "r.json", timeout=120)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("wrote") == 1
    assert json.loads(Path("r.json").read_text())["ranks"] == 2
    assert_whole(expected_frames())


def test_ranks_with_a_shard_each_work_apart():
    write_series(6)
    first, second = (["-n", "1", *COMMAND, *SIMULATE, "--shard", f"{i}/2"] for i in (0, 1))
    done = launch("mpiexec", *first, ":", *second, timeout=120)
    assert done.returncode == 0, done.stderr
    assert_whole(expected_frames())


def test_a_failing_rank_ends_the_job_with_its_message():
    write_series(1_000_000, size="[1000, 1000]")
    command = [*COMMAND, *SIMULATE, "--compression", "none"]
    limited = ["-n", "1", "prlimit", "--fsize=20000000", *command]
    done = launch("mpiexec", "-n", "1", *command, ":", *limited, timeout=300)
    assert done.returncode == 1
    assert "exabragg, rank 1: error:" in done.stderr
    assert "set_data: File too large" in done.stderr
    assert not Path("set.h5").exists()


@pytest.mark.parametrize("rank", [0, 1])
def test_a_signal_to_one_rank_stops_both_cleanly(rank):
    write_series(2000)
    noting_pid = ["sh", "-c", 'echo $$ > pid$OMPI_COMM_WORLD_RANK; exec "$@"', "sh"]
    arguments = [*MPIEXEC, *noting_pid, *HASTY, *SIMULATE]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        while not {0, 1000} <= {numbers.start for numbers in parts().values()}:
            assert process.poll() is None
            time.sleep(0.001)
        os.kill(int(Path(f"pid{rank}").read_text()), signal.SIGTERM)
        printed = process.stderr.read()
    assert process.returncode == 128 + signal.SIGTERM
    assert f"stopped by SIGTERM with {saved()} of 2000 frames saved" in printed
    assert not any(numbers[-1] in (999, 1999) for numbers in parts().values())
    assert not list(Path().rglob("*.partial"))


def test_the_slurm_example_runs_and_can_be_requeued(monkeypatch):
    write_series(4)
    Path("srun").write_text('#!/bin/sh\nshift\nexec mpiexec -n 2 "$@"\n')
    Path("srun").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{Path(sys.executable).parent}", prepend=":")
    example = Path(__file__).parents[2] / "python" / "examples" / "series.sbatch"
    for _ in range(2):
        done = launch("bash", example, "job.toml", "set.h5", timeout=120)
        assert done.returncode == 0, done.stderr
    assert_whole(expected_frames())


@pytest.mark.parametrize("variable", ["PMIX_RANK", "PALS_RANKID"])
def test_a_rank_that_is_told_no_size_does_not_render_every_frame(variable, monkeypatch, capsys):
    write_series(4)
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    monkeypatch.setenv(variable, "1")
    assert run(*SIMULATE) == 2
    assert "give each process --no-mpi and a --shard" in capsys.readouterr().err
    assert run(*SIMULATE, "--shard", "1/2") == 0
    monkeypatch.setenv(variable, "0")
    assert run(*SIMULATE, "--resume") == 0
    assert_whole(expected_frames())


def test_ranks_that_are_told_no_size_share_the_frames_and_the_merging():
    write_series(12)
    script = (
        "import os; from exabragg._datasets.output import merging;"
        "merging._MOST_PARTS = merging._MERGED_PARTS = 2; del os.environ['OMPI_COMM_WORLD_SIZE'];"
    )
    command = [*HASTY[:2], script + HASTY[2], *SIMULATE, "--report", "r.json"]
    done = launch(*MPIEXEC, *command, timeout=120)
    assert done.returncode == 0, done.stderr
    assert json.loads(Path("r.json").read_text())["ranks"] == 2
    assert len(parts()) == 2
    assert_whole(expected_frames())


def test_a_launcher_without_a_working_mpi_is_refused():
    write_series(2)
    environment = os.environ | {"PMI_SIZE": "4"}
    script = "import sys; sys.modules['mpi4py'] = None; import exabragg.__main__"
    done = launch(sys.executable, "-c", script, *SIMULATE, env=environment)
    assert (done.returncode, "pip install mpi4py" in done.stderr) == (2, True)
    assert launch(*COMMAND, *SIMULATE, "--no-mpi", env=environment).returncode == 0


@pytest.mark.parametrize("count", [2, 10])
def test_the_last_of_three_shards_completes_the_set(count):
    write_series(count)
    for shard in (2, 0, 1):
        assert not Path("set.h5").exists()
        assert run(*SIMULATE, "--shard", f"{shard}/3") == 0
    assert_whole(expected_frames())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_what_is_rendered_and_two_ranks_resume(number):
    write_series(400)
    with subprocess.Popen([*HASTY, *SIMULATE], stderr=subprocess.PIPE, text=True) as process:
        wait_until_saved(5, process)
        process.send_signal(number)
        printed = process.stderr.read()
    assert process.returncode == 128 + number
    assert f"stopped by {number.name} with {saved()} of 400 frames saved" in printed
    assert not Path("set.h5").exists()
    assert not list(Path().rglob("*.partial"))
    assert launch(*MPIEXEC, *COMMAND, *SIMULATE, "--resume", timeout=120).returncode == 0
    assert_whole(expected_frames())


def test_outputs_that_differ_only_in_their_ending_leave_each_other_alone(capsys):
    write_series(2)
    assert run(*SIMULATE) == 0
    before = contents(Path("set_data"))
    for name in ("set.cbf", "set.nxs"):
        assert run("simulate", "job.toml", "-o", name, "--overwrite") == 2
        assert "set.h5; give a name other than set" in capsys.readouterr().err
    write_job(Path())
    assert run("simulate", "job.toml", "-o", "set.nxs", "--overwrite") == 0
    assert contents(Path("set_data")) == before


def test_a_signal_does_not_wait_for_an_endless_frame():
    added = "[sampling]\noversample = 1000\n[shots]\ncount = 3"
    write_job(Path(), add=added, replace={"[48, 40]": "[480, 400]"})
    script = HASTY[-1].replace(
        "sys.exit",
        "from exabragg._base import progress; progress._LINE_SECONDS = 0.3; sys.exit",
    )
    arguments = [sys.executable, "-c", script, *SIMULATE, "--exact"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            next(line for line in process.stderr if line.startswith("0/3 frames"))
            process.send_signal(signal.SIGINT)
            assert process.wait(120) == 128 + signal.SIGINT
        finally:
            process.kill()
        assert "stopped by SIGINT with 0 of 3 frames saved" in process.stderr.read()


@pytest.mark.parametrize("kilobytes", [12, 150, 333])
def test_a_full_disk_keeps_the_saved_frames(kilobytes):
    if launch("unshare", "-rm", "mount", "-t", "tmpfs", "none", ".").returncode:
        pytest.skip("needs a mount namespace, for a small disk")
    write_series(60)
    Path("disk").mkdir()
    script = f'mount -t tmpfs -o size={kilobytes}k none disk; "$@"; s=$?; cp -a disk/* .; exit $s'
    arguments = [*HASTY, "simulate", "job.toml", "-o", "disk/set.h5"]
    done = launch("unshare", "-rm", "sh", "-c", script, "sh", *arguments)
    assert done.returncode == 1
    assert "set_data: No space left on device\nThe frames saved so far are kept" in done.stderr
    assert "Traceback" not in done.stderr
    assert not Path("set.h5").exists()
    assert (saved() > 0) == (kilobytes > 100)
    assert run(*SIMULATE, "--resume") == 0
    assert_whole(expected_frames())


def edit(name, old, new):
    Path(name).write_text(Path(name).read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (None, "", "give --resume to complete it, or --overwrite"),
        (None, "--shard 0/2", "give --resume"),
        (None, "--shard 1/2 --overwrite", "would remove other shards' frames"),
        (None, "--resume --exact", "another value of --exact"),
        (None, "--resume --compression gzip", "another value of --compression"),
        (None, "-o set.npy", "this holds one image, and the job has 4"),
        (("job.toml", "seed = 5", "seed = 6"), "--resume", "another value of shots.seed"),
        (("job.toml", "seed = 5", "seed = 6"), "--shard 1/2", "another value of shots.seed"),
        (("job.toml", "= 0.9", "= 0.8"), "--resume", "another value of detector.panels"),
        (("f.hkl", "48\n", "49\n"), "--resume", "another value of the file f.hkl"),
        (("set_data/manifest.json", "{", ""), "--resume", "manifest.json is missing or damaged"),
        (("f.hkl", "48\n", "-1\n"), "--overwrite", "f.hkl"),
    ],
)
def test_a_refusal_leaves_the_set_as_it_was(capsys, change, options, message):
    write_series(4)
    assert run(*SIMULATE, "--shard", "0/2") == 0
    if change:
        edit(*change)
    before = contents(Path())
    assert run(*SIMULATE, *options.split()) == 2
    assert message in capsys.readouterr().err
    assert contents(Path()) == before


def test_a_series_and_another_file_do_not_replace_each_other_unasked():
    Path("set.h5").write_text("something else")
    write_series(3)
    assert run(*SIMULATE) == run(*SIMULATE, "--resume") == 2
    assert Path("set.h5").read_text() == "something else"
    assert run(*SIMULATE, "--overwrite") == 0
    write_job(Path())
    assert run(*SIMULATE) == 2
    assert run(*SIMULATE, "--overwrite") == 0
    assert (len(read("set.h5")), saved()) == (1, 0)


def test_overwrite_removes_only_the_old_frames():
    write_series(6)
    assert run(*SIMULATE) == 0
    Path("set_data/notes.txt").write_text("mine")
    write_series(2)
    assert run(*SIMULATE, "--overwrite") == 0
    assert_whole(expected_frames())
    assert Path("set_data/notes.txt").exists()


def test_resume_allows_new_comments_and_remakes_a_deleted_part():
    write_series(6)
    for shard in range(3):
        assert run(*SIMULATE, "--shard", f"{shard}/3") == 0
    edit("job.toml", "[beam]", "# A remark.\n[beam]")
    next(path for path, numbers in parts().items() if 2 in numbers).unlink()
    staging_path(Path("set.h5")).write_text("a master whose writer was killed")
    for _ in range(2):
        assert run(*SIMULATE, "--resume") == 0
        assert_whole(expected_frames())


def test_progress_is_a_bar_on_a_terminal_and_lines_in_a_log():
    write_series(3)
    log = launch(*COMMAND, *SIMULATE).stderr
    assert "3/3 frames, 3 saved" in log
    assert "%|" not in log
    reader, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 120))
    subprocess.run([*COMMAND, *SIMULATE, "--overwrite"], stderr=terminal, check=True)
    shown = os.read(reader, 10_000).decode()
    os.close(reader)
    os.close(terminal)
    assert "100%|" in shown
    assert "frames/s, 3 saved" in shown


def test_memory_is_flat_from_1000_to_10000_frames():
    script = (
        "import re, sys; from exabragg._cli import main; assert main() == 0;"
        r"print(re.search(r'VmHWM:\s*(\d+)', open('/proc/self/status').read())[1])"
    )
    peaks_kB = []
    for count in (1000, 10_000):
        write_series(count, size="[24, 20]")
        call = "simulate", "job.toml", "-o", f"{count}.h5"  # Replacing a series takes 7 MB more.
        peaks_kB.append(int(launch(sys.executable, "-c", script, *call).stdout))
    # Keeping the further frames' pixels alone would take 17,000 kB.
    assert peaks_kB[1] - peaks_kB[0] < 5000


def test_shares_of_the_missing_frames_cover_them_once():
    generator = random.Random(0)
    for _ in range(300):
        wanted, *finished = (range(*sorted(generator.choices(range(40), k=2))) for _ in range(5))
        missing = ranges.missing(wanted, finished)
        size = generator.randint(1, 9)
        shares = [[n for each in ranges.share(missing, i, size) for n in each] for i in range(size)]
        assert [n for share in shares for n in share] == sorted(set(wanted).difference(*finished))
        assert max(map(len, shares)) - min(map(len, shares)) <= 1
