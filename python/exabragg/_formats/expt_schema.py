"""The parts of dxtbx's models that are used, as its files and its `to_dict` give them."""

from typing import Annotated, Any, Self, TypeAlias

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator


def _not_zero(vector: tuple[float, ...]) -> tuple[float, ...]:
    if not any(vector):
        raise ValueError("it has no direction")
    return vector


Vector: TypeAlias = tuple[float, float, float]
Direction: TypeAlias = Annotated[Vector, AfterValidator(_not_zero)]
Matrix: TypeAlias = Annotated[tuple[float, ...], Field(min_length=9, max_length=9)]
Count: TypeAlias = Annotated[int, Field(ge=0, lt=2**31)]
Int32: TypeAlias = Annotated[int, Field(gt=-(2**31), lt=2**31)]
_IDENTITY = (1, 0, 0, 0, 1, 0, 0, 0, 1)


class Model(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, given: object) -> object:
        if isinstance(given, dict):
            return {key: value for key, value in given.items() if value is not None}
        return given


class Beam(Model):
    direction: Direction  # It points towards the source.
    wavelength: float = 0
    polarization_normal: Vector = (0, 1, 0)
    polarization_fraction: Annotated[float, Field(ge=0, le=1)] = 0.999
    probe: str = "x-ray"
    s0_at_scan_points: list[Direction] = []


class Crystal(Model):
    real_space_a: Vector
    real_space_b: Vector
    real_space_c: Vector
    space_group_hall_symbol: str = "P 1"
    A_at_scan_points: list[Matrix] = []
    ML_half_mosaicity_deg: float = 0
    ML_domain_size_ang: float = 0


class Goniometer(Model):
    rotation_axis: Direction | None = None
    fixed_rotation: Matrix = _IDENTITY
    setting_rotation: Matrix = _IDENTITY
    setting_rotation_at_scan_points: list[Matrix] = []
    axes: list[Direction] = []  # They are listed from the crystal outwards.
    angles: list[float] = []
    scan_axis: Count = 0

    @model_validator(mode="after")
    def _require_axis(self) -> Self:
        several = self.scan_axis < len(self.axes) == len(self.angles)
        if not (several if self.axes else self.rotation_axis):
            raise ValueError("it needs rotation_axis, or axes with their angles and scan_axis")
        return self


class _ScanProperties(Model):
    oscillation: list[float] = []  # This has the start of every image.
    oscillation_width: list[float] = []


class Scan(Model):
    image_range: tuple[Int32, Int32]
    oscillation: tuple[float, float] = (0, 0)  # Older files have the start and the width here.
    properties: _ScanProperties = Field(default_factory=_ScanProperties)

    @property
    def start_and_width_deg(self) -> tuple[float, float]:
        starts, widths = self.properties.oscillation, self.properties.oscillation_width
        if len(starts) > 1:
            return starts[0], (starts[-1] - starts[0]) / (len(starts) - 1)
        if starts:
            return starts[0], widths[0] if widths else 0
        return self.oscillation


class CoordinateFrame(Model):
    """A position and orientation, relative to the parent's."""

    fast_axis: Direction
    slow_axis: Direction
    origin: Vector


class _Strategy(Model):
    type: str = "SimplePxMmStrategy"
    mu: float = 0  # Older files have these two here, not on the panel.
    t0: float = 0


class Panel(CoordinateFrame):
    image_size: tuple[Count, Count]
    pixel_size: tuple[float, float]
    thickness: float = 0
    material: str = ""
    mu: float = 0
    mask: list[
        tuple[Int32, Int32, Int32, Int32]
    ] = []  # Each has the fast and slow begin, then the ends.
    px_mm_strategy: _Strategy = Field(default_factory=_Strategy)
    trusted_range: tuple[float, float] = (0, 0)
    gain: float = 1
    pedestal: float = 0
    raw_image_offset: tuple[Int32, Int32] = (0, 0)


class Leaf(Model):
    panel: Count


class Group(CoordinateFrame):
    children: "list[Leaf | Group]" = []


class Detector(Model):
    panels: Annotated[list[Panel], Field(min_length=1)]
    hierarchy: Group | None = None


class Imageset(Model):
    images: list[str] = []  # An ImageSet lists its files.
    template: str = ""  # An ImageSequence names its one file, or has # for each digit of a number.
    single_file_indices: list[Count] = []  # These number the frames of a file that holds many.
    mask: str = ""  # These five name pickled images.
    gain: str = ""
    pedestal: str = ""
    dx: str = ""
    dy: str = ""
    params: dict[str, Any] = {}  # dxtbx passes these to the reader of the format.
