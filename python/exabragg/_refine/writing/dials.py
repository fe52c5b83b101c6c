"""The refined models and spots, as DIALS's experiments and reflection tables."""

import json

import numpy as np

from exabragg._base.layout import unit
from exabragg._base.values import Floats, Integers
from exabragg._formats.expt_editing import Json, moved_detector, shifted_detector, with_models
from exabragg._formats.refl import table_content
from exabragg._native._model import EV_TIMES_A
from exabragg._refine.pixel_file import Records
from exabragg._refine.preparing.centroids import usual_depth_mm
from exabragg._refine.solving.batch import Flags
from exabragg._refine.solving.parameters import DOMAIN, MOSAIC
from exabragg._refine.state import State
from exabragg._refine.writing.shots import Columns

# These are the bits of DIALS's flags.
_PREDICTED, _INDEXED, _USED_IN_REFINEMENT, _STRONG = 1, 4, 8, 32
_INTEGRATED = 256 | 512


def experiments_content(state: State, *, only_converged: bool) -> bytes:
    """An experiment that failed keeps its own beam and crystal."""
    file, values = state.setup.file, state.outcomes["values"]
    first: Json = file.experiments[0].models["detector"]  # type: ignore[assignment]
    detector = moved_detector(first, *state.setup.instrument.motions(state.setup.shared))
    cells_A, wavelengths_A = state.cells_A, _wavelengths_A(state)
    shifts_mm = state.lattices.shifts_mm(values * state.converged[:, np.newaxis])
    order = file.by_experiment
    models: dict[str, list[Json]] = {"beam": [], "crystal": [], "detector": []}
    entries = []
    for experiment, entry, i in zip(
        file.experiments, file.document["experiment"], order, strict=True
    ):
        beam, crystal = (file.document[name][entry[name]] for name in ("beam", "crystal"))
        if state.converged[i]:
            beam = beam | {"wavelength": wavelengths_A[i]}
            crystal = {
                key: value
                for key, value in crystal.items()
                if "covariance" not in key and not key.startswith("recalculated")
            }
            crystal |= dict(
                zip(
                    ("real_space_a", "real_space_b", "real_space_c"),
                    cells_A[i].tolist(),
                    strict=True,
                )
            )
            crystal["ML_domain_size_ang"], crystal["ML_half_mosaicity_deg"] = np.exp(
                values[i, [DOMAIN, MOSAIC]]
            )
        elif only_converged:
            continue
        entries.append(entry | {"identifier": _identifier(experiment.identifier, i)})
        for name, model in zip(
            models, (beam, crystal, shifted_detector(detector, shifts_mm[i])), strict=True
        ):
            models[name].append(model)
    return json.dumps(with_models(file.document | {"experiment": entries}, models)).encode()


def _identifier(given: str, lattice: int) -> str:
    return given or f"exabragg-{lattice}"


def _wavelengths_A(state: State) -> Floats:
    return EV_TIMES_A / state.lattices.energies_eV(state.outcomes["values"])


def _calculated(state: State, boxes: Integers, places_px: Floats) -> Columns:
    """The columns that follow from where the model has these spots."""
    owners, panels = state.owners[boxes], state.boxes["box"][boxes, 0]
    values, detector = state.outcomes["values"], state.setup.detector
    layout, indices = detector._layout, state.indices[boxes]
    lengths_mm = np.linalg.norm(layout.steps_mm, axis=-1)[panels]
    corners = layout.origins_mm[panels] + state.lattices.shifts_mm(values)[owners]
    depth_mm = usual_depth_mm(detector, state.setup.file.energy_eV)
    normals = layout.normals[panels]
    rays = unit(
        corners + np.einsum("sa,sax->sx", places_px, layout.steps_mm[panels]) + depth_mm * normals
    )
    entries = (
        rays * (np.vecdot(corners, normals) / np.vecdot(rays, normals))[:, np.newaxis] - corners
    )
    g = np.vecdot(np.linalg.inv(state.cells_A)[owners], indices[:, np.newaxis])
    k, length = 1 / _wavelengths_A(state)[owners], np.linalg.norm(g, axis=1)
    towards = -np.vecdot(g, state.lattices.directions[owners]) / length
    zeros = np.zeros((len(boxes), 1))
    return {
        "miller_index": np.ascontiguousarray(indices, np.int32),
        "panel": panels.astype(np.uint64),
        "xyzcal.px": np.hstack([places_px, zeros]),
        "xyzcal.mm": np.hstack(
            [np.vecdot(layout.duals[panels], entries[:, np.newaxis]) * lengths_mm, zeros]
        ),
        "s1": rays * k[:, np.newaxis],
        "d": 1 / length,
        "delpsical.rad": np.arcsin(towards) - np.arcsin((length / (2 * k)).clip(max=1)),
        "entering": np.zeros(len(boxes), bool),
    }


def _content(state: State, boxes: Integers, columns: Columns, listed: Flags) -> bytes:
    """`listed` says which lattices the experiments' file has."""
    file = state.setup.file
    order = file.by_experiment[listed[file.by_experiment]]
    ids = np.zeros(len(listed), np.int32)
    ids[order] = np.arange(len(order))
    experiments = (file.experiments[position] for position in file.lattices["experiment"][order])
    identifiers = {
        n: _identifier(each.identifier, i)
        for n, (i, each) in enumerate(zip(order, experiments, strict=True))
    }
    columns = columns | {"id": ids[state.owners[boxes]]}
    rows = np.argsort(columns["id"], kind="stable")
    return table_content({name: column[rows] for name, column in columns.items()}, identifiers)


def refined_table(state: State) -> bytes:
    """Has the indexed spots of the lattices that converged, with DIALS's observations."""
    spots = state.spots
    kept = (state.boxes["row"] >= 0) & state.converged[state.owners]
    boxes = np.flatnonzero(kept)
    boxes = boxes[np.argsort(state.boxes["row"][boxes])]
    columns = {
        name: column[state.boxes["row"][boxes]] for name, column in state.setup.file.table().items()
    }
    columns |= _calculated(state, boxes, spots["centroid_px"][boxes].astype(np.float64))
    flags = _PREDICTED | _INDEXED | _STRONG | _USED_IN_REFINEMENT * spots["used"][boxes]
    columns["flags"] = flags.astype(np.uint64)
    return _content(state, boxes, columns, np.ones(len(state.outcomes), bool))


def integrated_table(state: State, findings: Records, kept: Flags) -> bytes:
    boxes = np.flatnonzero(kept)
    found = {name: findings[name][boxes].astype(np.float64) for name in findings.dtype.names or ()}
    columns = _calculated(state, boxes, np.column_stack([found["fast"], found["slow"]]))
    listed = state.boxes[boxes]
    indexed = listed["row"] >= 0
    observed = np.where(indexed[:, np.newaxis], listed["centroid_px"], columns["xyzcal.px"][:, :2])
    moved_px = np.column_stack([observed, np.zeros(len(boxes))]) - columns["xyzcal.px"]
    pixel_mm = np.linalg.norm(state.setup.detector._layout.steps_mm, axis=-1)[listed["box"][:, 0]]
    intensities = (
        np.full(len(state.boxes), np.nan) if state.intensities is None else state.intensities
    )
    # A spiky spectrum can light a spot more than its mean would. DIALS takes no partiality over 1.
    beyond = np.maximum(found["partiality"], 1)
    columns |= {
        "flags": (_PREDICTED | _INTEGRATED | (_INDEXED | _STRONG) * indexed).astype(np.uint64),
        "bbox": np.column_stack([listed["box"][:, 1:], np.tile([0, 1], (len(boxes), 1))]).astype(
            np.int32
        ),
        "xyzobs.px.value": columns["xyzcal.px"] + moved_px,
        "xyzobs.mm.value": columns["xyzcal.mm"] + moved_px * np.pad(pixel_mm, ((0, 0), (0, 1))),
        "partiality": found["partiality"] / beyond,
        "lp": found["lorentz_polarization"] / beyond / np.median(found["lorentz_polarization"]),
        "qe": found["efficiency"],
        "background.mean": found["background"],
        "intensity.model.value": found["unit_photons"] * intensities[boxes],
    }
    for kind in ("prf", "sum"):
        columns[f"intensity.{kind}.value"] = found["photons"]
        columns[f"intensity.{kind}.variance"] = found["variance"]
    return _content(state, boxes, columns, state.converged)
