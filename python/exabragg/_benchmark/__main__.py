"""`python -m exabragg._benchmark` is `exabragg benchmark`."""

import sys

from exabragg._cli import main

sys.exit(main(["benchmark", *sys.argv[1:]]))
