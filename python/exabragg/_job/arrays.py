"""Arrays that a job or the command names by their .npy file."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exabragg._native._model import InputError


def read_array(key: str, path: Path) -> NDArray[Any]:
    """Maps the file, so that a header which promises too much allocates nothing."""
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except OSError as error:
        raise InputError(f"{key} = {path}: cannot read it ({error.strerror})") from None
    except ValueError as error:
        raise InputError(
            f"{key} = {path}: give a whole .npy file of numbers, from numpy.save ({error})"
        ) from None
