"""Fits f′ and f″ of some sites to the stills that `exabragg refine` has left in a folder."""

import argparse
import sys

import numpy as np
import scipy.optimize

import exabragg

CURVES = "f_prime", "f_double_prime"
OF_SHOTS = (
    "log_scale",
    "b_factor_A2",
    "rotation_deg",
    "unit_cell",
    "log_domain_size",
    "log_mosaic_spread",
)


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", help="the output of exabragg refine")
    add("model", help="a PDB or mmCIF file")
    add("--sites", nargs="+", required=True, help="a selection of atoms for each curve")
    add("--table", required=True, help="the f′ and f″ that every site starts from")
    add("--energies", nargs="+", type=float, required=True, help="where they are fitted, in eV")
    add("--d-min", type=float, default=2.0, help="the resolution in Å (%(default)s)")
    return parser.parse_args()


def main(options: argparse.Namespace) -> None:
    stills = exabragg.Refinement(options.folder)
    sites = [exabragg.Sites.from_file(options.table, selection=each) for each in options.sites]
    fit = exabragg.Fit(
        stills.detector,
        exabragg.StructureFactors.from_model(options.model, d_min_A=options.d_min, sites=sites),
        stills.observations(),
        read_noise_photons=stills.read_noise_photons,
        sites=options.sites,
        energies_eV=options.energies,
    )
    parameters = fit.start
    for _ in range(2):
        objective = fit.objective([*OF_SHOTS, *CURVES], parameters)
        found = scipy.optimize.minimize(
            objective, objective.x0, jac=True, method="L-BFGS-B", options={"maxfun": 60}
        )
        parameters = objective.parameters(found.x)
    table = np.vstack([options.energies, *(parameters[name] for name in CURVES)])
    header = " ".join(f"{name}:{site}" for name in CURVES for site in options.sites)
    np.savetxt(sys.stdout, table.T, "%.3f", header=f"energy_eV {header}")


if __name__ == "__main__":
    main(read_options())
