"""How far the model errs for each spot, as the other spots of its reflection show it.

A spot's relative variance is a sum of a few terms, times a factor for its lattice. They are chosen
so that the spots scatter about their mates as they should. Where a spot has no mate, its scatter
beyond Wilson's distribution counts instead.
"""

from dataclasses import dataclass

import numpy as np

from exabragg._base.ranks import Ranks
from exabragg._base.values import Floats, Integers
from exabragg._refine.integration import looseness
from exabragg._refine.solving.batch import Flags

_LEAST_DEVIATION, _GREATEST_DEVIATION = 0.003, 1.5
"""The shares of pixels are computed no better than the first."""
_STEEPEST_FALL = 25
"""A variance falls by no more in a cycle, so that the rocking curves can follow it."""
_USUAL_SPOTS, _SPOTS_OF_A_LATTICE = 3, 5
"""What is usual counts as so many spots of each kind, and of each lattice."""
_LEAST_USUAL = 0.01
_ITERATIONS = 2
_UNSEEN_FAILURES, _UNSEEN_TESTS = 3, 50
"""Where n tests show no failure, the rate may still be 3 / n (Hanley and Lippman-Hand, JAMA 249,
1743, 1983). The second number only bounds the rate where there are no tests."""
_TELLING, _FAILED = 0.3, 4
"""A test tells if its σ is under this share of Wilson's mean, and fails at so many σ."""
OUTLIER = 3
"""Normal residuals are clipped at so many σ, which takes 0.5 % from their variance."""


def terms_of(partialities: Floats, missing: Floats, edges: Floats) -> Floats:
    """Gives [term, spot]. `edges` say how much the detector's scale changes near each spot."""
    depths = -np.log(partialities.clip(1e-4, 1))
    return np.array([np.ones(len(depths)), depths, depths**2, missing**2, edges**2])


_KINDS = terms_of(
    np.array([1, 0.4, 0.05, 1, 1]), np.array([0, 0, 0, 0.7, 0]), np.array([0, 0, 0, 0, 0.3])
)
"""A spot at the peak, on the flank and in the tail, half of one, and one at a shadow's edge."""
_GREATEST = np.array([np.inf, np.inf, np.inf, np.inf, 1])
"""A spot's scale errs by no more than the step to the next cell. Without this bound, the ripples of
a fitted scale would stand in for the error that all spots have."""


@dataclass(frozen=True)
class Scatter:
    """Spots beside what the others say of them. All but the first two are in photons²."""

    owners: Integers
    terms: Floats
    squares: Floats
    variances: Floats
    """The mean of those squares, if the errors are what they are now taken to be."""
    growths: Floats
    """How fast that grows with the spot's relative variance, if its mates' grow alike."""
    limits: Floats
    """A square counts as no more than this many variances."""
    expected: Floats
    """The square of the photons for Wilson's mean intensity."""
    copies: Floats
    """The number of spots that are one test with this one."""


class ErrorModel:
    """The errors of one rank's spots.

    Attributes:
        coefficients: Those of the terms.
        factors: Those of the lattices.
        failures: The chance that the model fails outright for a spot. It has no axes.
    """

    def __init__(self, deviations: Floats, mismatch: float, ranks: Ranks) -> None:
        """The lattices start from these deviations. `mismatch` is the usual one of a profile."""
        own = np.log(deviations.clip(_LEAST_DEVIATION, _GREATEST_DEVIATION))
        total, count = ranks.sum(2, lambda sums: np.copyto(sums, [own.sum(), len(own)]))
        self._ranks = ranks
        self.factors = np.exp(2 * (own - total / count))
        self.coefficients = np.exp(2 * total / count) * np.array([1.0, 1, 0, 1, 0])
        self._usual = max(mismatch / 2, _LEAST_USUAL) ** 2 * np.array([1.0, 1, 0, 1, 0])
        self._usual[-1] = 0.1
        # Where the model fits its pixels, they show a failure themselves.
        self._hidden = looseness(mismatch) ** 2
        self.failures = np.array(self._hidden * _UNSEEN_FAILURES / _UNSEEN_TESTS)

    @property
    def deviations(self) -> Floats:
        """Each lattice's, for a spot on the flank of its rocking curve."""
        return np.asarray(np.sqrt(self.factors * (self.coefficients @ _KINDS[:, 1])))

    def relative_variances(self, terms: Floats, owners: Integers) -> Floats:
        found = self.factors[owners] * (self.coefficients @ terms)
        return np.asarray(found.clip(_LEAST_DEVIATION**2, _GREATEST_DEVIATION**2))

    def calibrate(self, scatter: Scatter, usual: Flags) -> None:
        """Only the `usual` lattices set the coefficients."""
        self._count_failures(scatter, usual)
        owners, terms, growths = scatter.owners, scatter.terms, scatter.growths
        least, lowest = self.coefficients / _STEEPEST_FALL, self.factors / _STEEPEST_FALL
        least[0] = max(least[0], _LEAST_DEVIATION**2 / 2)
        common = growths * (self.coefficients @ terms)
        rest = (scatter.variances - self.factors[owners] * common).clip(1e-3 * scatter.variances)

        def weighed() -> tuple[Floats, Floats]:
            """The slope and the curvature of the likelihood, by each spot's variance."""
            totals = rest + self.factors[owners] * common
            ratios = np.minimum(scatter.squares / totals, scatter.limits)
            # A spot whose squares have a long tail tells less.
            weights = OUTLIER**2 / (scatter.limits * totals)
            # Fisher's information alone would overshoot where the errors have long tails.
            return weights * (ratios - 1), weights / totals * (2 * ratios - 1).clip(1)

        for _ in range(_ITERATIONS):
            slopes, curvatures = weighed()
            rows = terms * (growths * (self.factors * usual)[owners])
            self._solve(np.column_stack([rows * curvatures @ rows.T, rows @ slopes]), least)
            common = growths * (self.coefficients @ terms)
            slopes, curvatures = weighed()
            held = _SPOTS_OF_A_LATTICE / self.factors**2
            slope, curvature = (
                np.bincount(owners, each * common, len(held))
                for each in (slopes, curvatures * common)
            )
            steps = (slope + held * (1 - self.factors)) / (curvature + held)
            self.factors = (self.factors + steps).clip(lowest)

    def _count_failures(self, scatter: Scatter, usual: Flags) -> None:
        """The counts are smooth in the residuals, so that the cycles can settle."""
        blurs = scatter.variances / (_TELLING**2 * scatter.expected)
        tests = usual[scatter.owners] / (scatter.copies * (1 + blurs**2))
        # A failure is far off both in σ and beside Wilson's mean.
        misses = scatter.squares / np.maximum(
            _FAILED**2 * scatter.variances, _TELLING**2 * scatter.expected
        )
        own = tests @ (1 - 1 / (1 + (misses**2) ** 2)), tests.sum()
        failed, tested = self._ranks.sum(2, lambda sums: np.copyto(sums, own))
        self.failures[...] = self._hidden * (failed + _UNSEEN_FAILURES) / (tested + _UNSEEN_TESTS)

    def _solve(self, own: Floats, least: Floats) -> None:
        """Takes this rank's curvature by the coefficients, with the slope as its last column."""
        from scipy.optimize import lsq_linear

        both = self._ranks.sum(own.size, lambda sums: np.copyto(sums, own.ravel()))
        both = both.reshape(own.shape)
        held = _USUAL_SPOTS * _KINDS / (self.coefficients @ _KINDS) ** 2 @ _KINDS.T
        normal = both[:, :-1] + held
        right = both[:, -1] + both[:, :-1] @ self.coefficients + held @ self._usual
        scales = np.diag(normal) ** -0.5
        root = np.linalg.cholesky(normal * np.outer(scales, scales) + 1e-10 * np.eye(len(scales)))
        wanted = np.linalg.solve(root, scales * (right - normal @ least))
        rises = lsq_linear(root.T, wanted, (0, (_GREATEST - least) / scales), "bvls").x
        self.coefficients = least + scales * rises
