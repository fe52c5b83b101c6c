"""The numbers of samples that the discrete method needs, and those that it picks for "auto".

C++ finds how sharp the spots are, and picks the sub-pixels and the steps of a scan.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from exabragg._experiment.beam import MOST_FAN_STEPS
from exabragg._experiment.crystal import Crystal
from exabragg._experiment.detector import Detector
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._native import _model
from exabragg._native._model import COARSEST_STEP, MOST_ORIENTATIONS, MOST_SOURCES, InputError
from exabragg._simulation.advice import continuous_keys
from exabragg._simulation.method import has_counts
from exabragg._simulation.shot import Shot
from exabragg._simulation.source_sampling import channel_step, enough_directions

_COARSEST_SCATTER, _PICKED_SCATTER = 0.5, 0.1
"""The relative error of the outermost spots that comes from drawing few domains."""
_FEWEST_DOMAINS, _MOST_PICKED_DOMAINS = 50, 10_000
_WIDENING, _STRICT_WIDENING = 0.07, 0.014
"""The share by which a lit volume may add to a spot's variance: 5 % and 1 % in L2."""


class Shortfall(NamedTuple):
    key: str
    used: int
    remedy: str


class Counts:
    """Works out the samples of one shot."""

    def __init__(self, shot: Shot, detector: Detector, amplitudes: StructureFactors | None) -> None:
        self._shot, self._detector, self._amplitudes = shot, detector, amplitudes
        self._natives = detector._native, None if amplitudes is None else amplitudes._native
        self._has_tables = amplitudes is not None and amplitudes._has_several_tables
        self._bare = shot.native(detector, bare=True)
        self._spots = self._bare.sharpness(*self._natives)
        self._turn = max((each.turn for each in self._spots), default=0)
        self._ray = max((each.ray for each in self._spots if each.turn), default=0)

    def picked(self, *, strictly: bool) -> Shot:
        """The shot with a number for each "auto". It is refused if none will do.

        Args:
            strictly: Also refuses counts that would do, but are fewer than those aimed for.
        """
        shot, scan = self._shot, self._shot.scan
        self._refuse_lit_volumes(strictly)
        native = self._bare.settled(*self._natives)
        if scan is not None and scan.steps == "auto":
            scan = scan.replace(steps=native.steps)
        if strictly and (
            native.oversample == _model.MOST_PICKED_OVERSAMPLE
            or native.steps == _model.MOST_PICKED_STEPS
        ):
            raise InputError("the spots are too sharp for its sub-pixels or scan steps")
        room = MOST_ORIENTATIONS // (native.steps * max(len(self._spots), 1))
        lattices = tuple(
            self._with_domains(crystal, spots, min(room, _MOST_PICKED_DOMAINS), strictly)
            for crystal, spots in zip(shot.lattices, self._spots, strict=True)
        )
        counted = replace(shot, oversample=native.oversample, scan=scan, lattices=lattices)
        return self._with_sources(counted)

    def shortfalls(self) -> Iterator[Shortfall]:
        """Those of a shot whose counts are all numbers."""
        shot, beam = self._shot, self._shot.beam
        oversample, steps = self._bare.oversample, self._bare.steps
        turn = 0 if shot.scan is None else math.radians(abs(shot.scan.width_deg))
        all_domains = sum(len(crystal.mosaic_rotations) for crystal in shot.lattices)
        for crystal, spots in zip(shot.lattices, self._spots, strict=True):
            is_drawn = crystal.mosaic_domains is not None
            for key, used, least, most, most_picked in (
                (
                    "sampling.oversample",
                    oversample,
                    spots.pixel / COARSEST_STEP,
                    _model.MOST_OVERSAMPLE,
                    _model.MOST_PICKED_OVERSAMPLE,
                ),
                (
                    "scan.steps",
                    steps,
                    spots.turn * turn / COARSEST_STEP,
                    MOST_ORIENTATIONS // all_domains,
                    _model.MOST_PICKED_STEPS,
                ),
                (
                    "crystal.mosaic_domains" if is_drawn else "crystal.mosaic_rotations",
                    len(crystal.mosaic_rotations),
                    _domains(crystal, spots, _COARSEST_SCATTER),
                    MOST_ORIENTATIONS // (steps * len(self._spots)),
                    _MOST_PICKED_DOMAINS if is_drawn else 0,
                ),
            ):
                if used < least:
                    yield Shortfall(key, used, _remedy(math.ceil(least), most, most_picked))
        channels, directions = len(beam.wavelengths_A), beam._directions_of(beam._fan_steps)
        if (parts := self._channel_parts()) > shot.channel_parts:
            distinct = len(np.unique(beam.wavelengths_A))
            least = math.ceil(distinct * parts)
            width_eV = channel_step(beam) * beam.mean_energy_eV * distinct / least
            remedy = (
                f"give at least {least} over the same energies, with any channel_width_eV at "
                f"{width_eV:.3g} or less"
            )
            yield Shortfall("beam.spectrum.channels", distinct, _within(remedy, least * directions))
        if (least := enough_directions(beam, max(self._turn, self._ray))) > beam._fan_steps:
            sources = math.inf if least > MOST_FAN_STEPS else channels * beam._directions_of(least)
            remedy = _within(f"give at least {least}", sources)
            yield Shortfall("beam.divergence_steps", beam._fan_steps, remedy)

    def _channel_parts(self) -> float:
        return channel_step(self._shot.beam) * self._turn / COARSEST_STEP

    def _with_domains(
        self, crystal: Crystal, spots: _model.Sharpness, most: int, strictly: bool
    ) -> Crystal:
        if crystal.mosaic_domains != "auto":
            return crystal
        scatter = _PICKED_SCATTER if strictly else _COARSEST_SCATTER
        if (least := math.ceil(_domains(crystal, spots, scatter))) > most:
            raise InputError(
                f"crystal.mosaic_domains would have to be {least} for spots so sharp, and no more "
                f"than {most} is picked here: give smaller domains, or a number of your own"
                + self._other_way(strictly)
            )
        enough = max(math.ceil(_domains(crystal, spots, _PICKED_SCATTER)), _FEWEST_DOMAINS)
        return crystal.replace(mosaic_domains=max(min(enough, most), 1))

    def _with_sources(self, shot: Shot) -> Shot:
        """A table of amplitudes for each source fixes their number."""
        beam, parts = shot.beam, 1
        steps = beam._fan_steps
        if not self._has_tables:
            spectrum = beam.spectrum
            if spectrum is not None and (
                spectrum._picked_channels or not has_counts(self._shot, self._detector)
            ):
                parts = max(math.ceil(self._channel_parts()), 1)
            if beam.divergence_steps is None:
                steps = enough_directions(beam, max(self._turn, self._ray))
        sources = len(beam.wavelengths_A) * parts * beam._directions_of(steps)
        if (parts > 1 or steps > beam._fan_steps) and (
            steps > MOST_FAN_STEPS or sources > MOST_SOURCES
        ):
            raise InputError(
                f"beam.divergence_steps and beam.spectrum.channels would have to make {sources} "
                "sources for spots so sharp: give smaller domains, or numbers of your own"
            )
        if beam.divergence_mrad is not None and beam.divergence_steps is None:
            beam = beam.replace(divergence_steps=steps)
        return replace(shot, beam=beam, channel_parts=parts)

    def _refuse_lit_volumes(self, strictly: bool) -> None:
        """The discrete method scatters from a point."""
        widening = _STRICT_WIDENING if strictly else _WIDENING
        for crystal, spots in zip(self._shot.lattices, self._spots, strict=True):
            if spots.turn and (lit := crystal._lit_volume(self._shot.beam)) is not None:
                slant = min(spots.turn / spots.ray, 1)
                width = 1e-3 * max(lit.across_um, slant * lit.along_um) * spots.source
                if width**2 > widening * (1 + spots.pixel**2 / 12):
                    raise InputError(
                        f"crystal.illuminated_volume_um3 = {crystal.illuminated_volume_um3:g} "
                        "widens the spots, which the discrete method cannot render: give "
                        "crystal.illuminated_fwhm_um = 0 to scatter from a point"
                        + self._other_way(strictly)
                    )

    def _other_way(self, strictly: bool) -> str:
        """A shot is sampled strictly only where the continuous method misses its bound."""
        keys = None if strictly else continuous_keys(self._shot, self._detector, self._amplitudes)
        return f". Better, give {keys}" if keys else ""


def _domains(crystal: Crystal, spots: _model.Sharpness, scatter: float) -> float:
    return (spots.turn * crystal._mosaic_rms / scatter) ** 2 / 3


def _remedy(least: int, most: int, most_picked: int) -> str:
    """Names only a count that is allowed, and "auto" only where it would pick enough."""
    if least > most:
        return f"it would take {least}, over the limit of {most}: give smaller domains"
    return f"give at least {least}" + (', or "auto"' if least <= most_picked else "")


def _within(remedy: str, sources: float) -> str:
    if sources > MOST_SOURCES:
        return "enough would be over the limit on sources: give smaller domains"
    return remedy
