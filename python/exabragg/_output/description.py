"""What an HDF5 file says about a job's frames."""

import logging
from datetime import UTC, datetime
from importlib.metadata import version

import numpy as np

from exabragg import _io
from exabragg._beam import Beam
from exabragg._noise import Noise
from exabragg._output.writer import Request
from exabragg._values import Floats


def describe(request: Request) -> _io.Description:
    job = request.job
    first = job.shot(0)
    direction = _beam_axis(first.beam)
    if np.linalg.norm(direction - (0, 0, -1)) > 1e-9:
        logging.getLogger("exabragg").info(
            "NeXus has the beam on its axis, so the file's geometry is turned to put it there"
        )
    return _io.Description(
        beam_direction=direction,
        sensor_material=job.detector.material or "Si",
        readout=_readout(first.noise),
        sweep=first.scan._native if first.scan is not None and first.scan.width_deg else None,
        time=f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        provenance={
            "version": version("exabragg"),
            "job": job.text,
            "mode": "exact" if request.exact else "default",
        },
    )


def _readout(noise: Noise | None) -> _io.Readout:
    if noise is None:
        return _io.Readout()
    # Readers trust the file's saturation value itself, and a saturated pixel must lie beyond it.
    return _io.Readout(lowest=0, saturation=noise.saturation - 1, gain=noise.gain)


def _beam_axis(beam: Beam) -> Floats:
    """The nominal direction if it lies among the sources' own, and otherwise their mean."""
    nominal = beam.direction / np.linalg.norm(beam.direction)
    if beam.directions is None:
        return nominal
    directions = beam.directions / np.linalg.norm(beam.directions, axis=1, keepdims=True)
    mean: Floats = np.average(directions, axis=0, weights=beam.weights)
    spread = np.linalg.norm(directions - mean, axis=1).max()
    return nominal if np.linalg.norm(nominal - mean) <= spread else mean / np.linalg.norm(mean)
