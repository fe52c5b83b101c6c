"""Where the pixels of a shot come from: DIALS's shoeboxes, or the images that were indexed."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from exabragg._base.layout import Layout
from exabragg._base.threads import in_threads
from exabragg._base.values import Floats, Integers, PathLike, note
from exabragg._experiment.spectrum import Spectrum
from exabragg._fit.measured.experiments import Experiments
from exabragg._fit.measured.maps import MissingFileError
from exabragg._fit.measured.spectra import SpectrumShifts
from exabragg._fit.measured.spectrum_files import SpectrumFiles
from exabragg._formats.expt import Experiment
from exabragg._formats.geom_images import EventFrames, ImageLayout
from exabragg._formats.images import Frames, Storage, files_of, open_images
from exabragg._formats.nxmx import was_simulated_in_air
from exabragg._formats.plain_images import PlainImage, read_plain
from exabragg._formats.refl import ReflectionTable
from exabragg._formats.stream_stills import from_folder
from exabragg._formats.tables import existing_file
from exabragg._native import _model
from exabragg._native._model import InputError

_VALID = 1
"""This bit of a shoebox's mask marks a valid pixel."""


def stamp_of(files: Iterable[Path]) -> str:
    """Changes whenever one of the files is moved or written to."""
    found = {each.resolve(): each.stat() for each in files}
    states = [(str(name), s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in found.items()]
    return hashlib.sha256(repr(states).encode()).hexdigest()


def _within(folder: Path, name: str) -> Path:
    """A file that has moved into `folder`, alone or with the last of the folders that held it."""
    parts = Path(name).parts[Path(name).is_absolute() :]
    places = [folder.joinpath(*parts[-count:]) for count in range(1, len(parts) + 1)]
    return next(filter(Path.is_file, places), folder / Path(name).name)


class ShotPixels(NamedTuple):
    """The pixels of one shot, box after box."""

    values: Floats
    """A pixel that the source marks as bad has NaN."""
    spectrum: Spectrum | None = None


class ShoeboxSource:
    """The values in a reflection table, from which DIALS has taken its gain and pedestal."""

    def __init__(self, table: ReflectionTable) -> None:
        self._source = table.source
        self._shoeboxes = list(table.shoeboxes()) if "shoebox" in table else [None] * len(table)
        self._boxes = table.boxes

    def read(self, rows: Integers, clipped: Integers) -> ShotPixels:
        pieces = []
        for row, (_, left, right, top, bottom) in zip(rows, clipped, strict=True):
            shoebox = self._shoeboxes[row]
            _, first_fast, fast_end, first_slow, slow_end = self._boxes[row]
            if shoebox is None:
                raise InputError(
                    f"{self._source} keeps no pixels for row {row}: "
                    "give images, or a table with shoeboxes, such as indexed.refl"
                )
            if shoebox.data.shape != (1, slow_end - first_slow, fast_end - first_fast):
                raise InputError(
                    f"{self._source}: the shoebox of row {row} is not one image of its bbox; "
                    "give images, or the table of a still"
                )
            values = np.where(shoebox.mask[0] & _VALID, shoebox.data[0], np.nan)
            slow = slice(top - first_slow, bottom - first_slow)
            pieces.append(values[slow, left - first_fast : right - first_fast])
        return ShotPixels(np.concatenate(pieces, axis=None, dtype=np.float64))


class ImageSource(ExitStack):
    """The raw counts of image files. One file is open at a time.

    Only the files of `experiments` are needed, which are some of `every`. With
    `shift_spectra`, spectra are moved to the wavelengths that they were indexed with. Any
    tables of `spectra` take the place of the images' own.
    """

    def __init__(
        self,
        given: PathLike | Literal[True],
        experiments: list[Experiment],
        every: Experiments,
        layout: Layout,
        *,
        shift_spectra: bool,
        spectra: PathLike | None,
    ) -> None:
        super().__init__()
        self._layout, self._events, expt = layout, every.events, every.name
        self._folder = Path(given) if isinstance(given, str | os.PathLike) else None
        self._open: tuple[Path, Frames] | None = None
        self._offsets: Integers | None = None
        self._unpacked: dict[Path, PlainImage | None] = {}
        self._noted = False
        self._shifts = SpectrumShifts(every) if shift_spectra else None
        self._stamps: dict[Path, str] = {}
        names = {self._image(each)[0] for each in experiments}
        if given is True:
            self.files = {name: every.path.parent / name for name in names}
        elif isinstance(given, str | os.PathLike) and Path(given).is_dir():
            self.files = {name: _within(Path(given), name) for name in names}
        else:
            self.files = dict.fromkeys(names, existing_file("images", given))
            named = {image[0] for each in every if (image := each.image())}
            own, known = ({Path(name).name for name in each} for each in (names, named))
            if own and Path(given).name in known - own:
                raise InputError(
                    f"images = {given} is the file of other experiments in {expt}: "
                    f"give {min(own)}, or the folder that holds it"
                )
        if len(set(self.files.values())) < len(names):
            raise InputError(
                f"images = {given}: {expt} names {len(names)} files for these experiments, which "
                "this does not tell apart; give a folder that holds them under different names, "
                "or images=True"
            )
        for name, file in self.files.items():
            if not file.is_file():
                raise MissingFileError(
                    f"{expt} names the image {name}, but there is no file {file}: "
                    "give images, the folder that holds them"
                )
        layouts = {each.layout for name in names for each in self._events.get(name, {}).values()}
        self._masks = sorted({self._mask(each, name) for each in layouts for name in each.files})
        # A file's spectra are moved together, so those of all its experiments are read.
        images = filter(None, (each.image() for each in every))
        shots = ((self.files[name], frame) for name, frame in images if name in names)
        self._tables = None if spectra is None else SpectrumFiles(spectra, shots)

    def _mask(self, layout: ImageLayout, name: str) -> Path:
        """Finds a file that a stream's geometry names."""
        places = [from_folder(layout.folder, name)]
        places += [_within(self._folder, name)] if self._folder else []
        if (found := next(filter(Path.is_file, places), None)) is None:
            raise MissingFileError(
                f"the stream's geometry names the mask {name}, but there is no file {places[0]}: "
                "put it there, or in the folder that images gives"
            )
        return found

    def stamp(self, experiment: Experiment) -> str:
        """That of the files of its image."""
        file = self.files[self._image(experiment)[0]]
        if file not in self._stamps:
            tables = [] if self._tables is None else self._tables.files_of(file)
            self._stamps[file] = stamp_of([*files_of(file), *self._masks, *tables])
        return self._stamps[file]

    def air_absorption(self) -> bool:
        """Whether the images say that air has absorbed, as only simulated ones can."""
        found = {was_simulated_in_air(file): file for file in self.files.values()}
        if len(found) > 1:
            raise InputError(
                f"{found[True]} was simulated with the air's absorption, and {found[False]} was "
                "not: refine them apart"
            )
        return any(found)

    def reading_ahead(self, experiments: list[Experiment], threads: int) -> Iterator[Experiment]:
        """Gives each in turn to be read, while threads unpack the plain images of the next."""

        def unpack(file: Path) -> PlainImage | None:
            with suppress(InputError, OSError):  # `read` finds its reader, or says what is wrong.
                return read_plain(file)
            return None

        files = [self.files[self._image(each)[0]] for each in experiments]
        images = in_threads(unpack, files, threads)
        for experiment, file, image in zip(experiments, files, images, strict=True):
            self._unpacked = {file: image}
            yield experiment

    def read(self, experiment: Experiment, pixels: Integers) -> ShotPixels:
        name, frame = self._image(experiment)
        file = self.files[name]
        if self._open is None or self._open[0] != file:
            self.close()
            self._open = file, self._opened(experiment, name, existing_file("images", file))
        frames = self._open[1]
        values, spectrum = frames.counts(frame, pixels), self._spectrum(name, frame)
        if spectrum is not None and self._shifts is not None:
            spectrum = self._shifts.moved(experiment, spectrum, partial(self._spectrum, name))
        return ShotPixels(values, spectrum)

    def _opened(self, experiment: Experiment, name: str, file: Path) -> Frames:
        if events := self._events.get(name):
            return self.enter_context(EventFrames(file, self._layout, events, self._mask))
        if self._offsets is None:
            self._offsets = experiment.raw_offsets()
        storage = Storage(self._offsets, experiment.imageset().params)
        return self.enter_context(
            open_images(file, self._layout, storage, self._unpacked.pop(file, None))
        )

    def _spectrum(self, name: str, frame: int) -> Spectrum | None:
        """That of a frame of the open file."""
        assert self._open is not None
        file, frames = self._open
        if self._tables is not None:
            event = self._events.get(name, {}).get(frame)
            is_numbered = event is None or bool(re.fullmatch(r"//\d*", event.name))
            source, energies_eV, weights = self._tables.channels(
                file, frame, is_numbered=is_numbered
            )
        elif (channels := frames.spectrum(frame)) is not None:
            source, (wavelengths_A, weights) = f"{file}, frame {frame}", channels
            if (weights < 0).any() and not self._noted:
                note("%s: negative spectral weights are set to 0", source)
                self._noted = True
            known = wavelengths_A > 0
            energies_eV, weights = _model.EV_TIMES_A / wavelengths_A[known], weights[known]
        else:
            return None
        try:
            return Spectrum(energies_eV=energies_eV, weights=weights.clip(min=0))
        except InputError as error:
            raise InputError(f"{source}: {error}") from None

    @staticmethod
    def _image(experiment: Experiment) -> tuple[str, int]:
        if (image := experiment.image()) is None:
            raise InputError(f"{experiment.source} does not name one image: leave out images")
        return image
