from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from exabragg._native import _model

def backend() -> str: ...
def is_gpu() -> bool: ...
def device_name() -> str: ...
def concurrency() -> int: ...
def allocated_bytes() -> int: ...

class Values:
    def on_host(self) -> NDArray[Any]: ...
    def dlpack(self, shape: Sequence[int]) -> object: ...
    @staticmethod
    def dlpack_device() -> tuple[int, int]: ...

class Masker:
    def __init__(self, threshold: float) -> None: ...
    def mask(self, values: Values) -> Values: ...

class Simulator:
    def __init__(
        self,
        detector: _model.Detector,
        amplitudes: _model.StructureFactors | None,
        pixels: ArrayLike | None,
        exact: bool,
    ) -> None: ...
    def policy_bytes(self) -> int: ...
    def render(
        self, shot: _model.Shot, watcher: Callable[[str, float], None] | None
    ) -> tuple[Values, float]: ...
    def count(
        self, photons: ArrayLike, noise: _model.Noise, number: int
    ) -> tuple[Values, float]: ...

SHOT_PARAMETERS: np.dtype[np.void]

def updated_lattice(start: _model.Crystal, parameters: ArrayLike) -> _model.Crystal: ...

_Lists = Sequence[NDArray[Any]]

class Fit:
    def __init__(
        self,
        detector: _model.Detector,
        amplitudes: _model.StructureFactors,
        observations: Sequence[tuple[_model.Shot, ArrayLike, ArrayLike, ArrayLike]],
        read_noise_photons: float | None,
        planes: bool,
        groups: Sequence[int],
        energies_eV: Sequence[float],
        exact: bool,
    ) -> None: ...
    @staticmethod
    def require_room(
        totals: Sequence[float], amplitudes: _model.StructureFactors, exact: bool
    ) -> None: ...
    def policy_bytes(self) -> int: ...
    def images(self, parameters: _Lists) -> tuple[Values, float]: ...
    def loss(self, parameters: _Lists, gradients: _Lists, reference: Values | None) -> float: ...
    def pull_back(self, parameters: _Lists, slopes: ArrayLike, gradients: _Lists) -> None: ...
    def scores(self, parameters: _Lists) -> NDArray[np.void]: ...
    def mask_boxes(self, masked: ArrayLike) -> None: ...

SPOT: np.dtype[np.void]
VARIABLES: np.dtype[np.void]
TRIAL: np.dtype[np.void]
RUN: np.dtype[np.void]
FINDING: np.dtype[np.void]

def free_bytes() -> float: ...

class SpotSet:
    def __init__(
        self,
        detector: _model.Detector,
        stills: Sequence[_model.Shot],
        spots: NDArray[np.void],
        photons: ArrayLike,
        read_noise_photons: float | None,
    ) -> None: ...
    def move_panels(self, moved: _model.Detector) -> None: ...
    def evaluate(
        self,
        lattices: ArrayLike,
        variables: NDArray[np.void],
        trials: NDArray[np.void],
        runs: NDArray[np.void],
        with_slopes: bool,
        blend: float,
    ) -> tuple[NDArray[np.void], NDArray[np.void]]: ...
    def modelled(self, spot: int) -> list[float]: ...
