"""Some lattices whose boxes are on the device, with the trust that each spot is given."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exabragg._base.layout import ranges, unit
from exabragg._base.symmetry import Symmetry
from exabragg._base.unit_cell import orientation_of
from exabragg._base.values import Floats, Integers
from exabragg._experiment.beam import Beam
from exabragg._experiment.crystal import Crystal
from exabragg._experiment.detector import Detector
from exabragg._experiment.spectrum import Spectrum
from exabragg._fit.measured.models import beam_of
from exabragg._native import _render
from exabragg._refine.pixel_file import PixelFile, Pixels, Records
from exabragg._refine.solving.instrument import PROFILE_COUNT, WIDTH_COUNT, WINGS
from exabragg._refine.solving.parameters import UNIT_SIZE_A, UNIT_SPREAD_DEG, Lattices
from exabragg._refine.strain import allowed_strains
from exabragg._simulation.shot import Shot

Flags = NDArray[np.bool_]

_LARGEST_BLOCK = 128
"""A worker sums a block of spots. With this many, its 10 kB of sums are cheap to fetch."""
_BLOCKS_FOR_A_GPU = 4000
"""A few stills get smaller blocks, so that all of a GPU's workers have one."""
_WIDEST_DEVIATION = 2
"""A prior of twice the width of Wilson's already leaves a spot to its pixels."""
_BLEND = 0.7
"""Spots that overlap would take each other's photons in turns, if they saw whole changes."""


@dataclass(frozen=True)
class Readout:
    gains: Floats
    """There is one for each panel."""
    read_noise_photons: float | None

    def photons(self, pixels: Pixels) -> NDArray[np.float32]:
        factors = (1 / self.gains).astype(np.float32)
        if np.ptp(factors) > 0:
            factors = np.repeat(factors[pixels.boxes["box"][:, 0]], pixels.sizes.prod(axis=1))
        else:
            factors = factors[:1]
        photons: NDArray[np.float32] = pixels.counts * factors
        return photons if self.read_noise_photons else np.maximum(photons, 0, out=photons)


def lattices_of(file: PixelFile, records: Records) -> Lattices:
    strains, directions = [], []
    for record in records:
        experiment = file.experiments[record["experiment"]]
        rotations = Symmetry(operations=experiment.space_group()).rotations
        strains.append(allowed_strains(record["cell_A"], rotations))
        directions.append(experiment.beam()["direction"])
    return Lattices(
        records, np.reshape(strains, (-1, 6, 3, 3)), unit(np.reshape(directions, (-1, 3)))
    )


def beams_of(file: PixelFile, pixels: Pixels) -> list[Beam]:
    spectra = np.split(pixels.spectra, pixels.lattices["spectra"].cumsum()[:-1])
    return [
        beam_of(
            file.experiments[position],
            {},
            Spectrum(energies_eV=rows[:, 0], weights=rows[:, 1]) if len(rows) else None,
            None,
        )
        for position, rows in zip(pixels.lattices["experiment"], spectra, strict=True)
    ]


def crystal_of(cell_A: Floats, start_A: Floats, **arguments: Any) -> Crystal:
    """Its domains' axes are along the start's a, across that towards b, and along c*."""
    axes = orientation_of(start_A).T
    return Crystal(a_A=cell_A[0], b_A=cell_A[1], c_A=cell_A[2], domain_axes=axes, **arguments)


class Batch:
    """Lattices whose boxes are on the device.

    Attributes:
        owners: Each spot's lattice.
        intensities: Each spot's F², or NaN.
        prior_variances: The relative variance of each of those.
        deviations: The relative error of each lattice's model, at the peak of a rocking curve.
        tails: Each spot's model has so many times that variance, since it errs more in a tail.
        weights: The factor on the loss of each spot's pixels.
        used: Which spots steer their lattice.
        measured: What the last `look` found of each spot.
    """

    def __init__(
        self,
        file: PixelFile,
        pixels: Pixels,
        detector: Detector,
        readout: Readout,
        mosaic_method: str,
    ) -> None:
        self.lattices = lattices_of(file, pixels.lattices)
        self.beams, self.boxes = beams_of(file, pixels), pixels.boxes
        self.owners = np.repeat(np.arange(len(self.beams)), pixels.lattices["boxes"])
        self.indexed: Flags = self.boxes["row"] >= 0
        spots = np.zeros(len(self.boxes), _render.SPOT)
        for name in ("index", "box", "offset_px"):
            spots[name] = self.boxes[name]
        spots["lattice"], spots["image"] = self.owners, pixels.lattices["image"][self.owners]
        widths = {
            "domain_size_A": UNIT_SIZE_A,
            "mosaic_spread_deg": UNIT_SPREAD_DEG,
            "mosaic_method": mosaic_method,
        }
        stills = [
            Shot(beam, (crystal_of(cell, cell, **widths),), method="continuous").native(detector)
            for beam, cell in zip(self.beams, pixels.lattices["cell_A"], strict=True)
        ]
        self._set = _render.SpotSet(
            detector._native,
            stills,
            spots,
            readout.photons(pixels),
            readout.read_noise_photons,
        )
        # It goes by the whole file, so that a lattice's sums do not depend on its batch.
        blocks = _BLOCKS_FOR_A_GPU if _render.is_gpu() else 1
        self._block_size = int(np.clip(file.firsts["boxes"][-1] // blocks, 4, _LARGEST_BLOCK))
        self._profile = np.zeros(PROFILE_COUNT)
        count = len(spots)
        self.intensities, self.prior_variances, self.weights = np.ones((3, count))
        self.deviations = np.ones(len(self.beams))
        self.used = self.indexed.copy()
        self.measured = np.zeros(count, _render.MEASURED_SPOT)
        self.tails = np.ones(count)

    def place(self, detector: Detector, instrument: Floats) -> None:
        self._set.move_panels(detector._native)
        self._profile = instrument[:PROFILE_COUNT]

    def sum_by_lattice(self, values: NDArray[Any], spots: Flags | Integers) -> Floats:
        """`values` belong to the chosen `spots`."""
        return np.bincount(self.owners[spots], values, len(self.beams)).astype(np.float64)

    def count_by_lattice(self, spots: Flags) -> Integers:
        return np.bincount(self.owners[spots], minlength=len(self.beams))

    def spots_of(self, lattices: Integers) -> Flags:
        flags = np.zeros(len(self.beams), bool)
        flags[lattices] = True
        return flags[self.owners]

    def look(self, lattices: Integers, values: Floats, spots: Flags, blend: float = _BLEND) -> None:
        """Measures the lattices' `spots`, whose neighbours then see their models."""
        if len(chosen := np.flatnonzero(spots & self.spots_of(lattices))):
            self.measured[chosen] = self._evaluate(lattices, values, chosen, None, blend)[2]

    def look_with_rockings(self, lattices: Integers, values: Floats, spots: Flags) -> Records:
        """As `look`, and gives every box's rocking curve."""
        rockings = np.zeros(len(spots), _render.ROCKING)
        if len(chosen := np.flatnonzero(spots & self.spots_of(lattices))):
            found = self._evaluate(lattices, values, chosen, None, _BLEND, with_rockings=True)
            self.measured[chosen], rockings[chosen] = found[2:]
        return rockings

    @cached_property
    def lengths(self) -> Floats:
        """Each spot's 1/d, in its lattice's first cell."""
        cells = np.linalg.inv(self.lattices.records["cell_A"])[self.owners]
        return np.asarray(np.linalg.norm(np.vecdot(cells, self.boxes["index"][:, None]), axis=1))

    @cached_property
    def overlapped(self) -> Flags:
        """Which boxes share pixels with another."""
        flags = np.zeros(len(self.boxes), bool)
        flags[self._set.overlapped()] = True
        return flags

    def sums(
        self, lattices: Integers, values: Floats, groups: Integers, *, by_wings: bool = False
    ) -> tuple[Records, Integers]:
        """Gives the loss and derivatives of blocks of used spots, each of one lattice and group.

        Returns:
            The sums, and for each the place of its lattice in `lattices` and its group.
        """
        chosen = np.flatnonzero(self.used & self.spots_of(lattices))
        return self._evaluate(lattices, values, chosen, groups, 0, by_wings=by_wings)[:2]

    def modelled(self, spots: Flags) -> Floats:
        """The fitted photons in the pixels of these boxes, on their planes' mean levels."""
        sizes = np.prod(self.boxes["box"][:, 2::2] - self.boxes["box"][:, 1::2], axis=1)
        first, last = np.flatnonzero(spots)[[0, -1]].tolist()
        span = slice(first, last + 1)
        pixels = self._set.modelled(first, last + 1 - first)
        pixels += self.measured["background"][span].repeat(sizes[span])
        return np.asarray(pixels[spots[span].repeat(sizes[span])], float)

    def _evaluate(
        self,
        lattices: Integers,
        values: Floats,
        spots: Integers,
        groups: Integers | None,
        blend: float,
        *,
        with_rockings: bool = False,
        by_wings: bool = False,
    ) -> tuple[Records, Integers, Records, Records]:
        """`lattices` rise, and `values` are theirs. There are derivatives if there are `groups`."""
        keys = np.searchsorted(lattices, self.owners[spots])
        group_count = 1 if groups is None else groups.max() + 1
        if groups is not None and group_count > 1:
            keys = keys * group_count + groups[self.boxes["box"][spots, 0]]
            order = np.argsort(keys, kind="stable")
            keys, spots = keys[order], spots[order]
        edges = np.flatnonzero(np.diff(keys, prepend=-1, append=-1))
        size = self._block_size
        which, numbers = ranges(np.zeros_like(edges[1:]), -(-np.diff(edges) // size))
        blocks = np.zeros(len(which), _render.BLOCK)
        blocks["first"] = edges[which] + size * numbers
        blocks["count"] = np.diff(blocks["first"], append=len(spots))
        places = np.column_stack(np.divmod(keys[blocks["first"]], group_count))
        blocks["lattice"] = places[:, 0]
        trials = np.zeros(len(spots), _render.TRIAL)
        trials["spot"], trials["weight"] = spots, self.weights[spots]
        trials["intensity"] = np.fmax(self.intensities[spots], 1e-20)
        variances = (
            self.prior_variances[spots]
            + self.tails[spots] * self.deviations[self.owners[spots]] ** 2
        )
        trials["deviation"] = np.minimum(np.sqrt(variances), _WIDEST_DEVIATION)
        variables = self.lattices[lattices].variables(values, self._profile[:WIDTH_COUNT])
        sums, measured, rockings = self._set.evaluate(
            lattices,
            variables,
            trials,
            blocks,
            groups is not None,
            blend,
            with_rockings,
            self._profile[WINGS].tolist(),
            by_wings,
        )
        return sums, places, measured, rockings
