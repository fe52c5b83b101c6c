"""The README's still, from the command to DIALS's indexing."""

import json
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from exabragg._cli import main

JOB = Path(__file__).parents[2] / "data" / "still.toml"


def test_dials_indexes_the_still_to_its_cell_and_orientation(tmp_path, dials):
    assert main(["simulate", str(JOB), "-o", str(tmp_path / "still.h5")]) == 0
    dials("dials.import", "still.h5", cwd=tmp_path)
    dials("dials.find_spots", "imported.expt", "nproc=1", cwd=tmp_path)
    # Only the lattice's symmetry is given, and no cell.
    options = ["space_group=P61", "detector.fix=all", "beam.fix=all", "indexing.nproc=1"]
    dials("dials.index", "imported.expt", "strong.refl", *options, cwd=tmp_path)

    (crystal,) = json.loads((tmp_path / "indexed.expt").read_text())["crystal"]
    found = np.array([crystal[f"real_space_{axis}"] for axis in "abc"])
    standard = [[63.4, 0, 0], [-31.7, 31.7 * np.sqrt(3), 0], [0, 0, 83.8]]
    given = Rotation.from_euler("xyz", [20, 35, 50], degrees=True).apply(standard)
    change_of_basis = np.rint(found @ np.linalg.inv(given))
    assert round(np.linalg.det(change_of_basis)) == 1
    # 0.1 Å at the end of a cell vector is 0.16 % of its length, or 0.09°.
    assert np.linalg.norm(found - change_of_basis @ given, axis=1).max() < 0.1
