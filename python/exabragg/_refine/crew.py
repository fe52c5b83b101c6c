"""How a long run is shared out among ranks, shown, and saved so that it can resume."""

import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from zipfile import BadZipFile

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray
from tqdm import tqdm

from exabragg._base.files import atomically
from exabragg._base.values import note
from exabragg._fit.ranks import Ranks

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

T = TypeVar("T")
_LINE_SECONDS = 10
_LAYOUT = "v2"
"""What a release with other records left unfinished is done again."""


class Crew(Ranks):
    def __init__(self, communicator: "Intracomm | None", progress: bool) -> None:
        super().__init__(communicator)
        self._shows = progress and self.rank == 0

    def on_first(self, work: Callable[[], T]) -> T:
        """Gives every rank what `work` gives on rank 0, where alone it is called."""
        return self.gather(lambda: [] if self.rank else [work()])[0][0]

    def share_of(self, items: list[T]) -> list[T]:
        return items[self.rank :: self.size]

    @contextmanager
    def showing(self, stage: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
        """Shows rank 0's progress: as a bar on a terminal, and otherwise in occasional notes."""
        done, last = 0, time.monotonic()
        hidden = None if self._shows and total else True
        with tqdm(desc=stage, total=total, unit=f" {unit}", disable=hidden, leave=False) as bar:

            def advance(count: int) -> None:
                nonlocal done, last
                done += count
                bar.update(count)
                if self._shows and bar.disable and time.monotonic() > last + _LINE_SECONDS:
                    last = time.monotonic()
                    note("%s: %d/%d %s", stage, done, total, unit)

            yield advance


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
