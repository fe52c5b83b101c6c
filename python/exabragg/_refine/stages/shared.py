"""Refines what all shots share, from a sample of the images."""

from dataclasses import replace
from typing import Any

import numpy as np

from exabragg._base.progress import Progress
from exabragg._base.ranks import Ranks
from exabragg._base.values import Floats, Integers, note
from exabragg._refine.checkpoints import Checkpoints
from exabragg._refine.integration import looseness, profile_mismatch
from exabragg._refine.solving import joint, trust, verdicts
from exabragg._refine.solving.descent import Descent
from exabragg._refine.solving.instrument import WINGS
from exabragg._refine.solving.parameters import B_FACTOR
from exabragg._refine.stages.lattices import Effort, refine_lattices
from exabragg._refine.stages.start import sample_of, shared_shots
from exabragg._refine.state import Setup

_IMAGES_FOR_THE_MOSAIC = 6
_FOR_THE_INSTRUMENT, _FOR_THE_MOSAIC = Effort(3000, 400, 3), Effort(120, 40, 3)
_CLEARLY_BETTER = 10
"""The spiral is several times slower, so it must lower the loss by this."""
_FOUND = "shared", "b_factor_A2", "mosaic_method"


def _refine_instrument(setup: Setup, ranks: Ranks) -> tuple[Setup, Floats]:
    """Gives the setup with the instrument's values and the usual B, and those values' errors."""
    mine = ranks.share_of(sample_of(setup.file, shared_shots(setup.file, setup.settings)))
    descent: Descent | None = None
    lattices: Integers = np.zeros(0, np.int64)

    def start() -> None:
        nonlocal descent, lattices
        if mine:
            found = refine_lattices(setup, mine, _FOR_THE_INSTRUMENT)
            # Until the widths are known, a good lattice may well not converge.
            descent, lattices = found.descent, np.flatnonzero(verdicts.may_improve(found.reasons))

    def b_factors_A2() -> Floats:
        return np.zeros(0) if descent is None else descent.values[lattices, B_FACTOR]

    with Progress(
        "beam and detector", 1 + joint.MOST_STEPS, "steps", shown=ranks.shows_progress
    ) as progress:
        ranks.gather(start)
        progress.advance(1)
        space = setup.instrument.space(setup.settings)
        own = descent if len(lattices) else None
        together = joint.Joint(own, lattices, setup.instrument, space, setup.shared, ranks)
        errors = together.refine(lambda: progress.advance(1))
    # B makes up for wrong widths, so the usual one is known only now.
    factors = np.concatenate(ranks.gather(b_factors_A2))
    # A few shots say little, and amplitudes that are given are meant to be about right.
    share = len(factors) / (len(factors) + (1e-9 if setup.guide is None else 2))
    b_factor_A2 = share * float(np.median(factors)) if len(factors) else 0
    return replace(setup, shared=together.values, b_factor_A2=b_factor_A2), errors


def _with_spiral(setup: Setup) -> Setup:
    """The wing that grows with a spot has stood in for the spiral's tails."""
    shared = setup.shared.copy()
    shared[WINGS.stop - 1] = 0
    return replace(setup, shared=shared, mosaic_method="spiral")


def _spiral_fits_better(setup: Setup, ranks: Ranks) -> bool:
    """Refines a few images with each kind of mosaic, and compares their losses at equal weights.

    A real crystal has neither kind, and `merge` fits its tails. So the spiral is worth its time
    only where it then fits the pixels.
    """

    def compare(sums: Floats) -> None:
        if not (mine := ranks.share_of(sample_of(setup.file, _IMAGES_FOR_THE_MOSAIC))):
            return
        one, other = (
            refine_lattices(each, mine, _FOR_THE_MOSAIC) for each in (setup, _with_spiral(setup))
        )
        sound = verdicts.may_improve(one.reasons) & verdicts.may_improve(other.reasons)
        if not len(lattices := np.flatnonzero(sound)):
            return
        batch = other.descent.batch
        mismatches = profile_mismatch(batch, batch.used & trust.is_measured(batch))[lattices]
        trust.make_equal(one.descent.batch, other.descent.batch)
        normal, spiral = (
            each.derivatives(lattices, each.values[lattices])[0]
            for each in (one.descent, other.descent)
        )
        sums[:] = (normal - spiral).sum(), mismatches.sum(), len(lattices)

    gain, mismatch, count = ranks.sum(3, compare)
    return bool(gain > _CLEARLY_BETTER and looseness(mismatch / count) < 1)


def refine_shared(first: Setup, saved: Checkpoints, ranks: Ranks) -> tuple[Setup, Floats]:
    """Gives the setup for all lattices, and the errors of the instrument's values."""
    if ranks.on_first(lambda: "shared" in saved):
        note("resuming an unfinished refinement")
    else:
        setup, errors = _refine_instrument(first, ranks)
        is_open = first.settings.mosaic_method == "auto" and not first.settings.frees(
            "mosaic_shape"
        )
        if is_open and _spiral_fits_better(setup, ranks):
            setup, errors = _refine_instrument(
                replace(_with_spiral(setup), b_factor_A2=None), ranks
            )
        found = {"errors": errors, **{name: getattr(setup, name) for name in _FOUND}}
        ranks.on_first(lambda: saved.save("shared", found))
    kept: dict[str, Any] = ranks.on_first(lambda: saved["shared"])
    return replace(first, **{name: kept[name][()] for name in _FOUND}), kept["errors"]
