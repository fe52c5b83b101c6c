"""The output formats, by the ending of the file's name."""

from pathlib import Path

from exabragg._datasets.output.frame_files import CbfWriter, SmvWriter
from exabragg._datasets.output.hdf5 import Hdf5Writer
from exabragg._datasets.output.npy import NpyWriter
from exabragg._datasets.output.writer import ImageWriter
from exabragg._native._model import InputError

_WRITERS: dict[str, type[ImageWriter]] = {
    ".h5": Hdf5Writer,
    ".hdf5": Hdf5Writer,
    ".nxs": Hdf5Writer,
    ".cbf": CbfWriter,
    ".img": SmvWriter,
    ".smv": SmvWriter,
    ".npy": NpyWriter,
}


def format_of(path: Path) -> type[ImageWriter]:
    try:
        return _WRITERS[path.suffix.lower()]
    except KeyError:
        raise InputError(f"-o {path}: give a name that ends in {', '.join(_WRITERS)}") from None
