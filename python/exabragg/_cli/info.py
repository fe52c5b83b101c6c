"""Print the version, backend, device and threads."""

import argparse
from importlib.metadata import version

from exabragg._cli.messages import print_facts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(call: argparse.Namespace) -> None:
    print_facts([("version", version("exabragg"))])
    # Where a GPU build has no driver this fails, and the version has still been shown.
    from exabragg._native import _render

    print_facts(
        [
            ("backend", _render.backend()),
            ("device", _render.device_name()),
            ("threads", _render.concurrency()),
        ]
    )
