"""LS49, the field's standard simulation of ferredoxin, with the ways of departing from it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.checks import Method
from exabragg._cli.benchmark.amplitudes import made_up
from exabragg._experiment.background import Background
from exabragg._experiment.beam import Beam
from exabragg._experiment.crystal import Crystal, Diffuse
from exabragg._experiment.detector import Detector, Panel
from exabragg._experiment.scan import Scan
from exabragg._experiment.spectrum import Spectrum
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._simulation.shot import Shot

_FERREDOXIN_CELL = (67.2, 59.8, 47.2, 90, 110.3, 90)
_WIDTH_MM, _DISTANCE_MM = 330, 141.7
_ENERGY_EV, _SPAN_EV, _BANDWIDTH_EV = 7120, 100, 30


@dataclass(frozen=True)
class Workload:
    """The defaults are LS49 at 30 cells."""

    title: str
    method: Method = "discrete"
    d_min_A: float = 1.7
    cells: int | None = 30
    """Along each edge of a domain; None renders water in place of the crystal."""
    shape: str = "gauss"
    domains: int = 25
    mosaic_spread_deg: float = 0.05
    mosaic_method: str = "spiral"
    cubic_cell_A: float | None = None
    diffuse: Diffuse | None = None
    channels: int = 100
    divergence_steps: int | None = None
    scan: Scan | None = None
    panels_across: int = 1
    pixels_across_panel: int = 3000
    sensor_layers: int = 0
    oversample: int = 1
    brightest: int | None = None
    """Render only this many of each shot's brightest Bragg pixels."""
    copied_to_host: bool = False
    own_objects: bool = False
    """The user's loop makes each shot's beam and crystal, in place of taking it from a series."""
    batch: int | None = None
    """Add water to the crystal; and in the user's loop add noise, vary the distance, and batch."""

    @property
    def traced(self) -> bool:
        """Whether the error is against traced photons, in place of the exact mode."""
        return self.method == "continuous"

    @property
    def has_new_spectra(self) -> bool:
        """Whether a beam that has a spectrum gets another in each shot."""
        return True

    def detector(self) -> Detector:
        panel_mm = _WIDTH_MM / self.panels_across
        corners = np.arange(self.panels_across) * panel_mm - _WIDTH_MM / 2
        panels = [
            Panel(
                origin_mm=(x, -y, -_DISTANCE_MM),
                fast_axis=(1, 0, 0),
                slow_axis=(0, -1, 0),
                pixel_size_mm=panel_mm / self.pixels_across_panel,
                size=(self.pixels_across_panel,) * 2,
            )
            for y in corners
            for x in corners
        ]
        if not self.sensor_layers:
            return Detector(panels)
        return Detector(panels, thickness_mm=0.32, material="Si", layers=self.sensor_layers)

    def amplitudes(self, model: StructureFactors | None) -> StructureFactors:
        """`model` stands in for the workload's protein, if it has one."""
        if self.cubic_cell_A is not None:
            return made_up((self.cubic_cell_A,) * 3 + (90,) * 3, centred=False)
        return made_up(_FERREDOXIN_CELL, centred=True) if model is None else model

    def shot(self, number: int, unit_cell: ArrayLike | None) -> Shot:
        """Each `number` has its own orientation and spectrum."""
        beam = Beam(
            spectrum=self.spectrum(number),
            photons=1e12,
            spot_size_um=3,
            kahn_factor=1,
            divergence_mrad=None if self.divergence_steps is None else 0.5,
            divergence_steps=self.divergence_steps,
        )
        wet = self.cells is None or self.batch
        water = (Background.from_material("water", thickness_mm=0.1, beam=beam),) if wet else ()
        if self.cells is None:
            return Shot(
                beam, backgrounds=water, oversample=1, method="discrete", sampling_settled=True
            )
        crystal = Crystal(
            unit_cell=unit_cell,
            orientation="random",
            seed=number,
            cells=(self.cells,) * 3,
            shape=self.shape,
            illuminated_volume_um3=36,
            illuminated_fwhm_um=None,
            mosaic_spread_deg=self.mosaic_spread_deg,
            mosaic_method=self.mosaic_method,
            mosaic_domains=self.domains if self.method == "discrete" else None,
            diffuse=self.diffuse,
        )
        return Shot(
            beam,
            (crystal,),
            water,
            scan=self.scan,
            oversample="auto" if self.traced else self.oversample,
            method=self.method,
            sampling_settled=True,
        )

    def spectrum(self, seed: int | np.random.Generator) -> Spectrum:
        if self.channels == 1:
            return Spectrum(
                energies_eV=[_ENERGY_EV + np.random.default_rng(seed).uniform(-5, 5)], weights=[1]
            )
        return Spectrum.sase(
            energy_eV=_ENERGY_EV,
            bandwidth_eV=_BANDWIDTH_EV,
            channels=self.channels,
            channel_width_eV=_SPAN_EV / self.channels,
            seed=seed,
        )
