"""The [beam] and [beamstop] tables."""

from exabragg._base.checks import Count
from exabragg._experiment.beam import Beam
from exabragg._experiment.beamstop import Beamstop
from exabragg._job.base import Pair, Table, Vector
from exabragg._job.experiment_model import ExperimentModelTable
from exabragg._job.spectrum import SpectrumTable


class BeamTable(ExperimentModelTable):
    energy_eV: float | None = None
    wavelength_A: float | None = None
    spectrum: SpectrumTable | None = None
    wavelengths_A: list[float] | None = None
    weights: list[float] | None = None
    photons: float | None = None
    spot_size_um: float | Pair[float] | None = None
    fluence_per_m2: float | None = None
    direction: Vector | None = None
    directions: list[Vector] | None = None
    divergence_mrad: float | Pair[float] | None = None
    divergence_steps: Count | None = None
    kahn_factor: float | None = None
    polarization_axis: Vector | None = None

    def build(self) -> Beam:
        arguments = self.given()
        if self.spectrum is not None:
            arguments["spectrum"] = self.spectrum.spectra[0]
        return self.make(Beam, arguments)


class BeamstopTable(Table):
    distance_mm: float | None = None
    position_mm: Vector | None = None
    radius_mm: float
    arm_width_mm: float | None = None
    arm_direction: Vector | None = None

    def build(self) -> Beamstop:
        return Beamstop(**self.given())
