"""Draws the shots of a series. A shot depends only on the plan and its number."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from exabragg._base.layout import unit
from exabragg._base.rotations import checked_rotation, random_rotation
from exabragg._base.unit_cell import orientation_of, parameters
from exabragg._base.values import Floats, note
from exabragg._experiment.beam import Beam
from exabragg._experiment.crystal import Crystal
from exabragg._experiment.detector import Detector
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._native import _model
from exabragg._simulation.plausibility import PlausibilityCheck
from exabragg._simulation.sampling import Sampling
from exabragg._simulation.series.recorded import Record
from exabragg._simulation.series.variation import CRYSTAL_ARGUMENTS, Draws, Variation
from exabragg._simulation.shot import Shot


class Plan:
    """A template shot, and how the shots of a series differ from it.

    Attributes:
        structures: The amplitudes that `Shot.structure` chooses from; [None] if there are none.
        count: The number of shots.
    """

    def __init__(
        self,
        template: Shot,
        variation: Variation,
        detector: Detector,
        structures: Sequence[StructureFactors],
    ) -> None:
        self._template = template
        self.variation = variation
        self.detector = detector._for(template.method)
        self.structures: list[StructureFactors | None] = list(structures) or [None]
        self.count = variation.count
        self._cells = [each.unit_cell for each in structures] if len(structures) > 1 else []
        if any(cell is not None for cell in self._cells):
            note("each structure that has a cell gives it to its shots")
        self._samplings = [Sampling(detector, each) for each in self.structures]
        self._plausibility = [PlausibilityCheck(each) for each in self.structures]

    def shot(self, number: int) -> Shot:
        """Shot `number`, counted from 0."""
        if not 0 <= number < self.count:
            raise IndexError(f"there is no shot {number}: the series has 0 to {self.count - 1}")
        draws = self.variation.draws(number)
        template, scan = self._template, self.variation.scan
        record = self.variation.records[number] if self.variation.records else None
        structure = int(draws.value("structure", 0))
        beam = self._beam(draws, record)
        backgrounds = template.backgrounds
        if "background_scale" in draws:
            factors = draws.value("background_scale") * np.ones(len(backgrounds))
            backgrounds = tuple(
                each.replace(molecules=each.molecules * factor)
                for each, factor in zip(backgrounds, factors, strict=True)
            )
        if scan is not None and number:
            scan = scan.replace(start_deg=scan.start_deg + number * scan.width_deg)
        shot = replace(
            template,
            number=number,
            structure=structure,
            beam=beam,
            lattices=tuple(
                self._crystal(
                    template.lattices[i % len(template.lattices)], draws, record, structure
                )
                for i in range(self._lattice_count(draws))
            ),
            backgrounds=backgrounds,
            scan=scan,
            detector_shift_mm=self._detector_shift(draws),
        )
        self._plausibility[structure].check(shot)
        return replace(self._samplings[structure].settle(shot), sampling_settled=True)

    def validate(self) -> None:
        """Checks the first and the last shot with every structure, also if they are blank."""
        for number in {0, self.count - 1}:
            shot = self.shot(number)
            lit = replace(shot, lattices=shot.lattices or self._template.lattices)
            for structure in self.structures:
                lit.native(self.detector).validate(
                    self.detector._native, None if structure is None else structure._native
                )

    def distance_mm(self, shift_mm: Floats) -> float:
        """How far along the beam the panels' centres lie, on average."""
        return float((self._detector_centre + shift_mm) @ self._forward)

    @cached_property
    def _forward(self) -> Floats:
        return unit(self._template.beam.direction)

    @cached_property
    def _detector_centre(self) -> Floats:
        centre: Floats = self.detector._layout.grid_mm().mean(axis=(0, 1, 2))
        return centre

    def _detector_shift(self, draws: Draws) -> Floats:
        # The beam stays, so the detector moves the other way.
        shift = np.append(0 - draws.value("beam_centre_shift_mm", np.zeros(2)), 0)
        if "distance_mm" in draws:
            shift += (draws.value("distance_mm") - self.distance_mm(shift)) * self._forward
        return shift

    def _beam(self, draws: Draws, record: Record | None) -> Beam:
        beam = self._template.beam
        changes: dict[str, Any] = {}
        energies, weights = _model.EV_TIMES_A / beam.wavelengths_A, beam.weights
        spectrum = beam.spectrum
        if self.variation.spectrum is not None:
            spectrum = self.variation.spectrum(draws.generator("spectrum"), draws.number)
            energies, weights = spectrum.energies_eV, spectrum.weights
        mean = draws.value("energy_eV", record and record.energy_eV)
        if mean is not None:
            energies = energies + (mean - np.average(energies, weights=weights))
        if mean is None:
            if self.variation.spectrum is not None:
                changes["spectrum"] = spectrum
        elif spectrum is not None:
            changes["spectrum"] = spectrum.replace(energies_eV=energies)
        else:
            changes["wavelengths_A"] = _model.EV_TIMES_A / energies
        if record is not None:
            changes["direction"] = record.direction
        if "intensity" in draws:
            changes["fluence_per_m2"] = beam.fluence_per_m2 * draws.value("intensity")
        return beam.replace(**changes) if changes else beam

    def _lattice_count(self, draws: Draws) -> int:
        blank = self.variation.blank_fraction
        if blank and draws.generator("blank").random() < blank:
            return 0
        return int(draws.value("lattices", len(self._template.lattices)))

    def _crystal(
        self, crystal: Crystal, draws: Draws, record: Record | None, structure: int
    ) -> Crystal:
        changes = {name: draws.value(name) for name in CRYSTAL_ARGUMENTS if name in draws}
        turn = draws.value("orientation")
        if self.variation.random_orientation:
            turn = random_rotation(draws.generator("orientation"))
        elif turn is not None:
            turn = checked_rotation("shots.orientation", turn)
        if self._cells and self._cells[structure] is not None:
            changes.setdefault("unit_cell", self._cells[structure])
        if record is not None:
            changes.setdefault("unit_cell", parameters(record.cell))
            changes |= {name: record.estimates[name] for name in self.variation.estimated}
            recorded = orientation_of(record.cell) @ orientation_of(crystal._cell).T
            turn = recorded if turn is None else turn @ recorded
        if turn is not None:
            changes["orientation"] = turn
        if "cell_scale" in draws:
            cell = np.array(changes.get("unit_cell", crystal.unit_cell), dtype=float)
            cell[:3] *= draws.value("cell_scale")
            changes["unit_cell"] = cell
        if self.variation.fading_A2:
            fresh = changes.get("b_factor_A2", crystal.b_factor_A2)
            changes["b_factor_A2"] = fresh + self.variation.fading_A2 * (draws.number + 0.5)
        return crystal.replace(**changes) if changes else crystal
