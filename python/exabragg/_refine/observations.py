"""The refined stills as observations for a `Fit`."""

from collections.abc import Iterator

import numpy as np

from exabragg._base.values import Floats, Integers
from exabragg._experiment.beam import Beam
from exabragg._experiment.crystal import Crystal
from exabragg._experiment.spectrum import Spectrum
from exabragg._fit.measured.stills import among
from exabragg._fit.observation import Observation
from exabragg._native._model import EV_TIMES_A, FWHM_PER_SIGMA
from exabragg._refine.solving import parameters as own
from exabragg._refine.solving.batch import beams_of, crystal_of
from exabragg._refine.solving.instrument import WIDTH_COUNT
from exabragg._refine.state import State
from exabragg._refine.writing.shots import volumes_um3

_LEAST_BANDWIDTH = 1e-5
"""A bandwidth under this is taken as a line."""


def refined_beam(beam: Beam, factor: float, widths: Floats) -> Beam:
    """Moves the spectrum by `factor`, and blurs it by the bandwidth."""
    energy_eV = factor * beam.mean_energy_eV
    width_eV = widths[0] * energy_eV
    beam = beam.replace(divergence_mrad=widths[1:3])
    if beam.spectrum is None:
        if widths[0] < _LEAST_BANDWIDTH:
            return beam.replace(energy_eV=energy_eV)
        return beam.replace(spectrum=Spectrum.gaussian(energy_eV=energy_eV, bandwidth_eV=width_eV))
    energies_eV = factor * EV_TIMES_A / beam.wavelengths_A
    spread = np.exp(-0.5 * (FWHM_PER_SIGMA / width_eV * (energies_eV - energies_eV[:, None])) ** 2)
    weights = spread @ (beam.spectrum.weights / spread.sum(axis=0))
    return beam.replace(spectrum=Spectrum(energies_eV=energies_eV, weights=weights))


def refined_crystals(state: State) -> list[Crystal]:
    """There is one for each lattice of the file of pixels."""
    values, widths = state.outcomes["values"], np.exp(state.setup.shared[:WIDTH_COUNT])
    return [
        crystal_of(
            cell_A,
            start_A,
            domain_size_A=np.exp(own.SHAPES @ row[own.DOMAINS]),
            mosaic_spread_deg=np.exp(own.SHAPES @ row[own.MOSAICS]),
            mosaic_method=state.setup.mosaic_method,
            illuminated_volume_um3=min(volume_um3, 1e15),
            illuminated_fwhm_um=widths[3:],
            b_factor_A2=row[own.B_FACTOR],
        )
        for cell_A, start_A, row, volume_um3 in zip(
            state.cells_A, state.lattices.records["cell_A"], values, volumes_um3(state), strict=True
        )
    ]


def observations_of(state: State, lattices: Integers) -> Iterator[Observation]:
    """Each has the boxes that steered its lattice. A pixel of another lattice's does not count."""
    setup, layout = state.setup, state.setup.detector._layout
    file, values, crystals = setup.file, state.outcomes["values"], refined_crystals(state)
    shifts_mm, widths = state.lattices.shifts_mm(values), np.exp(setup.shared[:WIDTH_COUNT])
    for lattice in lattices:
        own_range = range(lattice, lattice + 1)
        image = state.part([file.lattices_of(file.lattices["image"][lattice])])
        pixels, steered = file.read([own_range]), image.spots["used"]
        used, sizes = steered[image.owners == lattice], pixels.sizes.prod(axis=1)
        listed = layout.pixels_by_box(pixels.boxes["box"][used].astype(np.int64))
        photons = setup.readout.photons(pixels)[np.repeat(used, sizes)]
        others = steered & (image.owners != lattice) & state.converged[image.owners]
        taken = layout.pixels_once(image.boxes["box"][others].astype(np.int64))
        offsets_px = pixels.boxes["offset_px"][used]
        yield Observation(
            beam=refined_beam(
                beams_of(file, pixels)[0], np.exp(values[lattice, own.ENERGY]), widths
            ),
            crystal=crystals[lattice],
            pixels=listed,
            photons=np.nan_to_num(photons),
            mask=np.isfinite(photons) & ~among(listed, taken),
            boxes=np.repeat(np.arange(used.sum()), sizes[used]),
            detector_shift_mm=shifts_mm[lattice],
            offsets_px=offsets_px if offsets_px.any() else None,
        )
