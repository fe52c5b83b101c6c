"""The helpers of simtbx.nanoBragg.utils that simulate."""

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from exabragg._base.checks import choice
from exabragg._base.rotations import about
from exabragg._base.values import Floats, warn
from exabragg._native._model import EV_TIMES_A
from exabragg.exascale._cctbx import as_numpy, flex, module
from exabragg.exascale._nanobragg import nanoBragg
from exabragg.exascale._panels import panels_of
from exabragg.exascale._rays import Ray
from exabragg.exascale._settings import shapetype
from exabragg.exascale.nanoBragg_beam import NBbeam

__all__ = ["ENERGY_CONV", "ensure_p1", "flexBeam_sim_colors", "get_xray_beams", "sim_background"]

ENERGY_CONV = EV_TIMES_A
"""Energy in eV times wavelength in Å."""

# Knots of sin θ / λ and F. A script gets its image only with the curves that simtbx defines for
# water and air (simtbx/nanoBragg/sim_data.py).
_WATER = (
    *((0, 2.57), (0.0365, 2.58), (0.07, 2.8), (0.12, 5), (0.162, 8), (0.18, 7.32), (0.2, 6.75)),
    *((0.216, 6.75), (0.236, 6.5), (0.28, 4.5), (0.3, 4.3), (0.345, 4.36), (0.436, 3.77)),
    (0.5, 3.17),
)
_AIR = ((0, 14.1), (0.045, 13.5), (0.174, 8.35), (0.35, 4.78), (0.5, 4.22))
_PROFILES = {each.name.lower(): each for each in shapetype if each.name not in ("Unknown", "Fiber")}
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
    curve = _WATER if Fbg_vs_stol is None else Fbg_vs_stol
    _set_slab(simulation, curve, sample_thick_mm, density_gcm3, molecular_weight)
    if roi is not None:
        simulation.region_of_interest = roi
    simulation.add_background()
    return simulation.raw_pixels


def ensure_p1(Crystal: Any, Famp: Any) -> tuple[Any, Any]:
    """A dxtbx crystal and a Miller array, in the primitive setting if their lattice is centred."""
    if Famp.space_group().n_ltr() == 1:
        return Crystal, Famp
    change = Famp.space_group_info().change_of_basis_op_to_primitive_setting()
    return Crystal.change_basis(change), Famp.change_basis(change)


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
    printout_pix: None = None,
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
    beams = NBbeam()
    beams.unit_s0 = Ray.of(BEAM).unit_s0
    beams.spectrum = zip(ENERGY_CONV / as_numpy(energies), fluxes, strict=True)
    sim = nanoBragg(DETECTOR, beams.nanoBragg_constructor_beam, verbose=verbose)
    sim.printout, sim.interpolate, sim.nopolar = printout_pix is not None, interpolate, nopolar
    _set_crystal(sim, *ensure_p1(CRYSTAL, Famp), Ncells_abc)
    sim.xtal_shape = _PROFILES[choice("profile", profile, _PROFILES)]
    if mos_spread > 0:
        sim.set_mosaic_blocks(_paired_blocks(mos_spread, mos_dom, mosaicity_random_seeds))
    sim.xray_beams, sim.beamsize_mm = beams.xray_beams, beamsize_mm
    sim.spot_scale = 1 if spot_scale_override is None else spot_scale_override
    sim.default_F, sim.device_Id = default_F, device_Id
    if oversample > 0:
        sim.oversample = oversample
    sim.seed = sim.calib_seed = 1
    sim.adc_offset_adu, sim.readout_noise_adu = adc_offset, readout_noise
    sim.detector_psf_type = shapetype.Unknown
    if show_params:
        sim.show_params()
    panels, images = panels_of(DETECTOR), []
    for pid in range(len(panels)) if pids is None else pids:
        start = time.perf_counter()
        sim.set_dxtbx_detector_panel(panels[pid], beams.unit_s0)
        sim.raw_pixels *= 0
        _add_spots(sim, rois_perpanel[pid] if rois_perpanel else None)
        given = background_raw_pixels[pid] if background_raw_pixels else None
        _add_backgrounds(sim, given, add_water * water_path_mm, add_air * air_path_mm)
        if include_noise:
            sim.quantum_gain = gain
            sim.add_noise()
        images.append([pid, sim._image.values()])
        if time_panels:
            print(f"Panel {pid}: {time.perf_counter() - start:.4f} s")
    return images


def _set_crystal(simulation: nanoBragg, crystal: Any, array: Any, cells: Sequence[float]) -> None:
    simulation.Fhkl = array.as_amplitude_array() if array.is_xray_intensity_array() else array
    simulation.Amatrix = np.reshape(crystal.get_A(), (3, 3)).T
    simulation.Ncells_abc = [*cells] * 3 if len(cells) == 1 else cells


def _add_spots(simulation: nanoBragg, regions: Any) -> None:
    everything = ((-1, -1), (-1, -1))
    for region in [everything] if regions is None else regions:
        simulation.region_of_interest = np.reshape(region, (2, 2))
        simulation.add_nanoBragg_spots()
    simulation.region_of_interest = everything


def _add_backgrounds(simulation: nanoBragg, given: Any, water_mm: float, air_mm: float) -> None:
    """Adds water or else the `given` image, and air. As in simtbx, air has water's molar mass."""
    if given is not None:
        image = simulation._image
        image.raw_pixels = image.values() + as_numpy(given).reshape(image.shape)
        water_mm = 0
    for curve, thickness_mm, density_gcm3 in (_WATER, water_mm, 1), (_AIR, air_mm, 1.2e-3):
        if thickness_mm:
            _set_slab(simulation, curve, thickness_mm, density_gcm3, 18)
            simulation.add_background(oversample=1, override_source=0)


def _set_slab(
    simulation: nanoBragg, curve: Any, thickness_mm: float, density_gcm3: float, weight_Da: float
) -> None:
    simulation.Fbg_vs_stol = curve
    simulation.amorphous_sample_thick_mm = thickness_mm
    simulation.amorphous_density_gcm3 = density_gcm3
    simulation.amorphous_molecular_weight_Da = weight_Da


def _paired_blocks(spread_deg: float, count: int, seeds: tuple[int, int] | None) -> Floats:
    """Turns by normal angles and their inverses, from the same generators as in simtbx."""
    axis_seed, angle_seed = seeds or (777, 777)
    random = module("scitbx.random")
    random.set_random_seed(angle_seed)
    normal = random.variate(random.normal_distribution(mean=0, sigma=math.radians(spread_deg)))
    twister = flex().mersenne_twister(seed=axis_seed)
    axes = [twister.random_double_point_on_sphere() for _ in range(count)]
    return about(np.repeat(axes, 2, axis=0), np.outer(as_numpy(normal(count)), (1, -1)).ravel())
