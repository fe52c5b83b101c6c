"""The amplitudes that a refinement is given."""

import hashlib
from pathlib import Path

import numpy as np

from exabragg._base.unit_cell import parameters
from exabragg._base.values import Floats, PathLike
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._formats.reflection_columns import ModelGivenError
from exabragg._formats.tables import existing_file
from exabragg._native._model import InputError
from exabragg._refine.settings import Settings

_SAME_LENGTH, _SAME_ANGLE_DEG = 0.04, 3
_LEAST_SHARE = 0.1
"""So many of the stills must have the amplitudes' cell. The rest may be of another form."""


def median_cell(cells_A: Floats) -> Floats:
    return np.asarray(np.median(parameters(cells_A), axis=0))


def digest_at(amplitudes: StructureFactors, energy_eV: float) -> str:
    """Stands for all that a refinement takes from them."""
    listed = np.column_stack([amplitudes.indices, amplitudes._amplitudes_at(energy_eV)])
    return f"{amplitudes.space_group} {hashlib.sha256(listed.tobytes()).hexdigest()}"


def read_amplitudes(
    given: PathLike | StructureFactors, settings: Settings, cells_A: Floats, d_min_A: float
) -> StructureFactors:
    """Takes a reflection file or a model, and refuses one of another cell than the stills'."""
    amplitudes, source, is_listed = given, "amplitudes", False
    column, symmetry = settings.amplitudes_column, settings.amplitudes_symmetry
    if not isinstance(amplitudes, StructureFactors):
        file: Path = existing_file("amplitudes", amplitudes)
        source = f"amplitudes: {given}"
        try:
            amplitudes, is_listed = (
                StructureFactors.from_file(file, column=column, scale_factor=1, **symmetry),
                True,
            )
        except ModelGivenError:
            amplitudes = StructureFactors.from_model(file, d_min_A=0.98 * d_min_A, **symmetry)
    elif symmetry:
        raise InputError(f"amplitudes_{min(symmetry)} is for a file: give it to StructureFactors")
    if column is not None and not is_listed:
        raise InputError(f"amplitudes_column is for a reflection file: remove it to use {source}")
    if amplitudes.unit_cell is not None:
        theirs, ours = np.array(amplitudes.unit_cell), median_cell(cells_A)
        allowed = np.append(_SAME_LENGTH * ours[:3], [_SAME_ANGLE_DEG] * 3)
        if (np.abs(theirs - parameters(cells_A)) <= allowed).all(axis=1).mean() < _LEAST_SHARE:
            raise InputError(
                f"{source} has the cell {theirs.round(2).tolist()}, but the stills have "
                f"{ours.round(2).tolist()}: give amplitudes of this crystal, in DIALS's setting"
            )
    return amplitudes
