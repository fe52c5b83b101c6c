"""Where a shot's spots can fall: one box for each reflection on each panel that it reaches."""

from dataclasses import dataclass, replace

import numpy as np

from exabragg._base.values import Integers
from exabragg._experiment.detector import Detector
from exabragg._native import _model
from exabragg._simulation.shot import Shot

_DOMAINS_FOR_AUTO = 10_000


@dataclass(frozen=True)
class Spots:
    """One row for each box, by lattice and then by h, k, l. Boxes may overlap, and none is empty.

    A reflection has several rows if it spans panels, or passes the sphere twice in a scan.
    (0, 0, 0) and reflections with no amplitude are included.
    """

    _rows: Integers

    @property
    def miller_indices(self) -> Integers:
        return self._rows[:, 1:4]

    @property
    def boxes(self) -> Integers:
        return self._rows[:, 5:]


def predict(shot: Shot, detector: Detector) -> Spots:
    """A scan is taken as continuous, and a spectrum as filling its range of wavelengths."""
    beam, sources = shot.beam, None
    shot = replace(shot, method="discrete" if shot.is_sampled(detector) else "continuous")
    if shot.method == "discrete":
        # With "auto", nothing is drawn until it is rendered, so allow for any draw.
        lattices = (
            each.replace(mosaic_domains=_DOMAINS_FOR_AUTO)
            if each.mosaic_domains == "auto"
            else each
            for each in shot.lattices
        )
        shot = replace(shot, lattices=tuple(lattices))
        if (
            beam.divergence_mrad is not None
            and beam.divergence_steps is None
            and beam._described.is_integrable()
        ):
            sources = beam._native_for("continuous")
    native = shot.native(detector, beam=sources)
    return Spots(_model.predict_spots(native, detector._native).astype(np.int64))
