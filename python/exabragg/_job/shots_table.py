"""The [shots] table. `Variation` checks the values, as it does for Python."""

from typing import Any

from exabragg._job.base import InputFile, OneOrMore, Table
from exabragg._job.structure_factors import StructureFactorsTable


class ShotsTable(Table):
    count: int | None = None
    seed: int | None = None
    file: InputFile | None = None
    energy_eV: Any = None
    intensity: Any = None
    orientation: Any = None
    rotation_deg: Any = None
    unit_cell: Any = None
    cell_scale: Any = None
    cells: Any = None
    domain_size_A: Any = None
    mosaic_spread_deg: Any = None
    illuminated_volume_um3: Any = None
    scale: Any = None
    b_factor_A2: Any = None
    lattices: Any = None
    blank_fraction: float | None = None
    dose_MGy: float | None = None
    fading_A2_per_MGy: float | None = None
    background_scale: Any = None
    distance_mm: Any = None
    beam_centre_shift_mm: Any = None
    d_min_A: Any = None
    divergence_mrad: Any = None
    beamstop_radius_mm: Any = None
    beamstop_position_mm: Any = None
    structure: Any = None
    structures_GB: float | None = None
    structures: OneOrMore[StructureFactorsTable] | None = None
