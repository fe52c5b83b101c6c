"""Compton scattering, fluorescence and the backgrounds of any material, against xraylib."""

import pickle

import numpy as np
import pytest
import xraylib

from exabragg import Background, Beam, Detector, InputError, Panel, Series, Simulator, Spectrum
from exabragg._native._model import Contents
from small_jobs import write_job

PHOTONS, DISTANCE_MM, PIXEL_MM = 1e12, 100, 0.01
AIR = "Air, Dry (near sea level)"


def beam_of(energy_eV, **changes):
    light = {"energy_eV": energy_eV} if np.isscalar(energy_eV) else {"spectrum": energy_eV}
    return Beam(**light, photons=PHOTONS, spot_size_um=10, **{"kahn_factor": 0} | changes)


def probes(two_thetas, azimuth=0, tilt=0, **sensor):
    """One small pixel at each angle, which faces the sample unless it is tilted."""
    panels = []
    for angle in two_thetas:
        across = np.array([np.cos(azimuth), np.sin(azimuth), 0])
        ray = np.sin(angle) * across - [0, 0, np.cos(angle)]
        slow = np.cross([0, 0, 1], across)
        fast = np.cos(tilt) * np.cross(slow, ray) + np.sin(tilt) * ray
        origin = DISTANCE_MM * ray - PIXEL_MM / 2 * (fast + slow)
        axes = {"fast_axis": fast, "slow_axis": slow}
        panels.append(Panel(origin_mm=origin, **axes, pixel_size_mm=PIXEL_MM, size=(1, 1)))
    return Detector(panels, **sensor)


def photons(detector, beam, background):
    return np.ravel(Simulator(detector, exact=True).render(beam, background=background))


def cm2_per_g_sr(part, detector, beam, material, thickness_mm=1e-7, density=1.0):
    """What one of "elastic", "compton" and "fluorescence" adds to a slab's image."""
    slab = Background.from_material(
        material, thickness_mm=thickness_mm, density_g_per_cm3=density, beam=beam
    ).replace(compton=part == "compton", fluorescence=part == "fluorescence")
    if part != "elastic":
        slab = slab.replace(amplitudes=0 * slab.amplitudes)
    lit = PHOTONS * density * thickness_mm / 10 * (PIXEL_MM / DISTANCE_MM) ** 2
    return photons(detector, beam, slab) / lit


def lines_of(symbol, keV, least_keV=1):
    """The energy and the cross-section of each K and L line."""
    z = xraylib.SymbolToAtomicNumber(symbol)
    for line in range(xraylib.KL1_LINE, xraylib.L3Q1_LINE - 1, -1):
        try:
            found = xraylib.LineEnergy(z, line), xraylib.CS_FluorLine_Kissel(z, line, keV)
        except ValueError:
            continue
        if found[0] > least_keV:
            yield found


@pytest.mark.parametrize("keV", [5, 12.4, 35, 100])
@pytest.mark.parametrize(
    ("material", "compound"),
    [("water", "H2O"), ("air", AIR), ("helium", "He"), ("Kapton", "C22H10N2O5"), ("CsI", "CsI")],
)
def test_compton_scattering_is_xraylibs(material, compound, keV):
    angles = np.radians([10, 30, 60, 85, 90, 120, 170])
    for azimuth in (0, 1, np.pi / 2):  # At 0 and 90°, only the unpolarized part is left.
        beam = beam_of(1000 * keV, kahn_factor=1)
        found = cm2_per_g_sr("compton", probes(angles, azimuth), beam, material)
        expected = [xraylib.DCSP_Compt_CP(compound, keV, each, azimuth) for each in angles]
        np.testing.assert_allclose(found, expected, rtol=0.015)


@pytest.mark.parametrize(
    ("material", "compound"), [("helium", "He"), ("glycerol", "C3H8O3"), ("K2PtCl4", "K2PtCl4")]
)
def test_other_materials_scatter_as_independent_atoms(material, compound):
    angles = np.radians([1, 10, 30, 60, 90])
    found = cm2_per_g_sr("elastic", probes(angles), beam_of(12400), material)
    expected = [xraylib.DCS_Rayl_CP(compound, 12.4, each) for each in angles]
    np.testing.assert_allclose(found, expected, rtol=0.015)


@pytest.mark.parametrize("name", ["water", "ice"])
def test_a_mixture_is_the_sum_of_its_parts(name):
    detector, beam = probes([0.01, 0.1, 0.2572, 0.3, 0.53, 1]), beam_of(12400)
    mixed, first, second = (
        cm2_per_g_sr("elastic", detector, beam, material)
        for material in (f"70% {name} + 30% glycerol", name, "glycerol")
    )
    np.testing.assert_allclose(mixed, 0.7 * first + 0.3 * second, rtol=5e-3)


def test_kapton_follows_the_measurements_of_peplow_and_verghese():
    per_root_mass = {0.02: 0.8556, 0.11: 3.156, 0.14: 2.581, 0.25: 1.199, 0.5: 0.705}
    kapton = Background.from_material("Kapton", thickness_mm=0.01, beam=beam_of(12400))
    found = np.interp(list(per_root_mass), kapton.stol_per_A, kapton.amplitudes**2)
    assert found == pytest.approx(382.3 * np.array(list(per_root_mass.values())) ** 2, rel=0.05)


def test_the_fluorescence_of_every_element_is_xraylibs():
    rng = np.random.default_rng(0)
    detector = probes([np.pi / 2, 0.3], threshold_eV=0)
    for z in range(11, 99):
        symbol = xraylib.AtomicNumberToSymbol(z)
        edge = xraylib.EdgeEnergy(z, xraylib.K_SHELL if z < 50 else xraylib.L3_SHELL)
        for keV in (edge + 0.02, rng.uniform(4, 40)):
            beam = beam_of(1000 * keV, kahn_factor=1)
            expected = sum(area for _, area in lines_of(symbol, keV)) / (4 * np.pi)
            found = cm2_per_g_sr("fluorescence", detector, beam, symbol, density=0.01)
            np.testing.assert_allclose(found, expected, rtol=0.015, err_msg=f"{symbol} {keV}")


def test_only_the_part_of_a_spectrum_above_an_edge_excites():
    def glow(light):
        return cm2_per_g_sr("fluorescence", probes([1]), beam_of(light), "Se")

    assert glow(12600) == 0
    across = Spectrum(energies_eV=[12600, 12700], weights=[3, 1])
    assert glow(across) == pytest.approx(glow(12700) / 4)


@pytest.mark.parametrize("tilt", [0, 0.8])
@pytest.mark.parametrize("layers", ["auto", 3])
@pytest.mark.parametrize(
    ("counting", "least_keV"),
    [
        ({}, 7),
        ({"threshold_eV": 5000}, 5),
        ({"threshold_eV": 12000}, 12),
        ({"integrating": True}, 1),
    ],
)
def test_each_line_is_absorbed_and_counted_at_its_own_energy(counting, least_keV, layers, tilt):
    sensor = {"material": "Si", "thickness_mm": 0.1, "layers": layers, "air_absorption": True}
    detector = probes([0.5], tilt=tilt, **sensor, **counting)
    found = cm2_per_g_sr("fluorescence", detector, beam_of(14000), "CaMnSe")
    expected = 0
    parsed = xraylib.CompoundParser("CaMnSe")
    for z, share in zip(parsed["Elements"], parsed["massFractions"], strict=True):
        for keV, area in lines_of(xraylib.AtomicNumberToSymbol(z), 14, least_keV):
            left = np.exp(-xraylib.CS_Total_CP(AIR, keV) * 1.205e-4 * DISTANCE_MM)
            caught = -np.expm1(-xraylib.CS_Total(14, keV) * 0.233 * 0.1 / np.cos(tilt))
            signal = keV / 14 if "integrating" in counting else 1
            expected += share * area * left * caught * signal * np.cos(tilt) / (4 * np.pi)
    assert found == pytest.approx(expected, rel=0.01)


def test_a_slab_absorbs_its_own_fluorescence():
    detector, beam = probes([0.1], threshold_eV=3000), beam_of(12400)
    thin, thick = (
        cm2_per_g_sr("fluorescence", detector, beam, "(H2O)100Ca", thickness_mm=each)
        for each in (1e-7, 0.2)
    )
    expected = total = 0
    for keV, area in lines_of("Ca", 12.4):
        line, own = (0.02 * xraylib.CS_Total_CP("(H2O)100Ca", each) for each in (keV, 12.4))
        expected += area * np.exp(-(line - own) * (np.arange(1000) + 0.5) / 1000).mean()
        total += area
    assert thick / thin == pytest.approx(expected / total, rel=5e-3)


@pytest.mark.parametrize("integrating", [False, True])
@pytest.mark.parametrize("keV", [6, 25])
def test_the_detector_sees_the_lower_energy_of_a_compton_photon(keV, integrating):
    sensor = {"material": "Si", "thickness_mm": 0.32, "air_absorption": True}
    found = cm2_per_g_sr(
        "compton", probes([1.2], **sensor, integrating=integrating), beam_of(1000 * keV), "water"
    )
    after = xraylib.ComptonEnergy(keV, 1.2)
    left = np.exp(-xraylib.CS_Total_CP(AIR, after) * 1.205e-4 * DISTANCE_MM)
    caught = -np.expm1(-xraylib.CS_Total(14, after) * 0.233 * 0.32)
    expected = xraylib.DCS_Compt_CP("H2O", keV, 1.2) * left * caught
    assert found == pytest.approx(expected * (after / keV if integrating else 1), rel=8e-3)


def test_a_wide_beam_gives_the_sum_of_its_lines():
    detector = probes([0.2, 1], material="Si", thickness_mm=0.3, threshold_eV=4000)
    energies = [8000, 8005, 16000, 24000]

    def image(light):
        beam = beam_of(light)
        slab = Background.from_material(
            "(H2O)9Zn", thickness_mm=1e-4, density_g_per_cm3=1, beam=beam
        )
        return photons(detector, beam, slab)

    together = image(Spectrum(energies_eV=energies, weights=[1] * 4))
    np.testing.assert_allclose(together, np.mean([image(each) for each in energies], 0), rtol=2e-3)


def test_a_table_is_what_it_says_until_it_has_a_formula():
    detector, beam = probes([1e-6, 0.5]), beam_of(12400)
    table = Background(stol_per_A=[0, 1], amplitudes=[3, 3], molecules=1e12)
    per_electron2 = 7.94079248e-30 * PHOTONS / 1e-10 * 1e12 * 1e-8
    expected = 9 * per_electron2 * np.array([1, (1 + np.cos(0.5) ** 2) / 2])
    np.testing.assert_allclose(photons(detector, beam, table), expected, rtol=1e-6)
    described = pickle.loads(pickle.dumps(table.replace(formula="CO2", transmission=0.5)))
    atoms = sum(n * xraylib.DCSb_Compt(z, 12.4, 0.5) for z, n in {6: 1, 8: 2}.items())
    added = 2 * photons(detector, beam, described)[1] - expected[1]
    assert added == pytest.approx(per_electron2 * atoms / 0.0794079, rel=5e-3)


def test_a_crystal_scatters_what_its_spots_lose_and_its_solvent_is_water():
    atoms, volume_A3, b_A2 = {1: 800, 6: 500, 7: 140, 8: 150, 34: 4}, 24_000, 15
    contents = Contents(atoms, volume_A3, b_A2, True)
    ordered, solvent = map(Background._of, contents.backgrounds(1000, 10, 0, 0, 12700))
    stol = np.array([0.02, 0.1, 0.25, 0.5])
    cell = [sum(n * xraylib.FF_Rayl(z, each) ** 2 for z, n in atoms.items()) for each in stol]
    expected = 1e15 / volume_A3 * np.array(cell) * -np.expm1(-2 * 25 * stol**2)
    found = ordered.molecules * np.interp(stol, ordered.stol_per_A, ordered.amplitudes) ** 2
    np.testing.assert_allclose(found, expected, rtol=0.01)
    beam = beam_of(12700)
    water = Background.from_material(
        "water", thickness_mm=0.01 * contents.solvent_fraction, beam=beam
    )
    assert solvent.molecules == pytest.approx(water.molecules)
    np.testing.assert_array_equal(solvent.amplitudes, water.amplitudes)

    def glow(in_mm, out_mm):
        own = map(Background._of, contents.backgrounds(1000, 0, in_mm, out_mm, 12700))
        sideways = probes([np.pi / 2])  # There, a polarized beam scatters next to nothing.
        return photons(sideways, beam_of(12700, kahn_factor=1), list(own)).item()

    barns = sum(area for _, area in lines_of("Se", 12.7, 7)) * xraylib.AtomicWeight(34) / 0.602214
    expected = PHOTONS / 1e-10 * 4e15 / volume_A3 * barns * 1e-28 / (4 * np.pi) * 1e-8
    assert glow(0, 0) == pytest.approx(expected, rel=0.01)
    into, out = (contents.material.attenuation_at(eV).total_per_mm for eV in (12700, 11300))
    assert glow(0.3, 0.2) / glow(0, 0) == pytest.approx(np.exp(-0.3 * into - 0.2 * out), rel=5e-3)


def test_jungfraus_and_ccds_integrate():
    names = {"Pilatus 1M": False, "Eiger 1M": False, "jungfrau 1m": True, "Rayonix MX225": True}
    assert {name: Detector.named(name, distance_mm=100).integrating for name in names} == names


def test_a_job_has_the_keys(tmp_path):
    def image(keys, counting=""):
        brine = 'material = "95% water + 5% NaBr"\ndensity_g_per_cm3 = 1.04\nthickness_mm = 0.01'
        changes = {
            "fluence_per_m2": "spot_size_um = 2\nfluence_per_m2",
            "scale = 1e5": "scale = 0",
            "[[detector": f"[detector]\n{counting}\n[[detector",
        }
        job = write_job(tmp_path, replace=changes, add=f"[background]\n{brine}\n{keys}")
        return np.asarray(Series.from_job(job)[0][0]).sum()

    assert image("compton = false") < image("") < image("", "threshold_eV = 1000")
    assert image("fluorescence = false", "threshold_eV = 1000") == image("fluorescence = false")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: probes([1], integrating=True, threshold_eV=5000), "threshold_eV has no use"),
        (lambda: probes([1], threshold_eV=-1), "threshold_eV = -1"),
        (lambda: photons(probes([1], threshold_eV=9000), beam_of(8000), flat()), "of 8000 eV"),
        (lambda: flat(formula="water"), "formula = 'water': give a formula"),
        (lambda: flat(formula="CuSO4.5H2O"), "give a formula"),
        (lambda: flat(way_out="C1000"), "way_out has no use without formula"),
        (lambda: flat(transmission=2), "transmission = 2"),
    ],
)
def test_wrong_input_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


def flat(**arguments):
    return Background(stol_per_A=[0, 1], amplitudes=[1, 1], molecules=1e9, **arguments)
