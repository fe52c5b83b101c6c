"""Materials and the contents of crystals, against xraylib and RADDOSE-3D."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import xraylib

from edges import edges_eV
from exabragg import InputError, StructureFactors
from exabragg._native._model import Contents, Material

DATA = Path(__file__).parents[2] / "data"
KINDS = xraylib.CS_Photo_CP, xraylib.CS_Compt_CP, xraylib.CS_Rayl_CP


def parts_of(material, energy_eV):
    mu = material.attenuation_at(energy_eV)
    return [mu.photoelectric_per_mm, mu.compton_per_mm, mu.elastic_per_mm]


def test_every_element_attenuates_as_xraylib_says_on_both_sides_of_its_edges():
    rng = np.random.default_rng(0)
    for z in range(1, 99):
        symbol = xraylib.AtomicNumberToSymbol(z)
        near = [edge + step for edge in edges_eV(z) if edge > 201 for step in (-0.5, 0.5)]
        energies = [200, 800_000, *np.exp(rng.uniform(np.log(200), np.log(8e5), 60)), *near]
        material = Material(symbol, 10)
        expected = [[kind(symbol, each / 1000) for kind in KINDS] for each in energies]
        found = [parts_of(material, each) for each in energies]
        np.testing.assert_allclose(found, expected, rtol=5e-3, err_msg=symbol)


@pytest.mark.parametrize(
    ("name", "nist"),
    [
        ("water", "Water, Liquid"),
        (" Air ", "Air, Dry (near sea level)"),
        ("kapton", "Kapton Polyimide Film"),
        ("Mylar", "Polyethylene Terephthalate (Mylar)"),
        ("nylon", "Nylon, type 6 and type 6/6"),
        ("PMMA", "Polymethyl Methacralate (Lucite, Perspex)"),
        ("polycarbonate", "Polycarbonate (Makrolon, Lexan)"),
        ("polypropylene", "Polypropylene"),
        ("polystyrene", "Polystyrene"),
        ("glycerol", "Glycerol"),
        ("borosilicate glass", "Glass, Pyrex"),
    ],
)
def test_a_named_material_is_nists(name, nist):
    density = xraylib.GetCompoundDataNISTByName(nist)["density"]
    expected = [kind(nist, 12.4) * density / 10 for kind in KINDS]
    np.testing.assert_allclose(parts_of(Material(name), 12400), expected, rtol=6e-3)


@pytest.mark.parametrize("formula", ["Ca(NO3)2", "C4.9 H7.8 N1.4 O1.5 S0.04", "K2(Pt(CN)4)", "CO"])
def test_a_formula_has_the_atoms_that_xraylib_reads(formula):
    parsed = xraylib.CompoundParser(formula.replace(" ", ""))
    per_A3 = 2 * 0.602214 / parsed["molarMass"] * np.array(parsed["nAtoms"])
    expected = dict(zip(parsed["Elements"], per_A3, strict=True))
    assert Material(formula, 2).atoms_per_A3 == pytest.approx(expected, rel=1e-6)


def test_a_mixture_is_by_mass_and_its_volumes_add():
    mixed = Material("75% water + 25 % glycerol")
    assert mixed.density_g_per_cm3 == pytest.approx(1 / (0.75 / 0.998 + 0.25 / 1.261))
    brine = Material("90%water+10%NaBr", 1.08)
    cm2_per_g = 0.9 * xraylib.CS_Total_CP("H2O", 14) + 0.1 * xraylib.CS_Total_CP("NaBr", 14)
    assert brine.attenuation_at(14000).total_per_mm == pytest.approx(0.108 * cm2_per_g, rel=4e-3)


@pytest.mark.parametrize(
    ("text", "density", "message"),
    [
        *((text, 1, "give a formula such as") for text in ("", "h2o", "H2O)", "(H2O", "H0", "Xx")),
        *((text, 1, "give a formula such as") for text in ("2H", "H1.2.3", "% H", "50% H +", "()")),
        ("H2O", None, "give background.density_g_per_cm3"),
        ("90% water + 10% NaCl", None, "give background.density_g_per_cm3"),
        ("70% water + 20% glycerol", None, "adds up to 90%"),
        ("CuSO4.5H2O", 2.3, "in brackets"),
        ("water", 998, "density_g_per_cm3 = 998"),
        ("water", np.nan, "density_g_per_cm3 = nan"),
        ("H" * 3000, 1, "at most 2000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_wrong_material_is_refused(text, density, message):
    with pytest.raises(InputError, match=message):
        Material(text, density)


def test_an_energy_without_data_is_refused():
    with pytest.raises(InputError, match="no data at 100 eV"):
        Material("water").attenuation_at(100)


def test_the_average_crystal_is_raddoses():
    material = Contents().material
    mu = material.attenuation_at(12400)
    assert material.density_g_per_cm3 == pytest.approx(1.2, rel=1e-3)
    assert mu.total_per_mm == pytest.approx(0.281, rel=0.02)
    assert mu.photoelectric_per_mm == pytest.approx(0.237, rel=0.035)


def test_a_model_gives_its_cells_contents_even_after_pickling():
    amplitudes = StructureFactors.from_model(DATA / "1hpv.pdb", d_min_A=8, b_factor_A2=100)
    contents = pickle.loads(pickle.dumps(amplitudes))._native_contents()
    # Six dimers of HIV protease, each with four sulfurs a chain and one in its inhibitor.
    volume_A3 = 63.4**2 * 83.8 * np.sqrt(0.75)
    assert contents.material.atoms_per_A3[16] * volume_A3 == pytest.approx(6 * 9)
    matthews = volume_A3 / (6 * (2 * 10_792 + 506))
    assert contents.solvent_fraction == pytest.approx(1 - 1.23 / matthews, abs=0.01)
    assert 110 < contents.b_factor_A2 < 140


def test_listed_amplitudes_have_the_contents_of_the_model_that_scales_them():
    calculated = StructureFactors.from_model(DATA / "1hpv.pdb", d_min_A=4)
    listed = calculated.indices, calculated.at(calculated.indices, energy_eV=12400)

    def atoms_of(amplitudes):
        return amplitudes._native_contents().material.atoms_per_A3

    scaled = StructureFactors(*listed, scale_to_model=DATA / "1hpv.pdb")
    assert atoms_of(scaled) == atoms_of(calculated) != Contents().material.atoms_per_A3
    assert atoms_of(StructureFactors(*listed)) == Contents().material.atoms_per_A3


def test_a_small_molecule_has_its_listed_atoms_and_no_solvent(tmp_path):
    cell = "".join(f"_cell_length_{axis} 5.64\n" for axis in "abc")
    cell += "".join(f"_cell_angle_{angle} 90\n" for angle in ("alpha", "beta", "gamma"))
    columns = ("label", "type_symbol", "fract_x", "fract_y", "fract_z", "U_iso_or_equiv")
    (path := tmp_path / "salt.cif").write_text(
        f"data_salt\n{cell}_space_group_name_H-M_alt 'F m -3 m'\nloop_\n"
        + "".join(f"_atom_site_{name}\n" for name in columns)
        + "Na1 Na 0 0 0 0.02\nCl1 Cl 0.5 0.5 0.5 0.02\n"
    )
    contents = StructureFactors.from_model(path, d_min_A=1)._native_contents()
    assert contents.material.atoms_per_A3 == pytest.approx({11: 4 / 5.64**3, 17: 4 / 5.64**3})
    assert contents.b_factor_A2 == pytest.approx(8 * np.pi**2 * 0.02)
