"""Where a lattice's spots can fall: one box for each reflection on each panel that it reaches.

A reflection is a ball in reciprocal space, outside which its intensity is negligible. With
k = 1/λ, the ball at q lights directions near q + k i for those k at which the Ewald sphere cuts
it. So each mosaic domain and beam direction gives one cone at each end of that range of k, and a
box bounds all the cones, at both faces of the sensor. Where there are many domains, directions or
angles, a few stand for them all, and the ball grows by the largest distance to one of those.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from exabragg._base.layout import Layout, has_pixels, ranges, unit
from exabragg._base.rotations import about
from exabragg._base.values import Floats, Integers
from exabragg._experiment.beam import Beam
from exabragg._experiment.crystal import Crystal
from exabragg._experiment.detector import Detector
from exabragg._experiment.scan import Scan
from exabragg._native import _model

# The radius ρ of a spot. A Gaussian is down to 1e-5 there; the last two have tails beyond any.
_REACH = {"gauss": 1.9, "tophat": _model.TOPHAT_RIM**0.5 + 0.001, "round": 3.0, "square": 3.0}
_MOST_DOMAINS = 64
_MOST_DIRECTIONS = 9
_DOMAINS_FOR_AUTO = 10_000
_MOST_ANGLES = 720
_ANGLE_STEP_DEG = 0.1
_TERMS_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Spots:
    """One row for each box, in the order of h, k, l. Boxes may overlap, and none is empty.

    A reflection has several rows if it spans panels, or passes the sphere twice in a scan.
    (0, 0, 0) and reflections with no amplitude are included.
    """

    miller_indices: Integers
    boxes: Integers


class _Cones(NamedTuple):
    """Ordered by reflection."""

    reflections: Integers
    axes: Floats
    sines: Floats  # Of the half-angle; 1 stands for every direction.


def predict(
    detector: Detector,
    beam: Beam,
    crystal: Crystal,
    scan: Scan | None = None,
    d_min_A: float | None = None,
) -> Spots:
    """A scan is taken as continuous, and a spectrum as filling its range of wavelengths."""
    layout = detector._layout
    wavelengths_A, weights, given = beam._sources()
    used = weights > 0 if len(weights) else slice(None)
    band = 1 / float(wavelengths_A[used].max()), 1 / float(wavelengths_A[used].min())
    given = given[None] if given.ndim == 1 else given[used]
    directions, direction_slack = _cover(unit(given), _MOST_DIRECTIONS)
    if crystal.mosaic_domains == "auto":  # Not drawn until rendered, so allow for any draw.
        crystal = crystal.replace(mosaic_domains=_DOMAINS_FOR_AUTO)
    domains, domain_slack = _cover(crystal.mosaic_rotations, _MOST_DOMAINS)
    turns, turn_slack = _turns(scan)

    cell = crystal._cell
    metric = np.array(crystal._native.spot_metric()) @ cell
    radius = _REACH[crystal.shape] / np.linalg.svd(metric, compute_uv=False).min()
    radius += band[1] * direction_slack
    slack = domain_slack + turn_slack
    outlines = _panel_cones(layout, detector.thickness_mm)
    widest = (np.arccos((directions @ outlines[0].T).clip(-1, 1)) + outlines[1]).max()
    q_max = 2 * band[1] * np.sin(min(widest + direction_slack, np.pi) / 2)
    q_max = (q_max if d_min_A is None else min(q_max, 1 / d_min_A)) + radius

    # The first domain picks the candidates for all of them.
    spread = np.linalg.norm(domains - domains[0], ord=2, axis=(1, 2)).max()
    shell = radius + q_max * (spread + slack)
    rows = [np.empty((0, 9), dtype=np.int64)]
    for turn in turns:
        bases = turn @ domains @ np.linalg.inv(cell)
        for direction in directions:
            candidates = _near_sphere(bases[0], direction, band, shell, q_max)
            for indices in _batches(candidates, _TERMS_AT_ONCE // len(bases)):
                q = (indices.astype(np.float64) @ bases.reshape(-1, 3).T).reshape(
                    len(indices), -1, 3
                )
                cones = _cones(q, direction, band, radius, slack)
                found, boxes = _boxes(layout, detector.thickness_mm, outlines, cones)
                entering = np.zeros(len(found), dtype=bool)
                if scan is not None and len(turns) > 1:
                    entering = q[found, 0] @ np.cross(scan.axis, direction) > 0
                rows.append(np.column_stack([indices[found], entering, boxes]))
    return _merged(np.concatenate(rows))


def _batches(rows: Integers, size: int) -> Iterator[Integers]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


def _cover(points: Floats, most: int) -> tuple[Floats, float]:
    """At most `most` of the vectors or rotations, and how far the farthest is from all of those.

    For rotations, that is the farthest that they can move a unit vector apart.
    """
    flat = points.reshape(len(points), -1)
    chosen: list[int] = []
    distances = np.full(len(flat), np.inf)
    while len(chosen) < most and distances.max() > 0:
        chosen.append(int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(flat - flat[chosen[-1]], axis=1))
    return points[chosen], float(distances.max() / (np.sqrt(2) if points.ndim == 3 else 1))


def _turns(scan: Scan | None) -> tuple[Floats, float]:
    """Rotations along the scan, and the farthest in radians that any angle is from one."""
    if scan is None:
        return np.eye(3)[None], 0
    width_deg = float(np.clip(scan.width_deg, -360, 360))
    count = int(np.clip(np.ceil(abs(width_deg) / _ANGLE_STEP_DEG), 1, _MOST_ANGLES))
    angles = scan.start_deg + (np.arange(count) + 0.5) * width_deg / count
    slack = np.radians(abs(width_deg) / count / 2)
    return about(unit(scan.axis), np.radians(angles)), slack


def _near_sphere(
    basis: Floats, direction: Floats, band: tuple[float, float], reach: float, q_max: float
) -> Integers:
    """The Miller indices within `q_max`, and within `reach` of an Ewald sphere of the band."""
    limits = np.floor(q_max * np.linalg.norm(np.linalg.inv(basis), axis=1)).astype(np.int64)
    order = np.argsort(limits)  # The longest index runs along the lines.
    across, along = basis.T[order[:2]], basis.T[order[2]]
    counts = 2 * limits[order[:2]] + 1
    _model.require_memory("predicting spots for this cell", 200.0 * counts[0] * counts[1])
    lines = np.indices(counts.tolist()).reshape(2, -1).T - limits[order[:2]]
    starts = lines @ across

    def inside(centre: Floats, radius: float) -> tuple[Integers, Integers]:
        offsets = starts - centre
        middle = -(offsets @ along) / (along @ along)
        square = middle**2 - (np.vecdot(offsets, offsets) - max(radius, 0) ** 2) / (along @ along)
        half = np.sqrt(np.maximum(square, 0))
        begins = np.ceil(middle - half).astype(np.int64)
        return begins, np.where(square > 0, np.floor(middle + half).astype(np.int64) + 1, begins)

    resolved = inside(np.zeros(3), q_max)
    outer = inside(-band[1] * direction, band[1] + reach)
    hole = inside(-band[0] * direction, band[0] - reach)
    begin, end = np.maximum(resolved[0], outer[0]), np.minimum(resolved[1], outer[1])
    begins = np.concatenate([begin, np.maximum(begin, hole[1])])
    ends = np.concatenate([np.minimum(end, hole[0]), end])
    count = np.maximum(ends - begins, 0).sum(dtype=np.float64)
    _model.require_memory(f"predicting {count:.0f} spots", 200 * count)
    line, last = ranges(begins, ends)
    return np.column_stack([lines[line % len(lines)], last])[:, np.argsort(order)]


def _cones(
    q: Floats, direction: Floats, band: tuple[float, float], radius: float, slack: float
) -> _Cones:
    """Two cones for each ball of q[reflection, domain] that a sphere of the band cuts."""
    square, along = np.vecdot(q, q), q @ direction
    radii = radius + slack * np.sqrt(square)
    # The sphere passes at s from the centre where |q + k i| = k + s; s falls as k rises.
    excess = square - radii**2
    tiny = 1e-100
    first = np.maximum(excess / (2 * np.maximum(radii - along, tiny)), band[0])
    last = np.minimum(np.abs(excess) / (2 * np.maximum(-radii - along, tiny)), band[1])
    cut = first <= last
    ends = np.column_stack([first[cut], last[cut]])[:, : 1 if band[0] == band[1] else 2]
    rays = q[cut][:, None] + ends[..., None] * direction
    lengths = np.maximum(np.linalg.norm(rays, axis=-1), tiny)
    sines = np.minimum(radii[cut][:, None] / lengths, 1)
    reflections = np.repeat(np.nonzero(cut)[0], ends.shape[1])
    return _Cones(reflections, (rays / lengths[..., None]).reshape(-1, 3), sines.ravel())


def _panel_cones(layout: Layout, thickness_mm: float) -> tuple[Floats, Floats]:
    """The axis and half-angle of a cone that holds each panel's sensor."""
    front = layout.grid_mm().reshape(-1, 4, 3)
    corners = unit(np.hstack([front, front + thickness_mm * layout.normals[:, None]]))
    axes = unit(corners.sum(axis=1))
    cosines = np.vecdot(corners, axes[:, None]).min(axis=1)
    return axes, np.where(cosines > 0, np.arccos(cosines.clip(0, 1)), np.pi)


def _boxes(
    layout: Layout, thickness_mm: float, outlines: tuple[Floats, Floats], cones: _Cones
) -> tuple[Integers, Integers]:
    """Reflections, and the box round each one's cones on a panel."""
    reflections, firsts, counts = np.unique(
        cones.reflections, return_index=True, return_counts=True
    )
    leaders = cones.axes[firsts]
    strays = np.arccos(np.vecdot(cones.axes, np.repeat(leaders, counts, axis=0)).clip(-1, 1))
    strays += np.where(cones.sines < 1, np.arcsin(cones.sines), np.pi)
    widths = np.maximum.reduceat(strays, firsts) + 1e-6
    apart = np.arccos((leaders @ outlines[0].T).clip(-1, 1))
    spot, panel = np.nonzero(apart <= widths[:, None] + outlines[1])

    pair, cone = ranges(firsts[spot], (firsts + counts)[spot])
    low, high = _slopes(layout, panel[pair], cones.axes[cone], cones.sines[cone, None])
    starts = np.cumsum(counts[spot]) - counts[spot]
    low, high = np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)
    front = layout.distances_mm[panel, None]
    origins = np.vecdot(layout.duals, layout.origins_mm[:, None])[panel]
    low = low * front + np.minimum(low, 0) * thickness_mm - origins
    high = high * front + np.maximum(high, 0) * thickness_mm - origins
    boxes = np.empty((len(spot), 5), dtype=np.int64)
    boxes[:, 0] = panel
    boxes[:, 1::2] = np.floor(low).clip(0, layout.sizes[panel])
    boxes[:, 2::2] = np.ceil(high).clip(0, layout.sizes[panel])
    kept = has_pixels(boxes)
    return reflections[spot[kept]], boxes[kept]


def _slopes(layout: Layout, panels: Integers, axes: Floats, sines: Floats) -> tuple[Floats, Floats]:
    """Over each cone, the least and greatest pixels along [fast, slow] per mm along the normal.

    They are the u at which the plane (dual - u normal)·d = 0 touches the cone.
    """
    duals = layout.duals[panels]
    ahead = np.vecdot(axes, layout.normals[panels])[:, None]
    aside = np.vecdot(duals, axes[:, None])
    bounded = ahead > sines + 1e-9
    leading = np.where(bounded, ahead**2 - sines**2, 1)
    half = sines * np.sqrt(aside**2 + leading * np.vecdot(duals, duals))
    endless = 1e30
    return (
        np.where(bounded, (aside * ahead - half) / leading, -endless),
        np.where(bounded, (aside * ahead + half) / leading, endless),
    )


def _merged(rows: Integers) -> Spots:
    """Joins rows of [h, k, l, entering, panel, four bounds] that differ only in their bounds."""
    rows = rows[np.lexsort(rows.T[4::-1])]
    new = np.ones(len(rows), dtype=bool)
    new[1:] = np.diff(rows[:, :5], axis=0).any(axis=1)
    firsts = np.flatnonzero(new)
    boxes = rows[firsts, 4:]
    boxes[:, 1::2] = np.minimum.reduceat(rows[:, 5::2], firsts)
    boxes[:, 2::2] = np.maximum.reduceat(rows[:, 6::2], firsts)
    return Spots(rows[firsts, :3], boxes)
