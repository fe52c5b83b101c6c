"""`python -m exabragg.exascale SCRIPT` runs a simtbx script as it is."""

import argparse
import runpy
import sys
from pathlib import Path

from exabragg.exascale._lending import lend_simtbx_names


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m exabragg.exascale",
        description="Runs a Python script whose imports from simtbx are served by exabragg.",
    )
    parser.add_argument("script", metavar="SCRIPT", help="the script's file")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the script's own arguments")
    # All that follows the script is the script's, even "--" and "--help".
    name = parser.parse_args(sys.argv[1:2]).script
    script = Path(name).resolve()
    if not script.is_file():
        parser.error(f"SCRIPT = {name}: there is no such file")
    del sys.argv[0]
    if not sys.flags.safe_path:
        sys.path[0] = str(script.parent)
    # One of simtbx's own tests imports its helpers from the tree that it lies in.
    trees = (each for each in script.parents if (each / "nanoBragg" / "nanoBragg.h").exists())
    lend_simtbx_names(next(trees, None))
    runpy.run_path(name, run_name="__main__")


if __name__ == "__main__":
    main()
