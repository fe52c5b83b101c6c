"""A detector as a reader gives it, before it is checked."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from exabragg._base.sensor import SensorArguments


@dataclass(frozen=True)
class PlainDetector:
    source: str
    """This says where the detector is from, as messages name it."""
    panels: list[dict[str, Any]]
    """The arguments of each `Panel`."""
    masked: ArrayLike
    sensor: SensorArguments
    energy_eV: float | None = None
    """This is the energy of the beam in the same file, if there is one."""
