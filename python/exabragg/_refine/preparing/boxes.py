"""The boxes of one lattice: round its indexed spots, and round all that it may have lit."""

from collections.abc import Callable

import gemmi
import numpy as np

from exabragg._base.layout import has_pixels
from exabragg._base.symmetry import keys
from exabragg._base.values import Floats, Integers
from exabragg._experiment.beam import Beam
from exabragg._experiment.crystal import Crystal
from exabragg._experiment.detector import Detector
from exabragg._native import _model
from exabragg._refine.pixel_file import BOX, Records
from exabragg._refine.preparing.centroids import KNEE_PER_A, Geometry, Settled
from exabragg._simulation.prediction import predict
from exabragg._simulation.shot import Shot

WIDEST_PX = 32
_MARGIN_PX = 3
_REACH = 3.5
"""Spots are predicted out to so many times the indexed ones' spread about Ewald's sphere."""
_WIDEST_ROCKING = 0.02


def domain_size_for(rocking: Floats) -> Floats:
    """The size in Å that gives the width at low resolution of `Settled.rocking`."""
    return np.asarray(np.sqrt(_model.GAUSS_WIDTH2) / 2 / (KNEE_PER_A * rocking))


def usual_side_px(extents_px: Integers) -> int:
    """The side of a box that holds most spots whole, with background round them."""
    return int(np.clip(np.quantile(extents_px, 0.8) + 2 * _MARGIN_PX, 9, WIDEST_PX))


def records(indices: Integers, panels: Integers, centres_px: Floats, sides_px: Integers) -> Records:
    boxes = np.zeros(len(indices), BOX)
    begins = np.rint(centres_px - sides_px[:, np.newaxis] / 2)
    boxes["index"], boxes["box"][:, 0] = indices, panels
    boxes["box"][:, 1::2], boxes["box"][:, 2::2] = begins, begins + sides_px[:, np.newaxis]
    boxes["row"], boxes["centroid_px"] = -1, np.nan
    return boxes


def indexed_sides_px(extents_px: Integers, usual_px: int) -> Integers:
    return np.asarray((extents_px + _MARGIN_PX).clip(usual_px, WIDEST_PX))


def predicted_boxes(
    geometry: Geometry,
    settled: Settled,
    group: gemmi.GroupOps,
    d_min_A: float,
    side_px: int,
) -> Records:
    rocking = min(settled.rocking, _WIDEST_ROCKING)
    a_A, b_A, c_A = settled.cell_A
    crystal = Crystal(
        a_A=a_A,
        b_A=b_A,
        c_A=c_A,
        domain_size_A=domain_size_for(np.array(rocking)),
        mosaic_spread_deg=np.degrees(rocking),
        mosaic_method="normal",
    )
    beam = Beam(
        wavelength_A=float(geometry.wavelength_A), direction=geometry.direction, fluence_per_m2=1
    )
    shot = Shot(
        beam, (crystal,), d_min_A=d_min_A, detector_shift_mm=geometry.shift_mm, method="continuous"
    )
    spots = predict(shot, geometry.detector)
    indices, panels = spots.miller_indices, spots.boxes[:, 0]
    places, misses = geometry.places(indices @ np.linalg.inv(settled.cell_A).T, panels)
    kept = ((places >= 0) & (places < geometry.detector._layout.sizes[panels])).all(axis=1)
    kept &= (np.abs(misses) < _REACH * rocking) & indices.any(axis=1)
    kept &= ~group.systematic_absences(indices.astype(np.int32))
    return records(indices[kept], panels[kept], places[kept], np.full(kept.sum(), side_px))


def distorted(
    indexed: Records, predicted: Records, offsets_px: Callable[[Integers], Floats]
) -> Records:
    """Joins the boxes. Those that were predicted move to where a distortion puts their spots."""
    predicted["box"][:, 1:] += (
        np.rint(offsets_px(predicted["box"])).astype(np.int32).repeat(2, axis=1)
    )
    boxes = np.concatenate([indexed, predicted])
    boxes["offset_px"] = offsets_px(boxes["box"])
    return boxes


def each_once(boxes: Records, detector: Detector) -> Records:
    """Cuts boxes to their panels, and keeps each reflection's first, in the order of the panels."""
    boxes["box"] = detector._layout.clip("refl", boxes["box"])
    boxes = boxes[has_pixels(boxes["box"])]
    boxes = boxes[np.unique(keys(boxes["index"]), return_index=True)[1]]
    return boxes[np.lexsort((boxes["box"][:, 3], boxes["box"][:, 0]))]
