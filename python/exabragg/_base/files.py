"""Files that appear whole or not at all."""

import glob
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from exabragg._base.values import warn
from exabragg._native._model import InputError

# /dev/stdout may lead to a log, which must not be replaced.
_DEVICES = (Path("/dev"), Path("/dev/fd"))


def destination(option: str, given: Path, taken: Iterable[Path]) -> Path:
    """Gives the file that `given` leads to, unless it cannot be written or is one of `taken`."""
    path = Path(os.path.realpath(given))
    try:
        if not path.parent.is_dir():
            fault = f"there is no folder {path.parent}; make it first"
        elif given.parent in _DEVICES or (path.exists() and not path.is_file()):
            fault = "this is not a plain file; give a file's name"
        elif not all(os.access(each, os.W_OK) for each in (path.parent, path) if each.exists()):
            fault = "this cannot be written; give another place"
        elif any(path == other.resolve() for other in taken):
            fault = "the run already uses this file; give another name"
        else:
            staging_path(path).exists()  # This raises if the staging name is too long.
            return path
    except OSError as error:
        fault = f"{error.strerror}; give another name"
    raise InputError(f"{option} {given}: {fault}")


def make_folder(option: str, folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        fault = f"cannot make this folder ({error.strerror}); give another"
        raise InputError(f"{option} {folder}: {fault}") from None


def staging_path(path: Path) -> Path:
    """A hidden name beside `path`, which no other process has."""
    return path.with_name(f".{path.name}.{secrets.token_hex(6)}.partial")


def remove_staged(path: Path) -> None:
    """Removes the unfinished copies of `path` that killed processes left."""
    for staged in path.parent.glob(f".{glob.escape(path.name)}.{'?' * 12}.partial"):
        staged.unlink(missing_ok=True)


def publish(staged: Path, path: Path) -> None:
    """Renames a file once its content is on the disk, and makes the new name last too."""
    _sync(staged)
    staged.replace(path)
    _sync(path.parent)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Makes an OSError name the file that the user knows."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Gives a file to write, which replaces `path` if the block succeeds."""
    staged = staging_path(path)
    try:
        with naming(path):
            yield staged
            publish(staged, path)
    finally:
        staged.unlink(missing_ok=True)


@contextmanager
def making_way(kept: Iterable[Path], removed: Iterable[Path] = ()) -> Iterator[None]:
    """Moves `kept` aside and removes `removed`, but puts both back if the block fails."""
    aside = {path: _free_name(path) for path in kept}
    hidden = {path: staging_path(path) for path in removed if path not in aside and path.exists()}
    try:
        for path, place in (aside | hidden).items():
            with suppress(FileNotFoundError):  # Shards that start together clear the same files.
                path.rename(place)
        yield
    except BaseException:
        for path, place in (aside | hidden).items():
            if place.exists():
                place.replace(path)
        raise
    for place in hidden.values():
        place.unlink(missing_ok=True)
    for path, place in aside.items():
        if place.exists():
            warn(f"{path} was not this output's to replace, so it is moved aside to {place.name}")


def start_writeback(path: Path) -> None:
    """Has the disk take what is written so far, so that `publish` waits for little."""
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _free_name(path: Path) -> Path:
    names = (path.with_name(f"{path.name}.old-{number}") for number in count(1))
    return next(name for name in names if not (name.exists() or name.is_symlink()))


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
