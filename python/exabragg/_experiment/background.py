"""Scattering by amorphous matter, as a curve or as an image."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from exabragg._base.checks import choice, number_within
from exabragg._base.values import Floats, PathLike, instance, number, read_only
from exabragg._experiment.beam import Beam
from exabragg._experiment.described import Described, checked
from exabragg._experiment.detector import Detector
from exabragg._formats.tables import read_table
from exabragg._native import _model
from exabragg._native._model import InputError


class Background(Described):
    """Molecules times the square of a tabulated form factor, or else an image.

    Args:
        stol_per_A: sin θ / λ of each knot, strictly rising.
        amplitudes: The form factor at each knot, in electrons.
        molecules: The number of molecules in the beam.
        transmission: The share that the sample does not absorb, at the beam's energy.
        formula: That of one molecule, such as "C3H8O3". Without it, the curve is all.
        compton, fluorescence: Whether the formula's atoms add these.
        way_out: The formula of a column of 1 Å² along the mean way out of the sample, which
            absorbs each fluorescence line at its own energy.
    """

    _KIND, _MAKE = "Background", _model.Background
    _described: _model.Background
    stol_per_A: Floats
    amplitudes: Floats
    molecules: float
    transmission: float
    formula: str | None
    compton: bool
    fluorescence: bool
    way_out: str | None

    def __init__(
        self,
        *,
        stol_per_A: ArrayLike,
        amplitudes: ArrayLike,
        molecules: float,
        transmission: float = 1,
        formula: str | None = None,
        compton: bool = True,
        fluorescence: bool = True,
        way_out: str | None = None,
    ) -> None:
        self._describe(locals())

    @classmethod
    def from_file(
        cls,
        path: PathLike,
        *,
        molecules: float,
        formula: str | None = None,
        compton: bool = True,
        fluorescence: bool = True,
    ) -> Self:
        """Reads lines `stol F`, with stol = sin θ / λ in 1/Å, or the columns of a header."""
        table = read_table("background.file", path, "stol F")
        stol, amplitudes = table.column("stol"), table.column("F")
        table.require(np.minimum(stol, amplitudes) >= 0, "is negative: give numbers from 0 up")
        table.require(len(stol) > 1, "is the only knot: give two or more")
        way = -1 if (np.diff(stol) < 0).all() else 1  # As a table by rising d has it.
        rising = way * np.diff(stol, prepend=-way * np.inf) > 0
        table.require(rising, "is out of order: list stol strictly rising")
        return cls(
            stol_per_A=stol[::way],
            amplitudes=amplitudes[::way],
            molecules=molecules,
            formula=formula,
            compton=compton,
            fluorescence=fluorescence,
        )

    @classmethod
    def from_material(
        cls,
        material: str,
        *,
        thickness_mm: float,
        beam: Beam,
        ring_width_per_A: float | None = None,
        density_g_per_cm3: float | None = None,
        compton: bool = True,
        fluorescence: bool = True,
    ) -> Self:
        """Makes the background of a slab across the whole beam, on the absolute scale.

        Args:
            material: A name such as "water", "air", "ice", "helium" or "Kapton", a formula such as
                "C3H8O3", or percentages by mass such as "75% water + 25% glycerol".
            thickness_mm: The beam's path through it.
            beam: Its `spot_size_um` sets the number of molecules.
            ring_width_per_A: For ice, a ring's full width at half maximum in 1/d; 0.002 by default.
            density_g_per_cm3: A formula needs it, and a name has its own.
            compton, fluorescence: Whether these are added to the elastic scattering.
        """
        slab = checked("Slab", locals())
        return cls._of(_model.Background.slab(slab, instance("beam", beam, Beam)._described))

    @classmethod
    def from_image(cls, image: ArrayLike, *, scale: float = 1) -> Self:
        """Takes the photons that each pixel absorbs in one exposure.

        They stay on their pixels whatever the beam and the detector's place. In a series they
        follow `intensity` and `background_scale`.

        Args:
            image: It has the detector's shape, or is flat.
            scale: A factor on it.
        """
        photons = _image_of("background.image", image)
        if np.ma.is_masked(image):
            raise InputError("background.image has masked values: give them with filled()")
        _model.require_memory("background.image", 8.0 * photons.size)
        with np.errstate(over="ignore"):
            return cls._scaled(_model.BackgroundImage(photons.astype(np.float32)), scale)

    @classmethod
    def from_frame(
        cls, frame: ArrayLike, detector: Detector, beam: Beam, *, gain: float = 1, offset: float = 0
    ) -> Self:
        """Takes the image of a measured frame's background: smooth, with its rings and shadows.

        Args:
            frame: Counts in the detector's shape. Its spots are removed. Pixels that are masked or
                NaN are filled in, as are the -1 and -2 with which a counter marks its gaps.
            detector, beam: They say where the rings lie.
            gain, offset: The counts for a photon, and those of a dark pixel.
        """
        from exabragg._experiment.background_estimate import Estimator  # It imports SciPy.

        gain = number_within("background.gain", gain, 1e-6, 1e9)
        offset = number_within("background.offset", offset, -1e12, 1e12)
        counts, layout = (
            _image_of("background.frame", frame),
            instance("detector", detector, Detector)._layout,
        )
        counts = np.concatenate([*layout.split("background.frame", counts)], axis=None)
        with np.errstate(over="ignore"):
            photons = ((counts - offset) / gain).astype(np.float32)
        if counts.dtype.kind == "i" and counts.min() >= -2:
            photons[counts < 0] = np.nan
        if isinstance(frame, np.ma.MaskedArray):
            photons[np.ma.getmaskarray(frame).ravel()] = np.nan
        photons[layout.pixels_once(layout.clip("masked", detector.masked))] = np.nan
        if not np.isfinite(photons).any():
            raise InputError("background.frame has no valid pixel: give another frame")
        estimator = Estimator(detector, instance("beam", beam, Beam))
        kept = estimator.outside_spots(photons)
        smooth = estimator.smoothed(np.where(kept, photons, 0), kept)
        return cls.from_image(smooth.reshape(detector.shape))

    @classmethod
    def _scaled(cls, image: _model.BackgroundImage, scale: float) -> Self:
        return cls._of(_model.Background.of_image(image, number("background.scale", scale)))

    @property
    def image(self) -> NDArray[np.float32] | None:
        """The photons in each pixel, before `scale`. A curve has None."""
        image = self._described.image
        return None if image is None else read_only(image.photons())

    @property
    def scale(self) -> float:
        """The factor on `image`."""
        return self._described.scale

    def replace(self, **changes: Any) -> Self:
        """A copy with some arguments changed. Those of an image are `image` and `scale`."""
        if (image := self._described.image) is None:
            return super().replace(**changes)
        for name in changes:
            choice("an argument of a background image", name, ("image", "scale"))
        scale = changes.get("scale", self.scale)
        if "image" in changes:
            return self.from_image(changes["image"], scale=scale)
        return self._scaled(image, scale)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.image is None:
            return super().__reduce__()
        return partial(self.from_image, self.image, scale=self.scale), ()

    def __repr__(self) -> str:
        if self.image is None:
            return super().__repr__()
        return f"<Background of an image of shape {self.image.shape}, scale={self.scale!r}>"


def _image_of(key: str, given: ArrayLike) -> NDArray[Any]:
    try:
        image = np.asarray(given)
    except ValueError:  # The rows are of unequal length.
        image = np.asarray(None)
    if image.dtype.kind not in "iuf" or not image.ndim:
        raise InputError(
            f"{key} holds {image.dtype} in the shape {image.shape}: give a number for each pixel"
        )
    return image
