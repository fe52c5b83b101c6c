"""Everything that may change from one image to the next."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

from numpy.typing import ArrayLike

from exabragg._base.checks import Count, Method
from exabragg._base.values import instance, numbers
from exabragg._experiment.background import Background
from exabragg._experiment.beam import Beam
from exabragg._experiment.beamstop import Beamstop
from exabragg._experiment.crystal import Crystal
from exabragg._experiment.described import Described, checked, forms_of
from exabragg._experiment.detector import Detector
from exabragg._experiment.noise import Noise
from exabragg._experiment.scan import Scan
from exabragg._native import _model

T = TypeVar("T")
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
    oversample: Count = "auto"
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
    method: Method = "auto"
    """Settling replaces "auto" here. The continuous method leaves each count's "auto" as it is."""
    is_numbered: bool = False
    """Whether `number` keys its noise. Otherwise, what it renders does."""
    channel_parts: int = 1
    """The discrete method cuts each channel of the spectrum into so many."""
    _kept: tuple[Detector, _model.Shot] | None = field(default=None, init=False, compare=False)
    """Settling makes the native shot too, so it is kept for rendering."""

    @classmethod
    def of(cls, settled: _model.Settled, detector: Detector) -> Self:
        given = settled.described
        scan, stop, noise, number = given.scan, given.beamstop, given.noise, given.number
        shot = cls(
            Beam._of(given.beam),
            tuple(map(Crystal._of, given.lattices)),
            tuple(map(Background._of, given.backgrounds)),
            scan=None if scan is None else Scan._of(scan),
            beamstop=None if stop is None else Beamstop._of(stop),
            detector_shift_mm=given.detector_shift_mm,
            noise=None if noise is None else Noise._of(noise),
            number=number or 0,
            structure=given.structure,
            tables=given.tables,
            sampling_settled=True,
            is_numbered=number is not None,
            channel_parts=given.channel_parts,
            **{name: given.sampling.get(name) for name in forms_of("Sampling")},
        )
        shot._kept = detector, settled.resolved
        return shot

    def described(self) -> _model.DescribedShot:
        sampling = {name: getattr(self, name) for name in forms_of("Sampling")}
        shift = self.detector_shift_mm
        return _model.DescribedShot(
            instance("beam", self.beam, Beam)._described,
            [crystal._described for crystal in self.lattices],
            [background._described for background in self.backgrounds],
            _described("scan", self.scan, Scan),
            _described("beamstop", self.beamstop, Beamstop),
            _described("noise", self.noise, Noise),
            _model.Sampling(checked("Sampling", sampling)),
            shift if shift is _IN_PLACE else numbers("detector_shift_mm", shift, 3).tolist(),
            self.number if self.is_numbered else None,
            self.structure,
            self.tables,
            self.channel_parts,
        )

    def is_sampled(self, detector: Detector) -> bool:
        """Whether it names the discrete method, or is one that the other method would refuse."""
        return self.described().is_sampled(detector._described)

    def native(self, detector: Detector, *, beam: _model.Beam | None = None) -> _model.Shot:
        """The kernel's shot, as this one stands. `beam` takes the place of its own."""
        if beam is not None:
            made = self.described().resolved(detector._described)
            made.beam = beam
            return made
        if self._kept is None or self._kept[0] is not detector:
            self._kept = detector, self.described().resolved(detector._described)
        return self._kept[1]


def _described(key: str, given: Described | None, kind: type[Described]) -> Any:
    return None if given is None else instance(key, given, kind)._described
