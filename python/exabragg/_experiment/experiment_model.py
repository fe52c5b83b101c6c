"""Beams, crystals and scans from a file or a dxtbx object, completed by the user's arguments.

The reader of experiments needs pydantic, which is slow to import, so it is imported on first use.
"""

from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

from exabragg._base.checks import refuse_unused
from exabragg._base.values import PathLike, note
from exabragg._experiment.described import Described
from exabragg._formats.geom import Geom, is_geom
from exabragg._native._model import InputError

if TYPE_CHECKING:
    from exabragg._formats.expt import Experiment

Arguments: TypeAlias = dict[str, Any]


class ExperimentModel(Described):
    """The base of a beam, crystal or scan: the models that a DIALS experiment can give."""

    _TABLE: ClassVar[str]

    @classmethod
    def from_file(
        cls,
        path: PathLike,
        *,
        experiment: int | None = None,
        image: int | None = None,
        **arguments: Any,
    ) -> Self:
        """Reads a DIALS .expt file. A beam's wavelength may also come from a CrystFEL .geom.

        A beam takes its wavelength, direction and polarization. A crystal takes its cell vectors,
        on the goniometer at scan angle 0. A scan takes one image's rotation.

        A still's crystal is taken as it stands, whatever the goniometer. DIALS's domain size and
        mosaicity belong to another model of a spot, and are not used.

        Args:
            path: The file.
            experiment: Its position in the file, from 0; the first by default.
            image: A number in the scan's image range, for the models at that image. By default, a
                beam or crystal is the static one, and a scan is that of the first image.
            arguments: The constructor's: what the file lacks, or is to be replaced.
        """
        if cls._TABLE == "beam" and is_geom("beam", path, experiment):
            refuse_unused("beam", "with a .geom file", image=image)
            read = Geom("beam.file", path).beam()
            return cls(**with_wavelength(f"beam.file: {path}", read, arguments))
        from exabragg._formats.expt import read_experiment

        chosen = read_experiment(cls._TABLE, path, experiment)
        return cls(**_READERS[cls._TABLE](chosen, image, arguments))

    @classmethod
    def from_dxtbx(cls, model: object, *, image: int | None = None, **arguments: Any) -> Self:
        """Works like `from_file`, on a dxtbx Experiment, Beam, or Crystal with no goniometer."""
        from exabragg._formats.expt import live_experiment

        return cls(**_READERS[cls._TABLE](live_experiment(cls._TABLE, model), image, arguments))


def _beam(experiment: "Experiment", image: int | None, given: Arguments) -> Arguments:
    return with_wavelength(experiment.source, experiment.beam(image), given)


def with_wavelength(source: str, read: Arguments, given: Arguments) -> Arguments:
    alternatives = ("energy_eV", "wavelength_A", "wavelengths_A", "spectrum")
    if any(given.get(name) is not None for name in alternatives):
        read.pop("wavelengths_A", None)
    elif "wavelengths_A" not in read:
        raise InputError(
            f"{source} does not hold the wavelength itself: "
            "give beam.energy_eV, wavelength_A or spectrum"
        )
    return read | given


def _crystal(experiment: "Experiment", image: int | None, given: Arguments) -> Arguments:
    cell = {name: given.get(name) for name in ("unit_cell", "a_A", "b_A", "c_A")}
    refuse_unused("crystal", "where an experiment gives the cell", **cell)
    read = experiment.crystal(image)
    size_A, mosaicity_deg = experiment.mosaic_estimates()
    if size_A > 0 and given.get("cells") is None and given.get("domain_size_A") is None:
        raise InputError(
            f"crystal.domain_size_A is missing: add it, or cells. For {experiment.source}, DIALS "
            f"estimated {size_A:.0f} Å and a half mosaicity of {mosaicity_deg:.2g}°"
        )
    return given | read


def _scan(experiment: "Experiment", image: int | None, given: Arguments) -> Arguments:
    images = experiment.images
    if image is None and len(images) > 1 and "start_deg" not in given:
        note(f"scan: starts at the first of images {images[0]} to {images[-1]}; choose with image")
    return experiment.scan(image) | given


_READERS = {"beam": _beam, "crystal": _crystal, "scan": _scan}
