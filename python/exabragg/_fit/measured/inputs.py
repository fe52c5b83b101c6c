"""Sorts the files, patterns and folders of indexed stills into streams, or DIALS's pairs."""

import glob
import os
import re
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from exabragg._base.values import PathLike, one_or_many
from exabragg._formats.stream import is_stream
from exabragg._formats.tables import existing_file
from exabragg._native._model import InputError

Paths: TypeAlias = PathLike | Sequence[PathLike]

_STREAM = re.compile(r".*\.stream(\.gz|\.bz2|\.xz)?")
_STAGES = (
    ("refined.expt", "refined.refl"),
    ("refined.expt", "indexed.refl"),
    ("indexed.expt", "indexed.refl"),
)
"""The ends of the names that belong together, with the better pairs first."""


@dataclass(frozen=True)
class IndexedFiles:
    """There are streams or pairs. With neither, `other` is the one file that was given."""

    streams: tuple[Path, ...] = ()
    pairs: tuple[tuple[Path, Path], ...] = ()
    other: Path | None = None

    @property
    def every(self) -> list[Path]:
        paired = (file for pair in self.pairs for file in pair)
        return [*self.streams, *paired, *filter(None, [self.other])]


def _in_order(paths: list[Path]) -> list[Path]:
    """run2 comes before run10."""
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def _partner(expt: Path, tables: set[Path]) -> Path | None:
    ends = [(".expt", ".refl"), *_STAGES]
    names = (expt.name.removesuffix(a) + b for a, b in ends if expt.name.endswith(a))
    return next((expt.with_name(name) for name in names if expt.with_name(name) in tables), None)


def _in_folder(folder: Path) -> list[Path]:
    """The streams, or the latest stage of each of DIALS's processes that has indexed spots."""
    files = [each for each in _in_order([*folder.iterdir()]) if not each.name.startswith(".")]
    present = set(files)
    pairs: dict[str, list[Path]] = {}
    for file in files:
        for ending, _ in _STAGES:
            if file.name.endswith(ending) and (table := _partner(file, present)):
                pairs[file.name.removesuffix(ending)] = [file, table]  # "refined" sorts last.
    found = [file for pair in pairs.values() for file in pair]
    if not (found := found + [each for each in files if _STREAM.fullmatch(each.name)]):
        raise InputError(
            f"{folder} has no .stream, and no refined.expt or indexed.expt with its indexed.refl: "
            "give the files themselves"
        )
    return found


def _expanded(key: str, given: Paths | None) -> list[Path]:
    found: list[Path] = []
    for each in [] if given is None else one_or_many(given):
        if not isinstance(each, str | os.PathLike):
            raise InputError(f"{key} = {reprlib.repr(each)}: give the path of a file")
        # A name that exists is no pattern, whatever signs it has.
        matches = [] if os.path.lexists(each) else glob.glob(os.fspath(each))  # noqa: PTH207
        for path in _in_order([*map(Path, matches)]) or [Path(each)]:
            found += _in_folder(path) if os.path.isdir(path) else [existing_file(key, path)]  # noqa: PTH112
    return found


def _pairs(files: list[Path]) -> list[tuple[Path, Path]]:
    experiments, tables = ([f for f in files if f.suffix == end] for end in (".expt", ".refl"))
    if others := [file for file in files if file.suffix not in (".expt", ".refl")]:
        raise InputError(f"{others[0]}: among several files, give only .expt and .refl, or streams")
    known = set(tables)
    partners = [_partner(each, known) for each in experiments]
    if not any(partners) and len(experiments) == len(tables):
        return list(zip(experiments, tables, strict=True))
    for expt, partner in zip(experiments, partners, strict=True):
        if partner is None:
            raise InputError(f"{expt} needs its spots: give DIALS's .refl file after it")
    if spare := known - set(partners):
        raise InputError(
            f"{min(spare)} needs its experiments: give its .expt file, or leave it out"
        )
    return list(zip(experiments, filter(None, partners), strict=True))


def indexed_files(expt: Paths, refl: Paths | None) -> IndexedFiles:
    files = _expanded("expt", expt) + _expanded("refl", refl)
    if not files:
        raise InputError("expt is empty: give DIALS's files or a stream")
    seen: set[Path] = set()
    for file in files:
        if file.resolve() in seen:
            raise InputError(f"{file} is given twice: give each file once")
        seen.add(file.resolve())
    if streams := [file for file in files if is_stream(file)]:
        if len(streams) < len(files):
            raise InputError(
                f"{streams[0]} is CrystFEL's, and {min(set(files) - set(streams))} is not: refine "
                "each kind on its own, and merge the two folders"
            )
        return IndexedFiles(streams=tuple(streams))
    if len(files) == 1 and files[0].suffix != ".expt":
        return IndexedFiles(other=files[0])
    if len(files) == 2 and files[1].suffix != ".expt":  # One pair may have any names.
        return IndexedFiles(pairs=((files[0], files[1]),))
    return IndexedFiles(pairs=tuple(_pairs(files)))
