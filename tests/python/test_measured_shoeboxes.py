"""Loading stills from DIALS's files, with pixels from their shoeboxes or from NXmx images."""

import json
import struct
from pathlib import Path

import h5py
import msgpack
import numpy as np
import pytest

from exabragg import Detector, InputError, InputWarning, Shoeboxes

FAST, SLOW = 12, 8
PIXELS = 2 * SLOW * FAST
FRAMES = 1000 * np.arange(3)[:, None, None] + np.arange(PIXELS).reshape(2 * SLOW, FAST)
"""Two modules, one above the other. A value is its pixel's flat index, plus 1000 a frame."""
ENERGIES_EV = np.array([7100.0, 7101, 7102, 7103])


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_expt(frames=(0,), files=None, name="a.expt", imageset=None, **panel):
    panels = [
        {"fast_axis": [1, 0, 0], "slow_axis": [0, -1, 0], "origin": [0, y, -50]}
        | {"image_size": [FAST, SLOW], "pixel_size": [0.1, 0.1], "trusted_range": [0, 1e6]}
        | panel
        for y in (0, -1)
    ]
    cell = {"real_space_a": [20, 0, 0], "real_space_b": [0, 30, 0], "real_space_c": [0, 0, 40]}
    content = {
        "experiment": [
            {"identifier": f"e{n}", "beam": 0, "detector": 0, "crystal": 0, "imageset": n}
            for n in range(len(frames))
        ],
        "imageset": [
            {"images": [file], "single_file_indices": [frame]} | (imageset or {})
            for file, frame in zip(files or ["a.h5"] * len(frames), frames, strict=True)
        ],
        "beam": [{"direction": [0, 0, 1], "wavelength": 1.7}],
        "detector": [{"panels": panels}],
        "crystal": [cell | {"ML_domain_size_ang": 900, "ML_half_mosaicity_deg": 0.04}],
    }
    Path(name).write_text(json.dumps(content))


def write_refl(rows, shoeboxes=None, identifiers=None):
    """Rows are (id, panel, fast begin, fast end, slow begin, slow end); shoeboxes (data, mask)."""
    rows = np.array(rows)
    bounds = np.column_stack([rows[:, 2:], np.tile((0, 1), (len(rows), 1))])
    columns = {
        "id": ("int", rows[:, 0].astype("<i4").tobytes()),
        "panel": ("std::size_t", rows[:, 1].astype("<u8").tobytes()),
        "bbox": ("int6", bounds.astype("<i4").tobytes()),
    }
    if shoeboxes:
        packed = [
            struct.pack("<I6iB", panel, *box, 1)
            + b"".join(
                np.array(*a).tobytes() for a in ((data, "<f4"), (mask, "<i4"), (data, "<f4"))
            )
            for panel, box, (data, mask) in zip(rows[:, 1], bounds, shoeboxes, strict=True)
        ]
        columns["shoebox"] = ("Shoebox<>", b"".join(packed))
    data = {name: [kind, [len(rows), content]] for name, (kind, content) in columns.items()}
    table = {"identifiers": identifiers or {}, "nrows": len(rows), "data": data}
    Path("a.refl").write_bytes(msgpack.packb(["dials::af::reflection_table", 1, table]))


def write_images(name="a.h5", frames=FRAMES, weights=None, **fields):
    """Another program's layout: other names, stacked modules, and wavelengths in nm."""

    def group(parent, name, kind):
        made = parent.create_group(name)
        made.attrs["NX_class"] = kind
        return made

    with h5py.File(name, "w") as file:
        entry = group(file, "run", "NXentry")
        entry["definition"] = "NXmx"
        group(entry, "frames", "NXdata")["data_000001"] = frames
        instrument = group(entry, "station", "NXinstrument")
        beam = group(instrument, "pulse", "NXbeam")
        beam["incident_wavelength"] = 0.17 if weights is None else 1239.8419843320026 / ENERGIES_EV
        beam["incident_wavelength"].attrs["units"] = "nm"
        if weights is not None:
            beam["incident_wavelength_weights"] = np.array(weights, float)
        detector = group(instrument, "camera", "NXdetector")
        detector.update(fields)
        for number in range(2):
            module = group(detector, f"tile{number}", "NXdetector_module")
            module.update(data_origin=[number * SLOW, 0], data_size=[SLOW, FAST])


def load(detector=None, **options):
    return Shoeboxes("a.expt", "a.refl", detector or Detector.from_file("a.expt"), **options)


def counted(observation):
    mask = observation.mask
    return dict(zip(observation.pixels[mask].tolist(), observation.photons[mask], strict=True))


@pytest.mark.parametrize("seed", range(6))
def test_boxes_are_widened_and_clipped_and_count_each_pixel_once(seed):
    random = np.random.default_rng(seed)
    fast, slow = random.integers(-2, FAST, 8), random.integers(-2, SLOW, 8)
    rows = np.column_stack([[0] * 8, random.integers(0, 2, 8), fast, fast + 3, slow, slow + 4])
    margin, wanted = seed % 3, np.zeros((2, SLOW, FAST), bool)
    for _, panel, *bounds in rows:
        left, right, top, bottom = np.maximum(bounds + np.array([-margin, margin] * 2), 0)
        wanted[panel, top:bottom, left:right] = True
    write_expt([2])
    write_refl(rows)
    write_images()
    shots = load(images="a.h5", margin_px=margin)
    (shot,) = shots
    assert sorted(shot.pixels) == np.flatnonzero(wanted).tolist()
    assert (shot.photons == shot.pixels + 2000).all()
    assert shot.mask.all()
    assert set(shot.boxes) == set(range(len(shots.rows)))
    _, panel, left, right, top, bottom = rows[shots.rows[shot.boxes]].T
    on, y, x = np.unravel_index(shot.pixels, wanted.shape)
    assert (on == panel).all()
    assert ((left - margin <= x) & (x < right + margin)).all()
    assert ((top - margin <= y) & (y < bottom + margin)).all()


def test_masked_and_saturated_pixels_are_left_out():
    frames = FRAMES.copy()
    frames[0, 0, :3] = -1, 500, 501
    bad = np.zeros((2 * SLOW, FAST), int)
    write_expt(trusted_range=[0, 500], mask=[[4, 0, 5, 1]])
    write_refl([(0, 0, 0, 8, 0, 1)])
    write_images(frames=frames, pixel_mask=np.where(FRAMES[0] == 3, 8, 0))
    bad[0, 6] = 1
    (shot,) = load(Detector.from_file("a.expt").with_bad_pixels(bad), images=True)
    assert counted(shot) == {1: 500, 5: 5, 7: 7}


def test_the_top_values_of_a_converter_are_no_counts():
    frames = FRAMES.astype(np.uint16)
    frames[0, 0, :3] = 65533, 65534, 65535
    write_expt()
    write_refl([(0, 0, 0, 3, 0, 1)])
    write_images(frames=frames, bit_depth_readout=16)
    assert counted(load(images=True)[0]) == {0: 65533}


def write_eiger_master(frames, data_size, lengths=(2, 1, 3), **fields):
    """One module, and a chain of data files of which the last was never written.

    Without `data_size` it is of the older kind, which has no module and no definition.
    """
    write_images(**fields)
    with h5py.File("a.h5", "r+") as file:
        file.move("run", "entry")
        data, camera = file["entry/frames"], file["entry/station/camera"]
        del data["data_000001"], camera["tile1"], camera["tile0/data_size"]
        if data_size:
            camera["tile0/data_size"] = data_size
        else:
            del camera["tile0"], file["entry/definition"]
        for number, part in enumerate(np.split(frames, np.cumsum(lengths)), 1):
            data[f"data_{number:06}"] = h5py.ExternalLink(f"a_{number}.h5", "data")
            if len(part):
                with h5py.File(f"a_{number}.h5", "w") as written:
                    written["data"] = part
    content = json.loads(Path("a.expt").read_text())
    del content["detector"][0]["panels"][1]
    Path("a.expt").write_text(json.dumps(content))


@pytest.mark.parametrize("data_size", [(SLOW, FAST), (FAST, SLOW), None])
def test_an_eigers_frames_are_found_along_its_chain_of_files(data_size):
    wanted = [5, 0, 2, 1, 3]
    write_expt(wanted)
    write_refl([(n, 0, 9, 11, 1, 2) for n in range(5)])
    mask = {"detectorSpecific/pixel_mask": FRAMES[0, :SLOW] == 22}
    write_eiger_master(FRAMES[0, :SLOW] + 1000 * np.arange(6)[:, None, None], data_size, **mask)
    assert [counted(shot) for shot in load(images=True)] == [{21: 1000 * n + 21} for n in wanted]
    Path("a_2.h5").unlink()
    assert counted(load(images=True, experiments=[3])[0]) == {21: 1021}
    with pytest.raises(InputError, match="needs data_000002"):
        load(images=True, experiments=[4])


@pytest.mark.parametrize("bits", [16, 32])
def test_an_eigers_counts_may_pass_the_depth_of_its_readout(bits):
    frames = np.zeros((6, SLOW, FAST), f"u{bits // 8}")
    frames[0, 0, :6] = 4094, 4095, 4096, 60000, 2**bits - 2, 2**bits - 1
    write_expt(trusted_range=[0, 1e10])
    write_refl([(0, 0, 0, 6, 0, 1)])
    write_eiger_master(frames, (SLOW, FAST), bit_depth_readout=12, bit_depth_image=bits)
    assert counted(load(images=True)[0]) == {0: 4094, 1: 4095, 2: 4096, 3: 60000}


def test_counts_above_the_two_marks_of_a_readout_are_kept():
    write_expt([2])
    write_refl([(0, 0, 9, 12, 3, 4), (0, 0, 0, 1, 4, 5)])
    write_images(bit_depth_readout=11)
    assert counted(load(images=True)[0]) == {45: 2045, 48: 2048}


@pytest.mark.parametrize(
    "imageset", [{"template": "a.h5", "single_file_indices": [0, 1, 2]}, {"template": "a_##.h5"}]
)
def test_stills_of_an_image_sequence_are_told_apart_by_their_scans(imageset):
    write_expt([0, 0, 0])
    content = json.loads(Path("a.expt").read_text())
    content["imageset"] = [{"__id__": "ImageSequence"} | imageset]
    content["goniometer"] = [{"rotation_axis": [1, 0, 0]}]
    content["scan"] = [{"image_range": [n, n], "oscillation": [0, 0]} for n in (2, 2, 3)]
    for number, experiment in enumerate(content["experiment"]):
        experiment.update(imageset=0, goniometer=0, scan=number)
    Path("a.expt").write_text(json.dumps(content))
    kept = [([[n, n + 1]], [[5, 5]]) for n in (1000, 1001, 2001)]
    write_refl([(0, 0, 0, 2, 0, 1), (1, 0, 1, 3, 0, 1), (2, 0, 1, 3, 0, 1)], kept)
    write_images()
    for frame in (1, 2):
        write_images(f"a_0{frame + 1}.h5", FRAMES[[frame]])
    for shots in (load(), load(images=True)):
        assert [counted(shot) for shot in shots] == [{0: 1000}, {2: 1002}, {1: 2001, 2: 2002}]


def test_chosen_experiments_need_only_their_own_file():
    write_expt([0, 1], ["/far/a.h5", "/far/b.h5"])
    write_refl([(n, 0, 0, 1, 0, 1) for n in range(2)])
    write_images()
    write_images("b.h5", FRAMES + 5)
    assert counted(load(images="b.h5", experiments=[1])[0]) == {0: 1005}
    with pytest.raises(InputError, match=r"file of other experiments.*give b\.h5"):
        load(images="a.h5", experiments=[1])


def test_gain_and_pedestal_are_dials_s_unless_given():
    write_expt([1], gain=4, pedestal=200)
    write_refl([(0, 1, 4, 6, 0, 1)], [([[225, 225.25]], [[5, 5]])])
    write_images()
    assert counted(load(images=True)[0]) == counted(load()[0]) == {100: 225, 101: 225.25}
    assert counted(load(images=True, gain=2, pedestal=0)[0]) == {100: 550, 101: 550.5}
    assert counted(load(gain=2, pedestal=25)[0]) == {100: 100, 101: 100.125}
    gains = np.where(FRAMES[0] == 100, 0, 2)
    assert counted(load(images=True, gain=gains, pedestal=FRAMES[0])[0]) == {101: 500}


def test_a_pixel_that_one_shoebox_masks_counts_in_another():
    write_expt(trusted_range=[0, 100])
    write_refl(
        [(0, 0, -1, 2, 0, 1), (0, 0, 1, 5, 0, 1), (0, 0, 6, 7, 0, 1), (-1, 0, 8, 9, 0, 1)],
        [
            ([[9, 7, 0]], [[5, 5, 0]]),
            ([[3, 4, 0, 101]], [[5, 3, 4, 5]]),
            ([[1]], [[0]]),
            ([[2]], [[5]]),
        ],
    )
    shots = load()
    assert counted(shots[0]) == {0: 7, 1: 3, 2: 4}
    assert shots[0].boxes.tolist() == [0, 1, 1, 1, 1]
    assert shots.rows.tolist() == [0, 1]


def test_pixels_that_two_lattices_share_are_left_out():
    write_expt([1, 1, 2])
    write_refl([(0, 0, 0, 3, 0, 1), (1, 0, 2, 4, 0, 1), (2, 0, 2, 4, 0, 1)])
    write_images()
    assert [list(counted(shot)) for shot in load(images=True)] == [[0, 1], [3], [2, 3]]
    assert list(counted(load(images=True, experiments=[1])[0])) == [3]


def test_identifiers_join_the_files_and_ranks_take_their_share():
    write_expt([0, 1, 2])
    write_refl([(n, 0, n, n + 1, 0, 1) for n in (7, 3, 4)], None, {7: "e2", 3: "e0", 4: "other"})
    write_images()
    shots = load(images=".")
    assert [counted(shot) for shot in shots] == [{3: 3}, {7: 2007}]
    assert (shots.experiments.tolist(), shots.rows.tolist()) == ([0, 2], [1, 0])
    assert load(images=".", experiments=slice(2, None, 2)).experiments.tolist() == [2]


def test_each_shot_has_the_spectrum_and_the_file_of_its_own_frame():
    write_expt([1, 0, 2], ["/far/a.h5", "/far/b.h5", "/far/a.h5"])
    write_refl([(n, 0, 0, 1, 0, 1) for n in range(3)])
    write_images(weights=[[1, 1, 1, 1], [1, 2, 3, -0.5], [0, 0, 1, 4]])
    write_images("b.h5", FRAMES + 5)
    first, second, third = load(images=".", shift_spectra=False)
    assert [shot.photons[0] for shot in (first, second, third)] == [1000, 5, 2000]
    assert first.beam.weights.tolist() == [1, 2, 3, 0]
    assert third.beam.mean_energy_eV == pytest.approx(7102.8, abs=1e-3)
    assert second.beam.wavelengths_A.tolist() == [1.7]
    rebinned = load(images=".", experiments=[0], channel_width_eV=2)[0].beam
    assert rebinned.weights == pytest.approx([3, 3])
    assert load(images=".", beam={"energy_eV": 7000})[0].beam.mean_energy_eV == pytest.approx(7000)


@pytest.mark.parametrize(
    ("frames", "energy_eV", "means_eV"),
    [([2], 7150, [7150]), ([0, 1, 2], 7150, [7149, 7149, 7152]), ([0, 2], 7102, [7100, 7103])],
)
def test_spectra_move_to_the_calibrated_wavelength(frames, energy_eV, means_eV):
    """Shots that share a wavelength keep their jitter, and stay if that explains the difference."""
    write_expt(frames)
    text = Path("a.expt").read_text().replace("1.7", str(12398.419843320026 / energy_eV))
    Path("a.expt").write_text(text)
    write_refl([(n, 0, 0, 1, 0, 1) for n in range(len(frames))])
    write_images(weights=np.eye(4)[[0, 0, 3]])
    found = [shot.beam.mean_energy_eV for shot in load(images=True)]
    assert found == pytest.approx(means_eV, abs=1e-3)
    assert load(images=True, experiments=[0])[0].beam.mean_energy_eV == found[0]


def test_crystals_take_dials_s_estimates_unless_others_are_given():
    write_expt()
    write_refl([(0, 0, 0, 1, 0, 1)], [([[1]], [[5]])])
    crystal = load()[0].crystal
    assert crystal.unit_cell == pytest.approx([20, 30, 40, 90, 90, 90])
    assert (crystal.domain_size_A[0], crystal.mosaic_spread_deg[0]) == (900, 0.04)
    crystal = load(crystal={"cells": (5, 6, 7), "mosaic_spread_deg": None})[0].crystal
    assert (crystal.cells.tolist(), len(crystal.mosaic_rotations)) == ([5, 6, 7], 1)


@pytest.mark.parametrize("given", [0, 1])
def test_each_shot_follows_the_shift_of_its_own_detector(given):
    write_expt([0, 1])
    content = json.loads(Path("a.expt").read_text())
    (first,) = content["detector"]
    panels = [p | {"origin": np.add(p["origin"], (0.2, 0, -1)).tolist()} for p in first["panels"]]
    content["detector"].append({"panels": panels})
    content["experiment"][1]["detector"] = 1
    Path("a.expt").write_text(json.dumps(content))
    write_refl([(n, 0, 0, 1, 0, 1) for n in range(2)], [([[1]], [[5]])] * 2)
    shifts_mm = [x.detector_shift_mm for x in load(Detector.from_file("a.expt", experiment=given))]
    np.testing.assert_allclose(shifts_mm, np.outer([-given, 1 - given], (0.2, 0, -1)), atol=1e-12)


def test_another_detector_gets_a_warning():
    write_expt()
    write_expt(name="moved.expt", origin=[0.2, 0, -50])
    write_refl([(0, 0, 0, 1, 0, 1)], [([[1]], [[5]])])
    with pytest.warns(InputWarning, match="panels up to 10 pixels"):
        load(Detector.from_file("moved.expt"))


@pytest.mark.parametrize(
    ("expt", "options", "message"),
    [
        ({}, {}, "keeps no pixels for row 0: give images"),
        ({}, {"margin_px": 2}, "margin_px has no use without images"),
        ({}, {"images": "b.h5"}, r"cannot read b\.h5"),
        ({}, {"images": ["a.h5"]}, "give the path of a file"),
        ({}, {"images": "a.refl"}, "a.refl is not NXmx"),
        ({}, {"images": "plain.h5"}, r"plain\.h5 is not NXmx"),
        ({}, {"images": True, "beam": [1.3]}, "give a dictionary of arguments for Beam"),
        ({}, {"images": True, "beam": {"energy": 9e3}}, "a key of beam.*energy_eV"),
        ({}, {"images": True, "gain": 0}, "gain = 0"),
        ({}, {"images": True, "gain": np.ones(5)}, "the detector's shape"),
        ({}, {"images": True, "experiments": [0, 0]}, "give each once"),
        ({}, {"images": True, "experiments": [1]}, "from the 0 to 0"),
        ({}, {"images": True, "channel_width_eV": 1}, "takes no spectrum"),
        ({"imageset": {"mask": "lost.mask"}}, {"images": True}, "no file lost.mask.*give mask"),
        ({"frames": [3]}, {"images": True}, "not frame 3"),
        ({"image_size": [SLOW, FAST]}, {"images": True}, "not the detector's"),
        ({"frames": [0, 0], "files": ["a.h5", "b.h5"]}, {"images": "a.h5"}, "names 2 files"),
        ({"trusted_range": [5, 6]}, {"images": True}, "no indexed spot with pixels"),
    ],
)
def test_wrong_input_is_refused(expt, options, message):
    write_expt(**expt)
    write_refl([(0, 0, 0, 1, 0, 1)])
    write_images()
    h5py.File("plain.h5", "w").close()
    with pytest.raises(InputError, match=message):
        load(**options)


def test_a_missing_part_of_the_images_is_refused():
    write_expt()
    write_refl([(0, 0, 0, 1, 0, 1)])
    write_images()
    with h5py.File("a.h5", "r+") as file:
        data, layout = file["run/frames"], h5py.VirtualLayout(FRAMES.shape, FRAMES.dtype)
        del data["data_000001"]
        data["data_000001"] = h5py.ExternalLink("part.h5", "run/frames/data_000001")
        layout[:] = h5py.VirtualSource(".", "/run/frames/data_000001", FRAMES.shape)
        data.create_virtual_dataset("data", layout)
    with pytest.raises(InputError, match="needs /run/frames/data_000001"):
        load(images=True)
    write_images("part.h5", FRAMES + 3)
    assert counted(load(images=True)[0]) == {0: 3}


def test_a_rotation_is_refused(inputs):
    expt, refl = (inputs / f"cysteine_rotation.{ending}" for ending in ("expt", "refl"))
    with pytest.raises(InputError, match="is a rotation"):
        Shoeboxes(expt, refl, Detector.from_file(expt))


VALID_PIXELS = """
import json, sys
import numpy as np
from dials.array_family import flex

found = []
for row in flex.reflection_table.from_file(sys.argv[1]).rows():
    data, mask = (each.as_numpy_array()[0] for each in (row["shoebox"].data, row["shoebox"].mask))
    for y, x in np.argwhere(mask & 1).tolist():
        place = row["id"], row["panel"], row["bbox"][2] + y, row["bbox"][0] + x
        found.append([*place, float(data[y, x])])
print(json.dumps(found))
"""


@pytest.mark.parametrize(
    ("expt", "refl"),
    [("cunir_indexed", "cunir_indexed"), ("cspad_thermolysin", "cspad_thermolysin_indexed")],
)
def test_measured_shoeboxes_have_dials_s_values_and_masks(inputs, dials, expt, refl):
    expt, refl = inputs / f"{expt}.expt", inputs / f"{refl}.refl"
    detector = Detector.from_file(expt)
    found = [
        [number, *np.unravel_index(pixel, detector.shape), photons]
        for number, shot in enumerate(Shoeboxes(expt, refl, detector))
        for pixel, photons in counted(shot).items()
    ]
    assert sorted(found) == sorted(json.loads(dials("python", "-c", VALID_PIXELS, refl)))
