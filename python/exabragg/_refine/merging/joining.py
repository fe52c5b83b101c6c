"""Brings the refinements of several folders to the first one's axes, indexing and scale."""

from dataclasses import replace

import numpy as np

from exabragg._base.ranks import Ranks
from exabragg._base.values import Floats, note
from exabragg._native._model import InputError
from exabragg._refine import bases
from exabragg._refine.form import cell_of
from exabragg._refine.merging.data_set import DataSet, Run
from exabragg._refine.merging.reflections import Reflections, highest_length
from exabragg._refine.solving.parameters import B_FACTOR, SCALE

_SAME_CELL = 0.04
"""Cells that differ by more strain are of another form."""
_FEWEST_SHARED, _IN_A_SHELL, _MOST_SHELLS = 10, 40, 12
_CLEAR = 3
"""Correlations differ if Fisher's z differs by so many of its deviations."""
_UNRELATED = 0.3
"""Two runs of one structure correlate better than this, even with one spot for a reflection."""


def metric_of_run(run: Run) -> Floats:
    return np.asarray(np.median(bases.metrics_of(run.state.cells_A[run.merged]), axis=0))


def _described(run: Run) -> str:
    cell = cell_of(metric_of_run(run)).round(1).tolist()
    return f"{run.state.path.parent} ({run.state.setup.symmetry.description}, {cell})"


def _require_other_crystals(runs: list[Run]) -> None:
    """The same crystal in two folders would count twice, and agree with itself."""
    seen: dict[object, tuple[Run, Floats]] = {}
    for run in runs:
        file = run.state.setup.file
        for lattice in np.flatnonzero(run.merged):
            image = file.experiments[file.lattices["experiment"][lattice]].image()
            cell_A = run.state.cells_A[lattice]
            other, theirs = seen.setdefault(image or object(), (run, cell_A))
            change = theirs @ np.linalg.inv(cell_A)
            if other is not run and np.abs(change - np.rint(change)).max() < 0.05:
                raise InputError(
                    f"{other.state.path.parent} and {run.state.path.parent} have the same "
                    f"crystals, as in {image and image[0]}: give each run once"
                )


def _ways(run: Run, first: Run) -> Floats:
    """The reindexings that give the run the first one's cell, and no symmetry that it lacks."""
    own, theirs = run.state.setup.symmetry, first.state.setup.symmetry
    ways = bases.reindexings_to(own, metric_of_run(run), theirs, metric_of_run(first), _SAME_CELL)
    laue = np.concatenate([theirs.rotations, -theirs.rotations])
    turned = np.linalg.inv(ways)[:, np.newaxis] @ own.rotations @ ways[:, np.newaxis]
    fits = np.abs(turned[:, :, np.newaxis] - laue).max(axis=(3, 4)) < 1e-6
    if not (kept := fits.any(axis=2).all(axis=1)).any():
        raise InputError(
            f"{_described(run)} is another crystal form than {_described(first)}, or has a higher "
            "symmetry: merge them apart, or name the folder of the highest symmetry first"
        )
    return bases.distinct(ways[kept], theirs)


def _sums(run: Run, ways: Floats, reflections: Reflections, ranks: Ranks) -> Floats:
    """The photons and the photons for F² = 1, as [way, either, reflection].

    A run that was refined with amplitudes has their indexing and scale, so it counts as those.
    """
    state, count = run.state, len(reflections)

    def fill(sums: Floats) -> None:
        for part in state.parts(ranks.share_of(state.setup.file.parts)):
            units = part.spots["unit_photons"].astype(float)
            photons = state.photons(part)[0 if state.has_amplitudes else 1]
            used = run.merged[part.owners] & part.spots["used"] & np.isfinite(photons + units)
            for way, own in zip(ways, sums.reshape(-1, 2, count), strict=True):
                numbers = reflections.numbers_of(bases.reindexed(part.indices, way))
                kept = used & (numbers >= 0)
                own += [np.bincount(numbers[kept], each[kept], count) for each in (photons, units)]

    sums = ranks.sum(len(ways) * 2 * count, fill).reshape(-1, 2, count)
    # Mere tails of spots say little of a reflection.
    usual = np.median(sums[:, 1][sums[:, 1] > 0]) if sums[:, 1].any() else 0
    return np.asarray(sums * (sums[:, 1:] > usual / 5))


def _compared(own: Floats, theirs: Floats, reflections: Reflections) -> tuple[float, int, Floats]:
    """Gives the correlation of the amplitudes, their number, and ln scale and B for `own`."""
    shared = np.flatnonzero((own[1] > 0) & (theirs[1] > 0))
    if len(shared) < _FEWEST_SHARED:
        return 0, len(shared), np.zeros(2)
    shells = reflections.shells(shared, int(np.clip(len(shared) // _IN_A_SHELL, 1, _MOST_SHELLS)))
    pairs = [np.array([e[0, shell] / e[1, shell] for e in (own, theirs)]) for shell in shells]
    means = np.array([pair.mean(axis=1) for pair in pairs])
    # Shells of noise, whose means are far below their sizes, tell nothing.
    lit = (means > 0.7 * np.array([np.abs(pair).mean(axis=1) for pair in pairs])).all(axis=1)
    if not lit.any():
        return 0, 0, np.zeros(2)
    roots = np.sqrt(np.hstack([pairs[n].clip(0) / means[n, :, None] for n in np.flatnonzero(lit)]))
    squares = np.array([np.mean(reflections.lengths[shell] ** 2) for shell in shells])[lit]
    logs = np.log(means[lit, 1] / means[lit, 0])
    slope = np.polyfit(squares, logs, 1)[0] if len(logs) > 2 else 0
    scale = np.array([np.mean(logs - slope * squares), -2 * slope])
    return float(np.corrcoef(roots)[0, 1]), roots.shape[1], scale


def _best_way(run: Run, correlations: Floats, counts: Floats) -> int:
    folder, best = run.state.path.parent, int(correlations.argmax())
    zs, deviations = np.arctanh(correlations.clip(-0.99, 0.99)), (counts - 3).clip(1e-9) ** -0.5
    is_close = zs > zs[best] - _CLEAR * np.hypot(deviations, deviations[best])
    # Where two ways both agree with the others, the crystal has that symmetry, and either serves.
    agree = zs > np.arctanh(_UNRELATED) + _CLEAR * deviations
    if counts[best] < _FEWEST_SHARED or (is_close.sum() > 1 and not agree[is_close].all()):
        raise InputError(
            f"{folder} shares {counts[best]:.0f} reflections with the folders before it, which do "
            "not tell its indexing and scale: name the largest run first, or refine them together"
        )
    if zs[best] < np.arctanh(_UNRELATED) - _CLEAR * deviations[best]:
        raise InputError(
            f"the amplitudes of {folder} correlate with those of the folders before it at only "
            f"{correlations[best]:.2f}: it is of another structure, so merge it apart"
        )
    return int((is_close & agree).argmax()) if agree[best] else best


def _moved(run: Run, way: Floats, scale: Floats) -> Run:
    state, setup, outcomes = run.state, run.state.setup, run.state.outcomes.copy()
    outcomes["values"][:, [SCALE, B_FACTOR]] -= scale
    setup = replace(
        setup,
        reindexings=setup.reindexings @ way,
        metric=None if setup.metric is None else way.T @ setup.metric @ way,
        b_factor_A2=None if setup.b_factor_A2 is None else setup.b_factor_A2 - scale[1],
    )
    return Run(replace(state, setup=setup, outcomes=outcomes), run.merged, *scale)


def joined(runs: list[Run], ranks: Ranks) -> DataSet:
    """Each run is compared with the sums of all before it."""
    first, *others = runs
    if not others:
        return DataSet((first,))
    _require_other_crystals(runs)
    metric, each_ways = metric_of_run(first), [_ways(run, first) for run in others]
    highest = highest_length(first.state, first.merged, metric, ranks)
    reflections = Reflections(first.state.setup.symmetry, metric, highest, anomalous=False)
    totals, done = _sums(first, np.eye(3)[np.newaxis], reflections, ranks)[0], [first]
    for run, ways in zip(others, each_ways, strict=True):
        sums = _sums(run, ways, reflections, ranks)
        found = (_compared(own, totals, reflections) for own in sums)
        correlations, counts, scales = map(np.array, zip(*found, strict=True))
        best = _best_way(run, correlations, counts)
        done.append(_moved(run, ways[best], scales[best]))
        totals[0] += sums[best, 0]
        totals[1] += sums[best, 1] / done[-1].factors(reflections.lengths)
        note(
            "%s is indexed as %s, and its amplitudes correlate with the others' at %.2f",
            *(run.state.path.parent, bases.spelled(ways[best]) or "h,k,l", correlations[best]),
        )
    return DataSet(tuple(done))
