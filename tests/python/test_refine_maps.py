"""DIALS's masks and maps, which DIALS itself writes here, and its other ordinary inputs."""

import os
import pickle

import h5py
import numpy as np
import pytest
from PIL import Image

import exabragg
from commands import run
from exabragg._formats.flex_pickles import read_panels
from exabragg._formats.refl import ReflectionTable
from exabragg._refine.pixel_file import PixelFile
from exabragg._simulation.view import NO_VALUE
from stills import FEW, QUICK, Stills

RANDOM = np.random.default_rng(0)
SLOW, FAST = np.mgrid[:300, :300]
STRETCH = 0.012
MAPS = {
    "mask": RANDOM.random(SLOW.shape) > 0.05,
    "other_mask": FAST > 100,
    "gain": 1.0 + 2 * (SLOW % 3),
    "pedestal": 10.0 * (FAST % 7),
    # These make the pixels lie as those of a detector that is stretched along slow.
    "dx": np.full(SLOW.shape, 4.3),
    "dy": STRETCH * (SLOW + 0.5),
    "reals": RANDOM.normal(size=(400, 400))
    * 10 ** RANDOM.integers(-40, 40, (400, 400)).astype(float),
    "wholes": RANDOM.integers(-(2**31), 2**31, (5, 7), np.int32) >> np.arange(0, 35, 5, np.int32),
}
MAPS["reals"][::3, ::2] = 0
WRITE = """
import pickle, numpy
from dxtbx import flumpy
for name, values in numpy.load("maps.npz").items():
    with open(f"{name}.pickle", "wb") as file:
        pickle.dump((flumpy.from_numpy(values),), file, pickle.HIGHEST_PROTOCOL)
    with open(f"{name}.old", "wb") as file:
        pickle.dump(flumpy.from_numpy(values), file, 2)
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory, dials):
    stills = Stills(tmp_path_factory.mktemp("maps"), 2, **FEW)
    np.savez(stills.folder / "maps.npz", **MAPS)
    dials("python", "-c", WRITE, cwd=stills.folder)
    return stills


@pytest.fixture
def stills(made, tmp_path, monkeypatch):
    monkeypatch.chdir((stills := made.copied(tmp_path / "copy")).folder)
    return stills


def name_maps(stills, *kinds):
    for imageset in stills.document["imageset"]:
        imageset.update({kind: f"../{kind}.pickle" for kind in kinds})
    stills.save()


def saved(stills, *options):
    """Each saved value in photons, and its pixel."""
    assert run("refine", *stills.files, "--pixels-only", "--overwrite", "-o", ".", *options) == 0
    file = PixelFile(stills.folder / "pixels.h5")
    pixels = file.read(file.parts)
    listed = file.detector._layout.pixels_by_box(pixels.boxes["box"].astype(int))
    return pixels.counts / file.gains[0], listed


@pytest.mark.parametrize("suffix", ["pickle", "old"])
def test_flex_arrays_are_read_exactly(made, suffix):
    for name, values in MAPS.items():
        np.testing.assert_array_equal(
            read_panels("map", made.folder / f"{name}.{suffix}"), [values]
        )


def test_a_pickle_runs_no_code(stills, capsys):
    class Making:
        def __reduce__(self):
            return os.mkdir, ("made",)

    (stills.folder / "mask.pickle").write_bytes(pickle.dumps((Making(),)))
    name_maps(stills, "mask")
    assert run("refine", *stills.files, "-o", "out") == 2
    assert "mask.pickle is not a mask or map of DIALS's" in capsys.readouterr().err
    assert not (stills.folder / "made").exists()


@pytest.mark.parametrize("named", [True, False])
def test_masks_gains_and_pedestals_give_back_the_photons(stills, named):
    true, pixels = saved(stills)
    for frame in range(2):
        stills.change_frame(frame, lambda counts: MAPS["gain"] * counts + MAPS["pedestal"])
    options = "--gain-map", "gain.pickle", "--pedestal-map", "pedestal.pickle"
    name_maps(stills, "mask", *("gain", "pedestal") * named)
    found, _ = saved(stills, "--mask", "other_mask.pickle", *options * (not named))
    good = (MAPS["mask"] & MAPS["other_mask"]).ravel()[pixels]
    np.testing.assert_allclose(found, np.where(good, true, np.nan), rtol=1e-6)
    if named:
        detector = exabragg.Detector.from_file(stills.files[0])
        given = {"images": True, "mask": "other_mask.pickle", "crystal": {"domain_size_A": 1e3}}
        shot = exabragg.Shoeboxes(*stills.files, detector, **given)[0]
        assert (shot.mask == (MAPS["mask"] & MAPS["other_mask"]).ravel()[shot.pixels]).all()
        assert (shot.photons % 1 == 0).all()


def test_a_mask_that_has_changed_is_not_ignored(stills):
    name_maps(stills, "mask")
    exabragg.save_pixels(*stills.files, "pixels.h5")
    (stills.folder / "other_mask.pickle").replace("mask.pickle")
    with pytest.raises(exabragg.InputError, match="other images or maps"):
        exabragg.save_pixels(*stills.files, "pixels.h5")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mask": "gain.pickle"}, "holds numbers"),
        ({"gain_map": "mask.pickle"}, "holds a mask"),
        ({"pedestal_map": "reals.pickle"}, "does not have the detector's panels"),
        ({"distortion": "dx.pickle"}, "give dx's and dy's"),
        ({"mask": "job.toml"}, "is not a mask or map"),
        ({"mask": "none.mask"}, "cannot read none.mask"),
    ],
)
def test_a_wrong_map_is_named(stills, options, message):
    with pytest.raises(exabragg.InputError, match=message):
        exabragg.save_pixels(*stills.files, "pixels.h5", **options)


PREDICT = """
from dials.array_family import flex
from dxtbx.model.experiment_list import ExperimentListFactory
experiments = ExperimentListFactory.from_json_file("refined.expt")
table = flex.reflection_table.from_file("refined.refl")
panels = [experiments[number].detector[0] for number in table["id"]]
theirs = [p.pixel_to_millimeter(place[:2]) for p, place in zip(panels, table["xyzcal.px"])]
print(max(abs(a - b) for pair in zip(theirs, table["xyzcal.mm"]) for a, b in zip(*pair)))
"""


def test_a_distortion_is_followed_to_a_fraction_of_a_pixel(stills, dials):
    """The experiments get another detector, which the maps turn into the true one."""
    common = {"amplitudes": stills.mtz, "settings": QUICK}
    true = exabragg.refine(*stills.files, output="true", **common)
    for detector in stills.document["detector"]:
        (panel,) = detector["panels"]
        panel["origin"] = (panel["origin"] + 4.3 * 0.2 * np.array(panel["fast_axis"])).tolist()
        panel["pixel_size"] = [0.2, 0.2 / (1 - STRETCH)]
    stills.save()
    maps = "dx.pickle", "dy.pickle"
    found = exabragg.refine(*stills.files, output="found", distortion=maps, **common)
    for name, tolerance in {"b_A": STRETCH / 30, "scale_um3": 0.02, "rmsd_px": 0.03}.items():
        np.testing.assert_allclose(found.shots[name], true.shots[name], rtol=tolerance)
    assert found.integrate() == pytest.approx(true.integrate(), rel=0.02)
    assert float(dials("python", "-c", PREDICT, cwd="found")) < 0.01
    amplitudes = exabragg.StructureFactors.from_file(stills.mtz)
    shots = found.observations()
    pixels = sum(each.mask.sum() for each in shots)
    assert exabragg.Fit(found.detector, amplitudes, shots).loss() < pixels
    shots = [each.replace(offsets_px=None) for each in shots]
    assert exabragg.Fit(found.detector, amplitudes, shots).loss() > 100 * pixels


@pytest.mark.parametrize("named", [True, False])
def test_shoeboxes_have_the_offsets_of_the_maps(stills, named):
    detector = exabragg.Detector.from_file(stills.files[0])
    name_maps(stills, *("dx", "dy") * named)
    given = {} if named else {"distortion": ("dx.pickle", "dy.pickle")}
    crystal = {"domain_size_A": 1e3}
    shot = exabragg.Shoeboxes(*stills.files, detector, images=True, crystal=crystal, **given)[0]
    maps = np.column_stack([MAPS["dx"].ravel(), MAPS["dy"].ravel()])
    np.testing.assert_allclose(shot.offsets_px[shot.boxes], maps[shot.pixels], atol=1.01 * STRETCH)


def test_spots_that_dials_only_predicted_are_not_indexed(stills):
    found = np.arange(len(stills.columns["id"])) % 3 > 0
    stills.columns["flags"] = np.where(found, 1 | 4 | 32 | 256, 1 | 256).astype(np.uint64)
    stills.save()
    saved(stills)
    file = PixelFile(stills.folder / "pixels.h5")
    rows = file.read(file.parts).boxes["row"]
    np.testing.assert_array_equal(np.sort(rows[rows >= 0]), np.flatnonzero(found))
    stills.columns["flags"][:] = 1 | 256
    stills.save()
    assert ReflectionTable("refl", stills.files[1]).only_predicted.all()
    with pytest.raises(exabragg.InputError, match="only spots that DIALS predicted"):
        exabragg.save_pixels(*stills.files, "other.h5")


def test_messages_name_the_keys_of_a_refinement(stills, caplog):
    def refusal(**options):
        with pytest.raises(exabragg.InputError) as caught:
            exabragg.refine(*stills.files, output="out", **options)
        return str(caught.value)

    lines = (stills.folder / "1hpv.pdb").read_text().splitlines(keepends=True)
    (stills.folder / "bare.pdb").write_text("".join(n for n in lines if n.startswith("ATOM")))
    assert "give amplitudes_unit_cell and amplitudes_space_group" in refusal(amplitudes="bare.pdb")
    symmetry = {"amplitudes_unit_cell": [63, 63, 84, 90, 90, 120], "amplitudes_space_group": "P 61"}
    assert "has the cell [63.0" in refusal(amplitudes="bare.pdb", settings=symmetry)
    np.save("bad.npy", np.zeros(3))
    assert refusal(settings={"pixels": {"bad_pixels": "bad.npy"}}).startswith("pixels.bad_pixels")
    assert "pixels.channel_width_eV" in refusal(settings={"pixels": {"channel_width_eV": 1}})
    with caplog.at_level("INFO", "exabragg"):
        refusal(amplitudes=stills.mtz, gain=100)
    assert caplog.messages[-1].startswith("amplitudes: ")


def test_view_draws_what_refine_reads(stills):
    def picture(*arguments):
        assert run("view", *arguments, "--size", 300, "-o", "picture.png") == 0
        with Image.open("picture.png") as drawn:
            return np.array(drawn)

    own = picture(stills.images, "--frame", 1)
    assert np.mean(picture(stills.files[0], "--frame", 1) == own) > 0.999  # Rings are rounded.
    for suffix in ("cbf", "img"):
        assert run("simulate", "job.toml", "-o", f"raw_{suffix}.{suffix}") == 0
        frame = max((stills.folder / f"raw_{suffix}_data").glob(f"*.{suffix}"))
        assert np.mean(picture(frame) == own) > 0.99
    with h5py.File(stills.images, "r+") as file:
        del file["entry/exabragg"]
    assert 0.9 < np.mean(picture(stills.images, "--frame", 1) == own) < 1  # It has no rings.
    (stills.folder / "other_mask.pickle").replace("mask.pickle")
    name_maps(stills, "mask")
    masked = (picture(stills.files[0]) == NO_VALUE).all(axis=-1)
    assert masked[:, :100].mean() > 0.9
    assert not masked[:, 102:].any()
