import numpy as np
import pytest

from exabragg import Beam, Detector, InputError, Panel, Whitelist, view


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
