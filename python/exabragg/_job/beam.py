"""The [beam] and [beamstop] tables."""

from pathlib import Path
from typing import Annotated

from pydantic import ValidatorFunctionWrapHandler, WrapValidator

from exabragg._experiment.beam import PROFILES, Beam
from exabragg._experiment.beamstop import Beamstop
from exabragg._formats.grey_pictures import read_grey_picture
from exabragg._job.arrays import read_array
from exabragg._job.base import InputFile, Table
from exabragg._job.declared import with_keys
from exabragg._job.experiment_model import ExperimentModelTable
from exabragg._job.spectrum import SpectrumTable


def _name_or_file(given: object, as_file: ValidatorFunctionWrapHandler) -> object:
    if isinstance(given, str) and "." not in given:
        if given not in PROFILES:
            raise ValueError('give "uniform", "gaussian", or the name of a picture\'s file')
        return given
    return as_file(given)


@with_keys("Beam")
class BeamTable(ExperimentModelTable):
    spectrum: SpectrumTable | None = None
    profile: Annotated[InputFile, WrapValidator(_name_or_file)] | None = None

    def build(self) -> Beam:
        arguments = self.given()
        if self.spectrum is not None:
            arguments["spectrum"] = self.spectrum.spectra[0]
        if isinstance(path := self.profile, Path):
            read = read_array if path.suffix.lower() == ".npy" else read_grey_picture
            arguments["profile"] = read("beam.profile", path)
        return self.make(Beam, arguments)


@with_keys("Beamstop", required_by=Beamstop)
class BeamstopTable(Table):
    def build(self) -> Beamstop:
        return Beamstop(**self.given())
