"""Fits each lattice's scale, B and rocking curve to the photons of its spots.

A curve has many corrections, and a lattice may have few spots. So each correction is restrained to
its mean over all lattices, by their own scatter (empirical Bayes, with the updates of MacKay,
Neural Comput. 4, 415, 1992). One that the spots do not support stays near 0.
"""

import numpy as np

from exabragg._base.layout import ranges
from exabragg._base.ranks import Ranks
from exabragg._base.values import Floats, Integers
from exabragg._native import _render
from exabragg._refine.integration import looseness
from exabragg._refine.merging.sightings import Sightings
from exabragg._refine.pixel_file import Records
from exabragg._refine.settings import Name
from exabragg._refine.solving import parameters
from exabragg._refine.solving.batch import Flags
from exabragg._refine.solving.steps import ParameterSpace, limited_step, solve_free
from exabragg._refine.state import Setup

COUNT = _render.CORRECTIONS.itemsize // 8
_COLUMNS = np.arange(COUNT, dtype=float).view(_render.CORRECTIONS)[0]
SCALE, B_FACTOR, TAILS = (int(_COLUMNS[name]) for name in ("log_scale", "b_factor_A2", "tails"))
_SHIFT, _WIDTH, _SKEW = (np.array(_COLUMNS[name], np.int64) for name in ("shift", "width", "skew"))

_TABLE: list[tuple[Name, int | Integers, float, float, float]] = [
    # The setting that frees them, their columns, usual deviation, longest step and bound.
    ("scale", SCALE, 3, 1, 70),
    ("b_factor", B_FACTOR, 5, 20, 300),
    ("rocking_curve", TAILS, 0.2, 0.15, 1),
    ("orientation", _SHIFT[:2], 0.7, 1, 10),
    ("cell", _SHIFT[2:3], 0.7, 1, 10),
    ("cell", _SHIFT[3:], 0.3, 0.5, 10),
    ("domain_size", _WIDTH[:1], 0.5, 0.4, 3),
    ("mosaic", _WIDTH[1:2], 0.5, 0.4, 3),
    ("rocking_curve", _WIDTH[2:7], 0.3, 0.4, 2),
    ("rocking_curve", _WIDTH[7:], 0.15, 0.2, 1),
    ("rocking_curve", _SKEW, 0.15, 0.2, 0.6),
]
_UNIT = 0.75
"""The smooth terms are 1 at this share of the greatest 1/d."""
_SINE = 0.2
"""It is about sin θ there, which takes a strain to the turn that moves ε as far."""
_FAINT = 0.01
"""Below this partiality, the model of the pixels adds nothing to a sum of Gaussians."""
_TIGHTEST = 0.005
"""Where the model fits its pixels, the usual deviations shrink to this share."""
_FIRST_TAILS, _STEPS = 0.15, 2
_SPOTS_IN_A_PIECE = 512
"""A thread of the device takes so many."""
_USUAL_WEIGHT = 1
"""The usual deviations count as so many lattices."""


class RockingCurves:
    """Those of one rank's lattices.

    Attributes:
        values: Each lattice's corrections.
        covariances: Theirs, which are 0 until the first `refine`.
        lengths: A lattice whose steps turn back takes only this share of them.
        restraints: The centre and the deviation of each correction, for all lattices.
    """

    def __init__(
        self,
        seen: Sightings,
        outcomes: Records,
        highest: float,
        setup: Setup,
        mismatch: float,
        ranks: Ranks,
    ) -> None:
        """`outcomes` are the lattices' in the refinement, and `highest` is the greatest 1/d."""
        settings, errors = setup.settings, outcomes["errors"]
        count, self._ranks = len(seen.counts), ranks
        self._parts, self._spots = seen.parts, seen.rockings.copy()
        self._curves = curves = np.zeros(count, _render.CURVE)
        for name, counts in (("part", seen.part_counts), ("spot", seen.counts)):
            curves[f"first_{name}"], curves[f"{name}_count"] = counts.cumsum() - counts, counts
        owners = np.repeat(np.arange(count), seen.counts)
        variances = np.bincount(owners, self._spots["variance"], count) / seen.counts.clip(1)
        curves["unit_per_A"], curves["width_per_A"] = _UNIT * highest, np.sqrt(variances)
        self._piece_counts = (-(-seen.counts // _SPOTS_IN_A_PIECE)).clip(1)
        self.values, self.covariances = curves["corrections"], curves["covariance"]
        self.lengths, self.last_steps = np.ones(count), np.zeros((count, COUNT))

        # Without corrections, each spot has just the photons that the model of the pixels gives it.
        faint = _FAINT * self._spots["peak"].astype(float) * self._spots["photons_per_height"]
        plain = self.predicted()["unit_photons"]
        self._spots["photons_per_height"] *= (seen.unit_photons + faint) / (plain + faint)

        self._usual, self._strides, self._highs = np.zeros((3, COUNT))
        for name, columns, deviation, stride, bound in _TABLE:
            self._usual[columns], self._highs[columns] = deviation, bound
            self._strides[columns] = stride * settings.frees(name)
        self._usual[B_FACTOR] = settings.restraints.b_factor_A2
        # The corrections that repeat the refinement's parameters have its errors besides.
        per_turn = _UNIT * highest / curves["width_per_A"].clip(1e-9)
        own = np.zeros((count, COUNT))
        own[:, _WIDTH[:2]] = errors[:, [parameters.DOMAIN, parameters.MOSAIC]]
        own[:, _SHIFT[:2]] = (per_turn * errors[:, parameters.TURN].max(axis=1))[:, np.newaxis]
        own[:, _SHIFT[2]] = per_turn * _SINE * errors[:, parameters.STRAIN.start]
        self._own_variances = np.fmin(own, self._usual) ** 2
        # It is a lattice's whole B that is restrained.
        self._offsets = np.zeros((count, COUNT))
        self._offsets[:, B_FACTOR] = outcomes["values"][:, parameters.B_FACTOR]
        self._offsets[:, B_FACTOR] -= setup.b_factor_A2 or 0
        self._usual[TAILS:] *= max(looseness(mismatch), _TIGHTEST)
        self.restraints = np.array([np.zeros(COUNT), self._usual])
        # A Gaussian's tails are too dark to show that they should be brighter.
        self._first_tails = _FIRST_TAILS * looseness(mismatch)

    def start(self) -> None:
        if self._strides[TAILS]:
            self.values[:, TAILS] = self.restraints[0, TAILS] = self._first_tails

    def _pieces(self) -> Records:
        """Each curve comes several times, with some of its spots."""
        lattices, numbers = ranges(np.zeros_like(self._piece_counts), self._piece_counts)
        pieces, skipped = self._curves[lattices], _SPOTS_IN_A_PIECE * numbers
        pieces["first_spot"] += skipped
        pieces["spot_count"] = (pieces["spot_count"] - skipped).clip(max=_SPOTS_IN_A_PIECE)
        return pieces

    def predicted(self) -> Records:
        return np.asarray(_render.predicted_spots(self._pieces(), self._parts, self._spots))

    def refine(self, sightings: Records, shares: Floats, usual: Flags) -> None:
        """Moves each lattice this share of the way. The `usual` ones then set the restraints."""
        lows = np.where(np.arange(COUNT) == TAILS, 0, -self._highs)
        strides = np.broadcast_to(self._strides, self.values.shape)
        centres, deviations = self.restraints
        widened = np.sqrt(deviations**2 + self._own_variances)
        space = ParameterSpace(
            centres - self._offsets, widened, lows, self._highs, strides, *np.zeros((2, COUNT))
        )
        before, firsts = self.values.copy(), self._piece_counts.cumsum() - self._piece_counts
        for _ in range(_STEPS):
            sums = _render.curve_sums(self._pieces(), self._parts, self._spots, sightings)
            gradients, curvatures = space.restrained(
                self.values, *(np.add.reduceat(sums[n], firsts) for n in ("gradient", "curvature"))
            )
            steps = limited_step(gradients, curvatures, *space.limits(self.values))[0]
            self.values += self.lengths[:, np.newaxis] * steps
        self.covariances[:] = solve_free(curvatures, np.eye(COUNT), strides == 0)
        self._restrain(usual)
        steps = self.values - before
        bent = np.vecdot(curvatures, steps[:, np.newaxis])
        turns_back = np.vecdot(bent, self.last_steps) < -0.5 * np.vecdot(bent, steps) - 1
        self.lengths = np.where(turns_back, 0.7 * self.lengths, (1.1 * self.lengths).clip(max=1))
        self.values[:] = before + shares[:, np.newaxis] * steps
        self.last_steps = shares[:, np.newaxis] * steps

    def _restrain(self, usual: Flags) -> None:
        centres, deviations = self.restraints
        misses = (self.values + self._offsets)[usual] - centres
        # Each lattice's spots, and not the restraint, set this share of a correction.
        widened = deviations**2 + self._own_variances[usual]
        known = 1 - np.diagonal(self.covariances[usual], axis1=1, axis2=2) / widened
        shares = deviations**2 / widened
        terms = np.sum([shares * known, shares * misses, (shares * misses) ** 2], axis=1)
        known, total, squares = self._ranks.sum(
            terms.size, lambda sums: np.copyto(sums, terms.ravel())
        ).reshape(terms.shape)
        hold = (deviations / self._usual) ** 2
        change = ((total - hold * centres) / (known + hold)).clip(-self._strides, self._strides)
        variances = (squares + _USUAL_WEIGHT * self._usual**2) / (known + _USUAL_WEIGHT)
        self.restraints[:, B_FACTOR:] = np.array([centres + change, np.sqrt(variances)])[
            :, B_FACTOR:
        ]
        self.restraints[0, TAILS] = self.restraints[0, TAILS].clip(0, 1)
