"""Seeded stills with faults of a real experiment, of which a refinement is told none."""

import gemmi
import h5py
import numpy as np
from scipy.spatial import KDTree

import exabragg
from stills import Stills

ENERGY_EV = 9034
PARTS = {
    "beam": f'spectrum = {{shape = "sase", energy_eV = {ENERGY_EV}, bandwidth_eV = 25}}',
    "noise": 'point_spread = "gauss", point_spread_fwhm_px = 1.5',
    "water_mm": 1e-9,
    "shots": """\
illuminated_volume_um3 = {lognormal = [30, 0.3]}
domain_size_A = {lognormal = [1000, 0.2]}
mosaic_spread_deg = {lognormal = [0.05, 0.2]}
""",
}
SCATTER, SHADE, SECOND_LATTICE, BACKGROUND = 0.15, 0.5, 0.05, 10


def faulty_stills(folder, count, size, overloaded, **parts):
    """SASE stills with point spread, whose spectra are not recorded.

    Each spot scatters, a third of the detector gets half the light, and each image has a weak
    second lattice and about so many `overloaded` spots.
    """
    detector = f'name = "square", size = {size}, pixel_size_mm = {70.4 / size}, distance_mm = 75'
    stills = Stills(folder, count, turn_deg=0.05, edge_A=0.1, detector=detector, **PARTS | parts)
    with exabragg.Truth(stills.images) as truth:
        spots = truth.reflections()
    with h5py.File(stills.images, "r+") as file:
        frames = file["entry/data/data"][()].clip(0)
        beam = file["entry/instrument/beam"]
        for name in [name for name in beam if name.startswith("incident_wavelength")]:
            del beam[name]
        beam["incident_wavelength"] = gemmi.hc / ENERGY_EV
        beam["incident_wavelength"].attrs["units"] = "angstrom"
    random, peaks = np.random.default_rng(0), []
    others = np.rot90(np.roll(frames, 1, axis=0), axes=(1, 2))
    for shot, (frame, other) in enumerate(zip(frames, others.copy(), strict=True)):
        centres = spots["centroid_px"][(spots["shot"] == shot) & (spots["photons"] > 1)]
        slow, fast = np.nonzero(frame)
        nearest = KDTree(centres).query(np.column_stack([fast, slow]) + 0.5)[1]
        # Counts that are thinned stay Poisson's, so the stills start too bright.
        kept = (0.55 * random.lognormal(0, SCATTER, len(centres))).clip(max=1)[nearest]
        frame[slow, fast] = random.binomial(frame[slow, fast], kept)
        frame += random.binomial(other, 0.55 * SECOND_LATTICE)
        frame[:, : size // 3] = random.binomial(frame[:, : size // 3], SHADE)
        frame += random.poisson(BACKGROUND, frame.shape)
        peaks.append(frame[tuple(centres.astype(int).clip(0, size - 1).T[::-1])])
    ceiling = np.sort(np.concatenate(peaks))[-overloaded * count]
    for shot, frame in enumerate(frames):
        stills.change_frame(shot, lambda _, new=frame: new.clip(max=ceiling))
    for beam in stills.document["beam"]:
        beam["wavelength"] = gemmi.hc / ENERGY_EV
    stills.save()
    return stills
