"""Images and tables in the forms that other programs write, against what DIALS reads of them."""

import base64
import bz2
import gzip
import hashlib
import json

import numpy as np
import pytest

from exabragg import Detector, InputError, Shoeboxes
from exabragg._datasets.output.cbf import byte_offsets
from exabragg._formats.plain_images import read_plain
from exabragg._formats.refl import ReflectionTable, table_content

PILATUS = """\
# Detector: PILATUS 300K, S/N 3-0000
# 2020-01-01T10:00:00.000
# Pixel_size 172e-6 m x 172e-6 m
# Silicon sensor, thickness 0.000320 m
# Exposure_period 0.1 s
# Count_cutoff 1000000 counts
# Image_path: /a/path/that/runs/
over/two/lines/
# Wavelength 1.30510 A
# Detector_distance 0.07000 m
# Beam_xy (110.00, 120.50) pixels
# Start_angle 0.0000 deg.
# Angle_increment 0.0000 deg.
"""
ADSC = """\
DIM=2;
SIZE1={1};
SIZE2={0};
PIXEL_SIZE=0.1;
DISTANCE=80;
WAVELENGTH=1.1;
BEAM_CENTER_X=1.5;
BEAM_CENTER_Y=2.5;
OSC_START=0;
OSC_RANGE=0;
TIME=1;
"""


def cbf(counts, *, packed=True, checksum=True, end="\r\n", header=PILATUS, comment=""):
    data = (byte_offsets(counts.ravel()) if packed else counts.astype("<i4")).tobytes()
    digest = f"Content-MD5: {base64.b64encode(hashlib.md5(data).digest()).decode()}\n"
    text = f"""\
###CBF: VERSION 1.5
data_frame
_array_data.header_convention "PILATUS_1.2"
_array_data.header_contents
;
{header}{comment};

_array_data.data
;
--CIF-BINARY-FORMAT-SECTION--
Content-Type: application/octet-stream;
     conversions="x-CBF_{"BYTE_OFFSET" if packed else "NONE"}"
Content-Transfer-Encoding: BINARY
X-Binary-Size: {len(data)}
X-Binary-ID: 1
X-Binary-Element-Type: "signed 32-bit integer"
{digest * checksum}X-Binary-Number-of-Elements: {counts.size}
X-Binary-Size-Fastest-Dimension: {counts.shape[1]}
X-Binary-Size-Second-Dimension: {counts.shape[0]}

"""
    return text.replace("\n", end).encode() + b"\x0c\x1a\x04\xd5" + data


def smv(counts, lines, order="little", size=512):
    text = f"{{\nHEADER_BYTES={size:5};\nBYTE_ORDER={order}_endian;\n{ADSC.format(*counts.shape)}"
    return (
        f"{text}{lines}}}\n".encode().ljust(size)
        + counts.astype(counts.dtype.newbyteorder(order)).tobytes()
    )


def counts_of(shape, most=10**6):
    random = np.random.default_rng(0)
    return (most ** random.random(shape) - 2).astype(np.int32)


COUNTS = counts_of((195, 487))
SHORTS = (counts_of((30, 40), 65536) + 1).astype(np.uint16)
DIALECTS = {
    "two_lines_1.cbf": cbf(COUNTS),
    "line_feeds_1.cbf": cbf(COUNTS, end="\n", checksum=False),
    "not_packed_1.cbf": cbf(COUNTS, packed=False),
    "comment_1.cbf": cbf(COUNTS, comment="# Comment 5 \xb5m, the user's \"best\n"),
    "packed_1.cbf.gz": gzip.compress(cbf(COUNTS)),
    "no_type_1.img": smv(SHORTS, ""),
    "mad_1.img": smv(SHORTS, "TYPE=mad;\n", "big"),
    "odd_header_1.img": smv(SHORTS, "TYPE=unsigned_short;\nCOMMENT={a};\n", size=700),
    "tail_1.img.bz2": bz2.compress(smv(SHORTS, "TYPE=unsigned_short;\n") + bytes(100)),
}
READ = """
import json, sys, dxtbx
images = [dxtbx.load(path) for path in sys.argv[1:]]
print(json.dumps([
    (list(i.get_raw_data()), i.get_detector()[0].get_beam_centre_px(i.get_beam().get_s0()))
    for i in images
]))
"""


def test_dialects_give_the_pixels_and_beam_centres_of_dxtbx(tmp_path, dials):
    for name, content in DIALECTS.items():
        (tmp_path / name).write_bytes(content)
    theirs = json.loads(dials("python", "-c", READ, *DIALECTS, cwd=tmp_path).splitlines()[-1])
    for name, (counts, centre_px) in zip(DIALECTS, theirs, strict=True):
        image = read_plain(tmp_path / name)
        np.testing.assert_array_equal(image.values, SHORTS if ".img" in name else COUNTS, name)
        assert image.values.ravel().tolist() == counts, name
        assert image.geometry.beam_centre_px == pytest.approx(centre_px), name


def test_rigakus_counters_have_32_bits(tmp_path):
    (tmp_path / "a.img").write_bytes(smv(COUNTS, "Data_type=long int;\n"))
    np.testing.assert_array_equal(read_plain(tmp_path / "a.img").values, COUNTS)


def test_a_header_that_has_outgrown_its_size_is_refused(tmp_path):
    (tmp_path / "a.img").write_bytes(smv(SHORTS, "").replace(b";\n", b";\r\n", 5))
    with pytest.raises(InputError, match="longer than its HEADER_BYTES"):
        read_plain(tmp_path / "a.img")


@pytest.mark.parametrize("name", DIALECTS)
def test_a_file_that_is_cut_short_is_refused(tmp_path, name):
    for size in np.linspace(0, len(DIALECTS[name]) - 1, 20).astype(int):
        (tmp_path / name).write_bytes(DIALECTS[name][:size])
        with pytest.raises(InputError, match=name):
            read_plain(tmp_path / name)


@pytest.mark.parametrize(("checksum", "message"), [(True, "MD5"), (False, "not as many")])
def test_damaged_pixels_are_refused(tmp_path, checksum, message):
    content = cbf(COUNTS, checksum=checksum)
    (tmp_path / "a_1.cbf").write_bytes(content[:-1024] + bytes(512) + content[-512:])
    with pytest.raises(InputError, match=rf"a_1\.cbf .*{message}"):
        read_plain(tmp_path / "a_1.cbf")


def test_a_file_that_is_left_to_dxtbx_is_held_to_its_checksums_too(inputs, tmp_path):
    content = bytearray((inputs / "measured/idx-20130301060858401.cbf").read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / "a_1.cbf").write_bytes(content)
    with pytest.raises(InputError, match="MD5"):
        read_plain(tmp_path / "a_1.cbf")


IMPORT = """
from dxtbx.model import Crystal
from dxtbx.model.experiment_list import ExperimentListFactory
found = ExperimentListFactory.from_filenames(["a_1.cbf"], format_kwargs={"multi_panel": True})
found[0].crystal = Crystal((20, 0, 0), (0, 30, 0), (0, 0, 40), "P 1")
found.as_file("a.expt")
"""


def test_an_image_that_dials_split_into_panels(tmp_path, dials):
    counts = counts_of((619, 487), 1000) + 1
    (tmp_path / "a_1.cbf").write_bytes(cbf(counts))
    dials("python", "-c", IMPORT, cwd=tmp_path)
    columns = {
        "id": np.zeros(3, np.int32),
        "panel": np.arange(3, dtype=np.uint64),
        "bbox": np.tile(np.array([5, 7, 194, 195, 0, 1], np.int32), (3, 1)),
    }
    files = tmp_path / "a.expt", tmp_path / "a.refl"
    files[1].write_bytes(table_content(columns, {}))
    crystal = {"domain_size_A": 1000}
    (shot,) = Shoeboxes(*files, Detector.from_file(files[0]), images=True, crystal=crystal)
    np.testing.assert_array_equal(shot.photons, counts[194::212, 5:7].ravel())


TO_HDF5 = """
import sys
from dials.array_family import flex
from dials.util.table_as_hdf5_file import HDF5TableFile
table = flex.reflection_table.from_file(sys.argv[1])
table.as_hdf5("one.refl")
parts = table.split_by_experiment_id()[::-1]
for part in parts:
    part.reset_ids()
with HDF5TableFile("several.refl") as file:
    file.add_tables(parts)
for name in "one", "several":
    flex.reflection_table.from_file(f"{name}.refl").as_msgpack_file(f"{name}.packed")
"""


def test_tables_in_hdf5_are_read_as_dials_reads_them(inputs, tmp_path, dials):
    dials("python", "-c", TO_HDF5, inputs / "measured/thermolysin.refl", cwd=tmp_path)
    for stem in ("one", "several"):
        ours, theirs = (
            ReflectionTable("refl", tmp_path / f"{stem}.{s}") for s in ("refl", "packed")
        )
        assert ours.identifiers == theirs.identifiers
        for name in ("id", "flags", "panel", "bbox", "miller_index", "xyzobs.px.value"):
            np.testing.assert_array_equal(ours.column(name), theirs.column(name), strict=True)
        for one, other in zip(ours.shoeboxes(), theirs.shoeboxes(), strict=True):
            assert all(map(np.array_equal, one, other))
    content = (tmp_path / "one.refl").read_bytes()
    (tmp_path / "one.refl").write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match=r"one\.refl"):
        ReflectionTable("refl", tmp_path / "one.refl")
