"""A lattice's own parameters, and how they give the variables that the kernel knows."""

from dataclasses import dataclass, replace

import numpy as np

from exabragg._base.rotations import by_vectors, cross_matrices
from exabragg._base.unit_cell import parameters
from exabragg._base.values import Floats, Integers
from exabragg._experiment.detector import Detector
from exabragg._fit.measured.models import FLUENCE_PER_M2
from exabragg._native import _model, _render
from exabragg._native._model import EV_TIMES_A
from exabragg._refine.pixel_file import Records
from exabragg._refine.preparing.boxes import domain_size_for
from exabragg._refine.preparing.centroids import Geometry
from exabragg._refine.settings import Name, Settings
from exabragg._refine.solving.steps import ParameterSpace
from exabragg._refine.strain import strain_between

TURN, STRAIN = slice(0, 3), slice(3, 9)
DOMAINS, MOSAICS = slice(9, 12), slice(12, 15)
"""Each has the mean of the logarithms along the three axes, and then two differences."""
DOMAIN, MOSAIC, SCALE, B_FACTOR, ENERGY, DISTANCE, COUNT = 9, 12, 15, 16, 17, 18, 19
"""The scale is ln of r_e² Φ ∫L² over all domains, so that their size does not move a spot's sum."""
UNIT_SIZE_A, UNIT_SPREAD_DEG = 1e3, 0.1
"""The kernel's variables are relative to a crystal of one such domain."""

SHAPES = np.array([[1, 1, 1], [1, -1, 1], [1, 0, -2]], float)
"""Takes the three parameters of a domain or a mosaic to its logarithms along the axes."""

_LOOSE = 1e3
_TABLE: dict[Name, tuple[slice | int, float, float, float, float]] = {
    # The columns, the restraint's deviation, the longest step and the bounds. The deviations are
    # far wider than a refined lattice's errors, and only hold what its spots leave open. A
    # deviation of 0 comes from the settings.
    "orientation": (TURN, 0.02, 0.004, -0.035, 0.035),
    "cell": (STRAIN, 0, 0.01, -0.08, 0.08),
    "domain_size": (DOMAIN, 2, 1, np.log(50), np.log(1e5)),
    "domain_shape": (slice(10, 12), 0.5, 0.3, -1, 1),
    "mosaic": (MOSAIC, 2, 1, np.log(1e-4), np.log(1.3)),
    "mosaic_shape": (slice(13, 15), 0.5, 0.3, -1, 1),
    "scale": (SCALE, _LOOSE, 2, -70, 70),
    "b_factor": (B_FACTOR, 0, 20, -40, 40),  # Its bounds are about its restraint's centre.
    "energy": (ENERGY, 0, 0.003, -0.02, 0.02),
    "distance": (DISTANCE, 0, 1, -5, 5),
}
NAMES = {name: row[0] for name, row in _TABLE.items()}


def columns_of(name: str) -> slice:
    """Where a member of `_render.VARIABLES` lies in a gradient."""
    assert _render.VARIABLES.fields is not None
    kind, offset = _render.VARIABLES.fields[name][:2]
    return slice(offset // 8, (offset + kind.itemsize) // 8)


WIDTHS = slice(columns_of("log_bandwidth").start, columns_of("log_illuminated_fwhm_um").stop)
MOTION = slice(columns_of("shift_mm").start, columns_of("turn").stop)
WING_WEIGHTS = slice(MOTION.stop, MOTION.stop + _render.WING_COUNT)


@dataclass(frozen=True)
class Lattices:
    """What stays fixed of some lattices while their parameters change."""

    records: Records
    strains: Floats
    directions: Floats
    """The beams'."""

    def __getitem__(self, chosen: Integers | slice) -> "Lattices":
        return Lattices(self.records[chosen], self.strains[chosen], self.directions[chosen])

    def start(self, settings: Settings) -> Floats:
        """Where none is set, the widths are those of the spots' spread about Ewald's sphere."""
        given, rocking = settings.start, self.records["rocking"]
        values = np.zeros((len(rocking), COUNT))
        spread_deg = (
            np.degrees(rocking) if given.mosaic_spread_deg is None else given.mosaic_spread_deg
        )
        for (column, _, _, low, high), value in (
            (_TABLE["domain_size"], given.domain_size_A or domain_size_for(rocking)),
            (_TABLE["mosaic"], spread_deg),
        ):
            values[:, column] = np.log(np.maximum(value, 1e-9)).clip(low, high)
        return values

    def space(
        self, settings: Settings, metric: Floats | None, b_factor_A2: float | None
    ) -> ParameterSpace:
        """Restrains each cell to its `metric` or else to its own, and B to any given centre."""
        deviations, strides, lows, highs, powers = np.zeros((5, COUNT))
        for name, (columns, deviation, stride, low, high) in _TABLE.items():
            deviations[columns], lows[columns], highs[columns] = deviation, low, high
            strides[columns] = stride if settings.frees(name) else 0
        powers[[DOMAIN, MOSAIC]] = -2, 2
        given = settings.restraints
        deviations[STRAIN], deviations[ENERGY] = (
            given.cell_percent / 100,
            given.energy_percent / 100,
        )
        deviations[DISTANCE], deviations[B_FACTOR] = given.distance_mm, given.b_factor_A2
        centres = self.start(settings)
        if b_factor_A2 is None:
            deviations[B_FACTOR], lows[B_FACTOR], highs[B_FACTOR] = 30, -50, 300
        else:
            for each in (centres.T, lows, highs):
                each[B_FACTOR] += b_factor_A2
        if metric is not None:
            centres[:, STRAIN] = self.strain_to(metric)
        strides = np.tile(strides, (len(centres), 1))
        return ParameterSpace(centres, deviations, lows, highs, strides, powers, np.zeros(COUNT))

    def first_values(self, settings: Settings, space: ParameterSpace) -> Floats:
        """A cell that is held is the one that is given, and a free energy makes up for that."""
        values = self.start(settings)
        if settings.frees("b_factor"):
            values[:, B_FACTOR] = space.centres[:, B_FACTOR]
        if settings.restraints.unit_cell and not settings.frees("cell"):
            values[:, STRAIN] = space.centres[:, STRAIN]
            if settings.frees("energy"):
                values[:, ENERGY] = -np.log(np.linalg.det(self._stretches(values))) / 3
        return values

    def strain_to(self, metric: Floats) -> Floats:
        wanted = strain_between(self.records["cell_A"], metric)
        return np.asarray(np.einsum("lij,lsij->ls", wanted, self.strains))

    def cells_A(self, values: Floats) -> Floats:
        return np.asarray(
            self.records["cell_A"] @ self._stretches(values) @ by_vectors(values[:, TURN]).mT
        )

    def energies_eV(self, values: Floats) -> Floats:
        return np.asarray(self.records["energy_eV"] * np.exp(values[:, ENERGY]))

    def shifts_mm(self, values: Floats) -> Floats:
        return np.asarray(self.records["shift_mm"] + values[:, [DISTANCE]] * self.directions)

    def log_volumes_um3(self, values: Floats) -> Floats:
        """ln of the illuminated volume that gives each lattice's photons at the beams' fluence."""
        # A domain of the volume v has ∫L² = this × v / V², where V is the cell's.
        integral = (np.pi * _model.GAUSS_WIDTH2 / 2) ** 1.5
        per_um3 = 1e12 * _model.ELECTRON_RADIUS_SQUARED_M2 * FLUENCE_PER_M2 * integral
        log_cells_A3 = np.linalg.slogdet(self.cells_A(values)).logabsdet
        return np.asarray(values[:, SCALE] + 2 * log_cells_A3 - np.log(per_um3))

    def geometry(self, detector: Detector, values: Floats, owners: Integers) -> Geometry:
        """That of each of some spots, whose lattices are `owners`."""
        wavelengths_A = EV_TIMES_A / self.energies_eV(values)[owners]
        shifts_mm = self.shifts_mm(values)[owners]
        return Geometry(detector, shifts_mm, self.directions[owners], wavelengths_A)

    def variables(self, values: Floats, log_widths: Floats) -> Records:
        variables = np.zeros(len(values), _render.VARIABLES)
        variables["cell"] = self.cells_A(values)
        # BLAS would round a row by the number of rows, and so a lattice by its batch.
        sizes, spreads = (np.vecdot(SHAPES, values[:, np.newaxis, c]) for c in (DOMAINS, MOSAICS))
        variables["log_domain_size"] = sizes = sizes - np.log(UNIT_SIZE_A)
        variables["log_mosaic_spread"] = spreads - np.log(UNIT_SPREAD_DEG)
        unit_um3 = 1e-12 * UNIT_SIZE_A**3
        variables["log_scale"] = self.log_volumes_um3(values) - np.log(unit_um3) - sizes.sum(axis=1)
        variables["b_factor_A2"] = values[:, B_FACTOR]
        variables["log_energy_factor"] = values[:, ENERGY]
        variables["shift_mm"] = self.shifts_mm(values)
        variables.view(np.float64).reshape(len(values), -1)[:, WIDTHS] = log_widths
        return variables

    def jacobian(self, values: Floats) -> Floats:
        """The derivatives of the variables, as [lattice, variable, parameter]."""
        count, turns = len(values), values[:, TURN]
        halved = cross_matrices(turns) / 2
        axes = (np.eye(3) + halved + 2 / 3 * halved @ halved).mT  # A turn's Jacobian.
        turning = cross_matrices(axes.reshape(-1, 3)).reshape(count, 3, 3, 3)
        by_turn = self.cells_A(values)[:, np.newaxis] @ turning.mT
        rotation = by_vectors(turns)[:, np.newaxis]
        by_strain = self.records["cell_A"][:, np.newaxis] @ self.strains @ rotation.mT
        jacobian = np.zeros((count, WING_WEIGHTS.stop, COUNT))
        by_cell = np.concatenate([by_turn, by_strain], axis=1).reshape(count, 9, 9)
        jacobian[:, columns_of("cell"), : STRAIN.stop] = by_cell.mT
        jacobian[:, columns_of("log_domain_size"), DOMAINS] = SHAPES
        jacobian[:, columns_of("log_mosaic_spread"), MOSAICS] = SHAPES
        shrink = np.linalg.inv(self._stretches(values))
        by_volume = np.einsum("lij,lsji->ls", shrink, self.strains)[:, np.newaxis]
        jacobian[:, columns_of("log_scale"), STRAIN] = 2 * by_volume
        jacobian[:, columns_of("log_scale"), DOMAINS] = -SHAPES.sum(axis=0)
        jacobian[:, columns_of("log_scale"), SCALE] = 1
        jacobian[:, columns_of("b_factor_A2"), B_FACTOR] = 1
        jacobian[:, columns_of("log_energy_factor"), ENERGY] = 1
        jacobian[:, columns_of("shift_mm"), DISTANCE] = self.directions
        return jacobian

    def unit_cells(self, values: Floats, covariances: Floats) -> tuple[Floats, Floats]:
        """The six parameters of each cell, and their errors."""
        step = 1e-6
        cells, *strained = (
            parameters(self.cells_A(values + step * probe))
            for probe in (np.zeros(COUNT), *np.eye(COUNT)[STRAIN])
        )
        jacobian = (np.array(strained) - cells) / step
        variances = np.einsum("slp,lst,tlp->lp", jacobian, covariances[:, STRAIN, STRAIN], jacobian)
        return cells, np.sqrt(variances.clip(0))

    def _stretches(self, values: Floats) -> Floats:
        return np.asarray(np.eye(3) + np.einsum("ls,lsij->lij", values[:, STRAIN], self.strains))


def part_of(space: ParameterSpace, chosen: Integers) -> ParameterSpace:
    return replace(space, centres=space.centres[chosen], strides=space.strides[chosen])
