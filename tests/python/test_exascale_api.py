"""The exascale interface: its queue, its masks and its two memory policies."""

import gc
import tracemalloc

import numpy as np
import pytest

import exabragg
from exabragg import InputError, InputWarning, Simulator
from exabragg._native import _render
from exabragg.exascale import diffuse_api, get_exascale, get_xray_beams, gpu_detector, nanoBragg
from norms import error
from simtbx_scripts import (
    CELL,
    INDICES,
    PANEL,
    add_water,
    amplitudes,
    array,
    beam_of,
    channels_of,
    detector_of,
    on_gpu,
    simulation,
    spots,
)

PIXELS = 56 * 40
WAVELENGTHS = (0.98, 1.0, 1.03)
WEIGHTS = (1 / 6, 3 / 6, 2 / 6)


@pytest.fixture
def shots(monkeypatch):
    """The simulator and the shot of each rendering."""
    seen, render = [], Simulator._render
    monkeypatch.setattr(Simulator, "_render", lambda *both: seen.append(both) or render(*both))
    return seen


def test_a_loop_over_channels_is_one_shot_from_tables_that_stay(shots):
    channels = channels_of(3)
    for _ in range(2):
        sim = simulation()
        api, detector = on_gpu(sim)
        for channel in (2, 0, 1):
            sim.wavelength_A, sim.flux = WAVELENGTHS[channel], WEIGHTS[channel] * 1e16
            sim.Ncells_abc = 6, 5, 7
            api.add_energy_channel_from_gpu_amplitudes(channel, channels, detector)
        detector.scale_in_place(50)
        image = array(detector.get_raw_pixels())
    assert len(shots) == 2
    assert shots[0][0] is shots[1][0]
    tables = np.column_stack([amplitudes(n) * INDICES.any(axis=1) for n in range(3)])
    expected = Simulator(
        exabragg.Detector([exabragg.Panel(**PANEL)]), exabragg.StructureFactors(INDICES, tables)
    ).render(
        exabragg.Beam(
            wavelengths_A=WAVELENGTHS, weights=WEIGHTS, fluence_per_m2=1e24, kahn_factor=1
        ),
        exabragg.Crystal(a_A=CELL[0], b_A=CELL[1], c_A=CELL[2], cells=(6, 5, 7), scale=50),
        oversample=1,
    )
    assert image.shape == (1, 40, 56)
    assert error(image, expected) < 1e-6


@pytest.mark.parametrize("seed", range(4))
def test_queued_calls_give_what_each_gives_at_once(seed):
    random = np.random.default_rng(seed)
    sim, channels = simulation(), channels_of(2)
    add_water(sim, 1e-6)
    api, queued = on_gpu(sim)
    mask, expected = random.random(PIXELS) < 0.3, np.zeros(PIXELS)
    calls = [
        lambda to: api.add_energy_channel_from_gpu_amplitudes(0, channels, to, weight=0.5),
        lambda to: api.add_energy_channel_mask_allpanel(1, channels, to, mask),
        api.add_background,
    ]
    changes = [
        lambda: setattr(sim, "wavelength_A", random.uniform(0.9, 1.1)),
        lambda: setattr(sim, "flux", random.choice([0, 1e16, 3e16])),
        lambda: setattr(sim, "missets_deg", random.uniform(-5, 5, 3)),
        lambda: setattr(sim, "detector_thick_mm", random.choice([0, 0.3])),
        lambda: setattr(sim, "polarization", random.choice([-0.5, 0, 1])),
        lambda: channels.structure_factors_replace_GPU_direct(
            1, INDICES[100:], amplitudes(random.integers(99))[100:]
        ),
        lambda: random.shuffle(mask),
        lambda: queued.get_whitelist_raw_pixels([0]),
    ]
    for _ in range(30):
        random.choice(changes)()
        call, alone = random.choice(calls), gpu_detector(nanoBragg=sim)
        call(queued)
        call(alone)
        factor = random.choice([1, 1, 1, 1, 0.7, 2, -1])
        queued.scale_in_place(factor)
        expected = factor * (expected + array(alone.get_raw_pixels()).ravel())
    assert error(array(queued.get_raw_pixels()), expected) < 1e-5
    selection = random.integers(PIXELS, size=300)
    assert error(array(queued.get_whitelist_raw_pixels(selection)), expected[selection]) < 1e-5


def test_a_mask_and_its_complement_make_the_image():
    sim, channels = simulation(), channels_of(1)
    api, detector = on_gpu(sim)
    whole = spots(sim).ravel()
    bright = whole > np.median(whole)
    repeated = np.tile(np.flatnonzero(~bright)[::-1], 2)
    api.add_energy_channel_mask_allpanel(0, channels, detector, pixel_active_mask_bools=bright)
    np.testing.assert_array_equal(array(detector.get_raw_pixels()).ravel(), whole * bright)
    api.add_energy_channel_mask_allpanel(0, channels, detector, pixel_active_list_ints=repeated)
    api.add_energy_channel_mask_allpanel(0, channels, detector, pixel_active_list_ints=[])
    np.testing.assert_array_equal(array(detector.get_raw_pixels()).ravel(), whole)
    detector.scale_in_place(0)
    assert not array(detector.get_raw_pixels()).any()


def test_sources_with_their_own_channels_match_a_loop():
    sim, channels = simulation(), channels_of(3)
    api, looped = on_gpu(sim)
    for source, channel in (0, 2), (2, 0):
        sim.wavelength_A = WAVELENGTHS[source]
        api.add_energy_channel_from_gpu_amplitudes(channel, channels, looped, WEIGHTS[source])
    sim.xray_beams = get_xray_beams([(each, 1e16) for each in WAVELENGTHS], beam_of())
    together = gpu_detector(nanoBragg=sim)
    api.add_energy_multichannel_mask_allpanel(
        ichannels=[2, -1, 0],
        gpu_amplitudes=channels,
        gpu_detector=together,
        pixel_active_list_ints=np.arange(PIXELS),
        weights=WEIGHTS,
    )
    assert error(array(together.get_raw_pixels()), array(looped.get_raw_pixels())) < 1e-6


def test_a_small_whitelist_has_the_large_values_in_the_order_of_its_list():
    panels = PANEL, PANEL | {"origin_mm": (-10, 35, -55)}
    sim, channels = simulation(*panels), channels_of(2)
    add_water(sim, 1e-6)
    pixels = np.random.default_rng(0).integers(2 * PIXELS, size=900)
    values = []
    for n_pixels, selection in (0, pixels), (900, np.arange(900)):
        api, detector = on_gpu(sim, detector_of(*panels), n_pixels)
        for channel in range(2):
            sim.wavelength_A = WAVELENGTHS[channel]
            api.add_energy_channel_mask_allpanel(channel, channels, detector, pixels)
        detector.scale_in_place(3)
        api.add_background(detector)
        values.append(array(detector.get_whitelist_raw_pixels(selection)))
    np.testing.assert_array_equal(*values)
    with pytest.raises(InputError, match="from 0 to 899"):
        detector.get_whitelist_raw_pixels(pixels)
    with pytest.raises(InputError, match="list pixels"):
        api.add_energy_channel_from_gpu_amplitudes(0, channels, detector)
    with pytest.raises(InputError, match="n_pixels=901"):
        api.add_energy_channel_mask_allpanel(0, channels, detector, np.arange(901))


def test_a_small_whitelist_holds_under_a_megabyte():
    panel = PANEL | {"pixel_size_mm": 0.01, "size": (3000, 3000)}
    channels, count = channels_of(1), 15_000

    def run(seed):
        sim = nanoBragg(detector_of(panel), beam_of())
        sim.Amatrix = np.linalg.inv(CELL).T
        api, detector = on_gpu(sim, n_pixels=count)
        pixels = np.random.default_rng(seed).integers(3000**2, size=count)
        api.add_energy_multichannel_mask_allpanel([0], channels, detector, pixels, [1.0])
        assert array(detector.get_whitelist_raw_pixels(np.arange(count))).any()
        return api, detector

    run(0)
    gc.collect()
    before = _render.allocated_bytes()
    tracemalloc.start()
    kept = run(1)
    gc.collect()
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept[1].get_deviceID() == 0
    assert held + _render.allocated_bytes() - before < 1e6
    assert peak < 3000**2 / 4


def test_the_device_image_is_the_raw_one():
    sim, channels = simulation(), channels_of(1)
    api, detector = on_gpu(sim)
    api.add_energy_channel_from_gpu_amplitudes(0, channels, detector)
    detector.scale_in_place(7)
    result = detector.get_device_pixels()
    assert isinstance(result, exabragg.Result)
    assert error(result, array(detector.get_raw_pixels())) < 1e-6
    assert error(np.from_dlpack(detector.get_device_pixels()), result) < 1e-6


def test_diffuse_is_a_copy_until_it_is_assigned_and_only_adds():
    sim, channels = simulation(), channels_of(1)
    api, detector = on_gpu(sim)
    halos = api.diffuse
    halos.enable, halos.anisoG, halos.anisoU = True, [30, 10, 30], [0.48, 0.16, 0.16]
    assert not api.diffuse.enable
    api.diffuse = halos
    api.add_energy_channel_mask_allpanel(0, channels, detector, np.arange(PIXELS))
    gained = array(detector.get_raw_pixels())[0] - spots(sim)
    assert gained.min() >= 0
    assert gained.sum() > 0
    assert not hasattr(get_exascale("exascale_api", "cuda")(nanoBragg=sim), "diffuse")


@pytest.mark.parametrize(
    ("number", "order", "cell"),
    [
        *[(1, 1, (20, 30, 40, 80, 85, 100)), (2, 2, (20, 30, 40, 90, 90, 100))],
        *[(3, 2, (20, 30, 40, 90, 100, 90)), (4, 2, (20, 30, 40, 100, 90, 90))],
        (5, 4, (20, 30, 40, 90, 90, 90)),
        *[(n, order, (20, 20, 40, 90, 90, 90)) for n, order in ((6, 4), (7, 8))],
        *[(n, o, (20, 20, 40, 90, 90, 120)) for n, o in enumerate((3, 6, 6, 6, 12), 8)],
        *[(n, order, (20, 20, 20, 90, 90, 90)) for n, order in ((13, 12), (14, 24))],
    ],
)
def test_laue_operators_keep_the_lengths_of_reflections(number, order, cell):
    halos = diffuse_api()
    halos.enable, halos.laue_group_num = True, number
    operators = halos._halos().diffuse(1).operators
    reciprocal = np.reshape(nanoBragg(unit_cell_Adeg=cell).Amatrix, (3, 3)).T
    lengths = np.linalg.norm(reciprocal @ operators @ (1, 2, 5), axis=1)
    assert lengths == pytest.approx([np.linalg.norm(reciprocal @ (1, 2, 5))] * order)


def test_noise_leaves_the_detector_its_photons():
    sim = simulation()
    add_water(sim, 1e-4)
    api, detector = on_gpu(sim, detector_of(PANEL, PANEL))
    api.add_background(detector)
    photons = array(detector.get_raw_pixels())
    sim.detector_psf_fwhm_mm = sim.detector_calibration_noise_pct = 0
    deviates = (array(api.add_noise(detector)) - 40 - photons) / np.sqrt(photons + 9)
    assert deviates.mean() == pytest.approx(0, abs=0.06)
    assert deviates.std() == pytest.approx(1, abs=0.05)
    assert abs(np.corrcoef(deviates.reshape(2, -1))[0, 1]) < 0.1
    np.testing.assert_array_equal(array(detector.get_raw_pixels()), photons)


def test_wrong_calls_raise_at_once_and_add_nothing():
    sim, channels = simulation(), channels_of(1)
    api, detector = on_gpu(sim)
    masked, whole = api.add_energy_channel_mask_allpanel, api.add_energy_channel_from_gpu_amplitudes
    several = api.add_energy_multichannel_mask_allpanel
    for message, call in {
        "no channel 1": lambda: whole(1, channels, detector),
        "no channel -1": lambda: whole(-1, channels, detector),
        "weight = nan": lambda: whole(0, channels, detector, np.nan),
        f"holds {PIXELS}": lambda: masked(0, channels, detector, [PIXELS]),
        "3 flags": lambda: masked(0, channels, detector, [True] * 3),
        "one for each source": lambda: several([0, 0], channels, detector, [0], [1, 1]),
        "Fbg_vs_stol": lambda: api.add_background(detector),
        "use get_raw_pixels": lambda: detector.write_raw_pixels(nanoBragg()),
        "detector and beam": gpu_detector,
        "a,b,c": lambda: setattr(diffuse_api(), "rotate_principal_axes", "a-b,a+b,c"),
    }.items():
        with pytest.raises(InputError, match=message):
            call()
    assert not array(detector.get_raw_pixels()).any()
    with pytest.raises(NotImplementedError):
        get_exascale("gpu_detector", "opencl")
    sim.default_F = 100
    with pytest.warns(InputWarning, match="default_F"):
        whole(0, channels, detector)
