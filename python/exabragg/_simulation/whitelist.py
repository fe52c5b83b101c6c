"""The pixels to render, where the whole detector is not wanted."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from exabragg._base.checks import Method, integer_within, number_within
from exabragg._base.layout import Layout, has_pixels
from exabragg._base.values import Integers, PathLike, instance, integers, warn
from exabragg._experiment.beam import Beam
from exabragg._experiment.crystal import Crystal
from exabragg._experiment.detector import Detector
from exabragg._experiment.scan import Scan
from exabragg._formats.refl import ReflectionTable
from exabragg._native._model import InputError, separated
from exabragg._simulation.prediction import predict
from exabragg._simulation.shot import Shot, listed


class Whitelist:
    """Flat pixel indices. They may be unsorted, repeat or be none; values come in their order.

    A whitelist that is made from a mask or from boxes lists each pixel once, in rising order.

    Attributes:
        pixels: The indices.
        boxes: Half-open rows of [panel, fast begin, fast end, slow begin, slow end], cut to their
            panels; None unless it was made from boxes, reflections or spots.
        miller_indices: Those of each box, where they are known.
    """

    pixels: Integers
    boxes: Integers | None = None
    miller_indices: Integers | None = None
    _layout: Layout | None = None

    def __init__(self, pixels: ArrayLike) -> None:
        vars(self).update(pixels=integers("pixels", pixels, -1))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a Whitelist cannot change: make a new one to set {name}")

    def __getstate__(self) -> dict[str, Any]:
        # A plain tuple keeps the name of a private class out of pickles.
        layout = self._layout
        return vars(self) | {
            "_layout": layout and (layout.origins_mm, layout.steps_mm, layout.sizes)
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        layout = state.get("_layout")
        vars(self).update(state, _layout=Layout(*layout) if isinstance(layout, tuple) else layout)

    def __len__(self) -> int:
        return len(self.pixels)

    def __repr__(self) -> str:
        boxes = "" if self.boxes is None else f" in {len(self.boxes)} boxes"
        return f"<Whitelist of {len(self)} pixels{boxes}>"

    @classmethod
    def from_mask(cls, mask: ArrayLike, detector: Detector) -> Self:
        """The pixels that are not zero in an image of the detector's shape."""
        image = np.asarray(mask)
        layout = instance("detector", detector, Detector)._layout
        panels = zip(layout.first_pixels, layout.split("whitelist.mask", image), strict=False)
        return cls(np.concatenate([first + np.flatnonzero(panel) for first, panel in panels]))

    @classmethod
    def from_boxes(cls, boxes: ArrayLike, detector: Detector, *, margin_px: int = 0) -> Self:
        """Rows of [panel, fast begin, fast end, slow begin, slow end].

        They may overlap, or overhang their panels. `margin_px` widens each box on every side.
        """
        key = "whitelist.boxes"
        return cls._of_boxes(key, integers(key, boxes, -1, 5, bits=32), None, detector, margin_px)

    @classmethod
    def from_reflections(
        cls,
        path: PathLike,
        detector: Detector,
        *,
        experiment: int | None = None,
        margin_px: int = 0,
    ) -> Self:
        """The shoeboxes of a DIALS .refl file, one box for each row.

        A rotation gives the pixels of all its images together. Pickled tables are not read.

        Args:
            path: A table with the columns `bbox` and `panel`.
            detector: The one that DIALS used.
            experiment: Takes only the rows with this `id`; all rows by default.
            margin_px: Widens each box on every side.
        """
        table = ReflectionTable("whitelist.reflections", path)
        rows = (
            slice(None) if experiment is None else table.rows_of("whitelist.experiment", experiment)
        )
        indices = table.miller_indices[rows] if "miller_index" in table else None
        return cls._of_boxes(table.source, table.boxes[rows], indices, detector, margin_px)

    @classmethod
    def from_spots(
        cls,
        detector: Detector,
        beam: Beam,
        crystal: Crystal | Sequence[Crystal],
        *,
        scan: Scan | None = None,
        method: Method = "auto",
        d_min_A: float | None = None,
        margin_px: int = 1,
    ) -> Self:
        """Boxes round the predicted spots, which hold all but about 1e-4 of the Bragg photons.

        The arguments are those of `Simulator.render`; `margin_px` widens each box on every side.

        Amplitudes are not consulted, so absent reflections and the direct beam have boxes too. A
        reflection has a box for each panel and each passage through the Ewald sphere. Round and
        square spots are cut at three times the square shape's first zero, with a warning.
        """
        instance("detector", detector, Detector)
        instance("beam", beam, Beam)
        if scan is not None:
            instance("scan", scan, Scan)
        if d_min_A is not None:
            d_min_A = number_within("sampling.d_min_A", d_min_A, 1e-3, 1e6)
        lattices = listed("crystal", crystal, Crystal)
        if not lattices:
            raise InputError("there is no crystal whose spots could be predicted: give one")
        if any(each.shape in ("round", "square") or each.diffuse for each in lattices):
            warn(
                "round and square spots, and diffuse halos, reach beyond any box: "
                "the predicted whitelist leaves their tails out"
            )
        lattices = tuple(map(Crystal._of, separated([each._described for each in lattices])))
        spots = predict(Shot(beam, lattices, scan=scan, d_min_A=d_min_A, method=method), detector)
        return cls._of_boxes("the spots", spots.boxes, spots.miller_indices, detector, margin_px)

    def split(self, values: ArrayLike) -> list[NDArray[Any]]:
        """Rendered values box by box, as [slow, fast] arrays in the order of `boxes`."""
        if self.boxes is None or self._layout is None:
            raise InputError(
                "this whitelist has no boxes: make it from boxes, reflections or spots"
            )
        flat = np.asarray(values)
        if flat.shape != self.pixels.shape:
            raise InputError(
                f"values has the shape {flat.shape}: give this whitelist's {len(self)}"
            )
        boxed = flat[np.searchsorted(self.pixels, self._layout.pixels_by_box(self.boxes))]
        shapes = (self.boxes[:, 2::2] - self.boxes[:, 1::2])[:, ::-1]
        pieces = np.split(boxed, np.cumsum(shapes.prod(axis=1)))[:-1]
        return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]

    @classmethod
    def _of_boxes(
        cls, key: str, boxes: Integers, indices: Integers | None, detector: Detector, margin_px: int
    ) -> Self:
        layout = instance("detector", detector, Detector)._layout
        margin = integer_within("whitelist.margin_px", margin_px, 0, 1_000_000)
        clipped = layout.clip(key, boxes, margin)
        if outside := np.count_nonzero(has_pixels(boxes) & ~has_pixels(clipped)):
            warn(f"{key}: {outside} of {len(boxes)} boxes miss their panel; is the detector right?")
        whitelist = cls(layout.pixels_once(clipped))
        vars(whitelist).update(
            boxes=integers(key, clipped, -1, 5),
            miller_indices=None if indices is None else integers(key, indices, -1, 3),
            _layout=layout,
        )
        return whitelist
