"""Warnings and refusals of experiments that can be rendered, but that nobody would mean."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from exabragg._base.values import instance, warn
from exabragg._experiment.beam import Beam
from exabragg._experiment.crystal import Crystal
from exabragg._experiment.lit_volume import fits_the_beam
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._native import _model
from exabragg._native._model import InputError
from exabragg._simulation.shot import Shot

_LOWEST_EV, _HIGHEST_EV = 200, 1e6
"""Diffraction is done between these, and its energies in keV are numbers below the first."""
_EDGE_TOLERANCE, _ANGLE_TOLERANCE_DEG = 0.1, 5
"""Crystals of one structure differ by a few per cent at most."""
_DARK_FRAMES = 20
_LEAST_SCALE_OF_A_SIZE = 100
"""A scale from this on counts the lit domains, as simtbx's does. A smaller one is a factor."""


class PlausibilityCheck:
    """Warns once of each kind of slip in the shots that use these amplitudes."""

    def __init__(self, amplitudes: StructureFactors | None) -> None:
        self._unit_cell = None if amplitudes is None else amplitudes.unit_cell
        self._unscaled = None if amplitudes is None else amplitudes._unscaled
        self._warned: set[str] = set()

    def check(self, shot: Shot) -> None:
        """It runs for every shot, so it keeps to plain numbers, which are quicker than arrays."""
        beam = instance("beam", shot.beam, Beam)
        if shot.lattices and self._unscaled is not None:
            raise InputError(self._unscaled)
        if beam._counts_photons:
            for crystal in shot.lattices:
                _require_size(crystal)
        self._warn_once("energy", _wrong_energy(beam))
        self._warn_once("volume", _wrong_volume(beam, shot.lattices))
        if self._unit_cell is not None:
            for crystal in shot.lattices:
                self._warn_once("cell", _wrong_cell(crystal._parameters, self._unit_cell))

    def _warn_once(self, kind: str, message: str | None) -> None:
        if message is not None and kind not in self._warned:
            self._warned.add(kind)
            warn(message)


def _require_size(crystal: Crystal) -> None:
    if crystal.illuminated_volume_um3 is None and crystal.scale < _LEAST_SCALE_OF_A_SIZE:
        native = crystal._native
        domain_um3 = native.cell_count() * abs(native.signed_volume_A3()) / 1e12
        raise InputError(
            "crystal.illuminated_volume_um3 is missing, and a beam of photons needs it: give the "
            f"volume of crystal in the beam. One mosaic domain has {domain_um3:.3g} µm³"
        )


def _wrong_energy(beam: Beam) -> str | None:
    for end in (0, -1):
        wavelength_A = beam.wavelengths_A.item(end)
        energy_eV = _model.EV_TIMES_A / wavelength_A
        if not _LOWEST_EV <= energy_eV <= _HIGHEST_EV:
            found = f"the beam has photons of {energy_eV:.6g} eV ({wavelength_A:.4g} Å)"
            if energy_eV > _HIGHEST_EV:
                return f"{found}, far beyond X-rays: give energies in eV, and wavelengths in Å"
            return (
                f"{found}, too soft for diffraction: give wavelengths in Å, and energies in eV, "
                f"so that {energy_eV:.6g} keV is energy_eV = {1000 * energy_eV:.6g}"
            )
    return None


def _wrong_volume(beam: Beam, lattices: tuple[Crystal, ...]) -> str | None:
    if beam.spot_size_um is None:
        return None
    width, height = beam.spot_size_um.tolist()
    volume = max((crystal.illuminated_volume_um3 or 0 for crystal in lattices), default=0)
    if fits_the_beam(volume, width, height):
        return None
    return (
        f"crystal.illuminated_volume_um3 = {volume:g} would be {volume / width / height / 1e3:.3g} "
        f"mm of crystal along a beam of {width:g} x {height:g} µm, so the spots are too bright: "
        f"give only the part in the beam, which is {width * height:g} µm² times its thickness"
    )


@lru_cache(maxsize=16)
def _wrong_cell(found: tuple[float, ...], expected: tuple[float, ...]) -> str | None:
    if all(
        abs(found[i] / expected[i] - 1) <= _EDGE_TOLERANCE
        and abs(found[i + 3] - expected[i + 3]) <= _ANGLE_TOLERANCE_DEG
        for i in range(3)
    ):
        return None
    cells = [f"[{', '.join(f'{value:.6g}' for value in cell)}]" for cell in (found, expected)]
    return (
        f"the crystal's cell {cells[0]} is far from that of the amplitudes, so they belong to "
        f"another crystal or setting: give crystal.unit_cell = {cells[1]}, or other amplitudes"
    )


class DarkImages:
    """Warns if no photon is in any of a run's first images. Shots that are blank do not count."""

    def __init__(self) -> None:
        self._dark: list[Shot] = []
        self._settled = False

    def see(self, shot: Shot, image: ArrayLike) -> None:
        """Any thread may call this. Once it is settled, no image is brought to the host."""
        if self._settled or not (shot.lattices or shot.backgrounds):
            return
        if (values := np.asarray(image)).size:
            if _is_dark(shot, values):
                self._dark.append(shot)
            else:
                self._settled = True

    def warn_if_certain(self) -> None:
        """For a series that goes on: a few frames of a thin slice or a small cell may be dark."""
        if len(self._dark) >= _DARK_FRAMES:
            self.warn_if_dark()

    def warn_if_dark(self) -> None:
        if self._dark and not self._settled:
            self._settled = True
            shot, count = self._dark[0], len(self._dark)
            which = "the image has" if count == 1 else f"the first {count} images have"
            noisy = shot.noise is not None and shot.noise.read_noise > 0
            warn(f"{which} no photon{' above the read noise' if noisy else ''}: {remedy(shot)}")


def _is_dark(shot: Shot, values: NDArray[Any]) -> bool:
    noise = shot.noise
    if noise is None:
        return bool(values.sum(dtype=np.float64) < 1)
    rounded = noise.offset + 0.5
    if values.max() > rounded + 7 * noise.read_noise:
        return False
    measured = values >= 0
    excess = values.sum(where=measured, dtype=np.float64) - rounded * measured.sum()
    return bool(excess <= noise.read_noise / 2 * measured.sum())


def remedy(shot: Shot) -> str:
    """The likeliest reason that a shot has no photon."""
    if shot.beam.fluence_per_m2 * 1e-12 < 1:
        return (
            f"the beam has {shot.beam.fluence_per_m2:.3g} photons/m²; raise beam.photons or "
            "beam.fluence_per_m2"
        )
    if any(each.illuminated_volume_um3 is None and each.scale == 1 for each in shot.lattices):
        return "only one mosaic domain is in the beam; give crystal.illuminated_volume_um3"
    return (
        "see that the beam and the sample are strong enough, and that the pixels lie outside the "
        "beamstop's shadow and within the resolution; `exabragg check` prints what was understood"
    )
