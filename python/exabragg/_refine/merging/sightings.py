"""Measures the spots of a rank's lattices. The cycles of a merge need no pixels after that."""

from dataclasses import dataclass

import numpy as np

from exabragg._base.progress import Progress
from exabragg._base.ranks import Ranks
from exabragg._base.symmetry import Indices
from exabragg._base.threads import in_threads
from exabragg._base.values import Floats, Integers
from exabragg._experiment.beam import Beam
from exabragg._native import _render
from exabragg._refine.integration import integrate
from exabragg._refine.merging.data_set import DataSet, Portion
from exabragg._refine.merging.reflections import Reflections
from exabragg._refine.pixel_file import Records
from exabragg._refine.solving.parameters import ENERGY
from exabragg._refine.state import batch_threads

_DARKEST = 1e-11
"""The partiality at seven deviations. A real curve's tails may reach so far."""
_LEAST_SHARE = 0.05
"""The strongest reflections may be overloaded every time, and show only their wings."""
_MOST_LINES = 48
_SPIRAL_PARTS = 5


@dataclass(frozen=True)
class Sightings:
    """The spots of some lattices, which follow each other."""

    boxes: Integers
    """Each spot's place among all boxes of those lattices."""
    indices: Indices
    numbers: Integers
    """Each one's reflection."""
    photons: Floats
    noise: Floats
    """The variance of the photons is this, and the next for each photon that is expected."""
    noise_per_photon: Floats
    missing: Floats
    """ln of the whole spot over its part on valid pixels."""
    unit_photons: Floats
    """What the model of the pixels gives for F² = 1."""
    rockings: Records

    counts: Integers
    """By lattice, like the next two: the number of its spots."""
    mismatches: Floats
    part_counts: Integers
    parts: Records
    """Each lattice's rocking curve is a sum over its parts."""

    @classmethod
    def none(cls) -> "Sightings":
        whole, real = np.zeros(0, np.int64), np.zeros(0)
        return cls(
            *(whole, np.zeros((0, 3), np.int32), whole, real, real, real, real, real),
            *(np.zeros(0, _render.ROCKING), whole, real, whole, np.zeros(0, _render.CURVE_PART)),
        )


def _lines(beam: Beam, factor: float, finest: float) -> Floats:
    """Gives rows of the weight, k and its variance, for bins about `finest` wide."""
    ks = factor / beam.wavelengths_A
    if beam.spectrum is None:
        return np.array([[1, ks[0], 0]])
    weights, low = beam.spectrum.weights / beam.spectrum.weights.sum(), ks.min()
    width = max(finest, np.ptp(ks) / _MOST_LINES)
    bins = ((ks - low) / width).astype(np.int64)
    totals, firsts, seconds = (np.bincount(bins, weights * (ks - low) ** n) for n in range(3))
    lit = totals > 1e-6
    means, channel = firsts[lit] / totals[lit], np.ptp(ks) / max(len(ks) - 1, 1)
    variances = (seconds[lit] / totals[lit] - means**2).clip(0) + min(channel, finest) ** 2 / 12
    return np.column_stack([totals[lit], low + means, variances])


def _parts(lines: Floats, mosaic_method: str) -> Records:
    """The spiral is a mixture of normal mosaics, whose spread is uniform from 0 to its own."""
    roots, weights = np.ones((2, 1))
    if mosaic_method == "spiral":
        nodes, weights = np.polynomial.legendre.leggauss(_SPIRAL_PARTS)
        roots = (1 + nodes) / 2
    parts = np.zeros((len(roots), len(lines)), _render.CURVE_PART)
    parts["weight"], parts["spread2"] = np.outer(weights * roots, lines[:, 0]), roots[:, None] ** 4
    parts["k"], parts["k_variance"] = lines[:, 1], lines[:, 2]
    return parts.ravel()


def _of_portion(portion: Portion, first_box: int, reflections: Reflections) -> Sightings:
    run, state = portion.run, portion.run.state
    descent = state.descent(portion.ranges)[0]
    indices = state.indexed(portion.ranges, descent.batch.boxes)[1]
    batch, numbers = descent.batch, reflections.numbers_of(indices)
    descent.candidates &= numbers >= 0
    batch.intensities *= run.factors(reflections.lengths[numbers])
    merged = np.concatenate([run.merged[each] for each in portion.ranges])
    found = integrate(descent, np.flatnonzero(merged), _DARKEST, _LEAST_SHARE)
    spots = np.flatnonzero(found.spots)
    measured, rockings, weights = batch.measured[spots], found.rockings[spots], batch.weights[spots]
    photons, variances, share = (
        measured[name].astype(float) for name in ("photons", "variance", "share")
    )
    # A spot that chances to be weak must not gain weight by that.
    noise = np.maximum(variances - photons.clip(0) / share, variances.clip(max=1) / 4)
    finest = np.ones(len(merged))
    np.minimum.at(finest, batch.owners[spots], np.sqrt(rockings["variance"]) / rockings["per_k"])
    parts = [
        _parts(_lines(*each), state.setup.mosaic_method)
        for each in zip(batch.beams, np.exp(descent.values[:, ENERGY]), finest, strict=True)
    ]
    return Sightings(
        boxes=first_box + spots,
        indices=indices[spots],
        numbers=numbers[spots],
        photons=photons,
        noise=noise / weights,
        noise_per_photon=1 / (share * weights),
        missing=-np.log(share.clip(max=1)),
        unit_photons=measured["unit_photons"].astype(float),
        rockings=rockings,
        counts=batch.count_by_lattice(found.spots),
        mismatches=found.mismatches,
        part_counts=np.array([*map(len, parts)]),
        parts=np.concatenate(parts),
    )


def sightings_of(data: DataSet, reflections: Reflections, ranks: Ranks) -> Sightings:
    """This rank's."""
    portions, found = data.portions(ranks), [Sightings.none()]

    def measure() -> None:
        total = sum(len(each.lattices) for each in portions)
        boxes = [data.lattices["boxes"][each.lattices].sum() for each in portions]
        tasks = zip(portions, np.cumsum([0, *boxes]), strict=False)
        with Progress("measuring", total, "lattices", shown=ranks.shows_progress) as progress:
            for own in in_threads(
                lambda t: _of_portion(*t, reflections), tasks, batch_threads(ranks)
            ):
                found.append(own)
                progress.advance(len(own.counts))

    ranks.gather(measure)
    return Sightings(*map(np.concatenate, zip(*(vars(e).values() for e in found), strict=True)))
