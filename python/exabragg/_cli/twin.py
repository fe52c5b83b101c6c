"""Write a job whose images are like those of a refined experiment."""

import argparse
from pathlib import Path

from exabragg._cli.messages import print_facts
from exabragg._twin.twin import twin


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="the output of exabragg refine")
    add("-o", "--output", type=Path, required=True, metavar="FOLDER", help="for the job and inputs")
    add("--count", type=int, metavar="N", help="draw N new shots, in place of the refined stills")
    add("--images", type=Path, metavar="FOLDER", help="where the images are, if they have moved")
    add("--overwrite", action="store_true", help="replace an earlier twin")


def run(call: argparse.Namespace) -> None:
    options = {name: getattr(call, name) for name in ("count", "images", "overwrite")}
    made = twin(call.folder, call.output, progress=True, **options)
    errors = " ".join(f"{each:.1%}" for each in made.background_errors)
    correlations = " ".join(f"{each:.2f}" for each in made.correlations)
    print_facts(
        [
            ("background", f"{errors} off the measured one in the worst ring, by still"),
            ("spots", f"{correlations} as the correlation of the bright pixels"),
            ("picture", made.picture),
            ("job", made.job),
        ]
    )
