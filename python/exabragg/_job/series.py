"""The public `Series`, whose plan comes from its arguments or from a job file."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

from exabragg._base.checks import Count, Method
from exabragg._base.values import PathLike, instance
from exabragg._experiment.background import Background
from exabragg._experiment.beam import Beam
from exabragg._experiment.beamstop import Beamstop
from exabragg._experiment.crystal import Crystal
from exabragg._experiment.detector import Detector
from exabragg._experiment.noise import Noise
from exabragg._experiment.scan import Scan
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._simulation.series.images import PlanImages
from exabragg._simulation.series.plan import Plan
from exabragg._simulation.series.variation import Variation
from exabragg._simulation.shot import Shot, listed
from exabragg._simulation.whitelist import Whitelist


class Series(PlanImages):
    """Stills, or the frames of a sweep, as a sequence of (image, labels).

    `series[n]` depends only on the arguments and on n. Images stay where they were rendered.

    Args:
        detector, policy, exact: As for `Simulator`.
        amplitudes: One set, or several that shots choose from.
        beam, crystal, scan, background, beamstop, method, oversample, d_min_A: As for
            `Simulator.render`. With a `scan`, each shot starts where the one before it ended.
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
        method: Method = "discrete",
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
            method=method,
            oversample=oversample,
            d_min_A=d_min_A,
            beamstop=beamstop,
            noise=noise,
        )
        structures = listed("amplitudes", amplitudes, StructureFactors)
        variation = Variation(template, len(structures), **shots)
        plan = Plan(template, variation, instance("detector", detector, Detector), structures)
        plan.validate()
        PlanImages.__init__(self, plan, policy, exact, parts, spot_threshold)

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
        from exabragg._job.loader import Job  # It is slow to import.

        job = Job(path)
        job.validate()
        series = cls.__new__(cls)
        options: dict[str, Any] = {"exact": exact, "parts": parts, "spot_threshold": spot_threshold}
        series._make_again = partial(cls.from_job, job.path.absolute(), **options)
        PlanImages.__init__(series, job.shots.plan, job.whitelist, exact, parts, spot_threshold)
        return series

    def __reduce__(self) -> tuple[Callable[[], "Series"], tuple[()]]:
        return self._make_again, ()
