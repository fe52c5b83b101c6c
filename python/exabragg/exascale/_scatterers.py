"""What scattered when a call was made. These compare by value, so that equal calls are merged."""

import math
from typing import Any, NamedTuple

import numpy as np

from exabragg._base.rotations import about
from exabragg._base.values import Floats
from exabragg._experiment.background import Background
from exabragg._experiment.crystal import Crystal
from exabragg._experiment.scan import Scan
from exabragg._native._model import InputError
from exabragg.exascale._diffuse import Halos
from exabragg.exascale._draws import seeded_rotations
from exabragg.exascale._settings import Vector


class Mosaic(NamedTuple):
    blocks: bytes | None
    """Given matrices, as float64. Without them, domains are drawn."""
    domains: int
    spread_deg: float
    seed: int

    def rotations(self) -> Floats:
        if self.blocks is None:
            drawn, _ = seeded_rotations(self.seed, self.domains - 1, math.radians(self.spread_deg))
            return np.concatenate([[np.eye(3)], drawn])
        given = np.frombuffer(self.blocks).reshape(-1, 3, 3)
        if self.domains > len(given):
            raise InputError(
                f"mosaic_domains = {self.domains}, but set_mosaic_blocks gave {len(given)}: "
                "call it again with that many"
            )
        return given[: self.domains]


class Rotation(NamedTuple):
    axis: Vector
    start_deg: float
    step_deg: float
    steps: int

    def turns(self) -> Floats:
        angles_deg = self.start_deg + self.step_deg * np.arange(self.steps)
        return about(np.tile(self.axis, (self.steps, 1)), np.radians(angles_deg))

    def scan(self) -> Scan:
        # simtbx samples each step at its start, and exabragg at its middle.
        return Scan(
            axis=self.axis,
            start_deg=self.start_deg - self.step_deg / 2,
            width_deg=self.step_deg * self.steps,
            steps=self.steps,
        )


class Lattice(NamedTuple):
    cell_A: Vector
    """This holds a, b and c, one after another."""
    cells: Vector
    shape: str
    mosaic: Mosaic
    rotation: Rotation
    halos: Halos | None
    cross_cells: Vector = (0.0, 0.0, 0.0)
    """The elements ab, bc and ac of a symmetric matrix that has `cells` on its diagonal."""

    def shot_arguments(self) -> dict[str, Any]:
        rotations = self.mosaic.rotations()
        still = self.rotation.start_deg == self.rotation.step_deg == 0
        if self.mosaic.blocks is None and len(rotations) > 1 and not still:
            # simtbx turns the crystal first and the domain second. For domains that are drawn
            # evenly about all axes that is as true as the other order, and it keeps their image.
            rotations = (rotations @ self.rotation.turns()[:, np.newaxis]).reshape(-1, 3, 3)
            still = True
        size, cells = self._domain()
        crystal = Crystal(
            a_A=self.cell_A[:3],
            b_A=self.cell_A[3:6],
            c_A=self.cell_A[6:],
            shape=self.shape,
            mosaic_rotations=rotations,
            diffuse=self.halos and self.halos.diffuse(cells),
            **size,
        )
        return {"lattices": (crystal,), "scan": None if still else self.rotation.scan()}

    def _domain(self) -> tuple[dict[str, Any], float]:
        """The arguments that give a `Crystal` its domain's size, and the number of cells in it."""
        if not any(self.cross_cells):
            return {"cells": self.cells}, math.prod(self.cells)
        (a, b, c), (ab, bc, ac) = self.cells, self.cross_cells
        counts = np.array([[a, ab, ac], [ab, b, bc], [ac, bc, c]])
        if np.linalg.matrix_rank(counts) < 3:
            raise InputError(f"Ncells_def = {self.cross_cells} leaves no volume: give smaller ones")
        _, sizes_A, axes = np.linalg.svd(counts @ np.reshape(self.cell_A, (3, 3)))
        return {"domain_size_A": sizes_A, "domain_axes": axes}, abs(float(np.linalg.det(counts)))


class Amorphous(NamedTuple):
    knots: bytes
    """Pairs of sin θ / λ and F, as float64."""
    molecules: float

    def shot_arguments(self) -> dict[str, Any]:
        stol, amplitudes = np.frombuffer(self.knots).reshape(-1, 2).T
        curve = Background(stol_per_A=stol, amplitudes=amplitudes, molecules=self.molecules)
        return {"backgrounds": (curve,)}
