"""Renderings of a shot with fewer pixels and samples, which grow until one takes long enough."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from exabragg._base.values import Integers
from exabragg._experiment.crystal import Crystal
from exabragg._experiment.detector import Detector
from exabragg._simulation.shot import Shot
from exabragg._simulation.whitelist import Whitelist

_TILE_PX = 16
FAIR_PIXELS = 512 * _TILE_PX**2
"""So many hold enough of a detector's spots to stand for them all."""
LONG_ENOUGH_SECONDS = 0.2
_GROWTH = 4


@dataclass(frozen=True)
class Effort:
    """The counts that a rendering's time is proportional to. `domains` is each lattice's most."""

    pixels: int
    oversample: int = 1
    steps: int = 1
    domains: int = 1

    @classmethod
    def of(cls, shot: Shot, pixels: int) -> Self:
        """`shot` is settled, so whatever is still not a number is not sampled."""
        steps = shot.scan.steps if shot.scan is not None and shot.lattices else 1
        counts = [each if isinstance(each, int) else 1 for each in (shot.oversample, steps)]
        return cls(pixels, counts[0], counts[1], max(map(_domains, shot.lattices), default=1))

    @property
    def orientations(self) -> int:
        return self.steps * self.domains

    @property
    def samples(self) -> int:
        return self.pixels * self.oversample**2 * self.orientations

    def applied_to(self, shot: Shot) -> Shot:
        full = self.of(shot, self.pixels)
        if self.oversample < full.oversample:
            shot = replace(shot, oversample=self.oversample)
        if self.steps < full.steps and shot.scan is not None:
            shot = replace(shot, scan=shot.scan.replace(steps=self.steps))
        return replace(shot, lattices=tuple(_thinned(each, self.domains) for each in shot.lattices))


def _domains(crystal: Crystal) -> int:
    if crystal.mosaic_spread_deg is None:
        return len(crystal.mosaic_rotations)
    return crystal.mosaic_domains if isinstance(crystal.mosaic_domains, int) else 1


def _thinned(crystal: Crystal, domains: int) -> Crystal:
    if _domains(crystal) <= domains:
        return crystal
    if crystal.mosaic_spread_deg is not None:
        return crystal.replace(mosaic_domains=domains)
    kept = np.arange(domains) * _domains(crystal) // domains
    return crystal.replace(mosaic_rotations=crystal.mosaic_rotations[kept])


def growing(full: Effort, *, first_pixels: int = _TILE_PX**2) -> Iterator[Effort]:
    """Efforts up to `full`, each at most four times the one before.

    The pixels grow to a fair sample first. Then the sampling does, because culling makes a coarse
    one dearer for each sample than a fine one. The rest of the pixels come last.
    """
    effort = Effort(min(first_pixels, full.pixels))
    while True:
        yield effort
        shortfalls = {
            "oversample": full.oversample / effort.oversample,
            "steps": full.steps / effort.steps,
            "domains": full.domains / effort.domains,
        }
        name = max(shortfalls, key=shortfalls.__getitem__)
        if effort.pixels < min(FAIR_PIXELS, full.pixels):
            effort = replace(effort, pixels=min(effort.pixels * _GROWTH, FAIR_PIXELS, full.pixels))
        elif effort == full:
            return
        else:
            name = name if shortfalls[name] > 1 else "pixels"
            grown = getattr(effort, name) * (2 if name == "oversample" else _GROWTH)
            effort = replace(effort, **{name: min(grown, getattr(full, name))})


def pixel_sampler(detector: Detector, policy: Whitelist | None) -> Callable[[int], Whitelist]:
    """Gives about so many of the pixels, in whole tiles as the kernel takes them, at random."""
    layout = detector._layout
    if policy is not None:
        listed = policy.pixels
        panel, slow, fast = layout.address(listed)
        tiles = (panel << 40 | slow // _TILE_PX << 20 | fast // _TILE_PX).astype(np.uint64)
        ranks = tiles * np.uint64(0x9E3779B97F4A7C15)  # It scatters neighbouring tiles.
        return lambda count: (
            policy
            if count >= len(listed)
            else Whitelist(listed[ranks <= np.partition(ranks, count)[count]])
        )

    def sample(count: int) -> Integers:
        if 2 * count >= detector.pixel_count:
            return np.arange(detector.pixel_count)
        drawn = np.random.default_rng(0).integers(detector.pixel_count, size=count // _TILE_PX**2)
        panel, slow, fast = layout.address(drawn)
        fast, slow = fast - fast % _TILE_PX, slow - slow % _TILE_PX
        boxes = np.column_stack([panel, fast, fast + _TILE_PX, slow, slow + _TILE_PX])
        return layout.pixels_once(layout.clip("the sample", boxes))

    return lambda count: Whitelist(sample(count))
