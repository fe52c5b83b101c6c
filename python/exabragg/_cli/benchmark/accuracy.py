"""An image's error against the exact mode, estimated from a sample of its pixels."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.values import Floats, Integers
from exabragg._experiment.crystal import Crystal
from exabragg._experiment.detector import Detector
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._simulation.shot import Shot
from exabragg._simulation.simulator import Simulator
from exabragg._simulation.whitelist import Whitelist

_TERMS = 10_000_000
"""A sample has this many terms, which take the exact mode about half a second on one thread."""
_CANDIDATES = 1_000_000


@dataclass(frozen=True)
class Error:
    """An error in L2, and how much it takes of what the method allows."""

    relative: float
    share_of_bound: float
    sampled_pixels: int


def error_of(
    values: ArrayLike,
    policy: Whitelist | None,
    shot: Shot,
    detector: Detector,
    amplitudes: StructureFactors,
) -> Error:
    """Estimates the error of `values`, which were rendered for `shot` under `policy`.

    The bound is 1e-5 of the exact image, plus 1e-7 of the image with L = N.
    """
    flat = np.ravel(values)
    places, weights = _sample(flat, _TERMS // _terms_in_pixel(shot, detector))
    sample = Whitelist(places if policy is None else policy.pixels[places])
    simulator = Simulator(detector, amplitudes, policy=sample, exact=True)

    def norm(image: ArrayLike) -> float:
        return float(np.sqrt(weights @ np.square(image)))

    exact = np.asarray(simulator._render(shot))
    peaks = replace(shot, lattices=tuple(map(_at_peak_everywhere, shot.lattices)))
    bound = 1e-5 * norm(exact) + 1e-7 * norm(np.asarray(simulator._render(peaks)))
    error = norm(flat[places] - exact)
    return Error(error / norm(exact), error / bound, len(places))


def _terms_in_pixel(shot: Shot, detector: Detector) -> int:
    orientations = sum(
        len(each.mosaic_rotations) * (2 * each.diffuse.stencil + 1 if each.diffuse else 1) ** 3
        for each in shot.lattices
    )
    steps = 1 if shot.scan is None else int(shot.scan.steps)
    points = int(shot.oversample) ** 2 * detector.layers
    return points * len(shot.beam._sources()[0]) * max(orientations * steps, 10)


def _sample(values: Floats, size: int) -> tuple[Integers, Floats]:
    """Places among the bright, the other lit and the dark pixels, and how many each stands for."""
    generator = np.random.default_rng(0)
    candidates = generator.integers(len(values), size=min(len(values), _CANDIDATES))
    seen = values[candidates]
    lit, bright = seen != 0, seen > seen.max() / 100
    strata = [candidates[which] for which in (bright, lit & ~bright, ~lit) if which.any()]
    drawn = [stratum[: size // len(strata)] for stratum in strata]
    weights = [len(stratum) / len(some) for stratum, some in zip(strata, drawn, strict=True)]
    return np.concatenate(drawn), np.repeat(weights, [len(some) for some in drawn])


def _at_peak_everywhere(crystal: Crystal) -> Crystal:
    """Makes L = N everywhere: a domain far below a cell has a flat L, which the scale raises."""
    tiny = crystal.replace(
        domain_size_A=1, shape="gauss", diffuse=None, illuminated_volume_um3=None
    )
    ratio = crystal._native.cell_count() / tiny._native.cell_count()
    return tiny.replace(scale=crystal._total_scale * ratio**2)
