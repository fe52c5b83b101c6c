import numpy as np
import pytest
from PIL import Image

from exabragg import Beam, Detector, InputError, Panel, Whitelist, view
from exabragg._cli import main
from exabragg._job.loader import Job
from small_jobs import write_job


def panel(origin, fast=(1, 0, 0), slow=(0, -1, 0), size=(1000, 1000)):
    return Panel(origin_mm=origin, fast_axis=fast, slow_axis=slow, pixel_size_mm=0.1, size=size)


SQUARE = Detector([panel((-50, 50, -100))])


def darkness(picture):
    """255 for black; 0 for white and for anything coloured."""
    rgb = np.asarray(picture).astype(int)
    return np.where(np.ptp(rgb, axis=-1) == 0, 255 - rgb[..., 0], 0)


@pytest.mark.parametrize("turn_deg", [0, 20, 45, 180])
def test_single_pixels_stay_visible_and_in_place(turn_deg):
    cos, sin = np.cos(np.radians(turn_deg)), np.sin(np.radians(turn_deg))
    fast, slow = np.array([cos, sin, 0]), np.array([sin, -cos, 0])
    detector = Detector([panel((0, 0, -100) - 50 * (fast + slow), fast, slow)])
    spots = np.random.default_rng(1).integers(10, 990, (60, 2))
    image = np.zeros((1000, 1000))
    image[spots[:, 1], spots[:, 0]] = 1
    dark = darkness(view(detector, image, size=200))
    lab = 0.1 * (spots - 499.5) @ np.array([fast, slow])
    expected = 100 + lab[:, :2] * (1, -1) * 2 / (abs(cos) + abs(sin))
    black = np.argwhere(dark == 255)[:, ::-1] + 0.5
    distances = np.linalg.norm(expected[:, None] - black, axis=-1)
    assert distances.min(axis=1).max() < 2.5
    assert distances.min(axis=0).max() < 2.5


def test_weak_background_shows_beside_strong_spots():
    image = np.full((1000, 1000), 1e-3)
    image[:, 600:] *= 2
    image[::100, ::100] = 1e7
    dark = darkness(view(SQUARE, image, size=200))
    assert dark[110, 150] > dark[110, 50] + 40 > 50


def test_a_whitelist_on_a_vast_detector():
    detector = Detector([panel((-3000, 3000, -5000), size=(60_000, 60_000))])
    policy = Whitelist([15_000 * 60_000 + 45_000])
    dark = darkness(view(detector, [3.0], policy=policy, size=200))
    assert np.argwhere(dark > 0).mean(axis=0) == pytest.approx([50, 150], abs=2)


def test_rings_lie_at_round_resolutions():
    beam = Beam(wavelengths_A=[1], fluence_per_m2=1)
    rgb = np.asarray(view(SQUARE, np.zeros(SQUARE.shape), beam=beam, size=1000)).astype(int)
    y, x = np.nonzero((rgb[..., 0] > rgb[..., 1] + 100)[500:])
    d_A = 0.5 / np.sin(np.arctan(np.hypot(x - 499.5, y + 0.5) / 1000) / 2)
    assert set(np.round(d_A[d_A < 3], 1)) == {1.9, 2.6}


def test_panels_all_round_the_sample_are_drawn():
    panels = [
        panel((-50, 50, -60)),
        panel((60, 50, -50), fast=(0, 0, 1), size=(1000, 500)),
        panel((10, 50, 60), size=(300, 1000)),
    ]
    detector = Detector(panels)
    image = np.repeat([1.0, 10, 100], [each.size.prod() for each in panels])
    levels = set(darkness(view(detector, image, size=300)).ravel())
    assert len(levels - {0}) >= 3


def test_the_wrong_shape_is_refused():
    with pytest.raises(InputError, match=r"\(1, 1000, 1000\)"):
        view(SQUARE, np.zeros((10, 10)))


SECOND_PANEL = """
[[detector.panels]]
origin_mm = [24, -10, -55]
fast_axis = [0, 1, 0]
slow_axis = [1, 0, 0.2]
pixel_size_mm = [0.5, 0.8]
size = [50, 20]

[detector]
masked = [[1, 3, 9, 0, 20]]
"""


@pytest.mark.parametrize(
    "whitelist", ["", "[whitelist]\nboxes = [[0, 5, 30, 9, 30], [1, 20, 40, 2, 9]]"]
)
def test_the_command_draws_a_file_as_python_draws_its_job(whitelist, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tilted = {"[beam]": "[beam]\ndirection = [0.1, 0.05, -1]"}
    job = Job(write_job(tmp_path, replace=tilted, add=SECOND_PANEL + whitelist))
    for name in ("a.h5", "b.npy"):
        assert main(["simulate", "job.toml", "-o", name]) == 0
    assert main(["view", "a.h5", "--size", "300"]) == 0
    assert main(["view", "b.npy", "--size", "300", "--job", "job.toml"]) == 0
    options = {"policy": job.whitelist, "beam": job.shot(0).beam, "size": 300}
    expected = np.asarray(view(job.detector, np.load("b.npy"), **options))
    for name in ("a.png", "b.png"):
        assert np.mean(np.asarray(Image.open(name)) != expected) < 1e-3
    assert main(["view", "a.h5", "--size", "300", "--shoeboxes", "job.toml", "-o", "c.png"]) == 0
    changed = np.asarray(Image.open("c.png")).astype(int)
    assert np.count_nonzero(changed[..., 1] > changed[..., 0] + 100) > 200


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("job.toml", "is not NXmx, miniCBF or SMV"),
        ("a.h5 --frame 1", "frames 0 to 0"),
        ("a.h5 -o a.h5", ".png"),
        ("a.h5 --size 5", "64"),
        ("a.h5 --experiment 0", "--shoeboxes"),
        ("a.h5 --shoeboxes f.hkl", "not a DIALS reflection table"),
        ("a.npy", "--job"),
    ],
)
def test_wrong_calls_are_refused(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["simulate", str(write_job(tmp_path)), "-o", "a.h5"]) == 0
    assert main(["view", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("*.png"))
