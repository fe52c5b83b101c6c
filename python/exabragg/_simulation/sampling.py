"""How finely pixels, scans and mosaics must be sampled for the spots that a shot has.

A spot is about a Gaussian of width σ in reciprocal space. Samples 2σ apart miss its sum by up to
1.4 % along each axis, and samples 0.6σ apart miss single pixels by about 2 %. The smoothing that a
bandwidth or a mosaic adds is not counted, so the estimates err on the fine side.
"""

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from exabragg._base.checks import count_or_auto, number_within
from exabragg._base.layout import unit
from exabragg._base.values import Floats, instance, numbers, warn
from exabragg._experiment.beam import Beam
from exabragg._experiment.crystal import Crystal
from exabragg._experiment.detector import Detector
from exabragg._experiment.scan import Scan
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._native._model import D_MIN_RANGE_A, GAUSS_WIDTH2, MOST_ORIENTATIONS, MOST_OVERSAMPLE
from exabragg._simulation.advice import continuous_keys
from exabragg._simulation.linearity import beyond_the_bound
from exabragg._simulation.shot import Shot
from exabragg._simulation.source_sampling import coarse_sources

_SIGMA_RHO = math.sqrt(GAUSS_WIDTH2) / 2
"""The width of L² in ρ, for the Gaussian shape."""
_COARSEST_STEP, _AUTO_STEP = 2.0, 0.6
"""In units of σ."""
_COARSEST_SCATTER, _AUTO_SCATTER = 0.5, 0.1
"""The relative error of the outermost spots that comes from drawing few domains."""
_FEWEST_DOMAINS = 50
_MOST_AUTO = {"oversample": 50, "steps": 10_000, "domains": 10_000}


@dataclass(frozen=True)
class _Blur:
    """How far a pixel, the scan and the mosaic smear the spots of one lattice, in units of σ."""

    pixel: float
    scan: float
    mosaic: float
    reach: float = 0
    """1/d of the outermost spot."""
    wavenumber: float = 0

    def domains(self, scatter: float) -> float:
        return (self.mosaic / scatter) ** 2 / 3


class Sampling:
    """Settles "auto", and warns once of each way in which a method is too coarse for a shot."""

    def __init__(self, detector: Detector, amplitudes: StructureFactors | None) -> None:
        self._detector = detector
        self._amplitudes = amplitudes
        self._warned: set[str] = set()
        self._last_checked: object = None

    def settle(self, shot: Shot) -> Shot:
        """`shot`, with a number for each "auto" that its method needs one for."""
        instance("beam", shot.beam, Beam)
        if shot.scan is not None:
            instance("scan", shot.scan, Scan)
        if shot.method == "continuous":
            self._warn_if_beyond_the_bound(shot)
            return shot
        counts = [shot.oversample, 1 if shot.scan is None else shot.scan.steps]
        counts += [crystal.mosaic_domains or 1 for crystal in shot.lattices]
        given = shot
        if any(isinstance(count, str) for count in counts):
            shot = self._with_enough(shot)
        # A loop over orientations and spectra pays for the check once.
        settings = _settings(shot)
        if settings != self._last_checked:
            self._warn_if_coarse(shot, given)
            self._last_checked = settings
        return shot

    def _warn_if_beyond_the_bound(self, shot: Shot) -> None:
        settings = _settings(shot)
        if settings == self._last_checked:
            return
        self._last_checked = settings
        lit = [blur for blur in self._blurs(shot) if blur.reach]
        if not lit or self._amplitudes is None:
            return
        sin_theta = max(blur.reach / (2 * blur.wavenumber) for blur in lit)
        for kind, cause in beyond_the_bound(shot, sin_theta, self._detector):
            if kind not in self._warned:
                # What is refused needs no warning.
                detector = self._detector._for(shot.method)
                shot.native(detector).validate(detector._native, self._amplitudes._native)
                self._warned.add(kind)
                warn(
                    f"the continuous method may be over 1 % off, because {cause}; compare a few "
                    'spots with sampling.method = "discrete", finely sampled'
                )

    def _with_enough(self, shot: Shot) -> Shot:
        blurs, scan = self._blurs(shot), shot.scan
        if count_or_auto("sampling.oversample", shot.oversample, MOST_OVERSAMPLE) == "auto":
            widest = max((blur.pixel for blur in blurs), default=0)
            shot = replace(shot, oversample=_picked("oversample", widest / _AUTO_STEP))
        if scan is not None and scan.steps == "auto":
            widest = max((blur.scan for blur in blurs), default=0)
            scan = scan.replace(steps=_picked("steps", widest / _AUTO_STEP))
        room = MOST_ORIENTATIONS // (_steps(replace(shot, scan=scan)) * max(len(blurs), 1))
        lattices = []
        for crystal, blur in zip(shot.lattices, blurs, strict=True):
            if crystal.mosaic_domains == "auto":
                enough = _picked("domains", max(blur.domains(_AUTO_SCATTER), _FEWEST_DOMAINS))
                crystal = crystal.replace(mosaic_domains=max(min(enough, room), 1))
            lattices.append(crystal)
        return replace(shot, scan=scan, lattices=tuple(lattices))

    def _warn_if_coarse(self, shot: Shot, given: Shot) -> None:
        """`given` is the shot before its "auto"s were settled."""
        oversample = int(count_or_auto("sampling.oversample", shot.oversample, MOST_OVERSAMPLE))
        blurs = self._blurs(shot)
        all_domains = sum(len(crystal.mosaic_rotations) for crystal in shot.lattices)
        for crystal, asked, blur in zip(shot.lattices, given.lattices, blurs, strict=True):
            domains = "mosaic_rotations" if crystal.mosaic_domains is None else "mosaic_domains"
            for key, count, used, least, most in (
                (
                    "sampling.oversample",
                    given.oversample,
                    oversample,
                    blur.pixel / _COARSEST_STEP,
                    MOST_OVERSAMPLE,
                ),
                (
                    "scan.steps",
                    given.scan and given.scan.steps,
                    _steps(shot),
                    blur.scan / _COARSEST_STEP,
                    MOST_ORIENTATIONS // all_domains,
                ),
                (
                    f"crystal.{domains}",
                    asked.mosaic_domains,
                    len(crystal.mosaic_rotations),
                    blur.domains(_COARSEST_SCATTER),
                    MOST_ORIENTATIONS // (_steps(shot) * len(blurs)),
                ),
            ):
                if used < least:
                    picked = ', the most that "auto" picks here' if count == "auto" else ""
                    remedy = _remedy(key, count, math.ceil(least), most)
                    self._warn(shot, key, f"{used}{picked}", remedy)
        if reach := max((blur.reach for blur in blurs), default=0):
            angle = _COARSEST_STEP / max(reach, *(blur.wavenumber for blur in blurs))
            for key, used, remedy in coarse_sources(shot.beam, _COARSEST_STEP / reach, angle):
                self._warn(shot, key, str(used), remedy)

    def _warn(self, shot: Shot, key: str, used: str, remedy: str) -> None:
        if key not in self._warned:
            self._warned.add(key)
            if keys := continuous_keys(shot, self._detector, self._amplitudes):
                remedy += f". Better, give {keys}"
            warn(
                f"sampling is too coarse for the spots: {key} has {used}, so single spots may be "
                f"too bright or too faint; {remedy}"
            )

    def _blurs(self, shot: Shot) -> list[_Blur]:
        if not shot.lattices or self._amplitudes is None:
            return [_Blur(0, 0, 0)] * len(shot.lattices)
        shift = numbers("detector_shift_mm", shot.detector_shift_mm, 3)
        pixel_angle, corners = self._seen_from(-shift) if shift.any() else self._seen_from_sample
        beam = shot.beam
        forward = beam.direction if beam.directions is None else beam.directions[0]
        cosine = float((corners @ forward).min()) / math.hypot(*forward)
        wavenumber = 1 / float(beam.wavelengths_A.min())
        reach = wavenumber * math.sqrt(max(2 - 2 * cosine, 0))
        if shot.d_min_A is not None:
            reach = min(reach, 1 / number_within("sampling.d_min_A", shot.d_min_A, *D_MIN_RANGE_A))
        turn = 0 if shot.scan is None else math.radians(abs(shot.scan.width_deg))
        blurs = []
        for crystal in shot.lattices:
            sigma = _SIGMA_RHO / crystal._domain_extremes_A[1]
            if crystal.shape == "tophat":  # Its hard edge converges more slowly.
                sigma /= 3
            outermost = min(reach, self._listed_reach(crystal)) / sigma
            pixel = pixel_angle * wavenumber / sigma
            blurs.append(
                _Blur(
                    pixel,
                    outermost * turn,
                    outermost * crystal._mosaic_rms,
                    outermost,
                    wavenumber / sigma,
                )
            )
        return blurs

    def _listed_reach(self, crystal: Crystal) -> float:
        """About 1/d of the outermost reflection that has an amplitude."""
        return float((self._highest_indices / np.linalg.norm(crystal._cell, axis=1)).max())

    @cached_property
    def _highest_indices(self) -> Floats:
        assert self._amplitudes is not None
        indices = self._amplitudes.indices
        return np.array([np.abs(column).max(initial=0) for column in indices.T], dtype=float)

    @cached_property
    def _corners_mm(self) -> Floats:
        return self._detector._layout.grid_mm().reshape(-1, 3)

    @cached_property
    def _seen_from_sample(self) -> tuple[float, Floats]:
        return self._seen_from(np.zeros(3))

    def _seen_from(self, point_mm: Floats) -> tuple[float, Floats]:
        """The largest angle that a pixel subtends, and the directions of the panels' corners."""
        layout = self._detector._layout
        origins = layout.origins_mm - point_mm
        foot = np.vecdot(layout.duals, -origins[:, np.newaxis]).clip(0, layout.sizes)
        nearest = origins + np.einsum("pe,pej->pj", foot, layout.steps_mm)
        distances = np.linalg.norm(nearest, axis=1).clip(min=1e-6)
        angle = (np.linalg.norm(layout.steps_mm, axis=2).max(axis=1) / distances).max()
        return float(angle), unit(self._corners_mm - point_mm)


def _remedy(key: str, given: object, least: int, most: int) -> str:
    """Names only a count that is allowed, and "auto" only where it would pick enough."""
    if least > most:
        return f"it would take {least}, over the limit of {most}: give smaller domains"
    by_auto = _MOST_AUTO.get(re.split(r"[._]", key)[-1], 0)
    auto = ', or "auto"' if given != "auto" and least <= by_auto else ""
    return f"give at least {least}{auto}"


def _picked(name: str, enough: float) -> int:
    return max(math.ceil(min(enough, _MOST_AUTO[name])), 1)


def _steps(shot: Shot) -> int:
    return 1 if shot.scan is None else int(shot.scan.steps)


def _settings(shot: Shot) -> list[object]:
    """What the check depends on, apart from the cell and the spectrum's detail."""
    scan = shot.scan
    settings: list[object] = [shot.method, shot.oversample, shot.d_min_A]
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
        if shot.method == "discrete":
            settings.append(len(crystal.mosaic_rotations))
    return settings
