"""The `exabragg` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
from collections.abc import Sequence
from importlib.metadata import version

from exabragg._cli import check, example, info, integrate, merge, refine, simulate, twin, view
from exabragg._cli.benchmark import command as benchmark_command
from exabragg._cli.messages import exit_status, showing_messages
from exabragg._datasets.batch.signals import Stopped, ending_at_once, leave_if_busy

_COMMANDS = {
    "example": example,
    "simulate": simulate,
    "check": check,
    "view": view,
    "refine": refine,
    "integrate": integrate,
    "merge": merge,
    "twin": twin,
    "benchmark": benchmark_command,
    "info": info,
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="exabragg",
        description="Simulate X-ray diffraction images, and refine measured stills.",
        epilog="Exit status: 0; 2 for a wrong job or call; 1 for any other failure.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"exabragg {version('exabragg')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        summary = str(module.__doc__).partition("\n")[0]
        module.add_arguments(
            commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    call = _parser().parse_args(arguments)
    with ending_at_once(), showing_messages():
        try:
            _COMMANDS[call.command].run(call)
        except BaseException as error:
            status = exit_status(error)
            if isinstance(error, Stopped):
                leave_if_busy(status)
            return status
    return 0
