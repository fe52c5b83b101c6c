"""What the tests of exabragg.exascale share. They run with NumPy alone, and again under DIALS."""

from importlib.util import find_spec

import numpy as np

import exabragg
from exabragg.exascale import get_exascale, nanoBragg, shapetype

HAS_DXTBX = find_spec("dxtbx") is not None
CELL = np.array([[22.06, 1.99, 13.62], [-4.85, 25.2, 4.17], [-12.88, -6.08, 21.75]])
INDICES = np.indices((31, 31, 31)).reshape(3, -1).T - 15
WATER = [(0, 2.6), (0.07, 2.8), (0.12, 5), (0.16, 8), (0.2, 6.7), (0.3, 4.3), (0.5, 3.2)]
PANEL = {
    "origin_mm": (-14.3, 10.7, -60.0),
    "fast_axis": (1, 0, 0),
    "slow_axis": (0, -1, 0),
    "pixel_size_mm": 0.5,
    "size": (56, 40),
}


def array(values):
    return values.as_numpy_array() if HAS_DXTBX else np.array(values)


def detector_of(*panels):
    if not HAS_DXTBX:
        return exabragg.Detector([exabragg.Panel(**panel) for panel in panels])
    from dxtbx.model import Detector

    detector = Detector()
    for panel in panels:
        added = detector.add_panel()
        added.set_frame(panel["fast_axis"], panel["slow_axis"], panel["origin_mm"])
        added.set_pixel_size((panel["pixel_size_mm"],) * 2)
        added.set_image_size(panel["size"])
    return detector


def beam_of(direction=(0, 0, -1), wavelength_A=1.0, kahn_factor=1.0):
    if not HAS_DXTBX:
        return exabragg.Beam(
            wavelength_A=wavelength_A,
            direction=direction,
            fluence_per_m2=1,
            kahn_factor=kahn_factor,
        )
    from dxtbx.model import Beam

    beam = Beam([-each for each in direction], wavelength_A)
    beam.set_polarization_fraction(kahn_factor)
    return beam


def amplitudes(seed):
    return np.random.default_rng(seed).uniform(10, 100, len(INDICES))


def simulation(*panels):
    sim = nanoBragg(detector_of(*panels or [PANEL]), beam_of())
    sim.Fhkl_tuple = INDICES, amplitudes(0)
    sim.Amatrix = np.linalg.inv(CELL).T
    sim.Ncells_abc = 6, 5, 7
    sim.xtal_shape = shapetype.Gauss
    sim.oversample = 1
    sim.flux = 1e16
    return sim


def channels_of(count):
    channels = get_exascale("gpu_energy_channels", "kokkos_gpu")(deviceId=0)
    for number in range(count):
        channels.structure_factors_to_GPU_direct(number, INDICES, amplitudes(number))
    return channels


def on_gpu(sim, detector=None, n_pixels=0):
    """An exascale_api and its detector; small ones, if there is `n_pixels`."""
    policy = "_small_whitelist" if n_pixels else ""
    api = get_exascale(f"exascale_api{policy}", "kokkos_gpu")(nanoBragg=sim)
    api.allocate()
    panels = {"detector": detector, "beam": beam_of()} if detector else {"nanoBragg": sim}
    target = get_exascale(f"gpu_detector{policy}", "kokkos_gpu")(deviceId=0, **panels)
    target.each_image_allocate(n_pixels=n_pixels)
    return api, target


def add_water(sim, thickness_mm=0.1):
    sim.Fbg_vs_stol = WATER
    sim.amorphous_sample_thick_mm = thickness_mm


def rays(panel=PANEL):
    """The direction and the solid angle of each pixel's centre, as [slow, fast]."""
    slow, fast = (np.indices(panel["size"][::-1])[..., None] + 0.5) * panel["pixel_size_mm"]
    centres = panel["origin_mm"] + fast * panel["fast_axis"] + slow * panel["slow_axis"]
    lengths = np.linalg.norm(centres, axis=-1)
    area_by_distance = panel["pixel_size_mm"] ** 2 * abs(panel["origin_mm"][2])
    return centres / lengths[..., None], area_by_distance / lengths**3


def spots(sim):
    sim.raw_pixels *= 0
    sim.add_nanoBragg_spots()
    return array(sim.raw_pixels)
