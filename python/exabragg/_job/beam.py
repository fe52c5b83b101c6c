"""The [beam] and [beamstop] tables."""

from exabragg._experiment.beam import Beam
from exabragg._experiment.beamstop import Beamstop
from exabragg._job.base import Table
from exabragg._job.declared import with_keys
from exabragg._job.experiment_model import ExperimentModelTable
from exabragg._job.spectrum import SpectrumTable


@with_keys("Beam")
class BeamTable(ExperimentModelTable):
    spectrum: SpectrumTable | None = None

    def build(self) -> Beam:
        arguments = self.given()
        if self.spectrum is not None:
            arguments["spectrum"] = self.spectrum.spectra[0]
        return self.make(Beam, arguments)


@with_keys("Beamstop", required_by=Beamstop)
class BeamstopTable(Table):
    def build(self) -> Beamstop:
        return Beamstop(**self.given())
