"""What output files say about a job's frames."""

from datetime import UTC, datetime
from importlib.metadata import version

import numpy as np

from exabragg._base.layout import unit
from exabragg._base.values import Floats, note
from exabragg._datasets.output.writer import Request
from exabragg._experiment.beam import Beam
from exabragg._experiment.noise import Noise
from exabragg._experiment.scan import Scan
from exabragg._job.loader import Job
from exabragg._native import _io
from exabragg._native._model import InputError


def describe(request: Request) -> _io.Description:
    job = request.job
    first = job.shot(0)
    direction = beam_axis(first.beam)
    if np.linalg.norm(direction - (0, 0, -1)) > 1e-9:
        note("NeXus has the beam on its axis, so the file's geometry is turned to put it there")
    if job.detector.thickness_mm > 0 and job.detector.attenuation_length_mm is not None:
        note("NXmx has no attenuation length, so DIALS takes its parallax from the material or Si")
    return _io.Description(
        beam_direction=direction,
        sensor_material=job.detector.material or "Si",
        readout=_readout(first.noise),
        sweep=None if (sweep := sweep_of(job)) is None else sweep._native,
        time=f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        provenance=provenance(request),
        air_attenuation_per_mm=job.detector._air_attenuation_for(first.beam),
    )


def provenance(request: Request) -> dict[str, str]:
    mode = "exact" if request.exact else "default"
    return {"version": version("exabragg"), "job": request.job.text, "mode": mode}


def sweep_of(job: Job) -> Scan | None:
    """Gives the first frame's rotation, or None for stills and for unrelated oscillations."""
    return job.shot(0).scan if job.shots.variation.is_sweep else None


def require_one_readout(request: Request, holder: str, *names: str) -> None:
    """Refuses a series whose shots differ in these keys of the noise, of which `holder` has one."""
    shots = request.job.tables.shots
    for name in request.job.shots.variation.varying(*names):
        follows = shots is not None and shots.get(name) is None
        cause = "shots.read_noise varies the offset" if follows else f"shots.{name} varies"
        raise InputError(
            f"-o {request.path.name}: {request.job.path}: {cause}, but {holder} has one {name} "
            f"for all its frames: give a fixed noise.{name}, or take the shots from a Series"
        )


def trusted_range(noise: Noise | None) -> tuple[int, int]:
    """Gives the least and the greatest trusted value. A saturated pixel lies just beyond it."""
    return 0, 2**31 - 1 if noise is None else noise.saturation - 1


def polarization(beam: Beam, direction: Floats) -> tuple[float, Floats]:
    """The fraction and the normal of DIALS and XDS, for a beam that travels along `direction`."""
    normal = np.cross(beam.polarization_axis, direction)
    if np.linalg.norm(normal) < 1e-9:  # Only an unpolarized beam has such an axis: any will do.
        normal = np.cross(np.eye(3)[np.abs(direction).argmin()], direction)
    return (1 + beam.kahn_factor) / 2, unit(normal)


def _readout(noise: Noise | None) -> _io.Readout:
    return _io.Readout() if noise is None else _io.Readout(*trusted_range(noise), noise.gain)


def beam_axis(beam: Beam) -> Floats:
    """The nominal direction if it lies among the sources' own, and otherwise their mean."""
    nominal = unit(beam.direction)
    if beam.directions is None:
        return nominal
    directions = unit(beam.directions)
    mean: Floats = np.average(directions, axis=0, weights=beam.weights)
    spread = np.linalg.norm(directions - mean, axis=1).max()
    return nominal if np.linalg.norm(nominal - mean) <= spread else unit(mean)
