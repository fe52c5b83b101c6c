"""simtbx's settings of the diffuse halos."""

import math
from typing import NamedTuple

import gemmi
import numpy as np

from exabragg._experiment.crystal import Diffuse
from exabragg._native._model import GAUSS_WIDTH2
from exabragg.exascale._settings import Setting, Settings, Vector, flag, one_of, vector, whole

# The rotations of each Laue group, in the order of `laue_group_num`.
_ROTATION_GROUPS = (
    *("P 1", "P 1 1 2", "P 1 2 1", "P 2 1 1", "P 2 2 2", "P 4", "P 4 2 2"),
    *("P 3", "P 3 2 1", "P 3 1 2", "P 6", "P 6 2 2", "P 2 3", "P 4 3 2"),
)
_CELLS_IN_SIMTBX = 8 * math.pi**3 * (GAUSS_WIDTH2 * math.pi) ** 1.5
"""simtbx's halos have this constant in place of the number of cells."""
_IDENTITY = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)


class Halos(NamedTuple):
    gamma_A: Vector
    sigma_squared_A2: Vector
    stencil: int
    laue_group: int
    strength: float = _CELLS_IN_SIMTBX
    """What stands in place of the number of cells."""

    def diffuse(self, cells: float) -> Diffuse:
        group = gemmi.SpaceGroup(_ROTATION_GROUPS[self.laue_group - 1])
        on_coordinates = np.array([each.rot for each in group.operations()]) / gemmi.Op.DEN
        return Diffuse(
            gamma_A=self.gamma_A,
            sigma_A=np.sqrt(self.sigma_squared_A2),
            stencil=self.stencil,
            scale=self.strength / cells,
            operators=on_coordinates.swapaxes(1, 2),
        )


def _principal_axes(name: str, value: object) -> Vector:
    if value != _IDENTITY:
        one_of("a,b,c")(name, value)
    return _IDENTITY


class diffuse_api(Settings):
    """The settings of the halos. Assign it to an `exascale_api`'s `diffuse`.

    Attributes:
        anisoG: The correlation lengths, in Å.
        anisoU: The squared amplitudes of motion, in Å².
        laue_group_num: From 1 to 14: -1; 2/m along c, b, a; mmm; 4/m; 4/mmm; -3; -3m1; -31m; 6/m;
            6/mmm; m-3; m-3m.
    """

    enable = Setting(False, flag)
    anisoG = Setting[Vector]((0.0, 0.0, 0.0), lambda name, value: vector(name, value, 3, 0))
    anisoU = Setting[Vector]((0.0, 0.0, 0.0), lambda name, value: vector(name, value, 3, 0))
    stencil_size = Setting(1, lambda name, value: whole(name, value, 0, 100))
    symmetrize_diffuse = Setting(True, flag)
    laue_group_num = Setting(12, lambda name, value: whole(name, value, 1, len(_ROTATION_GROUPS)))
    rotate_principal_axes = Setting[Vector](_IDENTITY, _principal_axes)

    def show(self) -> None:
        self._show()

    def _halos(self) -> Halos | None:
        if not self.enable:
            return None
        group = self.laue_group_num if self.symmetrize_diffuse else 1
        return Halos(self.anisoG, self.anisoU, self.stencil_size, group)
