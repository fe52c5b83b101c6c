"""A crystal lattice and its diffuse halos."""

import numpy as np
from numpy.typing import ArrayLike

from exabragg import _model
from exabragg._model import InputError
from exabragg._values import Floats, Value, instance, integer, number, numbers, warn

_IDENTITY = ((1, 0, 0), (0, 1, 0), (0, 0, 1))


class Diffuse(Value):
    """Halos round every reflection, from correlated motion.

    Args:
        gamma_A: Correlation lengths along laboratory x, y and z; they turn with the crystal.
        sigma_A: Amplitudes of motion, likewise.
        stencil: Reflections this far from the nearest, in every index, add their halos.
        scale: A factor on the halos.
        operators: Integer matrices that act on the column (h, k, l); halos are averaged over them.
    """

    def __init__(
        self,
        *,
        gamma_A: ArrayLike,
        sigma_A: ArrayLike,
        stencil: int = 1,
        scale: float = 1,
        operators: ArrayLike = (_IDENTITY,),
    ) -> None:
        self.gamma_A = numbers("diffuse.gamma_A", gamma_A, 3)
        self.sigma_A = numbers("diffuse.sigma_A", sigma_A, 3)
        self.stencil = integer("diffuse.stencil", stencil)
        self.scale = number("diffuse.scale", scale)
        self.operators = numbers("diffuse.operators", operators, -1, 3, 3)
        self._native = _model.Diffuse(
            self.gamma_A, self.sigma_A, self.stencil, self.scale, self.operators
        )


class Crystal(Value):
    """One lattice. Vectors are in the laboratory frame at scan angle 0.

    Args:
        a_A, b_A, c_A: The real-space cell vectors.
        cells: The number of cells in a domain along a, b and c.
        domain_size_A: In place of `cells`: one length, or three along `domain_axes`.
        domain_axes: Three perpendicular rows, which turn with the crystal; x, y, z by default.
        shape: "gauss", "square", "round" or "tophat".
        scale: A factor on the crystal's scattering, such as the number of domains in the beam.
        b_factor_A2: Multiplies each amplitude by exp(-B / 4d²).
        mosaic_rotations: One rotation matrix for each domain.
        diffuse: Halos.
    """

    def __init__(
        self,
        *,
        a_A: ArrayLike,
        b_A: ArrayLike,
        c_A: ArrayLike,
        cells: ArrayLike | None = None,
        domain_size_A: ArrayLike | None = None,
        domain_axes: ArrayLike | None = None,
        shape: str = "gauss",
        scale: float = 1,
        b_factor_A2: float = 0,
        mosaic_rotations: ArrayLike = (_IDENTITY,),
        diffuse: Diffuse | None = None,
    ) -> None:
        self.a_A = numbers("crystal.a_A", a_A, 3)
        self.b_A = numbers("crystal.b_A", b_A, 3)
        self.c_A = numbers("crystal.c_A", c_A, 3)
        self.cells = None if cells is None else numbers("crystal.cells", cells, 3)
        self.domain_size_A = None if domain_size_A is None else _three_lengths(domain_size_A)
        self.domain_axes = (
            None if domain_axes is None else numbers("crystal.domain_axes", domain_axes, 3, 3)
        )
        shapes = list(_model.Shape.__members__)
        if shape not in shapes:
            raise InputError(f"crystal.shape = {shape!r}: give one of {', '.join(shapes)}")
        self.shape = shape
        self.scale = number("crystal.scale", scale)
        self.b_factor_A2 = number("crystal.b_factor_A2", b_factor_A2)
        self.mosaic_rotations = numbers("crystal.mosaic_rotations", mosaic_rotations, -1, 3, 3)
        self.diffuse = None if diffuse is None else instance("crystal.diffuse", diffuse, Diffuse)
        self._native = _model.Crystal(
            self._cell,
            self.cells,
            self._native_domain_size(),
            _model.Shape[shape],
            self.scale,
            self.b_factor_A2,
            self.mosaic_rotations,
            None if self.diffuse is None else self.diffuse._native,
        )
        if np.linalg.det(self._cell) < 0:
            warn("crystal.a_A, b_A and c_A are left-handed; the cell is used as given")

    @property
    def _cell(self) -> Floats:
        """Rows a, b, c: takes a scattering vector to fractional Miller indices."""
        return np.array([self.a_A, self.b_A, self.c_A])

    def _native_domain_size(self) -> _model.DomainSize | None:
        if self.domain_size_A is not None:
            axes = np.eye(3) if self.domain_axes is None else self.domain_axes
            return _model.DomainSize(self.domain_size_A, axes)
        if self.domain_axes is not None:
            raise InputError("crystal.domain_axes has no use without crystal.domain_size_A")
        return None


def _three_lengths(size: ArrayLike) -> Floats:
    return numbers("crystal.domain_size_A", np.full(3, size) if np.isscalar(size) else size, 3)
