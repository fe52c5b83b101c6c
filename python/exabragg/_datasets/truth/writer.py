"""The truth of a finished image or series: which files there are, and writing them."""

import glob
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from exabragg._base.files import making_way
from exabragg._base.values import warn
from exabragg._datasets.output.description import provenance, sweep_of
from exabragg._datasets.output.writer import ImageWriter
from exabragg._datasets.replacing import (
    Kind,
    clear,
    foreign,
    kind_of,
    refuse_if_of_series,
    replacing,
    stamped,
)
from exabragg._datasets.truth.expt import Experiments, image_named_in
from exabragg._datasets.truth.geom import geom_text
from exabragg._datasets.truth.mtz import mtz_content
from exabragg._datasets.truth.records import Block, Records
from exabragg._datasets.truth.tables import FORMAT_VERSION, write_tables
from exabragg._native._model import InputError
from exabragg._simulation.reflections import Reflections, Rows
from exabragg._simulation.shot import Shot

_KINDS = (Kind.TRUTH, Kind.UNEDITED)


class TruthWriter:
    """Writes the truth of a request. Making this object touches no file.

    Args:
        prefix: The files' path, without their endings.
    """

    def __init__(self, writer: ImageWriter, prefix: Path) -> None:
        self._writer = writer
        self._request = writer.request
        self._prefix = prefix
        self.records = Records(writer.request)
        self._blocks: Callable[[], Iterator[Block]] = self.records.read
        self._image_name: str | None = None
        self._inputs = {path.resolve() for path in self._request.job.input_files.values()}

    def add_tables(self, path: Path) -> None:
        request = self._request
        write_tables(path, self._blocks, provenance(request), reflections=request.reflections)

    def write_files(self) -> None:
        prefix, job, images = self._prefix, self._request.job, self._writer.images
        first = job.shot(0)
        with self._staging(".expt") as staged, staged.open("w") as stream:
            Experiments(job, self._blocks, images, prefix.parent).write(stream, self._image_name)
        for number, amplitudes in enumerate(job.shots.plan.structures):
            if amplitudes is not None:
                cell = (first.lattices or job.shots.template.lattices)[0].unit_cell
                with self._staging(f"_{number}.mtz" if number else ".mtz") as staged:
                    staged.write_bytes(mtz_content(amplitudes, first.beam, cell))
        if images is not None and images.is_nxmx and sweep_of(job) is None:
            with self._staging(".geom") as staged:
                staged.write_text(stamped(geom_text(job, images), ";"))
        if not self._writer.holds_tables:
            with self._staging(".h5") as staged:
                self.add_tables(staged)

    def files(self) -> list[Path]:
        """Lists those of the truth's files that exist."""
        name = re.compile(re.escape(self._prefix.name) + r"((_\d+)?\.mtz|\.expt|\.geom|\.h5)")
        return [path for path in self._prefix.parent.glob("*") if name.fullmatch(path.name)]

    def _staging(self, ending: str) -> AbstractContextManager[Path]:
        return replacing(Path(f"{self._prefix}{ending}"), *_KINDS)

    def _refuse_to_replace_inputs(self) -> None:
        for path in self._inputs.intersection(self.files()):
            raise InputError(f"-o {self._request.path}: the job reads {path}; give another name")


class SeriesTruth(TruthWriter):
    """The files in a series' folder. It refuses to replace one that the job reads."""

    def __init__(self, writer: ImageWriter) -> None:
        super().__init__(writer, writer.request.folder / "truth")
        self._refuse_to_replace_inputs()

    @property
    def settings(self) -> dict[str, object]:
        """What must not change when a series is resumed."""
        return {"--reflections": self._request.reflections, "the truth's format": FORMAT_VERSION}

    def clear(self) -> None:
        clear(self.files(), *_KINDS)

    def remove_leftovers(self) -> None:
        for path in self._prefix.parent.glob(".truth*.partial"):
            path.unlink(missing_ok=True)


class ImageTruth(TruthWriter):
    """The files beside a single image, which has its tables even if they are not `wanted`."""

    def __init__(self, writer: ImageWriter, *, wanted: bool) -> None:
        path = writer.request.path
        super().__init__(writer, path.with_name(f"{path.stem}_truth"))
        self._wanted, self._image_name = wanted, path.name
        if wanted:
            self._refuse_to_replace_inputs()
            if not writer.holds_tables:
                refuse_if_of_series("--truth", Path(f"{self._prefix}.h5"))

    def take_only(self, shot: Shot, rows: Rows) -> None:
        """Takes the truth of the one shot, since a single image keeps no records on the disk."""
        blocks = [Block(self.records.labels_of(shot, rows), lambda: Reflections.of(rows))]
        self._blocks = lambda: iter(blocks)

    def write_files(self) -> None:
        if self._wanted:
            super().write_files()

    def making_way(self) -> AbstractContextManager[None]:
        """Removes the old image's truth before that image is replaced, so it never outlives it."""
        kinds = {path: kind_of(path) for path in self.files()}
        old = [path for path, kind in kinds.items() if kind in (*_KINDS, Kind.EDITED)]
        if self._is_of_another_image():
            return making_way(old if self._wanted else ())
        for path in self._inputs.intersection(old):
            warn(f"{path} is an earlier image's truth; it stays because the job reads it")
            old.remove(path)
        return making_way(foreign(old, *_KINDS), old)

    def _is_of_another_image(self) -> bool:
        """The images a.h5 and a.npy would have their truth under one name."""
        path = self._request.path
        name = image_named_in(Path(f"{self._prefix}.expt"))
        if name is not None:
            return name != path.name and (path.parent / name).exists()
        siblings = path.parent.glob(f"{glob.escape(path.stem)}.*")
        return not path.exists() and any(kind_of(each) is Kind.IMAGE for each in siblings)
