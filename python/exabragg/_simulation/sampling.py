"""Settles a shot's method and its numbers of samples."""

from exabragg._experiment.detector import Detector
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._native import _model
from exabragg._simulation.shot import Shot


class Sampling:
    """Settles "auto", and warns once of each way in which a given choice is too coarse."""

    def __init__(self, detector: Detector, amplitudes: StructureFactors | None) -> None:
        self._detector = detector
        self._amplitudes = cell = unscaled = None
        contents = _model.Contents()
        if amplitudes is not None:
            self._amplitudes = amplitudes._native
            cell, unscaled = amplitudes.unit_cell, amplitudes._unscaled
            contents = amplitudes._native_contents()
        self.resolver = _model.Resolver(
            detector._described, self._amplitudes, cell, unscaled, contents
        )

    def settle(self, shot: Shot) -> Shot:
        """`shot`, with a method, and a number for each "auto" that the method needs one for."""
        return Shot.of(self.resolver.settle(shot.described()), self._detector)

    def continuous_keys(self, shot: Shot) -> str | None:
        """Names the keys with which the continuous method would take it, if there are any."""
        return shot.described().continuous_keys(self._detector._described, self._amplitudes)


def halo_counts(
    shot: Shot, detector: Detector, amplitudes: StructureFactors
) -> list[tuple[int, int, int, int, int]]:
    """Each halo's oversample, layers, orientations, rays and channels, beside integrated spots."""
    return [
        shot.native(detector).halo_counts(place, detector._native, amplitudes._native)
        for place, crystal in enumerate(shot.lattices)
        if crystal.diffuse is not None
    ]
