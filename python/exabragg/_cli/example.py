"""Write an example job and the files that it reads, or list the examples."""

import argparse
import os
import shlex
from pathlib import Path

from exabragg._base.files import destination, make_folder, naming
from exabragg._base.values import note
from exabragg._cli.messages import print_facts
from exabragg._job.loader import Job
from exabragg._native._model import InputError

# In a checkout this is a link to data/, and a wheel has a copy of that folder.
_EXAMPLES = Path(__file__).parent / "examples"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", nargs="?", metavar="NAME", help="the example; without it, they are listed")
    add("-o", "--output", type=Path, metavar="FOLDER", help="default: the current folder")


def run(call: argparse.Namespace) -> None:
    jobs = {path.stem: path for path in sorted(_EXAMPLES.glob("*.toml"))}
    names = ", ".join(jobs)
    if call.name is None:
        if call.output is not None:
            raise InputError(f"-o {call.output} needs an example to write: name one of {names}")
        print_facts((name, _summary(path)) for name, path in jobs.items())
        return
    if call.name not in jobs:
        raise InputError(f"there is no example {call.name!r}: name one of {names}")

    job, folder = jobs[call.name], call.output or Path()
    make_folder("-o", folder)
    sources = [*Job(job).input_files.values(), job]
    contents = {folder / source.name: source.read_bytes() for source in sources}
    # Every file is checked before the first is written, so a refusal leaves nothing behind.
    missing = [path for path, content in contents.items() if not _is_there(path, content)]
    for path in missing:
        _create(path, contents[path])
        note("wrote %s", path)
    written = folder / job.name
    command = ["exabragg", "simulate", str(written), "-o", str(written.with_suffix(".h5"))]
    note("to render it: %s", shlex.join(command))


def _summary(job: Path) -> str:
    """The comment that a job opens with."""
    return job.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")


def _is_there(path: Path, content: bytes) -> bool:
    """Whether `path` already holds `content`. Anything else under that name is refused."""
    if not os.path.lexists(path):
        destination("example", path, [])
        return False
    if path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
        return True
    raise InputError(
        f"{path} exists and differs from the example's: move it, or give -o FOLDER to write the "
        "example elsewhere"
    )


def _create(path: Path, content: bytes) -> None:
    file = path.open("xb")
    try:
        with naming(path), file:
            file.write(content)
    except BaseException:
        path.unlink()
        raise
