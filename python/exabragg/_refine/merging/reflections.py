"""The unique reflections of a data set, and what Wilson's statistics expect of them."""

import gemmi
import numpy as np
from numpy.typing import NDArray

from exabragg._base.symmetry import Indices, Symmetry, from_keys
from exabragg._base.values import Floats, Integers

_IN_A_SHELL = 150
_MOST_SHELLS = 40


def without_inversion(operations: gemmi.GroupOps) -> gemmi.GroupOps:
    """DIALS often has only the Laue group, in which Friedel mates would be equal."""
    if operations.is_centrosymmetric() and not any(any(op.tran) for op in operations.sym_ops):
        return gemmi.GroupOps([op for op in operations if op.det_rot() > 0])
    return operations


class Reflections:
    """The reflections that some Miller indices belong to.

    Attributes:
        numbers: The reflection of each of the indices that were given.
        indices: One Miller index for each reflection.
        lengths: Its 1/d.
    """

    def __init__(
        self, given: Indices, operations: gemmi.GroupOps, unit_cell: Floats, *, anomalous: bool
    ) -> None:
        self.operations, self.anomalous = without_inversion(operations), anomalous
        self.unit_cell = gemmi.UnitCell(*unit_cell)
        self.symmetry = Symmetry(operations=self.operations)
        orbits = self.symmetry.orbits(given)
        if not anomalous:
            orbits = np.maximum(orbits, self.symmetry.orbits(-given))
        self.orbits, self.numbers = np.unique(orbits, return_inverse=True)
        self.indices = from_keys(self.orbits)
        self.lengths = np.sqrt(self.unit_cell.calculate_1_d2_array(self.indices), dtype=np.float64)
        self.absent = self.operations.systematic_absences(self.indices)
        self.centric = self.operations.centric_flag_array(self.indices)
        self._epsilons = self.operations.epsilon_factor_without_centering_array(self.indices)

    def __len__(self) -> int:
        return len(self.indices)

    def shells(self, chosen: Integers, count: int) -> list[Integers]:
        """Shares the chosen reflections equally among shells, from low resolution to high."""
        return np.array_split(chosen[np.argsort(self.lengths[chosen], kind="stable")], count)

    def expected(self, intensities: Floats, variances: Floats) -> Floats:
        """The mean intensity at each reflection's resolution, for its symmetry."""
        seen = np.flatnonzero(np.isfinite(variances) & ~self.absent)
        lengths, logs = [], []
        for shell in self.shells(seen, int(np.clip(len(seen) // _IN_A_SHELL, 1, _MOST_SHELLS))):
            values, spreads = (
                intensities[shell] / self._epsilons[shell],
                variances[shell] / self._epsilons[shell] ** 2,
            )
            mean = np.median(np.abs(values))
            for _ in range(3):
                weights = 1 / (spreads + mean**2)
                # A shell without signal gets the least mean that its noise could hide.
                mean = max(
                    np.average(values.clip(max=20 * mean + 5 * np.sqrt(spreads)), weights=weights),
                    weights.sum() ** -0.5,
                )
            lengths.append(self.lengths[shell].mean())
            logs.append(np.log(mean))
        return np.asarray(self._epsilons * np.exp(np.interp(self.lengths, lengths, logs)))

    def amplitudes(
        self, intensities: Floats, variances: Floats, known: NDArray[np.bool_]
    ) -> tuple[Floats, Floats]:
        """The mean and the deviation of each known |F| under Wilson's distribution, by quadrature.

        This is the estimate of French and Wilson (Acta Cryst. A34, 517, 1978).
        """
        centric = self.centric[known]
        rates = np.where(centric, 0.5, 1) / self.expected(intensities, variances)[known]
        intensities, variances = intensities[known], variances[known]
        peaks = intensities - rates * variances
        low = np.sqrt((peaks - 6 * np.sqrt(variances)).clip(0))
        high = np.sqrt(peaks + np.sqrt(peaks.clip(max=0) ** 2 + 36 * variances))
        nodes = low + (high - low) * (np.arange(48)[:, np.newaxis] + 0.5) / 48
        logs = -((nodes**2 - peaks) ** 2) / (2 * variances)
        weights = np.exp(logs - logs.max(axis=0)) * np.where(centric, 1, nodes)
        weights /= weights.sum(axis=0)
        means = (weights * nodes).sum(axis=0)
        return means, np.sqrt((weights * (nodes - means) ** 2).sum(axis=0))
