"""Run by DIALS's Python: SimData, diffBragg_forward and their helpers, against closed forms."""

import copy
import io
import json
import sys
from unittest import mock

import h5py
import numpy as np
import pytest
from boost_adaptbx.boost import python as boost
from cctbx import crystal as cctbx_crystal
from cctbx import miller
from cctbx.array_family import flex
from dxtbx.model import Crystal, Detector
from scipy.spatial.transform import Rotation

from exabragg import InputError, InputWarning
from exabragg.exascale import diffBragg_utils, lend_simtbx_names, shapetype, utils
from exabragg.exascale.forward_models import diffBragg_forward
from exabragg.exascale.nanoBragg_crystal import NBcrystal
from exabragg.exascale.sim_data import Amatrix_dials2nanoBragg, SimData
from norms import error
from simtbx_scripts import CELL, PANEL, beam_of, detector_of, rays

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")

PANELS = PANEL, PANEL | {"origin_mm": (3.0, 25.0, -50.0)}
CRYSTAL = Crystal(*CELL.tolist(), "P 1")
CELLS = 4, 5, 6
SPECTRUM = [(1.0, 1e12), (1.04, 3e12)]
PHOTONS_FOR_A_FLUX = 7.94079248e-30 / 1e-12  # r_e² over the beam's 1 µm².


def amplitude(hkl):
    return 50 + (hkl**2 @ (1, 2, 3)) % 37


def miller_array(symmetry, d_min_A=0.9):
    listed = symmetry.build_miller_set(anomalous_flag=False, d_min=d_min_A)
    return listed.array(flex.double(amplitude(np.array(listed.indices())).astype(float)))


AMPLITUDES = miller_array(CRYSTAL.get_crystal_symmetry())


def terms(panel=PANEL, cells=CELLS, turns=None, d_min_A=0):
    """Each source's and orientation's photons, with their wavelength and indices."""
    counts = np.diag(cells) if np.ndim(cells) == 1 else np.array(cells)
    turns = np.eye(3)[None] if turns is None else turns
    directions, solid_angles = rays(panel)
    factor = PHOTONS_FOR_A_FLUX * solid_angles * (1 - directions[..., 0] ** 2) / len(turns)
    for wavelength, flux in SPECTRUM:
        for turn in turns:
            hkl = (directions - (0, 0, -1)) / wavelength @ turn @ CELL.T
            whole = np.rint(hkl)
            kept = np.linalg.norm(whole @ np.linalg.inv(CELL).T, axis=-1) * d_min_A <= 1
            lattice = np.linalg.det(counts) * np.exp(
                -(((hkl - whole) @ counts) ** 2).sum(-1) / 0.63
            )
            squares = (amplitude(whole) * whole.any(axis=-1) * kept * lattice) ** 2
            yield flux * factor * squares, wavelength, whole


def summed(**options):
    return sum(photons for photons, _, _ in terms(**options))


def corner_A(*panels):
    """The least d at a corner, for the spectrum's mean wavelength of 1.03 Å."""
    return detector_of(*panels).get_max_resolution(beam_of(wavelength_A=1.03).get_s0())


def forward(*panels, **options):
    wavelengths, fluxes = np.transpose(SPECTRUM)
    models = CRYSTAL, detector_of(*panels or [PANEL]), beam_of(), AMPLITUDES
    options = {"oversample": 1, "Ncells_abc": CELLS, "show_params": False} | options
    return diffBragg_forward(*models, utils.ENERGY_CONV / wavelengths, fluxes, **options)


def sim_data():
    data = SimData()
    data.detector, data.beam.spectrum = detector_of(*PANELS), SPECTRUM
    data.crystal.dxtbx_crystal, data.crystal.miller_array = CRYSTAL, AMPLITUDES
    data.crystal.Ncells_abc, data.crystal.xtal_shape = CELLS, "gauss"
    data.add_water = data.include_noise = False
    return data


def blocks_of(data):
    return np.reshape(list(data.exascale_mos_blocks), (-1, 3, 3))


def test_diffbragg_is_the_mean_over_sources_up_to_the_corner():
    whole, cut = (
        [summed(panel=panel, cells=(1, 1, 1), d_min_A=d_min_A) / 2 for panel in PANELS]
        for d_min_A in (0, corner_A(*PANELS))
    )
    assert error(forward(*PANELS, Ncells_abc=(1, 1, 1)), cut) < 1e-5
    assert error(whole, cut) > 1e-4


@pytest.mark.parametrize(("thick_mm", "lit_mm3"), [(0.01, 1e-8), (0.0005, 0.0005**3)])
def test_the_automatic_scale_counts_the_lit_domains(thick_mm, lit_mm3):
    domains = lit_mm3 * 1e21 / np.prod(np.linalg.norm(CELL, axis=1) * CELLS)
    assert error(forward(crystal_size_mm=thick_mm), domains * forward()) < 1e-6
    assert error(forward(crystal_size_mm=thick_mm, spot_scale_override=3), 3 * forward()) < 1e-6


def test_diffbragg_scans_about_the_fast_axis_with_skewed_domains():
    turns = Rotation.from_rotvec(np.outer([0, 1, 2], (1, 0, 0)), degrees=True).as_matrix()
    cells = [[4, 1, 0.5], [1, 5, -2], [0.5, -2, 6]]
    image = forward(delta_phi=3, num_phi_steps=3, Ncells_def=(1, -2, 0.5))
    assert error(image[0], summed(cells=cells, turns=turns, d_min_A=corner_A(PANEL)) / 2) < 1e-5


def test_each_pixel_has_its_mean_wavelength_and_indices():
    image, wavelengths, *indices = forward(perpixel_wavelen=True)
    parts, lit = list(terms(d_min_A=corner_A(PANEL))), image[0] > 1e-2 * image.max()
    total = sum(photons for photons, _, _ in parts)[lit]
    mean = sum(photons * wavelength for photons, wavelength, _ in parts)[lit] / total
    assert wavelengths[0][lit] == pytest.approx(mean, abs=1e-5)
    mean = sum(photons[..., None] * hkl for photons, _, hkl in parts)[lit] / total[:, None]
    assert np.stack(indices, axis=-1)[0][lit] == pytest.approx(mean, abs=1e-3)
    assert np.array_equal(np.isnan(wavelengths), image == 0)


def test_diffbragg_has_halos_on_its_own_scale():
    gamma, sigma = np.array([20, 30, 40]), np.array([0.3, 0.4, 0.5])
    halos = forward(diffuse_params={"gamma": gamma, "sigma": sigma}, Ncells_abc=(1, 1, 1))
    directions, solid_angles = rays()
    expected = 0
    for wavelength, flux in SPECTRUM:
        vectors = (directions - (0, 0, -1)) / wavelength
        whole = np.rint(vectors @ CELL.T)
        peaks = whole @ np.linalg.inv(CELL).T
        x, y = (((2 * np.pi * v) ** 2).sum(-1) for v in (sigma * peaks, gamma * (vectors - peaks)))
        kept = np.linalg.norm(peaks, axis=-1) * corner_A(PANEL) <= 1
        shape = x * np.exp(-x) * 8 * np.pi * gamma.prod() / (1 + y) ** 2
        expected = expected + flux / 2 * kept * amplitude(whole) ** 2 * shape
    expected *= PHOTONS_FOR_A_FLUX * solid_angles * (1 - directions[..., 0] ** 2)
    assert error((halos - forward(Ncells_abc=(1, 1, 1)))[0], expected) < 1e-5


def test_diffbragg_names_what_it_cannot_do(capsys):
    with pytest.warns(InputWarning, match="Square has no effect"):
        image = forward(*PANELS, profile="square", printout_pix=(1, 7, 9))
    assert float(capsys.readouterr().out.split()[-1]) == pytest.approx(image[1, 9, 7], 1e-6, 0)
    with pytest.warns(InputWarning, match="no effect on one domain"):
        assert error(forward(mos_spread=1), forward()) == 0
    with pytest.raises(InputError, match="spread_data"):
        forward(spread_data={})
    (data := sim_data()).instantiate_diffBragg()
    with pytest.raises(NotImplementedError, match="exabragg refine"):
        data.D.refine(0)


@pytest.mark.parametrize(("method", "for_diffbragg", "count"), [(0, 0, 8), (2, 0, 8), (0, 1, 4)])
def test_sim_data_renders_its_domains_on_any_panel(method, for_diffbragg, count):
    data = sim_data()
    data.crystal.n_mos_domains, data.crystal.mos_spread_deg = 4, 1
    data.crystal.isotropic_ncells, data.Umats_method, data.panel_id = True, method, 1
    data.instantiate_diffBragg(oversample=1, default_F=0, use_diffBragg=for_diffbragg)
    blocks = blocks_of(data)
    assert len(blocks) == count
    assert blocks[1::2] == pytest.approx(blocks[::2].swapaxes(1, 2))
    options = {"cells": (4, 4, 4), "d_min_A": corner_A(*PANELS)} if for_diffbragg else {}
    expected = summed(panel=PANELS[1], turns=blocks, **options) / (1 + for_diffbragg)
    assert error(data.generate_simulated_image(), expected) < 1e-5


def test_random_domains_have_the_spread_as_their_rms_angle():
    blocks = np.reshape(list(SimData.Umats(0.5, 2000)), (4000, 3, 3))
    angles = np.degrees(Rotation.from_matrix(blocks).magnitude())
    assert np.sqrt(np.mean(angles**2)) == pytest.approx(0.5, rel=0.05)


def test_a_simulated_image_has_water_and_noise():
    data = SimData(use_default_crystal=True)
    data.detector = SimData.simple_detector(100, 0.5, (64, 64))
    assert data.detector[0].get_beam_centre_px((0, 0, -1)) == pytest.approx((33, 33))
    data.beam.spectrum, data.rois, data.gain = [(1.0, 1e14)], [], 2
    data.instantiate_nanoBragg()
    assert (data.D.default_F, data.D.Ncells_abc) == (1000, (10, 10, 10))
    counts = data.generate_simulated_image()
    water = utils.sim_background(data.detector, beam_of(), [1], [1], 1e14, sample_thick_mm=0.005)
    photons = water.as_numpy_array()
    scores = (counts - 2 * photons) / np.sqrt(4 * (photons + (0.03 * photons) ** 2) + 9)
    assert (scores.mean(), scores.std()) == pytest.approx((0, 1), abs=0.06)


def test_a_crystal_expands_to_primitive_p1_and_is_a_top_hat_until_told():
    crystal, symmetry = NBcrystal(False), cctbx_crystal.symmetry((20, 30, 40, 90, 90, 90), "C222")
    assert crystal.xtal_shape == shapetype.Tophat
    with pytest.warns(InputWarning, match="'Gauss' means tophat"):
        crystal.xtal_shape = "Gauss"
    unique = miller.set(symmetry, flex.miller_index([(1, 3, 2)]), False).array(flex.double([49]))
    crystal.miller_array, crystal.symbol = unique.set_observation_type_xray_intensity(), "C222"
    assert list(crystal.miller_array.data()) == [7] * 8
    assert crystal.miller_array.unit_cell().volume() == pytest.approx(12000)
    assert crystal.miller_array.d_min() == pytest.approx(unique.d_min())
    assert crystal.space_group_info.type().number() == 21
    with pytest.raises(InputError, match="primitive setting"):
        Amatrix_dials2nanoBragg(Crystal((20, 0, 0), (0, 30, 0), (0, 0, 40), "C222"))
    with pytest.raises(InputError, match="dxtbx_crystal is None"):
        SimData().instantiate_nanoBragg()


def test_structure_factors_are_those_of_their_atoms(tmp_path):
    (model := tmp_path / "carbon.pdb").write_text(
        "CRYST1   10.000   10.000   10.000  90.00  90.00  90.00 P 1\n"
        "HETATM    1  C   UNL A   1       2.500   0.000   0.000  1.00 10.00           C\n"
    )
    factors = diffBragg_utils.get_complex_fcalc_from_pdb(model, dmin=2, k_sol=0, b_sol=0)
    # Carbon scatters as 5.75 electrons at sin θ / λ = 0.05. mmtbx's Gaussians and grid give 1 %.
    expected = 5.75j * np.exp(-10 * 0.05**2)
    assert factors.value_at_index((1, 0, 0)) == pytest.approx(expected, rel=0.01)
    assert factors.value_at_index((-1, 0, 0)) == pytest.approx(-expected, rel=0.01)
    # At low angles, the mean intensity of five oxygens and a selenium is near 5 × 8² + 34².
    plain, anomalous = (utils.fcalc_from_pdb(8, "direct", anom=each) for each in (False, True))
    assert flex.mean_sq(plain.data()) == pytest.approx(5 * 8**2 + 34**2, rel=0.2)
    assert anomalous.anomalous_signal() > 0.01


def test_a_new_sensor_leaves_the_panels_in_place():
    detector = detector_of(*PANELS)
    detector.hierarchy().set_frame((0, 1, 0), (-1, 0, 0), (1, 2, -3))
    thick = diffBragg_utils.set_detector_thickness(detector, 0.3, 4)
    assert (thick[1].get_thickness(), thick[1].get_mu()) == (0.3, 4)
    assert thick[1].get_d_matrix() == pytest.approx(detector[1].get_d_matrix())


def test_frames_are_written_with_their_geometry(tmp_path):
    path, detector = tmp_path / "frames.h5", detector_of(*PANELS)
    with utils.H5AttributeGeomWriter(path, (2, 40, 56), 1, detector, beam_of()) as writer:
        writer.add_image(image := forward(*PANELS))
        with pytest.raises(IndexError, match="num_images = 1"):
            writer.add_image(image)
    with h5py.File(path) as file:
        assert np.array_equal(file["images"], [image])
        written = json.loads(file["images"].attrs["dxtbx_detector_string"])
    assert Detector.from_dict(written) == detector


def test_printout_reaches_the_file_behind_a_streambuf(monkeypatch):
    (data := sim_data()).instantiate_nanoBragg()
    data.D.printout_pixel_fastslow, output = (3, 4), io.StringIO()
    with pytest.warns(InputWarning, match="cannot write to this streambuf"):
        data.D.add_nanoBragg_spots_nks(boost.streambuf(output))
    for holder, name in (boost, "streambuf"), (sys, "meta_path"):
        monkeypatch.setattr(holder, name, copy.copy(getattr(holder, name)))
    with mock.patch.dict(sys.modules):
        lend_simtbx_names()
        data.D.add_nanoBragg_spots_nks(boost.streambuf(output))
    assert output.getvalue().startswith("NanoBragg Structure factor of")
