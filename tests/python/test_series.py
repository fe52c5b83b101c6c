import pickle

import h5py
import hdf5plugin  # noqa: F401
import numpy as np
import pytest

from exabragg import (
    Background,
    Beam,
    Crystal,
    InputError,
    Scan,
    Series,
    Simulator,
    Spectrum,
    StructureFactors,
    Whitelist,
)
from exabragg._cli import main
from exabragg._job.loader import Job
from small_jobs import write_job

BEAM = Beam(wavelength_A=1.3, fluence_per_m2=1e24, spot_size_um=2)
CRYSTAL = Crystal(a_A=[20, 3, 1], b_A=[-4, 22, 5], c_A=[2, -3, 24], cells=[5, 5, 5], scale=1e5)
WATER = Background.from_material("water", thickness_mm=0.01, beam=BEAM)


@pytest.fixture
def job(tmp_path):
    return Job(write_job(tmp_path))


def series_of(job, **arguments):
    return Series(job.detector, job.amplitudes, **{"beam": BEAM, "crystal": CRYSTAL} | arguments)


def test_python_and_the_job_file_give_the_same_images_in_any_order(job, tmp_path):
    keys = 'count = 4\nseed = 2\norientation = "random"\nintensity = {normal = [1, 0.2]}'
    from_job = Series.from_job(write_job(tmp_path, add=f"[shots]\n{keys}"))
    series = series_of(job, count=4, seed=2, orientation="random", intensity={"normal": (1, 0.2)})
    images = [np.asarray(image) for image, _ in from_job]
    assert len(images) == len(series) == 4
    for number in (2, -1, 0):
        assert images[number].max() > 0
        assert np.array_equal(series[number][0], images[number])
    for either in (series, from_job):
        assert np.array_equal(pickle.loads(pickle.dumps(either))[1][0], images[1])
    with pytest.raises(IndexError):
        series[4]


def test_the_labels_reproduce_the_image(job):
    series = series_of(
        job,
        count=3,
        orientation="random",
        lattices=2,
        spectrum=lambda random: Spectrum.sase(energy_eV=9500, bandwidth_eV=50, seed=random),
        oversample=1,
        domain_size_A=lambda random: random.uniform(80, 120),
        cell_scale={"normal": [1, 0.01]},
    )
    image, labels = series[2]
    beam = Beam(**{key: labels[key] for key in ("wavelengths_A", "weights", "fluence_per_m2")})
    keys = ("unit_cell", "orientation", "domain_size_A", "scale")
    lattices = [Crystal(**{key: labels[key][i] for key in keys}) for i in range(2)]
    expected = np.asarray(
        Simulator(job.detector, job.amplitudes).render(beam, lattices, oversample=1)
    )
    assert np.linalg.norm(image - expected) < 1e-6 * np.linalg.norm(expected)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("policy", [None, Whitelist(np.arange(1900, 0, -3))])
def test_parts(job, exact, policy):
    parts = ("bragg", "background", "spot_mask")
    common = {"background": WATER, "count": 1, "exact": exact, "policy": policy}
    image, labels = series_of(job, **common, parts=parts, spot_threshold=0.05)[0]
    bragg, background, mask = (np.from_dlpack(labels[part], device="cpu") for part in parts)
    assert background.min() > 0
    assert bragg + background == pytest.approx(np.asarray(image), rel=1e-6)
    assert 0 < mask.mean() < 0.5
    assert np.array_equal(mask, bragg >= 0.05)


def test_blank_shots_hold_the_background_or_nothing(job):
    image, labels = series_of(job, count=1, blank_fraction=1, background=WATER)[0]
    assert labels["lattices"] == 0
    assert np.array_equal(image, Simulator(job.detector).render(BEAM, background=WATER))
    assert not np.asarray(series_of(job, count=1, lattices=0)[0][0]).any()


def test_distance_and_beam_centre_move_the_detector(job):
    image, _ = series_of(job, count=1, distance_mm=75, beam_centre_shift_mm=[2, 1])[0]
    panel = job.detector.panels[0].replace(origin_mm=[-23, 17, -75])
    expected = Simulator(job.detector.replace(panels=[panel]), job.amplitudes).render(BEAM, CRYSTAL)
    assert np.asarray(image) == pytest.approx(np.asarray(expected), rel=1e-5, abs=1e-7)


def test_the_frames_of_a_sweep_add_up_to_one_wide_frame(job):
    scan = Scan(axis=[1, 2, 0.5], start_deg=7, width_deg=1, steps=2)
    total = sum(np.asarray(image) for image, _ in series_of(job, count=5, scan=scan, intensity=0.2))
    simulator = Simulator(job.detector, job.amplitudes)
    wide = np.asarray(simulator.render(BEAM, CRYSTAL, scan=scan.replace(width_deg=5, steps=10)))
    assert np.linalg.norm(total - wide) < 1e-5 * np.linalg.norm(wide)


def test_shots_choose_among_structures(tmp_path):
    keys = 'count = 2\nstructure = {list = [0, 1]}\n[[shots.structures]]\nfiles = "twice.hkl"'
    path = write_job(tmp_path, add=f"[shots]\n{keys}")
    np.savetxt(tmp_path / "twice.hkl", np.loadtxt(tmp_path / "f.hkl") * [1, 1, 1, 2])
    (first, _), (second, labels) = Series.from_job(path, parts=["bragg"])
    assert labels["structure"] == 1
    assert np.asarray(second) == pytest.approx(4 * np.asarray(first))
    assert np.array_equal(labels["bragg"], second)
    assert main(["simulate", str(path), "-o", str(tmp_path / "set.h5")]) == 0
    with h5py.File(tmp_path / "set.h5") as file:
        assert np.array_equal(file["entry/data/data"], np.concatenate([first, second]))


def test_each_structure_brings_its_cell(job):
    cells = [(20, 20, 30, 90, 90, 120), (25, 26, 27, 90, 100, 90)]
    structures = [StructureFactors([(1, 0, 0)], [1], unit_cell=cell) for cell in cells]
    series = Series(job.detector, structures, beam=BEAM, crystal=CRYSTAL, count=12)
    drawn = [series.labels(number) for number in range(12)]
    assert {labels["structure"] for labels in drawn} == {0, 1}
    for labels in drawn:
        assert labels["unit_cell"][0] == pytest.approx(cells[labels["structure"]])


def test_the_command_says_that_a_file_has_one_detector(tmp_path, capsys):
    path = write_job(tmp_path, add="[shots]\ncount = 2\ndistance_mm = {uniform = [50, 70]}")
    assert main(["simulate", str(path), "-o", str(tmp_path / "set.h5")]) == 0
    assert "a file has one detector" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"orientaton": "random"}, "did you mean orientation"),
        ({"parts": ["spots"]}, "spot_mask"),
        ({"spectrum": "sase"}, "exabragg.Spectrum"),
    ],
)
def test_wrong_arguments(job, arguments, message):
    with pytest.raises(InputError, match=message):
        series_of(job, count=1, **arguments)
