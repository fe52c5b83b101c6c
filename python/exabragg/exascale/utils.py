"""The helpers of simtbx.nanoBragg.utils."""

import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from exabragg._base.checks import choice
from exabragg._base.values import warn
from exabragg._native._model import EV_TIMES_A
from exabragg.exascale._cctbx import as_numpy
from exabragg.exascale._curves import WATER
from exabragg.exascale._frames import H5AttributeGeomWriter
from exabragg.exascale._nanobragg import nanoBragg
from exabragg.exascale._panels import panels_of
from exabragg.exascale._rays import Ray
from exabragg.exascale._spectra import downsample_spectrum
from exabragg.exascale._structures import ensure_p1, fcalc_from_pdb
from exabragg.exascale.nanoBragg_beam import NBbeam
from exabragg.exascale.nanoBragg_crystal import SHAPES
from exabragg.exascale.sim_data import set_slab, sim_data_of

__all__ = [
    "ENERGY_CONV",
    "H5AttributeGeomWriter",
    "downsample_spectrum",
    "ensure_p1",
    "fcalc_from_pdb",
    "flexBeam_sim_colors",
    "get_xray_beams",
    "sim_background",
]

ENERGY_CONV = EV_TIMES_A
"""Energy in eV times wavelength in Å."""

_CRYSTAL_SIZE_MM = 0.01


def get_xray_beams(spectrum: Iterable[Any], beam: Any) -> Any:
    """Makes `xray_beams` from pairs of Å and flux, along `beam` and with its polarization."""
    ray, beams = Ray.of(beam), NBbeam()
    beams.spectrum, beams.unit_s0 = spectrum, ray.unit_s0
    beams.polarization_fraction = ray.polarization_fraction
    return beams.xray_beams


def sim_background(
    DETECTOR: Any,
    BEAM: Any,
    wavelengths: Any,
    wavelength_weights: Any,
    total_flux: float,
    pidx: int = 0,
    beam_size_mm: float = 0.001,
    Fbg_vs_stol: Any = None,
    sample_thick_mm: float = 100,
    density_gcm3: float = 1,
    molecular_weight: float = 18,
    roi: Any = None,
) -> Any:
    """The photons that a slab, of water by default, scatters onto panel `pidx`."""
    weights = as_numpy(wavelength_weights)
    simulation = nanoBragg(DETECTOR, BEAM, panel_id=pidx)
    simulation.beamsize_mm = beam_size_mm
    spectrum = zip(wavelengths, weights / weights.sum() * total_flux, strict=True)
    simulation.xray_beams = get_xray_beams(spectrum, BEAM)
    simulation.flux = total_flux
    curve = WATER if Fbg_vs_stol is None else Fbg_vs_stol
    set_slab(simulation, curve, sample_thick_mm, density_gcm3, molecular_weight)
    if roi is not None:
        simulation.region_of_interest = roi
    simulation.add_background()
    return simulation.raw_pixels


def flexBeam_sim_colors(
    CRYSTAL: Any,
    DETECTOR: Any,
    BEAM: Any,
    Famp: Any,
    energies: Any,
    fluxes: Any,
    pids: Iterable[int] | None = None,
    cuda: bool = False,
    oversample: int = 0,
    Ncells_abc: Sequence[float] = (50, 50, 50),
    mos_dom: int = 1,
    mos_spread: float = 0,
    beamsize_mm: float = 0.001,
    device_Id: int = 0,
    omp: bool = False,
    show_params: bool = True,
    crystal_size_mm: float = _CRYSTAL_SIZE_MM,
    printout_pix: Sequence[int] | None = None,
    time_panels: bool = True,
    verbose: int = 0,
    default_F: float = 0,
    interpolate: int = 0,
    recenter: bool = True,
    profile: str = "gauss",
    spot_scale_override: float | None = None,
    background_raw_pixels: Mapping[int, Any] | None = None,
    include_noise: bool = False,
    add_water: bool = False,
    add_air: bool = False,
    water_path_mm: float = 0.005,
    air_path_mm: float = 0,
    rois_perpanel: Mapping[int, Any] | None = None,
    adc_offset: float = 0,
    readout_noise: float = 3,
    psf_fwhm: float = 0,
    gain: float = 1,
    mosaicity_random_seeds: tuple[int, int] | None = None,
    nopolar: bool = False,
) -> list[list[Any]]:
    """Renders dxtbx's models and a Miller array, as [panel number, image] for each of `pids`.

    `energies` are in eV. `cuda`, `omp` and `recenter` make no difference.
    """
    if crystal_size_mm != _CRYSTAL_SIZE_MM or psf_fwhm:
        warn("crystal_size_mm and psf_fwhm have no effect, here or in simtbx")
    data = sim_data_of(CRYSTAL, DETECTOR, BEAM, Famp, energies, fluxes)
    data.beam.size_mm, data.mosaic_seeds = beamsize_mm, mosaicity_random_seeds or data.mosaic_seeds
    data.crystal.Ncells_abc, data.crystal.xtal_shape = (
        Ncells_abc,
        choice("profile", profile, SHAPES),
    )
    data.crystal.n_mos_domains, data.crystal.mos_spread_deg = mos_dom, mos_spread
    data.add_water, data.water_path_mm = add_water, water_path_mm
    data.add_air, data.air_path_mm = add_air, air_path_mm
    data.include_noise, data.gain = include_noise, gain
    data.instantiate_nanoBragg(verbose, oversample, device_Id, adc_offset, default_F, interpolate)
    sim = data.D
    sim.nopolar, sim.readout_noise_adu = nopolar, readout_noise
    sim.spot_scale = 1 if spot_scale_override is None else spot_scale_override
    if printout_pix is not None:
        sim.printout_pixel_fastslow = printout_pix
    if show_params:
        sim.show_params()
    images = []
    for pid in range(len(panels_of(DETECTOR))) if pids is None else pids:
        start = time.perf_counter()
        data.panel_id, data.rois = pid, rois_perpanel[pid] if rois_perpanel else None
        data.background_raw_pixels = background_raw_pixels[pid] if background_raw_pixels else None
        sim.raw_pixels *= 0
        images.append([pid, data.generate_simulated_image()])
        if time_panels:
            print(f"Panel {pid}: {time.perf_counter() - start:.4f} s")
    return images
