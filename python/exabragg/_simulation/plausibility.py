"""The warning of images that have no photon, and its likeliest cause."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from exabragg._base.values import warn
from exabragg._simulation.shot import Shot

_DARK_FRAMES = 20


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
    if any(each._described.illuminated_domains() == each.scale == 1 for each in shot.lattices):
        return (
            "only one mosaic domain is in the beam; give crystal.illuminated_volume_um3 or "
            "crystal.size_um"
        )
    return (
        "see that the beam and the sample are strong enough, and that the pixels lie outside the "
        "beamstop's shadow and within the resolution; `exabragg check` prints what was understood"
    )
