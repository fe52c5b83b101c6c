"""Groups of shots, such as light and dark, listed as for partialator's --custom-split."""

import csv
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from unicodedata import normalize

import numpy as np

from exabragg._base.values import PathLike, note, warn
from exabragg._formats.compressed import as_text, content_of
from exabragg._formats.tables import existing_file
from exabragg._native._model import InputError
from exabragg._refine.merging.data_set import DataSet
from exabragg._refine.solving.batch import Flags

_MOST_GROUPS = 1000
_NAME = re.compile(r"\w[\w.+-]{0,63}")
_FRAME = re.compile(r"\d{1,9}(?:\.0)?|\S*//\S*")
_NUMBERED = re.compile(r"^(?://)?0*(\d+)(?:\.0)?$")
_LINE = re.compile(rf"(.*?)(?:\s+({_FRAME.pattern}))?\s+(\S+)")


def _fields(line: str) -> list[str]:
    """A spreadsheet parts them by a sign. Otherwise spaces do, which the image's name may have."""
    if sign := next((each for each in "\t;," if each in line), None):
        return [each.strip() for each in next(csv.reader([line], delimiter=sign))]
    match = _LINE.fullmatch(line.strip())
    return [each.strip('"') for each in match.groups() if each] if match else [line]


def _rows(text: str) -> Iterator[tuple[int, list[str]]]:
    """Each line's number and fields. Under a heading they are its image, frame and group."""
    heading: list[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        fields = _fields(line)
        if {"image", "group"} <= set(names := [each.lower() for each in fields]):
            heading = names
            continue
        if len(fields) == len(heading):
            named = dict(zip(heading, fields, strict=True))
            fields = [named.get(each, "") for each in ("image", "frame", "group") if named["group"]]
        if any(fields):
            yield number, [*filter(None, fields)]


def _parts(path: PathLike) -> tuple[str, ...]:
    """Spaces and accents compare equal, however a program has encoded them."""
    return tuple(normalize("NFKC", part) for part in Path(path).parts)


class Groups:
    """Each line has an image's file or a folder of refine, perhaps a frame, and a group."""

    def __init__(self, path: PathLike) -> None:
        self._source = f"groups: {path}"
        self._groups: dict[tuple[tuple[str, ...], str | None], str] = {}
        text = as_text(content_of(self._source, existing_file("groups", path)))
        for number, fields in _rows(text):
            self._add(f"{self._source}, line {number}", fields)
        self.names = list(dict.fromkeys(self._groups.values()))
        if not 0 < len(self.names) <= _MOST_GROUPS:
            raise InputError(f"{self._source} has {len(self.names)} groups: give 1 to 1000")

    def _add(self, where: str, fields: list[str]) -> None:
        image, *frames, name = fields if len(fields) > 1 else ["", "", ""]
        frames, name = [normalize("NFKC", each) for each in frames], normalize("NFC", name)
        if len(frames) > 1 or not all(map(_FRAME.fullmatch, frames)) or not _NAME.fullmatch(name):
            raise InputError(
                f"{where} has {' '.join(fields)[:80]!r}: give IMAGE FRAME GROUP, or IMAGE GROUP, "
                "with only letters, digits and _.+- in the group's name"
            )
        frame = None if frames in ([], ["//"]) else re.sub(_NUMBERED, r"\1", frames[0])
        parts = tuple(part for part in _parts(image) if part != "..")
        if (other := self._groups.setdefault((parts, frame), name)) != name:
            raise InputError(
                f"{where} puts {image} in {name}, but it is in {other}: give one group"
            )

    def _of(self, path: Path, frames: list[str | None]) -> str:
        """The line that names most of the path counts, and then one that names the frame."""
        parts = _parts(path)
        keys = ((parts[n:], frame) for n in range(len(parts)) for frame in frames)
        return next((self._groups[key] for key in keys if key in self._groups), "")

    def members(self, data: DataSet) -> Mapping[str, Flags]:
        """The lattices of each group that has any."""
        found = []
        for run in data.runs:
            file, usual = run.state.setup.file, self._of(run.state.path.parent, [None])
            for experiment in (file.experiments[n] for n in file.lattices["experiment"]):
                name, frame = experiment.image() or ("", 0)
                events = [each for each in experiment.identifier.split()[-2:-1] if "//" in each]
                found.append(self._of(Path(name), [*events, str(frame), None]) or usual)
        names = np.array(found)
        members = {n: own for n in self.names if (own := data.merged & (names == n)).any()}
        if not members:
            raise InputError(
                f"{self._source} names none of the merged images: give them as shots.csv has them"
            )
        if empty := [name for name in self.names if name not in members]:
            warn(f"{self._source}: the group {empty[0]} has no lattice to merge, and gets no file")
        if count := np.count_nonzero(data.merged & (names == "")):
            note("%d lattices are in no group, and count only in the merge of all", count)
        return members
