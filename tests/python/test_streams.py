"""CrystFEL's streams and many pairs of DIALS's files, as the input of refine and of Shoeboxes."""

import bz2
import gzip
import json
import lzma
import shutil

import gemmi
import h5py
import numpy as np
import pytest

import exabragg
import streams
from commands import run
from exabragg._fit.measured.experiments import read_indexed
from exabragg._fit.measured.inputs import indexed_files
from exabragg._fit.measured.maps import MapFiles
from exabragg._fit.measured.stills import Stills as Loader
from exabragg._fit.measured.stills import detector_of
from exabragg._formats.refl import table_content
from exabragg._formats.stream_stills import StreamOptions
from exabragg._refine.pixel_file import PixelFile
from merged import TrueIntensities
from stills import FEW, QUICK, Stills

TETRAGONAL = "lattice_type = tetragonal\ncentering = P\nunique_axis = c"


@pytest.fixture(scope="module")
def stills(tmp_path_factory):
    """They are on 16 panels, and each image has two crystals."""
    parts = {"d_min_A": 4, "shots": "lattices = 2", "crystal": FEW["crystal"]}
    made = Stills(tmp_path_factory.mktemp("streams"), 3, 0, 0, **parts)
    made.head, made.chunks = streams.head(streams.geometry_of(made)), streams.chunks_of(made)
    made.stream = made.folder / "run.stream"
    made.stream.write_text(made.head + "".join(made.chunks))
    return made


def loaded(*files, **options):
    return read_indexed(indexed_files(files, None), StreamOptions(**options))


def spots_of(table):
    columns = table.ids, table.miller_indices, table.column("panel").astype(int)
    return set(map(tuple, np.column_stack(columns).tolist()))


def test_a_stream_has_the_cells_spots_and_pixels_of_the_truth(stills):
    (experiments, table), (_, true) = loaded(stills.stream), loaded(*stills.files)
    cells_A = [[*each.crystal().values()] for each in experiments]
    np.testing.assert_allclose(cells_A, stills.truth["cell_vectors_A"], atol=1e-4)
    assert [each.image()[1] for each in experiments] == [0, 0, 1, 1, 2, 2]
    assert len(spots_of(table) & spots_of(true)) > 0.95 * len(true)
    assert len(spots_of(table) - spots_of(true)) < 0.02 * len(true)
    shots = exabragg.Shoeboxes(stills.stream, crystal={"domain_size_A": 1000})
    with h5py.File(stills.images) as file:
        frame = file["entry/data/data"][2].ravel()
    assert shots[5].mask.mean() > 0.8
    np.testing.assert_array_equal(shots[5].photons, frame[shots[5].pixels] * shots[5].mask)
    np.testing.assert_allclose(np.abs(shots[5].beam.polarization_axis), [1, 0, 0])


def test_settings_state_the_beam_and_the_sensor_that_a_stream_lacks(stills, tmp_path):
    pixels = {"polarization_deg": 30, "polarization_fraction": 0.9, "sensor_thickness_mm": 0.45}
    exabragg.save_pixels(stills.stream, None, tmp_path / "pixels.h5", settings={"pixels": pixels})
    file = PixelFile(tmp_path / "pixels.h5")
    beam, detector = file.experiments[0].beam(), file.detector
    assert abs(beam["polarization_axis"] @ (-np.sqrt(0.75), 0.5, 0)) == pytest.approx(1)
    assert beam["kahn_factor"] == pytest.approx(0.8)
    assert (detector.material, detector.attenuation_length_mm) == ("Si", None)
    assert detector.thickness_mm == pytest.approx(0.45)


@pytest.mark.parametrize("packer", [None, gzip, bz2, lzma])
def test_streams_may_be_joined_broken_off_and_compressed(stills, tmp_path, packer):
    unindexed = streams.chunk("stills.h5", "//7", [(1, 2, "p0")], [])
    first, second, third = stills.chunks
    text = stills.head + first + third[:900] + stills.head + unindexed + second + third[:-30]
    content = text.replace("\n", "\r\n").encode("utf-8-sig")
    (tmp_path / "other").write_bytes(packer.compress(content) if packer else content)
    with pytest.warns(exabragg.InputWarning, match="break off are left out: 2"):
        _, table = loaded(tmp_path / "other")
    assert spots_of(table) == {each for each in spots_of(loaded(stills.stream)[1]) if each[0] < 4}


def test_a_compressed_stream_that_is_cut_short_gives_its_whole_chunks(stills, tmp_path):
    whole, cut = (
        gzip.compress(t.encode()) for t in (stills.head + stills.chunks[0], stills.chunks[1])
    )
    (tmp_path / "run.stream.gz").write_bytes(whole + cut[: len(cut) // 2])
    with pytest.warns(exabragg.InputWarning, match="cut short|break off"):
        assert len(loaded(tmp_path / "run.stream.gz")[0]) == 2


SLABS = """\
photon_energy = /energy
clen = /encoder
coffset = 0.1
detector_shift_x = /x mm
detector_shift_y = 0.001
res = 5000
adu_per_eV = 0.002
data = /%/data
dim0 = %
dim1 = ss
dim2 = fs
flag_equal = 7
flag_equal = 9
max_adu = 90
mask = /%/mask
mask_bad = 0x4
mask1_file = masks/static.h5
mask1_data = /good
mask1_goodbits = 1
fs = y
ss = -x
min_fs = 0
max_fs = 9
a/min_ss = 0
a/max_ss = 4
a/corner_x = -20
a/corner_y = 10
b/min_ss = 5
b/max_ss = 9
b/corner_x = 30
b/corner_y = 10
b/adu_per_photon = 5
"""


def slab_chunk(event, energy_eV, clen_m, x_mm, peaks=((3.5, 7.25, "b"),)):
    more = f"photon_energy_eV = {energy_eV}\nheader/float//x = {x_mm}\n"
    more += f"average_camera_length = {clen_m} m\n"
    return streams.chunk("raw/run.cxi", event, peaks, [streams.crystal(50 * np.eye(3))], more)


def test_each_event_has_its_own_energy_place_gain_and_masks(tmp_path):
    text = (
        streams.head(SLABS)
        + slab_chunk("t1//1", 9000, 0.15, 0)
        + slab_chunk("t2//0", 10000, 0.16, 2)
    )
    (tmp_path / "run.stream").write_text(text)
    experiments, _ = loaded(tmp_path / "run.stream")
    origins_mm = [detector_of(each).panels[1].origin_mm for each in experiments]
    np.testing.assert_allclose(origins_mm, [(-6, 3, -150), (-8, 3, -160)], atol=1e-9)
    np.testing.assert_allclose(detector_of(experiments[0]).panels[1].slow_axis, (1, 0, 0))
    np.testing.assert_allclose([each.readout()[:, 2] for each in experiments], [(18, 5), (20, 5)])
    assert experiments[1].beam()["wavelengths_A"] == pytest.approx([1.239842])

    moved, values = tmp_path / "moved", np.arange(100.0).reshape(10, 10)
    (moved / "raw").mkdir(parents=True)
    with h5py.File(moved / "raw/run.cxi", "w") as file:
        file.update({"t1/data": [0 * values, values], "t2/data": [values + 1]})
        file.update({"t1/mask": [0 * values, 4 * (values == 20)], "t2/mask": [3 + 0 * values]})

    loader, pixels = (
        Loader(experiments, detector_of(experiments[0]), moved, MapFiles()),
        np.arange(100),
    )
    with pytest.raises(exabragg.InputError, match=r"names the mask masks/static\.h5"):
        loader.images([0, 1], shift_spectra=True)
    with h5py.File(moved / "static.h5", "w") as file:
        file["good"] = values != 55
    with loader.images([0, 1], shift_spectra=True) as source:
        first, second = (source.read(each, pixels).values for each in experiments)
    bad = np.isin(pixels, (7, 9, 20, 55)) | (pixels > 90)
    np.testing.assert_array_equal(first, np.where(bad, np.nan, pixels))
    bad = np.isin(pixels, (6, 8, 55)) | (pixels > 89)
    np.testing.assert_array_equal(second, np.where(bad, np.nan, pixels + 1))


def test_an_old_stream_takes_its_geometry_from_a_file(tmp_path):
    """Its peaks name no panel. This one lies at x = 5.55 mm and y = 3.7 mm, 150 mm away."""
    ray = np.array([-5.55, 3.7, -150])
    g = (ray / np.linalg.norm(ray) - (0, 0, -1)) * 9000 / 12398.42
    cell_A = np.linalg.inv([g / 2, (0.02, 0.02, 0), (0, 0, 0.02)]).T
    more = "photon_energy_eV = 9000\nhdf5/x = 0\ncamera_length_a = 0.15\ncamera_length_b = 0.15\n"
    chunk = streams.chunk("run.h5", None, [(3.5, 7.25)], [streams.crystal(cell_A, "")], more)
    (tmp_path / "old.stream").write_text(streams.head(None, "2.1") + chunk)
    (tmp_path / "slabs.geom").write_text(SLABS)
    with pytest.raises(exabragg.InputError, match=r"pixels\.geometry"):
        loaded(tmp_path / "old.stream")
    _, table = loaded(tmp_path / "old.stream", geometry=tmp_path / "slabs.geom")
    assert np.abs(table.miller_indices).tolist() == [[2, 0, 0]]
    assert table.centroids_px.tolist() == [[3.5, 2.25, 0]]
    assert table.column("panel").tolist() == [1]


def test_the_peaks_of_a_real_stream_lie_on_its_reflections(inputs):
    """CrystFEL lists where it predicts each reflection, with the indices that it gives it."""
    path = inputs / "5ht2b.stream"
    experiments, table = loaded(path)
    assert (len(experiments), len(experiments[0].panels())) == (32, 64)
    assert [len(set(level)) for level in experiments[0].panel_groups()] == [1, 4, 32, 64]
    offsets, distances_px = experiments[0].raw_offsets()[table.boxes[:, 0]], []
    places_px = table.centroids_px[:, :2] + offsets
    for number, text in enumerate(path.read_text().split("--- Begin crystal")[1:]):
        rows = text.split("ss/px panel\n")[1].split("End of")[0].splitlines()
        listed = {tuple(map(int, r[:3])): np.array(r[7:9], float) for r in map(str.split, rows)}
        own = table.ids == number
        pairs = zip(map(tuple, table.miller_indices[own].tolist()), places_px[own], strict=True)
        distances_px += [np.linalg.norm(listed[h] - seen) for h, seen in pairs if h in listed]
    assert len(distances_px) > 500
    assert np.median(distances_px) < 1.5
    assert np.quantile(distances_px, 0.95) < 5


@pytest.mark.parametrize(
    ("old", "new", "options", "expected"),
    [
        ("format 2.3", "format 3.0", (), "from 2.0 to 2.3"),
        ("CrystFEL stream", "A stream", (), "does not begin with"),
        ("Peaks from peak search", "", (), "--no-peaks-in-stream"),
        ("photon_energy_eV = 9500.0", "photon_energy_eV = nan", (), "photon_energy_eV"),
        ("bstar = ", "bstar = x", (), "has no numbers in bstar"),
        ("100.00 p", "100.00 q", (), "', which is no panel"),
        ("astar", "xstar", (), "has no crystals"),
        ("data = /entry/data/data", "data = /data", (), "/data, for the event //0, is missing"),
        ("Event: //", "Event: //9", (), "does not hold the geometry's panels"),
        ("", "", ("--space-group", "C222"), "do not have its centring"),
        ("", "", ("--space-group", "P422"), "shape of cell"),
    ],
)
def test_a_bad_stream_is_named(stills, tmp_path, capsys, old, new, options, expected):
    (tmp_path / "bad.stream").write_text(stills.stream.read_text().replace(old, new))
    options += "--images", stills.folder, "--pixels-only", "-o", tmp_path / "out"
    assert run("refine", tmp_path / "bad.stream", *options) == 2
    assert expected in capsys.readouterr().err


def test_a_stream_is_refined_and_merged_in_the_group_that_is_named(tmp_path, dials):
    symmetry = 'unit_cell = [34, 34, 42, 90, 90, 90]\nspace_group = "P 43 21 2"'
    parts = FEW | {"d_min_A": 3, "shots": "domain_size_A = 400\nmosaic_spread_deg = 0.2"}
    made = Stills(tmp_path, 10, symmetry=symmetry, **parts)
    text = streams.head(streams.geometry_of(made)) + "".join(streams.chunks_of(made, TETRAGONAL))
    (tmp_path / "run.stream").write_text(text)
    found = exabragg.refine(tmp_path / "run.stream", output=tmp_path / "out", settings=QUICK)
    found.merge(tmp_path / "merged.mtz", space_group="P43212")
    truth, mtz = TrueIntensities(made.mtz), gemmi.read_mtz_file(str(tmp_path / "merged.mtz"))
    assert truth.r_factor(truth.columns(mtz, "I")) < 0.02
    with pytest.raises(exabragg.InputError, match="same Laue class"):
        found.merge(tmp_path / "merged.mtz", space_group="P432")
    program = (
        "from dxtbx.model.experiment_list import ExperimentListFactory as f\n"
        "print(f.from_json_file('out/refined.expt')[9].crystal.get_space_group().info())"
    )
    assert dials("python", "-c", program, cwd=tmp_path).strip() == "P 4"


def write_pair(stills, stem, lattices, names=("refined.expt", "indexed.refl")):
    """Like DIALS's older versions, each process numbers its experiments from 0."""
    document = json.loads(json.dumps(stills.document))
    for imageset in document["imageset"]:
        imageset["images"] = [str(stills.images)]
    entries = [document["experiment"][i] | {"identifier": str(n)} for n, i in enumerate(lattices)]
    rows = np.isin(stills.columns["id"], lattices)
    columns = {name: column[rows] for name, column in stills.columns.items()}
    columns["id"] = columns["id"] - np.int32(lattices[0])
    stem.with_name(stem.name + names[0]).write_text(json.dumps(document | {"experiment": entries}))
    identifiers = {n: str(n) for n in range(len(entries))}
    stem.with_name(stem.name + names[1]).write_bytes(table_content(columns, identifiers))


def test_many_pairs_give_the_pixels_of_one(stills, tmp_path, capsys):
    folder = tmp_path / "run"
    folder.mkdir()
    write_pair(stills, folder / "idx-2_", [0, 1, 2, 3])
    write_pair(stills, folder / "idx-10_", [4, 5])
    write_pair(stills, folder / "idx-10_", [4, 5], ("integrated.expt", "integrated.refl"))
    files = []
    for expt, refl in (
        stills.files,
        (folder, None),
        (str(folder / "*_refined.expt"), str(folder / "*_indexed.refl")),
    ):
        exabragg.save_pixels(expt, refl, tmp_path / f"{len(files)}.h5")
        files.append(PixelFile(tmp_path / f"{len(files)}.h5"))
    assert len({file.read(file.parts).digest for file in files}) == 1
    assert len({each.identifier for each in files[1].experiments}) == 6
    shutil.copy(folder / "idx-2_indexed.refl", tmp_path / "spare.refl")
    for inputs, expected in {
        (folder, folder / "idx-10_integrated.expt", folder / "idx-10_integrated.refl"): "same exp",
        (folder, folder / "idx-10_integrated.expt"): "needs its spots",
        (folder, tmp_path / "spare.refl"): "needs its experiments",
        (folder, folder): "given twice",
        (folder, stills.stream): "merge the two folders",
        (tmp_path,): "has no .stream",
        (folder, "--space-group", "P222"): "space_group has no use without a stream",
    }.items():
        assert run("refine", *inputs, "-o", tmp_path / "out") == 2
        assert expected in capsys.readouterr().err
