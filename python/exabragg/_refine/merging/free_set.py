"""Free-R flags that follow from a reflection's indices alone, so that more data change none."""

import re
from pathlib import Path

import gemmi
import numpy as np

from exabragg._base.symmetry import Indices, keys
from exabragg._base.values import Floats, Integers, PathLike, note
from exabragg._formats.tables import existing_file
from exabragg._native._model import InputError
from exabragg._refine import bases
from exabragg._refine.form import metric_of
from exabragg._refine.merging.reflections import Reflections

_SETS = 20
_OBLIQUITY_DEG = 3
"""A lattice that is so near to a higher symmetry may twin by it."""
_SAME_CELL = 0.08


def _uniform(numbers: Integers) -> Floats:
    """SplitMix64's mixing (Steele, Lea and Flood, OOPSLA 2014). To change it would change flags."""
    bits = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return np.asarray((bits >> np.uint64(11)) / 2.0**53)


def _families(indices: Indices, reflections: Reflections) -> Integers:
    """Numbers reflections alike if Friedel's law or the symmetry of the lattice relates them."""
    centring = reflections.group.centring_type()
    lattice = gemmi.find_lattice_symmetry(reflections.unit_cell, centring, _OBLIQUITY_DEG)
    largest = np.zeros(len(indices), np.int64)
    for operation in (*lattice.sym_ops, *reflections.operations.sym_ops):
        turned = bases.reindexed(indices, np.divide(operation.rot, operation.DEN))
        largest = np.maximum(largest, np.abs(keys(turned)))
    return largest


def _looked_up(wanted: Integers, known: Integers, flags: Integers, otherwise: Integers) -> Integers:
    listed, rows = np.unique(known, return_index=True)
    places = listed.searchsorted(wanted).clip(max=len(listed) - 1)
    return np.where(listed[places] == wanted, flags[rows[places]], otherwise)


def _read(path: Path) -> gemmi.Mtz:
    if ".mtz" in map(str.lower, path.suffixes[-2:]):
        return gemmi.read_mtz_file(str(path))
    return gemmi.CifToMtz().convert_block_to_mtz(
        gemmi.as_refln_blocks(gemmi.cif.read(str(path)))[0]
    )


class FreeSet:
    """By default there are 20 sets, and set 0 is free. A file's flags keep its own convention.

    Attributes:
        free: The flag of the free reflections.
    """

    def __init__(self, given: PathLike | None, reflections: Reflections) -> None:
        self._reflections, self.free = reflections, 0
        self._given: tuple[Indices, Integers] | None = None
        if given is not None:
            self._given = indices, flags = self._flags_in(given)
            values, counts = np.unique(flags, return_counts=True)
            self.free = int(values[counts.argmin() if len(values) == 2 else 0])
            share = 100 * np.mean(flags == self.free)
            note("%s: %.1f %% of %d have the free flag, %d", given, share, len(indices), self.free)

    def _flags_in(self, given: PathLike) -> tuple[Indices, Integers]:
        path, source, own = existing_file("free_r", given), f"free_r: {given}", self._reflections
        try:
            mtz = _read(path)
        except (RuntimeError, ValueError, LookupError, OSError) as error:
            raise InputError(f"{source} is no whole .mtz or SF-mmCIF file ({error})") from None
        named = [c for c in mtz.columns if re.search("free|^test$", c.label, re.IGNORECASE)]
        if len(named) > 1 and not named[0].label.endswith("(+)"):
            labels = " and ".join(column.label for column in named)
            raise InputError(f"{source} has the flags {labels}: give a file that has only one set")
        flags = np.fmax.reduce([c.array for c in named]) if named else np.full(mtz.nreflections, -1)
        if len(np.unique(flags[known := flags >= 0])) < 2:
            raise InputError(f"{source} has no free-R flags: give a file with a FreeR_flag column")
        theirs = metric_of(mtz.cell.parameters)[np.newaxis]
        strain = bases.distances(theirs, np.eye(3)[np.newaxis], metric_of(own.unit_cell.parameters))
        if strain.item() > _SAME_CELL:
            cells = (np.round(cell.parameters, 1).tolist() for cell in (mtz.cell, own.unit_cell))
            raise InputError(
                f"{source} has the cell {next(cells)}, and the stills {next(cells)}: give flags of "
                "the same crystal form, on the same axes"
            )
        return mtz.make_miller_array()[known], flags[known].astype(np.int64)

    def flags(self, indices: Indices) -> Integers:
        """One that a file lacks has the flag of its relatives, or is drawn in the file's shares."""
        families = _families(indices, self._reflections)
        if self._given is None:
            return (_SETS * _uniform(families)).astype(np.int64)
        theirs, given = self._given
        flags = np.sort(given)[(len(given) * _uniform(families)).astype(np.int64)]
        flags = _looked_up(families, _families(theirs, self._reflections), given, flags)
        orbits = self._reflections.symmetry.orbits
        own, known = (np.maximum(orbits(each), orbits(-each)) for each in (indices, theirs))
        return _looked_up(own, known, given, flags)
