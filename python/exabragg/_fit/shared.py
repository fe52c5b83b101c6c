"""The parameters that all shots share: f' and f" of some sites, and factors on the amplitudes."""

import reprlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.symmetry import Symmetry, from_keys, keys
from exabragg._base.values import numbers, one_or_many
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._fit.kinds import Parameters
from exabragg._native._model import InputError


class SharedParameters:
    """The start of the parameters that all shots share, and what they refer to.

    Attributes:
        groups: The place of each fitted site among the amplitudes' groups.
        reflections: One of each set that symmetry makes equivalent.
        unique_rows: For each of the amplitudes' rows, its place in `reflections`.
    """

    def __init__(
        self, amplitudes: StructureFactors, sites: Sequence[str], energies_eV: ArrayLike | None
    ) -> None:
        self.groups = _groups_named(amplitudes, sites)
        if bool(self.groups) != (energies_eV is not None):
            raise InputError("sites and energies_eV: give both, to fit f' and f\", or neither")
        energies = numbers("energies_eV", () if energies_eV is None else energies_eV, -1)
        self.energies_eV: list[float] = energies.tolist()
        orbits = (
            keys(amplitudes.indices)
            if amplitudes.space_group is None
            else Symmetry()
            .overridden(amplitudes.unit_cell, amplitudes.space_group)
            .orbits(amplitudes.indices)
        )
        unique, self.unique_rows = np.unique(orbits, return_inverse=True)
        self.reflections = from_keys(unique)
        self.start: Parameters = {"log_amplitude": np.zeros(len(unique))}
        if self.groups:
            tables = [amplitudes._groups[group] for group in self.groups]
            values = np.array([[table.at(e) for e in self.energies_eV] for table in tables])
            self.start |= {"f_prime": values.real.copy(), "f_double_prime": values.imag.copy()}


def _groups_named(amplitudes: StructureFactors, sites: Sequence[str]) -> list[int]:
    names = [group.name for group in amplitudes._groups]
    listed = one_or_many(sites)
    for site in listed:
        if not isinstance(site, str) or site not in names or listed.count(site) > 1:
            remedy = (
                f"give each once, from {names}"
                if names
                else "these amplitudes have none; make them with StructureFactors.from_model"
            )
            raise InputError(f"sites = {reprlib.repr(site)}: {remedy}")
    return [names.index(site) for site in listed]
