"""cctbx's Miller arrays, calculated and put in the primitive setting as simtbx's scripts expect."""

import os
from typing import Any

from exabragg._base.values import PathLike
from exabragg._native._model import InputError
from exabragg.exascale._cctbx import flex, module

# A script gets its image only with the made-up structure that simtbx defines: five waters and a
# selenium atom, in Å (simtbx/nanoBragg/utils.py).
_CELL, _B_A2 = (50, 60, 70, 90, 90, 90), 20
_ATOMS = (
    *(("O", 56.829, 2.92, 55.702), ("O", 49.515, 35.149, 37.665), ("O", 52.667, 17.794, 69.925)),
    *(("O", 40.986, 20.409, 18.309), ("O", 46.896, 37.79, 41.629), ("Se", 1, 2, 3)),
)


def is_centred(model: Any) -> bool:
    """Takes a dxtbx crystal or a Miller array."""
    group = model.get_space_group() if hasattr(model, "get_space_group") else model.space_group()
    return bool(group.n_ltr() > 1)


def ensure_p1(Crystal: Any, Famp: Any) -> tuple[Any, Any]:
    """A dxtbx crystal and a Miller array, in the primitive setting if their lattice is centred."""
    if not is_centred(Famp):
        return Crystal, Famp
    change = Famp.space_group_info().change_of_basis_op_to_primitive_setting()
    return Crystal.change_basis(change), Famp.change_basis(change)


def fcalc_from_pdb(
    resolution: float,
    algorithm: str | None = None,
    wavelength: float = 0.9,
    anom: bool = True,
    ucell: Any = None,
    symbol: str | None = None,
    as_amplitudes: bool = True,
) -> Any:
    """The structure factors in P1 of simtbx's made-up structure. It reads no file.

    With `ucell` and the space group's `symbol`, the atoms keep their fractional coordinates.
    """
    if (ucell is None) != (symbol is None):
        raise InputError(f"ucell = {ucell} and symbol = {symbol}: give both or neither")
    xray, crystal = module("cctbx.xray"), module("cctbx.crystal")
    plain, u_A2 = crystal.symmetry(_CELL, "P 1"), module("cctbx.adptbx").b_as_u(_B_A2)
    atoms = [
        xray.scatterer(element, plain.unit_cell().fractionalize(site_A), u_A2)
        for element, *site_A in _ATOMS
    ]
    structure = xray.structure(
        crystal_symmetry=plain if symbol is None else crystal.symmetry(ucell, symbol),
        scatterers=flex().xray_scatterer(atoms),
    )
    if anom:
        structure.set_inelastic_form_factors(wavelength, "henke")
    expanded = structure.primitive_setting().expand_to_p1()
    factors = expanded.structure_factors(anom, resolution, algorithm).f_calc()
    return factors.amplitudes().set_observation_type_xray_amplitude() if as_amplitudes else factors


def get_complex_fcalc_from_pdb(
    pdb_file: PathLike,
    wavelength: float | None = None,
    dmin: float = 1,
    dmax: float | None = None,
    k_sol: float = 0.435,
    b_sol: float = 46,
    show_pdb_summary: bool = False,
) -> Any:
    """A model's complex structure factors with bulk solvent, from mmtbx, with Friedel mates.

    With a `wavelength` in Å, the atoms get f′ and f″ from Henke's tables.
    """
    structure = module("iotbx.pdb").input(os.fspath(pdb_file)).xray_structure_simple()
    if show_pdb_summary:
        structure.show_summary()
    if wavelength is not None:
        structure.set_inelastic_form_factors(wavelength, "henke")
    options = module("mmtbx.programs.fmodel").master_phil.extract()
    options.high_resolution, options.low_resolution = dmin, dmax
    options.fmodel.k_sol, options.fmodel.b_sol = k_sol, b_sol
    options.structure_factors_accuracy.algorithm = "fft"
    model = module("mmtbx.utils").fmodel_from_xray_structure(structure, params=options)
    return model.f_model.generate_bijvoet_mates()
