import gemmi
import numpy as np
import pytest

from exabragg import Background, Beam, Detector, InputError, Panel, Series, Simulator, Spectrum
from exabragg._job.loader import Job
from norms import error
from small_jobs import write_job

BEAM = Beam(wavelength_A=1, photons=1e12, spot_size_um=[3, 4], kahn_factor=0)


def slab(material, beam=BEAM, **arguments):
    return Background.from_material(material, thickness_mm=0.1, beam=beam, **arguments)


def squared_at(background, stol):
    return np.interp(stol, background.stol_per_A, background.amplitudes**2)


def strip(pixels):
    """A row of 0.1 mm pixels that runs outwards from the beam, at 100 mm."""
    axes = {"fast_axis": (1, 0, 0), "slow_axis": (0, -1, 0)}
    return Detector([Panel(origin_mm=(0, 0.05, -100), **axes, pixel_size_mm=0.1, size=(pixels, 1))])


@pytest.mark.parametrize("spot_size_um", [1, 50])
def test_water_has_the_cross_section_of_the_small_angle_standard(spot_size_um):
    """Compressibility gives water 0.0163 per cm and steradian at 20 °C."""
    beam = Beam(wavelength_A=1, photons=1e12, spot_size_um=spot_size_um)
    photons = np.asarray(Simulator(strip(1)).render(beam, background=slab("water", beam))).item()
    assert photons == pytest.approx(1e12 * 0.01 * 0.0163 * 1e-6, rel=0.02)


def test_water_follows_the_measurements_of_peplow_and_verghese():
    per_root_mass = {0.13: 1.299, 0.16: 1.876, 0.22: 1.560, 0.3: 0.8699, 0.46: 0.5558, 1: 0.3244}
    measured = 18.015 * np.array(list(per_root_mass.values())) ** 2
    assert squared_at(slab("water"), list(per_root_mass)) == pytest.approx(measured, rel=0.05)


def test_air_is_an_ideal_gas_of_molecules_that_dissolve_into_atoms_at_high_angle():
    air = slab("air")
    assert air.molecules == pytest.approx(12e-12 * 1e-4 * 101325 / (1.380649e-23 * 293.15), 2e-3)
    assert squared_at(air, 0) == pytest.approx(0.78 * 14**2 + 0.21 * 16**2 + 0.01 * 18**2, 5e-3)
    atoms = sum(
        count * gemmi.Element(name).it92.calculate_sf(1.5**2) ** 2
        for name, count in {"N": 1.56, "O": 0.42, "Ar": 0.01}.items()
    )
    assert squared_at(air, 1.5) == pytest.approx(atoms, rel=0.05)


def test_ice_has_its_rings():
    ice = slab("ice", compton=False)
    photons = np.asarray(Simulator(strip(600)).render(BEAM, background=ice)).ravel()
    peaks = 1 + np.flatnonzero((photons[1:-1] > photons[:-2]) & (photons[1:-1] > photons[2:]))
    peaks = peaks[photons[peaks] > 1e-3 * photons.max()]
    spacings = 0.5 / np.sin(np.arctan((peaks + 0.5) / 1000) / 2)
    expected = [3.897, 3.669, 3.441, 2.671, 2.249, 2.072, 1.948, 1.918, 1.883]
    assert spacings == pytest.approx(expected, rel=3e-3)


def test_an_ice_ring_has_the_photons_of_the_powder_formula():
    """The 002 ring: photons × r_e² λ³ × thickness × m |F|² P / (4 V² sin θ), with m = 2."""
    sine = 1 / 7.338
    oxygen, hydrogen = (gemmi.Element(name).it92.calculate_sf(sine**2) for name in "OH")
    molecule = (oxygen + 2 * hydrogen * np.sinc(4 * sine * 0.9572)) * np.exp(-1.5 * sine**2)
    squared, volume = (4 * molecule * np.cos(np.pi / 4)) ** 2, 4.498**2 * 7.338 * np.sqrt(0.75)
    polarization = (1 + (1 - 2 * sine**2) ** 2) / 2
    expected = 1e12 * 2.81794e-5**2 * 1e6 * 2 * squared * polarization / (4 * volume**2 * sine)
    ice = slab("ice", compton=False)
    photons = np.asarray(Simulator(strip(600)).render(BEAM, background=ice)).ravel()
    radii = np.arange(272, 290)
    assert photons[radii] @ (2 * np.pi * (radii + 0.5)) == pytest.approx(expected, rel=5e-3)


@pytest.mark.parametrize("method", ["auto", "discrete"])
def test_a_ring_that_is_narrower_than_a_pixel_is_averaged_over_it(method):
    detector = Detector.named(
        "square", size=60, pixel_size_mm=0.3, distance_mm=100, two_theta_deg=15
    )
    render = Simulator(detector).render
    converged = render(BEAM, background=slab("ice"), oversample=30)
    assert error(render(BEAM, background=slab("ice"), oversample=1), converged) > 0.1
    assert error(render(BEAM, background=slab("ice"), method=method), converged) < 0.01


def test_narrow_rings_under_a_spectrum_match_the_exact_mode():
    beam = BEAM.replace(spectrum=Spectrum.gaussian(energy_eV=12400, bandwidth_eV=10))
    default, exact = (
        np.asarray(Simulator(strip(900), exact=exact).render(beam, background=slab("ice")))
        for exact in (False, True)
    )
    assert np.linalg.norm(default - exact) < 1e-5 * np.linalg.norm(exact)


def test_several_backgrounds_add_and_the_beamstop_shades_them(tmp_path):
    tables = {m: f'[[background]]\nmaterial = "{m}"\nthickness_mm = 1\n' for m in ("water", "air")}
    changes = {"fluence_per_m2": "spot_size_um = 2\nfluence_per_m2", "scale = 1e5": "scale = 0"}

    def image(add):
        add = f"[sampling]\noversample = 1\n{add}"
        return np.asarray(Series.from_job(write_job(tmp_path, replace=changes, add=add))[0][0])[0]

    both = image("".join(tables.values()) + "[beamstop]\ndistance_mm = 20\nradius_mm = 2")
    slow, fast = np.indices(both.shape) + 0.5
    lit = np.hypot(0.9 * fast - 21, 18 - 0.9 * slow) > 6
    assert both == pytest.approx(lit * sum(map(image, tables.values())), rel=1e-5)


@pytest.mark.parametrize("method", ["continuous", "discrete"])
@pytest.mark.parametrize("scatterer", ["", '[background]\nmaterial = "water"\nthickness_mm = 1\n'])
def test_a_soft_edge_dims_spots_and_backgrounds_by_a_cubic_step(tmp_path, method, scatterer):
    changes = {"fluence_per_m2": "spot_size_um = 2\nfluence_per_m2", "= 0.9": "= 0.25"}
    changes |= {"[-21, 18, -60]": "[-6, 5, -60]"} | ({"= 1e5": "= 0"} if scatterer else {})
    sampling = f'[sampling]\nmethod = "{method}"\n' + "oversample = 1\n" * (method == "discrete")

    def image(add):
        job = write_job(tmp_path, replace=changes, add=sampling + scatterer + add)
        return np.asarray(Series.from_job(job)[0][0])[0]

    stop = "[beamstop]\ndistance_mm = 30\nradius_mm = 1.6\narm_width_mm = 1.2\nedge_width_mm = 1"
    shaded, bare = image(stop), image("")
    slow, fast = np.indices(bare.shape) + 0.5
    x, y = (0.25 * fast - 6) / 2, (5 - 0.25 * slow) / 2
    outside = np.minimum(np.hypot(x, y) - 1.6, np.where(y < 0, abs(x) - 0.6, np.inf))
    step = np.clip(outside + 0.5, 0, 1)
    assert (bare[(step > 0.2) & (step < 0.8)] > 1e-3 * bare.max()).sum() > 10
    np.testing.assert_allclose(shaded, bare * step**2 * (3 - 2 * step), rtol=2e-5)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('material = "water"\nthickness_mm = 1', "give beam.spot_size_um"),
        ('material = "jam"\nthickness_mm = 1', "water, air, ice"),
        ('material = "C2H6O"\nthickness_mm = 1', "give background.density_g_per_cm3"),
        ('material = "air"\nthickness_mm = 1\nring_width_per_A = 0.01', "no use for air"),
        ('file = "job.toml"\nmolecules = 1\ncompton = true', "compton has no use for a file"),
        ('material = "water"\nthickness_mm = -1', "thickness_mm = -1"),
        ('material = "water"\nmolecules = 1e9', "either material and thickness_mm, or file"),
    ],
)
def test_wrong_backgrounds(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        Job(write_job(tmp_path, add=f"[background]\n{keys}")).validate()
