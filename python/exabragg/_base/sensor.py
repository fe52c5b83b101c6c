"""Absorption by sensors and by air."""

from typing import TypedDict

from exabragg._base.checks import Count
from exabragg._native._model import InputError

# These are cctbx's, in g/cm³, so that DIALS corrects for the parallax that is simulated.
_DENSITIES = {"Si": 2.33, "CdTe": 6.2, "GaAs": 5.32}
AIR_DENSITY_G_PER_M3 = 1205
"""This is the density of dry air at 20 °C and one atmosphere."""
_SPELLINGS = {name.lower(): name for name in _DENSITIES} | {"silicon": "Si"}
ENERGIES_WITH_DATA_eV = (200, 800_000)
# Layers are counted for this energy where the beam is not known; a higher one needs no more.
LOW_ENERGY_eV = 7000.0


class SensorArguments(TypedDict, total=False):
    """The arguments of `Detector` that describe its sensor, and the air before it."""

    thickness_mm: float
    material: str | None
    attenuation_length_mm: float | None
    layers: Count
    air_absorption: bool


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
    """Gives 1/μ in mm, from xraylib's total cross-sections."""
    setting, remedy = f"detector.material = {material!r}", "give detector.attenuation_length_mm"
    return 10 / (_cross_section(material, energy_eV, setting, remedy) * _DENSITIES[material])


def air_attenuation_per_mm(energy_eV: float) -> float:
    """Gives the μ of dry air, from the same cross-sections and NIST's composition."""
    air = "Air, Dry (near sea level)"
    cm2_per_g = _cross_section(air, energy_eV, "detector.air_absorption", "turn it off")
    return cm2_per_g * AIR_DENSITY_G_PER_M3 * 1e-7


def _cross_section(compound: str, energy_eV: float, setting: str, remedy: str) -> float:
    """Gives μ/ρ in cm²/g. The last two arguments word the refusal of an energy without data."""
    import xraylib

    if not ENERGIES_WITH_DATA_eV[0] <= energy_eV <= ENERGIES_WITH_DATA_eV[1]:
        raise InputError(f"{setting} has no data at {energy_eV:.6g} eV: {remedy}")
    return float(xraylib.CS_Total_CP(compound, energy_eV / 1000))
