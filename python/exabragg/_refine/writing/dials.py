"""The refined models and spots, as DIALS's experiments and reflection tables."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from exabragg._base.symmetry import Symmetry
from exabragg._base.threads import in_threads
from exabragg._base.values import Floats, Integers
from exabragg._formats.expt_editing import Json, moved_detector, shifted_detector
from exabragg._native import _model
from exabragg._refine.pixel_file import Records
from exabragg._refine.preparing.centroids import Geometry
from exabragg._refine.solving.parameters import DOMAIN, MOSAIC
from exabragg._refine.state import Part, State
from exabragg._refine.strain import symmetrised
from exabragg._refine.writing.shots import Columns
from exabragg._refine.writing.table import write_table

# The bits of DIALS's flags.
_PREDICTED, _INDEXED, _USED_IN_REFINEMENT, _STRONG = 1, 4, 8, 32
_SUMMED, _PROFILE_FITTED = 256, 512
_LEAST_SUMMED_SHARE = 0.9


def write_experiments(path: Path, state: State, *, only_converged: bool) -> None:
    """An experiment that failed keeps its own beam and crystal. Models are made one at a time."""
    file, values = state.setup.file, state.outcomes["values"]
    first: Json = file.experiments[0].models["detector"]  # type: ignore[assignment]
    detector = moved_detector(first, *state.setup.instrument.motions(state.setup.shared))
    order = _listed(state, only_converged=only_converged)
    positions = file.lattices["experiment"]
    wavelengths_A = _model.EV_TIMES_A / state.lattices.energies_eV(values)
    shifts_mm = state.lattices.shifts_mm(values * state.converged[:, np.newaxis])[order]
    moves = np.append(True, np.diff(shifts_mm, axis=0).any(axis=1))

    def given(name: str, lattice: int) -> Json:
        return dict(file.document[name][file.document["experiment"][positions[lattice]][name]])

    def beam(i: int) -> Json:
        return given("beam", i) | ({"wavelength": wavelengths_A[i]} if state.converged[i] else {})

    def crystal(i: int) -> Json:
        if not state.converged[i]:
            return given("crystal", i)
        kept = {
            key: value
            for key, value in given("crystal", i).items()
            if "covariance" not in key and not key.startswith("recalculated")
        }
        cell_A = state.cells_A[i]
        if state.outcomes["reindexing"][i]:  # It may have been refined about another unique axis.
            group = Symmetry(operations=file.experiments[positions[i]].space_group())
            cell_A = symmetrised(cell_A, group.rotations)
        kept |= {f"real_space_{n}": row for n, row in zip("abc", cell_A.tolist(), strict=True)}
        kept["ML_domain_size_ang"], kept["ML_half_mosaicity_deg"] = np.exp(
            values[i, [DOMAIN, MOSAIC]]
        )
        return kept

    changes = np.array([n == 0 or beam(i) != beam(order[n - 1]) for n, i in enumerate(order)])
    numbers = zip(
        order, (changes.cumsum() - 1).tolist(), (moves.cumsum() - 1).tolist(), strict=True
    )
    lists: dict[str, Iterable[Json]] = {
        "experiment": (
            file.document["experiment"][positions[i]]
            | {"identifier": _identifier(state, i), "crystal": n, "beam": b, "detector": d}
            for n, (i, b, d) in enumerate(numbers)
        ),
        "beam": map(beam, order[changes]),
        "crystal": map(crystal, order),
        "detector": (shifted_detector(detector, shift_mm) for shift_mm in shifts_mm[moves]),
    }
    with path.open("w") as text:
        text.write(json.dumps({k: v for k, v in file.document.items() if k not in lists})[:-1])
        for name, models in lists.items():
            text.write(f', "{name}": [')
            text.writelines(", " * (n > 0) + json.dumps(each) for n, each in enumerate(models))
            text.write("]")
        text.write("}")


def _listed(state: State, *, only_converged: bool) -> Integers:
    """The lattice of each experiment that is written."""
    order = state.setup.file.by_experiment
    return order[state.converged[order]] if only_converged else order


def _identifier(state: State, lattice: int) -> str:
    file = state.setup.file
    return (
        file.experiments[file.lattices["experiment"][lattice]].identifier or f"exabragg-{lattice}"
    )


def _on_face(state: State, part: Part, boxes: Integers, places_px: Floats) -> tuple[Floats, Floats]:
    """Where the rays to these places enter their panels, in mm, and the rays' directions.

    The conversion is dxtbx's (model/parallax_correction.h), which DIALS's programs will assume.
    """
    listed, parallaxes = part.boxes[boxes], state.setup.file.experiments[0].parallax()
    found = _model.entrances(
        state.setup.detector._native,
        _geometry(state, part, boxes).shift_mm,
        listed["box"][:, 0],
        places_px - listed["offset_px"],
        parallaxes,
    )
    return found[:, :2], found[:, 2:]


def _geometry(state: State, part: Part, boxes: Integers) -> Geometry:
    lattices, owners = np.unique(part.owners[boxes], return_inverse=True)
    values = state.outcomes["values"][lattices]
    return state.lattices[lattices].geometry(state.setup.detector, values, owners)


def _with_z(places: Floats) -> Floats:
    return np.pad(places, ((0, 0), (0, 1)))


def _calculated(state: State, part: Part, boxes: Integers, places_px: Floats) -> Columns:
    """The columns that follow from where the model has these spots. The id is the lattice."""
    lattices, owners = np.unique(part.owners[boxes], return_inverse=True)
    indices, (places_mm, rays) = part.indices[boxes], _on_face(state, part, boxes, places_px)
    g = np.vecdot(np.linalg.inv(state.cells_A[lattices])[owners], indices[:, np.newaxis])
    geometry, panels = _geometry(state, part, boxes), part.boxes["box"][boxes, 0]
    return {
        "id": part.owners[boxes],
        "miller_index": np.ascontiguousarray(indices, np.int32),
        "panel": panels.astype(np.uint64),
        "xyzcal.px": _with_z(places_px),
        "xyzcal.mm": _with_z(places_mm),
        "s1": rays / np.reshape(geometry.wavelength_A, (-1, 1)),
        "d": 1 / np.linalg.norm(g, axis=1),
        "delpsical.rad": geometry.turned(g, panels)[:, 3],
        "entering": np.zeros(len(boxes), bool),
    }


def _write(path: Path, state: State, blocks: Iterable[Columns], *, only_converged: bool) -> int:
    order = _listed(state, only_converged=only_converged)
    ids = np.zeros(len(state.outcomes), np.int32)
    ids[order] = np.arange(len(order))

    def numbered(columns: Columns) -> Columns:
        columns = columns | {"id": ids[columns["id"]]}
        rows = np.argsort(columns["id"], kind="stable")
        return {name: column[rows] for name, column in columns.items()}

    identifiers = {n: _identifier(state, i) for n, i in enumerate(order)}
    return write_table(path, map(numbered, blocks), identifiers)


def write_refined(path: Path, state: State, threads: int) -> None:
    """Has the indexed spots of the lattices that converged, with DIALS's observations."""

    def columns_of(lattices: range) -> Columns:
        part = state.part([lattices])
        spots, rows = part.spots, part.boxes["row"]
        boxes = np.flatnonzero((rows >= 0) & state.converged[part.owners])
        boxes = boxes[np.argsort(rows[boxes])]
        flags = _PREDICTED | _INDEXED | _STRONG | _USED_IN_REFINEMENT * spots["used"][boxes]
        return (
            state.setup.file.table(rows[boxes])
            | _calculated(state, part, boxes, spots["centroid_px"][boxes].astype(np.float64))
            | {"flags": flags.astype(np.uint64)}
        )

    _write(
        path, state, in_threads(columns_of, state.setup.file.parts, threads), only_converged=False
    )


def write_integrated(path: Path, state: State, measured: Iterable[Records], threads: int) -> int:
    """`measured` has an array for each part of the file of pixels. Gives the number of spots."""

    def tasks() -> Iterator[tuple[range, Records, float]]:
        usual = None
        for lattices, own in zip(state.setup.file.parts, measured, strict=True):
            if (kept := own["share"] > 0).any():
                usual = usual or float(np.median(own["lorentz_polarization"][kept]))
            yield lattices, own, usual or 1

    blocks = in_threads(lambda task: _integrated(state, *task), tasks(), threads)
    return _write(path, state, blocks, only_converged=True)


def _integrated(state: State, lattices: range, measured: Records, usual_lp: float) -> Columns:
    part = state.part([lattices])
    boxes = np.flatnonzero((measured["share"] > 0) & state.converged[part.owners])
    found = {name: measured[name][boxes].astype(np.float64) for name in measured.dtype.names or ()}
    places_px, listed = np.column_stack([found["fast"], found["slow"]]), part.boxes[boxes]
    indexed = listed["row"] >= 0
    observed_px = np.where(indexed[:, np.newaxis], listed["centroid_px"], places_px)
    partialities = found["partiality"].clip(1e-12)
    shares = found["summed_share"].clip(1e-3)
    flags = _PREDICTED | _PROFILE_FITTED | _SUMMED * (shares > _LEAST_SUMMED_SHARE)
    frames = np.tile([0, 1], (len(boxes), 1))
    return _calculated(state, part, boxes, places_px) | {
        "flags": (flags | (_INDEXED | _STRONG) * indexed).astype(np.uint64),
        "bbox": np.column_stack([listed["box"][:, 1:], frames]).astype(np.int32),
        "xyzobs.px.value": _with_z(observed_px),
        "xyzobs.mm.value": _with_z(_on_face(state, part, boxes, observed_px)[0]),
        "partiality": partialities,
        "lp": found["lorentz_polarization"] / usual_lp,
        "qe": found["efficiency"],
        "background.mean": found["background"],
        "intensity.model.value": found["unit_photons"] * part.spots["intensity"][boxes],
        # DIALS divides a sum by the partiality, and takes a fitted profile for the whole.
        "intensity.prf.value": found["photons"] / partialities,
        "intensity.prf.variance": found["variance"] / partialities**2,
        "intensity.sum.value": found["sum"] / shares,
        "intensity.sum.variance": found["sum_variance"] / shares**2,
    }
