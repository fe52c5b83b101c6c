"""What reflection files state beside their values: gaps, symmetry, wavelengths and merging."""

from types import SimpleNamespace

import gemmi
import numpy as np
import pytest

from exabragg import Beam, InputError, InputWarning, StructureFactors

CELL = (20, 25, 30, 90, 90, 90)
PAIR = [(1, 2, 3), (-1, -2, -3)]


@pytest.fixture
def text(tmp_path):
    def text(content):
        (tmp_path / "f.txt").write_text(content)
        return tmp_path / "f.txt"

    return text


def cif(tags, rows, more="_symmetry.space_group_name_H-M 'P 2 2 2'", category="refln"):
    names = ["length_a", "length_b", "length_c", "angle_alpha", "angle_beta", "angle_gamma"]
    lines = ["data_x", *(f"_cell.{n} {v}" for n, v in zip(names, CELL, strict=True)), more, "loop_"]
    lines += [f"_{category}.{tag}" for tag in f"index_h index_k index_l {tags}".split()]
    return "\n".join([*lines, *rows, ""])


@pytest.fixture
def mtz(tmp_path):
    def mtz(rows, *data_sets, group="P 2 2 2", symbol=None, operators=None):
        """Each data set is its wavelength, then "label type" for each column."""
        file = gemmi.Mtz(with_base=True)
        file.spacegroup = gemmi.SpaceGroup(group)
        for wavelength, *columns in data_sets:
            file.add_dataset("data").wavelength = wavelength
            for column in columns:
                file.add_column(*column.split())
        file.set_cell_for_all(gemmi.UnitCell(*CELL))
        file.set_data(np.array(rows, np.float32))
        content = file.write_to_bytes()
        if symbol:
            content = content.replace(
                f"'{group}'".encode(), f"'{symbol}'".rjust(len(group) + 2).encode()
            )
        if operators:
            start, end = content.index(b"SYMM "), content.index(b"RESO ")
            records = "".join(f"SYMM {operator}".ljust(80) for operator in operators)
            content = content[:start] + records.encode() + content[end:]
        (tmp_path / "f.mtz").write_bytes(content)
        return tmp_path / "f.mtz"

    return mtz


@pytest.mark.parametrize("sigma", ["0", "?"])
@pytest.mark.parametrize(
    "tags",
    [
        "F_meas_au F_meas_sigma_au",
        "intensity_meas intensity_sigma",
        "F_squared_meas F_squared_sigma",
    ],
)
def test_a_measurement_that_was_not_made_takes_its_mates_value(text, tags, sigma):
    rows = ["1 2 3 1 0.1", f"-1 -2 -3 0 {sigma}", "2 1 1 0 0.1", "-2 -1 -1 1 0.1"]
    found = StructureFactors.from_file(text(cif(tags, rows)))
    assert found.at([*PAIR, (2, 1, 1)]).tolist() == [1, 1, 0]


def test_so_it_does_in_other_formats(text, mtz):
    columns = (1, "F(+) G", "F(-) G", "SIGF(+) L", "SIGF(-) L")
    path = mtz([(1, 2, 3, 0, 7, 0, 1), (2, 1, 1, 5, 6, 1, 1)], columns)
    assert StructureFactors.from_file(path).at(PAIR).tolist() == [7, 7]
    path = text("h k l F sigF\n1 2 3 7 1\n-1 -2 -3 0 0\n")
    assert StructureFactors.from_file(path, space_group=16).at(PAIR).tolist() == [7, 7]
    array = SimpleNamespace(
        indices=lambda: PAIR,
        data=lambda: [7.0, 0.0],
        sigmas=lambda: [1.0, 0.0],
        unit_cell=lambda: None,
        space_group=lambda: SimpleNamespace(
            type=lambda: SimpleNamespace(hall_symbol=lambda: "P 1")
        ),
        is_xray_intensity_array=lambda: False,
    )
    assert StructureFactors.from_miller_array(array).at(PAIR).tolist() == [7, 7]


@pytest.mark.parametrize(
    ("operator", "name"), [("X+1/2,-Y,-Z", "P 21 1 1"), ("X+1/2,-Y+1/2,-Z", None)]
)
def test_a_setting_is_read_from_its_operators(mtz, text, operator, name):
    operators = ["X,Y,Z", operator]
    rows = [(1, 2, 3, 5), (-1, -2, -3, 6), (1, 0, 0, 7)]
    listed = "\n".join(["loop_", "_space_group_symop.operation_xyz", *operators])
    for path in (
        mtz(rows, (1, "F F"), symbol="No.4", operators=operators),
        text(cif("F_meas_au", ["{} {} {} {}".format(*row) for row in rows], listed)),
    ):
        found = StructureFactors.from_file(path)
        assert found.space_group == name
        assert found.at([(1, -2, -3), (-1, 2, 3), (-1, 2, -3), (1, 0, 0)]).tolist() == [5, 6, 0, 0]


def test_operators_that_contradict_the_symbol_are_announced(mtz):
    path = mtz([(1, 2, 3, 5)], (1, "F F"), group="P 1 2 1", operators=["X,Y,Z", "-X,-Y,Z"])
    with pytest.warns(InputWarning, match="names P 1 2 1, but lists the operators of P 1 1 2"):
        assert StructureFactors.from_file(path).space_group == "P 1 1 2"
    assert StructureFactors.from_file(path, space_group="P 1 2 1").space_group == "P 1 2 1"


def test_a_wavelength_can_be_chosen(text, mtz):
    more = "_symmetry.space_group_name_H-M 'P 2 2 2'\nloop_\n_diffrn_radiation_wavelength.id\n"
    more += "_diffrn_radiation_wavelength.wavelength\n1 0.9793\n2 0.95"
    merged = text(cif("wavelength_id F_meas_au", ["1 2 3 1 100", "1 2 3 2 80"], more))
    twice = mtz([(1, 2, 3, 100, 80)], (0.9793, "F F"), (0.95, "F F"))
    for path, second in ((merged, "wavelength_2/F_meas_au"), (twice, "2/F")):
        with pytest.raises(InputError, match=f"wavelength.* at 0.9793 Å; '{second}' at 0.95 Å"):
            StructureFactors.from_file(path)
        assert StructureFactors.from_file(path, column=second).at(PAIR).tolist() == [80, 80]


def test_data_sets_that_share_no_reflection_are_one(text):
    path = text(cif("wavelength_id F_meas_au", ["1 2 3 1 100", "2 2 2 2 80"]))
    assert StructureFactors.from_file(path).at([(1, 2, 3), (2, 2, 2)]).tolist() == [100, 80]


def test_unmerged_data_do_not_pass_for_merged(text, mtz):
    rows = [(1, 2, 3, 1, 100), (2, 2, 2, 2, 80)]
    for make in (
        lambda: mtz(rows, (1, "M/ISYM Y", "I J")),
        lambda: mtz(rows, (1, "BATCH B", "I J")),
        lambda: text(cif("intensity_net", ["1 2 3 100"], category="diffrn_refln")),
        lambda: text("h k l I sigI batch\n1 2 3 100 2 1\n2 2 2 80 2 2\n"),
        lambda: text("!FORMAT=XDS_ASCII MERGE=FALSE\n1 2 3 100\n"),
    ):
        with pytest.raises(InputError, match=r"is unmerged.*merge it first"):
            StructureFactors.from_file(make())
    with pytest.raises(InputError, match="unmerged data: give one merged data set, in which no"):
        StructureFactors.from_file(mtz([(1, 2, 3, 100), (1, 2, 3, 80)], (1, "I J")))


def test_an_mtz_that_promises_too_much_is_refused(mtz):
    path = mtz([(1, 2, 3, 5)], (1, "F F"))
    content = path.read_bytes()
    start = content.index(b"NCOL")
    path.write_bytes(content[:start] + b"NCOL 4 2000000000 0".ljust(80) + content[start + 80 :])
    with pytest.raises(InputError, match=r"f\.mtz.*too short for 2000000000 rows"):
        StructureFactors.from_file(path)


def crystfel(symmetry, end="End of reflections\nGenerated by partialator\n1 2 3\n"):
    return (
        f"CrystFEL reflection list version 2.0\nSymmetry: {symmetry}\n"
        "   h    k    l          I    phase   sigma(I)   nmeas\n"
        "   1    2    5     100.00        -       3.00      12\n"
        f"   0    0    1      -4.00    90.00       3.00       2\n{end}"
    )


@pytest.mark.parametrize(
    ("symmetry", "count", "equivalent"),
    [
        ("1", 2, (-1, -2, -5)),
        ("2", 4, (-1, -2, 5)),
        ("2/m_uab", 4, (-1, 2, -5)),
        ("m_uaa", 4, (-1, 2, 5)),
        ("mmm", 8, (1, -2, 5)),
        ("422", 16, (2, 1, -5)),
        ("4_uab", 8, (5, 2, -1)),
        ("321_H", 12, (2, 1, -5)),
        ("-31m_H", 12, (2, 1, 5)),
        ("3_R", 6, (5, 1, 2)),
        ("-3m_R", 12, (2, 1, 5)),
        ("6/mmm", 24, (3, -1, 5)),
        ("m-3", 24, (5, -1, 2)),
        ("432", 48, (-2, 1, 5)),
    ],
)
def test_crystfel_lists_expand_by_their_point_group(text, symmetry, count, equivalent):
    found = StructureFactors.from_file(text(crystfel(symmetry)))
    assert np.count_nonzero(found.at(found.indices) == 10) == count
    assert found.at([equivalent, (0, 0, 1)]).tolist() == [10, 0]


def test_a_crystfel_list_with_a_space_group_or_a_fault(text):
    found = StructureFactors.from_file(text(crystfel("4/mmm")), space_group="P 43")
    assert (len(found.indices), found.space_group) == (16, "P 43")
    with pytest.raises(InputError, match="cut short"):
        StructureFactors.from_file(text(crystfel("422", end="")))
    with pytest.raises(InputError, match="'Symmetry: 5'"):
        StructureFactors.from_file(text(crystfel("5")))


def test_masked_amplitudes_are_not_listed():
    rows = [*PAIR, (2, 0, 0)]
    masked = np.ma.masked_invalid([7, np.nan, 3])
    assert StructureFactors(rows, masked).indices.tolist() == [[1, 2, 3], [2, 0, 0]]
    hidden = np.ma.array([(7, 8), (99, 6), (3, 99)], mask=[(0, 0), (1, 0), (0, 1)])
    found = StructureFactors(rows, hidden, space_group="P 1")
    assert found.at(rows).tolist() == [[7, 8], [7, 6], [3, 0]]
    assert len(StructureFactors(np.ma.masked_equal(rows, 0), [1, 2, 3]).indices) == 2
    with pytest.raises(InputError, match="the mask leaves no reflection"):
        StructureFactors(rows, np.ma.masked_all(3))


def test_no_other_argument_loses_its_mask():
    with pytest.raises(InputError, match=r"wavelengths_A has masked values"):
        Beam(wavelengths_A=np.ma.masked_equal([1.0, 2.0], 2), fluence_per_m2=1)
