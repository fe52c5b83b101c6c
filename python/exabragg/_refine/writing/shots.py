"""The table of shots: a row for each experiment, with its parameters and their errors."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from exabragg._base.unit_cell import parameters
from exabragg._base.values import Floats
from exabragg._refine import bases
from exabragg._refine.own_files import FORMAT_VERSION
from exabragg._refine.solving import parameters as own
from exabragg._refine.state import State

Columns: TypeAlias = dict[str, NDArray[Any]]

_CELL_NAMES = "a_A", "b_A", "c_A", "alpha_deg", "beta_deg", "gamma_deg"


def volumes_um3(state: State) -> Floats:
    """The illuminated volume that gives each lattice's photons at the beams' fluence."""
    return np.exp(state.lattices.log_volumes_um3(state.outcomes["values"]))


def _spot_columns(state: State) -> Columns:
    totals = np.zeros((5, len(state.outcomes)))
    for part in state.parts():
        (own,), squares = part.ranges, (part.residuals_px**2).sum(axis=1)
        counted = part.spots["iced"], part.boxes["row"] >= 0, part.spots["used"]
        totals[:, own] = [
            np.bincount(part.owners - own.start, term, len(own))
            for term in (*counted, np.isfinite(squares), np.nan_to_num(squares))
        ]
    iced, indexed, used, compared, squares = totals
    return {
        "flags": np.where(iced > 0, "ice", ""),
        "reindexed": np.array([*map(bases.spelled, state.setup.reindexings)])[
            state.outcomes["reindexing"]
        ],
        "indexed_spots": indexed.astype(int),
        "used_spots": used.astype(int) * state.converged,
        "rmsd_px": np.sqrt(squares / np.where(state.converged, compared, np.nan)),
    }


def _parameters(state: State) -> dict[str, tuple[Floats, Floats]]:
    outcomes = state.outcomes
    values, errors = outcomes["values"], outcomes["errors"]
    found = {}

    def add_factor(name: str, value: Floats, column: int) -> None:
        found[name] = value, value * errors[:, column]

    add_factor("scale_um3", volumes_um3(state), own.SCALE)
    found["b_factor_A2"] = values[:, own.B_FACTOR], errors[:, own.B_FACTOR]
    for i, axis in enumerate("xyz"):
        found[f"rotation_{axis}_deg"] = np.degrees(_turns(state)[:, i]), np.degrees(errors[:, i])
    # A reindexed axis has the error of the old one that it is nearest to, and so has its angle.
    axes = np.abs(state.setup.reindexings).argmax(axis=1)[outcomes["reindexing"]]
    cell_errors = np.take_along_axis(outcomes["unit_cell_errors"], np.hstack([axes, axes + 3]), 1)
    cells = outcomes["unit_cell"].copy()
    cells[outcomes["reindexing"] > 0] = parameters(state.cells_A[outcomes["reindexing"] > 0])
    for i, name in enumerate(_CELL_NAMES):
        found[name] = cells[:, i], cell_errors[:, i]
    for stem, unit, columns, shape in (
        ("domain_size", "A", own.DOMAINS, state.setup.settings.frees("domain_shape")),
        ("mosaic_spread", "deg", own.MOSAICS, state.setup.settings.frees("mosaic_shape")),
    ):
        add_factor(f"{stem}_{unit}", np.exp(values[:, columns.start]), columns.start)
        along = np.exp(values[:, columns] @ own.SHAPES.T)
        relative = np.sqrt(errors[:, columns] ** 2 @ own.SHAPES.T**2)
        for i in range(3 * shape):
            found[f"{stem}_{i + 1}_{unit}"] = along[:, i], along[:, i] * relative[:, i]
    add_factor("energy_eV", state.lattices.energies_eV(values), own.ENERGY)
    layout = state.setup.detector._layout
    normal = np.average(layout.normals, axis=0)
    distances_mm = layout.distances_mm.mean() + state.lattices.shifts_mm(values) @ normal
    found["distance_mm"] = distances_mm, errors[:, own.DISTANCE]
    return found


def _turns(state: State) -> Floats:
    """The rotation vector that takes each of DIALS's lattices to the refined one."""
    file = state.setup.file
    given = [list(file.experiments[i].crystal().values()) for i in file.lattices["experiment"]]
    change = np.linalg.solve(given, state.lattices.cells_A(state.outcomes["values"]))
    return np.asarray((change - change.mT)[:, (1, 2, 0), (2, 0, 1)] / 2)


def shot_columns(state: State) -> Columns:
    """A lattice that failed has NaN for its parameters."""
    file, failed = state.setup.file, np.where(state.converged, 0, np.nan)
    experiments = [file.experiments[position] for position in file.lattices["experiment"]]
    images = [each.image() or ("", 0) for each in experiments]
    columns: Columns = {
        "experiment": file.lattices["experiment"],
        "identifier": np.array([each.identifier for each in experiments]),
        "image": np.array([name for name, _ in images]),
        "frame": np.array([frame for _, frame in images]),
        "status": np.where(state.converged, "converged", "failed"),
        "reason": np.char.decode(state.outcomes["reason"]),
        **_spot_columns(state),
        "mosaic_method": np.full(len(failed), state.setup.mosaic_method),
        "model_error": state.outcomes["deviation"] + failed,
    }
    if not state.has_amplitudes:
        columns["model_error"][:] = np.nan
    for name, (value, error) in _parameters(state).items():
        columns |= {name: value + failed, f"{name}_error": error + failed}
    order = file.by_experiment
    return {name: column[order] for name, column in columns.items()}


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.8g}"
    if not isinstance(value, str):
        return str(value)
    # A spreadsheet would take such a text for a formula, and may part cells at any of these signs.
    text = f"'{value}" if value.lstrip()[:1] in tuple("=+-@") else value
    is_plain = text.isprintable() and not set(text) & set('",;')
    return text if is_plain else '"' + text.replace('"', '""') + '"'


def csv_text(columns: Columns) -> str:
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    lines = [(*columns, "format_version"), *((*row, FORMAT_VERSION) for row in rows)]
    return "".join(",".join(map(_cell, line)) + "\n" for line in lines)
