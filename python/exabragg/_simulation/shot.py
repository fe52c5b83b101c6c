"""Everything that may change from one image to the next."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar, cast

from numpy.typing import ArrayLike

from exabragg._base.checks import Count, Method, choice
from exabragg._base.values import instance, integer, numbers, optional_number
from exabragg._experiment.background import Background
from exabragg._experiment.beam import Beam
from exabragg._experiment.beamstop import Beamstop
from exabragg._experiment.crystal import Crystal
from exabragg._experiment.detector import Detector
from exabragg._experiment.noise import Noise
from exabragg._experiment.scan import Scan
from exabragg._native import _model

T = TypeVar("T")
_METHODS = dict(_model.Method.__members__)
_STILL = _model.Scan()
_IN_PLACE = (0.0, 0.0, 0.0)


def listed(key: str, given: T | Sequence[T] | None, kind: type[T]) -> tuple[T, ...]:
    """Makes a tuple of None, of one object of `kind`, or of several."""
    if given is None:
        return ()
    if isinstance(given, kind):
        return (given,)
    several = given if isinstance(given, Sequence) else [given]
    return tuple(instance(key, each, kind) for each in several)


@dataclass(slots=True)
class Shot:
    """Nothing changes one once it is made. It is not frozen, since that is slow to make."""

    beam: Beam
    lattices: tuple[Crystal, ...] = ()
    backgrounds: tuple[Background, ...] = ()
    scan: Scan | None = None
    oversample: Count = 1
    d_min_A: float | None = None
    beamstop: Beamstop | None = None
    detector_shift_mm: ArrayLike = _IN_PLACE
    noise: Noise | None = None
    number: int = 0
    """Its place in a series."""
    structure: int = 0
    """Which of a series' sets of amplitudes it uses."""
    tables: Sequence[int] = ()
    """Each source's table of amplitudes; by default, the table of its own number."""
    sampling_settled: bool = False
    """Whether each "auto" has been replaced, and any warning given."""
    method: Method = "discrete"
    """The continuous method leaves each "auto" as it is, and needs `Detector._for(method)`."""

    def __post_init__(self) -> None:
        choice("sampling.method", self.method, _METHODS)

    def native(self, detector: Detector) -> _model.Shot:
        beamstop, method, shift = self.beamstop, self.method, self.detector_shift_mm
        beam = instance("beam", self.beam, Beam)._native_for(method)
        oversample = 1 if method == "continuous" and self.oversample == "auto" else self.oversample
        return _model.Shot(
            beam.with_tables(self.tables) if self.tables else beam,
            [crystal._native_for(method) for crystal in self.lattices],
            [background._native for background in self.backgrounds],
            _STILL if self.scan is None else instance("scan", self.scan, Scan)._native,
            integer("sampling.oversample", cast(int, oversample)),
            optional_number("sampling.d_min_A", self.d_min_A),
            detector._attenuation_length_for(self.beam),
            shift if shift is _IN_PLACE else numbers("detector_shift_mm", shift, 3).tolist(),
            None if beamstop is None else instance("beamstop", beamstop, Beamstop)._native,
            None if self.noise is None else instance("noise", self.noise, Noise)._native,
            integer("shot", self.number),
            detector._air_attenuation_for(self.beam),
            _METHODS[method],
        )
