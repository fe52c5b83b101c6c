"""The C++ includes run one way, as docs/architecture.md lists the folders."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
# Each may include those before it. `model` and `physics` use each other's headers.
LAYERS = [
    {"model", "physics"},
    {"check", "io"},
    {"device"},
    {"policies"},
    {"result"},
    {"render_queue"},
    {"scene"},
    {"spots"},
    {"response"},
    {"render"},
    {"finish"},
    {"fit"},
    {"refine"},
    {"simulator", "views"},
]
VENDORS = "simtbx/device/vendor.hpp"  # It needs no Kokkos, and marks functions for the device.


def layer_of(path):
    parts = Path(path).with_suffix("").parts
    room = parts[1] if parts[0] == "simtbx" else parts[0]
    return next(place for place, rooms in enumerate(LAYERS) if room in rooms)


def test_no_file_includes_from_a_later_layer():
    files = [file for top in ("simtbx", "policies") for file in (ROOT / top).rglob("*.[ch]pp")]
    includes = [
        (file.relative_to(ROOT).as_posix(), name)
        for file in files
        for name in re.findall(r'#include "((?:simtbx|policies)/.*)"', file.read_text())
    ]
    assert len(includes) > len(files)
    assert [
        (file, name)
        for file, name in includes
        if layer_of(name) > layer_of(file) and name != VENDORS
    ] == []
