"""Seeded experiments over the whole range that the manual allows, each with spots on its image."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from exabragg import Beam, Crystal, Detector, Panel, Scan, Spectrum, StructureFactors

EV_TIMES_A = 12398.419843320026
_INDICES = np.mgrid[-5:6, -5:6, -5:6].reshape(3, -1).T
AMPLITUDES = StructureFactors(_INDICES, (50 + _INDICES @ (3, 2, 1)) * _INDICES.any(axis=1))


@dataclass
class Experiment:
    detector: Detector
    beam: Beam
    crystals: list[Crystal]
    scan: Scan | None


def unit(vector):
    return vector / np.linalg.norm(vector)


class Chance:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def one_in(self, count):
        return self.random.random() * count < 1

    def scaled(self, low, high):
        return low * (high / low) ** self.random.random()

    def across(self, vector):
        return unit(np.cross(vector, self.random.normal(size=3)))

    def three(self, largest):
        uneven = self.one_in(3)
        return largest * np.array([1, self.scaled(0.2, 1), self.scaled(0.2, 1)]) ** uneven

    def experiment(self):
        detector, beam, scan = self.detector(), self.beam(), self.scan()
        crystals = [self.crystal(detector, beam, scan) for _ in range(2)]
        return Experiment(detector, beam, crystals, scan)

    def detector(self):
        """Panels whose pixels are 0.2 to 60 mrad wide, at any angle, and tilted by up to 85°."""
        panels = []
        for _ in range(1 + self.one_in(4)):
            swing = self.random.uniform(0, np.pi) * self.one_in(2)
            ray = Rotation.from_rotvec(swing * self.across([0, 0, 1])).apply([0, 0, -1])
            tilt = np.radians(self.random.uniform(0, 85)) * self.one_in(2)
            normal = Rotation.from_rotvec(tilt * self.across(ray)).apply(ray)
            fast = self.across(normal)
            slow = np.cross(normal, fast)
            distance_mm = self.scaled(20, 1000)
            pixel_mm = distance_mm * self.scaled(2e-4, 0.06) * np.array([1, self.scaled(0.7, 1)])
            size = self.random.integers(20, 50, 2)
            middle_mm = pixel_mm * size / 2
            origin_mm = distance_mm * ray - middle_mm[0] * fast - middle_mm[1] * slow
            panels.append(
                Panel(
                    origin_mm=origin_mm,
                    fast_axis=fast,
                    slow_axis=slow,
                    pixel_size_mm=pixel_mm,
                    size=size,
                )
            )
        if self.one_in(3):
            return Detector(panels)
        return Detector(
            panels, thickness_mm=self.scaled(0.04, 2), attenuation_length_mm=self.scaled(0.01, 5)
        )

    def beam(self):
        """Lines, listed directions or channels, unevenly spaced over 0.001 % to 50 %."""
        count = self.random.choice([2, 2, 3, 5, 12])
        spread = self.scaled(1e-5, 0.5) * (self.random.random(count) - 0.5)
        energies_eV = self.scaled(4000, 30000) * (1 + spread)
        weights = self.random.uniform(0.1, 1, count)
        sources = {"wavelengths_A": EV_TIMES_A / energies_eV, "weights": weights}
        if self.one_in(3):
            sources = {"spectrum": Spectrum(energies_eV=energies_eV, weights=weights)}
        if "weights" in sources and self.one_in(3):
            few = self.scaled(1e-5, 0.02) * self.random.normal(size=(3, 3)) + (0, 0, -1)
            sources["directions"] = few[self.random.integers(3, size=count)]
        elif self.one_in(2):
            sources["divergence_mrad"] = self.three(
                self.scaled(0.01, 100 if self.one_in(5) else 5)
            )[:2]
        return Beam(**sources, fluence_per_m2=1e20, kahn_factor=self.random.choice([0, 0.9, 1]))

    def scan(self):
        if self.one_in(3):
            return None
        width_deg = self.scaled(0.005, 20) * self.random.choice([-1, 1])
        start_deg = self.random.uniform(-180, 180)
        return Scan(axis=self.random.normal(size=3), start_deg=start_deg, width_deg=width_deg)

    def crystal(self, detector, beam, scan):
        cell = self.lit_cell(detector, beam, scan)
        mosaic = {}
        if self.one_in(5):
            turns = np.radians(self.scaled(0.001, 2)) * self.random.normal(size=(4, 3))
            mosaic["mosaic_rotations"] = Rotation.from_rotvec([(0, 0, 0), *turns]).as_matrix()
        elif not self.one_in(4):
            spread_deg = self.scaled(0.002, 10 if self.one_in(5) else 1)
            mosaic = {"mosaic_spread_deg": self.three(spread_deg), "mosaic_method": "normal"}
            if self.one_in(5):
                mosaic = {"mosaic_spread_deg": spread_deg, "mosaic_method": "spiral"}
        return Crystal(
            **dict(zip(("a_A", "b_A", "c_A"), cell, strict=True)),
            domain_size_A=self.three(self.scaled(100, 1e6)),
            domain_axes=Rotation.from_quat(self.random.normal(size=4)).as_matrix(),
            illuminated_volume_um3=1e3,
            illuminated_fwhm_um=0 if self.one_in(4) else self.three(self.scaled(1, 2000)),
            **mosaic,
        )

    def lit_cell(self, detector, beam, scan):
        """A triclinic cell whose a* and b* each scatter one of the sources onto a panel."""
        while True:
            rows = [self.scattering(detector, beam, scan, source) for source in (0, -1)]
            rows = [row / self.random.integers(1, 5) for row in rows]
            normal = unit(np.cross(*rows))
            rows.append(np.linalg.norm(rows[0]) * unit(normal + 0.3 * self.across(normal)))
            cell = np.linalg.inv(rows).T
            edges = np.linalg.norm(cell, axis=1)
            if edges.max() < 9e4 and np.linalg.det(cell) > 1e-3 * edges.prod():
                return cell

    def scattering(self, detector, beam, scan, source):
        panel = detector.panels[self.random.integers(len(detector.panels))]
        place_mm = self.random.uniform(0.1, 0.9, 2) * panel.size * panel.pixel_size_mm
        ray = unit(panel.origin_mm + place_mm @ [panel.fast_axis, panel.slow_axis])
        incident = beam.direction if beam.directions is None else beam.directions[source]
        vector = (ray - unit(incident)) / beam.wavelengths_A[source]
        if scan is None:
            return vector
        angle = np.radians(scan.start_deg + self.random.random() * scan.width_deg)
        return Rotation.from_rotvec(-angle * unit(scan.axis)).apply(vector)
