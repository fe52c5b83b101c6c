"""Runs the benchmark as `python -m exabragg._benchmark`."""

import argparse

from exabragg._benchmark import command

parser = argparse.ArgumentParser(description=command.__doc__)
command.add_arguments(parser)
command.run(parser.parse_args())
