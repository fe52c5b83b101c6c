"""The photons that each reflection puts on each panel in one shot.

The kernels that render the image sum them as they go, so spots that overlap keep their own.
"""

from collections.abc import Callable

import numpy as np

from exabragg._simulation.reflections import ROW, Rows
from exabragg._simulation.result import Result, Watcher
from exabragg._simulation.shot import Shot
from exabragg._simulation.simulator import Simulator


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
