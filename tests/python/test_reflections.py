"""Amplitudes from text, MTZ, SF-mmCIF, Miller arrays and NumPy arrays."""

import gzip
import json
import logging
import pickle
from types import SimpleNamespace

import gemmi
import numpy as np
import pytest

from exabragg import InputError, InputWarning, StructureFactors
from exabragg._job.base import parse
from exabragg._job.structure_factors import StructureFactorsTable

CELL = (10, 20, 30, 90, 90, 90)
NAN = np.nan
# In P 2 2 2 the first two are acentric and the third is centric.
ROWS = [(1, 2, 3), (2, 1, 1), (1, 2, 0)]


def table(found, source=0):
    values = found._amplitudes_at(8000, source).tolist()
    return dict(zip(map(tuple, found.indices.tolist()), values, strict=True))


def in_p222(plus, minus):
    """A twofold rotation changes two signs, so the product of the signs tells (+) from (-)."""
    signs = [np.array(s) * 2 - 1 for s in np.ndindex(2, 2, 2)]
    return {
        tuple((sign * h).tolist()): (p if sign.prod() > 0 else m)
        for h, p, m in zip(ROWS, plus, minus, strict=True)
        for sign in signs
        if not np.isnan(p)
    }


@pytest.fixture
def text(tmp_path):
    def text(content, name="f.hkl"):
        (tmp_path / name).write_text(content)
        return tmp_path / name

    return text


@pytest.fixture
def mtz(tmp_path):
    def mtz(columns):
        """From {"label type": values}."""
        file = gemmi.Mtz(with_base=True)
        file.spacegroup = gemmi.SpaceGroup("P 2 2 2")
        file.add_dataset("data")
        file.set_cell_for_all(gemmi.UnitCell(*CELL))
        for name in columns:
            file.add_column(*name.split())
        file.set_data(np.column_stack([ROWS, *columns.values()]).astype(np.float32))
        file.write_to_file(str(tmp_path / "f.mtz"))
        return tmp_path / "f.mtz"

    return mtz


def cif(tags, rows, name="one"):
    cell = zip(["length_a", "length_b", "length_c"], CELL, strict=False)
    lines = [f"data_{name}", *(f"_cell.{tag} {value}" for tag, value in cell)]
    lines += [f"_cell.angle_{angle} 90" for angle in ("alpha", "beta", "gamma")]
    lines += ["_symmetry.space_group_name_H-M 'P 2 2 2'", "loop_"]
    lines += [f"_refln.{tag}" for tag in f"index_h index_k index_l {tags}".split()]
    return "\n".join([*lines, *rows, ""])


@pytest.mark.parametrize(
    "content",
    [
        "1 2 3 4\n0 0 0 5\n1 2 3 4\n",
        "H,K,L,value\n1.0,2,3,4\n0,0,0,5\n",
        "F l k h\n4 3 2 1\n5 0 0 0\n",
        "# h k l F sigF\n1 2 3 4 0.1\n0 0 0 5 0.2\n",
        "h k l I\n1 2 3 16\n0 0 0 25\n",
        "h k l F^2\n1 2 3 16\n0 0 0 25\n",
    ],
)
def test_text_adds_nothing(text, content):
    found = StructureFactors.from_file(text(content))
    assert table(found) == {(1, 2, 3): 4, (0, 0, 0): 5}
    assert (found.unit_cell, found.space_group) == (None, None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("1 2 3 4\n1 2 4 -1\n", "line 2.*negative"),
        ("1 2 3 4\n1 2 4 nan\n", "line 2.*finite"),
        ("1 2 3 4\n\n1 2 3 5\n", "line 3.*again"),
        ("1 2 3.5 4\n", "line 1.*Miller"),
        ("1 2 99999 4\n", "line 1.*Miller"),
        ("1 2 3 4 0.1\n", "5 columns"),
        ("CRYST1   10.000\n", "structure_factors.model"),
    ],
)
def test_wrong_text_is_refused(text, content, message):
    with pytest.raises(InputError, match=rf"f\.hkl.*{message}"):
        StructureFactors.from_file(text(content))


def test_one_file_for_each_source(text):
    found = StructureFactors.from_file(
        [text("1 0 0 1\n2 0 0 2\n", "a"), text("-1 0 0 3\n1 0 0 4\n")]
    )
    found = pickle.loads(pickle.dumps(found))
    assert table(found, 0) == {(-1, 0, 0): 0, (1, 0, 0): 1, (2, 0, 0): 2}
    assert table(found, 1) == {(-1, 0, 0): 3, (1, 0, 0): 4, (2, 0, 0): 0}


@pytest.mark.parametrize("signs", [[1], [1, -1]])
def test_an_asymmetric_unit_is_refused_without_its_space_group(text, signs):
    unique = gemmi.make_miller_array(gemmi.UnitCell(*CELL), gemmi.SpaceGroup("P 2 2 2"), 1)
    path = text("".join("{} {} {} 7\n".format(*sign * h) for sign in signs for h in unique))
    with pytest.raises(InputError, match=r"asymmetric unit.*structure_factors\.space_group"):
        StructureFactors.from_file(path)
    sphere = gemmi.make_miller_array(
        gemmi.UnitCell(*CELL), gemmi.SpaceGroup("P 1"), 1, unique=False
    )
    assert table(StructureFactors.from_file(path, space_group="P222")) == {
        tuple(h): 7 for h in sphere.tolist()
    }


def test_lists_cut_to_the_ewald_sphere_get_no_warning(reference):
    assert all(len(StructureFactors.from_file(path).indices) for path in reference.glob("*/*.hkl"))


@pytest.mark.parametrize(
    ("columns", "column", "plus", "minus"),
    [
        ({"F F": [1, NAN, 3]}, None, [1, NAN, 3], [1, NAN, 3]),
        ({"I J": [4, -1, 9]}, None, [2, 0, 3], [2, 0, 3]),
        ({"I J": [4, 1, 9], "F F": [5, 6, 7], "FWT F": [1, 1, 1]}, None, [5, 6, 7], [5, 6, 7]),
        ({"F(+) G": [1, NAN, 3], "F(-) G": [2, 5, 0]}, None, [1, 5, 3], [2, 5, 3]),
        ({"F(-) G": [1, 4, 3], "F(+) G": [2, 5, 5]}, None, [2, 5, 4], [1, 4, 4]),
        (
            {"Iplus K": [1, 4, 9], "Iminus K": [4, 0, NAN], "S M": [1, 0, 0]},
            None,
            [1, 2, 3],
            [2, 2, 3],
        ),
        ({"F F": [5, 6, 7], "S Q": [1, 1, 1], "DANO D": [2, NAN, 1]}, None, [6, 6, 7], [4, 6, 7]),
        ({"F F": [5, 6, 7], "DANO D": [2, 1, 1]}, "F", [5, 6, 7], [5, 6, 7]),
        ({"FP F": [5, 6, 7], "FC F": [1, 2, 3]}, "fc", [1, 2, 3], [1, 2, 3]),
        ({"F(+) G": [1, 4, 3], "F(-) G": [2, 5, 3]}, "F(-)", [1, 4, 3], [2, 5, 3]),
        ({"A F": [1, 4, 3], "B F": [2, 5, 3]}, ["B", "A"], [2, 5, 3], [1, 4, 3]),
    ],
)
def test_mtz_columns(mtz, columns, column, plus, minus):
    found = StructureFactors.from_file(mtz(columns), column=column)
    assert table(found) == in_p222(plus, minus)
    assert (found.unit_cell, found.space_group) == (CELL, "P 2 2 2")


@pytest.mark.parametrize(
    ("names", "column", "message"),
    [
        (["FP F", "FC F"], None, "which column.*'FP'; 'FC'"),
        (["F1 F", "F2 F"], None, "'F1'; 'F2'"),
        (["IMEAN J", "FMODEL F"], None, "'IMEAN'; 'FMODEL'"),
        (["ANOM F"], None, "'ANOM'"),
        (["F F", "SIGF Q"], "SIGF", "no amplitudes or intensities 'SIGF'.*'F'"),
        (["PHI P"], None, "no column"),
    ],
)
def test_an_unclear_choice_lists_the_columns(mtz, names, column, message):
    with pytest.raises(InputError, match=message):
        StructureFactors.from_file(mtz(dict.fromkeys(names, (1, 2, 3))), column=column)


def test_sf_mmcif(text):
    pairs = cif("pdbx_F_plus pdbx_F_minus", ["1 2 3 1 2", "2 1 1 ? 5", "1 2 0 3 ."])
    by_rows = cif("intensity_meas", ["1 2 3 1", "-1 -2 -3 4", "2 1 1 25", "1 2 0 9"], "two")
    expected = in_p222([1, 5, 3], [2, 5, 3])
    path = text("\ufeff# A comment\n" + (pairs + by_rows).replace("\n", "\r\n"), "sf.ent")
    assert table(StructureFactors.from_file(path)) == expected
    assert table(StructureFactors.from_file(path, column="two/intensity_meas")) == expected
    packed = path.with_suffix(".gz")
    packed.write_bytes(gzip.compress(path.read_bytes()))
    assert table(StructureFactors.from_file(packed)) == expected
    with pytest.raises(InputError, match=r"no space group.*space_group"):
        StructureFactors.from_file(text(pairs.replace("_symmetry.", "_other.")))


def test_a_truncated_sf_mmcif_is_noticed(text):
    whole = cif("F_meas_au", ["1 2 3 10.5", "2 1 1 20.5"])
    with pytest.warns(InputWarning, match="cut short"):
        StructureFactors.from_file(text(whole[:-3]))
    with pytest.raises(InputError, match=r"cut short.*line \d+"):
        StructureFactors.from_file(text(whole[:-6]))
    archived = cif("F_meas_au", [f"1 2 {n} 10.5 " for n in range(1, 20)])
    with pytest.raises(InputError, match=r"cut short.*last row"):
        StructureFactors.from_file(text(archived[:-4]))


def test_a_truncated_mtz_is_refused(mtz):
    path = mtz({"F F": [1, 2, 3]})
    content = path.read_bytes()
    for length in range(1, content.index(b"END "), 13):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=r"f\.mtz"):
            StructureFactors.from_file(path)


@pytest.mark.parametrize(
    ("name", "taken", "labels"),
    [
        ("2PHY.pdb.mtz", "FMODEL", "FMODEL"),
        ("HEWL_SSAD_24IDC.mtz", "I(+),I(-)", "I(+)"),
        ("4bs7-sf.cif", "F_meas_au,pdbx_anom_difference", "F_meas_au"),
    ],
)
def test_real_files_expand_as_cctbx_expands_them(inputs, dials, caplog, name, taken, labels):
    script = """
import json, sys
from iotbx.reflection_file_reader import any_reflection_file
arrays = any_reflection_file(sys.argv[1]).as_miller_arrays()
array = next(a for a in arrays if sys.argv[2] in a.info().label_string())
array = array.resolution_filter(d_min=3).select_acentric()
if array.is_xray_intensity_array():
    array = array.customized_copy(data=array.data().set_selected(array.data() < 0, 0) ** 0.5)
array = array.amplitudes() if array.is_complex_array() else array
array = array.expand_to_p1()
print(json.dumps([list(array.indices()), list(array.data())]))
"""
    with caplog.at_level(logging.INFO, "exabragg"):
        found = table(StructureFactors.from_file(inputs / name, scale_factor=1))
    assert any("took" in message and message.endswith(taken) for message in caplog.messages)
    indices, expected = json.loads(dials("python", "-c", script, inputs / name, labels))
    signs = [1]
    if name.endswith(".cif"):  # cctbx gives the mean.
        signs = [1, -1]
    values = np.mean([[found[tuple(s * i for i in h)] for h in indices] for s in signs], axis=0)
    np.testing.assert_allclose(values, expected, rtol=1e-5)


def test_a_difference_typed_as_an_amplitude_is_passed_over(inputs):
    path = inputs / "anomdiff.mtz"
    file, found = (
        gemmi.read_mtz_file(str(path)),
        table(StructureFactors.from_file(path, scale_factor=1)),
    )
    indices = file.make_miller_array()
    acentric = ~file.spacegroup.operations().centric_flag_array(indices)
    for sign, label in ((1, "FW-F(+)"), (-1, "FW-F(-)")):
        values = [found[tuple(h)] for h in (sign * indices[acentric]).tolist()]
        np.testing.assert_array_equal(values, file.column_with_label(label).array[acentric])
    with pytest.warns(InputWarning, match="ANOM seems to hold differences"):
        StructureFactors.from_file(path, column="ANOM")


def test_measured_differences_have_the_sign_of_the_models(inputs):
    def differences(found):
        values = found._amplitudes_at(12398)
        return dict(zip(map(tuple, found.indices.tolist()), values - values[::-1], strict=True))

    model = differences(StructureFactors.from_model(inputs / "4bs7.pdb", d_min_A=3))
    data = differences(StructureFactors.from_file(inputs / "4bs7-sf.cif", d_min_A=3))
    pairs = np.array([(model[h], data[h]) for h in model.keys() & data.keys()])
    assert np.corrcoef(pairs.T)[0, 1] > 0.5


def test_arrays_with_symmetry_a_resolution_limit_and_a_b_factor():
    options = {"unit_cell": CELL, "space_group": 19, "d_min_A": 2, "b_factor_A2": 20}
    found = StructureFactors([(2, 0, 0), (3, 0, 0), (6, 0, 0)], [1, 2, 3], **options)
    damped = np.exp(-20 / (4 * 5**2))
    assert table(found) == pytest.approx({(2, 0, 0): damped, (-2, 0, 0): damped})


@pytest.mark.parametrize(
    ("indices", "amplitudes", "options", "message"),
    [
        ([], [], {}, "no reflections"),
        (ROWS, [1, 2], {}, "amplitudes"),
        (ROWS, [1, 2, [3]], {}, "amplitudes"),
        (ROWS, [1, 2, -3], {}, r"-3 at \(1, 2, 0\)"),
        (ROWS, [1, 2, 3], {"b_factor_A2": 1}, "needs a cell"),
        (ROWS, [1, 2, 3], {"d_min_A": 1}, "needs a cell"),
        ([(1, 2, 3), (-1, -2, 3)], [1, 2], {"space_group": "P222"}, "equivalent.*differ"),
    ],
)
def test_wrong_arrays_are_refused(indices, amplitudes, options, message):
    with pytest.raises(InputError, match=message):
        StructureFactors(indices, amplitudes, **options)


def test_a_miller_array():
    def methods(**results):
        return SimpleNamespace(**{name: lambda r=r: r for name, r in results.items()})

    array = methods(
        indices=[*ROWS, (-1, -2, -3)],
        data=[1.0, -4.0, 9.0, 4.0],
        unit_cell=methods(parameters=CELL),
        space_group=methods(type=methods(hall_symbol=" P 2 2")),
        is_xray_intensity_array=True,
    )
    found = StructureFactors.from_miller_array(array)
    assert table(found) == in_p222([1, 0, 3], [2, 0, 3])
    assert (found.unit_cell, found.space_group) == (CELL, "P 2 2 2")
    with pytest.raises(InputError, match=r"no cctbx\.miller\.array"):
        StructureFactors.from_miller_array([1, 2])


def test_job_keys(mtz, text, tmp_path):
    def build(**keys):
        return parse(StructureFactorsTable, keys, tmp_path)[0].build()

    mtz({"FP F": [5, 6, 7], "FC F": [1, 2, 3]})
    assert table(build(files="f.mtz", column="FC")) == in_p222([1, 2, 3], [1, 2, 3])
    text(
        "HETATM    1 FE   FE  A   1       0.000   0.000   0.000  1.00  0.00          FE\n", "m.pdb"
    )
    text("7000 -3 4\n9000 -3 4\n", "fe.dat")
    model = {"model": "m.pdb", "unit_cell": list(CELL), "space_group": 1, "solvent_e_per_A3": 0}
    arrays = {"energies_eV": [7e3, 9e3], "f_prime": [-3, -3], "f_double_prime": [4, 4]}
    expected = abs(gemmi.Element("Fe").it92.calculate_sf(1 / 400) - 3 + 4j)
    for source in ({"file": "fe.dat"}, arrays):
        found = build(**model, d_min_A=4, sites={"selection": "[Fe]"} | source)
        assert table(found)[1, 0, 0] == pytest.approx(expected, rel=1e-4)
    for keys, message in [
        ({}, "either files or model"),
        (model, "needs d_min_A"),
        (model | {"d_min_A": 4, "column": "F"}, "column has no use"),
        (model | {"d_min_A": 4, "sites": {"selection": "[Fe]"}}, "either file"),
        ({"files": "f.mtz", "solvent_e_per_A3": 0.3}, "solvent_e_per_A3 has no use"),
    ]:
        with pytest.raises(InputError, match=message):
            build(**keys)


def test_amplitudes_are_read_back_by_index():
    found = StructureFactors([(1, 2, 3), (-1, -2, -3)], [110, 95], space_group="P 2 2 2")
    assert found.at([(-1, -2, 3), (1, 2, -3), (9, 9, 9)]).tolist() == [110, 95, 0]
    by_source = StructureFactors([(1, 0, 0)], [(3, 4)])
    assert by_source.at([(0, 1, 0), (1, 0, 0)]).tolist() == [[0, 0], [3, 4]]
    with pytest.raises(InputError, match="energy_eV has no use"):
        found.at([(1, 2, 3)], energy_eV=9000)
