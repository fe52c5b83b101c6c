"""The one reader of text tables of numbers, as programs, spreadsheets and people save them."""

import os
import re
import reprlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.values import Floats, Integers, PathLike, note, warn
from exabragg._formats.compressed import as_text, content_of
from exabragg._formats.table_headers import Heading, names_columns, read_headings
from exabragg._native._model import InputError

_COMMENT = re.compile(r"[#!%].*|//.*")
# These would pass for comments, and take their rows with them.
_SPREADSHEET_ERROR = re.compile(r"#(N/A\b|(DIV/0|NULL|NUM|REF|VALUE)!|NAME\?)")
_PADDING = " \t,;\x1a"
_FIELD = re.compile(r'[^\s,;"]+')
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)([ed][-+]?\d+)?|nan|inf(inity)?)", re.I | re.A)
_WORD = re.compile(r'"?(?!nan\b|inf\b)[^\W\d]{2}', re.I)
# Fortran leaves the letter out of an exponent of three digits.
_BARE_EXPONENT = re.compile(r"(\.\d+)([-+]\d{3})(?![\d.])")
_DECIMAL_COMMA = re.compile(r",(?!\d{3}\b)\d|\b0,\d|\d{4},\d")
_TYPOGRAPHY = {"\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": " ", "\N{BYTE ORDER MARK}": ""}
_EMBEDDED_NUMBER = re.compile(r"(?<![\w^+-])[-+]?\d++\.?+\d*+(?:e[-+]?\d+)?(?!/)", re.I | re.A)


@dataclass(frozen=True)
class TextTable:
    """Finite numbers as [row, column], and what it takes to say where a wrong one stands."""

    source: str
    """This names the key and the file, as messages do."""
    values: Floats
    """In the file's order and units."""
    lines: Integers
    """Each row's line in the file, counted from 1."""
    title: str
    """All the text above the first row, with its comments."""
    headings: list[Heading]

    def column(self, word: str) -> Floats:
        """The column that a word of the layout stands for, in the layout's unit."""
        places = [place for place, each in enumerate(self.headings) if each.word == word]
        # One that needs no conversion goes first, as energies do beside wavelengths.
        places = [place for place in places if not self.headings[place].conversion] or places[:1]
        if len(places) > 1:
            labels = " and ".join(repr(self.headings[place].label) for place in places)
            raise InputError(f"{self.source}: {labels} name the same quantity: keep one of them")
        heading, values = self.headings[places[0]], self.values[:, places[0]]
        if heading.conversion is None:
            return values
        note("%s: converted the column %r to %s", self.source, heading.label, word)
        with np.errstate(divide="ignore", over="ignore"):
            values = heading.conversion(values)
        self.require(np.isfinite(values), f"has a {heading.label} that gives no finite {word}")
        return values

    def require(self, good: ArrayLike, problem: str) -> None:
        """Refuses the first row for which `good` is false."""
        if not np.all(good):
            row = np.argmin(good)
            shown = " ".join(f"{value:.10g}" for value in self.values[row, :8])
            raise InputError(f"{self.source}, line {self.lines[row]}: '{shown}' {problem}")


def existing_file(key: str, path: PathLike) -> Path:
    """Gives `path`, once it is known to be a file that can be read and holds something."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"{key} = {reprlib.repr(path)}: give the path of a file")
    try:
        with Path(path).open("rb") as file:
            empty = not file.read(1)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{key}: cannot read {path}: {getattr(error, 'strerror', error)}"
        ) from None
    if re.search("[\ud800-\udfff]", os.fspath(path)):  # gemmi and the messages of C++ take text.
        raise InputError(f"{key}: the path {os.fsencode(path)!r} is not UTF-8: rename it")
    if empty:
        raise InputError(f"{key}: {path} is empty")
    return Path(path)


def read_table(key: str, path: PathLike, layout: str, *, more: bool = False) -> TextTable:
    """Reads rows of numbers.

    Args:
        key: The job key that gave the path.
        layout: A word for each column, such as "h k l F": see `table_quantities`.
        more: Whether further columns may follow that no header names.
    """
    source = f"{key}: {path}"
    text = as_text(content_of(source, existing_file(key, path)))
    return parse_table(source, text, layout, more=more)


def parse_table(source: str, text: str, layout: str, *, more: bool) -> TextTable:
    text = _plain(source, text)
    bare = _COMMENT.sub("", text) if any(mark in text for mark in "#!%/") else text
    lines = [line.strip(_PADDING) for line in bare.split("\n")]
    wanted = len(layout.split())
    start = next((i for i, line in enumerate(lines) if _is_row(line, wanted)), None)
    if start is None:
        raise InputError(f"{source} has no rows of numbers: give a table of lines `{layout}`")
    filled = np.fromiter(map(bool, lines), bool, len(lines))
    line_numbers = np.flatnonzero(filled[start:]) + start + 1
    rows = list(filter(None, lines[start:]))
    above = text.split("\n", start)[:start]
    try:
        values = _parse(rows, layout)
        if filled[-1]:
            _require_whole_last_number(rows)
        count = values.shape[1]
        headings = read_headings(source, above, layout, count)
        if not more and count > wanted and not headings[-1].label:
            raise _RowError(0, f"has {count} columns: give lines `{layout}`, or name the columns")
    except _RowError as error:
        row, problem = error.args
        where = f"{source}, line {line_numbers[row]}"
        raise InputError(f"{where}: {rows[row][:80]!r} {problem}") from None
    for place in np.flatnonzero(filled[:start])[-10:]:
        line = lines[place]
        _check_title(
            f"{source}, line {place + 1}", line, values, names_columns(line, layout, count)
        )
    return TextTable(source, values, line_numbers, "\n".join(above), headings)


class _RowError(Exception):
    """Holds a row's position and what is wrong with it."""


def _plain(source: str, text: str) -> str:
    if "\0" in text:
        raise InputError(f"{source} is binary, UTF-16 or damaged: save the table as UTF-8 text")
    for typeset, plain in _TYPOGRAPHY.items():
        text = text.replace(typeset, plain)
    return _SPREADSHEET_ERROR.sub("NaN", text)


def _is_row(line: str, columns: int) -> bool:
    """Tells a row from a title. A damaged row counts as a row, so that it is not passed over."""
    are_numbers = [bool(_NUMBER.fullmatch(field)) for field in _FIELD.findall(line)]
    if not are_numbers or _WORD.match(line):
        return False
    return 2 * sum(are_numbers) >= len(are_numbers) or all(are_numbers[:columns])


def _check_title(where: str, line: str, values: Floats, is_header: bool) -> None:
    """Refuses a line that has a likely row among its words, and warns of one that comes near."""
    fields, columns = _FIELD.findall(line), values.shape[1]
    found = np.array(_EMBEDDED_NUMBER.findall(line), float)
    low, high = values.min(axis=0), values.max(axis=0)
    middle, reach = (low + high) / 2, 1.5 * np.maximum(high - low, 0.1 * np.abs(high))
    if len(found) == columns and not is_header and (np.abs(found - middle) <= reach).all():
        raise InputError(
            f"{where}: {line[:80]!r} seems a row with a stray word: correct it, or begin the "
            "line with # if it is a title"
        )
    near = len(fields) == columns + 1 and all(map(_NUMBER.fullmatch, fields[1:]))
    if len(found) == columns - 1 > 0 and not is_header:
        # The numbers before the missing one are in their columns, and those after it one further.
        before, after = (np.abs(found - middle[s]) <= reach[s] for s in (slice(-1), slice(1, None)))
        near |= bool((np.logical_and.accumulate(before) | after).all())
    if near:
        warn(f"{where}: {line[:80]!r} is taken for a title, not a row")


def _parse(rows: list[str], layout: str) -> Floats:
    delimiter = _delimiter(rows[0])
    rows = _in_plain_notation(rows, delimiter)
    if (found := len(rows[0].split(delimiter))) < len(layout.split()):
        raise _RowError(0, f"has {found} columns: give lines `{layout}`")
    try:
        values = np.loadtxt(rows, delimiter=delimiter, comments=None, quotechar='"', ndmin=2)
    except ValueError:
        raise _first_fault(rows, delimiter) from None
    finite = np.isfinite(values).all(axis=1)
    if not finite.all():
        raise _RowError(finite.argmin(), "is not finite: give a value, or remove the line")
    return values


def _delimiter(row: str) -> str | None:
    """Finds what separates the columns. None stands for any run of spaces and tabs."""
    if ";" in row:
        return ";"
    # With decimal commas, two numbers stand between one comma and the next.
    return "," if "," in row and not re.search(r'[\d."]\s+[-+.\d"]', row) else None


def _in_plain_notation(rows: list[str], delimiter: str | None) -> list[str]:
    """Rewrites decimal commas and Fortran's exponents."""
    body = "\n".join(rows)
    if delimiter != "," and "," in body:
        if "." in body or not _DECIMAL_COMMA.search(body):
            raise _RowError(
                body.count("\n", 0, body.index(",")),
                "has a comma that may mark decimals, thousands or a column: "
                "write numbers as 1234.5, with one kind of separator between them",
            )
        body = body.replace(",", ".")
    body = body.replace("D", "E").replace("d", "e")
    if "E" in body or "e" in body:
        body = _BARE_EXPONENT.sub(r"\1e\2", body)
    return body.split("\n")


def _first_fault(rows: list[str], delimiter: str | None) -> _RowError:
    columns = len(rows[0].split(delimiter))
    for row, line in enumerate(rows):
        fields = line.split(delimiter)
        for column, field in enumerate(fields, 1):
            if not _NUMBER.fullmatch(field.strip().removeprefix('"').removesuffix('"')):
                remedy = "correct it, or begin the line with # if it is a comment"
                return _RowError(row, f"has no number in column {column}: {remedy}")
        if len(fields) != columns:
            cut = row == len(rows) - 1 and len(fields) < columns
            cause = "the file seems cut short" if cut else "check its separators"
            return _RowError(row, f"has {len(fields)} columns, the first row {columns}: {cause}")
    return _RowError(0, "starts a table that cannot be read: check its quotation marks")


def _require_whole_last_number(rows: list[str]) -> None:
    """Refuses an unterminated last line whose last number is shorter than its fixed format."""
    *others, last = (len(_FIELD.findall(row)[-1].partition(".")[2]) for row in rows[-50:])
    if len(others) >= 10 and len(set(others)) == 1 and last < others[0]:
        raise _RowError(
            len(rows) - 1,
            "ends within a number: the file seems cut short; if it is whole, add a line break",
        )
