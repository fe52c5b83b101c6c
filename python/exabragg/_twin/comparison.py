"""Renders a twin's refined stills from its job, and holds them against the measured ones."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from exabragg._base.values import Floats, Integers
from exabragg._experiment.background_estimate import Estimator, Flags, Image
from exabragg._experiment.beam import Beam
from exabragg._experiment.detector import Detector
from exabragg._job.series import Series
from exabragg._twin.backgrounds import Backgrounds
from exabragg._twin.frames import Frame

_MOST_STILLS, _RINGS = 6, 20
_BRIGHT_DEVIATIONS = 5
_FEWEST_PHOTONS = 10_000
"""Rings are joined until each has so many, which their noise leaves known to 1 %."""


@dataclass(frozen=True)
class Still:
    """Arrays have the measured values in their first row, and the twin's in the second."""

    name: str
    ring_pixels: Integers
    """One pixel of each ring."""
    rings: Floats
    """The mean photons of the pixels in which neither image has a spot."""
    bright_pixels: Integers
    """They stand out in either image."""
    bright: Floats
    """Their photons above the background."""

    @property
    def background_error(self) -> float:
        measured, rendered = self.rings
        return float(np.abs(rendered / measured.clip(1e-9) - 1).max(initial=0))

    @property
    def correlation(self) -> float:
        varies = self.bright.shape[1] > 2 and self.bright.std(axis=1).all()
        return float(np.corrcoef(self.bright).flat[1]) if varies else np.nan


@dataclass(frozen=True)
class Comparison:
    stills: list[Still]
    detector: Detector
    beam: Beam
    usual: Still
    """The one whose correlation is the median."""
    images: tuple[Image, Image]
    """Its photons, as measured and in the twin."""


def _rings(fine: Integers, kept: Flags, images: tuple[Image, Image]) -> tuple[Integers, Floats]:
    pixels = np.flatnonzero(kept)
    rings = fine[pixels] * _RINGS // (fine.max() + 1)
    joined, number, total = np.zeros(_RINGS, np.int64), 0, 0.0
    for ring, photons in enumerate(np.bincount(rings, images[0][pixels], _RINGS)):
        joined[ring], total = number, total + photons
        if total >= _FEWEST_PHOTONS:
            number, total = number + 1, 0
    rings = joined.clip(max=max(number - 1, 0))[rings]
    counts = np.bincount(rings)
    middles = np.bincount(rings, fine[pixels]) / counts
    near = pixels[:: 1 + len(pixels) // 100_000]
    samples = near[np.abs(fine[near] - middles[:, np.newaxis]).argmin(axis=1)]
    return samples, np.array([np.bincount(rings, each[pixels]) / counts for each in images])


@contextmanager
def _without_notes() -> Iterator[None]:
    """Those of the job would name files that are about to move."""

    def refuse(_: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger("exabragg")
    logger.addFilter(refuse)
    try:
        yield
    finally:
        logger.removeFilter(refuse)


def _rendered(series: Series, shots: list[int]) -> tuple[Image, Image, Image, float]:
    """The photons of one image, its expected spots and background, and its read noise."""
    noise = series._plan.shot(shots[0]).noise
    assert noise is not None
    image, labels = series[shots[0]]
    counts, bragg, level = map(np.ravel, (image, labels["bragg"], labels["background"]))
    photons = np.where(counts < 0, np.nan, (counts - noise.offset) / noise.gain).astype(np.float32)
    for other in shots[1:]:  # Each further lattice of the image is a shot of its own.
        more = np.ravel(series[other][1]["bragg"])
        photons, bragg = photons + more, bragg + more
    return photons, bragg, level, noise.read_noise / noise.gain


def compare(
    job: Path, images: Integers, estimator: Estimator, frames: list[Frame], backgrounds: Backgrounds
) -> Comparison:
    """`images` has that of each of the job's shots, by its number in the file of pixels."""
    with _without_notes():
        series = Series.from_job(job, parts=["bragg", "background"])
    frames, stills = frames[:: -(-len(frames) // _MOST_STILLS)], []
    shots = [np.flatnonzero(images == frame.image).tolist() for frame in frames]
    for frame, own in zip(frames, shots, strict=True):
        photons, bragg, level, read_noise = _rendered(series, own)
        pair = frame.photons, photons
        valid = np.isfinite(frame.photons + photons) & (backgrounds.hot == 0)
        deviations = np.sqrt(level + (read_noise**2 + 1))
        bright = valid & (np.fmax(*pair) > level + _BRIGHT_DEVIATIONS * deviations)
        rings = _rings(estimator.rings, valid & frame.kept & (bragg < deviations), pair)
        excess = np.array([each[bright] - level[bright] for each in pair], float)
        stills.append(Still(frame.name, *rings, np.flatnonzero(bright), excess))
    shown = np.argsort([each.correlation for each in stills])[(len(stills) - 1) // 2]
    pair = frames[shown].photons, _rendered(series, shots[shown])[0]
    beam = series._plan.shot(shots[shown][0]).beam
    return Comparison(stills, series._plan.detector, beam, stills[shown], pair)
