"""Pictures of images, as seen from the sample with the panels in place."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from exabragg._base.checks import integer_within
from exabragg._base.layout import Layout, has_pixels, unit
from exabragg._base.values import Floats, Integers, instance, numbers
from exabragg._experiment.beam import Beam
from exabragg._experiment.detector import Detector
from exabragg._native._model import InputError
from exabragg._simulation.whitelist import Whitelist

if TYPE_CHECKING:
    from PIL import Image, ImageDraw

NO_PANEL = (150, 165, 185)
NO_VALUE = (215, 226, 240)
_RING = (200, 40, 40)
_BOX = (0, 150, 70)
# A cell of this many picture pixels a side holds the centre of one, however it is turned.
_SMALLEST_CELL = 1.5


def view(
    detector: Detector,
    values: ArrayLike,
    *,
    policy: Whitelist | None = None,
    beam: Beam | None = None,
    shoeboxes: Whitelist | None = None,
    size: int = 1200,
) -> "Image.Image":
    """A picture of an image, for `.save("image.png")` or a notebook. Darker means more photons.

    Args:
        detector: The panels. They are seen from the sample, with +y up.
        values: An image, or the values of `policy`.
        policy: The whitelist that gave the values.
        beam: Adds resolution rings at its mean energy.
        shoeboxes: A whitelist whose boxes are outlined.
        size: The picture's longer side, in pixels.
    """
    from PIL import Image, ImageDraw

    layout = instance("detector", detector, Detector)._layout
    camera = _Camera(layout, integer_within("size", size, 64, 4000))
    cells = camera.cell_counts(layout)
    if policy is None:
        panels = _shrink_image(detector, np.asarray(values), cells)
    else:
        pixels = instance("policy", policy, Whitelist).pixels
        detector._native.require_pixels(pixels)
        panels = _shrink_list(layout, pixels, numbers("values", values, len(pixels)), cells)
    picture = Image.fromarray(_colours(*camera.expose(layout, panels)))
    pen = ImageDraw.Draw(picture)
    if shoeboxes is not None:
        _draw_boxes(pen, camera, layout, instance("shoeboxes", shoeboxes, Whitelist))
    if beam is not None:
        _draw_rings(pen, camera, layout, instance("beam", beam, Beam))
    return picture


def first_view(detector: Detector, policy: Whitelist | None, values: ArrayLike) -> "Image.Image":
    """A picture for a notebook: of one image, or of the first of a batch."""
    size = detector.pixel_count if policy is None else len(policy)
    return view(detector, np.ravel(values)[:size], policy=policy, size=600)


def _frame(forward: Floats) -> Floats:
    """Gives the picture's right, down and forward. Laboratory +y is up, unless it lies ahead."""
    right = unit(np.cross(forward, (0, 1, 0) if abs(forward[1]) < 0.99 else (0, 0, 1)))
    return np.array([right, np.cross(forward, right), forward])


class _Camera:
    """Maps directions to picture positions: as a pinhole, or a fisheye for panels all round."""

    def __init__(self, layout: Layout, size: int) -> None:
        facing = layout.sizes.prod(axis=1) @ layout.normals
        self.frame = _frame(unit(facing) if np.linalg.norm(facing) > 1e-3 else layout.normals[0])
        grid = layout.grid_mm(9)
        self.pinhole = (layout.normals @ self.frame[2]).min() > 0.9 and (
            (grid @ self.frame[2]).min() > 0
        )
        plane = self._plane(grid).reshape(-1, 2)
        self.corner, extent = plane.min(axis=0), np.ptp(plane, axis=0)
        self.scale = size / extent.max()
        self.size = np.maximum(np.rint(extent * self.scale), 1).astype(np.int64)
        self.grid = self.positions(grid)

    def _plane(self, points: Floats) -> Floats:
        local = unit(points) @ self.frame.T
        across, ahead = local[..., :2], local[..., 2:]
        if self.pinhole:
            return np.asarray(across / np.where(ahead > 1e-3, ahead, np.nan))
        return np.asarray(across / np.sinc(np.arccos(ahead.clip(-1 + 1e-12, 1)) / np.pi))

    def positions(self, points: Floats) -> Floats:
        """Gives the picture's (x, y) of laboratory points, or NaN for those out of sight."""
        return np.asarray((self._plane(points) - self.corner) * self.scale)

    def _rays(self, low: Integers, high: Integers) -> Floats:
        """Gives the directions of the picture pixels from `low` to `high`, as [y, x, xyz]."""
        centres = np.meshgrid(*(np.arange(a, b) + 0.5 for a, b in zip(low, high, strict=True)))
        plane = np.stack(centres, axis=-1) / self.scale + self.corner
        if self.pinhole:
            return np.asarray(plane @ self.frame[:2] + self.frame[2])
        angle = np.linalg.norm(plane, axis=-1, keepdims=True)
        across = np.sinc(angle / np.pi) * plane @ self.frame[:2]
        return np.where(angle < np.pi, across + np.cos(angle) * self.frame[2], 0)

    def cell_counts(self, layout: Layout) -> Integers:
        """Counts the cells that the picture can show without loss, as [panel, fast or slow]."""
        strides = [np.linalg.norm(np.diff(self.grid, axis=axis), axis=-1) for axis in (2, 1)]
        spans = np.column_stack([each.min(axis=(1, 2)) for each in strides])
        counts = spans * (self.grid.shape[1] - 1) / _SMALLEST_CELL
        # A cell is of whole pixels, so that a flat noisy image shows no stripes.
        pixels_per_cell = np.ceil(layout.sizes / np.maximum(counts, 1))
        return np.asarray(layout.sizes // pixels_per_cell, dtype=np.int64)

    def expose(self, layout: Layout, panels: Iterator[Floats]) -> tuple[Floats, NDArray[np.bool_]]:
        """The value in each picture pixel, and whether a panel lies there."""
        values = np.full(self.size[::-1], np.nan)
        covered = np.zeros(values.shape, dtype=bool)
        for panel, cells in enumerate(panels):
            outline = self.grid[panel].reshape(-1, 2)
            slack = 1 + 0.05 * np.ptp(outline, axis=0)
            low = np.maximum(outline.min(axis=0) - slack, 0).astype(np.int64)
            high = np.minimum(outline.max(axis=0) + slack, self.size).astype(np.int64)
            rays = self._rays(low, high)
            towards = rays @ layout.normals[panel]
            reach = layout.distances_mm[panel] / np.where(towards > 1e-9, towards, np.nan)
            at = (rays * reach[..., None] - layout.origins_mm[panel]) @ layout.duals[panel].T
            hit = ((at >= 0) & (at < layout.sizes[panel])).all(axis=-1)
            fast, slow = (at[hit].astype(np.int64) * cells.shape[::-1] // layout.sizes[panel]).T
            window = np.s_[low[1] : high[1], low[0] : high[0]]
            values[window][hit] = np.fmax(values[window][hit], cells[slow, fast])
            covered[window] |= hit
        return values, covered


def _shrink_image(detector: Detector, image: NDArray[Any], cells: Integers) -> Iterator[Floats]:
    """Takes each cell's largest value, to keep a spot of one pixel, or NaN if all is masked."""
    for panel, pixels in enumerate(detector._layout.split("values", image)):
        values = pixels.astype(np.float32)
        for _, left, right, top, bottom in detector.masked[detector.masked[:, 0] == panel]:
            values[top:bottom, left:right] = np.nan
        for axis, count in ((1, cells[panel, 0]), (0, cells[panel, 1])):
            starts = -(-np.arange(count) * values.shape[axis] // count)
            values = np.fmax.reduceat(values, starts, axis=axis)
        yield values.astype(np.float64)


def _shrink_list(
    layout: Layout, pixels: Integers, values: Floats, cells: Integers
) -> Iterator[Floats]:
    """Works like `_shrink_image`, and gives NaN where no pixel is listed."""
    panel, slow, fast = layout.address(pixels)
    small = Layout(layout.origins_mm, layout.steps_mm, cells)
    x, y = (np.column_stack([fast, slow]) * cells[panel] // layout.sizes[panel]).T
    largest = np.full(small.first_pixels[-1], np.nan)
    np.fmax.at(largest, small.first_pixels[panel] + y * cells[panel, 0] + x, values)
    return small.split("values", largest)


def _darkness(values: Floats) -> Floats:
    """Maps values to 0 to 1, linearly for weak ones and logarithmically for strong ones."""
    values = np.maximum(values, 0)
    if not values.any():
        return values
    quartile, median = np.percentile(values, [25, 50])
    top = values.max()
    if (
        quartile > median / 4
    ):  # There is a background, which stays visible however strong the spots are.
        floor = 0.8 * np.percentile(values, 1)
        knee = median - floor
        top = np.clip(top - floor, 4 * knee, 30 * knee)
        values = np.maximum(values - floor, 0)
    else:
        knee = np.median(values[values > 1e-7 * top])
        top = min(top, 100 * knee)
    return np.asarray(np.minimum(np.arcsinh(values / knee) / np.arcsinh(top / knee), 1))


def _colours(values: Floats, covered: NDArray[np.bool_]) -> NDArray[np.uint8]:
    colours = np.where(covered[..., None], NO_VALUE, NO_PANEL).astype(np.uint8)
    known = np.isfinite(values)
    darkness = np.zeros(values.shape)
    darkness[known] = _darkness(values[known])
    # Strong spots spread to their neighbours, to stand out from noise.
    strong = np.pad(np.where(darkness > 0.8, darkness, 0), 1)
    for neighbour in (strong[:-2, 1:-1], strong[2:, 1:-1], strong[1:-1, :-2], strong[1:-1, 2:]):
        np.maximum(darkness, 0.8 * neighbour, out=darkness)
    colours[known] = np.rint(255 * (1 - darkness[known]))[:, None]
    return colours


def _draw_boxes(
    pen: "ImageDraw.ImageDraw", camera: _Camera, layout: Layout, shoeboxes: Whitelist
) -> None:
    if shoeboxes.boxes is None:
        raise InputError("shoeboxes has no boxes: give a whitelist of boxes, reflections or spots")
    boxes = layout.clip("shoeboxes", shoeboxes.boxes)
    boxes = boxes[has_pixels(boxes)]
    corners = boxes[:, [[1, 3], [2, 3], [2, 4], [1, 4]]] @ layout.steps_mm[boxes[:, 0]]
    outlines = camera.positions(layout.origins_mm[boxes[:, :1]] + corners)
    # The line goes outside the box, so that it hides no spot.
    outlines += 3 * unit(outlines - outlines.mean(axis=1, keepdims=True))
    for outline in outlines:
        pen.polygon(outline.ravel().tolist(), outline=_BOX)


def _draw_rings(pen: "ImageDraw.ImageDraw", camera: _Camera, layout: Layout, beam: Beam) -> None:
    wavelength_A = beam._mean_wavelength_A
    frame = _frame(unit(beam.direction if beam.directions is None else beam.directions.mean(0)))
    seen = np.arccos((unit(layout.grid_mm(9)) @ frame[2]).clip(-1, 1))
    azimuths = np.linspace(0, 2 * np.pi, 1441)
    around = np.column_stack([np.cos(azimuths), np.sin(azimuths)]) @ frame[:2]
    for two_theta in seen.min() + np.ptp(seen) * np.array([0.2, 0.42, 0.64, 0.86]):
        d_A = float(f"{wavelength_A / (2 * np.sin(two_theta / 2)):.2g}")
        angle = 2 * np.arcsin(min(wavelength_A / (2 * d_A), 1))
        points = camera.positions(np.cos(angle) * frame[2] + np.sin(angle) * around)
        for dash in np.lib.stride_tricks.sliding_window_view(points, (5, 2))[::8, 0]:
            if (np.abs(dash - camera.size / 2) < camera.size).all():
                pen.line(dash.ravel().tolist(), fill=_RING)
        inside = points[(np.abs(points / camera.size - 0.5) < 0.46).all(axis=1)]
        if len(inside):
            x, y = inside[np.argmax(inside @ (1, -1))]
            _label(pen, x, y, d_A, max(11, int(camera.size.max()) // 70))


def _label(pen: "ImageDraw.ImageDraw", x: float, y: float, d_A: float, height: int) -> None:
    from PIL import ImageFont

    font = ImageFont.load_default(height)
    pen.text((x, y), f"{d_A:g} A", _RING, font, "rs", stroke_width=2, stroke_fill="white")
    # Pillow's own font has no Å.
    pen.circle((x - font.getlength("A") / 2, y - 0.88 * height), height / 9, "white", _RING)
