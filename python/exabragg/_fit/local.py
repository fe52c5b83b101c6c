"""One rank's shots on its device, and the translation of named parameters for them."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from exabragg._base.checks import Count, Method
from exabragg._base.unit_cell import orientation_of
from exabragg._base.values import Floats
from exabragg._experiment.crystal import Crystal
from exabragg._experiment.detector import Detector
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._fit.cells import Cells
from exabragg._fit.distortion import undistorted
from exabragg._fit.kinds import KINDS, Parameters
from exabragg._fit.observation import Observation
from exabragg._fit.shared import SharedParameters
from exabragg._native import _model
from exabragg._simulation.result import Result
from exabragg._simulation.sampling import Sampling
from exabragg._simulation.shot import Shot

if TYPE_CHECKING:
    from exabragg._native import _render

_NONE = np.empty(0)


@dataclass(frozen=True)
class FitSettings:
    read_noise_photons: float | None
    planes: bool
    method: Method
    oversample: Count
    d_min_A: float | None
    exact: bool


class RankShots:
    """One rank's shots. Calls take every parameter of these shots, but may leave out `planes`."""

    def __init__(
        self,
        detector: Detector,
        amplitudes: StructureFactors,
        observations: Sequence[Observation],
        shared: SharedParameters,
        settings: FitSettings,
    ) -> None:
        # A GPU build needs its driver to import this, so nothing imports it sooner.
        from exabragg._native import _render

        is_open = settings.method == "auto"  # A fit samples halos along with their spots.
        shots = [
            Shot(
                each.beam,
                (each.crystal,),
                scan=each.scan,
                oversample=settings.oversample,
                d_min_A=settings.d_min_A,
                detector_shift_mm=each.detector_shift_mm,
                method="discrete" if each.crystal.diffuse and is_open else settings.method,
            )
            for each in observations
        ]
        extents = [
            _extent(each, shot.is_sampled(detector))
            for shot, each in zip(shots, observations, strict=True)
        ]
        totals = np.sum(extents, axis=0, dtype=float).tolist()
        _render.Fit.require_room(totals, amplitudes._native, settings.exact)
        count, self.pixel_count, self._box_count = map(int, totals[:3])
        shots = list(map(Sampling(detector, amplitudes).settle, shots))
        self._methods = [shot.method for shot in shots]
        plain, listed = undistorted(detector, observations)
        self.native = _render.Fit(
            plain._native,
            amplitudes._native,
            [
                (shot.native(detector), pixels, each._counted_photons(), each.boxes)
                for shot, pixels, each in zip(shots, listed, observations, strict=True)
            ],
            settings.read_noise_photons,
            settings.planes,
            shared.groups,
            shared.energies_eV,
            settings.exact,
        )
        self._shared, self._row_type = shared, _render.LATTICE_VARIABLES
        self._crystals = [shot.lattices[0] for shot in shots]
        self._orientations = np.array([orientation_of(each._cell) for each in self._crystals])
        self.start: Parameters = {
            "log_scale": np.zeros(count),
            "b_factor_A2": np.array([each.b_factor_A2 for each in self._crystals]),
            "rotation_deg": np.zeros((count, 3)),
            "unit_cell": np.array([each.unit_cell for each in self._crystals]),
            "log_domain_size": np.zeros((count, 3)),
            "log_mosaic_spread": np.zeros(count),
            "log_spot_scale": np.zeros(self._box_count),
        }
        # With this, the start has the very bits of the crystals that were given.
        self._rounding = [each._cell for each in self._crystals] - self._cells(self.start).vectors

    def images(self, parameters: Parameters) -> Result:
        values = self.native.images(self._lists(parameters, self._cells(parameters)))
        return Result(values, (self.pixel_count,))

    def scores(self, parameters: Parameters) -> NDArray[Any]:
        """Gives a record for each box: its `loss`, how many `pixels` count, and its `plane`."""
        return self.native.scores(self._lists(parameters, self._cells(parameters)))

    def differentiate(
        self,
        parameters: Parameters,
        wanted: Collection[str],
        reference: "_render.Values | None",
        by_pixel: Floats | None,
    ) -> tuple[float, Parameters]:
        """The loss and its gradients; or those of a loss with the derivatives `by_pixel`."""
        cells = self._cells(parameters)
        lists = self._lists(parameters, cells)
        owners = {KINDS[name].owner for name in wanted}
        shots, dispersion, rows, spots, planes = gradients = [
            np.zeros(shape) if needed else _NONE
            for needed, shape in (
                ("shot" in owners, lists[0].shape),
                ("energy" in owners, lists[1].shape),
                ("reflection" in owners, self._shared.unique_rows.shape),
                ("log_spot_scale" in wanted, (self._box_count,)),
                ("planes" in wanted, (self._box_count, 3)),
            )
        ]
        loss = 0.0
        if by_pixel is None:
            loss = self.native.loss(lists, gradients, reference)
        else:
            self.native.pull_back(lists, by_pixel, gradients)
        by_shot: NDArray[Any] = shots.view(self._row_type)
        named: dict[str, Callable[[], NDArray[Any]]] = {
            "f_prime": lambda: dispersion[..., 0],
            "f_double_prime": lambda: dispersion[..., 1],
            "log_amplitude": lambda: np.bincount(self._shared.unique_rows, rows),
            "rotation_deg": lambda: cells.by_rotation(by_shot["cell"]),
            "unit_cell": lambda: cells.by_unit_cell(by_shot["cell"]),
            "log_mosaic_spread": lambda: by_shot["log_mosaic_spread"].sum(axis=1),
            "log_spot_scale": lambda: spots,
            "planes": lambda: planes,
        }
        return loss, {name: named[name]() if name in named else by_shot[name] for name in wanted}

    def crystals(self, parameters: Parameters) -> list[Crystal]:
        from exabragg._native import _render

        rows = self._rows(parameters, self._cells(parameters))
        flat = rows.view(np.float64).reshape(len(rows), -1)
        return [
            _crystal_like(start, _render.updated_lattice(start._native_for(method), values), row)
            for start, method, values, row in zip(
                self._crystals, self._methods, flat, rows, strict=True
            )
        ]

    def _cells(self, parameters: Parameters) -> Cells:
        return Cells(self._orientations, parameters["unit_cell"], parameters["rotation_deg"])

    def _rows(self, parameters: Parameters, cells: Cells) -> NDArray[np.void]:
        """Lays out each shot's parameters as the C++ struct that holds them."""
        rows = np.empty(len(self._crystals), self._row_type)
        given = parameters | {
            "cell": cells.vectors + self._rounding,
            "log_mosaic_spread": parameters["log_mosaic_spread"][:, np.newaxis],
        }
        for name in self._row_type.names or ():
            rows[name] = given[name]
        return rows

    def _lists(self, parameters: Parameters, cells: Cells) -> list[Floats]:
        dispersion = _NONE
        if self._shared.groups:
            dispersion = np.dstack([parameters["f_prime"], parameters["f_double_prime"]])
        amplitudes, spots = parameters["log_amplitude"], parameters["log_spot_scale"]
        return [
            self._rows(parameters, cells).view(np.float64),
            dispersion,
            amplitudes[self._shared.unique_rows] if amplitudes.any() else _NONE,
            spots if spots.any() else _NONE,
            parameters.get("planes", _NONE),
        ]


def _extent(observation: Observation, sampled: bool) -> tuple[int, ...]:
    """Gives the shots, pixels, boxes, sources and orientations that it adds to a fit."""
    crystal, scan = observation.crystal, observation.scan
    if sampled:
        orientations = len(crystal.mosaic_rotations)
    else:
        degrees = 0 if scan is None else math.ceil(abs(scan.width_deg))
        orientations = len(crystal._native.mosaic_rotations) * max(degrees, 1)
    sources = len(observation.beam.wavelengths_A)
    return 1, len(observation.pixels), observation._box_count, sources, orientations


def _crystal_like(start: Crystal, fitted: _model.Crystal, row: np.void) -> Crystal:
    """Describes the `fitted` lattice with the same arguments as `start`, from which it came."""
    changes: dict[str, object] = dict(zip(("a_A", "b_A", "c_A"), row["cell"], strict=True))
    if fitted.domain_size is None:
        changes["cells"] = fitted.cells
    else:
        changes["domain_size_A"] = fitted.domain_size.lengths_A
    if start.mosaic_spread_deg is None:
        changes["mosaic_rotations"] = fitted.mosaic_rotations
    else:
        changes["mosaic_spread_deg"] = start.mosaic_spread_deg * np.exp(row["log_mosaic_spread"])
    changed = start.replace(b_factor_A2=row["b_factor_A2"], **changes)
    return changed.replace(scale=fitted.scale / changed._described.illuminated_domains())
