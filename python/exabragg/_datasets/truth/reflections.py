"""The photons that each reflection puts on each panel in one shot.

The kernels that render the image sum them as they go, so spots that overlap keep their own.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from exabragg._simulation.result import Result, Watcher
from exabragg._simulation.shot import Shot
from exabragg._simulation.simulator import Simulator

ROW = np.dtype(
    [
        ("shot", "<i4"),
        ("lattice", "<i4"),
        ("miller_index", "<i4", 3),
        ("panel", "<i4"),
        ("box_px", "<i4", 4),
        ("centroid_px", "<f8", 2),
        ("photons", "<f8"),
        ("partiality", "<f8"),
        ("volume_factor", "<f8"),
        ("absorption_factor", "<f8"),
        ("damage_factor", "<f8"),
    ]
)
"""A row of the records, and a `ReflectionRow` of C++."""

Rows: TypeAlias = NDArray[np.void]


def render(
    simulator: Simulator, shot: Shot, watcher: Watcher | None = None, *, reflections: bool
) -> tuple[Result, Callable[[], Rows]]:
    """The image, and a function for any thread that waits for its rows, by lattice and index."""
    if not reflections:
        return simulator._render(shot, watcher), lambda: np.empty(0, ROW)
    image, read = simulator._render_with_table(shot, watcher)

    def rows() -> Rows:
        table = read().view(ROW)
        table["shot"] = shot.number
        return table

    return image, rows
