"""DIALS experiments, from .expt files and live dxtbx objects, as arguments for our classes."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import gemmi
import numpy as np
import pydantic

from exabragg._base.layout import unit
from exabragg._base.rotations import about
from exabragg._base.sensor import SensorArguments
from exabragg._base.values import Floats, Integers, PathLike, integer, note, warn
from exabragg._formats import expt_schema as schema
from exabragg._formats.plain_detector import PlainDetector
from exabragg._formats.tables import existing_file
from exabragg._native import _model
from exabragg._native._model import InputError, attenuation_length_mm, known_material

_MODELS = ("beam", "detector", "crystal", "goniometer", "scan")
_MEMORY_PER_BYTE = 8
ModelT = TypeVar("ModelT", bound=schema.Model)


@dataclass(frozen=True)
class Experiment:
    """One experiment. A model is checked only when it is asked for.

    `image` is a number in the scan's image range. It selects the middle of that image from a model
    that varies along the scan; None selects the static model.
    """

    source: str
    """This says where the experiment is from, as messages name it."""
    models: Mapping[str, object]
    """These are dxtbx's dictionaries. Experiments that share a model hold the same object."""
    identifier: str = ""

    def beam(self, image: int | None = None) -> dict[str, Any]:
        """Gives the arguments of `Beam`, without `wavelengths_A` if there is no one wavelength."""
        beam = self._checked(schema.Beam)
        if beam.probe != "x-ray":
            raise InputError(f"{self.source} has {beam.probe}s as its probe: give an X-ray beam")
        direction, wavelength_A = -unit(np.array(beam.direction)), beam.wavelength
        if (s0 := self._varying(beam.s0_at_scan_points, image)) is not None:
            direction, wavelength_A = unit(s0), 1 / float(np.linalg.norm(s0))
        electric = np.cross(direction, beam.polarization_normal)
        kahn_factor = 2 * beam.polarization_fraction - 1
        arguments = {"direction": direction, "kahn_factor": abs(kahn_factor)}
        if kahn_factor != 0 or electric.any():
            axis = electric if kahn_factor >= 0 else np.cross(direction, electric)
            arguments["polarization_axis"] = axis
        return arguments | ({"wavelengths_A": [wavelength_A]} if wavelength_A > 0 else {})

    def crystal(self, image: int | None = None) -> dict[str, Any]:
        """Gives the cell vectors for `Crystal`, as they lie on the goniometer at scan angle 0."""
        crystal = self._checked(schema.Crystal)
        cell = np.array([crystal.real_space_a, crystal.real_space_b, crystal.real_space_c])
        if (reciprocal := self._varying(crystal.A_at_scan_points, image)) is not None:
            cell = np.linalg.pinv(reciprocal.reshape(3, 3))
        if not self.is_still:
            cell = cell @ self._goniometer(image)[1].T
        return dict(zip(("a_A", "b_A", "c_A"), cell, strict=True))

    def space_group(self) -> gemmi.GroupOps:
        symbol = self._checked(schema.Crystal).space_group_hall_symbol
        try:
            return gemmi.symops_from_hall(symbol.strip())
        except (RuntimeError, ValueError) as error:
            raise InputError(
                f"{self.source}: the space group {symbol!r} is not a Hall symbol ({error}): "
                "give the file as DIALS wrote it"
            ) from None

    def mosaic_estimates(self) -> tuple[float, float]:
        """Gives DIALS's domain size in Å and half mosaicity in degrees, or 0 where it has none."""
        crystal = self._checked(schema.Crystal)
        return crystal.ML_domain_size_ang, crystal.ML_half_mosaicity_deg

    def scan(self, image: int | None = None) -> dict[str, Any]:
        """Gives the arguments of `Scan` for one image, by default the first."""
        images = self.images
        start_deg, width_deg = self._checked(schema.Scan).start_and_width_deg
        return {
            "axis": self._goniometer(image)[0],
            "start_deg": start_deg
            + width_deg * self._position(images[0] if image is None else image),
            "width_deg": width_deg,
        }

    @property
    def is_still(self) -> bool:
        """Whether it is a still, whose crystal DIALS takes as it stands, without the goniometer."""
        if "scan" not in self.models or "goniometer" not in self.models:
            return True
        return self._checked(schema.Scan).start_and_width_deg[1] == 0

    @property
    def images(self) -> range:
        """The numbers of a scan's images."""
        if "scan" in self.models:
            self._checked(schema.Goniometer)
        if self.is_still:
            raise InputError(f"{self.source} is a still: it has no scan and no image numbers")
        first, last = self._checked(schema.Scan).image_range
        if last < first:
            raise InputError(f"{self.source}: the scan's image_range, {first} to {last}, is empty")
        return range(first, last + 1)

    def panels(self) -> list[dict[str, Any]]:
        """Gives the arguments of each `Panel`."""
        detector = self._checked(schema.Detector)
        placed = list(_placed_panels(detector))
        if sorted(index for index, _ in placed) != list(range(len(detector.panels))):
            raise InputError(f"{self.source}: the detector's hierarchy must name each panel once")
        parents = dict(placed)
        panels = []
        for index, panel in enumerate(detector.panels):
            fast, slow, _, origin = (parents[index] @ frame_matrix(panel))[:3].T
            panels.append(
                {"origin_mm": origin, "fast_axis": fast, "slow_axis": slow}
                | {"pixel_size_mm": panel.pixel_size, "size": panel.image_size}
            )
        return panels

    def detector(self, *, undistorted: bool = False) -> PlainDetector:
        """Warns of any distortion, unless the caller wants the panels `undistorted`."""
        detector, panels = self._checked(schema.Detector), self.panels()
        masked = [
            (index, f0, f1, s0, s1)
            for index, panel in enumerate(detector.panels)
            for f0, s0, f1, s1 in panel.mask
        ]
        wavelength_A = self._checked(schema.Beam).wavelength if "beam" in self.models else 0
        energy_eV = _model.EV_TIMES_A / wavelength_A if wavelength_A > 0 else None
        sensor = self._sensor(detector.panels, energy_eV)
        if not undistorted:
            self.warn_of_distortion()
        return PlainDetector(self.source, panels, masked, sensor, energy_eV)

    def panel_groups(self) -> Integers:
        """Numbers each panel's group, as [level, panel], from the whole detector to its panels."""
        detector = self._checked(schema.Detector)
        count = len(detector.panels)
        paths: dict[int, tuple[int, ...]] = {index: (index,) for index in range(count)}
        if detector.hierarchy is not None:
            paths = dict(_paths(detector.hierarchy))
        levels = []
        for depth in range(max(map(len, paths.values())) + 1):
            numbers: dict[tuple[int, ...], int] = {}
            levels.append(
                [numbers.setdefault(paths[i][:depth], len(numbers)) for i in range(count)]
            )
        return np.array(levels)

    def readout(self) -> Floats:
        """Gives each panel a row of its least and greatest trusted value, gain and pedestal."""
        panels = self._checked(schema.Detector).panels
        return np.array([(*panel.trusted_range, panel.gain, panel.pedestal) for panel in panels])

    def raw_offsets(self) -> Integers:
        """Where each panel begins in an image that is stored as one array, as [fast, slow]."""
        return np.array([each.raw_image_offset for each in self._checked(schema.Detector).panels])

    def parallax(self) -> Floats:
        """Gives each panel the thickness in mm and the μ in 1/mm that DIALS corrects for, or 0."""
        return np.array([_parallax(each) for each in self._checked(schema.Detector).panels], float)

    def imageset(self) -> schema.Imageset:
        return self._checked(schema.Imageset)

    def image(self) -> tuple[str, int] | None:
        """The file and the frame in it, from 0, if the experiment is of one image and says so."""
        if "imageset" not in self.models:
            return None
        imageset = self.imageset()
        frames = imageset.single_file_indices
        if not imageset.template:
            frames = frames or [0]
            one = len(imageset.images) == len(frames) == 1
            return (imageset.images[0], frames[0]) if one else None
        # The stills of a sequence share it, and each has a scan that gives its image's number.
        if "scan" not in self.models:
            return (imageset.template, frames[0]) if len(frames) == 1 else None
        first, last = self._checked(schema.Scan).image_range
        if first != last:
            return None
        if frames or "#" not in imageset.template:
            return imageset.template, first - 1
        return re.sub(r"#+(?=[^#]*$)", lambda run: f"{first:0{len(run[0])}}", imageset.template), 0

    def warn_of_distortion(self) -> None:
        maps, panels = [], self._checked(schema.Detector).panels
        with suppress(InputError):  # A detector needs no imageset.
            maps = [name for name in (self.imageset().dx, self.imageset().dy) if name]
        if maps or any(panel.px_mm_strategy.type.startswith("Offset") for panel in panels):
            named = f" ({', '.join(maps)})" if maps else ""
            warn(
                f"{self.source} has distortion maps{named}, which are not applied to its detector, "
                "so simulated spots lie off DIALS's by their offsets; Shoeboxes and refine follow "
                "the maps that the file names, or that distortion gives"
            )

    def _sensor(self, panels: Sequence[schema.Panel], energy_eV: float | None) -> SensorArguments:
        """The sensor that puts spots where DIALS expects them."""
        thicknesses, mus = np.array([_parallax(panel) for panel in panels]).T
        thickness_mm, mu = float(thicknesses.mean()), float(mus.mean())
        if np.ptp(thicknesses) > 0.01 * thickness_mm or np.ptp(mus) > 0.01 * mu:
            warn(
                f"{self.source}: the panels' sensors differ; unless it is replaced, all have the "
                f"mean, {thickness_mm:.4g} mm with μ = {mu:.4g}/mm"
            )
        material = known_material(str(panels[0].material))
        if thickness_mm == 0:
            if panels[0].thickness > 0:
                note(f"{self.source} has no parallax correction: its sensor is taken as thin")
            return {"material": material}
        sensor: SensorArguments = {"thickness_mm": thickness_mm, "material": material}
        if material is None or (
            energy_eV is not None
            and abs(mu * attenuation_length_mm(material, energy_eV) - 1) > 0.05
        ):
            note(f"{self.source}: its sensor keeps μ = {mu:.4g}/mm at every energy")
            sensor["attenuation_length_mm"] = 1 / mu
        return sensor

    def _goniometer(self, image: int | None) -> tuple[Floats, Floats]:
        """The scan axis in the laboratory, and the crystal's rotation at scan angle 0."""
        goniometer = self._checked(schema.Goniometer)
        if goniometer.axes:
            turns = about(unit(np.array(goniometer.axes)), np.radians(goniometer.angles))
            scanned = goniometer.scan_axis
            axis = np.array(goniometer.axes[scanned])
            fixed, setting = _in_turn(turns[:scanned]), _in_turn(turns[scanned + 1 :])
        else:
            axis = np.array(goniometer.rotation_axis)
            fixed = np.reshape(goniometer.fixed_rotation, (3, 3))
            setting = np.reshape(goniometer.setting_rotation, (3, 3))
        if (varied := self._varying(goniometer.setting_rotation_at_scan_points, image)) is not None:
            setting = varied.reshape(3, 3)
        return setting @ unit(axis), setting @ fixed

    def _position(self, image: int) -> int:
        images = self.images
        if integer("image", image) not in images:
            raise InputError(
                f"image = {image}: {self.source} has images {images[0]} to {images[-1]}"
            )
        return int(image) - images[0]

    def _varying(self, points: Sequence[Sequence[float]], image: int | None) -> Floats | None:
        """The mean of the values at an image's two ends, if the model varies."""
        if image is None:
            return None
        position = self._position(image)
        if not points:
            return None
        if len(points) != len(self.images) + 1:
            raise InputError(
                f"{self.source} has {len(points)} scan points for {len(self.images)} images: "
                "refine it again, or leave out image"
            )
        return np.asarray(np.mean(points[position : position + 2], axis=0))

    def _checked(self, kind: type[ModelT]) -> ModelT:
        name = kind.__name__.lower()
        if name not in self.models:
            hint = ", such as indexed.expt" if name == "crystal" else ""
            raise InputError(f"{self.source} has no {name}: give an experiment that has one{hint}")
        try:
            return kind.model_validate(self.models[name])
        except pydantic.ValidationError as error:
            fault = max(error.errors(), key=lambda each: len(each["loc"]))
            where = ".".join(map(str, (name, *fault["loc"])))
            raise InputError(
                f"{self.source}: {where} is not as DIALS writes it ({fault['msg']})"
            ) from None


def frame_matrix(frame: schema.CoordinateFrame) -> Floats:
    """Gives the 4 x 4 matrix that takes a point of the frame to its parent's frame."""
    fast, slow = unit(np.array([frame.fast_axis, frame.slow_axis]))
    columns = np.column_stack([fast, slow, np.cross(fast, slow), frame.origin])
    return np.vstack([columns, (0, 0, 0, 1)])


def _placed_panels(detector: schema.Detector) -> Iterator[tuple[int, Floats]]:
    """Each panel's number, and the matrix from its parent's frame to the laboratory."""

    def walk(group: schema.Group, parent: Floats) -> Iterator[tuple[int, Floats]]:
        matrix = parent @ frame_matrix(group)
        for child in group.children:
            if isinstance(child, schema.Leaf):
                yield child.panel, matrix
            else:
                yield from walk(child, matrix)

    if detector.hierarchy is None:
        return ((index, np.eye(4)) for index in range(len(detector.panels)))
    return walk(detector.hierarchy, np.eye(4))


def _paths(group: schema.Group) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each panel's number, and which child leads to it at each level."""
    for number, child in enumerate(group.children):
        below = [(child.panel, ())] if isinstance(child, schema.Leaf) else _paths(child)
        yield from ((panel, (number, *path)) for panel, path in below)


def _parallax(panel: schema.Panel) -> tuple[float, float]:
    """The thickness in mm and the μ in 1/mm that DIALS corrects for."""
    strategy = panel.px_mm_strategy
    thickness_mm, mu = strategy.t0 or panel.thickness, strategy.mu or panel.mu
    corrected = "ParallaxCorrected" in strategy.type and mu > 0 and thickness_mm > 0
    return (thickness_mm, mu) if corrected else (0, 0)


def _in_turn(rotations: Floats) -> Floats:
    """The rotation that applies the first, then the second, and so on."""
    product = np.eye(3)
    for rotation in rotations:
        product = rotation @ product
    return product


def read_experiments(key: str, path: PathLike) -> list[Experiment]:
    """Every experiment of a file, in its order; there is at least one."""
    return experiments_of(f"{key}: {path}", read_document(key, path))


def read_document(key: str, path: PathLike) -> Any:
    """The JSON of a file, as it stands."""
    file = existing_file(key, path)
    source = f"{key}: {path}"
    _model.require_memory(source, _MEMORY_PER_BYTE * file.stat().st_size)
    try:
        return json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{source} is cut short, or is not a DIALS .expt file: it is not JSON ({error})"
        ) from None


def experiments_of(source: str, content: Any) -> list[Experiment]:
    entries = content.get("experiment") if isinstance(content, dict) else None
    if not (isinstance(entries, list) and entries and all(isinstance(e, dict) for e in entries)):
        raise InputError(f"{source} lists no experiments: give a DIALS .expt file")
    experiments = []
    for number, entry in enumerate(entries):
        where = f"{source}, experiment {number}" if len(entries) > 1 else source
        models = {
            name: _listed_model(where, name, content.get(name), entry[name])
            for name in _MODELS
            if entry.get(name) is not None
        }
        with suppress(InputError):  # Only a fit needs to know the images.
            models["imageset"] = _listed_model(
                where, "imageset", content.get("imageset"), entry.get("imageset")
            )
        experiments.append(Experiment(where, models, str(entry.get("identifier") or "")))
    return experiments


def _listed_model(where: str, name: str, listed: object, index: object) -> object:
    if not (isinstance(listed, list) and isinstance(index, int) and 0 <= index < len(listed)):
        raise InputError(f"{where} refers to {name} {index!r}, which the file does not hold")
    return listed[index]


def read_experiment(table: str, path: PathLike, number: int | None) -> Experiment:
    """One experiment, by default the first, for the `file` key of a job's `table`."""
    experiments = read_experiments(f"{table}.file", path)
    count = len(experiments)
    if number is None:
        if len({id(each.models.get(table)) for each in experiments}) > 1:
            note(f"{table}: the first of {count} experiments in {path}; choose with experiment")
        return experiments[0]
    if not 0 <= integer(f"{table}.experiment", number) < count:
        raise InputError(f"{table}.experiment = {number}: {path} has experiments 0 to {count - 1}")
    return experiments[int(number)]


def live_experiment(name: str, given: Any) -> Experiment:
    """Wraps a dxtbx Experiment, or else the one model of it that `name` names."""
    whole = all(hasattr(given, each) for each in _MODELS)
    objects = {each: getattr(given, each) for each in _MODELS} if whole else {name: given}
    models = {each: model for each, model in objects.items() if model is not None}
    if not all(hasattr(model, "to_dict") for model in models.values()):
        raise InputError(
            f"{name} is a {type(given).__name__}: give a dxtbx Experiment or {name.title()}"
        )
    dictionaries = {each: model.to_dict() for each, model in models.items()}
    return Experiment("the dxtbx experiment", dictionaries)
