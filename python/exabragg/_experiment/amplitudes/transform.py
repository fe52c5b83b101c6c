"""Structure factors of an atomic model, by fast Fourier transform.

F(H, E) = F₀(H) + Σ (f'(E) + i f"(E)) G(H) over groups of sites. G is the transform of a group's
atoms taken as points with their displacements, Σ occupancy T(H) exp(2πi H·x) over the cell, and
F₀ = Σ f₀(|H|) G over elements, plus the bulk solvent.
"""

from collections.abc import Sequence
from typing import TypeAlias

import gemmi
import numpy as np
from numpy.typing import NDArray

from exabragg._base.checks import refuse_unused
from exabragg._base.symmetry import Indices, Symmetry
from exabragg._base.values import Floats
from exabragg._experiment.amplitudes.atoms import (
    AtomicModel,
    Scatterers,
    form_factor,
    principal_b_factors,
)
from exabragg._experiment.amplitudes.dispersion import SiteGroup, Sites
from exabragg._formats.reflection_lists import damping
from exabragg._native import _model
from exabragg._native._model import InputError

Parts: TypeAlias = NDArray[np.complex64]

_SOLVENT_E_PER_A3, _SOLVENT_B_A2 = 0.35, 46
_POINTS_PER_D_MIN = 3
# A grid of that spacing aliases exp(-0.75 B / d_min²) of an atom: this B / d_min² makes it 1e-5.
_SMOOTH_B = 15.4
# An atom's density is followed down to this share of its peak.
_CUTOFF = 1e-7
_MASK_SPACING_A = 0.6
_BYTES_PER_POINT = 14


def model_parts(
    model: AtomicModel,
    sites: Sequence[Sites],
    *,
    d_min_A: float,
    b_factor_A2: float = 0,
    solvent_e_per_A3: float | None = None,
    solvent_b_factor_A2: float | None = None,
) -> tuple[Indices, Parts, tuple[SiteGroup, ...]]:
    """Every reflection to the limit, F₀ and each G as [reflection, part], and the groups."""
    if solvent_e_per_A3 is None and model.is_small_molecule:
        reason = "for a small molecule without solvent_e_per_A3: give that too, or remove it"
        refuse_unused("structure_factors", reason, solvent_b_factor_A2=solvent_b_factor_A2)
    if solvent_e_per_A3 is None:
        solvent_e_per_A3 = 0 if model.is_small_molecule else _SOLVENT_E_PER_A3
    if solvent_b_factor_A2 is None:
        solvent_b_factor_A2 = _SOLVENT_B_A2
    scatterers = model.scatterers(sites)
    groups = tuple(dict.fromkeys(each.group for each in scatterers if each.group is not None))
    _require_memory(model, d_min_A, len(groups), solvent=solvent_e_per_A3 > 0)
    unique = gemmi.make_miller_array(model.cell, model.space_group, d_min_A * (1 - 1e-5))
    unique = unique[model.symmetry.within(unique, d_min_A)] if len(unique) else unique
    if not len(unique):
        raise InputError(f"{model.source}: d_min_A = {d_min_A} leaves no reflection")
    overall = damping(model.symmetry, unique, b_factor_A2)
    stol_squared = model.symmetry.stol_squared(unique, "model")
    parts = np.zeros((len(unique), 1 + len(groups)), np.complex64)
    for each in scatterers:
        points = _point_transform(model, each, unique, stol_squared, d_min_A)
        parts[:, 0] += form_factor(each.element, stol_squared) * points
        if each.group is not None:
            parts[:, 1 + groups.index(each.group)] += points
    if solvent_e_per_A3:
        solvent = solvent_e_per_A3 * np.exp(-solvent_b_factor_A2 * stol_squared)
        parts[:, 0] += solvent * _mask_transform(model, unique, d_min_A)
    parts *= overall[:, np.newaxis]
    return *_expanded(model.symmetry, unique, parts), groups


def _require_memory(model: AtomicModel, d_min_A: float, groups: int, *, solvent: bool) -> None:
    """Refuses a model if memory cannot hold its transforms, or its result here and in C++."""
    cell, centrings = model.cell, len(model.space_group.operations().cen_ops)
    reflections = 4 / 3 * np.pi * cell.volume / d_min_A**3 / centrings
    part_bytes = 8 * (1 + groups) * reflections
    spacing = _mask_spacing(d_min_A) if solvent else d_min_A / _POINTS_PER_D_MIN
    grid_bytes = _BYTES_PER_POINT * cell.a * cell.b * cell.c / spacing**3
    _model.require_memory(
        f"{model.source} to d_min_A = {d_min_A}, with {reflections:.3g} reflections,",
        max(grid_bytes + part_bytes / 2, 2.5 * part_bytes) + 50 * reflections,
    )


def _point_transform(
    model: AtomicModel, each: Scatterers, indices: Indices, stol_squared: Floats, d_min_A: float
) -> NDArray[np.complex128]:
    """Transforms atoms that are blurred until the grid resolves them, and sharpens the result."""
    b_factors = [b for atom in each.atoms for b in principal_b_factors(atom)]
    least_b, most_b = min(b_factors), max(b_factors)
    blur = max(_SMOOTH_B * d_min_A**2 - least_b, 0)
    # gemmi cuts an atom off one cell away, so a small cell is laid in a multiple of itself.
    radius = np.sqrt(-np.log(_CUTOFF) * (most_b + blur)) / (2 * np.pi)
    reciprocal_edges = np.array(model.cell.reciprocal().parameters[:3])
    repeats = np.ceil((radius + d_min_A) * reciprocal_edges).astype(np.int32)
    edges = repeats * model.cell.parameters[:3]
    points = np.prod(edges * _POINTS_PER_D_MIN / d_min_A)
    _model.require_memory(f"{model.source}, with B up to {most_b:g},", _BYTES_PER_POINT * points)
    calculator = gemmi.DensityCalculatorX()
    calculator.d_min, calculator.rate, calculator.blur = d_min_A, _POINTS_PER_D_MIN / 2, blur
    calculator.cutoff = _CUTOFF * (4 * np.pi / (most_b + blur)) ** 1.5
    calculator.grid.unit_cell = gemmi.UnitCell(*edges, *model.cell.parameters[3:])
    calculator.grid.spacegroup = gemmi.SpaceGroup("P 1")
    calculator.initialize_grid()
    for atom in each.atoms:
        calculator.add_c_contribution_to_grid(atom, 1)
    transform = gemmi.transform_map_to_f_phi(calculator.grid, half_l=True)
    symmetry = model.symmetry
    total = np.zeros(len(indices), complex)
    for rotation, translation in zip(symmetry.rotations, symmetry.translations, strict=True):
        values = transform.get_value_by_hkl((indices @ rotation * repeats).astype(np.int32))
        total += values * _phase(indices @ translation) if translation.any() else values
    total *= len(model.space_group.operations().cen_ops) * np.exp(blur * stol_squared)
    return total


def _mask_spacing(d_min_A: float) -> float:
    return min(_MASK_SPACING_A, d_min_A / _POINTS_PER_D_MIN)


def _mask_transform(model: AtomicModel, indices: Indices, d_min_A: float) -> Parts:
    """Gives the transform of a mask that is 1 in the solvent, with cctbx's radii."""
    mask = gemmi.FloatGrid()
    mask.unit_cell, mask.spacegroup = model.cell, model.space_group
    mask.set_size_from_spacing(_mask_spacing(d_min_A), gemmi.GridSizeRounding.Up)
    try:
        gemmi.SolventMasker(gemmi.AtomicRadiiSet.Cctbx).put_mask_on_float_grid(mask, model.model)
    except RuntimeError:
        raise InputError(
            f"{model.source} has a cell too small for bulk solvent: "
            "give structure_factors.solvent_e_per_A3 = 0"
        ) from None
    return gemmi.transform_map_to_f_phi(mask, half_l=True).get_value_by_hkl(indices)


def _phase(turns: Floats) -> Parts:
    """Gives exp(2πi turns), for whole multiples of a symmetry operator's least shift."""
    steps = gemmi.Op.DEN
    table = np.exp(2j * np.pi * np.arange(steps) / steps).astype(np.complex64)
    return table[np.rint(turns * steps).astype(np.int32) % steps]


def _expanded(symmetry: Symmetry, unique: Indices, parts: Parts) -> tuple[Indices, Parts]:
    """Expands parts of real densities: P(HR) = P(H) exp(-2πi H·t), and P(-H) = P(H)*."""
    images = symmetry.images(unique)
    shifts = _phase(-symmetry.translations @ unique.T)[images.operators, images.rows]
    expanded = parts[images.rows]
    expanded *= shifts[:, np.newaxis]
    np.conjugate(expanded, out=expanded, where=images.inverted[:, np.newaxis])
    return images.indices, expanded
