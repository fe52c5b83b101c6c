"""miniCBF and SMV output: a file for each frame, which gets its name only when it is whole."""

import re
from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

from numpy.typing import NDArray

from exabragg._base import files
from exabragg._base.values import note, warn
from exabragg._datasets.output import cbf, smv
from exabragg._datasets.output.description import require_one_readout, trusted_range
from exabragg._datasets.output.numbered import NumberedFiles
from exabragg._datasets.output.plain_header import FORMAT_VERSION, PlainHeader
from exabragg._datasets.output.writer import (
    AddTables,
    ImageFiles,
    Request,
    SeriesPart,
    SeriesWriter,
)
from exabragg._datasets.output.xds import xds_input
from exabragg._datasets.replacing import Kind, clear, kind_of, stamped
from exabragg._experiment.beam import Beam
from exabragg._experiment.detector import Detector
from exabragg._experiment.scan import Scan
from exabragg._native._model import InputError
from exabragg._simulation.shot import Shot


class _FrameFilesWriter(SeriesWriter[None]):
    """Writes a file for each frame, in the thread that encodes it, so a part has nothing to do."""

    _KIND: ClassVar[str]
    _XDS_DETECTOR: ClassVar[str]
    _TRUSTED: ClassVar[tuple[int, int]]
    _SENSORS: ClassVar[tuple[str, ...]]
    """The materials for which DIALS takes a parallax from the header."""
    _header: Callable[[Detector, Beam, Scan | None], PlainHeader]
    _is_whole: Callable[[Path], bool]

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        job, shot = request.job, request.job.shots.template
        if request.compression is not None:
            raise InputError(f"--compression: {self._KIND} has no choice of it; give -o a .h5 file")
        require_one_readout(request, f"a series of {self._KIND}", "gain", "offset", "saturation")
        try:
            if job.whitelist is not None:
                raise InputError(f"{self._KIND} holds every pixel, not a whitelist: write HDF5")
            if job.shots.variation.moves_detector:
                raise InputError(
                    "[shots] moves the detector, by distance_mm, beam_centre_shift_mm or its file, "
                    f"but a series of {self._KIND} has "
                    "one detector, and each header would misplace it; write HDF5"
                )
            scan = job.shots.variation.scan
            if scan is not None and scan.width_deg and not job.shots.variation.is_sweep:
                raise InputError(
                    f'shots.orientation = "random": the headers of {self._KIND} would make these '
                    "oscillations a sweep of one crystal; write HDF5"
                )
            self._header(job.detector, shot.beam, scan)
        except InputError as error:
            raise InputError(f"-o {request.path.name}: {job.path}: {error}") from None
        if shot.noise is None:
            warn(f"{self._KIND} holds whole counts, so photons are rounded: add [noise] to count")
        if not job.shots.is_series and not re.search(r"\d", request.path.name):
            warn(f"-o {request.path.name}: DIALS opens it only with a number in its name, as _0001")
        self._warn_of_lost_parallax(job.detector)
        self._ending = request.path.suffix.lower()
        self._frames = NumberedFiles(
            request.folder, rf"frame_(\d+)\{self._ending}", r"\.frame_(\d+)\.[\w.]+\.partial"
        )
        self._xds_path = request.folder / "XDS.INP"

    def _warn_of_lost_parallax(self, detector: Detector) -> None:
        if detector.thickness_mm == 0:
            return
        if detector.attenuation_length_mm is not None:
            lost = "detector.attenuation_length_mm"
            remedy = "give detector.material in its place and write HDF5"
        elif detector.material not in self._SENSORS:
            lost, remedy = f"a sensor of {detector.material}", "write HDF5"
        else:
            return
        warn(
            f"DIALS cannot read {lost} from {self._KIND}, so it does not correct for the parallax "
            f"that is simulated: {remedy}, or give detector.thickness_mm = 0"
        )

    @property
    def images(self) -> ImageFiles:
        request, shots = self.request, self.request.job.shots
        noise, least = shots.variation.noise, self._TRUSTED[0]
        # The files' pedestal is raised where a good pixel could lie below what readers trust.
        unknown = shots.variation.varying("read_noise")
        lift = least if noise is None or unknown or noise._least_count < least else 0
        trusted = least, min(trusted_range(noise)[1] + lift, self._TRUSTED[1])
        if not shots.is_series:
            return ImageFiles(request.path, trusted, lift=lift)
        digits = max(len(str(shots.count)), 5)
        template = request.folder / f"frame_{'#' * digits}{self._ending}"
        return ImageFiles(template, trusted, digits=digits, lift=lift)

    @property
    def settings(self) -> dict[str, str]:
        return {"the file format": f"{self._ending} {FORMAT_VERSION}"}

    def write_image(self, shot: Shot, values: NDArray[Any], add_tables: AddTables) -> None:
        self.encode(shot, values)

    def encode(self, shot: Shot, values: NDArray[Any]) -> None:
        self._write(self.images.path_of(shot.number), shot, values)

    @abstractmethod
    def _write(self, path: Path, shot: Shot, values: NDArray[Any]) -> None: ...

    def open_part(self, first: int) -> SeriesPart[None]:
        return _Written()

    def finished(self) -> list[range]:
        return [range(each.start - 1, each.start) for each, _ in self._frames.finished()]

    def finish(self, add_tables: AddTables) -> None:
        job, first = self.request.job, self.request.job.shot(0)
        header = self._header(job.detector, first.beam, first.scan)
        if header.width_deg and not self._xds_path.exists():  # Users edit it.
            with files.atomically(self._xds_path) as staged:
                text = xds_input(job, header, self.images, self._XDS_DETECTOR)
                staged.write_text(stamped(text, "!"))

    @property
    def marks(self) -> list[Path]:
        return [self._xds_path]

    def unfinish(self) -> None:
        if kind_of(self._xds_path) is Kind.UNEDITED:
            self._xds_path.unlink(missing_ok=True)

    def remove_leftovers(self, frames: range) -> None:
        numbers = range(frames.start + 1, frames.stop + 1)
        self._frames.remove_leftovers(numbers)
        # A copy that was broken off, or a crash of the file system, can leave such files.
        mine = (path for each, path in self._frames.finished() if each.start in numbers)
        if damaged := [path for path in mine if not self._is_whole(path)]:
            note(
                "frames that are cut short count as missing: %d, from %s", len(damaged), damaged[0]
            )
            for path in damaged:
                path.unlink()

    def remove_frames(self) -> None:
        clear([self._xds_path], Kind.UNEDITED)
        self._frames.remove_all()


class _Written(SeriesPart[None]):
    def add(self, shot: Shot, frame: None) -> None:
        pass

    def commit(self) -> None:
        pass

    def discard(self) -> None:
        pass


class CbfWriter(_FrameFilesWriter):
    _KIND = "miniCBF"
    _XDS_DETECTOR = "PILATUS"
    _TRUSTED = (0, cbf.MOST_COUNTS - 1)
    _SENSORS = ("Si", "CdTe")
    _header = staticmethod(cbf.cbf_header)
    _is_whole = staticmethod(cbf.is_whole)

    def _write(self, path: Path, shot: Shot, values: NDArray[Any]) -> None:
        detector, cutoff = self.request.job.detector, self.images.trusted[1]
        time_s = _exposure_s(shot)
        cbf.write_cbf(
            path, values, detector, shot.beam, shot.scan, exposure_s=time_s, saturation=cutoff
        )


class SmvWriter(_FrameFilesWriter):
    _KIND = "SMV"
    _XDS_DETECTOR = "ADSC"
    _TRUSTED = (1, smv.MOST_COUNTS - 1)
    _SENSORS = ()
    _header = staticmethod(smv.smv_header)
    _is_whole = staticmethod(smv.is_whole)

    def _write(self, path: Path, shot: Shot, values: NDArray[Any]) -> None:
        detector = self.request.job.detector
        gain, offset = (1, 0) if shot.noise is None else (shot.noise.gain, shot.noise.offset)
        lift = self.images.lift
        counts = values.clip(max=smv.MOST_COUNTS) + lift
        smv.write_smv(
            path,
            counts,
            detector,
            shot.beam,
            shot.scan,
            exposure_s=_exposure_s(shot),
            gain=gain,
            pedestal=offset + lift,
        )


def _exposure_s(shot: Shot) -> float:
    """A header must have a time, whether the job has one or not."""
    return (shot.noise and shot.noise.in_full().exposure_s) or 1
