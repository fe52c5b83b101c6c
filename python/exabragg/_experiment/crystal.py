"""A crystal lattice and its diffuse halos."""

from functools import cached_property
from typing import Any, ClassVar, Literal, Self

from numpy.typing import ArrayLike

from exabragg._base.checks import Count, Method
from exabragg._base.unit_cell import orientation_of, parameters, standard_vectors
from exabragg._base.values import Floats, numbers, read_only
from exabragg._experiment.beam import Beam
from exabragg._experiment.described import Described
from exabragg._experiment.experiment_model import ExperimentModel
from exabragg._native import _model

_IDENTITY = ((1, 0, 0), (0, 1, 0), (0, 0, 1))


class Diffuse(Described):
    """Halos round every reflection, from correlated motion.

    Args:
        gamma_A: Correlation lengths along the `axes`.
        sigma_A: Amplitudes of motion, likewise.
        stencil: Reflections this far from the nearest, in every index, add their halos.
        scale: A factor on the halos.
        operators: Integer matrices that act on the column (h, k, l); halos are averaged over them.
        axes: Three perpendicular rows, which turn with the crystal; x, y, z by default.
    """

    _KIND, _MAKE = "Diffuse", _model.Diffuse
    gamma_A: Floats
    sigma_A: Floats
    stencil: int
    scale: float
    operators: Floats
    axes: Floats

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
        self._describe(locals())


class Crystal(ExperimentModel):
    """One lattice. Vectors are in the laboratory frame at scan angle 0.

    `orientation` and then `rotation_deg` turn all that is given: the cell, `domain_axes`,
    `body_axes`, `mosaic_rotations` and the halos' axes. The crystal keeps the turned vectors.

    Args:
        unit_cell: a, b, c in Å and α, β, γ in degrees; a lies along x, and b in the xy plane.
        a_A, b_A, c_A: The real-space cell vectors, in place of `unit_cell`.
        orientation: A rotation matrix, or "random". In a series of stills each shot has its own.
        rotation_deg: Turns about x, then y, then z.
        cells: The number of cells in a domain along a, b and c.
        domain_size_A: In place of `cells`: one length, or three along `domain_axes`.
        domain_axes: Three perpendicular rows, which turn with the crystal; x, y, z by default.
        shape: "gauss", "square", "round" or "tophat".
        illuminated_volume_um3: In place of `size_um`, for an ideal crystal: its volume in the beam.
            A beam of `photons` needs one of the two. Without either, one domain is lit.
        illuminated_fwhm_um: The full width at half maximum of the Gaussian from which photons
            scatter, or three along laboratory x, y and z. With "auto", it follows from the size or
            the volume, and the beam. With 0 or None, photons scatter from a point.
        scale: A factor on the crystal's scattering.
        b_factor_A2: Multiplies each amplitude by exp(-B / 4d²).
        mosaic_spread_deg: One angle, or three along `domain_axes`.
        mosaic_domains: How many the discrete method draws. A number chooses that method.
        mosaic_method: "normal" (the default), whose spread is the deviation about each axis; or
            simtbx's "spiral", "gaussian" or "nanobragg".
        mosaic_rotations: In place of a spread: one rotation matrix for each domain.
        seed: For a random orientation, and for the mosaic.
        diffuse: Halos.
        size_um: One length, or three along `body_axes`. A crystal with a size absorbs, takes a
            dose and fades. The arguments below need it.
        body: "box" (the default), "ellipsoid", or "cylinder", which lies along the third axis.
        body_axes: Three perpendicular rows, which turn with the crystal; x, y, z by default.
        offset_um: Where its centre is at scan angle 0. The orientation does not turn it.
        drop_um: The diameter of a drop round it, or three along `body_axes`.
        film_um: In place of a drop: the thickness of a coat.
        drop_material, drop_density_g_per_cm3: Of either, as for a background; water by default.
        attenuation_per_mm: μ, in place of that of the model's contents or an average protein.
        absorption_per_mm: The part of that μ which gives a dose.
        density_g_per_cm3: Likewise in place of its contents'.
        fading_A2_per_MGy: The B factor that a dose adds; 1 by default.
        gives_background: Whether its own diffuse and Compton scattering and fluorescence are
            rendered. By default they are if it has a drop or a film.
    """

    _KIND, _MAKE, _TABLE = "Crystal", _model.DescribedCrystal, "crystal"
    _PARTS: ClassVar = {"diffuse": Diffuse}
    _ALTERNATIVES = ("unit_cell", "orientation", "rotation_deg")
    _FLAGS: ClassVar = {"_is_random": ("orientation", "a_A", "b_A", "c_A")}
    _described: _model.DescribedCrystal
    a_A: Floats
    b_A: Floats
    c_A: Floats
    cells: Floats | None
    domain_size_A: Floats | None
    domain_axes: Floats | None
    shape: str
    illuminated_volume_um3: float | None
    illuminated_fwhm_um: Floats | Literal["auto"] | None
    scale: float
    b_factor_A2: float
    mosaic_spread_deg: Floats | None
    mosaic_domains: Count | None
    mosaic_method: str | None
    seed: int
    diffuse: Diffuse | None
    size_um: Floats | None
    body: str | None
    body_axes: Floats | None
    offset_um: Floats | None
    drop_um: Floats | None
    film_um: float | None
    drop_material: str | None
    drop_density_g_per_cm3: float | None
    attenuation_per_mm: float | None
    absorption_per_mm: float | None
    density_g_per_cm3: float | None
    fading_A2_per_MGy: float | None
    gives_background: bool | None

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
        size_um: ArrayLike | None = None,
        body: str | None = None,
        body_axes: ArrayLike | None = None,
        offset_um: ArrayLike | None = None,
        drop_um: ArrayLike | None = None,
        film_um: float | None = None,
        drop_material: str | None = None,
        drop_density_g_per_cm3: float | None = None,
        attenuation_per_mm: float | None = None,
        absorption_per_mm: float | None = None,
        density_g_per_cm3: float | None = None,
        fading_A2_per_MGy: float | None = None,
        gives_background: bool | None = None,
    ) -> None:
        self._describe(locals())

    @property
    def unit_cell(self) -> Floats:
        """a, b, c in Å and α, β, γ in degrees."""
        return parameters(self._cell)

    @cached_property
    def mosaic_rotations(self) -> Floats:
        """One matrix for each domain: those listed, or those that the discrete method draws."""
        return read_only(self._native_for("discrete").mosaic_rotations)

    def replace(self, **changes: Any) -> Self:
        """A copy with some arguments changed. A new argument displaces its alternatives.

        A new `unit_cell` lies as the old one does. `orientation` and `rotation_deg` turn the
        crystal from where it is.
        """
        implied: dict[str, Any] = {}
        if (unit_cell := changes.pop("unit_cell", None)) is not None:
            cell = standard_vectors("crystal.unit_cell", unit_cell) @ orientation_of(self._cell).T
            implied |= zip(("a_A", "b_A", "c_A"), cell, strict=True)
        if changes.get("mosaic_spread_deg", 0) is None:
            implied |= {"mosaic_domains": None, "mosaic_method": None}
        if changes.get("size_um", 0) is None:
            implied |= {"body": None, "body_axes": None}
        copy = super().replace(**implied | changes)
        copy._described.is_random |= unit_cell is not None and self._described.is_random
        return copy

    @cached_property
    def _cell(self) -> Floats:
        """Rows a, b, c: takes a scattering vector to fractional Miller indices."""
        return numbers("crystal", (self.a_A, self.b_A, self.c_A), 3, 3)

    @cached_property
    def _native(self) -> _model.Crystal:
        """It lacks the mosaic spread, which `_native_for` adds in each method's own way."""
        return self._described.bare()

    def _native_for(self, method: Method) -> _model.Crystal:
        return self._described.resolved(method)

    @property
    def _total_scale(self) -> float:
        return self._native.scale

    def _fwhm_um(self, beam: Beam, method: Method) -> ArrayLike | None:
        """The widths that `method` scatters from, or None for a point."""
        return self._described.fwhm_um(beam._described, method)
