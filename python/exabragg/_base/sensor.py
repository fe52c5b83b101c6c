"""Sensor materials, and how finely a sensor must be sampled in depth."""

from typing import TypedDict

import numpy as np

from exabragg._base.checks import Count
from exabragg._base.layout import Layout, unit
from exabragg._native._model import InputError

# In g/cm³, as cctbx has them, so that DIALS corrects for the parallax that is simulated.
_DENSITIES = {"Si": 2.33, "CdTe": 6.2, "GaAs": 5.32}
_SPELLINGS = {name.lower(): name for name in _DENSITIES} | {"silicon": "Si"}
_ENERGIES_eV = (200, 800_000)
_MOST_LAYERS = 32
# Layers are counted for this energy where the beam is not known; a higher one needs no more.
LOW_ENERGY_eV = 7000.0


class Sensor(TypedDict, total=False):
    """The arguments of `Detector` that describe its sensor."""

    thickness_mm: float
    material: str | None
    attenuation_length_mm: float | None
    layers: Count


def known_material(name: object) -> str | None:
    """The material's formula, if it is one that is known."""
    return _SPELLINGS.get(str(name).strip().lower())


def material_named(name: str) -> str:
    if (material := known_material(name)) is None:
        raise InputError(
            f"detector.material = {name!r}: give one of {', '.join(_DENSITIES)}, "
            "or attenuation_length_mm in its place"
        )
    return material


def attenuation_length(material: str, energy_eV: float) -> float:
    """1/μ in mm, from xraylib's total cross-sections."""
    import xraylib

    if not _ENERGIES_eV[0] <= energy_eV <= _ENERGIES_eV[1]:
        raise InputError(
            f"detector.material = {material!r} has no data at {energy_eV:.6g} eV: "
            "give detector.attenuation_length_mm"
        )
    return 10 / float(xraylib.CS_Total_CP(material, energy_eV / 1000) * _DENSITIES[material])


def enough_layers(layout: Layout, thickness_mm: float, attenuation_length_mm: float) -> int:
    """The fewest that, for the most oblique ray, draw an unbroken streak with the right centroid.

    Layers lie at most one pixel apart across the face, and counting each layer's photons at its
    middle moves their centroid by at most 0.05 pixel.
    """
    cos = np.vecdot(unit(layout.grid_mm()), layout.normals[:, None, None]).min(axis=(1, 2))
    pixels_per_mm_of_depth = (
        np.sqrt(1 - cos**2) / cos / np.linalg.norm(layout.steps_mm, axis=2).min(1)
    )
    length = attenuation_length_mm * cos
    for layers in range(1, _MOST_LAYERS):
        step = thickness_mm / layers
        error = step / 2 / np.tanh(step / 2 / length) - length
        if (np.maximum(step, error / 0.05) * pixels_per_mm_of_depth <= 1).all():
            return layers
    return _MOST_LAYERS
