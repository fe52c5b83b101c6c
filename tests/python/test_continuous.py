"""The continuous method from Python: what it integrates over, and what it refuses."""

import copy
import pickle
import warnings

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from exabragg import (
    Background,
    Beam,
    Crystal,
    Detector,
    Diffuse,
    InputError,
    InputWarning,
    Noise,
    Scan,
    Series,
    Simulator,
    Spectrum,
    StructureFactors,
)
from norms import error
from small_jobs import equal_amplitudes

EV_TIMES_A = 12398.419843320026
AMPLITUDES = equal_amplitudes(8)
DETECTOR = Detector.named("square", size=48, pixel_size_mm=0.5, distance_mm=60)
BEAM = Beam(energy_eV=9500, photons=1e12, spot_size_um=2)
CRYSTAL = Crystal(
    unit_cell=(40, 45, 50, 90, 90, 90),
    rotation_deg=(20, 35, 50),
    domain_size_A=250,
    illuminated_volume_um3=2,
)
SCAN = Scan(axis=(1, 0, 0), start_deg=3, width_deg=0.5)
SPECTRUM = Spectrum(energies_eV=[9300, 9500, 9900], weights=[1, 3, 2])


def render(beam=BEAM, crystal=CRYSTAL, *, detector=DETECTOR, amplitudes=AMPLITUDES, **arguments):
    arguments.setdefault("method", "continuous")
    return np.asarray(Simulator(detector, amplitudes).render(beam, crystal, **arguments))


def lines_filling(bounds_eV, weights, count=40):
    """A beam with many lines in each channel."""
    low, high = np.transpose(bounds_eV)
    energies = low + np.outer((np.arange(count) + 0.5) / count, high - low)
    return BEAM.replace(
        wavelengths_A=EV_TIMES_A / energies.ravel(), weights=np.tile(weights, count)
    )


@pytest.mark.parametrize(
    ("energies", "weights", "bounds"),
    [
        ([9300, 9500, 9900], [1, 3, 2], [[9200, 9400], [9400, 9700], [9700, 10100]]),
        ([9900, 9300, 9500], [2, 1, 0], [[9700, 10100], [9200, 9400], [9400, 9700]]),
        ([9500, 9300, 9500], [1, 1, 2], [[9400, 9600], [9200, 9400], [9400, 9600]]),
        ([9500, 9500], [1, 2], [[9500, 9500]] * 2),
        ([9500, 9400, 9600, 1000, 9300], [1, 0, 0, 0, 0], [[9450, 9550]] * 5),
    ],
    ids=["uneven", "unsorted-with-a-zero", "repeated", "one-energy", "a-wide-empty-channel"],
)
def test_a_channel_reaches_halfway_to_its_neighbours(energies, weights, bounds):
    beam = BEAM.replace(spectrum=Spectrum(energies_eV=energies, weights=weights))
    assert error(render(beam), render(lines_filling(bounds, weights))) < 0.01


def test_a_beam_stays_a_spectrum_until_it_is_given_lines():
    beam = BEAM.replace(spectrum=SPECTRUM)
    expected = render(beam)
    copies = [
        pickle.loads(pickle.dumps(beam)),
        copy.deepcopy(beam),
        beam.replace(kahn_factor=beam.kahn_factor),
        beam.replace(weights=None).replace(weights=[1, 3, 2]),
    ]
    for each in copies:
        np.testing.assert_array_equal(render(each), expected)
    lines = render(BEAM.replace(wavelengths_A=beam.wavelengths_A, weights=[1, 3, 2]))
    assert error(lines, expected) > 0.05
    np.testing.assert_array_equal(render(beam.replace(wavelengths_A=beam.wavelengths_A)), lines)
    np.testing.assert_array_equal(render(beam.replace(spectrum=None)), lines)
    np.testing.assert_array_equal(render(beam.replace(energy_eV=9500)), render(BEAM))


@pytest.mark.parametrize("given", ["in the beam", "for each shot"])
def test_a_spectrum_that_jitters_keeps_its_channels(given):
    keys = {"beam": BEAM.replace(spectrum=SPECTRUM)}
    if given == "for each shot":
        keys = {"beam": BEAM, "spectrum": [SPECTRUM]}
    series = Series(
        DETECTOR, AMPLITUDES, crystal=CRYSTAL, method="continuous", count=1, energy_eV=9650, **keys
    )
    moved = SPECTRUM.replace(energies_eV=SPECTRUM.energies_eV + 50)
    assert error(series[0][0], render(BEAM.replace(spectrum=moved))) < 1e-5


def test_a_diverging_beam_takes_one_table_of_amplitudes_for_each_line():
    beam = BEAM.replace(wavelengths_A=[1.25, 1.35], divergence_mrad=[8, 3])
    tables = np.outer(100.0 * AMPLITUDES.indices.any(axis=1), [1, 2])
    parts = [render(beam.replace(wavelengths_A=[each])) for each in (1.25, 1.35)]
    image = render(beam, amplitudes=StructureFactors(AMPLITUDES.indices, tables))
    assert error(image, (parts[0] + 4 * parts[1]) / 2) < 1e-3


def test_the_discrete_fan_converges_to_the_divergence():
    beam = BEAM.replace(divergence_mrad=[10, 3])
    sampled = render(beam.replace(divergence_steps=45), method="discrete", oversample=6)
    assert error(render(beam), sampled) < 0.01 < 0.05 < error(render(BEAM), sampled)


@pytest.mark.parametrize("count", [1, 2, 7, 200])
@pytest.mark.parametrize("spread", [(0.2, 0.2, 0.2), (0.1, 0.5, 0.3), (0, 0.4, 0)])
def test_normal_domains_have_the_spreads_about_their_axes(spread, count):
    axes = Rotation.random(random_state=1).as_matrix()
    crystal = CRYSTAL.replace(
        mosaic_spread_deg=spread, mosaic_method="normal", mosaic_domains=count, domain_axes=axes
    )
    vectors = Rotation.from_matrix(crystal.mosaic_rotations.copy()).as_rotvec(degrees=True)
    vectors = vectors if len(set(spread)) == 1 else vectors @ axes.T
    assert len(vectors) == count
    np.testing.assert_allclose(vectors.mean(axis=0), 0, atol=1e-12)
    np.testing.assert_allclose(vectors.std(axis=0), np.multiply(spread, count > 1), atol=1e-9)
    if count == 200:
        covariance = np.cov(vectors.T, bias=True)
        assert (
            np.abs(covariance - np.diag(spread) ** 2) <= 0.1 * np.outer(spread, spread) + 1e-12
        ).all()
        assert not np.array_equal(
            crystal.replace(seed=1).mosaic_rotations, crystal.mosaic_rotations
        )


@pytest.mark.parametrize(
    ("mosaic", "spread"), [("normal", 1), ("normal", (0.3, 2, 0)), ("spiral", 1), ("gaussian", 1)]
)
@pytest.mark.filterwarnings("ignore:sampling is too coarse")
def test_drawn_domains_converge_to_the_continuous_mosaic(mosaic, spread):
    crystal = CRYSTAL.replace(mosaic_spread_deg=spread, mosaic_method=mosaic)
    detector = Detector.named("square", size=128, pixel_size_mm=0.18, distance_mm=60)
    expected = render(crystal=crystal, detector=detector)
    few, many = (
        error(render(crystal=each, detector=detector, method="discrete", oversample=5), expected)
        for each in (crystal.replace(mosaic_domains=count) for count in (10, 1500))
    )
    assert many < min(few / 3, 0.03 if mosaic == "gaussian" else 0.01)


def test_a_wide_sample_widens_spots_and_keeps_their_photons():
    indices = AMPLITUDES.indices
    detector = Detector.named("square", size=96, pixel_size_mm=0.5, distance_mm=60)
    low = StructureFactors(indices, 100.0 * (np.abs(indices).max(axis=1) == 3))
    narrow, wide = (
        render(
            crystal=CRYSTAL.replace(illuminated_fwhm_um=width), detector=detector, amplitudes=low
        )
        for width in ((700, 0, 0), (1500, 0, 0))  # Pixels bias the variance of sharper spots.
    )
    assert wide.sum() == pytest.approx(narrow.sum(), rel=3e-3)
    variances = [
        [np.cov(np.arange(96), aweights=image[0].sum(axis), bias=True) for axis in (0, 1)]
        for image in (narrow, wide)
    ]
    added = np.diff(variances, axis=0)[0]
    assert added == pytest.approx([(1500**2 - 700**2) / (500 * 2.35482) ** 2, 0], abs=0.01)


def test_lattices_and_backgrounds_add_and_noise_counts_them():
    twin = CRYSTAL.replace(rotation_deg=(0, 5, 0), mosaic_spread_deg=0.3)
    water = Background.from_material("water", thickness_mm=0.005, beam=BEAM)
    arguments = {"crystal": [CRYSTAL, twin], "background": water, "scan": SCAN}
    spots = render(scan=SCAN) + render(crystal=twin, scan=SCAN)
    expected = spots + render(crystal=None, background=water, method="discrete", oversample=4)
    assert error(render(**arguments), expected) < 1e-3
    deviations = (render(**arguments, noise=Noise(seed=1)) - expected) / np.sqrt(expected)
    assert deviations.std() == pytest.approx(1, abs=0.06)


def test_the_frames_of_a_sweep_add_up_to_one_wide_frame():
    crystal = CRYSTAL.replace(domain_size_A=5000, mosaic_spread_deg=0.1, mosaic_method="normal")
    series = Series(
        DETECTOR,
        AMPLITUDES,
        beam=BEAM,
        crystal=crystal,
        scan=SCAN.replace(steps="auto"),
        method="continuous",
        oversample="auto",
        count=6,
        parts="bragg",
    )
    images, labels = zip(*pickle.loads(pickle.dumps(series)), strict=True)
    whole = render(crystal=crystal, scan=SCAN.replace(width_deg=3))
    assert error(np.mean(images, axis=0), whole) < 0.01
    np.testing.assert_array_equal(labels[2]["bragg"], images[2])
    assert [labels[2][name] for name in ("oversample", "scan_steps", "mosaic_domains")] == [0] * 3


def test_layers_that_were_picked_are_no_obstacle():
    sensor = {"thickness_mm": 2, "material": "Si"}
    named = Detector.named("square", size=48, pixel_size_mm=0.5, distance_mm=60, **sensor)
    expected = render(detector=named.replace(layers=1))
    for detector in (
        named,
        Detector(named.panels, layers="auto", **sensor),
        pickle.loads(pickle.dumps(named.replace(masked=[]))),
    ):
        assert detector.layers > 1
        simulator = Simulator(detector, AMPLITUDES)
        np.testing.assert_array_equal(
            simulator.render(BEAM, CRYSTAL, method="continuous"), expected
        )
    assert 0 < error(simulator.render(BEAM, CRYSTAL, oversample=6), expected) < 0.2
    series = Series(named, AMPLITUDES, beam=BEAM, crystal=CRYSTAL, method="continuous", count=1)
    np.testing.assert_array_equal(series[0][0], expected)


MOSAIC = CRYSTAL.replace(mosaic_spread_deg=0.1)
WRONG = {
    "sampling.oversample = 2 has no meaning": {"oversample": 2},
    "scan.steps = 3 has no meaning": {"scan": SCAN.replace(steps=3)},
    "detector.layers = 4 has no meaning": {
        "detector": DETECTOR.replace(thickness_mm=1, material="Si", layers=4)
    },
    "crystal.mosaic_domains = 1 has no meaning": {"crystal": MOSAIC.replace(mosaic_domains=1)},
    "beam.divergence_steps = 5 has no meaning": {
        "beam": BEAM.replace(divergence_mrad=1, divergence_steps=5)
    },
    'crystal.shape: give "gauss"': {"crystal": CRYSTAL.replace(shape="tophat")},
    "gamma_A = 10000 makes halos so sharp.*sub-pixels": {
        "crystal": CRYSTAL.replace(diffuse=Diffuse(gamma_A=(1e4,) * 3, sigma_A=(0.4,) * 3))
    },
    '"nanobragg": give "normal"': {"crystal": MOSAIC.replace(mosaic_method="nanobragg")},
    'only with mosaic_method = "normal"': {
        "crystal": MOSAIC.replace(mosaic_spread_deg=(1, 2, 3), mosaic_method="spiral")
    },
    "crystal.mosaic_spread_deg.*to 10": {"crystal": MOSAIC.replace(mosaic_spread_deg=11)},
    "beam.divergence_mrad.*to 100": {"beam": BEAM.replace(divergence_mrad=101)},
    "channel at 4000 eV would reach from -4000 to 12000 eV": {
        "beam": BEAM.replace(spectrum=Spectrum(energies_eV=[4000, 20000], weights=[1, 1]))
    },
    'crystal.illuminated_fwhm_um needs sampling.method = "continuous"': {
        "crystal": MOSAIC.replace(illuminated_fwhm_um=20),
        "method": "discrete",
    },
    "sampling.method = 'exact': give one of auto, discrete, continuous": {"method": "exact"},
}


@pytest.mark.parametrize("message", WRONG)
@pytest.mark.filterwarnings("ignore:sampling is too coarse")
def test_what_a_method_cannot_do_is_refused(message):
    with pytest.raises(InputError, match=message):
        render(**WRONG[message])
    arguments = {"beam": BEAM, "crystal": CRYSTAL, "method": "continuous"} | WRONG[message]
    with pytest.raises(InputError, match=message):
        Series(arguments.pop("detector", DETECTOR), AMPLITUDES, count=2, **arguments)


HALOS = Diffuse(gamma_A=(50,) * 3, sigma_A=(0.4,) * 3, stencil=0)


@pytest.mark.parametrize(
    ("changes", "advised"),
    [
        ({}, {}),
        (
            {"mosaic_spread_deg": (0.1, 0.2, 0.3), "mosaic_method": "spiral"},
            {"mosaic_method": "normal"},
        ),
        ({"mosaic_spread_deg": 0.1, "mosaic_method": "nanobragg"}, {"mosaic_method": "normal"}),
        ({"shape": "tophat"}, {"shape": "gauss"}),
        ({"diffuse": HALOS}, {}),
        ({"mosaic_spread_deg": 11, "mosaic_domains": 2}, None),
    ],
)
def test_coarse_sampling_recommends_the_method_where_it_would_work(changes, advised):
    sharp = CRYSTAL.replace(domain_size_A=2000, **changes)
    beam = BEAM.replace(spectrum=Spectrum(energies_eV=[9400, 9500, 9600], weights=[1, 1, 1]))
    with pytest.warns(InputWarning) as caught:
        render(beam, sharp, method="discrete", oversample=1)
    messages = [str(each.message) for each in caught]
    for key in ("sampling.oversample", "beam.spectrum.channels"):
        assert any(key in each for each in messages)
    if advised is None:
        assert not any("continuous" in each for each in messages)
        return
    keys = "".join(f' and crystal.{key} = "{value}"' for key, value in advised.items())
    assert all(f'give sampling.method = "continuous"{keys}, with' in each for each in messages)
    with warnings.catch_warnings(action="error"):
        assert render(beam, sharp.replace(**advised), scan=SCAN).any()


BACKWARDS = Detector([DETECTOR.panels[0].replace(origin_mm=(-12, 12, 60))])
GRAZING = Detector([DETECTOR.panels[0].replace(origin_mm=(-12, 1, -60), slow_axis=(0, 0, 1))])
WIDE = CRYSTAL.replace(mosaic_spread_deg=1, mosaic_method="normal")
FAR = StructureFactors([[62, 0, 0]], [1])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"crystal": CRYSTAL.replace(domain_size_A=50)}, "domains of 50 Å are under"),
        ({"crystal": CRYSTAL.replace(cells=(1, 9, 9))}, "domains of 40 Å are under"),
        ({"crystal": CRYSTAL.replace(domain_size_A=(200, 200, 9000))}, "200 by 9000 Å"),
        ({"crystal": WIDE.replace(mosaic_spread_deg=5)}, "mosaic_spread_deg has 5"),
        ({"beam": BEAM.replace(divergence_mrad=[1, 20])}, "divergence_mrad has 20"),
        (
            {"crystal": WIDE, "detector": BACKWARDS, "amplitudes": FAR},
            "has 1, too wide.*2θ of 1[678]",
        ),
        ({"detector": GRAZING}, "meet a panel at up to 89°"),
    ],
)
def test_what_may_be_beyond_the_bound_gets_a_warning(changes, cause):
    with pytest.warns(InputWarning, match=f"may be over 1 % off.*{cause}"):
        render(**changes)


@pytest.mark.parametrize(
    "changes",
    [
        {"crystal": CRYSTAL.replace(domain_size_A=60)},
        {"crystal": WIDE.replace(mosaic_spread_deg=3), "scan": SCAN.replace(width_deg=10)},
        {"beam": BEAM.replace(spectrum=SPECTRUM, divergence_mrad=12)},
        {"detector": BACKWARDS, "amplitudes": FAR},
        {
            "crystal": WIDE,
            "detector": Detector.named(
                "square", size=48, pixel_size_mm=0.5, distance_mm=60, two_theta_deg=120
            ),
            "amplitudes": FAR,
        },
    ],
)
def test_what_is_within_the_bound_gets_no_warning(changes):
    with warnings.catch_warnings(action="error"):
        assert np.isfinite(render(**changes)).all()
