"""Stock DIALS scales a sweep of a real sample, and its terms are held to the truth's factors.

These take minutes, so they need --full. With -s, the figures are printed.
"""

import json

import gemmi
import numpy as np
import pytest
from scipy.spatial import KDTree

import exabragg
from commands import run

JOB = """
[beam]
energy_eV = 6500
photons = 4e10
spot_size_um = 100
divergence_mrad = 0.5

[structure_factors]
model = "lysozyme.pdb"
d_min_A = 2.8

[crystal]
rotation_deg = [20, 35, 50]
domain_size_A = 5000
mosaic_spread_deg = 0.1
{crystal}

[detector]
name = "square"
size = 640
pixel_size_mm = 0.172
distance_mm = 60
material = "Si"
thickness_mm = 0.45

[scan]
axis = [1, 0, 0]
start_deg = 0
width_deg = 0.5

[noise]
seed = 1
{noise}

[shots]
count = 360
"""
REAL = "size_um = [160, 110, 55]\nfilm_um = 10"
IDEAL = 'illuminated_volume_um3 = 6e5\n[background]\nmaterial = "water"\nthickness_mm = 0.1'
TERMS = """
import numpy as np
from dials.array_family import flex
from dials.command_line.scale import phil_scope
from dxtbx.model.experiment_list import ExperimentListFactory

(experiment,) = ExperimentListFactory.from_json_file("scaled.expt", check_format=False)
table = flex.reflection_table.from_file("scaled.refl")
table = table.select(table.get_flags(table.flags.scaled))
model = experiment.scaling_model
del model.components["absorption"]
model.configure_components(table, experiment, phil_scope.extract())
terms = {}
for name, component in model.components.items():
    component.update_reflection_data()
    terms[name] = component.calculate_scales().as_numpy_array()
whole = table["inverse_scale_factor"].as_numpy_array()
terms["absorption"] = whole / terms["scale"] / terms["decay"]
np.savez("terms.npz", place=table["xyzcal.px"].as_numpy_array(), whole=whole, **terms)
"""


@pytest.fixture
def isa_of(request, tmp_path, monkeypatch, inputs, dials):
    if not request.config.option.full:
        pytest.skip("takes minutes: give --full")
    monkeypatch.chdir(tmp_path)
    native = gemmi.read_structure(str(inputs / "4bs7.pdb"))
    native.remove_ligands_and_waters()
    native.write_pdb("lysozyme.pdb")

    def isa_of(crystal, noise=""):
        (tmp_path / "job.toml").write_text(JOB.format(crystal=crystal, noise=noise))
        assert run("simulate", "job.toml", "-o", "sweep.h5", "--reflections", "--overwrite") == 0
        dials("dials.import", "sweep.h5")
        wedges = ("scan_range=1,20", "scan_range=181,200")
        dials("dials.find_spots", "imported.expt", "nproc=1", *wedges)
        dials("dials.index", "imported.expt", "strong.refl", "space_group=P43212")
        dials("dials.integrate", "indexed.expt", "indexed.refl", "nproc=1", "prediction.d_min=2.8")
        dials("dials.scale", "integrated.expt", "integrated.refl", "anomalous=True", "html=None")
        (model,) = json.loads((tmp_path / "scaled.expt").read_text())["scaling_model"]
        a, b = model["configuration_parameters"]["error_model_parameters"]
        print(f"\n{crystal!r}, {noise!r}: ISa {1 / (a * b):.1f}")
        return 1 / (a * b)

    return isa_of


def test_dials_finds_a_usual_isa_and_the_true_terms(isa_of, dials):
    assert 10 < isa_of(REAL, 'errors = "beamline"\nexposure_s = 0.5') < 40
    dials("python", "-c", TERMS)
    terms = np.load("terms.npz")
    with exabragg.Truth("sweep.h5") as truth:
        rows = truth.reflections()
    places = np.column_stack([rows["centroid_px"], rows["shot"] + 0.5])
    distances, nearest = KDTree(places).query(terms["place"])
    near = distances < 1
    assert near.mean() > 0.95
    rows = {name: column[nearest[near]] for name, column in rows.items()}
    pairs = {
        term: np.log([terms[term][near], rows[f"{factor}_factor"]])
        for term, factor in (("scale", "volume"), ("absorption", "absorption"), ("decay", "damage"))
    }
    # No scaling can tell the B of the fresh crystal, so DIALS's decay has an arbitrary one.
    squares = np.square(rows["miller_index"])
    mates = np.unique(squares @ [1, 1, 1 << 16], return_inverse=True)[1]
    for each in pairs["decay"]:
        each -= (np.bincount(mates, each) / np.bincount(mates))[mates]
    found = {term: np.corrcoef(pair)[0, 1] for term, pair in pairs.items()}
    print(found)
    assert min(found.values()) > 0.9


def test_the_sample_alone_lowers_the_isa(isa_of):
    assert isa_of(REAL) < 0.7 * isa_of(IDEAL)
