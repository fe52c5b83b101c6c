"""Amplitudes by Miller index."""

import reprlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from exabragg._base.checks import number_within, refuse_unused
from exabragg._base.symmetry import INDEX_BITS, Indices, Symmetry, keys
from exabragg._base.values import (
    Floats,
    Integers,
    PathLike,
    instance,
    integers,
    number,
    one_or_many,
)
from exabragg._experiment.amplitudes.absolute_scale import Scaling, absolute_factor
from exabragg._experiment.amplitudes.atoms import read_model
from exabragg._experiment.amplitudes.contents import CellContents, cell_contents
from exabragg._experiment.amplitudes.dispersion import SiteGroup, Sites
from exabragg._experiment.amplitudes.transform import Parts, model_parts
from exabragg._formats.reflection_files import read_reflections
from exabragg._formats.reflection_lists import (
    AmplitudeList,
    from_arrays,
    from_miller_array,
    resolution_limit,
    side_by_side,
)
from exabragg._native import _model
from exabragg._native._model import InputError


class StructureFactors:
    """Amplitudes in electrons. A reflection that is not listed has none.

    Args:
        indices: n x 3 Miller indices.
        amplitudes: n values of |F|, or n x sources of them. Masked ones count as not listed.
        unit_cell: a, b, c in Å and α, β, γ in degrees.
        space_group: A symbol or number. With it, equivalent reflections are added, and so are
            the Friedel mates that are not listed. Without it, none are, and a list that is
            plainly one asymmetric unit is refused.
        d_min_A: Leaves out reflections beyond this resolution; needs the cell.
        b_factor_A2: Multiplies each amplitude by exp(-B / 4d²); needs the cell.
        scale_to_model: Puts measured amplitudes on the absolute scale of this model file.
        scale_to_contents: Does so by Wilson's statistics, from the formula of a whole cell, such
            as "(C613 H959 N193 O185 S10)8"; needs the cell.
        scale_factor: Does so by hand: it multiplies every amplitude. With none of the three, a
            file's measured amplitudes are scaled to the usual contents of their cell.

    Attributes:
        indices: Every reflection, after expansion by symmetry.
        unit_cell: Six numbers, or None.
        space_group: The Hermann-Mauguin symbol, or None.
    """

    indices: Indices
    unit_cell: tuple[float, ...] | None
    space_group: str | None
    _tables: Floats | None
    """This holds |F| as [reflection, table], unless there are parts."""
    _parts: Parts | None
    """This holds F₀, and then the G of each of `_groups`, as [reflection, part]."""
    _groups: tuple[SiteGroup, ...]
    _unscaled: str | None = None
    """Why measured amplitudes could not be put on the absolute scale, which an image needs."""
    _contents: CellContents | None = None
    """What the cell holds, if a model says."""
    _native: _model.StructureFactors

    def __init__(
        self,
        indices: ArrayLike,
        amplitudes: ArrayLike,
        *,
        unit_cell: ArrayLike | None = None,
        space_group: str | int | None = None,
        d_min_A: float | None = None,
        b_factor_A2: float = 0,
        scale_to_model: PathLike | None = None,
        scale_to_contents: str | None = None,
        scale_factor: float | None = None,
    ) -> None:
        lists = from_arrays(indices, amplitudes, Symmetry().overridden(unit_cell, space_group))
        self.__setstate__(
            _state_of(
                lists,
                d_min_A,
                b_factor_A2,
                Scaling(scale_to_model, scale_to_contents, scale_factor),
            )
        )

    @classmethod
    def from_file(
        cls,
        path: PathLike | Iterable[PathLike],
        *,
        column: str | Sequence[str] | None = None,
        unit_cell: ArrayLike | None = None,
        space_group: str | int | None = None,
        d_min_A: float | None = None,
        b_factor_A2: float = 0,
        scale_to_model: PathLike | None = None,
        scale_to_contents: str | None = None,
        scale_factor: float | None = None,
    ) -> Self:
        """Reads MTZ, SF-mmCIF or lines `h k l F`, from one file or from one for each source.

        A file with a symbol and operators of different groups takes the operators. Systematic
        absences, missing values and measurements of 0 ± 0 are left out. A CrystFEL list is expanded
        by its `Symmetry:` line, and has no cell or space group unless they are given. In text, a
        negative F or an index with two values is an error. With several files, the first sets the
        scale.

        Without `column`, a file that has two columns of one form, or both measured and calculated
        values, is refused, and map coefficients are never taken. A label of one of several MTZ data
        sets, mmCIF blocks or wavelengths is written as "dataset/label", "block/label" or
        "wavelength_2/F_meas_au".

        Args:
            column: A label such as "FP", or two such as "I(+),I(-)" or "F,DANO".
            unit_cell, space_group: In place of the file's.
        """
        paths = one_or_many(path)
        if not paths:
            raise InputError("structure_factors.files is empty: give one, or one for each source")
        if not isinstance(column, str | Sequence | None):
            raise InputError(f"structure_factors.column = {reprlib.repr(column)}: give a label")
        lists = [read_reflections(each, column, unit_cell, space_group) for each in paths]
        state = _state_of(
            lists, d_min_A, b_factor_A2, Scaling(scale_to_model, scale_to_contents, scale_factor)
        )
        return cls._from_state(state)

    @classmethod
    def from_miller_array(
        cls,
        array: object,
        *,
        d_min_A: float | None = None,
        b_factor_A2: float = 0,
        scale_to_model: PathLike | None = None,
        scale_to_contents: str | None = None,
        scale_factor: float | None = None,
    ) -> Self:
        """Takes a cctbx Miller array of amplitudes, intensities or complex structure factors."""
        lists = [from_miller_array(array)]
        state = _state_of(
            lists, d_min_A, b_factor_A2, Scaling(scale_to_model, scale_to_contents, scale_factor)
        )
        return cls._from_state(state)

    @classmethod
    def from_model(
        cls,
        path: PathLike,
        *,
        d_min_A: float,
        sites: Sites | Iterable[Sites] = (),
        solvent_e_per_A3: float | None = None,
        solvent_b_factor_A2: float | None = None,
        unit_cell: ArrayLike | None = None,
        space_group: str | int | None = None,
        b_factor_A2: float = 0,
    ) -> Self:
        """Computes amplitudes from a PDB, mmCIF or CIF model, with f' and f" at each energy.

        Every reflection to `d_min_A` is listed, but for F(000) and systematic absences. The
        solvent's mask is gemmi's, with cctbx's radii, on a grid of 0.6 Å or finer.

        - Alternate conformers count by their occupancy. An occupancy below 1 is taken to allow for
          a special position already. Atoms of occupancy 0 get a note or a warning.
        - A setting that has no symbol is expanded to P 1. Without operators, a small molecule's
          origin may follow from its coordinate system code, multiplicities, or formula and Z.
        - In a small molecule's CIF, an atom within 0.1 Å of its own image counts once, unless its
          `_atom_site_site_symmetry_order` is 1. Ions scatter as neutral atoms, dummy atoms are left
          out, and the file's own f' and f" are not used.
        - f' and f" are Cromer and Liberman's for lithium to uranium, without that calculation's
          false poles. From 4 to 30 keV and over 3 % from an edge, they are within 0.15 + 0.01 Z and
          0.05 + 0.005 Z electrons of xraylib's. f' keeps a false step 4.9 % above each edge, which
          below 4 keV can exceed 10 electrons.

        Args:
            sites: Atoms whose f' and f" come from tables.
            solvent_e_per_A3: The bulk solvent's density, k_sol; 0 leaves it out. By default it is
                0.35, and 0 for a small molecule's CIF.
            solvent_b_factor_A2: The bulk solvent's B_sol; 46 by default.
            unit_cell, space_group: In place of the file's. The atoms keep the coordinates that
                the file gives them: in Å, or fractional in a small molecule's CIF.
        """
        chosen = [instance("structure_factors.sites", each, Sites) for each in one_or_many(sites)]
        options = {
            "d_min_A": resolution_limit(d_min_A),
            "b_factor_A2": number("structure_factors.b_factor_A2", b_factor_A2),
        }
        for name, value, most in (
            ("solvent_e_per_A3", solvent_e_per_A3, 10),
            ("solvent_b_factor_A2", solvent_b_factor_A2, 1e4),
        ):
            if value is not None:
                options[name] = number_within(f"structure_factors.{name}", value, 0, most)
        model = read_model("structure_factors.model", path, unit_cell, space_group)
        indices, parts, groups = model_parts(model, chosen, **options)
        contents = cell_contents(model, options["b_factor_A2"])
        return cls._from_state(
            _state(indices, model.symmetry, _parts=parts, _groups=groups, _contents=contents)
        )

    def at(self, indices: ArrayLike, *, energy_eV: float | None = None) -> Floats:
        """|F| of n x 3 Miller indices, with 0 for those that are not listed.

        There are n values, or n x sources where each source has its own table.

        Args:
            energy_eV: For amplitudes from a model, and for no others.
        """
        rows = self._rows_of(integers("indices", indices, -1, 3, bits=INDEX_BITS))
        if self._tables is not None:
            refuse_unused("structure_factors", "with listed amplitudes", energy_eV=energy_eV)
            found = self._tables[rows]
        elif energy_eV is None:
            raise InputError("amplitudes from a model depend on the energy: give energy_eV")
        else:
            found = self._amplitudes_at(number("energy_eV", energy_eV))[rows, np.newaxis]
        found[rows < 0] = 0
        return found[:, 0] if found.shape[1] == 1 else found

    @property
    def _has_several_tables(self) -> bool:
        return self._tables is not None and self._tables.shape[1] > 1

    def _native_contents(self) -> _model.Contents:
        return _model.Contents() if self._contents is None else _model.Contents(*self._contents)

    def _amplitudes_at(self, energy_eV: float, source: int = 0) -> Floats:
        """|F| of each of `indices`. `source` counts only where each has its own table."""
        if self._tables is not None:
            return self._tables[:, source if self._tables.shape[1] > 1 else 0]
        assert self._parts is not None
        factors = np.array([1, *(group.at(energy_eV) for group in self._groups)], np.complex64)
        return np.asarray(np.abs(self._parts @ factors), np.float64)

    def _rows_of(self, indices: NDArray[Any]) -> Integers:
        """Gives the place of each Miller index in `self.indices`, or -1 if it is not listed."""
        listed, order = self._sorted_keys
        wanted = keys(indices)
        places = np.searchsorted(listed, wanted).clip(max=len(listed) - 1)
        return np.where(listed[places] == wanted, order[places], -1)

    @cached_property
    def _sorted_keys(self) -> tuple[Integers, Integers]:
        packed = keys(self.indices)
        order = np.argsort(packed, kind="stable")
        return packed[order], order

    def _subset(self, rows: Integers) -> Self:
        state = self.__getstate__()
        for name in ("indices", "_tables", "_parts"):
            state[name] = None if state[name] is None else state[name][rows]
        return self._from_state(state)

    @classmethod
    def _as_listed(cls, listed: AmplitudeList) -> Self:
        """Takes the list as it is, however little of reciprocal space it fills."""
        return cls._from_state(_state(listed.indices, listed.symmetry, _tables=listed.amplitudes))

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        result = cls.__new__(cls)
        result.__setstate__(state)
        return result

    def __getstate__(self) -> dict[str, Any]:
        derived = ("_native", "_sorted_keys")
        state = {name: value for name, value in vars(self).copy().items() if name not in derived}
        # Plain tuples keep the name of a private class out of pickles.
        return state | {"_groups": tuple((g.name, g.energies_eV, g.values) for g in self._groups)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        groups = tuple(SiteGroup(*g) if isinstance(g, tuple) else g for g in state["_groups"])
        for value in state.values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        if state["_parts"] is None:
            native = _model.StructureFactors.from_tables(state["indices"], state["_tables"])
        else:
            tables = [group.native() for group in groups]
            native = _model.StructureFactors.from_parts(state["indices"], state["_parts"], tables)
        vars(self).update(state, _groups=groups, _native=native)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("StructureFactors cannot change: make new ones")

    def __repr__(self) -> str:
        return (
            f"<StructureFactors of {len(self.indices)} reflections, "
            f"unit_cell={self.unit_cell}, space_group={self.space_group!r}>"
        )


def _state(indices: Indices, symmetry: Symmetry, **values: object) -> dict[str, Any]:
    common = {"indices": indices, "unit_cell": symmetry.unit_cell, "space_group": symmetry.name}
    return common | {"_tables": None, "_parts": None, "_groups": ()} | values


def _state_of(
    lists: Sequence[AmplitudeList],
    d_min_A: float | None,
    b_factor_A2: float,
    scaling: Scaling,
) -> dict[str, Any]:
    lists[0].require_whole()
    added_b_A2 = number("structure_factors.b_factor_A2", b_factor_A2)
    factor, unscaled, contents = absolute_factor(lists[0], scaling, added_b_A2)
    listed = side_by_side([each.prepared(d_min_A, b_factor_A2) for each in lists])
    tables = listed.amplitudes if factor == 1 else factor * listed.amplitudes
    return _state(
        listed.indices, listed.symmetry, _tables=tables, _unscaled=unscaled, _contents=contents
    )
