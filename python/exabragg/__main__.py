"""`python -m exabragg`, for where the command is not on the path."""

import sys

from exabragg._cli import main

sys.exit(main())
