"""Everything that may change from one image to the next."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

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
from exabragg._simulation.absorption import energy_bands

T = TypeVar("T")
_METHODS = dict(_model.Method.__members__)
_CHOICES = ("auto", *_METHODS)
_STILL = _model.Scan((1, 0, 0), 0, 0, 1)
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

    def __post_init__(self) -> None:
        choice("sampling.method", self.method, _CHOICES)

    def native(
        self, detector: Detector, *, bare: bool = False, beam: _model.Beam | None = None
    ) -> _model.Shot:
        """The shot for C++. Its method must be settled.

        Args:
            bare: Leaves out the samples of the beam and the mosaic, which may be slow to make.
            beam: In place of its own.
        """
        if bare or beam is not None:
            return self._made(detector, bare, beam)
        if self._kept is None or self._kept[0] is not detector:
            self._kept = detector, self._made(detector, False, None)
        return self._kept[1]

    def _made(self, detector: Detector, bare: bool, beam: _model.Beam | None) -> _model.Shot:
        beamstop, method, shift = self.beamstop, self.method, self.detector_shift_mm
        own = instance("beam", self.beam, Beam)
        if bare:
            sources, lattices = own._native, [crystal._native for crystal in self.lattices]
            sources = sources.with_tables(self.tables) if self.tables else sources
        else:
            sources = beam or self._sources()
            lattices = [crystal._native_in(own, method) for crystal in self.lattices]
        return _model.Shot(
            sources,
            lattices,
            [background._native for background in self.backgrounds],
            _STILL if self.scan is None else instance("scan", self.scan, Scan)._native,
            None if self.oversample == "auto" else integer("sampling.oversample", self.oversample),
            optional_number("sampling.d_min_A", self.d_min_A),
            detector._attenuation_length_for(own),
            shift if shift is _IN_PLACE else numbers("detector_shift_mm", shift, 3).tolist(),
            None if beamstop is None else instance("beamstop", beamstop, Beamstop)._native,
            None if self.noise is None else instance("noise", self.noise, Noise)._native,
            integer("shot", self.number) if self.is_numbered else None,
            detector._air_attenuation_for(own),
            _METHODS[method],
            detector._layers_for(method),
            []
            if bare
            else energy_bands(
                own, detector, for_spots=bool(lattices), for_backgrounds=bool(self.backgrounds)
            ),
        )

    def _sources(self) -> _model.Beam:
        beam = self.beam
        if self.channel_parts > 1 and beam.spectrum is not None:
            beam = beam.replace(spectrum=beam.spectrum._divided(self.channel_parts))
        native = beam._native_for(self.method)
        return native.with_tables(self.tables) if self.tables else native
