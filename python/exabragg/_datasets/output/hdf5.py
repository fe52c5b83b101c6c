"""HDF5 output: NXmx for full images, and the sparse layout for a whitelist.

A series is a folder of parts and a master file. A part gets its name only when it is whole and on
the disk, and never changes after that, so the names alone say which frames are finished.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exabragg._base import files
from exabragg._datasets.output.codecs import CODECS, Bytes
from exabragg._datasets.output.description import describe, require_one_readout, trusted_range
from exabragg._datasets.output.merging import Parts, groups_to_merge, without_repeats
from exabragg._datasets.output.numbered import PartFiles
from exabragg._datasets.output.writer import (
    AddTables,
    ImageFiles,
    Request,
    SeriesPart,
    SeriesWriter,
)
from exabragg._datasets.replacing import Kind, replacing
from exabragg._formats.hdf5 import open_hdf5
from exabragg._native import _io
from exabragg._native._model import HDF5_FORMAT_VERSION, InputError
from exabragg._simulation.result import Result
from exabragg._simulation.shot import Shot
from exabragg._simulation.simulator import Simulator

_WRITEBACK_BYTES = 32 << 20


@dataclass(frozen=True)
class Chunk:
    content: Bytes
    type: _io.PixelType


class Hdf5Writer(SeriesWriter[Chunk]):
    holds_tables = True

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        job = request.job
        if job.shots.variation.is_sweep:
            require_one_readout(request, "a sweep", "gain", "offset", "saturation")
        require_one_readout(request, "an HDF5 file", "saturation")
        listed = job.whitelist
        self._shape = _io.frame_shape(job.detector._native) if listed is None else [len(listed)]
        size = math.prod(self._shape) * (8 if request.exact else 4)
        if size > _io.MOST_FRAME_BYTES:
            raise InputError(
                f"{job.path}: detector: a frame of {size / 1e9:.3g} GB is over the "
                f"{_io.MOST_FRAME_BYTES / 1e9:g} GB that HDF5 output holds; give -o a .npy file"
            )
        self._compression = request.compression or ("bitshuffle" if job.shots.is_series else "none")
        self.parts = PartFiles(request.folder, "frames", ".h5")

    @property
    def settings(self) -> dict[str, str]:
        return {"--compression": self._compression, "the file format": str(HDF5_FORMAT_VERSION)}

    @property
    def images(self) -> ImageFiles | None:
        job = self.request.job
        if job.whitelist is not None:
            return None
        return ImageFiles(self.request.path, trusted_range(job.shots.variation.noise), is_nxmx=True)

    def encode(self, shot: Shot, values: NDArray[Any]) -> Chunk:
        if values.size != math.prod(self._shape):
            values = self._padded(values)
        return Chunk(CODECS[self._compression](values), _io.PixelType[values.dtype.name])

    def start_encoding(
        self, simulator: Simulator, shot: Shot, image: Result
    ) -> Callable[[], Chunk]:
        from exabragg._native import _render

        padded = math.prod(image.shape) != math.prod(self._shape)
        if padded or self._compression != "bitshuffle" or not _render.is_gpu():
            return super().start_encoding(simulator, shot, image)
        compressed = simulator._native.compress(image._values)
        photons = _io.PixelType.float64 if self.request.exact else _io.PixelType.float32
        kind = photons if shot.noise is None else _io.PixelType.int32
        return lambda: Chunk(compressed.chunk(), kind)

    def write_image(self, shot: Shot, values: NDArray[Any], add_tables: AddTables) -> None:
        chunk = self.encode(shot, values)
        with files.atomically(self.request.path) as staged:
            frames = self.create(staged, chunk.type)
            frames.append(chunk.content, shot.beam._native_for(shot.method))
            frames.close()
            self._describe(staged)
            add_tables(staged)

    def open_part(self, first: int) -> SeriesPart[Chunk]:
        return _Part(self, first)

    def finished(self) -> list[range]:
        return [frames for frames, _ in self.parts.finished()]

    def finish(self, add_tables: AddTables) -> None:
        master = self.request.path
        sources = [
            _io.FrameSource(path.relative_to(master.parent), new.start - held.start, len(held))
            for new, held, path in without_repeats(self.parts.finished())
        ]
        with replacing(master, Kind.MASTER) as staged:
            _io.write_master(staged, sources)
            self._describe(staged)
            add_tables(staged)

    def groups_to_merge(self, frames: range) -> list[Parts]:
        return groups_to_merge(self.parts.finished(), frames, self.request.job.shots.count)

    def merge(self, group: Parts, may_go_on: Callable[[], bool]) -> None:
        """The merged part has its name before the others lose theirs, so a kill loses no frame."""
        needed = without_repeats(group)
        if len(needed) > 1:
            merged = self.open_part(needed[0][0].start)
            try:
                with files.naming(self.request.folder):
                    for new, held, path in needed:
                        for number, chunk in zip(new, _chunks(path, new, held), strict=True):
                            if not may_go_on():
                                return
                            merged.add(self.request.job.shot(number), chunk)
                    merged.commit()
            finally:
                merged.discard()
        if may_go_on():
            for _, path in group if len(needed) > 1 else group[1:]:
                path.unlink()

    def remove_leftovers(self, frames: range) -> None:
        self.parts.remove_leftovers(frames)

    def remove_frames(self) -> None:
        self.parts.remove_all()

    def create(self, path: Path, kind: _io.PixelType) -> _io.FrameWriter:
        return _io.FrameWriter(path, self._shape, kind, _io.Compression[self._compression])

    def _padded(self, values: NDArray[Any]) -> NDArray[Any]:
        frame = np.zeros(self._shape, values.dtype)
        panels = self.request.job.detector._layout.split("values", values)
        for stored, panel in zip(frame, panels, strict=True):
            stored[: panel.shape[0], : panel.shape[1]] = panel
        return frame

    def _describe(self, path: Path) -> None:
        job = self.request.job
        description = describe(self.request)
        if job.whitelist is None:
            _io.describe_images(path, job.detector._native, description)
        else:
            _io.describe_whitelist(path, job.detector._native, description, job.whitelist.pixels)


def _chunks(path: Path, wanted: range, held: range) -> Iterator[Chunk]:
    """Some frames of a part, still compressed."""
    try:
        with open_hdf5(path) as file:
            frames = file["entry/data/data"]
            kind, corner = _io.PixelType[frames.dtype.name], (0,) * (frames.ndim - 1)
            for number in wanted:
                place = (number - held.start, *corner)
                content = frames.id.read_direct_chunk(place)[1] if frames.size else b""
                yield Chunk(np.frombuffer(content, np.uint8), kind)
    except (ValueError, KeyError, RuntimeError) as error:
        raise InputError(f"{path} is damaged ({error}): delete it, and resume") from None


class _Part(SeriesPart[Chunk]):
    def __init__(self, writer: Hdf5Writer, first: int) -> None:
        self._writer = writer
        self._first = first
        self._last = first - 1
        self._staged = writer.parts.staging_path(first)
        self._frames: _io.FrameWriter | None = None
        self._cached_bytes = 0

    def add(self, shot: Shot, frame: Chunk) -> None:
        if self._frames is None:
            self._frames = self._writer.create(self._staged, frame.type)
        self._frames.append(frame.content, shot.beam._native_for(shot.method))
        self._last += 1
        self._cached_bytes += len(frame.content)
        if self._cached_bytes > _WRITEBACK_BYTES:
            files.start_writeback(self._staged)
            self._cached_bytes = 0

    def commit(self) -> None:
        if self._frames is not None:
            self._frames.close()
            self._writer.parts.publish(self._staged, self._first, self._last)

    def discard(self) -> None:
        self._frames = None
        self._staged.unlink(missing_ok=True)
