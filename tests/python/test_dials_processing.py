"""Stock DIALS processes the example data sets, and finds what was simulated.

The sets are cut down unless pytest is given --full. With -s, the figures are printed.
"""

import json
import shutil
from pathlib import Path

import gemmi
import numpy as np
import pytest

import exabragg
from commands import run
from lattices import cell_of, misfit

DATA = Path(__file__).parents[2] / "data"
SMALLER_SWEEP = {
    "count = 180": "count = 60",
    "width_deg = 0.5": "width_deg = 1",
    "d_min_A = 1.1": "d_min_A = 1.7",
    "size = 640": "size = 320",
}
LYSOZYME = """
[beam]
energy_eV = 12400
photons = {photons}
spot_size_um = 50
kahn_factor = 0.998
divergence_mrad = 1.745

[structure_factors]
model = "{model}"
d_min_A = {d_min_A}

[crystal]
rotation_deg = [20, 35, 50]
domain_size_A = 10000
illuminated_volume_um3 = 125000
illuminated_fwhm_um = 50
mosaic_spread_deg = 0.1
mosaic_method = "normal"

[background]
material = "water"
thickness_mm = 0.05

[detector]
name = "square"
size = {size}
pixel_size_mm = 0.172
distance_mm = 120

[scan]
axis = [1, 0, 0]
start_deg = 0
width_deg = {width_deg}

[sampling]
method = "continuous"

[noise]
seed = 1

[shots]
count = {count}
"""
FULL_LYSOZYME = {"size": 720, "d_min_A": 1.6, "count": 360, "width_deg": 0.25, "photons": 2e11}
SMALLER_LYSOZYME = {"size": 300, "d_min_A": 3.3, "count": 90, "width_deg": 1, "photons": 2e11}


@pytest.fixture
def simulate(request, tmp_path, monkeypatch):
    """Runs an example job, with the changes `smaller` unless its full size is asked for."""
    monkeypatch.chdir(shutil.copytree(DATA, tmp_path / "data"))

    def simulate(name, output, smaller, changes=None):
        text = Path(name).read_text()
        for old, new in (({} if request.config.option.full else smaller) | (changes or {})).items():
            assert old in text
            text = text.replace(old, new)
        Path("job.toml").write_text(text)
        assert run("simulate", "job.toml", "-o", output) == 0

    return simulate


def test_noisy_stills_on_many_panels_are_indexed(simulate, dials):
    simulate("stills.toml", "stills.h5", {"count = 50": "count = 5"})
    dials(
        "dials.stills_process",
        "stills.h5",
        "known_symmetry.space_group=P61",
        "known_symmetry.unit_cell=63.4,63.4,83.8,90,90,120",
        "dispatch.integrate=False",
    )
    (path,) = Path().glob("*_refined.expt")
    found = json.loads(path.read_text())
    misfits = []
    with exabragg.Truth("stills.h5") as truth:
        count = len(truth)
        for experiment in found["experiment"]:
            (shot,) = found["imageset"][experiment["imageset"]]["single_file_indices"]
            cell = cell_of(found["crystal"][experiment["crystal"]])
            misfits.append(misfit(cell, truth[shot]["cell_vectors_A"][0]))
    right = np.count_nonzero((np.array(misfits) < (0.003, 0.1)).all(axis=1))
    print(f"\n{right} of {count} right; worst edge and angle {np.max(misfits, axis=0)}")
    assert right >= 0.95 * count


def index_sweep(dials, images, truth, space_group="P212121"):
    dials("dials.import", *images)
    dials("dials.find_spots", "imported.expt", "nproc=1")
    symmetry = f"space_group={space_group}"
    dials("dials.index", "imported.expt", "strong.refl", symmetry, "indexing.nproc=1")
    (crystal,) = json.loads(Path("indexed.expt").read_text())["crystal"]
    with exabragg.Truth(truth) as shots:
        edge, angle_deg = misfit(cell_of(crystal), shots[0]["cell_vectors_A"][0])
    print(f"\n{images[0]}: edges within {edge:.1e}, orientation within {angle_deg:.4f}°")
    assert edge < 0.003
    assert angle_deg < 0.1


def process_sweep(dials, space_group="P212121"):
    """By rising resolution: d, then I(+) and I(-) as measured and as they are, and their σ."""
    index_sweep(dials, ["sweep.h5"], "sweep.h5", space_group)
    dials("dials.refine", "indexed.expt", "indexed.refl")
    dials("dials.integrate", "refined.expt", "refined.refl", "nproc=1")
    options = ["anomalous=True", "merged_mtz=merged.mtz", "output.html=None"]
    dials("dials.scale", "integrated.expt", "integrated.refl", *options)
    truth, merged = map(gemmi.read_mtz_file, ["sweep_data/truth.mtz", "merged.mtz"])
    match = gemmi.HklMatch(truth.make_miller_array(), merged.make_miller_array())
    found = np.array(match.pos) >= 0

    def columns(mtz, name):
        return np.array([mtz.column_with_label(f"{name}({sign})").array for sign in "+-"], float)

    true = columns(truth, "F")[:, np.array(match.pos)[found]] ** 2
    measured, sigmas = (columns(merged, name)[:, found] for name in ("I", "SIGI"))
    order = np.argsort(merged.make_1_d2_array()[found])
    return merged.make_d_array()[found][order], *(a[:, order] for a in (measured, true, sigmas))


def correlation(first, second):
    both = np.isfinite(first) & np.isfinite(second)
    assert np.count_nonzero(both) > 50
    return np.corrcoef(first[both], second[both])[0, 1]


def require_true_intensities(d_A, measured, true, sigmas):
    for shell in np.array_split(np.arange(len(d_A)), min(len(d_A) // 150, 10)):
        found = correlation(measured[:, shell], true[:, shell])
        signal = np.nanmean(measured[:, shell] / sigmas[:, shell])
        print(f"to {d_A[shell[-1]]:.2f} Å: I/σ {signal:.0f}, correlation {found:.4f}")
        assert found >= 0.99


def test_a_noisy_sweep_of_a_real_crystal_has_the_true_intensities_and_mosaic(
    request, inputs, tmp_path, monkeypatch, dials
):
    monkeypatch.chdir(tmp_path)
    sizes = FULL_LYSOZYME if request.config.option.full else SMALLER_LYSOZYME
    Path("job.toml").write_text(LYSOZYME.format(model=inputs / "4bs7.pdb", **sizes))
    assert run("simulate", "job.toml", "-o", "sweep.h5") == 0
    require_true_intensities(*process_sweep(dials, "P43212"))
    (profile,) = json.loads(Path("integrated.expt").read_text())["profile"]
    print(f"σ_m {profile['sigma_m']:.4f}°, σ_b {profile['sigma_b']:.4f}°")
    assert profile["sigma_m"] == pytest.approx(0.1, rel=0.2)


def test_a_sweep_without_noise_has_the_true_anomalous_differences(simulate, dials):
    simulate("sweep.toml", "sweep.h5", SMALLER_SWEEP, {"[noise]\nseed = 1\n": ""})
    d_A, measured, true, sigmas = process_sweep(dials)
    require_true_intensities(d_A, measured, true, sigmas)
    found = correlation(measured[0] - measured[1], true[0] - true[1])
    print(f"anomalous correlation {found:.4f}")
    assert found >= 0.9


def test_the_sweep_is_indexed_from_minicbf(simulate, dials):
    simulate("sweep.toml", "sweep.cbf", SMALLER_SWEEP)
    index_sweep(dials, ["template=sweep_data/frame_#####.cbf"], "sweep_data/truth.h5")
