"""The true beams, crystals and detectors as a DIALS .expt file, in the job's laboratory frame."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any, TextIO, TypeAlias

import numpy as np

from exabragg._base.layout import unit
from exabragg._base.rotations import about
from exabragg._base.symmetry import Symmetry
from exabragg._base.values import Floats
from exabragg._datasets.output.description import beam_axis, polarization, sweep_of, trusted_range
from exabragg._datasets.output.writer import ImageFiles
from exabragg._datasets.truth.mtz import space_group_of
from exabragg._datasets.truth.records import Block
from exabragg._experiment.scan import Scan
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._job.loader import Job

_FORMAT_VERSION = 1
_IDENTITY = (1, 0, 0, 0, 1, 0, 0, 0, 1)
Model: TypeAlias = dict[str, Any]


def image_named_in(path: Path) -> str | None:
    """The `image_name` that such a file was written with."""
    try:
        with path.open("rb") as file:
            opening = file.readline(10_000)
        return str(json.loads(opening.rstrip(b",\n") + b"}")["exabragg_image"])
    except (OSError, ValueError, KeyError, TypeError):
        return None


class Experiments:
    """Writes an experiment for each lattice of each still or of the sweep, as it is read.

    Args:
        images: None where DIALS cannot open them.
        folder: That of the .expt file, from which it names the images.
    """

    def __init__(
        self,
        job: Job,
        blocks: Callable[[], Iterator[Block]],
        images: ImageFiles | None,
        folder: Path,
    ) -> None:
        self._job, self._blocks, self._images, self._folder = job, blocks, images, folder
        self._first = job.shot(0)
        noise = self._first.noise
        self._readout = {"gain": 1.0, "offset": 0.0}
        if noise is not None:
            self._readout = {"gain": noise.gain, "offset": noise.offset}
        self._varying = job.shots.variation.varying(*self._readout)
        self._states: dict[tuple[float, ...], int] = {}
        """This numbers each gain, offset and shift of the detector, as experiments come to it."""
        self._groups = [_SpaceGroup(each) for each in job.shots.plan.structures if each is not None]

    def write(self, stream: TextIO, image_name: str | None = None) -> None:
        """Writes the file. `image_name` names a single image, which DIALS may be unable to open."""
        sweep = sweep_of(self._job)
        lists = self._stills() if sweep is None else self._sweep(sweep)
        if self._images is None:
            del lists["imageset"]
        stream.write(f'{{"__id__": "ExperimentList", "exabragg_format_version": {_FORMAT_VERSION}')
        if image_name is not None:
            stream.write(f', "exabragg_image": {json.dumps(image_name)}')
        for name, models in (lists | {"detector": self._detectors()}).items():
            stream.write(f',\n"{name}": [')
            for position, model in enumerate(models):
                stream.write(",\n" if position else "\n")
                stream.write(json.dumps(model, default=lambda array: array.tolist()))
            stream.write("]")
        stream.write("}\n")

    def _stills(self) -> dict[str, Iterable[Model]]:
        def shots() -> Iterator[np.void]:
            """Lists the shots to write. DIALS wants a crystal in every experiment or in none."""
            every = (shot for block in self._blocks() for shot in block.shots)
            return (shot for shot in every if shot["lattices"] or not self._groups)

        crystals = count()
        return {
            "experiment": (
                self._experiment(f"{shot['number']}-{lattice}", position, next(crystals), shot)
                for position, shot in enumerate(shots())
                for lattice in range(max(shot["lattices"], 1))
            ),
            "imageset": (self._still_image(int(shot["number"])) for shot in shots()),
            "beam": map(self._beam, shots()),
            "crystal": (
                self._still_crystal(shot, lattice)
                for shot in shots()
                for lattice in range(shot["lattices"])
            ),
        }

    def _sweep(self, scan: Scan) -> dict[str, Iterable[Model]]:
        frames, first = self._job.shots.count, next(self._blocks()).shots[0]
        cells = np.concatenate([block.shots["cell_vectors_A"].copy() for block in self._blocks()])
        crystals = [
            self._swept_crystal(each) for each in cells.swapaxes(0, 1) if np.isfinite(each).any()
        ]
        sense = np.sign(scan.width_deg)  # dxtbx needs angles that rise.
        goniometer = {"fixed_rotation": _IDENTITY, "setting_rotation": _IDENTITY}
        angles = {"oscillation": [sense * scan.start_deg, sense * scan.width_deg]}
        times = {"exposure_time": np.zeros(frames), "epochs": np.zeros(frames)}
        return {
            "experiment": [
                self._experiment(f"0-{lattice}", 0, lattice if crystals else None, first)
                | {"goniometer": 0, "scan": 0}
                for lattice in range(max(len(crystals), 1))
            ],
            "imageset": [] if self._images is None else [self._sequence(self._images)],
            "beam": [self._beam(first)],
            "crystal": crystals,
            "goniometer": [goniometer | {"rotation_axis": sense * unit(scan.axis)}],
            "scan": [{"image_range": [1, frames], "batch_offset": 0} | angles | times],
        }

    def _experiment(self, identifier: str, image: int, crystal: int | None, shot: np.void) -> Model:
        readout = self._readout | {name: float(shot[name]) for name in self._varying}
        state = (*readout.values(), *shot["detector_shift_mm"].tolist())
        return {
            "__id__": "Experiment",
            "identifier": identifier,
            "detector": self._states.setdefault(state, len(self._states)),
            "beam": image,
            "crystal": crystal if self._groups else None,
            "imageset": None if self._images is None else image,
        }

    def _still_image(self, number: int) -> Model:
        assert self._images is not None
        path = os.path.relpath(self._images.path_of(number), self._folder)
        within = {"single_file_indices": [number]} if self._images.is_nxmx else {}
        return {"__id__": "ImageSet", "images": [path]} | within

    def _sequence(self, images: ImageFiles) -> Model:
        template = os.path.relpath(images.template, self._folder)
        frames = np.arange(self._job.shots.count)
        within = {"single_file_indices": frames} if images.is_nxmx else {}
        return {"__id__": "ImageSequence", "template": template} | within

    def _beam(self, shot: np.void) -> Model:
        beam = self._first.beam
        direction = shot["beam_direction"] if beam.directions is None else beam_axis(beam)
        fraction, normal = polarization(beam, direction)
        return {
            "direction": -direction,
            "wavelength": shot["wavelength_A"],
            "divergence": 0.0,
            "sigma_divergence": 0.0,
            "polarization_normal": normal,
            "polarization_fraction": fraction,
        }

    def _still_crystal(self, shot: np.void, lattice: int) -> Model:
        cell = shot["cell_vectors_A"][lattice]
        if (scan := self._first.scan) is not None:
            cell = (
                cell
                @ about(unit(scan.axis), np.radians([scan.start_deg + scan.width_deg / 2]))[0].T
            )
        size_A = np.cbrt(np.prod(shot["domain_size_A"][lattice]))
        if np.isnan(size_A):
            size_A = np.cbrt(np.prod(shot["cells"][lattice]) * abs(np.linalg.det(cell)))
        return self._groups[int(shot["structure"])].crystal(cell) | {
            "ML_domain_size_ang": size_A,
            "ML_half_mosaicity_deg": np.nan_to_num(shot["mosaic_spread_deg"][lattice]).mean(),
        }

    def _swept_crystal(self, cells: Floats) -> Model:
        """Makes a scan-varying crystal from the `cells` at the frames' middles, NaN for none."""
        (present,) = np.nonzero(np.isfinite(cells[:, 0, 0]))
        known = cells[present]
        crystal = self._groups[self._first.structure].crystal(known[len(known) // 2])
        if (known == known[0]).all():
            return crystal
        # DIALS wants the frames' ends, the outermost of which lie beyond the last middles.
        middles = np.pad(present + 0.5, 1, "reflect", reflect_type="odd")
        values = np.pad(known.reshape(-1, 9), ((1, 1), (0, 0)), "reflect", reflect_type="odd")
        ends = np.array([np.interp(np.arange(len(cells) + 1), middles, each) for each in values.T])
        reciprocal = np.linalg.inv(_right_handed(ends.T.reshape(-1, 3, 3)))
        return crystal | {"A_at_scan_points": reciprocal.reshape(-1, 9)}

    def _detectors(self) -> Iterator[Model]:
        """It must be read after the experiments."""
        panels = self._panels()
        lift = 0 if self._images is None else self._images.lift
        for gain, offset, *shift_mm in self._states or [(*self._readout.values(), 0, 0, 0)]:
            own = {"gain": gain, "pedestal": offset + lift}
            yield {
                "panels": [each | own | {"origin": each["origin"] + shift_mm} for each in panels]
            }

    def _panels(self) -> list[Model]:
        detector = self._job.detector
        length_mm = detector._attenuation_length_for(self._first.beam)
        lowest, highest = trusted_range(None) if self._images is None else self._images.trusted
        strategy = "SimplePxMmStrategy" if length_mm is None else "ParallaxCorrectedPxMmStrategy"
        shared = {
            "type": "SENSOR_PAD",
            "trusted_range": [float(lowest), float(highest)],
            "thickness": detector.thickness_mm,
            "material": detector.material or "",
            "mu": 0.0 if length_mm is None else 1 / length_mm,
            "px_mm_strategy": {"type": strategy},
        }
        # The images bring their own mask, which may have a box for every bad pixel.
        panels = []
        for number, panel in enumerate(detector.panels):
            fast = unit(panel.fast_axis)
            slow = unit(panel.slow_axis - (panel.slow_axis @ fast) * fast)  # dxtbx requires this.
            place = {"fast_axis": fast, "slow_axis": slow, "origin": panel.origin_mm}
            grid = {"image_size": panel.size, "pixel_size": panel.pixel_size_mm}
            panels.append({"name": f"panel{number}"} | place | grid | shared)
        return panels


class _SpaceGroup:
    """The space group of some amplitudes, for the crystals whose cells have its symmetry."""

    def __init__(self, amplitudes: StructureFactors) -> None:
        group = space_group_of(amplitudes)
        self._hall = group.hall
        self._rotations = Symmetry(operations=group.operations()).rotations

    def crystal(self, cell: Floats) -> Model:
        metric = cell @ cell.T
        misfit = np.abs(self._rotations.mT @ metric @ self._rotations - metric)
        fits = (misfit <= 0.01 * np.sqrt(np.outer(metric.diagonal(), metric.diagonal()))).all()
        edges = zip("abc", _right_handed(cell), strict=True)
        return {
            "__id__": "crystal",
            "space_group_hall_symbol": self._hall if fits else "P 1",
        } | {f"real_space_{name}": edge for name, edge in edges}


def _right_handed(cells: Floats) -> Floats:
    """Makes a cell right-handed, as dxtbx needs. The lattice stays, but its indices change sign."""
    return np.asarray(cells * np.sign(np.linalg.det(cells))[..., None, None])
