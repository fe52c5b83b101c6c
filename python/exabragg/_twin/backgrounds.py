"""The measured background, as a few images of which each still has its own mixture."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from exabragg._base.layout import ranges
from exabragg._base.progress import Progress
from exabragg._base.values import Floats, Integers
from exabragg._experiment.background_estimate import Flags, Image
from exabragg._refine.pixel_file import Pixels
from exabragg._refine.state import State
from exabragg._twin.frames import Frame, MeasuredFrames

_RINGS = 40
_MOST_IMAGES, _CLOSE = 6, 0.025
"""A frame's own background is added while the others miss one of its rings by over this share."""
_FEWEST_FOR_HOT = 3
_ALONE, _ALONE_DEVIATIONS = 5, 20
_USUALLY = 0.75
"""A pixel is bad if it is not valid in more than this share of the frames."""


@dataclass(frozen=True)
class Backgrounds:
    images: list[Image]
    scales: Floats
    """These are [image of the file of pixels, one of `images`]."""
    hot: Image
    """The photons that hot pixels count beyond the background."""
    bad: Flags


class _Mixer:
    """Fits mixtures of images to the rings of frames."""

    def __init__(self, fine_rings: Integers, mean: Image) -> None:
        self._rings = (fine_rings * _RINGS // (fine_rings.max() + 1)).astype(np.uint8)
        self.images = [mean]

    def fit(self, pixels: Integers | Flags, photons: Image) -> tuple[Floats, float]:
        """Gives the images' factors, and the greatest error of a ring beyond its noise."""
        rings = self._rings[pixels]
        found = np.bincount(rings, photons, _RINGS)
        sums = np.transpose([np.bincount(rings, each[pixels], _RINGS) for each in self.images])
        if not sums.sum() > 0:
            return np.eye(len(self.images))[0], 0
        levels = np.maximum(found, 0.1 * sums[:, 0])
        deviations = np.sqrt(levels + 1 + (_CLOSE / 2 * levels) ** 2)
        factors = optimize.nnls(sums / deviations[:, np.newaxis], found / deviations)[0]
        misses = np.abs(sums @ factors - found) - 3 * np.sqrt(levels + 1)
        return factors, float((misses / (levels + 1)).max())


def _hot_pixels(frames: list[Frame], mean: Image, read_noise: float) -> Image:
    """They stand out in every frame.

    So would the spots of a scan across one crystal. Those have boxes, and light their neighbours.
    """
    least, sums = np.full(len(mean), np.inf, np.float32), np.zeros(len(mean), np.float32)
    seen, clear = np.zeros((2, len(mean)), np.uint8)
    for frame in frames:
        scale = _brightness(frame, mean)
        excess, valid = frame.photons - scale * mean, np.isfinite(frame.photons)
        np.fmin(least, excess - 3 * np.sqrt(scale * mean + read_noise**2) - 2, out=least)
        sums += np.where(valid, excess, 0)
        seen += valid
        valid[frame.boxed] = False
        clear += valid
    steady = (least > 0) & (seen >= _FEWEST_FOR_HOT)
    alone = ~np.roll(steady, 1) & ~np.roll(steady, -1)
    hot = steady & (clear >= np.where(alone, 1, _FEWEST_FOR_HOT))
    return np.asarray(sums / seen.clip(1) * hot)


def _flickering(frames: list[Frame]) -> Flags:
    """They far outshine their neighbours in several frames, of which one has no box there."""
    counts, unboxed = np.zeros_like(frames[0].kept, np.uint8), np.zeros_like(frames[0].kept)
    for frame in frames:
        pixels = np.flatnonzero(~frame.kept[1:-1]) + 1
        before, own, after = (frame.photons[pixels + step] for step in (-1, 0, 1))
        beside = np.fmax(before, after).clip(0) + 1
        alone = pixels[own > _ALONE * beside + _ALONE_DEVIATIONS * np.sqrt(beside)]
        counts[alone] += 1
        unboxed[alone[~np.isin(alone, frame.boxed)]] = True
    return unboxed & (counts > 1)


def _brightness(frame: Frame, image: Image) -> float:
    found, wanted = (each.sum(where=frame.kept, dtype=float) for each in (frame.photons, image))
    return max(float(found / wanted), 0) if wanted > 0 else 1


def _mean_of(measured: MeasuredFrames, frames: list[Frame]) -> Image:
    """A frame counts by its brightness, so that the gaps of its spots leave no trace."""
    sums, counts = np.zeros((2, len(frames[0].kept)), np.float32)
    levels = np.array([_brightness(frame, np.ones_like(sums)) for frame in frames]) + 1e-9
    for frame, level in zip(frames, (levels / levels.mean()).tolist(), strict=True):
        sums += np.where(frame.kept, frame.photons, 0)
        counts += np.float32(level) * frame.kept
    return measured.estimator.smoothed(sums, counts)


def _rims(pixels: Pixels) -> Flags:
    """Which of the boxes' pixels lie in the first or last row, where a spot has faded."""
    widths, heights = pixels.sizes.T
    boxes, places = ranges(np.zeros_like(widths), widths * heights)
    return np.asarray((places // widths[boxes] % np.maximum(heights - 1, 1)[boxes]) == 0)


def _scales_by_boxes(state: State, mixer: _Mixer, scales: Floats, *, progress: bool) -> None:
    """Fills in the images that were not read, from the pixels that the refinement saved."""
    file, layout = state.setup.file, state.setup.detector._layout
    wanted = np.unique(file.lattices["image"][state.converged])
    wanted = wanted[np.isnan(scales[wanted, 0])]
    with Progress("backgrounds", len(wanted), "images", shown=progress) as shown:
        for image in wanted.tolist():
            saved = file.read([file.lattices_of(image)])
            pixels = layout.pixels_by_box(saved.boxes["box"].astype(np.int64))
            photons = state.setup.readout.photons(saved)
            kept = _rims(saved) & np.isfinite(photons)
            for _ in range(3):  # The rims of the brightest spots are left out.
                scales[image] = mixer.fit(pixels[kept], photons[kept])[0]
                level = scales[image] @ [each[pixels] for each in mixer.images]
                noise = level + (state.setup.readout.read_noise_photons or 0) ** 2
                kept &= photons < level + 5 * np.sqrt(noise) + 3
            shown.advance(1)


def backgrounds_of(
    state: State, measured: MeasuredFrames, frames: list[Frame], *, progress: bool
) -> Backgrounds:
    mean = _mean_of(measured, frames)
    hot = _hot_pixels(frames, mean, state.setup.readout.read_noise_photons or 0)
    if hot.any():  # The fainter ones were not taken for spots.
        for frame in frames:
            frame.kept[hot > 0] = False
        mean = _mean_of(measured, frames)
    mixer, others = _Mixer(measured.estimator.rings, mean), set(range(len(frames)))
    while True:
        fits = [mixer.fit(each.kept, each.photons[each.kept]) for each in frames]
        worst = max(others, key=lambda number: fits[number][1], default=None)
        if worst is None or fits[worst][1] < _CLOSE or len(mixer.images) == _MOST_IMAGES:
            break
        frame = frames[worst]
        others.remove(worst)
        sums = np.where(frame.kept, frame.photons, 0)
        mixer.images.append(measured.estimator.smoothed(sums, frame.kept, mean))
    scales = np.full((state.setup.file.lattices["image"][-1] + 1, len(mixer.images)), np.nan)
    scales[[frame.image for frame in frames]] = [factors for factors, _ in fits]
    _scales_by_boxes(state, mixer, scales, progress=progress)
    invalid = sum(np.isnan(frame.photons).view(np.uint8) for frame in frames)
    used = np.flatnonzero(np.nan_to_num(scales).any(axis=0)).tolist() or [0]
    return Backgrounds(
        [mixer.images[each] for each in used],
        scales[:, used],
        hot,
        (invalid > _USUALLY * len(frames)) | (_flickering(frames) & (hot == 0)),
    )
