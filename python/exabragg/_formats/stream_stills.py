"""CrystFEL's streams as the experiments and the table that DIALS would have for the same stills."""

import os
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exabragg._base.layout import unit
from exabragg._base.values import Floats, PathLike, note
from exabragg._formats import stream_lattices as lattices
from exabragg._formats.expt_editing import Json
from exabragg._formats.geom import TO_LABORATORY, Geom
from exabragg._formats.geom_images import Event
from exabragg._formats.stream import Chunk, Header, indexed_chunks
from exabragg._formats.stream_detector import Sensor, StreamDetector
from exabragg._native import _model
from exabragg._native._model import InputError

LATTICE_ONLY = "symmetry_of_lattice_only"
"""A crystal has this key if its group is merely the lowest that its lattice allows."""
_BEAM = np.array([0.0, 0.0, -1.0])
_INDEXED_AND_STRONG = 4 | 32
_BYTES_PER_SPOT = 200


@dataclass(frozen=True)
class StreamOptions:
    """What a stream does not say. The polarization is stated as for partialator."""

    space_group: str | None = None
    geometry: PathLike | None = None
    polarization_deg: float = 0
    polarization_fraction: float = 1
    sensor_thickness_mm: float = 0
    sensor_material: str = "Si"


@dataclass(frozen=True)
class _Shot:
    detector: StreamDetector
    header: Header
    shift_mm: Floats
    energy_eV: float


def from_folder(folder: Path, name: str) -> Path:
    """A stream's names are relative to where indexamajig ran, which is usually its own folder."""
    places = folder / name, Path(name)
    return Path(os.path.abspath(next(filter(os.path.isfile, places), places[0])))  # noqa: PTH100


class StreamStills:
    """There is an experiment for each crystal.

    Attributes:
        document: The JSON of a .expt file.
        columns: Those of the table of indexed spots, whose ids are the experiments' positions.
        events: For each file of images, by the number of the frame.
    """

    def __init__(self, paths: list[Path], options: StreamOptions) -> None:
        self._options = options
        self.document: Json = {"__id__": "ExperimentList"}
        self.document |= {name: [] for name in ("experiment", "imageset", "beam", "crystal")}
        self.events: dict[str, dict[int, Event]] = defaultdict(dict)
        self._frames: dict[str, dict[str, int]] = defaultdict(dict)
        self._lattices: Counter[str] = Counter()
        self._detectors: dict[tuple[Path, str | None], StreamDetector] = {}
        self._shots: list[_Shot] = []
        self._shifts_mm: dict[Header, list[Floats]] = defaultdict(list)
        self._spots: list[dict[str, NDArray[Any]]] = []
        self._spot_count, self._unsure = 0, False
        for path in paths:
            for chunk in indexed_chunks(path):
                self._add(chunk, path)
        if not self._shots:
            raise InputError(f"{paths[0]} has no crystals: give a stream of indexed images")
        self._check_symmetry(paths[0])
        self._add_detectors()
        spots = self._spots
        self.columns = {name: np.concatenate([e.pop(name) for e in spots]) for name in [*spots[0]]}

    def _detector(self, chunk: Chunk, path: Path) -> StreamDetector:
        given, text = self._options.geometry, chunk.header.geometry
        if (key := (path.parent, text if given is None else None)) not in self._detectors:
            if given is None and text is None:
                raise InputError(f"{path} has no geometry: give its .geom file as pixels.geometry")
            geom = (
                Geom(str(path), "its geometry", text)
                if given is None
                else Geom("pixels.geometry", given)
            )
            geom.require_x_rays()
            sensor = Sensor(self._options.sensor_thickness_mm, self._options.sensor_material)
            folder = path.parent if given is None else Path(given).parent
            self._detectors[key] = StreamDetector(geom, chunk, folder, sensor)
        return self._detectors[key]

    def _add(self, chunk: Chunk, path: Path) -> None:
        detector, energy_eV = self._detector(chunk, path), chunk.number("photon_energy_eV")
        if not 100 <= energy_eV <= 1e6:
            raise InputError(f"{chunk.source} has photon_energy_eV = {energy_eV:g}: correct it")
        shot = _Shot(detector, chunk.header, detector.shift_mm(chunk), energy_eV)
        name, event = chunk.text("Image filename"), chunk.values.get("Event", "//")
        file = str(from_folder(path.parent, name))
        document, frame = self.document, self._frame(file, event)
        self.events[file][frame] = Event(detector.images, event)
        document["imageset"].append(
            {"__id__": "ImageSet", "images": [file], "single_file_indices": [frame]}
        )
        document["beam"].append(self._beam(energy_eV))
        numbers = dict.fromkeys(("imageset", "beam", "detector"), len(self._shots))
        self._shots.append(shot)
        cells_A = [_cell_A(chunk.source, each.reciprocal_per_nm) for each in chunk.crystals]
        groups = [lattices.lowest_group(chunk.source, each) for each in chunk.crystals]
        self._add_spots(chunk, shot, cells_A, groups)
        for crystal, cell_A, lowest in zip(chunk.crystals, cells_A, groups, strict=True):
            wanted = self._options.space_group
            named = None if wanted is None else lattices.named_group(wanted, lowest, cell_A)
            self._unsure |= crystal.lattice_type not in lattices.SURE_LATTICES
            self._lattices[image := f"{name} {event}"] += 1
            entry = {"__id__": "Experiment", "identifier": f"{image} {self._lattices[image]}"}
            document["experiment"].append(entry | numbers | {"crystal": len(document["crystal"])})
            document["crystal"].append(
                {"__id__": "crystal", "space_group_hall_symbol": named or lowest}
                | {f"real_space_{n}": row for n, row in zip("abc", cell_A.tolist(), strict=True)}
                | ({} if named else {LATTICE_ONLY: True})
            )

    def _frame(self, file: str, event: str) -> int:
        """That of "//12" is 12. Events of other kinds are counted in the order of the stream."""
        frames = self._frames[file]
        if re.fullmatch(r"//\d{1,9}", event):
            return int(event[2:])
        return frames.setdefault(event, len(frames))

    def _beam(self, energy_eV: float) -> Json:
        # The angle goes clockwise as seen along the beam, which is from +x to +y in CrystFEL.
        angle = np.radians(self._options.polarization_deg)
        electric = TO_LABORATORY * [np.cos(angle), np.sin(angle), 0]
        return {
            "direction": (0 - _BEAM).tolist(),
            "wavelength": _model.EV_TIMES_A / energy_eV,
            "divergence": 0.0,
            "sigma_divergence": 0.0,
            "polarization_normal": np.cross(_BEAM, electric).tolist(),
            "polarization_fraction": self._options.polarization_fraction,
        }

    def _add_spots(
        self, chunk: Chunk, shot: _Shot, cells_A: list[Floats], groups: list[str]
    ) -> None:
        layout, (panels, places_px) = shot.detector.layout, shot.detector.peaks(chunk)
        points_mm = layout.origins_mm[panels] + shot.shift_mm
        points_mm += np.einsum("pa,pax->px", places_px, layout.steps_mm[panels])
        shifts_mm = [TO_LABORATORY * [*each.shift_mm, 0] for each in chunk.crystals]
        self._shifts_mm[chunk.header] += shifts_mm
        per_A = shot.energy_eV / _model.EV_TIMES_A
        vectors = [(unit(points_mm + each) - _BEAM) * per_A for each in shifts_mm]
        side_px = int(np.clip(2 * chunk.header.radius_px - 3, 3, 25))
        first = len(self.document["experiment"])
        for number, (peaks, indices) in enumerate(lattices.paired(vectors, cells_A, groups), first):
            bounds = np.rint(places_px[peaks] - side_px / 2).repeat(2, axis=1) + [0, side_px] * 2
            self._spots.append(
                {
                    "id": np.full(len(peaks), number, np.int32),
                    "miller_index": indices.astype(np.int32),
                    "panel": panels[peaks].astype(np.uint64),
                    "bbox": np.hstack([bounds, np.tile([0, 1], (len(peaks), 1))]).astype(np.int32),
                    "xyzobs.px.value": np.column_stack([places_px[peaks], np.zeros(len(peaks))]),
                    "flags": np.full(len(peaks), _INDEXED_AND_STRONG, np.uint64),
                }
            )
            self._spot_count += len(peaks)
        if len(self._shots) % 1000 == 0:
            _model.require_memory(chunk.source, _BYTES_PER_SPOT * self._spot_count)

    def _check_symmetry(self, path: Path) -> None:
        crystals, wanted = self.document["crystal"], self._options.space_group
        if wanted is not None and all(LATTICE_ONLY in each for each in crystals):
            raise InputError(
                f"space_group = {wanted!r}: the crystals of {path} do not have its centring and "
                "shape of cell; give a group on their axes"
            )
        if wanted is None and self._unsure:
            note(
                "a stream names no space group, so its crystals get the lowest of their lattice: "
                "--space-group gives another, to refine or to merge"
            )

    def _add_detectors(self) -> None:
        """A crystal's own shift is mostly the noise of few peaks, so its run's median serves."""
        usual_mm = {header: np.median(each, axis=0) for header, each in self._shifts_mm.items()}
        models: list[Json] = []
        numbers = []
        for shot in self._shots:
            model = shot.detector.model(shot.shift_mm + usual_mm[shot.header], shot.energy_eV)
            if not models or models[-1] is not model:
                models.append(model)
            numbers.append(len(models) - 1)
        for entry in self.document["experiment"]:
            entry["detector"] = numbers[entry["detector"]]
        self.document["detector"] = models


def _cell_A(source: str, reciprocal_per_nm: Floats) -> Floats:
    """Its rows are a, b and c. Left-handed ones are inverted, or Friedel mates would be swapped."""
    volume = np.linalg.det(reciprocal_per_nm)
    if not 1e-9 < abs(volume) < 1e3:
        raise InputError(f"{source} has a flat cell: give the stream as CrystFEL wrote it")
    return np.asarray(np.sign(volume) * 10 * np.linalg.inv(reciprocal_per_nm).T * TO_LABORATORY)
