"""A crystal lattice and its diffuse halos."""

import math
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.checks import (
    Count,
    Method,
    checked_seed,
    choice,
    count_or_auto,
    number_within,
    one_or_each,
    refuse_count,
    refuse_unused,
    the_one_given,
)
from exabragg._base.random import generator_for
from exabragg._base.rotations import about_xyz, checked_rotation, random_rotation
from exabragg._base.unit_cell import orientation_of, parameters, standard_vectors
from exabragg._base.values import Floats, Value, instance, integer, number, numbers, read_only, warn
from exabragg._experiment.beam import Beam
from exabragg._experiment.experiment_model import ExperimentModel
from exabragg._experiment.lit_volume import LitVolume, lit_volume
from exabragg._experiment.mosaic import (
    METHODS,
    check_spreads,
    is_integrable,
    mosaic_distribution,
    mosaic_rotations,
)
from exabragg._native import _model
from exabragg._native._model import MOST_ORIENTATIONS, InputError

_IDENTITY = ((1, 0, 0), (0, 1, 0), (0, 0, 1))
_NO_ROTATION = numbers("crystal.mosaic_rotations", (_IDENTITY,), 1, 3, 3)
_DOMAINS_UNTIL_RENDERED = 100
_SHAPES = dict(_model.Shape.__members__)


class Diffuse(Value):
    """Halos round every reflection, from correlated motion.

    Args:
        gamma_A: Correlation lengths along the `axes`.
        sigma_A: Amplitudes of motion, likewise.
        stencil: Reflections this far from the nearest, in every index, add their halos.
        scale: A factor on the halos.
        operators: Integer matrices that act on the column (h, k, l); halos are averaged over them.
        axes: Three perpendicular rows, which turn with the crystal; x, y, z by default.
    """

    def __init__(
        self,
        *,
        gamma_A: ArrayLike,
        sigma_A: ArrayLike,
        stencil: int = 1,
        scale: float = 1,
        operators: ArrayLike = (_IDENTITY,),
        axes: ArrayLike = _IDENTITY,
    ) -> None:
        self.gamma_A = numbers("diffuse.gamma_A", gamma_A, 3)
        self.sigma_A = numbers("diffuse.sigma_A", sigma_A, 3)
        self.stencil = integer("diffuse.stencil", stencil)
        self.scale = number("diffuse.scale", scale)
        self.operators = numbers("diffuse.operators", operators, -1, 3, 3)
        self.axes = numbers("diffuse.axes", axes, 3, 3)
        self._native = _model.Diffuse(
            self.gamma_A, self.sigma_A, self.stencil, self.scale, self.operators, self.axes
        )

    @property
    def _is_isotropic(self) -> bool:
        return not (np.ptp(self.gamma_A) or np.ptp(self.sigma_A))

    def _turned(self, turn: Floats | None) -> Self:
        return self if turn is None or self._is_isotropic else self.replace(axes=self.axes @ turn.T)


class Crystal(ExperimentModel):
    """One lattice. Vectors are in the laboratory frame at scan angle 0.

    `orientation` and then `rotation_deg` turn all that is given: the cell, `domain_axes`,
    `mosaic_rotations` and the halos' axes. The crystal keeps the turned vectors.

    Args:
        unit_cell: a, b, c in Å and α, β, γ in degrees; a lies along x, and b in the xy plane.
        a_A, b_A, c_A: The real-space cell vectors, in place of `unit_cell`.
        orientation: A rotation matrix, or "random". In a series of stills each shot has its own.
        rotation_deg: Turns about x, then y, then z.
        cells: The number of cells in a domain along a, b and c.
        domain_size_A: In place of `cells`: one length, or three along `domain_axes`.
        domain_axes: Three perpendicular rows, which turn with the crystal; x, y, z by default.
        shape: "gauss", "square", "round" or "tophat".
        illuminated_volume_um3: The volume of crystal in the beam. A beam of `photons` needs it.
            Without it, one domain is lit.
        illuminated_fwhm_um: The full width at half maximum of the Gaussian from which photons
            scatter, or three along laboratory x, y and z. With "auto", it follows from the volume
            and the beam's size. With 0 or None, photons scatter from a point.
        scale: A factor on the crystal's scattering.
        b_factor_A2: Multiplies each amplitude by exp(-B / 4d²).
        mosaic_spread_deg: One angle, or three along `domain_axes`.
        mosaic_domains: How many the discrete method draws. A number chooses that method.
        mosaic_method: "normal" (the default), whose spread is the deviation about each axis; or
            simtbx's "spiral", "gaussian" or "nanobragg".
        mosaic_rotations: In place of a spread: one rotation matrix for each domain.
        seed: For a random orientation, and for the mosaic.
        diffuse: Halos.
    """

    _TABLE = "crystal"
    _ALTERNATIVES = ("unit_cell", "orientation", "rotation_deg")
    _FLAGS: ClassVar = {"_is_random": ("orientation", "a_A", "b_A", "c_A")}

    def __init__(
        self,
        *,
        unit_cell: ArrayLike | None = None,
        a_A: ArrayLike | None = None,
        b_A: ArrayLike | None = None,
        c_A: ArrayLike | None = None,
        orientation: ArrayLike | Literal["random"] | None = None,
        rotation_deg: ArrayLike | None = None,
        cells: ArrayLike | None = None,
        domain_size_A: ArrayLike | None = None,
        domain_axes: ArrayLike | None = None,
        shape: str = "gauss",
        illuminated_volume_um3: float | None = None,
        illuminated_fwhm_um: ArrayLike | Literal["auto"] | None = "auto",
        scale: float = 1,
        b_factor_A2: float = 0,
        mosaic_spread_deg: ArrayLike | None = None,
        mosaic_domains: Count | None = None,
        mosaic_method: str | None = None,
        mosaic_rotations: ArrayLike | None = None,
        seed: int = 0,
        diffuse: Diffuse | None = None,
    ) -> None:
        self.seed = checked_seed("crystal.seed", seed)
        turn = _turn(orientation, rotation_deg, self.seed)
        self._is_random = isinstance(orientation, str)
        cell = _vectors(unit_cell, a_A=a_A, b_A=b_A, c_A=c_A)
        self._cell = numbers("crystal", cell if turn is None else cell @ turn.T, 3, 3)
        """Rows a, b, c: takes a scattering vector to fractional Miller indices."""
        self.a_A, self.b_A, self.c_A = self._cell[0], self._cell[1], self._cell[2]
        the_one_given("crystal", cells=cells, domain_size_A=domain_size_A)
        self.cells = None if cells is None else numbers("crystal.cells", cells, 3)
        self.domain_size_A = _three("domain_size_A", domain_size_A, *_model.DOMAIN_SIZE_RANGE_A)
        self.mosaic_spread_deg = _three("mosaic_spread_deg", mosaic_spread_deg, 0, 180)
        self.domain_axes = self._turned_axes(domain_axes, turn)
        self.shape = choice("crystal.shape", shape, _SHAPES)
        self.illuminated_volume_um3 = (
            None
            if illuminated_volume_um3 is None
            else number_within("crystal.illuminated_volume_um3", illuminated_volume_um3, 0, 1e15)
        )
        if isinstance(illuminated_fwhm_um, str) and illuminated_fwhm_um != "auto":
            raise InputError(
                f'crystal.illuminated_fwhm_um = {illuminated_fwhm_um!r}: give "auto", or lengths'
            )
        self.illuminated_fwhm_um: Floats | Literal["auto"] | None = (
            "auto"
            if isinstance(illuminated_fwhm_um, str)
            else _three("illuminated_fwhm_um", illuminated_fwhm_um, 0, math.inf)
        )
        self.scale = number("crystal.scale", scale)
        self.b_factor_A2 = number("crystal.b_factor_A2", b_factor_A2)
        self.mosaic_domains: Count | None = None
        self.mosaic_method: str | None = None
        if self.mosaic_spread_deg is None:
            unused = {"mosaic_domains": mosaic_domains, "mosaic_method": mosaic_method}
            refuse_unused("crystal", "without crystal.mosaic_spread_deg", **unused)
            self._listed_rotations = _listed_mosaic(mosaic_rotations, turn)
        else:
            the_one_given(
                "crystal", mosaic_spread_deg=mosaic_spread_deg, mosaic_rotations=mosaic_rotations
            )
            self._listed_rotations = _NO_ROTATION
            self._set_mosaic(self.mosaic_spread_deg, mosaic_domains, mosaic_method)
        self.diffuse = (
            None if diffuse is None else instance("crystal.diffuse", diffuse, Diffuse)._turned(turn)
        )
        self._total_scale = self.scale * self._illuminated_domains()
        self._native = self._model_with(self._total_scale, self._listed_rotations)
        """It lacks the mosaic spread, which `_native_for` adds in each method's own way."""
        if self._native.signed_volume_A3() < 0:
            warn("crystal.a_A, b_A and c_A are left-handed; the cell is used as given")

    @property
    def unit_cell(self) -> Floats:
        """a, b, c in Å and α, β, γ in degrees."""
        return parameters(self._cell)

    @cached_property
    def mosaic_rotations(self) -> Floats:
        """One matrix for each domain: those listed, or those that the discrete method draws."""
        if self.mosaic_spread_deg is None:
            return self._listed_rotations
        assert self.mosaic_method is not None
        count = self.mosaic_domains
        drawn = mosaic_rotations(
            self.mosaic_spread_deg,
            self._axes,
            method=self.mosaic_method,
            count=count if isinstance(count, int) else _DOMAINS_UNTIL_RENDERED,
            seed=self.seed,
        )
        drawn.flags.writeable = False
        return drawn

    def replace(self, **changes: Any) -> Self:
        """A copy with some arguments changed. A new argument displaces its alternatives.

        A new `unit_cell` lies as the old one does. `orientation` and `rotation_deg` turn the
        crystal from where it is.
        """
        given = {name for name, value in changes.items() if value is not None}
        implied = dict.fromkeys(name for new in given for name in _DISPLACES.get(new, ()))
        if "unit_cell" in given:
            cell = standard_vectors("crystal.unit_cell", changes.pop("unit_cell"))
            implied |= zip(("a_A", "b_A", "c_A"), cell @ orientation_of(self._cell).T, strict=True)
        if changes.get("mosaic_spread_deg", 0) is None:
            implied |= dict.fromkeys(_DISPLACES["mosaic_rotations"])
        copy = super().replace(**implied | changes)
        return copy._twin(_is_random=True) if self._is_random and "unit_cell" in given else copy

    def _turned(self, turn: Floats, method: Method) -> Self:
        """Works like `replace(orientation=turn)`. It is quicker where only the cell has to turn."""
        if not self._is_isotropic:
            return self.replace(orientation=turn)
        # What the copies have in common is worked out once, here.
        self._native_for(method), self._parameters, self._is_integrable
        cell, known = read_only(self._cell @ turn.T), self.__dict__
        natives = {name: known[name].turned_to(cell) for name in _NATIVES if name in known}
        return self._twin(_cell=cell, a_A=cell[0], b_A=cell[1], c_A=cell[2], **natives)

    @cached_property
    def _is_isotropic(self) -> bool:
        """Whether its domains, mosaic and halos are the same from every side."""
        triples = (self.domain_size_A, self.mosaic_spread_deg)
        return (
            self.domain_axes is None
            and (self.diffuse is None or self.diffuse._is_isotropic)
            and all(each is None or np.ptp(each) == 0 for each in triples)
            and np.array_equal(self._listed_rotations, _NO_ROTATION)
        )

    @cached_property
    def _parameters(self) -> tuple[float, ...]:
        """This is `unit_cell` in plain numbers, which are quicker than arrays."""
        a, b, c = self._cell.tolist()
        found = [math.hypot(*edge) for edge in (a, b, c)]
        for u, v in ((b, c), (a, c), (a, b)):
            cosine = (u[0] * v[0] + u[1] * v[1] + u[2] * v[2]) / (math.hypot(*u) * math.hypot(*v))
            found.append(math.degrees(math.acos(cosine)))
        return tuple(found)

    @cached_property
    def _is_integrable(self) -> bool:
        """Whether the continuous method takes its spots and its mosaic."""
        spread_deg = self.mosaic_spread_deg
        is_plain = self.shape == "gauss" and self.diffuse is None
        return is_plain and (spread_deg is None or is_integrable(spread_deg, self.mosaic_method))

    def _lit_volume(self, beam: Beam) -> LitVolume | None:
        """The shape that "auto" stands for in this beam, or None if there is none to find."""
        if not (self.illuminated_volume_um3 and isinstance(self.illuminated_fwhm_um, str)):
            return None
        size = None if beam.spot_size_um is None else tuple(beam.spot_size_um.tolist())
        return lit_volume(self.illuminated_volume_um3, size, beam._forward)

    def _fwhm_um(self, beam: Beam, method: Method) -> ArrayLike | None:
        """The widths that `method` scatters from, or None for a point."""
        if not isinstance(self.illuminated_fwhm_um, str):
            return self.illuminated_fwhm_um
        lit = self._lit_volume(beam) if method == "continuous" else None
        return None if lit is None else lit.fwhm_um

    def _native_in(self, beam: Beam, method: Method) -> _model.Crystal:
        lit = self._lit_volume(beam) if method == "continuous" else None
        native = self._native_for(method)
        return native if lit is None else native.lit_over(lit.fwhm_um)

    def _native_for(self, method: Method) -> _model.Crystal:
        if self.mosaic_spread_deg is None:
            return self._native
        return self._discrete if method == "discrete" else self._continuous

    @cached_property
    def _discrete(self) -> _model.Crystal:
        return self._model_with(self._total_scale, self.mosaic_rotations)

    @cached_property
    def _continuous(self) -> _model.Crystal:
        refuse_count("crystal.mosaic_domains", self.mosaic_domains)
        spread_deg = self.mosaic_spread_deg
        assert spread_deg is not None
        assert self.mosaic_method is not None
        return self._native.with_mosaic(
            mosaic_distribution(spread_deg, self._axes, self.mosaic_method)
        )

    @cached_property
    def _mosaic_rms(self) -> float:
        """The r.m.s. angle in radians of the domains about their mean, or that asked for."""
        if self.mosaic_spread_deg is not None:
            axes = 3 if self.mosaic_method == "normal" else 1
            return math.radians(self.mosaic_spread_deg.max()) * math.sqrt(axes)
        return math.sqrt(self.mosaic_rotations.var(axis=0).sum() / 2)

    def _arguments(self) -> dict[str, Any]:
        listed = self._listed_rotations if self.mosaic_spread_deg is None else None
        return {
            name: listed if name == "mosaic_rotations" else getattr(self, name)
            for name in self._kept()
        }

    def _turned_axes(self, given: ArrayLike | None, turn: Floats | None) -> Floats | None:
        triples = [t for t in (self.domain_size_A, self.mosaic_spread_deg) if t is not None]
        if not triples:
            refuse_unused(
                "crystal", "without domain_size_A or mosaic_spread_deg", domain_axes=given
            )
        if given is None and (turn is None or all(len(set(t.tolist())) == 1 for t in triples)):
            return None
        axes = numbers("crystal.domain_axes", _IDENTITY if given is None else given, 3, 3)
        lengths = np.linalg.norm(axes, axis=1)
        skew = np.abs(axes @ axes.T - np.diag(lengths**2)) if np.isfinite(axes).all() else np.inf
        if not np.all(skew < 0.01 * np.outer(lengths, lengths)):
            raise InputError(
                f"crystal.domain_axes = {axes.tolist()}: "
                "give three axes that are perpendicular, to within 0.01"
            )
        return axes if turn is None else numbers("crystal.domain_axes", axes @ turn.T, 3, 3)

    @property
    def _axes(self) -> Floats:
        return _NO_ROTATION[0] if self.domain_axes is None else self.domain_axes

    def _set_mosaic(self, spread_deg: Floats, domains: Count | None, method: str | None) -> None:
        self.mosaic_domains = count_or_auto(
            "crystal.mosaic_domains", "auto" if domains is None else domains, MOST_ORIENTATIONS
        )
        self.mosaic_method = choice(
            "crystal.mosaic_method", "normal" if method is None else method, METHODS
        )
        check_spreads(spread_deg, self.mosaic_method)

    def _illuminated_domains(self) -> float:
        if self.illuminated_volume_um3 is None:
            return 1
        one = self._model_with(self.scale, _NO_ROTATION)
        return self.illuminated_volume_um3 * 1e12 / (one.cell_count() * abs(one.signed_volume_A3()))

    def _model_with(self, scale: float, rotations: Floats) -> _model.Crystal:
        size, fwhm_um = self.domain_size_A, self.illuminated_fwhm_um
        model = _model.Crystal(
            self._cell.tolist(),
            None if self.cells is None else self.cells.tolist(),
            None if size is None else _model.DomainSize(size.tolist(), self._axes.tolist()),
            _SHAPES[self.shape],
            scale,
            self.b_factor_A2,
            rotations,
            None if self.diffuse is None else self.diffuse._native,
        )
        return model.lit_over(fwhm_um) if isinstance(fwhm_um, np.ndarray) else model


_NATIVES = ("_native", "_discrete", "_continuous")
_DISPLACES = {
    "cells": ("domain_size_A",),
    "domain_size_A": ("cells",),
    "mosaic_spread_deg": ("mosaic_rotations",),
    "mosaic_rotations": ("mosaic_spread_deg", "mosaic_domains", "mosaic_method"),
}


def _three(name: str, given: ArrayLike | None, low: float, high: float) -> Floats | None:
    return None if given is None else one_or_each(f"crystal.{name}", given, 3, low, high)


def _vectors(unit_cell: ArrayLike | None, **edges: ArrayLike | None) -> Floats:
    rows = []
    for name, edge in edges.items():
        the_one_given("crystal", **{name: edge}, unit_cell=unit_cell)
        if edge is not None:
            rows.append(numbers(f"crystal.{name}", edge, 3))
    return np.array(rows) if unit_cell is None else standard_vectors("crystal.unit_cell", unit_cell)


def _turn(
    orientation: ArrayLike | None, rotation_deg: ArrayLike | None, seed: int
) -> Floats | None:
    if orientation is None:
        turn = None
    elif not isinstance(orientation, str):
        turn = checked_rotation("crystal.orientation", orientation)
    elif orientation == "random":
        turn = random_rotation(generator_for(seed, 0))
    else:
        raise InputError(f'crystal.orientation = {orientation!r}: give "random" or a 3 x 3 matrix')
    if rotation_deg is None:
        return turn
    angles = numbers("crystal.rotation_deg", rotation_deg, 3)
    further = about_xyz(one_or_each("crystal.rotation_deg", angles, 3, -1e7, 1e7))
    return further if turn is None else further @ turn


def _listed_mosaic(given: ArrayLike | None, turn: Floats | None) -> Floats:
    key = "crystal.mosaic_rotations"
    rotations = _NO_ROTATION if given is None else numbers(key, given, -1, 3, 3)
    if turn is None or given is None or np.array_equal(rotations, _NO_ROTATION):
        return rotations
    return numbers(key, turn @ rotations @ turn.T, -1, 3, 3)
