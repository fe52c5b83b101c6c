"""Marks the pixels that the images themselves show to be shaded or saturated."""

from dataclasses import dataclass

import numpy as np

from exabragg._base.values import Floats, Integers, note
from exabragg._experiment.beam import Beam
from exabragg._refine.pixel_file import Pixels
from exabragg._refine.preparing.saturation import ceiling_of
from exabragg._refine.preparing.shadows import Probes, Rings, shadows_in

_SAME_PLACE_MM = 1


@dataclass(frozen=True)
class Image:
    pixels: Pixels
    listed: Integers
    """The pixel of each of the counts."""
    recorded: Floats
    """The counts as the file has them."""
    probed: Floats
    beam: Beam

    def seen(self) -> Integers:
        """The middle pixels of the indexed spots that are not far weaker than the usual one."""
        sizes = self.pixels.sizes.prod(axis=1)
        firsts, indexed = sizes.cumsum() - sizes, self.pixels.boxes["row"] >= 0
        if not indexed.any():
            return self.listed[:0]
        peaks = np.maximum.reduceat(np.nan_to_num(self.pixels.counts), firsts)[indexed]
        middles = firsts + self.pixels.sizes[:, 0] * (self.pixels.sizes[:, 1] // 2)
        middles += self.pixels.sizes[:, 0] // 2
        return np.asarray(self.listed[middles[indexed][peaks > np.median(peaks) / 4]])


class Screen:
    """Without `probes`, it looks for no shadows. Each kind of fault gets one note."""

    def __init__(self, probes: Probes | None) -> None:
        self._probes = probes
        self.pixels = np.zeros(0, np.int64) if probes is None else probes.pixels
        self._noted: set[str] = set()

    def apply(self, images: list[Image]) -> None:
        """Sets counts to NaN."""
        recorded = [np.where(np.isnan(i.pixels.counts), np.nan, i.recorded) for i in images]
        listed = np.concatenate([image.listed for image in images])
        if (ceiling := ceiling_of(listed, np.concatenate(recorded))) < np.inf:
            self._note("values from %.6g up are taken as saturated, and left out", ceiling)
            for image in images:
                image.pixels.counts[image.recorded >= ceiling] = np.nan
        while images and self._probes is not None:
            shifts_mm = np.array([image.pixels.lattices["shift_mm"][0] for image in images])
            alike = np.linalg.norm(shifts_mm - shifts_mm[0], axis=1) < _SAME_PLACE_MM
            self._shade(self._probes, [images[i] for i in np.flatnonzero(alike)], shifts_mm[0])
            images = [images[i] for i in np.flatnonzero(~alike)]

    def _shade(self, probes: Probes, images: list[Image], shift_mm: Floats) -> None:
        rings = Rings(probes, shift_mm, images[0].beam)
        seen = probes.nearest(np.concatenate([image.seen() for image in images]))
        found, dimmed = shadows_in(rings, [image.probed for image in images], seen)
        if dimmed.any():
            self._note(
                "%.2g %% of the detector is dimmed, but has spots, and is kept: merge fits its "
                "scale, and any other program needs a mask there",
                100 * dimmed.mean(),
            )
        for image, shaded in zip(images, found, strict=True):
            if shaded.any():
                share = 100 * np.mean(shaded & np.isfinite(image.probed))
                self._note("%.2g %% of an image lies in shadows, which are left out", share)
                image.pixels.counts[shaded[probes.nearest(image.listed)]] = np.nan

    def _note(self, message: str, value: float) -> None:
        if message not in self._noted:
            self._noted.add(message)
            note(message, value)
