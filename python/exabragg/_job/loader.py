"""Reads a job file, and makes the objects that render it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from exabragg._base.values import PathLike
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._job.arrays import read_array
from exabragg._job.base import parse
from exabragg._job.shots import Shots
from exabragg._job.tables import Tables
from exabragg._job.toml import read_toml
from exabragg._native._model import InputError, require_memory
from exabragg._simulation.shot import Shot
from exabragg._simulation.whitelist import Whitelist


class Job:
    """A job file, read and checked. Slow parts are made on first use, after the cheap checks.

    Args:
        path: The TOML file.
        pixels: A .npy file of flat pixel indices, which selects the whitelist policy.

    Attributes:
        text: The job as written.
        input_files: Every file that the job names, by that name, and `pixels`.
    """

    def __init__(self, path: PathLike, *, pixels: PathLike | None = None) -> None:
        self.path = Path(path)
        self._pixels = None if pixels is None else Path(pixels)
        with _naming(self.path):
            self.text, content = read_toml(self.path, "job file")
            self.tables, self.input_files = parse(Tables, content, self.path.parent)
            self.tables.refuse_counts()
            self.detector = self.tables.detector.build()
        self._listed = None
        if self._pixels is not None:
            self._listed = self._read_pixels(self._pixels)
            self.input_files["of --pixels"] = self._pixels

    @cached_property
    def whitelist(self) -> Whitelist | None:
        """The pixels to render, or None for all."""
        table = self.tables.whitelist
        if table is None:
            return self._listed
        with _naming(self.path):
            if self._listed is not None:
                raise InputError("[whitelist] and --pixels: give one of the two")
            if table.spots and self.shots.count > 1:
                raise InputError(
                    "whitelist.spots are those of one shot, and a series has one list of pixels "
                    "for all: give whitelist.reflections, boxes or mask, or remove [shots]"
                )
            return table.build(self.detector, lambda: self.shot(0))

    @cached_property
    def amplitudes(self) -> StructureFactors | None:
        table = self.tables.structure_factors
        with _naming(self.path):
            return None if table is None else table.build()

    @cached_property
    def shots(self) -> Shots:
        with _naming(self.path):
            return Shots(self.tables, self.detector, lambda: self.amplitudes)

    def shot(self, number: int) -> Shot:
        with _naming(self.path):
            return self.shots.shot(number)

    def frame_bytes(self, *, exact: bool) -> int:
        """The size of one result."""
        return self._pixel_count * (8 if exact and self.tables.noise is None else 4)

    def noise_bytes(self, *, exact: bool) -> int:
        """What noise keeps beside the results, without a whitelist's margin."""
        noise = self.tables.noise
        if noise is None:
            return 0
        buffers = int(exact) if noise.get("point_spread") is None else 2
        flaws, shots = ("correlated_calibration", "hot_pixel_fraction"), self.tables.shots
        mapped = any(map(noise.get, ("errors", *flaws))) or bool(
            shots and any(map(shots.get, flaws))
        )
        return (buffers * (8 if exact else 4) + 2 * mapped) * self._pixel_count

    @property
    def _pixel_count(self) -> int:
        return self.detector.pixel_count if self.whitelist is None else len(self.whitelist)

    def require_memory(self, *, exact: bool) -> None:
        with _naming(self.path):
            what = f"detector: a size of {self.detector.pixel_count:,} pixels"
            size = self.frame_bytes(exact=exact) + self.noise_bytes(exact=exact)
            require_memory(what if self.whitelist is None else "pixels", size)

    def validate(self, *, load_all: bool = True) -> None:
        """Makes the slow parts, and checks that the shots fit them."""
        with _naming(self.path):
            self.shots.plan.validate(load_all=load_all)

    def _read_pixels(self, path: Path) -> Whitelist:
        pixels = read_array("--pixels", path)
        with _naming(path):
            if pixels.dtype == bool:
                raise InputError("this is a mask: give whole numbers, from numpy.flatnonzero")
            whitelist = Whitelist(pixels)
            self.detector._native.require_pixels(whitelist.pixels)
        return whitelist


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Starts the message of any InputError with the file at fault, once."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from None
