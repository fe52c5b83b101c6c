"""A fit's loss as a function of one flat vector, in which its curvature is about 1.

Parameters fall into blocks, one for each shot, box, reflection or energy. Moving the same parameter
of every block at once gives one column of Fisher's information for all of them, so a dozen
gradients serve any number of shots. What couples two blocks is left to the optimiser.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.values import Floats, number, numbers
from exabragg._fit.all_shots import AllShots
from exabragg._fit.kinds import KINDS, Given, Parameters
from exabragg._native._model import InputError

Restraint: TypeAlias = Callable[[Parameters], tuple[float, Given]]

_PROBE = 1e-3
"""The step that probes the curvature, in each parameter's `stride`."""
_FLATTEST = 1e-3
"""The least curvature that probes resolve, relative to that along the parameters themselves."""
_MOST_COUPLED = 4000
"""A restraint's own curvature is found for up to this many values of f' and f"."""


class _Blocks:
    """The free parameters of one owner, as an array [block, column] in strides."""

    def __init__(self, names: list[str], origin: Parameters) -> None:
        self.names = names
        self.by_energy = KINDS[names[0]].owner == "energy"
        self._shapes = [self._turned(origin[name]).shape for name in names]
        widths = [math.prod(shape[1:]) for shape in self._shapes]
        self._ends = np.cumsum(widths)
        self._strides = np.repeat([KINDS[name].stride for name in names], widths)
        self.shape = (self._shapes[0][0], sum(widths))
        self.size = math.prod(self.shape)

    def moved(self, origin: Parameters, steps: Floats) -> Parameters:
        pieces = np.split(steps.reshape(self.shape) * self._strides, self._ends[:-1], axis=1)
        return {
            name: origin[name] + self._turned(piece.reshape(shape))
            for name, piece, shape in zip(self.names, pieces, self._shapes, strict=True)
        }

    def gradient(self, gradients: Parameters) -> Floats:
        columns = np.column_stack([self._turned(gradients[name]) for name in self.names])
        return np.asarray(columns * self._strides)

    def _turned(self, values: Floats) -> Floats:
        return values.T if self.by_energy else values


class Objective:
    """Takes a flat vector, and gives the loss and its gradient.

    Attributes:
        x0: The vector to start from.
    """

    def __init__(
        self, shots: AllShots, free: list[str], origin: Parameters, restraint: Restraint | None
    ) -> None:
        if not (restraint is None or callable(restraint)):
            raise InputError(f"restraint = {restraint!r}: give a function of the parameters")
        self._shots, self._free, self._origin, self._restraint = shots, free, origin, restraint
        owners = dict.fromkeys(KINDS[name].owner for name in free)
        self._blocks = [
            _Blocks([name for name in free if KINDS[name].owner == owner], origin)
            for owner in owners
        ]
        self._scalings = [_inverse_root(each) for each in self._curvatures()]
        self._ends = np.cumsum([blocks.size for blocks in self._blocks])
        self.x0: Floats = np.zeros(self._ends[-1])
        self._last_x, self._highest = self.x0, -math.inf

    def parameters(self, x: ArrayLike) -> Parameters:
        """Every parameter, at the vector `x`."""
        pieces = np.split(numbers("x", x, len(self.x0)), self._ends[:-1])
        moved = {name: values.copy() for name, values in self._origin.items()}
        for blocks, scaling, piece in zip(self._blocks, self._scalings, pieces, strict=True):
            moved |= blocks.moved(self._origin, scaling @ piece.reshape(*scaling.shape[:2], 1))
        return moved

    def __call__(self, x: ArrayLike) -> tuple[float, Floats]:
        x = numbers("x", x, len(self.x0))
        parameters = self.parameters(x)
        try:
            free = self._shots.checked({name: parameters[name] for name in self._free})
            loss, gradients = self._shots.differentiate(parameters | free, self._free)
        except InputError:
            if self._highest == -math.inf or not np.isfinite(x).all():
                raise
            # A line search has overshot a limit. It backs away from a high loss, but not from inf.
            step = x - self._last_x
            return self._highest + float(step @ step), 2 * step
        penalty, pulls = self._restrained(parameters)
        total = {name: gradients[name] + pulls[name] for name in self._free}
        pieces = [
            (blocks.gradient(total).reshape(len(scaling), 1, scaling.shape[1]) @ scaling).ravel()
            for blocks, scaling in zip(self._blocks, self._scalings, strict=True)
        ]
        self._last_x, self._highest = x, max(self._highest, loss + penalty)
        return loss + penalty, np.concatenate(pieces)

    def _restrained(self, parameters: Parameters) -> tuple[float, Parameters]:
        pulls = {name: np.zeros(parameters[name].shape) for name in self._free}
        if self._restraint is None:
            return 0, pulls
        penalty, given = self._restraint(parameters)
        for name, values in given.items():
            if name not in parameters:
                raise InputError(f"restraint: there is no parameter {name!r} to have a gradient")
            pulls[name] = numbers(
                f"restraint: the gradient by {name}", values, *parameters[name].shape
            )
        return number("restraint: the value", penalty), pulls

    def _curvatures(self) -> list[Floats]:
        """Gives the curvature of the loss for each owner, as [block, column, column]."""
        shots, origin = self._shots, self._origin
        solved = "planes" in shots.shapes and "planes" not in origin
        reference = shots.images(origin | ({"planes": shots.best_planes(origin)} if solved else {}))

        def of_data(blocks: _Blocks, steps: Floats) -> Floats:
            moved = origin | blocks.moved(origin, steps)
            return blocks.gradient(shots.differentiate(moved, blocks.names, reference=reference)[1])

        def of_restraint(blocks: _Blocks, steps: Floats) -> Floats:
            return blocks.gradient(self._restrained(origin | blocks.moved(origin, steps))[1])

        curvatures = []
        for blocks in self._blocks:
            curvature = _probed(of_data, blocks, blocks.shape)
            if self._restraint is not None:
                # A restraint on f' and f" mostly ties the energies into one block.
                if blocks.by_energy and blocks.size <= _MOST_COUPLED:
                    curvature = np.einsum("ab,aij->aibj", np.eye(len(curvature)), curvature)
                    curvature = curvature.reshape(1, blocks.size, blocks.size)
                curvature += _probed(of_restraint, blocks, curvature.shape[:2])
            curvatures.append(curvature)
        return curvatures


def _probed(
    gradient: Callable[[_Blocks, Floats], Floats], blocks: _Blocks, shape: tuple[int, ...]
) -> Floats:
    """The change in the gradient of each block as each of its columns moves."""
    still = gradient(blocks, np.zeros(shape))
    changes = [
        (gradient(blocks, np.broadcast_to(step, shape)) - still).reshape(shape)
        for step in _PROBE * np.eye(shape[1])
    ]
    return np.stack(changes, axis=2) / _PROBE


def _inverse_root(curvature: Floats) -> Floats:
    """Gives each block's S with Sᵀ (curvature + 1) S = 1. No unit step is then over a stride."""
    firm = (curvature + curvature.mT) / 2 + np.eye(curvature.shape[1])
    scales = np.maximum(np.abs(np.linalg.diagonal(firm)), 1)[:, :, np.newaxis] ** -0.5
    values, vectors = np.linalg.eigh(scales * firm * scales.mT)
    # Of all such S, this one does not depend on the signs that the eigenvectors happen to have.
    roots = np.maximum(np.abs(values), _FLATTEST)[:, np.newaxis] ** -0.5
    return np.asarray(scales * (vectors * roots) @ vectors.mT)
