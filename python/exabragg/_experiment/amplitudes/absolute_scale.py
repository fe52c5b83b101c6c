"""The factor that turns measured amplitudes into electrons.

Mean intensities in shells of resolution are compared with those expected: a model's, or
ε Σ f₀² of the cell's atoms as in Wilson's plot. A line through the logarithms of their ratios
against (sin θ / λ)² separates the scale from the B factor, and only the scale is applied.
"""

import reprlib
from typing import NamedTuple

import gemmi
import numpy as np
from numpy.typing import NDArray

from exabragg._base.checks import number_within, the_one_given
from exabragg._base.symmetry import keys
from exabragg._base.values import Floats, PathLike, note, warn
from exabragg._experiment.amplitudes.atoms import AtomicModel, form_factor, read_model
from exabragg._experiment.amplitudes.contents import CellContents, cell_contents
from exabragg._experiment.amplitudes.transform import model_parts
from exabragg._formats.reflection_lists import AmplitudeList
from exabragg._native._model import InputError

_CONTENTS, _MODEL = "structure_factors.scale_to_contents", "structure_factors.scale_to_model"
# At lower resolution atoms do not lie at random, and the solvent matters.
_WILSON_FROM_A, _WILSON_TO_A = 4.5, 3.0
_MODEL_FROM_A = 6.0
# A model is calculated to no more than about this many reflections.
_MOST_REFLECTIONS = 500_000
_SHELLS, _FEWEST_IN_SHELL = 20, 10
# A formula, and the volume that it fills. The residue has Matthews's usual 2.4 Å³ for a dalton.
_RESIDUE, _ORGANIC_ATOM = ("C4.9 H7.8 N1.4 O1.5 S0.04", 270), ("C0.75 H N0.08 O0.17", 18)
_PROTEIN_CURVE = {4.5: 1.35, 3.8: 1.22, 3.2: 1.0, 2.8: 0.87, 2.5: 0.85, 2.1: 0.98, 1.7: 0.95}
"""A protein's intensity over Wilson's, by d. It is typical of PDB 1HPV, 1M2A, 4BS7 and 4CUP."""
_LEAST_ORGANIC_A3, _LEAST_PROTEIN_A3 = 150, 3000
_WILSON_ERROR = 1.25
_G_PER_CM3 = 1.66054  # One dalton in a cubic ångström.


class Scaling(NamedTuple):
    """The user's arguments, of which at most one is given."""

    scale_to_model: PathLike | None = None
    scale_to_contents: str | None = None
    scale_factor: float | None = None


class Scaled(NamedTuple):
    factor: float
    unscaled: str | None = None
    """Why the scale of measured amplitudes cannot be found. The factor is then 1."""
    contents: CellContents | None = None
    """Those of the model, if there is one."""


def absolute_factor(listed: AmplitudeList, scaling: Scaling, b_factor_A2: float) -> Scaled:
    model, contents, factor = scaling
    if any(each is not None for each in scaling):
        the_one_given("structure_factors", **scaling._asdict())
    if model is not None:
        atoms = read_model(_MODEL, model, None, None)
        found = _from_model(listed.prepared(None, 0), atoms)
        return Scaled(found, contents=cell_contents(atoms, b_factor_A2))
    if contents is not None:
        return Scaled(_from_contents(listed.prepared(None, 0), contents))
    if factor is not None:
        return Scaled(number_within("structure_factors.scale_factor", factor, 1e-30, 1e30))
    if not listed.measured:
        return Scaled(1)
    expanded = listed.prepared(None, 0)
    try:
        return Scaled(_from_usual_contents(expanded))
    except _NoScaleError as cause:
        return Scaled(
            1,
            f"{listed.source} holds measured amplitudes on a scale of their own, and {cause}: give "
            f"{_MODEL}, scale_to_contents, or scale_factor (1 if they are in electrons)",
        )


class _NoScaleError(InputError):
    """The data do not show their scale."""


def _from_usual_contents(listed: AmplitudeList) -> float:
    """Takes a large asymmetric unit to hold protein, and a smaller one an organic molecule."""
    symmetry = listed.symmetry
    if symmetry.unit_cell is None:
        raise _NoScaleError("states no unit_cell")
    volume_A3 = gemmi.UnitCell(*symmetry.unit_cell).volume
    unit_A3 = volume_A3 / (1 if symmetry.operations is None else len(symmetry.operations))
    if unit_A3 < _LEAST_ORGANIC_A3:
        raise _NoScaleError("has too small a cell for its contents to be guessed")
    is_protein = unit_A3 >= _LEAST_PROTEIN_A3
    formula, each_A3 = _RESIDUE if is_protein else _ORGANIC_ATOM
    atoms = [(element, count * volume_A3 / each_A3) for element, count in _atoms(formula)]
    factor = _by_wilson("by its cell's usual contents", listed, atoms, is_protein=is_protein)
    if abs(np.log(factor)) < np.log(_WILSON_ERROR):
        note("%s: that is within the error of Wilson's plot, so it is not applied", listed.source)
        return 1
    return factor


def _by_wilson(
    basis: str,
    listed: AmplitudeList,
    atoms: list[tuple[gemmi.Element, float]],
    *,
    is_protein: bool = False,
) -> float:
    """`listed` is expanded by its symmetry, and `atoms` are those of a whole cell."""
    stol_squared = listed.symmetry.stol_squared(listed.indices, "scale_to_contents")
    if 4 * stol_squared.max() * _WILSON_TO_A**2 < 1 - 1e-6:
        raise _NoScaleError(f"ends before the {_WILSON_TO_A:g} Å that Wilson's plot needs")
    expected = np.sum([n * form_factor(element, stol_squared) ** 2 for element, n in atoms], axis=0)
    if listed.symmetry.operations is not None:
        expected *= listed.symmetry.operations.epsilon_factor_array(listed.indices)
    if is_protein:
        knots = [0.25 / d**2 for d in _PROTEIN_CURVE]
        expected *= np.interp(stol_squared, knots, list(_PROTEIN_CURVE.values()))
    used = 4 * stol_squared * _WILSON_FROM_A**2 >= 1
    return _fitted(basis, listed, stol_squared, expected, used)


def _from_contents(listed: AmplitudeList, formula: str) -> float:
    """`listed` is expanded by its symmetry, and `formula` is that of a whole cell."""
    listed.symmetry.stol_squared(listed.indices[:1], "scale_to_contents")  # It needs the cell.
    atoms = _atoms(formula)
    assert listed.symmetry.unit_cell is not None
    mass = sum(count * element.weight for element, count in atoms)
    density = _G_PER_CM3 * mass / gemmi.UnitCell(*listed.symmetry.unit_cell).volume
    if not 0.2 < density < 25:
        warn(
            f"{_CONTENTS} = {formula!r} makes a density of {density:.2g} g/cm³: "
            "give the atoms of the whole cell, with all their copies by symmetry"
        )
    try:
        return _by_wilson(f"by {_CONTENTS}", listed, atoms)
    except _NoScaleError as cause:
        raise InputError(
            f"{_CONTENTS}: {listed.source} {cause}: give {_MODEL} or scale_factor in its place"
        ) from None


def _from_model(listed: AmplitudeList, model: AtomicModel) -> float:
    """`listed` is expanded by its symmetry."""
    cell = np.array(model.cell.parameters)
    own = cell if listed.symmetry.unit_cell is None else np.array(listed.symmetry.unit_cell)
    if np.abs(own / cell - 1).max() > 0.05:
        raise InputError(
            f"{model.source} has the cell {cell.tolist()}, and {listed.source} has "
            f"{own.tolist()}: give a model of that crystal in the same setting, or "
            "structure_factors.scale_to_contents in its place"
        )
    stol_squared = model.symmetry.stol_squared(listed.indices, "scale_to_model")
    affordable = np.cbrt(4 / 3 * np.pi * model.cell.volume / _MOST_REFLECTIONS)
    d_min_A = max(0.5 / np.sqrt(stol_squared.max().clip(1e-8)), affordable)
    indices, parts, _ = model_parts(model, (), d_min_A=d_min_A)
    calculated, wanted = keys(indices), keys(listed.indices)
    rows = np.searchsorted(calculated, wanted).clip(max=len(calculated) - 1)
    used = calculated[rows] == wanted
    used &= 4 * stol_squared * max(_MODEL_FROM_A, 2 * d_min_A) ** 2 >= 1
    expected = np.abs(parts[rows, 0]).astype(float) ** 2
    try:
        return _fitted(f"by {_MODEL}", listed, stol_squared, expected, used)
    except _NoScaleError as cause:
        raise InputError(
            f"{_MODEL}: {listed.source} {cause}: give more, or scale_factor in its place"
        ) from None


def _atoms(formula: str) -> list[tuple[gemmi.Element, float]]:
    import xraylib

    try:
        parsed = xraylib.CompoundParser("".join(formula.split()))
        atoms = list(zip(map(gemmi.Element, parsed["Elements"]), parsed["nAtoms"], strict=True))
    except (ValueError, AttributeError, TypeError):
        atoms = []
    if not atoms or any(element.it92 is None for element, _ in atoms):
        raise InputError(
            f"{_CONTENTS} = {reprlib.repr(formula)}: give the formula of one cell, such as "
            "'(C613 H959 N193 O185 S10)8'"
        )
    return atoms


def _fitted(
    basis: str,
    listed: AmplitudeList,
    stol_squared: Floats,
    expected: Floats,
    used: NDArray[np.bool_],
) -> float:
    rows = np.flatnonzero(used)[np.argsort(stol_squared[used], kind="stable")]
    count = min(_SHELLS, len(np.unique(stol_squared[used])) // _FEWEST_IN_SHELL)
    columns = np.column_stack([stol_squared, listed.amplitudes[:, 0] ** 2, expected])
    means = np.array(
        [columns[s].mean(axis=0) for s in np.array_split(rows, count)] if count else []
    )
    if count < 3 or not (means > 0).all():
        raise _NoScaleError("has too few reflections with a value to find their scale")
    slope, intercept = np.polyfit(means[:, 0], np.log(means[:, 1] / means[:, 2]), 1)
    factor = float(np.exp(-intercept / 2))
    message = (
        "%s: %s, its factor to electrons is %.4g, and its B differs from the expected by %.3g Å²"
    )
    note(message, listed.source, basis, factor, -slope / 2)
    return factor
