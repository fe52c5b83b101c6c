"""Opening the HDF5 files of any program. h5py is slow to import, so it is imported on use."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from exabragg._base.values import PathLike
from exabragg._native import _model
from exabragg._native._model import InputError

if TYPE_CHECKING:
    import h5py


def open_hdf5(path: PathLike) -> "h5py.File":
    import h5py
    import hdf5plugin  # noqa: F401 (it registers the bitshuffle filter)

    # Some cluster file systems refuse locks. The usual way still comes first, because a process
    # can open a file in one way only, and the caller may have it open in h5py too.
    with suppress(OSError):
        return h5py.File(path, "r")
    try:
        return h5py.File(path, "r", locking=False)
    except OSError as error:
        raise InputError(f"{path}: cannot read it as HDF5 ({error})") from None


def read_whole(values: "h5py.Dataset") -> NDArray[Any]:
    """A compressed dataset may be far larger than its file, so its size is checked first."""
    _model.require_memory(f"{values.file.filename}: {values.name}", 4.0 * values.nbytes)
    return np.asarray(values[()])


def _sources(values: "h5py.Dataset") -> Iterator[tuple[Path | None, str]]:
    """Each part of a virtual dataset: its file, which is None for its own, and its name there."""
    folder = Path(values.file.filename).resolve().parent
    layout = values.id.get_create_plist()
    for source in range(layout.get_virtual_count() if values.is_virtual else 0):
        try:
            name = layout.get_virtual_filename(source)
        except UnicodeDecodeError as error:  # h5py takes every file's name to be UTF-8.
            name = os.fsdecode(error.object)
        part = None if name == "." else folder / name.replace("%%", "%")
        yield part, layout.get_virtual_dsetname(source)


def require_parts(values: "h5py.Dataset") -> None:
    """Refuses a virtual dataset that lacks a part, which HDF5 would silently fill in."""
    path = Path(values.file.filename)
    for part, link in _sources(values):
        if part is None:  # An Eiger's master reaches its parts through links.
            if values.file.get(link) is None:
                raise InputError(f"{path} needs {link}: keep its data files beside it")
        elif not part.is_file():
            raise InputError(f"{path} needs {part}: keep that folder beside the master file")


def linked_files(path: Path) -> list[Path]:
    """The other files that exist, and that a file reaches by links and virtual datasets."""
    import h5py

    found, waiting = {path.resolve()}, [path]

    def visit(name: str, link: object) -> None:
        parts: list[Path | None] = []
        if isinstance(link, h5py.ExternalLink):
            parts = [Path(file.filename).resolve().parent / link.filename]
        elif isinstance(link, h5py.HardLink) and isinstance(file[name], h5py.Dataset):
            parts = [part for part, _ in _sources(file[name])]
        new = {part.resolve() for part in parts if part and part.is_file()} - found
        found.update(new)
        waiting.extend(new)

    while waiting:
        # What is wrong with a file is said when it is read.
        with (
            suppress(InputError, OSError, KeyError, RuntimeError),
            open_hdf5(waiting.pop()) as file,
        ):
            file.visititems_links(visit)
    return sorted(found - {path.resolve()})
