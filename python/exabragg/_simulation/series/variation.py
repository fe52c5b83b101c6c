"""How the shots of a series differ from each other: the keys of [shots], checked."""

import difflib
import zlib
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from exabragg._base.checks import checked_seed, integer_within, number_within, refuse_unused
from exabragg._base.random import generator_for
from exabragg._base.values import instance, note, warn
from exabragg._experiment.noise import Noise
from exabragg._experiment.spectrum import ENERGIES_EV, Spectrum
from exabragg._native import _model
from exabragg._native._model import InputError
from exabragg._simulation.series.recorded import Placements, Record, read_records
from exabragg._simulation.series.variables import Range, Variable
from exabragg._simulation.shot import Shot, listed

_MOST_SHOTS = 1_000_000_000
_SEED_STRIDE = 0x9E3779B97F4A7C15
"""It is odd, and keeps the sums of small seeds far apart."""
_ONE_OR_THREE = ((), (3,))
CRYSTAL_ARGUMENTS = {
    "unit_cell": Range(*_model.CELL_EDGE_RANGE_A, ((6,),), tied=True),
    "rotation_deg": Range(-1e7, 1e7, ((3,),)),
    "cells": Range(*_model.CELLS_RANGE, ((3,),), tied=True),
    "domain_size_A": Range(*_model.DOMAIN_SIZE_RANGE_A, _ONE_OR_THREE),
    "mosaic_spread_deg": Range(0, 180, _ONE_OR_THREE),
    "illuminated_volume_um3": Range(0, 1e15),
    "scale": Range(*_model.SCALE_RANGE),
    "b_factor_A2": Range(*_model.B_FACTOR_RANGE_A2),
}
_OF_CRYSTALS = CRYSTAL_ARGUMENTS | {
    "orientation": Range(-1.001, 1.001, ((3, 3),)),
    "cell_scale": Range(0.1, 10, _ONE_OR_THREE),
    "lattices": Range(0, _model.MOST_LATTICES, whole=True),
    "d_min_A": Range(*_model.D_MIN_RANGE_A),
}
_OF_SHOTS = {
    "energy_eV": Range(*ENERGIES_EV),
    "intensity": Range(0, 1e30),
    "distance_mm": Range(1e-3, 1e7),
    "beam_centre_shift_mm": Range(*_model.POSITION_RANGE_MM, ((2,),)),
    "divergence_mrad": Range(0, 500, ((), (2,))),
}
BEAMSTOP_ARGUMENTS = {"beamstop_radius_mm": "radius_mm", "beamstop_position_mm": "position_mm"}
_OF_BEAMSTOPS = {
    "beamstop_radius_mm": Range(0, 1e4),
    "beamstop_position_mm": Range(*_model.POSITION_RANGE_MM, ((3,),)),
}
_CRYSTAL_SETTINGS = (
    "blank_fraction",
    "dose_MGy",
    "fading_A2_per_MGy",
    "file",
    "structure",
    "structures_GB",
)
_KEYS = [
    *_OF_CRYSTALS,
    *_OF_SHOTS,
    *_OF_BEAMSTOPS,
    *_CRYSTAL_SETTINGS,
    "background_scale",
    "spectrum",
]


class Variation:
    """The checked keys of [shots]. Checking them needs no amplitudes, which are slow to make.

    Args:
        template: The shot that the others vary.
        structures: The number of sets of amplitudes that shots choose from.
        is_series: Whether there is a [shots] table, so that a shot's number keys its noise.
        keys: Those of the [shots] table. Also `spectrum`: a list, or a function of a generator.

    Attributes:
        scan: The first frame's.
        structures_bytes: The memory for the amplitudes that are kept loaded.
        estimated: The arguments of a crystal that come from `records`.
        fading_A2: The B factor that each shot adds.
        most_lattices: In any one shot.
    """

    def __init__(
        self,
        template: Shot,
        structures: int,
        is_series: bool,
        /,
        *,
        count: int | None = None,
        seed: int = 0,
        **keys: Any,
    ) -> None:
        keys = {name: given for name, given in keys.items() if given is not None}
        _check_keys(keys, template)
        self._seed = checked_seed("shots.seed", seed)
        self.is_series = is_series
        self.records: list[Record] = []
        self.scan = template.scan
        self.placements: Placements | None = None
        if "file" in keys:
            self.records, scan, self.placements = read_records(keys.pop("file"))
            self.scan = self.scan or scan
            note("shots.file sets each shot's cell, orientation, wavelength and beam direction")
            if self.placements is not None:
                note("shots.file also moves the detector, since its stills have their own")
        elif count is None:
            raise InputError("shots.count is missing: add it")
        most = len(self.records) or _MOST_SHOTS
        self.count = integer_within("shots.count", most if count is None else count, 1, most)
        self.spectrum = _spectra(keys.pop("spectrum", None))
        self.blank_fraction = number_within(
            "shots.blank_fraction", keys.pop("blank_fraction", 0), 0, 1
        )
        self.fading_A2 = _fading_per_shot(keys, self.count)
        self.estimated = [
            name
            for name in ("domain_size_A", "mosaic_spread_deg")
            if _take_word(keys, name, "file")
        ]
        self.random_orientation = _take_word(keys, "orientation", "random")
        if structures < 2:
            refuse_unused("shots", "with one structure", structures_GB=keys.get("structures_GB"))
        budget_GB = number_within("shots.structures_GB", keys.pop("structures_GB", 4), 0, 1e6)
        self.structures_bytes = 1e9 * budget_GB
        if structures > 1:
            keys.setdefault("structure", {"uniform": [0, structures - 1]})
        ranges = _OF_CRYSTALS | _OF_SHOTS | _OF_BEAMSTOPS
        ranges["structure"] = Range(0, structures - 1, whole=True)
        ranges["background_scale"] = Range(0, 1e30, ((), (len(template.backgrounds),)))
        self.variables = {
            name: Variable(name, given, ranges[name], self.count) for name, given in keys.items()
        }
        lattices = self.variables.get("lattices")
        self.most_lattices = len(template.lattices) if lattices is None else int(lattices.highest)
        self.crystal_arguments = [name for name in CRYSTAL_ARGUMENTS if name in self.variables]
        self._check_combinations(template)

    @property
    def is_sweep(self) -> bool:
        """Whether each frame goes on from the last. In random orientations, none does."""
        return self.scan is not None and self.scan.width_deg != 0 and not self.random_orientation

    @cached_property
    def renews_random_crystals(self) -> bool:
        """Whether each shot draws a "random" crystal's orientation, since nothing else turns it."""
        turns = (self.variables.get(name) for name in ("orientation", "rotation_deg"))
        is_turned = self.random_orientation or self.is_sweep or bool(self.records)
        return not is_turned and all(each is None or each.is_fixed for each in turns)

    def noise_of(self, noise: Noise | None) -> Noise | None:
        """Gives series with different seeds independent noise. A seed of 0 changes nothing."""
        if noise is None or not self._seed:
            return noise
        return noise.replace(seed=(noise.seed + self._seed * _SEED_STRIDE) % (1 << 63))

    @property
    def moves_detector(self) -> bool:
        keys = self.variables.keys() & {"distance_mm", "beam_centre_shift_mm"}
        return bool(keys) or self.placements is not None

    @property
    def changes_energy(self) -> bool:
        return bool(self.spectrum or self.records or "energy_eV" in self.variables)

    def draws(self, number: int) -> "Draws":
        return Draws(
            self.variables, self._seed, number, self.records[number] if self.records else None
        )

    def _check_combinations(self, template: Shot) -> None:
        variables = self.variables
        turns = [variables[name] for name in ("orientation", "rotation_deg") if name in variables]
        scattered = self.random_orientation or any(each.is_random for each in turns)
        if self.most_lattices > len(template.lattices) and not scattered:
            raise InputError(
                f"shots.lattices: up to {self.most_lattices} would lie on top of each other; add "
                'shots.orientation = "random", or draw shots.rotation_deg'
            )
        for name in self.estimated:
            if not (self.records and all(record.estimates for record in self.records)):
                raise InputError(
                    f'shots.{name} = "file" needs a shots.file that has DIALS\'s estimates for '
                    "every still: give a value instead"
                )
        if self.records and (len(template.lattices) > 1 or template.beam.directions is not None):
            raise InputError(
                "shots.file gives each shot one crystal and one beam direction: give one "
                "[crystal], and beam.divergence_mrad in place of beam.directions"
            )


class Draws:
    """One shot's random numbers. Each key has its own stream, so adding a key changes no other."""

    def __init__(
        self, variables: Mapping[str, Variable], seed: int, number: int, record: Record | None
    ) -> None:
        self.number = number
        self.record = record
        self.seed = seed
        self._variables = variables
        self._generators: dict[str, np.random.Generator] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._variables

    def generator(self, name: str) -> np.random.Generator:
        if name not in self._generators:
            stream = (self.number, zlib.crc32(name.encode()))
            self._generators[name] = generator_for(self.seed, key=stream)
        return self._generators[name]

    def value(self, name: str, default: object = None) -> Any:
        if name not in self._variables:
            return default
        return self._variables[name].draw(self.generator(name), self.number)


def _check_keys(keys: dict[str, Any], template: Shot) -> None:
    """Refuses wrong keys, and removes a random orientation that has nothing to turn."""
    for name in keys.keys() - set(_KEYS):
        known = difflib.get_close_matches(name, _KEYS, n=1) or _KEYS
        raise InputError(f"shots.{name} is not a known key: did you mean {' or '.join(known)}?")
    if not template.lattices:
        if _take_word(keys, "orientation", "random"):
            warn("shots.orientation has no crystal to turn: every shot is background alone")
        given = {name: keys.get(name) for name in (*_OF_CRYSTALS, *_CRYSTAL_SETTINGS)}
        refuse_unused("shots", "without a crystal", **given)
    if template.beamstop is None:
        given = {name: keys.get(name) for name in _OF_BEAMSTOPS}
        refuse_unused("shots", "without a beamstop", **given)
    if not template.backgrounds:
        refuse_unused(
            "shots", "without a background", background_scale=keys.get("background_scale")
        )


def _take_word(keys: dict[str, Any], name: str, word: str) -> bool:
    """Removes a key that is given as `word`, and says whether it was."""
    if not isinstance(keys.get(name), str):
        return False
    if (given := keys.pop(name)) != word:
        raise InputError(f'shots.{name} = {given!r}: give "{word}", or numbers')
    return True


def _fading_per_shot(keys: dict[str, Any], count: int) -> float:
    """Removes the keys of radiation damage, and gives the B factor that each shot adds."""
    rate = keys.pop("fading_A2_per_MGy", None)
    if "dose_MGy" not in keys:
        refuse_unused("shots", "without shots.dose_MGy", fading_A2_per_MGy=rate)
    dose = number_within("shots.dose_MGy", keys.pop("dose_MGy", 0), 0, 1e6)
    fading = dose * number_within("shots.fading_A2_per_MGy", 1 if rate is None else rate, 0, 1e6)
    if fading * count > 5000:
        raise InputError(
            f"shots.dose_MGy = {dose}: the last shot's B factor would be {fading * count:g} Å²; "
            "give the dose of one shot"
        )
    return fading


def _spectra(given: Any) -> Callable[[np.random.Generator, int], Spectrum] | None:
    if given is None:
        return None
    if callable(given):
        return lambda generator, _: instance("shots.spectrum", given(generator), Spectrum)
    spectra = listed("shots.spectrum", given, Spectrum)
    if len({len(spectrum.weights) for spectrum in spectra}) != 1:
        raise InputError("shots.spectrum: give spectra that have one number of channels")
    return lambda _, number: spectra[number % len(spectra)]
