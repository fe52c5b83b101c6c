"""miniCBF and SMV files, as dxtbx and CBFlib read them."""

import json

import numpy as np
import pytest

from exabragg import Beam, Detector, InputError, Panel, Scan
from exabragg._datasets.output.cbf import MOST_COUNTS, byte_offsets, write_cbf
from exabragg._datasets.output.smv import write_smv

READER = """
import json, sys, dxtbx, numpy, pycbf
found = {}
for path in sys.argv[1:]:
    image = dxtbx.load(path)
    panel, scan = image.get_detector()[0], image.get_scan()
    found[path] = {
        "counts": image.get_raw_data().as_numpy_array().tolist(),
        "origin": panel.get_origin(),
        "pixel": panel.get_pixel_size(),
        "thickness": panel.get_thickness(),
        "wavelength": image.get_beam().get_wavelength(),
        "turns": [
            angle * image.get_goniometer().get_rotation_axis()[0]
            for angle in scan.get_oscillation()
        ],
    }
    if path.endswith(".cbf"):
        handle = pycbf.cbf_handle_struct()
        handle.read_file(path.encode(), pycbf.MSG_DIGEST)
        handle.find_category(b"array_data")
        handle.find_column(b"data")
        counts = numpy.frombuffer(handle.get_integerarray_as_string(), numpy.int32)
        assert counts.tolist() == sum(found[path]["counts"], [])
print(json.dumps(found))
"""
BEAM = Beam(wavelength_A=0.9795, fluence_per_m2=1e20)
ORIGIN = (-1.234, 0.777, -123.456)


def detector(**changes):
    panel = {
        "origin_mm": ORIGIN,
        "fast_axis": (1, 0, 0),
        "slow_axis": (0, -1, 0),
        "pixel_size_mm": 0.075,
        "size": (37, 23),
    }
    return Detector(
        [Panel(**panel | changes)], thickness_mm=0.32, material="Si", masked=[[0, 3, 5, 7, 8]]
    )


def test_dxtbx_reads_back_counts_and_geometry(dials, tmp_path):
    random = np.random.default_rng(1)
    image = np.rint(random.choice([-1, 1], (23, 37)) * 10 ** random.uniform(0, 10, (23, 37)))
    image[0, :12] = np.cumsum([0, 127, -127, 128, -128, 32767, -32767, 32768, -32768, 1, 0, -1])
    files = {}
    for write, ending, limits, masked in (
        (write_cbf, "cbf", (-MOST_COUNTS, MOST_COUNTS), -1),
        (write_smv, "img", (0, 65535), 0),
    ):
        expected = image.clip(*limits)
        expected[7, 3:5] = masked
        for sense in (1, -1):
            path = tmp_path / f"sense{sense}_0001.{ending}"
            scan = Scan(axis=(sense, 0, 0), start_deg=12.5, width_deg=0.1 * sense)
            write(path, image + 0.3, detector(), BEAM, scan)
            files[str(path)] = expected, sense
    found = json.loads(dials("python", "-c", READER, *files))
    for path, (expected, sense) in files.items():
        np.testing.assert_array_equal(found[path]["counts"], expected)
        assert found[path]["origin"] == pytest.approx(ORIGIN, abs=1e-6)
        assert found[path]["pixel"] == pytest.approx([0.075, 0.075])
        assert found[path]["wavelength"] == pytest.approx(0.9795, rel=1e-10)
        assert found[path]["turns"] == pytest.approx([12.5 * sense, 0.1])
        assert found[path]["thickness"] == pytest.approx(0.32 if path.endswith("cbf") else 0)


def test_byte_offsets_take_the_shortest_form():
    packed = byte_offsets(np.cumsum([127, -128, 32768], dtype=np.int32))
    assert packed.tobytes().hex(" ") == "7f 80 80 ff 80 00 80 00 80 00 00"


@pytest.mark.parametrize("write", [write_cbf, write_smv])
@pytest.mark.parametrize(
    ("panel", "axis", "message"),
    [
        ({"fast_axis": (1, 0, 0.01)}, (1, 0, 0.01), "square to the beam"),
        ({"slow_axis": (0, 1, 0)}, (1, 0, 0), "square to the beam"),
        ({"origin_mm": (0, 0, 100)}, (1, 0, 0), "downstream"),
        ({}, (0, 1, 0), "fast axis"),
        ({}, (-1, 0, 0), "right-handed"),
    ],
)
def test_a_geometry_that_the_header_would_misstate_is_refused(
    write, panel, axis, message, tmp_path
):
    scan = Scan(axis=axis, start_deg=0, width_deg=1)
    with pytest.raises(InputError, match=message):
        write(tmp_path / "image", np.zeros((23, 37)), detector(**panel), BEAM, scan)
    assert not list(tmp_path.iterdir())
