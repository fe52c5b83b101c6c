"""One of every public thing that can be pickled.

Run as a program with a release installed, this writes that release's file of `pickles/`.
"""

import pickle
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import exabragg
from exabragg import exascale

MODEL = """\
CRYST1   10.000   11.000   12.000  90.00  90.00  90.00 P 1
HETATM    1 FE    FE A   1       1.000   2.000   3.000  1.00 15.00          FE
"""


def objects():
    sites = exabragg.Sites(
        selection="[Fe]", energies_eV=[7000, 9000], f_prime=[-4, -1], f_double_prime=[1, 3]
    )
    with TemporaryDirectory() as folder:
        (model := Path(folder, "iron.pdb")).write_text(MODEL)
        amplitudes = exabragg.StructureFactors.from_model(model, d_min_A=4, sites=sites)
    detector = exabragg.Detector.named("square", size=16, pixel_size_mm=2, distance_mm=40)
    spectrum = exabragg.Spectrum.gaussian(energy_eV=8000, bandwidth_eV=30, channels=3)
    beam = exabragg.Beam(
        spectrum=spectrum, fluence_per_m2=1e12 / 4e-12, spot_size_um=2, kahn_factor=0
    )
    crystal = exabragg.Crystal(
        unit_cell=amplitudes.unit_cell,
        cells=(3, 3, 3),
        illuminated_fwhm_um=None,
        diffuse=exabragg.Diffuse(gamma_A=(20, 20, 20), sigma_A=(0.3, 0.3, 0.3)),
    )
    whitelist = exabragg.Whitelist.from_boxes([[0, 1, 4, 2, 9], [0, 9, 15, 3, 5]], detector)
    simulation = exascale.nanoBragg(detpixels_slowfast=(4, 6))
    halos = exascale.diffuse_api()
    halos.stencil_size = 2
    return {
        "names": [
            getattr(package, name)
            for package in (exabragg, exascale)
            for name in package.__all__
            if callable(getattr(package, name))
        ],
        "sites": sites,
        "spectrum": spectrum,
        "amplitudes": amplitudes,
        "whitelist": whitelist,
        "series": exabragg.Series(
            detector,
            amplitudes,
            beam=beam,
            crystal=crystal,
            scan=exabragg.Scan(axis=(0, 1, 0), start_deg=0, width_deg=1, steps=2),
            background=exabragg.Background(stol_per_A=[0, 1], amplitudes=[3, 1], molecules=1e12),
            beamstop=exabragg.Beamstop(position_mm=(0, 0, -20), radius_mm=1),
            policy=whitelist,
            oversample=1,
            count=2,
        ),
        "noise": exabragg.Noise(seed=4),
        "observation": exabragg.Observation(
            beam=beam, crystal=crystal, pixels=[3, 5], photons=np.array([7, 9])
        ),
        "halos": halos,
        "shape": exascale.shapetype.Gauss,
        "beams": simulation.xray_beams,
        "gpu_detector": exascale.gpu_detector(nanoBragg=simulation),
    }


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(pickle.dumps(objects()))
