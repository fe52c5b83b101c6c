"""Each shot's cell vectors from its cell parameters and rotation, and gradients back."""

import numpy as np

from exabragg._base.rotations import about
from exabragg._base.unit_cell import cosines_of
from exabragg._base.values import Floats
from exabragg._native._model import InputError


class Cells:
    """Each shot's rows a, b, c: the standard setting, turned by `orientations` and then further."""

    def __init__(self, orientations: Floats, unit_cells: Floats, rotations_deg: Floats) -> None:
        self._lengths, self._angles = unit_cells[:, :3], np.radians(unit_cells[:, 3:])
        self._cosines = cosines_of(self._angles)
        enclosing = ((self._angles > 0) & (self._angles < np.pi) & (self._lengths > 0)).all(axis=1)
        if len(wrong := np.flatnonzero(~enclosing | (np.linalg.det(self._cosines) <= 1e-8))):
            raise InputError(
                f"unit_cell = {unit_cells[wrong[0]].tolist()}: give a, b, c in Å, then α, β, γ in "
                "degrees that enclose a volume"
            )
        x, y, z = (
            about(axis[np.newaxis], np.radians(angles))
            for axis, angles in zip(np.eye(3), rotations_deg.T, strict=True)
        )
        later = z @ y
        # Each turn's axis, where the later ones have taken it.
        self._axes = np.stack([later[:, :, 0], z[:, :, 1], z[:, :, 2]], axis=1)
        self._turns = later @ x @ orientations
        self._directions = np.linalg.cholesky(self._cosines)
        self.vectors: Floats = self._lengths[:, :, np.newaxis] * self._directions @ self._turns.mT

    def by_rotation(self, by_vectors: Floats) -> Floats:
        torques = np.cross(self.vectors, by_vectors).sum(axis=1)
        return np.asarray(np.radians(np.einsum("sij,sj->si", self._axes, torques)))

    def by_unit_cell(self, by_vectors: Floats) -> Floats:
        by_standard = by_vectors @ self._turns
        by_lengths = (by_standard * self._directions).sum(axis=2)
        # If L Lᵀ = G, then L⁻¹ dL is the lower triangle of L⁻¹ dG L⁻ᵀ, with its diagonal halved.
        by_directions = self._lengths[:, :, np.newaxis] * by_standard
        lower = self._directions.mT @ by_directions * (np.tri(3) - np.eye(3) / 2)
        inverse = np.linalg.inv(self._directions)
        by_cosines = inverse.mT @ (lower + lower.mT) @ inverse
        by_angles = -np.sin(self._angles) * by_cosines[:, (1, 0, 0), (2, 2, 1)]
        return np.hstack([by_lengths, np.radians(by_angles)])
