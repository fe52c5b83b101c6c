"""A crystal's description, for `SimData`. It needs cctbx and dxtbx."""

from typing import Any

from exabragg._base.unit_cell import standard_vectors
from exabragg._base.values import warn
from exabragg._native._model import MOST_ORIENTATIONS, InputError
from exabragg.exascale._cctbx import as_numpy, module
from exabragg.exascale._settings import (
    Setting,
    Settings,
    Vector,
    optional,
    positive,
    real,
    shapetype,
    vector,
    whole,
)
from exabragg.exascale._structures import fcalc_from_pdb, is_centred

__all__ = ["NBcrystal"]

SHAPES = {each.name.lower(): each for each in shapetype if each.name not in ("Unknown", "Fiber")}
_LYSOZYME = (79.1, 79.1, 38.4, 90, 90, 90), "P43212"


def _cells(name: str, value: Any) -> Vector:
    given = as_numpy(value).ravel()
    return vector(name, given.repeat(3) if len(given) == 1 else given, 3, 0)


class NBcrystal(Settings):
    """With `init_defaults`, it starts as 10³ cells of lysozyme's size, with made-up amplitudes.

    Attributes:
        dxtbx_crystal: The cell and its orientation.
        symbol: The space group, for `space_group_info`.
        Ncells_abc: The cells in a domain along a, b and c, or one number for all three.
        isotropic_ncells: Makes diffBragg use the first of `Ncells_abc` for all three.
        Ncells_def: For diffBragg, the elements ab, bc and ac of the matrix of cell counts.
        thick_mm: The crystal's thickness, for an automatic `spot_scale`.
        n_mos_domains: How many domains are drawn, by `SimData.Umats_method`.
        mos_spread_deg: Their spread.
        anisotropic_mos_spread_deg: Three spreads, which take its place.
    """

    dxtbx_crystal: Any = None
    symbol: str | None = None
    Ncells_abc = optional(_cells)
    isotropic_ncells: bool | None = None
    Ncells_def = optional(vector)
    thick_mm = optional(positive)
    n_mos_domains = Setting(1, lambda name, value: whole(name, value, 1, MOST_ORIENTATIONS))
    mos_spread_deg = Setting(0.0, lambda name, value: real(name, value, 0, 180))
    anisotropic_mos_spread_deg = optional(lambda name, value: vector(name, value, 3, 0))

    _miller_array: Any = None
    _shape: shapetype | None = None

    def __init__(self, init_defaults: bool = True) -> None:
        if init_defaults:
            self.init_defaults()

    def init_defaults(self) -> None:
        self.xtal_shape, self.symbol, self.thick_mm = "gauss", _LYSOZYME[1], 0.1
        self.Ncells_abc, self.Ncells_def, self.isotropic_ncells = 10, None, True
        self.n_mos_domains, self.mos_spread_deg, self.anisotropic_mos_spread_deg = 1, 0, None
        self.dxtbx_crystal = self.dxtbx_crystal_from_ucell_and_symbol(*_LYSOZYME)
        self.miller_array = self.dummie_Fhkl(*_LYSOZYME)

    @property
    def xtal_shape(self) -> Any:
        """Set a name, such as "gauss"; it reads as a `shapetype`. As in simtbx, none is top hat."""
        return self._shape or shapetype.Tophat

    @xtal_shape.setter
    def xtal_shape(self, name: str | None) -> None:
        if name is not None and name not in SHAPES:
            warn(f"xtal_shape = {name!r} means tophat, as in simtbx: give {', '.join(SHAPES)}")
        self._shape = SHAPES.get(name or "")

    @property
    def miller_array(self) -> Any:
        """A cctbx Miller array. Setting it expands it to primitive P1, with Friedel mates."""
        return self._miller_array

    @miller_array.setter
    def miller_array(self, given: Any) -> None:
        if given is None:
            self._miller_array = None
            return
        if not hasattr(given, "expand_to_p1"):
            raise InputError(f"miller_array is a {type(given).__name__}: give a cctbx Miller array")
        amplitudes = given.as_amplitude_array() if given.is_xray_intensity_array() else given
        expanded = amplitudes.expand_to_p1().generate_bijvoet_mates()
        change = given.space_group_info().change_of_basis_op_to_primitive_setting()
        self._miller_array = expanded.change_basis(change) if is_centred(given) else expanded

    @property
    def space_group_info(self) -> Any:
        if self.symbol is None:
            raise AttributeError("NBcrystal has no space group: set symbol")
        return module("cctbx.sgtbx").space_group_info(self.symbol)

    @property
    def has_anisotropic_mosaicity(self) -> bool:
        return self.anisotropic_mos_spread_deg is not None

    @staticmethod
    def dxtbx_crystal_from_ucell_and_symbol(ucell_tuple_Adeg: Any, symbol: str) -> Any:
        """A crystal with a along x, and b in the plane of x and y."""
        edges_A = standard_vectors("ucell_tuple_Adeg", ucell_tuple_Adeg)
        return module("dxtbx.model").Crystal(*edges_A.tolist(), space_group_symbol=symbol)

    @staticmethod
    def dummie_Fhkl(ucell: Any, symbol: str) -> Any:
        """Made-up amplitudes to 2 Å."""
        return fcalc_from_pdb(2, "fft", 1, ucell=ucell, symbol=symbol)
