"""A job that renders in a moment, for tests to vary."""

from itertools import product

import numpy as np

from exabragg import Simulator, StructureFactors
from exabragg._datasets.truth.reflections import render

JOB = """\
[beam]
wavelengths_A = [1.3]
fluence_per_m2 = 1e24

[crystal]
a_A = [20, 3, 1]
b_A = [-4, 22, 5]
c_A = [2, -3, 24]
cells = [5, 5, 5]
scale = 1e5

[structure_factors]
files = ["f.hkl"]

[[detector.panels]]
origin_mm = [-21, 18, -60]
fast_axis = [1, 0, 0]
slow_axis = [0, -1, 0]
pixel_size_mm = 0.9
size = [48, 40]
"""
SECOND_PANEL = """
[[detector.panels]]
origin_mm = [25, 18, -55]
fast_axis = [0.8, 0, 0.6]
slow_axis = [0.0024, -1, 0.0018]
pixel_size_mm = [0.5, 0.7]
size = [13, 67]
"""


def write_job(folder, *, replace=None, add=""):
    """Writes JOB and its amplitudes into `folder`, with texts replaced and tables added."""
    text = JOB
    for old, new in (replace or {}).items():
        assert old in text
        text = text.replace(old, new)
    rows = (
        f"{h} {k} {m} {20 + (h * k + m * m) % 50}\n" for h, k, m in product(*[range(-8, 9)] * 3)
    )
    (folder / "f.hkl").write_text("".join(rows))
    path = folder / "job.toml"
    path.write_text(f"{text}\n{add}")
    return path


def equal_amplitudes(limit):
    """100 electrons for every reflection with indices up to `limit`, but for (0, 0, 0)."""
    indices = np.indices([2 * limit + 1] * 3).reshape(3, -1).T - limit
    return StructureFactors(indices, 100.0 * indices.any(axis=1))


def reflections_of(shot, detector, amplitudes, **options):
    """The truth's rows for one shot."""
    return render(Simulator(detector, amplitudes, **options), shot, reflections=True)[1]()
