"""Text tables read alike however they were saved, or are refused with their line."""

import numpy as np
import pytest

from exabragg import Background, InputError, InputWarning
from exabragg._formats.tables import read_table

CLEAN = "0 -1.5 2\n0.25 1200 3\n"
VALUES = [[0, -1.5, 2], [0.25, 1200, 3]]


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table("key", path, "x y z", **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n") + "\x1a",
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        "# 1 2 3\n0 -1.5 2 ! one\n% 4\n\n  \n// 5\n0.25 1200 3 # two\n",
        "Run 12, 2024\n2024 beam time at 100 K\nx y z\n-----\n" + CLEAN,
        "x (Å) y z\n".encode("latin-1") + CLEAN.encode(),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", ","),
        CLEAN.replace(" ", ", "),
        CLEAN.replace(" ", ";"),
        CLEAN.replace(" ", ";").replace(".", ","),
        CLEAN.replace(" ", "\t").replace(".", ","),
        CLEAN.replace(" ", "\xa0").replace("-", "\u2212"),
        "sep=;\nx;y;z;\n0;-1.5;2;\n;;;\n0.25;1200;3;\n",
        '"x","y","z"\n"0","-1.5","2"\n"0.25","1200","3"\n',
        "0.0D+00 -.15d1 +2.\n2.5E-1 1.2+003 3\n",
    ],
)
def test_saved_forms_read_alike(read, content):
    np.testing.assert_array_equal(read(content).values, VALUES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("# nothing\n", "no rows of numbers"),
        ("ATOM 1 N ALA 1 1.0 2.0 3.0\n", "no rows of numbers"),
        (CLEAN.encode("utf-16"), "UTF-16"),
        (CLEAN + "\n1 2", "line 4.*cut short"),
        (CLEAN + "1 2 3e", "line 3.*column 3"),
        ("1 2 3.25\n" * 20 + "1 2 3.2", "line 21.*cut short"),
        ("1 2\n", "line 1.*2 columns"),
        ("1 2 3 4\n", "line 1.*4 columns"),
        ("1 2 x\n" + CLEAN, "line 1.*column 3"),
        ("l 2 3\n" + CLEAN, "line 1.*column 1"),
        ("nan 2 3\n" + CLEAN, "line 1.*not finite"),
        (CLEAN + "1 2 1e999\n", "line 3.*not finite"),
        ("1,2,3\n1,,3\n", "line 2.*column 2"),
        ("1;2;3\n1;2;1,234\n", "line 2.*thousands"),
        ("1 2 1,234.5\n", "line 1.*thousands"),
        ("1,2,about 3\n", "line 1.*column 3"),
        ('1,2,3\n1,2,"1,234.5"\n', "line 2.*separators"),
        (CLEAN + "END\n", "line 3"),
        ("1 2 3 from the first of two runs\n" + CLEAN, "line 1.*column 4"),
    ],
)
def test_faults_are_named(read, content, message):
    with pytest.raises(InputError, match=f"key: .*table.txt.*{message}"):
        read(content)


def test_lines_and_further_columns(read):
    table = read("A title\n# x y z w\n\n1 2 3 4\n\n5 6 7 8\n", more=True)
    assert table.values.shape == (2, 4)
    assert table.lines.tolist() == [4, 6]


def test_a_missing_file_or_a_folder_is_refused(tmp_path):
    for path in (tmp_path / "none", tmp_path):
        with pytest.raises(InputError, match="cannot read"):
            read_table("key", path, "x")


def test_background_from_file(tmp_path):
    path = tmp_path / "water.stol"
    path.write_text("stol F\n0 2.5\n0.1 3\n")
    background = Background.from_file(path, molecules=7)
    assert background.stol_per_A.tolist() == [0, 0.1]
    assert background.amplitudes.tolist() == [2.5, 3]
    path.write_text("stol F\n0 2.5\n0.1 3\n0.1 4\n")
    with pytest.raises(InputError, match=r"water\.stol, line 4.*rising"):
        Background.from_file(path, molecules=7)


@pytest.mark.parametrize("cell", ["#DIV/0!", "#N/A", "#VALUE!", "#NAME?"])
@pytest.mark.parametrize("row", [0, 1])
def test_a_spreadsheets_error_does_not_hide_its_row(tmp_path, cell, row):
    rows = ["0,2", "0.1,3", "0.2,4"]
    rows[row] = f"{cell},5"
    (tmp_path / "t.csv").write_text("\n".join(["stol,F", *rows, ""]))
    with pytest.raises(InputError, match=f"line {row + 2}: .* is not finite"):
        read_table("key", tmp_path / "t.csv", "stol F")


@pytest.mark.parametrize(
    "first", ["about 0,2", "ca.0,2", "first 0,2\n", "about 0,2\n# Note", "at 0 it is about 2"]
)
def test_a_first_row_with_a_stray_word_is_not_dropped(tmp_path, first):
    (tmp_path / "t.csv").write_text(f"stol,F\n{first}\n0.1,3\n0.2,4\n")
    with pytest.raises(InputError, match=r"line 2: .* stray word"):
        read_table("key", tmp_path / "t.csv", "stol F")


@pytest.mark.parametrize("first", ["zero,2", "0 not yet measured", "Run 12 2024"])
def test_a_title_that_may_be_a_row_is_named(tmp_path, first):
    (tmp_path / "t.csv").write_text(f"{first}\n0.1,3\n0.2,4\n")
    with pytest.warns(InputWarning, match="line 1: .* is taken for a title"):
        assert len(read_table("key", tmp_path / "t.csv", "stol F").values) == 2
