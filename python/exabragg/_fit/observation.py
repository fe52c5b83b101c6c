"""What one image contributes to a fit."""

import reprlib

import numpy as np
from numpy.typing import ArrayLike, NDArray

from exabragg._base.values import Value, instance, integers, numbers, read_only
from exabragg._experiment.beam import Beam
from exabragg._experiment.crystal import Crystal
from exabragg._experiment.scan import Scan
from exabragg._native._model import InputError


def flags_of(key: str, given: ArrayLike, count: int) -> NDArray[np.bool_]:
    """A read-only copy of `count` truth values."""
    flags = np.array(given)
    if flags.shape != (count,) or (count and flags.dtype != bool):
        raise InputError(f"{key} = {reprlib.repr(given)}: give {count} values, each True or False")
    return read_only(flags.astype(bool))


class Observation(Value):
    """The observed pixels of one still or frame, and the lattice that is to explain them.

    `offsets_px` are followed to 0.0005 pixel, or at worst to 0.03 in a fit of over 20,000 boxes.

    Args:
        beam: The shot's own spectrum and fluence.
        crystal: Where the fit starts.
        pixels: Flat indices, in any order. A pixel that is listed again counts once.
        photons: Observed in each pixel, with gain and pedestal taken off.
        mask: True where a pixel counts; all do by default.
        boxes: Each pixel's shoebox, numbered from 0; one box by default.
        scan: The rotation during a frame, which only the continuous method can fit.
        detector_shift_mm: Moves every panel for this shot.
        offsets_px: For each box, how far a distortion has moved its spot along fast and slow.
    """

    def __init__(
        self,
        *,
        beam: Beam,
        crystal: Crystal,
        pixels: ArrayLike,
        photons: ArrayLike,
        mask: ArrayLike | None = None,
        boxes: ArrayLike | None = None,
        scan: Scan | None = None,
        detector_shift_mm: ArrayLike = (0, 0, 0),
        offsets_px: ArrayLike | None = None,
    ) -> None:
        self.beam = instance("observation.beam", beam, Beam)
        self.crystal = instance("observation.crystal", crystal, Crystal)
        self.scan = None if scan is None else instance("observation.scan", scan, Scan)
        self.detector_shift_mm = numbers("observation.detector_shift_mm", detector_shift_mm, 3)
        self.pixels = integers("observation.pixels", pixels, -1)
        count = len(self.pixels)
        with np.errstate(over="ignore"):
            values = numbers("observation.photons", photons, count).astype(np.float32)
        self.photons: NDArray[np.float32] = read_only(values)
        counted = np.ones(count, bool) if mask is None else mask
        self.mask = flags_of("observation.mask", counted, count)
        numbered = np.zeros(count) if boxes is None else boxes
        self.boxes: NDArray[np.int32] = read_only(
            integers("observation.boxes", numbered, count, bits=32).astype(np.int32)
        )
        if self.boxes.min(initial=0) < 0:
            raise InputError(f"observation.boxes = {self.boxes.min()}: number the boxes from 0")
        if len(wrong := np.flatnonzero(self.mask & ~np.isfinite(values))):
            raise InputError(
                f"observation.photons[{wrong[0]}] = {values[wrong[0]]}: "
                "give a finite number, or mask the pixel"
            )
        self._box_count = int(self.boxes.max(initial=-1)) + 1
        self.offsets_px = None
        if offsets_px is not None:
            self.offsets_px = numbers("observation.offsets_px", offsets_px, self._box_count, 2)
            if len(far := self.offsets_px[~(np.abs(self.offsets_px) <= 1e3)]):
                raise InputError(f"observation.offsets_px = {far[0]}: give values within ±1000")
        self._native = None

    def _counted_photons(self) -> NDArray[np.float32]:
        """Gives the photons, with NaN for a pixel that is masked or has been counted already."""
        usable = np.flatnonzero(self.mask)
        first = usable[np.unique(self.pixels[usable], return_index=True)[1]]
        counted = np.full(len(self.pixels), np.nan, np.float32)
        counted[first] = self.photons[first]
        return counted
