"""The sensor of a detector, as readers and users give it."""

from typing import TypedDict

from exabragg._base.checks import Count


class SensorArguments(TypedDict, total=False):
    """The arguments of `Detector` that describe its sensor, and the air before it."""

    thickness_mm: float
    material: str | None
    attenuation_length_mm: float | None
    layers: Count
    air_absorption: bool
    integrating: bool
    threshold_eV: float | None
