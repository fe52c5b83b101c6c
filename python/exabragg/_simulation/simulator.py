"""Rendering shots on one detector."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from exabragg._base.checks import Count, Method
from exabragg._base.values import instance, integer, numbers
from exabragg._experiment.background import Background
from exabragg._experiment.beam import Beam
from exabragg._experiment.beamstop import Beamstop
from exabragg._experiment.crystal import Crystal
from exabragg._experiment.detector import Detector
from exabragg._experiment.noise import Noise
from exabragg._experiment.scan import Scan
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._native._model import InputError
from exabragg._simulation.result import Drawing, Result, Watcher, usual_watcher
from exabragg._simulation.sampling import Sampling
from exabragg._simulation.shot import Shot, listed
from exabragg._simulation.view import first_view
from exabragg._simulation.whitelist import Whitelist

if TYPE_CHECKING:
    from exabragg._native import _model
    from exabragg._native._render import Amplitudes, Values


class Simulator:
    """Renders shots on one detector. It may be called from several threads.

    On a GPU it has up to four shots under way. With the continuous method, `render` also waits
    until the earlier shots are done and this one's spots are counted. Making a simulator, a
    kernel's first use and freeing memory wait for other libraries' kernels.

    Ctrl-C calls off all that the main thread has queued, and reading such a result raises. Other
    signal handlers run as promptly, but may not render.

    Args:
        detector: The panels.
        amplitudes: Needed for a crystal, but not for background alone.
        policy: The pixels to render; all of them by default.
        exact: Evaluate every term, in float64, and give float64. The default gives float32.
    """

    def __init__(
        self,
        detector: Detector,
        amplitudes: StructureFactors | None = None,
        *,
        policy: Whitelist | None = None,
        exact: bool = False,
    ) -> None:
        self._detector = instance("detector", detector, Detector)
        if amplitudes is not None:
            instance("amplitudes", amplitudes, StructureFactors)
        pixels = None if policy is None else instance("policy", policy, Whitelist).pixels
        self._shape = detector.shape if pixels is None else pixels.shape
        self._drawing: Drawing = partial(first_view, detector, policy)
        self._resolver = Sampling(detector, amplitudes).resolver
        # A GPU build needs its driver to import this, so nothing imports it sooner.
        from exabragg._native import _render

        native = None if amplitudes is None else amplitudes._native
        self._native = _render.Simulator(detector._native, native, pixels, exact)

    @property
    def backend(self) -> str:
        """The Kokkos backend: "OpenMP", "Serial", "Cuda", "HIP" or "SYCL"."""
        from exabragg._native import _render

        return _render.backend()

    @property
    def policy_bytes(self) -> int:
        """The memory of one result, with the policy's indices and sort order."""
        return self._native.policy_bytes()

    def render(
        self,
        beam: Beam,
        crystal: Crystal | Sequence[Crystal] | None = None,
        *,
        scan: Scan | None = None,
        background: Background | Sequence[Background] | None = None,
        beamstop: Beamstop | None = None,
        method: Method = "auto",
        oversample: Count = "auto",
        d_min_A: float | None = None,
        noise: Noise | None = None,
        shot: int | None = None,
    ) -> Result:
        """The expected photons in each pixel or, with `noise`, its counts.

        A GPU renders while the caller goes on: the result waits for it when it is read.

        Args:
            beam: The sources.
            crystal: One lattice or several.
            scan: The crystal's rotation during the exposure.
            background: One amorphous scatterer or several.
            beamstop: Casts a shadow.
            method: "continuous" integrates over the pixel, the sensor's depth, the scan, the mosaic
                and the beam. "discrete" sums samples of each. "auto" is the first wherever that
                holds its bound and no number of samples is given.
            oversample: The discrete method's sub-pixels along each axis, or "auto" for enough.
            d_min_A: The crystal scatters to this resolution only.
            noise: The detector's response.
            shot: The image's number. Images with different numbers have independent noise.
                Without it, so have images of different experiments.
        """
        lattices = listed("crystal", crystal, Crystal)
        backgrounds = listed("background", background, Background)
        number = 0 if shot is None else integer("shot", shot)
        if noise is None and number != 0:
            raise InputError(f"shot = {shot} has no use without noise: give noise, or remove it")
        return self._render(
            Shot(
                beam,
                lattices,
                backgrounds,
                scan,
                oversample,
                d_min_A,
                beamstop,
                noise=noise,
                number=number,
                is_numbered=shot is not None,
                method=method,
            )
        )

    def _count(self, photons: ArrayLike, noise: Noise, shot: int = 0) -> Result:
        """The counts for the caller's own photons, which have the shape of a result."""
        values = self._native.count(
            numbers("photons", photons, *self._shape).ravel(),
            instance("noise", noise, Noise)._native,
            integer("shot", shot),
        )
        return Result(values, self._shape)

    def _render(self, shot: Shot, watcher: Watcher | None = None) -> Result:
        """With a `watcher` of the caller's own, it returns only when the shot is rendered."""
        values = self._queue(shot, watcher or usual_watcher())
        if watcher is not None:
            values.wait(watcher)
        return Result(values, self._shape, self._drawing)

    def _render_with_table(
        self, shot: Shot, watcher: Watcher | None = None
    ) -> tuple[Result, Callable[[], NDArray[np.uint8]]]:
        """As `_render`, with a function that waits for the bytes of the table of reflections."""
        values, table = self._native.queue_with_table(
            *self._prepared(shot), watcher or usual_watcher()
        )
        if watcher is not None:
            values.wait(watcher)
        image = Result(values, self._shape, self._drawing)
        return image, lambda: self._native.rows_of(table, usual_watcher())

    def _queue(self, shot: Shot, watcher: Watcher | None) -> "Values":
        native, amplitudes = self._prepared(shot)
        return self._native.queue([native], amplitudes, watcher)

    def _prepared(self, shot: Shot) -> tuple["_model.Shot", Sequence["Amplitudes"]]:
        """The shot for C++, and its amplitudes unless they are the simulator's own."""
        if shot.sampling_settled:
            return shot.native(self._detector), ()
        return self._resolver.resolve(shot.described()), ()
