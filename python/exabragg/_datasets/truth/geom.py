"""A CrystFEL geometry file for NXmx stills, after its manual page crystfel_geometry(5)."""

import numpy as np

from exabragg._base.values import Floats
from exabragg._datasets.output.description import beam_axis
from exabragg._datasets.output.writer import ImageFiles
from exabragg._job.loader import Job
from exabragg._native import _io

_FORMAT_VERSION = 1
# These are CrystFEL's limits. It counts every panel as a group too.
_MOST_GROUP_MEMBERS = 64
_MOST_GROUPS = 512


def geom_text(job: Job, images: ImageFiles) -> str:
    """Gives the file's text. CrystFEL's frame is NeXus's, so panels lie as in the images' file."""
    first, layout = job.shot(0), job.detector._layout
    to_nexus = np.array(_io.laboratory_to_nexus(beam_axis(first.beam)))
    origins_mm, steps_mm = layout.origins_mm @ to_nexus.T, layout.steps_mm @ to_nexus.T
    clen_mm = origins_mm[:, 2].mean()
    several = len(origins_mm) > 1
    lines = [
        f"; From exabragg, format version {_FORMAT_VERSION}",
        *_beam(job),
        f"clen = {clen_mm:.12g} mm",
        f"adu_per_photon = {1 if first.noise is None else first.noise.gain:.12g}",
        f"flag_lessthan = {images.trusted[0]}",
        f"flag_morethan = {_highest_trusted(images.trusted[1])}",
        "data = /entry/data/data",
        "dim0 = %",
        f"dim{1 + several} = ss",
        f"dim{2 + several} = fs",
    ]
    if len(job.detector.masked):
        lines += [
            "mask0_data = /entry/instrument/detector/pixel_mask",
            "mask0_goodbits = 0x0",
            "mask0_badbits = 0x1",
        ]
    for number, (origin_mm, (fast_mm, slow_mm)) in enumerate(
        zip(origins_mm, steps_mm, strict=True)
    ):
        pixel_mm = np.linalg.norm(fast_mm)
        keys = ({"dim1": number} if several else {}) | {
            "min_fs": 0,
            "max_fs": layout.sizes[number, 0] - 1,
            "min_ss": 0,
            "max_ss": layout.sizes[number, 1] - 1,
            "res": f"{1000 / pixel_mm:.12g}",
            "fs": _direction(fast_mm / pixel_mm),
            "ss": _direction(slow_mm / pixel_mm),
            "corner_x": f"{origin_mm[0] / pixel_mm:.9f}",
            "corner_y": f"{origin_mm[1] / pixel_mm:.9f}",
            "coffset": f"{(origin_mm[2] - clen_mm) / 1000:.12f}",
        }
        lines += ["", *(f"p{number}/{key} = {value}" for key, value in keys.items())]
    return "\n".join([*lines, *_groups(len(origins_mm))]) + "\n"


def _highest_trusted(count: int) -> int:
    """CrystFEL holds pixels as float32, and this limit as a float32 and then as an int32.

    So the limit must stay below the next count, and below 2³¹, once both are rounded to float32.
    """
    return int(np.nextafter(np.float32(count + 1), np.float32(0)))


def _groups(panels: int) -> list[str]:
    """CrystFEL puts the panels into the group `all` by itself, but only while they fit in one."""
    groups = {
        f"g{number}": range(first, min(first + _MOST_GROUP_MEMBERS, panels))
        for number, first in enumerate(range(0, panels, _MOST_GROUP_MEMBERS))
    }
    if len(groups) == 1 or panels + len(groups) + 1 > _MOST_GROUPS:
        return []
    lines = [f"group_{name} = {','.join(f'p{n}' for n in each)}" for name, each in groups.items()]
    return ["", *lines, f"group_all = {','.join(groups)}"]


def _beam(job: Job) -> list[str]:
    beam = job.shot(0).beam
    wavelength_A = beam._mean_wavelength_A
    varies = job.shots.count > 1 and job.shots.variation.changes_energy
    value = "/entry/instrument/beam/incident_wavelength" if varies else f"{wavelength_A:.12g}"
    variance = np.average((beam.wavelengths_A / wavelength_A - 1) ** 2, weights=beam.weights)
    bandwidth = [f"bandwidth = {np.sqrt(variance):.6g}"] if variance > 1e-20 else []
    return [f"wavelength = {value} A", *bandwidth]


def _direction(vector: Floats) -> str:
    return " ".join(f"{size:+.12f}{axis}" for size, axis in zip(vector, "xyz", strict=True))
