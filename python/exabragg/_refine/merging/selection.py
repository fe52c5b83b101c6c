"""What a merge is of: the lattices of one energy, in one space group."""

from typing import Literal

import gemmi
import numpy as np

from exabragg._base.symmetry import Symmetry
from exabragg._base.values import Floats, warn
from exabragg._formats.stream_stills import LATTICE_ONLY
from exabragg._native._model import InputError
from exabragg._refine import bases
from exabragg._refine.form import cell_of, run_energies_eV
from exabragg._refine.merging.data_set import DataSet
from exabragg._refine.solving.batch import Flags
from exabragg._refine.state import State

_NEARLY_ALL = 0.95
_SAME_ENERGY = 0.005
_LARGEST_SMALL_CELL_A3 = 1e5
"""A larger cell is taken to hold macromolecules, which are chiral."""


def lattices_at(data: DataSet, energy_eV: float | Literal["all"] | None) -> Flags:
    """Amplitudes depend on the energy, so runs at several are merged as one only on request."""
    runs, converged = run_energies_eV(data.lattices), data.merged
    energies, counts = np.unique(runs[converged], return_counts=True)
    listed = ", ".join(f"{n} at {e:.1f} eV" for e, n in zip(energies[:8], counts, strict=False))
    listed += ", and more" * (len(energies) > 8)
    if energy_eV == "all" or (energy_eV is None and len(energies) == 1):
        return converged
    if energy_eV is not None:
        chosen = energies[np.abs(energies - energy_eV).argmin()]
        if abs(chosen / energy_eV - 1) > _SAME_ENERGY:
            raise InputError(
                f"energy = {energy_eV:g}: the lattices are {listed}; give one of those"
            )
    elif counts.max() >= _NEARLY_ALL * counts.sum():
        chosen = energies[counts.argmax()]
        warn(f"the lattices are {listed}, and only those at the commonest energy are merged")
    else:
        raise InputError(
            f"the lattices are of runs at several energies ({listed}): merge each with --energy "
            "EV, or give --energy all if the amplitudes are the same at all of them"
        )
    return np.asarray(converged & (runs == chosen))


def _laue(operations: gemmi.GroupOps) -> gemmi.GroupOps:
    laue = operations.derive_symmorphic()
    laue.add_inversion()
    return laue


def _may_merge_in(
    given: gemmi.SpaceGroup, own: gemmi.SpaceGroup, metric: Floats, state: State
) -> bool:
    """A stream names only a lattice, so its stills may have any higher symmetry of that."""
    theirs, ours = _laue(given.operations()), _laue(own.operations())
    if state.has_amplitudes or not all(
        LATTICE_ONLY in c for c in state.setup.file.document["crystal"]
    ):
        return theirs == ours
    strain = bases.distances(
        metric[np.newaxis], Symmetry(operations=theirs).rotations.astype(float), metric
    )
    is_above = set(ours) <= set(theirs) and len(ours.cen_ops) == len(theirs.cen_ops)
    return is_above and bool(strain.max() < 0.01)


def likeliest_symmetry(state: State, metric: Floats) -> Symmetry:
    """Programs give a protein's Laue group, such as P6/mmm, where they know no more of it."""
    own = state.setup.symmetry
    assert own.operations is not None
    is_laue = own.operations == _laue(own.operations)
    if state.has_amplitudes or not is_laue or np.linalg.det(metric) < _LARGEST_SMALL_CELL_A3**2:
        return own
    return Symmetry(operations=gemmi.GroupOps([op for op in own.operations if op.det_rot() > 0]))


def symmetry_of(state: State, metric: Floats, name: str | None) -> Symmetry:
    """The group that `name` gives, or else the refinement's."""
    own = state.setup.symmetry
    assert own.operations is not None
    if name is not None:
        group, setting = bases.named_setting(own, metric)
        angles = cell_of(setting.T @ metric @ setting)[[3, 5]]  # They tell R's two kinds of axes.
        given = gemmi.find_spacegroup_by_name(name, *angles)
        if given is None or not _may_merge_in(given, group, setting.T @ metric @ setting, state):
            raise InputError(
                f"space_group = {name!r}: the stills are in {group.xhm()}; give a group of the "
                "same Laue class, centring and axes"
            )
        change = gemmi.Op()
        change.rot = np.rint(change.DEN * setting).astype(int).tolist()
        operations = given.operations()
        operations.change_basis_forward(change)
        return Symmetry(operations=operations)
    if (chiral := likeliest_symmetry(state, metric)) is own:
        return own
    warn(
        f"{own.description} is taken as the Laue group of a chiral crystal, which is merged in "
        f"{chiral.description}: give --space-group if it has screw axes or a centre of symmetry"
    )
    return chiral
