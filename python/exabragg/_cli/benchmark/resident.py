"""The Resident workload: the shoeboxes of thousands of LS49 lattices on a 16-megapixel detector."""

import time
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from exabragg._base.unit_cell import standard_vectors
from exabragg._base.values import Floats, Integers
from exabragg._cli.benchmark.accuracy import error_of
from exabragg._cli.benchmark.timing import Measurement
from exabragg._cli.benchmark.workload import Workload
from exabragg._experiment.crystal import Crystal
from exabragg._experiment.detector import Detector
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._fit.fit import Fit
from exabragg._fit.observation import Observation
from exabragg._native._model import EV_TIMES_A
from exabragg._simulation.shot import Shot
from exabragg._simulation.whitelist import Whitelist

RESIDENT = {"resident": "images", "resident-gradient": "loss and gradient"}
_LS49 = Workload("", panels_across=16, pixels_across_panel=254)
_BOXES, _BOX_SIDE = 76, 10
_BACKGROUND_PHOTONS = 10
_SCALE = 0.01
"""This scale leaves some thousands of photons in a spot."""


@dataclass
class Resident:
    """The f' and f" of the amplitudes' last two groups are parameters, at every channel."""

    lattices: int
    model: StructureFactors | None

    @cached_property
    def amplitudes(self) -> StructureFactors:
        return _LS49.amplitudes(self.model)

    @cached_property
    def detector(self) -> Detector:
        return _LS49.detector()

    def fit_to(self, observations: list[Observation]) -> Fit:
        sites = [group.name for group in self.amplitudes._groups[-2:]]
        # On any other grid than the channels' own, an edge would differ from the exact mode's.
        energies = np.sort(EV_TIMES_A / observations[0].beam.wavelengths_A)
        return Fit(
            self.detector,
            self.amplitudes,
            observations,
            sites=sites,
            energies_eV=energies,
            oversample=1,
        )

    @cached_property
    def observations(self) -> list[Observation]:
        """Simulates the observations, with counting noise on a flat background."""
        blank = []
        for number in range(self.lattices):
            shot = _LS49.shot(number, self.amplitudes.unit_cell)
            crystal = shot.lattices[0].replace(scale=_SCALE)
            pixels = self._shoeboxes(crystal, float(shot.beam.wavelengths_A.mean()))
            dark, boxes = np.zeros(len(pixels)), np.arange(len(pixels)) // _BOX_SIDE**2
            blank.append(
                Observation(
                    beam=shot.beam, crystal=crystal, pixels=pixels, photons=dark, boxes=boxes
                )
            )
        ends = np.cumsum([len(each.pixels) for each in blank])
        expected = np.split(np.asarray(self.fit_to(blank).images()), ends[:-1])
        generator = np.random.default_rng(0)
        return [
            each.replace(photons=generator.poisson(photons + _BACKGROUND_PHOTONS))
            for each, photons in zip(blank, expected, strict=True)
        ]

    def measure(self, name: str, *, repeats: int, budget_seconds: float) -> Measurement:
        """Each call has new orientations, and the gradient is by all but the amplitudes."""
        from exabragg._native._render import allocated_bytes

        observations = self.observations
        held_by_others = allocated_bytes()
        fit = self.fit_to(observations)
        first, count = observations[0], len(observations[0].pixels)
        values = np.asarray(fit.images())[:count].copy()
        parameters = fit.start
        del parameters["log_amplitude"], parameters["log_spot_scale"]
        call = fit.images if name == "resident" else fit.loss_and_gradient
        call(parameters)
        seconds: list[float] = []
        generator = np.random.default_rng(0)
        while not seconds or (len(seconds) < repeats and sum(seconds) < budget_seconds):
            for changed in ("rotation_deg", "log_mosaic_spread"):
                parameters[changed] = generator.normal(0, 1e-3, parameters[changed].shape)
            start = time.perf_counter()
            call(parameters)
            seconds.append(time.perf_counter() - start)
        device_bytes = allocated_bytes() - held_by_others
        shot = Shot(
            first.beam, (first.crystal,), oversample=1, method="discrete", sampling_settled=True
        )
        return Measurement.of(
            f"{self.lattices:,} lattices of {count:,} pixels: {RESIDENT[name]}",
            float(np.mean(seconds)),
            seconds,
            device_bytes,
            fit._shots.local.native.policy_bytes(),
            error_of(values, Whitelist(first.pixels), shot, self.detector, self.amplitudes),
        )

    @cached_property
    def _indices(self) -> Floats:
        return self.amplitudes.indices.astype(np.float64)

    @cached_property
    def _squared_lengths(self) -> Floats:
        assert self.amplitudes.unit_cell is not None
        reciprocal = np.linalg.inv(standard_vectors("unit_cell", self.amplitudes.unit_cell))
        return np.asarray(np.square(self._indices @ reciprocal.T).sum(axis=1))

    def _shoeboxes(self, crystal: Crystal, wavelength_A: float) -> Integers:
        """Squares round the spots whose wavelengths are nearest to the middle of the spectrum."""
        reciprocal = np.linalg.inv(crystal._cell)
        wavelengths = 2 * (self._indices @ reciprocal[2]) / self._squared_lengths
        misses = np.abs(wavelengths - wavelength_A)
        near = np.flatnonzero(misses < 0.1 * wavelength_A)
        near = near[np.argsort(misses[near])][: 20 * _BOXES]
        rays = wavelengths[near, np.newaxis] * (self._indices[near] @ reciprocal.T) - (0, 0, 1)
        rays = rays[rays[:, 2] < 0]
        layout, side = self.detector._layout, _LS49.pixels_across_panel
        places = rays * layout.origins_mm[0, 2] / rays[:, 2:] - layout.origins_mm[0]
        panels, corners = np.divmod(np.rint(places @ layout.duals[0].T).astype(int), side)
        on_detector = ((panels >= 0) & (panels < _LS49.panels_across)).all(axis=1)
        corners = np.clip(corners - _BOX_SIDE // 2, 0, side - _BOX_SIDE)
        firsts = panels @ (1, _LS49.panels_across) * side**2 + corners @ (1, side)
        square = np.add.outer(side * np.arange(_BOX_SIDE), np.arange(_BOX_SIDE))
        return np.asarray(np.add.outer(firsts[on_detector][:_BOXES], square).ravel())
