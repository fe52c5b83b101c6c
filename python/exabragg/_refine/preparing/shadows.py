"""Finds shadows, such as a beamstop's or a nozzle's, from the background that they take away.

A background is about the same all round the beam, and changes smoothly with the angle. So a grid of
pixels, the probes, is compared with the level of its rings: in each image for shadows that move,
and in the sum of several for those that are faint. The thresholds were chosen on simulated shadows,
and so that the measured stills of the tests keep their lit pixels.

What only dims a region, as a foil does, leaves its spots to be seen. Such a region is kept, since a
merge fits the scale over the detector.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exabragg._base.values import Floats, Integers
from exabragg._experiment.beam import Beam
from exabragg._experiment.detector import Detector
from exabragg._native import _model

Flags = NDArray[np.bool_]

_MOST_PROBES = 1 << 17
_MOST_RINGS, _SECTORS, _PROBES_IN_A_SECTOR = 100, 12, 5
_WINDOWS = 3, 5, 9, 17
_SHADED, _LIT = 0.7, 0.85
"""Shares of the expected background."""
_DIMMED, _SEEN_SHARE, _FEWEST_SEEN = 0.35, 0.25, 5
"""A region is only dimmed if it has this share of the background, and of its rings' spots."""
_DEVIATIONS = 6
_EDGE, _PLATEAU = 0.4, 8
"""A whole ring is shaded if it has this share of the least of so many rings before it."""


class Probes:
    """A grid of pixels, as [panel, slow, fast]. Smaller panels are padded."""

    def __init__(self, detector: Detector) -> None:
        self.detector, layout = detector, detector._layout
        self.stride = math.ceil(math.sqrt(layout.first_pixels[-1] / _MOST_PROBES))
        fast, slow = -(-layout.sizes.max(axis=0) // self.stride)
        panel, slow, fast = np.indices((len(layout.sizes), slow, fast))
        corners, sizes = np.stack([fast, slow], axis=-1) * self.stride, layout.sizes[panel]
        self.present: Flags = np.asarray((corners < sizes).all(axis=-1))
        self.panels = panel[self.present]
        self.places_px = np.minimum(corners + self.stride // 2, sizes - 1)[self.present]
        widths = layout.sizes[self.panels, 0]
        fast, slow = self.places_px.T
        self.pixels: Integers = layout.first_pixels[self.panels] + slow * widths + fast
        self._numbers = self.grid(np.arange(len(self.pixels)))

    def grid(self, values: NDArray[Any]) -> NDArray[Any]:
        grid = np.zeros(self.present.shape, values.dtype)
        grid[self.present] = values
        return grid

    def nearest(self, pixels: Integers) -> Integers:
        panel, slow, fast = self.detector._layout.address(pixels)
        return np.asarray(self._numbers[panel, slow // self.stride, fast // self.stride])


class Rings:
    """The probes as a shot's sample sees them."""

    def __init__(self, probes: Probes, shift_mm: Floats, beam: Beam) -> None:
        self._probes, detector = probes, probes.detector._native
        solid, dimmed, angles, azimuths = _model.pixel_views(
            detector, beam._native, shift_mm.tolist(), probes.panels, probes.places_px + 0.5
        ).T
        width = max(np.ptp(angles) / _MOST_RINGS, 2 * probes.stride * np.sqrt(solid.max()))
        self.numbers = ((angles - angles.min()) / width).astype(np.int64)
        sizes = np.bincount(self.numbers)
        self._members = np.split(np.argsort(self.numbers, kind="stable"), sizes.cumsum()[:-1])
        turns = azimuths / (2 * np.pi) + 0.5
        counts = (sizes // _PROBES_IN_A_SECTOR).clip(1, _SECTORS)[self.numbers]
        self._sectors = _SECTORS * self.numbers + (turns * counts).astype(np.int64) % counts
        # Fluorescence is not polarized, and scatter is dark along the electric vector at worst.
        self._shapes = solid / solid.max(), solid / solid.max() * dimmed.clip(1e-3)

    def without_spots(self, values: Floats) -> Floats:
        """Caps the brightest tenth of each ring. A probe that is not valid has NaN."""
        limits = np.zeros(len(self._members))
        for ring, members in enumerate(self._members):
            own = values[members]
            if len(own := own[np.isfinite(own)]):
                limits[ring] = np.partition(own, rank := 9 * len(own) // 10)[rank]
        least = values.min(where=values > 0, initial=np.inf)  # Sparse photons are no spots.
        return np.asarray(np.minimum(values, np.maximum(limits, least)[self.numbers]))

    def expected(self, sums: Floats, counts: NDArray[Any], lit: range) -> Floats:
        """What the sums would be without shadows.

        Args:
            sums, counts: Of each probe's valid values, in some images.
            lit: Spots were seen in these rings, so none of them is shaded as a whole.
        """
        levels = (s * self._levels(sums, s * counts, lit)[self.numbers] for s in self._shapes)
        return np.asarray(counts * np.minimum(*levels))

    def shaded(
        self, sums: Floats, expected: Floats, floors: Floats, passed: float = 1
    ) -> tuple[Flags, Flags]:
        """Which probes lie in a shadow or next to one, and which lie well inside.

        A sum may be too low by its floor through the pedestal alone. A probe that has the share
        `passed` of what is expected counts as lit.
        """
        grids = (self._probes.grid(each) for each in (sums, expected, floors))
        integrals = [_integral(grid) for grid in grids]
        shaded, inside, clear = np.zeros((3, *self._probes.present.shape), bool)
        most = np.inf
        for side in _WINDOWS:
            found, wanted, slack = (_window_sums(each, side) for each in integrals)
            # A point spread raises that of wider windows a little, and slopes raise it much.
            dispersion = min(_dispersion(found, wanted, side), most)
            wanted *= passed
            needed, most = _DEVIATIONS**2 * dispersion, min(most, 2.5 * dispersion)
            low = (found < _SHADED * wanted) & (wanted - found > slack) & (wanted > needed / 2)
            # Poisson's deviance, for values of any gain and with any point spread.
            some, all_ = found[low].clip(1e-30), wanted[low]
            low[low] = 2 * (some * np.log(some / all_) - some + all_) > needed
            if low.any():
                shaded |= _widened(low, side) & ~clear
                inside |= low & ~clear
            clear |= (found > _LIT * wanted) & (wanted > needed / 2)
        present = self._probes.present
        return (_widened(shaded, 3) if shaded.any() else shaded)[present], inside[present]

    def transmission(
        self, sums: Floats, expected: Floats, shaded: Flags, inside: Flags, seen: Integers
    ) -> float:
        """The share of the light in the regions that are only dimmed, or 1 if there are none."""
        if inside[seen].sum() < _FEWEST_SEEN:
            return 1
        from scipy import ndimage

        within_panels = np.pad(np.ones((1, 3, 3)), ((1, 1), (0, 0), (0, 0)))
        regions = ndimage.label(self._probes.grid(shaded), within_panels)[0][self._probes.present]
        valid, spots = expected > 0, np.bincount(seen, minlength=len(sums))
        densities = np.bincount(self.numbers, spots) / np.bincount(self.numbers, valid).clip(1)
        found, wanted, own, usual = (
            np.bincount(regions, inside * each)
            for each in (sums, expected, spots, valid * densities[self.numbers])
        )
        # A region may be too small to have spots of its own.
        dimmed = (found > _DIMMED * wanted) & (own + 1 > _SEEN_SHARE * usual)
        if own[dimmed].sum() < max(_SEEN_SHARE * usual[dimmed].sum(), _FEWEST_SEEN):
            return 1
        return float(found[dimmed].sum() / wanted[dimmed].sum())

    def _levels(self, sums: Floats, weights: Floats, lit: range) -> Floats:
        """Each ring's level where it is lit, and no higher than its neighbours', for ice's sake."""
        size = _SECTORS * len(self._members)
        totals, shares = (
            np.bincount(self._sectors, each, size).reshape(-1, _SECTORS) for each in (sums, weights)
        )
        known = shares > 0.2 * shares.max(axis=1, keepdims=True)
        means = totals / np.where(known, shares, np.nan)
        upper = np.sort(means)[
            np.arange(len(means)), (0.6 * known.sum(axis=1)).astype(np.int64), np.newaxis
        ]
        bright = np.abs(means - upper) <= 0.5 * np.abs(upper)  # Others have a shadow or a streak.
        present = np.flatnonzero(bright.any(axis=1))
        levels = np.zeros(len(means))
        levels[present] = (totals * bright).sum(axis=1)[present] / (shares * bright).sum(axis=1)[
            present
        ]
        if len(present) > _PLATEAU:
            levels[present] = _across_shadows(levels[present], np.isin(present, lit))
            near = np.lib.stride_tricks.sliding_window_view(np.pad(levels[present], 2, "edge"), 5)
            levels[present] = near.min(axis=1)
        return levels.clip(0)


def _across_shadows(levels: Floats, lit: Flags) -> Floats:
    """Carries the level on where it falls off an edge, going in or out from rings that are lit."""
    middle = np.flatnonzero(lit).mean() if lit.any() else len(levels) / 2
    first = int(np.clip(middle - _PLATEAU / 2, 0, len(levels) - _PLATEAU))
    carried: list[float] = levels.tolist()
    for rings in (range(first + _PLATEAU, len(levels)), range(first - 1, -1, -1)):
        before = carried[first : first + _PLATEAU][:: rings.step]
        for ring in rings:
            if not lit[ring] and carried[ring] < _EDGE * (least := min(before[-_PLATEAU:])):
                carried[ring] = least
            else:
                before.append(carried[ring])
    return np.array(carried)


def _integral(grid: NDArray[Any]) -> Floats:
    reach = max(_WINDOWS) // 2
    padded = np.pad(grid, ((0, 0), (reach + 1, reach), (reach + 1, reach)))
    return np.asarray(padded.cumsum(axis=1, dtype=np.float64).cumsum(axis=2))


def _window_sums(integral: Floats, side: int) -> Floats:
    """The sum over the square round each probe."""
    reach, half = max(_WINDOWS) // 2, side // 2
    low, high = (
        slice(reach - half, -reach - half - 1),
        slice(reach + half + 1, half - reach or None),
    )
    rows = integral[:, high] - integral[:, low]
    return np.asarray(rows[:, :, high] - rows[:, :, low])


def _widened(flags: Flags, side: int) -> Flags:
    return np.asarray(_window_sums(_integral(flags), side) > 0.5)


def _dispersion(found: Floats, wanted: Floats, side: int) -> float:
    """A window's variance over its mean, from the differences between neighbours."""
    misses, sizes = (each[:, ::side, ::side] for each in (found - wanted, wanted))
    sums = sizes[..., 1:] + sizes[..., :-1]
    known = sums > 1e-6 * sums.max(initial=0)
    squares = np.diff(misses)[known] ** 2 / sums[known]
    if len(squares) < 50:
        return np.inf
    # The largest lie on the shadows' edges. Without its top 5 %, χ² has a mean of 0.76.
    return float(squares[squares <= np.quantile(squares, 0.95)].mean() / 0.76) or np.inf


def shadows_in(rings: Rings, images: list[Floats], seen: Integers) -> tuple[list[Flags], Flags]:
    """Gives the shaded probes of each image, and those that are dimmed in all.

    Args:
        images: The values of the probes, with NaN for those that are not valid.
        seen: The probes at spots that are known to be there.
    """
    numbers = rings.numbers[seen]
    lit = range(numbers.min(), numbers.max() + 1) if len(seen) else range(0)
    capped = np.array([rings.without_spots(each) for each in images])
    below = capped[capped < 0]  # Only read noise gives these.
    floor = 2 * float(np.sqrt(np.mean(below**2))) if len(below) > 1e-3 * capped.size else 0
    valid = np.isfinite(capped)
    capped[~valid] = 0
    sums, counts = capped.sum(axis=0), valid.sum(axis=0)
    expected = rings.expected(sums, counts, lit)
    low, inside = rings.shaded(sums, expected, floor * counts)
    # Beside a dimmed region the rings' levels are in doubt, so no shadow may be as light as it.
    passed = rings.transmission(sums, expected, low, inside, seen)
    always = low if passed == 1 else rings.shaded(sums, expected, floor * counts, passed)[0]
    found = []
    for values, counted in zip(capped * ~always, valid & ~always, strict=True):
        expected = rings.expected(values, counted, lit)
        found.append(always | rings.shaded(values, expected, floor * counted, passed)[0])
    return found, low & ~always
