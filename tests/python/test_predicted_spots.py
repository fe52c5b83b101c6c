"""Rendered spots lie inside the boxes that are predicted for them."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from exabragg import (
    Beam,
    Crystal,
    Detector,
    InputError,
    InputWarning,
    Panel,
    Scan,
    Simulator,
    Spectrum,
    Whitelist,
)
from small_jobs import equal_amplitudes

pytestmark = pytest.mark.filterwarnings("ignore:.*too coarse")


def random_detector(random):
    """Tilted panels with oblong pixels, at any scattering angle."""
    panels = []
    for two_theta in (0, random.uniform(20, 170)):
        place = Rotation.from_euler("yz", [two_theta, random.uniform(0, 360)], degrees=True)
        fast, slow = (place * Rotation.from_rotvec(random.normal(0, 0.2, 3))).apply(np.eye(3)[:2])
        origin = place.apply([0, 0, -40]) - 24 * fast - 20 * slow
        axes = {"fast_axis": fast, "slow_axis": slow}
        panels.append(Panel(origin_mm=origin, pixel_size_mm=(0.3, 0.25), size=(160, 160), **axes))
    thickness = random.choice([0, 2])
    return Detector(panels, thickness_mm=thickness, attenuation_length_mm=2, layers=3)


def random_shot(random):
    """Each effect is on in about a third of the shots."""
    on = random.random(5) < 0.35
    wavelengths = 1.5 * (1 + random.choice([0.003, 0.05]) * random.normal(size=6 if on[0] else 1))
    beam = Beam(
        wavelengths_A=wavelengths,
        fluence_per_m2=1e24,
        direction=(*random.normal(0, 0.05, 2), -1),
        **({"divergence_mrad": random.uniform(0, 20, 2), "divergence_steps": 4} if on[1] else {}),
    )
    domains = random.choice([4] if on[1] else [10, 90] if on[4] else [10, 90, "auto"])
    mosaic = {
        "mosaic_spread_deg": random.uniform(0, 0.1 if domains == "auto" else 0.7),
        "mosaic_domains": "auto" if domains == "auto" else int(domains),
    }
    crystal = Crystal(
        unit_cell=(*random.uniform(8, 15, 3), *random.uniform(75, 110, 3)),
        orientation="random",
        seed=random.integers(1000),
        shape=random.choice(["gauss", "gauss", "tophat"]),
        domain_size_A=random.uniform(100, 400, 3 if on[2] else None),
        **(mosaic if on[3] else {}),
    )
    angles = {"start_deg": random.uniform(0, 360), "width_deg": random.uniform(-3, 3)}
    return beam, crystal, Scan(axis=random.normal(size=3), steps=5, **angles) if on[4] else None


@pytest.mark.parametrize("seed", range(40))
def test_boxes_with_no_margin_hold_the_photons(seed):
    random = np.random.default_rng(seed)
    detector = random_detector(random)
    beam, crystal, scan = random_shot(random)
    options = {"scan": scan, "d_min_A": 0.9 if seed % 2 else None}
    simulator = Simulator(detector, equal_amplitudes(25))
    image = np.asarray(simulator.render(beam, crystal, oversample=2, **options), float).ravel()
    whitelist = Whitelist.from_spots(detector, beam, crystal, margin_px=0, **options)
    assert image[whitelist.pixels].sum() > (1 - 1e-4) * image.sum() > 0
    assert len(whitelist) < 0.7 * detector.pixel_count


def random_distributions(random):
    """Sharp spots, which each distribution widens in about half of the shots."""
    on = random.random(5) < 0.5
    spectrum = Spectrum.gaussian(energy_eV=8000, bandwidth_eV=random.uniform(1, 200), channels=2)
    beam = Beam(
        fluence_per_m2=1e24,
        direction=(*random.normal(0, 0.05, 2), -1),
        **({"spectrum": spectrum} if on[0] else {"energy_eV": 8000}),
        **({"divergence_mrad": random.uniform(0, 20, 2)} if on[1] else {}),
    )
    law = random.choice(["normal", "spiral"])
    spreads = random.uniform(0, 0.7, 3 if law == "normal" else None)
    crystal = Crystal(
        unit_cell=(*random.uniform(10, 18, 3), *random.uniform(75, 110, 3)),
        orientation="random",
        seed=random.integers(1000),
        domain_size_A=10 ** random.uniform(2.5, 4 if on[2] or on[4] else 3, 3),
        **({"mosaic_spread_deg": spreads, "mosaic_method": law} if on[2] else {}),
        **({"illuminated_fwhm_um": random.uniform(0, 1000, 3)} if on[3] else {}),
    )
    angles = {"start_deg": random.uniform(0, 360), "width_deg": random.uniform(-3, 3)}
    return beam, crystal, Scan(axis=random.normal(size=3), **angles) if on[4] else None


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.filterwarnings("ignore:.*may be over 1 % off")
def test_boxes_hold_the_photons_of_the_continuous_method(seed):
    random = np.random.default_rng(seed)
    detector = random_detector(random).replace(layers=1)
    beam, crystal, scan = random_distributions(random)
    options = {"scan": scan, "method": "continuous", "d_min_A": 0.9 if seed % 2 else None}
    simulator = Simulator(detector, equal_amplitudes(25))
    image = np.asarray(simulator.render(beam, crystal, **options), float).ravel()
    whitelist = Whitelist.from_spots(detector, beam, crystal, margin_px=0, **options)
    assert image[whitelist.pixels].sum() > (1 - 1e-4) * image.sum() > 0


def test_boxes_follow_the_arcs_of_a_mosaic():
    detector = Detector.named("square", distance_mm=60, size=800, pixel_size_mm=0.1)
    beam = Beam(wavelength_A=1.5, fluence_per_m2=1e24)
    mosaic = {"mosaic_spread_deg": 0.3, "mosaic_method": "normal", "orientation": "random"}
    crystal = Crystal(unit_cell=(20, 25, 30, 90, 90, 90), domain_size_A=3000, **mosaic)
    image = Simulator(detector, equal_amplitudes(20)).render(beam, crystal, method="continuous")
    whitelist = Whitelist.from_spots(detector, beam, crystal, method="continuous", margin_px=0)
    assert len(whitelist) < 7 * np.count_nonzero(image)


def test_a_cell_with_too_many_reflections_is_refused():
    detector = Detector.named("square", distance_mm=60, size=400, pixel_size_mm=0.2)
    beam = Beam(wavelength_A=1, fluence_per_m2=1e24)
    crystal = Crystal(unit_cell=(5e4, 5e4, 5e4, 90, 90, 90), cells=(100, 100, 100))
    with pytest.raises(InputError, match=r"give sampling\.d_min_A"):
        Whitelist.from_spots(detector, beam, crystal)
    assert len(Whitelist.from_spots(detector, beam, crystal, d_min_A=1000)) > 0


def test_boxes_are_little_larger_than_the_spots():
    detector = Detector.named("square", distance_mm=60, size=400, pixel_size_mm=0.2)
    beam = Beam(wavelength_A=1.5, fluence_per_m2=1e24)
    crystal = Crystal(unit_cell=(20, 25, 30, 90, 90, 90), orientation="random", domain_size_A=200)
    lit = np.count_nonzero(Simulator(detector, equal_amplitudes(20)).render(beam, crystal))
    assert len(Whitelist.from_spots(detector, beam, crystal, margin_px=0)) < 3 * lit


def test_one_cell_lights_every_pixel_and_long_tails_are_pointed_out():
    detector = random_detector(np.random.default_rng(0))
    crystal = Crystal(unit_cell=(3, 3, 3, 90, 90, 90), cells=(1, 1, 1), shape="square")
    with pytest.warns(InputWarning, match="tails"):
        whitelist = Whitelist.from_spots(detector, Beam(wavelength_A=2, fluence_per_m2=1), crystal)
    assert len(whitelist) == detector.pixel_count
