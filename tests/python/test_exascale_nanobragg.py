"""nanoBragg's conventions, against values worked out from simtbx's rules."""

import copy
import gzip
import inspect
import io
import weakref

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.stats import norm

import exabragg.exascale
from exabragg import InputError, InputWarning
from exabragg.exascale import (
    anisotropic_mosaicity,
    convention,
    get_xray_beams,
    nanoBragg,
    nanoBragg_beam,
    shapetype,
    sim_background,
)
from exabragg.exascale._cctbx import as_numpy
from exabragg.exascale._draws import _uniform
from norms import error
from simtbx_scripts import (
    CELL,
    INDICES,
    PANEL,
    WATER,
    add_water,
    amplitudes,
    array,
    beam_of,
    detector_of,
    on_gpu,
    rays,
    simulation,
    spots,
)


def test_the_default_fluence_puts_f_squared_in_a_steradian():
    sim = nanoBragg(detpixels_slowfast=(5, 7), beam_center_mm=(0.2, 0.3), distance_mm=1e4)
    sim.F000 = 3
    image = spots(sim)
    assert image.shape == (5, 7)
    assert image[2, 3] == pytest.approx(9 * (0.1 / 1e4) ** 2, rel=1e-6)


@pytest.mark.parametrize(
    ("name", "default", "given", "forward"),
    [
        ("MOSFLM", (3.1, 2.1), (1.55, 1.05), (1, 0, 0)),
        ("DENZO", (3.05, 2.05), (1.5, 1.0), (1, 0, 0)),
        ("ADXV", (3.05, -2.05), (1.0, -2.5), (0, 0, 1)),  # Its panel is mirrored.
        ("XDS", (3.1, 2.1), (1.0, 1.5), (0, 0, 1)),
        ("DIALS", (3.1, 2.1), (1.0, 1.5), (0, 0, -1)),
    ],
)
def test_beam_centres(name, default, given, forward):
    sim = nanoBragg(detpixels_slowfast=(40, 60))
    sim.beamcenter_convention = convention[name]
    sim.distance_mm = 80
    assert sim.beam_vector == forward
    assert sim.dials_origin_mm == pytest.approx((-default[0], default[1], -80))
    sim.beam_center_mm = 1.0, 1.5
    assert sim.dials_origin_mm == pytest.approx((-given[0], given[1], -80))
    assert sim.beam_center_mm == pytest.approx((1.0, 1.5))


def test_flux_exposure_and_size_set_the_fluence():
    sim = nanoBragg()
    sim.flux, sim.exposure_s, sim.beamsize_mm = 1e12, 2, 0.002
    assert (sim.flux, sim.fluence) == pytest.approx((1e12, 5e23))
    sim.fluence = 1e23
    assert sim.flux == pytest.approx(2e11)


def test_the_slab_is_as_wide_as_the_beam_was_when_it_was_last_set():
    images = []
    for again in False, True:
        sim = simulation()
        add_water(sim)
        sim.beamsize_mm = 0.01
        if again:
            add_water(sim)
        sim.add_background()
        images.append(array(sim.raw_pixels))
    assert error(images[0], 100 * images[1]) < 1e-6


def test_a_cell_has_a_star_along_x_and_then_the_missets():
    sim = nanoBragg(unit_cell_Adeg=(20, 30, 40, 80, 95, 110))
    rows = np.reshape(sim.Amatrix, (3, 3))
    assert rows[np.triu_indices(3, 1)] == pytest.approx(0)
    sim.missets_deg = 90, 0, 90
    assert np.reshape(sim.Amatrix, (3, 3)) == pytest.approx(rows[:, [2, 0, 1]])
    assert sim.unit_cell_tuple == pytest.approx((20, 30, 40, 80, 95, 110))
    sim.Amatrix_RUB = CELL
    assert np.reshape(sim.Amatrix, (3, 3)) @ CELL.T == pytest.approx(np.eye(3))


def test_a_cell_after_amatrix_undoes_it_with_a_warning():
    sim = simulation()
    sim.unit_cell_tuple = sim.unit_cell_tuple
    with pytest.warns(InputWarning, match="set Amatrix last"):
        sim.add_nanoBragg_spots()


def test_oversample_follows_the_size():
    sim = nanoBragg(Ncells_abc=(10, 10, 10))
    assert sim.oversample == 3  # 3 x 780 Å x 0.1 mm / (1 Å x 100 mm), rounded up.
    sim.xtal_size_mm = (39e-6, 78e-6, 19e-6)
    assert sim.Ncells_abc == pytest.approx((5, 10, 5))
    sim.unit_cell_tuple = 39, 39, 19, 90, 90, 90
    assert sim.Ncells_abc == pytest.approx((10, 20, 10))


@pytest.mark.parametrize(("name", "value"), [("oversample", 1), ("beam_center_mm", (0.2, 0.3))])
def test_a_new_cell_keeps_the_size_and_is_counted_again_with_a_warning(name, value):
    sim = nanoBragg(detpixels_slowfast=(4, 6), Ncells_abc=(10, 10, 10))
    sim.unit_cell_tuple, sim.F000 = (39, 78, 19, 90, 90, 90), 1
    assert sim.Ncells_abc == (10, 10, 10)
    assert sim.xtal_size_mm == pytest.approx((78e-6, 78e-6, 38e-6))
    setattr(sim, name, value)
    assert sim.Ncells_abc == pytest.approx((20, 10, 20))
    with pytest.warns(InputWarning, match=r"Ncells_abc has become \(20, 10, 20\)"):
        sim.add_nanoBragg_spots()
    sim.unit_cell_tuple, sim.Ncells_abc = (50, 50, 50, 90, 90, 90), (3, 3, 3)
    setattr(sim, name, value)
    sim.add_nanoBragg_spots()
    assert sim.Ncells_abc == (3, 3, 3)


def test_seeds_give_the_numbers_of_simtbx():
    assert _uniform(1, 3)[0] == pytest.approx([0.415999, 0.091965, 0.756410], abs=1e-6)
    sim = nanoBragg(mosaic_spread_deg=0.5)
    blocks = np.reshape(list(sim.get_mosaic_blocks()), (10, 3, 3))
    angles = np.degrees(np.arccos((np.trace(blocks, axis1=1, axis2=2) - 1) / 2))
    assert angles[0] == 0
    assert 0.4 < angles.max() <= 0.5
    sim.seed = 1
    sim.randomize_orientation()
    turn = np.reshape(sim.Amatrix, (3, 3)).T * (78, 78, 38)
    angle = 90 * np.cbrt(1 - (2 * 0.756410 - 1) ** 2)
    assert np.trace(turn) == pytest.approx(1 + 2 * np.cos(angle), abs=1e-3)


def test_spiral_domains_are_those_of_simtbx():
    maker = anisotropic_mosaicity.AnisoUmats(num_random_samples=6)
    blocks, *derivatives = maker.generate_Umats(eta=(0.3, 1, 2), compute_derivs=False)
    assert derivatives == [[], []]
    turns = Rotation.from_matrix([as_numpy(each).reshape(3, 3) for each in blocks])
    from_simtbx = [[0.286031, 0.161523, 0.055524], [0.0, 0.0, 0.0], [-0.125918, 0.014841, 0.191143]]
    assert turns.as_rotvec(degrees=True)[::2] == pytest.approx(np.array(from_simtbx), abs=1e-6)


class Skewed:
    def get_real_space_vectors(self):
        return [(30, 0, 0), (-10, 35, 0), (4, 3, 50)]


@pytest.mark.parametrize(("how", "along_cell"), [(1, False), (1, True), (2, False)])
def test_spiral_domains_have_their_derivatives(how, along_cell):
    maker, eta, step = anisotropic_mosaicity.AnisoUmats(8), np.array([3.0, 5, 9]), 1e-2

    def made(spreads):
        lists = maker.generate_Umats(spreads, Skewed(), along_cell, how)
        return [np.reshape([as_numpy(matrix) for matrix in each], (8, -1, 9)) for each in lists]

    blocks, first, second = made(eta)
    for number, change in enumerate(np.eye(3) if how == 1 else np.ones((1, 3))):
        above, below = made(eta + step * change)[0], made(eta - step * change)[0]
        assert error(first[:, [number]], (above - below) / (2 * step)) < 1e-4
        assert error(second[:, [number]], (above + below - 2 * blocks) / step**2) < 1e-4
    assert first.shape[1] == number + 1


def test_spreads_along_the_cell_follow_its_axes():
    class Turned:
        def get_real_space_vectors(self):
            return [(0, 30, 0), (0, 0, 40), (50, 0, 0)]

    maker = anisotropic_mosaicity.AnisoUmats(8)
    along_cell = maker.generate_Umats((1, 2, 3), Turned(), transform_eta=True)[0]
    along_xyz = maker.generate_Umats((3, 1, 2))[0]
    assert error(*([as_numpy(each) for each in both] for both in (along_cell, along_xyz))) < 1e-12


def test_drawn_domains_turn_after_the_scan():
    sim, still, images = simulation(), simulation(), []
    sim.mosaic_spread_deg, sim.mosaic_domains = 3, 3
    sim.phi_deg, sim.osc_deg, sim.phisteps = 80, 4, 2
    for block in np.reshape(list(sim.get_mosaic_blocks()), (3, 3, 3)):
        for turn in Rotation.from_rotvec([(80, 0, 0), (82, 0, 0)], degrees=True).as_matrix():
            still.Amatrix_RUB = CELL @ (block @ turn).T
            images.append(spots(still))
    assert error(spots(sim), np.mean(images, axis=0)) < 1e-5


def test_sources_may_be_listed_column_by_column():
    sim, one = simulation(), simulation()
    assert as_numpy(sim.xray_source_XYZ).tolist() == [[0, 0, 10]]
    sim.xray_source_wavelengths_A = [1e-10, 1.05e-10]
    assert array(sim.xray_source_intensity_fraction).tolist() == [0.5, 0.5]
    sim.xray_source_intensity_fraction = [0.25, 3]
    sim.xray_source_XYZ = [(0, 0, 2), (0, 0.1, 10)]
    expected = 0.25 * spots(one)
    one.xray_beams = get_xray_beams([(1.05, 3e16)], beam_of((0, -0.01, -1)))
    assert error(spots(sim), expected + spots(one)) < 1e-5
    assert array(sim.xray_source_wavelengths_A) == pytest.approx([1, 1.05])
    with pytest.warns(InputWarning, match="no effect once xray_source_wavelengths_A"):
        sim.wavelength_A = 2
    sim.xray_source_XYZ = [(0, 0, 1)] * 3
    with pytest.raises(InputError, match="xray_source_XYZ has 3"):
        sim.add_nanoBragg_spots()
    with pytest.warns(InputWarning, match="taken to be in metres"):
        assert nanoBragg(wavelength_A=1.3e-10).wavelength_A == pytest.approx(1.3)


def walked(table, stols, afresh):
    """The form factor from a walk along the table that goes on, or starts afresh, at each pixel."""
    x, y = np.transpose(table)
    row = 0
    for stol in stols:
        row = 0 if afresh else row
        while stol > x[row]:
            row += 1
        while stol < x[row]:
            row -= 1
        near = slice(max(row - 1, 0), row + 3)
        yield np.polyval(np.polyfit(x[near], y[near], len(x[near]) - 1), stol)


@pytest.mark.parametrize("order", [(0, 1, 3, 2, 4, 5, 6), (0, 3, 1, 4, 2, 5, 6)])
@pytest.mark.parametrize("gpu", [False, True])
def test_an_unsorted_curve_is_read_as_simtbx_reads_it(order, gpu):
    panel = PANEL | {"origin_mm": (-14.3, 10.7, -35.0)}
    sim, table = simulation(panel), [WATER[row] for row in order]
    sim.polarization, sim.amorphous_sample_thick_mm = 0, 0.1
    with pytest.warns(InputWarning, match="after 0.16, and is used in that order"):
        sim.Fbg_vs_stol = table
    assert as_numpy(sim.Fbg_vs_stol) == pytest.approx(np.array(table))
    if gpu:
        api, detector = on_gpu(sim)
        api.add_background(detector)
        detector.write_raw_pixels(sim)
    else:
        sim.add_background()
    directions, solid_angles = rays(panel)
    stols = np.linalg.norm(directions - (0, 0, -1), axis=-1) / 2
    photons = 7.94079248e-30 * 1e24 * 1e-6 / 18 * 6.02214179e23  # r_e² × fluence × molecules.
    factor = photons * solid_angles * (1 + directions[..., 2] ** 2) / 2
    same, other = (
        factor * np.reshape([*walked(table, stols.ravel(), afresh)], stols.shape) ** 2
        for afresh in (gpu, not gpu)
    )
    assert error(array(sim.raw_pixels), same) < 1e-4
    assert error(other, same) > 1e-2


def test_printout_describes_a_pixel(capsys):
    sim, output = simulation(), io.StringIO()
    sim.phi_deg, sim.printout_pixel_fastslow = 90, (50, 3)
    vector = rays()[0][3, 50] - (0, 0, -1)
    hkl = np.rint(CELL @ (vector[0], vector[2], -vector[1])).astype(int)
    [amplitude] = amplitudes(0)[(hkl == INDICES).all(axis=1)]
    sim.add_nanoBragg_spots_nks(output)
    words = output.getvalue().split()
    assert [*map(int, words[4:7])] == hkl.tolist()
    assert float(words[9]) == pytest.approx(amplitude**2)
    image, printed = spots(sim), capsys.readouterr().out
    assert "hkl0= {} {} {}\n".format(*hkl) in printed
    assert float(printed.split()[5]) == pytest.approx(np.linalg.norm(vector) / 2, rel=1e-5)
    assert float(printed.split()[-1]) == pytest.approx(image[3, 50])
    sim.printout_pixel_fastslow, sim.region_of_interest = (-1, -1), ((2, 4), (7, 8))
    add_water(sim)
    sim.add_background()
    assert capsys.readouterr().out.count("stol") == 6
    sim.printout = False
    spots(sim)
    assert not capsys.readouterr().out


def test_apply_psf_blurs_without_noise():
    sim, point = nanoBragg(detpixels_slowfast=(21, 21)), np.zeros((21, 21))
    point[10, 10] = 1e-3
    sim.raw_pixels, sim.detector_psf_fwhm_mm = point, 0
    sim.apply_psf()
    assert error(array(sim.raw_pixels), point) == 0
    sim.apply_psf(shapetype.Gauss, 3, 10)
    shares = np.diff(norm.cdf(np.arange(22) - 10.5, scale=3 / np.sqrt(8 * np.log(2))))
    assert error(array(sim.raw_pixels), 1e-3 * np.outer(shares, shares)) < 1e-6


def test_the_slips_of_scripts_pass_with_a_warning():
    sim = nanoBragg(verbose=False)
    assert exabragg.exascale.testuple() == (1, 2, 3, 4)
    assert sim.detector_rot_deg == (0, 0, 0)
    with pytest.warns(InputWarning, match="set detector_calibration_noise_pct"):
        sim.detector_calibration_noice_pct = 1
    assert sim.detector_calibration_noise_pct == 3
    with pytest.warns(InputWarning, match="flux = 5 has no effect"):
        nanoBragg_beam.NBbeam().flux = 5


def test_a_scan_starts_at_phi_and_may_run_backwards():
    sim, stills = simulation(), []
    for sim.phi_deg in -2, 0, 2:
        stills.append(spots(sim))
    sim.osc_deg, sim.phisteps = -6, 3
    assert error(spots(sim), np.mean(stills, axis=0)) < 1e-5


def test_sensor_layers_lie_at_both_faces():
    sim = simulation()
    sim.detector_thick_mm, sim.detector_thicksteps = 0.4, 1
    assert (sim.detector_thicksteps, sim.detector_thickstep_mm) == (2, 0.4)
    sim.detector_attenuation_length_mm = 1e-3
    assert error(spots(sim), spots(simulation())) < 1e-5


def test_dispersion_and_divergence_are_grids_of_sources():
    sim, stills = simulation(), []
    for sim.wavelength_A in 0.99, 1.01, 1:
        stills.append(spots(sim))
    sim.dispersion_pct, sim.dispsteps = 2, 3
    assert error(spots(sim), np.mean(stills, axis=0)) < 1e-5
    sim.divergence_hv_mrad, sim.divsteps_hv = (4, 2), (3, 3)
    across = {tuple(np.round(source[2][:2], 6)) for source in sim._illumination.sources()}
    assert across == {(0, 0), (0.002, 0), (-0.002, 0), (0, 0.001), (0, -0.001)}
    sim.round_div = False
    assert array(sim.xray_source_intensity_fraction) == pytest.approx([1 / 27] * 27)


def test_a_beam_without_flux_adds_nothing():
    sim = simulation()
    alone = spots(sim)
    beams = nanoBragg_beam.NBbeam()
    beams.unit_s0, beams.spectrum = (0, 0, -1), [(1.0, 1e16), (1.1, 0)]
    sim.xray_beams = beams.xray_beams
    assert sim.flux == pytest.approx(0.5e16)
    assert error(spots(sim), alone) < 1e-6
    with pytest.raises(InputError, match="give metres"):
        sim.xray_beams = [beam_of()]


def test_a_negative_kahn_factor_turns_the_electric_vector():
    turned, sim = simulation(), simulation()
    turned.polarization, turned.polar_vector, sim.polarization = 0.6, (0, 1, 0), -0.6
    assert error(spots(sim), spots(turned)) < 1e-6


def test_default_f_stands_for_every_missing_reflection():
    listed, sim = simulation(), simulation()
    inner = np.abs(INDICES).max(axis=1) < 3
    listed.Fhkl_tuple = INDICES, np.where(inner, amplitudes(0), 55)
    sim.Fhkl_tuple, sim.default_F = (INDICES[inner], amplitudes(0)[inner]), 55
    assert error(spots(sim), spots(listed)) < 1e-6


def test_raw_pixels_are_shared_with_the_script():
    sim = simulation()
    sim.add_nanoBragg_spots()
    held = sim.raw_pixels
    once = array(held)
    held *= 2
    sim.add_nanoBragg_spots()
    assert error(array(held), 3 * once) < 1e-12
    sim.add_nanoBragg_spots_cuda()
    assert error(array(held), once) < 1e-12
    on_gpu(sim)[1].write_raw_pixels(sim)
    assert not array(held).any()
    sim.raw_pixels = np.ones((40, 56), int)
    sim.add_nanoBragg_spots()
    assert error(array(sim.raw_pixels), once + 1) < 1e-12
    with pytest.raises(InputError, match="shape"):
        sim.raw_pixels = np.ones((56, 40))


def test_a_region_of_interest_includes_its_ends():
    sim = simulation()
    add_water(sim, 1e-4)
    sim.region_of_interest = (3, 10), (20, 99)
    sim.add_background()
    sim.add_noise()
    expected = np.zeros((40, 56), bool)
    expected[20:, 3:11] = True
    np.testing.assert_array_equal(array(sim.raw_pixels) != 0, expected)


def test_one_source_may_stand_for_all_in_the_background():
    spectrum = [(0.9, 1e12), (1.0, 2e12), (1.2, 1e12)]
    sim = simulation()
    sim.beamsize_mm, sim.xray_beams = 0.001, get_xray_beams(spectrum, beam_of())
    add_water(sim, 100)
    sim.add_background(oversample=1, override_source=2)
    alone = sim_background(detector_of(PANEL), beam_of(), [1.2], [5], 4e12, Fbg_vs_stol=WATER)
    assert error(array(sim.raw_pixels), array(alone)) < 1e-6


@pytest.mark.parametrize("photons", [0, 20, 1e11])
def test_noise_has_the_mean_and_variance_of_its_settings(photons):
    sim = nanoBragg(detpixels_slowfast=(100, 100))
    sim.seed, sim.adc_offset_adu, sim.quantum_gain = 1, 0, 0.5
    sim.detector_psf_type = shapetype.Unknown
    images = []
    for _ in range(2):
        sim.raw_pixels = np.full((100, 100), float(photons))
        sim.add_noise()
        images.append(array(sim.raw_pixels))
    sigma = np.sqrt(0.25 * (photons + (0.03 * photons) ** 2) + 9)
    assert images[0].mean() == pytest.approx(0.5 * photons, abs=0.04 * sigma)
    assert images[0].std() == pytest.approx(sigma, rel=0.03)
    assert (images[0] != images[1]).mean() > 0.9


def test_smv_is_scaled_and_takes_further_lines(tmp_path):
    sim = simulation()
    image = spots(sim)
    sim.to_smv_format_py(tmp_path / "one.img", rotmat=True, extra="RANK=3;\n", gz=True)
    written = gzip.decompress((tmp_path / "one.img.gz").read_bytes())
    size = int(written[15:20])
    assert b"RANK=3;" in written[:size]
    assert b"DIRECT_SPACE_ABC=22.0" in written[:size]
    counts = np.frombuffer(written[size:], "<u2").reshape(40, 56)
    assert counts == pytest.approx(image * 55000 / image.max() - 0.5, abs=0.501)
    with pytest.raises(InputError, match="KEY=value"):
        sim.to_smv_format_py(tmp_path / "two.img", extra="}")
    with pytest.warns(InputWarning, match="not this geometry"):
        simulation(PANEL | {"fast_axis": (1, 0, 0.01)}).to_smv_format(tmp_path / "tilted.img")


@pytest.mark.parametrize(
    ("name", "value", "kind"),
    [
        ("Ncells_def", (1, 1, 1), AttributeError),
        ("oversampel", 2, AttributeError),
        ("fdet_vector", (1, 0, 0), AttributeError),
        ("interpolate", 1, InputError),
        ("nopolar", True, InputError),
        ("curved_detector", True, InputError),
        ("detector_twotheta_deg", 10, InputError),
        ("xtal_shape", shapetype.Fiber, InputError),
        ("detector_psf_type", shapetype.Round, InputError),
        ("wavelength_A", "1.3", InputError),
        ("flux", np.nan, InputError),
        ("Ncells_abc", (5, 5), InputError),
        ("Amatrix", np.ones(9), InputError),
        ("Fbg_vs_stol", WATER[::-1], InputError),
        ("Fbg_vs_stol", WATER[:2] + WATER[1:], InputError),
        ("xray_source_wavelengths_A", [1.3], InputError),
        ("xray_source_intensity_fraction", [-1], InputError),
        ("Fhkl", INDICES, InputError),
    ],
)
def test_what_is_not_supported_raises(name, value, kind):
    with pytest.raises(kind, match=name):
        setattr(nanoBragg(), name, value)


def test_show_params_lists_the_settings(capsys):
    simulation().show_params()
    assert "Ncells_abc = (6.0, 5.0, 7.0)\n" in capsys.readouterr().out


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_has_settings_of_its_own(duplicate):
    sim = nanoBragg(detpixels_slowfast=(4, 6), Ncells_abc=(200, 200, 200))
    twin = duplicate(sim)
    twin.wavelength_A, twin.detpixels_fastslow, twin.distance_mm = 0.5, (3, 2), 50
    # Three samples across a fringe: 3 * 0.1 mm / (distance * wavelength / (200 * 78 Å)).
    assert (sim.wavelength_A, sim.oversample, as_numpy(sim.raw_pixels).shape) == (1, 47, (4, 6))
    assert (twin.oversample, as_numpy(twin.raw_pixels).shape) == (188, (2, 3))


def test_the_image_is_freed_with_its_simulation_and_not_later():
    sim = nanoBragg(detpixels_slowfast=(4, 6))
    image = weakref.ref(sim.raw_pixels)
    del sim
    assert image() is None


def test_methods_keep_their_signatures_and_can_be_extended():
    class Doubled(nanoBragg):
        def add_nanoBragg_spots(self):
            super().add_nanoBragg_spots()
            nanoBragg.add_nanoBragg_spots(self)

    once, twice = (kind(detpixels_slowfast=(4, 6)) for kind in (nanoBragg, Doubled))
    for sim in (once, twice):
        sim.F000 = 3
        sim.add_nanoBragg_spots_cuda()
    assert error(as_numpy(twice.raw_pixels), 2 * as_numpy(once.raw_pixels)) < 1e-6
    assert list(inspect.signature(once.add_background).parameters) == [
        "oversample",
        "override_source",
    ]
    assert "Photons a second" in vars(nanoBragg)["flux"].__doc__
    with pytest.raises(AttributeError, match=r"nanoBragg\.XDS_ORGXY can only be read"):
        once.XDS_ORGXY = 1, 2
