"""Settles a shot's method and its numbers of samples."""

import math
from dataclasses import replace

from exabragg._base.checks import count_or_auto
from exabragg._base.values import instance, warn
from exabragg._experiment.beam import Beam
from exabragg._experiment.detector import Detector
from exabragg._experiment.scan import Scan
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._native._model import MOST_OVERSAMPLE, InputError
from exabragg._simulation.advice import continuous_keys
from exabragg._simulation.counts import Counts
from exabragg._simulation.method import is_sampled, lacks_no_count
from exabragg._simulation.shot import Shot


class Sampling:
    """Settles "auto", and warns once of each way in which a given choice is too coarse."""

    def __init__(self, detector: Detector, amplitudes: StructureFactors | None) -> None:
        self._detector = detector
        self._amplitudes = amplitudes
        self._natives = detector._native, None if amplitudes is None else amplitudes._native
        self._warned: set[str] = set()
        self._last_checked: object = None

    def settle(self, shot: Shot) -> Shot:
        """`shot`, with a method, and a number for each "auto" that the method needs one for."""
        instance("beam", shot.beam, Beam)
        if shot.scan is not None:
            instance("scan", shot.scan, Scan)
        count_or_auto("sampling.oversample", shot.oversample, MOST_OVERSAMPLE)
        if is_sampled(shot, self._detector):
            return self._sampled(shot, strictly=False)
        integrated = shot if shot.method == "continuous" else replace(shot, method="continuous")
        native = integrated.native(self._detector)
        if (cause := native.beyond_the_bound(*self._natives)) is None:
            return integrated
        doubt = f"the continuous method may be over 1 % off, because {cause}"
        # What is wrong in any case needs no word on the bound.
        native.validate(*self._natives)
        if shot.method == "continuous":
            if self._is_new("bound"):
                warn(
                    f'{doubt}; compare some spots with sampling.method = "discrete", finely sampled'
                )
            return shot
        try:
            return self._sampled(shot, strictly=True)
        except InputError as error:
            raise InputError(
                f'{doubt}: give sampling.method = "continuous" to accept that. The discrete method '
                f"cannot take its place, since {error}"
            ) from None

    def _sampled(self, shot: Shot, *, strictly: bool) -> Shot:
        if shot.method != "discrete":
            shot = replace(shot, method="discrete")
        # A loop over orientations and spectra pays for the checks once.
        if lacks_no_count(shot) and _settings(shot) == self._last_checked:
            return shot
        shot = Counts(shot, self._detector, self._amplitudes).picked(strictly=strictly)
        if strictly:
            shot.native(self._detector).validate(*self._natives)
        if (settings := _settings(shot)) != self._last_checked:
            for key, used, remedy in Counts(shot, self._detector, self._amplitudes).shortfalls():
                if self._is_new(key):
                    keys = continuous_keys(shot, self._detector, self._amplitudes)
                    warn(
                        f"sampling is too coarse for the spots: {key} has {used}, so single spots "
                        f"may be too bright or too faint; {remedy}"
                        + (f". Better, give {keys}" if keys else "")
                    )
            self._last_checked = settings
        return shot

    def _is_new(self, warning: str) -> bool:
        is_new = warning not in self._warned
        self._warned.add(warning)
        return is_new


def _settings(shot: Shot) -> list[object]:
    """What the check depends on, apart from the cell and the spectrum's detail."""
    scan = shot.scan
    settings: list[object] = [shot.oversample, shot.d_min_A]
    settings.append(scan and (scan.steps, scan.width_deg))
    beam, wavelengths_A = shot.beam, shot.beam.wavelengths_A
    band = abs(wavelengths_A.item(-1) / wavelengths_A.item(0) - 1)
    settings += [
        int(10 * wavelengths_A.item(0)),
        len(wavelengths_A),
        int(4 * math.log(band + 1e-9)),
    ]
    divergence = beam.divergence_mrad
    settings.append(None if divergence is None else [*divergence.tolist(), beam.divergence_steps])
    for crystal in shot.lattices:
        for triple in (crystal.cells, crystal.domain_size_A, crystal.mosaic_spread_deg):
            settings.append(None if triple is None else triple.tolist())
        settings.append(len(crystal.mosaic_rotations))
        settings.append(crystal._lit_volume(beam))
    return settings
