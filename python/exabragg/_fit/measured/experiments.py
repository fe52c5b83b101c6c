"""The experiments and the indexed spots of some files, as if DIALS had written them as one pair."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

from exabragg._base.values import note
from exabragg._fit.measured.inputs import IndexedFiles
from exabragg._formats.expt import Experiment, experiments_of, read_document
from exabragg._formats.expt_editing import Json, joined, with_absolute_paths
from exabragg._formats.geom_images import Event
from exabragg._formats.refl import ReflectionTable
from exabragg._formats.refl_joined import HeldColumns, JoinedColumns
from exabragg._formats.stream_stills import StreamOptions, StreamStills
from exabragg._native._model import InputError


class Experiments(list[Experiment]):
    """Those of one file or several.

    Attributes:
        path: The first file. The document's paths are relative to it.
        name: The files, as messages name them.
        events: For each file of images that a stream names, how its frames are read.
    """

    def __init__(
        self, files: list[Path], document: Json, listed: Iterable[Experiment] | None = None
    ) -> None:
        self.path, self.document = files[0], document
        self.name = f"{files[0]}" + f" and {len(files) - 1} more" * (len(files) > 1)
        self.events: Mapping[str, Mapping[int, Event]] = {}
        super().__init__(listed or experiments_of(self.name, document))

    @cached_property
    def by_image(self) -> list[list[int]]:
        """The positions of each image's lattices."""
        images = defaultdict(list)
        for position, experiment in enumerate(self):
            images[experiment.image() or position].append(position)
        return list(images.values())

    def require_stills(self, positions: Iterable[int], verb: str) -> None:
        for experiment in (self[position] for position in positions):
            if not experiment.is_still:
                raise InputError(f"{experiment.source} is a rotation: only stills can be {verb}")


def read_expt(key: str, path: Path) -> Experiments:
    document = read_document(key, path)
    return Experiments([path], document, experiments_of(f"{key}: {path}", document))


def read_indexed(
    files: IndexedFiles, options: StreamOptions
) -> tuple[Experiments, ReflectionTable]:
    if files.streams:
        stills = StreamStills([*files.streams], options)
        experiments = Experiments([*files.streams], stills.document)
        experiments.events = dict(stills.events)
        source = f"the list of peaks in {experiments.name}"
        return experiments, ReflectionTable.of(source, HeldColumns(stills.columns))
    if not files.pairs:
        raise InputError(f"{files.other} is no stream: give one, or DIALS's .expt and .refl files")
    if len(files.pairs) > 1:
        return _joined(files.pairs)
    ((expt, refl),) = files.pairs
    return read_expt("expt", expt), ReflectionTable("refl", refl)


def _joined(pairs: Iterable[tuple[Path, Path]]) -> tuple[Experiments, ReflectionTable]:
    paths, documents, tables, identifiers, sources = [], [], [], [], []
    seen: dict[object, Path] = {}
    for expt, refl in pairs:
        document = read_document("expt", expt)
        if isinstance(document, dict) and document.get("experiment") == []:
            note("%s has no experiments, and is passed over", expt)
            continue
        for each in experiments_of(f"expt: {expt}", document):
            each.imageset()  # Its paths are about to be changed.
        documents.append(with_absolute_paths(document, expt.parent, {}))
        own = experiments_of(f"expt: {expt}", documents[-1])
        for each in own:
            if (other := seen.setdefault((each.identifier, each.image()), expt)) != expt:
                raise InputError(
                    f"{other} and {expt} have the same experiments: give one stage of each run"
                )
        paths.append(expt)
        tables.append(ReflectionTable("refl", refl))
        identifiers.append([each.identifier for each in own])
        sources += [each.source for each in own]
    if not paths:
        raise InputError(f"{expt} and the others list no experiments: give indexed stills")
    document = joined(documents)
    listed = zip(sources, experiments_of("", document), strict=True)
    experiments = Experiments(
        paths, document, [Experiment(source, e.models, e.identifier) for source, e in listed]
    )
    source = f"{tables[0].source} and {len(tables) - 1} more"
    return experiments, ReflectionTable.of(source, JoinedColumns(tables, identifiers))
