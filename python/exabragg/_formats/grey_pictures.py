"""Pictures whose grey levels are measurements, such as a camera's picture of a beam."""

from pathlib import Path

import numpy as np

from exabragg._base.values import Floats
from exabragg._native._model import InputError


def read_grey_picture(key: str, path: Path) -> Floats:
    """Its levels, by rows from the top left. Grey that was saved as colour is taken as grey."""
    from PIL import Image

    try:
        with Image.open(path) as picture:
            is_plain = len(picture.getbands()) == 1 and picture.mode != "P"
            levels = np.asarray(picture if is_plain else picture.convert("RGB"), np.float64)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(
            f"{key} = {path}: give a whole PNG, TIFF or PGM picture, or a .npy file ({error})"
        ) from None
    if levels.ndim == 3 and np.ptp(levels, axis=2).any():
        raise InputError(f"{key} = {path} is in colour, which has no scale: give it in grey levels")
    return levels if levels.ndim == 2 else levels[..., 0]
