"""The settings of a refinement. Each has a default."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

import pydantic
from pydantic import Field

from exabragg._base.unit_cell import standard_vectors
from exabragg._base.values import PathLike
from exabragg._job.base import InputFile, OneOrMore, Table, parse
from exabragg._job.toml import read_toml
from exabragg._native._model import InputError

Name: TypeAlias = Literal[
    "orientation",
    "cell",
    "domain_size",
    "domain_shape",
    "mosaic",
    "mosaic_shape",
    "scale",
    "b_factor",
    "energy",
    "distance",
    "bandwidth",
    "divergence",
    "illuminated_size",
    "point_spread",
    "panels",
    "rocking_curve",
    "detector_scale",
]
Positive: TypeAlias = Annotated[float, Field(ge=1e-6, le=1e6)]

_USUALLY_HELD: frozenset[Name] = frozenset({"domain_shape", "mosaic_shape", "energy"})

_MAPS = "mask", "gain_map", "pedestal_map", "distortion"
OWN_WORDS = {
    "structure_factors.column": "amplitudes_column",
    "unit_cell and space_group": "unit_cell and amplitudes_space_group",
    "give unit_cell": "give amplitudes_unit_cell",
    "give space_group": "give amplitudes_space_group",
    "structure_factors.space_group": "amplitudes_space_group",
    "structure_factors.unit_cell": "amplitudes_unit_cell",
    "structure_factors.d_min_A": "pixels.d_min_A",
    "structure_factors.solvent_e_per_A3 = 0": "a reflection file",
    "structure_factors.files": "amplitudes",
    "structure_factors.model": "amplitudes",
    "detector.air_absorption": "air_absorption",
    "detector.bad_pixels": "pixels.bad_pixels",
    "Shoeboxes.channel_width_eV": "pixels.channel_width_eV",
    "beam.spectrum.channel_width_eV": "pixels.channel_width_eV",
    "beam.spectrum.": "the spectrum's ",
    "give beam.energy_eV, wavelength_A or spectrum": "give the file as DIALS wrote it",
    "or images=True": "or leave out images",
    "one image: leave out images": "one image: give stills that DIALS has indexed",
    "settings.amplitudes_": "settings: amplitudes_",
    **{
        f"refine.{option} has no use": f"{option} has no use"
        for option in (*_MAPS, "images", "spectra", "space_group")
    },
    "refine.pixels.": "pixels.",
    "relative to the job file": "relative to the settings file",
}
"""The readers speak of a job's keys and of `Shoeboxes`. These are a refinement's words for them."""


class Pixels(Table):
    """These decide which pixels are saved."""

    d_min_A: Annotated[float, Field(ge=0.3, le=100)] | None = None
    box_px: Annotated[int, Field(ge=5, le=32)] | None = None
    pedestal: float | None = None
    bad_pixels: InputFile | None = None
    channel_width_eV: Positive | None = None
    shift_spectra: bool = True
    find_shadows: bool = True
    geometry: InputFile | None = None
    polarization_deg: Annotated[float, Field(ge=-360, le=360)] | None = None
    polarization_fraction: Annotated[float, Field(ge=0, le=1)] | None = None
    sensor_thickness_mm: Annotated[float, Field(ge=0, le=10)] | None = None
    sensor_material: Literal["Si", "CdTe", "GaAs"] | None = None


class Start(Table):
    domain_size_A: Annotated[float, Field(ge=50, le=1e5)] | None = None
    mosaic_spread_deg: Annotated[float, Field(ge=0, le=1.3)] | None = None
    bandwidth: Annotated[float, Field(ge=0, le=0.05)] = 1e-3
    divergence_mrad: Annotated[float, Field(ge=0, le=10)] = 0.2
    illuminated_fwhm_um: Annotated[float, Field(ge=0, le=2000)] = 50


class Restraints(Table):
    """But for `unit_cell`, these are standard deviations."""

    unit_cell: Annotated[list[float], Field(min_length=6, max_length=6)] | None = None
    cell_percent: Positive = 1
    b_factor_A2: Positive = 5
    distance_mm: Positive = 0.3
    energy_percent: Positive = 0.1
    panel_shift_mm: Positive = 0.3
    panel_turn_deg: Positive = 0.2

    @pydantic.field_validator("unit_cell")
    @classmethod
    def _require_volume(cls, given: list[float] | None) -> list[float] | None:
        if given is not None:
            standard_vectors("the cell", given)
        return given


class Settings(Table):
    free: OneOrMore[Name] | None = None
    hold: OneOrMore[Name] | None = None
    mosaic_method: Literal["auto", "normal", "spiral"] = "auto"
    held_out: Annotated[float, Field(ge=0, le=0.5)] = 0
    panel_level: Annotated[int, Field(ge=0)] | None = None
    shared_shots: Annotated[int, Field(ge=1, le=2000)] | None = None
    read_noise_photons: Annotated[float, Field(ge=0, le=1e3)] | None = None
    air_absorption: bool | None = None
    amplitudes_column: str | None = None
    amplitudes_space_group: str | None = None
    amplitudes_unit_cell: Annotated[list[float], Field(min_length=6, max_length=6)] | None = None
    pixels: Pixels = Pixels()
    start: Start = Start()
    restraints: Restraints = Restraints()

    @pydantic.model_validator(mode="after")
    def _refuse_conflicts(self) -> Self:
        if both := set(self.free or ()) & set(self.hold or ()):
            raise ValueError(f"free and hold both name {min(both)}: give it in one of them")
        if self.mosaic_method == "spiral" and self.frees("mosaic_shape"):
            raise ValueError('a free mosaic_shape needs mosaic_method = "normal"')
        if self.panel_level is not None and not self.frees("panels"):
            raise ValueError("panel_level is not used where the panels are held: remove it")
        return self

    @property
    def amplitudes_symmetry(self) -> dict[str, Any]:
        """The arguments for `StructureFactors` that were given."""
        given = {"space_group": self.amplitudes_space_group, "unit_cell": self.amplitudes_unit_cell}
        return {name: value for name, value in given.items() if value is not None}

    def frees(self, name: Name) -> bool:
        return name in (self.free or ()) or name not in _USUALLY_HELD.union(self.hold or ())


def read_settings(given: PathLike | Mapping[str, Any] | None) -> Settings:
    """Takes a TOML file, or a dictionary with the same keys."""
    source, folder = "settings", Path()
    try:
        if given is not None and not isinstance(given, Mapping):
            source, folder = f"settings: {given}", Path(given).parent
            given = read_toml(Path(given), "settings file")[1]
        return parse(Settings, dict(given or {}), folder)[0]
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
