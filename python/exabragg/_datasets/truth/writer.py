"""The truth of a finished image or series: which files there are, and writing them."""

import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

from exabragg._base.files import atomically
from exabragg._datasets.output.description import provenance, sweep_of
from exabragg._datasets.output.writer import ImageWriter
from exabragg._datasets.truth.expt import Experiments
from exabragg._datasets.truth.geom import geom_text
from exabragg._datasets.truth.mtz import mtz_content
from exabragg._datasets.truth.records import Block, Records
from exabragg._datasets.truth.tables import FORMAT_VERSION, write_tables
from exabragg._native._model import InputError
from exabragg._simulation.shot import Shot


class TruthWriter:
    """Construction touches no file, and refuses to replace one that the job reads.

    Args:
        prefix: The files' path, without their endings; None for the tables alone.
    """

    def __init__(self, writer: ImageWriter, prefix: Path | None) -> None:
        self._writer = writer
        self._request = writer.request
        self._prefix = prefix
        self.records = Records(writer.request)
        self._blocks: Callable[[], Iterator[Block]] = self.records.read
        inputs = {path.resolve() for path in self._request.job.input_files.values()}
        for path in inputs.intersection(self.files()):
            raise InputError(f"-o {self._request.path}: the job reads {path}; give another name")

    @classmethod
    def of_series(cls, writer: ImageWriter) -> Self:
        return cls(writer, writer.request.folder / "truth")

    @property
    def settings(self) -> dict[str, object]:
        """What must not change when a series is resumed."""
        return {"--reflections": self._request.reflections, "the truth's format": FORMAT_VERSION}

    def take_only(self, shot: Shot) -> None:
        """For a single image, which keeps no records on the disk."""
        blocks = list(self.records.decode(io.BytesIO(self.records.encode(shot)), range(1)))
        self._blocks = lambda: iter(blocks)

    def add_tables(self, path: Path) -> None:
        request = self._request
        write_tables(path, self._blocks, provenance(request), reflections=request.reflections)

    def write_files(self) -> None:
        if self._prefix is None:
            return
        prefix, job, images = self._prefix, self._request.job, self._writer.images
        first = job.shot(0)
        with atomically(Path(f"{prefix}.expt")) as staged, staged.open("w") as stream:
            Experiments(job, self._blocks, images, prefix.parent).write(stream)
        for number, amplitudes in enumerate(job.shots.plan.structures):
            if amplitudes is not None:
                cell = (first.lattices or job.shots.template.lattices)[0].unit_cell
                with atomically(Path(f"{prefix}{f'_{number}' if number else ''}.mtz")) as staged:
                    staged.write_bytes(mtz_content(amplitudes, first.beam, cell))
        if images is not None and images.is_nxmx and sweep_of(first) is None:
            with atomically(Path(f"{prefix}.geom")) as staged:
                staged.write_text(geom_text(job, images))
        if not self._writer.holds_tables:
            with atomically(Path(f"{prefix}.h5")) as staged:
                self.add_tables(staged)

    def remove_files(self) -> None:
        for path in self.files():
            path.unlink(missing_ok=True)

    def files(self) -> list[Path]:
        """Those that exist."""
        if self._prefix is None:
            return []
        name = re.compile(re.escape(self._prefix.name) + r"((_\d+)?\.mtz|\.expt|\.geom|\.h5)")
        return [path for path in self._prefix.parent.glob("*") if name.fullmatch(path.name)]
