"""Models as people and programs write them give the right amplitudes, or a word of why not."""

import logging

import gemmi
import numpy as np
import pytest

from exabragg import InputError, InputWarning, Sites, StructureFactors
from norms import error

ENERGY = 12400.0
CRYST1 = "CRYST1   20.000   20.000   30.000  90.00  90.00  90.00 {}\n"
ATOMS = """\
ATOM      1  N   GLY A   1       3.000   3.100   3.000  1.00 15.00           N
ATOM      2  CA  GLY A   1       4.400   3.300   3.200  1.00 15.00           C
ATOM      3  C   GLY A   1       5.000   4.600   3.800  1.00100.00           C
ATOM      4  HG  SER A   2       4.400   5.600   4.000  1.00 15.00           H
HETATM    5 SE   MSE A   3       1.400   7.600   6.000  0.90 15.00          SE
HETATM    6 CA    CA A   4       8.400   1.600   2.000  1.00 15.00          CA
HETATM    7 FE1  FES A   5       2.400   8.600   1.000  1.00 15.00          FE
"""
MODEL = CRYST1.format("P 1") + ATOMS


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "model").write_text(text)
        return StructureFactors.from_model(tmp_path / "model", **{"d_min_A": 3} | options)

    return read


def assert_same(found, expected):
    values = [each.at(expected.indices, energy_eV=ENERGY) for each in (found, expected)]
    assert error(*values) < 1e-5


def direct_sum(triplets, indices):
    """Of ATOMS, without solvent."""
    structure = gemmi.read_pdb_string(MODEL)
    stol2 = structure.cell.calculate_1_d2_array(indices.copy()) / 4
    total = 0
    for atom in (place.atom for place in structure[0].all()):
        f = np.array([atom.element.it92.calculate_sf(s) for s in stol2.tolist()])
        f = f + complex(*gemmi.cromer_liberman(atom.element.atomic_number, ENERGY))
        for triplet in triplets:
            x = gemmi.Op(triplet).apply_to_xyz(structure.cell.fractionalize(atom.pos).tolist())
            total += atom.occ * f * np.exp(2j * np.pi * indices @ x - atom.b_iso * stol2)
    return np.abs(total)


def triplets_of(symbol):
    return [operator.triplet() for operator in gemmi.SpaceGroup(symbol).operations()]


def remark_290(triplets):
    return "".join(f"REMARK 290    {n:4}555   {t.upper()}\n" for n, t in enumerate(triplets, 1))


def smtry(triplets):
    matrices = np.array([gemmi.Op(triplet).float_seitz() for triplet in triplets])
    return "".join(
        f"REMARK 290   SMTRY{i + 1}{n:4}{a:10.6f}{b:10.6f}{c:10.6f}{t * (20, 20, 30)[i]:15.5f}\n"
        for n, matrix in enumerate(matrices, 1)
        for i, (a, b, c, t) in enumerate(matrix[:3])
    )


def as_mmcif(text, more=""):
    structure = gemmi.read_pdb_string(text)
    structure.setup_entities()
    return structure.make_mmcif_document().as_string() + more


@pytest.mark.parametrize("symbol", ["I 41/a:1", "I 41/a:2", "P n n n:2"])
def test_the_operators_choose_the_origin(read, symbol):
    triplets, bare = triplets_of(symbol), CRYST1.format(symbol[:-2]) + ATOMS
    listed = "\n".join(["loop_", "_space_group_symop.operation_xyz", *triplets, ""])
    hall = f"_space_group.name_Hall '{gemmi.SpaceGroup(symbol).hall}'\n"
    for text, options in [
        (remark_290(triplets) + bare, {}),
        (remark_290(triplets) + bare, {"space_group": symbol[:-2]}),
        (smtry(triplets) + bare, {}),
        (as_mmcif(bare, listed), {}),
        (as_mmcif(bare, hall), {}),
        (bare, {"space_group": symbol}),
    ]:
        found = read(text, d_min_A=5, solvent_e_per_A3=0, **options)
        assert found.space_group == symbol
    assert error(found._amplitudes_at(ENERGY), direct_sum(triplets, found.indices)) < 1e-4
    with pytest.raises(InputError, match=f"two origins.*'{symbol[:-2]}:2'"):
        read(bare, d_min_A=5)


def test_a_setting_without_a_symbol(read):
    triplets = ["x,y,z", "-x+1/2,y+1/2,-z+1/4"]
    text = remark_290(triplets) + CRYST1.format("P 1 21 1") + ATOMS
    found = read(text, d_min_A=5, solvent_e_per_A3=0)
    assert error(found._amplitudes_at(ENERGY), direct_sum(triplets, found.indices)) < 1e-4


def test_an_edited_symbol_goes_before_the_operators(read):
    with pytest.warns(InputWarning, match="names P 1, but lists the operators of P 21 21 21"):
        assert read(remark_290(triplets_of("P 21 21 21")) + MODEL).space_group == "P 1"


@pytest.mark.parametrize("align", [str, lambda name: name.strip().ljust(4), str.strip])
def test_elements_come_from_names_and_residues(read, align):
    atoms = (line[:12] + align(line[12:16]).rjust(4) + line[16:66] for line in ATOMS.splitlines())
    assert_same(read(CRYST1.format("P 1") + "\n".join([*atoms, ""])), read(MODEL))


def test_an_ambiguous_name_is_announced(read):
    lines = MODEL.replace(" N   GLY", "N    LIG").replace(" CA  GLY", "CA   LIG").splitlines()
    with pytest.warns(InputWarning, match="took CA of LIG as Ca: write the elements"):
        read("".join(f"{line[:66]}\n" for line in lines))


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("ATOM      2 ", " ATOM      2 ", 3),
        ("ATOM      2 ", "ATOM       2 ", 3),
        ("ATOM      2 ", "\x1b[32mATOM      2 ", 3),
        ("ATOM      3 ", "ATOM     3 ", 4),
        ("HETATM    5 ", "HETATM   5 ", 6),
        ("  4.400   3.300", "\t4.400\t3.300", 3),
        ("   4.400   3.300", "   4,400   3,300", 3),
        ("   4.400   3.300", "********   3.300", 3),
        (" CA  GLY", " Cα  GLY", 3),
        ("          SE", "           SE", 6),
        ("          FE", "         FE", 8),
        ("CRYST1   20.000", "CRYST1    20.000", 1),
    ],
)
def test_shifted_columns_are_refused(read, old, new, line):
    with pytest.raises(InputError, match=f"model, line {line}: .* shifted or damaged"):
        read(MODEL.replace(old, new))


def test_other_decimals_within_the_columns_are_read(read):
    loose = MODEL.replace(
        "   4.400   3.300   3.200  1.00 15.00", "     4.4  3.3000     3.2     1  15.0"
    )
    assert_same(read(loose), read(MODEL))


def test_atoms_that_do_not_scatter_get_a_word(read, caplog):
    with pytest.raises(InputError, match="every atom has occupancy 0"):
        read(MODEL.replace("  1.00 ", "  0.00 ").replace("0.90", "0.00").replace("1.001", "0.001"))
    with pytest.warns(InputWarning, match="all atoms Ca have occupancy 0"):
        read(MODEL.replace("2.000  1.00", "2.000  0.00"))
    with caplog.at_level(logging.INFO, "exabragg"):
        read(MODEL.replace("3.200  1.00", "3.200  0.00"))
    assert "1 of 7 atoms have occupancy 0" in caplog.text


def test_a_blank_occupancy_is_1(read):
    expected = read(MODEL)
    with pytest.warns(InputWarning, match="first in line 2, have no occupancy; 1 is used"):
        assert_same(read(MODEL.replace("  1.00 15", "       15")), expected)
    with pytest.warns(InputWarning, match=r"1 atoms have no _atom_site\.occupancy"):
        read(as_mmcif(MODEL).replace(" 0.9 ", " ? "))


def test_atoms_that_would_never_be_read_are_refused(read):
    with pytest.raises(InputError, match=r"7 atoms from line 10 on .* remove that END"):
        read(f"{MODEL}END\n{ATOMS}")
    block = as_mmcif(MODEL)
    with pytest.raises(InputError, match="atoms in 2 blocks"):
        read(block + block.replace("data_", "data_second", 1))
    assert_same(read("data_global\n_audit.creation_method none\n" + block), read(MODEL))
    with pytest.raises(InputError, match=r"7 atoms cannot be read.*label_alt_id"):
        read(block.replace("label_alt_id", "other"))


@pytest.mark.parametrize("d_min", [2, 2.5, 4, 10 / 3, 5])
def test_reflections_on_the_limit_are_kept(read, d_min):
    box = np.stack(np.meshgrid(*[range(-15, 16)] * 3), axis=-1).reshape(-1, 3)
    # In whole numbers: 3600 / d² = 9 h² + 9 k² + 4 l².
    inside = np.count_nonzero(box**2 @ (9, 9, 4) <= round(3600 / d_min**2))
    assert len(read(MODEL, d_min_A=d_min, solvent_e_per_A3=0).indices) == inside - 1


SMALL = """\
data_global
_journal_year 2001
data_salt
_cell_length_a 9.123(2)
_cell_length_b 7.5(1)
_cell_length_c 8.25
_cell_angle_alpha 90
_cell_angle_beta 104.5(3)
_cell_angle_gamma 90
_symmetry_space_group_name_H-M 'C 1 2/c 1'
loop_
_atom_site_label
_atom_site_type_symbol
_atom_site_fract_x
_atom_site_fract_y
_atom_site_fract_z
_atom_site_U_iso_or_equiv
_atom_site_occupancy
Fe1 Fe3+ 0 0 0 0.02 1
Cl1 Cl 0 0.3123(4) 0.25 0.03 0.6
CA C 0.21 0.12 0.07 0.025(1) 1
O1 O2- 0.015 0.65 0.25 0.04 0.5
loop_
_atom_site_aniso_label
{tags}
CA {values}
"""


def small(kind="U", factor=1):
    tags = "\n".join(f"_atom_site_aniso_{kind}_{ij}" for ij in (11, 22, 33, 23, 13, 12))
    values = factor * np.array([0.03, 0.02, 0.04, 0.004, 0.011, -0.006])
    return SMALL.format(tags=tags, values=" ".join(map(str, values)))


def test_a_small_molecule_matches_gemmis_direct_sum(read):
    """Its sites lie on a centre, partly filled on an axis, in general, and split by an axis."""
    structure = gemmi.make_small_structure_from_block(gemmi.cif.read_string(small())[1])
    structure.change_occupancies_to_crystallographic(0.1)
    for site in structure.sites:
        site.charge = 0
    flat = Sites(selection="*", energies_eV=[1e4, 2e4], f_prime=[0, 0], f_double_prime=[0, 0])
    calculator = gemmi.StructureFactorCalculatorX(structure.cell)
    dotted = small().replace("_site_aniso_", "_site_aniso.").replace("_cell_", "_cell.")
    for text in (small(), small("B", 8 * np.pi**2), dotted):
        found = read(text, d_min_A=0.9, sites=flat)
        sums = [calculator.calculate_sf_from_small_structure(structure, h) for h in found.indices]
        assert error(found._amplitudes_at(ENERGY), np.abs(sums)) < 1e-4
    assert found.space_group == "C 1 2/c 1"


def test_a_small_molecule_keeps_its_fractions_in_another_cell(read):
    cell = (9.5, 7.5, 8.25, 90, 104.5, 90)
    isotropic = small()[: small().rindex("loop_")]
    assert_same(read(isotropic, unit_cell=cell), read(isotropic.replace("9.123(2)", "9.5")))


@pytest.mark.parametrize(
    ("old", "new", "options", "message"),
    [
        ("0.21", "0,21", {}, "_atom_site_fract_x = '0,21': give a number"),
        ("0.21", "?", {}, "CA has position"),
        ("_cell_length_a", "_other", {}, "no cell"),
        ("", "", {"solvent_b_factor_A2": 30}, "no use for a small molecule"),
    ],
)
def test_faults_of_a_small_molecule_are_named(read, old, new, options, message):
    with pytest.raises(InputError, match=message):
        read(small().replace(old, new), **options)


def ensemble(occupancies, shift_A=0.4):
    """Copies of ATOMS, each further along x, as models; and the same atoms as a single model."""
    copies = [
        "".join(
            f"{line[:30]}{float(line[30:38]) + n * shift_A:8.3f}{line[38:54]}"
            f"{occupancy:6.2f}{line[60:]}\n"
            for line in ATOMS.splitlines()
        )
        for n, occupancy in enumerate(occupancies)
    ]
    models = "".join(f"MODEL     {n:4}\n{atoms}ENDMDL\n" for n, atoms in enumerate(copies, 1))
    return [CRYST1.format("P 21 21 21") + each for each in (models, "".join(copies))]


@pytest.mark.parametrize(
    ("written", "meant"),
    [((0.7, 0.3), (0.7, 0.3)), ((0.17,) * 6, (0.17,) * 6), ((1,) * 4, (0.25,) * 4)],
)
def test_the_models_of_an_ensemble_make_one_crystal(read, written, meant):
    expected = read(ensemble(meant)[1])
    assert_same(read(ensemble(written)[0]), expected)
    assert_same(read(as_mmcif(ensemble(written)[0])), expected)


@pytest.mark.parametrize(("count", "written"), [(8, 0.12), (8, 0.13), (40, 0.03), (70, 0.01)])
def test_the_rounding_of_an_ensembles_occupancies_is_undone(read, count, written):
    assert_same(read(ensemble([written] * count, 0)[0]), read(ensemble([1], 0)[0]))


@pytest.mark.parametrize(("occupancies", "shift_A"), [((0.8, 0.8), 0.4), ((1, 1), 9)])
def test_models_that_are_no_ensemble_are_refused(read, occupancies, shift_A):
    with pytest.raises(InputError, match=r"holds 2 models.*give one model"):
        read(ensemble(occupancies, shift_A)[0])


DIAMOND = """\
data_diamond
_cell_length_a 3.567
_cell_length_b 3.567
_cell_length_c 3.567
_space_group_name_H-M_alt 'F d -3 m'
{items}
loop_
_atom_site_label
_atom_site_U_iso_or_equiv
_atom_site_fract_x
_atom_site_fract_y
_atom_site_fract_z
{tag}
C1 0.002 {x} {x} {x} {value}
"""


@pytest.mark.parametrize(("origin", "x"), [(1, 0), (2, 0.125)])
def test_what_a_file_says_of_its_atoms_chooses_the_origin(read, origin, x):
    nothing = {"items": "", "tag": "", "value": "", "x": x}
    for clue in [
        {"items": f"_space_group_IT_coordinate_system_code {origin}"},
        {"items": "_chemical_formula_sum C2\n_cell_formula_units_Z 4"},
        {"tag": "_atom_site_symmetry_multiplicity", "value": 8},
        {"tag": "_atom_site_symmetry_multiplicity", "value": 24},
        {"tag": "_atom_site_Wyckoff_symbol", "value": "8a"},
    ]:
        found = read(DIAMOND.format(**nothing | clue), d_min_A=0.8)
        assert found.space_group == f"F d -3 m:{origin}"
        strong, forbidden = found.at([(2, 2, 0), (2, 2, 2)], energy_eV=ENERGY)
        assert strong == pytest.approx(15.3, abs=0.5)
        assert forbidden < 1e-3
    with pytest.raises(InputError, match="two origins"):
        read(DIAMOND.format(**nothing))
