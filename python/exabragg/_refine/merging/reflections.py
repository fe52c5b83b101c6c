"""The unique reflections of a data set, and what Wilson's statistics expect of them."""

from functools import cached_property

import gemmi
import numpy as np
from scipy.special import exprel

from exabragg._base.ranks import Ranks
from exabragg._base.symmetry import Indices, Symmetry, distinct, from_keys
from exabragg._base.values import Floats, Integers
from exabragg._native import _model
from exabragg._refine import bases
from exabragg._refine.form import cell_of, symmetric
from exabragg._refine.solving.batch import Flags
from exabragg._refine.state import State

_IN_A_SHELL = 150
"""The mean of so many of Wilson's intensities is good to 8 %."""
_MOST_SHELLS = 40
_LEAST_FOR_ERRORS = 0.3
"""Below this share of the mean intensity, the model's error hardly falls further."""
_BYTES_PER_REFLECTION = 400


def highest_length(state: State, lattices: Flags, metric: Floats, ranks: Ranks) -> float:
    """The greatest 1/d among the boxes of the chosen lattices."""
    reciprocal, file = np.linalg.inv(metric), state.setup.file

    def highest() -> float:
        parts = (state.indexed([p], file.boxes_of([p])) for p in ranks.share_of(file.parts))
        chosen = (indices[lattices[owners]].astype(float) for owners, indices in parts)
        return max((np.vecdot(h @ reciprocal, h).max(initial=0) for h in chosen), default=0.0)

    return float(np.sqrt(max(ranks.gather(highest))))


class Reflections:
    """All unique reflections out to the 1/d `highest`, seen or not, so every rank has the same.

    Attributes:
        group: The space group, in a setting that has a name.
        setting: The reindexing from the stills' axes to that setting.
        indices: One Miller index for each reflection.
        lengths: Its 1/d.
    """

    def __init__(
        self, symmetry: Symmetry, metric: Floats, highest: float, *, anomalous: bool
    ) -> None:
        self.group, self.setting = bases.named_setting(symmetry, symmetric(metric, symmetry))
        self.operations, self.anomalous = self.group.operations(), anomalous
        self.symmetry = Symmetry(operations=self.operations)
        metric = symmetric(self.setting.T @ metric @ self.setting, self.symmetry)
        self.unit_cell = gemmi.UnitCell(*cell_of(metric))
        count = 4 / 3 * np.pi * highest**3 * self.unit_cell.volume / len(self.operations)
        _model.require_memory(f"reflections to {1 / highest:.2f} Å", _BYTES_PER_REFLECTION * count)
        unique = gemmi.make_miller_array(self.unit_cell, self.group, 0.999 / highest)
        self._orbits = distinct(self._orbits_of(np.concatenate([unique, -unique])))
        self.indices = from_keys(self._orbits)
        self.lengths = np.sqrt(self.unit_cell.calculate_1_d2_array(self.indices), dtype=np.float64)
        self.centric = self.operations.centric_flag_array(self.indices)
        self._epsilons = self.operations.epsilon_factor_without_centering_array(self.indices)

    def _orbits_of(self, indices: Indices) -> Integers:
        orbits = self.symmetry.orbits(indices)
        return orbits if self.anomalous else np.maximum(orbits, self.symmetry.orbits(-indices))

    def find(self, indices: Indices) -> Integers:
        """The reflection of each index of the named setting, or -1 if it is absent or beyond."""
        orbits = self._orbits_of(indices)
        places = np.searchsorted(self._orbits, orbits).clip(max=len(self) - 1)
        return np.where(self._orbits[places] == orbits, places, -1)

    def numbers_of(self, indices: Indices) -> Integers:
        """As `find`, for the stills' indices."""
        return self.find(bases.reindexed(indices, self.setting))

    @cached_property
    def _mapped(self) -> tuple[Indices, Flags]:
        mtz = gemmi.Mtz(with_base=True)
        mtz.spacegroup = self.group
        mtz.set_data(self.indices.astype(np.float32))
        mtz.ensure_asu()
        indices = mtz.make_miller_array()
        return indices, self.find(indices) == np.arange(len(self))

    @property
    def in_asymmetric_unit(self) -> Indices:
        """Each reflection's index in CCP4's asymmetric unit, or that of its Friedel mate."""
        return self._mapped[0]

    @property
    def is_plus(self) -> Flags:
        """Whether it is the reflection itself that lies there."""
        return self._mapped[1]

    def __len__(self) -> int:
        return len(self.indices)

    def shells(self, chosen: Integers, count: int) -> list[Integers]:
        """Shares the chosen reflections equally among shells, from low resolution to high."""
        return np.array_split(chosen[np.argsort(self.lengths[chosen], kind="stable")], count)

    def expected(self, intensities: Floats, variances: Floats) -> Floats:
        """The mean intensity at each reflection's resolution, for its symmetry.

        A pattern may end abruptly within a shell. Neither a median nor an interpolation of
        logarithms would leave the last lit reflections their mean.
        """
        seen = np.flatnonzero(np.isfinite(variances))
        lengths, means = [], []
        for shell in self.shells(seen, int(np.clip(len(seen) // _IN_A_SHELL, 1, _MOST_SHELLS))):
            values, spreads = (
                intensities[shell] / self._epsilons[shell],
                variances[shell] / self._epsilons[shell] ** 2,
            )
            mean = np.quantile(np.abs(values), 0.9) / np.log(10)
            for _ in range(3):
                weights = 1 / (spreads + mean**2)
                # A shell without signal gets the least mean that its noise could hide.
                mean = max(
                    np.average(values.clip(max=20 * mean + 5 * np.sqrt(spreads)), weights=weights),
                    weights.sum() ** -0.5,
                )
            lengths.append(self.lengths[shell].mean())
            means.append(mean)
        return np.asarray(self._epsilons * np.interp(self.lengths, lengths, means))

    def amplitudes(
        self, intensities: Floats, variances: Floats, noise: Floats, expected: Floats, known: Flags
    ) -> tuple[Floats, Floats]:
        """The mean and the deviation of each known |F| under Wilson's distribution, by quadrature.

        The estimate is that of French and Wilson (Acta Cryst. A34, 517, 1978), but only the `noise`
        is a fixed part of the variance. The rest is the model's error, and goes with the true
        intensity. Otherwise a strong reflection with a doubtful partiality would come out weak.
        """
        centric = self.centric[known]
        rates = np.where(centric, 0.5, 1) / expected[known]
        intensities, variances = intensities[known], variances[known]
        noise, seen = np.minimum(noise[known], variances), intensities.clip(0)
        peaks = intensities - rates * variances
        low = np.sqrt((peaks - 6 * np.sqrt(variances)).clip(0))
        high = peaks + np.sqrt(peaks.clip(max=0) ** 2 + 36 * variances)
        high = np.sqrt(
            np.minimum(high + seen * (1 - noise / variances), seen + 8 * np.sqrt(variances))
        )
        nodes = low + (high - low) * (np.arange(48)[:, np.newaxis] + 0.5) / 48
        # With the logarithmic mean of the two intensities, the model's error is lognormal.
        squares, floors = nodes**2, _LEAST_FOR_ERRORS * expected[known]
        growths = exprel(np.log((squares + floors) / (seen + floors))) ** 2
        logs = -((squares - intensities) ** 2) / (2 * (noise + (variances - noise) * growths))
        logs -= rates * squares
        weights = np.exp(logs - logs.max(axis=0)) * np.where(centric, 1, nodes)
        weights /= weights.sum(axis=0)
        means = (weights * nodes).sum(axis=0)
        return means, np.sqrt((weights * (nodes - means) ** 2).sum(axis=0))
