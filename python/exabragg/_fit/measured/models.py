"""A still's beam and crystal: DIALS's, with the user's arguments in place of its own."""

import inspect
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from exabragg._base.checks import choice, refuse_unused
from exabragg._experiment.beam import Beam
from exabragg._experiment.crystal import Crystal
from exabragg._experiment.experiment_model import with_wavelength
from exabragg._experiment.spectrum import Spectrum
from exabragg._formats.expt import Experiment
from exabragg._native._model import InputError

FLUENCE_PER_M2 = 1e24
"""DIALS knows no fluence, and a fit's scales take up whatever is given."""


def require_arguments(key: str, given: object, kind: type) -> None:
    if not isinstance(given, Mapping):
        raise InputError(
            f"{key} = {reprlib.repr(given)}: give a dictionary of arguments for {kind.__name__}"
        )
    for name in given:
        choice(f"a key of {key}", name, inspect.signature(kind).parameters)


def beam_of(
    experiment: Experiment,
    arguments: Mapping[str, Any],
    spectrum: Spectrum | None,
    width_eV: float | None,
) -> Beam:
    given = dict(arguments)
    if "photons" not in given:
        given.setdefault("fluence_per_m2", FLUENCE_PER_M2)
    own = given.keys() & {"energy_eV", "wavelength_A", "wavelengths_A", "spectrum"}
    if own or spectrum is None or np.ptp(spectrum.energies_eV) == 0:
        reason = f"for {experiment.source}, which takes no spectrum from its image"
        refuse_unused("Shoeboxes", reason, channel_width_eV=width_eV)
    else:
        given["spectrum"] = (
            spectrum if width_eV is None else spectrum.rebinned(channel_width_eV=width_eV)
        )
    return Beam(**with_wavelength(experiment.source, experiment.beam(), given))


def crystal_of(experiment: Experiment, arguments: Mapping[str, Any]) -> Crystal:
    given = dict(arguments)
    size_A, mosaicity_deg = experiment.mosaic_estimates()
    if size_A > 0 and "cells" not in given:
        given.setdefault("domain_size_A", size_A)
    if mosaicity_deg > 0 and "mosaic_rotations" not in given:
        given.setdefault("mosaic_spread_deg", mosaicity_deg)
    if not given.keys() & {"cells", "domain_size_A"}:
        raise InputError(
            f"{experiment.source} has no estimate of the domain size: "
            'give one, as in crystal={"domain_size_A": 1000}'
        )
    return Crystal(**experiment.crystal() | given)
