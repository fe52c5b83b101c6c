"""What the lines above a table's first row say about its columns: their names, units and order."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from exabragg._base.values import warn
from exabragg._formats.table_quantities import (
    INTENSITY,
    OTHER_MEANINGS,
    QUANTITIES,
    UNITS,
    Conversion,
    Quantity,
)
from exabragg._native._model import InputError

_MOST_LINES = 200
_LONGEST_LABEL = 200
_LEAD = re.compile(r"^[\s#!%/*]*((columns?|fields|format)\s*[:= ]\s*)?", re.I)
_TYPOGRAPHY = str.maketrans({"′": "'", "’": "'", "”": '"', "−": "-", "å": "a", "ö": "o"})
# Between spaces, these belong to the word before or after them.
_OPENS = re.compile(r"photon|x-?ray|beam|rel(ative|\.)?|normali[sz]ed|sin|delta|form|two|\d+[:.)]")
_CLOSES = re.compile(r"[(\[].*|/|in|per|a\.?u\.?|arb\.?|units|prime|double|spacing|squared")
_WORDS = re.compile(r"(?:\([^()]*\)|\[[^\]]*\]|\S)+")


@dataclass(frozen=True)
class Heading:
    """What one column holds."""

    label: str
    word: str | None
    """A word of the layout, or one that marks another quantity. None for an unknown one."""
    conversion: Conversion | None = None


def read_headings(source: str, above: Sequence[str], layout: str, count: int) -> list[Heading]:
    """A heading for each of `count` columns. A header that contradicts `layout` is followed, or
    refused. Without a header the columns are those of `layout`, and any others are unknown."""
    words = layout.split()
    assumed = [Heading(word, word) for word in words] + [Heading("", None)] * (count - len(words))
    header = _header(above, layout, count)
    if header is None:
        doubt = re.search(OTHER_MEANINGS.get(layout, "(?!)"), _plain("\n".join(above)))
        if doubt:
            warn(
                f"{source}: its title has {doubt[0]!r}, but the columns are read as `{layout}`: "
                "name them in a line above the first row"
            )
        return assumed
    where = f"{source}, line {header.line}: {' '.join(header.labels)[:80]!r}"
    named = [_heading(where, label, layout) for label in header.labels]
    agrees = all(
        found.word in (word, None) and not found.conversion
        for found, word in zip(named, words, strict=False)
    )
    if len(named) != count:
        if agrees:
            return assumed
        raise InputError(
            f"{where} names {len(named)} columns, and the rows have {count}: name each column once"
        )
    if not agrees and header.may_be_prose:
        warn(f"{where} is taken for a title, and the columns for `{layout}`: if not, name them all")
        return assumed
    return _completed(where, named, layout)


def names_columns(line: str, layout: str, count: int) -> bool:
    return _header([line], layout, count) is not None


@dataclass(frozen=True)
class _Header:
    line: int
    labels: list[str]
    may_be_prose: bool


def _header(above: Sequence[str], layout: str, count: int) -> _Header | None:
    """The line that names the most columns and, of several, the lowest."""
    best, most, wanted = None, (False, 0), len(layout.split())
    for number in range(max(len(above) - _MOST_LINES, 0), len(above)):
        for labels, spaced in _splittings(above[number]):
            unknown = [label for label in labels if _quantity(label, layout) is None]
            known, fits = len(labels) - len(unknown), len(labels) == count
            wordy = spaced and any(len(label) > 3 and label.isalpha() for label in unknown)
            prose = wordy and known < max(2, wanted - 1) and not any(map(_unit, labels))
            if fits:
                plausible = 2 * known >= wanted if prose else known > 0
            else:
                plausible = not unknown and known >= wanted
            # Of two lines with as many names the lower wins, unless it holds the other's units.
            tied = best and best.line <= number and not (best.line == number and _are_units(labels))
            if plausible and ((fits, known) > most or ((fits, known) == most and tied)):
                labels = _with_units(labels, above[number + 1 :])
                best, most = _Header(number + 1, labels, prose), (fits, known)
    return best


def _splittings(line: str) -> Iterator[tuple[list[str], bool]]:
    """The ways to divide a line into labels, and whether single spaces divide them."""
    line = _LEAD.sub("", line, count=1).rstrip(" \t,;\x1a")
    for separator in ("\t", ";", r",(?![^(\[]*[)\]])", r"\s{2,}"):
        labels = [_unquoted(label) for label in re.split(separator, line)]
        if len(labels) > 1 and max(map(len, labels)) <= _LONGEST_LABEL:
            yield labels, False
    words = [_unquoted(word.strip(",;")) for word in _WORDS.findall(line)]
    if words and max(map(len, words)) <= _LONGEST_LABEL:
        yield _joined(words), True
        yield words, True


def _unquoted(label: str) -> str:
    label = label.strip()
    quoted = len(label) > 1 and label[0] == label[-1] and label[0] in "\"'"
    return label[1:-1].replace('""', '"') if quoted else label


def _joined(words: list[str]) -> list[str]:
    """Words as labels, some of which have several: `photon energy in keV`."""
    labels: list[str] = []
    is_open = False
    for word in words:
        plain = _plain(word)
        is_unit = any(re.fullmatch(pattern, plain) for pattern in UNITS.values())
        closes = bool(labels) and (is_unit or _CLOSES.fullmatch(plain))
        if is_open or closes:
            labels[-1] += f" {word}"
        else:
            labels.append(word)
        is_open = bool(_OPENS.fullmatch(plain)) or plain == "/"
    return labels


def _are_units(labels: list[str]) -> bool:
    """Whether the labels are a line of units, such as `keV a.u.`."""
    bare = [_plain(label).strip("()[]") for label in labels]
    return any(re.fullmatch(pattern, each) for each in bare for pattern in UNITS.values())


def _with_units(labels: list[str], below: Sequence[str]) -> list[str]:
    """Adds the units that the next line gives."""
    for units, _ in _splittings(below[0] if below else ""):
        if len(units) == len(labels) and _are_units(units):
            pairs = zip(labels, units, strict=True)
            return [f"{label} ({unit})" if _unit(unit) else label for label, unit in pairs]
    return labels


def _plain(label: str) -> str:
    return unicodedata.normalize("NFKC", label).lower().translate(_TYPOGRAPHY)


def _quantity(label: str, layout: str) -> Quantity | None:
    words = _plain(label).split()
    while len(words) > 1 and _OPENS.fullmatch(words[0]) and words[0] not in ("sin", "form", "two"):
        del words[0]
    name = "_".join(words).replace("_/_", "/").removeprefix("_refln.")
    return next((each for each in QUANTITIES.get(layout, ()) if each.is_named_by(name)), None)


def _unit(label: str) -> str:
    plain = re.sub(r"\s*/\s*", "/", _plain(label)).replace("per ", "per_")
    found = (unit for unit, p in UNITS.items() if re.search(rf"(?<![a-z])({p})(?![a-z])", plain))
    return next(found, "")


def _heading(where: str, label: str, layout: str) -> Heading:
    quantity = _quantity(label, layout)
    if quantity is None:
        return Heading(label, None)
    if not quantity.units:
        return Heading(label, quantity.word, quantity.conversion)
    unit = _unit(label)
    if unit not in quantity.units:
        spelt = {"a": "Å", "1/a": "1/Å", "ev": "eV", "kev": "keV"}
        units = " or ".join(f"({spelt.get(each, each)})" for each in quantity.units if each)
        raise InputError(f"{where}: {label!r} needs its unit: write {units} after its name")
    return Heading(label, quantity.word, quantity.units[unit])


def _completed(where: str, named: list[Heading], layout: str) -> list[Heading]:
    """Columns of unknown name take the layout's words that are left, where that is unambiguous."""
    supplied = {each.word for each in named}
    if INTENSITY in supplied:
        supplied.add("F")
    words = layout.split()
    missing = [word for word in words if word not in supplied]
    unknown = [place for place, each in enumerate(named) if each.word is None]
    in_place = all(words.index(word) in unknown for word in missing)
    # A spectrum file may have many columns of weights, under any names.
    one_left = len(missing) == 1 and (len(unknown) == 1 or (unknown and missing == ["weight"]))
    if not in_place and not one_left:
        raise InputError(
            f"{where} has no column for {' or '.join(missing)}: give the columns `{layout}`, "
            "under those names"
        )
    places = [words.index(word) for word in missing] if in_place else unknown
    for place, word in zip(places, missing, strict=False):
        named[place] = Heading(named[place].label, word)
    return named
