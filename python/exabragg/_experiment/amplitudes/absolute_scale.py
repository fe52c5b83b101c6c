"""The factor that turns measured amplitudes into electrons.

Mean intensities in shells of resolution are compared with those expected: a model's, or
ε Σ f₀² of the cell's atoms as in Wilson's plot. A line through the logarithms of their ratios
against (sin θ / λ)² separates the scale from the B factor, and only the scale is applied.
"""

import reprlib

import gemmi
import numpy as np
from numpy.typing import NDArray

from exabragg._base.checks import refuse_unused
from exabragg._base.symmetry import keys
from exabragg._base.values import Floats, PathLike, note, warn
from exabragg._experiment.amplitudes.atoms import form_factor, read_model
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
_G_PER_CM3 = 1.66054  # One dalton in a cubic ångström.


def absolute_factor(listed: AmplitudeList, model: PathLike | None, contents: str | None) -> float:
    """Gives the factor from whichever of `model` and `contents` is given. With neither it is 1."""
    if model is not None:
        refuse_unused("structure_factors", "with scale_to_model", scale_to_contents=contents)
        return _from_model(listed.prepared(None, 0), model)
    if contents is not None:
        return _from_contents(listed.prepared(None, 0), contents)
    if listed.measured:
        note(
            "%s: measured amplitudes are not on the absolute scale, and so neither are the photon "
            "counts; %s or scale_to_contents puts them on it",
            listed.source,
            _MODEL,
        )
    return 1


def _from_contents(listed: AmplitudeList, formula: str) -> float:
    """`listed` is expanded by its symmetry, and `formula` is that of a whole cell."""
    stol_squared = listed.symmetry.stol_squared(listed.indices, "scale_to_contents")
    if 4 * stol_squared.max() * _WILSON_TO_A**2 < 1 - 1e-6:
        raise InputError(
            f"{_CONTENTS} needs reflections to {_WILSON_TO_A:g} Å, and {listed.source} ends "
            "before that: give structure_factors.scale_to_model in its place"
        )
    atoms = _atoms(formula)
    assert listed.symmetry.unit_cell is not None
    mass = sum(count * element.weight for element, count in atoms)
    density = _G_PER_CM3 * mass / gemmi.UnitCell(*listed.symmetry.unit_cell).volume
    if not 0.2 < density < 25:
        warn(
            f"{_CONTENTS} = {formula!r} makes a density of {density:.2g} g/cm³: "
            "give the atoms of the whole cell, with all their copies by symmetry"
        )
    expected = np.sum([n * form_factor(element, stol_squared) ** 2 for element, n in atoms], axis=0)
    if listed.symmetry.operations is not None:
        expected *= listed.symmetry.operations.epsilon_factor_array(listed.indices)
    used = 4 * stol_squared * _WILSON_FROM_A**2 >= 1
    return _fitted(_CONTENTS, listed, stol_squared, expected, used)


def _from_model(listed: AmplitudeList, path: PathLike) -> float:
    """`listed` is expanded by its symmetry."""
    model = read_model(_MODEL, path, None, None)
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
    return _fitted(_MODEL, listed, stol_squared, np.abs(parts[rows, 0]).astype(float) ** 2, used)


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
    key: str, listed: AmplitudeList, stol_squared: Floats, expected: Floats, used: NDArray[np.bool_]
) -> float:
    rows = np.flatnonzero(used)[np.argsort(stol_squared[used], kind="stable")]
    count = min(_SHELLS, len(np.unique(stol_squared[used])) // _FEWEST_IN_SHELL)
    columns = np.column_stack([stol_squared, listed.amplitudes[:, 0] ** 2, expected])
    means = np.array(
        [columns[s].mean(axis=0) for s in np.array_split(rows, count)] if count else []
    )
    if count < 3 or not (means > 0).all():
        raise InputError(
            f"{key}: {listed.source} has too few reflections with a value to find their scale: "
            "give more, or set crystal.scale by hand"
        )
    slope, intercept = np.polyfit(means[:, 0], np.log(means[:, 1] / means[:, 2]), 1)
    factor = float(np.exp(-intercept / 2))
    message = "%s: multiplied the amplitudes by %.4g; their B differs from the expected by %.3g Å²"
    note(message, key, factor, -slope / 2)
    return factor
