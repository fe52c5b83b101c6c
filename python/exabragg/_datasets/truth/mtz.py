"""Amplitudes as an MTZ file of anomalous pairs."""

import gemmi
import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.symmetry import Symmetry, distinct, from_keys
from exabragg._experiment.beam import Beam
from exabragg._experiment.structure_factors import StructureFactors

_FORMAT_VERSION = 1


def space_group_of(amplitudes: StructureFactors) -> gemmi.SpaceGroup:
    return gemmi.SpaceGroup(amplitudes.space_group or "P 1")


def mtz_content(amplitudes: StructureFactors, beam: Beam, unit_cell: ArrayLike) -> bytes:
    """Lists |F| at the beam's mean energy. `unit_cell` serves where the amplitudes have none."""
    group = space_group_of(amplitudes)
    symmetry = Symmetry(operations=group.operations())
    listed = amplitudes.indices
    orbits = distinct(np.maximum(symmetry.orbits(listed), symmetry.orbits(-listed)))
    indices = from_keys(orbits[orbits != 0])
    wavelength_A = beam._mean_wavelength_A
    nearest = int(np.abs(beam.wavelengths_A - wavelength_A).argmin())
    # Row -1, of a reflection that is not listed, finds the 0.
    values = np.append(amplitudes._amplitudes_at(beam.mean_energy_eV, nearest), 0)
    pairs = [values[amplitudes._rows_of(sign * indices)] for sign in (1, -1)]

    mtz = gemmi.Mtz(with_base=True)
    mtz.title = "Amplitudes of a simulation, in electrons"
    mtz.history = [f"From exabragg, format version {_FORMAT_VERSION}"]
    mtz.spacegroup = group
    mtz.add_dataset("truth").wavelength = wavelength_A
    mtz.set_cell_for_all(gemmi.UnitCell(*amplitudes.unit_cell or np.asarray(unit_cell)))
    for label in ("F(+)", "F(-)"):
        mtz.add_column(label, "G")
    mtz.set_data(np.column_stack([indices, *pairs]).astype(np.float32))
    if len(indices):
        mtz.ensure_asu()  # It swaps a pair where it takes the Friedel mate.
        mtz.sort()
    return mtz.write_to_bytes()
