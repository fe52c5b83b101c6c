import enum
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

EV_TIMES_A: float
ELECTRON_RADIUS_SQUARED_M2: float
FWHM_PER_SIGMA: float
GAUSS_WIDTH2: float
TOPHAT_RIM: float
USUAL_KAHN_FACTOR: float
NORMAL_REACH: float
COARSEST_STEP: float
HDF5_FORMAT_VERSION: int
MOST_IN_BATCH: int
MOST_LATTICES: int
MOST_LAYERS: int
MOST_ORIENTATIONS: int
MOST_OVERSAMPLE: int
MOST_PICKED_OVERSAMPLE: int
MOST_PICKED_STEPS: int
MOST_SOURCES: int
LARGEST_MILLER_INDEX: int
B_FACTOR_RANGE_A2: tuple[float, float]
CELL_EDGE_RANGE_A: tuple[float, float]
CELLS_RANGE: tuple[float, float]
CONTINUOUS_DIVERGENCE_RANGE_MRAD: tuple[float, float]
CONTINUOUS_MOSAIC_RANGE_DEG: tuple[float, float]
ILLUMINATED_FWHM_RANGE_UM: tuple[float, float]
D_MIN_RANGE_A: tuple[float, float]
DOMAIN_SIZE_RANGE_A: tuple[float, float]
FLUENCE_RANGE_PER_M2: tuple[float, float]
POSITION_RANGE_MM: tuple[float, float]
SCALE_RANGE: tuple[float, float]
WAVELENGTH_RANGE_A: tuple[float, float]

class InputError(ValueError): ...

def require_memory(what: str, size_bytes: float) -> None: ...

class Panel:
    def __init__(
        self,
        origin_mm: ArrayLike,
        fast_axis: ArrayLike,
        slow_axis: ArrayLike,
        pixel_size_mm: ArrayLike,
        size: ArrayLike,
    ) -> None: ...

class Detector:
    def __init__(
        self,
        panels: Sequence[Panel],
        thickness_mm: float,
        attenuation_length_mm: float | None,
        masked: ArrayLike,
    ) -> None: ...
    def enough_layers(self, attenuation_length_mm: float) -> int: ...
    def require_pixels(self, pixels: ArrayLike) -> None: ...

class Shape(enum.Enum):
    square = 0
    round = 1
    gauss = 2
    tophat = 3

class DomainSize:
    lengths_A: tuple[float, ...]
    def __init__(self, lengths_A: ArrayLike, axes: ArrayLike) -> None: ...

class MosaicLaw(enum.Enum):
    normal = 0
    uniform_axis = 1

class Mosaic:
    spread_deg: tuple[float, ...]
    def __init__(self, spread_deg: ArrayLike, axes: ArrayLike, law: MosaicLaw) -> None: ...

class Diffuse:
    def __init__(
        self,
        gamma_A: ArrayLike,
        sigma_A: ArrayLike,
        stencil: int,
        scale: float,
        operators: ArrayLike,
        axes: ArrayLike,
    ) -> None: ...

class Crystal:
    cells: tuple[float, ...] | None
    domain_size: DomainSize | None
    scale: float
    mosaic: Mosaic | None
    mosaic_rotations: list[tuple[tuple[float, ...], ...]]
    def __init__(
        self,
        cell_A: ArrayLike,
        cells: ArrayLike | None,
        domain_size: DomainSize | None,
        shape: Shape,
        scale: float,
        b_factor_A2: float,
        mosaic_rotations: ArrayLike,
        diffuse: Diffuse | None,
    ) -> None: ...
    def with_mosaic(self, mosaic: Mosaic) -> Crystal: ...
    def lit_over(self, illuminated_fwhm_um: ArrayLike) -> Crystal: ...
    def turned_to(self, cell_A: ArrayLike) -> Crystal: ...
    def signed_volume_A3(self) -> float: ...
    def cell_count(self) -> float: ...

class Dispersion:
    def __init__(self, name: str, energies_eV: ArrayLike, values: ArrayLike) -> None: ...

class StructureFactors:
    @staticmethod
    def from_tables(indices: ArrayLike, amplitudes: ArrayLike) -> StructureFactors: ...
    @staticmethod
    def from_parts(
        indices: ArrayLike, parts: ArrayLike, groups: Sequence[Dispersion]
    ) -> StructureFactors: ...
    def size_bytes(self) -> int: ...

class Beam:
    def __init__(
        self,
        wavelengths_A: ArrayLike,
        weights: ArrayLike,
        directions: ArrayLike,
        fluence_per_m2: float,
        kahn_factor: float,
        polarization_axis: ArrayLike,
    ) -> None: ...
    def with_lines(
        self, wavelengths_A: ArrayLike, weights: ArrayLike, fluence_per_m2: float
    ) -> Beam: ...
    def with_tables(self, tables: Sequence[int]) -> Beam: ...
    def with_distributions(self, channels_eV: ArrayLike, divergence_mrad: ArrayLike) -> Beam: ...

def rotations(axes: ArrayLike, angles: ArrayLike) -> NDArray[np.float64]: ...
def seed_state(entropy: Sequence[int], key: Sequence[int]) -> NDArray[np.uint64]: ...
def divergence_axes(direction: ArrayLike) -> list[tuple[float, ...]]: ...

class Background:
    def __init__(self, stol_per_A: ArrayLike, amplitudes: ArrayLike, molecules: float) -> None: ...

class Scan:
    def __init__(
        self, axis: ArrayLike, start_deg: float, width_deg: float, steps: int | None
    ) -> None: ...

class Beamstop:
    def __init__(
        self,
        position_mm: ArrayLike,
        radius_mm: float,
        arm_width_mm: float,
        arm_direction: ArrayLike,
    ) -> None: ...

class SpreadShape(enum.Enum):
    gauss = 0
    fiber = 1

class PointSpread:
    def __init__(self, shape: SpreadShape, fwhm_px: float, radius_px: int | None) -> None: ...

class Noise:
    threshold: float | None
    def __init__(
        self,
        seed: int,
        flicker: float,
        calibration: float,
        calibration_seed: int,
        point_spread: PointSpread | None,
        gain: float,
        offset: float | None,
        read_noise: float,
        saturation: int,
    ) -> None: ...
    def pedestal(self) -> float: ...

class Method(enum.Enum):
    discrete = 0
    continuous = 1

class EnergyBand:
    def __init__(
        self,
        shortest_A: float,
        longest_A: float,
        attenuation_length_mm: float | None,
        air_attenuation_per_mm: float,
        is_background: bool,
    ) -> None: ...

class Sharpness:
    pixel: float
    turn: float
    ray: float
    source: float

class Shot:
    oversample: int
    steps: int
    def __init__(
        self,
        beam: Beam,
        lattices: Sequence[Crystal],
        backgrounds: Sequence[Background],
        scan: Scan,
        oversample: int | None,
        d_min_A: float | None,
        attenuation_length_mm: float | None,
        detector_shift_mm: ArrayLike,
        beamstop: Beamstop | None,
        noise: Noise | None,
        number: int | None,
        air_attenuation_per_mm: float,
        method: Method,
        layers: int | None,
        bands: Sequence[EnergyBand],
    ) -> None: ...
    def settled(self, detector: Detector, amplitudes: StructureFactors | None) -> Shot: ...
    def beyond_the_bound(
        self, detector: Detector, amplitudes: StructureFactors | None
    ) -> str | None: ...
    def sharpness(
        self, detector: Detector, amplitudes: StructureFactors | None
    ) -> list[Sharpness]: ...
    def validate(self, detector: Detector, amplitudes: StructureFactors | None) -> None: ...

def predict_spots(shot: Shot, detector: Detector) -> NDArray[np.int32]: ...
def partialities(shot: Shot, spots: ArrayLike) -> NDArray[np.float64]: ...
def trace_photons(
    detector: Detector, shot: Shot, index: Sequence[int], count: int
) -> list[float]: ...
