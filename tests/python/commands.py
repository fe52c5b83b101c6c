"""Running the command, in this process or another."""

import sys

from exabragg._cli import main

COMMAND = [sys.executable, "-m", "exabragg"]


def run(*arguments):
    """The exit status."""
    try:
        return main([str(each) for each in arguments])
    except SystemExit as exit_:
        return exit_.code


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
