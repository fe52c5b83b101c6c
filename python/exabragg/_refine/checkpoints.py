"""What a long run saves, so that it can resume."""

import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray

from exabragg._base.files import atomically

_LAYOUT = "v3"
"""What a release with other records left unfinished is done again."""


class Checkpoints:
    """Arrays that a run leaves for the next one with the same fingerprint, until it has ended."""

    def __init__(self, folder: Path, stage: str, fingerprint: str) -> None:
        self._folder, self._fingerprint = folder / f".unfinished-{stage}", fingerprint

    def __contains__(self, name: object) -> bool:
        return self._path(name).is_file()

    def __getitem__(self, name: object) -> dict[str, NDArray[Any]]:
        try:
            with self._path(name).open("rb") as file, NpzFile(file) as saved:
                return dict(saved)
        except (BadZipFile, ValueError, EOFError) as error:
            self._path(name).unlink()
            raise RuntimeError(
                f"{self._path(name)} was damaged ({error}), and is removed: give the command again"
            ) from None

    def save(self, name: object, arrays: Mapping[str, Any]) -> None:
        self._folder.mkdir(exist_ok=True)
        with atomically(self._path(name)) as staged, staged.open("wb") as file:
            np.savez(file, **arrays)

    def each(self, parts: list[range], name: str) -> Iterator[NDArray[Any]]:
        """Reads this array of one part at a time. A part is saved under its first number."""
        return (self[part.start][name] for part in parts)

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _path(self, name: object) -> Path:
        return self._folder / f"{self._fingerprint}-{_LAYOUT}-{name}.npz"
