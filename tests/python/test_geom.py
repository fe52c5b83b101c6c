"""CrystFEL geometry files are read as CrystFEL 0.12 reads them, or the user is told."""

import cProfile

import numpy as np
import pytest

from exabragg import Beam, InputError, InputWarning
from small_geoms import GEOM, from_geom, mask_of

XY = "bad/min_x={}\nbad/max_x={}\nbad/min_y={}\nbad/max_y={}\n"
SHIFT = "detector_shift_x = {}\ndetector_shift_y = {}\n"


@pytest.mark.parametrize(
    "text", [GEOM, "\ufeff" + GEOM.replace("\n", "\r\n").replace(" = ", "\t=")]
)
def test_geom_corners(text, tmp_path):
    corners = from_geom(tmp_path, text)._layout.grid_mm()
    assert corners[0, 0, 0] == pytest.approx([-0.5, 3, -100])
    assert corners[0, 1, 1] == pytest.approx([-1.5, 1, -100])
    assert corners[1, 1, 1] == pytest.approx([4.5, 0.6, -102.8])
    assert Beam.from_file(tmp_path / "test.geom", fluence_per_m2=1).mean_energy_eV == 9500


@pytest.mark.parametrize(
    ("lines", "masked"),
    [
        ("b/no_index = 1", np.s_[1]),
        (
            "bad/min_fs=2\nbad/max_fs=9\nbad/min_ss=21\nbad/max_ss=22\nbad/panel=b",
            np.s_[1, 1:3, 2:],
        ),
        ("bad/max_fs=2\nbad/max_ss=1\nbad/panel=a", np.s_[0, :2, :3]),
        # CrystFEL 0.12 masks these pixels. Their first corners are inside, and not on the edge.
        (XY.format(7, 9, 27, 99), np.s_[0, :3, 3]),
        (XY.format(6.9, 9.1, 26.9, 29.4), np.s_[0, 1:4, 2:5]),
        (XY.format(7, 9, 27, 99) + SHIFT.format("0.25 mm", -0.00015), np.s_[0, :2, :2]),
    ],
)
def test_geom_bad_regions(lines, masked, tmp_path):
    expected = np.zeros((2, 20, 10), dtype=bool)
    expected[masked] = True
    assert np.array_equal(mask_of(from_geom(tmp_path, f"{GEOM}{lines}\n")), expected)


def test_a_geom_that_ends_within_a_panel_is_doubted(tmp_path):
    with pytest.warns(InputWarning, match="cut short"):
        from_geom(tmp_path, GEOM[: GEOM.index("0\ncoffset")])


def test_geom_edge_pixels(tmp_path):
    mask = mask_of(from_geom(tmp_path, GEOM + "a/mask_edge_pixels = 2\n"))
    assert mask.sum() == 200 - 6 * 16
    assert not mask[0, 2:-2, 2:-2].any()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("b/corner_y = 0\n", "", "b/corner_y is missing"),
        ("clen = 0.1", "clen = /entry/distance mm", "clen_mm"),
        ("clen = 0.1", "clen = 10 cm", "in m or mm"),
        ("clen = 0.1", "clen = 0,1", "give a number"),
        ("res = 10000", "res = 0", "pixels in a metre"),
        ("a/fs = x", "a/fs = 0.5", "a/fs = 0.5: give a direction"),
        ("a/fs = x", "a/fs = y", "perpendicular"),
        ("a/max_fs = 9", "a/max_fs = 9.5", "whole number"),
        ("a/fs = x", "a/fs x", "line 10"),
        (GEOM, "res = 1", "no panels"),
        *(
            (GEOM, f"{GEOM}{lines}\n", message)
            for lines, message in [
                ("a/no_index = yes", "a/no_index = yes: give true or false"),
                ("a/no_index = 0.5", "give true or false"),
                ("coffset = 0.01", "line 23: coffset = 0.01 .* move it above the panels"),
                ("mask_edge_pixels = 1", "move it above the panels"),
                ("detector_shift_y = 1 mm", "ignores it without detector_shift_x"),
                (XY.format(0, 9, 0, 9) + "bad/min_fs = 0", "by x and y, or by fs and ss"),
                (XY.format(9, 0, 0, 9), "max_x is below min_x"),
                ("bad/max_x = 9", "bad/min_x is missing"),
                ("bad/max_fs=2\nbad/max_ss=1\nbad/panel=b", "fs 0 to 9 and ss 20 to 39"),
            ]
        ),
    ],
)
def test_wrong_geoms_are_explained(old, new, message, tmp_path):
    with pytest.raises(InputError, match=rf"test\.geom.*{message}"):
        from_geom(tmp_path, GEOM.replace(old, new))


@pytest.mark.parametrize(
    ("value", "masked"),
    [(value, True) for value in ("True", "1", "-1", "2.5", "01")]
    + [(value, False) for value in ("FALSE", "0", "0.0", "00", "+0", "no", "off", "")],
)
def test_booleans(value, masked, tmp_path):
    assert mask_of(from_geom(tmp_path, f"{GEOM}a/no_index = {value}\n")).sum() == 200 * masked


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a/cofset = 1", "a/cofset is ignored.*is it coffset"),
        ("CLEN = 1", "CLEN is ignored.*is it clen"),
        ("colour = red", "no such key: correct or remove it"),
        ("a/detector_shift_x = 1", "write it without a/"),
        ("a/photon_energy = 1", "write it without a/"),
        ("min_x = 1", "a bad region's key"),
        ("a/panel = b", "a bad region's key"),
        ("rail_direction = 0.01x +z", "rail_direction is ignored, as in CrystFEL since 0.10"),
        ("a/clen_for_centering = 0.2", "clen_for_centering is ignored"),
        ("photon_energy_scale = 1.01", "give the corrected photon_energy"),
        ("bad/res = 1\n" + XY.format(500, 501, 0, 1), "a panel's key"),
    ],
)
def test_a_key_that_is_ignored_is_named_once(line, message, tmp_path):
    with pytest.warns(InputWarning, match=rf"test\.geom, line 23: .*{message}") as caught:
        detector = from_geom(tmp_path, f"{GEOM}{line}\n{line}\n")
    assert len(caught) == 1
    assert repr(detector.panels) == repr(from_geom(tmp_path, GEOM).panels)


def test_keys_about_measured_images_need_no_warning(tmp_path):
    lines = "adu_per_eV = 1\na/dim0 = %\nmask_bad = 1\nb/mask2_file = m.h5\ngroup_all = a,b\n"
    assert from_geom(tmp_path, f"{GEOM}{lines}a/rigid_group = q\n").shape == (2, 20, 10)


def test_a_panel_may_have_any_name_that_does_not_begin_with_bad(tmp_path):
    assert from_geom(tmp_path, GEOM.replace("\nb/", "\ngroup1/")).shape == (2, 20, 10)


@pytest.mark.parametrize(
    ("old", "new", "message", "distances_mm"),
    [
        ("coffset", "clen = 0.2\ncoffset", "holds for every panel", [200, 202]),
        ("b/min_fs", "b/clen = 0.2\nb/min_fs", "CrystFEL refuses it", [100, 202]),
        ("coffset = 0.002", "coffset = 3 mm", "takes the number in m", [100, 103]),
    ],
)
def test_distances_that_crystfels_read_otherwise(old, new, message, distances_mm, tmp_path):
    with pytest.warns(InputWarning, match=message):
        detector = from_geom(tmp_path, GEOM.replace(old, new))
    assert [-panel.origin_mm[2] for panel in detector.panels] == pytest.approx(distances_mm)


def test_the_last_of_the_keys_for_the_wavelength_holds(tmp_path):
    def beam(lines):
        (tmp_path / "beam.geom").write_text(f"{GEOM}{lines}\n")
        return Beam.from_file(tmp_path / "beam.geom", fluence_per_m2=1)

    assert beam("wavelength = 2 A").wavelengths_A.tolist() == [2]
    assert beam("wavelength = 2 A\nphoton_energy = 7000").mean_energy_eV == pytest.approx(7000)
    with pytest.raises(InputError, match="does not hold the wavelength"):
        beam("wavelength = /entry/wavelength A")
    with pytest.raises(InputError, match="give an X-ray beam"):
        beam("electron_voltage = 200 kV")


@pytest.mark.parametrize(
    ("lines", "message", "count"),
    [
        ("bad/max_fs=1\nbad/min_ss=19\nbad/max_ss=21", "name the panel", [2, 4]),
        ("bad/max_fs=1\nbad/max_ss=21\nbad/panel=b", "cut to the panel", [0, 4]),
        (XY.format(7, 9, 27, 99) + "bad/panel=b", "bad/panel is ignored", [3, 0]),
    ],
)
def test_doubtful_bad_regions(lines, message, count, tmp_path):
    with pytest.warns(InputWarning, match=message):
        detector = from_geom(tmp_path, f"{GEOM}{lines}\n")
    assert mask_of(detector).sum(axis=(1, 2)).tolist() == count


@pytest.mark.parametrize("seed", range(4))
def test_regions_by_x_and_y_mask_what_a_look_at_every_pixel_finds(seed, tmp_path):
    random = np.random.default_rng(seed)
    text = "clen = 0.1\nres = 1000\nmin_fs = 0\nmax_fs = 8\nmin_ss = 0\nmax_ss = 6\n"
    slow, fast = np.indices((7, 9))[..., None]
    places = []
    for number in range(12):
        axes = np.linalg.qr(random.normal(size=(3, 3)))[0].round(9)
        axes = axes if number else np.array([(0, 0, 1), (0, 1, 0)])  # One lies along the beam.
        corner = random.uniform(5, 30, 2)
        places.append(corner + (1, -1) + fast * axes[0, :2] + slow * axes[1, :2])
        text += f"p{number}/corner_x = {corner[0]}\np{number}/corner_y = {corner[1]}\n"
        for key, axis in zip(("fs", "ss"), axes, strict=False):
            text += "p{}/{} = {:+.9f}x {:+.9f}y {:+.9f}z\n".format(number, key, *axis)
    places, expected = np.array(places), np.zeros((12, 7, 9), dtype=bool)
    for number in range(10):
        low = random.uniform(0, 30, 2)
        high = low + random.uniform(0, 12, 2)
        text += XY.format(low[0], high[0], low[1], high[1]).replace("bad", f"bad{number}")
        expected |= ((low < places) & (places < high)).all(axis=-1)
    assert 0 < expected.mean() < 1
    assert np.array_equal(mask_of(from_geom(tmp_path, text + SHIFT.format(1e-3, -1e-3))), expected)


@pytest.mark.filterwarnings("ignore:.*name the panel")
def test_the_work_for_bad_regions_grows_with_their_number_alone(tmp_path):
    def calls(count):
        text = "clen = 0.1\nres = 1000\nfs = x\nss = y\nmin_fs = 0\nmax_fs = 3\ncorner_y = 0\n"
        for n in range(count):
            rows = f"/min_ss = {4 * n}\n", f"/max_ss = {4 * n + 3}\n"
            text += f"p{n}".join(["", *rows, f"/corner_x = {5 * n}\n"])
            text += f"bad_a{n}".join(["", *rows, "/max_fs = 0\n"])
            text += XY.format(5 * n, 5 * n + 2, 0, 2).replace("bad", f"bad_b{n}")
        with cProfile.Profile() as profile:
            assert len(from_geom(tmp_path, text).masked) == 2 * count
        return sum(entry.callcount for entry in profile.getstats())

    assert calls(40) < 4 * calls(10)
