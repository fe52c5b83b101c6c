"""Lists of amplitudes, and what is done to them whatever their origin."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import gemmi
import numpy as np
from numpy.typing import ArrayLike, NDArray

from exabragg._base.checks import number_within
from exabragg._base.symmetry import INDEX_BITS, Indices, Symmetry, distinct, from_keys, keys
from exabragg._base.values import Floats, integers, note, number, numbers
from exabragg._formats.asymmetric_units import is_asymmetric_unit
from exabragg._native import _model
from exabragg._native._model import InputError


@dataclass(frozen=True)
class AmplitudeList:
    source: str
    """This says where the amplitudes are from, as messages name it."""
    indices: Indices
    amplitudes: Floats
    """They are indexed as [reflection, table]."""
    symmetry: Symmetry
    measured: bool = False
    """Whether the amplitudes seem to be on an experiment's arbitrary scale."""
    is_expanded: bool = False
    """Whether its own symmetry has been applied, though it has no space group."""

    @classmethod
    def checked(
        cls, source: str, indices: ArrayLike, amplitudes: ArrayLike, symmetry: Symmetry
    ) -> Self:
        listed = integers(f"{source}: indices", indices, -1, 3, bits=INDEX_BITS)
        if not len(listed):
            raise InputError(f"{source}: there are no reflections; give one or more")
        try:
            shape = (len(listed), -1)[: max(np.ndim(amplitudes), 1)]
        except ValueError:  # The rows are of unequal length.
            shape = (len(listed), -1)
        values = numbers(f"{source}: amplitudes", amplitudes, *shape).reshape(len(listed), -1)
        usable = np.isfinite(values) & (values >= 0)
        if not usable.all():
            row, table = np.argwhere(~usable)[0]
            raise InputError(
                f"{source}: F = {values[row, table]:g} at {tuple(listed[row].tolist())}: "
                "give an amplitude from 0 up"
            )
        return cls(source, listed.astype(np.int32), values, symmetry)

    def require_whole(self) -> None:
        """Refuses a list that only a space group could complete."""
        lacks_group = self.symmetry.operations is None and not self.is_expanded
        if lacks_group and is_asymmetric_unit(self.indices):
            raise InputError(
                f"{self.source} holds only an asymmetric unit, and most spots would be missing: "
                "give structure_factors.space_group, which may be 'P 1', to add the others"
            )

    def prepared(self, d_min_A: float | None, b_factor_A2: float) -> Self:
        """Cuts the list at a resolution, damps it and, where there is a space group, expands it."""
        result = self
        if d_min_A is not None:
            limit = resolution_limit(d_min_A)
            result = self._subset(self.symmetry.within(self.indices, limit), f"d_min_A = {limit}")
        if number("structure_factors.b_factor_A2", b_factor_A2):
            factors = damping(self.symmetry, result.indices, b_factor_A2)
            result = replace(result, amplitudes=result.amplitudes * factors[:, np.newaxis])
        return result if self.symmetry.operations is None else result._expanded()

    def _subset(self, kept: NDArray[np.bool_], cause: str) -> Self:
        if not kept.any():
            raise InputError(f"{self.source}: {cause} leaves no reflection")
        return replace(self, indices=self.indices[kept], amplitudes=self.amplitudes[kept])

    def _expanded(self) -> Self:
        assert self.symmetry.operations is not None
        absent = self.symmetry.operations.systematic_absences(self.indices)
        allowed = self._subset(~absent, f"the space group {self.symmetry.description}")
        if count := np.count_nonzero(self.amplitudes[absent].any(axis=1)):
            note("%s: left out %d systematic absences", self.source, count)
        unique = allowed._without_equivalents()
        images = self.symmetry.images(unique.indices)
        return replace(self, indices=images.indices, amplitudes=unique.amplitudes[images.rows])

    def _without_equivalents(self) -> Self:
        orbits = self.symmetry.orbits(self.indices)
        _, first, inverse = np.unique(orbits, return_index=True, return_inverse=True)
        rounding = 1e-5 * self.amplitudes.max()
        same = np.isclose(self.amplitudes, self.amplitudes[first[inverse]], 1e-3, rounding)
        if not same.all():
            row = same.all(axis=1).argmin()
            one, other = (tuple(self.indices[i].tolist()) for i in (first[inverse[row]], row))
            if len(distinct(keys(self.indices))) < len(self.indices):
                remedy = "give one merged data set, in which no index is listed twice"
            else:
                remedy = "merge them or, if they are meant to differ, give space_group = 'P 1'"
            raise InputError(
                f"{self.source}: {one} and {other} are equivalent in {self.symmetry.description} "
                f"but differ, as in unmerged data: {remedy}"
            )
        return replace(self, indices=self.indices[first], amplitudes=self.amplitudes[first])


def resolution_limit(d_min_A: float) -> float:
    return number_within("structure_factors.d_min_A", d_min_A, 0.1, 1e4)


def damping(symmetry: Symmetry, indices: Indices, b_factor_A2: float) -> Floats:
    """Gives each reflection's Debye-Waller factor, exp(-B / 4d²)."""
    exponents = -b_factor_A2 * symmetry.stol_squared(indices, "b_factor_A2")
    if not np.isfinite(b_factor_A2) or exponents.max() > 20:
        raise InputError(
            f"structure_factors.b_factor_A2 = {b_factor_A2}: give a finite number that "
            "raises no amplitude by more than exp(20)"
        )
    return np.exp(exponents)


def without_placeholders(values: Floats, sigmas: Floats) -> Floats:
    """Among measurements, 0 ± 0 marks one that was not made. It becomes NaN."""
    has_sigma = sigmas > 0
    are_measurements = has_sigma.any() or not np.nan_to_num(values).any()
    return np.where((values == 0) & ~has_sigma & are_measurements, np.nan, values)


def root_of_intensities(source: str, intensities: Floats) -> Floats:
    if count := np.count_nonzero(intensities < 0):
        note("%s: set %d negative intensities to 0", source, count)
    return np.sqrt(np.maximum(intensities, 0))


def side_by_side(lists: Sequence[AmplitudeList]) -> AmplitudeList:
    """A table for each list, with 0 where it lacks a reflection that another has."""
    first = lists[0]
    if all(np.array_equal(each.indices, first.indices) for each in lists):
        return replace(first, amplitudes=np.hstack([each.amplitudes for each in lists]))
    packed = distinct(np.concatenate([keys(each.indices) for each in lists]))
    _model.require_memory("structure_factors.files", 16 * len(packed) * len(lists))
    amplitudes = np.zeros((len(packed), len(lists)))
    for table, each in enumerate(lists):
        amplitudes[np.searchsorted(packed, keys(each.indices)), table] = each.amplitudes[:, 0]
    return replace(first, indices=from_keys(packed), amplitudes=amplitudes)


def from_arrays(
    indices: ArrayLike, amplitudes: ArrayLike, symmetry: Symmetry
) -> list[AmplitudeList]:
    """One list or, where NumPy masks some values, one for each table without those."""
    source = "structure_factors"
    if not (np.ma.is_masked(indices) or np.ma.is_masked(amplitudes)):
        return [AmplitudeList.checked(source, indices, amplitudes, symmetry)]
    hkl, values = (np.ma.filled(a, 0) if np.ma.is_masked(a) else a for a in (indices, amplitudes))
    whole = AmplitudeList.checked(source, hkl, values, symmetry)
    masked = np.ma.getmaskarray(np.ma.asarray(amplitudes)).reshape(whole.amplitudes.shape)
    masked = masked | np.ma.getmaskarray(np.ma.asarray(indices)).any(axis=1, keepdims=True)
    note("%s: left out %d masked amplitudes", source, masked.sum())
    return [
        replace(whole, amplitudes=table[:, np.newaxis])._subset(~hidden, "the mask")
        for table, hidden in zip(whole.amplitudes.T, masked.T, strict=True)
    ]


def from_miller_array(array: Any) -> AmplitudeList:
    """Reads a cctbx.miller.array through its methods alone, so cctbx need not be importable."""
    source = "structure_factors: the Miller array"
    try:
        indices, data = np.array(list(array.indices())), np.array(list(array.data()))
        cell, group = array.unit_cell(), array.space_group()
        intensities = array.is_xray_intensity_array()
        sigmas = array.sigmas() if hasattr(array, "sigmas") else None
        symmetry = Symmetry(
            None if cell is None else tuple(cell.parameters()),
            None if group is None else gemmi.symops_from_hall(group.type().hall_symbol()),
        )
    except (AttributeError, TypeError) as error:
        raise InputError(f"{source} is no cctbx.miller.array with data ({error})") from None
    if data.dtype.kind == "c":
        data = np.abs(data)
    data = numbers(f"{source}: data", data, -1)
    note("%s holds %s", source, "intensities" if intensities else "amplitudes")
    if sigmas is not None:
        made = np.isnan(data) | ~np.isnan(without_placeholders(data, np.array(list(sigmas))))
        indices, data = indices[made], data[made]
    amplitudes = root_of_intensities(source, data) if intensities else data
    listed = AmplitudeList.checked(source, indices, amplitudes, symmetry)
    return replace(listed, measured=sigmas is not None)
