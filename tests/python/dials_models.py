"""Run by DIALS's Python: writes what dxtbx and DIALS make of the sample files, for comparison.

Usage: dials_models.py INPUTS FOLDER. It also saves altered experiments in FOLDER.
"""

import json
import sys
from pathlib import Path

from cctbx.eltbx import attenuation_coefficient
from dials.array_family import flex
from dxtbx.format.FormatPilatusHelpers import determine_eiger_mask, determine_pilatus_mask
from dxtbx.model import DetectorFactory, GoniometerFactory, SimplePxMmStrategy
from dxtbx.model.experiment_list import ExperimentList
from scitbx import matrix

inputs, folder = map(Path, sys.argv[1:])


def read(path):
    return ExperimentList.from_file(str(path), check_format=False)


def corners(detector):
    return [
        [
            panel.get_lab_coord(
                (x * panel.get_image_size_mm()[0], y * panel.get_image_size_mm()[1])
            )
            for y in (0, 1)
            for x in (0, 1)
        ]
        for panel in detector
    ]


def predictions(experiment):
    table = flex.reflection_table.from_predictions(experiment, dmin=0.5 if experiment.scan else 2.2)
    return {name: list(table[name]) for name in ("miller_index", "panel", "xyzcal.px")}


def shoeboxes(path):
    table = flex.reflection_table.from_file(str(path))
    found = {n: list(table[n]) for n in ("bbox", "panel", "id", "miller_index", "xyzobs.px.value")}
    found["identifiers"] = dict(table.experiment_identifiers())
    if "shoebox" in table:
        found["shoebox"] = [
            [each.as_numpy_array().tolist() for each in (box.data, box.mask, box.background)]
            if len(box.data)
            else None
            for box in table["shoebox"]
        ]
    return found


def turn(axis, angle):
    return matrix.col(axis).axis_and_angle_as_r3_rotation_matrix(angle, deg=True)


def altered_rotation(name, goniometer):
    """Saves a scan-varying experiment, and gives the cell in the middle of its fourth image."""
    experiments = read(inputs / "cysteine_rotation.expt")
    one = experiments[0]
    one.goniometer, one.imageset = goniometer, None
    one.scan.set_image_range((11, 20))
    start = matrix.sqr(one.crystal.get_A())
    one.crystal.set_A_at_scan_points([turn((1, 2, 3), 0.01 * i) * start for i in range(11)])
    s0 = matrix.col(one.beam.get_s0())
    one.beam.set_s0_at_scan_points([turn((0, 1, 0), 0.01 * i) * s0 for i in range(11)])
    experiments.as_file(str(folder / name))
    rotation = (
        matrix.sqr(goniometer.get_setting_rotation())
        * turn(goniometer.get_rotation_axis_datum(), one.scan.get_angle_from_array_index(13.5))
        * matrix.sqr(goniometer.get_fixed_rotation())
    )
    cell = (rotation * turn((1, 2, 3), 0.035) * start).inverse()
    return {"cell": cell.elems, "s0": (turn((0, 1, 0), 0.035) * s0).elems}


def gaps(finder, size):
    detector = DetectorFactory.simple("PAD", 100, (0, 0), "+x", "-y", (0.1, 0.1), size)
    return [[0, f0 - 1, f1, s0 - 1, s1] for f0, f1, s0, s1 in finder(detector)]


found = {path.name: shoeboxes(path) for path in inputs.glob("*.refl")}
for path in inputs.glob("*.expt"):
    last = read(path)[-1]
    models = {n: getattr(last, n) for n in ("beam", "detector", "crystal", "goniometer", "scan")}
    found[path.name] = {
        "corners": corners(last.detector),
        "s0": last.beam.get_s0(),
        "dictionaries": {name: model.to_dict() for name, model in models.items() if model},
    }
for name in ("cspad_thermolysin.expt", "cunir_indexed.expt", "cysteine_rotation.expt"):
    first = read(inputs / name)[0]
    if first.scan:
        first.detector[0].set_px_mm_strategy(SimplePxMmStrategy())
    found[name]["predictions"] = predictions(first)

axes = flex.vec3_double([(1, 0, 0), (0.6, 0.8, 0), (0, 1, 0.1), (0, 0, 1), (1, 1, 0)])
names = flex.std_string(list("abcde"))
several = GoniometerFactory.multi_axis(axes, flex.double([10, 20, 30, 40, 50]), names, 2)
single = GoniometerFactory.known_axis((0.6, 0, 0.8))
single.set_fixed_rotation(turn((1, 1, 0), 25))
single.set_setting_rotation(turn((0, 1, 1), -40))
found["several.expt"] = altered_rotation("several.expt", several)
found["single.expt"] = altered_rotation("single.expt", single)
found["mu"] = [
    [name, energy, attenuation_coefficient.get_table(name).mu_at_ev(energy) / 10]
    for name in ("Si", "CdTe", "GaAs")
    for energy in (4000, 7120, 9500, 12400, 18000, 25000, 35000)
]
found["gaps"] = {
    "Pilatus 6M": gaps(determine_pilatus_mask, (2463, 2527)),
    "Eiger 16M": gaps(determine_eiger_mask, (4150, 4371)),
    "Eiger2 4M": gaps(determine_eiger_mask, (2068, 2162)),
}
(folder / "found.json").write_text(json.dumps(found))
