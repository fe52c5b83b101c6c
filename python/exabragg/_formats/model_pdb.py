"""Models in the PDB format. gemmi reads its fixed columns unchecked, so they are checked first."""

import re
from collections.abc import Iterator
from itertools import pairwise

import gemmi
import numpy as np

from exabragg._base.values import warn
from exabragg._formats.atom_names import element_from_name
from exabragg._formats.stated_symmetry import Statement
from exabragg._native._model import InputError

_ATOMS = ("ATOM", "HETA")
# Where the numbers of each record begin and end, and the decimals that the format gives them.
_FIELDS = {
    "ATOM": ((30, 38, 46, 54, 60, 66), (3, 3, 3, 2, 2)),
    "HETA": ((30, 38, 46, 54, 60, 66), (3, 3, 3, 2, 2)),
    "ANIS": ((28, 35, 42, 49, 56, 63, 70), (0,) * 6),
    "CRYS": ((6, 15, 24, 33, 40, 47, 54), (3, 3, 3, 2, 2, 2)),
    "SCAL": ((10, 20, 30, 40, 55), (6, 6, 6, 5)),
    "MTRI": ((10, 20, 30, 40, 55), (6, 6, 6, 5)),
}
_RECORD = re.compile(
    r"(?:\x1b\[[\d;]*[mK]|\W)*(ATOM(?=[\s\d])|HETATM|ANISOU|CRYST1|SCALE[123]|MTRIX[123])", re.I
)
_NUMBER = re.compile(r" *[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)? *", re.A)
_TRIPLET = re.compile(r"^REMARK 290 +\d+555 +([-+XYZ\d/ ]+,[-+XYZ\d/ ]+,[-+XYZ\d/]+)", re.M | re.I)
_MATRIX_ROW = re.compile(r"^REMARK 290 +SMTRY[123] +\d+((?: +-?\d+\.\d+){4})", re.M)
_SYMBOL_WITH_SETTING = re.compile(r"^CRYST1.{49}([^:\n]+: ?[12HR])", re.M)


def _standard_layout(bounds: tuple[int, ...], decimals: tuple[int, ...]) -> re.Pattern[str]:
    widths = [(end - start, n) for (start, end), n in zip(pairwise(bounds), decimals, strict=True)]
    fields = (
        rf"(?=\ *-?\d*\.\d)[-\d ]{{{width - n - 1}}}\.\d{{{n}}}"
        if n
        else rf"(?=\ *-?\d)[-\d ]{{{width - 1}}}\d"
        for width, n in widths
    )
    return re.compile(rf"[ -~]{{{bounds[0]}}}{''.join(fields)}", re.A)


_STANDARD = {record: _standard_layout(*fields) for record, fields in _FIELDS.items()}


def read_pdb(source: str, text: str) -> tuple[gemmi.Structure, Statement]:
    _require_whole(source, text)
    lines = text.split("\n")
    # Old entries have their code and a line number where the element and charge now are.
    if text.startswith("HEADER") and text[62:66].isalnum() and text[62:66] == text[72:76]:
        lines = [line[:72] for line in lines]
    atoms = list(_checked_atoms(source, lines))
    _fill_in_blanks(source, lines, atoms)
    _fill_in_elements(source, lines, atoms)
    structure = gemmi.read_pdb_string("\n".join(lines))
    read = sum(model.count_atom_sites() for model in structure)
    if read < len(atoms):
        raise InputError(
            f"{source}: {len(atoms) - read} atoms from line {atoms[read] + 1} on follow the "
            "record that ends the model: remove that END to include them, or else remove them"
        )
    long = _SYMBOL_WITH_SETTING.search(text)  # It may not fit the format's 11 columns.
    symbol = long[1].strip() if long else structure.spacegroup_hm
    triplets = _TRIPLET.findall(text) or _matrices_as_triplets(text, structure.cell)
    return structure, Statement(structure.cell, symbol, triplets)


def _require_whole(source: str, text: str) -> None:
    previous, last = ["", *text[-200:].split("\n")][-2:]
    if last.startswith(("ATOM", "HETATM", "ANISOU")) and len(last) < len(previous.rstrip()) - 2:
        raise ValueError("its last line is not whole")
    if text.startswith("HEADER") and "\nEND" not in text:
        if "\nSEQRES" in text:  # A whole entry, not lines that someone picked from one.
            raise ValueError("it has no END record; if it is whole, add one")
        warn(f"{source} has no END record, and may be cut short")


def _checked_atoms(source: str, lines: list[str]) -> Iterator[int]:
    """The places of the atoms' records. Refuses any record whose columns would be misread."""
    for place, line in enumerate(lines):
        found = _RECORD.match(line)
        if not found or line[0] in "#!":
            continue
        record = found[1][:4].upper()
        sound = found.start(1) == 0 and (_STANDARD[record].match(line) or _is_loose(line, record))
        if not sound or (record in _ATOMS and _has_shifted_element(line)):
            bounds = _FIELDS[record][0]
            spans = ", ".join(f"{start + 1}-{end}" for start, end in pairwise(bounds))
            element = ", and the element in 77-78" if record in _ATOMS else ""
            raise InputError(
                f"{source}, line {place + 1}: {line[:80].rstrip()!r} has shifted or damaged "
                f"columns: start in column 1, and put the numbers in columns {spans}{element}"
            )
        if record in _ATOMS:
            yield place


def _is_loose(line: str, record: str) -> bool:
    """Whether numbers with other decimals than the format's still lie each in its own columns."""
    bounds, decimals = _FIELDS[record]
    line = line.ljust(80)
    if not (line[: bounds[-1]].isascii() and line[: bounds[-1]].isprintable()):
        return False
    for count, ((start, end), n) in enumerate(zip(pairwise(bounds), decimals, strict=True)):
        field = line[start:end]
        if record in _ATOMS and count >= 3 and field.isspace():
            continue
        # Fields may touch where the format's decimal point shows that they are in place.
        in_place = field[-n - 1] == "." if n else field[-1] != " "
        before = line[start - 1] == " " or field[0] in " -" or in_place
        after = line[end] in " -" or field[-1] == " " or in_place
        if not (_NUMBER.fullmatch(field) and before and after):
            return False
    return True


def _has_shifted_element(line: str) -> bool:
    """Whether an element is out of place: " S" with "E" beside it would turn Se into sulphur."""
    return bool(re.match(r".{74}( [A-Za-z]{2}( |$)|.{4}[A-Za-z])", line))


def _fill_in_blanks(source: str, lines: list[str], atoms: list[int]) -> None:
    for start, default, what in ((54, "  1.00", "occupancy"), (60, " 20.00", "B factor")):
        blank = [place for place in atoms if not lines[place][start : start + 6].strip()]
        for place in blank:
            lines[place] = lines[place][:start].ljust(start) + default + lines[place][start + 6 :]
        if blank:
            warn(
                f"{source}: {len(blank)} atoms, the first in line {blank[0] + 1}, have no {what}; "
                f"{float(default):g} is used"
            )


def _fill_in_elements(source: str, lines: list[str], atoms: list[int]) -> None:
    lacking = [place for place in atoms if not re.search("[A-Za-z]", lines[place][76:78])]
    names = {lines[place][12:16] for place in lacking}
    # The format starts a name in column 14, unless its element has two letters or it has four.
    aligned = any(name[0] == " " for name in names) and not names & {"N   ", "C   ", "O   "}
    doubtful: dict[str, None] = {}
    for place in lacking:
        line = lines[place]
        element, sure = element_from_name(line[12:16], line[17:20].strip(), aligned=aligned)
        lines[place] = line[:76].ljust(76) + element.upper().rjust(2)
        if not sure:
            doubtful[f"{line[12:16].strip()} of {line[17:20].strip()} as {element}"] = None
    if doubtful:
        warn(
            f"{source} has atoms without an element, whose names are ambiguous; took "
            f"{', '.join(list(doubtful)[:8])}: write the elements in columns 77-78"
        )


def _matrices_as_triplets(text: str, cell: gemmi.UnitCell) -> list[str]:
    """SMTRY records give the operators in the frame of the atoms."""
    rows = [row.split() for row in _MATRIX_ROW.findall(text)]
    triplets = []
    for matrix in np.array(rows[: len(rows) // 3 * 3], float).reshape(-1, 3, 4):
        turn = gemmi.Transform(gemmi.Mat33(matrix[:, :3].tolist()), gemmi.Vec3(*matrix[:, 3]))
        fractional, operator = cell.frac.combine(turn).combine(cell.orth), gemmi.Op()
        operator.rot = [[round(n) * operator.DEN for n in row] for row in fractional.mat.tolist()]
        operator.tran = [round(shift * operator.DEN) for shift in fractional.vec.tolist()]
        triplets.append(operator.triplet())
    return triplets
