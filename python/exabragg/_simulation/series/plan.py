"""Draws the shots of a series. A shot depends only on the plan and its number."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from exabragg._base.checks import Method
from exabragg._base.layout import unit
from exabragg._base.rotations import about_xyz, checked_rotation, random_rotation
from exabragg._base.unit_cell import orientation_of, parameters
from exabragg._base.values import Floats, note
from exabragg._experiment.beam import Beam
from exabragg._experiment.beamstop import Beamstop
from exabragg._experiment.crystal import Crystal
from exabragg._experiment.detector import Detector
from exabragg._experiment.spectrum import Spectrum
from exabragg._native import _model
from exabragg._simulation.method import is_sampled
from exabragg._simulation.series.renewals import Renewals
from exabragg._simulation.series.structures import Source, Structure, Structures
from exabragg._simulation.series.variation import BEAMSTOP_ARGUMENTS, Draws, Variation
from exabragg._simulation.shot import Shot


class Drawn(NamedTuple):
    """A shot with its amplitudes, which stay loaded while this is held."""

    shot: Shot
    structure: Structure


def _checked(shot: Shot, structure: Structure) -> Drawn:
    structure.plausibility.check(shot)
    return Drawn(structure.sampling.settle(shot), structure)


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
        structures: Sequence[Source],
    ) -> None:
        self._template = template
        self.variation = variation
        self.detector = detector
        # Where the template does not need samples, each shot's own spots decide.
        self._method: Method = "discrete" if is_sampled(template, detector) else template.method
        self._noise = variation.noise_of(template.noise)
        self._renewals = Renewals(template.lattices)
        self.structures = Structures(structures, detector, variation.structures_bytes)
        self.count = variation.count
        if len(structures) > 1:
            note("each structure that has a cell gives it to its shots")

    def shot(self, number: int) -> Shot:
        """Shot `number`, counted from 0."""
        return self.draw([number])[0].shot

    def draw(self, numbers: Sequence[int]) -> list[Drawn]:
        """Each step is taken for all the shots in turn, which keeps its code in the CPU's cache."""
        for number in numbers:
            if not 0 <= number < self.count:
                raise IndexError(f"there is no shot {number}: the series has 0 to {self.count - 1}")
        every = list(map(self.variation.draws, numbers))
        spectra = list(map(self._spectrum, every))
        beams = list(map(self._beam, every, spectra))
        chosen = [int(draws.value("structure", 0)) for draws in every]
        structures = list(map(self.structures.loaded, chosen))
        lattices = list(map(self._lattices, every, structures))
        shots = list(map(self._shot, every, beams, lattices, chosen))
        return list(map(_checked, shots, structures))

    def validate(self, *, load_all: bool = True) -> None:
        """Checks the first and the last shot, also if they are blank, with every structure.

        Without `load_all`, a structure that is yet to be loaded is left until a shot needs it.
        """
        shots = [self.shot(number) for number in {0, self.count - 1}]
        lit = [replace(shot, lattices=shot.lattices or self._template.lattices) for shot in shots]
        for number in range(len(self.structures)):
            if load_all or self.structures.is_at_hand(number):
                for shot in lit:
                    native = self.structures.loaded(number).native
                    shot.native(self.detector).validate(self.detector._native, native)

    def distances_mm(self, shifts_mm: Floats) -> Floats:
        """How far along the beam the panels' centres lie on average, for each shift."""
        return np.asarray(np.vecdot(self._detector_centre + shifts_mm, self._forward))

    @cached_property
    def _moves_detector(self) -> bool:
        return self.variation.moves_detector

    @cached_property
    def _recorded_shifts_mm(self) -> Floats | None:
        placements = self.variation.placements
        return None if placements is None else placements.shifts_mm(self.detector._layout)

    @cached_property
    def _forward(self) -> Floats:
        return unit(self._template.beam.direction)

    @cached_property
    def _detector_centre(self) -> Floats:
        return np.asarray(self.corners_mm.mean(axis=0))

    @cached_property
    def corners_mm(self) -> Floats:
        return self.detector._layout.grid_mm().reshape(-1, 3)

    @cached_property
    def _plain_geometry(self) -> tuple[list[float], float]:
        return self._forward.tolist(), float(self.distances_mm(np.zeros(3)))

    def _shot(
        self, draws: Draws, beam: Beam, lattices: tuple[Crystal, ...], structure: int
    ) -> Shot:
        template, scan = self._template, self.variation.scan
        backgrounds = template.backgrounds
        if "background_scale" in draws:
            factors = draws.value("background_scale") * np.ones(len(backgrounds))
            backgrounds = tuple(
                each.replace(molecules=each.molecules * factor)
                for each, factor in zip(backgrounds, factors, strict=True)
            )
        if scan is not None and draws.number and self.variation.is_sweep:
            scan = scan.replace(start_deg=scan.start_deg + draws.number * scan.width_deg)
        return Shot(
            beam,
            lattices,
            backgrounds,
            scan,
            template.oversample,
            float(draws.value("d_min_A")) if "d_min_A" in draws else template.d_min_A,
            self._beamstop(draws),
            self._detector_shift(draws) if self._moves_detector else template.detector_shift_mm,
            self._noise,
            draws.number,
            structure,
            sampling_settled=True,
            method=self._method,
            is_numbered=self.variation.is_series,
        )

    def _detector_shift(self, draws: Draws) -> tuple[float, float, float]:
        x = y = z = further = 0.0
        forward, distance_mm = self._plain_geometry
        if self._recorded_shifts_mm is not None:
            x, y, z = self._recorded_shifts_mm[draws.number].tolist()
        if "beam_centre_shift_mm" in draws:
            x, y = ((x, y) - draws.value("beam_centre_shift_mm")).tolist()  # The beam stays.
        if "distance_mm" in draws:
            further = float(draws.value("distance_mm")) - (
                distance_mm + x * forward[0] + y * forward[1] + z * forward[2]
            )
        return x + further * forward[0], y + further * forward[1], z + further * forward[2]

    def _beamstop(self, draws: Draws) -> Beamstop | None:
        beamstop = self._template.beamstop
        if beamstop is None:
            return None
        changes = {
            name: draws.value(key) for key, name in BEAMSTOP_ARGUMENTS.items() if key in draws
        }
        return beamstop.replace(**changes) if changes else beamstop

    def _spectrum(self, draws: Draws) -> Spectrum | None:
        make = self.variation.spectrum
        return None if make is None else make(draws.generator("spectrum"), draws.number)

    def _beam(self, draws: Draws, spectrum: Spectrum | None) -> Beam:
        beam, record = self._template.beam, draws.record
        changes: dict[str, Any] = {}
        if (mean := draws.value("energy_eV", record and record.energy_eV)) is not None:
            if spectrum is None:
                energies, weights = _model.EV_TIMES_A / beam.wavelengths_A, beam.weights
            else:
                energies, weights = spectrum.energies_eV, spectrum.weights
            energies = energies + (mean - np.average(energies, weights=weights))
            if (channels := spectrum or beam.spectrum) is not None:
                spectrum = channels.replace(energies_eV=energies)
            else:
                changes["wavelengths_A"] = _model.EV_TIMES_A / energies
        if record is not None:
            changes["direction"] = record.direction
        if "divergence_mrad" in draws:
            changes["divergence_mrad"] = draws.value("divergence_mrad")
        if changes:
            beam = beam.replace(**changes)
        if spectrum is None and "intensity" not in draws:
            return beam
        return beam._pulsed(spectrum, float(draws.value("intensity", 1)))

    def _lattices(self, draws: Draws, structure: Structure) -> tuple[Crystal, ...]:
        blank, given = self.variation.blank_fraction, self._template.lattices
        if blank and draws.generator("blank").random() < blank:
            return ()
        places = [i % len(given) for i in range(int(draws.value("lattices", len(given))))]
        renewals = self._renewals.turns(draws) if self.variation.renews_random_crystals else {}
        return tuple([self._crystal(given[i], renewals.get(i), draws, structure) for i in places])

    def _crystal(
        self, crystal: Crystal, anew: Floats | None, draws: Draws, structure: Structure
    ) -> Crystal:
        record = draws.record
        changes = {name: draws.value(name) for name in self.variation.crystal_arguments}
        turn = draws.value("orientation")
        if self.variation.random_orientation:
            turn = random_rotation(draws.generator("orientation"))
        elif turn is not None:
            turn = checked_rotation("shots.orientation", turn)
        if anew is not None:
            turn = anew if turn is None else turn @ anew
        if (
            len(self.structures) > 1
            and structure.amplitudes is not None
            and structure.amplitudes.unit_cell
        ):
            changes.setdefault("unit_cell", structure.amplitudes.unit_cell)
        if record is not None:
            changes.setdefault("unit_cell", parameters(record.cell))
            changes |= {name: record.estimates[name] for name in self.variation.estimated}
            recorded = orientation_of(record.cell) @ orientation_of(crystal._cell).T
            turn = recorded if turn is None else turn @ recorded
        if "rotation_deg" in changes:
            further = about_xyz(changes.pop("rotation_deg"))
            turn = further if turn is None else further @ turn
        if "cell_scale" in draws:
            cell = np.array(changes.get("unit_cell", crystal.unit_cell), dtype=float)
            cell[:3] *= draws.value("cell_scale")
            changes["unit_cell"] = cell
        if self.variation.fading_A2:
            fresh = changes.get("b_factor_A2", crystal.b_factor_A2)
            changes["b_factor_A2"] = fresh + self.variation.fading_A2 * (draws.number + 0.5)
        if changes:
            crystal = crystal.replace(**changes)
        return crystal if turn is None else crystal._turned(turn, self._method)
