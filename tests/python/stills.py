"""Simulated stills with DIALS's files of them, whose models are off by known amounts."""

import copy
import json
import shutil
from pathlib import Path

import h5py
import numpy as np
from scipy.spatial.transform import Rotation

import exabragg
from commands import run
from exabragg._formats.refl import table_content
from lattices import cell_of

DATA = Path(__file__).parents[2] / "data"
OWN_SYMMETRY = 'unit_cell = [63.4, 63.4, 83.8, 90, 90, 120]\nspace_group = "P 61"'
JOB = """\
background = {{material = "water", thickness_mm = {water_mm}, compton = false}}
noise = {{seed = 1, {noise}}}
beam = {{photons = 1e12, spot_size_um = 2, kahn_factor = 1, {beam}}}
detector = {{{detector}}}
sampling = {{{sampling}}}

[structure_factors]
model = "{model}"
d_min_A = {d_min_A}
{symmetry}

[crystal]
domain_size_A = 1000
illuminated_volume_um3 = 8
mosaic_spread_deg = 0.05
{crystal}

[shots]
count = {count}
seed = 1
{orientation}
{shots}
"""
USUAL = {
    "model": "1hpv.pdb",
    "water_mm": 0.003,
    "noise": "gain = 1",
    "beam": "energy_eV = 9500",
    "detector": 'file = "tiles.geom"',
    "sampling": 'method = "continuous"',
    "d_min_A": 2.3,
    # Unlike the model's own, this lattice can be indexed in only one way.
    "symmetry": 'unit_cell = [48, 57, 66, 90, 90, 90]\nspace_group = "P 21 21 21"',
    "orientation": 'orientation = "random"',
    "crystal": 'mosaic_method = "normal"',
    "shots": """\
illuminated_volume_um3 = {lognormal = [8, 0.5]}
domain_size_A = {lognormal = [1000, 0.2]}
mosaic_spread_deg = {lognormal = [0.05, 0.2]}
""",
}

NORMAL = {"mosaic_method": "normal"}
"""These settings spare a test the trial of the spiral."""
QUICK = NORMAL | {
    "hold": ["panels", "bandwidth", "divergence", "illuminated_size", "point_spread"],
    "start": {"bandwidth": 1e-5, "divergence_mrad": 0.01, "illuminated_fwhm_um": 1},
}
FEW = {
    "detector": 'name = "square", size = 300, pixel_size_mm = 0.2, distance_mm = 75',
    "d_min_A": 3.5,
    "crystal": 'mosaic_method = "normal"\nilluminated_fwhm_um = 0',
}
"""These parts of the job make small stills, which `QUICK` refines in a moment."""


class Stills:
    """Attributes: `files`, the .expt and the .refl; `truth`, each lattice's labels."""

    def __init__(self, folder, count, turn_deg=0.15, edge_A=0.2, name="stills.h5", **parts):
        self.folder = folder
        shutil.copytree(DATA, folder, dirs_exist_ok=True)
        (folder / "job.toml").write_text(JOB.format(count=count, **USUAL | parts))
        self.images = folder / name
        assert run("simulate", folder / "job.toml", "-o", self.images, "--reflections") == 0
        self.mtz = folder / "stills_data" / "truth.mtz"
        with exabragg.Truth(
            self.images if self.images.exists() else self.mtz.with_suffix(".h5")
        ) as truth:
            labels, spots = truth[:], truth.reflections()
        present = np.isfinite(labels["scale"])
        by_lattice = "cell_vectors_A", "domain_size_A", "mosaic_spread_deg", "scale"
        self.truth = {name: labels[name][present] for name in by_lattice}
        self.truth["volume_um3"] = 1e-12 * self.truth["scale"] * self.truth["domain_size_A"].prod(1)
        self.truth["volume_um3"] *= labels["fluence_per_m2"][0] / 1e24
        self.files = folder / "stills_data" / "start.expt", folder / "start.refl"
        random = np.random.default_rng(0)
        self.document = json.loads((folder / "stills_data" / "truth.expt").read_text())
        for crystal in self.document["crystal"]:
            axis = random.normal(size=3)
            turn = Rotation.from_rotvec(turn_deg * axis / np.linalg.norm(axis), degrees=True)
            cell = turn.apply(cell_of(crystal))
            cell *= 1 + edge_A * random.choice([-1, 1]) / np.linalg.norm(cell, axis=1)[:, None]
            set_cell(crystal, cell)
            del crystal["ML_domain_size_ang"], crystal["ML_half_mosaicity_deg"]
        ids = present.cumsum().reshape(present.shape)[spots["shot"], spots["lattice"]] - 1
        self.columns = _found(spots, ids, random)
        self.save()

    def save(self):
        self.files[0].write_text(json.dumps(self.document))
        identifiers = dict(enumerate(each["identifier"] for each in self.document["experiment"]))
        self.files[1].write_bytes(table_content(self.columns, identifiers))

    def copied(self, folder):
        other = copy.deepcopy(self)
        other.folder = shutil.copytree(self.folder, folder)
        paths = (self.images, self.mtz, *self.files)
        other.images, other.mtz, *other.files = (folder / p.relative_to(self.folder) for p in paths)
        return other

    def change_frame(self, number, change):
        """Replaces a frame by change(its counts)."""
        with h5py.File(self.images) as master:
            sources = master["entry/data/data"].virtual_sources()
        (source,) = (
            s
            for s in sources
            if number
            in range(s.vspace.get_select_bounds()[0][0], s.vspace.get_select_bounds()[1][0] + 1)
        )
        number -= source.vspace.get_select_bounds()[0][0]
        with h5py.File(self.folder / source.file_name, "r+") as file:
            file[source.dset_name][number] = change(file[source.dset_name][number])


def set_cell(crystal, cell):
    crystal.update(
        zip(("real_space_a", "real_space_b", "real_space_c"), cell.tolist(), strict=True)
    )


def _found(spots, ids, random):
    """The columns of the spots that a spot finder would see, with its errors."""
    sizes = spots["box_px"][:, 1::2] - spots["box_px"][:, ::2]
    strong = (spots["photons"] > 60) & (sizes.min(axis=1) > 2)
    errors = random.normal(size=(strong.sum(), 2)) * (0.05 + spots["photons"][strong, None] ** -0.5)
    centroids = spots["centroid_px"][strong] + errors
    fast, slow = centroids.astype(np.int32).T
    return {
        "id": ids[strong].astype(np.int32),
        "miller_index": spots["miller_index"][strong].astype(np.int32),
        "panel": spots["panel"][strong].astype(np.uint64),
        "bbox": np.column_stack([fast - 1, fast + 2, slow - 1, slow + 2, 0 * fast, 0 * fast + 1]),
        "xyzobs.px.value": np.column_stack([centroids, np.zeros(len(centroids))]),
    }


def refined_cells(folder):
    document = json.loads((folder / "refined.expt").read_text())
    return np.array([cell_of(document["crystal"][e["crystal"]]) for e in document["experiment"]])
