"""An ordinary synchrotron experiment: lysozyme on a Pilatus 6M, whose spots are sharp."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from exabragg._base.checks import Count, Method
from exabragg._cli.benchmark.amplitudes import made_up
from exabragg._cli.benchmark.workload import Workload
from exabragg._experiment.beam import Beam
from exabragg._experiment.crystal import Crystal
from exabragg._experiment.detector import Detector
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._simulation.shot import Shot

_LYSOZYME_CELL = (79.1, 79.1, 38.4, 90, 90, 90)


@dataclass(frozen=True)
class Synchrotron(Workload):
    method: Method = "continuous"
    d_min_A: float = 1.5
    mosaic_spread_deg: float = 0.1
    domain_size_A: float = 3000

    @property
    def traced(self) -> bool:
        return True

    def detector(self) -> Detector:
        return Detector.named("Pilatus 6M", distance_mm=250)

    def amplitudes(self, model: StructureFactors | None) -> StructureFactors:
        if model is not None:
            return model
        return made_up(_LYSOZYME_CELL, centred=False, d_min_A=self.d_min_A, edges=False)

    def shot(self, number: int, unit_cell: ArrayLike | None) -> Shot:
        crystal = Crystal(
            unit_cell=unit_cell,
            orientation="random",
            seed=number,
            domain_size_A=self.domain_size_A,
            illuminated_volume_um3=125_000,
            illuminated_fwhm_um=None,
            mosaic_spread_deg=self.mosaic_spread_deg,
            mosaic_method=self.mosaic_method,
            mosaic_domains=self.domains if self.method == "discrete" else None,
        )
        beam = Beam(energy_eV=12_400, photons=1e11, spot_size_um=50, kahn_factor=1)
        oversample: Count = 1 if self.method == "discrete" else "auto"
        return Shot(
            beam,
            (crystal,),
            scan=self.scan,
            oversample=oversample,
            method=self.method,
            sampling_settled=True,
        )
