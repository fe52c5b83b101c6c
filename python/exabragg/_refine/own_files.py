"""A refinement's own HDF5 files, in which every byte that is read has a checksum."""

import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from exabragg._base.files import atomically, remove_staged
from exabragg._formats.hdf5 import open_hdf5
from exabragg._native._model import InputError

if TYPE_CHECKING:
    import h5py

FORMAT_VERSION = 1
"""The version of the table of shots, the report and a merge."""
_VERSIONS = {"pixels": 2, "refinement": 3}
_CHUNK_BYTES = 1 << 18


@contextmanager
def opened(path: Path, kind: str, remedy: str) -> Iterator["h5py.File"]:
    """Opens a file, and words what is wrong with it."""
    if not path.is_file():
        raise InputError(f"there is no file {path}: {remedy}")
    with open_hdf5(path) as file:
        try:
            if "format" not in file.attrs or text_of(file, "format") != f"exabragg {kind}":
                raise InputError(f"{path} is not a file of exabragg's {kind}: {remedy}")
            if (version := file.attrs["format_version"]) not in range(1, _VERSIONS[kind] + 1):
                raise InputError(f"{path} has the format version {version}: upgrade exabragg")
            yield file
        except (KeyError, OSError, RuntimeError, zlib.error) as error:
            raise InputError(
                f"{path} is damaged ({error}): copy it again, or make it anew with overwrite"
            ) from None


def text_of(file: "h5py.File", attribute: str) -> str:
    value = file.attrs[attribute]
    return value.decode() if isinstance(value, bytes) else str(value)


def fingerprint_in(path: Path, kind: str, attribute: str = "fingerprint") -> str:
    """That of what made the file, or none if it is not of this kind."""
    with suppress(InputError), opened(path, kind, "") as file:
        return text_of(file, attribute)
    return ""


@contextmanager
def created(path: Path, kind: str, **attributes: object) -> Iterator["h5py.File"]:
    """Gives a new file. Its datasets must come from `store`, or be made with `fletcher32`."""
    import h5py

    remove_staged(path)
    with atomically(path) as staged:
        # HDF5 1.10's structures have checksums. With a cache, a full disk would crash the library.
        file = h5py.File(staged, "w", libver=("v110", "v110"), locking=False, rdcc_nbytes=0)
        try:
            label(file, format=f"exabragg {kind}", format_version=_VERSIONS[kind], **attributes)
            yield file
            file.close()
        except (OSError, RuntimeError) as error:
            if found := re.search(r"errno = (\d+)", str(error)):
                raise OSError(int(found[1]), os.strerror(int(found[1]))) from None
            raise
        finally:
            with suppress(OSError, RuntimeError):  # The first failure is the one to report.
                file.close()


def label(file: "h5py.File", **attributes: object) -> None:
    file.attrs.update({name: _fixed(value) for name, value in attributes.items()})


def store(file: "h5py.File", name: str, value: object) -> None:
    """Saves an array, a number or a text."""
    import h5py

    array = np.asarray(_fixed(value))
    if array.ndim and array.size:
        # Fletcher's sum alone would pass a chunk that is zeroed together with that sum.
        file.create_dataset(name, data=array, fletcher32=True, compression=1)
    else:
        within_header = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        within_header.set_layout(h5py.h5d.COMPACT)
        dataset = h5py.h5d.create(
            file.require_group(name.rpartition("/")[0] or "/").id,
            name.rpartition("/")[2].encode(),
            h5py.h5t.py_create(array.dtype),
            h5py.h5s.create_simple(array.shape),
            within_header,
        )
        dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, array)


def append(file: "h5py.File", name: str, rows: NDArray[Any]) -> None:
    """Saves a list part by part."""
    import hdf5plugin

    if name not in file:
        shape = rows.shape[1:]
        file.create_dataset(
            name,
            (0, *shape),
            rows.dtype,
            maxshape=(None, *shape),
            chunks=(_CHUNK_BYTES // (rows.itemsize * int(np.prod(shape))), *shape),
            fletcher32=True,
            compression=hdf5plugin.Bitshuffle(),
        )
    file[name].resize(len(file[name]) + len(rows), axis=0)
    file[name][len(file[name]) - len(rows) :] = rows


def _fixed(value: Any) -> Any:
    """A text of variable length would lie in HDF5's heap, which has no checksum."""
    return np.bytes_(value.encode()) if isinstance(value, str) else value
