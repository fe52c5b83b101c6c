"""A detector as a reader gives it, before it is checked."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from exabragg._base.sensor import Sensor


@dataclass(frozen=True)
class PlainDetector:
    source: str
    """Where it is from, as messages name it."""
    panels: list[dict[str, Any]]
    """The arguments of each `Panel`."""
    masked: ArrayLike
    sensor: Sensor
    energy_eV: float | None = None
    """That of the source's own beam."""
