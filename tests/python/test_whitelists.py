import pickle
import tracemalloc

import numpy as np
import pytest

from exabragg import Beam, Crystal, Detector, InputError, InputWarning, Panel, Scan, Whitelist
from exabragg._job.loader import Job
from small_jobs import write_job


def panel(size, x_mm=0):
    axes = {"fast_axis": (1, 0, 0), "slow_axis": (0, -1, 0)}
    return Panel(origin_mm=(x_mm, 0, -50), pixel_size_mm=0.1, size=size, **axes)


UNEQUAL = Detector([panel((30, 20)), panel((10, 40), 5)])


@pytest.mark.parametrize("seed", range(10))
def test_boxes_are_clipped_merged_and_come_back_one_by_one(seed):
    random = np.random.default_rng(seed)
    begins = random.integers(-3, 9, (12, 2)) * (1, 2)
    ends = np.maximum(begins, 0) + random.integers(1, 12, (12, 2))
    boxes = np.column_stack(
        [random.integers(0, 2, 12), *np.stack([begins.T, ends.T], 1).reshape(4, -1)]
    )
    margin = seed % 3
    images = [np.arange(600).reshape(20, 30), np.arange(600, 1000).reshape(40, 10)]
    expected = [
        images[p][max(s0 - margin, 0) : s1 + margin, max(f0 - margin, 0) : f1 + margin]
        for p, f0, f1, s0, s1 in boxes
    ]
    whitelist = pickle.loads(pickle.dumps(Whitelist.from_boxes(boxes, UNEQUAL, margin_px=margin)))
    assert whitelist.pixels.tolist() == sorted({i for box in expected for i in box.flat})
    assert [b.tolist() for b in whitelist.split(whitelist.pixels)] == [b.tolist() for b in expected]


def test_no_boxes_and_boxes_that_miss():
    assert Whitelist.from_boxes([], UNEQUAL).split([]) == []
    with pytest.warns(InputWarning, match="1 of 2 boxes miss"):
        whitelist = Whitelist.from_boxes([[1, 12, 15, 0, 2], [0, 0, 1, 0, 1]], UNEQUAL)
    assert [box.size for box in whitelist.split([7])] == [0, 1]


@pytest.mark.parametrize(
    ("boxes", "message"),
    [([[2, 0, 1, 0, 1]], "panel 2"), ([[0, 5, 1, 0, 1]], "too low"), ([[0, 1, 2, 3]], "n x 5")],
)
def test_wrong_boxes_are_refused(boxes, message):
    with pytest.raises(InputError, match=message):
        Whitelist.from_boxes(boxes, UNEQUAL)


def test_pixels_cannot_be_parted_from_their_boxes():
    whitelist = Whitelist.from_boxes([[0, 1, 3, 2, 4]], UNEQUAL)
    for name in ("pixels", "boxes", "miller_indices"):
        with pytest.raises(AttributeError, match=f"make a new one to set {name}"):
            setattr(whitelist, name, [0])


def test_a_mask_lists_its_pixels():
    mask = np.random.default_rng(0).random(1000) < 0.1
    whitelist = Whitelist.from_mask(mask, UNEQUAL)
    assert np.array_equal(whitelist.pixels, np.flatnonzero(mask))
    with pytest.raises(InputError, match="no boxes"):
        whitelist.split(whitelist.pixels)
    with pytest.raises(InputError, match=r"\(1, 20, 30\)"):
        Whitelist.from_mask(np.ones((30, 20)), Detector([panel((30, 20))]))


def test_nothing_grows_with_the_detector():
    detector = Detector.named("square", distance_mm=3000, size=60_000, pixel_size_mm=0.1)
    crystal = Crystal(unit_cell=(20, 21, 22, 90, 90, 90), orientation="random", domain_size_A=1e4)
    beam = Beam(wavelength_A=1.3, fluence_per_m2=1)
    tracemalloc.start()
    whitelist = Whitelist.from_spots(detector, beam, crystal)
    whitelist.split(whitelist.pixels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert whitelist.pixels.max() > 2**31
    assert peak < 2e6


def test_a_scan_through_a_full_turn_meets_each_reflection_twice():
    detector = Detector.named("square", distance_mm=50, size=2000, pixel_size_mm=0.1)
    crystal = Crystal(unit_cell=(6, 7, 8, 90, 90, 90), domain_size_A=2000)
    beam, scan = (
        Beam(wavelength_A=1, fluence_per_m2=1),
        Scan(axis=(1, 0, 0), start_deg=3, width_deg=360),
    )
    whitelist = Whitelist.from_spots(detector, beam, crystal, scan=scan, d_min_A=2)
    boxes = whitelist.boxes[(whitelist.miller_indices == (0, 2, 0)).all(axis=1)]
    radius_px = 500 * np.tan(2 * np.arcsin(1 / 7))
    centres = np.sort(boxes[:, 3:].mean(axis=1))
    assert centres == pytest.approx([1000 - radius_px, 1000 + radius_px], abs=2)
    assert (boxes[:, 2::2] - boxes[:, 1::2]).max() < 12


def test_the_job_table(tmp_path):
    def whitelist(keys, **options):
        return Job(write_job(tmp_path, add=f"[whitelist]\n{keys}"), **options).whitelist

    assert len(whitelist("boxes = [[0, 2, 4, 2, 3]]\nmargin_px = 1")) == 12
    np.save(tmp_path / "mask.npy", np.eye(40, 48))
    assert whitelist("mask = 'mask.npy'").pixels.tolist() == [49 * i for i in range(40)]
    assert len(whitelist("spots = true\nmargin_px = 0").miller_indices) > 10
    np.save(tmp_path / "pixels.npy", [1])
    with pytest.raises(InputError, match="--pixels"):
        whitelist("spots = true", pixels=tmp_path / "pixels.npy")
    for keys, message in [
        ("", "reflections is missing"),
        ("spots = true\nmask = 'mask.npy'", "one of the two"),
        ("mask = 'mask.npy'\nmargin_px = 1", "margin_px has no use"),
        ("spots = true\nexperiment = 1", "experiment has no use"),
    ]:
        with pytest.raises(InputError, match=message):
            whitelist(keys)
