"""The sample experiments and reflection tables, against what dxtbx and DIALS make of them."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from exabragg import (
    Beam,
    Crystal,
    Detector,
    InputError,
    Scan,
    Simulator,
    StructureFactors,
    Whitelist,
)
from exabragg._formats.expt import read_experiments
from exabragg._formats.refl import ReflectionTable

EXPERIMENTS = ["cspad_thermolysin", "cunir_indexed", "cysteine_rotation", "jungfrau16m_stills"]
TABLES = {
    "cspad_thermolysin_indexed": "cspad_thermolysin",
    "cspad_thermolysin_integrated": "cspad_thermolysin",
    "cunir_indexed": "cunir_indexed",
    "cysteine_rotation": "cysteine_rotation",
}


@pytest.fixture(scope="module")
def altered(tmp_path_factory, inputs, dials):
    folder = tmp_path_factory.mktemp("dials")
    dials("python", Path(__file__).with_name("dials_models.py"), inputs, folder)
    return folder


@pytest.fixture(scope="module")
def by_dials(altered):
    return json.loads((altered / "found.json").read_text())


def corners(detector):
    return detector._layout.grid_mm().reshape(-1, 4, 3)


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_panel_corners_and_beams_agree_with_dxtbx(name, inputs, by_dials):
    path, expected = inputs / f"{name}.expt", by_dials[f"{name}.expt"]
    last = len(read_experiments("file", path)) - 1
    detector = Detector.from_file(path, experiment=last)
    assert np.abs(corners(detector) - expected["corners"]).max() < 1e-6
    beam = Beam.from_file(path, experiment=last, fluence_per_m2=1)
    assert beam.direction / beam.wavelengths_A == pytest.approx(expected["s0"], abs=1e-12)
    assert beam.kahn_factor == pytest.approx(0.998)
    assert abs(beam.polarization_axis[0]) > 0.99


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_live_objects_give_what_their_file_gives(name, inputs, by_dials):
    path = inputs / f"{name}.expt"
    live = SimpleNamespace(goniometer=None, scan=None)
    for model, dictionary in by_dials[f"{name}.expt"]["dictionaries"].items():
        setattr(live, model, SimpleNamespace(to_dict=dictionary.copy))
    last = len(read_experiments("file", path)) - 1
    for given in (live, live.detector):
        assert (
            np.abs(corners(Detector.from_dxtbx(given)) - by_dials[path.name]["corners"]).max()
            < 1e-6
        )
    crystal = Crystal.from_file(path, experiment=last, domain_size_A=500)
    assert Crystal.from_dxtbx(live, domain_size_A=500).a_A == pytest.approx(crystal.a_A)
    assert Beam.from_dxtbx(live.beam, energy_eV=9000, fluence_per_m2=1).mean_energy_eV == 9000
    if live.scan:
        scan = Scan.from_dxtbx(live, image=3)
        assert (scan.start_deg, scan.width_deg) == pytest.approx((-144.8, 0.1))


@pytest.mark.parametrize("name", ["several.expt", "single.expt"])
def test_goniometers_and_scan_varying_models(name, altered, by_dials):
    crystal = Crystal.from_file(altered / name, image=14, domain_size_A=500)
    scan = Scan.from_file(altered / name, image=14)
    angle = scan.start_deg + scan.width_deg / 2
    turned = Rotation.from_rotvec(scan.axis * angle, degrees=True).apply(crystal._cell.copy())
    assert turned.ravel() == pytest.approx(by_dials[name]["cell"], abs=1e-6)
    beam = Beam.from_file(altered / name, image=14, fluence_per_m2=1)
    assert beam.direction / beam.wavelengths_A == pytest.approx(by_dials[name]["s0"], abs=1e-7)
    with pytest.raises(InputError, match="images 11 to 20"):
        Scan.from_file(altered / name, image=1)


def test_absorption_agrees_with_cctbx(by_dials):
    thin = Detector.named("square", distance_mm=100, size=10, pixel_size_mm=0.1)
    for material, energy_eV, mu in by_dials["mu"]:
        detector = thin.replace(thickness_mm=1, material=material)
        length = detector._attenuation_length_for(Beam(energy_eV=energy_eV, fluence_per_m2=1))
        assert 1 / length == pytest.approx(mu, rel=0.005 if energy_eV < 20_000 else 0.015)


def test_gaps_agree_with_dxtbx(inputs, by_dials):
    for name, gaps in by_dials["gaps"].items():
        assert Detector.named(name, distance_mm=200).masked.tolist() == gaps
    masked = Detector.from_file(inputs / "cunir_indexed.expt").masked
    assert masked.tolist() == by_dials["gaps"]["Pilatus 6M"]


@pytest.mark.parametrize("name", TABLES)
def test_reflection_tables_agree_with_dials(name, inputs, by_dials):
    path, expected = inputs / f"{name}.refl", by_dials[f"{name}.refl"]
    table = ReflectionTable("file", path)
    assert table.ids.tolist() == expected["id"]
    assert table.centroids_px.tolist() == expected["xyzobs.px.value"]
    assert {str(k): v for k, v in table.identifiers.items()} == expected["identifiers"]
    if "shoebox" in expected:
        read = [box and [array.tolist() for array in box] for box in table.shoeboxes()]
        assert read == expected["shoebox"]

    detector = Detector.from_file(inputs / f"{TABLES[name]}.expt")
    mask = np.zeros(detector.shape, dtype=bool)
    for panel, (f0, f1, s0, s1, *_) in zip(expected["panel"], expected["bbox"], strict=True):
        mask[panel, max(s0, 0) : s1, max(f0, 0) : f1] = True
    whitelist = Whitelist.from_reflections(path, detector)
    assert np.array_equal(whitelist.pixels, np.flatnonzero(mask))
    assert whitelist.miller_indices.tolist() == expected["miller_index"]
    first = Whitelist.from_reflections(path, detector, experiment=0)
    assert len(first.boxes) == expected["id"].count(0)


def test_crystfel_samples(inputs):
    jungfrau = Detector.from_file(inputs / "jf-swissfel-16M.geom")
    assert jungfrau.shape == (32, 514, 1030)
    assert jungfrau.masked[0].tolist() == [15, 890, 1030, 0, 61]
    beam = Beam.from_file(inputs / "jf-swissfel-16M.geom", fluence_per_m2=1)
    assert beam.mean_energy_eV == pytest.approx(4570)
    cspad = inputs / "cspad-cxiformat.geom"
    with pytest.raises(InputError, match=r"EncoderValue.*clen_mm"):
        Detector.from_file(cspad)
    with pytest.raises(InputError, match="energy_eV"):
        Beam.from_file(cspad, fluence_per_m2=1)
    origin = Detector.from_file(cspad, clen_mm=-450).panels[0].origin_mm
    assert origin == pytest.approx([-443.819 / 9.09091, -49.8719 / 9.09091, -123.224])


@pytest.mark.parametrize("name", ["cunir_indexed.expt", "cunir_indexed.refl"])
def test_truncated_and_damaged_files_never_crash(name, inputs, tmp_path):
    detector = Detector.from_file(inputs / "cunir_indexed.expt")
    content, path = (inputs / name).read_bytes(), tmp_path / name

    def read():
        if path.suffix == ".expt":
            return Detector.from_file(path)
        return Whitelist.from_reflections(path, detector), list(
            ReflectionTable("f", path).shoeboxes()
        )

    for size in np.random.default_rng(0).integers(0, len(content) - 2, 30):
        path.write_bytes(content[:size])
        with pytest.raises(InputError, match=name):
            read()
    for other in ("1m2a.pdb", "anomdiff.mtz", "jf-swissfel-16M.geom"):
        path.write_bytes((inputs / other).read_bytes())
        with pytest.raises(InputError, match="not a DIALS"):
            read()


def test_the_wrong_detector_or_experiment_is_refused(inputs):
    detector = Detector.from_file(inputs / "cunir_indexed.expt")
    with pytest.raises(InputError, match="panels are 0 to 0"):
        Whitelist.from_reflections(inputs / "cspad_thermolysin_indexed.refl", detector)
    with pytest.raises(InputError, match="ids 0 to 4"):
        Whitelist.from_reflections(inputs / "cunir_indexed.refl", detector, experiment=5)
    with pytest.raises(InputError, match="is a still"):
        Scan.from_file(inputs / "cunir_indexed.expt")
    with pytest.raises(InputError, match=r"domain_size_A is missing.*10228 Å"):
        Crystal.from_file(inputs / "cunir_indexed.expt")


def centroids(whitelist, values):
    """[fast, slow] for each box, from the panel's corner."""
    found = []
    for (_, f0, f1, s0, s1), box in zip(whitelist.boxes, whitelist.split(values), strict=True):
        moments = box.sum(0) @ np.arange(f0, f1), box.sum(1) @ np.arange(s0, s1)
        found.append(np.divide(moments, box.sum()) + 0.5)
    return np.array(found)


@pytest.mark.parametrize("name", EXPERIMENTS[:3])
def test_spots_fall_where_dials_predicts_them(name, inputs, by_dials):
    path, predicted = inputs / f"{name}.expt", by_dials[f"{name}.expt"]["predictions"]
    rotates = name == "cysteine_rotation"
    detector = Detector.from_file(path, **({"thickness_mm": 0} if rotates else {}))
    beam = Beam.from_file(path, fluence_per_m2=1e24)
    crystal = Crystal.from_file(path, domain_size_A=400 if rotates else 1000)
    # The ten images, and enough on each side to record their spots in full.
    scan = Scan.from_file(path, start_deg=-146.5, width_deg=4) if rotates else None

    panels, places = np.array(predicted["panel"]), np.array(predicted["xyzcal.px"])[:, :2]
    reach = 10 if rotates else 6
    whole = ((places > reach) & (places < detector._layout.sizes[panels] - reach)).all(axis=1)
    begins = np.floor(places[whole]).astype(int)
    boxes = np.column_stack([panels[whole], np.repeat(begins, 2, axis=1)])
    boxes[:, 2::2] += 1
    whitelist = Whitelist.from_boxes(boxes, detector, margin_px=reach)
    indices = np.array(predicted["miller_index"])
    amplitudes = StructureFactors(indices, np.full(len(indices), 100))
    simulator = Simulator(detector, amplitudes, policy=whitelist)
    values = simulator.render(beam, crystal, scan=scan, oversample="auto")

    offsets = np.linalg.norm(centroids(whitelist, values) - places[whole], axis=1)
    assert len(offsets) > 25
    assert np.median(offsets) < 0.1


@pytest.mark.parametrize(("material", "energy_eV"), [("Si", 8000), ("Si", 18000), ("CdTe", 25000)])
def test_a_thick_sensor_shifts_a_spot_by_the_mean_depth_of_absorption(material, energy_eV):
    beam, two_theta = Beam(energy_eV=energy_eV, fluence_per_m2=1e24), np.radians(40)
    # (1, 0, 0) diffracts exactly, towards +x.
    edge = beam.wavelengths_A[0] / (2 * np.sin(two_theta / 2))
    crystal = Crystal(
        unit_cell=(edge, 5, 5, 90, 90, 90), rotation_deg=(0, -20, 0), domain_size_A=500
    )
    placing = {"distance_mm": 100, "size": (1000, 40), "beam_centre_px": (0, 20)}
    thin = Detector.named("square", pixel_size_mm=0.1, **placing)
    thick = Detector.named(
        "square", pixel_size_mm=0.1, thickness_mm=1, material=material, **placing
    )

    def centroid(detector):
        whitelist = Whitelist.from_boxes([[0, 810, 880, 0, 40]], detector)
        simulator = Simulator(detector, StructureFactors([(1, 0, 0)], [100]), policy=whitelist)
        return centroids(whitelist, simulator.render(beam, crystal, oversample=4))[0]

    length = thick._attenuation_length_for(beam) * np.cos(two_theta)
    shift = (length - 1 / np.expm1(1 / length)) * np.tan(two_theta) / 0.1
    assert centroid(thin) == pytest.approx([1000 * np.tan(two_theta), 20], abs=0.01)
    assert centroid(thick.replace(layers=200)) - centroid(thin) == pytest.approx(
        [shift, 0], abs=0.005
    )
    assert centroid(thick) - centroid(thin) == pytest.approx([shift, 0], abs=0.05)
