"""A twin's job file, and the files that it names."""

import json
import textwrap
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from exabragg._base.unit_cell import orientation_of, parameters
from exabragg._base.values import Floats, Integers
from exabragg._experiment.beam import Beam
from exabragg._experiment.spectrum import Spectrum
from exabragg._native import _model
from exabragg._refine.observations import refined_beam
from exabragg._refine.solving import parameters as own
from exabragg._refine.solving.batch import beams_of
from exabragg._refine.solving.instrument import WIDTH_COUNT
from exabragg._refine.state import State
from exabragg._refine.writing.dials import write_experiments
from exabragg._refine.writing.shots import volumes_um3
from exabragg._twin.amplitudes import Amplitudes
from exabragg._twin.backgrounds import Backgrounds
from exabragg._twin.frames import MeasuredFrames

Keys: TypeAlias = dict[str, Any]

_HEAD = "# A twin of a measured experiment. To render it: exabragg simulate job.toml -o twin.h5\n"
_WIDTH = 100
_MOST_CHOICES, _MOST_CHANNELS = 100, 256
_NARROW = 0.005
"""An energy or a distance that scatters by more than this share may be that of several runs."""
_WIDEST_LOGARITHM = {"illuminated_volume_um3": 2, "domain_size_A": 0.7, "mosaic_spread_deg": 0.7}
"""These keep a stray still from making some of the drawn crystals absurd."""
_MOST_COUNTS = 2**31 - 1


def _shown(value: object) -> str:
    """The texts are our own names."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_shown(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple | np.ndarray):
        return "[" + ", ".join(map(_shown, value)) + "]"
    if isinstance(value, str | bool):
        return json.dumps(value)
    return str(value) if isinstance(value, int | np.integer) else f"{float(value) + 0:.8g}"  # type: ignore[arg-type]


def _wrapped(line: str) -> list[str]:
    """A list of lists gets a line for each."""
    if len(line) > _WIDTH and "[[" in line:
        return [line.replace("[[", "[\n  [").replace("], [", "],\n  [")]
    return textwrap.wrap(line, _WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def _table(head: str, keys: Keys, comment: str = "") -> str:
    lines = [f"# {comment}"] * bool(comment) + [head]
    for key, value in keys.items():
        if value is not None:
            line = f"{key} = {_shown(value)}"
            # TOML lets a list run over several lines, but not the table round it.
            may_wrap = isinstance(value, dict) and value.keys() <= {"list", "choice"}
            lines += _wrapped(line) if may_wrap else [line]
    return "\n".join(lines) + "\n"


def _rounded(values: Any, digits: int = 4) -> Any:
    return np.vectorize(lambda each: float(f"{each:.{digits}g}"))(values).tolist()


def _some(values: Any) -> Any:
    return values[:: -(-len(values) // _MOST_CHOICES)]


def _scattered(values: Floats) -> Keys | None:
    if values.std() < 1e-7 * values.mean():
        return None
    if values.std() > _NARROW * values.mean():
        return {"choice": _rounded(_some(values), 7)}
    return {"normal": [_rounded(values.mean(), 7), _rounded(values.std(), 2)]}


class JobWriter:
    """Writes into `folder`.

    Attributes:
        images: That of each refined shot, by its number in the file of pixels.
    """

    def __init__(
        self,
        state: State,
        measured: MeasuredFrames,
        backgrounds: Backgrounds,
        amplitudes: Amplitudes,
        folder: Path,
    ) -> None:
        self._state, self._measured, self._folder = state, measured, folder
        self._backgrounds, self._amplitudes = backgrounds, amplitudes
        file = state.setup.file
        self._lattices: Integers = file.by_experiment[state.converged[file.by_experiment]]
        self.images = file.lattices["image"][self._lattices]
        self._widths = np.exp(state.setup.shared[:WIDTH_COUNT])
        self._values = state.outcomes["values"][self._lattices]
        self._energies_eV = state.lattices.energies_eV(state.outcomes["values"])[self._lattices]
        self._names: list[str] = []

    def write(self, name: str, count: int | None) -> list[str]:
        """Writes the job of the refined stills, or of so many drawn ones. Gives its inputs."""
        self._names = []
        crystals, scales = self._crystals(), self._backgrounds.scales[self.images]
        if self._backgrounds.hot.any():
            scales = np.column_stack([scales, np.ones(len(scales))])
        scales = _rounded(scales if scales.shape[1] > 1 else scales[:, 0])
        if count is None:
            write_experiments(self._path("stills.expt"), self._state, only_converged=True)
            shots: Keys = {"file": "stills.expt"}
            shots |= {key: {"list": _rounded(values)} for key, values in crystals.items()}
            shots["background_scale"] = {"list": scales}
            comment = "The refined stills. These keys replace those of [crystal]."
        else:
            shots = {"count": count, "seed": 0, "orientation": "random", **self._drawn(crystals)}
            shots["background_scale"] = {"choice": _some(scales)}
            comment = "Shots like the refined stills. These keys replace those of [crystal]."
        self._path("amplitudes.mtz").write_bytes(self._amplitudes.mtz)
        tables = [
            _table(
                "[beam]", self._beam(self._lattices if count is None else _some(self._lattices))
            ),
            _table("[crystal]", self._crystal(crystals)),
            _table("[structure_factors]", {"files": ["amplitudes.mtz"], "scale_factor": 1}),
            *self._background_tables(),
            _table("[noise]", self._noise()),
            *self._detector_tables(),
            _table("[shots]", shots, comment),
        ]
        (self._folder / name).write_text("\n".join([_HEAD, *tables]), encoding="utf-8")
        return self._names

    def _path(self, name: str) -> Path:
        self._names.append(name)
        return self._folder / name

    def _saved(self, name: str, image: Any) -> str:
        np.save(self._path(name), image.reshape(self._measured.detector.shape))
        return name

    def _refined_beam(self, lattice: int) -> Beam:
        file = self._state.setup.file
        (beam,) = beams_of(file, file.read([range(lattice, lattice + 1)]))
        factor = np.exp(self._state.outcomes["values"][lattice, own.ENERGY])
        return refined_beam(beam, factor, self._widths)

    def _beam(self, lattices: Integers) -> Keys:
        beam, energy_eV = self._refined_beam(lattices[0]), float(np.median(self._energies_eV))
        keys: Keys = {"energy_eV": energy_eV}
        if self._state.setup.file.lattices["spectra"][lattices].any():
            keys = {"spectrum": {"file": self._spectra(lattices, energy_eV)}}
        elif beam.spectrum is not None:
            width = {"bandwidth_eV": _rounded(self._widths[0] * energy_eV)}
            keys = {"spectrum": {"shape": "gaussian", **keys, **width}}
        names = "fluence_per_m2", "direction", "kahn_factor", "polarization_axis"
        keys |= {name: getattr(beam, name) for name in names}
        return keys | {"divergence_mrad": _rounded(self._widths[1:3])}

    def _spectra(self, lattices: Integers, energy_eV: float) -> str:
        """Each is listed about `energy_eV`, and its shot moves it to its own."""
        channels = []
        for beam in map(self._refined_beam, lattices):
            offsets = _model.EV_TIMES_A / beam.wavelengths_A - beam.mean_energy_eV
            channels.append(
                (offsets, np.ones(1) if beam.spectrum is None else beam.spectrum.weights)
            )
        reach = max(np.abs(at[weights > 1e-4 * weights.max()]).max() for at, weights in channels)
        finest = min(np.ptp(at) / (len(at) - 1) for at, _ in channels if len(at) > 1)
        width = max(finest, 2 * reach / _MOST_CHANNELS)
        half = int(reach / width) + 1
        columns = [energy_eV + width * np.arange(-half, half + 1)]
        for at, weights in channels:
            if len(at) == 1:
                columns.append(1.0 * (np.arange(-half, half + 1) == 0))
                continue
            even = Spectrum(energies_eV=energy_eV + at, weights=weights).rebinned(
                channel_width_eV=width, channels=2 * half + 1, energy_eV=energy_eV
            )
            columns.append(even.weights / even.weights.max())
        formats = ["%.4f"] + ["%.4g"] * len(channels)
        np.savetxt(self._path("spectra.txt"), np.transpose(columns), formats)
        return "spectra.txt"

    def _crystals(self) -> dict[str, Floats]:
        """The keys that vary, with a row for each lattice."""
        state, values, amplitudes = self._state, self._values, self._amplitudes
        found = {
            "illuminated_volume_um3": (volumes_um3(state) * amplitudes.factors)[self._lattices],
            "b_factor_A2": (values[:, own.B_FACTOR] - amplitudes.b_factor_A2).round(2),
        }
        for key, columns, shape in (
            ("domain_size_A", own.DOMAINS, "domain_shape"),
            ("mosaic_spread_deg", own.MOSAICS, "mosaic_shape"),
        ):
            logs = values[:, columns] @ own.SHAPES.T
            if state.setup.settings.frees(shape):  # type: ignore[arg-type]
                # The widths lie along the axes that the lattice had before it was reindexed.
                old, new = (
                    orientation_of(cells[self._lattices])
                    for cells in (state.lattices.records["cell_A"], state.cells_A)
                )
                found[key] = np.exp(np.vecdot((new.mT @ old) ** 2, logs[:, np.newaxis]))
            else:
                found[key] = np.exp(logs[:, 0])
        return found

    def _crystal(self, crystals: dict[str, Floats]) -> Keys:
        cells = parameters(self._state.cells_A[self._lattices])
        return {
            "unit_cell": _rounded(np.median(cells, axis=0), 6),
            **{key: _rounded(np.median(values, axis=0)) for key, values in crystals.items()},
            "mosaic_method": self._state.setup.mosaic_method,
            "illuminated_fwhm_um": _rounded(self._widths[3:]),
        }

    def _drawn(self, crystals: dict[str, Floats]) -> Keys:
        state, layout = self._state, self._measured.detector._layout
        cells = parameters(state.cells_A[self._lattices])
        spread = _rounded(cells.std(axis=0).round(5), 2)
        keys: Keys = {"unit_cell": {"normal": [_rounded(np.median(cells, axis=0), 6), spread]}}
        for key, values in crystals.items():
            kind, spreads = "normal", values.std(axis=0)
            if key in _WIDEST_LOGARITHM:
                kind, spreads = (
                    "lognormal",
                    np.log(values).std(axis=0).clip(0, _WIDEST_LOGARITHM[key]),
                )
            keys[key] = {kind: [_rounded(np.median(values, axis=0)), _rounded(spreads, 2)]}
        counts, shares = np.unique(
            np.unique(self.images, return_counts=True)[1], return_counts=True
        )
        if counts.max() > 1:
            keys["lattices"] = {"choice": counts, "weights": shares}
        shifts_mm = state.lattices.shifts_mm(state.outcomes["values"])[self._lattices]
        centres_mm = layout.grid_mm().mean(axis=(0, 1, 2)) + shifts_mm - self._measured.shift_mm
        distances_mm = centres_mm @ state.lattices.directions[self._lattices[0]]
        return keys | {
            "energy_eV": _scattered(self._energies_eV),
            "distance_mm": _scattered(distances_mm) if distances_mm.min() > 1 else None,
        }

    def _background_tables(self) -> list[str]:
        images, hot = self._backgrounds.images, self._backgrounds.hot
        comment = "Photons in each pixel. Each shot has its own mixture, by shots.background_scale."
        tables = [
            _table(
                "[[background]]",
                {"image": self._saved(f"background-{number}.npy", image)},
                comment * (number == 1),
            )
            for number, image in enumerate(images, 1)
        ]
        if hot.any():
            tables.append(_table("[[background]]", {"image": self._saved("hot_pixels.npy", hot)}))
        return tables

    def _noise(self) -> Keys:
        setup = self._state.setup
        least, greatest, _, pedestal = np.median(setup.file.experiments[0].readout(), axis=0)
        gain = _rounded(np.median(setup.readout.gains), 6)
        read_noise = _rounded(gain * (setup.readout.read_noise_photons or 0), 3)
        # No count is negative, so read noise needs an offset that the measured images may lack.
        offset = max(round(pedestal), int(np.ceil(_model.NORMAL_REACH * read_noise)))
        saturation = int(min(greatest + 1 - pedestal + offset, _MOST_COUNTS))
        return {
            "seed": 0,
            "gain": gain,
            "read_noise": read_noise or None,
            "offset": offset or None,
            "saturation": saturation if least < greatest and saturation > offset else None,
        }

    def _detector_tables(self) -> list[str]:
        detector, bad = self._measured.detector, self._backgrounds.bad
        keys: Keys = {"air_absorption": detector.air_absorption or None}
        if detector.thickness_mm:
            sensor = "thickness_mm", "material", "attenuation_length_mm"
            keys |= {name: getattr(detector, name) for name in sensor}
        if bad.any():
            keys["bad_pixels"] = self._saved("bad_pixels.npy", bad)
        names = "origin_mm", "fast_axis", "slow_axis", "pixel_size_mm", "size"
        panels = [{name: getattr(each, name) for name in names} for each in detector.panels]
        return [_table("[detector]", keys), *(_table("[[detector.panels]]", p) for p in panels)]
