"""The parameters that all shots share: the beam's widths, the spots' wings and the panels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from exabragg._base.rotations import by_vectors, cross_matrices
from exabragg._base.values import Floats, Integers
from exabragg._experiment.detector import Detector
from exabragg._native import _render
from exabragg._refine.settings import Name, Settings
from exabragg._refine.solving.steps import ParameterSpace

WIDTH_COUNT = 6
"""They are the logarithms of the bandwidth, two divergences and three illuminated sizes."""
PROFILE_COUNT = WIDTH_COUNT + _render.WING_COUNT
WINGS = slice(WIDTH_COUNT, PROFILE_COUNT)
"""The weights of the spots' wings follow the widths."""

_WIDTH_NAMES: tuple[Name, ...] = "bandwidth", "divergence", "illuminated_size"
_WIDTHS_OF_EACH = 1, 2, 3
_NARROWEST = np.array([1e-6, 1e-3, 1e-3, 0.1, 0.1, 0.1])
_WIDEST = np.array([0.05, 10, 10, 2000, 2000, 2000])
_HEAVIEST_WING = 3
_SPOTS_FOR_A_GROUP = 100
"""So many centroids place a group to a tenth of the error of one."""
_GAUGE_RAD = 1e-6
"""The groups' common turn about the beam is held to this, which no pixel could show."""


def usual_level(groups: Integers, spots_by_panel: Floats) -> int:
    """The deepest level of `Experiment.panel_groups` at which most groups have enough spots."""
    enough = [np.median(np.bincount(row, spots_by_panel)) >= _SPOTS_FOR_A_GROUP for row in groups]
    return int(np.flatnonzero(enough).max(initial=0))


@dataclass(frozen=True)
class Instrument:
    """After the wings come six parameters for the whole detector, and then for each of its groups.

    Each six are a shift in mm and a turn in radians about the centre, along the laboratory's axes.
    """

    detector: Detector
    groups: Integers
    """Each panel's group."""
    direction: Floats
    """That of the beam."""

    @cached_property
    def group_count(self) -> int:
        return int(self.groups.max()) + 1

    @cached_property
    def _centres_mm(self) -> Floats:
        middles = self.detector._layout.grid_mm().mean(axis=(1, 2))
        groups = (middles[self.groups == group] for group in range(self.group_count))
        return np.array([each.mean(axis=0) for each in (middles, *groups)])

    def start(self, settings: Settings) -> Floats:
        given = settings.start
        widths = np.repeat(
            [given.bandwidth, given.divergence_mrad, given.illuminated_fwhm_um], _WIDTHS_OF_EACH
        )
        return np.append(
            np.log(widths.clip(_NARROWEST)),
            np.zeros(_render.WING_COUNT + self._centres_mm.size * 2),
        )

    def space(self, settings: Settings) -> ParameterSpace:
        given, count = settings.restraints, len(self._centres_mm)
        deviations = np.tile(
            np.repeat([given.panel_shift_mm, np.radians(given.panel_turn_deg)], 3), (count, 1)
        )
        deviations[0, :3] = 3
        bounds = np.tile(np.repeat([10, 0.1], 3), count)
        strides = np.tile(np.repeat([1.0, 0.02], 3), (count, 1)) * settings.frees("panels")
        # To turn the whole detector about the beam is to turn every crystal the other way, so
        # neither it nor its groups together may do so.
        strides[0, 3 + np.abs(self.direction).argmax()] = 0
        strides[1:] *= self.group_count > 1

        def joined(widths: Floats | float, wings: float, panels: Floats) -> Floats:
            leading = np.broadcast_to(widths, WIDTH_COUNT), np.full(_render.WING_COUNT, wings)
            return np.concatenate([*leading, panels], axis=None)

        free = np.repeat([float(settings.frees(name)) for name in _WIDTH_NAMES], _WIDTHS_OF_EACH)
        return ParameterSpace(
            self.start(settings),
            joined(2, 1, deviations),
            joined(np.log(_NARROWEST), 0, -bounds),
            joined(np.log(_WIDEST), _HEAVIEST_WING, bounds),
            joined(free, 0.3 * settings.frees("point_spread"), strides),
            joined(2, 0, np.zeros(6 * count)),
            self._mean_turn() / _GAUGE_RAD,
        )

    def _mean_turn(self) -> Floats:
        """Takes the values to the turn about the beam that best fits the groups' motions."""
        corners = self.detector._layout.grid_mm().reshape(len(self.groups), -1, 3)
        moves = np.cross(self.direction, corners - self._centres_mm[0])
        arms = corners - self._centres_mm[1:][self.groups, np.newaxis]
        row = np.zeros((len(self._centres_mm), 6))
        np.add.at(row, 1 + self.groups, np.concatenate([moves, np.cross(arms, moves)], 2).sum(1))
        return np.append(np.zeros(PROFILE_COUNT), row / (moves**2).sum())

    def motions(self, values: Floats) -> tuple[Floats, Floats]:
        """The 4 x 4 matrices that move each panel, and the whole detector's."""
        shifts, turns = values[PROFILE_COUNT:].reshape(-1, 2, 3).swapaxes(0, 1)
        matrices = np.tile(np.eye(4), (len(shifts), 1, 1))
        matrices[:, :3, :3] = rotations = by_vectors(turns)
        centres = self._centres_mm
        matrices[:, :3, 3] = shifts + centres - np.vecdot(rotations, centres[:, np.newaxis])
        return (matrices[0] @ matrices[1:])[self.groups], matrices[0]

    def moved(self, values: Floats) -> Detector:
        panels = [
            panel.replace(
                origin_mm=motion[:3, :3] @ panel.origin_mm + motion[:3, 3],
                fast_axis=motion[:3, :3] @ panel.fast_axis,
                slow_axis=motion[:3, :3] @ panel.slow_axis,
            )
            for panel, motion in zip(self.detector.panels, self.motions(values)[0], strict=True)
        ]
        return self.detector.replace(panels=panels)

    def jacobian(self, values: Floats) -> Floats:
        """The derivatives of the widths, the wings, and each group's motion about the sample.

        They are to first order in the turns, which are small.
        """
        shifts = values[PROFILE_COUNT:].reshape(-1, 6)[:, :3]
        centres = self._centres_mm + shifts
        centres[1:] += shifts[0]
        blocks = np.tile(np.eye(6), (len(centres), 1, 1))
        blocks[:, :3, 3:] = cross_matrices(centres)
        jacobian = np.zeros((len(values) - 6, len(values)))
        jacobian[:PROFILE_COUNT, :PROFILE_COUNT] = np.eye(PROFILE_COUNT)
        for group, block in enumerate(blocks[1:]):
            first = PROFILE_COUNT + 6 * group
            jacobian[first : first + 6, PROFILE_COUNT : PROFILE_COUNT + 6] = blocks[0]
            jacobian[first : first + 6, first + 6 : first + 12] = block
        return jacobian
