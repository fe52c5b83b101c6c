"""Saves the pixels of all images, part by part and on every rank."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from exabragg._base.files import destination
from exabragg._base.values import PathLike, note
from exabragg._native._model import InputError
from exabragg._refine.crew import Checkpoints, Crew
from exabragg._refine.pixel_file import IMAGES_IN_A_PART, Pixels, fingerprint_in, write_pixels
from exabragg._refine.preparing.reader import Reader
from exabragg._refine.settings import read_settings


def save_alone(
    files: tuple[PathLike, PathLike],
    images: PathLike | None,
    settings: PathLike | Mapping[str, Any] | None,
    path: Path,
    crew: Crew,
    *,
    overwrite: bool,
) -> None:
    reader = Reader(*files, read_settings(settings).pixels)
    path.parent.mkdir(parents=True, exist_ok=True)
    save(reader, images, destination("output", path, map(Path, files)), crew, overwrite=overwrite)


def save(
    reader: Reader, images: PathLike | None, path: Path, crew: Crew, *, overwrite: bool
) -> None:
    """Leaves a file that has these very pixels as it is."""
    found = crew.on_first(lambda: path.exists() and fingerprint_in(path, "pixels"))
    if found == reader.fingerprint and not overwrite:
        note("%s has these pixels already, so no image is read", path)
        return
    if found is not False and not overwrite:
        raise InputError(f"{path} exists, and has other pixels: give another name, or overwrite")
    parts = Checkpoints(path.parent, path.name, reader.fingerprint)
    numbers = range(reader.part_count)
    mine = crew.share_of(crew.on_first(lambda: [i for i in numbers if i not in parts]))
    source = reader.images(images)

    def read() -> None:
        total = min(len(mine) * IMAGES_IN_A_PART, reader.image_count)
        with source, crew.showing("reading", total, "images") as advance:
            for number in mine:
                parts.save(number, vars(reader.part(number, source, advance)))

    def join() -> None:
        saved = (Pixels(**parts[number]) for number in numbers)
        document, table = reader.document(source), reader.observed_columns()
        write_pixels(path, reader.fingerprint, reader.d_min_A, document, table, saved)
        parts.clear()

    crew.gather(read)
    crew.on_first(join)
