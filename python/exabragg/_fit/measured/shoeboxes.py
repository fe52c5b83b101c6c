"""The stills that DIALS or CrystFEL has indexed, as observations for a fit."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.values import PathLike, instance
from exabragg._experiment.detector import Detector
from exabragg._fit.observation import Observation


class Shoeboxes(Sequence[Observation]):
    """An `Observation` for each still that has indexed spots.

    Boxes are cut to their panels, and a pixel in several belongs to the first in which it is valid.
    A pixel does not count if it is masked, lies outside the trusted range, has no positive gain, or
    is in the boxes of two lattices of one image. Each shot follows the shift of its own detector,
    with a warning if its panels are still over 0.1 pixel off. Rotations are refused. By default a
    beam has 10²⁴ photons/m², and a crystal has DIALS's rough domain size and half mosaicity.

    Spot finding's shoeboxes have no background pixels. Fit them with `planes=False`, and free
    `log_spot_scale`, first alone and then with `rotation_deg`. Turns about axes across the beam are
    then known only to about 0.1°.

    Args:
        expt, refl: The experiments, and a table with `bbox`, `panel` and `id`. As for `refine`,
            there may be many pairs, or CrystFEL's streams, whose pixels come from the images.
        detector: That of the experiments, with any further bad pixels; by default the first one's.
        images: Takes pixels and spectra from NXmx, and not from the table's shoeboxes. It is the
            one file that DIALS read, a folder that holds the files, or True for DIALS's own paths.
        margin_px: With `images`, widens each box on every side.
        gain, pedestal: photons = (value - pedestal) / gain; one number, or an image. For images
            they are DIALS's by default; DIALS has already applied those to its shoeboxes.
        mask: A mask of DIALS's, which counts beside any that `expt` names.
        distortion: DIALS's two maps dx and dy, in place of any that `expt` names.
        spectra: With `images`, tables of spectra in place of the images' own, as for `refine`.
        channel_width_eV: Rebins the spectra of `images`.
        shift_spectra: Moves those spectra to the wavelengths of `expt`.
        experiments: The positions in `expt` to load, such as `slice(rank, None, size)`.
        beam, crystal: Arguments of `Beam` and `Crystal`, in place of DIALS's or beside them.

    Attributes:
        detector: The one that a `Fit` of these observations takes.
        experiments: Each observation's position in `expt`.
        rows: Each box's row in `refl`, through the observations in turn.
    """

    def __init__(
        self,
        expt: PathLike | Sequence[PathLike],
        refl: PathLike | Sequence[PathLike] | None = None,
        detector: Detector | None = None,
        *,
        images: PathLike | Literal[True] | None = None,
        margin_px: int = 0,
        gain: ArrayLike | None = None,
        pedestal: ArrayLike | None = None,
        mask: PathLike | None = None,
        distortion: Sequence[PathLike] | None = None,
        channel_width_eV: float | None = None,
        shift_spectra: bool = True,
        spectra: PathLike | None = None,
        experiments: slice | Sequence[int] = slice(None),
        beam: Mapping[str, Any] | None = None,
        crystal: Mapping[str, Any] | None = None,
    ) -> None:
        # The reader of experiments needs pydantic, which is slow to import.
        from exabragg._fit.measured.maps import MapFiles
        from exabragg._fit.measured.observations import Observer, Options

        options = Options(
            images,
            margin_px,
            gain,
            pedestal,
            MapFiles(mask, distortion=distortion),
            channel_width_eV,
            shift_spectra,
            spectra,
            experiments,
            beam or {},
            crystal or {},
        )
        checked = None if detector is None else instance("detector", detector, Detector)
        observer = Observer(expt, refl, checked, options)
        self.detector = observer.detector
        numbers, self._observations, rows = zip(*observer.load(), strict=True)
        self.experiments = np.array(numbers)
        self.rows = np.concatenate(rows)

    def __len__(self) -> int:
        return len(self._observations)

    @overload
    def __getitem__(self, index: int) -> Observation: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[Observation]: ...

    def __getitem__(self, index: int | slice) -> Observation | Sequence[Observation]:
        observations: tuple[Observation, ...] = self._observations
        return observations[index]

    def __repr__(self) -> str:
        return f"<Shoeboxes of {len(self)} stills, {len(self.rows)} boxes>"
