"""nanoBragg's crystal: its cell, size, mosaic and rotation."""

import math
from typing import Any

import numpy as np

from exabragg._base.rotations import about_xyz
from exabragg._base.unit_cell import parameters, standard_vectors
from exabragg._base.values import Floats, numbers, warn
from exabragg._native._model import MOST_ORIENTATIONS, MOST_OVERSAMPLE, InputError
from exabragg.exascale._cctbx import as_numpy, installed, module, records
from exabragg.exascale._composition import Part
from exabragg.exascale._diffuse import Halos
from exabragg.exascale._draws import seeded_rotations
from exabragg.exascale._illumination import Illumination
from exabragg.exascale._placement import Placement
from exabragg.exascale._scatterers import Lattice, Mosaic, Rotation
from exabragg.exascale._settings import (
    Setting,
    Vector,
    one_of,
    only,
    real,
    shapetype,
    signed,
    vector,
    whole,
)

_SHAPES = {
    shapetype.Square: "square",
    shapetype.Round: "round",
    shapetype.Gauss: "gauss",
    shapetype.Gauss_argchk: "gauss",
    shapetype.Tophat: "tophat",
}
_ROUNDING, _SLIGHT = 1e-12, 1e-3
"""Relative changes in the cell counts that are not made, and that get no warning."""


class Crystalline(Part):
    xtal_shape = Setting(shapetype.Square, one_of(*_SHAPES))
    spot_scale = Setting(1.0, real)
    interpolate = only(0)
    integral_form = only(False)
    mosaic_spread_deg = Setting(0.0, lambda name, value: real(name, value, 0, 180))
    mosaic_seed = Setting(12345678, whole)
    phi_deg = Setting(0.0, signed)

    cell_A: Vector | None = None
    _unturned: Floats | None = None
    """a*, b* and c* as rows, before the missets."""
    _missets_deg: Vector = (0.0, 0.0, 0.0)
    _oriented = _orientation_lost = False
    _cells: Vector = (1.0, 1.0, 1.0)
    cross_cells: Vector = (0.0, 0.0, 0.0)
    """diffBragg's Nd, Ne and Nf."""
    _size_mm: Vector | None = None
    """A domain's size, as it was given or as it was when the oversample was last picked."""
    _size_given = _recounted = False
    _oversample = 1
    _oversample_given = False
    _blocks: bytes | None = None
    _domains = 1
    _osc_deg = _phistep_deg = 0.0
    _phisteps = 1

    def __init__(self, illumination: Illumination, placement: Placement) -> None:
        self._beam, self._panel = illumination, placement

    def lattice(self, halos: Halos | None = None) -> Lattice:
        if self.cell_A is None:
            raise InputError("nanoBragg has no unit cell: set Amatrix, Fhkl or unit_cell_tuple")
        if self._orientation_lost:
            self._orientation_lost = False
            warn("Fhkl or a unit cell was set after Amatrix, which undoes it: set Amatrix last")
        if self._recounted:
            self._recounted = False
            cells = ", ".join(f"{each:.4g}" for each in self._cells)
            warn(
                f"Ncells_abc has become ({cells}), since simtbx keeps the crystal's size when the "
                "cell changes: set Ncells_abc after the cell"
            )
        axis = self._panel.spindle_axis
        rotation = Rotation(axis, self.phi_deg, self._phistep_deg, self._phisteps)
        shape = _SHAPES[self.xtal_shape]
        return Lattice(
            self.cell_A, self._cells, shape, self.mosaic(), rotation, halos, self.cross_cells
        )

    def _set_cell(self, unturned: Floats) -> None:
        self._unturned = unturned
        turned = unturned @ about_xyz(np.array(self._missets_deg)).T
        self.cell_A = tuple(np.linalg.inv(turned).T.ravel().tolist())
        if self._size_given:
            self._fit_cells_to_size()

    @property
    def edges_A(self) -> Floats:
        """The cell's rows a, b, c, which are zero until there is a cell."""
        return np.reshape(self.cell_A or (0.0,) * 9, (3, 3))

    @property
    def Amatrix(self) -> Vector:
        """The rows a*, b*, c*, in 1/Å: the transpose of a dxtbx crystal's A."""
        return tuple(np.linalg.pinv(self.edges_A).T.ravel().tolist())

    @Amatrix.setter
    def Amatrix(self, value: Any) -> None:
        self._set_cell(_matrix("Amatrix", value))
        self._oriented, self._orientation_lost = True, False

    @property
    def Amatrix_RUB(self) -> Vector:
        """Set it to the rows a, b, c, in Å. It reads back as `Amatrix`."""
        return self.Amatrix

    @Amatrix_RUB.setter
    def Amatrix_RUB(self, value: Any) -> None:
        reciprocal = np.linalg.inv(_matrix("Amatrix_RUB", value)).T
        self._missets_deg = (0.0, 0.0, 0.0)
        self.Amatrix = reciprocal

    @property
    def unit_cell_tuple(self) -> Vector:
        """Setting it puts a* along x and b* in the plane of x and y, before the missets."""
        return tuple(parameters(self.edges_A).tolist()) if self.cell_A else (0.0,) * 6

    @unit_cell_tuple.setter
    def unit_cell_tuple(self, value: Any) -> None:
        given = value.parameters() if hasattr(value, "parameters") else value
        edges = standard_vectors("unit_cell", given)
        self._set_cell(np.linalg.cholesky(np.linalg.inv(edges @ edges.T)).astype(np.float64))
        self._orientation_lost |= self._oriented
        self._oriented = False

    @property
    def unit_cell_Adeg(self) -> Any:
        cell = self.unit_cell_tuple
        return module("cctbx.uctbx").unit_cell(cell) if installed("cctbx") and cell[0] else cell

    @unit_cell_Adeg.setter
    def unit_cell_Adeg(self, value: Any) -> None:
        self.unit_cell_tuple = value

    @property
    def missets_deg(self) -> Vector:
        """Turns about x, then y, then z."""
        return self._missets_deg

    @missets_deg.setter
    def missets_deg(self, value: Any) -> None:
        self._missets_deg = vector("missets_deg", value)
        if self._unturned is not None:
            self._set_cell(self._unturned)

    def draw_missets(self, seed: int) -> int:
        """Returns the seed for the next draw."""
        (turn,), next_seed = seeded_rotations(seed, 1, 90)
        sines = turn[2, 1], -turn[2, 0], turn[1, 0]
        cosines = turn[2, 2], math.hypot(turn[2, 1], turn[2, 2]), turn[0, 0]
        self.missets_deg = np.degrees(np.arctan2(sines, cosines))
        return next_seed

    @property
    def Ncells_abc(self) -> Vector:
        return self._cells

    @Ncells_abc.setter
    def Ncells_abc(self, value: Any) -> None:
        self._cells = tuple(max(each, 1.0) for each in vector("Ncells_abc", value, 3, 0))
        self._size_mm, self._size_given, self._recounted = None, False, False
        self.pick_oversample()

    @property
    def xtal_size_mm(self) -> Vector:
        """As in simtbx, a new cell leaves it alone, and `Ncells_abc` is later fitted to it."""
        return self._size_mm if self._size_mm and not self._size_given else self._counted_size_mm()

    @xtal_size_mm.setter
    def xtal_size_mm(self, value: Any) -> None:
        self._size_mm = vector("xtal_size_mm", value, 3, 0)
        self._size_given, self._recounted = True, False
        self.pick_oversample()

    def _counted_size_mm(self) -> Vector:
        return tuple((np.linalg.norm(self.edges_A, axis=1) * self._cells * 1e-7).tolist())

    def _fit_cells_to_size(self) -> None:
        if self._size_mm and self.cell_A:
            cells = np.divide(self._size_mm, np.linalg.norm(self.edges_A, axis=1)) * 1e7
            change = np.abs(cells.clip(min=1) / self._cells - 1).max()
            if change > _ROUNDING:
                self._cells = tuple(cells.clip(min=1).tolist())
            self._recounted |= bool(change > _SLIGHT) and not self._size_given

    @property
    def oversample(self) -> int:
        """Sub-pixels along an axis. Unless above 0, setting a size or the distance picks it."""
        return self._oversample

    @oversample.setter
    def oversample(self, value: int) -> None:
        self._oversample = whole("oversample", value, -1, MOST_OVERSAMPLE)
        self._oversample_given = self._oversample > 0
        self.pick_oversample()

    def pick_oversample(self) -> None:
        """Fits the cell counts to the size, and puts three samples across the narrowest fringe."""
        self._fit_cells_to_size()
        if self.cell_A and not self._size_given:
            self._size_mm = self._counted_size_mm()
        if not self._oversample_given:
            size_mm = max(*self.xtal_size_mm, 1e-30)
            fringe_mm = self._beam.wavelength_A * 1e-7 / size_mm * self._panel.distance_mm
            self._oversample = max(math.ceil(3 * self._panel.pixel_size_mm / abs(fringe_mm)), 1)

    def mosaic(self) -> Mosaic:
        return Mosaic(self._blocks, self.mosaic_domains, self.mosaic_spread_deg, self.mosaic_seed)

    @property
    def mosaic_domains(self) -> int:
        return self._domains if self._blocks or self.mosaic_spread_deg else 1

    @mosaic_domains.setter
    def mosaic_domains(self, value: int) -> None:
        self._domains = max(whole("mosaic_domains", value, 0, MOST_ORIENTATIONS), 1)

    def set_mosaic_blocks(self, blocks: Any) -> None:
        """Sets one rotation matrix for each domain, whatever `mosaic_spread_deg` is."""
        rows = numbers("set_mosaic_blocks", [as_numpy(each).ravel() for each in blocks], -1, 9)
        if not len(rows):
            raise InputError("set_mosaic_blocks got no matrix: give one or more")
        self._blocks, self.mosaic_domains = rows.tobytes(), len(rows)

    def set_mosaic_blocks_sym(
        self, crystal: Any, reference_symbol: str, orig_mos_domains: int, refining_eta: bool = False
    ) -> None:
        """Repeats the first domains about each threefold axis of the Laue group. Needs cctbx."""
        one_of(False)("refining_eta", refining_eta)
        symmetry = module("cctbx.sgtbx").space_group_info(reference_symbol)
        conventional = symmetry.change_of_basis_op_to_primitive_setting().inverse()
        edges = np.transpose(crystal.change_basis(conventional).get_real_space_vectors())
        rotations = [each.r() for each in symmetry.group().build_derived_laue_group().all_ops()]
        turns = [np.reshape(r.as_double(), (3, 3)) for r in rotations if r.info().type() == 3]
        blocks = self.mosaic().rotations()[:orig_mos_domains]
        turned = [blocks @ edges @ turn @ np.linalg.inv(edges) for turn in turns]
        self.set_mosaic_blocks(np.concatenate([blocks, *turned]))

    def get_mosaic_blocks(self) -> Any:
        return records("mat3_double", self.mosaic().rotations())

    def get_mosaic_domains_abc_phi_0(self) -> Any:
        """The rows a, b, c of each domain."""
        return records("mat3_double", self.edges_A @ self.mosaic().rotations().swapaxes(1, 2))

    @property
    def osc_deg(self) -> float:
        return self._osc_deg

    @osc_deg.setter
    def osc_deg(self, value: float) -> None:
        self._osc_deg = signed("osc_deg", value)
        self._phistep_deg = self._osc_deg / self._phisteps

    @property
    def phisteps(self) -> int:
        return self._phisteps

    @phisteps.setter
    def phisteps(self, value: int) -> None:
        self._phisteps = max(whole("phisteps", value, 0, MOST_ORIENTATIONS), 1)
        self._phistep_deg = self._osc_deg / self._phisteps

    @property
    def phistep_deg(self) -> float:
        return self._phistep_deg

    @phistep_deg.setter
    def phistep_deg(self, value: float) -> None:
        self._phistep_deg = signed("phistep_deg", value)


def _matrix(name: str, value: Any) -> Floats:
    matrix = np.reshape(vector(name, value, 9), (3, 3))
    if np.linalg.matrix_rank(matrix) < 3:
        raise InputError(f"{name} = {matrix.ravel().tolist()}: give three rows that span a cell")
    return matrix
