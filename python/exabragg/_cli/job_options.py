"""The arguments that `simulate` and `check` share."""

import argparse
from pathlib import Path


def add_job_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", type=Path, metavar="JOB.toml", help="the job file")
    parser.add_argument(
        "--pixels",
        type=Path,
        metavar="LIST.npy",
        help="render only these pixels: flat indices, panel by panel, then slow, then fast",
    )
    parser.add_argument(
        "--exact", action="store_true", help="evaluate every term, in float64; far slower"
    )
