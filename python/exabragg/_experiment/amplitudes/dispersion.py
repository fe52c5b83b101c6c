"""The anomalous corrections f' and f" by energy."""

import functools
import re
import reprlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import gemmi
import numpy as np
from numpy.typing import ArrayLike, NDArray

from exabragg._base.values import Floats, PathLike, Value, note, numbers
from exabragg._experiment.amplitudes.free_atoms import corrections
from exabragg._formats.tables import TextTable, read_table
from exabragg._native import _model
from exabragg._native._model import InputError

_KEY = "structure_factors.sites"
_NO_VALUE = -9999


@dataclass(frozen=True, eq=False)
class SiteGroup:
    """f' + i f" of some sites, linear between the listed energies."""

    name: str
    energies_eV: Floats
    values: NDArray[np.complex128]

    def native(self) -> _model.Dispersion:
        return _model.Dispersion(self.name, self.energies_eV, self.values)

    def at(self, energy_eV: float) -> complex:
        low, high = self.energies_eV[[0, -1]]
        if not low * (1 - 1e-12) <= energy_eV <= high * (1 + 1e-12):
            raise InputError(
                f"f' and f\" of {self.name} are known from {low:g} to {high:g} eV, "
                f"not at {energy_eV:g} eV"
            )
        return complex(np.interp(energy_eV, self.energies_eV, self.values))


@functools.cache
def element_group(z: int) -> SiteGroup:
    return SiteGroup(gemmi.Element(z).name, *corrections(z))


class Sites(Value):
    """Atoms of a model whose f' and f" come from a table, linear between its energies.

    A selection must match an atom, and also takes its non-crystallographic copies. A small
    molecule's atoms go by their labels, as in "//*/*/Na1". A model's tables and elements may number
    256 together.

    Args:
        selection: The atoms, in gemmi's syntax: "[Fe]" for an element, "//*/*/FE1" for a name.
        energies_eV: Strictly rising. They must span the beam's.
        f_prime, f_double_prime: In electrons, at each energy.
    """

    def __init__(
        self,
        *,
        selection: str,
        energies_eV: ArrayLike,
        f_prime: ArrayLike,
        f_double_prime: ArrayLike,
    ) -> None:
        try:
            gemmi.Selection(selection)
        except (RuntimeError, ValueError, TypeError):
            raise InputError(
                f"{_KEY}.selection = {reprlib.repr(selection)}: give a selection such as "
                "'[Fe]' for an element, '//*/*/FE1' for an atom name, or '//A/201/FE1'"
            ) from None
        self.selection = selection
        self.energies_eV = numbers(f"{_KEY}.energies_eV", energies_eV, -1)
        count = len(self.energies_eV)
        self.f_prime = numbers(f"{_KEY}.f_prime", f_prime, count)
        self.f_double_prime = numbers(f"{_KEY}.f_double_prime", f_double_prime, count)
        values = np.column_stack([self.f_prime, self.f_double_prime]).view(complex)[:, 0]
        self._group = SiteGroup(selection, self.energies_eV, values)
        self._native = self._group.native()

    @classmethod
    def from_file(cls, path: PathLike, *, selection: str) -> Self:
        """Reads lines `eV f' f"`, or a Henke table, whose f1 includes the atomic number.

        That number comes from a title such as `Z=26`, or a name such as `fe.nff`. Any other file
        whose f' is mostly over 10 is refused.
        """
        table = read_table(f"{_KEY}.file", path, "eV f' f\"")
        energies, real, imaginary = map(table.column, ("eV", "f'", 'f"'))
        known = (real != _NO_VALUE) & (imaginary != _NO_VALUE)
        table.require(known.sum() > 1, "is no table: give values at two energies or more")
        table.require(energies > 0, "has no energy: give it in eV, in the first column")
        table.require(
            energies.max() > 200, "seems to be in keV or Å: give eV, or the unit in a header"
        )
        table.require(
            np.median(imaginary[known]) >= 0,
            'starts a table whose f" is negative: give f\' in the second column, f" in the third',
        )
        _, first, inverse = np.unique(energies, return_index=True, return_inverse=True)
        same = (table.values == table.values[first[inverse]]).all(axis=1)
        table.require(same, "lists an energy again, with other values: keep one")
        rows = first[known[first]]
        z = _included_electrons(table, Path(path), np.median(real[known]))
        return cls(
            selection=selection,
            energies_eV=energies[rows],
            f_prime=real[rows] - z,
            f_double_prime=imaginary[rows],
        )


def _included_electrons(table: TextTable, path: Path, typical: float) -> int:
    """Gives what the second column holds beyond f', which is Z in a Henke table and otherwise 0."""
    marked = re.search(r"\bf_?1\b|\bZ\s*=", table.title, re.I) or _NO_VALUE in table.values
    if path.suffix.lower() != ".nff" and not (marked and typical > 2):
        if typical > 10:
            raise InputError(
                f"{table.source}: f' is about {typical:.3g}, so it seems to include Z: add a first "
                "line like `# Z=26`, or give the values as f_prime and f_double_prime"
            )
        return 0
    stated = re.search(r"\bZ\s*=\s*(\d+)", table.title, re.I)
    named = gemmi.Element(path.stem).atomic_number if len(path.stem) <= 2 else 0
    z = int(stated[1]) if stated else named
    if not z:
        raise InputError(
            f"{table.source} is a Henke table, whose f1 includes Z, but names no element: "
            "add a first line like `# Z=26`"
        )
    note("%s is a Henke table: took f' = f1 - %d", table.source, z)
    return z
