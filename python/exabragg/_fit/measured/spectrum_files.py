"""The shots' spectra, from tables that a spectrometer has written beside the images."""

import os
import re
import reprlib
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from exabragg._base.values import Floats, PathLike
from exabragg._experiment.spectrum import read_spectra
from exabragg._fit.measured.maps import MissingFileError
from exabragg._native._model import InputError

_FIELD = re.compile(r"\{(folder|image|frame)\}")
_SUFFIXES = re.compile(r"\.[^.]*(\.gz|\.bz2|\.xz)?$")


class SpectrumFiles:
    """A table has one spectrum for all its shots, or one for each frame of one image file.

    Args:
        pattern: The tables' path. `{folder}` and `{image}` stand for the image file's folder and
            for its name without the suffix, and `{frame}` for the frame, from 0.
        shots: The image file and the frame of each.
    """

    def __init__(self, pattern: PathLike, shots: Iterable[tuple[Path, int]]) -> None:
        if not isinstance(pattern, str | os.PathLike):
            raise InputError(f"spectra = {reprlib.repr(pattern)}: give the path of a table")
        self._pattern, self._source = os.fspath(pattern), f"spectra = {pattern}"
        self._read = lru_cache(maxsize=1)(_read)
        self._images: dict[Path, set[Path]] = defaultdict(set)
        self._tables: dict[Path, set[Path]] = defaultdict(set)
        for image, frame in shots:
            self._images[table := self._path(image, frame)].add(image)
            self._tables[image].add(table)
        for table, images in self._images.items():
            if not table.is_file():
                raise MissingFileError(
                    f"{self._source}: there is no file {table} for {min(images)}: give the path of "
                    "the tables, in which {folder}, {image} and {frame} are filled in"
                )
            if "{image}" in self._pattern or "{frame}" in self._pattern:
                self._require_one_image(table)

    def _path(self, image: Path, frame: int) -> Path:
        fields = {"folder": image.parent, "image": _SUFFIXES.sub("", image.name), "frame": frame}
        return Path(_FIELD.sub(lambda match: str(fields[match[1]]), self._pattern))

    def _require_one_image(self, table: Path) -> None:
        if len(self._images[table]) > 1:
            one, other, *_ = sorted(self._images[table])
            raise InputError(
                f"{self._source}: {one} and {other} would both take their spectra from {table}: "
                "give each image file its own table, as with {folder}/{image}.txt"
            )

    def files_of(self, image: Path) -> list[Path]:
        return sorted(self._tables[image])

    def channels(self, image: Path, frame: int, *, is_numbered: bool) -> tuple[str, Floats, Floats]:
        """Gives where the spectrum stands, its energies in eV and its weights.

        Args:
            is_numbered: False if the frame is only a count of a stream's events.
        """
        energies_eV, spectra = self._read(table := self._path(image, frame))
        if not is_numbered and (len(spectra) > 1 or "{frame}" in self._pattern):
            raise InputError(
                f"{self._source}: the events of {image} are not numbered like //12, so they have "
                "no frames: give one spectrum for each image file"
            )
        if len(spectra) == 1:
            return f"spectra: {table}", energies_eV, spectra[0]
        self._require_one_image(table)
        if frame >= len(spectra) or "{frame}" in self._pattern:
            raise InputError(
                f"spectra: {table} has {len(spectra)} spectra, and is for frame {frame} of "
                f"{image}: give one spectrum, or one for every frame of that file, indexed or not"
            )
        return f"spectra: {table}, frame {frame}", energies_eV, spectra[frame]


def _read(table: Path) -> tuple[Floats, Floats]:
    """A shot that was not indexed may well have had no light."""
    return read_spectra(table, None, key="spectra", allows_dark=True)
