"""Beams, crystals and scans from a file or a dxtbx object, completed by the user's arguments.

Each function gives the arguments of a constructor. The readers need pydantic, which is slow to
import, so they are imported on first use.
"""

import logging
from typing import TYPE_CHECKING, Any, TypeAlias

from exabragg._checks import refuse_unused
from exabragg._geom import Geom, is_geom
from exabragg._model import InputError
from exabragg._values import PathLike

if TYPE_CHECKING:
    from exabragg._expt import Experiment

Arguments: TypeAlias = dict[str, Any]
_note = logging.getLogger("exabragg").info


def from_file(
    table: str, path: PathLike, number: int | None, image: int | None, given: Arguments
) -> Arguments:
    """`table` is "beam", "crystal" or "scan"."""
    if table == "beam" and is_geom(table, path, number):
        refuse_unused(table, "with a .geom file", image=image)
        return _with_wavelength(f"beam.file: {path}", Geom("beam.file", path).beam(), given)
    from exabragg._expt import read_experiment

    return _READERS[table](read_experiment(table, path, number), image, given)


def from_dxtbx(table: str, model: object, image: int | None, given: Arguments) -> Arguments:
    from exabragg._expt import live_experiment

    return _READERS[table](live_experiment(table, model), image, given)


def _beam(experiment: "Experiment", image: int | None, given: Arguments) -> Arguments:
    return _with_wavelength(experiment.source, experiment.beam(image), given)


def _with_wavelength(source: str, read: Arguments, given: Arguments) -> Arguments:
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
        _note(f"scan: starts at the first of images {images[0]} to {images[-1]}; choose with image")
    return {"steps": "auto"} | experiment.scan(image) | given


_READERS = {"beam": _beam, "crystal": _crystal, "scan": _scan}
