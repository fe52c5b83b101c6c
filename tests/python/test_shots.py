"""How the shots of a series are drawn. Nothing is rendered here."""

import json

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.transform import Rotation

from exabragg import InputError, InputWarning
from exabragg._job.loader import Job
from small_jobs import write_job

WATER = '[[background]]\nmaterial = "water"\nthickness_mm = 0.01\n'
SPOT = {"fluence_per_m2": "spot_size_um = 2\nfluence_per_m2"}
SCAN = "[scan]\naxis = [1, 2, 3]\nstart_deg = 10\nwidth_deg = -0.5\n"
CELL = np.array([[20, 3, 1], [-4, 22, 5], [2, -3, 24]])


def drawn(folder, keys, *, replace=None, add=""):
    """Each label, stacked over the shots."""
    shots = Job(write_job(folder, replace=replace, add=f"{add}\n[shots]\n{keys}")).shots
    labels = [shots.labels(shots.shot(number)) for number in range(shots.count)]
    return {name: np.array([each[name] for each in labels]) for name in labels[0]}


def test_a_shot_depends_only_on_the_seed_and_its_number(tmp_path):
    keys = 'orientation = "random"\nintensity = {gamma = [1, 0.3]}\n'
    cells = drawn(tmp_path, f"count = 6\nseed = 3\n{keys}")["cell_vectors_A"]
    assert len(np.unique(cells[:, 0, 0, 0])) == 6
    more = f"[shots]\ncount = 900\nseed = 3\n{keys}scale = {{uniform = [1, 2]}}"
    job = Job(write_job(tmp_path, add=more))
    for number in (5, 0, 3, 5):
        assert np.array_equal(job.shot(number).lattices[0]._cell, cells[number, 0])
    other = drawn(tmp_path, f"count = 6\nseed = 4\n{keys}")["cell_vectors_A"]
    assert not np.isin(other, cells).any()


def test_random_orientations_are_uniform_and_keep_the_cell(tmp_path):
    labels = drawn(tmp_path, 'count = 2000\norientation = "random"')
    cells = labels["cell_vectors_A"][:, 0]
    assert cells @ cells.mT == pytest.approx(np.tile(CELL @ CELL.T, (2000, 1, 1)))
    angles = Rotation.from_matrix(labels["orientation"][:, 0]).magnitude()
    assert stats.kstest(angles, lambda angle: (angle - np.sin(angle)) / np.pi).pvalue > 0.01


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("uniform = [2, 5]", stats.uniform(2, 3)),
        ("normal = [0.5, 1]", stats.truncnorm(-0.5, np.inf, 0.5, 1)),
        ("lognormal = [3, 0.4]", stats.lognorm(0.4, scale=3)),
        ("gamma = [2, 1]", stats.gamma(4, scale=0.5)),
    ],
)
def test_distributions(tmp_path, form, expected):
    factors = drawn(tmp_path, f"count = 500\nintensity = {{{form}}}")["fluence_per_m2"] / 1e24
    assert stats.kstest(factors, expected.cdf).pvalue > 0.01


def test_fixed_listed_and_chosen_values(tmp_path):
    labels = drawn(
        tmp_path,
        """count = 300
        domain_size_A = {list = [300, 400]}
        mosaic_spread_deg = [0.1, 0.2, 0.3]
        energy_eV = {choice = [9000, 9100, 9200], weights = [1, 0, 3]}
        background_scale = {list = [[1, 2], [3, 4]]}""",
        replace=SPOT,
        add=2 * WATER,
    )
    assert labels["domain_size_A"][:3, 0].tolist() == [[300] * 3, [400] * 3, [300] * 3]
    assert np.isnan(labels["cells"]).all()
    assert (labels["mosaic_spread_deg"] == [0.1, 0.2, 0.3]).all()
    energies, counts = np.unique(labels["energy_eV"].round(6), return_counts=True)
    assert energies.tolist() == [9000, 9200]
    assert stats.binomtest(counts[0], 300, 0.25).pvalue > 0.01
    molecules = labels["background_molecules"]
    assert molecules[:2] / molecules[0, 0] == pytest.approx(np.array([[1, 2], [3, 4]]))


def test_drawn_cells_keep_their_symmetry_and_orientation(tmp_path):
    keys = "count = 50\nunit_cell = {normal = [[30, 30, 40, 90, 90, 120], [1, 1, 1, 0, 0, 0]]}"
    labels = drawn(tmp_path, keys)
    a, b, c, *angles = labels["unit_cell"][:, 0].T
    assert a == pytest.approx(b)
    assert (a.std(), c.std(), (a - c).std()) == pytest.approx((1, 1, 1.4), rel=0.3)
    assert np.transpose(angles) == pytest.approx(np.tile([90, 90, 120], (50, 1)))
    assert np.ptp(labels["orientation"], axis=0).max() < 1e-12


def test_lattice_counts_and_blank_shots(tmp_path):
    keys = 'count = 600\norientation = "random"\nlattices = {poisson = 1.5}\nblank_fraction = 0.2'
    labels = drawn(tmp_path, keys)
    blank = np.count_nonzero(labels["lattices"] == 0)
    assert stats.binomtest(blank, 600, 0.2 + 0.8 * np.exp(-1.5)).pvalue > 0.01
    assert labels["lattices"].mean() == pytest.approx(1.2, abs=0.15)
    firsts = labels["cell_vectors_A"][:, :, 0, 0]
    assert np.array_equal(np.isfinite(firsts).sum(axis=1), labels["lattices"])
    assert len(np.unique(firsts[np.isfinite(firsts)])) == labels["lattices"].sum()


def test_spectra_change_by_shot_unless_they_are_pinned(tmp_path):
    def weights(spectrum):
        replace = {"wavelengths_A = [1.3]": f"spectrum = {{{spectrum}}}"}
        return drawn(tmp_path, "count = 3", replace=replace)["weights"]

    sase = 'shape = "sase", energy_eV = 9000, bandwidth_eV = 20'
    assert len(np.unique(weights(sase), axis=0)) == 3
    assert len(np.unique(weights(f"{sase}, seed = 1"), axis=0)) == 1
    (tmp_path / "s.txt").write_text("9000 1 3\n9001 3 1\n")
    assert weights('file = "s.txt"')[:, 0].tolist() == [0.25, 0.75, 0.25]
    assert weights('file = "s.txt", column = 2')[:, 0].tolist() == [0.75] * 3


def test_distance_and_beam_centre(tmp_path):
    keys = "count = 2\ndistance_mm = {list = [50, 80]}\nbeam_centre_shift_mm = [1, -2]"
    labels = drawn(tmp_path, keys)
    assert labels["distance_mm"] == pytest.approx([50, 80])
    assert labels["detector_shift_mm"] == pytest.approx(np.array([[-1, 2, 10], [-1, 2, -20]]))


def test_a_sweep_turns_drifts_and_fades(tmp_path):
    keys = """count = 5
        cell_scale = {ramp = [1, 1.02]}
        rotation_deg = {ramp = [[0, 0, 0], [0, 0, 1], [0, 0, 0]]}
        dose_MGy = 0.5
        fading_A2_per_MGy = 4"""
    labels = drawn(tmp_path, keys, add=SCAN)
    assert labels["scan_start_deg"].tolist() == [10, 9.5, 9, 8.5, 8]
    assert labels["b_factor_A2"][:, 0] == pytest.approx([1, 3, 5, 7, 9])
    for number, angle in enumerate([0, 0.5, 1, 0.5, 0]):
        turn = Rotation.from_euler("z", angle, degrees=True)
        expected = (1 + 0.005 * number) * turn.apply(CELL)
        assert labels["cell_vectors_A"][number, 0] == pytest.approx(expected)


def test_stills_from_an_expt(tmp_path, inputs):
    path = inputs / "jungfrau16m_stills.expt"
    labels = drawn(tmp_path, f'file = "{path}"\ndomain_size_A = "file"\nmosaic_spread_deg = 0')
    content = json.loads(path.read_text())
    assert len(labels["number"]) == 44
    for number, entry in enumerate(content["experiment"]):
        crystal, beam = content["crystal"][entry["crystal"]], content["beam"][entry["beam"]]
        cell = np.array([crystal[f"real_space_{edge}"] for edge in "abc"])
        assert labels["cell_vectors_A"][number, 0] == pytest.approx(cell, abs=1e-9)
        assert labels["domain_size_A"][number, 0] == pytest.approx(crystal["ML_domain_size_ang"])
        assert labels["wavelength_A"][number] == pytest.approx(beam["wavelength"])
        assert labels["beam_direction"][number] == pytest.approx(-np.array(beam["direction"]))


def stills_with_panels(folder, *changes):
    """A file with a still for each change to the panel of the small job."""
    panel = {"origin": [-21, 18, -60], "fast_axis": [1, 0, 0], "slow_axis": [0, -1, 0]}
    panel |= {"pixel_size": [0.9, 0.9], "image_size": [48, 40]}
    content = {
        "experiment": [{"beam": 0, "crystal": 0, "detector": i} for i in range(len(changes))],
        "beam": [{"direction": [0, 0, 1], "wavelength": 1.3}],
        "crystal": [
            {f"real_space_{edge}": row for edge, row in zip("abc", CELL.tolist(), strict=True)}
        ],
        "detector": [{"panels": [panel | change]} for change in changes],
    }
    (folder / "stills.expt").write_text(json.dumps(content))
    return 'file = "stills.expt"\n'


@pytest.mark.parametrize(
    ("keys", "shifts"),
    [
        ("", [[1, 0, -5], [0, -2, 3]]),
        ("distance_mm = 70", [[1, 0, -10], [0, -2, -10]]),
        ("beam_centre_shift_mm = [1, 1]", [[0, -1, -5], [-1, -3, 3]]),
    ],
)
def test_each_still_brings_its_own_detector(tmp_path, keys, shifts):
    file = stills_with_panels(tmp_path, {"origin": [-20, 18, -65]}, {"origin": [-21, 16, -57]})
    assert drawn(tmp_path, file + keys)["detector_shift_mm"] == pytest.approx(np.array(shifts))


def test_stills_that_share_a_detector_leave_the_job_its_own(tmp_path):
    file = stills_with_panels(tmp_path, *[{"origin": [-21, 18, -90]}] * 2)
    assert not drawn(tmp_path, file)["detector_shift_mm"].any()


def test_another_detector_moves_as_the_stills_do(tmp_path):
    file = stills_with_panels(tmp_path, {"origin": [-21, 18, -90]}, {"origin": [-21, 18, -92]})
    with pytest.warns(InputWarning, match="has other panels than the detector"):
        labels = drawn(tmp_path, file, replace={"[48, 40]": "[30, 30]"})
    assert labels["distance_mm"] == pytest.approx([59, 61])


def test_stills_whose_panels_turn_are_refused(tmp_path):
    file = stills_with_panels(tmp_path, {}, {"fast_axis": [1, 0, 0.002]})
    with pytest.raises(InputError, match=r"experiment 1.*turned or rearranged"):
        drawn(tmp_path, file)


def test_a_sweep_from_an_expt(tmp_path, inputs):
    path = inputs / "cysteine_rotation.expt"
    labels = drawn(tmp_path, f'file = "{path}"')
    scan = json.loads(path.read_text())["scan"][0]
    start, width = scan["oscillation"]
    assert labels["scan_start_deg"] == pytest.approx(start + width * np.arange(10))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("seed = 1", "count is missing"),
        ("count = 0", "count = 0"),
        ("count = 2\nseed = -1", "seed = -1"),
        ('count = 2\norientation = "randon"', 'give "random"'),
        ("count = 2\norientation = [[1, 1, 0], [0, 1, 0], [0, 0, 1]]", "rotation matrix"),
        ("count = 2\nintensity = [1, 2]", r"\{list = "),
        ("count = 2\nintensity = true", "does not fit"),
        ("count = 2\nintensity = nan", "has nan"),
        ("count = 2\nintensity = {list = []}", "empty"),
        ("count = 2\nintensity = {list = [1, 1, -1]}", "has -1"),
        ("count = 2\nintensity = {gauss = [1, 2]}", "one of list, choice"),
        ("count = 2\nintensity = {normal = 1}", "two parameters"),
        ("count = 2\nintensity = {normal = [1, -1]}", "sigma"),
        ("count = 2\nintensity = {uniform = [2, 1]}", "lowest"),
        ("count = 2\nintensity = {choice = [1], weights = [0]}", "not all 0"),
        ("count = 2\nlattices = 1.5", "whole numbers"),
        ("count = 2\nlattices = 2", "on top of each other"),
        ("count = 2\nstructure = 1", "from 0 to 0"),
        ("count = 2\nbackground_scale = 2", "no use without a background"),
        ("count = 2\nfading_A2_per_MGy = 2", "no use without shots.dose_MGy"),
        ("count = 2\ncells = [3, 3, 3]\ndomain_size_A = 300", "one of the two"),
        ('count = 2\ndomain_size_A = "file"', "needs a shots.file"),
        ("count = 2\nbeamstop_radius_mm = 2", "no use without a beamstop"),
        ("count = 2\nstructures_GB = 2", "no use with one structure"),
        ("count = 2\nd_min_A = {uniform = [0, 2]}", "shots.d_min_A"),
    ],
)
def test_wrong_series(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        drawn(tmp_path, keys)
