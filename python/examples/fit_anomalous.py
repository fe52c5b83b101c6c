"""Tells an oxidised iron site from a reduced one, by fitting f′(E) and f″(E) to noisy stills.

It simulates the shoeboxes of XFEL shots across the iron K edge. The fit starts from one curve for
both sites, with scales and orientations slightly wrong. It needs SciPy and Matplotlib, shares the
shots between ranks under mpiexec, and exits with 0 only if it recovered the curves.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, TypeAlias

import gemmi
import numpy as np
import scipy.optimize
from matplotlib.figure import Figure
from numpy.typing import NDArray

import exabragg

Array: TypeAlias = NDArray[Any]
Parameters: TypeAlias = dict[str, Array]

SITES = {"FE1": "//*/*/FE1", "FE2": "//*/*/FE2"}
CURVES = {"f_prime": "f′", "f_double_prime": "f″"}
CENTRE_EV, SPAN_EV, BANDWIDTH_EV = 7120, 100, 30
JUDGED_EV = np.arange(7110, 7136)
GREATEST_ERROR = 0.25
"""As a fraction of the r.m.s. difference between the two tables."""
D_MIN_A, D_MAX_A, SPOTS_EV = 1.7, 4, (7098, 7144)
BOX_PX = 13
SCALE_ERROR, ORIENTATION_ERROR_DEG = 0.15, 0.01
ROUGHNESS = 0.3
"""The likely second difference of a curve, in electrons. It steadies energies with few photons."""
USUAL = {"lattices": 200, "pixels": 7600, "photons": 1e12, "channel_eV": 1}
QUICK = {"lattices": 24, "pixels": 4000, "photons": 2e13, "channel_eV": 2}
"""Brighter pulses make up for having few."""


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--quick", action="store_true", help="a few bright stills, coarsely sampled")
    add("--model", help="a PDB or mmCIF model with atoms FE1 and FE2 (default: a made-up one)")
    add("--tables", nargs=2, metavar=("OXIDISED", "REDUCED"), help="lines of eV, f′ and f″")
    add("--detector", help="a DIALS .expt or CrystFEL .geom (default: a plain square)")
    add("--lattices", type=int, help="how many stills (%(default)s)")
    add("--pixels", type=int, help="about how many of each are kept (%(default)s)")
    add("--photons", type=float, help="in a pulse (%(default)g)")
    add(
        "--truth",
        choices=("plain", "swapped", "equal"),
        default="plain",
        help="FE1 is oxidised and FE2 reduced, or the other way round, or both are oxidised",
    )
    add("--seed", type=int, default=0)
    add("--plot", default="fit_anomalous.png", help="where the plot goes (%(default)s)")
    parser.set_defaults(**USUAL)
    if parser.parse_args().quick:
        parser.set_defaults(**QUICK)
    options = parser.parse_args()
    if options.lattices < 2 * RANKS or options.pixels < BOX_PX**2 or options.seed < 0:
        parser.error(f"give 2 lattices a rank, {BOX_PX**2} pixels and the seed 0, or more")
    if not Path(options.plot).parent.is_dir():
        parser.error(f"--plot {options.plot}: there is no such folder")
    return options


def made_up_edge(edge_eV: float, width_eV: float, white_line: float) -> exabragg.Sites:
    """A step in f″ and a peak above it. It is analytic in E, so f′ is its Kramers-Kronig mate."""
    energies = np.arange(7000.0, 7250.0)
    step = 3.4 / np.pi * np.log((edge_eV - energies + 1j * width_eV) / 3900)
    values = 0.5j + step + 4 * white_line / (energies - edge_eV - 5 - 4j)
    return exabragg.Sites(
        selection="[Fe]", energies_eV=energies, f_prime=values.real, f_double_prime=values.imag
    )


def write_made_up_model(path: Path) -> None:
    """Two irons in a cloud of 300 light atoms."""
    random = np.random.default_rng(0)
    residue = gemmi.Residue()
    residue.name, residue.seqid = "UNL", gemmi.SeqId("1")
    atoms = [("FE1", "Fe"), ("FE2", "Fe"), *((f"C{n}", "C") for n in range(300))]
    for name, element in atoms:
        atom = gemmi.Atom()
        atom.name, atom.element, atom.b_iso = name, gemmi.Element(element), 12
        atom.pos = gemmi.Position(*random.normal(12, 6, 3))
        residue.add_atom(atom)
    structure = gemmi.Structure()
    structure.cell, structure.spacegroup_hm = gemmi.UnitCell(44, 50, 56, 90, 90, 90), "P 21 21 21"
    structure.add_model(gemmi.Model(1)).add_chain("A").add_residue(residue)
    structure.write_minimal_pdb(str(path))


def amplitudes_with(model: str | None, tables: list[exabragg.Sites]) -> exabragg.StructureFactors:
    sites = [t.replace(selection=s) for t, s in zip(tables, SITES.values(), strict=True)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(model or Path(folder, "model.pdb"))
        if model is None:
            write_made_up_model(path)
        return exabragg.StructureFactors.from_model(path, d_min_A=D_MIN_A, sites=sites)


class Beamline:
    """Makes stills. Each depends only on the seed and its number, whichever rank makes it."""

    def __init__(self, options: argparse.Namespace, truth: exabragg.StructureFactors) -> None:
        self.options, self.truth = options, truth
        self.detector = (
            exabragg.Detector.from_file(options.detector, thickness_mm=0)
            if options.detector
            else exabragg.Detector.named("square", size=3600, pixel_size_mm=0.075, distance_mm=110)
        )
        self.mean_beam = exabragg.Beam(energy_eV=CENTRE_EV, photons=options.photons, spot_size_um=3)
        d_A = gemmi.UnitCell(*truth.unit_cell or ()).calculate_d_array(truth.indices)
        self.indices = truth.indices[d_A < D_MAX_A].astype(float)
        panels = self.detector.panels
        self.sizes = np.array([panel.size for panel in panels])
        # These take a ray to the multiples of a fast step, a slow step and the origin that make it.
        self.to_panel = np.linalg.inv(
            [
                np.column_stack(
                    [*(p.pixel_size_mm * np.transpose([p.fast_axis, p.slow_axis])).T, p.origin_mm]
                )
                for p in panels
            ]
        )

    def shoeboxes(self, crystal: exabragg.Crystal, random: np.random.Generator) -> Array:
        """[box, pixel]: flat indices round some spots whose Bragg energy is near the edge."""
        q = self.indices @ np.linalg.inv([crystal.a_A, crystal.b_A, crystal.c_A]).T
        with np.errstate(divide="ignore"):
            wavenumbers = (q**2).sum(axis=1) / (2 * q[:, 2])  # The beam travels along -z.
        energies_eV = wavenumbers * gemmi.hc
        lit = (energies_eV > SPOTS_EV[0]) & (energies_eV < SPOTS_EV[1])
        rays = q[lit] - np.outer(wavenumbers[lit], (0, 0, 1))
        hits = np.moveaxis(self.to_panel @ rays.T, 2, 0)
        corners = np.floor(hits[..., :2] / hits[..., 2:]).astype(int) - BOX_PX // 2
        inside = ((corners >= 0) & (corners + BOX_PX <= self.sizes)).all(axis=2)
        found = np.argwhere(inside & (hits[..., 2] > 0))
        spot, panel = random.permutation(found)[: round(self.options.pixels / BOX_PX**2)].T
        slow, fast = np.divmod(np.arange(BOX_PX**2), BOX_PX)
        first_fast, first_slow = corners[spot, panel].T[..., None]
        first_pixels = np.append(0, self.sizes.prod(axis=1).cumsum())[panel, None]
        return np.asarray(
            first_pixels + (first_slow + slow) * self.sizes[panel, :1] + first_fast + fast
        )

    def unexposed(self, random: np.random.Generator) -> exabragg.Observation:
        spectrum = exabragg.Spectrum.sase(
            energy_eV=CENTRE_EV,
            bandwidth_eV=BANDWIDTH_EV,
            channels=SPAN_EV // self.options.channel_eV + 1,
            channel_width_eV=self.options.channel_eV,
            seed=random,
        )
        crystal = exabragg.Crystal(
            unit_cell=self.truth.unit_cell,
            orientation="random",
            seed=int(random.integers(2**62)),
            cells=(30, 30, 30),
            illuminated_volume_um3=36 * random.lognormal(0, 0.3),
            mosaic_spread_deg=0.05,
        )
        pixels = self.shoeboxes(crystal, random)
        return exabragg.Observation(
            beam=self.mean_beam.replace(spectrum=spectrum),
            crystal=crystal,
            pixels=pixels.ravel(),
            photons=np.zeros(pixels.size),
            boxes=np.repeat(np.arange(len(pixels)), BOX_PX**2),
        )

    def observe(self, numbers: Array) -> list[exabragg.Observation]:
        """Noisy pixels, with crystals that are a little wrong, as indexing would leave them."""
        randoms = [np.random.default_rng([self.options.seed, number]) for number in numbers]
        shots = [self.unexposed(random) for random in randoms]
        resident = exabragg.Fit(self.detector, self.truth, shots)
        ends = np.cumsum([len(shot.pixels) for shot in shots])
        bragg = np.split(np.asarray(resident.images(resident.start)), ends[:-1])
        water = exabragg.Background.from_material("water", thickness_mm=0.01, beam=self.mean_beam)
        haze = exabragg.Simulator(self.detector).render(self.mean_beam, background=water)
        background = np.asarray(haze).ravel()
        return [
            shot.replace(
                photons=random.poisson(spots + background[shot.pixels]),
                crystal=shot.crystal.replace(
                    rotation_deg=random.normal(0, ORIENTATION_ERROR_DEG, 3),
                    scale=random.lognormal(0, SCALE_ERROR),
                ),
            )
            for shot, spots, random in zip(shots, bragg, randoms, strict=True)
        ]


def fitted_energies(channel_eV: int) -> Array:
    """Every channel where the pulses are strong, and a few in their wings."""
    wings = np.array([24, 28, 34, 42, SPAN_EV // 2])
    return np.asarray(
        CENTRE_EV + np.concatenate([-wings[::-1], np.arange(-20, 21, channel_eV), wings])
    )


def refine(fit: exabragg.Fit, parameters: Parameters, free: list[str], most: int) -> Parameters:
    start = curves_of(fit.start)
    bending = np.diff(np.eye(start.shape[-1]), 2) / ROUGHNESS

    def smoothness(trial: Parameters) -> tuple[float, Parameters]:
        bends = (curves_of(trial) - start) @ bending
        return (bends**2).sum() / 2, dict(zip(CURVES, bends @ bending.T, strict=True))

    objective = fit.objective(free, parameters, restraint=smoothness)
    found = scipy.optimize.minimize(
        objective,
        objective.x0,
        jac=True,
        method="L-BFGS-B",
        options={"maxfun": most, "maxcor": 30, "maxls": 8, "ftol": 0, "gtol": 0.05},
    )
    say(f"  {', '.join(free)}: loss {found.fun:.1f} after {found.nfev} evaluations")
    return objective.parameters(found.x)


def curves_of(parameters: Parameters) -> Array:
    """[f′ or f″, site, energy]."""
    return np.array([parameters[name] for name in CURVES])


def curves_at(energies_eV: Array, tables: list[exabragg.Sites]) -> Array:
    return np.array(
        [
            [np.interp(energies_eV, table.energies_eV, getattr(table, name)) for table in tables]
            for name in CURVES
        ]
    )


def difference(curves: Array) -> Array:
    return np.asarray(curves[:, 0] - curves[:, 1])


def rms(values: Array) -> Array:
    return np.asarray(np.sqrt(np.mean(values**2, axis=-1)))


def judge(energies_eV: Array, fitted: Array, true: Array, tables: list[exabragg.Sites]) -> bool:
    """Prints the errors near the edge, and says whether all are small."""
    found = np.apply_along_axis(lambda curve: np.interp(JUDGED_EV, energies_eV, curve), 2, fitted)
    contrasts = rms(difference(curves_at(JUDGED_EV, tables)))
    errors = np.column_stack([rms(difference(found - true)), rms(found - true)])
    say(f"From {JUDGED_EV[0]} to {JUDGED_EV[-1]} eV, r.m.s. in electrons:")
    for row, name in enumerate(CURVES.values()):
        true_rms, found_rms = (rms(difference(each))[row] for each in (true, found))
        say(
            f"  {name}: FE1 - FE2 is {true_rms:.3f}, fitted {found_rms:.3f}, "
            f"error {errors[row, 0]:.3f} = {errors[row, 0] / contrasts[row]:.3f} "
            f"of the tables' difference; errors of FE1 {errors[row, 1]:.3f}, "
            f"FE2 {errors[row, 2]:.3f}"
        )
    at_edge = [difference(each)[1, JUDGED_EV == CENTRE_EV].item() for each in (true, found)]
    say(f"At {CENTRE_EV} eV, f″ of FE1 - FE2 is {at_edge[0]:+.3f}, fitted {at_edge[1]:+.3f}")
    return bool((errors < GREATEST_ERROR * contrasts[:, None]).all())


def plot(
    path: str, energies_eV: Array, start: Array, fitted: Array, halves: Array, true: Array
) -> None:
    shown = (energies_eV >= SPOTS_EV[0]) & (energies_eV <= SPOTS_EV[1])
    energies_eV, start, fitted, halves, true = (
        each[..., shown] for each in (energies_eV, start, fitted, halves, true)
    )
    figure = Figure(figsize=(11, 7), layout="constrained")
    axes = figure.subplots(2, 2, sharex=True)
    noise = (halves[0] - halves[1]) / 2
    for row, name in enumerate(CURVES.values()):
        sites, contrast = axes[row]
        sites.plot(energies_eV, start[row, 0], ":", color="grey", label="start")
        lines = [(sites, site, weights) for site, weights in zip(SITES, np.eye(2), strict=True)]
        for panel, label, weights in [*lines, (contrast, "FE1 - FE2", np.array([1, -1]))]:
            (line,) = panel.plot(energies_eV, weights @ true[row], label=f"{label}, true")
            # One difference of halves is a poor estimate, so its neighbours join in.
            nearby = np.pad(weights @ noise[row], 2, "reflect")
            sigma = rms(np.lib.stride_tricks.sliding_window_view(nearby, 5))
            style = {"fmt": ".", "color": line.get_color(), "label": f"{label}, fitted"}
            panel.errorbar(energies_eV, weights @ fitted[row], sigma, **style)
            panel.set(ylabel=f"{name} (electrons)")
            panel.legend()
    for panel in axes[1]:
        panel.set(xlabel="Energy (eV)")
    figure.suptitle("Error bars are from half sets")
    figure.savefig(path)


def world() -> Any:
    """MPI's communicator under a launcher, and otherwise None."""
    if not {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMIX_RANK"} & os.environ.keys():
        return None
    from mpi4py import MPI

    return MPI.COMM_WORLD


WORLD = world()
RANK, RANKS = (0, 1) if WORLD is None else (WORLD.rank, WORLD.size)


def say(text: str) -> None:
    if RANK == 0:
        print(text, flush=True)


def main(options: argparse.Namespace) -> int:
    began = time.perf_counter()
    tables = (
        [exabragg.Sites.from_file(path, selection="[Fe]") for path in options.tables]
        if options.tables
        else [made_up_edge(7123, 2, 0.8), made_up_edge(7119, 2, 0.6)]
    )
    true = {"plain": tables, "swapped": tables[::-1], "equal": tables[:1] * 2}[options.truth]
    beamline = Beamline(options, amplitudes_with(options.model, true))
    shots = beamline.observe(np.array_split(np.arange(options.lattices), RANKS)[RANK])
    amplitudes = amplitudes_with(options.model, [made_up_edge(7121, 5, 0)] * 2)
    energies_eV = fitted_energies(options.channel_eV)

    def resident(observations: list[exabragg.Observation]) -> exabragg.Fit:
        return exabragg.Fit(
            beamline.detector,
            amplitudes,
            observations,
            sites=list(SITES.values()),
            energies_eV=energies_eV,
            communicator=WORLD,
        )

    pixels = np.mean([len(shot.pixels) for shot in shots])
    photons = np.mean([shot.photons.mean() for shot in shots])
    say(f"{options.lattices} lattices of {pixels:.0f} pixels, with {photons:.0f} photons a pixel")
    say(f"Simulated in {time.perf_counter() - began:.1f} s")

    began = time.perf_counter()
    fit = resident(shots)
    start, of_shots = curves_of(fit.start), ["log_scale", "rotation_deg"]
    parameters = refine(fit, fit.start, of_shots, 12)
    parameters = refine(fit, parameters, [*of_shots, *CURVES], 250)
    say(f"Fitted in {time.perf_counter() - began:.1f} s")

    crystals = fit.crystals(parameters)
    del fit
    shots = [shot.replace(crystal=new) for shot, new in zip(shots, crystals, strict=True)]
    halves = []
    for first in (0, 1):
        half = resident(shots[first::2])
        halves.append(curves_of(refine(half, half.start, [*of_shots, *CURVES], 250)))
    say(f"With both half sets, {time.perf_counter() - began:.1f} s")

    fitted = curves_of(parameters)
    recovered = judge(energies_eV, fitted, curves_at(JUDGED_EV, true), tables)
    if RANK == 0:
        plot(
            options.plot, energies_eV, start, fitted, np.array(halves), curves_at(energies_eV, true)
        )
    say(f"{'Recovered' if recovered else 'Did not recover'} the curves: see {options.plot}")
    return 0 if recovered else 1


if __name__ == "__main__":
    try:
        sys.exit(main(read_options()))
    except exabragg.InputError as error:
        print(f"error: {error}", file=sys.stderr, flush=True)
        sys.exit(2) if WORLD is None else WORLD.Abort(2)
