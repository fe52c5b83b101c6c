"""The shape of the crystal that a beam lights, where only its volume is known."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from exabragg._native import _model
from exabragg._native._model import InputError

_LONGEST_PATH_UM, _LONGEST_PATH_IN_WIDTHS = 1000, 20


class LitVolume(NamedTuple):
    """Standard deviations of the place where a photon scatters."""

    across_um: float
    """The greater of the two across the beam."""
    along_um: float
    fwhm_um: tuple[float, ...]
    """The same as full widths at half maximum, along laboratory x, y and z."""


def fits_the_beam(volume_um3: float, width_um: float, height_um: float) -> bool:
    """Whether a crystal could be long enough to have so much of it in the beam."""
    longest_um = max(_LONGEST_PATH_UM, _LONGEST_PATH_IN_WIDTHS * min(width_um, height_um))
    return volume_um3 <= width_um * height_um * longest_um


@lru_cache(maxsize=64)
def lit_volume(
    volume_um3: float, spot_size_um: tuple[float, ...] | None, direction: tuple[float, ...]
) -> LitVolume:
    """Takes the crystal as a cube that faces the beam, of which the beam may cut out a part.

    A volume that cannot be that part is taken for the whole cube's.
    """
    width, height = spot_size_um or (math.inf, math.inf)
    edge = math.cbrt(volume_um3)
    if fits_the_beam(volume_um3, width, height):
        edge = max(edge, math.sqrt(volume_um3 / min(width, height)), volume_um3 / width / height)
    variances = np.square([min(edge, width), min(edge, height), edge]) / 12
    axes = np.array(
        [*_model.divergence_axes(direction), np.divide(direction, math.hypot(*direction))]
    )
    fwhm_um = _model.FWHM_PER_SIGMA * np.sqrt(variances @ axes**2)
    if fwhm_um.max() > _model.ILLUMINATED_FWHM_RANGE_UM[1]:
        raise InputError(
            f"crystal.illuminated_volume_um3 = {volume_um3:g} would be {edge / 1e3:.3g} mm "
            "along the beam: give only the part in the beam, or its crystal.illuminated_fwhm_um"
        )
    return LitVolume(
        math.sqrt(variances[:2].max()), math.sqrt(variances[2]), tuple(fwhm_um.tolist())
    )
