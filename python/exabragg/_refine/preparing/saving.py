"""Saves the pixels of all images, part by part and on every rank."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from exabragg._base.claim import Claim
from exabragg._base.files import destination, make_folder, making_way
from exabragg._base.progress import Progress
from exabragg._base.ranks import Ranks
from exabragg._base.values import PathLike, note
from exabragg._fit.measured.maps import MissingFileError
from exabragg._fit.measured.sources import ImageSource
from exabragg._native._model import InputError
from exabragg._refine.checkpoints import Checkpoints
from exabragg._refine.folder import claimed
from exabragg._refine.own_files import fingerprint_in
from exabragg._refine.pixel_file import IMAGES_IN_A_PART, PixelFile, Pixels, write_pixels
from exabragg._refine.preparing.reader import Reader, Sources, digest_of
from exabragg._refine.settings import read_settings

_MOST_READERS = 8


def save_alone(
    given: Sources,
    settings: PathLike | Mapping[str, Any] | None,
    path: Path,
    ranks: Ranks,
    *,
    overwrite: bool,
) -> None:
    reader = Reader(given, read_settings(settings).pixels)
    make_folder("output =", path.parent)
    path = destination("output", path, given.files.every)
    with claimed(path, ranks) as claim:
        save(reader, path, ranks, claim, overwrite=overwrite)


def _source(reader: Reader, path: Path, *, is_saved: bool) -> ImageSource | None:
    """Gives None if pixels that are saved have outlived their images."""
    try:
        source = reader.images()
    except MissingFileError:
        given = reader.given
        if is_saved and given.images is None and given.spectra is None and not given.maps:
            return None
        raise
    if path.exists() and any(map(path.samefile, source.files.values())):
        raise InputError(f"{path} has images, and would be replaced: give another output")
    return source


def save(
    reader: Reader,
    path: Path,
    ranks: Ranks,
    claim: Claim,
    *,
    overwrite: bool,
) -> None:
    """Without `overwrite`, a file that exists must have these very pixels.

    The images are read to find that out only if their files have changed or moved.
    """
    exists = ranks.on_first(path.exists)
    inputs, known = ranks.on_first(
        lambda: [fingerprint_in(path, "pixels", name) for name in ("inputs", "images")]
    )
    must_agree = exists and not overwrite
    if must_agree and inputs != reader.fingerprint:
        raise InputError(f"{path} exists, and has other pixels: give another output, or overwrite")
    if (source := _source(reader, path, is_saved=must_agree)) is None:
        note("images or maps are gone, so the pixels are those that %s has", path)
        return
    # A part's name stands for its images, so that no run takes up what was read from others.
    names = ranks.on_first(lambda: reader.part_names(source))
    threads = min(ranks.cores, _MOST_READERS)
    origin = {"inputs": reader.fingerprint, "images": digest_of([], names)}
    in_air = ranks.on_first(source.air_absorption)
    if must_agree and known == origin["images"]:
        note("%s has these pixels already, so no image is read", path)
        return
    parts = Checkpoints(path.parent, path.name, reader.fingerprint)
    mine = ranks.share_of(
        ranks.on_first(lambda: [i for i, n in enumerate(names) if n not in parts])
    )
    old = PixelFile(path) if must_agree else None

    def checked(number: int, part: Pixels) -> Pixels:
        if old is not None and (
            part.digest != old.read([old.parts[number]]).digest or (old.gains != reader.gains).any()
        ):
            raise InputError(
                f"{path} exists, and has the pixels of other images or maps: "
                "give another output, or overwrite"
            )
        return part

    def read() -> None:
        total = min(len(mine) * IMAGES_IN_A_PART, reader.image_count)
        with source, Progress("reading", total, "images", shown=ranks.shows_progress) as progress:
            for number in mine:
                part = checked(number, reader.part(number, source, progress.advance, threads))
                parts.save(names[number], vars(part))

    def join() -> None:
        saved = (checked(number, Pixels(**parts[name])) for number, name in enumerate(names))
        document, table = reader.document(source), reader.observed_columns()
        claim.require_held()
        with making_way([path] if exists and not fingerprint_in(path, "pixels") else []):
            write_pixels(
                path,
                origin,
                reader.d_min_A,
                reader.gains,
                document,
                table,
                saved,
                in_air=in_air,
                reading=reader.reading(),
            )
        parts.clear()

    ranks.gather(read)
    ranks.on_first(join)
