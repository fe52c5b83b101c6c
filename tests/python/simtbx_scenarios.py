"""Run by DIALS's Python: the scenarios of simtbx's own tests, with cctbx's objects throughout."""

import dxtbx
import numpy as np
import pytest
from cctbx import crystal as cctbx_crystal
from dials.array_family import flex
from dials.command_line.find_spots import phil_scope
from dxtbx.model import BeamFactory, Crystal, DetectorFactory
from dxtbx_model_ext import flex_Beam
from scitbx.matrix import col, sqr

import exabragg
from exabragg.exascale import (
    get_exascale,
    nanoBragg,
    nanoBragg_beam,
    nexus_factory,
    shapetype,
    utils,
)
from norms import error
from simtbx_scripts import WATER

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")

SIZE = 200, 160
PIXELS = flex.size_t(range(SIZE[0] * SIZE[1]))
DETECTOR = DetectorFactory.simple("PAD", 100, (40, 32), "+x", "-y", (0.4, 0.4), SIZE, (-1e7, 1e7))
TURN = col((1, 2, 3)).axis_and_angle_as_r3_rotation_matrix(70, deg=True)
CRYSTAL = Crystal(*(TURN * col(edge) for edge in np.diag([39, 39, 28]).tolist()), "P 43 21 2")
WAVELENGTHS = (1.36, 1.38, 1.40)
WEIGHTS = flex.double([1 / 6, 3 / 6, 2 / 6])
DOMAINS = 5e11


def beam_at(wavelength):
    beam = BeamFactory.simple(wavelength)
    beam.set_flux(1e11)
    beam.set_polarization_fraction(1)
    return beam


def unique_amplitudes(seed):
    symmetry = cctbx_crystal.symmetry(CRYSTAL.get_unit_cell(), "P 43 21 2")
    listed = symmetry.build_miller_set(anomalous_flag=True, d_min=2.5)
    return listed.array(flex.double(np.random.default_rng(seed).uniform(50, 150, listed.size())))


BEAM = beam_at(WAVELENGTHS[1])
AMPLITUDES = [unique_amplitudes(seed).expand_to_p1() for seed in range(3)]


def set_crystal(sim):
    sim.Ncells_abc = 8, 8, 8
    sim.Amatrix = sqr(CRYSTAL.get_A()).transpose()
    sim.oversample, sim.xtal_shape, sim.interpolate = 2, shapetype.Gauss_argchk, 0


def set_water(sim):
    sim.Fbg_vs_stol = flex.vec2_double(WATER)
    sim.amorphous_sample_thick_mm = 2e-5
    sim.flux, sim.beamsize_mm, sim.exposure_s = 1e12, 0.003, 1


def set_beams(sim, wavelengths):
    beams = flex_Beam()
    for wavelength in wavelengths:
        beams.append(beam_at(wavelength * 1e-10))
    sim.xray_beams = beams


class Run:
    def __init__(self, context="kokkos_gpu", n_pixels=None):
        get_exascale("gpu_instance", context)(deviceId=0)
        self.channels = get_exascale("gpu_energy_channels", context)(deviceId=0)
        for number, each in enumerate(AMPLITUDES):
            self.channels.structure_factors_to_GPU_direct(number, each.indices(), each.data())
        self.sim = nanoBragg(DETECTOR, BEAM, panel_id=0)
        set_crystal(self.sim)
        policy = "_small_whitelist" if n_pixels else ""
        self.api = get_exascale(f"exascale_api{policy}", context)(nanoBragg=self.sim)
        self.api.allocate()
        self.detector = get_exascale(f"gpu_detector{policy}", context)(
            deviceId=self.sim.device_Id, detector=DETECTOR, beam=BEAM
        )
        self.detector.each_image_allocate(*[n_pixels] if n_pixels else [])

    def loop(self, weights=WEIGHTS):
        for number, weight in enumerate(weights):
            self.sim.wavelength_A = WAVELENGTHS[number]
            self.api.add_energy_channel_from_gpu_amplitudes(
                number, self.channels, self.detector, weight=weight
            )
        self.sim.wavelength_A = BEAM.get_wavelength()
        self.detector.scale_in_place(DOMAINS)
        return self

    def together(self, pixels=PIXELS):
        set_beams(self.sim, WAVELENGTHS)
        self.api.add_energy_multichannel_mask_allpanel(
            flex.int(range(3)), self.channels, self.detector, pixels, WEIGHTS / 3
        )
        self.detector.scale_in_place(DOMAINS)
        set_beams(self.sim, WAVELENGTHS[1:2])
        return self

    def image(self, water=True):
        if water:
            set_water(self.sim)
            self.api.add_background(self.detector)
        self.detector.write_raw_pixels(self.sim)
        self.detector.each_image_free()
        return self.sim.raw_pixels


def strong_boxes(run):
    options = phil_scope.fetch().extract()
    options.spotfinder.threshold.dispersion.global_threshold = flex.max(run.image()) / 100
    options.spotfinder.filter.min_spot_size = 1
    found = flex.reflection_table.from_observations(run.sim.as_explist(), options, is_stills=True)
    assert len(found) > 20
    mask = np.zeros(SIZE[::-1], bool)
    for left, right, top, bottom, _, _ in found["bbox"]:
        mask[top:bottom, left:right] = True
    return flex.bool(mask.ravel().tolist())


@pytest.mark.parametrize("context", ["kokkos_gpu", "cuda"])
def test_exafel_api_agrees_with_nanobragg(context):
    sim = nanoBragg(DETECTOR, BEAM, panel_id=0)
    for number, weight in enumerate(WEIGHTS):
        sim.flux, sim.wavelength_A = weight * 1e11, WAVELENGTHS[number]
        sim.Fhkl = unique_amplitudes(number)
        set_crystal(sim)
        sim.add_nanoBragg_spots()
    sim.raw_pixels *= DOMAINS
    brightest = flex.max(sim.raw_pixels)
    sim.wavelength_A = BEAM.get_wavelength()
    set_water(sim)
    sim.add_background()
    assert brightest > 10 * flex.mean(sim.raw_pixels)
    assert np.allclose(Run(context).loop().image(), sim.raw_pixels)
    run = Run(context).loop()
    run.image(water=False)
    set_water(run.sim)
    run.sim.add_background()
    assert np.allclose(run.sim.raw_pixels, sim.raw_pixels)


def test_files_agree_and_keep_the_geometry(tmp_path):
    sim = (run := Run().loop()).sim
    image = run.image().as_numpy_array() * (scale := sim.get_intfile_scale())
    sim.to_smv_format(fileout=str(tmp_path / "a_001.img"))
    sim.to_cbf(str(tmp_path / "b_001.cbf"), intfile_scale=scale)
    sim.to_cbf(str(tmp_path / "c_001.cbf"), intfile_scale=scale, cbf_int=True)
    sim.to_nexus_nxmx(str(tmp_path / "d_001.h5"), intfile_scale=scale)
    for name, within in ("a_001.img", 1), ("b_001.cbf", 0.5), ("c_001.cbf", 1), ("d_001.h5", 1e-9):
        read = dxtbx.load(str(tmp_path / name))
        values = read.get_raw_data(0)[0] if name.endswith("h5") else read.get_raw_data()
        assert values.as_numpy_array() == pytest.approx(image, abs=within)
        assert read.get_detector()[0].get_origin() == pytest.approx(DETECTOR[0].get_origin())
        assert read.get_beam().get_s0() == pytest.approx(BEAM.get_s0())
    assert dxtbx.load(str(tmp_path / "b_001.cbf")).get_beam().get_flux() == pytest.approx(sim.flux)


def test_the_models_of_a_plain_nanobragg_give_its_image():
    sim = nanoBragg(detpixels_slowfast=(60, 80), pixel_size_mm=0.5, wavelength_A=1.3)
    sim.Fhkl, sim.polarization = unique_amplitudes(0), 0.9
    set_crystal(sim)
    again = nanoBragg(sim.detector, sim.beam)
    again.Fhkl = sim.Fhkl
    set_crystal(again)
    again.Amatrix = sqr(sim.crystal.get_A()).transpose()
    for each in sim, again:
        each.add_nanoBragg_spots()
    assert again.beam_vector == pytest.approx((0, 0, -1))
    assert error(again.raw_pixels.as_numpy_array(), sim.raw_pixels.as_numpy_array()) < 1e-5


def test_frames_are_appended_to_one_nexus_file(tmp_path):
    sim, writer = nanoBragg(DETECTOR, BEAM), nexus_factory(tmp_path / "frames.h5")
    writer.construct_entry()
    writer.detector = sim.detector
    writer.construct_detector()
    for _ in range(2):
        sim.raw_pixels += 7
        writer.append_frame(data=(sim.raw_pixels,))
    frames = writer.handle["entry/data/data"]
    assert (frames.dtype, frames[1].min(), frames[0].max()) == (np.int32, 14, 7)
    writer.handle.close()


def test_threefold_domains_map_a_hexagonal_lattice_onto_itself():
    sim = nanoBragg(unit_cell_Adeg=(30, 30, 50, 90, 90, 120), misset_deg=(10, 20, 30))
    edges = np.linalg.inv(np.reshape(sim.Amatrix, (3, 3))).T
    sim.set_mosaic_blocks_sym(Crystal(*edges.tolist(), "P 1"), "P 65 2 2", orig_mos_domains=1)
    turned = np.reshape(list(sim.get_mosaic_domains_abc_phi_0()), (3, 3, 3)) @ np.linalg.inv(edges)
    assert turned == pytest.approx(np.rint(turned))
    assert np.trace(turned, axis1=1, axis2=2) == pytest.approx([3, 0, 0])


def test_a_dxtbx_sensor_is_in_millimetres():
    thick = DetectorFactory.from_dict(DETECTOR.to_dict())
    thick[0].set_thickness(0.45)
    thick[0].set_mu(4)
    sim = nanoBragg(thick, BEAM)
    assert (sim.detector_thickstep_mm, sim.detector_attenuation_length_mm) == (0.225, 0.25)


def test_unified_weights_and_both_interfaces():
    background, whole = Run().loop([0, 0, 0]).image(), Run().loop().image()
    assert flex.max(whole - background) > 100 * flex.mean(background)
    assert np.allclose(Run().loop(WEIGHTS * 8).image() - background, 8 * (whole - background))
    assert np.allclose(Run().together().image(), whole)
    run = Run()
    halos = run.api.diffuse
    halos.enable, halos.anisoG, halos.anisoU = True, [300, 100, 300], [0.48, 0.16, 0.16]
    run.api.diffuse = halos
    gained = run.together().image() - Run().together().image()
    assert flex.min(gained) >= 0
    assert flex.sum(gained) > 0
    assert run.detector.get_raw_pixels().focus() == (1, *SIZE[::-1])
    odd = flex.size_t(range(1, len(PIXELS), 2))
    assert run.detector.get_whitelist_raw_pixels(odd).all_eq(run.sim.raw_pixels.as_1d().select(odd))


@pytest.mark.parametrize("form", [lambda mask: mask, flex.bool.iselection])
def test_shoeboxes_and_the_rest_make_the_image(form):
    whole = Run().loop([0, 1, 0])
    boxes, run, parts = strong_boxes(whole), Run(), []
    for mask in boxes, ~boxes:
        run.api.add_energy_channel_mask_allpanel(1, run.channels, run.detector, form(mask))
        run.detector.scale_in_place(DOMAINS)
        parts.append(run.detector.get_raw_pixels())
        run.detector.scale_in_place(0)
    assert flex.sum(parts[0]) > 5 * flex.sum(parts[1]) > 0
    run.image()
    for part in parts:
        run.sim.raw_pixels += part
    assert np.allclose(run.sim.raw_pixels, whole.sim.raw_pixels)


def test_memory_policies_agree_on_shoeboxes():
    pixels = strong_boxes(Run().loop()).iselection().reversed()
    large = Run().together(pixels).detector.get_whitelist_raw_pixels(pixels)
    small = Run(n_pixels=pixels.size()).together(pixels).detector
    assert small.get_whitelist_raw_pixels(flex.size_t(range(pixels.size()))).all_eq(large)
    assert large.all_eq(Run().together().image(water=False).as_1d().select(pixels))


@pytest.mark.parametrize("sources", [5, 640])
def test_multisource_background(sources):
    sim = nanoBragg(detpixels_slowfast=(64, 64), pixel_size_mm=1.6, oversample=1)
    sim.Fbg_vs_stol, sim.amorphous_sample_thick_mm = flex.vec2_double(WATER), 0.1
    sim.flux = 1e12
    sim.add_background()
    single = flex.mean(sim.raw_pixels)
    beam = nanoBragg_beam.NBbeam()
    beam.spectrum = [(each, 1e12 / sources) for each in np.linspace(0.998, 1.002, sources)]
    sim.xray_beams, sim.polarization = beam.xray_beams, 0
    assert sim.flux == pytest.approx(1e12 / sources)
    api = get_exascale("exascale_api", "kokkos_gpu")(nanoBragg=sim)
    detector = get_exascale("gpu_detector", "kokkos_gpu")(deviceId=0, nanoBragg=sim)
    for override in -1, sources // 2:
        sim.raw_pixels *= 0
        sim.add_background(oversample=1, override_source=override)
        on_host = sim.raw_pixels.deep_copy()
        detector.scale_in_place(0)
        api.add_background(detector, override)
        detector.write_raw_pixels(sim)
        assert np.allclose(sim.raw_pixels, on_host)
        assert flex.mean(on_host) == pytest.approx(single, rel=1e-5)


def test_flexbeam_sim_colors_on_a_centred_lattice():
    centred = Crystal(*CRYSTAL.get_real_space_vectors(), "C 2 2 2")
    listed = cctbx_crystal.symmetry(centred.get_unit_cell(), "C 2 2 2").build_miller_set(False, 2.5)
    unique = listed.array(flex.double(listed.size(), 100))
    energies, fluxes = [9000, 9100], [1e11, 3e11]
    options = {"Ncells_abc": (8, 8, 8), "oversample": 1, "spot_scale_override": 1e6}
    options |= {"show_params": False, "time_panels": False}
    arguments = centred, DETECTOR, BEAM, unique, energies, fluxes
    [[panel, image]] = utils.flexBeam_sim_colors(*arguments, **options)
    primitive, amplitudes = utils.ensure_p1(centred, unique)
    expected = exabragg.Simulator(
        exabragg.Detector.from_dxtbx(DETECTOR),
        exabragg.StructureFactors.from_miller_array(amplitudes),
    ).render(
        exabragg.Beam(
            wavelengths_A=utils.ENERGY_CONV / np.array(energies),
            weights=fluxes,
            photons=4e11,
            spot_size_um=1,
            kahn_factor=1,
        ),
        exabragg.Crystal.from_dxtbx(primitive, cells=(8, 8, 8), scale=1e6),
        oversample=1,
    )
    assert panel == 0
    assert error(image, expected) < 1e-5
    options |= {"mos_dom": 4, "mos_spread": 0.2, "add_water": True, "add_air": True}
    [[_, more]] = utils.flexBeam_sim_colors(*arguments, air_path_mm=1, **options)
    assert more.min() > 0
    assert 1e-3 < error(more - np.median(more), image) < 0.5
