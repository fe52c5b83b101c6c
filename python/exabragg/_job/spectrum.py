"""The [beam.spectrum] table."""

from collections.abc import Callable
from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from exabragg._experiment.described import forms_of
from exabragg._experiment.spectrum import Spectrum, read_spectra
from exabragg._job.base import InputFile, Table
from exabragg._job.declared import with_keys

_KEYS = {
    "file": {"file", "column", *forms_of("Rebinning")},
    "gaussian": {"shape", *forms_of("Gaussian")},
    "sase": {"shape", *forms_of("Sase")},
}


@with_keys("Gaussian", "Sase", "Rebinning")
class SpectrumTable(Table):
    file: InputFile | None = None
    column: int | None = None
    shape: Literal["gaussian", "sase"] | None = None

    @model_validator(mode="after")
    def _require_one_kind(self) -> Self:
        if (self.file is None) == (self.shape is None):
            raise ValueError('give either file, or shape = "gaussian" or "sase"')
        for name in sorted(self.model_fields_set - _KEYS[self.shape or "file"]):
            raise ValueError(f"{name} has no use in a {self.shape or 'measured'} spectrum")
        if self.shape is not None and {"energy_eV", "bandwidth_eV"} - self.model_fields_set:
            raise ValueError(f"a {self.shape} spectrum needs energy_eV and bandwidth_eV: add both")
        return self

    @cached_property
    def spectra(self) -> list[Spectrum]:
        """Gives the one spectrum, or one for each of a file's columns."""
        arguments = self.given(but=("file", "column", "shape"))
        if self.file is None:
            return [(Spectrum.sase if self.shape == "sase" else Spectrum.gaussian)(**arguments)]
        energies, columns = read_spectra(self.file, self.column)
        measured = [Spectrum(energies_eV=energies, weights=weights) for weights in columns]
        return [each.rebinned(**arguments) for each in measured] if arguments else measured

    def by_shot(self) -> list[Spectrum] | Callable[[np.random.Generator], Spectrum] | None:
        """How the spectrum changes in a series, if it does."""
        if self.shape == "sase" and self.get("seed") is None:
            arguments = self.given(but=("shape",))
            return lambda generator: Spectrum.sase(**arguments, seed=generator)
        return self.spectra if len(self.spectra) > 1 else None
