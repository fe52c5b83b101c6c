"""Five ordinary experiments: as spots alone, and as whole frames with water, air and noise."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.checks import Method
from exabragg._cli.benchmark.amplitudes import made_up
from exabragg._cli.benchmark.workload import Workload
from exabragg._experiment.background import Background
from exabragg._experiment.beam import Beam
from exabragg._experiment.crystal import Crystal
from exabragg._experiment.detector import Detector
from exabragg._experiment.noise import Noise
from exabragg._experiment.scan import Scan
from exabragg._experiment.spectrum import Spectrum
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._simulation.shot import Shot

_AIR_MM = 20
_LYSOZYME_A = (79.1, 79.1, 38.4)


@dataclass(frozen=True, kw_only=True)
class Experiment(Workload):
    """The beam and the crystal are `lit_um` across, and so is the water round the crystal."""

    method: Method = "continuous"
    edges_A: tuple[float, float, float]
    detector_name: str
    distance_mm: float
    energy_eV: float = 12_400
    bandwidth_eV: float = 2
    is_sase: bool = False
    divergence_mrad: tuple[float, float]
    domain_size_A: float = 5000
    lit_um: float = 50
    is_whole: bool = False

    def detector(self) -> Detector:
        return Detector.named(self.detector_name, distance_mm=self.distance_mm)

    def amplitudes(self, model: StructureFactors | None) -> StructureFactors:
        cell = (*self.edges_A, 90, 90, 90)
        return made_up(cell, centred=False, d_min_A=self.d_min_A, edges=False)

    @property
    def has_new_spectra(self) -> bool:
        return self.is_sase

    def spectrum(self, seed: int | np.random.Generator) -> Spectrum:
        if self.is_sase:
            return Spectrum.sase(
                energy_eV=self.energy_eV, bandwidth_eV=self.bandwidth_eV, channels=100, seed=seed
            )
        return Spectrum.gaussian(energy_eV=self.energy_eV, bandwidth_eV=self.bandwidth_eV)

    def shot(self, number: int, unit_cell: ArrayLike | None) -> Shot:
        beam = Beam(
            spectrum=self.spectrum(number),
            photons=1e11,
            spot_size_um=self.lit_um,
            divergence_mrad=self.divergence_mrad,
            kahn_factor=1,
        )
        crystal = Crystal(
            unit_cell=unit_cell,
            orientation="random",
            seed=number,
            domain_size_A=self.domain_size_A,
            mosaic_spread_deg=self.mosaic_spread_deg,
            illuminated_volume_um3=self.lit_um**3,
            illuminated_fwhm_um=self.lit_um,
        )
        paths_mm = {"water": self.lit_um / 1000, "air": _AIR_MM} if self.is_whole else {}
        return Shot(
            beam,
            (crystal,),
            tuple(
                Background.from_material(name, thickness_mm=path_mm, beam=beam)
                for name, path_mm in paths_mm.items()
            ),
            scan=self.scan,
            noise=Noise(seed=1) if self.is_whole else None,
            method=self.method,
            sampling_settled=True,
        )


_FRAME = Scan(axis=(1, 0, 0), start_deg=0, width_deg=0.1)
_SPOTS = {
    "beamline": Experiment(
        "Thaumatin, 0.1° on an Eiger2 16M",
        edges_A=(57.8, 57.8, 150),
        d_min_A=1.4,
        detector_name="Eiger2 16M",
        distance_mm=200,
        divergence_mrad=(0.5, 0.2),
        scan=_FRAME,
    ),
    "ribosome": Experiment(
        "A ribosome, 0.1° on an Eiger2 16M",
        edges_A=(210, 450, 620),
        d_min_A=3.2,
        detector_name="Eiger2 16M",
        distance_mm=450,
        divergence_mrad=(0.2, 0.1),
        scan=_FRAME,
    ),
    "xfel": Experiment(
        "Photosystem II in a SASE pulse, on a Jungfrau 4M",
        edges_A=(117.5, 222.6, 309.5),
        d_min_A=2.1,
        detector_name="Jungfrau 4M",
        distance_mm=120,
        energy_eV=9500,
        bandwidth_eV=25,
        is_sase=True,
        divergence_mrad=(0.2, 0.2),
        domain_size_A=3000,
        mosaic_spread_deg=0.03,
        lit_um=3,
    ),
    "laue": Experiment(
        "Lysozyme in a pink beam, on a Rayonix",
        edges_A=_LYSOZYME_A,
        d_min_A=1.6,
        detector_name="Rayonix MX340-HS",
        distance_mm=200,
        energy_eV=11_700,
        bandwidth_eV=500,
        divergence_mrad=(0.5, 0.2),
    ),
    "room-temperature": Experiment(
        "A sharp still of lysozyme, on a Jungfrau 4M",
        edges_A=_LYSOZYME_A,
        d_min_A=1.6,
        detector_name="Jungfrau 4M",
        distance_mm=100,
        divergence_mrad=(0.3, 0.3),
        domain_size_A=10_000,
        mosaic_spread_deg=0.02,
        lit_um=10,
    ),
}
EXPERIMENTS = _SPOTS | {
    f"{name}-frame": replace(each, title=f"{each.title}, with water, air and noise", is_whole=True)
    for name, each in _SPOTS.items()
}
