"""An image's error against photons that are traced one by one, on a few of its spots."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.values import Floats, Integers
from exabragg._cli.benchmark.accuracy import Error
from exabragg._experiment.detector import Detector
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._native._model import trace_photons
from exabragg._simulation.prediction import predict
from exabragg._simulation.shot import Shot
from exabragg._simulation.simulator import Simulator

_SPOTS, _PHOTONS = 4, 1 << 20
_L2_BOUND, _SUM_BOUND = 0.01, 0.003


def traced_error(values: ArrayLike, shot: Shot, detector: Detector) -> Error:
    """Takes spots from among the brightest of `values`, and renders each alone with |F| = 1."""
    (crystal,) = shot.lattices
    integrated = replace(
        shot,
        method="continuous",
        lattices=(crystal.replace(mosaic_domains=None),),
        scan=shot.scan and shot.scan.replace(steps="auto"),
    )
    spots, image = predict(integrated, detector), np.asarray(values)
    photons = [image[p, low:high, left:right].sum() for p, left, right, low, high in spots.boxes]
    brightest = np.argsort(photons)[::-1][: max(np.count_nonzero(photons) // 4, 1)]
    pairs = [
        _both_images(shot, integrated, _window(detector, spots.boxes[i]), spots.miller_indices[i])
        for i in brightest[:: -(-len(brightest) // _SPOTS)]
    ]
    rendered, traced = map(np.concatenate, zip(*pairs, strict=True))
    relative = float(np.linalg.norm(rendered - traced) / np.linalg.norm(traced))
    in_sum = abs(float(rendered.sum() / traced.sum()) - 1)
    return Error(relative, max(relative / _L2_BOUND, in_sum / _SUM_BOUND), len(traced))


def _window(detector: Detector, box: Integers) -> Detector:
    """A detector that has only the pixels of one box."""
    panel, first, size = detector.panels[box[0]], box[[1, 3]], box[[2, 4]] - box[[1, 3]]
    offset_mm = (first * panel.pixel_size_mm) @ np.array([panel.fast_axis, panel.slow_axis])
    cut = panel.replace(origin_mm=panel.origin_mm + offset_mm, size=size)
    return detector.replace(panels=[cut], masked=())


def _both_images(
    shot: Shot, integrated: Shot, window: Detector, index: Integers
) -> tuple[Floats, Floats]:
    rendered = Simulator(window, StructureFactors([index], [1]))._render(shot)
    traced = trace_photons(window._native, integrated.native(window), index.tolist(), _PHOTONS)
    return np.ravel(rendered).astype(float), np.array(traced)
