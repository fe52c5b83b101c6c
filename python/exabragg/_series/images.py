"""A series as a sequence of images and their labels."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Self

from exabragg._background import Background
from exabragg._beam import Beam
from exabragg._beamstop import Beamstop
from exabragg._checks import Count, choice, number_within
from exabragg._crystal import Crystal
from exabragg._detector import Detector
from exabragg._noise import Noise
from exabragg._scan import Scan
from exabragg._series.labels import labels_of
from exabragg._series.plan import Plan
from exabragg._series.simulator import PlanSimulator
from exabragg._series.variation import Variation
from exabragg._shot import Shot, listed
from exabragg._simulator import Result
from exabragg._structure_factors import StructureFactors
from exabragg._values import PathLike, instance
from exabragg._whitelist import Whitelist

_PARTS = ("bragg", "background", "spot_mask")


class Series:
    """Stills, or the frames of a sweep, as a sequence of (image, labels).

    `series[n]` depends only on the arguments and on n. Images stay where they were rendered.

    Args:
        detector, policy, exact: As for `Simulator`.
        amplitudes: One set, or several that shots choose from.
        beam, crystal, scan, background, beamstop, oversample, d_min_A: As for `Simulator.render`.
            With a `scan`, each shot starts where the one before it ended.
        noise: The detector's response, which turns the images into counts.
        parts: Further images, put among the labels: "bragg", "background" and "spot_mask".
        spot_threshold: The expected Bragg photons from which a pixel is in "spot_mask".
        shots: `count`, `seed` and what varies, with the names and forms of a job's [shots] table.
    """

    def __init__(
        self,
        detector: Detector,
        amplitudes: StructureFactors | Sequence[StructureFactors] | None = None,
        *,
        beam: Beam,
        crystal: Crystal | Sequence[Crystal] | None = None,
        scan: Scan | None = None,
        background: Background | Sequence[Background] | None = None,
        beamstop: Beamstop | None = None,
        oversample: Count = 1,
        d_min_A: float | None = None,
        noise: Noise | None = None,
        policy: Whitelist | None = None,
        exact: bool = False,
        parts: Sequence[str] = (),
        spot_threshold: float = 1,
        **shots: Any,
    ) -> None:
        given = {name: value for name, value in locals().items() if name not in ("self", "shots")}
        self._make_again: Callable[[], Series] = partial(type(self), **given, **shots)
        template = Shot(
            beam=instance("beam", beam, Beam),
            lattices=listed("crystal", crystal, Crystal),
            backgrounds=listed("background", background, Background),
            scan=None if scan is None else instance("scan", scan, Scan),
            oversample=oversample,
            d_min_A=d_min_A,
            beamstop=beamstop,
            noise=noise,
        )
        structures = listed("amplitudes", amplitudes, StructureFactors)
        variation = Variation(template, len(structures), **shots)
        plan = Plan(template, variation, instance("detector", detector, Detector), structures)
        plan.validate()
        self._start(plan, policy, exact, parts, spot_threshold)

    @classmethod
    def from_job(
        cls,
        path: PathLike,
        *,
        exact: bool = False,
        parts: Sequence[str] = (),
        spot_threshold: float = 1,
    ) -> Self:
        """The shots of a job file: the images that `exabragg simulate` writes."""
        from exabragg._job.loader import Job  # Slow to import.

        job = Job(path)
        job.validate()
        series = cls.__new__(cls)
        options: dict[str, Any] = {"exact": exact, "parts": parts, "spot_threshold": spot_threshold}
        series._make_again = partial(cls.from_job, job.path.absolute(), **options)
        series._start(job.shots.plan, job.whitelist, exact, parts, spot_threshold)
        return series

    def __reduce__(self) -> tuple[Callable[[], "Series"], tuple[()]]:
        return self._make_again, ()

    def __len__(self) -> int:
        return self._plan.count

    def __getitem__(self, number: int) -> tuple[Result, dict[str, Any]]:
        shot = self._shot(number)
        simulator = self._simulator
        labels = labels_of(shot, self._plan)
        if self._parts & {"bragg", "spot_mask"}:
            bragg = simulator._render(_part(shot, lattices=shot.lattices))
            if "bragg" in self._parts:
                labels["bragg"] = bragg
            if "spot_mask" in self._parts:
                labels["spot_mask"] = Result(self._masker.mask(bragg._values), bragg.shape, 0)
        if "background" in self._parts:
            labels["background"] = simulator._render(_part(shot, backgrounds=shot.backgrounds))
        return simulator._render(shot), labels

    def __iter__(self) -> Iterator[tuple[Result, dict[str, Any]]]:
        return map(self.__getitem__, range(len(self)))

    def labels(self, number: int) -> dict[str, Any]:
        """The parameters of one shot, without rendering it."""
        return labels_of(self._shot(number), self._plan)

    def _shot(self, number: int) -> Shot:
        number = operator.index(number)
        return self._plan.shot(number + len(self) if -len(self) <= number < 0 else number)

    def _start(
        self,
        plan: Plan,
        policy: Whitelist | None,
        exact: bool,
        parts: Sequence[str],
        threshold: float,
    ) -> None:
        # A GPU build needs its driver to import this, so nothing imports it sooner.
        from exabragg import _render

        self._plan = plan
        self._parts = {
            choice("parts", part, _PARTS) for part in ([parts] if isinstance(parts, str) else parts)
        }
        self._masker = _render.Masker(number_within("spot_threshold", threshold, 1e-30, 1e30))
        self._simulator = PlanSimulator(plan, policy=policy, exact=exact)


def _part(shot: Shot, **scatterers: Any) -> Shot:
    """The expected photons of some of a shot's scatterers."""
    kept = ("scan", "oversample", "d_min_A", "beamstop", "detector_shift_mm", "structure")
    return Shot(
        shot.beam,
        sampling_settled=True,
        **{name: getattr(shot, name) for name in kept},
        **scatterers,
    )
