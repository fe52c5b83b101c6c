"""The public `Series`, whose plan comes from its arguments or from a job file."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Self

from numpy.typing import ArrayLike

from exabragg._base.checks import Count, Method
from exabragg._base.values import PathLike, instance, one_or_many
from exabragg._experiment.background import Background
from exabragg._experiment.beam import Beam
from exabragg._experiment.beamstop import Beamstop
from exabragg._experiment.crystal import Crystal
from exabragg._experiment.detector import Detector
from exabragg._experiment.noise import Noise
from exabragg._experiment.scan import Scan
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._simulation.series.batches import Options
from exabragg._simulation.series.images import PlanImages
from exabragg._simulation.series.plan import Plan
from exabragg._simulation.series.structures import Source
from exabragg._simulation.series.variation import Variation
from exabragg._simulation.series.window import Pooling
from exabragg._simulation.shot import Shot, listed
from exabragg._simulation.whitelist import Whitelist


class Series(PlanImages):
    """Stills, or the frames of a sweep, as a sequence of (image, labels).

    `series[n]` depends only on the arguments and on n. Images stay where they were rendered.

    Args:
        detector, policy, exact: As for `Simulator`.
        amplitudes: One set, or several that shots choose from. Each may also be a function that
            makes it, which is called when a shot needs it.
        beam, crystal, scan, background, beamstop, method, oversample, d_min_A: As for
            `Simulator.render`. With a `scan`, each shot starts where the one before it ended,
            unless orientations are random. `d_min_A` may vary, as a key of `shots` does.
        noise: The detector's response, which turns the images into counts.
        parts: Further labels that take a rendering. "bragg", "background" and "spot_mask" are
            images. "reflections" is the table of the shot's spots, with the columns of
            `Truth.reflections`; a batch pads them to its longest table, and "reflection_count" has
            their lengths. "spot_owner" brings that table too, and is an int32 image of the row that
            gives each pixel the most photons after any point spread, or -1 outside "spot_mask".
        spot_threshold: The expected Bragg photons, after any point spread, from which a pixel that
            is not masked is in "spot_mask".
        crop: Keeps [fast begin, fast end, slow begin, slow end] of each panel.
        pool: Then joins squares of so many pixels a side.
        pooling: A square's value is its pixels' "sum", which is the default, or their "max".
        shots: `count`, `seed` and what varies, with the names and forms of a job's [shots] table.
    """

    def __init__(
        self,
        detector: Detector,
        amplitudes: Source | Sequence[Source] | None = None,
        *,
        beam: Beam,
        crystal: Crystal | Sequence[Crystal] | None = None,
        scan: Scan | None = None,
        background: Background | Sequence[Background] | None = None,
        beamstop: Beamstop | None = None,
        method: Method = "auto",
        oversample: Count = "auto",
        d_min_A: float | Mapping[str, Any] | Callable[..., float] | None = None,
        noise: Noise | None = None,
        policy: Whitelist | None = None,
        exact: bool = False,
        parts: Sequence[str] = (),
        spot_threshold: float = 1,
        crop: ArrayLike | None = None,
        pool: int = 1,
        pooling: Pooling | None = None,
        **shots: Any,
    ) -> None:
        given = {name: value for name, value in locals().items() if name not in ("self", "shots")}
        self._make_again: Callable[[], Series] = partial(type(self), **given, **shots)
        if isinstance(d_min_A, Mapping) or callable(d_min_A):
            shots, d_min_A = shots | {"d_min_A": d_min_A}, None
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
        structures = (
            []
            if amplitudes is None
            else [
                each if callable(each) else instance("amplitudes", each, StructureFactors)
                for each in one_or_many(amplitudes)
            ]
        )
        instance("detector", detector, Detector)
        variation = Variation(template, detector, len(structures), True, **shots)
        plan = Plan(template, variation, structures)
        plan.validate(load_all=False)
        PlanImages.__init__(
            self, plan, policy, Options(exact, parts, spot_threshold, crop, pool, pooling)
        )

    @classmethod
    def from_job(
        cls,
        path: PathLike,
        *,
        exact: bool = False,
        parts: Sequence[str] = (),
        spot_threshold: float = 1,
        crop: ArrayLike | None = None,
        pool: int = 1,
        pooling: Pooling | None = None,
    ) -> Self:
        """The shots of a job file: the images that `exabragg simulate` writes."""
        from exabragg._job.loader import Job  # It is slow to import.

        job = Job(path)
        job.validate(load_all=False)
        series = cls.__new__(cls)
        options = Options(exact, parts, spot_threshold, crop, pool, pooling)
        series._make_again = partial(cls.from_job, job.path.absolute(), **vars(options))
        PlanImages.__init__(series, job.shots.plan, job.whitelist, options)
        return series

    def __reduce__(self) -> tuple[Callable[[], "Series"], tuple[()]]:
        return self._make_again, ()
