"""A small CrystFEL geometry, for tests to vary."""

import numpy as np

from exabragg import Detector

GEOM = """\
; Two panels, in 0.1 mm pixels.
res = 10000
clen = 0.1
photon_energy = 9.5 keV
rigid_group_all = a,b
a/min_fs = 0
a/max_fs = 9
a/min_ss = 0
a/max_ss = 19
a/fs = x
a/ss = -y
a/corner_x = 5   ; in pixels
a/corner_y = 30
coffset = 0.002
b/min_fs = 0
b/max_fs = 9
b/min_ss = 20.0
b/max_ss = 39
b/fs = +0.6y+0.8z
b/ss = -2e0x
b/corner_x = -5
b/corner_y = 0
"""


def from_geom(folder, text, **options):
    (folder / "test.geom").write_bytes(text.encode())
    return Detector.from_file(folder / "test.geom", **options)


def mask_of(detector):
    mask = np.zeros(detector.shape, dtype=bool)
    for panel, f0, f1, s0, s1 in detector.masked:
        mask[panel, s0:s1, f0:f1] = True
    return mask
