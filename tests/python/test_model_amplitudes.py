"""Amplitudes from atomic models, against a direct sum over atoms."""

import gzip
import json
import pickle

import gemmi
import numpy as np
import pytest

from exabragg import (
    Beam,
    Crystal,
    Detector,
    InputError,
    InputWarning,
    Panel,
    Simulator,
    Sites,
    StructureFactors,
)
from norms import error

ENERGY = 7300.0


def atom(name, element, position, occupancy=1.0, b=15.0, u=None, altloc="\0"):
    made = gemmi.Atom()
    made.name, made.element, made.altloc = name, gemmi.Element(element), altloc
    made.pos, made.occ, made.b_iso = gemmi.Position(*position), occupancy, b
    if u is not None:
        made.aniso = gemmi.SMat33f(*u)
    return made


def structure_of(atoms, cell=(14, 17, 19, 90, 90, 90), group="P 1"):
    residue, chain, model = gemmi.Residue(), gemmi.Chain("A"), gemmi.Model(1)
    residue.name, residue.seqid = "LIG", gemmi.SeqId("1")
    for each in atoms:
        residue.add_atom(each)
    chain.add_residue(residue)
    model.add_chain(chain)
    structure = gemmi.Structure()
    structure.add_model(model)
    structure.cell, structure.spacegroup_hm = gemmi.UnitCell(*cell), group
    return structure


def random_atoms(seed):
    rng = np.random.default_rng(seed)
    u = (0.2, 0.1, 0.3, 0.05, -0.04, 0.03)
    return [
        atom(
            f"{e.upper()}{i}",
            e,
            rng.uniform(-9, 9, 3),
            0.9,
            rng.uniform(0, 60),
            u if i % 3 else None,
        )
        for i, e in enumerate(["C", "Fe", "Fe", "N", "O", "S", "H", "Yb"])
    ]


def direct_sum(path, indices, energy=ENERGY, corrections=None):
    """Σ occupancy (f₀ + f' + i f") T exp(2πi H·x) over every atom and symmetry operator."""
    structure = gemmi.read_structure(str(path))
    fractional = np.array(structure.cell.frac.mat.tolist())
    stol2 = ((indices @ fractional) ** 2).sum(axis=1) / 4
    operators = np.array([op.float_seitz() for op in structure.find_spacegroup().operations()])
    turned = indices @ operators[:, :3, :3]
    shifts = operators[:, :3, 3] @ indices.T
    vectors = turned @ fractional
    total = np.zeros(len(indices), complex)
    for place in structure[0].all():
        each, table = place.atom, place.atom.element.it92
        f = table.c + np.exp(-np.outer(stol2, table.b)) @ table.a
        default = complex(*gemmi.cromer_liberman(each.element.atomic_number, energy))
        f = f + (corrections or {}).get(each.name, default)
        u = np.eye(3) * each.b_iso / (8 * np.pi**2)
        if each.aniso.nonzero():
            u = np.array(each.aniso.as_mat33().tolist())
        damping = -2 * np.pi**2 * ((vectors @ u) * vectors).sum(axis=2)
        turns = turned @ structure.cell.fractionalize(each.pos).tolist() + shifts
        total += each.occ * f * np.exp(damping + 2j * np.pi * turns).sum(axis=0)
    return total


def dry(path, d_min_A=1.5, **options):
    return StructureFactors.from_model(path, d_min_A=d_min_A, solvent_e_per_A3=0, **options)


@pytest.fixture
def save(tmp_path):
    def save(structure, name="model.pdb"):
        path = tmp_path / name
        if name.endswith(".cif"):
            structure.setup_entities()
            structure.make_mmcif_document().write_file(str(path))
        else:
            structure.write_pdb(str(path))
        return path

    return save


@pytest.fixture
def small(save):
    return save(structure_of(random_atoms(0), group="P 21 21 21"))


@pytest.mark.parametrize("name", ["model.pdb", "model.cif"])
@pytest.mark.parametrize(
    ("group", "cell"),
    [
        ("P 1", (9, 11, 13, 70, 105, 115)),
        ("P -1", (3, 4, 5, 80, 95, 100)),
        ("C 1 2 1", (19, 11, 13, 90, 112, 90)),
        ("P 43 21 2", (14, 14, 9, 90, 90, 90)),
        ("P 61 2 2", (11, 11, 21, 90, 90, 120)),
        ("R 3:H", (15, 15, 19, 90, 90, 120)),
        ("R 3:R", (11, 11, 11, 75, 75, 75)),
        ("F 41 3 2", (17, 17, 17, 90, 90, 90)),
    ],
)
def test_every_reflection_matches_a_direct_sum(save, group, cell, name):
    path = save(structure_of(random_atoms(len(group)), cell, group), name)
    found = dry(path, 1.51)
    sphere = gemmi.make_miller_array(
        gemmi.UnitCell(*cell), gemmi.SpaceGroup("P 1"), 1.51, unique=False
    )
    expected = np.abs(direct_sum(path, sphere))
    listed = set(map(tuple, found.indices))
    assert len(listed) == len(found.indices)
    assert listed <= set(map(tuple, sphere)) - {(0, 0, 0)}
    assert error(found.at(sphere, energy_eV=ENERGY), expected) < 1e-4
    assert (found.space_group, found.unit_cell) == (group, cell)


@pytest.mark.parametrize(
    ("name", "energy"), [("1m2a.pdb", 7120.0), ("4bs7.pdb", 9500.0), ("4CUP.cif", 6000.0)]
)
def test_real_models_and_their_anomalous_differences(inputs, name, energy):
    found = dry(inputs / name, 1.7)
    rows = np.random.default_rng(1).choice(len(found.indices), 100)
    np.testing.assert_array_equal(found.indices[-1 - rows], -found.indices[rows])
    rows = np.concatenate([rows, -1 - rows])
    expected = np.abs(direct_sum(inputs / name, found.indices[rows], energy)).reshape(2, -1)
    amplitudes = found._amplitudes_at(energy)[rows].reshape(2, -1)
    assert error(amplitudes, expected) < 2e-5
    assert error(np.subtract(*amplitudes), np.subtract(*expected)) < 1e-3


def test_cctbx_agrees_on_amplitudes_anomalous_signs_and_solvent(inputs, dials):
    script = """
import json, sys, iotbx.pdb, mmtbx.masks
from cctbx.array_family import flex
crystal = iotbx.pdb.input(sys.argv[1]).xray_structure_simple()
crystal.scattering_type_registry(table="it1992")
for site in crystal.scatterers():
    if site.element_symbol() == "Fe":
        site.fp, site.fdp = -5, 4
f = crystal.structure_factors(anomalous_flag=True, d_min=4, algorithm="direct").f_calc()
options = mmtbx.masks.mask_master_params.extract()
options.step = 0.4
mask = mmtbx.masks.manager(f, crystal, mask_params=options).shell_f_masks()[0].data()
wet = f.data() + 0.35 * flex.exp(-46 * f.d_star_sq().data() / 4) * mask
print(json.dumps([list(f.indices()), list(flex.abs(f.data())), list(flex.abs(wet))]))
"""
    path = inputs / "1m2a.pdb"
    indices, without, with_solvent = json.loads(dials("python", "-c", script, path))
    flat = {"energies_eV": [7000, 8000]}
    sites = [
        Sites(selection="[Fe]", f_prime=[-5, -5], f_double_prime=[4, 4], **flat),
        Sites(selection="[!Fe]", f_prime=[0, 0], f_double_prime=[0, 0], **flat),
    ]

    def amplitudes(found):
        by_index = dict(zip(map(tuple, found.indices), found._amplitudes_at(ENERGY), strict=True))
        return np.array([by_index[tuple(h)] for h in indices])

    assert error(amplitudes(dry(path, 4, sites=sites)), without) < 1e-4
    # The two programs lay their masks on different grids.
    wet = amplitudes(StructureFactors.from_model(path, d_min_A=4, sites=sites))
    assert error(wet, with_solvent) < 0.15 * error(np.array(without), with_solvent)


def test_ncs_copies_are_added_with_turned_displacements(save):
    structure = structure_of(random_atoms(2), (25, 27, 29, 90, 90, 90))
    turn = gemmi.Transform(gemmi.Mat33([[0, -1, 0], [1, 0, 0], [0, 0, 1]]), gemmi.Vec3(3, 1, 5))
    copy = structure.clone()
    copy[0].transform_pos_and_adp(turn)
    first, second = save(structure, "first.pdb"), save(copy, "second.pdb")
    structure.ncs.append(gemmi.NcsOp(turn, "2", False))
    sites = Sites(
        selection="//A/*/FE1", energies_eV=[7e3, 8e3], f_prime=[-8, -8], f_double_prime=[1, 1]
    )
    found = dry(save(structure), 3, sites=sites)
    expected = sum(direct_sum(p, found.indices, ENERGY, {"FE1": -8 + 1j}) for p in (first, second))
    assert error(found._amplitudes_at(ENERGY), np.abs(expected)) < 1e-4


@pytest.mark.parametrize("occupancy", [0.5, 1])
def test_an_atom_on_a_twofold_axis_counts_once(save, occupancy):
    found = dry(save(structure_of([atom("S", "S", (0, 2, 0), occupancy)], group="P 1 2 1")))
    alone = direct_sum(save(structure_of([atom("S", "S", (0, 2, 0))])), found.indices)
    assert error(found._amplitudes_at(ENERGY), np.abs(alone)) < 1e-4


def test_alternate_conformers_and_extreme_b_factors(save):
    atoms = [
        atom("S", "S", (1, 2, 3), 0.3, b=0, altloc="A"),
        atom("S", "S", (2, 2, 4), 0.7, b=900, altloc="B"),
        atom("O", "O", (5, 1, 0), 0),
    ]
    path = save(structure_of(atoms))
    for d_min in (0.9, 8):
        found = dry(path, d_min)
        assert error(found._amplitudes_at(ENERGY), np.abs(direct_sum(path, found.indices))) < 1e-4


def test_scale_records_of_another_frame_are_followed(small, tmp_path):
    scale = [[0, 1 / 14, 0, 0.1], [0, 0, 1 / 17, 0.2], [1 / 19, 0, 0, 0.3]]
    records = "".join(
        f"SCALE{i}    {a:10.6f}{b:10.6f}{c:10.6f}     {shift:10.5f}\n"
        for i, (a, b, c, shift) in enumerate(scale, 1)
    )
    path = tmp_path / "turned.pdb"
    path.write_text(
        small.read_text().replace("HETATM", "ATOM  ").replace("ATOM", records + "ATOM", 1)
    )
    found = dry(path)
    assert error(found._amplitudes_at(ENERGY), dry(small)._amplitudes_at(ENERGY)) > 0.1
    assert error(found._amplitudes_at(ENERGY), np.abs(direct_sum(path, found.indices))) < 1e-4


def test_sites_and_an_overall_b_factor(small):
    sites = [
        Sites(
            selection="//*/*/FE1", energies_eV=[7200, 7400], f_prime=[-9, -7], f_double_prime=[1, 5]
        ),
        Sites(selection="[S,N]", energies_eV=[7200, 7400], f_prime=[1, 1], f_double_prime=[2, 2]),
    ]
    found = dry(small, sites=sites, b_factor_A2=12)
    assert [group.name for group in found._groups] == ["//*/*/FE1", "[S,N]", "C", "O", "Fe", "Yb"]
    expected = direct_sum(
        small, found.indices, ENERGY, {"FE1": -8 + 3j, "S5": 1 + 2j, "N3": 1 + 2j}
    )
    expected *= np.exp(-12 * ((found.indices / [14, 17, 19]) ** 2).sum(axis=1) / 4)
    assert error(found._amplitudes_at(ENERGY), np.abs(expected)) < 1e-4
    copy = pickle.loads(pickle.dumps(found))
    np.testing.assert_array_equal(copy._amplitudes_at(ENERGY), found._amplitudes_at(ENERGY))
    with pytest.raises(InputError, match="7200 to 7400"):
        found._amplitudes_at(7100)


def test_an_image_across_an_edge_is_that_of_direct_sums(small):
    model, energies = dry(small, 2), np.array([7090, 7111, 7113, 7140])
    sums = [np.abs(direct_sum(small, model.indices, energy)) for energy in energies]
    panel = Panel(
        origin_mm=(-32, -32, -30),
        fast_axis=(1, 0, 0),
        slow_axis=(0, 1, 0),
        pixel_size_mm=1,
        size=(64, 64),
    )
    beam = Beam(wavelengths_A=gemmi.hc / energies, fluence_per_m2=1e24)
    crystal = Crystal(unit_cell=model.unit_cell, rotation_deg=(10, 20, 30), cells=(4, 4, 4))

    def image(amplitudes):
        return np.asarray(Simulator(Detector([panel]), amplitudes).render(beam, crystal))

    expected = image(StructureFactors(model.indices, np.transpose(sums)))
    assert error(image(model), expected) < 1e-4
    assert error(image(StructureFactors(-model.indices, np.transpose(sums))), expected) > 1e-2


def test_bulk_solvent_is_a_hole_in_a_flat_density(save):
    """Round one atom the mask is a sphere of the atom's radius plus probe minus shrink."""
    path = save(structure_of([atom("C", "C", (0, 0, 0))], (20, 20, 20, 90, 90, 90)))
    options = {"solvent_e_per_A3": 0.4, "solvent_b_factor_A2": 30}
    wet = StructureFactors.from_model(path, d_min_A=0.6, **options)
    low = np.abs(wet.indices).sum(axis=1) <= 3
    hole = (wet._parts - dry(path, 0.6)._parts)[low, 0]
    s = np.linalg.norm(wet.indices[low], axis=1) / 20
    radius = 1.775 + 1.1 - 0.9
    t = 2 * np.pi * s * radius
    sphere = 4 * np.pi * radius**3 * (np.sin(t) - t * np.cos(t)) / t**3
    assert error(hole, -0.4 * np.exp(-30 * s**2 / 4) * sphere) < 0.15


def test_a_dense_small_cell_has_no_solvent(save):
    atoms = [atom("NA", "Na", (0, 0, 0), b=1), atom("CL", "Cl", (2.82, 0, 0), b=1)]
    salt = StructureFactors.from_model(
        save(structure_of(atoms, (5.64, 5.64, 5.64, 90, 90, 90), "F m -3 m")), d_min_A=1
    )
    by_index = dict(zip(map(tuple, salt.indices), salt._amplitudes_at(1e5), strict=True))
    stol2 = 1 / 5.64**2
    expected = 4 * sum(gemmi.Element(e).it92.calculate_sf(stol2) for e in ("Na", "Cl"))
    assert by_index[2, 0, 0] == pytest.approx(expected * np.exp(-stol2), rel=2e-3)


def test_saved_forms_of_a_model_read_alike(small, tmp_path):
    expected = dry(small, 3)._parts
    text = small.read_text()
    text = text[text.index("CRYST1") :]
    (tmp_path / "windows.ent").write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode())
    (tmp_path / "packed.pdb.gz").write_bytes(gzip.compress(text.encode()))
    for name in ("windows.ent", "packed.pdb.gz"):
        np.testing.assert_array_equal(dry(tmp_path / name, 3)._parts, expected)


def test_a_model_without_symmetry_asks_for_it(small):
    expected = dry(small, 3)._parts
    small.write_text(small.read_text().replace("CRYST1", "REMARK"))
    with pytest.raises(InputError, match=r"no cell.*unit_cell"):
        dry(small, 3)
    cell = (14, 17, 19, 90, 90, 90)
    with pytest.raises(InputError, match="space_group"):
        dry(small, 3, unit_cell=cell)
    np.testing.assert_array_equal(dry(small, 3, unit_cell=cell, space_group=19)._parts, expected)


def test_a_truncated_model_is_noticed(small):
    text = "HEADER\n" + small.read_text()
    end = text.rindex("\nANISOU")
    small.write_text(text[: end - 17])
    with pytest.raises(InputError, match="cut short"):
        dry(small)
    small.write_text(text[: end + 1])
    with pytest.warns(InputWarning, match="no END"):
        dry(small)
    small.write_text(text[: end + 1].replace("HEADER\n", "HEADER\nSEQRES   1 A    1  GLY\n"))
    with pytest.raises(InputError, match=r"cut short.*no END"):
        dry(small)


def selected(*selections):
    table = {"energies_eV": [1, 2], "f_prime": [0, 0], "f_double_prime": [0, 0]}
    return {"sites": [Sites(selection=each, **table) for each in selections]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"d_min_A": 0}, "d_min_A"),
        ({"d_min_A": np.nan}, "d_min_A"),
        ({"d_min_A": 50}, "no reflection"),
        ({"unit_cell": (9e3, 9e3, 9e3, 90, 90, 90)}, "GB of memory"),
        ({"unit_cell": (9, 9, 9, 120, 120, 120)}, "enclose a volume"),
        ({"space_group": "P 6"}, "does not have the symmetry"),
        ({"space_group": "Q 7"}, "space_group"),
        ({"space_group": 231}, "space_group"),
        ({"solvent_e_per_A3": -1}, "solvent_e_per_A3"),
        ({"b_factor_A2": -1e4}, "b_factor_A2"),
        ({"b_factor_A2": np.nan}, "b_factor_A2"),
        ({"sites": "[Fe]"}, "exabragg.Sites"),
        (selected("FE1"), "matches no atom"),
        (selected("[Fe]", "//*/*/FE1"), "share FE1"),
    ],
)
def test_wrong_options_are_named(small, options, message):
    with pytest.raises(InputError, match=message):
        StructureFactors.from_model(small, **{"d_min_A": 2} | options)


def test_real_tables_of_corrections(inputs):
    henke = Sites.from_file(inputs / "fe.nff", selection="[Fe]")
    oxidised = Sites.from_file(inputs / "pf-rd-ox_fftkk.out", selection="//*/*/FE1")
    assert henke.f_prime.min() > -30
    assert henke._group.at(8048) == pytest.approx(
        complex(*gemmi.cromer_liberman(26, 8048)), abs=0.1
    )
    assert oxidised._group.at(1007) == pytest.approx(-2.81223119888 + 8.52503033764j)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("table.dat", "7000 -2 0.5\n8000 -1 3\n"),
        ("falling.dat", "E f1 f2\n8000 -1 3\n7000 -2 0.5\n"),
        ("fe.nff", "E(eV)\tf1\tf2\n10 -9999. 1\n7000 24 0.5\n8000 25 3\n"),
        ("renamed.txt", " fe, Z=26, (Energy (eV),f1,f2)\n7000 24 0.5\n8000 25 3\n"),
    ],
)
def test_tables_of_corrections(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    sites = Sites.from_file(tmp_path / name, selection="[Fe]")
    assert sites.energies_eV.tolist() == [7000, 8000]
    assert (sites.f_prime.tolist(), sites.f_double_prime.tolist()) == ([-2, -1], [0.5, 3])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("7 -2 0.5\n8 -1 3\n", "keV"),
        ("7000 0.5 -2\n8000 3 -1\n", "second column"),
        ("7000 -2 0.5\n8000 -1 3\n8000 -1 4\n", "line 3.*again"),
        ("7000 -2 0.5\n", "two energies"),
        ("E f1 f2\n7000 24 0.5\n8000 25 3\n", "Z=26"),
        ("7000 24 0.5\n8000 25 3\n", "seems to include Z"),
    ],
)
def test_doubtful_tables_of_corrections_are_refused(tmp_path, text, message):
    (tmp_path / "table.dat").write_text(text)
    with pytest.raises(InputError, match=message):
        Sites.from_file(tmp_path / "table.dat", selection="[Fe]")
