"""`exabragg example`: each job is ready to run, and no file of the user's is touched."""

import resource
import signal
import subprocess
import tomllib
from pathlib import Path

import pytest

from commands import COMMAND, contents, run
from exabragg._job.loader import Job

DATA = Path(__file__).parents[2] / "data"
NAMES = sorted(path.stem for path in DATA.glob("*.toml"))


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_examples_are_listed_with_what_they_are(capsys):
    assert run("example") == 0
    listed = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert list(listed) == NAMES
    assert listed["still"] == "An XFEL still of HIV-1 protease in a water jet."
    assert not contents(Path())


@pytest.mark.parametrize("name", NAMES)
def test_an_example_is_converged_and_comes_with_just_its_inputs(name, capsys):
    assert run("example", name, "-o", "new/my jobs") == 0
    path = Path("new/my jobs", f"{name}.toml")
    assert f"exabragg simulate '{path}' -o" in capsys.readouterr().err
    written = contents(Path())
    assert set(written) == {path, *Job(path).input_files.values()}
    assert all(content == (DATA / each.name).read_bytes() for each, content in written.items())
    assert "sampling" not in tomllib.loads(path.read_text())
    assert Job(path).shot(0).method == "continuous"


def test_examples_share_a_folder_and_their_inputs():
    assert run("example", "still") == 0
    before = Path("1hpv.pdb").stat()
    assert run("example", "stills") == 0
    assert run("example", "still") == 0
    assert Path("1hpv.pdb").stat().st_mtime_ns == before.st_mtime_ns
    assert set(map(str, contents(Path()))) == {
        "1hpv.pdb",
        "still.toml",
        "stills.toml",
        "tiles.geom",
    }


@pytest.mark.parametrize("name", ["stills.toml", "tiles.geom"])
@pytest.mark.parametrize(
    "make",
    [lambda path: path.write_text("mine"), Path.mkdir, lambda path: path.symlink_to("lost")],
    ids=["file", "folder", "broken link"],
)
def test_what_is_in_the_way_stays_and_nothing_is_written(name, make, capsys):
    make(Path(name))
    before = contents(Path())
    assert run("example", "stills") == 2
    assert f"{name} exists and differs" in capsys.readouterr().err
    assert list(Path().iterdir()) == [Path(name)]
    assert contents(Path()) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("stil -o out", "there is no example 'stil': name one of series, still,"),
        ("../data/still", "there is no example"),
        ("-o out", "-o out needs an example"),
        ("still -o taken", "-o taken: cannot make this folder"),
    ],
)
def test_a_wrong_call_is_refused(arguments, message, capsys):
    Path("taken").touch()
    assert run("example", *arguments.split()) == 2
    assert message in capsys.readouterr().err
    assert list(Path().iterdir()) == [Path("taken")]


def test_a_full_disk_leaves_no_half_file():
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    command = [*COMMAND, "example", "still"]
    done = subprocess.run(command, preexec_fn=limit_files, capture_output=True, check=False)
    assert done.returncode == 1
    assert b"1hpv.pdb: File too large" in done.stderr
    assert not contents(Path())
