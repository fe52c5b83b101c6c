"""Measured amplitudes go on the absolute scale."""

import collections
from pathlib import Path

import gemmi
import numpy as np
import pytest

from exabragg import Beam, Crystal, Detector, InputError, InputWarning, Simulator, StructureFactors
from exabragg._job.base import parse
from exabragg._job.structure_factors import StructureFactorsTable

MODEL = Path(__file__).parents[2] / "data" / "selenium.pdb"


def contents(path):
    structure = gemmi.read_structure(str(path))
    atoms = collections.Counter()
    for place in structure[0].all():
        atoms[place.atom.element.name] += place.atom.occ
    copies = len(structure.find_spacegroup().operations())
    return f"({' '.join(f'{element}{count:g}' for element, count in atoms.items())}){copies}"


def ratio(found, expected):
    return found.at(found.indices).sum() / expected.at(found.indices).sum()


@pytest.mark.parametrize("group", ["P 1", "C 2 2 21", "I 41"])
def test_wilsons_plot_recovers_the_scale_of_random_atoms(tmp_path, group):
    places = np.random.default_rng(0).uniform(
        0, 24, (1600 // len(gemmi.SpaceGroup(group).operations()), 3)
    )
    path = tmp_path / "random.pdb"
    path.write_text(
        f"CRYST1   24.000   24.000   24.000  90.00  90.00  90.00 {group}\n"
        + "".join(
            f"HETATM    1  C   LIG A   1    {x:8.3f}{y:8.3f}{z:8.3f}  0.99 12.00           C\n"
            for x, y, z in places
        )
    )
    model = StructureFactors.from_model(path, d_min_A=1.2, solvent_e_per_A3=0)
    true = StructureFactors(model.indices, np.abs(model._parts[:, 0]))
    found = StructureFactors(
        true.indices,
        true.at(true.indices) / 37,
        unit_cell=model.unit_cell,
        space_group=group,
        d_min_A=5,
        scale_to_contents=contents(path),
    )
    assert ratio(found, true) == pytest.approx(1, abs=0.06)


def test_a_model_gives_the_scale_whatever_the_b_factor(tmp_path):
    model = StructureFactors.from_model(MODEL, d_min_A=2, b_factor_A2=15)
    true = StructureFactors(model.indices, np.abs(model._parts[:, 0]))
    np.savetxt(tmp_path / "f.hkl", np.c_[true.indices, 1e3 * true.at(true.indices)], "%g")
    keys = {"files": "f.hkl", "scale_to_model": str(MODEL)}
    found = parse(StructureFactorsTable, keys, tmp_path)[0].build()
    assert ratio(found, true) == pytest.approx(1, abs=0.01)


def test_real_data_come_to_their_models_scale(inputs):
    data, model = inputs / "4bs7-sf.cif", inputs / "4bs7.pdb"
    by_model = StructureFactors.from_file(data, scale_to_model=model, d_min_A=3)
    calculated = StructureFactors.from_model(model, d_min_A=3).at(by_model.indices, energy_eV=12398)
    assert by_model.at(by_model.indices).sum() / calculated.sum() == pytest.approx(1, abs=0.05)
    by_wilson = StructureFactors.from_file(data, scale_to_contents=contents(model), d_min_A=3)
    assert ratio(by_wilson, by_model) == pytest.approx(1, abs=0.15)


def written(path, model, header, factor):
    """A model's amplitudes as a table with uncertainties, on another scale."""
    values = factor * model.at(model.indices, energy_eV=17000)
    values = values**2 if "I" in header else values
    np.savetxt(path, np.c_[model.indices, values, 0.01 * values], "%g", header=header, comments="")
    return {"path": path, "unit_cell": model.unit_cell, "space_group": "P 1"}


@pytest.mark.parametrize(("header", "factor"), [("h k l F sigF", 1e-3), ("h k l I sigI", 40)])
@pytest.mark.parametrize(("name", "d_min_A"), [("1hpv.pdb", 2.9), ("selenium.pdb", 1.2)])
def test_measured_amplitudes_are_scaled_unasked(tmp_path, name, d_min_A, header, factor):
    model = StructureFactors.from_model(MODEL.with_name(name), d_min_A=d_min_A)
    true = StructureFactors(model.indices, model.at(model.indices, energy_eV=17000))
    keys = written(tmp_path / "f.hkl", model, header, factor)
    assert ratio(StructureFactors.from_file(**keys), true) == pytest.approx(1, abs=0.25)
    kept = StructureFactors.from_file(**keys, scale_factor=2)
    assert ratio(kept, true) == pytest.approx(2 * factor, rel=1e-4)


def test_real_data_are_scaled_unasked_and_calculated_ones_are_not(inputs):
    for name in ("4bs7-sf.cif", "HEWL_SSAD_24IDC.mtz"):
        by_model = StructureFactors.from_file(inputs / name, scale_to_model=inputs / "4bs7.pdb")
        assert ratio(StructureFactors.from_file(inputs / name), by_model) == pytest.approx(
            1, abs=0.25
        )
    path = inputs / "2PHY.pdb.mtz"
    assert (
        ratio(StructureFactors.from_file(path), StructureFactors.from_file(path, scale_factor=1))
        == 1
    )


@pytest.mark.parametrize(
    ("d_min_A", "changes", "cause"),
    [(4, {}, "ends before"), (2, {"unit_cell": None}, "no unit_cell")],
)
def test_an_image_of_amplitudes_without_a_scale_is_refused(tmp_path, d_min_A, changes, cause):
    model = StructureFactors.from_model(MODEL, d_min_A=d_min_A)
    keys = written(tmp_path / "f.hkl", model, "h k l F sigF", 0.1) | changes
    detector = Detector.named("square", size=16, pixel_size_mm=1, distance_mm=50)
    beam = Beam(wavelength_A=1, fluence_per_m2=1e24)
    crystal = Crystal(unit_cell=model.unit_cell, domain_size_A=200)
    with pytest.raises(InputError, match=f"f.hkl holds measured.*{cause}.*scale_to_model"):
        Simulator(detector, StructureFactors.from_file(**keys)).render(beam, crystal)
    given = StructureFactors.from_file(**keys, scale_factor=10)
    assert np.sum(Simulator(detector, given).render(beam, crystal)) > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale_to_contents": "C900", "scale_to_model": MODEL}, "give one of the two"),
        ({"scale_to_contents": "protein"}, "give the formula"),
        ({"scale_to_contents": 900}, "give the formula"),
        ({"scale_to_contents": "C900", "unit_cell": None}, "needs a cell"),
        ({"scale_to_contents": "C30000", "unit_cell": (90,) * 6}, "ends before the 3 Å"),
        ({"scale_to_contents": "C900"}, "too few reflections"),
        ({"scale_to_model": MODEL}, "scale_to_model.* has the cell"),
    ],
)
def test_what_cannot_give_a_scale_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        StructureFactors([(9, 9, 9)], [1], **{"unit_cell": (20, 20, 40, 90, 90, 90)} | options)


def test_the_contents_of_one_molecule_are_doubted(inputs):
    with pytest.warns(
        InputWarning, match="density of 0.099 g/cm³: give the atoms of the whole cell"
    ):
        StructureFactors.from_file(inputs / "4bs7-sf.cif", scale_to_contents="C613H959N193O185S10")
